"""Augmentation effects and channel simulation, measured on noise and a synthetic vowel."""

import numpy as np
import pytest
import scipy.linalg
import scipy.signal

from eigenvox.trainer.augmentation import effects
from eigenvox.trainer.augmentation.recipe import ChannelSimulationRecipe
from eigenvox.trainer.augmentation.telephone_channel import simulate_telephone_channel
from tests.support.voices import SAMPLE_RATE, synthesize_speech

PITCH, FORMANT = 100, 1200
NOISE = np.random.default_rng(0).standard_normal(3 * SAMPLE_RATE).astype(np.float32)


def synthesize_vowel():
    pulses = np.arange(3 * SAMPLE_RATE) % (SAMPLE_RATE // PITCH) == 0
    pole = 0.93 * np.exp(2j * np.pi * FORMANT / SAMPLE_RATE)
    return scipy.signal.lfilter([1], np.poly([pole, pole.conjugate()]), pulses + 0.003 * NOISE).astype(np.float32)


def measure_level_db(samples):
    return 20 * np.log10(samples.std())


@pytest.mark.parametrize("size", [1, 255, 256, 8001])
def test_stft_round_trip_is_identity(size):
    np.testing.assert_allclose(
        effects.apply_in_stft_domain(NOISE[:size], lambda spectra: spectra), NOISE[:size], atol=1e-5
    )


@pytest.mark.parametrize(("floor", "exponent", "range_db"), [(0, 0.5, 10), (0, 1, 0), (5, -1, 40)])
def test_compressor_narrows_and_gate_widens_dynamic_range(floor, exponent, range_db):
    compressed = effects.apply_compressor(np.r_[NOISE, NOISE / 10], 0.02, floor, exponent)
    assert measure_level_db(compressed[SAMPLE_RATE : 2 * SAMPLE_RATE]) - measure_level_db(
        compressed[-SAMPLE_RATE:]
    ) == pytest.approx(range_db, abs=0.5)


def test_spectral_subtraction_preserves_speech_level():
    denoised = effects.apply_spectral_subtraction(np.r_[0.01 * NOISE + synthesize_vowel(), 0.01 * NOISE], 6, 0.1)
    assert measure_level_db(denoised[: 2 * SAMPLE_RATE]) == pytest.approx(measure_level_db(synthesize_vowel()), abs=0.5)
    assert measure_level_db(denoised[-2 * SAMPLE_RATE :]) < measure_level_db(0.01 * NOISE) - 6


@pytest.mark.parametrize("seed", range(8))
def test_processing_changes_the_signal_and_preserves_silence(seed):
    def simulate_channel(samples, probability):
        options = ChannelSimulationRecipe(processing_probability=probability, codecs={"mulaw": 1})
        return simulate_telephone_channel(samples, samples[:0], options, np.random.default_rng(seed))

    unprocessed, processed = simulate_channel(synthesize_speech(), 0), simulate_channel(synthesize_speech(), 1)
    assert 0.5 < np.corrcoef(unprocessed, processed)[0, 1] < 0.9999
    assert not simulate_channel(np.zeros(SAMPLE_RATE, np.float32), 1).any()
