"""Metrics for scored speaker trials."""

from dataclasses import dataclass
from decimal import ROUND_CEILING, Context
from functools import cached_property
from typing import Self

import numpy as np

from eigenvox.engine.arrays import Floats, Integers, Mask
from eigenvox.engine.backend.metrics import RocConvexHull, compute_error_rates
from eigenvox.engine.speaker.decision import Costs
from eigenvox.trainer.evaluation.results import BOOTSTRAP_COUNT, Metrics, Summary, summarize_with_bootstrap
from eigenvox.trainer.evaluation.trials import TrialList

FALSE_ACCEPT_COSTS = (1, 9, 99, 999)
CONFIDENCE_LEVEL = 0.95


@dataclass(frozen=True, eq=False)
class SpeakerScores:
    trials: TrialList
    raw_llrs: Floats  # [trials], NaN where there was too little speech
    speakers: Integers  # [recordings]

    @property
    def llrs(self) -> Floats:
        """The LLRs, with 0 for each unscored trial."""
        return np.nan_to_num(self.raw_llrs)

    @property
    def targets(self) -> Floats:
        return self.llrs[self.trials.is_target]

    @property
    def impostors(self) -> Floats:
        return self.llrs[~self.trials.is_target]

    @cached_property
    def upper_bounds(self) -> Metrics:
        """The one-sided Clopper-Pearson bound on `false_accepts` if none is observed, rounded up to two digits.

        Trials between the same two speakers are correlated, so each pair of speakers counts as one observation.
        """
        impostors = self.trials.select(~self.trials.is_target)
        low, high = np.sort(self.speakers[[impostors.first_enrollment, impostors.test]].astype(np.int64), axis=0)
        pair_count = len(np.unique(low * len(self.speakers) + high))
        percent = 100 * (1 - (1 - CONFIDENCE_LEVEL) ** (1 / max(pair_count, 1)))
        return {"false_accepts": float(Context(2, ROUND_CEILING).create_decimal(percent))}

    def select(self, mask: Mask) -> Self:
        return type(self)(self.trials.select(mask), self.raw_llrs[mask], self.speakers)

    def compute_operating_points(self) -> dict[int, Metrics]:
        """Return the error rates in percent for each `cost_false_accept`, with the other costs at their defaults."""
        thresholds = [Costs(cost_false_accept=cost).threshold for cost in FALSE_ACCEPT_COSTS]
        rates = zip(FALSE_ACCEPT_COSTS, *compute_error_rates(self.targets, self.impostors, thresholds), strict=True)
        return {
            cost: {"not_accepted": 100 * miss, "false_accepts": 100 * false_accept}
            for cost, miss, false_accept in rates
        }

    def compute_summary(self, bootstrap_count: int = BOOTSTRAP_COUNT) -> Summary:
        """Compute the metrics, with confidence intervals from `bootstrap_count` resamplings of the speakers.

        A target trial is weighted by its speaker's count, and an impostor trial by the product of both counts.
        """
        trial_speakers = self.speakers[[self.trials.first_enrollment, self.trials.test]]
        speaker_ids, trial_speakers = np.unique(trial_speakers, return_inverse=True)
        is_target, llrs, threshold = self.trials.is_target, self.llrs.astype(np.float64), Costs().threshold
        target_levels = np.unique(llrs[is_target])
        bins = target_levels.searchsorted(llrs, "left") + target_levels.searchsorted(llrs, "right")  # odd if at a level
        bits = np.logaddexp(0, np.where(is_target, -llrs, llrs)) / np.log(2)
        losses = np.stack([np.ones(len(llrs)), bits, (llrs >= threshold) != is_target, np.isnan(self.raw_llrs)])
        trial_classes = [
            (trial_speakers[:, class_mask], bins[class_mask], losses[:, class_mask])
            for class_mask in (is_target, ~is_target)
        ]

        def compute_metrics(speaker_weights: Floats) -> Metrics | None:
            counts, totals = [], []
            for is_impostor, ((model, test), class_bins, class_losses) in enumerate(trial_classes):
                weights = speaker_weights[model] * speaker_weights[test] if is_impostor else speaker_weights[model]
                if not weights.any():
                    return None
                counts.append(np.bincount(class_bins, weights, 2 * len(target_levels) + 1))
                totals.append(class_losses @ weights)
            hull = RocConvexHull.from_counts(*counts)
            (_, target_bits, misses, _), (_, impostor_bits, false_accepts, _) = (sums / sums[0] for sums in totals)
            return {
                "eer": 100 * hull.eer,
                "min_dcf": hull.compute_min_dcf(np.exp(threshold)),
                "dcf": misses + np.exp(threshold) * false_accepts,
                "cllr": (target_bits + impostor_bits) / 2,
                "min_cllr": hull.min_cllr,
                "not_accepted": 100 * misses,
                "false_accepts": 100 * false_accepts,
                "unanswered": 100 * (totals[0][3] + totals[1][3]) / (totals[0][0] + totals[1][0]),
            }

        counts = {"targets": np.count_nonzero(is_target), "impostors": np.count_nonzero(~is_target)}
        summary = summarize_with_bootstrap(
            {name: int(count) for name, count in counts.items()}, compute_metrics, len(speaker_ids), bootstrap_count
        )
        if summary.figures.get("false_accepts") == 0:
            summary.upper_bounds = self.upper_bounds
            if summary.intervals:  # every resampling has 0 false accepts, so the bootstrap's interval is empty
                summary.intervals["false_accepts"] = 0, self.upper_bounds["false_accepts"]
        return summary
