"""The part of a speaker recipe that inference reads. `eigenvox.trainer.speaker.recipe` has the complete recipe."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from eigenvox.engine.backend.normalization import NormalizationConfig
from eigenvox.engine.bundle.config import BundleConfig
from eigenvox.engine.extractors.config import ExtractorConfig
from eigenvox.engine.inference_config import InferenceConfig


class BaseScorerConfig(InferenceConfig):
    @property
    def component_name(self) -> str:
        """The section of the extractor whose voiceprint parts the scorer reads."""
        return "gmm"


class LinearGmmConfig(BaseScorerConfig):
    """MAP-adapted means, compared by linear scoring."""

    recipe_keys = ("kind", "relevance", "adapt_tests", "eigenchannels", "normalisation")

    kind: Literal["supervector"]
    relevance: float = Field(8, gt=0)
    adapt_tests: bool = False  # a test is a unit-length MAP supervector, instead of its statistics per frame
    normalization: NormalizationConfig = Field(
        NormalizationConfig(), validation_alias="normalisation", serialization_alias="normalisation"
    )


class GmmUbmConfig(LinearGmmConfig):
    """MAP-adapted means, compared by the log-likelihood ratio over each frame's top-N Gaussians."""

    recipe_keys = (*LinearGmmConfig.recipe_keys, "top")  # type: ignore[assignment]

    kind: Literal["exact"]  # type: ignore[assignment]
    top_n: int = Field(10, ge=1, validation_alias="top", serialization_alias="top")
    normalization: NormalizationConfig = Field(
        NormalizationConfig(method="none"), validation_alias="normalisation", serialization_alias="normalisation"
    )

    @model_validator(mode="after")
    def _validate_normalization(self) -> Self:
        if self.normalization.uses_model_stats:
            raise ValueError("exact scoring takes T-norm or none, since a cohort keeps no frames to test with")
        if self.adapt_tests:
            raise ValueError("exact scoring reads a test's frames, so adapt_tests does not apply")
        return self


class EmbeddingConfig(BaseScorerConfig):
    """One vector for each recording, compared by cosine or PLDA.

    It is an i-vector, or the embedding of the extractor's component that `source` names.
    """

    recipe_keys = (
        "kind",
        "source",
        "total_variability",
        "share",
        "shortest_seconds",
        "centering",
        "lda",
        "wccn",
        "scoring",
        "normalisation",
    )

    kind: Literal["vector"]
    source: Literal["ivector", "neural", "onnx", "campplus"] = "ivector"
    normalization: NormalizationConfig = Field(
        NormalizationConfig(), validation_alias="normalisation", serialization_alias="normalisation"
    )

    @property
    def component_name(self) -> str:
        return "gmm" if self.source == "ivector" else self.source


class ConditionDependentConfig(BaseScorerConfig):
    """A vector scorer for each gender and type of channel."""

    recipe_keys = ("kind", "by_gender", "by_condition", "each")
    normalization: ClassVar[NormalizationConfig] = NormalizationConfig(method="none")  # each space has a cohort

    kind: Literal["spaces"]
    by_gender: bool = True
    by_condition: bool = True
    space_scorer: EmbeddingConfig = Field(validation_alias="each", serialization_alias="each")

    @property
    def spaces(self) -> list[tuple[str, str]]:
        """The gender and the condition of each space. An empty string matches any."""
        conditions = ("telephone", "mixed") if self.by_condition else ("",)
        return [(gender, condition) for gender in (("f", "m") if self.by_gender else ("",)) for condition in conditions]

    @model_validator(mode="after")
    def _validate_space_scorer(self) -> Self:
        if self.space_scorer.source != "ivector" or self.space_scorer.normalization.method in ("s", "learned"):
            raise ValueError("spaces take i-vectors, with Z-norm, T-norm, ZT-norm or none")
        return self


type ScorerConfig = LinearGmmConfig | GmmUbmConfig | EmbeddingConfig | ConditionDependentConfig


class SpeakerConfig(BundleConfig):
    bundle_task = "speaker"
    recipe_keys = ("task", "name", "seed", "extractor", "augmentation", "examples", "scorers", "calibration")

    task: Literal["speaker"]
    extractor: ExtractorConfig
    scorers: tuple[Annotated[ScorerConfig, Field(discriminator="kind")], ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _validate_components(self) -> Self:
        for scorer in self.scorers:
            if getattr(self.extractor, scorer.component_name) is None:
                raise ValueError(f"a {scorer.kind} scorer needs an [extractor.{scorer.component_name}] section")
            if scorer.kind == "exact" and not self.extractor.keep_frames:
                raise ValueError("an exact scorer needs keep_frames = true in [extractor]")
        return self
