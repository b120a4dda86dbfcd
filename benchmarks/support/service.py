"""Temporary stores, servers on loopback, and their resource usage."""

import argparse
import http.client
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from benchmarks.support.cli import DEFAULT_SPEAKER_STARTER, create_parser
from eigenvox.app.settings import Settings
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.runtime.weights import fetch_bundle_weights
from tests.support.server import KEY, Server
from tests.support.stores import create_temp_database


def create_service_parser(description: str | None) -> argparse.ArgumentParser:
    parser = create_parser(description)
    parser.add_argument("--bundle", default=DEFAULT_SPEAKER_STARTER, help="default: %(default)s")
    parser.add_argument("--postgres", metavar="URL", help="the server of a temporary database; default: SQLite")
    return parser


@contextmanager
def create_temp_store(speaker_bundle: str, postgres_url: str | None = None) -> Iterator[Settings]:
    """Yield the settings of an empty store. The bundle's weights are fetched first, because `Server` is offline."""
    fetch_bundle_weights(Bundle.load(speaker_bundle))
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory(prefix="eigenvox-")))
        url = stack.enter_context(create_temp_database(postgres_url)) if postgres_url else None
        yield Settings(data_dir=directory, database_url=url, speaker_bundle=speaker_bundle, language_bundle="none")


def start_server(store: Settings, worker_count: int = 1, language_bundle: str = "none", **env: object) -> Server:
    """Start `eigenvox serve` on `store`, with the environment variables `env`. Use the result in a `with` block."""
    if language_bundle != "none":
        fetch_bundle_weights(Bundle.load(language_bundle))
    bundles = ("--speaker-bundle", store.speaker_bundle, "--language-bundle", language_bundle)
    env = {"EIGENVOX_DATABASE_URL": store.database_url or "", "EIGENVOX_STREAM_CAPACITY_SCALE": 1, **env}
    return Server(store.data_dir, *bundles, "--workers", worker_count, env=env)


class HttpClient:
    """One keep-alive connection. It uses far less CPU than httpx, which matters when it shares the server's cores."""

    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=300)

    def send_request(self, method: str, path: str, body: bytes | None = None) -> tuple[http.client.HTTPResponse, bytes]:
        """Return the response and its body, whatever the status."""
        try:
            self._connection.request(method, path, body, {"Authorization": f"Bearer {KEY}"})
            response = self._connection.getresponse()
            return response, response.read()
        except (OSError, http.client.HTTPException) as error:
            self._connection.close()
            raise ConnectionError from error

    def post_audio(self, path: str, audio: bytes) -> dict[str, Any]:
        """Return the JSON response. Raises `RuntimeError` unless the status is 2xx."""
        response, body = self.send_request("POST", path, audio)
        if response.status >= 300:
            raise RuntimeError(f"POST {path} returned {response.status}: {body.decode()}")
        return json.loads(body)


def get_cpu_seconds(server: Server) -> dict[int, float]:
    """Return the user and system CPU time of each process of `server`, by process id."""
    return {process.pid: sum(process.cpu_times()[:2]) for process in _list_processes(server)}


def get_memory_mb(server: Server) -> float:
    """Return the resident memory of all processes of `server`."""
    return sum(process.memory_info().rss for process in _list_processes(server)) / 1e6


def _list_processes(server: Server) -> list[psutil.Process]:
    parent = psutil.Process(server.process.pid)
    return [parent, *parent.children(recursive=True)]
