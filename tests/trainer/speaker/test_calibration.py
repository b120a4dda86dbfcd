"""Calibration recovers known likelihood ratios, and a bundle is recalibrated without retraining."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from eigenvox.engine.bundle import Bundle
from eigenvox.engine.errors import DataError, RecipeError
from eigenvox.engine.quality import Quality
from eigenvox.engine.speaker.quality_measures import compute_quality_measures
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.speaker.calibration import fit_coefficients, fuse_scores
from eigenvox.trainer.speaker.calibration_terms import CalibrationTerms
from eigenvox.trainer.speaker.recipe import SpeakerRecipe
from eigenvox.trainer.speaker.train import train_speaker_system
from eigenvox.trainer.speaker.trials import ScoredTrials
from eigenvox.trainer.workspace import open_workspace
from tests.support.voices import SAMPLE_RATE, synthesize_speech

TRIAL_COUNT = 40_000


def build_terms(**calibration):
    settings = {"task": "speaker", "name": "test", "extractor": {"gmm": {}}, "scorers": [{"kind": "supervector"}]}
    return CalibrationTerms.from_recipe(SpeakerRecipe.model_validate(settings | {"calibration": calibration}))


def measure(seconds=10, bandwidth_hz=3400, recording_count=1):
    return compute_quality_measures([Quality(seconds / recording_count, 20, 0, bandwidth_hz)] * recording_count)


def compute_fitted_llrs(terms, scores, is_target, model_measures, test_measures, cohort_stats=None):
    cohort_stats = np.zeros((TRIAL_COUNT, 1, 2)) if cohort_stats is None else cohort_stats
    measures = (np.broadcast_to(side, (TRIAL_COUNT, 5)) for side in (model_measures, test_measures))
    trials = ScoredTrials(scores[:, None], cohort_stats, *measures, is_target, np.ones(TRIAL_COUNT))
    return fuse_scores(terms.build_calibration(fit_coefficients(trials, terms, prior=0.5)), trials)


def sample_calibrated_llrs(rng):
    """Normal scores whose variance is twice their mean are their own LLRs."""
    is_target = rng.random(TRIAL_COUNT) < 0.5
    return rng.normal(np.where(is_target, 2, -2), 2), is_target


@pytest.mark.parametrize("varied", ["duration", "recordings"])
def test_the_fit_finds_the_true_llr_at_each_quality(varied):
    rng = np.random.default_rng(2)
    is_target, level = rng.random(TRIAL_COUNT) < 0.3, rng.integers(2, size=TRIAL_COUNT)
    separation = 1.5 + level
    evidence = rng.standard_normal(TRIAL_COUNT) + is_target * separation
    if varied == "duration":
        measures = measure(), np.array([measure(seconds=1), measure(seconds=60)])[level]
    else:
        measures = np.array([measure(), measure(recording_count=4)])[level], measure()
    actual = compute_fitted_llrs(build_terms(), 5 * evidence + 3, is_target, *measures)
    expected = norm.logpdf(evidence, separation) - norm.logpdf(evidence)
    assert np.abs(actual - expected)[np.abs(expected) < 5].mean() < 0.1


def test_per_condition_fits_each_pair_of_bandwidths():
    rng = np.random.default_rng(0)
    llrs, is_target = sample_calibrated_llrs(rng)
    measures = np.array([measure(bandwidth_hz=3400), measure(bandwidth_hz=7000)])
    model, test = rng.integers(2, size=(2, TRIAL_COUNT))
    scores = llrs * np.array([[1, 1.3], [1.2, 0.8]])[model, test] + np.array([[0, -2], [-1, 3]])[model, test]
    with_condition, without = (
        np.abs(compute_fitted_llrs(terms, scores, is_target, measures[model], measures[test]) - llrs).mean()
        for terms in (build_terms(per_condition=True), build_terms())
    )
    assert with_condition < 0.1
    assert without > 1


def test_cohort_terms_remove_a_shift_that_the_cohort_statistics_predict():
    rng = np.random.default_rng(0)
    llrs, is_target = sample_calibrated_llrs(rng)
    cohort_stats = rng.normal([-20, 10], [3, 1], (TRIAL_COUNT, 1, 2))
    scores = llrs + cohort_stats[:, 0] @ [0.5, 2]
    actual = compute_fitted_llrs(build_terms(cohort_terms=True), scores, is_target, measure(), measure(), cohort_stats)
    assert np.abs(actual - llrs).mean() < 0.1


def test_an_unknown_term_is_rejected():
    with pytest.raises(RecipeError, match=r"'supervector \* test.length' is not a term"):
        build_terms(coefficients={"supervector * test.length": 1})


@pytest.fixture
def recalibrate(speaker_bundle, tmp_path):
    """Return a function that trains the recipe of `speaker_bundle`, with changes, reusing that bundle."""
    source = Bundle.load(speaker_bundle)
    training = read_manifest(speaker_bundle.with_name("s.csv"), "speaker")
    unreadable = [replace(recording, path=tmp_path / "missing.wav") for recording in training]

    def run(calibration_recordings, **changes):
        recipe = SpeakerRecipe.model_validate(source.header.recipe | changes)
        with open_workspace(tmp_path / "cache", 1, quiet=True) as workspace:
            return source, train_speaker_system(recipe, unreadable, calibration_recordings, workspace, source)

    return run


def test_recalibration_keeps_the_extractor_and_the_scorers(recalibrate, speaker_bundle):
    recordings = read_manifest(speaker_bundle.with_name("c.csv"), "speaker")
    scorers = Bundle.load(speaker_bundle).header.recipe["scorers"]
    scorers[1]["normalisation"]["method"] = "learned"
    source, bundle = recalibrate(recordings, scorers=scorers, calibration={"lines": 0, "cohort_terms": True})
    assert bundle.header.extractor_fingerprint == source.header.extractor_fingerprint
    for name, array in source.arrays.items():
        assert np.array_equal(array, bundle.arrays[name]) != name.startswith("calibration.")

    system = SpeakerSystem.load(bundle)
    enrolled, tested = (
        [
            system.extractor.extract([synthesize_speech(f"new{index}", 6, utterance_index)], SAMPLE_RATE)
            for index in range(8)
        ]
        for utterance_index in (0, 1)
    )
    models, tests = system.enroll([[voiceprint] for voiceprint in enrolled]), system.prepare_tests(tested)
    assert system.compute_llr(models, tests).argmax(axis=0).tolist() == list(range(8))
    assert (system.compute_index_vectors(models) @ system.compute_index_queries(tests).T).argmax(
        axis=0
    ).tolist() == list(range(8))


def test_stated_coefficients_are_the_calibration(recalibrate):
    coefficients = {"supervector": 2, "ivector * test.duration": 0.5, "offset": -3}
    weights = recalibrate(None, calibration={"coefficients": coefficients})[1].arrays["calibration.weights"]
    assert {tuple(index): weights[tuple(index)] for index in np.argwhere(weights).tolist()} == {
        (0, 0, 0): 2,
        (1, 0, 1): 0.5,
        (2, 0, 0): -3,
    }


def test_recalibration_needs_calibration_data_and_a_matching_extractor(recalibrate):
    with pytest.raises(DataError, match="Give --calibration"):
        recalibrate(None)
    with pytest.raises(RecipeError, match="can be reused"):
        recalibrate(None, extractor={"gmm": {"gaussians": 4}})
