"""The speaker head: its training, which needs PyTorch, and its inference, which does not."""

import numpy as np
import pytest

from eigenvox.engine.bundle import Bundle
from eigenvox.engine.extractors.whisper import WHISPER_BASE
from eigenvox.engine.extractors.whisper_embedding import SpeakerHead, Standardizer
from eigenvox.engine.runtime.weights import fetch_weights
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.speaker.recipe import SpeakerRecipe
from eigenvox.trainer.speaker.train import train_speaker_system
from eigenvox.trainer.workspace import open_workspace
from tests.support.voices import SAMPLE_RATE, synthesize_speech, write_corpus

pytestmark = pytest.mark.external

HEAD = {"widths": [48, 48], "embedding": 16, "steps": 80, "batch": 32, "frames": 32}


def test_exported_head_matches_the_pytorch_network():
    torch = pytest.importorskip("torch")
    from eigenvox.trainer.neural.network import StatsPoolingMlp

    torch.manual_seed(0)
    network, crops = StatsPoolingMlp((64, 48, 48), 16), torch.randn(8, 50, 64) + torch.randn(8, 1, 64)
    with torch.no_grad():
        for _ in range(60):  # updates the running statistics of the batch normalization
            network(crops)
        expected = torch.nn.functional.normalize(network.eval()(crops)).numpy()
    head = SpeakerHead(Standardizer(np.zeros(64), np.ones(64)), *network.export_layers())
    embeddings = np.array([head.compute_embedding(crop) for crop in crops.numpy()])
    np.testing.assert_allclose(embeddings, expected, atol=0.04)


@pytest.mark.parametrize("shape", [(12, 30), (30, 12)])
def test_muon_matches_pytorch(shape):
    torch = pytest.importorskip("torch")
    from eigenvox.trainer.neural.muon import Muon

    torch.manual_seed(0)
    actual, expected = torch.ones(shape), torch.ones(shape)
    reference = torch.optim.Muon([expected], 0.1, 0.3, adjust_lr_fn="match_rms_adamw")
    optimizer = Muon([actual], 0.1, 0.3, torch.float32)
    for _ in range(5):
        actual.grad = expected.grad = torch.randn(shape)
        optimizer.step()
        reference.step()
    assert expected.std() > 0.05
    np.testing.assert_allclose(actual, expected, atol=0.005)


def test_trained_head_separates_unseen_speakers(tiny_weights, tmp_path):
    pytest.importorskip("torch")
    recipe = SpeakerRecipe(
        task="speaker",
        name="head",
        extractor={"neural": {"weights": tiny_weights, "head": HEAD}},
        augmentation={"lines": 0},
        scorers=[{"kind": "vector", "source": "neural", "scoring": "cosine", "normalisation": {"method": "none"}}],
    )
    recordings = read_manifest(
        write_corpus(tmp_path / "corpus", speaker_count=24, utterance_count=2, seconds=3), "speaker"
    )
    with open_workspace(tmp_path / "cache", 1, quiet=True) as workspace:
        train_speaker_system(recipe, recordings, None, workspace).save(tmp_path / "head")
    system = SpeakerSystem.load(Bundle.load(tmp_path / "head"))
    voiceprints = [
        [system.extractor.extract([synthesize_speech(name, utterance_index=index)], SAMPLE_RATE) for name in "abcdef"]
        for index in (0, 1)
    ]
    llrs = system.compute_llr(
        system.enroll([[voiceprint] for voiceprint in voiceprints[0]]), system.prepare_tests(voiceprints[1])
    )
    assert np.diag(llrs).mean() > llrs[~np.eye(6, dtype=bool)].mean() + llrs.std() / 2


def test_neural_starter_gives_the_whole_file_voiceprint_for_any_chunking():
    fetch_weights(WHISPER_BASE)
    extractor, samples = SpeakerSystem.load(Bundle.load("speaker-neural")).extractor, synthesize_speech(seconds=30)
    boundaries = np.sort(np.random.default_rng(0).integers(len(samples), size=200))
    whole, chunked = (extractor.extract(blocks, SAMPLE_RATE) for blocks in ([samples], np.split(samples, boundaries)))
    assert chunked.seconds == whole.seconds > extractor.preprocessing.window_seconds
    assert "neural" in whole.stats.sums
    for name, total in whole.stats.sums.items():
        np.testing.assert_allclose(chunked.stats.sums[name], total, atol=0.01)
