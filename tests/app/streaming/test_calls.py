"""Access to calls by call id, on two replicas that share one database."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime

import numpy as np
import pytest

from tests.support.server import Server
from tests.support.stores import POSTGRES_VARIABLE, create_temp_database
from tests.support.streams import STOP_FRAME, connect_stream, encode_pcm16, send_and_collect, send_audio, stream_samples
from tests.support.voices import SAMPLE_RATE, synthesize_speech, synthesize_wav

ANN_SAMPLES = synthesize_speech("ann", 8, 9)
PCM_OPTIONS = {"encoding": "pcm16", "sample_rate": SAMPLE_RATE}


@pytest.fixture(scope="module", params=["sqlite", pytest.param("postgres", marks=pytest.mark.external)])
def replicas(request, tmp_path_factory, speaker_bundle):
    data_directory = tmp_path_factory.mktemp("store")
    with ExitStack() as stack:
        options = ["--speaker-bundle", speaker_bundle]
        if request.param == "postgres":
            if POSTGRES_VARIABLE not in os.environ:
                pytest.skip(f"{POSTGRES_VARIABLE} names no PostgreSQL server")
            options += ["--database-url", stack.enter_context(create_temp_database(os.environ[POSTGRES_VARIABLE]))]
        replica_a, replica_b = (stack.enter_context(Server(data_directory, *options)) for _ in range(2))
        replica_a.client.post("/v1/speakers/ann/enrollments", content=synthesize_wav("ann", 12)).raise_for_status()
        yield replica_a, replica_b


def test_long_poll_on_another_replica_waits_for_the_final_result(replicas):
    replica_a, replica_b = replicas
    assert replica_b.client.get("/v1/calls/late", params={"wait": 0.2}).json()["code"] == "call_not_found"
    with (
        ThreadPoolExecutor() as pool,
        connect_stream(replica_a, **PCM_OPTIONS, call_id="late", speaker_id="ann", early="false") as socket,
    ):
        long_poll = pool.submit(replica_b.client.get, "/v1/calls/late", params={"wait": 50})
        send_audio(socket, ANN_SAMPLES)
        latest = replica_b.client.get("/v1/calls/late", params={"wait": 0.5}).json()
        assert (latest["final"], long_poll.done()) == (False, False)
        final = send_and_collect(socket, STOP_FRAME)[-1]
        assert long_poll.result().json() == final


def test_reused_call_id_never_returns_the_earlier_call(replicas):
    replica_a, replica_b = replicas
    first = stream_samples(replica_a, ANN_SAMPLES, call_id="reused", speaker_id="ann")[-1]
    since = {"since": datetime.now(UTC).isoformat()}
    assert replica_b.client.get("/v1/calls/reused", params=since).status_code == 404
    with connect_stream(replica_b, **PCM_OPTIONS, call_id="reused", speaker_id="ann", early="false") as second:
        send_audio(second, ANN_SAMPLES)
        assert replica_a.client.get("/v1/calls/reused", params=since).json()["stream_id"] != first["stream_id"]
        third = stream_samples(replica_a, synthesize_speech("bob", 8, 9), call_id="reused", speaker_id="ann")[-1]
        assert send_and_collect(second, STOP_FRAME)[-1]["speaker"]["decision"] == "accept"
    assert replica_b.client.get("/v1/calls/reused").json() == third
    assert replica_b.client.post("/v1/speakers/ann/verify?call_id=reused").json()["decision"] == "reject"


def test_call_id_replaces_an_upload_on_any_replica(replicas):
    replica_a, replica_b = replicas

    def assert_call_matches_upload(samples):
        llr = replica_a.client.post(
            "/v1/speakers/ann/verify", params=PCM_OPTIONS, content=encode_pcm16(samples)
        ).json()["llr"]
        for replica in replicas:
            upload_result = replica.client.post("/v1/speakers/ann/verify?call_id=%2B1555").json()
            assert upload_result["llr"] == pytest.approx(llr, abs=0.01)

    with connect_stream(replica_a, **PCM_OPTIONS, call_id="+1555") as socket:
        replica_b.client.get("/v1/calls/+1555", params={"wait": 1}).raise_for_status()
        assert replica_b.client.post("/v1/speakers/ann/verify?call_id=+1555").json()["reason"] == "not_enough_speech"
        send_audio(socket, ANN_SAMPLES[: 3 * SAMPLE_RATE])
        assert_call_matches_upload(ANN_SAMPLES[: 3 * SAMPLE_RATE])
        send_audio(socket, ANN_SAMPLES[3 * SAMPLE_RATE :])
        assert_call_matches_upload(ANN_SAMPLES)
        send_and_collect(socket, STOP_FRAME)
    assert_call_matches_upload(ANN_SAMPLES)
    assert replica_b.client.post("/v1/identify?call_id=+1555").json()["speaker_id"] == "ann"
    assert replica_b.client.post("/v1/identify?call_id=+1555", content=synthesize_wav()).status_code == 422
    assert replica_b.client.post("/v1/identify?call_id=absent").json()["code"] == "call_not_found"


def test_repeated_verification_of_a_live_call_uses_the_interim_threshold(replicas):
    def get_threshold(replica):
        return replica.client.post("/v1/speakers/ann/verify?call_id=polled").json()["threshold"]

    with connect_stream(replicas[0], **PCM_OPTIONS, call_id="polled") as socket:
        send_audio(socket, ANN_SAMPLES)
        thresholds = [get_threshold(replica) for replica in replicas]
        send_and_collect(socket, STOP_FRAME)
    assert [*thresholds, get_threshold(replicas[0])] == pytest.approx(np.log(99) + np.array([0, 1, 0]), abs=0.01)


def test_call_enrolled_twice_counts_once(replicas):
    replica_a, replica_b = replicas
    samples, path = synthesize_speech("cyd", 9), "/v1/speakers/cyd/enrollments?call_id=consent"
    with connect_stream(replica_a, **PCM_OPTIONS, call_id="consent") as socket:
        send_audio(socket, samples[: 3 * SAMPLE_RATE])
        first = replica_b.client.post(path).json()
        assert first["status"] == "enrolling"
        send_audio(socket, samples[3 * SAMPLE_RATE :])
        extended, duplicate = replica_b.client.post(path), replica_a.client.post(path)
        speech_seconds = send_and_collect(socket, STOP_FRAME)[-1]["speech_seconds"]
    assert (extended.status_code, duplicate.status_code) == (201, 200)
    assert extended.json()["enrollment_id"] == first["enrollment_id"]
    speaker = replica_a.client.get("/v1/speakers/cyd").json()
    assert (speaker["status"], speaker["speech_seconds"], len(speaker["enrollments"])) == (
        "enrolled",
        speech_seconds,
        1,
    )
    assert (
        replica_a.client.post("/v1/speakers/cyd/verify", content=synthesize_wav("cyd", 8, 5)).json()["decision"]
        == "accept"
    )


def test_deleting_a_speaker_erases_their_calls_and_ends_their_streams(replicas):
    replica_a, replica_b = replicas
    stream_samples(replica_a, synthesize_speech("dan", 8), call_id="enrolled")
    replica_b.client.post("/v1/speakers/dan/enrollments?call_id=enrolled").raise_for_status()
    stream_samples(replica_a, synthesize_speech("dan", 8, 1), call_id="verified", speaker_id="dan")
    stream_samples(replica_a, synthesize_speech("dan", 8, 2), call_id="identified")
    assert replica_b.client.post("/v1/identify?call_id=identified").json()["speaker_id"] == "dan"
    stream_samples(replica_a, ANN_SAMPLES, call_id="unrelated")
    with connect_stream(replica_a, **PCM_OPTIONS, call_id="active", speaker_id="dan", early="false") as socket:
        send_audio(socket, synthesize_speech("dan", 4, 3))
        replica_b.client.delete("/v1/speakers/dan").raise_for_status()
        final = send_and_collect(socket)[-1]
    assert (final["error"]["code"], final["speaker"]) == ("call_deleted", None)
    for call_id in ("enrolled", "verified", "identified", "active"):
        assert replica_a.client.get(f"/v1/calls/{call_id}").status_code == 404
    assert [replica_b.client.delete("/v1/calls/unrelated").status_code for _ in range(2)] == [204, 404]
    [event] = replica_a.client.get("/v1/audit?subject=unrelated").json()["events"]
    assert (event["actor"], event["action"]) == ("EIGENVOX_API_KEY", "delete_call")


def test_deleting_a_probable_candidate_erases_the_call(replicas):
    replica_a, replica_b = replicas
    for speaker_id in ("eve", "eve-again"):
        replica_a.client.post(
            f"/v1/speakers/{speaker_id}/enrollments", content=synthesize_wav("eve", 8)
        ).raise_for_status()
    stream_samples(replica_a, synthesize_speech("eve", 8, 1), call_id="two-ids")
    assert replica_b.client.post("/v1/identify?call_id=two-ids").json()["reason"] == "ambiguous"
    replica_b.client.delete("/v1/speakers/eve-again").raise_for_status()
    assert replica_a.client.get("/v1/calls/two-ids").status_code == 404


def test_stream_without_call_id_stores_no_voiceprint(replicas):
    replica_a, replica_b = replicas
    final = stream_samples(replica_a, ANN_SAMPLES)[-1]
    assert replica_b.client.get(f"/v1/calls/{final['call_id']}").json() == final
    assert replica_b.client.post(f"/v1/identify?call_id={final['call_id']}").json()["code"] == "call_without_voiceprint"


def test_new_routers_and_languages_cannot_be_named_with_dots_only(server):
    for response in (
        server.client.put(
            "/v1/routers/%2E%2E", json={"routes": {"en": "english", "es": "spanish"}, "fallback": "desk"}
        ),
        server.client.post("/v1/languages/%2E%2E/enrollments", content=synthesize_wav("ann", 3)),
    ):
        assert (response.status_code, "other than a dot" in response.text) == (422, True)
