"""The language back end: from any extractor's output vectors to a calibrated log-likelihood for each language.

N  recordings                                    L  languages
K  languages that the extractor scores directly  R  total dimension of all Gaussian back ends
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Annotated

import numpy as np
from scipy.special import softmax

from eigenvox.engine.arrays import Arrays, Floats, Integers, Mask
from eigenvox.engine.bundle.parameters import Key, Parameters
from eigenvox.engine.language.calibration import ScoreBiasCorrection, ScoreFusion, compute_duration_basis
from eigenvox.engine.language.config import GaussianBackendConfig
from eigenvox.engine.language.extractor import SCORES_KEY
from eigenvox.engine.language.gaussian import GaussianBackendProjection, compute_gaussian_llrs, select_embedding
from eigenvox.engine.language.models import LanguageModels, LanguageModelType

SECONDS_PER_SPEAKER = 10  # an enrollment recording of this length counts as one speaker
SCORE_WEIGHT_SCALE = 2  # inverse softmax temperature: a mean over recordings is more reliable than one recording


@dataclass(frozen=True, eq=False)
class BackendInputs:
    scores: Floats  # [N, K]: the extractor's raw scores
    embeddings: Floats  # [N, R]: the projected embeddings of all Gaussian back ends, concatenated
    seconds: Floats  # [N]: speech durations

    def __getitem__(self, rows: Mask | Integers | slice) -> BackendInputs:
        return BackendInputs(self.scores[rows], self.embeddings[rows], self.seconds[rows])

    @classmethod
    def concatenate(cls, batches: Sequence[BackendInputs]) -> BackendInputs:
        """Combine the rows of all `batches`, in order."""
        return cls(*(np.concatenate([getattr(batch, field.name) for batch in batches]) for field in fields(cls)))

    def pool_rows(self, membership: Mask) -> BackendInputs:
        """Return the duration-weighted mean of each group of rows, given their `membership` [groups, N]."""
        seconds = membership @ self.seconds
        weights = membership * self.seconds / seconds[:, None]
        return BackendInputs(weights @ self.scores, weights @ self.embeddings, seconds)


@dataclass(frozen=True, eq=False)
class LanguageBackend(Parameters):
    bias_correction: Annotated[ScoreBiasCorrection, Key("levelling")]
    projections: Annotated[tuple[GaussianBackendProjection, ...], Key("views")]
    domain_shift: Annotated[Floats, Key("centre")]  # [R]: mean offset of in-domain embeddings; 0 until adaptation
    fusion: Annotated[ScoreFusion, Key("fusion")]
    max_seconds: Annotated[float, Key("longest_seconds")]  # the longest calibrated speech duration

    def compute_inputs(
        self, outputs: Sequence[Arrays], seconds: Floats, configs: Sequence[GaussianBackendConfig]
    ) -> BackendInputs:
        """Project the extractor `outputs` of N recordings with durations `seconds`, using one config per projection."""
        embeddings = [
            projection.apply(np.stack([select_embedding(vectors, config) for vectors in outputs]), config)
            for projection, config in zip(self.projections, configs, strict=True)
        ]
        return BackendInputs(np.stack([vectors[SCORES_KEY] for vectors in outputs]), np.hstack(embeddings), seconds)

    def enroll(self, code: str, inputs: BackendInputs) -> LanguageModels:
        """Estimate the model of a new language `code` from `inputs`, which has one recording per speaker."""
        weights = compute_enrollment_weights(inputs.seconds)
        return estimate_language_model(
            code, LanguageModelType.ENROLLED, self.debias_scores(inputs), self.center_embeddings(inputs), weights
        )

    def compute_log_likelihoods(self, inputs: BackendInputs, models: LanguageModels) -> Floats:
        """Return calibrated log-likelihoods [N, L], defined up to a constant in each row."""
        features = compute_fusion_features(
            self.debias_scores(inputs), self.center_embeddings(inputs), self.projections, models
        )
        fused_scores = self.fusion.apply(features, models.model_types, self.compute_duration_basis(inputs))
        log_likelihoods: Floats = fused_scores + models.offsets
        return log_likelihoods

    def debias_scores(self, inputs: BackendInputs) -> Floats:
        """Return the bias-corrected extractor scores [N, K]."""
        return self.bias_correction.apply(inputs.scores, self.compute_duration_basis(inputs))

    def center_embeddings(self, inputs: BackendInputs) -> Floats:
        """Return the embeddings [N, R] without the domain shift."""
        return inputs.embeddings - self.domain_shift

    def compute_duration_basis(self, inputs: BackendInputs) -> Floats:
        """Return the duration basis [N, 2] of `inputs`."""
        return compute_duration_basis(inputs.seconds, self.max_seconds)


def compute_enrollment_weights(seconds: Floats) -> Floats:
    """Return the effective speaker count of each recording. It grows as the square root of the duration `seconds`."""
    weights: Floats = np.sqrt(seconds / SECONDS_PER_SPEAKER)
    return weights


def estimate_language_model(
    code: str, model_type: LanguageModelType, debiased_scores: Floats, embeddings: Floats, weights: Floats
) -> LanguageModels:
    """Model language `code` by the weighted means of `debiased_scores` [N, K] and `embeddings` [N, R].

    `weights` [N] are effective speaker counts. The mean scores determine which of the extractor's languages count as
    evidence for this one.
    """
    score_weights = softmax(SCORE_WEIGHT_SCALE * np.average(debiased_scores, 0, weights))
    mean = np.average(embeddings, 0, weights)
    return LanguageModels.from_language(code, model_type, score_weights, mean, float(weights.sum()))


def create_unknown_language_model(template: LanguageModels) -> LanguageModels:
    """Create the model that represents all languages without a model, with the dimensions of `template`."""
    score_weights, mean = 0 * template.score_weights[0], 0 * template.means[0]
    return LanguageModels.from_language("", LanguageModelType.UNKNOWN, score_weights, mean)


def compute_fusion_features(
    debiased_scores: Floats,
    embeddings: Floats,
    projections: Sequence[GaussianBackendProjection],
    models: LanguageModels,
) -> Floats:
    """Score `debiased_scores` [N, K] and `embeddings` [N, R] against `models`.

    Returns [N, L, 2 + len(projections)]: a constant, the extractor's score, and the LLR of each Gaussian back end.
    """
    features = np.zeros((len(embeddings), len(models.speaker_counts), 2 + len(projections)), np.float32)
    features[..., 0] = 1
    features[..., 1] = debiased_scores @ models.score_weights.T
    has_data = np.flatnonzero(models.speaker_counts)
    start = 0
    for feature_index, projection in enumerate(projections, 2):
        variance = projection.between_class_variance
        columns = slice(start, start := start + len(variance))
        features[:, has_data, feature_index] = compute_gaussian_llrs(
            embeddings[:, columns], models.means[has_data, columns], models.speaker_counts[has_data], variance
        )
    return features
