"""Array type aliases, length normalization, and compact serialization."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Integers = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]
type Arrays = dict[str, NDArray[Any]]

FLOAT16_MIN_SIZE = 4096  # elements; rounding errors average out over a supervector


def length_normalize(rows: Floats) -> Floats:
    """Scale each vector along the last axis of `rows` to unit L2 norm."""
    scaled: Floats = rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-12)
    return scaled


def pack_arrays(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """Serialize `arrays` as safetensors: uint8 unchanged, float16 from `FLOAT16_MIN_SIZE` elements, else float32."""
    return safetensors.numpy.save(
        {
            name: _convert_numbers(array, np.float16 if array.size >= FLOAT16_MIN_SIZE else np.float32)
            for name, array in arrays.items()
        }
    )


def unpack_arrays(packed: bytes) -> Arrays:
    """Deserialize the output of `pack_arrays` to float32 and uint8 arrays."""
    return {name: _convert_numbers(array, np.float32) for name, array in safetensors.numpy.load(packed).items()}


def _convert_numbers(array: NDArray[Any], dtype: type[np.floating[Any]]) -> NDArray[Any]:
    return array if array.dtype == np.uint8 else np.ascontiguousarray(array, dtype)


def view_arrays(packed: bytes) -> Arrays:
    """Return read-only views of the output of `pack_arrays`, in the stored types."""
    data_offset = 8 + int.from_bytes(packed[:8], "little")
    return {
        name: np.ndarray(shape, dtype, packed, data_offset + offset)
        for name, shape, dtype, offset in _parse_header(packed[8:data_offset])
    }


@lru_cache(maxsize=16)  # all models of a bundle have the same header
def _parse_header(header: bytes) -> list[tuple[str, list[int], np.dtype[Any], int]]:
    """Return the name, shape, type and offset of each array in the safetensors `header`."""
    dtypes = {"F16": "<f2", "F32": "<f4", "U8": "u1"}
    return [
        (name, entry["shape"], np.dtype(dtypes[entry["dtype"]]), entry["data_offsets"][0])
        for name, entry in json.loads(header).items()
    ]
