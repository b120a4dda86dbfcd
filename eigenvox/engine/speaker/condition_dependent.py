"""One total-variability space for each gender and type of channel, each with its own cohort (ATVS 2010, 4).

A trial is scored in a space of the model's gender: the telephone one if both sides are telephone speech, and else the
one trained on everything. Normalization and this selection are both folded into the vectors, so that the score is still
a dot product:

    ((m.t - mean_m) / std_m - mean_t) / std_t = (m, -mean_m, std_m) / std_m . (t, 1, -mean_t) / std_t
    1 - tel_m tel_t = (1 - tel_m) + tel_m (1 - tel_t)
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray

from eigenvox.engine.arrays import Floats
from eigenvox.engine.bundle.parameters import Key
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.speaker.config import ConditionDependentConfig
from eigenvox.engine.speaker.gender import GenderClassifier
from eigenvox.engine.speaker.normalized_scorer import NormalizedScorer
from eigenvox.engine.speaker.scorers import EmbeddingScorer, Scorer


@dataclass(frozen=True, eq=False)
class ConditionDependentScorer(Scorer):
    """A row is the gender score, 1 for microphone speech, then the row in each of `options.spaces`."""

    options: ConditionDependentConfig
    genders: Annotated[GenderClassifier | None, Key("genders")]
    spaces: Annotated[tuple[NormalizedScorer, ...], Key("spaces")]

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], prefix: str, **overrides: Any) -> Self:
        options, spaces = overrides["options"], []
        for index in range(len(options.spaces)):
            scorer = EmbeddingScorer.from_arrays(
                arrays, f"{prefix}.spaces.{index}.scorer", options=options.space_scorer
            )
            spaces.append(NormalizedScorer.from_arrays(arrays, f"{prefix}.spaces.{index}", scorer=scorer))
        return super().from_arrays(arrays, prefix, options=options, spaces=tuple(spaces))

    def transform(self, voiceprints: Sequence[Voiceprint]) -> Floats:
        gender_scores = self.genders.compute_scores(voiceprints) if self.genders else np.zeros(len(voiceprints))
        is_microphone = [voiceprint.quality.condition == "microphone" for voiceprint in voiceprints]
        rows = [space.scorer.transform(voiceprints) for space in self.spaces]
        return np.column_stack([gender_scores, is_microphone, *rows]).astype(np.float32)

    def compute_enrollment_vectors(self, rows: Floats) -> Floats:
        genders, is_telephone = np.where(rows[:, :1] > 0, "f", "m"), rows[:, 1:2] == 0
        all_rows, blocks = np.ones_like(is_telephone), []
        for (gender, condition), space, space_rows in self._split_by_space(rows):
            vectors = space.scorer.compute_enrollment_vectors(space_rows)
            mean, std = space.compute_model_stats(vectors).T
            normalized = np.column_stack([vectors, -mean, std]) / std[:, None]
            if gender:
                normalized *= genders == gender
            masks = {"": [all_rows], "telephone": [is_telephone], "mixed": [~is_telephone, is_telephone]}[condition]
            blocks += [normalized * mask for mask in masks]
        return np.hstack(blocks)

    def compute_test_vectors(self, rows: Floats) -> Floats:
        is_telephone = rows[:, 1:2] == 0
        all_rows, blocks = np.ones_like(is_telephone), []
        for (_, condition), space, space_rows in self._split_by_space(rows):
            vectors = space.scorer.compute_test_vectors(space_rows)
            mean, std = space.compute_test_stats(vectors).T
            normalized = np.column_stack([vectors, np.ones_like(mean), -mean]) / std[:, None]
            masks = {"": [all_rows], "telephone": [is_telephone], "mixed": [all_rows, ~is_telephone]}[condition]
            blocks += [normalized * mask for mask in masks]
        return np.hstack(blocks)

    def _split_by_space(self, rows: Floats) -> Iterator[tuple[tuple[str, str], NormalizedScorer, Floats]]:
        return zip(self.options.spaces, self.spaces, np.split(rows[:, 2:], len(self.spaces), axis=1), strict=True)
