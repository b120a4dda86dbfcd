"""The part of a language recipe that inference reads. `eigenvox.trainer.language.recipe` has the complete recipe."""

from typing import Annotated, Any, Literal

from pydantic import Field

from eigenvox.engine.bundle.config import BundleConfig
from eigenvox.engine.inference_config import InferenceConfig
from eigenvox.engine.language.gmm import LanguageGmmConfig
from eigenvox.engine.language.whisper import WhisperConfig
from eigenvox.engine.options import Options

# Each has the fields `kind` and `preprocessing`, and the method `load_extractor(arrays)`.
type LanguageExtractorConfig = WhisperConfig | LanguageGmmConfig


class GaussianBackendConfig(InferenceConfig):
    """One Gaussian back end, which models one of the extractor's output vectors."""

    recipe_keys = ("vector", "rows", "dimensions", "shrinkage", "least_spread", "unit_length", "learn_from")

    vector: str
    # Indices into an output that has one row per layer. Empty selects all layers.
    layers: tuple[int, ...] = Field((), validation_alias="rows", serialization_alias="rows")
    length_normalize: bool = Field(True, validation_alias="unit_length", serialization_alias="unit_length")


class BackendConfig(InferenceConfig):
    recipe_keys = ("views", "calibration_weight", "folds")

    gaussian_backends: tuple[GaussianBackendConfig, ...] = Field(
        min_length=1, validation_alias="views", serialization_alias="views"
    )


class CascadeConfig(Options):
    min_confidence: float = Field(gt=0, le=1)  # the first stage escalates below this probability
    stage_weights: tuple[float, float]  # of each stage's log-likelihoods, after escalation
    second_stage: dict[str, Any]  # its recipe


class LanguageConfig(BundleConfig):
    bundle_task = "language"
    recipe_keys = ("task", "name", "seed", "extractor", "augmentation", "sampling", "backend", "accents", "cascade")

    task: Literal["language"]
    extractor: Annotated[LanguageExtractorConfig, Field(discriminator="kind")]
    backend: BackendConfig
    cascade: CascadeConfig | None = Field(None, exclude_if=lambda cascade: cascade is None)
