"""The per-language parameters of the back end.

L  languages     K  languages that the extractor scores directly     R  total dimension of all Gaussian back ends
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from functools import cached_property
from itertools import compress
from typing import Annotated, Self

import numpy as np

from eigenvox.engine.arrays import Floats, Integers
from eigenvox.engine.bundle.parameters import Key, Parameters


class LanguageModelType(IntEnum):
    """The source of a language's model. Each type has its own fusion weights. Bundles store these values."""

    CALIBRATED = 0  # the language was in the bundle's calibration data
    UNCALIBRATED = 1  # only the extractor scores it
    ENROLLED = 2  # estimated from a user's recordings
    UNKNOWN = 3  # represents all languages that have no model


@dataclass(frozen=True, eq=False)
class LanguageModels(Parameters):
    """The models of L languages, one per row."""

    encoded_codes: Annotated[Integers, Key("names")]  # the newline-terminated language codes, in UTF-8
    model_types: Annotated[Integers, Key("standings")]  # [L]: `LanguageModelType` values
    score_weights: Annotated[Floats, Key("affinities")]  # [L, K]: weights of the extractor's scores
    means: Annotated[Floats, Key("means")]  # [L, R]
    speaker_counts: Annotated[Floats, Key("counts")]  # [L]: effective number of speakers in each mean
    offsets: Annotated[Floats, Key("offsets")]  # [L]: added to the fused score

    @classmethod
    def from_language(
        cls, code: str, model_type: LanguageModelType, score_weights: Floats, mean: Floats, speaker_count: float = 0
    ) -> Self:
        """Create the model of the single language `code`, from `score_weights` [K] and `mean` [R], with offset 0."""
        rows = (np.array([row], np.float32) for row in (score_weights, mean, speaker_count, 0))
        return cls(_encode_code(code), np.array([model_type], np.uint8), *rows)

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        """Combine the languages of all `batches`, in order."""
        return cls(*(np.concatenate([getattr(batch, field.name) for batch in batches]) for field in fields(cls)))

    def select_language(self, code: str) -> Self:
        """Return the model of the single language `code`."""
        rows = (getattr(self, field.name)[[self.codes.index(code)]] for field in fields(self)[1:])
        return type(self)(_encode_code(code), *rows)

    @cached_property
    def codes(self) -> tuple[str, ...]:
        return tuple(self.encoded_codes.tobytes().decode().split("\n")[:-1])

    @property
    def measured_codes(self) -> list[str]:
        """The codes of the languages that were in calibration data."""
        return list(compress(self.codes, self.model_types != LanguageModelType.UNCALIBRATED))


type EnrolledModel = tuple[LanguageModels, ...]  # of one language, for each stage of a system


def _encode_code(code: str) -> Integers:
    return np.frombuffer(f"{code}\n".encode(), np.uint8)
