"""Static 8-bit quantization without calibration data.

Activation ranges come from a Gaussian model of each channel, whose moments a network's batch normalizations state.
Each channel has its own scale, which is folded into the weights of the layers that produce and consume it. All
arithmetic is float64, so that every CPU derives the same integers.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from eigenvox.engine.arrays import Floats

MAX_WEIGHT = 127
MAX_PAIR_SUM = 127  # 128 after rounding, and 255 * 128 fits in an int16
MIN_SCALE = 1e-12


@dataclass(frozen=True)
class Moments:
    """The mean and standard deviation [channels] of an activation."""

    mean: Floats
    std: Floats

    def __add__(self, other: Self) -> Moments:
        """The moments of the sum of two independent activations."""
        return Moments(self.mean + other.mean, np.hypot(self.std, other.std))

    def compute_positive_probability(self) -> Floats:
        probability: Floats = ndtr(self.mean / np.maximum(self.std, MIN_SCALE))
        return probability

    def rectify(self) -> Moments:
        """Return the moments after a ReLU."""
        probability = self.compute_positive_probability()
        tail = self.std * np.exp(-0.5 * (self.mean / np.maximum(self.std, MIN_SCALE)) ** 2) / np.sqrt(2 * np.pi)
        mean = self.mean * probability + tail
        power = (self.mean**2 + self.std**2) * probability + self.mean * tail
        return Moments(mean, np.sqrt(np.maximum(power - mean**2, 0)))


@dataclass(frozen=True)
class Encoding:
    """The uint8 code `q` of a channel stands for `scale * (q - offset)`. Both are [channels]."""

    scale: Floats
    offset: Floats

    @classmethod
    def from_range(cls, low: Floats | float, high: Floats) -> Self:
        """Map `low` to code 0 and `high` to code 255. With `low` 0, saturation at code 0 is a ReLU."""
        scale = np.maximum((high - low) / 255, MIN_SCALE)
        return cls(scale, -low / scale)

    def encode(self, values: Floats) -> Floats:
        """Return the codes of `values` [channels], neither rounded nor clipped."""
        return values / self.scale + self.offset


@dataclass(frozen=True)
class IntegerLayer:
    """Computes output codes as `scale * (weight * input codes + bias)`."""

    weight: NDArray[np.int8]  # [outputs, inputs, *kernel]
    scale: NDArray[np.float32]  # [outputs]
    bias: NDArray[np.int32]  # [outputs]


def quantize_layer(
    weight: Floats, bias: Floats, source: Encoding, source_mean: Floats, target: Encoding
) -> IntegerLayer:
    """Quantize a convolution with `weight` [outputs, inputs, *kernel] and `bias` [outputs].

    The layer reads codes in the encoding `source` and writes codes in `target`. Its bias also cancels the error that
    the rounded weights make on the mean input, `source_mean` [inputs]. The number of inputs must be even.

    Without VNNI, x86 adds the products of adjacent input channels in a saturating int16. Each output's scale keeps
    those pair sums in range, so all CPUs compute the same integers. That costs much less precision than 7-bit weights.
    """
    exact = weight.reshape(*weight.shape[:2], -1) * source.scale[:, None] / target.scale[:, None, None]
    pair_sums = np.abs(exact[:, 0::2] + exact[:, 1::2])
    scale = np.maximum(np.abs(exact).max(axis=(1, 2)) / MAX_WEIGHT, pair_sums.max(axis=(1, 2)) / MAX_PAIR_SUM)
    scale = np.maximum(scale, 1e-6)  # keeps the bias of an all-zero filter within int32
    codes = np.rint(exact / scale[:, None, None])
    mean_output = target.encode(bias) + (exact.sum(axis=2) * (source_mean / source.scale)).sum(axis=1)
    integer_bias = mean_output / scale - (codes.sum(axis=2) * source.encode(source_mean)).sum(axis=1)
    return IntegerLayer(
        codes.astype(np.int8).reshape(weight.shape), scale.astype(np.float32), np.rint(integer_bias).astype(np.int32)
    )
