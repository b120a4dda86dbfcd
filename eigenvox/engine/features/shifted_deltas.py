"""Shifted delta cepstra, N-d-P-k (Hubeika 2008, eq. 3.4). N is the number of static coefficients."""

import numpy as np
from pydantic import Field

from eigenvox.engine.arrays import Floats
from eigenvox.engine.options import Options


class ShiftedDeltaOptions(Options):
    spread: int = Field(1, ge=1, le=9)  # d
    shift: int = Field(3, ge=1, le=20)  # P
    blocks: int = Field(7, ge=1, le=20)  # k


def compute_shifted_deltas(statics: Floats, options: ShiftedDeltaOptions) -> Floats:
    """Return the SDC features [T, N k] of `statics` [T, N].

    Block i at time t is c(t + iP + d) - c(t + iP - d), with the edge frames replicated.
    """
    lookahead = options.shift * (options.blocks - 1)
    times = np.arange(-options.spread, len(statics) + lookahead + options.spread)
    padded = statics.take(times, axis=0, mode="clip")
    differences = padded[2 * options.spread :] - padded[: -2 * options.spread]
    return np.concatenate(
        [differences[offset : offset + len(statics)] for offset in range(0, lookahead + 1, options.shift)], axis=1
    )
