import math

import numpy as np
import pytest

from eigenvox.engine.early_stopping import (
    AudibleSpeechMeter,
    LanguageStoppingRule,
    SpeakerStoppingRule,
    UpdateScheduler,
)
from eigenvox.engine.language.decision import LanguageDecision
from eigenvox.engine.speaker.decision import Costs


@pytest.mark.parametrize(
    "costs", [Costs(), Costs(cost_false_accept=9), Costs(prior=0.1), Costs(cost_miss=990), Costs(margin=3)]
)
def test_early_stop_agrees_with_the_upload_decision(costs):
    rule = SpeakerStoppingRule()
    for llr in np.linspace(-20, 20, 161):
        if rule.should_stop(llr, costs):
            assert costs.decide(llr - 0.1) == costs.decide(llr + 0.1) != "inconclusive"
    assert rule.should_stop(-20, costs)
    assert rule.should_stop(20, costs)


@pytest.mark.parametrize("odds", [9, 99])
def test_thirty_interim_results_keep_the_false_accept_bound(odds):
    """Each interim LLR is calibrated but has independent noise, so the ratios are not a martingale."""
    rng, costs, rule = np.random.default_rng(0), Costs(cost_false_accept=odds), SpeakerStoppingRule()
    variance = 0.4 * np.arange(1, 31)
    walk = rng.normal(size=(40_000, 30)).cumsum(axis=1) / np.sqrt(np.arange(1, 31))
    llrs = -variance / 2 + np.sqrt(variance) * (0.8 * walk + 0.6 * rng.normal(size=walk.shape))

    def compute_false_accept_rate(interim_threshold):
        return ((llrs >= interim_threshold).any(axis=1) | (llrs[:, -1] >= costs.threshold)).mean()

    assert (
        compute_false_accept_rate(rule.get_bounds(costs)[1])
        < math.exp(-costs.threshold)
        < compute_false_accept_rate(costs.threshold)
    )


def test_only_speech_at_a_normal_level_allows_a_negative_stop():
    meter, tone = AudibleSpeechMeter(8000), np.sin(np.arange(8000, dtype=np.float32))
    ringback, leakage, caller = [(0.3, 0)] * 10, [(0.01, 1)] * 20, [(0.1, 1)] * 6  # (amplitude, speech seconds)
    speech_seconds, allowed = 0, []
    for amplitude, seconds in ringback + leakage + caller:
        meter.accept_waveform(amplitude * tone + 0.1)
        meter.update(speech_seconds := speech_seconds + seconds)
        allowed.append(meter.allows_negative_stop)
    assert allowed == [False] * 35 + [True]


def test_required_route_probability_falls_with_speech_duration():
    def should_stop(seconds, probability=0.9, other=0.01, reason=None):
        result = LanguageDecision(reason=reason, route_probability=probability, other_probability=other)
        return LanguageStoppingRule().should_stop(result, seconds)

    assert [should_stop(1), should_stop(8), should_stop(10**6), should_stop(1, 0.999)] == [False, True, True, True]
    assert not should_stop(2, 0.999, other=0.45)
    assert not should_stop(60, 0.6, reason="unsure")
    assert [should_stop(seconds, 1, 0.9, "none_of_the_candidates") for seconds in (3, 12)] == [False, True]
    assert not LanguageStoppingRule().should_stop(LanguageDecision(reason="not_enough_speech"), 0.5)


@pytest.mark.parametrize(
    ("interval_ratio", "expected"),
    [(0, range(1, 25)), (0.2, [1, 2, 3, 4, 5, 6, 7.2, 8.64, 10.37, 12.44, 14.93, 17.92, 20.92, 23.92])],
)
def test_update_interval_grows_from_one_to_three_seconds(interval_ratio, expected):
    scheduler, seconds, update_times = UpdateScheduler(), 0, []
    while (seconds := seconds + scheduler.audio_seconds_needed) < 24.5:
        if scheduler.is_due(seconds, interval_ratio):
            update_times.append(seconds)
    assert update_times == pytest.approx(list(expected), abs=0.01)
