"""Factor analysis of GMM mean offsets: offset = B'x with x ~ N(0, I).

Eigenchannels and total variability are both this model, trained on different statistics. Given Baum-Welch statistics
(n, f), the posterior of x has precision I + sum_g n_g B_g B_g' and mean precision^-1 B f (Hubeika 2008, eq. 5.2 and
5.3).

Shapes: U recordings, G Gaussians, D feature dimensions, R the rank.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from scipy.linalg import lapack

from eigenvox.engine.arrays import Floats
from eigenvox.engine.bundle.parameters import Key, Parameters, QuantizedArray
from eigenvox.engine.gmm.diag_gmm import compute_map_offsets


@dataclass(frozen=True, eq=False)
class FactorAnalysisSubspace(Parameters):
    quantized_basis: Annotated[QuantizedArray, Key("stored")]  # [R, G, D], in standard deviations
    # if set, factors are the projection of the MAP supervector, which is much faster
    relevance: Annotated[float | None, Key("relevance")] = None

    @classmethod
    def from_basis(cls, basis: Floats) -> Self:
        """Quantize `basis` [R, G, D] to 8 bits."""
        return cls(QuantizedArray.from_values(basis))

    @property
    def rank(self) -> int:
        return len(self.quantized_basis.codes)

    @cached_property
    def basis(self) -> Floats:
        """The dequantized basis: [R, G * D]."""
        return self.quantized_basis.dequantize().reshape(self.rank, -1)

    def estimate_factors(self, zeroth_order: Floats, first_order: Floats) -> Floats:
        """Return the posterior means [U, R], given `zeroth_order` [U, G] and `first_order` [U, G, D]."""
        if self.relevance:
            offsets = compute_map_offsets(zeroth_order, first_order, self.relevance).reshape(len(first_order), -1)
            return np.asarray(offsets @ self.basis.T / self._squared_norms)
        projected: Floats = first_order.reshape(len(first_order), -1) @ self.basis.T
        precisions = compute_packed_precisions(zeroth_order, self._grams)
        for row, precision in zip(projected, precisions, strict=True):
            cholesky, _ = lapack.spftrf(self.rank, precision, overwrite_a=True)
            row[:] = lapack.spftrs(self.rank, cholesky, row[:, None])[0][:, 0]
        return projected

    def solve_precision(self, zeroth_order: Floats, projected: Floats) -> Floats:
        """Multiply each row of `projected` [M, R] by the inverse precision for one recording's `zeroth_order` [G]."""
        cholesky, _ = lapack.spftrf(
            self.rank, compute_packed_precisions(zeroth_order[None], self._grams)[0], overwrite_a=True
        )
        solved: Floats = lapack.spftrs(self.rank, cholesky, projected.T)[0].T
        return solved

    def compute_offsets(self, factors: Floats) -> Floats:
        """Return the mean offsets [U, G, D] for `factors` [U, R]."""
        return np.asarray((factors @ self.basis).reshape(len(factors), *self.quantized_basis.codes.shape[1:]))

    def compensate_stats(self, zeroth_order: Floats, first_order: Floats) -> Floats:
        """Return `first_order` [U, G, D] minus the component that this subspace explains."""
        return first_order - zeroth_order[..., None] * self.compute_offsets(
            self.estimate_factors(zeroth_order, first_order)
        )

    @cached_property
    def _squared_norms(self) -> Floats:
        squared_norms: Floats = np.einsum("rn,rn->r", self.basis, self.basis)
        return squared_norms.clip(1e-6 * squared_norms.max())

    @cached_property
    def _grams(self) -> Floats:
        return compute_packed_grams(self.basis.reshape(self.quantized_basis.codes.shape))


def pack_symmetric(symmetric: Floats) -> Floats:
    """Convert to LAPACK's rectangular full packed format, which halves the memory and factorizes at full speed."""
    triangle: Floats = lapack.strttf(symmetric.T)[0]
    return triangle


def compute_packed_grams(basis: Floats) -> Floats:
    """Return the packed B_g B_g' of each Gaussian of `basis` [R, G, D], then the identity: [G + 1, R (R + 1) / 2]."""
    rank, gaussian_count, _ = basis.shape
    grams = np.empty((gaussian_count + 1, rank * (rank + 1) // 2), np.float32)
    for gaussian in range(gaussian_count):
        block = np.ascontiguousarray(basis[:, gaussian])
        grams[gaussian] = pack_symmetric(block @ block.T)
    grams[-1] = pack_symmetric(np.eye(rank, dtype=np.float32))
    return grams


def compute_packed_precisions(zeroth_order: Floats, grams: Floats) -> Floats:
    """Return the packed posterior precisions [U, R (R + 1) / 2], given `zeroth_order` [U, G] and packed `grams`."""
    return np.asarray(np.concatenate([zeroth_order, np.ones((len(zeroth_order), 1))], axis=1, dtype=np.float32) @ grams)
