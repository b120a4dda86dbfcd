"""The tasks that a stream evaluates repeatedly on its accumulated speech."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace

from eigenvox.app.languages.service import LanguageQuery
from eigenvox.app.speakers.service import ClaimedSpeaker, SpeakerService
from eigenvox.engine.early_stopping import LanguageStoppingRule, SpeakerStoppingRule, may_be_prompt
from eigenvox.engine.extractors.online_extractor import Extractor
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.language.results import LanguageResult
from eigenvox.engine.speaker.decision import Costs
from eigenvox.engine.speaker.results import VerificationResult

MAX_INTERIM_WINDOWS = 12  # an interim result compares only the latest windows, which bounds its cost


class StreamTask[Result](ABC):
    @property
    @abstractmethod
    def extractor(self) -> Extractor: ...

    @abstractmethod
    def compute_final_result(self, voiceprint: Voiceprint) -> Result:
        """Return the result that an upload with this `voiceprint` would get."""

    @abstractmethod
    def compute_interim_result(self, voiceprint: Voiceprint) -> tuple[Result, bool]:
        """Return the interim result for `voiceprint`, and whether the stopping rule is met."""

    @abstractmethod
    def is_negative(self, result: Result) -> bool:
        """Return whether `result` finds that the speech is not the claimed speaker's, or in no candidate language."""


@dataclass(frozen=True)
class SpeakerTask[Result](StreamTask[Result]):
    """A task that reads the speaker extractor's voiceprint."""

    speakers: SpeakerService

    @property
    def extractor(self) -> Extractor:
        return self.speakers.system.extractor


@dataclass(frozen=True)
class VerificationTask(SpeakerTask[VerificationResult]):
    claimed: ClaimedSpeaker
    costs: Costs
    rule: SpeakerStoppingRule = field(default_factory=SpeakerStoppingRule)

    def compute_final_result(self, voiceprint: Voiceprint) -> VerificationResult:
        return self.speakers.score_trial(self.claimed, voiceprint, self.costs)

    def compute_interim_result(self, voiceprint: Voiceprint) -> tuple[VerificationResult, bool]:
        """The decision is `accept` only at the stopping rule's threshold, so any interim `accept` is safe to use."""
        result = self.compute_final_result(voiceprint)
        if result.llr is None:
            return result, result.reason != "not_enough_speech"
        costs = self.costs.with_margin(result.margin)
        if self.rule.should_stop(result.llr, costs):
            return result, True
        if result.decision == "accept":
            interim_threshold = self.rule.get_interim_costs(costs).threshold
            result = result.model_copy(update={"decision": "inconclusive", "threshold": interim_threshold})
        return result, False

    def is_negative(self, result: VerificationResult) -> bool:
        return result.decision == "reject"


@dataclass(frozen=True)
class LanguageIdTask(StreamTask[LanguageResult]):
    query: LanguageQuery
    waits_for_prompt: bool = False  # if set, an interim result that a prompt could give is `unsure`
    rule: LanguageStoppingRule = field(default_factory=LanguageStoppingRule)

    @property
    def extractor(self) -> Extractor:
        return self.query.system.extractor

    def compute_final_result(self, voiceprint: Voiceprint) -> LanguageResult:
        return self.query.identify_language(voiceprint)

    def compute_interim_result(self, voiceprint: Voiceprint) -> tuple[LanguageResult, bool]:
        recent = {name: rows[-MAX_INTERIM_WINDOWS:] for name, rows in voiceprint.stats.frame_features.items()}
        result = self.compute_final_result(replace(voiceprint, stats=replace(voiceprint.stats, frame_features=recent)))
        router = self.query.router
        if self.waits_for_prompt and may_be_prompt(result, router, voiceprint.seconds) and not result.reason:
            result = result.model_copy(update={"language": None, "route": router.fallback, "reason": "unsure"})
        return result, self.rule.should_stop(result, voiceprint.seconds)

    def is_negative(self, result: LanguageResult) -> bool:
        return result.reason == "none_of_the_candidates"
