"""Serves the console's static files without authentication. The page prompts for an API key and uses the REST API."""

from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse

from eigenvox import demo

router = APIRouter(include_in_schema=False)

STATIC_DIRECTORY = Path(__file__).with_name("static")
# Explicit types: the Windows registry can map .js to text/plain, which browsers refuse to execute.
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".wav": "audio/wav"}
CONTENT_SECURITY_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "media-src 'self' blob:",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # the browser rejects every string-to-HTML conversion
    "trusted-types 'none'",
)
RESPONSE_HEADERS = {
    "Content-Security-Policy": "; ".join(CONTENT_SECURITY_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",  # revalidate, so that an upgrade cannot mix old and new modules
}
STATIC_FILES = {
    prefix + file.relative_to(directory).as_posix(): file
    for prefix, directory in (("", STATIC_DIRECTORY), ("demo/", Path(demo.__file__).parent))
    for file in directory.rglob("*")
    if file.suffix in MEDIA_TYPES
}


@router.api_route("/", methods=["GET", "HEAD"])
async def get_console_page() -> FileResponse:
    return FileResponse(STATIC_DIRECTORY / "index.html", headers=RESPONSE_HEADERS, media_type="text/html")


@router.api_route("/console/{name:path}", methods=["GET", "HEAD"])
async def get_console_file(name: str) -> FileResponse:
    if name not in STATIC_FILES:
        raise HTTPException(404)
    return FileResponse(STATIC_FILES[name], headers=RESPONSE_HEADERS, media_type=MEDIA_TYPES[STATIC_FILES[name].suffix])
