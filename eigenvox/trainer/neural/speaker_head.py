"""Trains the speaker head on Whisper's frames, which are computed once and held in memory."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from eigenvox.engine.arrays import Floats
from eigenvox.engine.errors import EigenvoxError
from eigenvox.engine.extractors.whisper_embedding import SpeakerHead, Standardizer, compute_whisper_frames
from eigenvox.engine.runtime.weights import fetch_weights
from eigenvox.trainer.data.shards import Shard, drop_speed_perturbed
from eigenvox.trainer.neural.head_frames import CODES_PER_STD, FRAME_STRIDE, QuantizedFrames
from eigenvox.trainer.neural.recipe import HeadRecipe, WhisperEmbeddingRecipe
from eigenvox.trainer.workspace import Workspace

STANDARDIZER_SHARDS = 12
STANDARDIZER_UTTERANCES = 20  # per shard


def train_head(
    workspace: Workspace, shards: Sequence[Shard], options: WhisperEmbeddingRecipe, seed: int
) -> SpeakerHead:
    """Train on evenly spaced `shards` that hold at most `options.head.max_hours` of speech."""
    hours = sum(sum(shard.seconds) * len(shard.copies) for shard in shards) / 3600
    shard_count = int(np.clip(len(shards) * options.head.max_hours / hours, 1, len(shards)))
    shards = [shards[index * len(shards) // shard_count] for index in range(shard_count)]
    encoder_options = options.model_copy(update={"head": HeadRecipe()})  # the frames do not depend on the head
    spaced_shards = map(drop_speed_perturbed, shards[:: max(1, len(shards) // STANDARDIZER_SHARDS)])
    sample = [replace(shard, copies=shard.copies[:2][::-1]) for shard in spaced_shards]  # augmented copies first
    standardizer = workspace.run_cached(
        "standardizer", (sample, encoder_options), lambda: _fit_standardizer(sample, options)
    )
    versions = [replace(shard, copies=(version,)) for shard in shards for version in shard.copies]
    frames = workspace.map("Whisper", extract_quantized_frames, versions, encoder_options, standardizer)

    def run_training() -> SpeakerHead:
        from eigenvox.trainer.neural.head_training import fit_head

        utterances = [utterance for shard in frames for utterance in shard.load()]
        return fit_head(utterances, standardizer, options.head, seed, workspace)

    return workspace.run_cached("head", (frames, options.head, seed), run_training)


def require_head_dependencies(options: WhisperEmbeddingRecipe) -> None:
    """Raise before any training if PyTorch or Whisper's weights are unavailable."""
    if not find_spec("torch"):
        raise EigenvoxError("Training a speaker head needs PyTorch. Install the `train` extra: pip install '.[train]'")
    fetch_weights(options.weights)


def extract_quantized_frames(
    shard: Shard, options: WhisperEmbeddingRecipe, standardizer: Standardizer
) -> list[QuantizedFrames]:
    """Return the frames of each labeled utterance of `shard`."""

    def quantize(speech: Floats) -> NDArray[np.int8]:
        frames = compute_whisper_frames(speech, shard.preprocessing.sample_rate, options)[::FRAME_STRIDE]
        return np.asarray(np.rint(standardizer(frames) * CODES_PER_STD), np.int8)

    labeled = (utterance for utterance in shard.iter_utterances() if utterance.recording.speaker)
    return [
        QuantizedFrames((utterance.recording.speaker, utterance.speed), quantize(utterance.speech))
        for utterance in labeled
    ]


def _fit_standardizer(shards: Sequence[Shard], options: WhisperEmbeddingRecipe) -> Standardizer:
    frames = np.concatenate(
        [
            compute_whisper_frames(utterance.crop(4).speech, shard.preprocessing.sample_rate, options)
            for shard in shards
            for utterance in islice(shard.iter_utterances(), STANDARDIZER_UTTERANCES)
        ]
    )
    return Standardizer(frames.mean(axis=0), frames.std(axis=0))
