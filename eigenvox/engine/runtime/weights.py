"""Finds and downloads pretrained weights, which a recipe names and a bundle does not contain.

Only `fetch_weights`, `fetch_bundle_weights` and `resolve_sha256` use the network.
"""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from eigenvox.engine.errors import WeightsUnavailableError
from eigenvox.engine.options import Options
from eigenvox.engine.runtime.cache import compute_sha256, get_cache_directory, has_sha256
from eigenvox.engine.runtime.hubs import Hub, HuggingFace, ModelScope

if TYPE_CHECKING:
    from eigenvox.engine.bundle import Bundle

DIRECTORY_VARIABLE = "EIGENVOX_WEIGHTS_DIR"
REPO_PATTERN = r"^\w[\w.-]*/\w[\w.-]*$"
FILE_PATTERN = r"^\w[\w.-]*(/\w[\w.-]*)*$"
SHA256_PATTERN = r"^[0-9a-f]{64}$"
REQUIRED_KEYS = ("repo", "file", "sha256")


class Weights(Options):
    """One file of a repository on a model hub."""

    repo: str = Field(pattern=REPO_PATTERN)
    file: str = Field("model.safetensors", pattern=FILE_PATTERN)
    sha256: str = Field(pattern=SHA256_PATTERN)
    # A commit or tag. It is not serialized when unset, because recipes are hashed into fingerprints.
    revision: str | None = Field(None, pattern=FILE_PATTERN, exclude_if=lambda revision: revision is None)


CAMPPLUS = Weights(
    repo="iic/speech_campplus_sv_zh_en_16k-common_advanced",
    file="campplus_cn_en_common.pt",
    sha256="92f29b94e6948786a26778c9e302525d185bb08c8b9f5252ed98776902840199",
)

# The hub and revision of each file that a starter uses, by (repo, sha256).
PINNED_SOURCES: dict[tuple[str, str], tuple[Hub, str]] = {
    (CAMPPLUS.repo, CAMPPLUS.sha256): (ModelScope(), "v1.0.0"),
    ("openai/whisper-base", "07cadb9f25677c8d50df603e66a98fbd842cce45047139baeb16e6219a1e807b"): (
        HuggingFace(),
        "e37978b90ca9030d5170a5c07aadb050351a65bb",
    ),
    ("openai/whisper-small", "1d7734884874f1a1513ed9aa760a4f8e97aaa02fd6d93a3a85d27b2ae9ca596b"): (
        HuggingFace(),
        "973afd24965f72e36ca33b3055d56a652f456b4d",
    ),
}

type ProgressCallback = Callable[[Weights, int, int], None]  # receives the bytes written and the total (0 if unknown)


def get_source(weights: Weights) -> tuple[Hub, str]:
    """Return the hub and the revision that `weights` are downloaded from."""
    hub, revision = PINNED_SOURCES.get((weights.repo, weights.sha256), (HuggingFace(), "main"))
    return hub, weights.revision or revision


def find_local_weights(weights: Weights) -> Path:
    """Return the path of a local file with the hash of `weights`, or raise `WeightsUnavailableError`."""
    if path := _find_verified_file(weights):
        return path
    if path := next(_iter_local_files(weights), None):
        cause = f"{path} is not the file that the bundle was trained with (SHA-256 {weights.sha256})."
    else:
        cause = f"The weights of {weights.repo} are not on this machine."
    raise WeightsUnavailableError(f"{cause} {_format_download_hint(weights)}")


def fetch_weights(weights: Weights, progress: ProgressCallback | None = None) -> Path:
    """Return the local file, downloading it if missing or damaged. A file in EIGENVOX_WEIGHTS_DIR is never replaced."""
    if not _find_verified_file(weights) and not (_get_user_directory() and any(_iter_local_files(weights))):
        _download(weights, progress)
    return find_local_weights(weights)


def fetch_bundle_weights(bundle: Bundle, progress: ProgressCallback | None = None) -> list[Path]:
    """Download all weights that the recipe of `bundle` names, and return their paths."""
    return [fetch_weights(weights, progress) for weights in list_required_weights(bundle.header.recipe)]


def resolve_sha256(repo: str, file: str, revision: str | None = None) -> Weights:
    """Supply the hash that a recipe omits: that of the file in EIGENVOX_WEIGHTS_DIR, or else of the hub's file.

    Without a `revision`, the newest cached copy is used in preference to a download.
    """
    unpinned = Weights.model_construct(repo=repo, file=file, sha256="", revision=revision)
    path = next(_iter_local_files(unpinned), None) if _get_user_directory() or not revision else None
    return Weights(repo=repo, file=file, sha256=compute_sha256(path or _download(unpinned, None)), revision=revision)


def list_required_weights(recipe: dict[str, Any]) -> list[Weights]:
    """Return the distinct weights that the serialized `recipe` names, at any depth."""
    return list(dict.fromkeys(_iter_weights(recipe)))


def _iter_weights(value: Any) -> Iterator[Weights]:
    if isinstance(value, dict) and all(value.get(key) for key in REQUIRED_KEYS):
        yield Weights(**{key: value.get(key) for key in Weights.model_fields})
    elif isinstance(value, dict | list | tuple):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _iter_weights(child)


def _get_user_directory() -> Path | None:
    directory = os.environ.get(DIRECTORY_VARIABLE)
    return Path(directory).expanduser() if directory else None


def _get_download_path(weights: Weights, sha256: str) -> Path:
    if directory := _get_user_directory():
        return directory / weights.repo / weights.file
    return get_cache_directory() / "weights" / weights.repo / sha256[:16] / weights.file


def _iter_local_files(weights: Weights) -> Iterator[Path]:
    """Yield unverified candidates: the first match in EIGENVOX_WEIGHTS_DIR if it is set, or else the cached files."""
    if directory := _get_user_directory():
        paths = [directory / parent / weights.file for parent in (weights.repo, weights.repo.partition("/")[2], "")]
        yield from [path for path in paths if path.is_file()][:1]
        return
    yield from _sort_newest_first([*(get_cache_directory() / "weights" / weights.repo).glob(f"*/{weights.file}")])
    yield from _sort_newest_first(get_source(weights)[0].list_cached_files(weights.repo, weights.file))


def _sort_newest_first(paths: list[Path]) -> list[Path]:
    return sorted(filter(Path.is_file, paths), key=lambda path: path.stat().st_mtime, reverse=True)


def _find_verified_file(weights: Weights) -> Path | None:
    return next((path for path in _iter_local_files(weights) if has_sha256(path, weights.sha256)), None)


def _download(weights: Weights, progress: ProgressCallback | None) -> Path:
    """Download to a temporary file, check its hash, and rename it. Concurrent processes share one download."""
    from filelock import FileLock

    from eigenvox.engine.runtime.download import download_file

    def report_progress(written_bytes: int, total_bytes: int) -> None:
        if progress:
            progress(weights, written_bytes, total_bytes)

    hub, revision = get_source(weights)
    temp_path = Path(f"{_get_download_path(weights, weights.sha256)}.incomplete")
    try:
        request = hub.build_request(weights.repo, revision, weights.file)
        temp_path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(temp_path.with_suffix(".lock")):
            if weights.sha256 and (path := _find_verified_file(weights)):
                return path
            try:
                with temp_path.open("wb") as output:
                    download_file(request, output, report_progress)
                    output.flush()
                    os.fsync(output.fileno())
                sha256 = compute_sha256(temp_path)
                if weights.sha256 and sha256 != weights.sha256:
                    raise WeightsUnavailableError(f"the file has SHA-256 {sha256}, expected {weights.sha256}")
                path = _get_download_path(weights, sha256)
                path.parent.mkdir(parents=True, exist_ok=True)
                return temp_path.replace(path)
            finally:
                temp_path.unlink(missing_ok=True)
    except (WeightsUnavailableError, OSError) as error:
        raise WeightsUnavailableError(
            f"{weights.repo} could not be downloaded from {hub.name}: {str(error).rstrip('. ')}. "
            f"{_format_download_hint(weights)}"
        ) from error


def _format_download_hint(weights: Weights) -> str:
    hub, revision = get_source(weights)
    directory = _get_user_directory()
    destination = (directory or Path("DIRECTORY")) / weights.repo / weights.file
    return (
        f"Run `eigenvox models fetch` with the bundle's name where {hub.name} can be reached, "
        f"or save {hub.get_url(weights.repo, revision, weights.file)} as {destination}"
        f"{'' if directory else f' and set {DIRECTORY_VARIABLE}=DIRECTORY'}."
    )
