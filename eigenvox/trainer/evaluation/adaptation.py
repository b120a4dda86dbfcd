"""The report of a domain adaptation. Its JSON form is the output of `eigenvox calibrate --json`."""

from typing import Self

from pydantic import BaseModel

from eigenvox.engine.arrays import Floats, Integers
from eigenvox.engine.backend.language_metrics import compute_error_rate, compute_multiclass_cllr
from eigenvox.engine.bundle import Task
from eigenvox.trainer.evaluation.language_scores import compute_confident_error_rate
from eigenvox.trainer.evaluation.results import Metrics
from eigenvox.trainer.evaluation.speaker_scores import SpeakerScores

SPEAKER_METRICS = ("eer", "cllr", "min_cllr", "dcf", "min_dcf")
MIN_PROBABILITIES = (0.5, 0.7, 0.8, 0.9, 0.99)


class OperatingPoint(BaseModel):
    setting: float  # `cost_false_accept` for speakers, `min_probability` for languages
    before: Metrics
    after: Metrics
    upper_bounds: Metrics = {}  # 95%, one-sided, for a false accept rate of 0 in `before` or `after`


class Comparison(BaseModel):
    """Cross-validated: no trial was scored by a system that was adapted on its speakers. Rates are in percent."""

    speech_seconds: float | None = None  # in a test; None for whole calls
    counts: dict[str, int] = {}
    before: Metrics
    after: Metrics
    operating_points: list[OperatingPoint]

    @classmethod
    def from_speaker_scores(cls, seconds: float | None, before: SpeakerScores, after: SpeakerScores) -> Self:
        old, new = before.compute_summary(bootstrap_count=0), after.compute_summary(bootstrap_count=0)
        old_rates, new_rates = before.compute_operating_points(), after.compute_operating_points()
        points = [OperatingPoint(setting=cost, before=old_rates[cost], after=new_rates[cost]) for cost in old_rates]
        for point in points:
            if 0 in (point.before["false_accepts"], point.after["false_accepts"]):
                point.upper_bounds = after.upper_bounds  # `before` has the same trials
        old_metrics, new_metrics = ({name: summary.figures[name] for name in SPEAKER_METRICS} for summary in (old, new))
        return cls(
            speech_seconds=seconds, counts=old.counts, before=old_metrics, after=new_metrics, operating_points=points
        )

    @classmethod
    def from_language_posteriors(cls, before: Floats, after: Floats, labels: Integers) -> Self:
        """Compare posteriors [tests, languages] over segments of all lengths. `labels` are the true languages."""
        old, new = (
            {"error": 100 * compute_error_rate(posteriors, labels), "cllr": compute_multiclass_cllr(posteriors, labels)}
            for posteriors in (before, after)
        )
        points = [
            OperatingPoint(
                setting=min_probability,
                before=compute_confident_error_rate(before, labels, min_probability),
                after=compute_confident_error_rate(after, labels, min_probability),
            )
            for min_probability in MIN_PROBABILITIES
        ]
        return cls(before=old, after=new, operating_points=points)


class Adaptation(BaseModel):
    task: Task
    data: str
    adapted: str
    seen_speakers: int = 0  # in-domain speakers that are also in the bundle's training or calibration data
    comparisons: list[Comparison] = []  # none without labels

    @property
    def is_rejected(self) -> bool:
        """Whether the adapted bundle was measured, and its total Cllr was no lower than the original's."""
        changes = [comparison.after["cllr"] - comparison.before["cllr"] for comparison in self.comparisons]
        return bool(changes) and sum(changes) >= 0
