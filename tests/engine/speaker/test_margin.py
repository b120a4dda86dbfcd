"""The margin estimator on simulated scores, whose true false-accept rate is known."""

import math

import numpy as np
import pytest
from scipy.stats import norm

from eigenvox.engine.backend.calibration import compress_llr
from eigenvox.engine.speaker.decision import Costs
from eigenvox.engine.speaker.margin import estimate_margins

THRESHOLD = math.log(99)
STD = 2.5
SELF_LLR = 60
SEEDS = range(20)


def simulate_llrs(seed, speaker_count, impostor_mean, person_indices=None, target_mean=14):
    """Return LLRs [N, N] that are Gaussian before compression. Ids with equal `person_indices` are one person."""
    noise = np.triu(np.random.default_rng(seed).normal(0, STD, (speaker_count, speaker_count)), 1)
    person_indices = np.arange(speaker_count) if person_indices is None else person_indices
    llrs = np.where(person_indices[:, None] == person_indices, target_mean, impostor_mean) + noise + noise.T
    np.fill_diagonal(llrs, SELF_LLR)
    return compress_llr(llrs)


def simulate_margins(*arguments):
    return np.array([estimate_margins(simulate_llrs(seed, *arguments)).speaker_margins for seed in SEEDS])


def compute_accept_rate(mean, margins):
    """Return the fraction of trials from N(`mean`, STD) that are accepted, averaged over `margins`."""
    scores = compress_llr(norm.ppf(np.linspace(0.00005, 0.99995, 10_000), mean, STD))
    return 1 - np.searchsorted(scores, THRESHOLD + np.ravel(margins)).mean() / len(scores)


@pytest.mark.parametrize("speaker_count", [12, 25, 60, 256])
@pytest.mark.parametrize("impostor_mean", [0, 3, 8])
def test_false_accept_rate_is_below_one_percent_for_any_shift(speaker_count, impostor_mean):
    assert compute_accept_rate(impostor_mean, 0) > 0.03
    assert 0.0005 < compute_accept_rate(impostor_mean, simulate_margins(speaker_count, impostor_mean)) < 0.01


@pytest.mark.parametrize("speaker_count", [25, 256])
def test_margin_is_near_zero_for_a_calibrated_site(speaker_count):
    assert simulate_margins(speaker_count, -6).mean() < 0.05


@pytest.mark.parametrize("impostor_mean", [-4, 1])
def test_five_percent_second_ids_cost_under_five_points_of_targets(impostor_mean):
    target_mean, person_indices = impostor_mean + 12, np.r_[np.arange(38), 0, 1]
    baseline = compute_accept_rate(target_mean, simulate_margins(38, impostor_mean))
    margins = simulate_margins(40, impostor_mean, person_indices, target_mean)
    assert compute_accept_rate(target_mean, margins) > baseline - 0.05


def test_second_id_does_not_raise_its_owners_margin():
    llrs = simulate_llrs(0, 30, -4, np.r_[np.arange(29), 0])
    assert estimate_margins(llrs).speaker_margins[[0, 29]].max() < 0.5


def test_six_ids_per_person_are_not_impostor_trials():
    estimate = estimate_margins(simulate_llrs(0, 234, -6, np.arange(234) // 6))
    assert estimate.impostor_trial_count == 234 * 228


def test_histogram_counts_the_impostor_trials_on_each_side_of_the_threshold():
    person_indices = np.arange(40) // 2
    llrs = simulate_llrs(0, 40, -1, person_indices, target_mean=30)
    estimate = estimate_margins(llrs)
    histogram = estimate.histogram
    edges = histogram.start + histogram.bin_width * np.arange(len(histogram.counts) + 1)
    expected_counts, _ = np.histogram(llrs[person_indices[:, None] != person_indices], edges)
    assert histogram.counts == expected_counts.tolist()
    assert expected_counts.sum() == estimate.impostor_trial_count == 40 * 38
    accepted_count = expected_counts[edges[:-1] > THRESHOLD - 1e-9].sum()
    assert 0 < accepted_count == round(40 * 38 * estimate.false_accept_rate_without_margin)


def test_five_people_who_score_like_one_person_get_a_margin():
    llrs = simulate_llrs(0, 30, -6)
    is_similar_pair = np.outer(*2 * [np.arange(30) < 5]) & ~np.eye(30, dtype=bool)
    llrs[is_similar_pair] = 7.5
    margins = estimate_margins(llrs).speaker_margins
    assert (margins[:5] + np.log(99) > 7.5).all()
    assert margins[5:].mean() < 0.5


def test_copies_of_one_recording_give_no_margin():
    estimate = estimate_margins(compress_llr(np.full((30, 30), float(SELF_LLR))))
    assert (estimate.site_margin, estimate.impostor_trial_count, estimate.false_accept_rate) == (0, 0, None)


def test_only_the_minority_with_similar_voices_gets_a_margin():
    is_minority = np.arange(80) < 20
    margins = simulate_margins(80, np.where(is_minority[:, None] & is_minority, 0, -7))
    assert compute_accept_rate(0, margins[:, is_minority]) < compute_accept_rate(0, 0) / 2
    assert margins[:, ~is_minority].mean() < 0.05


@pytest.mark.parametrize("speaker_count", [0, 1, 2, 7])
def test_fewer_than_eight_speakers_give_no_margin(speaker_count):
    estimate = estimate_margins(simulate_llrs(0, speaker_count, 1))
    assert (estimate.site_margin, estimate.speaker_margins.tolist()) == (0, [0] * speaker_count)
    assert estimate.impostor_trial_count == speaker_count * (speaker_count - 1)


def test_order_of_speakers_has_no_effect():
    llrs, order = simulate_llrs(0, 40, 1, np.arange(40) % 34), np.random.default_rng(0).permutation(40)
    expected = estimate_margins(llrs).speaker_margins[order]
    assert estimate_margins(llrs[np.ix_(order, order)]).speaker_margins == pytest.approx(expected)


def test_margin_raises_the_threshold_but_not_the_rejection_bound():
    costs = Costs().with_margin(2)
    assert costs.threshold == pytest.approx(THRESHOLD + 2)
    assert [costs.compute_posterior(llr) for llr in (2, costs.threshold)] == pytest.approx([0.5, 0.99])
    assert [costs.decide(llr) for llr in (6.6, 6.5, 0, -0.1)] == ["accept", "inconclusive", "inconclusive", "reject"]
