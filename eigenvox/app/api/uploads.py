"""Receives uploaded files: the raw request body, or multipart fields."""

import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO, cast

from fastapi import Request
from starlette.datastructures import UploadFile

from eigenvox.app.errors import InvalidRequestError

MAX_IN_MEMORY_BYTES = 1024**2  # a larger body goes to an unnamed temporary file, deleted when the request ends
MULTIPART = "multipart/form-data"
OCTET_STREAM = "application/octet-stream"
# OpenAPI 3.1 gives raw binary data no `type`. With `type: string`, generated TypeScript clients reject a Blob.
BINARY_SCHEMA = {"format": "binary", "contentMediaType": OCTET_STREAM}


@dataclass(frozen=True)
class Upload:
    file: BinaryIO
    filename: str = ""


def build_request_body_schema(*fields: str, required: bool = True) -> dict[str, Any]:
    """Return the `openapi_extra` of an endpoint that receives the files `fields` with `receive_uploads`."""
    form_schema = {"type": "object", "properties": dict.fromkeys(fields, BINARY_SCHEMA), "required": fields}
    content = {MULTIPART: {"schema": form_schema}}
    if len(fields) == 1:
        content[OCTET_STREAM] = {"schema": dict(BINARY_SCHEMA)}
    return {"requestBody": {"required": required, "content": content}}


@asynccontextmanager
async def receive_uploads(request: Request, fields: Sequence[str]) -> AsyncIterator[list[Upload]]:
    """Read the body of `request`, and yield one open file for each of `fields`. A single file may be the raw body."""
    if request.headers.get("content-type", "").lower().startswith(MULTIPART):
        async with request.form(max_files=len(fields) + 4, max_fields=16) as form:
            for name, part in form.multi_items():
                if isinstance(part, str) and name not in fields:  # ignoring `channel` or a cost would change the result
                    raise InvalidRequestError(
                        f"The form takes only {' and '.join(fields)}. Put `{name[:64]}` in the query string."
                    )
            yield [_get_single_file(form.getlist(field), field) for field in fields]
            return
    if len(fields) > 1:
        raise InvalidRequestError(f"Send {MULTIPART} with the files {' and '.join(fields)}.", "missing_audio")
    with tempfile.SpooledTemporaryFile(MAX_IN_MEMORY_BYTES) as file:
        async for chunk in request.stream():
            file.write(chunk)
        file.flush()  # a decoder would report a write error as damaged audio
        yield [Upload(cast(BinaryIO, file))]


def _get_single_file(parts: Sequence[UploadFile | str], field: str) -> Upload:
    if len(parts) != 1 or not isinstance(parts[0], UploadFile):
        raise InvalidRequestError(
            f"The form needs one file in the field `{field}`. With curl: -F {field}=@call.wav", "missing_audio"
        )
    return Upload(parts[0].file, parts[0].filename or "")
