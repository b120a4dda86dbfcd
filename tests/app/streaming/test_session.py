"""The native stream protocol, interim results and early stopping, through a real server."""

import json
from itertools import pairwise

import numpy as np
import pytest

from tests.support.server import KEY
from tests.support.streams import (
    STOP_FRAME,
    connect_stream,
    encode_pcm16,
    encode_with_sndfile,
    get_denial,
    send_and_collect,
    split_into_frames,
    stream_samples,
    upload_audio,
)
from tests.support.voices import SAMPLE_RATE, synthesize_speech

ANN_SAMPLES = synthesize_speech("ann", 8, 9)


@pytest.mark.parametrize(
    ("encoding", "sample_rate", "seconds", "frame_bytes"),
    [("pcm16", 8000, 3, 7), ("pcm16", 16000, 6, 641), ("mulaw", 8000, 32, 10**6), ("alaw", 8000, 6, 160)],
)
def test_final_result_equals_the_upload_for_any_frame_size(server, encoding, sample_rate, seconds, frame_bytes):
    audio = encode_with_sndfile(synthesize_speech("ann", seconds, 9, "es", sample_rate), encoding)
    with connect_stream(
        server, encoding=encoding, sample_rate=sample_rate, speaker_id="ann", router="desk", early="false"
    ) as socket:
        *updates, final = send_and_collect(socket, *split_into_frames(audio, frame_bytes), STOP_FRAME)
    language = upload_audio(server, audio, encoding, sample_rate, "/v1/languages/identify", router="desk")
    upload_result = upload_audio(server, audio, encoding, sample_rate)
    assert (final["final"], final["ended"], final["audio_seconds"]) == (True, "stopped", seconds)
    assert final["speaker"] == upload_result | {
        name: pytest.approx(upload_result[name], abs=0.01) for name in ("llr", "probability")
    }
    assert final["language"]["route"] == language["route"]
    assert final["language"]["route_probability"] == pytest.approx(language["route_probability"], abs=0.002)
    assert updates
    assert not any(update["final"] for update in updates)
    assert (socket.close_code, socket.close_reason) == (1000, "stopped")


def test_long_recording_without_early_stopping_gets_few_interim_results(server):
    audio = encode_with_sndfile(np.tile(ANN_SAMPLES, 25), "mulaw")
    with connect_stream(server, encoding="mulaw", speaker_id="ann", early="false") as socket:
        *updates, final = send_and_collect(socket, *split_into_frames(audio, 100 * SAMPLE_RATE), STOP_FRAME)
    assert [update["audio_seconds"] for update in updates] == [100, 200]
    assert final["speaker"]["llr"] == pytest.approx(upload_audio(server, audio, "mulaw")["llr"], abs=0.01)


def test_interim_results_follow_speech_and_skip_silence(server):
    silence = np.zeros(10 * SAMPLE_RATE, np.float32)
    *updates, final = stream_samples(server, np.concatenate([silence, ANN_SAMPLES, silence]))
    assert all(10 < update["audio_seconds"] < 19.1 for update in updates)
    assert all(
        0.7 < current["speech_seconds"] - previous["speech_seconds"] < 1.5 for previous, current in pairwise(updates)
    )
    assert len(updates) >= 6
    assert (final["speaker"], final["language"]) == (None, None)


@pytest.mark.parametrize(("speaker", "decision"), [("ann", "accept"), ("bob", "reject")])
def test_stream_stops_early_when_the_stopping_rule_is_met(server, speaker, decision):
    *updates, final = stream_samples(server, synthesize_speech(speaker, 20, 9), speaker_id="ann", call_id="early")
    assert (final["ended"], final["speaker"]["decision"], final["speaker_id"]) == ("decided", decision, "ann")
    assert final["audio_seconds"] < 15
    assert all(update["speaker"]["decision"] != "accept" for update in updates)
    assert server.client.get("/v1/calls/early").json() == final
    events = server.client.get("/v1/audit", params={"speaker_id": "ann"}).json()["events"]
    (event,) = (event for event in events if event["request_id"] == final["stream_id"] and not event["interim"])
    assert (event["action"], event["outcome"], event["llr"]) == ("verify", decision, final["speaker"]["llr"])


@pytest.mark.parametrize(("seconds", "gain"), [(4, 1), (12, 0.02)], ids=["brief", "faint"])
def test_first_voice_does_not_stop_the_stream_with_reject(server, seconds, gain):
    *updates, final = stream_samples(server, gain * synthesize_speech("bob", seconds, 9), speaker_id="ann")
    assert updates[-1]["speaker"]["decision"] == "reject"
    assert (final["ended"], final["audio_seconds"]) == ("stopped", seconds)


def test_interim_accept_needs_a_higher_threshold_than_the_final_result(server):
    *updates, full_length_result = stream_samples(server, ANN_SAMPLES, speaker_id="ann", early="false")
    llrs = [update["speaker"]["llr"] for update in updates]
    threshold = max([*llrs, full_length_result["speaker"]["llr"]]) - 0.01
    just_below = full_length_result["speaker"]["llr"] - 0.01
    *updates, final = stream_samples(server, ANN_SAMPLES, speaker_id="ann", cost_false_accept=np.exp(threshold))
    assert final["ended"] == "stopped"
    assert {update["speaker"]["decision"] for update in updates} <= {"inconclusive", "reject"}
    assert all(update["speaker"]["llr"] < update["speaker"]["threshold"] for update in updates)
    final = stream_samples(server, ANN_SAMPLES, speaker_id="ann", early="false", cost_false_accept=np.exp(just_below))[
        -1
    ]
    assert final["speaker"]["decision"] == "accept"


def test_frequent_scores_rescore_every_update_without_stopping(server):
    options = {"speaker_id": "ann", "early": "false"}
    *default_updates, default_final = stream_samples(server, ANN_SAMPLES, **options)
    *updates, final = stream_samples(server, ANN_SAMPLES, frequent_scores="true", **options)
    default_llrs, llrs = ({update["speaker"]["llr"] for update in results} for results in (default_updates, updates))
    assert len(llrs) == len(updates) > len(default_llrs)
    assert updates[-1]["speaker"]["decision"] == "accept"
    assert final["ended"] == "stopped"
    assert final["speaker"]["llr"] == pytest.approx(default_final["speaker"]["llr"], abs=1e-3)


def test_tasks_and_key_can_be_in_the_first_frame(server):
    first_frame = {"key": KEY, "sample_rate": SAMPLE_RATE, "speaker_id": "ann", "router": "desk", "call_id": 4711}
    with connect_stream(server, headers={}) as socket:
        final = send_and_collect(
            socket, json.dumps(first_frame), encode_pcm16(synthesize_speech("ann", 20, 9, "es")), STOP_FRAME
        )[-1]
    assert (final["call_id"], final["ended"], final["language"]["route"]) == ("4711", "decided", "spanish")
    assert final["speaker"]["llr"] is not None


def test_time_limit_ends_a_call_without_speech(server):
    final = stream_samples(server, np.zeros(5 * SAMPLE_RATE), speaker_id="ann", router="desk", max_seconds=2)[-1]
    assert (final["ended"], final["audio_seconds"], final["language"]["route"]) == ("time_limit", 2, "desk")
    assert (final["speaker"]["decision"], final["speaker"]["reason"]) == ("inconclusive", "not_enough_speech")


@pytest.mark.parametrize(
    ("query", "frames", "code"),
    [
        ({"speaker_id": "nobody"}, [], "speaker_not_found"),
        ({"router": "absent"}, [], "unknown_router"),
        ({"candidates": "en,klingon"}, [], "unknown_language"),
        ({"speaker_id": "a/b"}, [], "invalid_request"),
        ({"encoding": "mp3"}, [], "invalid_request"),
        ({"prior": "nan"}, [], "invalid_request"),
        ({}, [b"\0\0"], "sample_rate_needed"),
        ({"sample_rate": 0}, [b"\0\0"], "bad_sample_rate"),
        ({}, ['{"sample_rate": 1e9}'], "audio_too_high_rate"),
        ({}, ['{"candidates": ["\\ud800"]}'], "unknown_language"),
        ({}, ['{"broken'], "malformed_frame"),
        ({}, ["[" * 50_000], "malformed_frame"),
        ({}, ["neither JSON nor followed by audio"], "malformed_frame"),
        ({"encoding": "alaw"}, [b"\0", '{"speaker_id": "ann"}'], "malformed_frame"),
        ({}, ['{"sampleRate": 8000, "mixType": "mixed"}'], "mixed_parties"),
        ({}, ["MEDIA_START connection_id:1 format:opus"], "bad_encoding"),
    ],
)
def test_invalid_stream_is_closed_and_its_error_replaces_the_earlier_result(server, query, frames, code):
    assert stream_samples(server, ANN_SAMPLES[:800], call_id="reused")[-1]["error"] is None
    with connect_stream(server, call_id="reused", **query) as socket:
        send_and_collect(socket, *frames)
    assert (socket.close_code, socket.close_reason) == (1008, code)
    stored = server.client.get("/v1/calls/reused").json()
    assert (stored["final"], stored["error"]["code"], stored["speaker"]) == (True, code, None)


def test_unauthenticated_stream_is_rejected_and_not_stored(server):
    assert get_denial(server, headers={"Authorization": "Bearer wrong"}) == (401, "unauthorized")
    assert get_denial(server, headers={"Authorization": "Basic ???="}) == (401, "unauthorized")
    assert get_denial(server, headers={}, key=KEY) == (422, "key_in_url")
    for frame in (b"\0\0", '{"key": "wrong"}', '{"key": 1}', STOP_FRAME, "text"):
        with connect_stream(server, headers={}, call_id="unauthenticated", speaker_id="ann") as socket:
            (final,) = send_and_collect(socket, frame)
        assert (socket.close_code, final["error"]["code"]) == (1008, "unauthorized")
    assert server.client.get("/v1/calls/unauthenticated").status_code == 404
