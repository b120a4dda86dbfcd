"""One extractor with its back end. A bundle has one such stage, and a cascade has two."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from eigenvox.engine.arrays import Arrays, Floats
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.bundle.parameters import require_all_read
from eigenvox.engine.bundle.self_test import verify_reference_output
from eigenvox.engine.extractors.voiceprint import AccumulatedStats
from eigenvox.engine.language.backend import BackendInputs, LanguageBackend, create_unknown_language_model
from eigenvox.engine.language.config import GaussianBackendConfig, LanguageConfig
from eigenvox.engine.language.extractor import (
    LanguageExtractor,
    compute_mean_vectors,
    create_window_stats,
    get_processed_seconds,
)
from eigenvox.engine.language.log_likelihoods import LanguageLogLikelihoods
from eigenvox.engine.language.models import LanguageModels
from eigenvox.engine.language.prompt import MAX_PROMPT_SECONDS
from eigenvox.engine.language.voices import find_voice_samples

ACCENTS_PREFIX = "accents"  # of a bundle's arrays
SPAN_SECONDS = 2  # shorter than a prompt or a turn


@dataclass(frozen=True, eq=False)
class WindowOutput:
    stats: AccumulatedStats
    inputs: BackendInputs  # row 0 is the window, and the other rows are its spans


@dataclass(frozen=True, eq=False)
class LanguageStage:
    extractor: LanguageExtractor
    backend: LanguageBackend
    backend_configs: tuple[GaussianBackendConfig, ...]
    built_in_models: LanguageModels
    accent_models: LanguageModels | None  # each has the code of a built-in language

    @classmethod
    def load(cls, bundle: Bundle) -> Self:
        """Load the single-stage `bundle`. Raises `WeightsUnavailableError` if its network weights are missing."""
        config = LanguageConfig.from_bundle(bundle)
        with require_all_read(bundle.arrays, bundle.header.name) as arrays:
            extractor = config.extractor.load_extractor(arrays)
            verify_reference_output(extractor, arrays, bundle.header.name)
            backend = LanguageBackend.from_arrays(arrays, "backend")
            models = LanguageModels.from_arrays(arrays, "languages")
            has_accents = any(name.startswith(f"{ACCENTS_PREFIX}.") for name in arrays)
            accent_models = LanguageModels.from_arrays(arrays, ACCENTS_PREFIX) if has_accents else None
            return cls(extractor, backend, config.backend.gaussian_backends, models, accent_models)

    def extract_window(self, speech: Floats) -> WindowOutput:
        """Run the extractor on one window of `speech`. With several voices, its spans come from a pass over each."""
        sample_rate = self.extractor.preprocessing.sample_rate
        vectors, inputs = self._extract_spans(speech)
        if voices := find_voice_samples(speech, sample_rate):
            voice_spans = [self._extract_spans(speech[indices])[1][1:] for indices in voices]
            midpoints = [
                span_indices[len(span_indices) // 2]
                for indices, spans in zip(voices, voice_spans, strict=True)
                for span_indices in np.array_split(indices, len(spans.seconds))
            ]
            ordered_spans = BackendInputs.concatenate(voice_spans)[np.argsort(midpoints)]
            inputs = BackendInputs.concatenate([inputs[:1], ordered_spans])
        return WindowOutput(create_window_stats(vectors, len(speech) / sample_rate), inputs)

    def enroll(self, code: str, recordings: Sequence[AccumulatedStats]) -> LanguageModels:
        """Estimate the model of a new language `code` from `recordings`, one per speaker."""
        return self.backend.enroll(code, self._compute_inputs(recordings))

    def compute_log_likelihoods(
        self,
        recording: AccumulatedStats,
        outputs: Sequence[WindowOutput],
        speech_seconds: float,
        enrolled: Sequence[LanguageModels],
    ) -> LanguageLogLikelihoods:
        """Score `recording` and its windows' `outputs`, which may be a sample of its `speech_seconds`."""
        unknown_model = create_unknown_language_model(self.built_in_models)
        models = LanguageModels.concatenate([self.built_in_models, *enrolled, unknown_model])
        whole = self._compute_inputs([recording])
        windows = BackendInputs.concatenate([output.inputs[:1] for output in outputs] or [whole])
        spans = BackendInputs.concatenate([output.inputs[1:] for output in outputs] or [whole])
        subsampling_ratio = speech_seconds / get_processed_seconds(recording)
        span_seconds = spans.seconds * subsampling_ratio
        suffix_count = np.count_nonzero(np.cumsum(span_seconds)[:-1] <= MAX_PROMPT_SECONDS)
        suffixes = spans.pool_rows(np.arange(len(span_seconds)) > np.arange(suffix_count)[:, None])
        groups = (whole, windows, spans, suffixes)
        scores = self._score_inputs(BackendInputs.concatenate(groups), models)
        [recording_scores], window_scores, span_scores, suffix_scores = np.split(
            scores, np.cumsum([len(group.seconds) for group in groups[:-1]])
        )
        return LanguageLogLikelihoods(
            models.codes[:-1],
            recording_scores,
            window_scores,
            windows.seconds * subsampling_ratio,
            span_scores,
            span_seconds,
            suffix_scores,
        )

    def _extract_spans(self, speech: Floats) -> tuple[Arrays, BackendInputs]:
        """Return the vectors of `speech`, and the inputs of `speech` followed by those of its spans."""
        seconds = len(speech) / self.extractor.preprocessing.sample_rate
        span_count = max(1, round(seconds / SPAN_SECONDS))
        vectors = self.extractor.compute_span_vectors(speech, span_count)
        durations = np.array([seconds] + [seconds / span_count] * span_count, np.float32)
        return vectors[0], self.backend.compute_inputs(vectors, durations, self.backend_configs)

    def _score_inputs(self, inputs: BackendInputs, models: LanguageModels) -> Floats:
        """Return log-likelihoods [N, models]. The likelihood of each accent is added to that of its language."""
        scores = self.backend.compute_log_likelihoods(inputs, models).astype(np.float64)
        if self.accent_models:
            accent_scores = self.backend.compute_log_likelihoods(inputs, self.accent_models)
            np.logaddexp.at(scores.T, list(map(models.codes.index, self.accent_models.codes)), accent_scores.T)
        return scores

    def _compute_inputs(self, recordings: Sequence[AccumulatedStats]) -> BackendInputs:
        seconds = np.array([get_processed_seconds(stats) for stats in recordings], np.float32)
        return self.backend.compute_inputs(list(map(compute_mean_vectors, recordings)), seconds, self.backend_configs)
