"""Mu-law declared as A-law and the reverse. libsndfile is the reference codec."""

import numpy as np
import pytest

from eigenvox.engine.audio.decode import DecodeOptions, decode_audio
from eigenvox.engine.audio.raw import RawDecoder
from eigenvox.engine.errors import AudioError
from tests.support.containers import encode_with_sndfile
from tests.support.voices import SAMPLE_RATE, synthesize_speech

SPEECH = synthesize_speech(seconds=3)
TIME = np.arange(len(SPEECH)) / SAMPLE_RATE
SIGNALS = {
    "speech": SPEECH,
    "quiet speech": 0.02 * SPEECH,
    "clipped speech": np.clip(20 * SPEECH, -0.99, 0.99),
    "speech after silence": np.r_[0 * SPEECH, SPEECH],
    "speech with a DC offset": 0.3 * SPEECH + 0.05,
    "noise": 0.05 * np.random.default_rng(0).standard_normal(len(TIME)),
    "ringback tone": 0.2 * np.sin(2 * np.pi * 425 * TIME),
}
LAWS = pytest.mark.parametrize(("subtype", "law", "wrong_law"), [("ULAW", "mulaw", "alaw"), ("ALAW", "alaw", "mulaw")])


@LAWS
@pytest.mark.parametrize("name", SIGNALS)
def test_headerless_audio_decodes_with_its_true_law(name, subtype, law, wrong_law):
    expected = decode_audio(encode_with_sndfile(SIGNALS[name], subtype=subtype)).read_samples()
    content = encode_with_sndfile(SIGNALS[name], "RAW", subtype)
    for encoding in (law, wrong_law):
        np.testing.assert_array_equal(decode_audio(content, DecodeOptions(encoding=encoding)).read_samples(), expected)


@LAWS
def test_stream_is_corrected_within_half_a_second(subtype, law, wrong_law):
    content, decoder = encode_with_sndfile(SPEECH, "RAW", subtype), RawDecoder(wrong_law)
    samples = np.concatenate([decoder.decode(content[start : start + 160]) for start in range(0, len(content), 160)])
    np.testing.assert_array_equal(samples[SAMPLE_RATE // 2 :], RawDecoder(law).decode(content)[SAMPLE_RATE // 2 :])


@LAWS
@pytest.mark.parametrize("is_still_recording", [False, True])
def test_wav_header_with_the_wrong_law_is_rejected(subtype, law, wrong_law, is_still_recording):
    content = bytearray(encode_with_sndfile(SPEECH, subtype=subtype))
    content[20] ^= 1  # the format tag is 6 for A-law and 7 for mu-law
    if is_still_recording:
        size_offset = content.index(b"data") + 4
        content[size_offset : size_offset + 4] = bytes(4)
    with pytest.raises(AudioError, match=f"declares {wrong_law}, but the samples are {law}"):
        decode_audio(bytes(content)).read_samples()
