"""Trained parameters: frozen dataclasses of arrays that serialize to named arrays and back."""

import dataclasses
import types
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Annotated, Any, Self, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from eigenvox.engine.arrays import Arrays, Floats
from eigenvox.engine.errors import BundleError
from eigenvox.engine.options import Options


@dataclasses.dataclass(frozen=True)
class Key:
    """The name under which a bundle stores a field: `std: Annotated[Floats, Key("deviation")]`.

    A key is part of the bundle format. The field's own name is not, and may change.
    """

    name: str


@dataclasses.dataclass(frozen=True, eq=False)
class Parameters:
    """A field has a `Key`, and is an array, a number, other parameters, a tuple of one of those, or None.

    A field without a key holds recipe options. The bundle stores those in its recipe, so `from_arrays` takes them.
    Only fields are stored or sent to a worker. Whatever can be derived from them is a cached property.
    """

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def to_arrays(self, prefix: str) -> Arrays:
        """Return every array under the name `prefix.key`."""
        arrays: Arrays = {}
        stored_fields = _get_stored_fields(type(self))
        for name, value in self.__getstate__().items():
            if name in stored_fields:
                arrays |= _serialize(value, f"{prefix}.{stored_fields[name].key}")
            elif not isinstance(value, Options):
                raise TypeError(f"{type(self).__name__}.{name} needs a storage key: annotate it with Key(...).")
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], prefix: str, **overrides: Any) -> Self:
        """Read every field from the arrays under `prefix`, except the fields in `overrides`."""
        values = {
            name: _deserialize(field.type_hint, arrays, f"{prefix}.{field.key}")
            for name, field in _get_stored_fields(cls).items()
            if name not in overrides
        }
        return cls(**values, **overrides)


@dataclasses.dataclass(frozen=True, eq=False)
class QuantizedArray(Parameters):
    """A large array stored as int8, with one scale for each vector along its last axis."""

    codes: Annotated[NDArray[np.int8], Key("codes")]
    scales: Annotated[Floats, Key("scales")]

    @classmethod
    def from_values(cls, values: Floats) -> Self:
        """Quantize `values`, scaling each vector to its largest magnitude."""
        scales = (np.maximum(np.abs(values).max(axis=-1, keepdims=True), 1e-20) / 127).astype(np.float32)
        return cls(np.rint(values / scales).astype(np.int8), scales)

    @cached_property
    def values(self) -> Floats:
        return self.dequantize()

    def dequantize(self) -> Floats:
        """Return a new float array, which is not cached."""
        return np.asarray(self.codes * self.scales)


class _TrackedArrays(dict[str, NDArray[Any]]):
    """Records the names that are read by subscript."""

    def __init__(self, arrays: Arrays) -> None:
        super().__init__(arrays)
        self.unread_names = set(arrays)

    def __getitem__(self, name: str) -> NDArray[Any]:
        self.unread_names.discard(name)
        return super().__getitem__(name)


@contextmanager
def require_all_read(arrays: Arrays, bundle_name: str) -> Iterator[Arrays]:
    """Yield `arrays`, and raise `BundleError` if the block leaves one unread, as that would change scores silently."""
    tracked = _TrackedArrays(arrays)
    yield tracked
    if tracked.unread_names:
        raise BundleError(
            f"{bundle_name} has arrays that this eigenvox does not read: {', '.join(sorted(tracked.unread_names))}. "
            "Upgrade eigenvox to open it."
        )


@dataclasses.dataclass(frozen=True)
class _StoredField:
    key: str
    type_hint: Any


def _get_stored_fields(cls: type) -> dict[str, _StoredField]:
    """Return the fields of `cls` that have a `Key`, by field name."""
    return {
        name: _StoredField(marker.name, get_args(hint)[0])
        for name, hint in get_type_hints(cls, include_extras=True).items()
        if get_origin(hint) is Annotated
        for marker in hint.__metadata__
        if isinstance(marker, Key)
    }


def _serialize(value: Any, name: str) -> Arrays:
    if value is None:
        return {}
    if isinstance(value, Parameters):
        return value.to_arrays(name)
    if isinstance(value, tuple):
        items = (_serialize(item, f"{name}.{index}") for index, item in enumerate(value))
        return {key: array for item in items for key, array in item.items()}
    return {name: np.array(value, order="C", copy=None)}


def _deserialize(hint: Any, arrays: Mapping[str, NDArray[Any]], name: str) -> Any:
    def is_present(prefix: str) -> bool:
        return prefix in arrays or any(key.startswith(f"{prefix}.") for key in arrays)

    if types.NoneType in get_args(hint):
        return _deserialize(get_args(hint)[0], arrays, name) if is_present(name) else None
    if get_origin(hint) is tuple:
        items: list[Any] = []
        while is_present(f"{name}.{len(items)}"):
            items.append(_deserialize(get_args(hint)[0], arrays, f"{name}.{len(items)}"))
        return tuple(items)
    if isinstance(hint, type) and issubclass(hint, Parameters):
        return hint.from_arrays(arrays, name)
    if name not in arrays:
        raise BundleError(f"The bundle lacks {name}. Train it again with this version of eigenvox.")
    return hint(arrays[name]) if hint in (int, float) else arrays[name]
