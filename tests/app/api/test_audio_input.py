"""Decode options and duration limits of uploads, through a real server."""

import numpy as np

from tests.support.api import ANN_SECOND_WAV, ANN_WAV, WAV_HEADER_BYTES, encode_flac, get_error
from tests.support.voices import SAMPLE_RATE, encode_wav, synthesize_speech


def test_decode_options_reach_the_decoder(client):
    def get_llr(query="", **body):
        return client.post(f"/v1/speakers/ann/verify?{query}", **body).raise_for_status().json()["llr"]

    expected, headerless = get_llr(content=ANN_SECOND_WAV), ANN_SECOND_WAV[WAV_HEADER_BYTES:]
    assert get_llr("encoding=pcm16&sample_rate=8000", content=headerless) == expected
    assert get_llr(files={"audio": ("call.sln", headerless)}) == expected
    assert (
        get_llr(content=ANN_SECOND_WAV, headers={"Content-Type": "application/x-www-form-urlencoded"}) == expected
    )  # curl's default
    stereo = encode_wav(np.column_stack([synthesize_speech("bob", 8), synthesize_speech("ann", 8, utterance_index=1)]))
    assert get_llr("channel=1", content=stereo) == expected
    response = client.post("/v1/speakers/ann/verify", content=stereo)
    assert get_error(response) == (422, "channel_needed")
    assert response.json()["channels"] == [0, 1]
    assert client.post("/v1/compare?channel_b=1", files={"a": ANN_WAV, "b": stereo}).json()["decision"] == "accept"


def test_compare_error_names_the_form_field(client):
    two_parties = encode_wav(np.column_stack([synthesize_speech("bob", 4), synthesize_speech("ann", 4)]))
    assert client.post("/v1/compare", files={"a": b"<html>", "b": ANN_WAV}).json()["detail"].startswith("`a`: ")
    assert client.post("/v1/compare", files={"a": ANN_WAV, "b": two_parties}).json()["detail"].startswith("`b`: ")


def test_too_many_channels_or_too_high_a_rate_gives_413(client):
    response = client.post("/v1/identify", content=encode_wav(np.zeros((800, 9))))
    assert get_error(response) == (413, "audio_too_many_channels")
    response = client.post("/v1/identify?encoding=pcm16&sample_rate=384000", content=ANN_WAV[WAV_HEADER_BYTES:])
    assert get_error(response) == (413, "audio_too_high_rate")


def test_long_recording_is_processed_whole_up_to_the_limit(client):
    silence = np.zeros(130 * SAMPLE_RATE)
    result = client.post(
        "/v1/speakers/ann/verify", content=encode_flac(np.r_[silence, synthesize_speech("ann", 8, utterance_index=1)])
    ).json()
    assert result["decision"] == "accept"
    assert get_error(client.post("/v1/identify", content=encode_flac(np.r_[silence, silence]))) == (
        413,
        "audio_too_long",
    )
