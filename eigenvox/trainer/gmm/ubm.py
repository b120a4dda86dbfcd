"""Trains a UBM on an even sample of the training frames."""

from collections.abc import Sequence

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.features.front_end import FrontEnd, FrontEndOptions
from eigenvox.engine.gmm.diag_gmm import DiagGmm
from eigenvox.trainer.data.shards import Shard
from eigenvox.trainer.gmm.em import train_gmm
from eigenvox.trainer.gmm.recipe import UbmRecipe
from eigenvox.trainer.workspace import CacheEntry, Workspace

MAX_SAMPLED_SECONDS = 12  # the maximum per utterance, so that long ones do not dominate


def train_ubm(
    workspace: Workspace, shards: Sequence[Shard], options: UbmRecipe, seed: int, front_end: FrontEnd
) -> DiagGmm:
    return train_gmm(
        workspace, sample_frames(workspace, shards, options, seed, front_end), options.gaussians, options.iterations
    )


def sample_frames(
    workspace: Workspace, shards: Sequence[Shard], options: UbmRecipe, seed: int, front_end: FrontEnd
) -> list[CacheEntry[Floats]]:
    """Return about `options.frames` feature frames in all, as one cached array for each shard."""
    seconds = sum(len(shard.copies) * np.minimum(shard.seconds, MAX_SAMPLED_SECONDS).sum() for shard in shards)
    fraction = min(1, options.frames * options.front_end.mfcc.hop_ms / 1000 / seconds)
    return workspace.map(
        "Sampling frames", sample_shard_frames, shards, front_end, options.front_end, float(fraction), seed
    )


def sample_shard_frames(
    shard: Shard, front_end: FrontEnd, options: FrontEndOptions, fraction: float, seed: int
) -> Floats:
    """Return about `fraction` of the frames. Neighbors are correlated, so a small sample takes every third frame."""
    rng = shard.create_rng(seed)
    stride = 3 if fraction < 1 / 3 else 1
    frames = [
        front_end.compute_features(
            utterance.crop(MAX_SAMPLED_SECONDS, rng).speech, shard.preprocessing.sample_rate, options
        )[::stride]
        for index, utterance in enumerate(shard.iter_utterances())
        if rng.random() < fraction * stride or not index
    ]
    return np.concatenate(frames)
