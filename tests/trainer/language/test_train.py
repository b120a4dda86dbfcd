"""Data selection and back-end training, on synthetic data."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from eigenvox.engine.errors import DataError, RecipeError
from eigenvox.engine.language.system import LanguageSystem
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.language.backend import BackendTrainer
from eigenvox.trainer.language.datasets import limit_per_language
from eigenvox.trainer.language.labels import assign_speaker_folds
from eigenvox.trainer.language.logistic_regression import fit_logistic_regression
from eigenvox.trainer.language.recipe import BackendRecipe
from eigenvox.trainer.language.segments import SegmentTable
from eigenvox.trainer.language.train import train_language_system
from eigenvox.trainer.workspace import open_workspace
from tests.support.languages import extract_voiceprints
from tests.support.recipes import override_recipe
from tests.support.tiny_whisper import create_tiny_recipe
from tests.support.voices import write_corpus

DIALECTS = ("north", "south")


@pytest.fixture
def executor(tmp_path):
    with open_workspace(tmp_path / "cache", workers=1, quiet=True) as executor:
        yield executor


@pytest.fixture(scope="module")
def dialect_recordings(tmp_path_factory):
    corpus = write_corpus(
        tmp_path_factory.mktemp("dialects"), speaker_count=24, utterance_count=1, seconds=3, languages=DIALECTS
    )
    return read_manifest(corpus, "language")


def test_logistic_regression_matches_scikit_learn():
    rng = np.random.default_rng(0)
    inputs, weights = rng.normal(size=(300, 2)), rng.uniform(0.5, 2, 300)
    labels = (inputs @ rng.normal(size=(2, 3)) + rng.gumbel(size=(300, 3))).argmax(axis=1)
    features = np.einsum("nf,lm->nlmf", inputs, np.eye(3)).reshape(300, 3, 6).astype(np.float32)
    expected = LogisticRegression(fit_intercept=False, tol=1e-8).fit(inputs, labels, weights).coef_.ravel()
    actual = fit_logistic_regression(features, labels, weights, np.eye(6), np.zeros(6))
    np.testing.assert_allclose(actual, expected, atol=2e-3)


def test_folds_are_grouped_by_speaker_and_stratified_by_language():
    speakers = np.repeat([f"s{index}" for index in range(12)], 3)
    languages = np.repeat(["a", "b"] * 6, 3)
    folds = assign_speaker_folds(speakers, languages, 3, np.random.default_rng(0))
    assert (folds.reshape(12, 3) == folds[::3, None]).all()
    assert np.bincount(folds[languages == "a"]).tolist() == [6, 6, 6]


def test_language_limit_selects_each_speaker_before_repeating_one():
    speakers = ["a"] * 20 + ["b", "c"]
    recordings = [
        Recording(Path(str(index)), str(index), speaker, language="en") for index, speaker in enumerate(speakers)
    ]
    assert sorted(recording.speaker for recording in limit_per_language(recordings, 3)) == ["a", "b", "c"]


def test_languages_without_training_data_get_unbiased_posteriors():
    """The extractor's scores are strongly biased, and only half of its languages have training data."""
    rng = np.random.default_rng(0)
    codes = np.array([f"l{index:02}" for index in range(16)])
    biases, means = np.tile([3, -3, 1, -1], 4), rng.normal(0, 0.5, (16, 12))

    def sample_outputs(labels):
        scores = biases + 3 * np.eye(16)[labels] + rng.normal(0, 1.5, (len(labels), 16))
        embeddings = means[labels] + rng.normal(size=(len(labels), 12))
        return scores.astype("f"), embeddings.astype("f"), np.full(len(labels), 4, "f")

    labels = np.repeat(range(8), 60)
    speakers = np.arange(len(labels)).astype(str)
    segments = SegmentTable(*sample_outputs(labels), codes[labels], speakers, np.ones(len(labels), bool))
    recipe = BackendRecipe(gaussian_backends=[{"vector": "embedding"}])
    backend, models = BackendTrainer(segments, [12], codes.tolist(), True, recipe).train_backend(rng)

    scores, embeddings, seconds = sample_outputs(np.repeat(range(16), 200))
    outputs = [{"scores": row, "embedding": embedding} for row, embedding in zip(scores, embeddings, strict=True)]
    inputs = backend.compute_inputs(outputs, seconds, recipe.gaussian_backends)
    mean_posteriors = softmax(backend.compute_log_likelihoods(inputs, models), axis=1).mean(axis=0)
    assert softmax(scores, axis=1).mean(axis=0).min() < 0.1 / 16
    assert mean_posteriors[8:].sum() == pytest.approx(0.5, abs=0.07)
    assert mean_posteriors[8:] == pytest.approx(1 / 16, rel=0.35)


def test_languages_unknown_to_extractor_can_be_trained(tiny_weights, dialect_recordings, executor):
    system = LanguageSystem.load(
        train_language_system(create_tiny_recipe(tiny_weights), dialect_recordings, None, executor)
    )
    voiceprints = [voiceprint for code in DIALECTS for voiceprint in extract_voiceprints(system, code, range(20))]
    accuracy = np.mean(system.compute_posteriors(voiceprints, DIALECTS).argmax(axis=1) == np.repeat([0, 1], 20))
    assert accuracy > 0.7  # random guesses pass 0.3% of the time


def test_too_few_speakers_to_hold_out_is_reported(tiny_weights, dialect_recordings, executor):
    with pytest.raises(DataError, match="more than 3 speakers per language"):
        train_language_system(create_tiny_recipe(tiny_weights), dialect_recordings[:6], None, executor)


def test_layer_index_out_of_range_is_reported(tiny_weights, dialect_recordings, executor):
    recipe = override_recipe(create_tiny_recipe(tiny_weights), {"backend.views.0.rows": [9]})
    with pytest.raises(RecipeError, match=r"rows \[9\].*encoder \[2, 128\]"):
        train_language_system(recipe, dialect_recordings, None, executor)
