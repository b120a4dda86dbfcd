"""Audio after the end of the first container is decoded, or the file is rejected."""

import struct

import numpy as np
import pytest

from eigenvox.engine.audio import concatenation
from eigenvox.engine.audio.decode import AudioLimits, DecodeOptions, decode_audio
from tests.engine.audio.test_decode import (
    FORMATS,
    SPEECH,
    WAV,
    compute_similarity,
    decode_to_8khz,
    encode_format,
    get_error_code,
)
from tests.support.containers import encode_with_ffmpeg, encode_with_sndfile
from tests.support.voices import SAMPLE_RATE, synthesize_speech

OTHER_SPEECH = synthesize_speech("bob", seconds=3)
IMAGE = np.random.default_rng(0).bytes(16_384)
ID3_TAG = b"ID3\3\0\0\0\1\0\0" + IMAGE


def assert_both_parts_are_decoded(content):
    samples = decode_to_8khz(content)
    assert len(samples) / SAMPLE_RATE == pytest.approx(6, abs=0.7)
    assert compute_similarity(samples[: len(samples) // 2], SPEECH) > 0.8
    assert compute_similarity(samples[len(samples) // 2 :], OTHER_SPEECH) > 0.8


@pytest.mark.parametrize("name", FORMATS)
def test_two_files_of_one_format_decode_completely(name):
    assert_both_parts_are_decoded(encode_format(name) + FORMATS[name](OTHER_SPEECH))


@pytest.mark.parametrize("rates", [(8000, 16000), (44100, 8000)])
@pytest.mark.parametrize("name", ["wav PCM_16", "piped wav", "flac", "piped flac", "vorbis", "flac in ogg", "m4a"])
def test_sample_rate_may_change_between_parts(name, rates):
    assert_both_parts_are_decoded(FORMATS[name](SPEECH, rate=rates[0]) + FORMATS[name](OTHER_SPEECH, rate=rates[1]))


@pytest.mark.parametrize(
    ("first", "second"),
    [("wav ULAW", "wav PCM_24"), ("vorbis", "opus"), ("wav PCM_16", "mp3"), ("mp3", "flac"), ("flac", "m4a")],
)
def test_format_may_change_between_parts(first, second):
    assert_both_parts_are_decoded(encode_format(first) + FORMATS[second](OTHER_SPEECH))


@pytest.mark.parametrize("separator", [b"", WAV[:40] + bytes(4), b"TAG" + bytes(125), ID3_TAG], ids=len)
def test_wav_chunks_equal_the_whole_recording(separator, monkeypatch):
    monkeypatch.setattr(concatenation, "SCAN_BYTES", 4046)  # the second signature spans two scans
    content = separator.join(encode_with_sndfile(chunk) for chunk in np.split(SPEECH, 12))
    np.testing.assert_array_equal(decode_to_8khz(content), decode_to_8khz(WAV))


def test_channel_is_selected_in_every_part():
    part = encode_with_sndfile(np.c_[SPEECH, OTHER_SPEECH])
    samples = decode_audio(part + part, DecodeOptions(channel=1)).read_samples()
    np.testing.assert_allclose(samples, np.tile(OTHER_SPEECH, 2), atol=1e-4)


def test_flac_signature_inside_matroska_does_not_start_a_part():
    assert compute_similarity(decode_to_8khz(encode_with_ffmpeg(SPEECH, "matroska", "flac"))) > 0.99


@pytest.mark.parametrize("name", ["AIFF", "AU", "vorbis", "flac", "wav PCM_16"])
@pytest.mark.parametrize("trailer", [ID3_TAG, bytes(20_000), b"APETAGEX" + IMAGE], ids=["id3", "padding", "ape"])
def test_trailing_tags_and_padding_are_accepted(name, trailer):
    samples = decode_to_8khz(encode_format(name) + trailer)
    assert compute_similarity(samples) > 0.9
    assert len(samples) > 0.8 * len(SPEECH)


def test_understated_length_is_rejected():
    content = encode_format("AU")
    assert get_error_code(content[:8] + struct.pack(">I", 16_000) + content[12:]) == "damaged_audio"


@pytest.mark.parametrize(
    "second", [encode_with_sndfile(np.c_[SPEECH, SPEECH]), encode_format("m4a")[:-1500]], ids=["stereo", "corrupt"]
)
def test_part_that_cannot_be_joined_is_rejected(second):
    assert get_error_code(WAV + second) == "damaged_audio"


def test_duration_limit_covers_all_parts():
    assert get_error_code(WAV + WAV, limits=AudioLimits(max_seconds=5)) == "audio_too_long"
