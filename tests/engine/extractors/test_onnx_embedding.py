import hashlib

import numpy as np
import pytest
from onnx import TensorProto, helper

from eigenvox.engine.bundle import Bundle
from eigenvox.engine.errors import RecipeError, WeightsUnavailableError
from eigenvox.engine.extractors.onnx_embedding import OnnxEmbedding, OnnxOptions
from eigenvox.engine.features.filterbank import FilterbankOptions, compute_filterbank
from eigenvox.engine.runtime.graph import GraphBuilder
from eigenvox.engine.runtime.weights import list_required_weights
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.train import read_recipe, train
from eigenvox.trainer.workspace import open_workspace
from tests.support.voices import SAMPLE_RATE, synthesize_speech, write_corpus

WAVEFORM_RECIPE = """
task = "speaker"
extractor.onnx = { path = "models/spectrum.onnx", sample_rate = 8000 }
augmentation = { lines = 0, speeds = [] }
scorers = [{ kind = "vector", source = "onnx" }]
calibration.lines = 0
"""


def build_filterbank_model(bins=80):
    """Each bin's mean absolute value."""
    graph = GraphBuilder()
    magnitudes = graph.add_node("Abs", graph.add_node("MatMul", "feats", np.eye(bins, dtype=np.float32)))
    return graph.to_bytes(
        "feats", {"frames": magnitudes, "embs": graph.add_node("ReduceMean", magnitudes, axes=[1], keepdims=0)}
    )


def build_waveform_model():
    """The long-term log spectrum."""
    graph = GraphBuilder()
    kernels = (np.hanning(64) * np.cos(np.pi * np.arange(2, 30)[:, None, None] / 32 * np.arange(64))).astype(np.float32)
    bands = graph.add_node("Conv", graph.add_node("Unsqueeze", "audio", [1]), kernels, strides=[17])
    spectrum = graph.add_node("Log", graph.add_node("ReduceMean", graph.add_node("Abs", bands), axes=[2], keepdims=0))
    return graph.to_bytes("audio", {"vector": spectrum})


@pytest.fixture(autouse=True)
def weights_directories(tmp_path, monkeypatch):
    monkeypatch.setenv("EIGENVOX_WEIGHTS_DIR", str(tmp_path / "weights"))
    monkeypatch.setenv("EIGENVOX_CACHE_DIR", str(tmp_path / "cache"))


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def train_bundle(recipe, directory):
    recordings = read_manifest(write_corpus(directory / "corpus", speaker_count=30), "speaker")
    with open_workspace(directory / "cache", 1, None) as workspace:
        return Bundle.from_bytes(train(recipe, recordings, None, workspace).to_bytes())


def score_unseen_speakers(bundle):
    system = SpeakerSystem.load(bundle)
    enrolled, tested = (
        [system.extractor.extract([synthesize_speech(name, 8, index)], SAMPLE_RATE) for name in "abcdef"]
        for index in (0, 1)
    )
    return system.compute_llr(system.enroll([[voiceprint] for voiceprint in enrolled]), system.prepare_tests(tested))


def test_waveform_model_from_a_path_is_embedded_in_the_bundle(tmp_path):
    model = write_file(tmp_path / "models/spectrum.onnx", build_waveform_model())
    bundle = train_bundle(read_recipe(write_file(tmp_path / "mine.toml", WAVEFORM_RECIPE.encode())), tmp_path)
    model.unlink()
    scores = score_unseen_speakers(bundle)
    assert (scores.argmax(axis=0) == np.arange(6)).sum() >= 4  # one by chance
    assert np.diag(scores).mean() > np.median(scores) + scores.std() / 2
    assert bundle.header.recipe["extractor"]["onnx"]["path"] == "spectrum.onnx"
    assert list_required_weights(bundle.header.recipe) == []


def test_wespeaker_recipe_trains_on_a_stub_model_and_pins_its_hash(tmp_path):
    recipe = read_recipe("wespeaker-resnet34")
    model = write_file(
        tmp_path / "weights" / recipe.extractor.onnx.repo / recipe.extractor.onnx.file, build_filterbank_model()
    )
    bundle = train_bundle(recipe, tmp_path)
    scores = score_unseen_speakers(bundle)
    assert np.diag(scores).mean() > np.median(scores) + scores.std() / 2
    assert [weights.sha256 for weights in list_required_weights(bundle.header.recipe)] == [
        hashlib.sha256(build_filterbank_model()).hexdigest()
    ]
    model.write_bytes(build_waveform_model())
    with pytest.raises(WeightsUnavailableError, match="not the file that the bundle was trained with"):
        SpeakerSystem.load(bundle)


def test_model_receives_the_filterbank_at_a_fixed_level(tmp_path):
    filterbank_options = FilterbankOptions(window="hamming")
    path = write_file(tmp_path / "a.onnx", build_filterbank_model())
    component = OnnxEmbedding.load_model(
        OnnxOptions(path=str(path), scale=32768, filterbank=filterbank_options, output="embs")
    )
    speech = synthesize_speech(sample_rate=16000)
    expected = np.abs(compute_filterbank(speech / speech.std() * 32768 / 10**1.3, 16000, filterbank_options)).mean(
        axis=0
    )
    np.testing.assert_allclose(
        component.compute_embedding(speech / 100, 16000), expected / np.linalg.norm(expected), rtol=1e-3
    )


def test_model_can_take_bins_first_and_a_length_input(tmp_path):
    nodes = [
        helper.make_node("ReduceMax", ["signal"], ["peaks"], axes=[2], keepdims=0),
        helper.make_node("Cast", ["length"], ["count"], to=TensorProto.FLOAT),
        helper.make_node("Mul", ["peaks", "count"], ["out"]),
    ]
    inputs = [
        helper.make_tensor_value_info("signal", TensorProto.FLOAT, [1, 40, "frames"]),
        helper.make_tensor_value_info("length", TensorProto.INT64, [1]),
    ]
    graph = helper.make_graph(nodes, "test", inputs, [helper.make_tensor_value_info("out", TensorProto.FLOAT, [1, 40])])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
    settings = {"filterbank": {"bins": 40}, "layout": "bins_first", "length_input": "length"}
    component = OnnxEmbedding.load_model(OnnxOptions(path=str(write_file(tmp_path / "a.onnx", model)), **settings))
    speech = synthesize_speech(seconds=1.5, sample_rate=16000)
    expected = compute_filterbank(
        (speech - speech.mean()) / speech.std() / 10**1.3, 16000, FilterbankOptions(bins=40)
    ).max(axis=0)
    np.testing.assert_allclose(
        component.compute_embedding(speech, 16000), expected / np.linalg.norm(expected), atol=1e-4
    )
    assert component.compute_embedding(synthesize_speech(seconds=0.3), SAMPLE_RATE).shape == (40,)


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (None, {}, "there is no file"),
        (b"<html>", {}, "not an ONNX model"),
        (build_filterbank_model(), {"sha256": "0" * 64}, "the recipe asks for"),
        (build_filterbank_model(40), {"output": "embs"}, "does not run.*takes feats"),
        (build_filterbank_model(), {"input": "fbank"}, "does not run.*takes feats"),
        (build_filterbank_model(), {"output": "frames"}, "one finite vector.*gives frames.*embs"),
    ],
    ids=["missing", "not onnx", "another file", "other bins", "another input", "a vector for each frame"],
)
def test_incompatible_model_is_rejected_before_training(tmp_path, content, settings, message):
    if content:
        write_file(tmp_path / "a.onnx", content)
    with pytest.raises(RecipeError, match=message.replace(".*", "(?s:.*)")):
        OnnxEmbedding.load_model(OnnxOptions(path=str(tmp_path / "a.onnx"), filterbank={}, **settings))
