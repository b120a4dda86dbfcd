"""Results of the speaker management operations, which the REST API returns unchanged."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from eigenvox.engine.audio_quality import AudioQuality
from eigenvox.engine.speaker.results import WatchlistResult, create_watchlist_field

MIN_ENROLLED_SECONDS = 5.0

type EnrollmentStatus = Literal["enrolling", "enrolled", "needs_reenrolling"]


class EnrollmentProgress(BaseModel):
    status: EnrollmentStatus
    speech_seconds: float = Field(description="The total over the enrollments that `bundle` can use.")
    speech_seconds_needed: float = Field(description="The additional speech needed for the status `enrolled`.")
    bundle: str | None = Field(None, description="The fingerprint of the bundle that scores them, once `enrolled`.")


class EnrollmentOutcome(EnrollmentProgress):
    enrollment_id: str
    created: bool = Field(description="True if this request created the id; false if it added to an existing one.")
    duplicate: bool = Field(description="This audio was enrolled before, and counts once.")
    quality: AudioQuality


class EnrollmentResult(EnrollmentOutcome):
    speaker_id: str
    watchlist: WatchlistResult | None = create_watchlist_field()


class Enrollment(BaseModel):
    enrollment_id: str
    created_at: datetime
    consent_reference: str | None
    speech_seconds: float | None = Field(description="Null if the recording has no voiceprint for a loaded bundle.")


class Speaker(EnrollmentProgress):
    speaker_id: str
    created_at: datetime
    last_used_at: datetime
    groups: list[str]
    enrollments: list[Enrollment]


class SpeakerPage(BaseModel):
    speakers: list[Speaker]
    next: str | None = Field(description="Send it as `after` for the next page; null on the last page.")


class OptOut(BaseModel):
    speaker_id: str
    created_at: datetime


class OptOutPage(BaseModel):
    opt_outs: list[OptOut]
    next: str | None = Field(description="Send it as `after` for the next page; null on the last page.")


def find_first_enrolled[Key](keys: Sequence[Key], speech_seconds: Mapping[Key, float]) -> Key | None:
    """Return the first of `keys`, which are extractors or bundles, for which a speaker has enough `speech_seconds`."""
    return next((key for key in keys if speech_seconds.get(key, 0) >= MIN_ENROLLED_SECONDS), None)


def compute_enrollment_progress(
    bundle_by_extractor: Mapping[str, str], speech_seconds: Sequence[Mapping[str, float]]
) -> EnrollmentProgress:
    """`bundle_by_extractor` has the loaded bundles' fingerprints, best first. `speech_seconds` is per enrollment."""
    totals = {name: sum(seconds.get(name, 0) for seconds in speech_seconds) for name in bundle_by_extractor}
    extractor = find_first_enrolled(list(totals), totals)
    total_seconds = totals[extractor or next(iter(totals))]  # further speech goes to the first
    status: EnrollmentStatus = "enrolled" if extractor else "enrolling"
    return EnrollmentProgress(
        status="needs_reenrolling" if speech_seconds and not any(totals.values()) else status,
        speech_seconds=round(total_seconds, 2),
        speech_seconds_needed=math.ceil(round(100 * max(MIN_ENROLLED_SECONDS - total_seconds, 0), 4)) / 100,
        bundle=bundle_by_extractor[extractor] if extractor else None,
    )
