"""The ASGI application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import Depends, FastAPI
from starlette.middleware import Middleware

from eigenvox import __version__
from eigenvox.app.api import (
    audit,
    calls,
    diarization,
    docs_page,
    groups,
    health,
    languages,
    middleware,
    models,
    privacy,
    scoring,
    speakers,
    streams,
    watchlists,
    webhooks,
)
from eigenvox.app.api.openapi import add_security_and_errors
from eigenvox.app.api.parameters import validate_query_parameter_names
from eigenvox.app.api.problems import add_exception_handlers
from eigenvox.app.api.schema_names import apply_published_names
from eigenvox.app.api.upload_limiter import UploadLimiter
from eigenvox.app.console import page, playback, session, sign_in
from eigenvox.app.service import Service

# Routers have no prefix: each route gives its full path. `AuthMiddleware` requires a key for every path under /v1.
ROUTERS = [
    scoring.router,
    diarization.router,
    speakers.router,
    groups.router,
    privacy.router,
    watchlists.router,
    languages.router,
    calls.router,
    streams.router,
    models.router,
    audit.router,
    webhooks.router,
    health.router,
    docs_page.router,
    page.router,
    sign_in.router,
    session.router,
    playback.router,
]


class Application(FastAPI):
    """The API of `service`. It starts the service with the server, and closes it after the last request."""

    def __init__(self, service: Service) -> None:
        super().__init__(
            title="eigenvox",
            version=__version__,
            summary="Speaker and language recognition for telephone audio, with calibrated scores.",
            lifespan=_run_service,
            dependencies=[Depends(validate_query_parameter_names)],
            middleware=[  # outermost first
                Middleware(middleware.RequestIdMiddleware),
                Middleware(middleware.AccessLogMiddleware),
                Middleware(middleware.MetricsMiddleware),
                Middleware(middleware.ErrorResponseMiddleware),
                Middleware(middleware.AuditCommitMiddleware),
                Middleware(middleware.AuthMiddleware, service.authenticator),
                Middleware(middleware.BodyLimitMiddleware, service.settings.audio_limits.max_bytes),
                Middleware(middleware.BodyTimeoutMiddleware),
            ],
            docs_url=None,
            redoc_url=None,
            redirect_slashes=False,
            generate_unique_id_function=lambda route: route.name,  # for a route without an explicit `operation_id`
        )
        self.state.service = service
        self.state.upload_limiter = UploadLimiter("upload", 2 * service.settings.queue)
        self.state.large_upload_limiter = UploadLimiter("large upload", service.settings.long_queue)
        add_exception_handlers(self)
        for router in ROUTERS:
            self.include_router(router)

    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:
            document = super().openapi()  # FastAPI caches it in `openapi_schema`
            apply_published_names(document)
            add_security_and_errors(document)
        return super().openapi()


@asynccontextmanager
async def _run_service(app: FastAPI) -> AsyncIterator[None]:
    app.state.service.start()
    yield
    await asyncio.to_thread(app.state.service.close)
