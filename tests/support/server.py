"""A real `eigenvox serve` on loopback, for tests and benchmarks."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

KEY = "key-for-tests"
UNREACHABLE_URL = "http://127.0.0.1:0"  # no server can listen on port 0
# The scale keeps the admission of streams independent of the machine's load.
SERVER_ENV = {"EIGENVOX_LANGUAGE_BUNDLE": "none", "EIGENVOX_STREAM_CAPACITY_SCALE": 10**6}


def run_eigenvox(*arguments, env=None):
    """Run the `eigenvox` command to completion."""
    return subprocess.run(
        _build_command(arguments), env=_build_environment(env), capture_output=True, text=True, check=False
    )


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    """`with Server(data_dir, "--speaker-bundle", path) as server: server.client.get("/v1/models")`

    It downloads nothing. `key=None` leaves the service to create its first key. `launcher` is a command prefix.
    """

    def __init__(self, data_dir, *arguments, env=None, key=KEY, port=None, stdout=None, launcher=()):
        self.data_dir, self.key, self.port = Path(data_dir), key, port or find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        self._log = tempfile.NamedTemporaryFile(suffix=".log", delete=False)  # noqa: SIM115
        self.process = subprocess.Popen(
            [*launcher, *_build_command(["serve", "--port", self.port, "--data-dir", data_dir, *arguments])],
            env=_build_environment({"EIGENVOX_API_KEY": key or "", **SERVER_ENV, **(env or {})}),
            stdout=stdout or self._log,
            stderr=self._log,
        )

    def __enter__(self):
        try:
            return self.wait_until_ready()
        except BaseException:
            self.stop()
            raise

    def __exit__(self, *_):
        self.stop()

    @property
    def output(self):
        """Everything printed and logged so far."""
        return self._output if self._log.closed else Path(self._log.name).read_text(encoding="utf-8")

    def wait_until_ready(self, timeout_seconds=120):
        deadline = time.monotonic() + timeout_seconds
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                if self.client.get("/readyz").is_success:
                    self.key = self.key or (self.data_dir / "api-key").read_text()
                    self.client.headers["Authorization"] = f"Bearer {self.key}"
                    return self
            except httpx.TransportError:
                pass
            time.sleep(0.05)
        raise RuntimeError(f"The server did not become ready:\n{self.output}")

    def stop(self, kill=False):
        self.process.kill() if kill else self.process.terminate()
        try:
            self.process.wait(40)
        finally:
            self.process.kill()
            self.client.close()
            if not self._log.closed:
                self._output = self.output
                self._log.close()
                Path(self._log.name).unlink()


def _build_command(arguments):
    return [sys.executable, "-m", "eigenvox", *map(str, arguments)]


def _build_environment(overrides):
    """Inherit the weights and cache directories, but not the developer's store, keys or ModelScope URL."""
    inherited_names = ("EIGENVOX_WEIGHTS_DIR", "EIGENVOX_CACHE_DIR")
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith("EIGENVOX_") or name in inherited_names
    }
    offline = {"HF_HUB_OFFLINE": "1", "EIGENVOX_MODELSCOPE_URL": UNREACHABLE_URL}
    return inherited | offline | {name: str(value) for name, value in (overrides or {}).items()}
