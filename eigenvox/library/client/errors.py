"""Converts the error responses of the service to exceptions."""

from collections.abc import Mapping

from pydantic import BaseModel, ValidationError

from eigenvox.app.errors import (
    ConflictError,
    ForbiddenError,
    InvalidRequestError,
    NotFoundError,
    PreconditionFailedError,
    ServiceError,
    UnauthorizedError,
    UnavailableError,
)

ERROR_TYPES_BY_STATUS: dict[int, type[ServiceError]] = {
    401: UnauthorizedError,
    403: ForbiddenError,
    404: NotFoundError,
    409: ConflictError,
    412: PreconditionFailedError,
    **dict.fromkeys((400, 405, 408, 413, 415, 422), InvalidRequestError),
    **dict.fromkeys((429, 502, 503, 504), UnavailableError),
}
MAX_QUOTED_CHARACTERS = 200


class ConnectionFailedError(UnavailableError):
    """The service cannot be reached, or the connection broke or timed out. A request may still have been applied."""

    code = "connection_failed"


class _ProblemBody(BaseModel):
    code: str
    detail: str
    request_id: str | None = None


def create_error(error_type: type[ServiceError], code: str, detail: str, request_id: str | None) -> ServiceError:
    """Return an `error_type` with any `code`, because a newer service can send one that this release does not list."""
    error = error_type(detail)
    error.code, error.request_id = code, request_id
    return error


def parse_error_response(status: int, headers: Mapping[str, str], body: bytes) -> ServiceError:
    """Return the exception for an HTTP response. A `body` that is not a problem document gets `unexpected_response`."""
    try:
        problem = _ProblemBody.model_validate_json(body)
    except ValidationError:
        excerpt = headers.get("location") or body.decode(errors="replace")[:MAX_QUOTED_CHARACTERS]
        detail = f"HTTP {status} is not a response of this eigenvox release: {excerpt!r}. Check url and any proxy."
        problem = _ProblemBody(code="unexpected_response", detail=detail)
    error = create_error(ERROR_TYPES_BY_STATUS.get(status, ServiceError), **problem.model_dump())
    retry_after = headers.get("retry-after", "")
    error.status, error.retry_after_seconds = status, float(retry_after) if retry_after.isdecimal() else None
    return error
