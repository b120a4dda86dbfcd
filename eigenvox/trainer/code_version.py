"""Identifies the code that computes a cached result.

A training step can reach any function of the engine or the trainer, through imports or through its arguments. The cache
key therefore covers the source and the weight files of both packages, and the version of every library they import.
"""

import hashlib
import re
import sys
from functools import cache
from importlib import metadata
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parents[1]
HASHED_SUFFIXES = (".py", ".safetensors")  # the weights of the VAD and of diarization ship in the package
IMPORT_STATEMENT = re.compile(rb"^ *(?:import (\w+)|from (\w+)[\w.]* import )", re.MULTILINE)


def _scan_source() -> tuple[str, frozenset[str]]:
    """Return the SHA-256 of the source and weight files, and the third-party modules imported, lazily or not."""
    sha256, modules = hashlib.sha256(), set[str]()
    paths = (path for name in ("engine", "trainer") for path in (PACKAGE_DIRECTORY / name).rglob("*"))
    for path in sorted(path for path in paths if path.suffix in HASHED_SUFFIXES):
        source = path.read_bytes()
        sha256.update(f"{path.relative_to(PACKAGE_DIRECTORY).as_posix()}:{len(source)}:".encode() + source)
        if path.suffix == ".py":
            modules.update(b"".join(groups).decode() for groups in IMPORT_STATEMENT.findall(source))
    return sha256.hexdigest(), frozenset(modules - sys.stdlib_module_names - {"eigenvox"})


# Read on import, so that the hash describes the code that this process runs even if a file is edited later.
SOURCE_HASH, IMPORTED_LIBRARIES = _scan_source()


@cache
def get_library_versions() -> dict[str, str]:
    """Return the version of Python and of each of `IMPORTED_LIBRARIES` that is installed."""
    versions = {"python": f"{sys.version_info.major}.{sys.version_info.minor}"}
    for name in IMPORTED_LIBRARIES:
        if distribution := next(iter(metadata.distributions(name=name)), None):
            versions[name] = distribution.version
    return versions
