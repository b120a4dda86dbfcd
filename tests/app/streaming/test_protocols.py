"""The documented messages of each telephony platform, through a real server."""

import base64
import hmac
import json
import uuid

import pytest

from tests.support.server import KEY
from tests.support.streams import (
    STOP_FRAME,
    TWILIO_AUTH_TOKEN,
    TWILIO_SHARED_KEYS,
    connect_stream,
    encode_pcm16,
    encode_with_sndfile,
    get_denial,
    send_and_collect,
    split_into_frames,
    upload_audio,
)
from tests.support.voices import SAMPLE_RATE, synthesize_speech

TWILIO_PATH = "/v1/stream/twilio"
TWILIO_URL = f"wss://voice.example.com/behind/proxy{TWILIO_PATH}"
BASIC_AUTH_HEADERS = {"Authorization": f"Basic {base64.b64encode(f'anyone:{KEY}'.encode()).decode()}"}
ANN_SAMPLES, BOB_SAMPLES = synthesize_speech("ann", 8, 9), synthesize_speech("bob", 8, 9)


def assert_call_matches_upload(server, call_id, audio, encoding, sample_rate=SAMPLE_RATE):
    stored = server.client.get(f"/v1/calls/{call_id}", params={"wait": 30}).json()
    assert stored["speaker"]["llr"] == pytest.approx(
        upload_audio(server, audio, encoding, sample_rate)["llr"], abs=0.01
    )


@pytest.mark.parametrize(
    ("as_json", "codec", "encoding", "sample_rate"), [(0, "ulaw", "mulaw", 8000), (1, "slin16", "pcm16", 16000)]
)
def test_asterisk_text_and_json_control_frames(server, as_json, codec, encoding, sample_rate):
    audio = encode_with_sndfile(synthesize_speech("ann", 4, 9, sample_rate=sample_rate), encoding)
    start = {"connection_id": "e226", "channel": "WebSocket/eigenvox/0x7f", "channel_id": f"1761.{sample_rate}"}
    start |= {"format": codec, "optimal_frame_size": sample_rate // 50, "ptime": 20}
    if as_json:
        variables = {"__EIGENVOX_SPEAKER_ID": "ann", "EIGENVOX_EARLY": "false", "ROUTER": "ignored"}
        control = [
            {"event": "MEDIA_START", **start, "channel_variables": variables},
            {"event": "DTMF_END", "digit": "5"},
        ]
        text_frames, query = list(map(json.dumps, control)), {}
    else:
        text_frames = [
            "MEDIA_START " + " ".join(f"{name}:{value}" for name, value in start.items()),
            "DTMF_END digit:5",
        ]
        query = {"speaker_id": "ann", "early": "false"}
    with connect_stream(server, headers=BASIC_AUTH_HEADERS, subprotocols=["media"], max_seconds=4, **query) as socket:
        assert socket.subprotocol == "media"
        assert send_and_collect(socket, *text_frames, *split_into_frames(audio, 160)) == []
    assert_call_matches_upload(server, f"1761.{sample_rate}", audio, encoding, sample_rate)


@pytest.mark.parametrize("metadata", [[], ["any text at all"], ['{"caller": "+15550100"}']])
def test_freeswitch_with_any_metadata(server, metadata):
    with connect_stream(server, sample_rate=SAMPLE_RATE, speaker_id="ann") as socket:
        final = send_and_collect(
            socket, *metadata, *split_into_frames(encode_pcm16(synthesize_speech("ann", 20, 9)), 320)
        )[-1]
    assert (final["final"], final["speaker"]["decision"]) == (True, "accept")


@pytest.mark.parametrize("text", ["caller-hung-up", '{"reason":', '{"reason":"hangup","call_id":"c1"}', "[1]"])
def test_freeswitch_text_after_the_first_frame_is_ignored(server, text):
    frames = split_into_frames(encode_pcm16(ANN_SAMPLES), 32000)
    with connect_stream(server, sample_rate=SAMPLE_RATE, speaker_id="ann") as socket:
        final = send_and_collect(socket, frames[0], text, *frames[1:], text, STOP_FRAME)[-1]
    assert (final["error"], final["speaker"]["decision"]) == (None, "accept")


ASTERISK_START = {"event": "MEDIA_START", "format": "ulaw"}


@pytest.mark.parametrize(
    ("query", "first_frame", "detail"),
    [
        ("cost_false_accepts=9999", {}, "'cost_false_accepts' is not an option"),
        ("candidates=en&es", ASTERISK_START, "'es' is not an option"),  # Asterisk's v(candidates=en,es)
        ("caller=1", {"key": KEY, "caller": 1}, "'caller' is not an option"),
        ("prior=0.001&prior=0.9", {}, "prior: "),
        ("", {"cost_false_accepts": 9999}, "'cost_false_accepts' is not an option"),
        ("", {"sampleRate": 8000, "metadata": {"speakerId": "ann"}}, "'speakerId' is not an option"),
        ("", ASTERISK_START | {"channel_variables": {"EIGENVOX_ACCOUNT": "ann"}}, "'account' is not an option"),
    ],
)
def test_an_unknown_or_repeated_option_is_rejected(server, query, first_frame, detail):
    call_id = uuid.uuid4().hex
    headers = {} if "key" in first_frame else None
    with connect_stream(server, f"/v1/stream?encoding=mulaw&call_id={call_id}&{query}", headers) as socket:
        send_and_collect(socket, json.dumps(first_frame), STOP_FRAME)
    assert (socket.close_code, socket.close_reason) == (1008, "invalid_request")
    assert detail in server.client.get(f"/v1/calls/{call_id}").json()["error"]["detail"]


def test_jambonz_with_a_caller_who_hangs_up(server):
    audio = encode_pcm16(synthesize_speech("ann", 4, 9, sample_rate=16000))
    attributes = {"callSid": "ac5c-697a", "callId": "935f@sip", "from": "+15550100", "direction": "inbound"}
    first_frame = {"sampleRate": 16000, "mixType": "mono", **attributes, "speaker_id": "ann", "early": False}
    with connect_stream(server, headers=BASIC_AUTH_HEADERS, subprotocols=["audio.jambonz.org"]) as socket:
        assert socket.subprotocol == "audio.jambonz.org"
        for frame in (
            json.dumps(first_frame),
            '{"event": "dtmf", "dtmf": "2", "duration": "1600"}',
            *split_into_frames(audio, 640),
        ):
            socket.send(frame)
    assert send_and_collect(socket) == []
    assert_call_matches_upload(server, "ac5c-697a", audio, "pcm16", 16000)


def build_twilio_headers(url=TWILIO_URL, token=TWILIO_AUTH_TOKEN, hash_name=None):
    digest = hmac.digest(token.encode(), url.encode(), hash_name or "SHA1")
    headers = {"X-Twilio-Signature": base64.b64encode(digest).decode()}
    if hash_name:
        headers["X-Twilio-Webhooks-Signature-Settings"] = f"key=webhooks_sharedkey_1,algorithm=HMAC_{hash_name}"
    return headers


def build_twilio_events(call_sid, parameters, **tracks):
    media_format = {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1}
    start = {
        "accountSid": "AC1",
        "streamSid": "MZ1",
        "callSid": call_sid,
        "tracks": list(tracks),
        "mediaFormat": media_format,
    }
    events = [{"event": "start", "start": start | {"customParameters": parameters}}]
    for index, chunks in enumerate(zip(*(split_into_frames(audio, 160) for audio in tracks.values()), strict=True)):
        for track, chunk in zip(tracks, chunks, strict=True):
            position = {"track": track, "chunk": str(index + 1), "timestamp": str(20 * index)}
            events.append({"event": "media", "media": position | {"payload": base64.b64encode(chunk).decode()}})
    events.append({"event": "dtmf", "dtmf": {"track": "inbound_track", "digit": "1"}})
    events.append({"event": "stop", "stop": {"accountSid": "AC1", "callSid": call_sid}})
    numbered_events = [
        event | {"sequenceNumber": str(index), "streamSid": "MZ1"} for index, event in enumerate(events, 1)
    ]
    return map(json.dumps, [{"event": "connected", "protocol": "Call", "version": "1.0.0"}, *numbered_events])


@pytest.mark.parametrize("slash", ["", "/"])
def test_twilio_uses_the_inbound_track(server, slash):
    caller, agent = encode_with_sndfile(ANN_SAMPLES, "mulaw"), encode_with_sndfile(BOB_SAMPLES, "mulaw")
    events = build_twilio_events("CA1", {"speaker_id": "ann", "early": "false"}, outbound=agent, inbound=caller)
    with connect_stream(server, TWILIO_PATH, build_twilio_headers(TWILIO_URL + slash)) as socket:
        assert send_and_collect(socket, *events) == []
    assert socket.close_code == 1000
    assert_call_matches_upload(server, "CA1", caller, "mulaw")


@pytest.mark.parametrize(("secret", "hash_name"), list(zip(TWILIO_SHARED_KEYS, ["SHA1", "SHA256"], strict=True)))
def test_twilio_accepts_a_shared_key_and_rejects_a_misspelled_parameter(server, secret, hash_name):
    headers = build_twilio_headers(token=secret, hash_name=hash_name)
    for parameters, close_reason in (({"FirstName": "Ann"}, "stopped"), ({"speakerid": "ann"}, "invalid_request")):
        with connect_stream(server, TWILIO_PATH, headers) as socket:
            send_and_collect(socket, *build_twilio_events("CA3", parameters, inbound=bytes(160)))
        assert socket.close_reason == close_reason


def test_twilio_requires_a_valid_signature_and_valid_events(server):
    for headers in (
        {},
        build_twilio_headers(token="other"),
        build_twilio_headers(token="other", hash_name="SHA256"),
        build_twilio_headers(token="", hash_name="SHA256"),
        build_twilio_headers(hash_name="MD5"),
        build_twilio_headers(f"wss://other.example.com{TWILIO_PATH}"),
        None,
    ):
        assert get_denial(server, TWILIO_PATH, headers) == (403, "bad_signature")
    start = list(build_twilio_events("CA2", {}, inbound=b""))[1]
    for frames in ([b"\0"], ["{}"], ['{"event": "media"}'], [start, '{"event": "media", "media": {"payload": "%"}}']):
        with connect_stream(server, TWILIO_PATH, build_twilio_headers()) as socket:
            send_and_collect(socket, *frames)
        assert (socket.close_code, socket.close_reason) == (1008, "malformed_frame")
