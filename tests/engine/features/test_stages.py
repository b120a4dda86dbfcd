"""Feature warping, RASTA, shifted deltas, Wiener filtering and VTLN, and their order in the front end."""

import numpy as np
import pytest
import scipy.signal
import scipy.stats

from eigenvox.engine.features import warping
from eigenvox.engine.features.deltas import compute_deltas
from eigenvox.engine.features.front_end import FrontEnd, FrontEndOptions
from eigenvox.engine.features.mfcc import MfccOptions, get_mel_filters
from eigenvox.engine.features.rasta import apply_rasta
from eigenvox.engine.features.shifted_deltas import ShiftedDeltaOptions, compute_shifted_deltas
from eigenvox.engine.features.vtln import warp_frequencies
from eigenvox.engine.features.wiener import WienerOptions, compute_wiener_gains


def generate_noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@pytest.mark.parametrize(("count", "half_window"), [(1, 150), (40, 150), (700, 150), (700, 300), (90, 3)])
def test_warping_gives_normal_quantile_of_window_rank(count, half_window, monkeypatch):
    monkeypatch.setattr(warping, "BLOCK_FRAMES", 256)
    frames = np.exp(generate_noise(count, 3)).round(1)  # skewed, and with ties
    expected = []
    for time in range(count):
        start = max(0, time - half_window)
        window = frames[start : time + half_window + 1]
        rank = scipy.stats.rankdata(window, "ordinal", axis=0)[time - start]
        expected.append((rank.astype(np.float64) - 0.5) / len(window))
    np.testing.assert_allclose(warping.warp_features(frames, half_window), scipy.stats.norm.ppf(expected), atol=1e-6)


def test_rasta_is_the_published_filter_without_its_delay():
    frames = np.pad(generate_noise(300, 4), [(4, 4), (0, 0)])
    expected = scipy.signal.lfilter([0.2, 0.1, 0, -0.1, -0.2], [1, -0.98], frames, axis=0)
    np.testing.assert_allclose(apply_rasta(frames, 0.98)[:-2], expected[2:], atol=1e-5)


def test_rasta_removes_constant_offset():
    frames = generate_noise(200, 4)
    np.testing.assert_allclose(
        apply_rasta(frames + np.float32([3, -2, 0, 9]), 0.98), apply_rasta(frames, 0.98), atol=1e-4
    )


@pytest.mark.parametrize("count", [1, 10, 60])
@pytest.mark.parametrize(("spread", "shift", "blocks"), [(1, 3, 7), (2, 2, 3)])
def test_shifted_deltas_follow_their_definition(count, spread, shift, blocks):
    statics = generate_noise(count, 7)

    def get_frame(time):
        return statics[min(max(time, 0), count - 1)]

    expected = [
        np.concatenate([get_frame(t + i * shift + spread) - get_frame(t + i * shift - spread) for i in range(blocks)])
        for t in range(count)
    ]
    actual = compute_shifted_deltas(statics, ShiftedDeltaOptions(spread=spread, shift=shift, blocks=blocks))
    np.testing.assert_array_equal(actual, expected)


def test_wiener_gain_is_speech_fraction_of_power():
    background = np.float32([1, 2, 4, 1])
    speech = np.float32([9, 2, 0, 99])
    power = np.concatenate([np.tile(background, (20, 1)), np.tile(background + speech, (80, 1))])
    gains = compute_wiener_gains(power, WienerOptions(min_gain=0.1))
    np.testing.assert_allclose(gains[50], [0.9, 0.5, 0.1, 0.99], rtol=1e-5)
    np.testing.assert_allclose(gains[5], 0.1)


@pytest.mark.parametrize("exponent", [1, 2])
def test_wiener_filter_reduces_cepstral_error_in_noise(exponent):
    time = np.arange(32000) / 8000
    clean = sum(np.sin(2 * np.pi * 130 * k * time) / k**2 for k in range(1, 25)) * (np.sin(2 * np.pi * 3 * time) > -0.5)
    clean = clean.astype(np.float32)
    plain = FrontEndOptions(mfcc=MfccOptions(exponent=exponent), deltas=0, subtract_mean=False)
    denoising = plain.model_copy(update={"wiener": WienerOptions()})
    noisy, target = clean + 0.05 * generate_noise(len(clean)), FrontEnd().compute_features(clean, 8000, plain)
    before, after = (
        np.abs(FrontEnd().compute_features(noisy, 8000, options) - target)[:, 0].mean()
        for options in (plain, denoising)
    )
    assert after < 0.8 * before


@pytest.mark.parametrize("factor", [0.88, 1.12])
def test_vtln_scales_frequencies_and_fixes_endpoints(factor):
    warped_hz = warp_frequencies(np.linspace(0, 4000, 81), factor, 4000)
    assert (warped_hz[0], warped_hz[20], warped_hz[-1]) == pytest.approx((0, 1000 * factor, 4000))
    assert (np.diff(warped_hz) > 0).all()
    options = MfccOptions()
    plain_bin, scaled_bin = 50, round(50 * factor)
    assert (
        get_mel_filters(8000, options, factor)[plain_bin].argmax()
        == get_mel_filters(8000, options)[scaled_bin].argmax()
    )


def test_stage_order_matches_each_paper():
    speech = generate_noise(40000)
    statics = FrontEnd().compute_features(speech, 8000, FrontEndOptions(subtract_mean=False, deltas=0))

    hubeika = FrontEnd().compute_features(speech, 8000, FrontEndOptions(warp_seconds=3, deltas=3))
    warped_statics = warping.warp_features(statics - statics.mean(axis=0), 150)
    np.testing.assert_allclose(
        hubeika[:, 60:], compute_deltas(compute_deltas(compute_deltas(warped_statics, 2), 2), 2), atol=1e-6
    )

    atvs = FrontEnd().compute_features(
        speech, 8000, FrontEndOptions(deltas=1, normalize_deltas=True, rasta_pole=0.98, warp_seconds=3)
    )
    both = np.hstack([statics, compute_deltas(statics, 2)])
    np.testing.assert_allclose(atvs, warping.warp_features(apply_rasta(both - both.mean(axis=0), 0.98), 150), atol=1e-6)

    language = FrontEndOptions(mfcc=MfccOptions(cepstra=6), deltas=0, shifted_deltas=ShiftedDeltaOptions())
    assert FrontEnd().compute_features(speech, 8000, language).shape == (len(statics), 56)
