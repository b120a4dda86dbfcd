"""A multilayer perceptron with ReLUs, as an int8 ONNX Runtime session."""

import hashlib
from collections.abc import Sequence
from typing import Any

from eigenvox.engine.arrays import Floats
from eigenvox.engine.bundle.parameters import QuantizedArray
from eigenvox.engine.runtime.session import open_cached_session


def open_mlp_session(layers: Sequence[tuple[QuantizedArray, Floats]]) -> Any:
    """Return a session from the input `frames` to the last output. `layers` are (weight [out, in], bias) pairs."""

    def build_model() -> bytes:
        from eigenvox.engine.runtime.graph import GraphBuilder

        graph, hidden = GraphBuilder(), "frames"
        for weight, bias in layers:
            hidden = graph.add_node("Relu", graph.add_quantized_linear(hidden, weight.dequantize(), bias))
        return graph.to_bytes("frames", {"hidden": hidden})

    content = b"".join(array.tobytes() for weight, bias in layers for array in (weight.codes, weight.scales, bias))
    return open_cached_session(f"perceptron-{hashlib.sha256(content).hexdigest()[:16]}", build_model)
