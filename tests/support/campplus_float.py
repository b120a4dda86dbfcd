"""CAM++ as a float32 ONNX graph with one node for each operation of the published network.

It is the reference for the 8-bit graph where PyTorch is absent, and the baseline of the latency benchmark.
"""

import numpy as np

from eigenvox.engine.runtime.graph import GraphBuilder
from tests.support.campplus import DENSE_BLOCKS

SEGMENT_FRAMES = 100


def build_float_graph(state, training=False):
    """Return the model from `features` [frames, 80] to `embedding` [1, 192], for the state dictionary `state`.

    With `training`, each batch normalization uses the statistics of its input, and the outputs are those statistics.
    """
    graph, statistics = GraphBuilder(), {}
    op = graph.add_node

    def convolve(source, name, **attributes):
        bias = [state[f"{name}.bias"]] if f"{name}.bias" in state else []
        return op("Conv", source, state[f"{name}.weight"], *bias, **attributes)

    def normalize(source, name):
        mean, variance = state[f"{name}.running_mean"], state[f"{name}.running_var"]
        gain, bias = state.get(f"{name}.weight", np.ones_like(mean)), state.get(f"{name}.bias", np.zeros_like(mean))
        if training:
            channels = op("Reshape", source, [len(mean), -1])
            deviations = op("Sub", channels, op("ReduceMean", channels, axes=[1]))
            mean = op("ReduceMean", channels, axes=[1], keepdims=0)
            variance = op("ReduceMean", op("Mul", deviations, deviations), axes=[1], keepdims=0)
            statistics.update({f"{name}.running_mean": mean, f"{name}.running_var": variance})
        return op("BatchNormalization", source, gain, bias, mean, variance)

    def activate(source, name):
        return op("Relu", normalize(source, f"{name}.batchnorm"))

    def convolve_2d(source, prefix, index, stride=1):
        result = convolve(source, f"{prefix}.conv{index}", pads=[1] * 4, strides=[stride, 1])
        return normalize(result, f"{prefix}.bn{index}")

    hidden = op("Relu", convolve_2d(op("Unsqueeze", op("Transpose", "features"), [0, 1]), "head", 1))
    for name, stride in (("layer1.0", 2), ("layer1.1", 1), ("layer2.0", 2), ("layer2.1", 1)):
        prefix = f"head.{name}"
        residual = convolve_2d(op("Relu", convolve_2d(hidden, prefix, 1, stride)), prefix, 2)
        if stride > 1:
            hidden = normalize(convolve(hidden, f"{prefix}.shortcut.0", strides=[stride, 1]), f"{prefix}.shortcut.1")
        hidden = op("Relu", op("Add", residual, hidden))
    hidden = op("Reshape", op("Relu", convolve_2d(hidden, "head", 2, stride=2)), [1, 320, -1])
    hidden = activate(convolve(hidden, "xvector.tdnn.linear", pads=[2, 2], strides=[2]), "xvector.tdnn.nonlinear")

    frame_count = op("Shape", hidden, start=2)
    frame_indices = op("Range", [0], frame_count, [1])
    segment_indices = op("Div", frame_indices, [SEGMENT_FRAMES])
    for block, (layer_count, dilation) in enumerate(DENSE_BLOCKS, 1):
        for layer in range(1, layer_count + 1):
            prefix = f"xvector.block{block}.tdnnd{layer}"
            bottleneck = convolve(activate(hidden, f"{prefix}.nonlinear1"), f"{prefix}.linear1")
            bottleneck = activate(bottleneck, f"{prefix}.nonlinear2")
            local = convolve(bottleneck, f"{prefix}.cam_layer.linear_local", pads=[dilation] * 2, dilations=[dilation])
            segments = op(
                "AveragePool", bottleneck, kernel_shape=[SEGMENT_FRAMES], strides=[SEGMENT_FRAMES], ceil_mode=1
            )
            context = op("Add", op("ReduceMean", bottleneck, axes=[2]), segments)
            context = op("Relu", convolve(context, f"{prefix}.cam_layer.linear1"))
            mask = op("Sigmoid", convolve(context, f"{prefix}.cam_layer.linear2"))
            hidden = op("Concat", hidden, op("Mul", local, op("Gather", mask, segment_indices, axis=2)), axis=1)
        hidden = convolve(activate(hidden, f"xvector.transit{block}.nonlinear"), f"xvector.transit{block}.linear")
    hidden = activate(hidden, "xvector.out_nonlinear")

    mean = op("ReduceMean", hidden, axes=[2])
    squares = op("ReduceSumSquare", op("Sub", hidden, mean), axes=[2])
    deviation = op("Sqrt", op("Div", squares, op("Cast", op("Sub", frame_count, [1]), to=1)))
    embedding = convolve(op("Concat", mean, deviation, axis=1), "xvector.dense.linear")
    embedding = op("Flatten", normalize(embedding, "xvector.dense.nonlinear.batchnorm"))
    return graph.to_bytes("features", statistics if training else {"embedding": embedding})
