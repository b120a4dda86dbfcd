"""Adds to the generated OpenAPI document what the middleware and the exception handlers do for every endpoint."""

from http import HTTPStatus
from typing import Any

from eigenvox.app.api.middleware import AUTHENTICATED_PREFIX
from eigenvox.app.api.problems import MEDIA_TYPE, Problem
from eigenvox.app.api.schema_names import REF_PREFIX

# By status: the code of the example, and the description.
COMMON_ERRORS = {
    413: ("body_too_large", "The body or the audio exceeds a limit."),
    503: ("overloaded", "The service is overloaded, or the database is unavailable. See Retry-After."),
}
API_ERRORS = {
    401: ("unauthorized", "The key is missing or unknown."),
    403: ("forbidden", "The key lacks the required scope."),
    404: ("not_found", "The resource does not exist."),
    409: ("conflict", "The request conflicts with stored data."),
    422: ("invalid_request", "A parameter or the audio is invalid."),
}
PRECONDITION_ERRORS = {
    412: ("precondition_failed", "The resource has been created, changed or deleted since it was read.")
}
BODY_ERRORS = {408: ("upload_stalled", "The upload timed out."), 415: ("not_audio", "The body is not audio.")}


def add_security_and_errors(document: dict[str, Any]) -> None:
    """Add the Bearer scheme and the problem responses to the OpenAPI `document`, in place."""
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    schemas = document["components"]["schemas"]
    schemas["Problem"] = Problem.model_json_schema(ref_template=REF_PREFIX + "{model}")
    schemas |= schemas["Problem"].pop("$defs")
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    for path, path_item in document["paths"].items():
        for operation in path_item.values():
            errors = COMMON_ERRORS | (BODY_ERRORS if "requestBody" in operation else {})
            if path.startswith(AUTHENTICATED_PREFIX):
                operation["security"] = [{"key": []}]
            if path.startswith(AUTHENTICATED_PREFIX) or "422" in operation["responses"]:
                errors |= API_ERRORS
            if any(parameter["name"] == "If-Match" for parameter in operation.get("parameters", ())):
                errors |= PRECONDITION_ERRORS
            for status, (code, description) in sorted(errors.items()):
                operation["responses"][str(status)] = _build_error_response(status, code, description)


def _build_error_response(status: int, code: str, description: str) -> dict[str, Any]:
    example = Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        code=code,
        detail=description,
        request_id="f84a286f5801bba0",
    )
    media_type = {"schema": {"$ref": f"{REF_PREFIX}Problem"}, "example": example.model_dump()}
    return {"description": description, "content": {MEDIA_TYPE: media_type}}
