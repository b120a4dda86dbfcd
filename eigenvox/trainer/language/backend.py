"""Trains and calibrates the language back end on speech segments.

Fusion also needs weights for uncalibrated, enrolled and unknown languages. Cross-validation simulates them: some
calibration languages are excluded from the projections, modeled as one of those types, and tested on held-out speakers.

N  segments     L  calibration languages     K  languages that the extractor scores directly     F  fusion features
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from eigenvox.engine.arrays import Floats, Integers, Mask
from eigenvox.engine.language.backend import (
    LanguageBackend,
    compute_enrollment_weights,
    compute_fusion_features,
    create_unknown_language_model,
    estimate_language_model,
)
from eigenvox.engine.language.calibration import ScoreBiasCorrection, ScoreFusion, compute_duration_basis, log_mean_exp
from eigenvox.engine.language.gaussian import GaussianBackendProjection
from eigenvox.engine.language.models import LanguageModels, LanguageModelType
from eigenvox.trainer.language.gaussian import ProjectionTrainer
from eigenvox.trainer.language.labels import assign_speaker_folds, compute_balanced_weights, compute_speaker_weights
from eigenvox.trainer.language.logistic_regression import fit_logistic_regression
from eigenvox.trainer.language.recipe import BackendRecipe
from eigenvox.trainer.language.segments import SegmentTable

SIMULATIONS_PER_FOLD = 4
SIMULATED_TYPES = (
    LanguageModelType.ENROLLED,
    LanguageModelType.UNCALIBRATED,
    LanguageModelType.UNKNOWN,
    *(LanguageModelType.ENROLLED, LanguageModelType.UNCALIBRATED) * 2,
)
ENROLLMENT_SPEAKER_COUNTS = (1, 2, 4, 8, 16, 32)
MIN_ENROLLMENT_LENGTH_RATIO = 0.7  # to the speaker's longest segment
UNSEEN_LANGUAGE_PROBABILITY = 0.3  # that a pretrained extractor has no score for an enrolled language
MAX_TRIALS_PER_SIMULATION = 1500
MAX_SECONDS_QUANTILE = 0.98  # of the calibration durations

OFFSET_PRIOR_STD = 0.5  # of a language's offset, in nats
MODEL_TYPE_PRIOR_STD = 1.0  # of a model type's weights around the mean over types, for unit-variance features
WEIGHT_PRIOR_STD = 10.0


@dataclass(frozen=True, eq=False)
class LanguageCalibrationSet:
    """Held-out segments, scored against one model for each calibration language."""

    rows: Integers  # [trials]: indices into the segment table
    features: Floats  # [trials, L, F]
    model_types: Integers  # [L]


class BackendTrainer:
    def __init__(
        self,
        segments: SegmentTable,
        input_dimensions: Sequence[int],
        extractor_codes: Sequence[str],
        is_pretrained: bool,
        recipe: BackendRecipe,
    ) -> None:
        """Fit the bias correction and the PCA to `segments`.

        `input_dimensions` has the number of columns of `segments.embeddings` for each Gaussian back end.
        `extractor_codes` are the K languages of the extractor, and `is_pretrained` is false if the extractor was
        fitted to the training segments.
        """
        self._segments, self._recipe = segments, recipe
        self._extractor_codes, self._is_pretrained = list(extractor_codes), is_pretrained
        self._codes = np.unique(segments.languages[segments.is_calibration])
        self._max_seconds = float(np.quantile(segments.seconds[segments.is_calibration], MAX_SECONDS_QUANTILE))
        self._duration_basis = compute_duration_basis(segments.seconds, self._max_seconds)
        self._speaker_weights = compute_speaker_weights(segments.speakers, segments.seconds)
        self._bias_correction = self._fit_bias_correction()
        self._debiased_scores = self._bias_correction.apply(segments.scores, self._duration_basis)
        blocks = np.split(segments.embeddings, np.cumsum(input_dimensions)[:-1], axis=1)
        self._projection_trainers = [
            ProjectionTrainer.from_embeddings(block, backend_recipe)
            for block, backend_recipe in zip(blocks, recipe.gaussian_backends, strict=True)
        ]

    def train_backend(self, rng: np.random.Generator) -> tuple[LanguageBackend, LanguageModels]:
        """Return the back end and the models of the built-in languages. `rng` drives the cross-validation."""
        fusion, offsets = self._fit_fusion(list(self._generate_cross_validation_trials(rng)))
        all_segments = np.ones(len(self._speaker_weights), bool)
        projections, embeddings = self._fit_projections(all_segments)
        models = {code: self._create_uncalibrated_model(code, embeddings.shape[1]) for code in self._extractor_codes}
        for code, offset in zip(self._codes.tolist(), offsets, strict=True):
            model = self._estimate_calibrated_model(code, all_segments, self._debiased_scores, embeddings)
            models[code] = replace(model, offsets=offset[None])
        domain_shift = np.zeros(embeddings.shape[1], np.float32)
        backend = LanguageBackend(self._bias_correction, projections, domain_shift, fusion, self._max_seconds)
        return backend, LanguageModels.concatenate([models[code] for code in sorted(models)])

    def _generate_cross_validation_trials(self, rng: np.random.Generator) -> Iterator[LanguageCalibrationSet]:
        """For each fold, yield trials with all languages calibrated, then trials with other model types simulated."""
        segments, language_count = self._segments, len(self._codes)
        strata = np.char.add(np.where(segments.is_calibration, "calibration ", "training "), segments.languages)
        folds = assign_speaker_folds(segments.speakers, strata, self._recipe.folds, rng)
        order = rng.permutation(language_count)  # its first languages get the simulated types
        simulated_count = min(max(language_count // 2, 1), len(SIMULATED_TYPES))
        for fold in np.unique(folds[segments.is_calibration]):
            test_mask = segments.is_calibration & (folds == fold)
            if not np.isin(self._codes, segments.languages[segments.is_calibration & ~test_mask]).all():
                continue  # multilingual speakers can put all segments of a language into one fold
            for simulation in range(SIMULATIONS_PER_FOLD + 1):
                model_types = np.full(language_count, LanguageModelType.CALIBRATED, np.uint8)
                if simulation:
                    order = np.roll(order, simulated_count + 1) if simulation % 2 == 0 else rng.permutation(order)
                    # With under 6 languages, one simulation cannot include all three types, so the types rotate.
                    simulated_types = np.roll(SIMULATED_TYPES, -simulation * (language_count < 6))
                    model_types[order[:simulated_count]] = simulated_types[:simulated_count]
                yield self._score_held_out_segments(test_mask, model_types, rng)

    def _fit_fusion(self, trial_sets: Sequence[LanguageCalibrationSet]) -> tuple[ScoreFusion, Floats]:
        """Return the fusion, and the offset [L] of each calibration language."""
        language_count, type_count = len(self._codes), len(LanguageModelType)
        all_features = np.concatenate([trials.features.reshape(-1, trials.features.shape[2]) for trials in trial_sets])
        feature_stds = all_features.std(axis=0)
        feature_stds = np.where(feature_stds > 1e-6, feature_stds, 1)
        design_blocks = []
        for trials in trial_sets:
            shape = (len(trials.rows), language_count)
            type_one_hot = np.eye(type_count, dtype=np.float32)[trials.model_types]
            weight_columns = np.einsum(
                "ls,nb,nlt->nlsbt", type_one_hot, self._duration_basis[trials.rows], trials.features / feature_stds
            )
            is_calibrated = type_one_hot[:, LanguageModelType.CALIBRATED]
            offset_columns = np.broadcast_to(np.diag(is_calibrated), (*shape, language_count))
            design_blocks.append(np.concatenate([weight_columns.reshape(*shape, -1), offset_columns], axis=2))

        weights_per_type = 2 * len(feature_stds)
        identity = np.eye(type_count)
        type_precision = (identity - 1 / type_count) / MODEL_TYPE_PRIOR_STD**2 + identity / WEIGHT_PRIOR_STD**2
        precision = np.eye(type_count * weights_per_type + language_count) / OFFSET_PRIOR_STD**2
        weight_precision = np.kron(type_precision, np.eye(weights_per_type)) / SIMULATIONS_PER_FOLD
        precision[:-language_count, :-language_count] = weight_precision

        rows = np.concatenate([trials.rows for trials in trial_sets])
        languages = self._segments.languages[rows]
        sample_weights = compute_balanced_weights(languages, self._segments.speakers[rows])
        labels = np.searchsorted(self._codes, languages)
        coefficients = fit_logistic_regression(
            np.concatenate(design_blocks), labels, sample_weights, precision, np.zeros(len(precision))
        )
        fusion_weights, offsets = coefficients[:-language_count], coefficients[-language_count:]
        return ScoreFusion(fusion_weights.reshape(type_count, 2, -1) / feature_stds), offsets

    def _fit_bias_correction(self) -> ScoreBiasCorrection:
        is_unseen = self._segments.is_calibration | self._is_pretrained  # the extractor was not fitted to these
        segments, basis = self._segments[is_unseen], self._duration_basis[is_unseen]
        sample_weights = compute_balanced_weights(segments.languages, segments.speakers)
        biases = np.zeros((2, len(self._extractor_codes)), np.float32)
        for column, code in enumerate(self._extractor_codes):
            row_scales = np.sqrt(sample_weights * (segments.languages != code))  # weighted least squares on nontargets
            biases[:, column] = np.linalg.lstsq(basis * row_scales[:, None], segments.scores[:, column] * row_scales)[0]

        common_codes = np.intersect1d(segments.languages, self._extractor_codes)
        if len(common_codes) < 2:  # as with custom dialect labels: subtract the bias, and keep the scale
            return ScoreBiasCorrection(biases, np.array([[1, -1], [0, 0]], np.float32))
        rows = np.isin(segments.languages, common_codes)
        columns = [self._extractor_codes.index(code) for code in common_codes]
        features = np.stack([segments.scores[:, columns], basis @ biases[:, columns]], axis=2)[rows]
        score_std = max(float(features[..., 0].std()), 1e-9)
        design = np.einsum("nb,nlt->nlbt", basis[rows], features / score_std).reshape(len(features), len(columns), 4)
        labels = np.searchsorted(common_codes, segments.languages[rows])
        precision = np.eye(4) / WEIGHT_PRIOR_STD**2
        coefficients = fit_logistic_regression(design, labels, sample_weights[rows], precision, np.zeros(4))
        return ScoreBiasCorrection(biases, coefficients.reshape(2, 2) / np.float32(score_std))

    def _fit_projections(self, train_mask: Mask) -> tuple[tuple[GaussianBackendProjection, ...], Floats]:
        """Return the projections fitted to the segments in `train_mask`, and the projected embeddings of all N."""
        results = []
        for trainer in self._projection_trainers:
            mask = train_mask & (self._segments.is_calibration | (trainer.recipe.training_data == "all"))
            results.append(trainer.fit_projection(mask, self._segments.languages, self._speaker_weights))
        projections, embeddings = zip(*results, strict=True)
        return projections, np.hstack(embeddings)

    def _score_held_out_segments(
        self, test_mask: Mask, model_types: Integers, rng: np.random.Generator
    ) -> LanguageCalibrationSet:
        """Score the segments in `test_mask` against models of `model_types` [L], trained on the other speakers."""
        segments = self._segments
        train_mask = ~np.isin(segments.speakers, segments.speakers[test_mask])
        simulated_codes = self._codes[model_types != LanguageModelType.CALIBRATED]
        projections, embeddings = self._fit_projections(train_mask & ~np.isin(segments.languages, simulated_codes))
        # Users enroll languages that a pretrained extractor scores, and languages that it does not.
        unseen_probability = UNSEEN_LANGUAGE_PROBABILITY if self._is_pretrained else 1
        is_unseen = (model_types == LanguageModelType.ENROLLED) & (rng.random(len(model_types)) < unseen_probability)
        scores = self._mask_scores(self._codes[is_unseen | (model_types == LanguageModelType.UNKNOWN)].tolist())
        models = []
        for code, model_type in zip(self._codes.tolist(), model_types, strict=True):
            if model_type == LanguageModelType.CALIBRATED:
                model = self._estimate_calibrated_model(code, train_mask, scores, embeddings)
            elif model_type == LanguageModelType.ENROLLED:
                rows = self._sample_enrollment(train_mask & segments.is_calibration & (segments.languages == code), rng)
                weights = compute_enrollment_weights(segments.seconds[rows])
                model = estimate_language_model(
                    code, LanguageModelType.ENROLLED, scores[rows], embeddings[rows], weights
                )
            elif model_type == LanguageModelType.UNCALIBRATED:
                model = self._create_uncalibrated_model(code, embeddings.shape[1])
            else:
                model = create_unknown_language_model(self._create_uncalibrated_model(code, embeddings.shape[1]))
            models.append(model)
        test_rows = rng.permutation(np.flatnonzero(test_mask))[:MAX_TRIALS_PER_SIMULATION]
        features = compute_fusion_features(
            scores[test_rows], embeddings[test_rows], projections, LanguageModels.concatenate(models)
        )
        return LanguageCalibrationSet(test_rows, features, model_types)

    def _mask_scores(self, codes: list[str]) -> Floats:
        """Return the debiased scores [N, K] with `codes` at each row's minimum, as if the extractor lacked them."""
        columns = [self._extractor_codes.index(code) for code in codes if code in self._extractor_codes]
        scores = self._debiased_scores.copy()
        scores[:, columns] = scores.min(axis=1, keepdims=True)
        return scores - log_mean_exp(scores)

    def _sample_enrollment(self, candidate_mask: Mask, rng: np.random.Generator) -> list[int]:
        """Draw a random number of speakers from `candidate_mask`, and return the row of one long segment of each."""
        speakers, seconds = self._segments.speakers, self._segments.seconds
        rows = np.flatnonzero(candidate_mask)
        enrollment_rows = []
        for speaker in rng.permutation(np.unique(speakers[rows]))[: rng.choice(ENROLLMENT_SPEAKER_COUNTS)]:
            speaker_rows = rows[speakers[rows] == speaker]
            is_long = seconds[speaker_rows] >= MIN_ENROLLMENT_LENGTH_RATIO * seconds[speaker_rows].max()
            enrollment_rows.append(int(rng.choice(speaker_rows[is_long])))
        return enrollment_rows

    def _estimate_calibrated_model(
        self, code: str, train_mask: Mask, debiased_scores: Floats, embeddings: Floats
    ) -> LanguageModels:
        rows = np.flatnonzero(train_mask & (self._segments.languages == code))
        is_calibration, weights = self._segments.is_calibration[rows], self._speaker_weights[rows]
        model = estimate_language_model(
            code, LanguageModelType.CALIBRATED, debiased_scores[rows], embeddings[rows], weights
        )
        dimensions = [trainer.pca_embeddings.shape[1] for trainer in self._projection_trainers]
        blocks = np.split(embeddings[rows], np.cumsum(dimensions)[:-1], axis=1)
        means = []
        for block, recipe in zip(blocks, self._recipe.gaussian_backends, strict=True):
            dataset_weights = np.where(is_calibration, self._recipe.calibration_weight, recipe.training_data == "all")
            means.append(np.average(block, 0, weights * dataset_weights))
        score_weights = self._encode_one_hot(code)[None] if code in self._extractor_codes else model.score_weights
        return replace(model, score_weights=score_weights, means=np.concatenate(means, dtype=np.float32)[None])

    def _create_uncalibrated_model(self, code: str, dimension: int) -> LanguageModels:
        score_weights, mean = self._encode_one_hot(code), np.zeros(dimension)
        return LanguageModels.from_language(code, LanguageModelType.UNCALIBRATED, score_weights, mean)

    def _encode_one_hot(self, code: str) -> Floats:
        """Return score weights [K] that select the extractor's score of `code`. They are all 0 if it has none."""
        return np.array([code == extractor_code for extractor_code in self._extractor_codes], np.float32)
