"""The speech classifier's trainer, on a synthetic corpus."""

import numpy as np
import pytest
import safetensors.numpy
import soundfile

from eigenvox.engine.errors import DataError
from eigenvox.engine.vad.classifier import KEY_PREFIX, STEP_FRAMES, SpeechClassifier
from eigenvox.engine.vad.classifier_features import FEATURE_COUNT
from eigenvox.trainer.vad.examples import ExampleMixer
from eigenvox.trainer.vad.sources import MUSIC_DIRECTORIES, read_sources
from eigenvox.trainer.vad.synthesis import synthesize_music, synthesize_noise_bursts
from tests.support.voices import SAMPLE_RATE, write_corpus


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """The speech manifest, the non-speech manifest and the package root."""
    root, rng = tmp_path_factory.mktemp("vad"), np.random.default_rng(0)
    for directory in MUSIC_DIRECTORIES.values():
        (root / directory).mkdir(parents=True)
        soundfile.write(root / directory / "track.ogg", 0.05 * synthesize_music(5 * SAMPLE_RATE, rng), SAMPLE_RATE)
    soundfile.write(root / "sound.wav", synthesize_noise_bursts(5 * SAMPLE_RATE, rng), SAMPLE_RATE)
    (root / "non-speech.csv").write_text("path,kind\nsound.wav,rain\n")
    return write_corpus(root, 4, 1), root / "non-speech.csv", root


def test_missing_music_package_is_named(corpus, tmp_path):
    with pytest.raises(DataError, match="Install the Debian package singularity-music"):
        read_sources(*corpus[:2], tmp_path)


def test_examples_are_determined_by_their_seed(corpus):
    mixer = ExampleMixer(*read_sources(*corpus))
    first, repeated, other = (mixer.draw_example(seed).features for seed in (1, 1, 2))
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)


def test_numpy_inference_matches_pytorch():
    torch = pytest.importorskip("torch")
    from eigenvox.trainer.vad.network import ClassifierNetwork

    torch.manual_seed(0)
    network, features = ClassifierNetwork(torch.rand(FEATURE_COUNT)), torch.randn(100, FEATURE_COUNT)
    expected = network(features[None])[0].numpy(force=True)
    np.testing.assert_allclose(network.export().compute_logits(features.numpy()), expected, atol=1e-5)


def test_command_writes_weights_that_fit_the_training_examples(corpus, tmp_path):
    pytest.importorskip("torch")
    from eigenvox.trainer.vad.__main__ import train_classifier

    train_classifier(*corpus[:2], tmp_path / "weights", corpus[2], examples=24, steps=60)
    classifier = SpeechClassifier.from_arrays(safetensors.numpy.load_file(tmp_path / "weights"), KEY_PREFIX)
    mixer = ExampleMixer(*read_sources(*corpus))
    is_correct = []
    for example in map(mixer.draw_example, range(24)):
        is_speech = np.repeat(classifier.compute_logits(example.features.astype(np.float32)) > 0, STEP_FRAMES)
        is_correct += list((is_speech == example.is_speech)[example.is_active])
    assert np.mean(is_correct) > 0.95
