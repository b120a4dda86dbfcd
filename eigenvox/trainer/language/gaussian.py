"""Fits the projection of a Gaussian back end: PCA, then joint diagonalization of the class covariances.

N  segments     I  input dimension     D  projected dimension
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.linalg

from eigenvox.engine.arrays import Floats, Mask
from eigenvox.engine.language.gaussian import GaussianBackendProjection, normalize_to_model_length
from eigenvox.trainer.language.labels import Labels
from eigenvox.trainer.language.recipe import GaussianBackendRecipe

FULL_WEIGHT_SPEAKER_COUNT = 10  # a language mean from fewer speakers is down-weighted, as their voices dominate it


@dataclass(frozen=True, eq=False)
class ProjectionTrainer:
    """Holds the PCA of one back end's inputs. PCA uses no labels, so all cross-validation folds share it."""

    recipe: GaussianBackendRecipe
    mean: Floats  # [I]
    pca_matrix: Floats  # [I, D]: includes the variance normalization
    pca_embeddings: Floats  # [N, D]

    @classmethod
    def from_embeddings(cls, embeddings: Floats, recipe: GaussianBackendRecipe) -> Self:
        """Standardize `embeddings` [N, I], and keep at most `recipe.dimensions` principal components."""
        mean, std = embeddings.mean(axis=0), np.maximum(embeddings.std(axis=0), 1e-6)
        standardized = (embeddings - mean) / std
        input_dimension = embeddings.shape[1]
        component_count = min(recipe.dimensions, input_dimension, len(embeddings) - 1)
        index_range = (input_dimension - component_count, input_dimension - 1)
        components = scipy.linalg.eigh(standardized.T @ standardized, subset_by_index=index_range)[1]
        return cls(recipe, mean, components / std[:, None], standardized @ components)

    def fit_projection(
        self, train_mask: Mask, languages: Labels, weights: Floats
    ) -> tuple[GaussianBackendProjection, Floats]:
        """Fit a projection to the segments in `train_mask`, and return it with all projected segments [N, D].

        `languages` and `weights` are [N]. The weights of each speaker sum to 1.
        """
        embeddings, weights = self.pca_embeddings[train_mask], weights[train_mask]
        codes, language_indices = np.unique(languages[train_mask], return_inverse=True)
        membership = (language_indices == np.arange(len(codes))[:, None]) * weights
        speaker_counts = membership.sum(axis=1)
        class_means = membership @ embeddings / speaker_counts[:, None]
        class_weights = np.minimum(speaker_counts / FULL_WEIGHT_SPEAKER_COUNT, 1)
        global_mean = np.average(class_means, 0, class_weights)

        within = _compute_scatter(embeddings - class_means[language_indices], weights)
        shrinkage_target = np.eye(len(within)) * max(np.trace(within) / len(within), 1e-9)
        within += self.recipe.shrinkage * (shrinkage_target - within)
        between = _compute_scatter(class_means - global_mean, class_weights)
        eigenvalues, eigenvectors = scipy.linalg.eigh(between, within)
        variance = np.maximum(eigenvalues, self.recipe.min_between_class_variance).astype(np.float32)
        eigenvectors = eigenvectors.astype(np.float32)

        projected = (self.pca_embeddings - global_mean) @ eigenvectors
        input_mean = self.mean + np.linalg.lstsq(self.pca_matrix.T, global_mean)[0]
        projection = GaussianBackendProjection(input_mean.astype(np.float32), self.pca_matrix @ eigenvectors, variance)
        return projection, normalize_to_model_length(projected, variance) if self.recipe.length_normalize else projected


def _compute_scatter(residuals: Floats, weights: Floats) -> Floats:
    weighted = residuals * np.sqrt(weights / weights.sum())[:, None]
    scatter: Floats = weighted.T @ weighted
    return scatter.astype(np.float64)
