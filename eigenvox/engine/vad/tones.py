"""Detects signaling tones (ringback, busy, DTMF, fax) without a table of national frequencies.

A pair of consecutive frames is tonal if it passes one of three tests:

- Stationary: the spectrum changes less than that of a voice can.
- Narrowband: the signal beats or is modulated, but its power stays in one peak.
- Dual tone: a codec has smeared the signal, but its power stays in the same two peaks, both above the pitch range.

A vowel can pass briefly, so a tonal frame is marked as a tone only if most active frames nearby are tonal too.
"""

import numpy as np
from pydantic import Field
from scipy.ndimage import maximum_filter1d

from eigenvox.engine.arrays import Floats, Integers, Mask
from eigenvox.engine.options import Options


class ToneOptions(Options):
    # between consecutive spectra of a stationary sound
    min_cosine_similarity: float = Field(0.96, validation_alias="likeness", serialization_alias="likeness")
    # between consecutive frames of a stationary sound
    max_power_ratio: float = Field(1.4, validation_alias="level_change", serialization_alias="level_change")
    peak_bins: int = Field(3, ge=0)  # half-width of a spectral peak
    one_peak_power_fraction: float = Field(
        0.98, validation_alias="one_peak_share", serialization_alias="one_peak_share"
    )
    two_peak_power_fraction: float = Field(
        0.93, validation_alias="two_peak_share", serialization_alias="two_peak_share"
    )
    # index within the VAD's band: about 620 Hz
    min_dual_tone_bin: int = Field(12, validation_alias="lowest_pair_bin", serialization_alias="lowest_pair_bin")
    # a frame this many times weaker than its neighbors is a transition, and is ignored
    edge_ratio: float = 10
    # of the active frames nearby
    min_tonal_fraction: float = Field(0.6, validation_alias="share", serialization_alias="share")
    nearby_frames: int = Field(81, ge=1)
    edge_frames: int = Field(3, ge=0)  # padding for the spectral splatter at a tone's onset and offset


def find_tones(spectra: Floats, power: Floats, noise: Floats, active: Mask, options: ToneOptions) -> Mask:
    """Return a mask [frames] of signaling tones.

    `spectra` holds magnitudes [frames, bins]. `power`, the noise floor `noise` and the activity mask `active` are
    [frames].
    """
    current_power, next_power = power[:-1], power[1:]
    inner_product = np.einsum("tf,tf->t", spectra[1:], spectra[:-1]) + noise[1:] / 2
    min_power, max_power = np.minimum(current_power, next_power), np.maximum(current_power, next_power)
    constant_power = max_power < options.max_power_ratio * min_power
    stationary = constant_power & (inner_product > options.min_cosine_similarity * np.sqrt(current_power * next_power))

    residual = np.square(spectra)
    first_bin, first_power = _remove_highest_peak(residual, options.peak_bins)
    second_bin, second_power = _remove_highest_peak(residual, options.peak_bins)
    narrowband = _and_consecutive(first_power + 2 * noise > options.one_peak_power_fraction * power)
    narrowband &= np.abs(np.diff(first_bin)) <= 2
    low, high = np.minimum(first_bin, second_bin), np.maximum(first_bin, second_bin)
    dual_tone = _and_consecutive(
        (first_power + second_power + noise > options.two_peak_power_fraction * power)
        & (low >= options.min_dual_tone_bin)
    )
    dual_tone &= (np.abs(np.diff(low)) <= 1) & (np.abs(np.diff(high)) <= 1)

    evaluated = _and_consecutive(active & (power * options.edge_ratio > maximum_filter1d(power, 5)))
    passing = np.append(evaluated & (stationary | narrowband | dual_tone), False)
    evaluated = np.append(evaluated, False)
    tonal = passing & (_count_nearby(passing, options) > options.min_tonal_fraction * _count_nearby(evaluated, options))
    tones: Mask = maximum_filter1d(tonal, 2 * options.edge_frames + 1)
    return tones


def _remove_highest_peak(powers: Floats, half_width: int) -> tuple[Integers, Floats]:
    """Zero the highest peak of each frame of `powers` in place, and return its bin and its power."""
    peak = powers.argmax(axis=1)
    bins = peak[:, None] + np.arange(-half_width, half_width + 1)
    frames, clipped_bins = np.arange(len(powers))[:, None], bins.clip(0, powers.shape[1] - 1)
    peak_power = np.einsum("tb,tb->t", powers[frames, clipped_bins], bins == clipped_bins)
    powers[frames, clipped_bins] = 0
    return peak, peak_power


def _and_consecutive(mask: Mask) -> Mask:
    return mask[1:] & mask[:-1]


def _count_nearby(mask: Mask, options: ToneOptions) -> Floats:
    return np.convolve(mask, np.ones(options.nearby_frames))[options.nearby_frames // 2 :][: len(mask)]
