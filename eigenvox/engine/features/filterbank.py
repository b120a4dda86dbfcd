"""Log mel filterbank energies equal to those of Kaldi's compute-fbank-feats, without dither.

Most published speaker networks were trained on these, and need them exactly.
"""

from functools import cache
from typing import Literal

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from eigenvox.engine.arrays import Floats
from eigenvox.engine.options import Options

ENERGY_FLOOR = np.finfo(np.float32).eps
POVEY_EXPONENT = 0.85


class FilterbankOptions(Options):
    """The defaults are Kaldi's, except for the number of bins."""

    bins: int = Field(80, ge=3, le=256)
    frame_ms: float = Field(25, ge=5, le=100)
    hop_ms: float = Field(10, ge=1, le=100)
    window: Literal["povey", "hamming", "hanning", "rectangular"] = "povey"
    preemphasis: float = Field(0.97, ge=0, le=1)
    low_hz: float = Field(20, ge=0)
    high_hz: float = 0  # zero or less is an offset from the Nyquist frequency
    snip_edges: bool = True  # false centers a frame on every hop, and reflects the signal at its ends
    subtract_mean: bool = False

    def resolve_high_hz(self, sample_rate: int) -> float:
        """Return the upper edge of the last filter, in Hz."""
        return self.high_hz if self.high_hz > 0 else sample_rate / 2 + self.high_hz


def compute_filterbank(samples: Floats, sample_rate: int, options: FilterbankOptions) -> Floats:
    """Return log energies [frames, bins]. `samples` are not rescaled, although Kaldi reads them as 16-bit values."""
    window = _make_window(sample_rate, options)
    frames = _split_frames(samples, len(window), int(sample_rate * options.hop_ms / 1000), options.snip_edges)
    if not len(frames):
        return np.zeros((0, options.bins), np.float32)
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames -= np.float32(options.preemphasis) * np.concatenate([frames[:, :1], frames[:, :-1]], axis=1)
    filters = _make_mel_filters(sample_rate, options)
    spectra = scipy.fft.rfft(frames * window, 2 * len(filters))[:, :-1]
    energies: Floats = np.log(np.maximum(np.square(np.abs(spectra)) @ filters, ENERGY_FLOOR))
    if options.subtract_mean:
        energies -= energies.mean(axis=0)
    return energies


def _split_frames(samples: Floats, length: int, hop: int, snip_edges: bool) -> Floats:
    frame_count = 1 + (len(samples) - length) // hop if snip_edges else (len(samples) + hop // 2) // hop
    if frame_count <= 0:
        return np.zeros((0, length), np.float32)
    if not snip_edges:
        samples = np.pad(samples, length, "symmetric")[length + hop // 2 - length // 2 :]
    return sliding_window_view(samples, length)[::hop][:frame_count]


@cache
def _make_window(sample_rate: int, options: FilterbankOptions) -> Floats:
    length = int(sample_rate * options.frame_ms / 1000)
    windows = {
        "povey": np.hanning(length) ** POVEY_EXPONENT,
        "hamming": np.hamming(length),
        "hanning": np.hanning(length),
        "rectangular": np.ones(length),
    }
    return np.asarray(windows[options.window], np.float32)


@cache
def _make_mel_filters(sample_rate: int, options: FilterbankOptions) -> Floats:
    """Triangles of unit height on the mel scale, over the DFT bins below Nyquist: [DFT size / 2, bins]."""
    fft_size = 1 << (len(_make_window(sample_rate, options)) - 1).bit_length()
    mels = np.log1p(np.arange(fft_size // 2) * sample_rate / fft_size / 700)  # the scale's constant factor cancels
    edges = np.linspace(
        np.log1p(options.low_hz / 700), np.log1p(options.resolve_high_hz(sample_rate) / 700), options.bins + 2
    )
    triangles = np.maximum(0, 1 - np.abs(mels[:, None] - edges[1:-1]) / (edges[1] - edges[0]))
    return np.asarray(triangles, np.float32)
