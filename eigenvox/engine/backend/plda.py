"""Two-covariance PLDA, in the basis where the within-speaker covariance is I and the between-speaker one is diagonal.

With between-speaker variance b in one dimension, the log-likelihood ratio of a pair (x, y) is

    b / (2b + 1) xy  -  b^2 / (2 (2b + 1) (b + 1)) (x^2 + y^2)  +  log((b + 1)^2 / (2b + 1)) / 2

The terms that depend on only one vector go in two bias columns, so a matrix of trials is one matrix product.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.bundle.parameters import Key, Parameters


@dataclass(frozen=True, eq=False)
class Plda(Parameters):
    center: Annotated[Floats, Key("centre")]  # [D]
    transform: Annotated[Floats, Key("transform")]  # [D, D]
    between_variance: Annotated[Floats, Key("between")]  # [D]

    def transform_vectors(self, vectors: Floats) -> Floats:
        """Map `vectors` [N, D] to the PLDA space and append the bias columns: [N, D + 2].

        The LLRs of all pairs are `transform_vectors(x) @ swap_bias_columns(transform_vectors(y)).T`.
        """
        latent = (vectors - self.center) @ self.transform
        b = self.between_variance
        constant = np.log((b + 1) ** 2 / (2 * b + 1)).sum() / 4
        bias = constant - np.square(latent) @ (b**2 / (2 * (2 * b + 1) * (b + 1)))
        return np.column_stack([latent * np.sqrt(b / (2 * b + 1)), bias, np.ones_like(bias)])

    @staticmethod
    def swap_bias_columns(transformed: Floats) -> Floats:
        """Swap the last two columns of `transformed` [N, D + 2]."""
        return np.concatenate([transformed[:, :-2], transformed[:, :-3:-1]], axis=1)
