"""Audio effects for data augmentation. Signals are mono, at `TELEPHONE_SAMPLE_RATE`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.fft
import scipy.signal
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from eigenvox.engine.arrays import Floats
from eigenvox.engine.audio.resampling import TELEPHONE_SAMPLE_RATE, resample

type Spectra = NDArray[np.complex64]

FRAME_LENGTH = 256


def speed_perturb(samples: Floats, factor: float) -> Floats:
    """Resample `samples` so that both tempo and pitch are multiplied by `factor`."""
    return resample(samples, TELEPHONE_SAMPLE_RATE * factor, TELEPHONE_SAMPLE_RATE)


def apply_compressor(samples: Floats, time_constant: float, floor: float, exponent: float) -> Floats:
    """Divide `samples` by their RMS envelope raised to `exponent`: a compressor, or a noise gate if it is negative.

    `time_constant` is in seconds. `floor` is the knee, relative to the RMS of the whole signal.
    """
    smoothing = 1 / (time_constant * TELEPHONE_SAMPLE_RATE)
    envelope = np.sqrt(scipy.signal.lfilter([smoothing], [1, smoothing - 1], np.square(samples))) / (
        samples.std() + 1e-9
    )
    bounded = envelope + floor if exponent > 0 else np.clip(envelope, 1e-2 * floor, floor)
    return np.asarray(samples / bounded**exponent, np.float32)


def apply_spectral_subtraction(samples: Floats, strength: float, floor: float) -> Floats:
    """Subtract `strength` times each bin's 20th-percentile power, with a minimum gain of `floor`."""

    def subtract_noise(spectra: Spectra) -> Spectra:
        powers = np.square(np.abs(spectra)) + np.float32(1e-12)
        return np.asarray(spectra * np.maximum(1 - strength * np.quantile(powers[::3], 0.2, axis=0) / powers, floor))

    return apply_in_stft_domain(samples, subtract_noise)


def simulate_packet_loss(
    samples: Floats, packet_samples: int, loss_probability: float, concealment_gain: float, rng: np.random.Generator
) -> Floats:
    """Drop packets of `packet_samples` with `loss_probability`. The result is padded to whole packets.

    A lost packet is replaced by the previous one, times `concealment_gain`.
    """
    frames = split_frames(samples, packet_samples)
    return np.where(
        rng.random((len(frames), 1)) < loss_probability, concealment_gain * np.roll(frames, 1, axis=0), frames
    ).ravel()


def apply_clipping(samples: Floats, limit_stds: float) -> Floats:
    """Clip `samples` at `limit_stds` standard deviations."""
    limit = limit_stds * samples.std()
    return np.asarray(samples.clip(-limit, limit), np.float32)


def split_frames(samples: Floats, size: int) -> Floats:
    return np.pad(samples, (0, -len(samples) % size)).reshape(-1, size)


def compute_stft(samples: Floats, size: int = FRAME_LENGTH) -> Spectra:
    """Return the STFT [frames, size // 2 + 1], with a sine window and 50% overlap."""
    padded = np.pad(samples.astype(np.float32), (size // 2, size))
    return np.asarray(scipy.fft.rfft(sliding_window_view(padded, size)[:: size // 2] * _get_sine_window(size)))


def apply_in_stft_domain(
    samples: Floats, transform: Callable[[Spectra], NDArray[Any]], size: int = FRAME_LENGTH
) -> Floats:
    """Apply `transform` to the STFT of `samples`, and resynthesize by overlap-add."""
    frames = scipy.fft.irfft(transform(compute_stft(samples, size)).astype(np.complex64)) * _get_sine_window(size)
    overlapped: Floats = frames[:-1, size // 2 :] + frames[1:, : size // 2]
    return overlapped.ravel()[: len(samples)]


def _get_sine_window(size: int) -> Floats:
    return np.sin(np.pi * (np.arange(size, dtype=np.float32) + 0.5) / size)
