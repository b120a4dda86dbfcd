"""The result that a stream sends and `GET /v1/calls/{call_id}` returns."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from eigenvox.app.errors import ErrorCodeField
from eigenvox.engine.language.results import LanguageResult
from eigenvox.engine.speaker.results import VerificationResult, WatchlistResult, create_watchlist_field

type EndReason = Literal["decided", "stopped", "disconnected", "time_limit", "idle", "shutdown", "error"]


class CallError(BaseModel):
    code: ErrorCodeField
    detail: str


class CallResult(BaseModel):
    final: bool = False
    speaker: VerificationResult | None = None
    language: LanguageResult | None = None
    watchlist: WatchlistResult | None = create_watchlist_field()
    call_id: str
    stream_id: str = Field(description="Unique to each stream. It is the `request_id` in the log and the audit trail.")
    speaker_id: str | None = Field(None, description="The speaker that `speaker` verifies the call against.")
    started_at: datetime
    audio_seconds: float = Field(0, description="Duration of the audio that this result covers.")
    speech_seconds: float = 0
    ended: EndReason | None = Field(None, description="Why the result is final.")
    error: CallError | None = None

    def with_error(self, code: str, detail: str) -> CallResult:
        """Return a final copy with the error `code` and `detail`, and without the tasks' results."""
        detail = detail.encode(errors="replace").decode()  # quoted client input can contain lone surrogates
        error = CallError(code=code, detail=detail)
        return self.model_copy(
            update={
                "final": True,
                "ended": "error",
                "error": error,
                "speaker": None,
                "language": None,
                "watchlist": None,
            }
        )
