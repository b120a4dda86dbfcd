"""Stream limits, key scopes, retention and shutdown, through a real server with small limits."""

import re
import sqlite3
from contextlib import ExitStack, closing

import numpy as np
import pytest
from websockets.exceptions import InvalidStatus

from eigenvox.app.scopes import Scope
from eigenvox.app.store.database import Database
from eigenvox.app.store.keys import ApiKeyRepository
from eigenvox.app.streaming.capacity import MIN_OPEN_STREAMS
from eigenvox.app.streaming.results import CallResult
from tests.support.api import wait_until
from tests.support.server import Server
from tests.support.stores import TEST_ACTOR
from tests.support.streams import (
    STOP_FRAME,
    connect_stream,
    encode_pcm16,
    send_and_collect,
    send_audio,
    stream_samples,
)
from tests.support.voices import SAMPLE_RATE, synthesize_speech

ANN_SAMPLES = synthesize_speech("ann", 8, 9)
PCM_OPTIONS = {"encoding": "pcm16", "sample_rate": SAMPLE_RATE}


def read_stored_voiceprints(server):
    with closing(sqlite3.connect(server.data_dir / "eigenvox.db")) as connection:
        return [content for (content,) in connection.execute("SELECT voiceprint FROM calls WHERE voiceprint NOT NULL")]


def is_on_disk(server, content):
    suffix = content[-64:]
    return any(suffix in file.read_bytes() for file in server.data_dir.glob("eigenvox.db*"))


def test_limits_scopes_expiry_and_shutdown(tmp_path, speaker_bundle):
    limits = {"MAX_STREAMS": 1, "STREAM_IDLE_SECONDS": 2, "MAX_STREAM_MINUTES": 0.2, "KEEP_CALLS_SECONDS": 2}
    env = {f"EIGENVOX_{name}": value for name, value in limits.items()}
    with Server(tmp_path, "--speaker-bundle", speaker_bundle, env=env) as server:
        with pytest.raises(InvalidStatus, match="403"), connect_stream(server, "/v1/stream/twilio"):
            pass
        with Database.open(tmp_path / "eigenvox.db") as database:
            enroll_headers = {
                "Authorization": f"Bearer {ApiKeyRepository(database).create_key('desk', [Scope.ENROLL], TEST_ACTOR)}"
            }
        assert (
            stream_samples(server, ANN_SAMPLES, headers=enroll_headers, speaker_id="ann")[-1]["error"]["code"]
            == "forbidden"
        )
        time_limited = stream_samples(server, np.tile(ANN_SAMPLES, 2), headers=enroll_headers, max_seconds=100)[-1]
        assert (time_limited["ended"], time_limited["audio_seconds"]) == ("time_limit", 12)

        with connect_stream(server, **PCM_OPTIONS, call_id="idle") as socket:
            send_audio(socket, ANN_SAMPLES)
            with connect_stream(server, **PCM_OPTIONS) as excess_socket:
                send_and_collect(excess_socket)
            assert (excess_socket.close_code, excess_socket.close_reason) == (1013, "overloaded")
            assert send_and_collect(socket)[-1]["ended"] == "idle"
        voiceprints = read_stored_voiceprints(server)
        assert is_on_disk(server, voiceprints[-1])
        wait_until(lambda: not any(is_on_disk(server, content) for content in voiceprints))
        assert server.client.get("/v1/calls/idle").status_code == 404

        with connect_stream(server, **PCM_OPTIONS, call_id="cut-off") as socket:
            send_audio(socket, ANN_SAMPLES)
            server.stop()
            send_and_collect(socket)
        assert socket.close_code == 1012
    with closing(sqlite3.connect(tmp_path / "eigenvox.db")) as connection:
        ((result,),) = connection.execute("SELECT result FROM calls WHERE voiceprint NOT NULL")
    assert (CallResult.model_validate_json(result).ended, '"level": "error"' in server.output) == ("shutdown", False)


def test_streams_beyond_the_measured_capacity_are_refused(tmp_path, speaker_bundle):
    env = {"EIGENVOX_THREADS": 1, "EIGENVOX_STREAM_CAPACITY_SCALE": 1e-6}
    with Server(tmp_path, "--speaker-bundle", speaker_bundle, env=env) as server, ExitStack() as stack:

        def open_stream(content, **options):
            socket = stack.enter_context(connect_stream(server, **PCM_OPTIONS, **options))
            socket.send(content)
            return socket

        live_sockets = [open_stream(bytes(320)) for _ in range(2)]
        wait_until(lambda: {socket.close_code for socket in live_sockets} == {None, 1013})
        recording = encode_pcm16(np.zeros(30 * SAMPLE_RATE))
        recording_sockets = [open_stream(recording) for _ in range(MIN_OPEN_STREAMS - 1)]
        wait_until(lambda: f'{{lane="stream"}} {MIN_OPEN_STREAMS}.0' in server.client.get("/metrics").text)

        with connect_stream(server, **PCM_OPTIONS, speaker_id="ann", call_id="refused") as excess_socket:
            send_and_collect(excess_socket)
        assert (excess_socket.close_code, excess_socket.close_reason) == (1013, "overloaded")
        assert server.client.get("/v1/calls/refused").json()["error"]["code"] == "overloaded"
        send_and_collect(open_stream('{"call_id": "refused-later"}'))
        assert server.client.get("/v1/calls/refused-later").json()["error"]["code"] == "overloaded"
        assert server.client.get("/readyz").is_success
        assert float(re.search(r"^eigenvox_stream_load (.+)", server.client.get("/metrics").text, re.M)[1]) > 1

        finals = [send_and_collect(socket, STOP_FRAME)[-1] for socket in live_sockets + recording_sockets]
        assert sorted(final["ended"] for final in finals) == ["error", *["stopped"] * MIN_OPEN_STREAMS]
        assert "\neigenvox_stream_load 0.0\n" in server.client.get("/metrics").text
        assert stream_samples(server, ANN_SAMPLES)[-1]["ended"] == "stopped"
