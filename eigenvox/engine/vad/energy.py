"""Offline energy VAD and the 30 dB rule. Both compare frame energies with those of the whole recording."""

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from eigenvox.engine.arrays import Floats, Mask
from eigenvox.engine.vad.detector import FRAMES_PER_SECOND

DYNAMIC_RANGE_DB = 70  # frame energies are floored this far below the maximum
PAUSE_FRAMES = 11  # shorter pauses count as speech


def compute_frame_energy_db(samples: Floats, sample_rate: int) -> Floats:
    """Return the variance of each VAD frame of `samples`, in dB: [frames]."""
    hop = sample_rate // FRAMES_PER_SECOND
    frames = samples[: len(samples) // hop * hop].reshape(-1, hop)
    centered = frames - (frames @ np.full(hop, 1 / hop, np.float32))[:, None]
    energy_db: Floats = 10 * np.log10(np.einsum("tn,tn->t", centered, centered) / hop + 1e-20)
    return energy_db.clip(energy_db.max(initial=-200) - DYNAMIC_RANGE_DB)


def compute_energy_mask(energy_db: Floats, threshold_fraction: float) -> Mask:
    """Cluster the frame energies `energy_db` in two, and mark the frames above a threshold between the means.

    `threshold_fraction` is 0 at the lower mean and 1 at the upper. The split maximizes the between-cluster variance,
    which solves one-dimensional 2-means exactly.
    """
    if len(energy_db) < 2:
        return np.zeros(len(energy_db), bool)
    sums = np.cumsum(np.sort(energy_db), dtype=np.float64)
    lower_counts = np.arange(1, len(sums))
    lower_means, upper_means = sums[:-1] / lower_counts, (sums[-1] - sums[:-1]) / lower_counts[::-1]
    split = np.argmax(lower_counts * (lower_counts[::-1] * (upper_means - lower_means) ** 2))
    above = energy_db > lower_means[split] + threshold_fraction * (upper_means[split] - lower_means[split])
    bridged: Mask = minimum_filter1d(maximum_filter1d(above, PAUSE_FRAMES), PAUSE_FRAMES)
    return bridged


def drop_quiet_segments(speech: Mask, energy_db: Floats, range_db: float) -> Mask:
    """Clear each segment of the mask `speech` whose mean energy is over `range_db` below the loudest speech frame."""
    if not speech.any():
        return speech
    segment_ids = np.cumsum(np.diff(speech, prepend=speech[:1]))
    mean_power = np.bincount(segment_ids, 10 ** (energy_db / 10)) / np.bincount(segment_ids)
    mask: Mask = speech & (10 * np.log10(mean_power[segment_ids]) >= energy_db[speech].max() - range_db)
    return mask
