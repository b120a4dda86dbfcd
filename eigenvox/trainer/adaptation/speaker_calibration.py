"""MAP adaptation of a calibration to few speakers. The mean of the prior is the bundle's calibration."""

from dataclasses import replace

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.backend.calibration import Calibration, compress_llr
from eigenvox.trainer.speaker.calibration import fit_logistic_regression, fuse_scores
from eigenvox.trainer.speaker.trials import ScoredTrials

# The standard deviations of the Gaussian priors on the changes to the calibration.
SCALE_PRIOR_STD = 0.5  # of a factor on all weights
OFFSET_PRIOR_STD = 8.0  # nats: an out-of-domain channel can raise every LLR by 10
WEIGHT_PRIOR_STD = 0.15  # of each weight, in nats per standard deviation of its score
RESCALED_WEIGHT_PRIOR_STD = 1.0  # the same, for the constant weight of a scorer with a new projection
EFFECTIVE_TRIALS_PER_SPEAKER = 3  # the number of independent trials equivalent to one speaker's correlated trials


def adapt_calibration(
    calibration: Calibration, trials: ScoredTrials, speaker_count: int, prior: float, rescaled_indices: list[int]
) -> Calibration:
    """Return `calibration` refitted to `trials` of `speaker_count` speakers, at the target `prior`.

    The fit includes the LLR compression. The scorers at `rescaled_indices` get a wider prior on their weight.
    """
    scores, count = trials.scores, calibration.measure_count
    impostor_scores = scores[~trials.is_target]
    means, stds = impostor_scores.mean(axis=0), impostor_scores.std(axis=0)
    inputs = np.column_stack([(scores - means) / stds, np.ones(len(scores))])
    terms = np.einsum("nk,na,nb->nkab", inputs, trials.model_measures[:, :count], trials.test_measures[:, :count])
    prior_stds = np.full(terms.shape[1:], WEIGHT_PRIOR_STD)
    prior_stds[rescaled_indices, 0, 0] = RESCALED_WEIGHT_PRIOR_STD
    prior_stds[-1, 0, 0] = OFFSET_PRIOR_STD

    initial_llrs = fuse_scores(calibration, trials)
    design = np.column_stack([initial_llrs, terms.reshape(len(terms), -1)])
    penalties = 1 / (EFFECTIVE_TRIALS_PER_SPEAKER * speaker_count * np.r_[SCALE_PRIOR_STD, prior_stds.ravel()] ** 2)
    fitted = fit_logistic_regression(design, trials, prior, penalties, lambda delta: compress_llr(initial_llrs + delta))
    weight_deltas = fitted[1:].reshape(prior_stds.shape)
    weight_deltas[:-1] /= stds[:, None, None]
    weight_deltas[-1] -= np.tensordot(means, weight_deltas[:-1], 1)
    scaled = calibration.scale(1 + fitted[0])
    return replace(scaled, weights=(scaled.weights + weight_deltas).astype(np.float32))


def rescale_calibration(
    calibration: Calibration, original: ScoredTrials, rescaled: ScoredTrials, indices: list[int]
) -> Calibration:
    """Convert `calibration` from the scores of `original` to those of `rescaled`, which are the same trials.

    For each scorer at `indices`, its weights absorb the affine map that matches the mean and the standard deviation of
    the two sets of scores, with equal weight on target and impostor trials.
    """
    trial_weights = 1 / np.bincount(original.is_target)[original.is_target.astype(int)]
    weights = calibration.weights.copy()
    for index in indices:
        scores = np.stack([original.scores[:, index], rescaled.scores[:, index]])
        means = np.average(scores, axis=1, weights=trial_weights)
        stds = np.sqrt(np.average(np.square(scores - means[:, None]), axis=1, weights=trial_weights))
        scale = stds[0] / stds[1]
        weights[-1] += weights[index] * (means[0] - scale * means[1])
        weights[index] *= scale
    return replace(calibration, weights=weights)


def compute_trial_llrs(calibration: Calibration, trials: ScoredTrials) -> Floats:
    """Return each trial's LLR as the service computes it: [N]."""
    return compress_llr(fuse_scores(calibration, trials))
