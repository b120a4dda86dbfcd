"""The default language extractor: Whisper's language logits, and the hidden state of each of its layers."""

from itertools import pairwise
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from eigenvox.engine.arrays import Arrays, Floats
from eigenvox.engine.extractors.online_extractor import PreprocessingOptions
from eigenvox.engine.extractors.whisper import MAX_INPUT_SECONDS, WhisperLanguageDetector
from eigenvox.engine.extractors.whisper_languages import LANGUAGE_CODES
from eigenvox.engine.features.whisper_log_mel import append_silence, compute_log_mel
from eigenvox.engine.language.extractor import SCORES_KEY, LanguageExtractor
from eigenvox.engine.options import Options
from eigenvox.engine.runtime.weights import Weights


class WhisperConfig(Options):
    kind: Literal["whisper"]
    weights: Weights
    preprocessing: PreprocessingOptions = Field(
        PreprocessingOptions(), validation_alias="listening", serialization_alias="listening"
    )
    silence_seconds: float = Field(0.24, ge=0, le=3)  # appended to each window, as Whisper was trained on padded input

    @model_validator(mode="after")
    def _validate_window_length(self) -> Self:
        max_seconds = (MAX_INPUT_SECONDS - self.silence_seconds) // 1.5  # the last window can be 1.5 times as long
        if not 1 <= self.preprocessing.window_seconds <= max_seconds:
            raise ValueError(f"Whisper needs listening.window_seconds from 1 to {max_seconds:g}")
        return self

    def load_extractor(self, arrays: Arrays) -> LanguageExtractor:
        """Create the extractor from the local checkpoint. It reads none of the bundle's `arrays`."""
        return WhisperLanguageExtractor(self)


class WhisperLanguageExtractor(LanguageExtractor):
    def __init__(self, config: WhisperConfig) -> None:
        self._config = config
        self._detector = WhisperLanguageDetector(config.weights)

    def __reduce__(self) -> tuple[type[Self], tuple[WhisperConfig]]:
        """Pickle only the config, so that each worker process opens its own ONNX Runtime session."""
        return type(self), (self._config,)

    @property
    def preprocessing(self) -> PreprocessingOptions:
        return self._config.preprocessing

    @property
    def languages(self) -> tuple[str, ...]:
        return LANGUAGE_CODES

    def compute_vectors(self, speech: Floats) -> Arrays:
        """Return the mean-centered language logits, and the `encoder` and `decoder` states [layers, width]."""
        return self.compute_span_vectors(speech, 0)[0]

    def compute_span_vectors(self, speech: Floats, span_count: int) -> list[Arrays]:
        """The spans share the window's encoder pass, so they cost a few percent."""
        log_mel = compute_log_mel(speech, self.preprocessing.sample_rate)
        boundaries = np.linspace(0, len(log_mel), span_count + 1, dtype=int).tolist()
        padded = append_silence(log_mel, self._config.silence_seconds)
        return [
            {
                SCORES_KEY: output.logits - output.logits.mean(),
                "encoder": output.encoder_states,
                "decoder": output.decoder_states,
            }
            for output in self._detector.detect_language(padded, [(0, len(padded)), *pairwise(boundaries)])
        ]
