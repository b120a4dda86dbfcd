"""Subspaces of supervectors by eigenanalysis (Hubeika 2008, 5.1; ATVS 2010, 4).

For J supervectors as the rows of S, the covariance S'S / J is too large to store. The Gram matrix S S' / J has the same
eigenvalues. If u is its unit eigenvector with eigenvalue e, then S'u is an eigenvector of the covariance, with norm
sqrt(J e). Dividing by sqrt(J) scales it to one standard deviation, as factors drawn from N(0, I) require.
"""

from collections.abc import Hashable, Sequence

import numpy as np
import scipy.linalg

from eigenvox.engine.arrays import Floats
from eigenvox.engine.errors import DataError


def compute_principal_directions(rows: Floats, rank: int) -> Floats:
    """Return the `rank` principal directions [rank, ...] of centered `rows` [J, ...], by decreasing eigenvalue."""
    count = len(rows)
    if rank > count:
        raise DataError(
            f"A subspace of rank {rank} needs at least {rank} recordings, and {count} are usable. Lower the rank."
        )
    flat = rows.reshape(count, -1)
    _, vectors = scipy.linalg.eigh(flat @ flat.T, subset_by_index=(count - rank, count - 1), overwrite_a=True)
    directions: Floats = np.ascontiguousarray(vectors.T[::-1] / count**0.5) @ flat
    return directions.reshape(rank, *rows.shape[1:])


def center_by_class(rows: Floats, classes: Sequence[Hashable]) -> None:
    """Subtract from each of `rows`, in place, the mean of its class. `classes` has one label per row."""
    members: dict[Hashable, list[int]] = {}
    for row, label in enumerate(classes):
        members.setdefault(label, []).append(row)
    for indices in members.values():
        rows[indices] -= rows[indices].mean(axis=0)
