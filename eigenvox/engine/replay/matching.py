"""Finds the parts of a test recording that are copies of reference recordings.

Similar codes vote for a time offset between the two. At each of the best offsets, runs of codes are scored as in
a local alignment without gaps.
"""

from collections.abc import Sequence

import numpy as np

from eigenvox.engine.arrays import Integers, Mask
from eigenvox.engine.replay.fingerprint import CODE_BITS, FRAMES_PER_CODE, AcousticFingerprint

MAX_VOTE_DISTANCE = 21  # bits; 0.4% of random pairs of codes are this close
# The test codes that vote are evenly spaced: as many as fit in BATCH_PAIR_COUNT, and at least MIN_VOTER_COUNT.
BATCH_PAIR_COUNT = 2**17
MIN_VOTER_COUNT = 64
MAX_OFFSETS = 32  # also the most pieces that are found in a spliced recording
# A run scores the sum of its similarities, each less SIMILARITY_OFFSET. Identical codes have similarity 1, random 0.
SIMILARITY_OFFSET = 0.16
MIN_RUN_SCORE = 3.5
MIN_EDGE_SCORE = 0.3  # on both sides of a code, so that a strong run does not extend into unrelated codes
MIN_COPIED_FRACTION = 0.25  # a smaller part may be a greeting or a jingle that diarization left in the voice


def is_copy(test: AcousticFingerprint, references: Sequence[AcousticFingerprint]) -> bool:
    """Return whether at least MIN_COPIED_FRACTION of `test` is found in `references`."""
    references = [reference for reference in references if len(reference)]
    if not (len(test) and references):
        return False
    return bool(_find_copied_codes(test, _concatenate_recordings(references)).mean() >= MIN_COPIED_FRACTION)


def _find_copied_codes(test: AcousticFingerprint, reference: AcousticFingerprint) -> Mask:
    """Return whether each code of `test` lies in a run that scores MIN_RUN_SCORE. Neither argument may be empty."""
    expected_indices = test.frame_indices + _find_offsets(test, reference)[:, None]  # [offsets, codes]
    rows = np.searchsorted(reference.frame_indices[:-1], expected_indices)
    similarities = 1 - np.bitwise_count(reference.codes[rows] ^ test.codes) * np.float32(2 / CODE_BITS)
    gains = similarities * (reference.frame_indices[rows] == expected_indices) - SIMILARITY_OFFSET
    totals = np.cumulative_sum(gains, axis=1, include_initial=True)
    # The scores of the best runs that end with each code, and that start with it.
    forward = totals[:, 1:] - np.minimum.accumulate(totals[:, :-1], axis=1)
    backward = np.maximum.accumulate(totals[:, :0:-1], axis=1)[:, ::-1] - totals[:, :-1]
    is_inside = np.minimum(forward, backward) > MIN_EDGE_SCORE
    return np.asarray((is_inside & (forward + backward - gains >= MIN_RUN_SCORE)).any(axis=0))


def _concatenate_recordings(fingerprints: Sequence[AcousticFingerprint]) -> AcousticFingerprint:
    """Return the fingerprint of the recordings played one after another."""
    ends = np.cumsum([part.frame_indices[-1] + FRAMES_PER_CODE for part in fingerprints], dtype=np.int32)
    starts = np.r_[np.int32(0), ends[:-1]]
    return AcousticFingerprint(
        np.concatenate([part.frame_indices + start for part, start in zip(fingerprints, starts, strict=True)]),
        np.concatenate([part.codes for part in fingerprints]),
    )


def _find_offsets(test: AcousticFingerprint, reference: AcousticFingerprint) -> Integers:
    """Return up to MAX_OFFSETS offsets in frames, from `test` to `reference`, that have the most votes."""
    batch_size = max(BATCH_PAIR_COUNT // len(reference), 1)
    voters = np.linspace(0, len(test) - 1, min(max(batch_size, MIN_VOTER_COUNT), len(test))).astype(int)
    offsets, weights = [], []
    for start in range(0, len(voters), batch_size):
        batch = voters[start : start + batch_size]
        distances = np.bitwise_count(test.codes[batch, None] ^ reference.codes).ravel()
        hits = np.flatnonzero(distances <= MAX_VOTE_DISTANCE)
        batch_rows, reference_rows = np.divmod(hits, len(reference))
        offsets.append(reference.frame_indices[reference_rows] - test.frame_indices[batch[batch_rows]])
        weights.append(MAX_VOTE_DISTANCE + 1 - distances[hits])
    distinct_offsets, labels = np.unique(np.concatenate(offsets), return_inverse=True)
    return distinct_offsets[np.argsort(np.bincount(labels, np.concatenate(weights)))[-MAX_OFFSETS:]]
