"""The front end, checked against a direct float64 implementation of its equations."""

import numpy as np
import pytest

from eigenvox.engine.extractors.config import ExtractorConfig
from eigenvox.engine.features.deltas import compute_deltas
from eigenvox.engine.features.front_end import FrontEnd, FrontEndOptions
from eigenvox.engine.features.mfcc import MfccOptions
from eigenvox.engine.language.gmm import LanguageGmmConfig
from tests.support.voices import synthesize_speech


def test_cepstra_match_their_definition():
    speech = synthesize_speech(seconds=1)
    mfcc = MfccOptions(frame_ms=25, bands=20, cepstra=12, low_hz=300, high_hz=3300, floor_db=-50)
    actual = FrontEnd().compute_features(speech, 8000, FrontEndOptions(mfcc=mfcc, subtract_mean=False, deltas=0))

    samples = (speech - speech.mean(dtype=float)) / speech.std(dtype=float)
    samples = np.r_[samples[0], samples[1:] - 0.97 * samples[:-1]]
    mel = 2595 * np.log10(1 + np.r_[300, 3300, np.arange(129) * 8000 / 256] / 700)
    edges = np.linspace(mel[0], mel[1], 22)
    filters = np.array([np.interp(mel[2:], edges[band : band + 3], [0, 1, 0]) for band in range(20)])
    cosines = np.sqrt(2 / 20) * np.cos(np.pi * np.arange(13)[:, None] * (np.arange(20) + 0.5) / 20)
    cosines[0] /= np.sqrt(2)
    assert len(actual) == 1 + (len(samples) - 200) // 80
    for index, frame in enumerate(actual):
        power = (
            np.abs(np.fft.rfft(samples[80 * index :][:200] * np.hamming(200), 256)) ** 2 / (np.hamming(200) ** 2).sum()
        )
        np.testing.assert_allclose(frame, cosines @ np.log(filters @ power / filters.sum(axis=1) + 1e-5), atol=2e-3)


def test_deltas_are_least_squares_slopes():
    frames = np.random.default_rng(0).standard_normal((12, 3))
    slopes = [np.polyfit(np.arange(5), frames[start : start + 5], 1)[0] for start in range(8)]
    np.testing.assert_allclose(compute_deltas(frames, 2)[2:-2], slopes, atol=1e-9)


WIDEBAND = {"front_end": {"mfcc": {"high_hz": 7600}}}


@pytest.mark.parametrize(
    ("section", "settings"),
    [
        (ExtractorConfig, {"gmm": WIDEBAND}),
        (LanguageGmmConfig, {"kind": "gmm", "gmm": WIDEBAND}),
    ],
)
def test_bands_above_nyquist_are_rejected(section, settings):
    section(**settings, preprocessing={"sample_rate": 16000})
    with pytest.raises(ValueError, match="above half"):
        section(**settings)
