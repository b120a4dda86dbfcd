"""The part of a speaker recipe's `extractor` section that inference reads."""

from typing import Self

from pydantic import Field, model_validator

from eigenvox.engine.arrays import Arrays
from eigenvox.engine.extractors.campplus_embedding import CampPlusOptions
from eigenvox.engine.extractors.gmm_statistics import UbmConfig
from eigenvox.engine.extractors.online_extractor import PreprocessingOptions
from eigenvox.engine.extractors.onnx_embedding import OnnxOptions
from eigenvox.engine.extractors.registry import compute_component_fingerprints, read_components
from eigenvox.engine.extractors.whisper_embedding import WhisperEmbeddingConfig
from eigenvox.engine.inference_config import InferenceConfig


class ExtractorConfig(InferenceConfig):
    recipe_keys = ("listening", "gmm", "feature_domain", "keep_frames", "neural", "onnx", "campplus")

    preprocessing: PreprocessingOptions = Field(
        PreprocessingOptions(), validation_alias="listening", serialization_alias="listening"
    )
    gmm: UbmConfig | None = None
    keep_frames: bool = False  # keeps a test's frames for GMM-UBM scoring; they are never stored
    neural: WhisperEmbeddingConfig | None = None
    onnx: OnnxOptions | None = None
    campplus: CampPlusOptions | None = None

    def compute_component_fingerprints(self, arrays: Arrays) -> dict[str, str]:
        """Return the fingerprint of each component, given a bundle's `arrays`."""
        return compute_component_fingerprints(read_components(self, arrays), self.preprocessing)

    @model_validator(mode="after")
    def _validate_mel_range(self) -> Self:
        if self.gmm:
            self.gmm.front_end.mfcc.check_nyquist(self.preprocessing.sample_rate)
        return self
