"""Vocal tract length normalization: warps the frequency axis to fit a reference GMM (Hubeika 2008, 7.1.2)."""

from collections.abc import Iterable

import numpy as np
from pydantic import Field

from eigenvox.engine.arrays import Floats
from eigenvox.engine.gmm.diag_gmm import DiagGmm
from eigenvox.engine.options import Options

KNEE = 0.85  # breakpoint of the piecewise-linear warp, as a fraction of the Nyquist frequency


class VtlnOptions(Options):
    # warp factors range from 1 - max_warp to 1 + max_warp
    max_warp: float = Field(0.12, gt=0, le=0.3, validation_alias="widest", serialization_alias="widest")
    factors: int = Field(7, ge=3, le=31)
    frame_step: int = Field(4, ge=1, le=20)  # frame subsampling when selecting a factor
    gaussians: int = Field(512, ge=1)
    rounds: int = Field(4, ge=1)  # of speaker-adaptive training
    training_frames: int = Field(200_000, ge=1000)

    @property
    def grid(self) -> list[float]:
        """The candidate warp factors."""
        return [round(float(factor), 6) for factor in np.linspace(1 - self.max_warp, 1 + self.max_warp, self.factors)]


def warp_frequencies(frequency_hz: Floats, factor: float, nyquist: float) -> Floats:
    """Scale `frequency_hz` by `factor` up to the knee, then interpolate linearly so that `nyquist` is fixed."""
    knee = KNEE * nyquist / max(factor, 1)
    warped_hz: Floats = np.interp(frequency_hz, [0, knee, nyquist], [0, factor * knee, nyquist])
    return warped_hz


def select_warp_index(candidates: Iterable[Floats], reference: DiagGmm) -> int:
    """Return the index of the candidate, each [frames, D], with the highest likelihood under `reference`."""
    return int(np.argmax([reference.compute_log_likelihood(frames) for frames in candidates]))
