"""The 8-bit graph against the float graph, with random weights."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import TensorProto

from eigenvox.engine.errors import AudioError, WeightsUnavailableError
from eigenvox.engine.extractors.campplus.dense_tdnn import add_norm_relu
from eigenvox.engine.extractors.campplus.embedder import CampPlusEmbedder, compute_features
from eigenvox.engine.extractors.campplus.layers import read_batch_norm
from eigenvox.engine.runtime.graph import GraphBuilder
from eigenvox.engine.runtime.quantization import Encoding
from eigenvox.engine.runtime.session import open_session
from tests.support.campplus import make_random_state, write_checkpoint
from tests.support.campplus_float import build_float_graph
from tests.support.voices import synthesize_speech


@pytest.fixture(scope="module")
def state():
    """Random weights with measured batch normalization statistics, from which the 8-bit ranges derive."""
    state = make_random_state()
    session = open_session(build_float_graph(state, training=True))
    rates = (8000, 16000, 8000, 16000)
    features = [
        compute_features(synthesize_speech(f"speaker-{n}", 2, sample_rate=rate), rate) for n, rate in enumerate(rates)
    ]
    names = [output.name for output in session.get_outputs()]
    statistics = dict(zip(names, session.run(None, {"features": np.concatenate(features)}), strict=True))
    del statistics["xvector.dense.nonlinear.batchnorm.running_var"]  # one embedding has no variance
    return state | statistics


@pytest.fixture(scope="module")
def checkpoint(state, tmp_path_factory):
    directory = tmp_path_factory.mktemp("campplus")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EIGENVOX_CACHE_DIR", str(directory))
        yield directory / "random.pt", write_checkpoint(directory / "random.pt", state)


@pytest.fixture(scope="module")
def embedder(checkpoint):
    return CampPlusEmbedder(*checkpoint)


@pytest.fixture(scope="module")
def float_session(state):
    return open_session(build_float_graph(state))


# 2.02 s is exactly one segment of the context mask, and 2.03 s adds a segment of one frame.
@pytest.mark.parametrize("seconds", [0.25, 1, 2.02, 2.03, 3, 6])
@pytest.mark.parametrize("sample_rate", [8000, 16000])
def test_embedding_matches_the_float_graph(embedder, float_session, sample_rate, seconds):
    speech = synthesize_speech(seconds=6, sample_rate=sample_rate)[: round(seconds * sample_rate)]
    expected = float_session.run(None, {"features": compute_features(speech, sample_rate)})[0][0]
    actual = embedder.compute_embedding(speech, sample_rate)
    assert (actual.shape, actual.dtype) == ((192,), np.float32)
    # A random network amplifies rounding far more than a trained one. An unrelated embedding has an error above 1.
    assert np.linalg.norm(actual - expected) < 0.4 * np.linalg.norm(expected)


def test_clamp_equals_batch_norm_and_relu_for_either_sign_of_gain():
    gain, shift = np.array([1.5, -0.7, 2, 2, -1, -1]), np.array([0.3, 0.5, 90, -90, 90, -90])
    state = {"norm.weight": gain, "norm.bias": shift, "norm.running_mean": np.zeros(6), "norm.running_var": np.ones(6)}
    graph, encoding = GraphBuilder(), Encoding(np.full(6, 0.05), np.full(6, 128.0))
    codes = graph.add_node("Cast", "codes", to=TensorProto.UINT8)
    result = add_norm_relu(graph, codes, encoding, read_batch_norm(state, "norm"))
    session = open_session(
        graph.to_bytes("codes", {"clamped": graph.add_node("Cast", result.name, to=TensorProto.FLOAT)})
    )
    all_codes = np.repeat(np.arange(256, dtype=np.float32)[:, None], 6, axis=1)
    actual = result.encoding.scale * (session.run(None, {"codes": all_codes})[0] - result.encoding.offset)
    np.testing.assert_allclose(actual, np.maximum(gain * 0.05 * (all_codes - 128) + shift, 0), atol=0.03)


def test_concurrent_calls_match_sequential_calls(embedder):
    windows = [synthesize_speech(utterance_index=index, seconds=0.5 + index / 4) for index in range(8)]
    with ThreadPoolExecutor(4) as pool:
        actual = list(pool.map(embedder.compute_embedding, windows, [8000] * 8))
    np.testing.assert_array_equal(actual, [embedder.compute_embedding(window, 8000) for window in windows])


def test_the_cached_graph_needs_no_checkpoint(embedder, checkpoint, tmp_path):
    cached, speech = CampPlusEmbedder(tmp_path / "missing.pt", checkpoint[1]), synthesize_speech(seconds=1)
    np.testing.assert_array_equal(cached.compute_embedding(speech, 8000), embedder.compute_embedding(speech, 8000))


def test_the_default_hash_rejects_another_checkpoint(checkpoint):
    with pytest.raises(WeightsUnavailableError, match="expected 92f29b94"):
        CampPlusEmbedder(checkpoint[0])


@pytest.mark.parametrize("speech", [np.zeros(400), np.zeros(24000), np.sign(synthesize_speech(seconds=1))])
def test_extreme_input_gives_a_finite_embedding(embedder, speech):
    assert np.isfinite(embedder.compute_embedding(speech, 8000)).all()


@pytest.mark.parametrize(
    ("speech", "message"),
    [(np.zeros(0), "at least 0.05 s"), (np.zeros(399), "at least 0.05 s"), (np.r_[np.zeros(800), np.nan], "NaN")],
)
def test_invalid_speech_is_rejected(embedder, speech, message):
    with pytest.raises(AudioError, match=message):
        embedder.compute_embedding(speech, 8000)
