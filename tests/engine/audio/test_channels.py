"""Selection of the channel with speech in a multichannel recording."""

import numpy as np
import pytest
import scipy.signal

from eigenvox.engine.audio.decode import DecodeOptions, decode_audio
from eigenvox.engine.errors import AudioError
from tests.support.containers import encode_with_ffmpeg, encode_with_sndfile
from tests.support.voices import SAMPLE_RATE, synthesize_speech

ANN, BOB = synthesize_speech("ann"), synthesize_speech("bob")
TIME = np.arange(len(ANN)) / SAMPLE_RATE
NOISE = np.random.default_rng(0).standard_normal(len(ANN))
FIRST_HALF = TIME < 3

NO_OTHER_PARTY = {
    "silence": 0 * ANN,
    "DC offset": 0 * ANN + 0.2,
    "low-level noise": 0.001 * NOISE,
    "noise louder than the speech": 0.2 * NOISE,
    "noise that starts late": 0.05 * NOISE * ~FIRST_HALF,
    "hum": 0.3 * np.sin(2 * np.pi * 50 * TIME),
    "rumble": 0.002 * scipy.signal.lfilter([1], [1, -0.999], NOISE),
    "ringback tone": 0.2 * (np.sin(2 * np.pi * 400 * TIME) + np.sin(2 * np.pi * 450 * TIME)) * (TIME % 0.6 < 0.4),
    "a click": 0.9 * (TIME == 1.02),
    "a quieter copy": 0.1 * ANN,
    "an inverted copy": -0.9 * ANN,
    "a noisy copy": 0.5 * ANN + 0.01 * NOISE,
    "a second microphone": scipy.signal.lfilter([0] * 30 + [0.5, 0.2] + [0] * 150 + [0.2], 1, ANN),
    "a faint late echo": 0.03 * np.roll(ANN, SAMPLE_RATE // 4),
}
TWO_PARTIES = {
    "overlapping": (ANN, BOB),
    "alternating": (ANN * FIRST_HALF, BOB * ~FIRST_HALF),
    "one 30 dB quieter": (ANN * FIRST_HALF, 0.03 * BOB * ~FIRST_HALF),
    "one speaks for 1 s": (ANN * (TIME < 5), BOB * (TIME > 5)),
    "overlapping with crosstalk": (ANN + 0.1 * BOB, BOB + 0.1 * ANN),
    "alternating with crosstalk": (np.where(FIRST_HALF, ANN, 0.3 * BOB), np.where(FIRST_HALF, 0.3 * ANN, BOB)),
    "after a shared greeting": (ANN, np.where(FIRST_HALF, ANN, BOB)),
}


@pytest.mark.parametrize("speech_channel", [0, 1])
@pytest.mark.parametrize("other", NO_OTHER_PARTY)
def test_only_speech_channel_is_selected(other, speech_channel):
    channels = np.roll(np.c_[ANN, NO_OTHER_PARTY[other]], speech_channel, axis=1)
    np.testing.assert_allclose(decode_audio(encode_with_sndfile(channels)).read_samples(), ANN, atol=1e-4)


def test_lossy_coded_copy_is_not_a_second_party():
    assert decode_audio(encode_with_ffmpeg(np.c_[0.5 * ANN, -ANN], "mp3", "mp3", 22050, 32000)).channel == 1


def test_speech_channel_is_selected_among_six():
    assert (
        decode_audio(encode_with_sndfile(np.c_[0 * ANN, 0.01 * NOISE, ANN, 0 * ANN, 0.2 * ANN, 0 * ANN])).channel == 2
    )


@pytest.mark.parametrize("call", TWO_PARTIES)
def test_two_parties_raise_channel_needed(call):
    with pytest.raises(AudioError, match="Channels 0 and 1") as error_info:
        decode_audio(encode_with_sndfile(np.stack(TWO_PARTIES[call], axis=1))).read_samples()
    assert error_info.value.code == "channel_needed"


@pytest.mark.parametrize("tracks", [np.c_[ANN, BOB], [ANN, BOB]], ids=["channels", "tracks"])
def test_channel_option_selects_each_party(tracks):
    call = encode_with_ffmpeg(tracks, "matroska", "pcm_s16le")
    with pytest.raises(AudioError, match="Set channel"):
        decode_audio(call).read_samples()
    audio = decode_audio(call, DecodeOptions(channel=1))
    np.testing.assert_allclose(audio.read_samples(), BOB, atol=1e-4)
    np.testing.assert_allclose(audio.get_opposite_channel().read_samples(), ANN, atol=1e-4)
    for channel in (-1, 2):
        with pytest.raises(AudioError, match="channels 0 to 1"):
            decode_audio(call, DecodeOptions(channel=channel))


@pytest.mark.parametrize("channels", [ANN, np.c_[ANN, ANN], np.c_[ANN, -0.5 * ANN]], ids=["mono", "copy", "inverted"])
def test_copy_of_the_speech_is_not_an_opposite_channel(channels):
    assert decode_audio(encode_with_sndfile(channels), DecodeOptions(channel=0)).get_opposite_channel() is None
