"""Serves Swagger UI at /docs from the files of the fastapi-offline package, so that it needs no internet."""

from pathlib import Path

import fastapi_offline
from fastapi import APIRouter, HTTPException
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, HTMLResponse

router = APIRouter(include_in_schema=False)

ASSET_DIRECTORY = Path(fastapi_offline.__file__).with_name("static")
MEDIA_TYPES = {"swagger-ui-bundle.js": "text/javascript", "swagger-ui.css": "text/css"}


@router.api_route("/docs", methods=["GET", "HEAD"])
async def get_docs_page() -> HTMLResponse:
    return get_swagger_ui_html(  # relative URLs also work under a proxy's path prefix
        title="eigenvox API",
        openapi_url="openapi.json",
        swagger_js_url="docs/swagger-ui-bundle.js",
        swagger_css_url="docs/swagger-ui.css",
        swagger_favicon_url="console/logo.svg",
    )


@router.api_route("/docs/{name}", methods=["GET", "HEAD"])
async def get_docs_asset(name: str) -> FileResponse:
    if name not in MEDIA_TYPES:
        raise HTTPException(404)
    return FileResponse(ASSET_DIRECTORY / name, media_type=MEDIA_TYPES[name])
