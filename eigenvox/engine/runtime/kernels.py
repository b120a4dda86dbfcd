"""ONNX Runtime's SIMD kernels for array operations that NumPy runs several times more slowly."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eigenvox.engine.runtime.session import open_cached_session

_GRAPHS = {
    "multiply_int8": "(uint8[1, K] query, int8[K, N] matrix) => (int32[1, N] y) { y = MatMulInteger(query, matrix) }",
    "convert_float16": "(float16[N] values) => (float[N] y) { y = Cast<to = 1>(values) }",
}


def multiply_int8(query: NDArray[np.uint8], matrix: NDArray[np.int8]) -> NDArray[np.int32]:
    """Return `query` [K] @ `matrix` [K, N].

    `query` must be at most 127, because x86 without VNNI adds pairs of products in a saturating int16.
    """
    return np.asarray(_open_kernel("multiply_int8").run(None, {"query": query[None], "matrix": matrix})[0][0])


def convert_float16(values: NDArray[Any]) -> NDArray[Any]:
    """Return `values` as float32 if they are float16, and otherwise unchanged."""
    if values.dtype != np.float16:
        return values
    return np.reshape(_open_kernel("convert_float16").run(None, {"values": values.ravel()})[0], values.shape)


@cache
def _open_kernel(name: str) -> Any:
    def build() -> bytes:
        from onnx.parser import parse_model

        model: bytes = parse_model(
            f'<ir_version: 8, opset_import: ["": 17]> {name} {_GRAPHS[name]}'
        ).SerializeToString()
        return model

    return open_cached_session(name, build, can_saturate=False)
