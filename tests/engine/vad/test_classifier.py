"""The speech classifier removes music and noise bursts from the energy VAD's output, and leaves speech unchanged."""

from importlib.resources import files

import numpy as np
import pytest

from eigenvox.engine.audio.decode import decode_audio
from eigenvox.engine.audio.resampling import resample
from eigenvox.engine.bundle.self_test import TEST_SIGNAL_SAMPLE_RATE, generate_test_signal
from eigenvox.engine.vad.detector import (
    FRAMES_PER_SECOND,
    VadOptions,
    apply_energy_vad,
    compute_vad_spectra,
    detect_speech,
)
from eigenvox.engine.vad.streaming import StreamingVad
from eigenvox.trainer.augmentation.telephone_channel import apply_codec
from tests.support.voices import SAMPLE_RATE, synthesize_speech

TIME = np.arange(10 * SAMPLE_RATE) / SAMPLE_RATE


def generate_melody():
    """Return plucked notes in thirds, four a second, over faint noise."""
    rng = np.random.default_rng(0)
    pitch_hz = 220 * 2 ** (rng.choice([0, 2, 4, 7, 9, 12], 40) / 12)[(4 * TIME).astype(int)]
    partials = [np.sin(2 * np.pi * k * ratio * pitch_hz * TIME) / k for k in range(1, 7) for ratio in (1, 1.26)]
    return (0.1 * sum(partials) * np.exp(-12 * (TIME % 0.25)) + rng.normal(0, 1e-3, len(TIME))).astype(np.float32)


def generate_noise_bursts(period_seconds):
    noise = np.random.default_rng(0).standard_normal(len(TIME))
    return (noise * np.where(TIME % period_seconds < 0.6 * period_seconds, 0.1, 0.001)).astype(np.float32)


def read_demo_clip(name="john-enrol"):
    return decode_audio((files("eigenvox.demo") / f"{name}.wav").read_bytes()).read_samples()


def compute_mask(samples, sample_rate=SAMPLE_RATE):
    return detect_speech(samples, sample_rate, VadOptions()).speech


def compute_energy_vad_mask(samples, sample_rate=SAMPLE_RATE):
    return apply_energy_vad(compute_vad_spectra(samples, sample_rate), VadOptions()).speech


NON_SPEECH = {"melody": generate_melody(), "fast": generate_noise_bursts(0.3), "slow": generate_noise_bursts(1.2)}


@pytest.mark.parametrize("name", NON_SPEECH)
@pytest.mark.parametrize("codec", ["mulaw", "gsm"])
def test_music_and_noise_bursts_are_not_speech(name, codec):
    samples = apply_codec(NON_SPEECH[name], codec, np.random.default_rng(0))
    assert compute_energy_vad_mask(samples).mean() > 0.3
    assert compute_mask(samples).mean() < 0.02


@pytest.mark.parametrize("name", ["john-enrol", "john-test", "ljspeech-enrol", "ljspeech-test"])
@pytest.mark.parametrize("gain", [1, 1e-4])
def test_speech_frames_are_unchanged_at_any_gain(name, gain):
    samples = gain * read_demo_clip(name)
    np.testing.assert_array_equal(compute_mask(samples), compute_energy_vad_mask(samples))


@pytest.mark.parametrize("sample_rate", [8000, 16000])
def test_self_test_signal_and_synthetic_voices_are_unchanged(sample_rate):
    """Every stored bundle holds the voiceprint of the self-test signal, and fails to load if that changes."""
    voices = [synthesize_speech(f"s{index}", 4, index, f"l{index}", sample_rate) for index in range(10)]
    for samples in [resample(generate_test_signal(), TEST_SIGNAL_SAMPLE_RATE, sample_rate), *voices]:
        np.testing.assert_array_equal(compute_mask(samples, sample_rate), compute_energy_vad_mask(samples, sample_rate))


def test_speech_over_music_is_kept():
    speech, music = read_demo_clip()[: len(TIME)], NON_SPEECH["melody"]
    mixture = speech + 0.3 * speech.std() / music.std() * music[: len(speech)]
    is_speech = compute_mask(speech)
    assert compute_mask(mixture)[is_speech].sum() > 0.98 * compute_energy_vad_mask(mixture)[is_speech].sum()


def test_speech_between_music_is_located_within_a_second():
    speech, music = read_demo_clip()[: 5 * SAMPLE_RATE], NON_SPEECH["melody"]
    music_frames = 10 * FRAMES_PER_SECOND
    mask = compute_mask(np.concatenate([music, speech, music]))
    assert not mask[: music_frames - FRAMES_PER_SECOND].any()
    assert not mask[FRAMES_PER_SECOND - music_frames :].any()
    assert mask[music_frames:-music_frames].sum() > 0.9 * compute_mask(speech).sum()


@pytest.mark.parametrize("chunk_size", [160, 7777, 10**6])
def test_streaming_gives_the_frames_of_the_whole_recording(chunk_size):
    speech, music = read_demo_clip()[:20_000], NON_SPEECH["melody"][:25_000]
    samples = np.tile(np.concatenate([speech, music]), 7)
    vad, chunks = StreamingVad(SAMPLE_RATE, VadOptions()), []
    for start in range(0, len(samples), chunk_size):
        chunks += vad.accept_waveform(samples[start : start + chunk_size])
    indices = np.concatenate([chunk.frame_indices for chunk in [*chunks, vad.get_pending_speech()]])
    np.testing.assert_array_equal(indices, np.flatnonzero(compute_mask(samples)))
    assert 0 < len(indices) < 0.8 * compute_energy_vad_mask(samples).sum()


def test_inputs_of_a_few_frames_have_one_decision_for_each_frame():
    speech = read_demo_clip()[SAMPLE_RATE:]
    for frame_count in range(30):
        assert len(compute_mask(speech[: 96 + 160 * frame_count])) == frame_count
