"""Crosstalk suppression using the opposite channel of a call (Hubeika 2008, 6.1.4; ATVS 2010, 3)."""

from collections.abc import Iterable

import numpy as np
from scipy.ndimage import maximum_filter1d

from eigenvox.engine.arrays import Floats
from eigenvox.engine.audio.decode import Audio
from eigenvox.engine.vad.detector import FRAMES_PER_SECOND
from eigenvox.engine.vad.energy import compute_energy_mask, compute_frame_energy_db
from eigenvox.engine.vad.offline import OfflineVadOptions

SEGMENT_FRAMES = 15  # peaks are compared over about one syllable, to allow for echo delay
ACTIVITY_THRESHOLD_FRACTION = 0.5


def suppress_crosstalk(blocks: Iterable[Floats], audio: Audio, options: OfflineVadOptions | None) -> Iterable[Floats]:
    """Return `blocks`, the samples of `audio`, with crosstalk set to zero.

    They are unchanged unless `options` enables suppression and `audio` has an opposite channel.
    """
    if options is None or options.crosstalk_margin_db is None or (opposite := audio.get_opposite_channel()) is None:
        return blocks
    samples = np.concatenate([np.zeros(0, np.float32), *blocks])
    return [zero_crosstalk_frames(samples, opposite.read_samples(), audio.sample_rate, options.crosstalk_margin_db)]


def zero_crosstalk_frames(samples: Floats, opposite: Floats, sample_rate: int, margin_db: float) -> Floats:
    """Zero the frames of `samples` in which the `opposite` channel is active and under `margin_db` quieter."""
    energy_db, opposite_energy_db = (
        compute_frame_energy_db(samples, sample_rate),
        compute_frame_energy_db(opposite, sample_rate),
    )
    peaks, opposite_peaks = (
        maximum_filter1d(energy_db, SEGMENT_FRAMES),
        maximum_filter1d(opposite_energy_db, SEGMENT_FRAMES),
    )
    is_crosstalk = maximum_filter1d(
        compute_energy_mask(opposite_energy_db, ACTIVITY_THRESHOLD_FRACTION), SEGMENT_FRAMES
    ) & (opposite_peaks > peaks - margin_db)
    hop = sample_rate // FRAMES_PER_SECOND
    result = samples.copy()
    result[: len(energy_db) * hop].reshape(-1, hop)[is_crosstalk] = 0
    return result
