"""The densely connected TDNN of CAM++ (`xvector` in the checkpoint), on tensors [1, frames, channels].

Every layer of a dense block applies its own batch normalization and ReLU to all the channels so far. For a positive
gain, `relu(gain * x + shift)` is `gain * (max(x, threshold) - threshold)`, with `threshold = -shift / gain`. So the
channels are quantized once, each layer takes one uint8 maximum, and the gain and threshold fold into its weights.
"""

from dataclasses import dataclass, replace

import numpy as np
from onnx import TensorProto

from eigenvox.engine.arrays import Arrays, Floats
from eigenvox.engine.extractors.campplus.layers import (
    MIDDLE_CODE,
    UNIT_SCALE,
    Activation,
    BatchNorm,
    Convolution,
    add_convolution,
    add_relu_convolution,
    choose_signed_encoding,
    fold_batch_norm,
    read_batch_norm,
)
from eigenvox.engine.runtime.graph import CONTRIB_DOMAIN, GraphBuilder
from eigenvox.engine.runtime.quantization import Encoding, Moments

DENSE_BLOCKS = ((12, 1), (24, 2), (16, 2))  # layer count and dilation
GROWTH_RATE = 32  # channels that a layer adds
SEGMENT_FRAMES = 100
# Ranges of the 8-bit activations, in standard deviations from the mean. Saturation costs more than rounding.
RANGE_STDS = 10.0
RELU_RANGE_STDS = 8.0
UNMASKED_RANGE_STDS = 14.0  # wider, as the estimate of the deviation ignores the correlation of the inputs


@dataclass(frozen=True)
class FrameLayout:
    """Names of the tensors that depend only on the frame count."""

    segment_indices: str  # [frames]
    context_weights: str  # [segments, frames]: the mean over all frames plus the mean over the segment


def add_dense_tdnn(graph: GraphBuilder, state: Arrays, source: Activation) -> Activation:
    """Add the layers from `source` [1, frames, 10, 32] to the frame-level output [1, frames / 2, 512]."""
    first = fold_batch_norm(state, "xvector.tdnn.linear", "xvector.tdnn.nonlinear.batchnorm")
    # The checkpoint flattens [32, 10] into 320 channels, which is a kernel that spans the frequency axis.
    first = replace(first, weight=first.weight.reshape(-1, 32, 10, 5).swapaxes(2, 3))
    hidden = add_relu_convolution(graph, source, first, RANGE_STDS, pads=[2, 0, 2, 0], strides=[2, 1])
    codes, encoding = graph.add_node("Squeeze", hidden.name, [2]), hidden.encoding
    layout = _add_frame_layout(graph, codes)
    for block, (layer_count, dilation) in enumerate(DENSE_BLOCKS, 1):
        transit_norm = read_batch_norm(state, f"xvector.transit{block}.nonlinear.batchnorm")
        block_encoding = choose_signed_encoding(transit_norm.input_moments, RANGE_STDS)
        for layer in range(1, layer_count + 1):
            prefix = f"xvector.block{block}.tdnnd{layer}"
            added = slice(len(encoding.scale), len(encoding.scale) + GROWTH_RATE)
            scale, offset = block_encoding.scale[added], block_encoding.offset[added]
            hidden = add_norm_relu(graph, codes, encoding, read_batch_norm(state, f"{prefix}.nonlinear1.batchnorm"))
            bottleneck = fold_batch_norm(state, f"{prefix}.linear1", f"{prefix}.nonlinear2.batchnorm")
            hidden = add_relu_convolution(graph, hidden, bottleneck, RELU_RANGE_STDS)
            output = _add_masked_convolution(graph, state, f"{prefix}.cam_layer", hidden, scale, layout, dilation)
            codes = graph.add_node("Concat", codes, output, axis=2)
            encoding = Encoding(np.r_[encoding.scale, scale], np.r_[encoding.offset, offset])
        hidden = add_norm_relu(graph, codes, encoding, transit_norm)
        if block < len(DENSE_BLOCKS):
            weight = state[f"xvector.transit{block}.linear.weight"]
            moments = read_batch_norm(state, f"xvector.block{block + 1}.tdnnd1.nonlinear1.batchnorm").input_moments
            half_range = RANGE_STDS * moments.std
            encoding = Encoding.from_range(moments.mean - half_range, moments.mean + half_range)
            codes = add_convolution(graph, hidden, Convolution(weight, np.zeros(len(weight)), moments), encoding)
    last = fold_batch_norm(state, f"xvector.transit{len(DENSE_BLOCKS)}.linear", "xvector.out_nonlinear.batchnorm")
    return add_relu_convolution(graph, hidden, last, RELU_RANGE_STDS)


def _add_frame_layout(graph: GraphBuilder, codes: str) -> FrameLayout:
    op = graph.add_node
    frame_count = op("Shape", codes, start=1, end=2)
    segment_indices = op("Div", op("Range", [0], frame_count, [1]), [SEGMENT_FRAMES])
    segments = op("Div", op("Range", [0], frame_count, [SEGMENT_FRAMES]), [SEGMENT_FRAMES])
    membership = op("Cast", op("Equal", op("Unsqueeze", segments, [1]), segment_indices), to=TensorProto.FLOAT)
    segment_means = op("Div", membership, op("ReduceSum", membership, [1]))
    weights = op("Add", segment_means, op("Reciprocal", op("Cast", frame_count, to=TensorProto.FLOAT)))
    return FrameLayout(segment_indices, weights)


def add_norm_relu(graph: GraphBuilder, codes: str, encoding: Encoding, norm: BatchNorm) -> Activation:
    """Add the batch normalization `norm` and a ReLU as a clamp on `codes`, which are in `encoding`."""
    threshold = encoding.encode(-norm.shift / norm.gain)
    limit = np.rint(threshold).clip(0, 255)
    # A negative gain reverses the inequality, so its channel takes the minimum.
    clamped = graph.add_node("Max", codes, np.where(norm.gain > 0, limit, 0).astype(np.uint8))
    if (norm.gain < 0).any():
        clamped = graph.add_node("Min", clamped, np.where(norm.gain < 0, limit, 255).astype(np.uint8))
    # Clamped values are exact with `limit` as the offset, and the others with `threshold`: cancel the mean error.
    offset = limit + norm.output_moments.compute_positive_probability() * (threshold - limit)
    return Activation(clamped, Encoding(encoding.scale * norm.gain, offset), norm.output_moments.rectify())


def _add_masked_convolution(
    graph: GraphBuilder,
    state: Arrays,
    prefix: str,
    source: Activation,
    scale: Floats,
    layout: FrameLayout,
    dilation: int,
) -> str:
    """Add a convolution times its context-aware mask. The result's codes have `scale` [32] and offset 128."""
    op = graph.add_node
    weight = state[f"{prefix}.linear_local.weight"].astype(np.float64)
    variance = (weight**2 * source.moments.std[:, None] ** 2).sum(axis=(1, 2))
    moments = Moments((weight * source.moments.mean[:, None]).sum(axis=(1, 2)), np.sqrt(variance))
    encoding = choose_signed_encoding(moments, UNMASKED_RANGE_STDS)
    layer = Convolution(weight, np.zeros(len(weight)), moments)
    codes = add_convolution(graph, source, layer, encoding, pads=[dilation, dilation], dilations=[dilation])

    # The mask is constant within a segment, so it is computed once for each segment, in float32.
    mask = op("MatMul", layout.context_weights, op("Squeeze", op("Cast", source.name, to=TensorProto.FLOAT), [0]))
    for name, input_scale, activation in (("linear1", source.encoding.scale, "Relu"), ("linear2", 1.0, "Sigmoid")):
        matrix = (state[f"{prefix}.{name}.weight"][:, :, 0] * input_scale).T.astype(np.float32)
        mask = op(
            "FusedGemm", mask, matrix, state[f"{prefix}.{name}.bias"], domain=CONTRIB_DOMAIN, activation=activation
        )
    mask = op("Gather", op("Mul", mask, (encoding.scale / scale).astype(np.float32)), layout.segment_indices)
    masked = op("Mul", op("DequantizeLinear", codes, UNIT_SCALE, MIDDLE_CODE), mask)
    return op("QuantizeLinear", masked, UNIT_SCALE, MIDDLE_CODE)
