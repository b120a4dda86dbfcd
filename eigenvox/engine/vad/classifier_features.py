"""The speech classifier's input, computed from the VAD's spectra.

Besides the log spectrum, a frame has measures of how its harmonics move: those of a voice glide, those of most
instruments hold their frequency, and noise has none. Every feature is independent of gain.
"""

from functools import cache

import numpy as np
from scipy.ndimage import maximum_filter1d

from eigenvox.engine.arrays import Floats

FIRST_BIN, BIN_COUNT = 4, 112  # 125 to 3625 Hz
BAND_EDGES = (0, 16, 36, 64, BIN_COUNT)  # bins, from FIRST_BIN
CORRELATION_LAGS = (1, 2, 4, 8)  # frames
PEAK_FRAMES = 41  # levels are relative to the loudest frame in a window of this length
MAGNITUDE_FLOOR = 1e-3  # relative to the norm of that frame's spectrum
ENVELOPE_BINS = 9  # the width of the smoothing that separates the spectral envelope from the harmonics
FEATURE_COUNT = BIN_COUNT + (len(BAND_EDGES) - 1) * (len(CORRELATION_LAGS) + 2)


def compute_classifier_features(spectra: Floats) -> Floats:
    """Return the features [frames, FEATURE_COUNT] of the VAD's magnitude `spectra` [frames, bins]."""
    band = spectra[:, FIRST_BIN : FIRST_BIN + BIN_COUNT]
    peak_power = maximum_filter1d(np.einsum("tf,tf->t", band, band), PEAK_FRAMES)
    log_spectra = band * (1 / (MAGNITUDE_FLOOR * np.sqrt(peak_power + 1e-24)))[:, None]
    log_spectra += 1
    np.log(log_spectra, out=log_spectra)

    high_pass, band_means = _get_matrices()
    harmonics = log_spectra @ high_pass
    products = np.square(harmonics)  # reused below, to stay in the CPU cache
    rms = np.sqrt(products @ band_means + 1e-3)
    correlations = np.zeros((len(CORRELATION_LAGS) + 1, *rms.shape), np.float32)
    for index, lag in enumerate(CORRELATION_LAGS):
        covariance = np.multiply(harmonics[lag:], harmonics[:-lag], out=products[lag:]) @ band_means
        correlations[index, lag // 2 :][: len(covariance)] = covariance / (rms[lag:] * rms[:-lag])
    # The correlation with the next frame shifted one bin up, less that with it shifted one bin down.
    np.subtract(harmonics.ravel()[2:], harmonics.ravel()[:-2], out=products.ravel()[1:-1])
    products[1:] *= harmonics[:-1]
    glide = products[1:, 1:-1] @ band_means[1:-1]
    correlations[-1, :-1] = glide / (rms[1:] * rms[:-1])
    log_spectra *= 0.25
    return np.concatenate([log_spectra, 2 * rms, *(2 * correlations)], axis=1)


@cache
def _get_matrices() -> tuple[Floats, Floats]:
    """Return the matrices that subtract the spectral envelope, [bins, bins], and average each band, [bins, bands]."""
    bins = np.arange(BIN_COUNT)
    smoothing = np.maximum(1 - np.abs(bins[:, None] - bins) / (ENVELOPE_BINS // 2 + 1), 0)
    is_in_band = np.searchsorted(BAND_EDGES, bins, "right")[:, None] == np.arange(1, len(BAND_EDGES))
    high_pass = np.eye(BIN_COUNT) - smoothing / smoothing.sum(axis=0)
    return high_pass.astype(np.float32), (is_in_band / is_in_band.sum(axis=0)).astype(np.float32)
