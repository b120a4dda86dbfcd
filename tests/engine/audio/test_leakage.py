"""Removal of the other party's leakage from the requested channel."""

import numpy as np
import pytest
import scipy.signal

from eigenvox.engine.audio.decode import DecodeOptions, decode_audio
from tests.support.containers import encode_with_sndfile
from tests.support.voices import SAMPLE_RATE, synthesize_speech

TURN = 5 * SAMPLE_RATE
CALLER = np.pad(synthesize_speech("ann", 5), (TURN, 0))
AGENT = np.pad(synthesize_speech("bob", 5), (0, TURN))
NOISE = 1e-4 * np.random.default_rng(0).standard_normal(2 * TURN)


def decode_channel(channels, channel=0, rate=SAMPLE_RATE):
    content = encode_with_sndfile(np.stack(channels, axis=1), subtype="FLOAT", rate=rate)
    return decode_audio(content, DecodeOptions(channel=channel))


@pytest.mark.parametrize("channel", [0, 1])
@pytest.mark.parametrize(("attenuation_db", "delay_seconds"), [(10, 0), (20, 0.05), (30, 0.25), (20, -0.1)])
def test_leakage_is_removed_and_own_speech_is_kept(attenuation_db, delay_seconds, channel):
    echo = scipy.signal.lfilter([0.7, 0.3], 1, np.roll(AGENT, round(delay_seconds * SAMPLE_RATE)))
    channels = [CALLER + 10 ** (-attenuation_db / 20) * echo + NOISE, AGENT + 0.05 * CALLER]
    samples = decode_channel(channels[:: 1 - 2 * channel], channel).read_samples()
    assert samples[: TURN - SAMPLE_RATE // 4].std() < 3 * NOISE.std()
    assert samples[TURN:].std() == pytest.approx(CALLER[TURN:].std(), rel=0.02)


def test_channel_with_only_leakage_has_only_noise():
    assert decode_channel([0.05 * AGENT + NOISE, AGENT]).read_samples().std() < 3 * NOISE.std()


def test_segment_of_a_recording_with_several_blocks_is_aligned():
    audio = decode_channel([CALLER + 0.1 * AGENT + NOISE, AGENT], rate=48000)
    samples = audio.read_samples()
    assert samples[: 4 * 48000].std() < 3 * NOISE.std()
    np.testing.assert_array_equal(audio.select_segment(3, 7).read_samples(), samples[3 * 48000 : 7 * 48000])


@pytest.mark.parametrize(
    "channels",
    [
        (CALLER + NOISE, AGENT),
        (CALLER + NOISE, AGENT + 0.1 * CALLER),
        (0.1 * CALLER + NOISE, np.roll(AGENT, TURN)),
        (CALLER, CALLER),
        (0.3 * np.roll(CALLER, 20) + NOISE, CALLER),
        (CALLER, 0 * CALLER),
    ],
    ids=["clean call", "leakage in the other direction", "double talk", "dual mono", "stereo", "silent opposite"],
)
def test_channel_without_leakage_is_unchanged(channels):
    np.testing.assert_allclose(decode_channel(channels).read_samples(), channels[0], atol=1e-6)
