"""Recordings and assertions shared by the tests of the HTTP API."""

import io
import time

import soundfile

from tests.support.voices import SAMPLE_RATE, synthesize_wav

ANN_WAV = synthesize_wav("ann", 8)
ANN_SECOND_WAV = synthesize_wav("ann", 8, 1)
BOB_WAV = synthesize_wav("bob", 8)
WAV_HEADER_BYTES = 44


def get_error(response):
    """Check that `response` is a well-formed problem, and return its status and code."""
    body = response.json()
    assert response.headers["content-type"] == "application/problem+json"
    assert (body["status"], body["request_id"]) == (response.status_code, response.headers["x-request-id"])
    assert body["detail"]
    return response.status_code, body["code"]


def encode_flac(samples):
    file = io.BytesIO()
    soundfile.write(file, samples, SAMPLE_RATE, format="FLAC")
    return file.getvalue()


def wait_until(predicate, timeout_seconds=30):
    deadline = time.monotonic() + timeout_seconds
    while not predicate():
        assert time.monotonic() < deadline, f"{predicate.__name__} is still false after {timeout_seconds} s"
        time.sleep(0.05)
