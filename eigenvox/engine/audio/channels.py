"""Detects which channels of a recording carry independent speech.

Channels are never downmixed: that would mix two parties, or cancel a phase-inverted copy. They are compared by their
power envelopes in a few frequency bands, which makes the result independent of gain, phase, delay, microphone response
and lossy coding.
"""

from collections.abc import Iterable

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from eigenvox.engine.arrays import Floats, Mask

FRAMES_PER_SECOND = 25
BAND_EDGES_HZ = (300, 700, 1500, 3000)
SYLLABLE_FRAMES = 9  # hiss, hum and ringback tones are stationary for longer
SYLLABLE_POWER_RATIO = 10 ** (6 / 10)  # power ratio of a syllable to the local floor
INDEPENDENT_POWER_RATIO = 10 ** (10 / 10)  # power ratio to the predicted copy of the main channel
CROSSTALK_POWER_RATIO = 10 ** (-40 / 10)  # frames this far below the main channel's speech are crosstalk
# bands with a smaller fraction of the frame's power are dominated by coding noise
MIN_BAND_POWER_FRACTION = 10 ** (-20 / 10)
MAX_ECHO_DELAY_FRAMES = 15
MIN_INDEPENDENT_FRAMES = 5
MIN_INDEPENDENT_FRACTION = 0.01


def find_speech_channels(blocks: Iterable[Floats], sample_rate: int) -> list[int]:
    """Return the indices of the channels with independent speech, given `blocks` of [samples, channels].

    Among copies of the same speech, only the loudest is returned. If there is no speech, the loudest channel is.
    """
    bands = _compute_band_powers(blocks, sample_rate)
    powers = bands.sum(axis=1)
    syllables = _detect_syllables(powers) if powers.size else powers > 0
    syllable_counts = syllables.sum(axis=1)
    if syllable_counts.max() < MIN_INDEPENDENT_FRAMES:
        return [int(powers.sum(axis=1).argmax())]
    main_channel = int(np.argmax((powers * syllables).sum(axis=1) * (2 * syllable_counts >= syllable_counts.max())))
    audible = syllables & (powers > CROSSTALK_POWER_RATIO * np.median(powers[main_channel, syllables[main_channel]]))
    min_frames = max(MIN_INDEPENDENT_FRAMES, MIN_INDEPENDENT_FRACTION * syllable_counts[main_channel])

    def has_independent_speech(channel: int) -> bool:
        delays = sorted(range(-2, MAX_ECHO_DELAY_FRAMES + 1), key=abs)
        copies = (
            (np.roll(bands[main_channel], delay, axis=-1), np.roll(syllables[main_channel], delay)) for delay in delays
        )
        return all(_count_independent_frames(bands[channel], audible[channel], *copy) >= min_frames for copy in copies)

    return [channel for channel in range(len(bands)) if channel == main_channel or has_independent_speech(channel)]


def _count_independent_frames(bands: Floats, syllables: Mask, main_bands: Floats, main_syllables: Mask) -> int:
    """Count a channel's syllable frames that are too loud, in some band, to be a copy of the main channel."""
    powers = main_bands.sum(axis=0)
    # weak frames may be crosstalk
    strong = main_syllables & (powers >= np.quantile(powers[main_syllables], 0.7))
    ratios = bands[:, strong] / np.maximum(main_bands[:, strong], 1e-30)
    predicted_copy = np.median(ratios, axis=1, keepdims=True) * _make_sliding_windows(main_bands, 3).max(axis=-1)
    above = (
        (bands > INDEPENDENT_POWER_RATIO * predicted_copy)
        & (bands > MIN_BAND_POWER_FRACTION * bands.sum(axis=0))
        & _detect_syllables(bands)
    )
    return int(np.count_nonzero(syllables & above.any(axis=0)))


def _detect_syllables(powers: Floats) -> Mask:
    floor = _make_sliding_windows(_make_sliding_windows(powers, SYLLABLE_FRAMES).min(axis=-1), SYLLABLE_FRAMES).max(
        axis=-1
    )
    is_syllable: Mask = powers > SYLLABLE_POWER_RATIO * floor
    return is_syllable


def _make_sliding_windows(rows: Floats, width: int) -> Floats:
    return sliding_window_view(np.pad(rows, [(0, 0), (width // 2, width // 2)], "edge"), width, axis=-1)


def _compute_band_powers(blocks: Iterable[Floats], sample_rate: int) -> Floats:
    """Return the power in each band: [channels, bands, frames]."""
    frame_length = sample_rate // FRAMES_PER_SECOND
    window = np.hanning(frame_length + 1)[:-1].astype(np.float32)
    *starts, end = (frequency_hz // FRAMES_PER_SECOND for frequency_hz in BAND_EDGES_HZ)
    powers, remainder = [], None
    for block in blocks:
        samples = block.T if remainder is None else np.concatenate([remainder, block.T], axis=1)
        frame_count = samples.shape[1] // frame_length
        remainder = samples[:, frame_count * frame_length :]
        spectra = scipy.fft.rfft(
            samples[:, : frame_count * frame_length].reshape(len(samples), frame_count, frame_length) * window
        )
        powers.append(np.add.reduceat(np.square(np.abs(spectra[..., :end]), dtype=np.float64), starts, axis=-1))
    return np.ascontiguousarray(np.concatenate(powers, axis=1).swapaxes(1, 2))
