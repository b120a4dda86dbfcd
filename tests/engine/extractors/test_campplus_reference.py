"""The published weights against the PyTorch implementation, with kaldi-native-fbank as its front end.

Needs PyTorch, the checkpoint in EIGENVOX_WEIGHTS_DIR, and the path of camplusplus.py in EIGENVOX_CAMPPLUS_REFERENCE.
"""

import csv
import os
import runpy
from pathlib import Path

import kaldi_native_fbank
import numpy as np
import pytest
import soundfile
import soxr

from eigenvox.engine.extractors.campplus.embedder import CampPlusEmbedder, compute_features
from eigenvox.engine.runtime.checkpoint import read_checkpoint
from eigenvox.engine.runtime.session import open_session
from eigenvox.engine.runtime.weights import CAMPPLUS, find_local_weights
from tests.support.campplus import make_random_state
from tests.support.campplus_float import build_float_graph
from tests.support.voices import synthesize_speech

pytestmark = pytest.mark.external


def get_path_variable(name):
    return Path(os.environ.get(name) or pytest.skip(f"{name} is not set"))


@pytest.fixture(scope="module")
def reference_network():
    reference_path = get_path_variable("EIGENVOX_CAMPPLUS_REFERENCE")
    import torch

    network = runpy.run_path(str(reference_path))["CAMPPlus"](embedding_size=192)
    network.load_state_dict(torch.load(find_local_weights(CAMPPLUS), map_location="cpu", weights_only=True))
    # This copy appends a ReLU. 3D-Speaker's last layer, configured as "batchnorm_", has none.
    network.xvector.dense.nonlinear.relu = torch.nn.Identity()
    return network.eval().requires_grad_(False)


@pytest.fixture(scope="module")
def embedder(reference_network, tmp_path_factory):
    checkpoint_path = find_local_weights(CAMPPLUS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EIGENVOX_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        return CampPlusEmbedder(checkpoint_path)


def compute_reference_embedding(network, speech, sample_rate):
    import torch

    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 80
    kaldi = kaldi_native_fbank.OnlineFbank(options)
    kaldi.accept_waveform(16000, soxr.resample(speech, sample_rate, 16000).tolist())
    kaldi.input_finished()
    features = np.array([kaldi.get_frame(index) for index in range(kaldi.num_frames_ready)], np.float32)
    return network(torch.from_numpy(features - features.mean(axis=0))[None])[0].numpy()


def test_checkpoint_reader_matches_torch(reference_network):
    expected = {name: tensor.numpy() for name, tensor in reference_network.state_dict().items()}
    np.testing.assert_equal(read_checkpoint(find_local_weights(CAMPPLUS), CAMPPLUS.sha256), expected)


def test_random_checkpoint_has_the_published_shapes(reference_network):
    tensors = reference_network.state_dict().items()
    expected = {name: tuple(tensor.shape) for name, tensor in tensors if tensor.is_floating_point()}
    assert {name: values.shape for name, values in make_random_state().items()} == expected


@pytest.mark.parametrize("sample_rate", [8000, 16000])
def test_float_graph_and_front_end_match_the_reference(reference_network, sample_rate):
    session = open_session(build_float_graph(read_checkpoint(find_local_weights(CAMPPLUS), CAMPPLUS.sha256)))
    speech = synthesize_speech(seconds=4.5, sample_rate=sample_rate)
    actual = session.run(None, {"features": compute_features(speech, sample_rate)})[0][0]
    np.testing.assert_allclose(actual, compute_reference_embedding(reference_network, speech, sample_rate), atol=2e-3)


def check_embeddings(embedder, network, windows, sample_rate):
    actual = np.array([embedder.compute_embedding(window, sample_rate) for window in windows])
    expected = np.array([compute_reference_embedding(network, window, sample_rate) for window in windows])
    actual_norms, expected_norms = np.linalg.norm(actual, axis=1), np.linalg.norm(expected, axis=1)
    cosines = (actual * expected).sum(axis=1) / actual_norms / expected_norms
    assert cosines.mean() > 0.99
    assert np.all(cosines > [0.985 if len(window) >= sample_rate else 0.95 for window in windows])
    np.testing.assert_allclose(actual_norms, expected_norms, rtol=0.06)


@pytest.mark.parametrize("sample_rate", [8000, 16000])
def test_synthetic_speech_matches_the_reference(embedder, reference_network, sample_rate):
    windows = [synthesize_speech(f"speaker-{seconds}", seconds, sample_rate=sample_rate) for seconds in (1, 2.03, 3, 6)]
    check_embeddings(embedder, reference_network, windows, sample_rate)


@pytest.mark.parametrize("sample_rate", [8000, 16000])
def test_real_speech_matches_the_reference(embedder, reference_network, sample_rate):
    corpus_directory, windows = get_path_variable("EIGENVOX_CORPUS"), []
    with (corpus_directory / "speaker-calibration.csv").open() as manifest:
        rows = list(csv.DictReader(manifest))
    for row, seconds in zip(rows[::19], (0.25, 1, 2.03, 3, 3, 3, 3, 6), strict=True):
        samples, source_rate = soundfile.read(corpus_directory / row["path"], dtype="float32")
        windows.append(soxr.resample(samples, source_rate, sample_rate)[sample_rate:][: round(seconds * sample_rate)])
    check_embeddings(embedder, reference_network, windows, sample_rate)
