"""The component that computes a speaker embedding from Whisper's early layers.

A small head transforms each frame and pools over the window. T is the number of frames and W is Whisper's width.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from eigenvox.engine.arrays import Floats, length_normalize
from eigenvox.engine.bundle.parameters import Key, Parameters
from eigenvox.engine.extractors.component import Component, dump_non_default
from eigenvox.engine.extractors.voiceprint import AccumulatedStats
from eigenvox.engine.extractors.whisper import WHISPER_BASE, WhisperEncoder
from eigenvox.engine.inference_config import InferenceConfig
from eigenvox.engine.runtime.layers import Dense, pool_statistics
from eigenvox.engine.runtime.mlp import open_mlp_session
from eigenvox.engine.runtime.weights import Weights

CLIP_STDS = 4


class WhisperEmbeddingConfig(InferenceConfig):
    recipe_keys = ("weights", "layers", "piece_seconds", "head")

    weights: Weights = WHISPER_BASE
    layers: int = Field(2, ge=1)
    segment_seconds: float = Field(
        2.4, ge=1, le=20, validation_alias="piece_seconds", serialization_alias="piece_seconds"
    )


@dataclass(frozen=True, eq=False)
class Standardizer(Parameters):
    mean: Annotated[Floats, Key("mean")]  # [W]
    std: Annotated[Floats, Key("deviation")]

    def __call__(self, frames: Floats) -> Floats:
        standardized: Floats = ((frames - self.mean) / self.std).clip(-CLIP_STDS, CLIP_STDS)
        return standardized


@dataclass(frozen=True, eq=False)
class SpeakerHead(Parameters):
    standardizer: Annotated[Standardizer, Key("scaling")]
    layers: Annotated[tuple[Dense, ...], Key("layers")]  # each followed by a ReLU
    output: Annotated[Dense, Key("output")]

    def compute_embedding(self, frames: Floats) -> Floats:
        """Return the unit-length embedding of standardized `frames` [T, W]."""
        hidden = self._frame_session.run(None, {"frames": frames})[0]
        return length_normalize(self.output(pool_statistics(hidden)))

    @cached_property
    def _frame_session(self) -> Any:
        """An int8 session, which is three times as fast as float."""
        return open_mlp_session([(layer.weight, layer.bias) for layer in self.layers])


@dataclass(frozen=True, eq=False)
class WhisperEmbedding(Component):
    part_names = ("neural",)

    options: WhisperEmbeddingConfig
    head: Annotated[SpeakerHead, Key("head")]

    def extract_window(self, speech: Floats, sample_rate: int) -> AccumulatedStats:
        frames = self.head.standardizer(compute_whisper_frames(speech, sample_rate, self.options))
        return AccumulatedStats({self.part_names[0]: self.head.compute_embedding(frames) * (len(speech) / sample_rate)})

    def get_output_settings(self) -> dict[str, Any]:
        return {"sha256": self.options.weights.sha256, **dump_non_default(self.options, exclude={"weights", "head"})}


def compute_whisper_frames(speech: Floats, sample_rate: int, options: WhisperEmbeddingConfig) -> Floats:
    """Return the output [T, W] of Whisper's first `options.layers` layers, minus the positional encoding.

    Attention encodes the length of its input in every frame, which would make all long calls similar. So `speech` is
    split into segments of about `options.segment_seconds`.
    """
    encoder = _load_encoder(options.weights, options.layers)
    segments = np.array_split(speech, max(1, round(len(speech) / (options.segment_seconds * sample_rate))))
    outputs = (encoder.compute_hidden_states(segment, sample_rate) for segment in segments)
    return np.concatenate([frames - _get_positional_encoding(frames.shape[1])[: len(frames)] for frames in outputs])


_load_encoder = cache(WhisperEncoder)


@cache
def _get_positional_encoding(width: int) -> Floats:
    angles = np.arange(1500)[:, None] * np.geomspace(1, 1e-4, width // 2)
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=1, dtype=np.float32)
