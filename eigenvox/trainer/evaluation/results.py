"""Evaluation results. Their JSON form is the output of `eigenvox evaluate --json`. Rates are in percent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import BaseModel, computed_field

from eigenvox.engine.arrays import Floats
from eigenvox.engine.bundle import Bundle, Measurement, Task, hash_speaker_id
from eigenvox.engine.errors import DataError
from eigenvox.trainer.data.recording import Recording

type Metrics = dict[str, float]
type Intervals = dict[str, tuple[float, float]]

GENDERS = {"f": "female", "m": "male"}
BOOTSTRAP_COUNT = 300
MIN_BOOTSTRAP_SPEAKERS = 5
METRIC_TITLES = {
    "eer": "EER %",
    "min_dcf": "minDCF",
    "dcf": "DCF",
    "cllr": "Cllr",
    "min_cllr": "minCllr",
    "not_accepted": "Not accepted %",
    "false_accepts": "False accepts %",
    "error": "Error %",
    "cavg": "C_avg %",
    "sure": "Sure %",
    "error_when_sure": "Error when sure %",
    "unanswered": "Unanswered %",
}


class Summary(BaseModel):
    counts: dict[str, int]
    figures: Metrics
    intervals: Intervals = {}  # 95%, from a bootstrap over speakers
    upper_bounds: Metrics = {}  # 95%, one-sided, for a false accept rate of 0


class DurationResult(Summary):
    """The metrics at one test duration."""

    seconds: float | None  # None for whole recordings
    by_gender: dict[str, Summary]
    by_condition: dict[str, Summary]
    confusion: dict[str, dict[str, int]] | None = None  # test counts by true, then predicted language


class Evaluation(BaseModel):
    bundle: str
    fingerprint: str
    task: Task
    data: str
    recordings: int
    speakers: int
    seen_speakers: int  # how many of them are in the bundle's training or calibration
    unlabelled_recordings: int  # recordings without a speaker label
    same_session_targets: int = 0  # target trials within one session, which share a channel
    skipped: dict[str, str]
    results: list[DurationResult]

    @classmethod
    def from_results(
        cls,
        bundle: Bundle,
        data: str,
        recordings: Sequence[Recording],
        errors: dict[int, str],
        results: list[DurationResult],
    ) -> Self:
        """Combine `results` with the data's statistics. `errors` maps unreadable recordings' indices to messages."""
        speaker_labels = [recording.speaker for row, recording in enumerate(recordings) if row not in errors]
        speaker_hashes = {hash_speaker_id(speaker) for speaker in set(speaker_labels) if speaker}
        return cls(
            bundle=bundle.header.name,
            fingerprint=bundle.header.fingerprint,
            task=bundle.header.task,
            data=data,
            recordings=len(speaker_labels),
            speakers=len(speaker_hashes),
            seen_speakers=len(speaker_hashes.intersection(bundle.header.card.seen_speakers)),
            unlabelled_recordings=speaker_labels.count(""),
            skipped={recordings[row].name: error for row, error in errors.items()},
            results=results,
        )

    @computed_field  # type: ignore[prop-decorator]
    @property
    def held_out(self) -> bool:
        return not self.seen_speakers and not self.unlabelled_recordings

    @property
    def overlap_message(self) -> str:
        """A sentence on the overlap between these speakers and the bundle's training and calibration speakers."""
        if self.seen_speakers:
            return (
                f"NOT held out: {self.seen_speakers} of these {self.speakers} speakers were in the bundle's training "
                "or calibration, so the results are optimistically biased."
            )
        if self.unlabelled_recordings:
            return f"Not known to be held out: {self.unlabelled_recordings} recordings have no speaker label."
        return f"Held out: none of these {self.speakers} speaker ids was in the bundle's training or calibration."

    @property
    def session_warning(self) -> str:
        count = self.same_session_targets
        return (
            f"{count:,} target trials pair recordings of one session, so the results are optimistically biased."
            if count
            else ""
        )

    def add_to_model_card(self, bundle: Bundle) -> Bundle:
        """Return `bundle` with these metrics on its model card, replacing earlier ones for the same data."""
        if not self.held_out:
            raise DataError(f"A model card records only held-out results. {self.overlap_message}")
        other_measurements = [
            measurement for measurement in bundle.header.card.measured if measurement.data != self.data
        ]
        new_measurements = [
            Measurement(data=self.data, seconds=result.seconds, figures=result.figures) for result in self.results
        ]
        return bundle.with_card(measured=other_measurements + new_measurements)


@dataclass(frozen=True)
class ScoredEvaluation[Scores]:
    """An evaluation, with the scores behind each of its results."""

    evaluation: Evaluation
    scores: list[Scores]


def summarize_with_bootstrap(
    counts: dict[str, int],
    compute_metrics: Callable[[Floats], Metrics | None],
    speaker_count: int,
    bootstrap_count: int,
) -> Summary:
    """Compute metrics and their 95% confidence intervals from `bootstrap_count` resamplings of the speakers.

    `compute_metrics` takes each speaker's weight, [speaker_count], and returns None if no trials remain.
    """
    metrics = compute_metrics(np.ones(speaker_count)) or {}
    rng = np.random.default_rng(0)
    weights = rng.multinomial(speaker_count, np.full(speaker_count, 1 / speaker_count), bootstrap_count).astype(
        np.float64
    )
    replicates = list(filter(None, map(compute_metrics, weights))) if speaker_count >= MIN_BOOTSTRAP_SPEAKERS else []
    bounds = {
        name: np.percentile([replicate[name] for replicate in replicates], [2.5, 97.5])
        for name in metrics
        if replicates
    }
    return Summary(
        counts=counts,
        figures={name: round(value, 4) for name, value in metrics.items()},
        intervals={name: (round(low, 4), round(high, 4)) for name, (low, high) in bounds.items()},
    )


def format_duration(seconds: float | None) -> str:
    return "Whole" if seconds is None else f"{seconds:g} s"


def format_metric(name: str, value: float, upper_bounds: Metrics | None = None) -> str:
    """Format `value`. A value of 0 is followed by its bound in `upper_bounds`, if it has one."""
    if upper_bounds and name in upper_bounds and not value:
        return f"0 (<{upper_bounds[name]:g})"
    if name == "false_accepts" and 0 < value < 0.01:
        return "<0.01"
    return f"{value:.{3 if '%' not in METRIC_TITLES[name] else 2 if name in ('eer', 'false_accepts') else 1}f}"
