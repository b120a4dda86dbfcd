"""The recipe sections for training a speaker head on Whisper's frames."""

from pydantic import Field, PositiveInt

from eigenvox.engine.extractors.whisper_embedding import WhisperEmbeddingConfig
from eigenvox.engine.options import Options


class HeadRecipe(Options):
    widths: tuple[PositiveInt, ...] = Field((512, 1280), min_length=1)
    embedding: int = Field(192, ge=2)
    steps: int = Field(14_000, ge=1)
    batch: int = Field(192, ge=2)
    crop_frames: int = Field(200, ge=8)  # in the longest crop, at 50 a second; the shortest has a quarter
    frames: int = Field(32, ge=2)  # sampled from each crop
    learning_rate: float = Field(5e-3, gt=0)
    weight_decay: float = Field(0.3, ge=0)
    margin: float = Field(0.2, ge=0)
    channel_shift: float = Field(0.7, ge=0)  # the scale of the random channel offset added to a crop
    # of speech, held in memory at 46 MB an hour
    max_hours: float = Field(120, gt=0, validation_alias="most_hours", serialization_alias="most_hours")


class WhisperEmbeddingRecipe(WhisperEmbeddingConfig):
    head: HeadRecipe = HeadRecipe()
