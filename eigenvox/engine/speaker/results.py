"""Results of verification and identification, shared by the REST API and the Python API."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from eigenvox.engine.audio_quality import AudioQuality
from eigenvox.engine.quality import Quality
from eigenvox.engine.speaker.decision import Costs, Decision

type UnscoredReason = Literal["not_enough_speech", "still_enrolling", "needs_reenrolling"]
type VerificationReason = Literal["not_enough_speech", "still_enrolling", "needs_reenrolling", "replay_detected"]
type UnidentifiedReason = Literal[
    "not_enough_speech", "empty_gallery", "needs_reenrolling", "no_match", "unsure", "ambiguous", "replay_detected"
]


class WatchlistResult(BaseModel):
    model_config = ConfigDict(json_schema_serialization_defaults_required=True)

    name: str
    risk: Literal["high", "low", "unknown"] = Field(
        description="`high` if `llr` reaches `threshold`. `unknown` with too little speech, or no member to score."
    )
    member_id: str | None = Field(
        default=None, description="The best-matching member if `risk` is `high`, and otherwise null."
    )
    llr: float | None = Field(default=None, description="The LLR of the best-matching member.")
    threshold: float | None = Field(
        default=None, description="The LLR that gives the list's `false_alarm_rate` on this site."
    )
    probability: float | None = Field(
        default=None, description="The posterior of that member, if the caller is on the list with a prior of 0.5."
    )
    scored_count: int = Field(default=0, description="The members who were searched.")
    unscored_count: int = Field(description="The members who are still enrolling, or need re-enrolling.")
    bundle: str | None = Field(
        default=None, description="The fingerprint of the bundle that scored the best-matching member."
    )


def create_watchlist_field() -> Any:
    return Field(None, exclude_if=lambda result: result is None, description="Present if the request names one.")


class VerificationResult(BaseModel):
    model_config = ConfigDict(json_schema_serialization_defaults_required=True)

    decision: Decision
    llr: float | None = Field(
        description="The calibrated natural-log likelihood ratio; null with any `reason` but `replay_detected`."
    )
    margin: float = Field(
        default=0.0,  # call results stored by release 0.1.0 have none
        description="How far this site's impostors score above what the bundle expects. `llr` does not include it.",
    )
    threshold: float = Field(description="The Bayes threshold for the prior and the costs, plus `margin`.")
    probability: float | None = Field(description="The posterior that this is the speaker, from `llr - margin`.")
    speech_seconds: float
    reason: VerificationReason | None
    quality: AudioQuality
    bundle: str = Field(description="The fingerprint of the bundle that scored the trial.")
    watchlist: WatchlistResult | None = create_watchlist_field()

    @classmethod
    def from_score(cls, llr_or_reason: float | UnscoredReason, quality: Quality, costs: Costs, bundle: str) -> Self:
        """Decide on an LLR with `costs`, or report why there is none. `bundle` is the bundle's fingerprint."""
        llr, reason = (None, llr_or_reason) if isinstance(llr_or_reason, str) else (llr_or_reason, None)
        audio_quality = AudioQuality.from_quality(quality)
        return cls(
            decision="inconclusive" if llr is None else costs.decide(llr),
            llr=llr,
            margin=costs.margin,
            threshold=costs.threshold,
            probability=None if llr is None else costs.compute_posterior(llr),
            speech_seconds=audio_quality.speech_seconds,
            reason=reason,
            quality=audio_quality,
            bundle=bundle,
        )


class Candidate(BaseModel):
    speaker_id: str
    llr: float = Field(description="The same value that verify returns.")
    margin: float = Field(description="The same value that verify returns. `llr` does not include it.")
    probability: float = Field(
        description="The posterior among the gallery's speakers and an unknown speaker, from `llr - margin`."
    )
    bundle: str = Field(description="The fingerprint of the bundle that scored this speaker.")


class IdentificationResult(BaseModel):
    speaker_id: str | None = Field(description="Null unless one candidate's posterior is high enough for the costs.")
    candidates: list[Candidate] = Field(description="In descending order of `probability`.")
    gallery_size: int
    unscored_count: int = Field(description="The speakers not searched: still enrolling, or needing re-enrolling.")
    speech_seconds: float
    reason: UnidentifiedReason | None
    quality: AudioQuality
    bundle: str = Field(description="The fingerprint of the active bundle. Each candidate has its own.")
    watchlist: WatchlistResult | None = create_watchlist_field()
