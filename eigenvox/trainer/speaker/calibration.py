"""Prior-weighted logistic regression, which fits the fusion of scores into log-likelihood ratios."""

from collections.abc import Callable

import numpy as np
import scipy.optimize
from scipy.special import expit, logit

from eigenvox.engine.arrays import Floats
from eigenvox.engine.backend.calibration import Calibration
from eigenvox.trainer.speaker.calibration_terms import CalibrationTerms
from eigenvox.trainer.speaker.trials import ScoredTrials

# L2 penalties, for inputs of unit standard deviation.
INTERACTION_PENALTY = 1e-3  # on the product of a score and a quality measure
BASE_PENALTY = 1e-5  # on every other term; it keeps the fit finite when the trials are separable
DERIVATIVE_STEP = 1e-4


def fit_coefficients(trials: ScoredTrials, terms: CalibrationTerms, prior: float) -> dict[str, float]:
    """Return the coefficient of each of `terms` that minimizes the cross-entropy at the target `prior`."""
    is_impostor = ~trials.is_target
    scores = np.column_stack([trials.scores, np.ones(len(trials.scores))])
    score_stds = np.r_[trials.scores[is_impostor].std(axis=0), 1]
    columns, stds, penalties = [], [], []
    for k, i, j in terms.products.values():
        columns.append(scores[:, k] * trials.model_measures[:, i] * trials.test_measures[:, j])
        stds.append(score_stds[k])
        penalties.append(INTERACTION_PENALTY if k < terms.scorer_count and (i or j) else BASE_PENALTY)
    for k, j in terms.cohort_terms.values():
        columns.append(trials.cohort_stats[:, k, j])
        stds.append(columns[-1][is_impostor].std())
        penalties.append(BASE_PENALTY)
    scales = np.maximum(stds, 1e-12)
    weights = fit_logistic_regression(np.column_stack(columns) / scales, trials, prior, np.array(penalties))
    return dict(zip(terms.names, (weights / scales).tolist(), strict=True))


def fuse_scores(calibration: Calibration, trials: ScoredTrials) -> Floats:
    """Return each trial's LLR before compression: [N]."""
    count = calibration.measure_count
    gains = ((trials.model_measures[:, :count] @ calibration.weights) * trials.test_measures[:, :count]).sum(axis=-1)
    cohort_offsets = calibration.compute_cohort_offsets(trials.cohort_stats).sum(axis=1)
    llrs: Floats = (gains[:-1] * trials.scores.T).sum(axis=0) + gains[-1] + cohort_offsets
    return llrs


def fit_logistic_regression(
    design: Floats,
    trials: ScoredTrials,
    prior: float,
    penalties: Floats,
    link: Callable[[Floats], Floats] | None = None,
) -> Floats:
    """Return the w [terms] for which `link(design @ w)`, as LLRs, has the least penalized cross-entropy.

    `design` is [trials, terms], and `penalties` [terms] are L2 weights. `link` is smooth, increasing and elementwise.
    """
    is_target, prior_log_odds = trials.is_target, logit(prior)
    target_cost, impostor_cost = 1 / trials.weights[is_target].sum(), 1 / trials.weights[~is_target].sum()
    costs = trials.weights * np.where(is_target, target_cost, impostor_cost * (1 - prior) / prior)
    signs = np.where(is_target, 1.0, -1.0)

    def compute_logits_and_slopes(weights: Floats) -> tuple[Floats, Floats | float]:
        linear = design @ weights
        if link is None:
            return linear + prior_log_odds, 1.0
        slopes = (link(linear + DERIVATIVE_STEP) - link(linear - DERIVATIVE_STEP)) / (2 * DERIVATIVE_STEP)
        return link(linear) + prior_log_odds, slopes

    def compute_loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        logits, slopes = compute_logits_and_slopes(weights)
        loss = costs @ np.logaddexp(0, -signs * logits) + penalties @ weights**2 / 2
        return float(loss), penalties * weights - (costs * signs * slopes * expit(-signs * logits)) @ design

    def compute_hessian(weights: Floats) -> Floats:
        """The Gauss-Newton approximation, which omits the link's curvature and so is positive definite."""
        logits, slopes = compute_logits_and_slopes(weights)
        posteriors = expit(logits)
        scaled = design * np.sqrt(costs * slopes**2 * posteriors * (1 - posteriors))[:, None]
        return np.asarray(scaled.T @ scaled + np.diag(penalties))

    result = scipy.optimize.minimize(
        compute_loss_and_gradient,
        np.zeros(design.shape[1]),
        jac=True,
        hess=compute_hessian,
        method="dogleg",
        options={"gtol": 1e-6, "initial_trust_radius": 10},
    )
    return np.asarray(result.x)
