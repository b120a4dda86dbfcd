"""Each class of duration has its own executor. The application runs in process, with one thread in each."""

import asyncio
import io
import threading

import av
import httpx
import numpy as np
import pytest

from eigenvox.app.api import audio_input
from eigenvox.app.api.audio_input import MAX_MEDIUM_SECONDS, MAX_SHORT_SECONDS, UploadedRecording
from eigenvox.app.application import Application
from eigenvox.app.service import Service
from eigenvox.app.settings import Settings
from eigenvox.engine.audio.decode import decode_audio
from tests.support.api import ANN_WAV, get_error
from tests.support.server import KEY
from tests.support.voices import SAMPLE_RATE, encode_wav

MEDIUM_WAV = encode_wav(np.zeros((MAX_SHORT_SECONDS + 1) * SAMPLE_RATE))
LONG_SECONDS = MAX_MEDIUM_SECONDS + 10
LONG_WAV = encode_wav(np.zeros(LONG_SECONDS * SAMPLE_RATE))


@pytest.fixture(scope="module")
def service(tmp_path_factory, speaker_bundle):
    settings = Settings(
        data_dir=tmp_path_factory.mktemp("queues"),
        speaker_bundle=str(speaker_bundle),
        language_bundle="none",
        api_key=KEY,
        threads=1,
        queue=1,
        long_queue=1,
    )
    with Service.open(settings) as service:
        yield service


@pytest.fixture
def extraction_executors(monkeypatch):
    """The name of the executor of each voiceprint extraction."""
    executor_names, extract_voiceprint = [], UploadedRecording.extract_voiceprint

    def record_and_extract(recording, extractor):
        executor_names.append(threading.current_thread().name.partition("_")[0])
        return extract_voiceprint(recording, extractor)

    monkeypatch.setattr(UploadedRecording, "extract_voiceprint", record_and_extract)
    return executor_names


def send_request(service, method="POST", path="/v1/identify", **options):
    transport, headers = httpx.ASGITransport(Application(service)), {"Authorization": f"Bearer {KEY}"}
    client = httpx.AsyncClient(transport=transport, base_url="http://localhost", headers=headers)
    return asyncio.run(client.request(method, path, **options))


def encode_headerless_mp3(seconds, bit_rate):
    file = io.BytesIO()
    with av.open(file, "w", "mp3", {"write_xing": "0", "id3v2_version": "0"}) as container:
        stream = container.add_stream("libmp3lame", SAMPLE_RATE, layout="mono", bit_rate=bit_rate)
        frame = av.AudioFrame.from_ndarray(np.zeros((1, seconds * SAMPLE_RATE), np.float32), "fltp", "mono")
        frame.sample_rate = SAMPLE_RATE
        container.mux([*stream.encode(frame), *stream.encode()])
    return file.getvalue()


@pytest.mark.parametrize("lane", ["medium", "long"])
def test_full_queue_does_not_reject_short_recordings(service, lane):
    audio = {"medium": MEDIUM_WAV, "long": LONG_WAV}[lane]
    with getattr(service.executors, lane).acquire_slot():
        response = send_request(service, content=audio)
        assert get_error(response) == (503, "overloaded")
        assert int(response.headers["Retry-After"]) > 0
        assert send_request(service, content=ANN_WAV).status_code == 200
    assert send_request(service, content=audio).status_code == 200


def test_full_short_queue_rejects_uploads_but_not_health_checks(service):
    with service.executors.short.acquire_slot():
        assert get_error(send_request(service, content=ANN_WAV)) == (503, "overloaded")
        assert send_request(service, "GET", "/readyz").status_code == 200
    assert send_request(service, content=ANN_WAV).status_code == 200


def test_each_recording_is_extracted_once_on_its_executor(service, extraction_executors):
    for audio in (ANN_WAV, MEDIUM_WAV, LONG_WAV):
        send_request(service, content=audio).raise_for_status()
    send_request(service, path="/v1/compare", files={"a": ANN_WAV, "b": LONG_WAV}).raise_for_status()
    assert extraction_executors == ["short", "medium", "long", "long", "long"]


def test_recording_with_understated_duration_uses_the_long_executor(service, extraction_executors):
    audio = encode_headerless_mp3(20, 64_000) + encode_headerless_mp3(LONG_SECONDS, 8_000)
    assert decode_audio(audio).seconds < MAX_MEDIUM_SECONDS  # estimated from the bit rate of the first frames
    send_request(service, content=audio).raise_for_status()
    assert extraction_executors == ["long"]


def test_large_body_bypasses_the_short_queue(service, extraction_executors, monkeypatch):
    monkeypatch.setattr(audio_input, "MAX_MEDIUM_BYTES", len(ANN_WAV) - 1)
    with service.executors.short.acquire_slot():
        send_request(service, content=ANN_WAV).raise_for_status()
    assert extraction_executors == ["long"]
