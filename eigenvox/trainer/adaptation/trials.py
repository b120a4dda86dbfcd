"""In-domain trials, with cross-validation folds in which neither speaker of a test trial is in the training data.

Speakers are split into groups. A fold is a pair of groups: it tests the trials between the two, and trains on the
other groups. Plain k-fold would discard most impostor trials, which is too costly with 20 speakers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from itertools import combinations
from typing import Any, Self

import numpy as np

from eigenvox.engine.arrays import Floats, Integers, Mask
from eigenvox.engine.speaker import scoring
from eigenvox.engine.speaker.normalized_scorer import NormalizedScorer
from eigenvox.trainer.adaptation.calls import TEST_SECONDS, Call
from eigenvox.trainer.evaluation import trials as trial_lists
from eigenvox.trainer.evaluation.speaker_scores import SpeakerScores
from eigenvox.trainer.speaker.trials import ScoredTrials

GROUP_COUNT = 5
FOLDS = list(combinations(range(GROUP_COUNT), 2))
MAX_IMPOSTOR_PAIRS = 20_000


@dataclass(frozen=True, eq=False)
class AdaptationTrials:
    """Each pair of calls is scored at every enrollment length and test length."""

    calls: Sequence[Call]
    speakers: Integers  # [calls]
    pairs: trial_lists.TrialList

    @classmethod
    def from_calls(cls, calls: Sequence[Call]) -> Self:
        recordings = [call.recording for call in calls]
        pairs = trial_lists.generate_default_trials(recordings)
        is_sampled = np.random.default_rng(0).random(len(pairs)) * len(pairs) < MAX_IMPOSTOR_PAIRS
        return cls(calls, trial_lists.get_speaker_indices(recordings), pairs.select(pairs.is_target | is_sampled))

    def get_training_calls(self, fold: tuple[int, int]) -> Mask:
        return ~np.isin(self.speakers % GROUP_COUNT, fold)

    def get_training_pairs(self, fold: tuple[int, int]) -> Mask:
        is_training = self.get_training_calls(fold)
        return np.asarray(is_training[self.pairs.model] & is_training[self.pairs.test])

    def get_test_pairs(self, fold: tuple[int, int]) -> Mask:
        """Return the mask of the pairs that `fold` tests. A pair within group g is in the fold of g and g + 1."""
        model, test = self.speakers[[self.pairs.model, self.pairs.test]] % GROUP_COUNT
        other = np.where(model == test, (model + 1) % GROUP_COUNT, test)
        return np.asarray((np.minimum(model, other) == fold[0]) & (np.maximum(model, other) == fold[1]))

    def score_pairs(self, normalized_scorers: Sequence[NormalizedScorer], pair_mask: Mask) -> ScoredTrials:
        """Score the pairs in `pair_mask`. Arrays are [pairs, enrollment lengths, test lengths, ...]."""
        pairs = self.pairs.select(pair_mask)
        rows, (model, test) = np.unique([pairs.model, pairs.test], return_inverse=True)
        models = scoring.enroll(
            normalized_scorers, [[voiceprint] for row in rows for voiceprint in self.calls[row].enrollments]
        )
        tests = scoring.prepare_tests(
            normalized_scorers, [voiceprint for row in rows for voiceprint in self.calls[row].tests]
        )
        enrollment_count, test_count = len(models) // len(rows), len(tests) // len(rows)
        model, test, is_target = np.broadcast_arrays(
            model[:, None, None] * enrollment_count + np.arange(enrollment_count)[:, None],
            test[:, None, None] * test_count + np.arange(test_count),
            pairs.is_target[:, None, None],
        )
        scores = scoring.compute_normalized_scores(normalized_scorers, models, tests)
        return ScoredTrials.from_indices(scores, models, tests, model, test, is_target)

    def score_cross_validated(self, adapt: Callable[[Integers], Sequence[NormalizedScorer]]) -> ScoredTrials:
        """Score every pair with the scorers that `adapt` returns for the training calls of the pair's fold."""
        folds = [(fold, pair_mask) for fold in FOLDS if (pair_mask := self.get_test_pairs(fold)).any()]
        parts = [
            self.score_pairs(adapt(np.flatnonzero(self.get_training_calls(fold))), pair_mask)
            for fold, pair_mask in folds
        ]
        order = np.argsort(np.concatenate([np.flatnonzero(pair_mask) for _, pair_mask in folds]))
        return _map_arrays(ScoredTrials.concatenate(parts), lambda array: array[order])

    def split_by_test_length(self, llrs: Floats) -> list[SpeakerScores]:
        """Return the `llrs` of whole-call enrollments, for each of `TEST_SECONDS`."""
        return [SpeakerScores(self.pairs, llrs[:, 0, length], self.speakers) for length in range(len(TEST_SECONDS))]


def flatten_trials(trials: ScoredTrials, pair_mask: Mask | slice = slice(None)) -> ScoredTrials:
    """Return one row for each trial of the pairs in `pair_mask`."""
    return _map_arrays(trials, lambda array: array[pair_mask].reshape(-1, *array.shape[3:]))


def _map_arrays(trials: ScoredTrials, transform: Callable[[Any], Any]) -> ScoredTrials:
    return ScoredTrials(*(transform(getattr(trials, field.name)) for field in fields(trials)))
