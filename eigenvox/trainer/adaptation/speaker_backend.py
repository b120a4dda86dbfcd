"""Domain adaptation of a speaker system's scorers, from aggregate statistics only.

The statistics are the mean of the speaker means and the within-speaker covariance. No call is added to a cohort, so a
bundle retains no deleted voiceprint, and no speaker is normalized against their own recordings.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from eigenvox.engine.arrays import Floats, Integers
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.speaker.normalized_scorer import NormalizedScorer
from eigenvox.trainer.speaker.adapters import Adapter
from eigenvox.trainer.speaker.registry import SCORER_KINDS


@dataclass(frozen=True, eq=False)
class AdaptationData:
    """Each scorer's features of each call, computed once for all cross-validation folds."""

    scorers: Sequence[NormalizedScorer]
    features: list[Floats | None]  # for each scorer, [calls, ...]
    speakers: Integers  # [calls]
    is_labeled: bool  # otherwise `speakers` comes from clustering

    @classmethod
    def from_voiceprints(
        cls,
        normalized_scorers: Sequence[NormalizedScorer],
        voiceprints: Sequence[Voiceprint],
        speakers: Integers,
        is_labeled: bool,
    ) -> Self:
        features = [
            adapter.compute_features(normalized_scorer, voiceprints)
            if (adapter := _get_adapter(normalized_scorer))
            else None
            for normalized_scorer in normalized_scorers
        ]
        return cls(normalized_scorers, features, speakers, is_labeled)

    @property
    def can_adapt(self) -> bool:
        return any(features is not None for features in self.features)

    def adapt_scorers(self, call_indices: Integers) -> list[NormalizedScorer]:
        """Return the scorers adapted on the calls at `call_indices`. Those without an adapter are unchanged."""
        speakers = np.unique(self.speakers[call_indices], return_inverse=True)[1]
        normalized_scorers = []
        for normalized_scorer, features in zip(self.scorers, self.features, strict=True):
            if features is not None and (adapter := _get_adapter(normalized_scorer)):
                normalized_scorers.append(
                    adapter.adapt(normalized_scorer, features[call_indices], speakers, self.is_labeled)
                )
            else:
                normalized_scorers.append(normalized_scorer)
        return normalized_scorers


def _get_adapter(normalized_scorer: NormalizedScorer) -> Adapter | None:
    return SCORER_KINDS[normalized_scorer.scorer.options.kind].adapter
