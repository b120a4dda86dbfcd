"""Clusters unlabeled calls by speaker, so that each speaker has equal weight in adaptation."""

from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from eigenvox.engine.arrays import Floats, Integers
from eigenvox.engine.errors import DataError
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.trainer.adaptation.calls import MIN_SPEAKERS, Call

SAME_SPEAKER_LLR = 2.3  # low, because merging two speakers is harmless and splitting one is not
MIN_CLUSTER_FRACTION = 2 / 3  # the expected number of clusters per true speaker at that threshold
# The minimum gap between the LLR of a call's two halves and an impostor LLR. The same speaker's other calls are closer.
IMPOSTOR_LLR_GAP = 6.0
MARGIN_OVER_IMPOSTORS = 4.0


def cluster_speakers(system: SpeakerSystem, calls: Sequence[Call]) -> Integers:
    """Return each call's cluster index, from 0. Raises `DataError` if there are too few clusters."""
    clusters = _compute_clusters(system, calls) if len(calls) > 1 else np.zeros(1, int)
    if (count := clusters.max() + 1) < MIN_CLUSTER_FRACTION * MIN_SPEAKERS:
        raise DataError(
            f"Adaptation without labels needs calls from {MIN_SPEAKERS} speakers, and these {len(calls)} calls "
            f"cluster into {count}. Add calls from other speakers. If a shared channel makes the calls similar, "
            "label their speakers."
        )
    return clusters


def _compute_clusters(system: SpeakerSystem, calls: Sequence[Call]) -> Integers:
    """An out-of-domain channel and a single speaker both raise every LLR. Scoring call halves distinguishes them."""

    def compute_symmetric_llrs(enrollments: Sequence[Voiceprint], tests: Sequence[Voiceprint]) -> Floats:
        matrix = system.compute_llr(
            system.enroll([[voiceprint] for voiceprint in enrollments]), system.prepare_tests(tests)
        )
        return (matrix + matrix.T) / 2

    voiceprints, pairs = [call.voiceprint for call in calls], np.triu_indices(len(calls), 1)
    similarities, halves = (
        compute_symmetric_llrs(voiceprints, voiceprints)[pairs],
        compute_symmetric_llrs(*zip(*(call.halves for call in calls), strict=True)),
    )
    threshold = SAME_SPEAKER_LLR
    if np.median(halves.diagonal()) - np.median(halves[pairs]) >= IMPOSTOR_LLR_GAP:
        threshold = max(threshold, float(np.median(similarities)) + MARGIN_OVER_IMPOSTORS)
    max_llr = max(float(similarities.max()), threshold)
    clusters: Integers = fcluster(linkage(max_llr - similarities, "average"), max_llr - threshold, "distance") - 1
    return clusters
