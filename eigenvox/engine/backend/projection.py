"""Centering, a linear map and length normalization: the common form of whitening, LDA and WCCN."""

from dataclasses import dataclass
from typing import Annotated

from eigenvox.engine.arrays import Floats, length_normalize
from eigenvox.engine.bundle.parameters import Key, Parameters


@dataclass(frozen=True, eq=False)
class Projection(Parameters):
    center: Annotated[Floats, Key("centre")]  # [in]
    matrix: Annotated[Floats, Key("matrix")]  # [in, out]

    def __call__(self, vectors: Floats) -> Floats:
        """Project `vectors` [N, in] to unit-length vectors [N, out]."""
        return length_normalize((vectors - self.center) @ self.matrix)
