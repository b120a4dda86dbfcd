"""Detection and language metrics, checked against llreval, scikit-learn and exhaustive search."""

import numpy as np
import pytest
from llreval.quick_eval import tarnon_2_eer_cllr_mincllr
from sklearn.metrics import confusion_matrix, log_loss

from eigenvox.engine.backend import language_metrics, metrics


def sample_scores(seed):
    """Return random target and impostor scores. Odd seeds give rounded scores, which have ties."""
    rng = np.random.default_rng(seed)
    targets = rng.normal(rng.uniform(0, 5), 2, rng.integers(1, 60))
    impostors = rng.normal(-2, 2, rng.integers(1, 400))
    return (targets.round(), impostors.round()) if seed % 2 else (targets, impostors)


def compute_reference_rates(targets, impostors):
    thresholds = np.r_[targets, impostors, np.inf][:, None]
    return (targets < thresholds).mean(axis=1), (impostors >= thresholds).mean(axis=1)


@pytest.mark.parametrize("seed", range(20))
def test_eer_and_cllr_match_llreval(seed):
    scores = sample_scores(seed)
    actual = metrics.compute_eer(*scores), metrics.compute_cllr(*scores), metrics.compute_min_cllr(*scores)
    assert actual == pytest.approx(tarnon_2_eer_cllr_mincllr(*scores), abs=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_min_dcf_matches_exhaustive_threshold_search(seed):
    targets, impostors = sample_scores(seed)
    misses, false_accepts = compute_reference_rates(targets, impostors)
    for ratio in (99, 9.9, 0.25):
        assert metrics.RocConvexHull.from_scores(targets, impostors).compute_min_dcf(ratio) == pytest.approx(
            (misses + ratio * false_accepts).min()
        )


@pytest.mark.parametrize("seed", range(4))
def test_det_points_are_operating_points_in_order(seed):
    misses, false_accepts = metrics.compute_det_points(*sample_scores(seed))
    possible = np.column_stack(compute_reference_rates(*sample_scores(seed)))
    assert all(np.isclose(point, possible).all(axis=1).any() for point in np.column_stack([misses, false_accepts]))
    assert (misses[0], misses[-1]) == (0, 1)
    assert (np.diff(misses) >= 0).all() and (np.diff(false_accepts) <= 0).all()


def test_perfect_and_uninformative_scores():
    assert (metrics.compute_eer([1, 2], [-1, 0]), metrics.compute_min_cllr([1, 2], [-1, 0])) == (0, 0)
    uninformative = [0, 0], [0, 0, 0]
    measures = metrics.compute_eer, metrics.compute_cllr, metrics.compute_min_cllr
    assert [measure(*uninformative) for measure in measures] == pytest.approx([0.5, 1, 1])


@pytest.mark.parametrize("targets", [[], [1, np.nan]])
def test_empty_or_nan_scores_are_rejected(targets):
    with pytest.raises(ValueError, match="need target and impostor trials"):
        metrics.compute_eer(targets, [0.0])


def test_language_measures_match_their_definitions():
    rng = np.random.default_rng(0)
    labels = rng.choice(4, 300, p=[0.5, 0.3, 0.1, 0.1])
    likelihoods = np.exp(rng.normal(size=(300, 4)) + 1.5 * np.eye(4)[labels])
    probabilities = likelihoods / likelihoods.sum(axis=1, keepdims=True)

    cost = 0
    for target in range(4):
        accepted = likelihoods[:, target] > np.delete(likelihoods, target, axis=1).mean(axis=1)
        for spoken in range(4):
            rate = accepted[labels == spoken].mean()
            cost += 0.5 * (1 - rate) if spoken == target else 0.5 / 3 * rate
    assert language_metrics.compute_cavg(probabilities, labels) == pytest.approx(cost / 4)

    nats = log_loss(labels, probabilities, sample_weight=1 / np.bincount(labels)[labels])
    assert language_metrics.compute_multiclass_cllr(probabilities, labels) == pytest.approx(nats / np.log(2))
    counts = confusion_matrix(labels, probabilities.argmax(axis=1))
    assert (language_metrics.compute_confusion_matrix(probabilities, labels) == counts).all()
    assert language_metrics.compute_error_rate(probabilities, labels) == pytest.approx(1 - counts.trace() / 300)
