"""The watchlist threshold, against Gaussian impostor scores whose false alarm rate is known exactly."""

import numpy as np
import pytest
from scipy.stats import norm

from eigenvox.engine.speaker.impostor_tail import ImpostorTail, compute_watchlist_threshold

SPEAKER_COUNT = 256


@pytest.mark.parametrize("mean", [-10, -8, -6.5])
@pytest.mark.parametrize("member_count", [1, 10, 1000])
def test_whole_list_rate_holds_for_any_size_and_site(mean, member_count):
    impostors = norm(mean, 2.8)
    scores = impostors.rvs(SPEAKER_COUNT * (SPEAKER_COUNT - 1) // 2, random_state=np.random.default_rng(0))
    threshold = compute_watchlist_threshold([ImpostorTail.from_scores(scores, SPEAKER_COUNT)], member_count, 0.02, 30)
    assert 0.01 < 1 - impostors.cdf(threshold) ** member_count < 0.024


def test_few_speakers_raise_the_threshold_fully_and_lower_it_partly():
    scores = norm(-5.5, 2.8).ppf((np.arange(45) + 0.5) / 45)
    low, expected, high = (
        compute_watchlist_threshold([ImpostorTail.from_scores(scores + shift, 10)], 10, 0.02, 30)
        for shift in (-3, 0, 3)
    )
    assert 3 <= high - expected < 4.5
    assert 0 < expected - low < 1.5


def test_short_test_needs_a_higher_llr():
    short, full, long = (compute_watchlist_threshold([], 10, 0.02, seconds) for seconds in (2, 20, 600))
    assert short > full == long
