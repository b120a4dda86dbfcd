import numpy as np
import pytest

from eigenvox.engine.runtime.quantization import Encoding, Moments, quantize_layer


def test_rectified_moments_match_sampling():
    moments = Moments(np.array([-2.0, 0, 1, 5, 3]), np.array([1.0, 2, 1, 0.5, 0]))
    samples = np.maximum(np.random.default_rng(0).normal(moments.mean, moments.std, (200_000, 5)), 0)
    np.testing.assert_allclose(moments.rectify().mean, samples.mean(axis=0), atol=0.01)
    np.testing.assert_allclose(moments.rectify().std, samples.std(axis=0), atol=0.01)


def test_integer_layer_matches_the_float_layer_without_mean_error():
    rng = np.random.default_rng(0)
    weight, bias = rng.standard_normal((8, 64)), rng.standard_normal(8)
    source = Encoding(rng.uniform(0.01, 0.02, 64) * rng.choice([-1, 1], 64), rng.uniform(0, 255, 64))
    target = Encoding.from_range(np.full(8, -40.0), rng.uniform(40, 60, 8))
    codes = rng.integers(0, 256, (500, 64))
    inputs = source.scale * (codes - source.offset)
    layer = quantize_layer(weight, bias, source, inputs.mean(axis=0), target)
    error = layer.scale * (codes @ layer.weight.T + layer.bias) - target.encode(inputs @ weight.T + bias)
    assert np.abs(error).max() < 1.5
    assert np.abs(error.mean(axis=0)).max() < 0.01


@pytest.mark.parametrize("distribution", ["standard_normal", "standard_cauchy", "random"])
def test_adjacent_products_cannot_saturate_an_int16(distribution):
    weight = getattr(np.random.default_rng(0), distribution)((500, 32, 3))
    source, target = (Encoding(np.ones(size), np.zeros(size)) for size in (32, 500))
    codes = quantize_layer(weight, np.zeros(500), source, np.zeros(32), target).weight.astype(int)
    for same_sign in (np.maximum(codes, 0), np.maximum(-codes, 0)):
        assert 255 * (same_sign[:, 0::2] + same_sign[:, 1::2]).max() <= np.iinfo(np.int16).max
    assert np.abs(codes).max(axis=(1, 2)).min() >= 63


def test_an_all_zero_filter_outputs_its_bias():
    source, target = (Encoding(np.ones(size), np.zeros(size)) for size in (4, 1))
    layer = quantize_layer(np.zeros((1, 4)), np.array([200.0]), source, np.ones(4), target)
    assert layer.scale * layer.bias == pytest.approx([200])
