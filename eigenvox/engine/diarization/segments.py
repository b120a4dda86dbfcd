"""Cuts speech into segments that are likely to have one speaker, and embeds them."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from eigenvox.engine.arrays import Floats, Integers, Mask
from eigenvox.engine.diarization.embedder import compute_band_powers, load_embedder
from eigenvox.engine.vad.detector import FRAMES_PER_SECOND

# A longer run of speech is cut at its quietest frame, leaving at least the two minimum lengths.
MAX_SEGMENT_FRAMES, MIN_HEAD_FRAMES, MIN_TAIL_FRAMES = 70, 28, 22
ENERGY_SMOOTHING_FRAMES = 5
# Shorter or quieter segments are mostly breaths, clicks and background. They get a label, but form no cluster.
MIN_RELIABLE_SECONDS = 0.3
RELIABLE_RANGE_DB = 20
REFERENCE_LEVEL_QUANTILE = 0.8


@dataclass(frozen=True, eq=False)
class Segments:
    """N consecutive segments that cover the speech frames."""

    boundaries: Integers  # [N + 1] indices into the speech frames
    embeddings: Floats  # [N, width]
    seconds: Floats  # [N]
    pause_seconds: Floats  # [N], before each segment
    is_reliable: Mask  # [N]

    @classmethod
    def from_speech(cls, speech: Floats, frame_indices: Integers, sample_rate: int) -> Self:
        """Segment non-empty `speech` at `sample_rate` Hz, whose VAD frames had `frame_indices` in the recording."""
        powers = speech.reshape(len(frame_indices), -1).var(axis=1).astype(np.float64) + 1e-20
        pause_frames = np.diff(frame_indices, prepend=frame_indices[0] - 1) - 1
        boundaries = _find_boundaries(np.log(powers), pause_frames)
        lengths = np.diff(boundaries)
        seconds = lengths / FRAMES_PER_SECOND
        levels_db = 10 * np.log10(np.add.reduceat(powers, boundaries[:-1]) / lengths)
        reference_db = np.sort(np.repeat(levels_db, lengths))[int(REFERENCE_LEVEL_QUANTILE * len(powers))]
        return cls(
            boundaries,
            load_embedder().compute_embeddings(compute_band_powers(speech, sample_rate), boundaries),
            seconds,
            pause_frames[boundaries[:-1]] / FRAMES_PER_SECOND,
            (seconds >= MIN_RELIABLE_SECONDS) & (levels_db > reference_db - RELIABLE_RANGE_DB),
        )


def _find_boundaries(log_powers: Floats, pause_frames: Integers) -> Integers:
    """Cut at every pause, and inside every run of more than MAX_SEGMENT_FRAMES."""
    smoothed = np.convolve(log_powers, np.ones(ENERGY_SMOOTHING_FRAMES), "same")
    boundaries = [0]
    for start, end in pairwise([0, *np.flatnonzero(pause_frames).tolist(), len(log_powers)]):
        while end - start > MAX_SEGMENT_FRAMES:
            candidates = smoothed[start + MIN_HEAD_FRAMES : min(start + MAX_SEGMENT_FRAMES, end - MIN_TAIL_FRAMES)]
            start += MIN_HEAD_FRAMES + int(candidates.argmin())
            boundaries.append(start)
        boundaries.append(end)
    return np.array(boundaries)
