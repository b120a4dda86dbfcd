"""Each speaker starter's error on a subset of real speech, so that a change cannot make the defaults wrong unnoticed.

The limits are regression bounds a little above the measured values, not the figures in the manual.
"""

import os
from pathlib import Path

import numpy as np
import pytest

from eigenvox.engine.audio.decode import decode_audio
from eigenvox.engine.backend.metrics import compute_eer
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.speaker.decision import Costs
from eigenvox.engine.speaker.margin import estimate_margins
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.evaluation.trials import generate_default_trials, get_speaker_indices
from eigenvox.trainer.speaker.calibration_terms import CalibrationTerms
from eigenvox.trainer.train import read_recipe

RECORDING_COUNT = 78


@pytest.mark.external
@pytest.mark.parametrize(
    ("starter", "manifest", "max_eer", "max_false_accepts", "max_not_accepted"),
    [
        # In percent. False accepts and not accepted are without the margin.
        ("speaker-campplus", "speaker-eval-phone", 5, 0.5, 38),
        ("speaker-campplus", "speaker-eval-languages", 5.2, 7, 10),
        ("speaker-campplus", "bank-dev", 13, 1.5, 45),
        ("speaker-neural", "speaker-eval-phone", 6.3, 0.5, 43),
        ("speaker-neural", "speaker-eval-languages", 13.5, 20, 12),
        ("speaker-fast", "speaker-eval-phone", 9.5, 0.5, 61),
        ("speaker-fast", "speaker-eval-languages", 18.5, 18, 27),
        ("speaker-fast", "bank-dev", 15, 2.5, 80),
    ],
)
def test_error_rates(starter, manifest, max_eer, max_false_accepts, max_not_accepted):
    corpus_directory = Path(os.environ.get("EIGENVOX_CORPUS") or pytest.skip("EIGENVOX_CORPUS is not set"))
    system = SpeakerSystem.load(Bundle.load(starter))
    recordings = read_manifest(corpus_directory / f"{manifest}.csv", "speaker")[:RECORDING_COUNT]
    voiceprints = [
        system.extractor.extract_from_audio(decode_audio(row.path, row.decode_options)) for row in recordings
    ]
    models = system.enroll([[voiceprint] for voiceprint in voiceprints])
    llr_matrix = system.compute_llr(models, system.prepare_tests(voiceprints))

    trials = generate_default_trials(recordings)
    languages = np.array([recording.language for recording in recordings])
    trials = trials.select(languages[trials.model] == languages[trials.test])
    llrs, is_target, threshold = llr_matrix[trials.model, trials.test], trials.is_target, Costs().threshold
    assert 100 * compute_eer(llrs[is_target], llrs[~is_target]) < max_eer
    assert 100 * np.mean(llrs[~is_target] >= threshold) < max_false_accepts
    assert 100 * np.mean(llrs[is_target] < threshold) < max_not_accepted

    gallery = np.unique(get_speaker_indices(recordings), return_index=True)[1]
    margins = np.zeros(len(recordings))
    margins[gallery] = estimate_margins(llr_matrix[np.ix_(gallery, gallery)]).speaker_margins
    is_gallery_impostor = ~is_target & np.isin(trials.model, gallery) & ~np.isin(trials.test, gallery)
    assert np.mean((llrs >= threshold + margins[trials.model])[is_gallery_impostor]) <= 0.01


def test_campplus_starter_has_its_recipes_coefficients_and_speaker_fasts_arrays():
    recipe, bundle = read_recipe("speaker-campplus"), Bundle.load("speaker-campplus")
    calibration = CalibrationTerms.from_recipe(recipe).build_calibration(recipe.calibration.coefficients)
    expected = {name: array for name, array in Bundle.load("speaker-fast").arrays.items() if "calibration" not in name}
    expected["calibration.weights"] = calibration.weights
    assert bundle.arrays.keys() == expected.keys()
    for name, array in expected.items():
        tolerance = 1e-3 * np.abs(array).max() if name.startswith("probe.") else 0  # the self-test output is recomputed
        np.testing.assert_allclose(bundle.arrays[name], array, rtol=0, atol=tolerance)
