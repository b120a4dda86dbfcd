"""The upper bound that reports give beside a false accept rate of 0."""

import numpy as np
import pytest
from rich.console import Console
from scipy.stats import binomtest

from eigenvox.trainer.evaluation.adaptation import Adaptation, Comparison
from eigenvox.trainer.evaluation.results import format_metric
from eigenvox.trainer.evaluation.speaker_scores import SpeakerScores
from eigenvox.trainer.evaluation.terminal import print_adaptation
from eigenvox.trainer.evaluation.trials import TrialList

SPEAKER_COUNT = 10
PAIR_COUNT = 45


def create_scores(impostor_llr, recordings_per_speaker=2):
    speakers = np.repeat(np.arange(SPEAKER_COUNT), recordings_per_speaker)
    model, test = np.nonzero(~np.eye(len(speakers), dtype=bool))
    enrollments = [(index,) for index in range(len(speakers))]
    trials = TrialList(list(map(str, enrollments)), enrollments, model, test, speakers[model] == speakers[test])
    return SpeakerScores(trials, np.where(trials.is_target, 10.0, impostor_llr), speakers)


@pytest.mark.parametrize("recordings_per_speaker", [2, 5])
def test_bound_is_clopper_pearson_over_pairs_of_speakers(recordings_per_speaker):
    summary = create_scores(-5, recordings_per_speaker).compute_summary(20)
    expected = 100 * binomtest(0, PAIR_COUNT, alternative="less").proportion_ci(0.95).high
    assert summary.upper_bounds == {"false_accepts": np.ceil(10 * expected) / 10}
    assert summary.intervals["false_accepts"] == (0, summary.upper_bounds["false_accepts"])


def test_nonzero_rate_has_no_bound_and_is_not_rounded_to_zero():
    assert create_scores(5).compute_summary(0).upper_bounds == {}
    assert format_metric("false_accepts", 0.001) == "<0.01"


def test_calibration_report_gives_the_bound_beside_each_zero():
    comparison = Comparison.from_speaker_scores(None, create_scores(3), create_scores(1))
    assert [bool(point.upper_bounds) for point in comparison.operating_points] == [False, True, True, True]
    console = Console(record=True, width=80)
    print_adaptation(console, Adaptation(task="speaker", data="calls", adapted="back end", comparisons=[comparison]))
    text = console.export_text()
    assert (text.count("100.00 -> 0 (<6.5)"), text.count("0 (<6.5) -> 0 (<6.5)")) == (1, 2)
