"""The local cache: downloaded weights, graphs built from them, and the results of hash checks. It can be deleted."""

import contextlib
import hashlib
import os
from pathlib import Path

import platformdirs

CACHE_VARIABLE = "EIGENVOX_CACHE_DIR"


def get_cache_directory() -> Path:
    """Return EIGENVOX_CACHE_DIR, or else the user's cache directory."""
    return Path(os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_dir("eigenvox"))


def compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def has_sha256(path: Path, sha256: str) -> bool:
    """Check the hash of `path`. A gigabyte takes seconds, so a match is cached until its size or mtime changes."""
    status = path.stat()
    cache_key = f"{path.resolve()} {status.st_size} {status.st_mtime_ns} {sha256}"
    stamp_path = get_cache_directory() / "verified" / hashlib.sha256(os.fsencode(cache_key)).hexdigest()[:24]
    if stamp_path.exists():
        return True
    if compute_sha256(path) != sha256:
        return False
    with contextlib.suppress(OSError):  # a read-only cache only costs time
        stamp_path.parent.mkdir(parents=True, exist_ok=True)
        stamp_path.touch()
    return True
