"""Short-time spectra, shared by the VAD and the front ends."""

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from eigenvox.engine.arrays import Floats


def compute_stft_magnitudes(samples: Floats, window: Floats, hop: int, fft_size: int) -> Floats:
    """Return the STFT magnitudes of the complete frames of `samples`: [frames, fft_size // 2 + 1].

    Frames are `hop` samples apart, multiplied by `window` and zero-padded to `fft_size`.
    """
    if len(samples) < len(window):
        return np.zeros((0, fft_size // 2 + 1), np.float32)
    frames = sliding_window_view(samples, len(window))[::hop]
    padded = np.zeros((len(frames), fft_size), np.float32)
    np.multiply(frames, window, out=padded[:, : len(window)])
    spectrum: Floats = np.abs(scipy.fft.rfft(padded))
    return spectrum


def normalize_rms(samples: Floats) -> Floats:
    """Return `samples` with zero mean and unit power, so that features are independent of gain and DC offset."""
    centered = samples - samples.mean()
    scaled: Floats = centered / np.sqrt(max(centered @ centered / len(centered), np.float32(1e-30)))
    return scaled
