"""A real server whose disk is full, whose worker dies, or that is stopped during a request."""

import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import psutil
import pytest

from tests.support.api import ANN_SECOND_WAV, ANN_WAV, BOB_WAV, get_error, wait_until
from tests.support.server import KEY, Server
from tests.support.streams import STOP_FRAME, connect_stream, encode_pcm16, send_and_collect
from tests.support.voices import SAMPLE_RATE, encode_wav, synthesize_speech

pytestmark = [pytest.mark.external, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux namespaces")]


def encode_repeated_speech(seconds):
    return encode_wav(np.tile(synthesize_speech("ann", 10), seconds // 10))


def get_queue_length(server, lane):
    lines = server.client.get("/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(f'eigenvox_queued{{lane="{lane}"}}'))


@contextmanager
def fill_disk(server, directory):
    """Leave no free space in `directory`, which is a mount point in the namespace of `server`."""
    with open(f"/proc/{server.process.pid}/root{directory}/filler", "wb", buffering=0) as file:  # noqa: PTH123
        with suppress(OSError):
            for _ in range(4096):
                file.write(bytes(16384))
        yield
        file.truncate(0)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("disks")


@pytest.fixture(scope="module")
def server(directory, speaker_bundle):
    """Two workers, in a private mount namespace where `store` and `temp` are file systems of 32 MB."""
    mounts = [f'mkdir -p "$0/{name}" && mount -t tmpfs -o size=32m none "$0/{name}"' for name in ("store", "temp")]
    launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", " && ".join([*mounts, 'exec "$@"']), directory]
    if subprocess.run([*launcher, "true"], check=False).returncode:
        pytest.skip("this user cannot create a mount namespace")
    options = ("--workers", 2, "--speaker-bundle", speaker_bundle)
    with Server(directory / "store", *options, env={"TMPDIR": directory / "temp"}, launcher=launcher) as server:
        server.client.post("/v1/speakers/ann/enrollments", content=ANN_WAV).raise_for_status()
        yield server


def test_full_temporary_directory_rejects_only_uploads_that_are_spooled(server, directory):
    audio = encode_repeated_speech(80)
    with fill_disk(server, directory / "temp"):
        for body in ({"content": audio}, {"files": {"audio": audio}}):
            assert get_error(server.client.post("/v1/identify", **body)) == (503, "storage_unavailable")
        assert get_error(server.client.get("/readyz")) == (503, "storage_unavailable")
        assert server.client.post("/v1/identify", content=ANN_WAV).status_code == 200
        for path in ("speakers", "speakers/ann", "models", "audit", "opt-outs"):  # each adds to the metrics files
            assert server.client.get(f"/v1/{path}").status_code == 200
    server.wait_until_ready()
    assert server.client.post("/v1/identify", content=audio).status_code == 200


def test_full_store_disk_gives_503_until_space_is_freed(server, directory):
    server.client.post("/v1/speakers/temporary/enrollments", content=BOB_WAV).raise_for_status()
    server.client.delete("/v1/speakers/temporary").raise_for_status()  # leaves no reusable space in the WAL
    with fill_disk(server, directory / "store"):
        assert get_error(server.client.get("/readyz"))[0] == 503
        response = server.client.post("/v1/speakers/bob/enrollments", content=BOB_WAV)
        assert get_error(response) == (503, "database_unavailable")
        assert get_error(server.client.get("/readyz")) == (503, "database_unavailable")
    server.wait_until_ready()
    assert server.client.post("/v1/speakers/bob/enrollments", content=BOB_WAV).status_code == 201


def test_full_store_disk_gives_no_decision_that_is_not_audited(server, directory):
    def verify():
        return server.client.post("/v1/speakers/ann/verify?end=2", content=ANN_SECOND_WAV)

    with connect_stream(server, sample_rate=SAMPLE_RATE, speaker_id="ann", call_id="full") as stream:
        wait_until(lambda: server.client.get("/v1/calls/full").is_success)
        server.client.post("/v1/speakers/temporary/enrollments", content=BOB_WAV).raise_for_status()
        server.client.delete("/v1/speakers/temporary").raise_for_status()  # leaves no reusable space in the WAL
        responses = [verify()]
        with fill_disk(server, directory / "store"):
            responses += [verify() for _ in range(3)]
            assert get_error(responses[-1]) == (503, "database_unavailable")
            assert get_error(server.client.post("/v1/identify", content=BOB_WAV)) == (503, "database_unavailable")
            *results, final = send_and_collect(stream, encode_pcm16(synthesize_speech("ann", 6, 9)), STOP_FRAME)
    assert (final["error"]["code"], final["speaker"]) == ("database_unavailable", None)
    assert all(result["speaker"]["decision"] == "inconclusive" for result in results)
    responses.append(verify().raise_for_status())
    events = server.client.get("/v1/audit?action=verify").json()["events"]
    answered_ids = [response.headers["x-request-id"] for response in responses if response.is_success]
    assert [event["request_id"] for event in reversed(events)] == answered_ids


def test_dead_worker_leaves_the_queue_gauge(server):
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        headers = f"Host: localhost\r\nAuthorization: Bearer {KEY}\r\nContent-Length: 9\r\n\r\n"
        connection.sendall(f"POST /v1/identify HTTP/1.1\r\n{headers}".encode())
        wait_until(lambda: get_queue_length(server, "upload") == 1)
        for worker in psutil.Process(server.process.pid).children():
            if connection.getsockname() in [entry.raddr for entry in worker.net_connections()]:
                worker.kill()
        server.wait_until_ready()
        wait_until(lambda: get_queue_length(server, "upload") == 0, timeout_seconds=60)


def test_request_that_outlasts_the_shutdown_timeout_gets_503(tmp_path, speaker_bundle):
    with (
        Server(tmp_path, "--speaker-bundle", speaker_bundle, env={"EIGENVOX_SHUTDOWN_SECONDS": 1}) as server,
        ThreadPoolExecutor(1) as pool,
    ):
        future = pool.submit(server.client.post, "/v1/identify", content=encode_repeated_speech(7200))
        wait_until(lambda: get_queue_length(server, "long") == 1)
        server.process.terminate()
        assert get_error(future.result()) == (503, "shutting_down")
        assert server.process.wait(30) == 0
        assert "Traceback" not in server.output
