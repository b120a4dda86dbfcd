"""A cascade of two tiny bundles: its training, escalation, enrollment and adaptation."""

import numpy as np
import pytest

from eigenvox.engine.bundle import Bundle, hash_speaker_id
from eigenvox.engine.errors import RecipeError
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.language.cascade import split_stage_bundles
from eigenvox.engine.language.routing import Router
from eigenvox.engine.language.stage import LanguageStage
from eigenvox.engine.language.system import LanguageSystem
from eigenvox.trainer.adaptation.language import adapt_language_bundle
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.language.recipe import CascadeRecipe, LanguageRecipe
from eigenvox.trainer.train import read_recipe, train
from eigenvox.trainer.workspace import open_workspace
from tests.support.languages import extract_voiceprints
from tests.support.recipes import override_recipe
from tests.support.voices import SAMPLE_RATE, synthesize_speech, write_corpus

LANGUAGES = ("en", "es", "fr")
ROUTER = Router.from_candidates(LANGUAGES).model_copy(update={"prompt_language": None})


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    return read_manifest(write_corpus(tmp_path_factory.mktemp("calls"), 24, 1, 3, LANGUAGES, "site"), "language")


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    with open_workspace(tmp_path_factory.mktemp("cache"), workers=1, quiet=True) as workspace:
        yield workspace


@pytest.fixture
def stage_paths(language_bundle, recordings, workspace):
    """The second stage has another extractor and another back end, so that exchanging the two fails."""
    if not (path := workspace.directory / "second.eigenvox").exists():
        overrides = {"extractor.silence_seconds": 1, "backend.views.0.dimensions": 12}
        recipe = override_recipe(LanguageRecipe.from_bundle(Bundle.load(language_bundle)), overrides)
        train(recipe, recordings, None, workspace).save(path)
    return str(language_bundle), str(path)


@pytest.fixture
def train_cascade(stage_paths, recordings, workspace):
    def train_with_settings(**settings):
        defaults = {"task": "language", "name": "cascade", "stages": stage_paths, "calibration_copy_count": 0}
        recipe = CascadeRecipe(**defaults | settings, segment_seconds=(4, 2))
        return Bundle.from_bytes(train(recipe, recordings, None, workspace).to_bytes())

    return train_with_settings


def get_log_posteriors(decision):
    return np.log([candidate.probability for candidate in sorted(decision.languages, key=lambda row: row.language)])


def test_second_stage_runs_once_and_only_when_the_first_is_unsure(train_cascade, stage_paths, monkeypatch):
    cascade = LanguageSystem.load(train_cascade(min_confidence=0.8))
    first, second = (LanguageSystem.load(Bundle.load(path)) for path in stage_paths)
    called_stages, extract_window = [], LanguageStage.extract_window
    monkeypatch.setattr(
        LanguageStage,
        "extract_window",
        lambda stage, speech: called_stages.append(stage) or extract_window(stage, speech),
    )
    escalations = set()
    for index in range(12):
        samples = synthesize_speech(f"new{index}", 2, language=LANGUAGES[index % 3])
        voiceprint, *stage_voiceprints = (
            system.extractor.extract([samples], SAMPLE_RATE) for system in (cascade, first, second)
        )
        decisions = first.identify(stage_voiceprints[0], ROUTER), second.identify(stage_voiceprints[1], ROUTER)
        other_probability = decisions[0].other_probability
        is_unsure = other_probability < 0.8 and decisions[0].route_probability * (1 - other_probability) < 0.8
        escalations.add(is_unsure)
        called_stages.clear()
        decision = cascade.identify(voiceprint, ROUTER)
        assert cascade.identify(voiceprint, ROUTER) == decision
        assert called_stages == [cascade.stages[1]] * is_unsure
        weights = cascade.cascade.stage_weights if is_unsure else (1, 0)
        expected = np.dot(weights, list(map(get_log_posteriors, decisions)))
        assert np.ptp(get_log_posteriors(decision) - expected) < 0.3  # the kept speech is rounded to float16
    assert escalations == {True, False}


def test_stream_result_matches_upload_result(train_cascade):
    system, samples = LanguageSystem.load(train_cascade(min_confidence=1)), synthesize_speech(seconds=10)
    stream = system.extractor.create_stream(SAMPLE_RATE)
    for block in np.array_split(samples, 3):
        stream.accept_waveform(block)
        system.identify(stream.get_partial_voiceprint(), ROUTER)
    streamed, uploaded = (
        get_log_posteriors(system.identify(voiceprint, ROUTER))
        for voiceprint in (stream.finalize(), system.extractor.extract([samples], SAMPLE_RATE))
    )
    np.testing.assert_allclose(streamed, uploaded, atol=1e-4)


def test_enrolled_language_has_the_model_that_each_stage_alone_gives(train_cascade, stage_paths):
    cascade = LanguageSystem.load(train_cascade(min_confidence=1))
    recordings = [synthesize_speech(f"new{index}", 3, language="tlh") for index in range(8)]

    def enroll(system):
        voiceprints = (system.enrollment_extractor.extract([samples], SAMPLE_RATE) for samples in recordings)
        return system.enroll("tlh", [Voiceprint.from_bytes(voiceprint.to_bytes()) for voiceprint in voiceprints])

    model = enroll(cascade)
    for stage_model, path in zip(model, stage_paths, strict=True):
        [expected] = enroll(LanguageSystem.load(Bundle.load(path)))
        np.testing.assert_allclose(stage_model.means, expected.means, atol=0.02)
        assert Bundle.load(path).header.extractor_fingerprint != cascade.bundle.header.extractor_fingerprint
    router = Router.from_candidates([*LANGUAGES, "tlh"])
    enrolled_count, other_count = (
        [cascade.identify(row, router, [model]).languages[0].language for row in voiceprints].count("tlh")
        for voiceprints in (extract_voiceprints(cascade, code, range(20, 26)) for code in ("tlh", "es"))
    )
    assert enrolled_count >= 2 > other_count


def test_adaptation_changes_both_stages_and_their_weights(train_cascade, recordings, workspace):
    bundle = train_cascade()
    adapted, report = adapt_language_bundle(bundle, recordings, workspace)
    before, after = LanguageSystem.load(bundle), LanguageSystem.load(Bundle.from_bytes(adapted.to_bytes()))
    assert all(stage.backend.domain_shift.any() for stage in after.stages)
    assert after.cascade.stage_weights != before.cascade.stage_weights
    assert report.comparisons[0].after["error"] < 40  # chance is 67
    assert adapted.header.extractor_fingerprint == bundle.header.extractor_fingerprint
    assert {hash_speaker_id(row.speaker) for row in recordings} <= set(bundle.header.card.seen_speakers)


def test_stages_with_different_preprocessing_are_rejected(train_cascade, stage_paths):
    with pytest.raises(RecipeError, match=r"same extractor\.listening"):
        train_cascade(stages=(stage_paths[0], "language-gmm"))


def test_starter_has_the_settings_and_the_arrays_that_its_recipe_names():
    recipe, bundle = read_recipe("language-whisper-cascade"), Bundle.load("language-whisper-cascade")
    assert bundle.header.recipe["cascade"]["min_confidence"] == recipe.min_confidence
    for stage, name in zip(split_stage_bundles(bundle), recipe.stages, strict=True):
        expected = Bundle.load(name).arrays
        assert stage.arrays.keys() == expected.keys()
        for key, array in expected.items():
            np.testing.assert_allclose(stage.arrays[key], array, rtol=1e-3, atol=1e-7)
