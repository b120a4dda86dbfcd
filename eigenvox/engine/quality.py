"""Signal quality measures of a recording: speech duration, SNR, clipping and bandwidth."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy.fft

from eigenvox.engine.arrays import Floats

type Condition = Literal["telephone", "microphone"]

CONDITIONS: tuple[Condition, ...] = ("telephone", "microphone")
MIN_SPEECH_SECONDS = 1.0
TELEPHONE_BANDWIDTH_HZ = 4500
BANDWIDTH_RANGE_DB = 50  # bands this far below the strongest band count as empty
BAND_HZ = 125
FULL_SCALE = 0.97  # G.711 peaks just under 0.98


@dataclass(frozen=True)
class Quality:
    """Stored voiceprints hold these fields by position, so their order is fixed."""

    speech_seconds: float
    snr_db: float
    clipping: float  # fraction of samples at full scale
    bandwidth_hz: float
    condition_override: int = 0  # the caller's condition as a 1-based index into CONDITIONS; 0 if none
    speaker_count: int | None = None  # None without diarization; never stored

    @property
    def condition(self) -> Condition:
        if self.condition_override:
            return CONDITIONS[int(self.condition_override) - 1]
        return "telephone" if self.bandwidth_hz <= TELEPHONE_BANDWIDTH_HZ else "microphone"


class SignalQualityEstimator:
    """Accumulates the clipping rate and bandwidth of a stream at `sample_rate` Hz, before it is resampled.

    The bandwidth is estimated from one short frame every 0.1 s.
    """

    def __init__(self, sample_rate: int) -> None:
        self._sample_rate = sample_rate
        self._stride = sample_rate // 10
        self._window = np.blackman(sample_rate // BAND_HZ).astype(np.float32)
        self._spectrum = np.zeros(len(self._window) // 2 + 1)
        self._remainder: Floats = np.zeros(0, np.float32)
        self._clipped_count = self._sample_count = 0

    def accept_waveform(self, samples: Floats) -> None:
        self._clipped_count += int(np.count_nonzero(np.abs(samples) >= FULL_SCALE))
        self._sample_count += len(samples)
        samples = np.concatenate([self._remainder, samples])
        complete_samples = len(samples) - len(samples) % self._stride
        self._remainder = samples[complete_samples:]
        if complete_samples:
            frames = samples[:complete_samples].reshape(-1, self._stride)[:, : len(self._window)]
            frames = (frames - frames.mean(axis=1, keepdims=True)) * self._window
            self._spectrum += np.square(np.abs(scipy.fft.rfft(frames)), dtype=np.float64).sum(axis=0)

    @property
    def clipping(self) -> float:
        return self._clipped_count / max(self._sample_count, 1)

    @property
    def bandwidth_hz(self) -> float:
        occupied_bins = np.flatnonzero(self._spectrum > self._spectrum.max() * 10 ** (-BANDWIDTH_RANGE_DB / 10))
        return float(round(occupied_bins[-1] * self._sample_rate / len(self._window))) if len(occupied_bins) else 0.0
