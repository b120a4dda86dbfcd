"""Hubeika's GMM language recipes, scaled down for synthetic languages."""

import numpy as np
import pytest
import soxr

from eigenvox.engine.bundle import Bundle
from eigenvox.engine.errors import DataError
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.features.front_end import compute_vtln_candidates
from eigenvox.engine.features.vtln import select_warp_index
from eigenvox.engine.language.routing import Router
from eigenvox.engine.language.system import LanguageSystem
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.train import read_recipe, train
from eigenvox.trainer.workspace import open_workspace
from tests.support.languages import extract_voiceprints
from tests.support.recipes import override_recipe
from tests.support.voices import SAMPLE_RATE, synthesize_speech, write_corpus

LANGUAGES = ["de", "en", "es", "fr"]
RECORDING_SECONDS = 5
COMMON_OVERRIDES = {
    "extractor.gmm.gaussians": 16,
    "extractor.gmm.iterations": 2,
    "extractor.eigenchannels.subspace.rank": 3,
    "augmentation.lines": 0,
    "sampling.fewest_speakers": 1,
    "sampling.calibration_lines": 0,
    "backend.folds": 2,
}
RECIPE_OVERRIDES = {
    "language-gmm": {"extractor.total_variability.rank": 10},
    "hubeika-2008-language": {
        "extractor.eigenchannels.test_gaussians": 4,
        "extractor.gmm.front_end.vtln": {"gaussians": 8, "rounds": 2},
    },
}


@pytest.fixture(scope="module")
def train_system(tmp_path_factory):
    """A function that trains the named recipe. It caches the systems that have no extra overrides."""
    directory, systems = tmp_path_factory.mktemp("languages"), {}
    datasets = [
        read_manifest(write_corpus(directory, speaker_count, 1, RECORDING_SECONDS, LANGUAGES, prefix), "language")
        for speaker_count, prefix in ((48, "s"), (32, "c"))
    ]

    def train_recipe(name, overrides):
        recipe = override_recipe(read_recipe(name), COMMON_OVERRIDES | RECIPE_OVERRIDES[name] | overrides)
        with open_workspace(directory / "cache", workers=1, quiet=True) as executor:
            return LanguageSystem.load(Bundle.from_bytes(train(recipe, *datasets, executor).to_bytes()))

    def get_system(name, overrides=None):
        if overrides:
            return train_recipe(name, overrides)
        if name not in systems:
            systems[name] = train_recipe(name, {})
        return systems[name]

    return get_system


def extract_test_set(system, codes, speaker_indices):
    groups = (extract_voiceprints(system, code, speaker_indices, RECORDING_SECONDS) for code in codes)
    return [voiceprint for group in groups for voiceprint in group]


@pytest.mark.parametrize("name", RECIPE_OVERRIDES)
def test_language_of_unseen_speakers_is_identified(train_system, name):
    system = train_system(name)
    posteriors = system.compute_posteriors(extract_test_set(system, LANGUAGES, range(6)), LANGUAGES)
    assert np.mean(posteriors.argmax(axis=1) == np.repeat(range(4), 6)) > 0.7  # chance is 0.25


@pytest.mark.parametrize("name", RECIPE_OVERRIDES)
def test_language_is_enrolled_from_stored_voiceprints(train_system, name):
    system, router = train_system(name), Router.from_candidates([*LANGUAGES, "tlh"])
    enrollment = extract_test_set(system, ["tlh"], range(10, 20))
    model = system.enroll("tlh", [Voiceprint.from_bytes(voiceprint.to_bytes()) for voiceprint in enrollment])

    def compute_detection_rate(voiceprints):
        decisions = (system.identify(voiceprint, router, [model]) for voiceprint in voiceprints)
        return np.mean([decision.languages[0].language == "tlh" for decision in decisions])

    hit_rate = compute_detection_rate(extract_test_set(system, ["tlh"], range(20, 44)))
    false_alarm_rate = compute_detection_rate(extract_test_set(system, LANGUAGES, range(6)))
    assert hit_rate > 0.4  # chance is 0.2
    assert false_alarm_rate < 0.2


def test_test_recordings_are_compensated_with_smaller_ubm(train_system):
    extractor = train_system("hubeika-2008-language").stages[0].extractor
    assert (len(extractor.ubm.weights), len(extractor.front_end.compensation.ubm.weights)) == (16, 4)


def test_vtln_selects_lower_warp_factor_for_shorter_vocal_tract(train_system):
    extractor = train_system("hubeika-2008-language").stages[0].extractor
    config = extractor.config.gmm.front_end

    def estimate_warp_factor(speaker, speed):
        speech = soxr.resample(synthesize_speech(speaker, 5), SAMPLE_RATE * speed, SAMPLE_RATE)
        candidates = compute_vtln_candidates(speech, SAMPLE_RATE, config, config.vtln)
        return config.vtln.grid[select_warp_index(candidates, extractor.front_end.vtln_reference)]

    ratios = [estimate_warp_factor(speaker, 1.05) / estimate_warp_factor(speaker, 0.95) for speaker in "abcdefgh"]
    assert np.median(ratios) == pytest.approx(0.95 / 1.05, abs=0.04)


def test_too_few_speakers_in_every_language_is_reported(train_system):
    with pytest.raises(DataError, match=r"fewer than 20 speakers \(sampling.fewest_speakers\): de, en, es, fr"):
        train_system("language-gmm", {"sampling.fewest_speakers": 20})
