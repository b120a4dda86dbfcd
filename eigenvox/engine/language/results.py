"""The result of language identification, shared by the REST API, streams, the command line and the Python API."""

from collections.abc import Sequence
from typing import Self

from pydantic import BaseModel, Field

from eigenvox.engine.audio_quality import AudioQuality
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.language.decision import FallbackReason, LanguageDecision
from eigenvox.engine.language.extractor import get_processed_seconds


class LanguageCandidate(BaseModel):
    language: str
    llr: float = Field(description="Log-likelihood ratio against the other candidates, independent of the priors.")
    probability: float = Field(description="Posterior probability among the candidates.")


class LanguageResultSegment(BaseModel):
    language: str
    probability: float
    speech_seconds: float


class LanguageResult(BaseModel):
    language: str | None = Field(description="The identified language. Null if no candidate is probable enough.")
    route: str | None = Field(description="The router's destination, or its fallback if `reason` is set.")
    reason: FallbackReason | None
    languages: list[LanguageCandidate] = Field(description="All candidates, most probable first.")
    route_probability: float | None = Field(description="Summed posterior of the most probable destination.")
    other_probability: float | None = Field(description="Probability that the language is not a candidate.")
    mixed: bool = Field(description="Whether different windows are confidently assigned different languages.")
    stretches: list[LanguageResultSegment] = Field(
        description="Segments in time order: runs of windows with the same most probable candidate."
    )
    unavailable: list[str] = Field(description="Skipped candidates: deleted, or enrolled with another extractor.")
    speech_seconds: float
    heard_seconds: float = Field(
        description="Seconds of speech processed: at most about 120, subsampled evenly from a longer recording."
    )
    quality: AudioQuality
    bundle: str = Field(description="Fingerprint of the bundle that computed the scores.")

    @classmethod
    def from_decision(
        cls,
        decision: LanguageDecision,
        voiceprint: Voiceprint,
        bundle_fingerprint: str,
        unavailable: Sequence[str] = (),
    ) -> Self:
        """Combine `decision` with the quality of `voiceprint`. `unavailable` lists the candidates not scored."""
        quality = AudioQuality.from_quality(voiceprint.quality)
        other_fields = {
            "stretches": decision.segments,
            "unavailable": unavailable,
            "speech_seconds": quality.speech_seconds,
            "heard_seconds": round(get_processed_seconds(voiceprint.stats), 2),
            "quality": quality,
            "bundle": bundle_fingerprint,
        }
        return cls.model_validate(vars(decision) | other_fields, from_attributes=True)
