"""The bundle file: safetensors arrays under a JSON header.

Arrays named `extractor.*` and the recipe's `extractor` section determine voiceprints. The rest is the back end.
"""

import hashlib
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import BaseModel

from eigenvox.engine.arrays import Arrays
from eigenvox.engine.bundle.header import FORMAT, Header, Measurement, ModelCard, Task
from eigenvox.engine.errors import BundleError
from eigenvox.engine.fingerprint import compute_fingerprint

__all__ = [
    "FORMAT",
    "STARTER_DIRECTORY",
    "SUFFIX",
    "Bundle",
    "Header",
    "Measurement",
    "ModelCard",
    "Task",
    "hash_speaker_id",
]

STARTER_DIRECTORY = Path(__file__).parents[2] / "starters"
SUFFIX = ".eigenvox"


@runtime_checkable
class ComponentRecipe(Protocol):
    """A recipe whose extractor is a list of components."""

    def compute_component_fingerprints(self, arrays: Arrays) -> dict[str, str]: ...


@dataclass(frozen=True, eq=False)
class Bundle:
    header: Header
    arrays: Arrays

    @classmethod
    def create(
        cls, recipe: BaseModel, arrays: Arrays, card: ModelCard, extractor_fingerprint: str | None = None
    ) -> Self:
        """Return a bundle of trained `arrays`. A new back end passes the existing `extractor_fingerprint`."""
        settings = recipe.model_dump(mode="json")
        components = recipe.compute_component_fingerprints(arrays) if isinstance(recipe, ComponentRecipe) else {}
        if not extractor_fingerprint and components:
            extractor_fingerprint = compute_fingerprint(components, {})
        elif not extractor_fingerprint:
            extractor_arrays = {name: array for name, array in arrays.items() if name.startswith("extractor.")}
            extractor_fingerprint = compute_fingerprint(settings["extractor"], extractor_arrays)
        header = Header(
            task=settings["task"],
            name=settings["name"],
            recipe=settings,
            card=card,
            extractor_fingerprint=extractor_fingerprint,
            component_fingerprints=components,
            fingerprint=compute_fingerprint(settings, arrays),
        )
        return cls(header, arrays)

    @classmethod
    def load(cls, name_or_path: str | Path) -> Self:
        """Read the starter of that name, or else the file at that path."""
        starters = {path.stem: path for path in STARTER_DIRECTORY.glob(f"*{SUFFIX}")}
        path = starters.get(str(name_or_path), Path(name_or_path))
        if not path.is_file():
            raise BundleError(f"{path} is neither a bundle file nor a starter ({', '.join(sorted(starters))}).")
        return cls.from_bytes(path.read_bytes(), str(path))

    @classmethod
    def from_bytes(cls, content: bytes, source: str = "The bundle") -> Self:
        """Verify `content`, and migrate it to the current format. `source` names it in error messages."""
        try:
            arrays = safetensors.numpy.load(content)
            header_json = arrays.pop("header").tobytes()
            fields = json.loads(header_json)
            if fields["format"] > FORMAT:
                raise BundleError(f"{source} has format {fields['format']}, from a newer eigenvox. Upgrade to open it.")
            header, checksum = Header.model_validate(fields), arrays.pop("checksum").tobytes()
        except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
            raise BundleError(f"{source} is not an eigenvox bundle, or is truncated. Copy it again.") from error
        if not _is_intact(header, header_json, checksum, arrays):
            raise BundleError(f"{source} is damaged: its contents do not match its checksum. Copy it again.")
        if header.format == 1:
            from eigenvox.engine.bundle.migration import (
                migrate_format_1,  # deferred: it imports the whole speaker engine
            )

            header, arrays = migrate_format_1(header, arrays)
        for array in arrays.values():
            array.flags.writeable = False
        return cls(header, arrays)

    def to_bytes(self) -> bytes:
        header_json = self.header.model_dump_json().encode()
        header, checksum = (
            np.frombuffer(header_json, np.uint8),
            np.frombuffer(_compute_checksum(header_json, self.arrays), np.uint8),
        )
        return safetensors.numpy.save({"header": header, "checksum": checksum, **self.arrays})

    def save(self, path: Path) -> None:
        """Write the bundle to `path` atomically."""
        with tempfile.TemporaryDirectory(dir=path.parent) as temp_directory:
            temp_path = Path(temp_directory, path.name)
            temp_path.write_bytes(self.to_bytes())
            temp_path.replace(path)

    def with_card(self, **changes: Any) -> Self:
        """Return a copy whose model card has the fields in `changes`. No fingerprint changes."""
        card = self.header.card.model_copy(update=changes)
        return type(self)(self.header.model_copy(update={"card": card}), self.arrays)

    def require_task(self, task: Task) -> None:
        """Raise `BundleError` unless the bundle is for `task`."""
        if self.header.task != task:
            raise BundleError(f"{self.header.name} is a {self.header.task} bundle, and a {task} bundle is needed here.")


def hash_speaker_id(speaker: str) -> str:
    """Return a hash of the id `speaker`, by which an evaluation detects training speakers. Bundles list no ids."""
    return hashlib.sha256(speaker.encode()).hexdigest()[:12]


def _compute_checksum(header_json: bytes, arrays: Arrays) -> bytes:
    return hashlib.sha256(header_json + compute_fingerprint({}, arrays).encode()).digest()


def _is_intact(header: Header, header_json: bytes, checksum: bytes, arrays: Arrays) -> bool:
    if header.format == 1:  # its checksum covers the header alone, and its fingerprint the arrays
        arrays_match = header.fingerprint == compute_fingerprint(header.recipe, arrays)
        return arrays_match and checksum == hashlib.sha256(header_json).digest()
    return checksum == _compute_checksum(header_json, arrays)
