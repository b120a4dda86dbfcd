"""Eigenchannel compensation in the feature domain (Hubeika 2008, 5.3).

It shifts the features rather than the models, so the GMM that follows can have any size and training criterion.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.bundle.parameters import Key, Parameters
from eigenvox.engine.gmm.diag_gmm import DiagGmm
from eigenvox.engine.gmm.subspace import FactorAnalysisSubspace
from eigenvox.engine.gmm.top_n import select_top_gaussians


@dataclass(frozen=True, eq=False)
class FeatureCompensation(Parameters):
    ubm: Annotated[DiagGmm, Key("ubm")]
    eigenchannels: Annotated[FactorAnalysisSubspace, Key("channels")]
    top_n: Annotated[int, Key("top")]

    def __call__(self, frames: Floats) -> Floats:
        """Return the compensated `frames` [T, D].

        Eq. 5.4: o(t) - sum_g posterior_g(t) std_g V_g x, over the `top_n` Gaussians of each frame.
        """
        zeroth_order, first_order = self.ubm.compute_baum_welch_stats(frames)
        shifts = (
            self.eigenchannels.compute_offsets(
                self.eigenchannels.estimate_factors(zeroth_order[None], first_order[None])
            )[0]
            * self.ubm.stds
        )
        gaussians, posteriors = select_top_gaussians(self.ubm, frames, self.top_n)
        compensated = frames.copy()
        for rank in range(gaussians.shape[1]):
            compensated -= posteriors[:, rank, None] * np.take(shifts, gaussians[:, rank], axis=0)
        return compensated
