"""Whisper's input features: 80 log-mel bands up to 8 kHz, every 10 ms.

The FFT bins of a 25 ms frame are 40 Hz apart at any sample rate, so telephone speech needs no upsampling: its spectrum
is the lower half of Whisper's, and the upper half is zero.
"""

from functools import cache

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.features.spectrum import compute_stft_magnitudes, normalize_rms

MEL_BAND_COUNT = 80
BIN_SPACING_HZ = 40
FRAMES_PER_SECOND = 100
WHISPER_SAMPLE_RATE = 16000
TARGET_RMS = 0.1  # each window of speech is normalized to this level
DYNAMIC_RANGE_LOG10 = 8  # 80 dB below the maximum


def compute_log_mel(speech: Floats, sample_rate: int) -> Floats:
    """Return the features [frames, MEL_BAND_COUNT] of the `speech` samples, independent of their gain and DC offset."""
    fft_size = sample_rate // BIN_SPACING_HZ
    samples = np.pad(normalize_rms(speech), fft_size // 2, mode="reflect")
    spectra = compute_stft_magnitudes(samples, _create_window(sample_rate), sample_rate // FRAMES_PER_SECOND, fft_size)[
        :-1
    ]
    log_energies = np.log10(np.maximum(np.square(spectra) @ _create_mel_filterbank()[: spectra.shape[1]], 1e-10))
    log_mel: Floats = (np.maximum(log_energies, log_energies.max() - DYNAMIC_RANGE_LOG10) + 4) / 4
    return log_mel


def append_silence(log_mel: Floats, seconds: float) -> Floats:
    """Pad `log_mel` [frames, MEL_BAND_COUNT] with `seconds` of the floor value that digital silence would give."""
    floor = log_mel.max() - DYNAMIC_RANGE_LOG10 / 4
    return np.pad(log_mel, ((0, round(seconds * FRAMES_PER_SECOND)), (0, 0)), constant_values=floor)


@cache
def _create_window(sample_rate: int) -> Floats:
    """Return a periodic Hann window, scaled to `TARGET_RMS` and to compensate for a frame length below Whisper's."""
    gain = TARGET_RMS * WHISPER_SAMPLE_RATE / sample_rate
    return (np.hanning(sample_rate // BIN_SPACING_HZ + 1)[:-1] * gain).astype(np.float32)


@cache
def _create_mel_filterbank() -> Floats:
    """Return unit-area triangular filters [bins, MEL_BAND_COUNT] on Slaney's mel scale, linear up to 15 mel (1 kHz)."""
    log_step = np.log(6.4) / 27
    edges_mel = np.linspace(0, 15 + np.log(WHISPER_SAMPLE_RATE / 2000) / log_step, MEL_BAND_COUNT + 2)
    edges_hz = np.where(edges_mel < 15, edges_mel * 1000 / 15, 1000 * np.exp(log_step * (edges_mel - 15)))
    bins_hz = np.arange(0, WHISPER_SAMPLE_RATE // 2 + 1, BIN_SPACING_HZ)
    band_edges_hz = np.lib.stride_tricks.sliding_window_view(edges_hz, 3)
    filters = [np.interp(bins_hz, edges, [0, 2 / (edges[2] - edges[0]), 0]) for edges in band_edges_hz]
    return np.stack(filters, axis=1).astype(np.float32)
