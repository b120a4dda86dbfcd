"""The 2-D residual network of CAM++ (`head` in the checkpoint), on tensors [1, frames, frequencies, 32]."""

from dataclasses import replace

import numpy as np

from eigenvox.engine.arrays import Arrays
from eigenvox.engine.extractors.campplus.layers import (
    MIDDLE_CODE,
    UNIT_SCALE,
    ZERO_CODE,
    Activation,
    Convolution,
    add_convolution,
    add_relu_convolution,
    choose_relu_encoding,
    fold_batch_norm,
)
from eigenvox.engine.runtime.graph import CONTRIB_DOMAIN, GraphBuilder, Operand
from eigenvox.engine.runtime.quantization import Encoding

# Ranges of the 8-bit activations, in standard deviations above the mean. Saturation costs more than rounding.
RANGE_STDS = 9.0
TERM_RANGE_STDS = 6.0  # of a residual sum's terms, in the channel that needs the widest range
BIN_COUNT = 80
PADS = [1, 1, 1, 1]
FREQUENCY_STRIDES = [1, 2]


def add_resnet(graph: GraphBuilder, state: Arrays, features: str) -> Activation:
    """Add the layers from float `features` [frames, 80] to an activation [1, frames, 10, 32]."""
    hidden = _add_stem(graph, _read_convolution(state, "head.conv1", "head.bn1"), features)
    for stage in ("head.layer1", "head.layer2"):
        hidden = _add_stage(graph, state, stage, hidden)
    last = _read_convolution(state, "head.conv2", "head.bn2")
    return add_relu_convolution(graph, hidden, last, RANGE_STDS, pads=PADS, strides=FREQUENCY_STRIDES)


def _read_convolution(state: Arrays, convolution_name: str, batch_norm_name: str) -> Convolution:
    """The checkpoint's kernels are [frequency, time]; the graph's are [time, frequency]."""
    layer = fold_batch_norm(state, convolution_name, batch_norm_name)
    return replace(layer, weight=layer.weight.swapaxes(2, 3))


def _add_stem(graph: GraphBuilder, layer: Convolution, features: str) -> Activation:
    """Add the first convolution in float32: rounding its input would double the error of the whole network."""
    target = choose_relu_encoding(layer.output_moments, RANGE_STDS)
    weight, bias = (layer.weight.T / target.scale).T.astype(np.float32), target.encode(layer.bias).astype(np.float32)
    result = graph.add_node("Conv", graph.add_node("Reshape", features, [1, 1, -1, BIN_COUNT]), weight, bias, pads=PADS)
    codes = graph.add_node(
        "QuantizeLinear", graph.add_node("Transpose", result, perm=[0, 2, 3, 1]), UNIT_SCALE, ZERO_CODE
    )
    return Activation(codes, target, layer.output_moments.rectify())


def _add_stage(graph: GraphBuilder, state: Arrays, stage: str, source: Activation) -> Activation:
    """Add two residual blocks, of which the first halves the frequency axis.

    QLinearAdd has one scale for each tensor, so all terms of the residual sums share their per-channel scales up to
    a factor.
    """
    projection = _read_convolution(state, f"{stage}.0.shortcut.0", f"{stage}.0.shortcut.1")
    inner, outer = (
        [_read_convolution(state, f"{stage}.{block}.conv{index}", f"{stage}.{block}.bn{index}") for block in (0, 1)]
        for index in (1, 2)
    )
    first_sum = projection.output_moments + outer[0].output_moments
    second_sum = first_sum.rectify() + outer[1].output_moments
    scale = np.maximum(*(choose_relu_encoding(moments, RANGE_STDS).scale for moments in (first_sum, second_sum)))
    sum_encoding = Encoding(scale, np.zeros_like(scale))

    def add_term(operand: Activation, layer: Convolution, **attributes: list[int]) -> tuple[Operand, ...]:
        """Return the codes, scale and zero point that QLinearAdd takes for one term."""
        moments = layer.output_moments
        factor = np.array(((np.abs(moments.mean) + TERM_RANGE_STDS * moments.std) / scale).max() / 128, np.float32)
        target = Encoding(scale * factor, np.full_like(scale, MIDDLE_CODE))
        return add_convolution(graph, operand, layer, target, **attributes), factor, MIDDLE_CODE

    hidden, shortcut = source, add_term(source, projection, strides=FREQUENCY_STRIDES)
    for block, (moments, strides) in enumerate(((first_sum, FREQUENCY_STRIDES), (second_sum, [1, 1]))):
        branch = add_relu_convolution(graph, hidden, inner[block], RANGE_STDS, pads=PADS, strides=strides)
        residual = add_term(branch, outer[block], pads=PADS)
        total = graph.add_node("QLinearAdd", *residual, *shortcut, UNIT_SCALE, ZERO_CODE, domain=CONTRIB_DOMAIN)
        hidden, shortcut = Activation(total, sum_encoding, moments.rectify()), (total, UNIT_SCALE, ZERO_CODE)
    return hidden
