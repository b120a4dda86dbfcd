"""The acoustic fingerprint: one 64-bit code for every 40 ms of speech.

A code is a sign random projection of the phase advance of each frequency over PHASE_LAG_FRAMES. A linear channel adds
the same phase to both frames, so it cancels. A speaker who repeats a phrase would have to repeat each harmonic within
about 2 Hz. Each band of ENVELOPE_BINS is normalized first, which removes the spectral envelope and the loudness.

Stored fingerprints depend on every constant here.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Self

import numpy as np
import safetensors.numpy
import scipy.fft
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from eigenvox.engine.arrays import Floats, Integers
from eigenvox.engine.vad.detector import FRAMES_PER_SECOND

SAMPLE_RATE = 4000
HOP = SAMPLE_RATE // FRAMES_PER_SECOND  # samples in a VAD frame
FRAMES_PER_CODE = 2
PHASE_LAG_FRAMES = 6
FFT_SIZE = 1024  # 256 ms, so that a misalignment of 20 ms changes few bits
LOW_BIN, HIGH_BIN = 64, 384  # 250 to 1500 Hz, where speech codecs preserve the waveform
ENVELOPE_BINS = 64  # 250 Hz, which is about the largest spacing of the harmonics
CODE_BITS = 64
MAX_CODES = 600 * FRAMES_PER_SECOND // FRAMES_PER_CODE  # ten minutes of speech


@dataclass(frozen=True, eq=False)
class AcousticFingerprint:
    """N codes of one recording, in time order."""

    frame_indices: NDArray[np.int32] = field(default_factory=lambda: np.zeros(0, np.int32))  # [N] VAD frames
    codes: NDArray[np.uint64] = field(default_factory=lambda: np.zeros(0, np.uint64))  # [N]

    def __len__(self) -> int:
        return len(self.codes)

    @classmethod
    def from_speech(cls, speech: Floats, frame_indices: Integers, sample_rate: int) -> Self:
        """Fingerprint the concatenated VAD frames `speech` at `sample_rate` Hz, which had `frame_indices`."""
        code_indices = frame_indices[frame_indices % FRAMES_PER_CODE == 0]
        if not len(code_indices):
            return cls()
        timeline = np.zeros((frame_indices[-1] - frame_indices[0] + 1, sample_rate // FRAMES_PER_SECOND), np.float32)
        timeline[frame_indices - frame_indices[0]] = speech.reshape(len(frame_indices), -1)
        padding = (FFT_SIZE + (PHASE_LAG_FRAMES - 1) * HOP) // 2
        samples = np.pad(soxr.resample(timeline.ravel(), sample_rate, SAMPLE_RATE, "LQ"), padding)
        starts, rows = np.unique([code_indices, code_indices + PHASE_LAG_FRAMES], return_inverse=True)
        frames = sliding_window_view(samples, FFT_SIZE)[(starts - frame_indices[0]) * HOP]
        frames *= _get_window()
        spectra = _flatten_envelope(scipy.fft.rfft(frames)[:, LOW_BIN:HIGH_BIN])
        phase_advances = spectra[rows[1]] * spectra[rows[0]].conj()
        signs = phase_advances.view(np.float32) @ _get_projection() > 0
        return cls(code_indices.astype(np.int32), np.packbits(signs).view(np.uint64))

    @classmethod
    def merge(cls, parts: Sequence[AcousticFingerprint]) -> Self:
        """Combine one or more `parts` of one recording that have no frame in common."""
        frame_indices = np.concatenate([part.frame_indices for part in parts])
        order = np.argsort(frame_indices, kind="stable")
        return cls(frame_indices[order], np.concatenate([part.codes for part in parts])[order])

    def select_intervals(self, intervals: Sequence[tuple[float, float]]) -> Self:
        """Return the first MAX_CODES codes within `intervals`: (start, end) in seconds, in time order."""
        edges = np.rint(np.ravel(intervals) * FRAMES_PER_SECOND)
        rows = np.flatnonzero(np.searchsorted(edges, self.frame_indices, "right") % 2)[:MAX_CODES]
        return type(self)(self.frame_indices[rows], self.codes[rows])

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save(vars(self))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls(**safetensors.numpy.load(content))


def _flatten_envelope(spectra: NDArray[np.complex64]) -> NDArray[np.complex64]:
    """Compress the magnitudes of `spectra` [frames, bins] to their square roots, relative to their band's mean."""
    roots = np.sqrt(np.abs(spectra) + np.float32(1e-20))
    bands = roots.reshape(len(roots), -1, ENVELOPE_BINS)
    gains = 1 / (bands * bands.mean(axis=2, keepdims=True))
    return np.asarray(spectra * gains.reshape(roots.shape))


@cache
def _get_window() -> Floats:
    return np.hanning(FFT_SIZE + 1)[:-1].astype(np.float32)


@cache
def _get_projection() -> Floats:
    """Return [2 * bins, CODE_BITS] values of ±1. Unlike NumPy's generators, SHAKE is the same in every release."""
    random_bytes = hashlib.shake_128(b"eigenvox acoustic fingerprint").digest(2 * (HIGH_BIN - LOW_BIN) * CODE_BITS // 8)
    return np.unpackbits(np.frombuffer(random_bytes, np.uint8)).reshape(-1, CODE_BITS).astype(np.float32) * 2 - 1
