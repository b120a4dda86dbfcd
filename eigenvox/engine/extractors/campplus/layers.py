"""Building blocks of the CAM++ graph: folded batch normalization, and 8-bit convolution."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eigenvox.engine.arrays import Arrays, Floats
from eigenvox.engine.runtime.graph import CONTRIB_DOMAIN, GraphBuilder
from eigenvox.engine.runtime.quantization import MIN_SCALE, Encoding, Moments, quantize_layer

BATCH_NORM_EPSILON = 1e-5
UNIT_SCALE = np.array(1, np.float32)  # operators compute on codes; the real scales are folded into the weights
ZERO_CODE = np.array(0, np.uint8)
MIDDLE_CODE = np.array(128, np.uint8)


@dataclass(frozen=True)
class BatchNorm:
    """Computes `gain * x + shift` for each channel."""

    gain: Floats
    shift: Floats
    input_moments: Moments
    output_moments: Moments


@dataclass(frozen=True)
class Convolution:
    weight: Floats  # [outputs, inputs, *kernel]
    bias: Floats
    output_moments: Moments


@dataclass(frozen=True)
class Activation:
    """A channels-last uint8 tensor of the graph."""

    name: str
    encoding: Encoding
    moments: Moments  # of the decoded values


def read_batch_norm(state: Arrays, name: str) -> BatchNorm:
    """Return the batch normalization `name` of the state dictionary `state`, in float64."""
    mean, variance = (state[f"{name}.running_{key}"].astype(np.float64) for key in ("mean", "var"))
    gain = state.get(f"{name}.weight", 1.0) / np.sqrt(variance + BATCH_NORM_EPSILON)
    shift = state.get(f"{name}.bias", 0.0) - gain * mean
    std = np.sqrt(variance)
    return BatchNorm(gain, shift, Moments(mean, std), Moments(gain * mean + shift, np.abs(gain) * std))


def fold_batch_norm(state: Arrays, convolution_name: str, batch_norm_name: str) -> Convolution:
    """Return one convolution equal to a bias-free convolution followed by a batch normalization."""
    norm = read_batch_norm(state, batch_norm_name)
    return Convolution((state[f"{convolution_name}.weight"].T * norm.gain).T, norm.shift, norm.output_moments)


def choose_relu_encoding(moments: Moments, range_stds: float) -> Encoding:
    """Return the encoding of a ReLU's output that covers `range_stds` standard deviations of its input.

    A channel with a very negative mean, which is rarely active, keeps half of that range.
    """
    return Encoding.from_range(0, np.maximum(moments.mean + range_stds * moments.std, range_stds / 2 * moments.std))


def choose_signed_encoding(moments: Moments, range_stds: float) -> Encoding:
    """Return an encoding with 0 at code 128 that covers `range_stds` standard deviations on each side of the mean."""
    scale = np.maximum((np.abs(moments.mean) + range_stds * moments.std) / 128, MIN_SCALE)
    return Encoding(scale, np.full_like(scale, MIDDLE_CODE))


def add_convolution(
    graph: GraphBuilder, source: Activation, layer: Convolution, target: Encoding, **attributes: Any
) -> str:
    """Add `layer` as an 8-bit convolution with output in `target`. Padding, in `attributes`, inserts code 0."""
    integer = quantize_layer(layer.weight, layer.bias, source.encoding, source.moments.mean, target)
    weight = integer.weight, integer.scale, np.array(0, np.int8)
    operands = source.name, UNIT_SCALE, ZERO_CODE, *weight, UNIT_SCALE, ZERO_CODE, integer.bias
    return graph.add_node("QLinearConv", *operands, domain=CONTRIB_DOMAIN, channels_last=1, **attributes)


def add_relu_convolution(
    graph: GraphBuilder, source: Activation, layer: Convolution, range_stds: float, **attributes: Any
) -> Activation:
    """Add `layer` and a ReLU, with an output range of `range_stds` standard deviations."""
    target = choose_relu_encoding(layer.output_moments, range_stds)
    name = add_convolution(graph, source, layer, target, **attributes)
    return Activation(name, target, layer.output_moments.rectify())
