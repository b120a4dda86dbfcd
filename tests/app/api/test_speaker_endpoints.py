"""Enrollment, verification, identification and listing, through a real server."""

import io
import math

import numpy as np
import pytest
import soundfile

from tests.support.api import ANN_SECOND_WAV, ANN_WAV, BOB_WAV, WAV_HEADER_BYTES, encode_flac, get_error
from tests.support.voices import SAMPLE_RATE, encode_wav, synthesize_wav

SILENT_WAV = encode_wav(np.zeros(3 * SAMPLE_RATE))


def test_enroll_verify_identify_and_delete(client):
    path = "/v1/speakers/+4420@tel:bob"
    first = client.post(f"{path}/enrollments?group=gold", content=BOB_WAV)
    assert (first.status_code, first.json()["status"]) == (201, "enrolled")
    same_samples = encode_flac(soundfile.read(io.BytesIO(BOB_WAV), dtype="int16")[0])
    duplicate = client.post(f"{path}/enrollments", files={"audio": ("bob.flac", same_samples)})
    assert (duplicate.status_code, duplicate.json()["enrollment_id"]) == (200, first.json()["enrollment_id"])
    assert get_error(client.post(f"{path}/enrollments", content=ANN_WAV)) == (409, "voice_mismatch")

    test_audio = synthesize_wav("bob", 8, utterance_index=1)
    result = client.post(f"{path}/verify", content=test_audio).json()
    assert (result["decision"], result["reason"]) == ("accept", None)
    assert set(result["quality"]) == {
        "speech_seconds",
        "snr_db",
        "clipping",
        "bandwidth_hz",
        "condition",
        "speaker_count",
    }
    assert client.post(f"{path}/verify", content=ANN_WAV).json()["decision"] == "reject"
    comparison = client.post("/v1/compare", files={"a": BOB_WAV, "b": test_audio}).json()
    assert comparison["llr"] == pytest.approx(result["llr"], abs=0.01)
    for query in ("", "group=gold", "speaker_ids=ann,+4420@tel:bob"):
        assert (
            client.post(f"/v1/identify?cost_false_accept=9&{query}", content=test_audio).json()["speaker_id"]
            == "+4420@tel:bob"
        )

    assert client.get(path).json()["groups"] == ["gold"]
    assert client.delete(path).status_code == 204
    for response in (client.get(path), client.delete(path), client.post(f"{path}/verify", content=test_audio)):
        assert get_error(response) == (404, "speaker_not_found")

    events = client.get("/v1/audit", params={"speaker_id": "+4420@tel:bob"}).json()["events"]
    assert [event["outcome"] for event in reversed(events)] == [
        *("done", "enrolled", "duplicate", "voice_mismatch", "accept", "reject"),
        *("identified", "identified", "identified", "deleted", "speaker_not_found"),
    ]
    assert (events[-1]["actor"], events[-1]["request_id"]) == ("first", first.headers["x-request-id"])


def test_threshold_and_probability_follow_the_costs(client):
    costs = {"prior": 0.2, "cost_miss": 2, "cost_false_accept": 1e11}
    result = client.post("/v1/speakers/ann/verify", content=ANN_SECOND_WAV, params=costs).json()
    assert result["threshold"] == pytest.approx(math.log(1e11 * 0.8 / (2 * 0.2)))
    assert result["probability"] == pytest.approx(1 / (1 + 4 * math.exp(-result["llr"])))
    assert result["decision"] == "inconclusive"


def test_silence_is_inconclusive_and_cannot_be_enrolled(client):
    result = client.post("/v1/speakers/ann/verify", content=SILENT_WAV).json()
    assert (result["decision"], result["llr"], result["reason"]) == ("inconclusive", None, "not_enough_speech")
    identification = client.post("/v1/identify", content=SILENT_WAV).json()
    assert (identification["speaker_id"], identification["candidates"], identification["reason"]) == (
        None,
        [],
        "not_enough_speech",
    )
    assert client.post("/v1/compare", files={"a": SILENT_WAV, "b": ANN_WAV}).json()["reason"] == "not_enough_speech"
    assert get_error(client.post("/v1/speakers/mute/enrollments", content=SILENT_WAV)) == (422, "not_enough_speech")
    assert client.get("/v1/speakers/mute").status_code == 404


@pytest.mark.parametrize(("first_rate", "second_rate"), [(8000, 16000), (16000, 8000)])
def test_same_samples_at_another_rate_conflict_with_the_enrollment(client, first_rate, second_rate):
    path = f"/v1/speakers/at-{first_rate}"
    accepted, rejected = (
        client.post(f"{path}/enrollments?encoding=pcm16&sample_rate={rate}", content=BOB_WAV[WAV_HEADER_BYTES:])
        for rate in (first_rate, second_rate)
    )
    assert get_error(rejected) == (409, "sample_rate_mismatch")
    assert client.get(path).json()["speech_seconds"] == accepted.json()["speech_seconds"]
    client.delete(path).raise_for_status()


def test_speaker_ids_may_have_spaces_after_commas(client):
    response = client.post("/v1/identify", params={"speaker_ids": "nobody, ann"}, content=ANN_SECOND_WAV)
    assert [candidate["speaker_id"] for candidate in response.json()["candidates"]] == ["ann"]


def test_pagination_lists_every_speaker_once(client):
    names = ["page-1", "page-10", "page-B", "page-a", "page.2"]
    for name in names:
        client.post(f"/v1/speakers/{name}/enrollments?group=paged", content=BOB_WAV).raise_for_status()
    listed_ids, params = [], {"limit": 2, "group": "paged"}
    while params.get("after", True):
        page = client.get("/v1/speakers", params=params).json()
        listed_ids += [speaker["speaker_id"] for speaker in page["speakers"]]
        params["after"] = page["next"]
    assert listed_ids == names
    for name in names:
        client.delete(f"/v1/speakers/{name}").raise_for_status()


def test_models_endpoint_describes_the_bundle(client, speaker_bundle):
    [model] = [model for model in client.get("/v1/models").json()["models"] if model["task"] == "speaker"]
    assert (model["name"], model["recipe"]["extractor"]["gmm"]["gaussians"]) == (speaker_bundle.stem, 16)
    assert model["fingerprint"] == client.post("/v1/speakers/ann/verify", content=ANN_WAV).json()["bundle"]
    assert model["trained_on"]
