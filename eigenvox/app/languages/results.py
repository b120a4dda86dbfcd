"""Results of listing and enrolling languages and routers. They are also the REST response bodies."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from eigenvox.engine.audio_quality import AudioQuality
from eigenvox.engine.language.routing import NamedRouter

REQUIRED_SPEECH_SECONDS = 120.0  # for the status `enrolled`


class Language(BaseModel):
    language: str
    status: Literal["built_in", "enrolling", "enrolled", "needs_reenrolling"] = Field(
        description="An `enrolling` language is already a candidate, but its scores are less confident."
    )
    measured: bool = Field(False, description="Whether the language was in the bundle's calibration data.")
    speech_seconds: float | None = Field(None, description="Seconds of enrolled speech that this bundle can use.")
    speech_seconds_needed: float | None = Field(None, description="Seconds of speech still needed for `enrolled`.")

    @classmethod
    def from_enrolled_seconds(cls, code: str, speech_seconds: float) -> Language:
        """Describe the enrolled language `code`, which has `speech_seconds` of usable speech."""
        seconds_needed = round(max(REQUIRED_SPEECH_SECONDS - speech_seconds, 0), 2)
        return Language(
            language=code,
            status="needs_reenrolling" if not speech_seconds else "enrolling" if seconds_needed else "enrolled",
            speech_seconds=round(speech_seconds, 2),
            speech_seconds_needed=seconds_needed,
        )


class LanguageList(BaseModel):
    languages: list[Language]
    bundle: str


class LanguageEnrollmentResult(Language):
    enrollment_id: str
    duplicate: bool = Field(description="Whether this audio was already enrolled. It counts once.")
    quality: AudioQuality


class LanguageEnrollment(BaseModel):
    enrollment_id: str
    created_at: datetime
    speech_seconds: float | None = Field(description="Null if this bundle's extractor has no voiceprint of the audio.")


class RouterList(BaseModel):
    routers: list[NamedRouter]
