"""Trains a language bundle: the extractor, then the back end and its calibration."""

from collections.abc import Sequence

import numpy as np

from eigenvox.engine.arrays import Arrays
from eigenvox.engine.bundle import Bundle, ModelCard, hash_speaker_id
from eigenvox.engine.bundle.self_test import compute_reference_output
from eigenvox.engine.errors import RecipeError
from eigenvox.engine.runtime.weights import fetch_weights
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.data.shards import Shard, list_recordings
from eigenvox.trainer.language.accents import add_accents
from eigenvox.trainer.language.backend import BackendTrainer
from eigenvox.trainer.language.datasets import describe_dataset, prepare_datasets
from eigenvox.trainer.language.gmm import train_gmm_extractor
from eigenvox.trainer.language.recipe import LanguageRecipe
from eigenvox.trainer.language.segments import ExtractorSpec, build_segment_table, extract_segments
from eigenvox.trainer.workspace import Workspace


def train_language_system(
    recipe: LanguageRecipe,
    recordings: Sequence[Recording],
    calibration_recordings: Sequence[Recording] | None,
    executor: Workspace,
    reused_bundle: Bundle | None = None,
) -> Bundle:
    """Train `recipe` on the labeled `recordings`. Without `calibration_recordings`, speakers are held out for them.

    With `reused_bundle`, whose recipe must differ only in its name and accents, only the accents are trained.
    """
    if recipe.cascade:
        raise RecipeError("A recipe cannot set cascade. To join two bundles, name them in stages.")
    if reused_bundle:
        changes = {"name": recipe.name, "accents": recipe.accents}
        if LanguageRecipe.from_bundle(reused_bundle).model_copy(update=changes) != recipe:
            raise RecipeError(f"--reuse needs a language bundle whose recipe is {recipe.name}, except for accents.")
    bundle = reused_bundle or _train_stage(recipe, recordings, calibration_recordings, executor)
    return add_accents(bundle, recipe, recordings, executor) if recipe.accents or reused_bundle else bundle


def _train_stage(
    recipe: LanguageRecipe,
    recordings: Sequence[Recording],
    calibration_recordings: Sequence[Recording] | None,
    executor: Workspace,
) -> Bundle:
    training, calibration = prepare_datasets(recipe, recordings, calibration_recordings, executor)
    spec = ExtractorSpec(recipe.extractor, _train_extractor(recipe, training, executor))
    trainer = _create_backend_trainer(recipe, spec, training, calibration, executor)
    with executor.console.status("Fitting the back end"):
        backend, models = trainer.train_backend(np.random.default_rng(recipe.seed))
    self_test_arrays = compute_reference_output(spec.load_extractor())
    arrays = spec.arrays | self_test_arrays | backend.to_arrays("backend") | models.to_arrays("languages")
    speakers = {recording.speaker for recording in list_recordings([*training, *calibration])} - {""}
    card = ModelCard(
        trained_on=describe_dataset(training),
        calibrated_on=describe_dataset(calibration),
        seen_speakers=sorted(map(hash_speaker_id, speakers)),
    )
    return Bundle.create(recipe, arrays, card)


def _train_extractor(recipe: LanguageRecipe, training: Sequence[Shard], executor: Workspace) -> Arrays:
    """Return the arrays for `recipe.extractor.load_extractor`. A pretrained extractor has none, and is downloaded."""
    if recipe.extractor.kind == "gmm":
        return train_gmm_extractor(executor, training, recipe.extractor, recipe.seed).to_arrays("extractor")
    fetch_weights(recipe.extractor.weights)
    return {}


def _create_backend_trainer(
    recipe: LanguageRecipe, spec: ExtractorSpec, training: list[Shard], calibration: list[Shard], executor: Workspace
) -> BackendTrainer:
    gaussian_backends, is_pretrained = recipe.backend.gaussian_backends, recipe.has_pretrained_extractor
    segments = extract_segments(executor, calibration, spec, recipe.sampling.calibration_segment_seconds, recipe.seed)
    table, input_dimensions = build_segment_table(segments, gaussian_backends, is_calibration=True)
    if is_pretrained or any(backend.training_data == "all" for backend in gaussian_backends):
        segments = extract_segments(executor, training, spec, recipe.sampling.training_segment_seconds, recipe.seed)
        table = build_segment_table(segments, gaussian_backends, is_calibration=False)[0] + table
    return BackendTrainer(table, input_dimensions, spec.load_extractor().languages, is_pretrained, recipe.backend)
