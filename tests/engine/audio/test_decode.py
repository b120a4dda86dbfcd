"""Decoding of every supported format, and of truncated, corrupt and oversized input."""

import inspect
import io
import itertools
import struct
import subprocess
import sys
import tracemalloc
from functools import cache, partial

import numpy as np
import pytest
import scipy.signal
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from eigenvox.engine.audio.decode import AudioLimits, DecodeOptions, decode_audio
from eigenvox.engine.audio.raw import RawDecoder
from eigenvox.engine.errors import AudioError
from eigenvox.engine.quality import Quality, SignalQualityEstimator
from tests.support.containers import encode_with_ffmpeg, encode_with_sndfile
from tests.support.voices import SAMPLE_RATE, synthesize_speech

SPEECH = synthesize_speech(seconds=3)
WAV = encode_with_sndfile(SPEECH)
FRAGMENTED = {"movflags": "empty_moov", "frag_duration": "500000"}

FORMATS = {
    **{
        f"wav {subtype}": partial(encode_with_sndfile, subtype=subtype)
        for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW", "GSM610")
    },
    **{
        f"wav {subtype}": partial(encode_with_sndfile, subtype=subtype)
        for subtype in ("IMA_ADPCM", "MS_ADPCM", "G721_32")
    },
    **{f"wav at {rate}": partial(encode_with_sndfile, rate=rate) for rate in (11025, 22050, 96000)},
    **{
        name: partial(encode_with_sndfile, container=name)
        for name in ("WAVEX", "RF64", "W64", "AIFF", "AU", "CAF", "NIST")
    },
    "big-endian wav": partial(encode_with_sndfile, endian="BIG"),
    "flac": partial(encode_with_sndfile, container="FLAC", subtype="PCM_24"),
    "vorbis": partial(encode_with_sndfile, container="OGG"),
    "opus": partial(encode_with_sndfile, container="OGG", subtype="OPUS"),
    "opus at 48 kHz": partial(encode_with_ffmpeg, container="ogg", codec="libopus", rate=48000),
    "piped wav": partial(encode_with_ffmpeg, container="wav", codec="pcm_s16le", piped=True),
    "piped rf64": partial(
        encode_with_ffmpeg, container="wav", codec="pcm_s16le", piped=True, options={"rf64": "always"}
    ),
    "piped aiff": partial(encode_with_ffmpeg, container="aiff", codec="pcm_s16be", piped=True),
    "piped au": partial(encode_with_ffmpeg, container="au", codec="pcm_mulaw", piped=True),
    "piped caf": partial(encode_with_ffmpeg, container="caf", codec="pcm_s16le", piped=True),
    "piped flac": partial(encode_with_ffmpeg, container="flac", codec="flac", piped=True),
    "piped webm": partial(encode_with_ffmpeg, container="webm", codec="libopus", rate=48000, piped=True),
    "fragmented mp4": partial(encode_with_ffmpeg, container="mp4", codec="aac", piped=True, options=FRAGMENTED),
    "mp3": partial(encode_with_ffmpeg, container="mp3", codec="mp3", rate=22050),
    "bare mp3": partial(
        encode_with_ffmpeg, container="mp3", codec="mp3", bit_rate=32000, piped=True, options={"id3v2_version": "0"}
    ),
    "mp3 with a cover": partial(encode_with_ffmpeg, container="mp3", codec="mp3", video_codec="png"),
    "mp3 in wav": partial(encode_with_ffmpeg, container="wav", codec="mp3", bit_rate=32000),
    "g722 in wav": partial(encode_with_ffmpeg, container="wav", codec="g722", rate=16000),
    "flac in ogg": partial(encode_with_ffmpeg, container="ogg", codec="flac"),
    "aac": partial(encode_with_ffmpeg, container="adts", codec="aac"),
    "m4a": partial(encode_with_ffmpeg, container="ipod", codec="aac"),
    "alac": partial(encode_with_ffmpeg, container="ipod", codec="alac"),
    "wma": partial(encode_with_ffmpeg, container="asf", codec="wmav2", rate=16000, bit_rate=32000),
    "wavpack": partial(encode_with_ffmpeg, container="wv", codec="wavpack"),
    "ac3": partial(encode_with_ffmpeg, container="ac3", codec="ac3", rate=32000),
    "mp4 video": partial(encode_with_ffmpeg, container="mp4", codec="aac", video_codec="mpeg4"),
    "matroska video": partial(encode_with_ffmpeg, container="matroska", codec="pcm_s16le", video_codec="mpeg4"),
    "avi video": partial(encode_with_ffmpeg, container="avi", codec="pcm_s16le", video_codec="mpeg4"),
    "transport stream": partial(encode_with_ffmpeg, container="mpegts", codec="aac", rate=16000),
}


@cache
def encode_format(name):
    return FORMATS[name](SPEECH)


def decode_to_8khz(content, **arguments):
    audio = decode_audio(content, **arguments)
    return soxr.resample(audio.read_samples(), audio.sample_rate, SAMPLE_RATE)


def compute_similarity(samples, original=SPEECH):
    """Return the normalized cross-correlation at the best lag."""
    return scipy.signal.correlate(samples, original).max() / np.linalg.norm(samples) / np.linalg.norm(original)


def get_error_code(content, **arguments):
    with pytest.raises(AudioError) as error_info:
        decode_audio(content, **arguments).read_samples()
    return error_info.value.code


@pytest.mark.parametrize("name", FORMATS)
def test_format_is_detected_from_content_not_extension(name):
    samples = decode_to_8khz(encode_format(name), name="call.wav")
    assert samples.dtype == np.float32
    assert compute_similarity(samples) > 0.85
    assert samples.std() == pytest.approx(SPEECH.std(), rel=0.15)
    assert len(samples) / SAMPLE_RATE == pytest.approx(3, abs=0.3)
    assert decode_audio(encode_format(name)).seconds == pytest.approx(3, abs=0.4)


@pytest.mark.parametrize("name", [name for name in FORMATS if name not in ("m4a", "alac", "mp4 video", "wavpack")])
def test_truncated_file_decodes_up_to_the_truncation(name):
    samples = decode_to_8khz(encode_format(name)[: len(encode_format(name)) * 4 // 5 + 1])
    assert 0.9 < len(samples) / SAMPLE_RATE < 3
    assert compute_similarity(samples, SPEECH[: len(samples)]) > 0.8


def test_mp4_truncated_before_its_index_is_damaged():
    assert get_error_code(encode_format("m4a")[:-1500]) == "damaged_audio"


@pytest.mark.parametrize("riff_size", [0, 36, 2**31 - 1, 2**32 - 1])
@pytest.mark.parametrize("data_size", [0, 2048, 2**31 - 1, 2**32 - 1])
def test_wrong_wav_header_sizes_lose_no_samples(riff_size, data_size):
    corrupt = WAV[:4] + struct.pack("<I", riff_size) + WAV[8:40] + struct.pack("<I", data_size) + WAV[44:]
    np.testing.assert_array_equal(decode_to_8khz(corrupt), decode_to_8khz(WAV))


@pytest.mark.parametrize("tag", [b"LIST\x0c\0\0\0INFOINAM\0\0\0\0", b"id3 \x04\0\0\0ID3\3", b"TAG" + bytes(125)])
def test_trailing_metadata_is_not_decoded_as_samples(tag):
    np.testing.assert_array_equal(decode_to_8khz(WAV + tag), decode_to_8khz(WAV))


@pytest.mark.parametrize("name", ["m4a", "matroska video"])
def test_non_utf8_metadata_is_ignored(name):
    tagged = FORMATS[name](SPEECH, title="Caf? call")
    assert b"Caf?" in tagged
    np.testing.assert_array_equal(decode_to_8khz(tagged.replace(b"Caf?", b"Caf\xe9")), decode_to_8khz(tagged))


@pytest.mark.parametrize("name", ["opus", "opus at 48 kHz", "vorbis", "bare mp3", "aac"])
def test_concatenated_streams_decode_completely(name):
    assert len(decode_to_8khz(encode_format(name) + FORMATS[name](SPEECH[::-1].copy()))) / SAMPLE_RATE == pytest.approx(
        6, abs=0.6
    )


def test_sample_rate_change_midstream_is_resampled():
    concatenated = encode_format("bare mp3") + FORMATS["bare mp3"](np.c_[SPEECH, SPEECH], rate=48000, bit_rate=96000)
    samples = decode_to_8khz(concatenated)
    assert len(samples) / SAMPLE_RATE == pytest.approx(6, abs=0.5)
    assert compute_similarity(samples[-len(SPEECH) - 500 :]) > 0.85


@pytest.mark.parametrize("scale", [1e-12, 32768, 1e30])
def test_out_of_range_floats_are_rescaled(scale):
    samples = decode_to_8khz(encode_with_sndfile(SPEECH * np.float32(scale), subtype="FLOAT"))
    np.testing.assert_allclose(samples, SPEECH * 0.5 / np.abs(SPEECH).max(), atol=1e-5)


@pytest.mark.parametrize("container", ["ogg", "webm"])
@pytest.mark.parametrize(("bit_rate", "condition"), [(7000, "telephone"), (24000, "microphone")])
def test_opus_bandwidth_matches_packet_mode(container, bit_rate, condition):
    wideband = synthesize_speech(seconds=3, sample_rate=48000) + np.random.default_rng(0).normal(0, 0.02, 3 * 48000)
    audio = decode_audio(encode_with_ffmpeg(wideband, container, "libopus", 48000, bit_rate, source_rate=48000))
    estimator = SignalQualityEstimator(audio.sample_rate)
    estimator.accept_waveform(audio.read_samples())
    assert Quality(3, 0, 0, estimator.bandwidth_hz).condition == condition


@pytest.mark.parametrize(("start", "end"), [(0, None), (1.5, 2), (30, 70), (60, 999)])
def test_segment_equals_slice_of_all_samples(start, end):
    call = decode_audio(
        encode_with_sndfile(np.tile(np.c_[SPEECH, synthesize_speech("bob", 3)], (25, 1))), DecodeOptions(channel=0)
    )
    part, span = call.select_segment(start, end), slice(int(start * SAMPLE_RATE), end and end * SAMPLE_RATE)
    np.testing.assert_array_equal(part.read_samples(), call.read_samples()[span])
    np.testing.assert_array_equal(
        part.get_opposite_channel().read_samples(), call.get_opposite_channel().read_samples()[span]
    )


@pytest.mark.parametrize(("start", "end"), [(3, None), (1500, 2500)])
def test_segment_starting_past_the_end_raises(start, end):
    with pytest.raises(AudioError, match=f"starts at {start} s, and the audio ends at 3.0 s"):
        decode_audio(WAV).select_segment(start, end).read_samples()


def test_amr_dtx_frames_preserve_duration():
    speech, comfort_noise, no_data = b"\x3c" + bytes(range(31)), b"\x44" + bytes(5), b"\x7c"
    samples = decode_to_8khz(b"#!AMR\n" + (speech * 20 + (comfort_noise + no_data * 7) * 5) * 3)
    assert len(samples) == 3 * 60 * 160
    assert samples[-40 * 160 :].std() == pytest.approx(samples[-41 * 160 : -40 * 160].std(), rel=0.2)


@pytest.mark.parametrize(
    ("name", "subtype", "rate"),
    [
        *[(f"a.{extension}", "ULAW", 8000) for extension in ("ulaw", "ul", "mu", "ULAW")],
        *[(f"a.{extension}", "ALAW", 8000) for extension in ("alaw", "al")],
        *[(f"a.sln{kilohertz}", "PCM_16", kilohertz * 1000) for kilohertz in (12, 16, 24, 32, 48, 96, 192)],
        ("a.sln", "PCM_16", 8000),
        ("a.sln44", "PCM_16", 44100),
        ("a.gsm", "GSM610", 8000),
        ("a.vox", "VOX_ADPCM", 8000),
    ],
)
def test_extension_selects_headerless_format(name, subtype, rate):
    audio = decode_audio(encode_with_sndfile(SPEECH, "RAW", subtype, rate), name=name)
    assert (audio.sample_rate, audio.seconds) == (rate, pytest.approx(3))
    assert compute_similarity(soxr.resample(audio.read_samples(), rate, SAMPLE_RATE)) > 0.85


@pytest.mark.parametrize(
    ("name", "codec", "rate", "bit_rate"),
    [
        ("a.g722", "g722", 16000, None),
        ("a.g723", "g723_1", 8000, 6300),
        *[(f"a.g726-{kilobits}", "g726le", 8000, 1000 * kilobits) for kilobits in (16, 24, 32, 40)],
    ],
)
def test_extension_selects_telephony_codec(name, codec, rate, bit_rate):
    samples = decode_to_8khz(encode_with_ffmpeg(SPEECH, codec, codec, rate, bit_rate), name=name)
    assert len(samples) / SAMPLE_RATE == pytest.approx(3, abs=0.05)
    assert compute_similarity(samples) > 0.75


def test_header_overrides_options_and_options_override_extension():
    alaw = encode_with_sndfile(SPEECH, "RAW", "ALAW")
    assert compute_similarity(decode_to_8khz(alaw, decode_options=DecodeOptions(encoding="alaw"), name="a.ulaw")) > 0.99
    np.testing.assert_array_equal(
        decode_to_8khz(WAV, decode_options=DecodeOptions(None, "mulaw", 16000), name="a.gsm"), decode_to_8khz(WAV)
    )


def test_headerless_audio_without_format_is_rejected():
    assert get_error_code(WAV[44:], decode_options=DecodeOptions(encoding="pcm16")) == "sample_rate_needed"
    for utterance_index in range(10):
        for subtype in ("PCM_16", "ULAW", "ALAW"):
            samples = encode_with_sndfile(
                synthesize_speech(seconds=1, utterance_index=utterance_index) / 10 ** (utterance_index % 3),
                "RAW",
                subtype,
            )
            assert get_error_code(samples, name="a.pcm") == "not_audio"
            assert get_error_code(b"\xff\xfb\x90\x00" + samples, name="a.mp3") == "not_audio"


@pytest.mark.parametrize(
    ("encoding", "subtype"), [("pcm16", "PCM_16"), ("mulaw", "ULAW"), ("alaw", "ALAW"), ("gsm", "GSM610")]
)
def test_raw_decoder_matches_libsndfile_for_any_chunking(encoding, subtype):
    content = encode_with_sndfile(SPEECH, "RAW", subtype) + (b"" if encoding == "gsm" else bytes(range(256)))
    expected, _ = soundfile.read(
        io.BytesIO(content), 30000, dtype="float32", format="RAW", subtype=subtype, samplerate=SAMPLE_RATE, channels=1
    )
    boundaries = [0, *sorted(np.random.default_rng(0).integers(len(content), size=60)), len(content)]
    decoder = RawDecoder(encoding)
    chunks = [decoder.decode(content[start:end]) for start, end in itertools.pairwise(boundaries)]
    np.testing.assert_array_equal(np.concatenate(chunks), expected)


def test_path_file_object_and_pipe_decode_identically(tmp_path):
    class Unseekable(io.BytesIO):
        def seekable(self):
            return False

    path = tmp_path / "café 1.sln"
    path.write_bytes(WAV[44:])
    with path.open("rb") as file:
        for samples in (decode_to_8khz(path), decode_to_8khz(file, name=path.name), decode_to_8khz(Unseekable(WAV))):
            np.testing.assert_array_equal(samples, decode_to_8khz(WAV))
    assert get_error_code(tmp_path / "missing.wav") == get_error_code(tmp_path) == "unreadable_file"


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (b"", "empty_audio"),
        (b"<html><body>502 Bad Gateway</body></html>", "not_audio"),
        (encode_with_ffmpeg([], "mp4", "aac", video_codec="mpeg4"), "not_audio"),
        (WAV[:44], "damaged_audio"),
        (WAV[:30], "damaged_audio"),
        (encode_with_sndfile(np.r_[SPEECH, np.float32("nan")], subtype="FLOAT"), "damaged_audio"),
        (encode_with_sndfile(SPEECH, rate=2000), "bad_sample_rate"),
        (encode_with_sndfile(SPEECH[:80], rate=384000), "audio_too_high_rate"),
        (encode_with_sndfile(np.zeros((80, 9))), "audio_too_many_channels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_audio_raises_specific_error_code(content, code):
    assert get_error_code(content) == code


def test_playlist_references_are_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "private.mp3").write_bytes(encode_format("mp3"))
    concat = b"ffconcat version 1.0\nfile private.mp3\n"
    hls = b"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nprivate.mp3\n#EXT-X-ENDLIST\n"
    assert get_error_code(concat, name="a.ffconcat") == get_error_code(hls, name="a.m3u8") == "not_audio"


@pytest.mark.parametrize(
    "name", ["wav PCM_16", "flac", "piped flac", "piped webm", "opus", "opus at 48 kHz", "bare mp3"]
)
def test_duration_limit_is_checked_before_decoding(name):
    with pytest.raises(AudioError, match="longer") as error_info:
        decode_audio(encode_format(name), limits=AudioLimits(max_seconds=2))
    assert error_info.value.code == "audio_too_long"


def test_limits_apply_when_header_understates_duration():
    flac = bytearray(encode_format("flac"))
    flac[22:26] = struct.pack(">I", 100)
    assert get_error_code(bytes(flac), limits=AudioLimits(max_seconds=2)) == "audio_too_long"
    assert get_error_code(WAV, limits=AudioLimits(max_bytes=1000)) == "audio_too_large"


def test_memory_is_bounded_for_long_file(tmp_path):
    path = tmp_path / "long.wav"
    with soundfile.SoundFile(path, "w", SAMPLE_RATE, 2, "ULAW") as file:
        for _ in range(300):
            file.write(np.c_[SPEECH, SPEECH])
    tracemalloc.start()
    count = sum(map(len, decode_audio(path).blocks))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 300 * len(SPEECH)
    assert peak < 10e6  # the samples are 58 MB


def print_whether_decoding_imports_ffmpeg():
    import sys

    from eigenvox.engine.audio.decode import decode_audio

    decode_audio(sys.stdin.buffer).read_samples()
    print("av" in sys.modules)


def test_plain_wav_does_not_load_ffmpeg():
    script = inspect.getsource(print_whether_decoding_imports_ffmpeg) + "print_whether_decoding_imports_ffmpeg()"
    assert subprocess.run([sys.executable, "-c", script], input=WAV, capture_output=True).stdout.strip() == b"False"


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(
    name=st.sampled_from(list(FORMATS)),
    length=st.none() | st.integers(1, 6000),
    corruptions=st.lists(
        st.tuples(st.integers(0, 80) | st.integers(-1500, 6000), st.binary(min_size=1, max_size=4)), max_size=4
    ),
)
@pytest.mark.filterwarnings("error")
def test_corrupt_input_decodes_or_raises_audio_error(name, length, corruptions):
    content = bytearray(encode_format(name))
    for position, replacement in corruptions:
        content[position : position + len(replacement)] = replacement
    try:
        samples = decode_audio(bytes(content[:length]), limits=AudioLimits(max_seconds=60)).read_samples()
    except AudioError:
        return
    assert samples.dtype == np.float32 and samples.ndim == 1 and len(samples)
    assert np.abs(samples).max() <= 2
