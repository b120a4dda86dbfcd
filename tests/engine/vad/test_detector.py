"""The energy VAD detects speech at any gain, and rejects signaling tones and noise."""

import numpy as np
import pytest

from eigenvox.engine.vad.detector import FRAMES_PER_SECOND, VadOptions, apply_energy_vad, compute_vad_spectra
from eigenvox.trainer.augmentation.telephone_channel import apply_codec
from tests.support.voices import synthesize_speech

TIME = np.arange(80_000) / 8000


def generate_cadenced_tone(frequencies, cadence, modulation_hz=0):
    tone = sum(np.sin(2 * np.pi * frequency_hz * TIME) for frequency_hz in frequencies) * (
        1 + 0.9 * np.sin(2 * np.pi * modulation_hz * TIME)
    )
    return tone * (np.searchsorted(np.cumsum(cadence), TIME % sum(cadence), "right") % 2 == 0)


def generate_dtmf(seconds):
    key = (TIME // (2 * seconds)).astype(int)
    low, high = np.array([697, 770, 852, 941])[key % 4], np.array([1209, 1336, 1477])[key % 3]
    return (np.sin(2 * np.pi * low * TIME) + np.sin(2 * np.pi * high * TIME)) * (TIME % (2 * seconds) < seconds)


SIGNALS = {
    "North American ringback": generate_cadenced_tone([440, 480], [2, 2]),
    "British ringback": generate_cadenced_tone([400, 450], [0.4, 0.2, 0.4, 2]),
    "European ringback": generate_cadenced_tone([425], [1, 3]),
    "Japanese ringback": generate_cadenced_tone([400], [1, 2], 16),
    "Indian ringback": generate_cadenced_tone([400], [0.4, 0.2, 0.4, 2], 25),
    "Australian ringback": generate_cadenced_tone([400, 425, 450], [0.4, 0.2, 0.4, 2]),
    "busy": generate_cadenced_tone([480, 620], [0.25, 0.25]),
    "congestion": generate_cadenced_tone([425], [0.16, 0.16]),
    "dial tone": generate_cadenced_tone([350, 440], [10, 1]),
    "fax": generate_cadenced_tone([1100], [0.5, 3]),
    "fast DTMF": generate_dtmf(0.05),
    "slow DTMF": generate_dtmf(0.2),
}


def measure_speech_seconds(samples):
    spectra = compute_vad_spectra(samples.astype(np.float32), 8000)
    return apply_energy_vad(spectra, VadOptions()).speech.sum() / FRAMES_PER_SECOND


@pytest.mark.parametrize("name", SIGNALS)
@pytest.mark.parametrize("channel", ["clean", "noisy", "mulaw", "gsm"])
def test_signaling_tones_are_not_speech(name, channel):
    rng = np.random.default_rng(0)
    signal = (0.3 * SIGNALS[name] / np.abs(SIGNALS[name]).max()).astype(np.float32)
    if channel != "clean":
        signal = signal + 0.003 * rng.standard_normal(len(signal), np.float32)
    assert measure_speech_seconds(apply_codec(signal, channel, rng) if channel in ("mulaw", "gsm") else signal) < 1


def test_noise_is_not_speech_even_after_digital_silence():
    noise = np.random.default_rng(0).standard_normal(40_000)
    assert measure_speech_seconds(np.r_[np.zeros(40_000), noise]) == measure_speech_seconds(np.cumsum(noise)) == 0


def test_speech_duration_is_invariant_to_gain_offset_and_ringback():
    speech = synthesize_speech(seconds=6)
    seconds = measure_speech_seconds(speech)
    assert seconds > 4.5
    assert (
        measure_speech_seconds(speech / 3000)
        == measure_speech_seconds(speech + 0.2)
        == pytest.approx(seconds, abs=0.05)
    )
    assert measure_speech_seconds(np.r_[0.3 * SIGNALS["British ringback"][:48_000], speech]) == pytest.approx(
        seconds, abs=0.3
    )
