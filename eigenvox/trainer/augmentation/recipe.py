"""The recipe section for data augmentation."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator

from eigenvox.engine.options import ASCENDING, Options

type Codec = Literal["mulaw", "alaw", "gsm", "opus", "g723", "g726", "mp3"]
type Range = Annotated[tuple[float, float], ASCENDING]
type PositiveRange = Annotated[tuple[PositiveFloat, PositiveFloat], ASCENDING]


class ChannelSimulationRecipe(Options):
    """The distribution of simulated telephone channels. Each range is sampled uniformly."""

    reverb_probability: float = Field(0.7, ge=0, le=1, validation_alias="echo_share", serialization_alias="echo_share")
    reverberation_seconds: PositiveRange = (0.1, 0.6)
    direct_to_reverberant_db: Range = Field(
        (0, 18), validation_alias="direct_to_echo_db", serialization_alias="direct_to_echo_db"
    )
    snr_db: Range = (12, 35)
    babble_probability: float = Field(
        0.25, ge=0, le=1, validation_alias="babble_share", serialization_alias="babble_share"
    )
    # noise concentrated in a few bands, like that of a machine
    resonant_noise_probability: float = Field(
        0, ge=0, le=1, validation_alias="resonant_share", serialization_alias="resonant_share"
    )
    low_edge_hz: Range = (120, 400)
    high_edge_hz: PositiveRange = (3000, 3800)
    ripple_db: float = Field(8, ge=0)
    overdrive_probability: float = Field(
        0.2, ge=0, le=1, validation_alias="overdrive_share", serialization_alias="overdrive_share"
    )
    # noise suppression, gating, compression, clipping or packet loss
    processing_probability: float = Field(
        0, ge=0, le=1, validation_alias="processed_share", serialization_alias="processed_share"
    )
    codecs: dict[Codec, NonNegativeFloat] = Field({"mulaw": 2, "alaw": 1, "gsm": 3, "opus": 3.5, "g723": 0.5})

    @field_validator("codecs")
    @classmethod
    def _validate_codec_weights(cls, codecs: dict[Codec, float]) -> dict[Codec, float]:
        if not any(codecs.values()):
            raise ValueError("at least one codec needs a weight above 0")
        return codecs


class AugmentationRecipe(Options):
    # copies of each recording at its original speed, each through a random channel
    augmented_copy_count: int = Field(2, ge=0, validation_alias="lines", serialization_alias="lines")
    # speed perturbation factors; each creates a new speaker label
    speeds: tuple[Annotated[float, Field(ge=0.7, le=1.4)], ...] = ()
    copies_per_speed: int = Field(2, ge=1, validation_alias="lines_per_speed", serialization_alias="lines_per_speed")
    channel_simulation: ChannelSimulationRecipe = Field(
        ChannelSimulationRecipe(), validation_alias="line", serialization_alias="line"
    )

    @property
    def copies(self) -> list[tuple[int, float]]:
        """The (copy index, speed factor) of each augmented copy. Indices start at 1 for each speed."""
        counts = dict.fromkeys(self.speeds, self.copies_per_speed) | {1.0: self.augmented_copy_count}
        return [(copy, speed) for speed, count in sorted(counts.items()) for copy in range(1, count + 1)]
