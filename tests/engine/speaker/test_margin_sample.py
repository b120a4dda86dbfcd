"""Scoring stored voiceprints against each other, and margins for speakers outside the sample."""

from dataclasses import replace

import numpy as np
import pytest

from eigenvox.engine.bundle import Bundle
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.speaker import margin_sample
from eigenvox.engine.speaker.margin import MarginEstimate
from eigenvox.engine.speaker.margin_sample import SampleScorer
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.speaker.recipe import SpeakerRecipe
from eigenvox.trainer.speaker.train import train_speaker_system
from eigenvox.trainer.workspace import open_workspace
from tests.support.voices import SAMPLE_RATE, synthesize_speech, write_corpus


def extract_voiceprints(system, speaker_ids, utterance_index=0):
    return [
        system.extractor.extract([synthesize_speech(speaker_id, 6, utterance_index)], SAMPLE_RATE)
        for speaker_id in speaker_ids
    ]


def compute_margins(system, speaker_ids, voiceprints):
    stored = [Voiceprint.from_bytes(voiceprint.to_bytes()) for voiceprint in voiceprints]
    models = [system.enroll([[voiceprint]]) for voiceprint in stored]
    scorer = SampleScorer(system)
    return scorer.compute_margins(scorer.prepare_members(list(zip(speaker_ids, models, stored, strict=True))))


@pytest.mark.parametrize("normalization", ["none", "t"])
def test_stored_statistics_approximate_frame_level_scoring(tmp_path, monkeypatch, normalization):
    scorer = {"kind": "exact", "eigenchannels": {"rank": 2}, "normalisation": {"method": normalization, "cohort": 20}}
    gmm = {"gaussians": 8, "iterations": 2}
    recipe = SpeakerRecipe.model_validate(
        {
            "task": "speaker",
            "name": "exact",
            "extractor": {"gmm": gmm, "listening": {"window_seconds": 0}, "keep_frames": True},
            "augmentation": {"lines": 0},
            "calibration": {"lines": 0},
            "scorers": [scorer],
        }
    )
    with open_workspace(tmp_path / "cache", 1, quiet=True) as workspace:
        recordings = read_manifest(write_corpus(tmp_path / "training", 16, 2), "speaker")
        system = SpeakerSystem.load(train_speaker_system(recipe, recordings, None, workspace))
    speaker_ids = list("abcdefghij")
    voiceprints, matrices = extract_voiceprints(system, speaker_ids), []
    monkeypatch.setattr(margin_sample, "estimate_margins", matrices.append)
    compute_margins(system, speaker_ids, voiceprints)

    is_impostor = ~np.eye(len(speaker_ids), dtype=bool)
    expected = system.compute_llr(
        system.enroll([[voiceprint] for voiceprint in voiceprints]), system.prepare_tests(voiceprints)
    )
    errors = (matrices[0] - expected)[is_impostor]
    assert np.sqrt(np.mean(errors**2)) < 0.3 * expected[is_impostor].std()


def test_unsampled_speaker_gets_the_mean_margin_of_the_most_similar_members(speaker_bundle):
    system = SpeakerSystem.load(Bundle.load(speaker_bundle))
    voiceprints = [extract_voiceprints(system, ["ann", "bob"], index) for index in range(4)]
    speaker_ids = [f"{name}-{index}" for index in range(3) for name in ("ann", "bob")]
    margins = compute_margins(system, speaker_ids, [voiceprint for pair in voiceprints[:3] for voiceprint in pair])
    margins = replace(margins, estimate=MarginEstimate(np.array([1.0, 2, 6, 0, 0, 3])))  # in id order
    models = system.enroll([[voiceprint] for voiceprint in (*voiceprints[3], voiceprints[1][0])])
    assert margins.get_speaker_margins(["ann-3", "bob-3", "ann-1"], system.compute_index_vectors(models)).tolist() == [
        3,
        1,
        2,
    ]
