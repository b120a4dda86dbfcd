"""Separates the voices within one window, with the cheap first stage of diarization.

Attention spreads one voice's language over the whole window, so each voice is encoded by itself for its spans.
"""

import numpy as np

from eigenvox.engine.arrays import Floats, Integers
from eigenvox.engine.diarization.clustering import MIN_VOICE_SECONDS, cluster_segments
from eigenvox.engine.diarization.segments import Segments
from eigenvox.engine.vad.detector import FRAMES_PER_SECOND


def find_voice_samples(speech: Floats, sample_rate: int) -> list[Integers]:
    """Return the indices into `speech` of each voice's samples, or an empty list if it has only one voice."""
    frame_length = sample_rate // FRAMES_PER_SECOND
    frame_count = len(speech) // frame_length
    if frame_count < 2 * MIN_VOICE_SECONDS * FRAMES_PER_SECOND:
        return []
    segments = Segments.from_speech(speech[: frame_count * frame_length], np.arange(frame_count), sample_rate)
    labels, centroids = cluster_segments(segments)
    if len(centroids) == 1:
        return []
    sample_labels = np.repeat(labels, np.diff(segments.boundaries) * frame_length)
    return [np.flatnonzero(sample_labels == label) for label in range(len(centroids))]
