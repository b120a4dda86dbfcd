"""Detects and removes the other party's leakage (crosstalk or echo) from one channel of a two-channel call.

Leakage is a delayed and attenuated copy of the opposite channel, so its energy envelope follows that channel's, even
after filtering or lossy coding. A channel without such a copy is left exactly as it is.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_opening, maximum_filter1d

from eigenvox.engine.arrays import Floats, Mask

FRAMES_PER_SECOND = 50
DELAY_FRAMES = np.arange(-10, 31)  # negative if the recorder's channels are not aligned
DELTA_FRAMES = 3  # the lag of the energy differences that are correlated
MAX_ANALYSIS_FRAMES = 3000
MIN_ANALYSIS_FRAMES = 30
ACTIVE_RANGE_DB = 20  # of the opposite channel's frames that are analyzed, below its peak level
MIN_ATTENUATION_DB = 3
MIN_CORRELATION = 0.6
MIN_Z_SCORE = 7  # of the correlation, so that few frames need a higher one
MAX_STEREO_ATTENUATION_DB = 15  # the channels of a stereo recording differ by less
SPEECH_MARGIN_DB = 8  # of the channel's own speech, above the predicted leakage and the noise floor
DECAY_DB_PER_FRAME = 2.5  # of the leakage's reverberation
DECAY_FRAMES = 12
MIN_SPEECH_FRAMES = 3
HANGOVER_FRAMES = 4
POWER_FLOOR = 1e-12


@dataclass(frozen=True, eq=False)
class Leakage:
    attenuation_db: float
    frames: Mask  # the frames that have leakage and none of the channel's own speech
    noise_std: float  # of white noise at the channel's noise floor

    @property
    def may_be_stereo_copy(self) -> bool:
        """Whether the quieter microphone of a stereo recording could have this attenuation."""
        return self.attenuation_db < MAX_STEREO_ATTENUATION_DB


def find_leakage(blocks: Iterable[Floats], sample_rate: int, channel: int) -> Leakage | None:
    """Return the leakage into `channel`, given `blocks` of [samples, 2], or None if there is none."""
    energies_db = _compute_energies_db(blocks, sample_rate // FRAMES_PER_SECOND)
    own_db, opposite_db = energies_db[channel], energies_db[1 - channel]
    if (path := _estimate_echo_path(own_db, opposite_db)) is None:
        return None
    delay, attenuation_db = path
    predicted_db = maximum_filter1d(_delay_envelope(opposite_db, delay), 3) - attenuation_db
    for _ in range(DECAY_FRAMES):
        predicted_db = np.maximum(predicted_db, _delay_envelope(predicted_db, 1) - DECAY_DB_PER_FRAME)
    noise_db = float(np.quantile(own_db, 0.05))
    is_speech = own_db > np.maximum(predicted_db, noise_db) + SPEECH_MARGIN_DB
    is_speech = binary_opening(is_speech, np.ones(MIN_SPEECH_FRAMES))
    width = 2 * HANGOVER_FRAMES + 1
    frames = maximum_filter1d(predicted_db > noise_db, width) & ~maximum_filter1d(is_speech, width)
    return Leakage(attenuation_db, frames, 10 ** (noise_db / 20) / 2**0.5)  # differencing doubles the noise power


def remove_leakage(blocks: Iterable[Floats], sample_rate: int, leakage: Leakage) -> Iterator[Floats]:
    """Yield the mono `blocks`, with comfort noise in the frames of `leakage`. Zeros would distort the VAD's SNR."""
    frame_length, position, rng = sample_rate // FRAMES_PER_SECOND, 0, np.random.default_rng(0)
    for block in blocks:
        is_leakage = leakage.frames.take(np.arange(position, position + len(block)) // frame_length, mode="clip")
        position += len(block)
        result = block.copy()
        noise = leakage.noise_std * rng.standard_normal(np.count_nonzero(is_leakage), np.float32)
        result[is_leakage] = noise + block.mean()
        yield result


def _estimate_echo_path(own_db: Floats, opposite_db: Floats) -> tuple[int, float] | None:
    """Return the delay in frames and the attenuation in dB at which `own_db` follows `opposite_db`, if it does."""
    if len(own_db) < MIN_ANALYSIS_FRAMES:
        return None
    active = np.flatnonzero(opposite_db > np.quantile(opposite_db, 0.99) - ACTIVE_RANGE_DB)
    active = active[:: len(active) // MAX_ANALYSIS_FRAMES + 1]
    indices = np.stack([active, active - DELTA_FRAMES])
    opposite = opposite_db.take(indices, mode="clip")  # [2, frames]
    own = own_db.take(indices + DELAY_FRAMES[:, None, None], mode="clip")  # [delays, 2, frames]
    attenuations_db = opposite - own
    # Louder frames are the channel's own speech. The earlier frame may be noise, which is not attenuated.
    is_candidate = (attenuations_db[:, 0] > MIN_ATTENUATION_DB) & (own[:, 1] < opposite.max(axis=0))
    counts = is_candidate.sum(axis=1)

    def center_deltas(deltas: Floats) -> Floats:
        means = (deltas * is_candidate).sum(axis=1) / np.maximum(counts, 1)
        centered: Floats = (deltas - means[:, None]) * is_candidate
        return centered

    # Clipping keeps a few onsets from dominating the correlation.
    own_deltas = center_deltas((own[:, 0] - own[:, 1]).clip(-10, 10))
    opposite_deltas = center_deltas((opposite[0] - opposite[1]).clip(-10, 10))
    norms = np.sqrt(np.vecdot(own_deltas, own_deltas) * np.vecdot(opposite_deltas, opposite_deltas))
    correlations = np.vecdot(own_deltas, opposite_deltas) / np.maximum(norms, 1e-9)
    z_scores = correlations * np.sqrt(counts)
    best = z_scores.argmax()
    if correlations[best] < MIN_CORRELATION or z_scores[best] < MIN_Z_SCORE:
        return None
    return int(DELAY_FRAMES[best]), float(np.median(attenuations_db[best, 0, is_candidate[best]]))


def _delay_envelope(envelope: Floats, delay: int) -> Floats:
    return envelope.take(np.arange(len(envelope)) - delay, mode="clip")


def _compute_energies_db(blocks: Iterable[Floats], frame_length: int) -> Floats:
    """Return the power of each frame's first difference, which has no DC offset or hum, in dB: [2, frames]."""
    powers, remainder = [], np.zeros((2, 0), np.float32)
    for block in blocks:
        samples = np.concatenate([remainder, block.T], axis=1)
        frame_count = samples.shape[1] // frame_length
        remainder = samples[:, frame_count * frame_length :]
        frames = np.ascontiguousarray(samples[:, : frame_count * frame_length]).reshape(2, frame_count, frame_length)
        differences = np.diff(frames)
        powers.append(np.vecdot(differences, differences) / frame_length)
    energies_db: Floats = 10 * np.log10(np.concatenate(powers, axis=1) + POWER_FLOOR)
    return energies_db
