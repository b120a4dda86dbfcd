"""Eigenchannel adaptation in the model domain, with top-N GMM-UBM scoring (Hubeika 2008, 5.2).

Each model, and the UBM, is shifted by the MAP estimate of its channel factors on the test, using the UBM's posteriors.
"""

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.gmm.diag_gmm import DiagGmm
from eigenvox.engine.gmm.subspace import FactorAnalysisSubspace
from eigenvox.engine.gmm.top_n import compute_top_n_llrs

BATCH_ELEMENTS = 1 << 25  # supervector elements adapted per batch
MAX_BATCH_MODELS = 320


def compute_channel_adapted_llrs(
    ubm: DiagGmm, eigenchannels: FactorAnalysisSubspace | None, frames: Floats, offsets: Floats, top_n: int
) -> Floats:
    """Return the log-likelihood ratio of each channel-adapted model, summed over `frames` [T, D]: [M].

    `offsets` [M, G, D] are the models' mean shifts from `ubm`, in standard deviations. Each frame is scored on its
    `top_n` Gaussians. If `eigenchannels` is None, no adaptation is applied.
    """
    stats = ubm.compute_baum_welch_stats(frames) if eigenchannels else None
    llrs = []
    batch_size = min(max(1, BATCH_ELEMENTS // ubm.means.size), MAX_BATCH_MODELS)
    for start in range(0, len(offsets), batch_size):
        models = np.concatenate([np.zeros_like(offsets[:1]), offsets[start : start + batch_size]])
        if eigenchannels and stats:
            models += estimate_channel_offsets(eigenchannels, *stats, models)
        batch_llrs = compute_top_n_llrs(ubm, frames, models, top_n)
        llrs.append(batch_llrs[1:] - batch_llrs[0])
    return np.concatenate(llrs)


def estimate_channel_offsets(
    eigenchannels: FactorAnalysisSubspace, zeroth_order: Floats, first_order: Floats, models: Floats
) -> Floats:
    """Return the channel offset V x for each of `models` [M, G, D] (eq. 5.2).

    The precision A depends only on the test's statistics, so it is factorized once.
    """
    explained = (zeroth_order[:, None] * models).reshape(len(models), -1) @ eigenchannels.basis.T
    return eigenchannels.compute_offsets(
        eigenchannels.solve_precision(zeroth_order, eigenchannels.basis @ first_order.ravel() - explained)
    )
