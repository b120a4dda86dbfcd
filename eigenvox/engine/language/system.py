"""A loaded language bundle. It is immutable and thread-safe."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.extractors.online_extractor import Extractor, PreprocessingOptions
from eigenvox.engine.extractors.voiceprint import AccumulatedStats, Voiceprint
from eigenvox.engine.language.cascade import (
    fuse_stages,
    join_arrays,
    should_escalate,
    split_arrays,
    split_stage_bundles,
)
from eigenvox.engine.language.config import CascadeConfig, LanguageConfig
from eigenvox.engine.language.decision import LanguageDecision, decide_language
from eigenvox.engine.language.log_likelihoods import LanguageLogLikelihoods
from eigenvox.engine.language.models import EnrolledModel
from eigenvox.engine.language.routing import Router, validate_language_codes
from eigenvox.engine.language.stage import LanguageStage, WindowOutput
from eigenvox.engine.language.subsampling import extract_subsampled, select_windows

UPDATE_INTERVAL_RATIO = 0.4  # each interim result of a stream encodes its unfinished window again
WINDOWS_KEY = "windows"  # of the frame feature that has one `_Window` in each row


@dataclass(eq=False)
class _Window:
    """The outputs of the stages that have run on a window. A cascade keeps the speech, for its second stage."""

    outputs: dict[int, WindowOutput]  # by stage index
    speech: Floats


@dataclass(frozen=True, eq=False)
class LanguageSystem:
    bundle: Bundle
    stages: tuple[LanguageStage, ...]
    cascade: CascadeConfig | None  # set if there are two stages

    @classmethod
    def load(cls, bundle: Bundle) -> Self:
        """Load `bundle` from local files only. Raises `WeightsUnavailableError` if its network weights are missing."""
        cascade = LanguageConfig.from_bundle(bundle).cascade
        return cls(bundle, tuple(map(LanguageStage.load, split_stage_bundles(bundle))), cascade)

    @cached_property
    def extractor(self) -> Extractor:
        """Extracts the voiceprints for `identify`. It runs only the first stage."""
        return _IdentificationExtractor(self.stages)

    @cached_property
    def enrollment_extractor(self) -> Extractor:
        """Extracts the voiceprints for `enroll`, which can be stored. It runs every stage."""
        return _EnrollmentExtractor(self.stages)

    @property
    def languages(self) -> tuple[str, ...]:
        """The codes of the built-in languages."""
        return self.stages[0].built_in_models.codes

    def enroll(self, code: str, voiceprints: Sequence[Voiceprint]) -> EnrolledModel:
        """Estimate the model of a new language `code` from `voiceprints`, one per speaker."""
        sums = [split_arrays(voiceprint.stats.sums) for voiceprint in voiceprints]
        return tuple(
            stage.enroll(code, [AccumulatedStats(stage_sums[index]) for stage_sums in sums])
            for index, stage in enumerate(self.stages)
        )

    def identify(
        self, voiceprint: Voiceprint, router: Router | None = None, enrolled: Sequence[EnrolledModel] = ()
    ) -> LanguageDecision:
        """Decide which candidate of `router` is spoken in `voiceprint`. A cascade may run its second extractor here.

        `enrolled` holds models from `enroll`. Without a router, all built-in and enrolled languages are candidates.
        """
        codes = (*self.languages, *(model[0].codes[0] for model in enrolled))
        router = router or Router.from_candidates(codes)
        validate_language_codes(router.routes, codes)
        if not voiceprint.has_enough_speech:
            return LanguageDecision(route=router.fallback, reason="not_enough_speech")
        windows: list[_Window] = list(voiceprint.stats.frame_features.get(WINDOWS_KEY, ()))
        log_likelihoods = self.stages[0].compute_log_likelihoods(
            voiceprint.stats,
            [window.outputs[0] for window in windows],
            voiceprint.seconds,
            [model[0] for model in enrolled],
        )
        decision = decide_language(log_likelihoods, router)
        if not (self.cascade and windows and should_escalate(decision, self.cascade)):
            return decision
        windows = select_windows(windows, self.extractor.preprocessing)
        first, second = (self._score_windows(index, windows, voiceprint.seconds, enrolled) for index in (0, 1))
        return decide_language(fuse_stages(first, second, self.cascade), router)

    def compute_posteriors(self, voiceprints: Sequence[Voiceprint], candidates: Sequence[str]) -> Floats:
        """Return the posteriors [voiceprints, candidates] that `identify` gives under a flat prior.

        The row of a voiceprint without enough speech is uniform.
        """
        router = Router.from_candidates(candidates)
        posteriors = np.full((len(voiceprints), len(candidates)), 1 / len(candidates))
        for row, voiceprint in zip(posteriors, voiceprints, strict=True):
            for candidate in self.identify(voiceprint, router).languages:
                row[candidates.index(candidate.language)] = candidate.probability
        return posteriors

    def _score_windows(
        self, stage_index: int, windows: Sequence[_Window], speech_seconds: float, enrolled: Sequence[EnrolledModel]
    ) -> LanguageLogLikelihoods:
        """Score `windows` with one stage. Its outputs are kept in them, for a stream's later results."""
        stage = self.stages[stage_index]
        for window in windows:
            if stage_index not in window.outputs:
                window.outputs[stage_index] = stage.extract_window(window.speech.astype(np.float32))
        outputs = [window.outputs[stage_index] for window in windows]
        total = sum((output.stats for output in outputs), AccumulatedStats())
        return stage.compute_log_likelihoods(total, outputs, speech_seconds, [model[stage_index] for model in enrolled])


@dataclass(frozen=True, eq=False)
class _SubsamplingExtractor(Extractor):
    stages: tuple[LanguageStage, ...]

    @property
    def preprocessing(self) -> PreprocessingOptions:
        return self.stages[0].extractor.preprocessing

    def extract(self, blocks: Iterable[Floats], sample_rate: int) -> Voiceprint:
        return extract_subsampled(self, blocks, sample_rate)


class _IdentificationExtractor(_SubsamplingExtractor):
    @property
    def update_interval_ratio(self) -> float:
        return UPDATE_INTERVAL_RATIO

    def extract_window(self, speech: Floats) -> AccumulatedStats:
        output = self.stages[0].extract_window(speech)
        kept_speech = (speech if len(self.stages) > 1 else speech[:0]).astype(np.float16)
        return AccumulatedStats(output.stats.sums, {WINDOWS_KEY: np.array([_Window({0: output}, kept_speech)])})


class _EnrollmentExtractor(_SubsamplingExtractor):
    def extract_window(self, speech: Floats) -> AccumulatedStats:
        return AccumulatedStats(join_arrays(*(stage.extractor.extract_window(speech).sums for stage in self.stages)))
