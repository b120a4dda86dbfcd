"""A Whisper with random weights, small enough to build in a test, and a language bundle trained on it.

Random layers preserve enough spectral information to discriminate the synthetic languages.
"""

import hashlib

import numpy as np
import pytest
import safetensors.numpy

from eigenvox.engine.extractors.whisper_languages import LANGUAGE_CODES, START_OF_TRANSCRIPT_TOKEN
from eigenvox.engine.runtime.weights import Weights
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.language.recipe import LanguageRecipe
from eigenvox.trainer.language.train import train_language_system
from eigenvox.trainer.workspace import open_workspace
from tests.support.voices import write_corpus

WIDTH = 128
LAYER_COUNT = 2
REPO = "tests/tiny-whisper"
TRAINED_LANGUAGES = ("de", "en", "es", "fr", "it", "nl")


def create_tiny_tensors():
    """Return the checkpoint's tensors, by their names in the Hugging Face layout."""
    rng, tensors = np.random.default_rng(0), {}

    def add_affine(prefix, *shape, has_bias=True):
        tensors[f"{prefix}.weight"] = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        if has_bias:
            tensors[f"{prefix}.bias"] = rng.normal(0, 0.1, shape[0])

    def add_layer_norm(prefix):
        tensors[f"{prefix}.weight"], tensors[f"{prefix}.bias"] = rng.normal([[1], [0]], 0.2, (2, WIDTH))

    add_affine("encoder.conv1", WIDTH, 80, 3)
    add_affine("encoder.conv2", WIDTH, WIDTH, 3)
    for module, attentions in (("encoder", ["self_attn"]), ("decoder", ["self_attn", "encoder_attn"])):
        tensors[f"{module}.embed_positions.weight"] = rng.normal(0, 0.02, (1500, WIDTH))
        add_layer_norm(f"{module}.layer_norm")
        for prefix in (f"{module}.layers.{index}" for index in range(LAYER_COUNT)):
            for attention in attentions:
                add_layer_norm(f"{prefix}.{attention}_layer_norm")
                for projection in ("q", "k", "v", "out"):
                    add_affine(f"{prefix}.{attention}.{projection}_proj", WIDTH, WIDTH, has_bias=projection != "k")
            add_layer_norm(f"{prefix}.final_layer_norm")
            add_affine(f"{prefix}.fc1", 2 * WIDTH, WIDTH)
            add_affine(f"{prefix}.fc2", WIDTH, 2 * WIDTH)
    token_embeddings = np.zeros((START_OF_TRANSCRIPT_TOKEN + 1 + len(LANGUAGE_CODES), WIDTH), np.float16)
    token_embeddings[START_OF_TRANSCRIPT_TOKEN:] = rng.normal(0, 0.1, (1 + len(LANGUAGE_CODES), WIDTH))
    tensors["decoder.embed_tokens.weight"] = token_embeddings
    return {f"model.{name}": tensor.astype(np.float16) for name, tensor in tensors.items()}


def write_tiny_whisper(directory):
    """Write the checkpoint under `directory`, in the layout of EIGENVOX_WEIGHTS_DIR, and return its `Weights`."""
    content = safetensors.numpy.save(create_tiny_tensors())
    (directory / REPO).mkdir(parents=True, exist_ok=True)
    (directory / REPO / "model.safetensors").write_bytes(content)
    return Weights(repo=REPO, sha256=hashlib.sha256(content).hexdigest())


def create_tiny_recipe(weights):
    return LanguageRecipe(
        task="language",
        name="tiny",
        extractor={"kind": "whisper", "weights": weights, "listening": {"window_seconds": 4}},
        augmentation={"lines": 0},
        sampling={"training_pieces": [4, 2], "calibration_pieces": [4, 2], "calibration_lines": 0},
        backend={"views": [{"vector": "encoder", "dimensions": 40}], "folds": 3},
    )


def train_tiny_bundle(directory, weights):
    corpus = write_corpus(
        directory / "corpus", speaker_count=120, utterance_count=1, seconds=4, languages=TRAINED_LANGUAGES
    )
    with open_workspace(directory / "cache", workers=1, quiet=True) as executor:
        return train_language_system(create_tiny_recipe(weights), read_manifest(corpus, "language"), None, executor)


def _set_weights_environment(directory, monkeypatch):
    monkeypatch.setenv("EIGENVOX_WEIGHTS_DIR", str(directory))
    monkeypatch.setenv("EIGENVOX_CACHE_DIR", str(directory / "derived"))


@pytest.fixture(scope="session")
def _tiny_checkpoint(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tiny-whisper")
    return directory, write_tiny_whisper(directory)


@pytest.fixture
def tiny_weights(_tiny_checkpoint, monkeypatch):
    """The `Weights` of the tiny Whisper, with the environment set so that they are found."""
    directory, weights = _tiny_checkpoint
    _set_weights_environment(directory, monkeypatch)
    return weights


@pytest.fixture(scope="session")
def _tiny_bundle(_tiny_checkpoint):
    directory, weights = _tiny_checkpoint
    with pytest.MonkeyPatch.context() as monkeypatch:
        _set_weights_environment(directory, monkeypatch)
        train_tiny_bundle(directory, weights).save(directory / "tiny.eigenvox")
    return directory / "tiny.eigenvox"


@pytest.fixture
def language_bundle(_tiny_bundle, tiny_weights):
    """The path of a bundle trained on synthetic speech in `TRAINED_LANGUAGES`."""
    return _tiny_bundle
