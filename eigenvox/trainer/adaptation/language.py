"""Domain adaptation of a language bundle.

The extractor does not change, so the stored voiceprints of enrolled languages stay valid. Labeled in-domain calls
update the domain shift, the language means and the calibration. Unlabeled calls update only the domain shift.
Each stage of a cascade is adapted in this way, and labeled calls then update the weights of the stages.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from eigenvox.engine.arrays import Arrays, Floats, Integers
from eigenvox.engine.bundle import Bundle, ModelCard, hash_speaker_id
from eigenvox.engine.errors import DataError
from eigenvox.engine.language.backend import LanguageBackend, estimate_language_model
from eigenvox.engine.language.calibration import ScoreFusion
from eigenvox.engine.language.cascade import split_stage_bundles
from eigenvox.engine.language.models import LanguageModels, LanguageModelType
from eigenvox.engine.language.stage import LanguageStage
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.data.shards import Shard, filter_shards, list_recordings, read_shards
from eigenvox.trainer.evaluation.adaptation import Adaptation, Comparison
from eigenvox.trainer.language.backend import OFFSET_PRIOR_STD
from eigenvox.trainer.language.cascade import compute_system_scores, fit_stage_weights, join_stage_arrays
from eigenvox.trainer.language.datasets import describe_dataset, select_calibration_languages
from eigenvox.trainer.language.labels import (
    Labels,
    assign_speaker_folds,
    compute_balanced_weights,
    compute_speaker_weights,
    get_speaker_label,
)
from eigenvox.trainer.language.logistic_regression import fit_logistic_regression
from eigenvox.trainer.language.recipe import LanguageRecipe
from eigenvox.trainer.language.stage_data import StageData, extract_stage_data, score_languages
from eigenvox.trainer.workspace import Workspace

MIN_SPEAKERS_PER_LANGUAGE = 5
MIN_UNLABELED_SPEAKERS = 20
FOLD_COUNT = 5
SHIFT_RELEVANCE_FACTOR = 20  # with this many speakers, the domain shift moves halfway to its in-domain estimate
MAX_MEAN_RELEVANCE_FACTOR = 30  # caps the speaker count of an existing language mean in MAP adaptation
SCALE_PRIOR_STD = 0.3


def adapt_language_bundle(
    bundle: Bundle, recordings: Sequence[Recording], workspace: Workspace
) -> tuple[Bundle, Adaptation]:
    """Adapt `bundle` to the in-domain `recordings`.

    Returns the new bundle and a report. With language labels, the report compares cross-validated metrics.
    """
    recipe = LanguageRecipe.from_bundle(bundle)
    shards = read_shards(workspace, recordings, recipe.extractor.preprocessing)
    if labeled_shards := filter_shards(shards, lambda recording: bool(recording.language)):
        shards = select_calibration_languages(labeled_shards, MIN_SPEAKERS_PER_LANGUAGE, workspace)
    elif (speaker_count := len(set(map(get_speaker_label, list_recordings(shards))))) < MIN_UNLABELED_SPEAKERS:
        raise DataError(
            f"Adaptation without labels needs calls from {MIN_UNLABELED_SPEAKERS} speakers, "
            f"and the data has {speaker_count}."
        )
    segment_seconds = recipe.sampling.calibration_segment_seconds
    stage_arrays, scores_before, scores_after = [], [], []
    for stage_bundle in split_stage_bundles(bundle):
        stage = LanguageStage.load(stage_bundle)
        data = extract_stage_data(stage_bundle, stage, shards, segment_seconds, recipe.seed, workspace)
        backend, models = stage.backend, stage.built_in_models
        if labeled_shards:
            codes = np.unique(data.languages)
            scores_before.append(score_languages(backend, models, data.inputs, codes))
            scores_after.append(_score_cross_validated(backend, models, data, codes))
            backend, models = _adapt_and_recalibrate(backend, models, data, codes)
        else:
            pseudo_labels = np.array(models.codes)[backend.compute_log_likelihoods(data.inputs, models).argmax(axis=1)]
            backend = _adapt_domain_shift(backend, models, replace(data, languages=pseudo_labels))
        stage_arrays.append(stage_bundle.arrays | backend.to_arrays("backend") | models.to_arrays("languages"))
    arrays = join_stage_arrays(stage_arrays)
    if not labeled_shards:
        report = Adaptation(task="language", data=f"{len(recordings)} unlabelled calls", adapted="centring")
        return _build_bundle(bundle, recipe, arrays, shards), report

    posteriors_before = softmax(compute_system_scores(scores_before, recipe.cascade), axis=1)
    if cascade := recipe.cascade:
        weights = fit_stage_weights(scores_after, data, cascade.min_confidence)
        recipe = recipe.model_copy(update={"cascade": cascade.model_copy(update={"stage_weights": weights})})
    posteriors_after = softmax(compute_system_scores(scores_after, recipe.cascade), axis=1)
    labels = np.searchsorted(codes, data.languages)
    report = Adaptation(
        task="language",
        data=f"{len(recordings)} calls",
        adapted="back end and calibration",
        comparisons=[Comparison.from_language_posteriors(posteriors_before, posteriors_after, labels)],
    )
    return _build_bundle(bundle, recipe, arrays, shards), report


def _split_folds(data: StageData) -> list[tuple[Integers, Integers]]:
    """Return the training rows and the test rows of each cross-validation fold."""
    folds = assign_speaker_folds(data.speakers, data.languages, FOLD_COUNT, np.random.default_rng(0))
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]


def _score_cross_validated(backend: LanguageBackend, models: LanguageModels, data: StageData, codes: Labels) -> Floats:
    """Return log-likelihoods [segments, codes], each from a back end that was adapted on other speakers."""
    scores = np.zeros((len(data.speakers), len(codes)))
    for train_rows, test_rows in _split_folds(data):
        fold_backend, fold_models = _adapt_and_recalibrate(backend, models, data[train_rows], codes)
        scores[test_rows] = score_languages(fold_backend, fold_models, data.inputs[test_rows], codes)
    return scores


def _adapt_and_recalibrate(
    backend: LanguageBackend, models: LanguageModels, data: StageData, codes: Labels
) -> tuple[LanguageBackend, LanguageModels]:
    """Adapt the means, then fit a scale, a log-duration slope and per-language offsets to cross-validated scores."""
    duration_independent_fusion = ScoreFusion(backend.fusion.weights * np.array([[1], [0]], np.float32))
    features = np.zeros((len(data.speakers), len(codes), 2 + len(codes)), np.float32)
    features[..., 2:] = np.eye(len(codes))
    for train_rows, test_rows in _split_folds(data):
        fold_backend, fold_models = _adapt_means(backend, models, data[train_rows])
        inputs = data.inputs[test_rows]
        features[test_rows, :, 0] = score_languages(fold_backend, fold_models, inputs, codes)
        duration_independent_scores = score_languages(
            replace(fold_backend, fusion=duration_independent_fusion),
            replace(fold_models, offsets=0 * fold_models.offsets),
            inputs,
            codes,
        )
        features[test_rows, :, 1] = duration_independent_scores * backend.compute_duration_basis(inputs)[:, 1:]
    prior_stds = np.r_[SCALE_PRIOR_STD, SCALE_PRIOR_STD, np.full(len(codes), OFFSET_PRIOR_STD)]
    prior_mean = np.eye(len(prior_stds))[0]  # scale 1, slope 0 and offsets 0 leave the scores unchanged
    labels, weights = np.searchsorted(codes, data.languages), compute_balanced_weights(data.languages, data.speakers)
    coefficients = fit_logistic_regression(features, labels, weights, np.diag(prior_stds**-2), prior_mean)

    backend, models = _adapt_means(backend, models, data)
    scale, slope = coefficients[:2]
    fusion = ScoreFusion(np.array([[scale, 0], [slope, scale]]) @ backend.fusion.weights)
    offsets = models.offsets * scale
    for code, offset in zip(codes, coefficients[2:], strict=True):
        offsets[np.array(models.codes) == code] += offset
    return replace(backend, fusion=fusion), replace(models, offsets=offsets)


def _adapt_domain_shift(backend: LanguageBackend, models: LanguageModels, data: StageData) -> LanguageBackend:
    """Estimate the shift from each segment's residual to its language's mean, so the language mix does not bias it."""
    means = {
        code: mean for code, mean, count in zip(models.codes, models.means, models.speaker_counts, strict=True) if count
    }
    data = data[np.flatnonzero(np.isin(data.languages, list(means)))]
    weights = compute_speaker_weights(data.speakers, data.inputs.seconds)
    expected = np.array([means[code] for code in data.languages], np.float32).reshape(data.inputs.embeddings.shape)
    update = weights @ (backend.center_embeddings(data.inputs) - expected) / (weights.sum() + SHIFT_RELEVANCE_FACTOR)
    return replace(backend, domain_shift=backend.domain_shift + update)


def _adapt_means(
    backend: LanguageBackend, models: LanguageModels, data: StageData
) -> tuple[LanguageBackend, LanguageModels]:
    """Adapt the domain shift, then MAP-adapt the mean of each language in `data`. New languages are enrolled."""
    backend = _adapt_domain_shift(backend, models, data)
    scores, embeddings = backend.debias_scores(data.inputs), backend.center_embeddings(data.inputs)
    model_by_code = {code: models.select_language(code) for code in models.codes}
    for code in np.unique(data.languages).tolist():
        rows = data.languages == code
        weights = compute_speaker_weights(data.speakers[rows], data.inputs.seconds[rows])
        model = estimate_language_model(code, LanguageModelType.ENROLLED, scores[rows], embeddings[rows], weights)
        if prior := model_by_code.get(code):
            relevance_factor = np.minimum(prior.speaker_counts, MAX_MEAN_RELEVANCE_FACTOR)
            adaptation_coefficient = model.speaker_counts / (model.speaker_counts + relevance_factor)
            model = replace(
                prior,
                model_types=prior.model_types if prior.speaker_counts[0] else model.model_types,
                means=prior.means + adaptation_coefficient * (model.means - prior.means),
                speaker_counts=prior.speaker_counts + model.speaker_counts,
            )
        model_by_code[code] = model
    return backend, LanguageModels.concatenate([model_by_code[code] for code in sorted(model_by_code)])


def _build_bundle(original: Bundle, recipe: LanguageRecipe, arrays: Arrays, shards: list[Shard]) -> Bundle:
    original_card = original.header.card
    speaker_hashes = {hash_speaker_id(recording.speaker) for recording in list_recordings(shards) if recording.speaker}
    updates = {
        "calibrated_on": f"{original_card.calibrated_on}; then {describe_dataset(shards)}",
        "seen_speakers": sorted(speaker_hashes.union(original_card.seen_speakers)),
        "measured": [],  # the original's metrics do not apply to the new back end
    }
    card = ModelCard.model_validate(original_card.model_dump(by_alias=True) | updates)
    return Bundle.create(recipe, arrays, card, original.header.extractor_fingerprint)
