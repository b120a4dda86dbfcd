"""A histogram of LLRs whose bins are aligned with a threshold."""

from typing import Self

import numpy as np
from pydantic import BaseModel, Field

from eigenvox.engine.arrays import Floats

BIN_WIDTH = 0.5


class ScoreHistogram(BaseModel):
    threshold: float = Field(description="The default threshold, without the margin. No bin straddles it.")
    start: float = Field(description="The LLR at the lower edge of the first bin.")
    bin_width: float
    counts: list[int] = Field(description="The trials in each bin, which includes its lower edge.")

    @classmethod
    def from_llrs(cls, llrs: Floats, threshold: float) -> Self:
        """`llrs` [N] must not be empty."""
        bin_indices = np.floor((llrs.astype(np.float64) - threshold) / BIN_WIDTH).astype(int)
        first_index = bin_indices.min()
        return cls(
            threshold=threshold,
            start=threshold + BIN_WIDTH * first_index,
            bin_width=BIN_WIDTH,
            counts=np.bincount(bin_indices - first_index).tolist(),
        )
