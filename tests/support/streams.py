"""A WebSocket client for the streams of a `Server`."""

import io
import json
from contextlib import suppress
from urllib.parse import urlencode

import numpy as np
import pytest
import soundfile
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.support.voices import SAMPLE_RATE

STOP_FRAME = json.dumps({"event": "stop"})
TIMEOUT_SECONDS = 60
TWILIO_AUTH_TOKEN = "twilio-token"
TWILIO_SHARED_KEYS = ("old-shared-key", "new-shared-key")


def encode_pcm16(samples):
    return np.rint(np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes()


def split_into_frames(content, frame_bytes):
    return [content[start : start + frame_bytes] for start in range(0, len(content), frame_bytes)]


def connect_stream(server, path="/v1/stream", headers=None, subprotocols=None, **query):
    """Open a stream with the options `query`. Sends the server's key as a Bearer token, unless `headers` are given."""
    return connect(
        f"ws://127.0.0.1:{server.port}{path}{'?' * bool(query)}{urlencode(query)}",
        additional_headers={"Authorization": f"Bearer {server.key}"} if headers is None else headers,
        subprotocols=subprotocols,
        proxy=None,
        max_queue=None,
        open_timeout=TIMEOUT_SECONDS,
    )


def send_and_collect(socket, *frames):
    """Send `frames` until the server closes the socket, and return every message that it sends."""
    with suppress(ConnectionClosed):
        for frame in frames:
            socket.send(frame)
    messages = []
    with suppress(ConnectionClosed):
        while True:
            messages.append(json.loads(socket.recv(TIMEOUT_SECONDS)))
    return messages


def stream_samples(server, samples, **query):
    """Stream `samples` to the end, and return every result."""
    with connect_stream(server, sample_rate=SAMPLE_RATE, **query) as socket:
        return send_and_collect(socket, *split_into_frames(encode_pcm16(samples), 3200), STOP_FRAME)


def send_audio(socket, samples):
    """Send `samples`, and return the first interim result that is within 1.6 s of the end of the audio sent."""
    socket.send(encode_pcm16(samples))
    result = json.loads(socket.recv(TIMEOUT_SECONDS))
    socket.sent_seconds = getattr(socket, "sent_seconds", 0) + len(samples) / SAMPLE_RATE
    while result["audio_seconds"] < socket.sent_seconds - 1.6:
        result = json.loads(socket.recv(TIMEOUT_SECONDS))
    return result


def encode_with_sndfile(samples, encoding):
    """Encode with libsndfile, which is independent of the decoder under test."""
    file = io.BytesIO()
    subtype = {"pcm16": "PCM_16", "mulaw": "ULAW", "alaw": "ALAW"}[encoding]
    soundfile.write(file, samples, SAMPLE_RATE, subtype, "LITTLE", "RAW")
    return file.getvalue()


def upload_audio(server, audio, encoding, sample_rate=SAMPLE_RATE, path="/v1/speakers/ann/verify", **query):
    """Post headerless `audio`, for comparison with a stream."""
    return server.client.post(
        path, content=audio, params={"encoding": encoding, "sample_rate": sample_rate, **query}
    ).json()


def get_denial(*arguments, **options):
    """Return the status and the error code with which the server denies the WebSocket upgrade."""
    with pytest.raises(InvalidStatus) as exception_info, connect_stream(*arguments, **options):
        pass
    return exception_info.value.response.status_code, json.loads(exception_info.value.response.body)["code"]
