"""Replays in streams, and in requests that name a call."""

import pytest

from tests.support.streams import stream_samples
from tests.support.voices import synthesize_speech


@pytest.fixture(scope="module")
def enrolled_samples(server):
    """The samples of the call `enrolling`, from which `rex` is enrolled."""
    samples = synthesize_speech("rex", 10)
    stream_samples(server, samples, call_id="enrolling")
    server.client.post("/v1/speakers/rex/enrollments?call_id=enrolling").raise_for_status()
    yield samples
    server.client.delete("/v1/speakers/rex").raise_for_status()


def test_replay_of_an_enrolled_call_is_never_accepted(server, enrolled_samples):
    results = stream_samples(server, enrolled_samples[4321:], speaker_id="rex", call_id="replayed")
    verifications = [result["speaker"] for result in results]
    verifications.append(server.client.post("/v1/speakers/rex/verify?call_id=replayed").json())
    assert {(result["decision"], result["reason"]) for result in verifications} == {("reject", "replay_detected")}
    assert verifications[1]["llr"] > verifications[1]["threshold"]
    identification = server.client.post("/v1/identify?call_id=replayed").json()
    assert (identification["speaker_id"], identification["reason"]) == (None, "replay_detected")
    events = server.client.get("/v1/audit?call_id=replayed").json()["events"]
    assert {event["outcome"] for event in events} == {"replay_detected"}


def test_call_is_no_replay_of_its_own_enrollment(server, enrolled_samples):
    assert server.client.post("/v1/speakers/rex/verify?call_id=enrolling").json()["decision"] == "accept"
    assert server.client.post("/v1/identify?call_id=enrolling").json()["speaker_id"] == "rex"
