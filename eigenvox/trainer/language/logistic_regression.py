"""Multiclass logistic regression whose coefficients are shared between the classes (a conditional logit model)."""

import numpy as np
import scipy.special

from eigenvox.engine.arrays import Floats, Integers

MAX_ITERATIONS = 50
CONVERGENCE_TOLERANCE = 1e-7  # nats per trial
MIN_STEP_SIZE = 1e-9


def fit_logistic_regression(
    features: Floats, labels: Integers, sample_weights: Floats, prior_precision: Floats, prior_mean: Floats
) -> Floats:
    """Return the MAP coefficients w [F] of softmax(`features` @ w), by Newton's method with step halving.

    `features` is [trials, classes, F]. `labels` (class indices) and `sample_weights` are [trials]. The Gaussian prior
    has `prior_mean` [F] and `prior_precision` [F, F].
    """
    trials = np.arange(len(labels))

    def compute_loss_and_posteriors(coefficients: Floats) -> tuple[float, Floats]:
        logits = (features @ coefficients.astype(np.float32)).astype(np.float64)
        log_posteriors = scipy.special.log_softmax(logits, axis=1)
        penalty = (coefficients - prior_mean) @ prior_precision @ (coefficients - prior_mean) / 2
        return float(penalty - sample_weights @ log_posteriors[trials, labels]), np.exp(log_posteriors)

    coefficients = prior_mean.astype(np.float64)
    loss, posteriors = compute_loss_and_posteriors(coefficients)
    for _ in range(MAX_ITERATIONS):
        centered = features - posteriors.astype(np.float32)[:, None] @ features
        gradient = prior_precision @ (coefficients - prior_mean) - sample_weights @ centered[trials, labels]
        centered *= np.sqrt(posteriors * sample_weights[:, None]).astype(np.float32)[..., None]
        hessian_factor = centered.reshape(-1, len(coefficients))
        step = np.linalg.solve(hessian_factor.T @ hessian_factor + prior_precision, gradient)
        if step @ gradient < CONVERGENCE_TOLERANCE * sample_weights.sum():
            break
        new_loss, posteriors = compute_loss_and_posteriors(coefficients - step)
        while new_loss > loss and np.abs(step).max() > MIN_STEP_SIZE:
            step /= 2
            new_loss, posteriors = compute_loss_and_posteriors(coefficients - step)
        coefficients, loss = coefficients - step, new_loss
    return coefficients.astype(np.float32)
