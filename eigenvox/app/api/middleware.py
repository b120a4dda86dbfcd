"""Pure ASGI middleware for HTTP requests, one class for each concern. `application` sets their order."""

import asyncio
import logging
import os
import secrets
import time
from abc import ABC, abstractmethod
from http import HTTPMethod

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from eigenvox.app import logs, metrics
from eigenvox.app.api.credentials import parse_bearer_token
from eigenvox.app.api.problems import build_error_response, build_problem_response
from eigenvox.app.authentication import ApiKeyAuthenticator
from eigenvox.app.errors import InvalidRequestError
from eigenvox.app.identifiers import is_identifier
from eigenvox.app.store.group_commit import defer_commits, wait_for_commits
from eigenvox.engine.errors import EigenvoxError

log = logging.getLogger(__name__)

AUTHENTICATED_PREFIX = "/v1"
DEFAULT_MAX_BODY_BYTES = 1024**2
BODY_READ_TIMEOUT_SECONDS = 30
POLLED_ROUTES = ("/healthz", "/readyz", "/metrics")
CLIENT_CLOSED_REQUEST = 499  # nginx's status for a request that ended without a response


class HttpMiddleware(ABC):
    """Handles HTTP requests, and passes WebSocket and lifespan scopes through unchanged."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        handler = self.handle_request if scope["type"] == "http" else self.app
        await handler(scope, receive, send)

    @abstractmethod
    async def handle_request(self, scope: Scope, receive: Receive, send: Send) -> None: ...


class RequestIdMiddleware(HttpMiddleware):
    """Puts the client's X-Request-ID, or a random one, in the log context and in the response headers."""

    async def handle_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        request_id = Headers(scope=scope).get("x-request-id", "")
        if not is_identifier(request_id):
            request_id = secrets.token_hex(8)
        logs.request_id.set(request_id)

        async def send_with_request_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", request_id.encode())]
            await send(message)

        await self.app(scope, receive, send_with_request_id)


class _ObserverMiddleware(HttpMiddleware):
    """Records each finished request by its route template, because an id in a path is often a telephone number."""

    async def handle_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        started_at, status = time.perf_counter(), CLIENT_CLOSED_REQUEST

        async def send_and_save_status(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
            await send(message)

        await self.app(scope, receive, send_and_save_status)
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "OTHER"
        route = getattr(scope.get("route"), "path", "unmatched")
        self.record_request(scope, method, route, status, time.perf_counter() - started_at)

    @abstractmethod
    def record_request(self, scope: Scope, method: str, route: str, status: int, seconds: float) -> None: ...


class AccessLogMiddleware(_ObserverMiddleware):
    """Logs one record for each request. Successful health checks and scrapes are logged at DEBUG."""

    def record_request(self, scope: Scope, method: str, route: str, status: int, seconds: float) -> None:
        key = scope.get("state", {}).get("key")
        fields = {"method": method, "route": route, "status": status, "ms": round(1000 * seconds, 1)}
        level = logging.DEBUG if route in POLLED_ROUTES and status == 200 else logging.INFO
        log.log(level, "request", extra=fields | {"key_name": key.name if key else None})


class MetricsMiddleware(_ObserverMiddleware):
    """Counts requests and their latency for Prometheus."""

    def record_request(self, scope: Scope, method: str, route: str, status: int, seconds: float) -> None:
        metrics.REQUESTS.labels(method, route, status).inc()
        metrics.LATENCY.labels(route).observe(seconds)


class ErrorResponseMiddleware(HttpMiddleware):
    """Converts an exception from an endpoint or from inner middleware to a problem response."""

    async def handle_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        response_started = False

        async def send_and_track_start(message: Message) -> None:
            nonlocal response_started
            response_started = True
            await send(message)

        try:
            await self.app(scope, receive, send_and_track_start)
            return
        except ClientDisconnect:
            return
        except asyncio.CancelledError:  # by uvicorn, when the shutdown timeout expires; it would send a plain-text 500
            detail = "The service shut down before the request was complete. Send it again."
            response = build_problem_response(503, "shutting_down", detail)
        except EigenvoxError as error:
            response = build_error_response(error)
        except Exception as error:
            log.exception("request failed")
            if isinstance(error, OSError) and error.errno:  # such as a full disk, or too many open files
                detail = f"The server cannot use its files: {os.strerror(error.errno)}. Try again shortly."
                response = build_problem_response(503, "storage_unavailable", detail)
            else:
                detail = "Internal server error. The server log has the cause, under this request_id."
                response = build_problem_response(500, "internal_error", detail)
        if not response_started:
            await response(scope, receive, send)


class AuditCommitMiddleware(HttpMiddleware):
    """Delays each response until the audit events of its request are durable. A failed commit raises instead."""

    async def handle_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_after_commits(message: Message) -> None:
            await wait_for_commits()
            await send(message)

        async with defer_commits():
            await self.app(scope, receive, send_after_commits)


class AuthMiddleware(HttpMiddleware):
    """Authenticates each request under /v1 before its body is read, and stores the API key in `request.state.key`."""

    def __init__(self, app: ASGIApp, authenticator: ApiKeyAuthenticator) -> None:
        super().__init__(app)
        self._authenticator = authenticator

    async def handle_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].removeprefix(scope.get("root_path", "")).startswith(AUTHENTICATED_PREFIX):
            secret = parse_bearer_token(Headers(scope=scope).get("authorization", ""))
            scope.setdefault("state", {})["key"] = await self._authenticator.authenticate(secret)
        await self.app(scope, receive, send)


class BodyLimitMiddleware(HttpMiddleware):
    """Rejects a body that is too large: by its Content-Length before it is read, and by its size as it arrives.

    The limit is DEFAULT_MAX_BODY_BYTES until an endpoint that takes audio sets `request.state.max_body_bytes`, to at
    most `max_audio_bytes`. `request.state.received_bytes` is the size so far.
    """

    def __init__(self, app: ASGIApp, max_audio_bytes: int) -> None:
        super().__init__(app)
        self._max_content_length = max(max_audio_bytes, DEFAULT_MAX_BODY_BYTES)

    async def handle_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        _check_body_size(int(Headers(scope=scope).get("content-length", 0)), self._max_content_length)
        state = scope.setdefault("state", {})
        state["received_bytes"] = 0

        async def receive_within_limit() -> Message:
            message = await receive()
            state["received_bytes"] += len(message.get("body", b""))
            _check_body_size(state["received_bytes"], state.get("max_body_bytes", DEFAULT_MAX_BODY_BYTES))
            return message

        await self.app(scope, receive_within_limit, send)


def _check_body_size(byte_count: int, max_bytes: int) -> None:
    if byte_count > max_bytes:
        raise InvalidRequestError(
            f"The body is larger than the limit of {max_bytes / 1024**2:g} MB. Send less, or compress the audio.",
            "body_too_large",
        )


class BodyTimeoutMiddleware(HttpMiddleware):
    """Rejects a request when no chunk of its unfinished body arrives for `timeout_seconds`."""

    def __init__(self, app: ASGIApp, timeout_seconds: float = BODY_READ_TIMEOUT_SECONDS) -> None:
        super().__init__(app)
        self._timeout_seconds = timeout_seconds

    async def handle_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_more_body = True

        async def receive_with_timeout() -> Message:
            nonlocal has_more_body
            try:
                async with asyncio.timeout(self._timeout_seconds if has_more_body else None):
                    message = await receive()
            except TimeoutError:
                raise InvalidRequestError(
                    f"No body data arrived for {self._timeout_seconds:g} s. Send the request again.", "upload_stalled"
                ) from None
            has_more_body = message.get("more_body", False)
            return message

        await self.app(scope, receive_with_timeout, send)
