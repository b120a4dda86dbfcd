"""Builds CAM++ as an 8-bit ONNX graph from its state dictionary."""

import numpy as np
from onnx import TensorProto

from eigenvox.engine.arrays import Arrays
from eigenvox.engine.extractors.campplus.dense_tdnn import add_dense_tdnn
from eigenvox.engine.extractors.campplus.layers import Activation, fold_batch_norm
from eigenvox.engine.extractors.campplus.resnet import add_resnet
from eigenvox.engine.runtime.graph import GraphBuilder


def build_graph(state: Arrays) -> bytes:
    """Return the model from `features` [frames, 80] to `embedding` [1, 192], for the state dictionary `state`."""
    graph = GraphBuilder()
    frames = add_dense_tdnn(graph, state, add_resnet(graph, state, "features"))
    return graph.to_bytes("features", {"embedding": _add_embedding(graph, state, frames)})


def _add_embedding(graph: GraphBuilder, state: Arrays, frames: Activation) -> str:
    """Add statistics pooling, with the unbiased standard deviation, and the final projection, in float32."""
    op = graph.add_node
    values = op("Cast", op("Squeeze", frames.name, [0]), to=TensorProto.FLOAT)
    mean = op("ReduceMean", values, axes=[0])
    deviations = op("Sub", values, mean)
    squares = op("ReduceSum", op("Mul", deviations, deviations), [0])
    degrees_of_freedom = op("Cast", op("Sub", op("Shape", values, end=1), [1]), to=TensorProto.FLOAT)
    statistics = op("Concat", mean, op("Sqrt", op("Div", squares, degrees_of_freedom)), axis=1)
    layer = fold_batch_norm(state, "xvector.dense.linear", "xvector.dense.nonlinear.batchnorm")
    weight = layer.weight[:, :, 0] * np.tile(frames.encoding.scale, 2)
    return op("Gemm", statistics, weight.T.astype(np.float32), layer.bias.astype(np.float32))
