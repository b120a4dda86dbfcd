"""The complete recipe of a speaker system: the engine's inference config, extended with the training-only keys."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from eigenvox.engine.arrays import Arrays
from eigenvox.engine.backend.normalization import NormalizationConfig
from eigenvox.engine.bundle.removed_settings import find_removed_settings
from eigenvox.engine.extractors.config import ExtractorConfig
from eigenvox.engine.options import ASCENDING, Options
from eigenvox.engine.speaker.config import (
    ConditionDependentConfig,
    EmbeddingConfig,
    GmmUbmConfig,
    LinearGmmConfig,
    SpeakerConfig,
)
from eigenvox.trainer.augmentation.recipe import AugmentationRecipe, ChannelSimulationRecipe
from eigenvox.trainer.gmm.recipe import SubspaceRecipe, UbmRecipe
from eigenvox.trainer.neural.recipe import WhisperEmbeddingRecipe

type Seconds = Annotated[float, Field(ge=1)]


class FeatureDomainRecipe(Options):
    eigenchannels: SubspaceRecipe
    gaussians: int | None = Field(None, ge=1, le=8192)  # of the compensation UBM; by default the system's
    top_n: int = Field(1, ge=1, validation_alias="top", serialization_alias="top")


class ExtractorRecipe(ExtractorConfig):
    gmm: UbmRecipe | None = None
    feature_domain: FeatureDomainRecipe | None = None
    neural: WhisperEmbeddingRecipe | None = None


class NormalizationRecipe(NormalizationConfig):
    cohort: int = Field(500, ge=4)  # the number of impostors


class LinearGmmRecipe(LinearGmmConfig):
    needs_training: ClassVar[bool] = True

    eigenchannels: SubspaceRecipe | None = None
    normalization: NormalizationRecipe = Field(
        NormalizationRecipe(), validation_alias="normalisation", serialization_alias="normalisation"
    )


class GmmUbmRecipe(GmmUbmConfig):
    needs_training: ClassVar[bool] = True

    eigenchannels: SubspaceRecipe | None = None
    normalization: NormalizationRecipe = Field(
        NormalizationRecipe(method="none"), validation_alias="normalisation", serialization_alias="normalisation"
    )


class EmbeddingRecipe(EmbeddingConfig):
    total_variability: SubspaceRecipe | None = None
    # The fraction of the training shards to use, as embeddings are slow to extract.
    shard_fraction: float = Field(1, gt=0, le=1, validation_alias="share", serialization_alias="share")
    # The minimum duration of the examples that train LDA, WCCN and PLDA.
    min_seconds: float = Field(0, ge=0, validation_alias="shortest_seconds", serialization_alias="shortest_seconds")
    centering: bool = True  # without it, the score is the plain cosine of the embeddings, and nothing is trained
    lda: int = Field(0, ge=0)  # dimensions kept; 0 skips LDA
    wccn: bool = True
    scoring: Literal["cosine", "plda"] = "plda"
    normalization: NormalizationRecipe = Field(
        NormalizationRecipe(), validation_alias="normalisation", serialization_alias="normalisation"
    )

    @property
    def needs_training(self) -> bool:
        """Whether the scorer or its cohort is learned from training data."""
        return self.centering or self.source == "ivector" or self.normalization.method != "none"

    @model_validator(mode="after")
    def _validate_back_end(self) -> Self:
        if not self.centering and (self.lda or self.wccn or self.scoring != "cosine"):
            raise ValueError('centering = false needs lda = 0, wccn = false and scoring = "cosine"')
        if (self.source == "ivector") != (self.total_variability is not None):
            raise ValueError("i-vectors, and only i-vectors, need a total_variability section")
        if self.total_variability and self.lda > self.total_variability.rank:
            raise ValueError("lda cannot exceed the rank of total_variability")
        return self


class ConditionDependentRecipe(ConditionDependentConfig):
    needs_training: ClassVar[bool] = True
    normalization: ClassVar[NormalizationRecipe] = NormalizationRecipe(method="none")

    space_scorer: EmbeddingRecipe = Field(validation_alias="each", serialization_alias="each")


type ScorerRecipe = LinearGmmRecipe | GmmUbmRecipe | EmbeddingRecipe | ConditionDependentRecipe


class ExampleRecipe(Options):
    """How training recordings are cut into the examples that train the back end."""

    max_seconds: Seconds = Field(300, validation_alias="longest_seconds", serialization_alias="longest_seconds")
    crop_seconds: Annotated[tuple[Seconds, Seconds], ASCENDING] = (2, 8)
    crops: int = Field(1, ge=0)  # per recording that has at least twice the crop's duration


class CorpusRecipe(Options):
    """How one corpus of the calibration data counts, relative to all the data that has no such section."""

    target_weight: float = Field(1, ge=0)
    impostor_weight: float = Field(1, ge=0)
    augment: bool = True  # false for recordings that are telephone calls already


class CalibrationRecipe(Options):
    held_out_speakers: int = Field(0, ge=0)  # from the training data, in addition to any calibration data
    # Copies of each calibration recording, each through a simulated telephone channel.
    augmented_copy_count: int = Field(4, ge=0, validation_alias="lines", serialization_alias="lines")
    channel_simulation: ChannelSimulationRecipe = Field(
        ChannelSimulationRecipe(), validation_alias="line", serialization_alias="line"
    )
    enrollment_seconds: tuple[Seconds, ...] = Field(
        (5, 12, 300), min_length=1, validation_alias="enrolment_seconds", serialization_alias="enrolment_seconds"
    )
    test_seconds: tuple[Seconds, ...] = Field((1.2, 2.4, 4, 8, 300), min_length=1)
    prior: float = Field(0.1, gt=0, lt=1)  # the target prior of the logistic regression
    per_condition: bool = False  # separate weights for microphone speech in the enrollment, the test or both
    cohort_terms: bool = False  # the offset depends on each side's cohort statistics
    corpora: dict[str, CorpusRecipe] = Field({})  # by the manifest's `corpus`
    coefficients: dict[str, float] = Field({})  # by term; if given, the calibration has only these terms


class SpeakerRecipe(SpeakerConfig):
    name: str
    seed: int = Field(0, ge=0)
    extractor: ExtractorRecipe
    augmentation: AugmentationRecipe = AugmentationRecipe()
    examples: ExampleRecipe = ExampleRecipe()
    scorers: tuple[Annotated[ScorerRecipe, Field(discriminator="kind")], ...] = Field(min_length=1)
    calibration: CalibrationRecipe = CalibrationRecipe()

    def compute_component_fingerprints(self, arrays: Arrays) -> dict[str, str]:
        """Return the fingerprint of each component of the extractor, given a bundle's `arrays`."""
        return self.extractor.compute_component_fingerprints(arrays)

    @model_validator(mode="before")
    @classmethod
    def _reject_removed_settings(cls, settings: Any) -> Any:
        if isinstance(settings, dict) and (removed := find_removed_settings(settings)):
            raise ValueError(f"this version of eigenvox has no discount for distortions. Delete {', '.join(removed)}")
        return settings

    @model_validator(mode="after")
    def _validate_training_sections(self) -> Self:
        if not self.calibration.cohort_terms and any(
            scorer.normalization.method == "learned" for scorer in self.scorers
        ):
            raise ValueError('normalisation.method = "learned" needs cohort_terms = true in [calibration]')
        if self.extractor.feature_domain and not self.extractor.gmm:
            raise ValueError("feature_domain needs an [extractor.gmm] section")
        return self
