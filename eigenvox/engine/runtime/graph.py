"""Builds an ONNX graph node by node. Each call returns the name of its output tensor."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from eigenvox.engine.arrays import Floats
from eigenvox.engine.bundle.parameters import QuantizedArray

CONTRIB_DOMAIN = "com.microsoft"  # the domain of ONNX Runtime's contrib operators

type Operand = str | NDArray[Any] | list[int]  # a tensor's name, or the values of a constant


class GraphBuilder:
    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._initializers: list[TensorProto] = []

    def add_node(self, op_type: str, *inputs: Operand, domain: str = "", **attributes: Any) -> str:
        """Add a node. Arrays and lists in `inputs` become initializers; an empty name omits an optional input."""
        output = f"{op_type}_{len(self._nodes)}"
        names = [operand if isinstance(operand, str) else self._add_initializer(operand) for operand in inputs]
        self._nodes.append(helper.make_node(op_type, names, [output], output, domain=domain, **attributes))
        return output

    def add_quantized_linear(self, rows: str, weight: Floats, bias: Floats | None = None) -> str:
        """Add `rows @ weight.T + bias` in 8 bits, with a scale for each output and a dynamic scale for `rows`."""
        quantized = QuantizedArray.from_values(weight)
        optional_inputs = () if bias is None else ("", bias)
        operands: tuple[Operand, ...] = rows, quantized.codes.T, quantized.scales.ravel(), *optional_inputs
        return self.add_node("DynamicQuantizeMatMul", *operands, domain=CONTRIB_DOMAIN)

    def to_bytes(self, input_name: str, outputs: Mapping[str, str], other_input_names: Sequence[str] = ()) -> bytes:
        """Serialize the model with the float input `input_name`. `outputs` maps output names to tensor names."""
        output_nodes = [helper.make_node("Identity", [tensor], [name]) for name, tensor in outputs.items()]
        input_values, output_values = (
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
            for names in ((input_name, *other_input_names), outputs)
        )
        graph = helper.make_graph(
            [*self._nodes, *output_nodes], "eigenvox", input_values, output_values, self._initializers
        )
        operator_sets = [helper.make_opsetid("", 17), helper.make_opsetid(CONTRIB_DOMAIN, 1)]
        model: bytes = helper.make_model(graph, opset_imports=operator_sets, ir_version=8).SerializeToString()
        return model

    def _add_initializer(self, values: NDArray[Any] | list[int]) -> str:
        name = f"constant_{len(self._initializers)}"
        array = np.array(values, np.int64) if isinstance(values, list) else values
        self._initializers.append(numpy_helper.from_array(array, name))
        return name
