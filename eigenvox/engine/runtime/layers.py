"""Dense layers and statistics pooling in NumPy."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.bundle.parameters import Key, Parameters, QuantizedArray

VARIANCE_FLOOR = 1e-4


@dataclass(frozen=True, eq=False)
class Dense(Parameters):
    weight: Annotated[QuantizedArray, Key("weight")]  # [out, in]
    bias: Annotated[Floats, Key("bias")]

    def __call__(self, inputs: Floats) -> Floats:
        return np.asarray(inputs @ self.weight.values.T + self.bias)


def pool_statistics(frames: Floats) -> Floats:
    """Return the mean and the standard deviation over time of `frames` [T, W], concatenated: [2 W]."""
    mean = np.full(len(frames), 1 / len(frames), np.float32) @ frames
    variance = np.einsum("tw,tw->w", frames, frames) / len(frames) - mean**2
    return np.concatenate([mean, np.sqrt(np.maximum(variance, 0) + VARIANCE_FLOOR)])
