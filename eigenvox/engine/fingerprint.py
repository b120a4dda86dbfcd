"""The hash that identifies a bundle, an extractor or a component. It is part of the format: never change it."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from eigenvox.engine.arrays import Arrays


def compute_fingerprint(settings: Mapping[str, Any], arrays: Arrays) -> str:
    """Return 16 hex digits that depend on the JSON `settings`, and on each array's name, type, shape and values."""
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()[:16]
