"""The recipe sections for training a UBM and a subspace, which speaker and language recipes share."""

from typing import Literal, Self

from pydantic import Field, model_validator

from eigenvox.engine.extractors.gmm_statistics import UbmConfig
from eigenvox.engine.options import Options


class UbmRecipe(UbmConfig):
    gaussians: int = Field(256, ge=1, le=8192)
    iterations: int = Field(8, ge=1)  # of EM at the full size; each smaller size gets a few
    frames: int = Field(1_000_000, ge=1000)  # the approximate number of frames that train the UBM


class SubspaceRecipe(Options):
    rank: int = Field(ge=1, le=1000)
    iterations: int = Field(4, ge=1)
    # The fraction of the shards that all iterations but the last use.
    shard_fraction: float = Field(1, gt=0, le=1, validation_alias="share", serialization_alias="share")
    method: Literal["em", "eigenanalysis"] = "em"
    recordings: int = Field(3000, ge=2)  # eigenanalysis holds the supervectors of the longest in memory
    relevance: float = Field(8, gt=0)  # the MAP relevance factor of those supervectors
    factors: Literal["posterior", "projection"] = "posterior"

    @model_validator(mode="after")
    def _validate_factors(self) -> Self:
        if self.factors == "projection" and self.method == "em":
            raise ValueError("factors by projection need the orthogonal basis that eigenanalysis gives")
        return self
