"""The complete recipe of a language system: the engine's inference config, extended with the training-only keys."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from eigenvox.engine.language.config import BackendConfig, GaussianBackendConfig, LanguageConfig
from eigenvox.engine.language.gmm import LanguageGmmConfig
from eigenvox.engine.language.whisper import WhisperConfig
from eigenvox.engine.options import Options
from eigenvox.trainer.augmentation.recipe import AugmentationRecipe
from eigenvox.trainer.gmm.recipe import SubspaceRecipe, UbmRecipe


class EigenchannelRecipe(Options):
    """Eigenchannels. For language identification, they model speaker variability as well as channel variability."""

    subspace: SubspaceRecipe = SubspaceRecipe(rank=50, method="eigenanalysis")
    classes: Literal["language", "language-corpus"] = "language-corpus"
    recordings_per_class: int = Field(100, ge=2)
    # A class with fewer recordings is skipped.
    min_recordings: int = Field(8, ge=2, validation_alias="fewest_recordings", serialization_alias="fewest_recordings")
    domain: Literal["model", "feature"] = "model"
    top_n: int = Field(1, ge=1, validation_alias="top", serialization_alias="top")  # Gaussians that compensate a frame
    test_gaussians: int | None = Field(None, ge=1)  # size of a separate UBM for compensating test recordings

    @model_validator(mode="after")
    def _validate_domain(self) -> Self:
        if self.test_gaussians and self.domain == "model":
            raise ValueError('test_gaussians needs the feature domain (domain = "feature")')
        return self


class MmiRecipe(Options):
    """Maximum mutual information (MMI) training of the language means."""

    iterations: int = Field(3, ge=1)
    segment_seconds: float = Field(3, ge=0.1)
    # A segment's log-likelihood is scaled to count as this many independent frames.
    effective_frame_count: float = Field(6, gt=0, validation_alias="sharpness", serialization_alias="sharpness")
    # The factor of the extended Baum-Welch smoothing constant. A larger one gives smaller updates.
    smoothing_factor: float = Field(2, ge=1, validation_alias="damping", serialization_alias="damping")


class LanguageGmmRecipe(LanguageGmmConfig):
    gmm: UbmRecipe
    relevance: float = Field(16, gt=0)  # the MAP relevance factor
    eigenchannels: EigenchannelRecipe | None = None
    mmi: MmiRecipe | None = None
    total_variability: SubspaceRecipe | None = None  # adds an i-vector to the extractor's outputs

    @model_validator(mode="after")
    def _validate_mmi(self) -> Self:
        if self.mmi and self.eigenchannels and self.eigenchannels.domain == "model":
            raise ValueError("MMI trains on frames, so it needs eigenchannels in the feature domain, or none")
        return self


class GaussianBackendRecipe(GaussianBackendConfig):
    dimensions: int = Field(256, ge=1)  # principal components kept
    shrinkage: float = Field(0.1, gt=0, le=1)  # of the within-class covariance, toward a multiple of the identity
    # The floor applies in directions where the training languages do not differ.
    min_between_class_variance: float = Field(
        0.02, gt=0, validation_alias="least_spread", serialization_alias="least_spread"
    )
    # Use "calibration" for the scores of models that were fitted to the training data.
    training_data: Literal["all", "calibration"] = Field(
        "all", validation_alias="learn_from", serialization_alias="learn_from"
    )


class BackendRecipe(BackendConfig):
    gaussian_backends: tuple[GaussianBackendRecipe, ...] = Field(
        min_length=1, validation_alias="views", serialization_alias="views"
    )
    calibration_weight: float = Field(3, gt=0)  # of a calibration speaker in a language mean; a training speaker has 1
    folds: int = Field(5, ge=2)


class SamplingRecipe(Options):
    """The amount of data used. Segments are random crops, with lengths in seconds of speech."""

    recordings_per_language: int | None = Field(None, ge=1)
    # A language with fewer speakers is not trained, because its model would overfit to their voices.
    min_speakers: int = Field(1, ge=1, validation_alias="fewest_speakers", serialization_alias="fewest_speakers")
    training_segment_seconds: tuple[PositiveFloat, ...] = Field(
        (10, 3), min_length=1, validation_alias="training_pieces", serialization_alias="training_pieces"
    )
    calibration_segment_seconds: tuple[PositiveFloat, ...] = Field(
        (10, 4, 2.5, 1.5), min_length=1, validation_alias="calibration_pieces", serialization_alias="calibration_pieces"
    )
    # Augmented copies of each calibration recording.
    calibration_copy_count: int = Field(
        3, ge=0, validation_alias="calibration_lines", serialization_alias="calibration_lines"
    )


class AccentRecipe(Options):
    """A second model of `language`, from its recordings in `corpus`."""

    language: str
    corpus: str
    hold_out_half: bool = False  # leaves half of the speakers for measurement, chosen by a hash of their ids


class LanguageRecipe(LanguageConfig):
    name: str
    seed: int = Field(0, ge=0)
    extractor: Annotated[WhisperConfig | LanguageGmmRecipe, Field(discriminator="kind")]
    augmentation: AugmentationRecipe = AugmentationRecipe(augmented_copy_count=1)
    sampling: SamplingRecipe = SamplingRecipe()
    backend: BackendRecipe
    accents: tuple[AccentRecipe, ...] = Field((), exclude_if=lambda accents: not accents)

    @property
    def has_pretrained_extractor(self) -> bool:
        """If false, the extractor is fitted to the training recordings, so its scores on them are optimistic."""
        return self.extractor.kind == "whisper"


class CascadeRecipe(Options):
    """Two trained bundles, of which the second scores a recording only if the first is unsure."""

    task: Literal["language"]
    name: str
    seed: int = Field(0, ge=0)
    stages: tuple[str, str]  # starter names or paths
    min_confidence: float = Field(0.9, gt=0, le=1)
    segment_seconds: tuple[PositiveFloat, ...] = Field((10.0, 3.0), min_length=1)
    calibration_copy_count: int = Field(1, ge=0)  # augmented copies of each recording
