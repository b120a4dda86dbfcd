"""The two sides of trials, ready to score: batches of speaker models, and of test vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from eigenvox.engine.arrays import Floats, Integers, Mask, pack_arrays, view_arrays
from eigenvox.engine.runtime.kernels import convert_float16


@dataclass(frozen=True, eq=False)
class ScoringBatch:
    """N models or tests, for K scorers."""

    vectors: tuple[Floats, ...]  # K of [N, width]
    cohort_stats: Floats  # [N, K, 2]: the mean and standard deviation of the scores against each cohort
    quality_measures: Floats  # [N, Q]: the quality measures that calibration takes

    def __len__(self) -> int:
        return len(self.quality_measures)

    def __getitem__(self, indices: slice | Integers | Mask | list[int]) -> Self:
        return type(self)(
            tuple(vectors[indices] for vectors in self.vectors),
            self.cohort_stats[indices],
            self.quality_measures[indices],
        )

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        """Join `batches`, and convert float16 vectors to float32."""
        columns = zip(*(batch.vectors for batch in batches), strict=True)
        return cls(
            tuple(convert_float16(np.concatenate(vectors)) for vectors in columns),
            np.concatenate([batch.cohort_stats for batch in batches]),
            np.concatenate([batch.quality_measures for batch in batches]),
        )


class TrialTests(ScoringBatch):
    """The test side."""


class SpeakerModels(ScoringBatch):
    """The enrollment side. The keys of its serialized form are fixed, as stores hold it."""

    def to_bytes(self) -> bytes:
        vectors = {str(index): vectors for index, vectors in enumerate(self.vectors)}
        return pack_arrays({"spreads": self.cohort_stats, "traits": self.quality_measures, **vectors})

    @classmethod
    def from_bytes(cls, packed: Sequence[bytes]) -> Self:
        """Deserialize each of `packed`, and concatenate them."""
        return cls.concatenate([cls.view_bytes(content) for content in packed])

    @classmethod
    def view_bytes(cls, content: bytes) -> Self:
        """Return read-only views of `content`. Supervectors stay float16, which scores slowly until `concatenate`."""
        arrays = view_arrays(content)
        vectors = tuple(arrays[str(index)] for index in range(arrays["spreads"].shape[1]))
        return cls(vectors, arrays["spreads"], arrays["traits"])
