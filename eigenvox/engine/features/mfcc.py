"""Mel-frequency cepstral coefficients (Hubeika 2008, 3.1.1)."""

from functools import cache
from typing import Self

import numpy as np
import scipy.fft
from pydantic import Field, model_validator

from eigenvox.engine.arrays import Floats
from eigenvox.engine.features.spectrum import compute_stft_magnitudes, normalize_rms
from eigenvox.engine.features.vtln import warp_frequencies
from eigenvox.engine.options import Options


class MfccOptions(Options):
    frame_ms: float = Field(25, ge=5, le=100)
    hop_ms: float = Field(10, ge=5, le=100)
    preemphasis: float = Field(0.97, ge=0, le=1)
    bands: int = Field(32, ge=4, le=128)
    low_hz: float = Field(120, ge=0)
    high_hz: float = Field(3800, gt=0)
    exponent: int = Field(2, ge=1, le=2)  # 1 for magnitude spectra, 2 for power spectra
    floor_db: float = Field(-50, ge=-150, le=20)  # added to every band, relative to white noise at the speech's level
    cepstra: int = Field(19, ge=1)  # excluding C0
    c0: bool = True

    @model_validator(mode="after")
    def _validate_bands(self) -> Self:
        if self.cepstra >= self.bands:
            raise ValueError("cepstra must be fewer than bands")
        if self.low_hz >= self.high_hz:
            raise ValueError("low_hz must be below high_hz")
        return self

    def check_nyquist(self, sample_rate: int) -> None:
        """Raise ValueError if `high_hz` is above the Nyquist frequency of `sample_rate`."""
        if self.high_hz > sample_rate / 2:
            raise ValueError(f"high_hz is {self.high_hz:g}, above half of listening.sample_rate ({sample_rate})")


def compute_spectra(speech: Floats, sample_rate: int, options: MfccOptions) -> Floats:
    """Return the spectra [frames, bins] of `speech` after RMS normalization and pre-emphasis."""
    samples = normalize_rms(speech)
    samples[1:] -= np.float32(options.preemphasis) * samples[:-1]
    window = _get_hamming_window(sample_rate, options)
    spectra = compute_stft_magnitudes(
        samples, window, round(sample_rate * options.hop_ms / 1000), _get_fft_size(len(window))
    )
    return np.square(spectra, out=spectra) if options.exponent == 2 else spectra


def compute_cepstra(spectra: Floats, filters: Floats, options: MfccOptions) -> Floats:
    """Return the MFCCs [frames, cepstra] of `spectra` [frames, bins], given mel `filters` [bins, bands].

    C0 comes first if `options.c0` is set.
    """
    floor = np.float32(10 ** (options.floor_db / 20 * options.exponent))
    coefficients: Floats = np.log(spectra @ filters + floor) @ _get_dct_matrix(options)
    return coefficients


@cache
def get_mel_filters(sample_rate: int, options: MfccOptions, vtln_factor: float = 1) -> Floats:
    """Return unit-area triangular filters [bins, bands], equally spaced in mel and warped by `vtln_factor`."""
    frequency_hz = scipy.fft.rfftfreq(_get_fft_size(len(_get_hamming_window(sample_rate, options))), 1 / sample_rate)
    frequency_hz = warp_frequencies(frequency_hz, vtln_factor, sample_rate / 2)
    edges = np.linspace(_hz_to_mel(options.low_hz), _hz_to_mel(options.high_hz), options.bands + 2)
    triangles = np.maximum(0, 1 - np.abs(_hz_to_mel(frequency_hz)[:, None] - edges[1:-1]) / (edges[1] - edges[0]))
    filters: Floats = (triangles / np.maximum(triangles.sum(axis=0), 1e-9)).astype(np.float32)
    return filters


def _hz_to_mel(frequency_hz: float | Floats) -> Floats:
    mel: Floats = 2595 * np.log10(1 + np.asarray(frequency_hz) / 700)
    return mel


def _get_fft_size(frame_length: int) -> int:
    return 1 << (frame_length - 1).bit_length()


@cache
def _get_hamming_window(sample_rate: int, options: MfccOptions) -> Floats:
    hamming = np.hamming(round(sample_rate * options.frame_ms / 1000))
    window: Floats = (hamming / np.linalg.norm(hamming)).astype(np.float32)
    return window


@cache
def _get_dct_matrix(options: MfccOptions) -> Floats:
    basis = scipy.fft.dct(np.eye(options.bands), norm="ortho")
    return np.ascontiguousarray(basis[:, int(not options.c0) : options.cepstra + 1], np.float32)
