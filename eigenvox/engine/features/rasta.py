"""RASTA: a band-pass filter on the trajectory of each feature (ATVS 2010, 3).

H(z) = 0.1 z^2 (2 + z^-1 - z^-3 - 2 z^-4) / (1 - pole z^-1). The numerator is the five-frame delta, centered so that the
output has no delay. Its DC gain is zero, which removes a fixed channel.
"""

import numpy as np
from scipy.linalg import lapack

from eigenvox.engine.arrays import Floats
from eigenvox.engine.features.deltas import compute_deltas


def apply_rasta(frames: Floats, pole: float) -> Floats:
    """Filter `frames` [T, D] along time, with the filter's pole at `pole`."""
    # y[t] - pole y[t-1] = delta[t] is a bidiagonal system. Solving it avoids the slow import of scipy.signal.
    bands = np.full((2, len(frames)), -pole, np.float32, order="F")
    filtered, _ = lapack.stbtrs(bands, compute_deltas(frames, 2), uplo="L", diag="U")
    return np.ascontiguousarray(filtered)
