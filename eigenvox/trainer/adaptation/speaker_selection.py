"""Selects, by cross-validated Cllr, how much of a speaker back end to adapt to labeled calls."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from eigenvox.engine.arrays import Floats, Mask
from eigenvox.engine.backend.calibration import Calibration
from eigenvox.engine.backend.metrics import compute_cllr
from eigenvox.engine.speaker.normalized_scorer import NormalizedScorer
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.trainer.adaptation.projection import ProjectionTrainer
from eigenvox.trainer.adaptation.speaker_backend import AdaptationData
from eigenvox.trainer.adaptation.speaker_calibration import adapt_calibration, compute_trial_llrs, rescale_calibration
from eigenvox.trainer.adaptation.trials import FOLDS, AdaptationTrials, flatten_trials
from eigenvox.trainer.speaker.recipe import SpeakerRecipe
from eigenvox.trainer.speaker.trials import ScoredTrials


@dataclass(frozen=True, eq=False)
class Candidate:
    """One way to adapt the scorers."""

    normalized_scorers: list[NormalizedScorer]  # adapted on all calls
    scored: ScoredTrials  # each pair by scorers adapted without its speakers
    adapted_parts: tuple[str, ...] = ()  # for the report
    rescaled_indices: list[int] = field(default_factory=list)  # of the scorers with a new projection


@dataclass(frozen=True, eq=False)
class CandidateResult:
    candidate: Candidate
    llrs: Floats  # cross-validated: [pairs, enrollment lengths, test lengths]
    cllr: float


@dataclass(frozen=True, eq=False)
class BackendSelector:
    system: SpeakerSystem
    trials: AdaptationTrials

    def compute_original_llrs(self) -> Floats:
        """Return the unadapted system's LLRs: [pairs, enrollment lengths, test lengths]."""
        llrs = compute_trial_llrs(self.system.calibration, flatten_trials(self._original_scores))
        return llrs.reshape(self._original_scores.is_target.shape)

    def select_best(self) -> CandidateResult:
        """Try the original scorers, then adapted ones, then a projection for each plain cosine scorer."""
        voiceprints, speakers = [call.voiceprint for call in self.trials.calls], self.trials.speakers
        best = self._cross_validate(Candidate(list(self.system.scorers), self._original_scores))
        data = AdaptationData.from_voiceprints(self.system.scorers, voiceprints, speakers, is_labeled=True)
        if data.can_adapt:
            normalized_scorers = data.adapt_scorers(np.arange(len(speakers)))
            adapted = Candidate(
                normalized_scorers, self.trials.score_cross_validated(data.adapt_scorers), ("back end", "cohort")
            )
            best = min(best, self._cross_validate(adapted), key=lambda result: result.cllr)
        for index, normalized_scorer in enumerate(self.system.scorers):
            if trainer := ProjectionTrainer.from_voiceprints(normalized_scorer, voiceprints, speakers):
                results = map(self._cross_validate, self._iter_projected(best.candidate, index, trainer))
                best = min(best, *results, key=lambda result: result.cllr)
        return best

    def fit_calibration(self, candidate: Candidate, pair_mask: Mask | None = None) -> Calibration:
        """Return the calibration of `candidate`, fitted to the pairs in `pair_mask`, or to all pairs."""
        pair_mask = np.ones(len(self.trials.pairs), bool) if pair_mask is None else pair_mask
        pairs, indices = self.trials.pairs.select(pair_mask), candidate.rescaled_indices
        selection = pair_mask if pairs.has_both_classes else slice(None)
        original, scored = flatten_trials(self._original_scores, selection), flatten_trials(candidate.scored, selection)
        calibration = rescale_calibration(self.system.calibration, original, scored, indices)
        if not pairs.has_both_classes:
            return calibration
        speaker_count = len(np.unique(self.trials.speakers[pairs.model[pairs.is_target]]))
        return adapt_calibration(calibration, scored, speaker_count, self._target_prior, indices)

    def _cross_validate(self, candidate: Candidate) -> CandidateResult:
        is_target = candidate.scored.is_target
        llrs = np.empty(is_target.shape)
        for fold in FOLDS:
            calibration = self.fit_calibration(candidate, self.trials.get_training_pairs(fold))
            test_mask = self.trials.get_test_pairs(fold)
            fold_llrs = compute_trial_llrs(calibration, flatten_trials(candidate.scored, test_mask))
            llrs[test_mask] = fold_llrs.reshape(-1, *llrs.shape[1:])
        return CandidateResult(candidate, llrs, compute_cllr(llrs[is_target], llrs[~is_target]))

    def _iter_projected(self, base: Candidate, index: int, trainer: ProjectionTrainer) -> Iterator[Candidate]:
        """Yield `base` with centering for the scorer at `index`, then with WCCN too if the data supports it."""
        for wccn in (False, True) if trainer.supports_wccn else (False,):
            add_projection = partial(trainer.add_projection, wccn=wccn)
            projected = self.trials.score_cross_validated(lambda calls: [add_projection(calls)])  # noqa: B023
            scores, cohort_stats = base.scored.scores.copy(), base.scored.cohort_stats.copy()
            scores[..., index], cohort_stats[..., index, :] = (
                projected.scores[..., 0],
                projected.cohort_stats[..., 0, :],
            )
            normalized_scorers = base.normalized_scorers.copy()
            normalized_scorers[index] = add_projection(np.arange(len(self.trials.calls)))
            yield Candidate(
                normalized_scorers,
                replace(base.scored, scores=scores, cohort_stats=cohort_stats),
                (*base.adapted_parts, "centring", *(["WCCN"] if wccn else [])),
                [*base.rescaled_indices, index],
            )

    @cached_property
    def _original_scores(self) -> ScoredTrials:
        return self.trials.score_pairs(self.system.scorers, np.ones(len(self.trials.pairs), bool))

    @cached_property
    def _target_prior(self) -> float:
        return SpeakerRecipe.from_bundle(self.system.bundle).calibration.prior
