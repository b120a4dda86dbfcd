"""Selects one of two gender-dependent spaces, by the nearer mean supervector. The choice is never reported."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from eigenvox.engine.arrays import Floats, length_normalize
from eigenvox.engine.bundle.parameters import Key, Parameters
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.gmm.diag_gmm import compute_map_offsets
from eigenvox.engine.speaker.extractor import stack_durations, stack_gmm_stats

RELEVANCE = 16


@dataclass(frozen=True, eq=False)
class GenderClassifier(Parameters):
    direction: Annotated[Floats, Key("direction")]  # [G * D]
    threshold: Annotated[float, Key("threshold")]

    def compute_scores(self, voiceprints: Sequence[Voiceprint]) -> Floats:
        """Return a score for each voiceprint: positive for "f", negative for "m". A speaker's scores add."""
        seconds = stack_durations(voiceprints)[:, 0]
        scores: Floats = (compute_unit_supervectors(voiceprints) @ self.direction - self.threshold) * seconds
        return scores


def compute_unit_supervectors(voiceprints: Sequence[Voiceprint]) -> Floats:
    """Return the unit-length MAP supervectors: [voiceprints, G * D]."""
    offsets = compute_map_offsets(*stack_gmm_stats(voiceprints), RELEVANCE)
    return length_normalize(offsets.reshape(len(offsets), -1))
