"""Conversion of exceptions to RFC 9457 problem details."""

from collections.abc import Mapping
from http import HTTPStatus
from operator import not_
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from eigenvox.app import logs
from eigenvox.app.errors import (
    ConflictError,
    ErrorCode,
    ErrorCodeField,
    ForbiddenError,
    NotFoundError,
    UnauthorizedError,
    UnavailableError,
)
from eigenvox.app.identifiers import IDENTIFIER_PATTERN, IDENTIFIER_RULE
from eigenvox.engine.errors import ChannelNeededError, EigenvoxError, WeightsUnavailableError
from eigenvox.engine.speaker.diarization_results import DiarizedSpeaker, MultipleSpeakersError, SpeakerTurn

MEDIA_TYPE = "application/problem+json"

STATUS_BY_CODE = {
    "upload_stalled": 408,
    "precondition_failed": 412,
    "body_too_large": 413,
    "audio_too_large": 413,
    "audio_too_long": 413,
    "audio_too_many_channels": 413,
    "audio_too_high_rate": 413,
    "not_audio": 415,
}
STATUS_BY_ERROR_TYPE = {
    UnauthorizedError: 401,
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    UnavailableError: 503,
    WeightsUnavailableError: 503,
}
HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}
ROUTING_ERRORS: dict[int, tuple[ErrorCode, str]] = {
    404: ("not_found", "There is no such path. /docs lists all paths."),
    405: ("method_not_allowed", "This path does not support that method. /docs lists its methods."),
}
MAX_VALIDATION_ERRORS = 5


class FieldError(BaseModel):
    field: str = Field(description="The parameter's name, or the dotted path of a value in the body.")
    message: str


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    code: ErrorCodeField
    detail: str = Field(description="The cause and how to fix it. The text can change between releases.")
    request_id: str | None
    errors: list[FieldError] = Field([], exclude_if=not_, description="With a schema violation only.")
    channels: list[int] = Field([], exclude_if=not_, description="With `channel_needed` only: those with speech.")
    speakers: list[DiarizedSpeaker] = Field([], exclude_if=not_, description="With `multiple_speakers` only.")
    turns: list[SpeakerTurn] = Field([], exclude_if=not_, description="With `multiple_speakers` only.")


def build_problem_response(
    status: int, code: str, detail: str, headers: Mapping[str, str] | None = None, **extensions: Any
) -> Response:
    """Return an `application/problem+json` response with the HTTP `status` and the error `code`."""
    body = Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        code=code,
        detail=_replace_surrogates(detail),
        request_id=logs.request_id.get(),
        **extensions,
    )
    headers = {**HEADERS_BY_STATUS.get(status, {}), **(headers or {})}
    return Response(body.model_dump_json(), status, headers, MEDIA_TYPE)


def build_error_response(error: EigenvoxError) -> Response:
    """Return the problem response for `error`. The status depends on its code, then on its type; the default is 422."""
    statuses = (status for error_type, status in STATUS_BY_ERROR_TYPE.items() if isinstance(error, error_type))
    extensions = dict(error.diarization) if isinstance(error, MultipleSpeakersError) else {}
    if isinstance(error, ChannelNeededError):
        extensions["channels"] = error.channels
    return build_problem_response(
        STATUS_BY_CODE.get(error.code, next(statuses, 422)), error.code, str(error), **extensions
    )


def add_exception_handlers(app: FastAPI) -> None:
    """Replace FastAPI's own error responses. `ErrorResponseMiddleware` handles all other exceptions."""
    app.exception_handler(RequestValidationError)(_handle_validation_error)
    app.exception_handler(HTTPException)(_handle_http_exception)


async def _handle_validation_error(_: Request, error: RequestValidationError) -> Response:
    errors = []
    for field_error in error.errors()[:MAX_VALIDATION_ERRORS]:
        is_identifier = field_error.get("ctx", {}).get("pattern") == IDENTIFIER_PATTERN
        location = ".".join(map(str, field_error["loc"][1:] or field_error["loc"]))[:200]
        message = f"Use {IDENTIFIER_RULE}" if is_identifier else field_error["msg"]
        errors.append(FieldError(field=_replace_surrogates(location), message=_replace_surrogates(message)))
    detail = "; ".join(f"{invalid.field}: {invalid.message}" for invalid in errors)
    if isinstance(error.body, bytes):  # FastAPI parses a body only if it is declared as JSON
        detail = "Send the body as JSON, with the header Content-Type: application/json."
    return build_problem_response(422, "invalid_request", detail, errors=errors)


def _replace_surrogates(text: str) -> str:
    """Quoted client input can contain lone surrogates, which UTF-8 cannot encode."""
    return text.encode(errors="replace").decode()


async def _handle_http_exception(_: Request, error: HTTPException) -> Response:
    if isinstance(error.__cause__, EigenvoxError):  # FastAPI wraps any exception raised while it reads a body
        return build_error_response(error.__cause__)
    if error.status_code == 400:
        return build_problem_response(422, "invalid_request", f"The body cannot be parsed: {error.detail}")
    code, detail = ROUTING_ERRORS.get(error.status_code, ("invalid_request", error.detail))
    return build_problem_response(error.status_code, code, detail, error.headers)
