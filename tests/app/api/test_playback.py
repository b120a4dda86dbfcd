"""The decoded audio that the console draws and plays."""

import io

import numpy as np
import pytest
import soundfile

from eigenvox.app.api.audio_input import UploadedRecording
from eigenvox.app.console import playback
from eigenvox.engine.audio.decode import decode_audio
from tests.support.api import ANN_WAV, get_error

URL = "/v1/console/playback"


def synthesize_tone(frequency, sample_rate):
    return 0.5 * np.sin(2 * np.pi * frequency * np.arange(2 * sample_rate) / sample_rate)


@pytest.mark.parametrize(
    ("sample_rate", "file_options", "query"),
    [
        (44100, {"format": "FLAC"}, {}),
        (8000, {"format": "RAW", "subtype": "ULAW"}, {"encoding": "mulaw"}),
    ],
)
def test_upload_is_returned_as_8_khz_pcm(client, sample_rate, file_options, query):
    soundfile.write(file := io.BytesIO(), synthesize_tone(440, sample_rate), sample_rate, **file_options)
    response = client.post(URL, content=file.getvalue(), params=query).raise_for_status()
    samples = np.frombuffer(response.content, "<i2") / 32768
    assert samples[100:-100] == pytest.approx(synthesize_tone(440, 8000)[100:-100], abs=0.02)


def test_undecodable_upload_is_rejected(client):
    assert get_error(client.post(URL, content=b"hello")) == (415, "not_audio")


def test_long_recording_is_truncated(monkeypatch):
    monkeypatch.setattr(playback, "MAX_PLAYBACK_SECONDS", 3)
    assert len(playback.encode_pcm16(UploadedRecording(decode_audio(io.BytesIO(ANN_WAV)), None, None, None))) == 48000
