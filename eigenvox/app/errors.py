"""The service's exceptions, one class for each HTTP status, and the stable error codes."""

from typing import Annotated, Literal

from pydantic import Field, PlainValidator

from eigenvox.engine.errors import EigenvoxError

# Published as an enum in the OpenAPI document. It includes the engine's codes, which the service passes on.
type ErrorCode = Literal[
    # Requests
    "body_too_large",
    "invalid_request",
    "method_not_allowed",
    "missing_audio",
    "not_found",
    "precondition_failed",
    "upload_stalled",
    # Authentication
    "bad_signature",
    "forbidden",
    "key_in_url",
    "twilio_disabled",
    "unauthorized",
    # Audio
    "audio_too_high_rate",
    "audio_too_large",
    "audio_too_long",
    "audio_too_many_channels",
    "bad_audio",
    "bad_encoding",
    "bad_sample_rate",
    "channel_needed",
    "damaged_audio",
    "empty_audio",
    "multiple_speakers",
    "no_such_channel",
    "no_such_speaker_index",
    "not_audio",
    "not_enough_speech",
    "sample_rate_needed",
    "unreadable_file",
    # Speakers
    "conflict",
    "consent_required",
    "enrollment_not_found",
    "group_not_found",
    "opt_out_not_found",
    "opted_out",
    "sample_rate_mismatch",
    "speaker_not_found",
    "too_many_enrollments",
    "voice_mismatch",
    # Watchlists
    "member_not_found",
    "watchlist_match",
    "watchlist_not_found",
    # Languages
    "built_in_language",
    "languages_disabled",
    "unknown_enrollment",
    "unknown_language",
    "unknown_router",
    # Streams and calls
    "call_busy",
    "call_deleted",
    "call_failed",
    "call_lost",
    "call_not_found",
    "call_without_voiceprint",
    "cannot_stream",
    "idle",
    "malformed_frame",
    "mixed_parties",
    "no_audio",
    # Webhooks
    "webhook_not_found",
    # Availability
    "database_unavailable",
    "gallery_loading",
    "internal_error",
    "overloaded",
    "shutting_down",
    "storage_unavailable",
    "unavailable",
    "weights_unavailable",
    # Configuration and training
    "bad_bundle",
    "bad_data",
    "bad_recipe",
    "bad_setup",
    "error",
]

# A model field that accepts any string: during a rolling upgrade, a newer replica can store a code that is not listed.
ErrorCodeField = Annotated[
    ErrorCode,
    PlainValidator(str, json_schema_input_type=ErrorCode),
    Field(description="A stable code to branch on. New releases can add codes."),
]


class ServiceError(EigenvoxError):
    """An error with a message in `detail`. `code` overrides the default code of the class."""

    # The client sets these from the response.
    status: int | None = None
    request_id: str | None = None
    retry_after_seconds: float | None = None

    def __init__(self, detail: str, code: ErrorCode | None = None) -> None:
        super().__init__(detail, code)


class InvalidRequestError(ServiceError):
    code = "invalid_request"


class UnauthorizedError(ServiceError):
    code = "unauthorized"


class ForbiddenError(ServiceError):
    code = "forbidden"


class NotFoundError(ServiceError):
    code = "not_found"


class ConflictError(ServiceError):
    code = "conflict"


class PreconditionFailedError(ServiceError):
    """`If-Match` or `If-None-Match` does not hold, so nothing was changed."""

    code = "precondition_failed"


class UnavailableError(ServiceError):
    """A temporary failure: the same request can succeed later."""

    code = "unavailable"


class SetupError(ServiceError):
    """An invalid setting or database, which the operator must fix."""

    code = "bad_setup"
