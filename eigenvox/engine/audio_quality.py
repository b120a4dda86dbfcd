"""The quality measures of a recording, as speaker and language results report them."""

from typing import Self

from pydantic import BaseModel, Field

from eigenvox.engine.quality import Condition, Quality


class AudioQuality(BaseModel):
    speech_seconds: float
    snr_db: float
    clipping: float = Field(description="The fraction of samples at full scale.")
    bandwidth_hz: float
    condition: Condition = Field(description="As the request states, or else by the bandwidth.")
    speaker_count: int | None = Field(
        default=None,
        description="The voices that remain after `exclude` and `speaker_index`. Null if they were not counted.",
    )

    @classmethod
    def from_quality(cls, quality: Quality) -> Self:
        return cls(
            speech_seconds=round(quality.speech_seconds, 2),
            snr_db=round(quality.snr_db, 1),
            clipping=round(quality.clipping, 4),
            bandwidth_hz=quality.bandwidth_hz,
            condition=quality.condition,
            speaker_count=quality.speaker_count,
        )
