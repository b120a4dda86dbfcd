"""The Gaussian back end: each language has its own mean, and all share one covariance.

After projection, the within-class covariance is the identity, and language means have a zero-mean Gaussian prior with
the diagonal between-class variance s. Given n speakers with the mean m, the predictive distribution of a language is

    N(g m, 1 + g / n),  where g = n s / (n s + 1)

The score is the log ratio of that density to the marginal density N(0, 1 + s). Enrollment therefore only computes a
mean. Scores shrink toward 0 for small n, and are exactly 0 for n = 0.

N  recordings     L  languages     I  input dimension     D  projected dimension
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from eigenvox.engine.arrays import Arrays, Floats, length_normalize
from eigenvox.engine.bundle.parameters import Key, Parameters
from eigenvox.engine.language.config import GaussianBackendConfig


@dataclass(frozen=True, eq=False)
class GaussianBackendProjection(Parameters):
    """PCA and within-class whitening of one embedding, as a single affine transform."""

    mean: Annotated[Floats, Key("mean")]  # [I]
    matrix: Annotated[Floats, Key("projection")]  # [I, D]
    between_class_variance: Annotated[Floats, Key("spread")]  # [D]: s

    def apply(self, embeddings: Floats, config: GaussianBackendConfig) -> Floats:
        """Project `embeddings` [N, I] to [N, D], with length normalization if `config` enables it."""
        projected: Floats = (embeddings - self.mean) @ self.matrix
        if config.length_normalize:
            return normalize_to_model_length(projected, self.between_class_variance)
        return projected


def select_embedding(vectors: Arrays, config: GaussianBackendConfig) -> Floats:
    """Return the input [I] of the back end `config`, taken from the extractor's output `vectors`."""
    vector = vectors[config.vector]
    return (vector[list(config.layers)] if config.layers else vector).ravel()


def normalize_to_model_length(embeddings: Floats, between_class_variance: Floats) -> Floats:
    """Scale `embeddings` [N, D] to a Mahalanobis length of sqrt(D) under the marginal distribution.

    This length normalization reduces the heavy tails that short and noisy speech causes.
    """
    total_std = np.sqrt(1 + between_class_variance)
    normalized: Floats = length_normalize(embeddings / total_std) * total_std * len(total_std) ** 0.5
    return normalized


def compute_gaussian_llrs(
    embeddings: Floats, means: Floats, speaker_counts: Floats, between_class_variance: Floats
) -> Floats:
    """Return the LLRs [N, L] of projected `embeddings` [N, D], given `means` [L, D] and `speaker_counts` [L]."""
    counts, total_variance = speaker_counts[:, None], 1 + between_class_variance
    posterior_variance = between_class_variance / (counts * between_class_variance + 1)
    predictive_mean, predictive_variance = counts * posterior_variance * means, 1 + posterior_variance
    constant = np.sum(np.log(total_variance / predictive_variance) - predictive_mean**2 / predictive_variance, axis=1)
    linear = embeddings @ (predictive_mean / predictive_variance).T
    quadratic = embeddings**2 @ (1 / total_variance - 1 / predictive_variance).T
    llrs: Floats = linear + (quadratic + constant) / 2
    return llrs
