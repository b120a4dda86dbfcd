"""The speaker tables of `benchmarks.papers.tables`. As in the papers, EERs are of uncalibrated scores."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from eigenvox.engine.audio.decode import decode_audio
from eigenvox.engine.backend.metrics import compute_eer
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.options import Options
from eigenvox.engine.speaker import scoring
from eigenvox.engine.speaker.normalized_scorer import NormalizedScorer
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.evaluation.trials import TrialList, generate_default_trials
from eigenvox.trainer.speaker.components import train_extractor
from eigenvox.trainer.speaker.registry import train_scorer
from eigenvox.trainer.speaker.train import prepare_data
from eigenvox.trainer.train import read_recipe
from eigenvox.trainer.workspace import Workspace, compute_hash
from tests.support.recipes import override_settings

TEST_SECONDS = (30, 10, 3)

OMITTED = ...  # an override that deletes a key of the first scorer
LINEAR = {"scorers.0.kind": "supervector", "scorers.0.top": OMITTED}
BY_EM = {"scorers.0.eigenchannels": {"rank": 50, "iterations": 3, "share": 0.25}}
THESIS = {
    "Baseline": {"scorers.0.eigenchannels": None},
    "Model domain": {},
    "Model domain, linear scoring": LINEAR,
    "The same, with ZT-norm": LINEAR | {"scorers.0.normalisation.method": "zt"},
    "The same, with eigenchannels by EM": LINEAR | {"scorers.0.normalisation.method": "zt"} | BY_EM,
    "Feature domain": {
        "scorers.0.eigenchannels": None,
        "extractor.feature_domain": {"eigenchannels": {"rank": 50, "method": "eigenanalysis", "recordings": 2961}},
    },
}

ONE_SPACE = {"scorers.0.by_gender": False, "scorers.0.by_condition": False}
UNNORMALIZED = ONE_SPACE | {"scorers.0.each.normalisation.method": "none"}
ATVS = {
    "Cosine, in one space": UNNORMALIZED | {"scorers.0.each.lda": 0, "scorers.0.each.wccn": False},
    "+ LDA": UNNORMALIZED | {"scorers.0.each.wccn": False},
    "+ WCCN": UNNORMALIZED,
    "+ ZT-norm": ONE_SPACE,
    "+ a space for each gender": {"scorers.0.by_condition": False},
    "+ a space for each type of channel": {},
    "One space, exact posteriors": ONE_SPACE | {"scorers.0.each.total_variability.factors": "posterior"},
}


def iter_speaker_rows(
    workspace: Workspace, corpus_directory: Path, name: str, rows: Mapping[str, Mapping[str, Any]]
) -> Iterator[Sequence[str]]:
    yield [f"`{name}`: EER in %", *(f"{seconds} s" for seconds in TEST_SECONDS)]
    base_recipe = read_recipe(name)
    recordings, calibration, tests = (
        read_manifest(corpus_directory / f"{part}.csv", "speaker")
        for part in ("train", "speaker-calibration", "speaker-eval-phone")
    )
    training, _ = prepare_data(base_recipe, recordings, calibration, workspace)
    calls = [(audio.read_samples(), audio.sample_rate) for audio in (decode_audio(test.path) for test in tests)]
    trials, voiceprint_sets = generate_default_trials(tests), {}
    for title, overrides in rows.items():
        recipe = build_variant(base_recipe, overrides)
        extractor = train_extractor(workspace, training, recipe)
        if (key := compute_hash(extractor)) not in voiceprint_sets:
            crop_sets = ([(samples[: seconds * rate], rate) for samples, rate in calls] for seconds in TEST_SECONDS)
            voiceprint_sets = {
                key: [[extractor.extract([samples], rate) for samples, rate in crops] for crops in crop_sets]
            }
        scorers = [train_scorer(workspace, training, extractor, options, recipe) for options in recipe.scorers]
        eers = iter_eers(scorers, trials, voiceprint_sets[key])
        yield [title, *(f"{100 * eer:.1f}" for eer in eers)]


def build_variant[Recipe: Options](recipe: Recipe, overrides: Mapping[str, Any]) -> Recipe:
    """Return `recipe` with `overrides` at dotted paths of serialized keys, validated again."""
    settings = override_settings(recipe.model_dump(mode="json"), overrides)
    settings["scorers"][0] = {key: value for key, value in settings["scorers"][0].items() if value is not OMITTED}
    return type(recipe).model_validate(settings)


def iter_eers(
    scorers: Sequence[NormalizedScorer], trials: TrialList, voiceprint_sets: Sequence[Sequence[Voiceprint]]
) -> Iterator[float]:
    """Yield the EER of each set against models of the first. A test without enough speech gets the mean score."""
    models = scoring.enroll(scorers, [[voiceprint] for voiceprint in voiceprint_sets[0]])
    for voiceprints in voiceprint_sets:
        usable_rows = [row for row, voiceprint in enumerate(voiceprints) if voiceprint.has_enough_speech]
        normalized_scores = scoring.compute_normalized_scores(
            scorers, models, scoring.prepare_tests(scorers, [voiceprints[row] for row in usable_rows])
        )
        matrix = np.full((len(models), len(voiceprints)), normalized_scores.mean())
        matrix[:, usable_rows] = normalized_scores[0]
        scores = matrix[trials.model, trials.test]
        yield compute_eer(scores[trials.is_target], scores[~trials.is_target])
