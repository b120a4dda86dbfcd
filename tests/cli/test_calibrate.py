"""`eigenvox calibrate`, on synthetic calls that share an out-of-domain channel."""

import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from eigenvox.cli import app
from eigenvox.engine.backend.metrics import compute_cllr, compute_min_cllr
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.errors import DataError
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.trainer.adaptation.calls import Call
from eigenvox.trainer.adaptation.speaker_backend import AdaptationData
from eigenvox.trainer.adaptation.trials import FOLDS, AdaptationTrials
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.speaker.recipe import SpeakerRecipe
from eigenvox.trainer.speaker.train import train_speaker_system
from eigenvox.trainer.workspace import open_workspace
from tests.support.stores import CALIBRATION_SCALE
from tests.support.tiny_whisper import TRAINED_LANGUAGES
from tests.support.voices import SAMPLE_RATE, synthesize_speech, write_corpus


def synthesize_in_domain_call(speaker, utterance_index):
    """Add the same harmonic tone to every call, which raises impostor scores."""
    samples = synthesize_speech(speaker, 4, utterance_index)
    phase = 2 * np.pi * 190 * np.arange(len(samples)) / SAMPLE_RATE
    return samples + sum(np.float32(0.0003) * np.sin(n * phase, dtype=np.float32) for n in range(2, 12))


def write_calls(directory, speakers, utterances=3, get_voice=lambda speaker, utterance_index: speaker):
    for speaker in range(speakers):
        (directory / f"site{speaker}").mkdir(parents=True)
        for utterance_index in range(utterances):
            samples = synthesize_in_domain_call(
                f"site{get_voice(speaker, utterance_index)}", 10 * speaker + utterance_index
            )
            soundfile.write(directory / f"site{speaker}/{utterance_index}.wav", samples, SAMPLE_RATE)
    return directory


def run_calibrate(bundle, data, out, *extra_arguments):
    arguments = ["calibrate", *map(str, (bundle, data, "--out", out, *extra_arguments))]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def extract_voiceprints(system, prefix, speakers, utterances):
    return [
        system.extractor.extract([synthesize_in_domain_call(f"{prefix}{speaker}", utterance_index)], SAMPLE_RATE)
        for speaker in range(speakers)
        for utterance_index in utterances
    ]


def compute_llrs(system, voiceprints):
    """Return the target and impostor LLRs of `voiceprints`, which are in consecutive same-speaker pairs."""
    llrs = system.compute_llr(
        system.enroll([[voiceprint] for voiceprint in voiceprints[::2]]), system.prepare_tests(voiceprints[1::2])
    )
    return llrs.diagonal(), llrs[~np.eye(len(llrs), dtype=bool)]


@pytest.fixture(scope="module")
def speaker_bundle(speaker_bundle, tmp_path_factory):
    """The shared test bundle, with its calibration scaled back to the trained one."""
    system, path = SpeakerSystem.load(Bundle.load(speaker_bundle)), tmp_path_factory.mktemp("shipped") / "bundle"
    arrays = system.bundle.arrays | {"calibration.weights": system.calibration.weights / CALIBRATION_SCALE}
    Bundle.create(SpeakerRecipe.from_bundle(system.bundle), arrays, system.bundle.header.card).save(path)
    return path


@pytest.fixture(scope="module")
def original(speaker_bundle):
    return SpeakerSystem.load(Bundle.load(speaker_bundle))


@pytest.fixture(scope="module")
def calls_directory(tmp_path_factory):
    return write_calls(tmp_path_factory.mktemp("site"), 20)


def test_labeled_adaptation_halves_calibration_loss_on_unseen_speakers(
    speaker_bundle, original, calls_directory, tmp_path
):
    report = json.loads(run_calibrate(speaker_bundle, calls_directory, tmp_path / "out", "--json"))
    adapted = SpeakerSystem.load(Bundle.load(tmp_path / "out"))
    assert adapted.bundle.header.extractor_fingerprint == original.bundle.header.extractor_fingerprint
    assert adapted.bundle.header.fingerprint != original.bundle.header.fingerprint
    assert len(adapted.bundle.header.card.seen_speakers) == len(original.bundle.header.card.seen_speakers) + 20

    unseen = extract_voiceprints(original, "other", 50, (0, 1))
    before, after = compute_llrs(original, unseen), compute_llrs(adapted, unseen)
    assert compute_cllr(*after) - compute_min_cllr(*after) < (compute_cllr(*before) - compute_min_cllr(*before)) / 2
    whole = report["comparisons"][0]
    assert whole["after"]["cllr"] < whole["before"]["cllr"]
    assert [point["setting"] for point in whole["operating_points"]] == [1, 9, 99, 999]


def test_unlabeled_adaptation_shifts_cohort_without_adding_speakers(speaker_bundle, original, tmp_path):
    calls_directory = write_calls(tmp_path / "site", 90, utterances=1)
    assert "unlabelled" in run_calibrate(speaker_bundle, calls_directory, tmp_path / "out", "--unlabelled")
    adapted = SpeakerSystem.load(Bundle.load(tmp_path / "out"))
    old, new = original.bundle.arrays, adapted.bundle.arrays
    assert {name: array.shape for name, array in old.items()} == {name: array.shape for name, array in new.items()}
    assert np.array_equal(adapted.calibration.weights, original.calibration.weights)
    assert adapted.bundle.header.card.seen_speakers == original.bundle.header.card.seen_speakers
    unseen = extract_voiceprints(original, "other", 30, (0, 1))
    assert compute_cllr(*compute_llrs(adapted, unseen)) < compute_cllr(*compute_llrs(original, unseen))


@pytest.mark.parametrize("is_labeled", [False, True])
def test_adaptation_speakers_keep_their_target_scores(original, is_labeled):
    data = AdaptationData.from_voiceprints(
        original.scorers, extract_voiceprints(original, "site", 21, (0, 1, 2)), np.repeat(np.arange(21), 3), is_labeled
    )
    later = extract_voiceprints(original, "site", 21, (7, 8))

    def compute_target_llrs(excluded_speaker):
        normalized_scorers = data.adapt_scorers(np.flatnonzero(data.speakers != excluded_speaker))
        return compute_llrs(replace(original, scorers=tuple(normalized_scorers)), later)[0]

    llrs_by_excluded = np.array([compute_target_llrs(excluded_speaker) for excluded_speaker in range(21)])
    mean_when_included = (llrs_by_excluded.sum(axis=0) - llrs_by_excluded.diagonal()) / 20
    assert np.mean(mean_when_included - llrs_by_excluded.diagonal()) > -0.2


def test_each_pair_is_tested_once_by_a_fold_trained_on_neither_speaker():
    recordings = [Recording(None, f"{row}", f"{row % 13}") for row in range(40)]
    trials = AdaptationTrials.from_calls([Call(recording, None) for recording in recordings])
    assert (sum(trials.get_test_pairs(fold) for fold in FOLDS) == 1).all()
    for fold in FOLDS:
        tested, fitted = (
            trials.pairs.select(pair_mask)
            for pair_mask in (trials.get_test_pairs(fold), trials.get_training_pairs(fold))
        )
        training_calls = np.r_[np.flatnonzero(trials.get_training_calls(fold)), fitted.model, fitted.test]
        assert not set(training_calls % 13) & set(np.r_[tested.model, tested.test] % 13)


@pytest.mark.parametrize(
    ("speakers", "utterances", "get_voice", "extra_arguments", "message"),
    [
        (5, 3, lambda speaker, utterance_index: speaker, [], "The data has 5"),
        (14, 1, lambda speaker, utterance_index: speaker, [], "The data has 0"),
        (14, 3, lambda speaker, utterance_index: (speaker, utterance_index), [], "cannot be told apart"),
        (14, 2, lambda speaker, utterance_index: speaker % 2, ["--unlabelled"], "28 calls cluster into"),
    ],
)
def test_unusable_data_is_rejected(speaker_bundle, tmp_path, speakers, utterances, get_voice, extra_arguments, message):
    with pytest.raises(DataError, match=message):
        run_calibrate(
            speaker_bundle,
            write_calls(tmp_path / "site", speakers, utterances, get_voice),
            tmp_path / "out",
            *extra_arguments,
        )
    assert not (tmp_path / "out").exists()


def test_adaptation_that_raises_cllr_is_discarded(speaker_bundle, original, calls_directory, tmp_path, monkeypatch):
    def fit_overconfident(calibration, *_):
        return calibration.scale(50)

    monkeypatch.setattr("eigenvox.trainer.adaptation.speaker_selection.adapt_calibration", fit_overconfident)
    arguments = ["calibrate", speaker_bundle, calls_directory, "--out", tmp_path / "out", "--json", "--workers", 1]
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert json.loads(result.stdout)["adapted"] == "nothing"
    assert "discarded" in result.stderr
    assert "eigenvox serve" not in result.stderr
    assert Bundle.load(tmp_path / "out").header == original.bundle.header


def test_duplicate_calls_count_once(speaker_bundle, tmp_path):
    for call in list(write_calls(tmp_path / "site", 14, utterances=1).rglob("*.wav")):
        call.with_name("copy.wav").write_bytes(call.read_bytes())
    with pytest.raises(DataError, match="The data has 0"):
        run_calibrate(speaker_bundle, tmp_path / "site", tmp_path / "out")


def test_a_scorer_with_nothing_to_adapt_is_recalibrated(calls_directory, tmp_path):
    settings = {"task": "speaker", "name": "exact", "augmentation": {"lines": 0}, "calibration": {"lines": 0}}
    extractor = {"gmm": {"gaussians": 8, "iterations": 2}, "listening": {"window_seconds": 0}, "keep_frames": True}
    scorer = {"kind": "exact", "normalisation": {"method": "none"}}
    recipe = SpeakerRecipe.model_validate(settings | {"extractor": extractor, "scorers": [scorer]})
    with open_workspace(tmp_path / "cache", 1, quiet=True) as workspace:
        recordings = read_manifest(write_corpus(tmp_path / "training", 10, 2), "speaker")
        train_speaker_system(recipe, recordings, None, workspace).save(tmp_path / "exact")
    report = json.loads(run_calibrate(tmp_path / "exact", calls_directory, tmp_path / "out", "--json"))
    assert report["adapted"] == "calibration"
    assert report["comparisons"][0]["after"]["cllr"] < report["comparisons"][0]["before"]["cllr"]


def test_language_adaptation_keeps_extractor_fingerprint(language_bundle, tmp_path):
    languages = (TRAINED_LANGUAGES[0], "tlh")  # the bundle lacks the second, so adaptation lowers Cllr
    data = write_corpus(tmp_path / "calls", speaker_count=20, utterance_count=1, languages=languages, prefix="site")
    assert "min_probability" in run_calibrate(language_bundle, data, tmp_path / "out")
    old, new = (Bundle.load(path).header for path in (language_bundle, tmp_path / "out"))
    assert new.extractor_fingerprint == old.extractor_fingerprint and new.fingerprint != old.fingerprint
