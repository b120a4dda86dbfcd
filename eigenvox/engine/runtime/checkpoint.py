"""Reads a PyTorch state dictionary without PyTorch.

A checkpoint is a ZIP archive with a pickle, `data.pkl`, and one file of raw little-endian values for each storage.
A pickle can call arbitrary code, so there are two independent guards: the SHA-256 is checked on the very bytes that
are then parsed, and the unpickler resolves only the globals that a dictionary of tensors needs.
"""

import hashlib
import io
import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eigenvox.engine.arrays import Arrays
from eigenvox.engine.errors import WeightsUnavailableError


def read_checkpoint(path: Path, sha256: str) -> Arrays:
    """Return the tensors of the checkpoint at `path` by name, as read-only arrays.

    Raises `WeightsUnavailableError` if the file is unreadable, if its hexadecimal SHA-256 differs from `sha256`, or
    if it holds anything other than a dictionary of float32 and int64 tensors.
    """
    try:
        content = path.read_bytes()
    except OSError as error:
        raise WeightsUnavailableError(f"The checkpoint {path} cannot be read: {error.strerror}.") from error
    if (actual_sha256 := hashlib.sha256(content).hexdigest()) != sha256:
        raise WeightsUnavailableError(f"The checkpoint {path} has SHA-256 {actual_sha256}; expected {sha256}.")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            state = _TensorUnpickler(archive).load()
        if not isinstance(state, dict) or not all(isinstance(value, np.ndarray) for value in state.values()):
            raise pickle.UnpicklingError("it holds values that are not tensors")
    except Exception as error:  # a malformed pickle can raise any exception type
        raise WeightsUnavailableError(f"{path} is not a PyTorch state dictionary: {error}.") from error
    return dict(state)


def _rebuild_tensor(
    storage: NDArray[Any], offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_autograd_state: object
) -> NDArray[Any]:
    """`offset` and `strides` count elements. NumPy rejects a view that extends outside `storage`."""
    size = storage.itemsize
    return np.ndarray(shape, storage.dtype, storage, offset * size, [stride * size for stride in strides])


class _TensorUnpickler(pickle.Unpickler):
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._root = archive.namelist()[0].partition("/")[0]
        super().__init__(io.BytesIO(archive.read(f"{self._root}/data.pkl")))

    def find_class(self, module: str, name: str) -> Any:
        # A pickle's BUILD opcode can modify the object that it is given, so each is immutable or new.
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda *arguments: _rebuild_tensor(*arguments)
            case "torch", "FloatStorage":
                return "<f4"
            case "torch", "LongStorage":
                return "<i8"
        raise pickle.UnpicklingError(f"the global {module}.{name} is not allowed")

    def persistent_load(self, pid: Any) -> NDArray[Any]:
        _kind, dtype, key, _device, element_count = pid
        return np.frombuffer(self._archive.read(f"{self._root}/data/{key}"), dtype, element_count)
