"""The GMM language extractor: one MAP-adapted GMM per language, scored against the UBM (Hubeika 2008, chapter 7).

L  languages     G  Gaussians     D  feature dimension
"""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from eigenvox.engine.arrays import Arrays, Floats, Integers, length_normalize
from eigenvox.engine.bundle.parameters import Key, Parameters, QuantizedArray
from eigenvox.engine.extractors.gmm_statistics import UbmConfig
from eigenvox.engine.extractors.online_extractor import PreprocessingOptions
from eigenvox.engine.features.front_end import FrontEnd
from eigenvox.engine.gmm.diag_gmm import DiagGmm
from eigenvox.engine.gmm.model_domain import compute_channel_adapted_llrs
from eigenvox.engine.gmm.subspace import FactorAnalysisSubspace
from eigenvox.engine.inference_config import InferenceConfig
from eigenvox.engine.language.extractor import SCORES_KEY, LanguageExtractor

IVECTOR_KEY = "ivector"


class LanguageGmmConfig(InferenceConfig):
    recipe_keys = ("kind", "listening", "gmm", "relevance", "top", "eigenchannels", "mmi", "total_variability")

    kind: Literal["gmm"]
    preprocessing: PreprocessingOptions = Field(
        PreprocessingOptions(), validation_alias="listening", serialization_alias="listening"
    )
    gmm: UbmConfig
    top_n: int = Field(10, ge=1, validation_alias="top", serialization_alias="top")  # Gaussians scored per frame

    @model_validator(mode="after")
    def _validate_frequency_range(self) -> Self:
        self.gmm.front_end.mfcc.check_nyquist(self.preprocessing.sample_rate)
        return self

    def load_extractor(self, arrays: Arrays) -> LanguageExtractor:
        """Create the extractor from a bundle's `arrays`."""
        return GmmLanguageExtractor.from_arrays(arrays, "extractor", config=self)


@dataclass(frozen=True, eq=False)
class GmmLanguageExtractor(Parameters, LanguageExtractor):
    config: LanguageGmmConfig
    front_end: Annotated[FrontEnd, Key("front_end")]
    ubm: Annotated[DiagGmm, Key("ubm")]
    encoded_codes: Annotated[Integers, Key("names")]  # the newline-separated language codes, in UTF-8
    mean_offsets: Annotated[QuantizedArray, Key("offsets")]  # [L, G, D]: from the UBM's means, in standard deviations
    eigenchannels: Annotated[FactorAnalysisSubspace | None, Key("eigenchannels")]  # for model-domain compensation
    total_variability: Annotated[FactorAnalysisSubspace | None, Key("total_variability")]

    @property
    def preprocessing(self) -> PreprocessingOptions:
        return self.config.preprocessing

    @property
    def languages(self) -> tuple[str, ...]:
        return tuple(self.encoded_codes.tobytes().decode().split("\n"))

    def compute_vectors(self, speech: Floats) -> Arrays:
        """Return the mean-centered per-frame LLRs [L], and an i-vector if there is a total variability subspace."""
        frames = self.front_end.compute_features(speech, self.preprocessing.sample_rate, self.config.gmm.front_end)
        llrs = compute_channel_adapted_llrs(
            self.ubm, self.eigenchannels, frames, self.mean_offsets.values, self.config.top_n
        )
        vectors: Arrays = {SCORES_KEY: ((llrs - llrs.mean()) / len(frames)).astype(frames.dtype)}
        if self.total_variability:
            zeroth_order, first_order = self.ubm.compute_baum_welch_stats(frames)
            vectors[IVECTOR_KEY] = length_normalize(
                self.total_variability.estimate_factors(zeroth_order[None], first_order[None])[0]
            )
        return vectors
