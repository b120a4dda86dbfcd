import joblib
import numpy as np
import pytest
from llreval.quick_eval import tarnon_2_eer_cllr_mincllr

from eigenvox.engine.bundle import Bundle
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.evaluation import scoring
from eigenvox.trainer.evaluation.evaluate import MIN_PARALLEL_BYTES, open_temporary_workspace
from eigenvox.trainer.evaluation.extraction import extract_at_durations
from eigenvox.trainer.evaluation.speaker_scores import SpeakerScores
from eigenvox.trainer.evaluation.trials import TrialList
from tests.support.voices import write_corpus


@pytest.mark.parametrize("min_dense_fraction", [0, 2])
def test_tiled_scoring_matches_the_full_matrix(speaker_bundle, tmp_path, monkeypatch, min_dense_fraction):
    monkeypatch.setattr(scoring, "MAX_MODELS_IN_MEMORY", 7)
    monkeypatch.setattr(scoring, "PREPARE_BATCH_SIZE", 5)
    monkeypatch.setattr(scoring, "MIN_DENSE_FRACTION", min_dense_fraction)
    bundle, rng = Bundle.load(speaker_bundle), np.random.default_rng(0)
    system, recordings = SpeakerSystem.load(bundle), read_manifest(write_corpus(tmp_path, 12, 3, 2.0), "speaker")
    enrollments = [tuple(rng.choice(36, rng.integers(1, 4), replace=False)) for _ in range(20)]
    trials = TrialList(
        [""] * 20, enrollments, rng.integers(20, size=150), rng.integers(36, size=150), np.ones(150, bool)
    )
    with open_temporary_workspace(recordings, workers=1) as workspace:
        (archive,) = extract_at_durations(workspace, bundle, recordings, [None])
        models = system.enroll([[archive[row] for row in rows] for rows in enrollments])
        llr_matrix = system.compute_llr(models, system.prepare_tests([archive[row] for row in range(36)]))
        (llrs,) = scoring.score_trials(system, trials, archive, [archive])
    np.testing.assert_allclose(llrs, llr_matrix[trials.model, trials.test], atol=0.01)


def test_intervals_match_a_reference_speaker_bootstrap():
    rng = np.random.default_rng(0)
    speakers = np.repeat(np.arange(15), 4)
    model, test = np.nonzero(~np.eye(60, dtype=bool))
    is_target = speakers[model] == speakers[test]
    llrs = rng.normal(-2, 2, len(model)) + is_target * rng.normal(4, 2, 15)[speakers[model]]
    trials = TrialList([""] * 60, [(row,) for row in range(60)], model, test, is_target)

    reference_metrics = []
    for sampled_speakers in rng.integers(15, size=(300, 15)):
        copies = np.bincount(sampled_speakers, minlength=15)[speakers]
        targets = np.repeat(llrs[is_target], copies[model[is_target]])
        impostors = np.repeat(llrs[~is_target], (copies[model] * copies[test])[~is_target])
        reference_metrics.append(tarnon_2_eer_cllr_mincllr(targets, impostors))
    intervals = SpeakerScores(trials, llrs, speakers).compute_summary().intervals
    actual = [np.divide(intervals["eer"], 100), intervals["cllr"], intervals["min_cllr"]]
    np.testing.assert_allclose(actual, np.percentile(reference_metrics, [2.5, 97.5], axis=0).T, rtol=0.12)


def test_worker_count_depends_on_total_audio_size(tmp_path):
    for size, workers in ((1000, 1), (MIN_PARALLEL_BYTES, joblib.cpu_count())):
        (tmp_path / "call.wav").write_bytes(bytes(size))
        with open_temporary_workspace([Recording(tmp_path / "call.wav", "call")], None) as workspace:
            assert workspace.workers == workers
