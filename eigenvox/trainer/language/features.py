"""Labeled acoustic features of the training speech, the input of every GMM training step.

G  Gaussians     D  feature dimension
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.extractors.online_extractor import split_windows
from eigenvox.engine.features.front_end import FrontEnd, FrontEndOptions
from eigenvox.engine.gmm.diag_gmm import DiagGmm
from eigenvox.engine.gmm.feature_domain import FeatureCompensation
from eigenvox.trainer.data.shards import Shard
from eigenvox.trainer.gmm.em import train_gmm
from eigenvox.trainer.gmm.recipe import UbmRecipe
from eigenvox.trainer.workspace import CacheEntry, Workspace


@dataclass(frozen=True, eq=False)
class FeatureWindow:
    """The features of one extractor window, from one augmented copy of a recording."""

    language: str
    corpus: str
    float16_frames: Floats  # [frames, D]

    @property
    def frames(self) -> Floats:
        return self.float16_frames.astype(np.float32)


class WindowMetadata(NamedTuple):
    language: str
    corpus: str
    frame_count: int


type FeatureShard = CacheEntry[list[FeatureWindow]]


def extract_feature_windows(shard: Shard, front_end: FrontEnd, config: FrontEndOptions) -> list[FeatureWindow]:
    """Split each utterance in `shard` into windows as inference does, and apply `front_end` to each window."""
    windows = []
    for utterance in shard.iter_utterances():
        recording = utterance.recording
        full_windows, remainder = split_windows(utterance.speech, shard.preprocessing)
        for speech in (*full_windows, remainder):
            frames = front_end.compute_features(speech, shard.preprocessing.sample_rate, config)
            windows.append(FeatureWindow(recording.language, recording.corpus, frames.astype(np.float16)))
    return windows


def compensate_windows(shard: FeatureShard, compensation: FeatureCompensation) -> list[FeatureWindow]:
    """Apply feature-domain channel `compensation` to each window in `shard`."""
    return [replace(window, float16_frames=compensation(window.frames).astype(np.float16)) for window in shard.load()]


def list_window_metadata(executor: Workspace, shards: Sequence[FeatureShard]) -> list[list[WindowMetadata]]:
    """Return the metadata of the windows in each of `shards`. It is cached, so the frames are read only once."""
    return [entry.load() for entry in executor.map("", _read_window_metadata, shards)]


def compute_window_stats(windows: Sequence[FeatureWindow], ubm: DiagGmm) -> tuple[Floats, Floats]:
    """Return the zeroth-order [windows, G] and first-order [windows, G, D] Baum-Welch statistics under `ubm`."""
    zeroth_order, first_order = zip(*(ubm.compute_baum_welch_stats(window.frames) for window in windows), strict=True)
    return np.array(zeroth_order), np.array(first_order)


def train_ubm(executor: Workspace, shards: Sequence[FeatureShard], recipe: UbmRecipe, gaussian_count: int) -> DiagGmm:
    """Train a UBM of `gaussian_count` Gaussians on frames from `shards`, subsampled to the count in `recipe`."""
    frame_count = sum(window.frame_count for windows in list_window_metadata(executor, shards) for window in windows)
    frames = executor.map("Sampling frames", _subsample_frames, shards, max(1, round(frame_count / recipe.frames)))
    return train_gmm(executor, frames, gaussian_count, recipe.iterations)


def _read_window_metadata(shard: FeatureShard) -> list[WindowMetadata]:
    return [WindowMetadata(window.language, window.corpus, len(window.float16_frames)) for window in shard.load()]


def _subsample_frames(shard: FeatureShard, stride: int) -> Floats:
    return np.concatenate([window.float16_frames for window in shard.load()])[::stride].astype(np.float32)
