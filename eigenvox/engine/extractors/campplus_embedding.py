"""The component that computes CAM++ embeddings."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from pydantic import Field

from eigenvox.engine.arrays import Floats, length_normalize
from eigenvox.engine.audio.resampling import TELEPHONE_SAMPLE_RATE, resample
from eigenvox.engine.extractors.campplus.embedder import CampPlusEmbedder
from eigenvox.engine.extractors.component import Component
from eigenvox.engine.extractors.voiceprint import AccumulatedStats
from eigenvox.engine.extractors.windows import Windowing
from eigenvox.engine.features.spectrum import normalize_rms
from eigenvox.engine.options import Options
from eigenvox.engine.quality import TELEPHONE_BANDWIDTH_HZ, SignalQualityEstimator
from eigenvox.engine.runtime.weights import CAMPPLUS, Weights, find_local_weights

# Each window is scaled to this RMS level. The filterbank has an absolute floor, so gain would change the embedding.
LEVEL_DBFS = -26
# Noise added to narrowband speech, relative to that level. It fills the digital silence of noise gates and codecs,
# which makes different speakers' embeddings similar.
DITHER_DB = -32
DITHER_SECONDS = 2

_load_embedder = cache(CampPlusEmbedder)


class CampPlusOptions(Options):
    weights: Weights = CAMPPLUS
    window_seconds: float = Field(6, ge=1, le=30)  # of speech


@dataclass(frozen=True, eq=False)
class CampPlusEmbedding(Component):
    """Its voiceprint part is the sum over windows of the unit-length embedding times the window's seconds."""

    part_names = ("campplus",)
    has_self_test = False  # a bundle holds nothing computed from the weights, whose hash is checked instead

    options: CampPlusOptions

    @property
    def windowing(self) -> Windowing:
        return Windowing(self.options.window_seconds, is_wideband=True)

    def extract_window(self, speech: Floats, sample_rate: int) -> AccumulatedStats:
        seconds = len(speech) / sample_rate
        if sample_rate > TELEPHONE_SAMPLE_RATE and _is_narrowband(speech, sample_rate):
            # Above 4 kHz there is only codec or quantization noise, which must not affect the embedding.
            speech, sample_rate = resample(speech, sample_rate, TELEPHONE_SAMPLE_RATE), TELEPHONE_SAMPLE_RATE
        samples = normalize_rms(speech)
        if sample_rate == TELEPHONE_SAMPLE_RATE:
            samples = samples + np.resize(_generate_dither(), len(speech))
        samples = samples * np.float32(10 ** (LEVEL_DBFS / 20))
        embedding = length_normalize(self._embedder.compute_embedding(samples, sample_rate))
        return AccumulatedStats({self.part_names[0]: embedding * seconds})

    def get_output_settings(self) -> dict[str, Any]:
        return {"sha256": self.options.weights.sha256, "level_dbfs": LEVEL_DBFS, "dither_db": DITHER_DB}

    def load_weights(self) -> None:
        _ = self._embedder

    @cached_property
    def _embedder(self) -> CampPlusEmbedder:
        return _load_embedder(find_local_weights(self.options.weights), self.options.weights.sha256)


def _is_narrowband(speech: Floats, sample_rate: int) -> bool:
    estimator = SignalQualityEstimator(sample_rate)
    estimator.accept_waveform(speech)
    return estimator.bandwidth_hz <= TELEPHONE_BANDWIDTH_HZ


@cache
def _generate_dither() -> Floats:
    """`RandomState`, unlike `Generator`, gives the same values in every NumPy version."""
    noise = np.random.RandomState(0).standard_normal(DITHER_SECONDS * TELEPHONE_SAMPLE_RATE) * 10 ** (DITHER_DB / 20)
    return noise.astype(np.float32)
