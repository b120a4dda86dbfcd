"""Maximum mutual information re-estimation of GMM means, by extended Baum-Welch (Hubeika 2008, 3.2.7).

The objective is the log posterior of each segment's true class, with likelihoods raised to the power
K = acoustic_scale / frames (eq. 3.13). A class's numerator statistics come from its own segments. Its denominator
statistics come from all segments, weighted by its posterior. A mean offset d, in UBM standard deviations, becomes

    (f_num - f_den + D d) / (n_num - n_den + D),  D = damping n_den + DAMPING_FLOOR.

Shapes: M classes, G Gaussians, D feature dimensions.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from eigenvox.engine.arrays import Floats, Integers
from eigenvox.engine.gmm.top_n import Alignment

DAMPING_FLOOR = 16  # frames; limits the update of Gaussians with low occupancy


@dataclass(frozen=True, eq=False)
class MmiStats:
    zeroth_order: Floats  # [G, M]: numerator minus denominator
    first_order: Floats  # [G, M, D]: numerator minus denominator
    denominator_occupancy: Floats  # [G, M]
    objective: float

    def __add__(self, other: MmiStats) -> MmiStats:
        return MmiStats(
            self.zeroth_order + other.zeroth_order,
            self.first_order + other.first_order,
            self.denominator_occupancy + other.denominator_occupancy,
            self.objective + other.objective,
        )


def e_step(
    alignment: Alignment, lengths: Integers, classes: Integers, weights: Floats, offsets: Floats, acoustic_scale: float
) -> MmiStats:
    """Accumulate MMI statistics for class models with mean `offsets` [M, G, D].

    The frames of `alignment` are consecutive segments. `lengths` (in frames), `classes` and `weights` have one entry
    per segment.
    """
    density_ratios = alignment.compute_density_ratios(offsets)
    frame_ratios = alignment.compute_frame_ratios(density_ratios)
    scores = np.add.reduceat(np.log(frame_ratios), np.cumsum(lengths) - lengths) * (acoustic_scale / lengths[:, None])
    log_posteriors = log_softmax(scores, axis=1)
    numerator_weights = np.eye(len(offsets))[classes] * weights[:, None]
    denominator_weights = np.exp(log_posteriors) * weights[:, None]

    def expand_to_pairs(segment_weights: Floats) -> Floats:
        pair_weights: Floats = (np.repeat(segment_weights.astype(np.float32), lengths, axis=0) / frame_ratios)[
            alignment.frame_indices
        ]
        pair_weights *= density_ratios
        return pair_weights

    difference, denominator = (
        expand_to_pairs(numerator_weights - denominator_weights),
        expand_to_pairs(denominator_weights),
    )
    class_count, gaussian_count, dimensions = offsets.shape
    zeroth_order, denominator_occupancy = np.zeros((2, gaussian_count, class_count), np.float32)
    first_order = np.zeros((gaussian_count, class_count, dimensions), np.float32)
    for gaussian, pairs in alignment.iter_gaussian_slices():
        posteriors = alignment.posteriors[pairs]
        zeroth_order[gaussian] = posteriors @ difference[pairs]
        denominator_occupancy[gaussian] = posteriors @ denominator[pairs]
        first_order[gaussian] = difference[pairs].T @ (posteriors[:, None] * alignment.residuals[pairs])
    return MmiStats(zeroth_order, first_order, denominator_occupancy, float((numerator_weights * log_posteriors).sum()))


def m_step(stats: MmiStats, offsets: Floats, damping: float) -> Floats:
    """Return the updated mean `offsets` [M, G, D]. A larger `damping` gives a smaller step."""
    smoothing = (damping * stats.denominator_occupancy + DAMPING_FLOOR).T[..., None]
    updated: Floats = (stats.first_order.swapaxes(0, 1) + smoothing * offsets) / (
        stats.zeroth_order.T[..., None] + smoothing
    )
    return np.ascontiguousarray(updated, np.float32)
