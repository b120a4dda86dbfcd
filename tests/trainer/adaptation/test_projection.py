"""Adaptation of a plain cosine scorer, on synthetic embeddings with a large common mean."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from eigenvox.engine.arrays import length_normalize
from eigenvox.engine.backend.metrics import compute_cllr, compute_min_cllr
from eigenvox.engine.bundle import Bundle, ModelCard
from eigenvox.engine.extractors.voiceprint import AccumulatedStats, Voiceprint
from eigenvox.engine.speaker.normalized_scorer import NormalizedScorer
from eigenvox.engine.speaker.scorers import EmbeddingScorer
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.trainer.adaptation.calls import Call
from eigenvox.trainer.adaptation.projection import ProjectionTrainer
from eigenvox.trainer.adaptation.speaker_backend import AdaptationData
from eigenvox.trainer.adaptation.speaker_selection import BackendSelector
from eigenvox.trainer.adaptation.trials import AdaptationTrials
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.speaker.calibration_terms import CalibrationTerms
from eigenvox.trainer.speaker.recipe import SpeakerRecipe
from tests.support.voices import SAMPLE_RATE, synthesize_speech

DIMENSIONS = 48
PLAIN_COSINE = {"centering": False, "wccn": False, "scoring": "cosine", "normalisation": {"method": "none"}}
COEFFICIENTS = {"campplus": 50, "offset": -37}  # suited to uncentered cosines, where impostors score about 0.65


@pytest.fixture(scope="module")
def system():
    """It has no extractor, so it needs no weights."""
    recipe = SpeakerRecipe(
        task="speaker",
        name="plain",
        extractor={"campplus": {}},
        scorers=[{"kind": "vector", "source": "campplus", **PLAIN_COSINE}],
        calibration={"coefficients": COEFFICIENTS},
    )
    normalized_scorer = NormalizedScorer(EmbeddingScorer(recipe.scorers[0], None, None, None), None)
    calibration = CalibrationTerms.from_recipe(recipe).build_calibration(COEFFICIENTS)
    return SpeakerSystem(Bundle.create(recipe, {}, ModelCard()), recipe, None, (normalized_scorer,), calibration)


@pytest.fixture(scope="module")
def generate_voiceprints():
    extractor = SpeakerSystem.load(Bundle.load("speaker-fast")).extractor
    quality = extractor.extract([synthesize_speech(seconds=4)], SAMPLE_RATE).quality

    def generate(speaker_count, call_count, seed):
        """Consecutive voiceprints share a speaker. Four dimensions hold most of the within-speaker variance."""
        rng, within_stds = np.random.default_rng(seed), np.where(np.arange(DIMENSIONS) < 4, 3, 0.7)
        means = np.repeat(2 + rng.standard_normal((speaker_count, DIMENSIONS)), call_count, axis=0)
        embeddings = length_normalize(means + within_stds * rng.standard_normal(means.shape)).astype(np.float32)
        return [Voiceprint(AccumulatedStats({"campplus": embedding}), quality) for embedding in embeddings]

    return generate


def create_selector(system, voiceprints, call_count):
    calls = [
        Call(
            Recording(Path(str(index)), str(index), str(index // call_count)), voiceprint, (voiceprint,), (voiceprint,)
        )
        for index, voiceprint in enumerate(voiceprints)
    ]
    return BackendSelector(system, AdaptationTrials.from_calls(calls))


def compute_llrs(system, voiceprints):
    models = system.enroll([[voiceprint] for voiceprint in voiceprints[::2]])
    llrs = system.compute_llr(models, system.prepare_tests(voiceprints[1::2]))
    return llrs.diagonal(), llrs[~np.eye(len(llrs), dtype=bool)]


def test_unlabeled_adaptation_adds_no_center(system, generate_voiceprints):
    data = AdaptationData.from_voiceprints(system.scorers, generate_voiceprints(100, 1, 0), np.arange(100), False)
    assert data.adapt_scorers(np.arange(100))[0].scorer.projection is None


@pytest.mark.parametrize("speaker_count", [20, 45])
def test_labeled_adaptation_adds_projection_and_stays_calibrated(system, generate_voiceprints, speaker_count):
    selector = create_selector(system, generate_voiceprints(speaker_count, 3, 0), 3)
    best = selector.select_best().candidate
    assert best.adapted_parts == ("centring", "WCCN")
    adapted = replace(system, scorers=tuple(best.normalized_scorers), calibration=selector.fit_calibration(best))
    unseen = generate_voiceprints(300, 2, 1)
    before, after = compute_llrs(system, unseen), compute_llrs(adapted, unseen)
    assert compute_cllr(*after) < 0.8 * compute_min_cllr(*before)
    assert compute_cllr(*after) - compute_min_cllr(*after) < 0.05


def test_projection_that_raises_cllr_is_discarded(system, generate_voiceprints, monkeypatch):
    add_projection = ProjectionTrainer.add_projection

    def add_lossy_projection(trainer, call_indices, wccn):
        normalized_scorer = add_projection(trainer, call_indices, wccn)
        normalized_scorer.scorer.projection.matrix[:, 6:] = 0
        return normalized_scorer

    monkeypatch.setattr(ProjectionTrainer, "add_projection", add_lossy_projection)
    best = create_selector(system, generate_voiceprints(20, 3, 0), 3).select_best().candidate
    assert best.normalized_scorers[0].scorer.projection is None


def test_few_repeat_calls_do_not_support_wccn(system, generate_voiceprints):
    trainer = ProjectionTrainer.from_voiceprints(system.scorers[0], generate_voiceprints(8, 2, 0), np.arange(16) // 2)
    assert not trainer.supports_wccn
