"""The model hubs that weights are downloaded from."""

import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol
from urllib.parse import quote

from eigenvox.engine.errors import WeightsUnavailableError

MODELSCOPE_URL_VARIABLE = "EIGENVOX_MODELSCOPE_URL"
DEFAULT_MODELSCOPE_URL = "https://modelscope.cn"
TIMEOUT_VARIABLE = "EIGENVOX_DOWNLOAD_TIMEOUT_SECONDS"
DEFAULT_TIMEOUT_SECONDS = 5.0


@dataclass(frozen=True)
class DownloadRequest:
    url: str
    timeout_seconds: float  # for each response to begin, and between two parts of its body
    headers: dict[str, str] = field(default_factory=dict, repr=False)


class Hub(Protocol):
    name: str

    def get_url(self, repo: str, revision: str, file: str) -> str:
        """Return the file's address on the public hub, for a manual download."""

    def build_request(self, repo: str, revision: str, file: str) -> DownloadRequest:
        """Return the request for the file at the configured address, which may be a mirror."""

    def list_cached_files(self, repo: str, file: str) -> list[Path]:
        """Return every revision of the file that the hub's own client has cached on this machine."""


class HuggingFace(Hub):
    """Follows the official client's settings: HF_ENDPOINT, HF_TOKEN, HF_HUB_OFFLINE and HF_HUB_DOWNLOAD_TIMEOUT."""

    name = "Hugging Face"

    def get_url(self, repo: str, revision: str, file: str) -> str:
        return _format_url("https://huggingface.co", repo, revision, file)

    def build_request(self, repo: str, revision: str, file: str) -> DownloadRequest:
        from huggingface_hub import constants, get_token

        if constants.HF_HUB_OFFLINE:
            raise WeightsUnavailableError("HF_HUB_OFFLINE is set")
        url = _format_url(constants.ENDPOINT, repo, revision, file)
        token = None if constants.HF_HUB_DISABLE_IMPLICIT_TOKEN else get_token()
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return DownloadRequest(url, _read_timeout(TIMEOUT_VARIABLE, "HF_HUB_DOWNLOAD_TIMEOUT"), headers)

    def list_cached_files(self, repo: str, file: str) -> list[Path]:
        from huggingface_hub import constants

        return list(Path(constants.HF_HUB_CACHE, f"models--{repo.replace('/', '--')}").glob(f"snapshots/*/{file}"))


class ModelScope(Hub):
    name = "ModelScope"

    def get_url(self, repo: str, revision: str, file: str) -> str:
        return _format_url(f"{DEFAULT_MODELSCOPE_URL}/models", repo, revision, file)

    def build_request(self, repo: str, revision: str, file: str) -> DownloadRequest:
        base_url = (os.environ.get(MODELSCOPE_URL_VARIABLE) or DEFAULT_MODELSCOPE_URL).rstrip("/")
        return DownloadRequest(_format_url(f"{base_url}/models", repo, revision, file), _read_timeout(TIMEOUT_VARIABLE))

    def list_cached_files(self, repo: str, file: str) -> list[Path]:
        return []


def _format_url(base_url: str, repo: str, revision: str, file: str) -> str:
    return f"{base_url}/{repo}/resolve/{quote(revision, safe='')}/{file}"


def _read_timeout(*variables: str) -> float:
    """Return the value in seconds of the first of `variables` that is set."""
    variable = next(filter(os.environ.get, variables), None)
    if variable is None:
        return DEFAULT_TIMEOUT_SECONDS
    try:
        seconds = float(os.environ[variable])
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise WeightsUnavailableError(f"{variable} must be a positive number, not {os.environ[variable]!r}")
    return seconds
