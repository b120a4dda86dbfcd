"""Joins two trained language bundles into a cascade, and calibrates the pair.

N  segments     L  calibration languages
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from eigenvox.engine.arrays import Arrays, Floats, Mask
from eigenvox.engine.bundle import Bundle, ModelCard, hash_speaker_id
from eigenvox.engine.errors import RecipeError
from eigenvox.engine.fingerprint import compute_fingerprint
from eigenvox.engine.language.cascade import join_arrays
from eigenvox.engine.language.config import CascadeConfig
from eigenvox.engine.language.stage import LanguageStage
from eigenvox.engine.runtime.weights import fetch_bundle_weights
from eigenvox.trainer.augmentation.recipe import AugmentationRecipe
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.data.shards import Shard, augment_shards, list_recordings, read_shards
from eigenvox.trainer.language.datasets import (
    MIN_CALIBRATION_SPEAKERS,
    describe_dataset,
    select_calibration_languages,
    select_labeled,
)
from eigenvox.trainer.language.labels import compute_balanced_weights, compute_speaker_weights
from eigenvox.trainer.language.logistic_regression import fit_logistic_regression
from eigenvox.trainer.language.recipe import CascadeRecipe, LanguageRecipe
from eigenvox.trainer.language.stage_data import StageData, extract_stage_data, score_languages
from eigenvox.trainer.workspace import Workspace

STAGE_WEIGHT_PRIOR_MEAN = 0.5
STAGE_WEIGHT_PRIOR_STD = 0.5
MIN_HALF_PRECISION_SIZE = 20_000  # arrays with at least this many values are stored as float16


def train_cascade(recipe: CascadeRecipe, recordings: Sequence[Recording], workspace: Workspace) -> Bundle:
    """Fit the weights of the stages that `recipe` names to the labeled `recordings`. The stages do not change."""
    bundles = [Bundle.load(name) for name in recipe.stages]
    for bundle in bundles:
        fetch_bundle_weights(bundle)
    first, second = stage_recipes = list(map(LanguageRecipe.from_bundle, bundles))
    if first.cascade or second.cascade or first.extractor.preprocessing != second.extractor.preprocessing:
        raise RecipeError("stages must name two single-stage bundles with the same extractor.listening settings.")
    stages = list(map(LanguageStage.load, bundles))
    if stages[0].built_in_models.codes != stages[1].built_in_models.codes:
        raise RecipeError("stages must name two bundles with the same languages.")

    shards = read_shards(workspace, select_labeled(recordings), first.extractor.preprocessing)
    shards = select_calibration_languages(shards, MIN_CALIBRATION_SPEAKERS, workspace)
    augmentation = AugmentationRecipe(augmented_copy_count=recipe.calibration_copy_count)
    augmented_shards = augment_shards(workspace, shards, augmentation, recipe.seed)
    stage_scores = []
    for bundle, stage, stage_recipe in zip(bundles, stages, stage_recipes, strict=True):
        data = extract_stage_data(bundle, stage, augmented_shards, recipe.segment_seconds, recipe.seed, workspace)
        is_seen = np.isin(list(map(hash_speaker_id, data.speakers)), bundle.header.card.seen_speakers)
        stage_scores.append(_score_held_out(stage, data, is_seen, stage_recipe.backend.calibration_weight))
    config = CascadeConfig(
        min_confidence=recipe.min_confidence,
        stage_weights=fit_stage_weights(stage_scores, data, recipe.min_confidence),
        second_stage=bundles[1].header.recipe,
    )
    fingerprints = {"stages": [bundle.header.extractor_fingerprint for bundle in bundles]}
    return Bundle.create(
        first.model_copy(update={"name": recipe.name, "cascade": config}),
        join_stage_arrays([bundle.arrays for bundle in bundles]),
        _create_card(bundles, shards),
        compute_fingerprint(fingerprints, {}),
    )


def fit_stage_weights(stage_scores: Sequence[Floats], data: StageData, min_confidence: float) -> tuple[float, float]:
    """Fit a weight for each stage's held-out `stage_scores` [N, L], to the segments of `data` that escalate."""
    is_escalated = _is_escalated(stage_scores[0], min_confidence)
    labels = np.unique(data.languages, return_inverse=True)[1]
    first_weight, second_weight = fit_logistic_regression(
        np.stack(stage_scores, axis=2, dtype=np.float32),
        labels,
        compute_balanced_weights(data.languages, data.speakers) * is_escalated,
        np.eye(2) / STAGE_WEIGHT_PRIOR_STD**2,
        np.full(2, STAGE_WEIGHT_PRIOR_MEAN),
    ).tolist()
    return first_weight, second_weight


def compute_system_scores(stage_scores: Sequence[Floats], config: CascadeConfig | None) -> Floats:
    """Return the log-likelihoods [N, L] of a system with the cascade `config`, given those of its stages."""
    if not config:
        return stage_scores[0]
    fused_scores = np.tensordot(config.stage_weights, stage_scores, 1)
    return np.where(_is_escalated(stage_scores[0], config.min_confidence)[:, None], fused_scores, stage_scores[0])


def join_stage_arrays(stage_arrays: Sequence[Arrays]) -> Arrays:
    """Return the arrays of a bundle with one or two stages. A cascade has its large arrays in half precision."""
    if len(stage_arrays) == 1:
        return stage_arrays[0]
    return {
        name: array.astype(np.float16) if array.dtype == np.float32 and array.size >= MIN_HALF_PRECISION_SIZE else array
        for name, array in join_arrays(*stage_arrays).items()
    }


def _is_escalated(first_stage_scores: Floats, min_confidence: float) -> Mask:
    """Apply the engine's `should_escalate` to a closed set of languages."""
    return np.asarray(softmax(first_stage_scores, axis=1).max(axis=1) < min_confidence)


def _score_held_out(stage: LanguageStage, data: StageData, is_seen: Mask, calibration_weight: float) -> Floats:
    """Return log-likelihoods [N, L], with each speaker that `is_seen` [N] subtracted from their language's mean.

    Those speakers are taken to be the stage's calibration speakers, which had `calibration_weight` in that mean.
    """
    backend, models, codes = stage.backend, stage.built_in_models, np.unique(data.languages)
    scores = score_languages(backend, models, data.inputs, codes)
    for row, code in enumerate(models.codes):
        is_in_mean = is_seen & (data.languages == code) & (models.speaker_counts[row] > 1)
        speakers = np.unique(data.speakers[is_in_mean])
        total_weight = models.speaker_counts[row] + (calibration_weight - 1) * len(speakers)
        for speaker in speakers:
            rows = np.flatnonzero(is_in_mean & (data.speakers == speaker))
            inputs, means = data.inputs[rows], models.means.copy()
            weights = compute_speaker_weights(data.speakers[rows], inputs.seconds)
            residual = weights @ backend.center_embeddings(inputs) - means[row]
            means[row] -= residual * calibration_weight / (total_weight - calibration_weight)
            scores[rows] = score_languages(backend, replace(models, means=means), inputs, codes)
    return scores


def _create_card(bundles: Sequence[Bundle], shards: Sequence[Shard]) -> ModelCard:
    cards = {bundle.header.name: bundle.header.card for bundle in bundles}
    speaker_hashes = {hash_speaker_id(recording.speaker) for recording in list_recordings(shards) if recording.speaker}
    return ModelCard(
        trained_on="; ".join(f"{card.trained_on} ({name})" for name, card in cards.items()),
        calibrated_on=describe_dataset(shards),
        credits=list(dict.fromkeys(credit for card in cards.values() for credit in card.credits)),
        seen_speakers=sorted(speaker_hashes.union(*(card.seen_speakers for card in cards.values()))),
    )
