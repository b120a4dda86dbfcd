"""Middleware around small ASGI applications, for the cases that a healthy server does not reach."""

import asyncio
import logging
import re

import httpx
import pytest
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from eigenvox.app.api.middleware import (
    DEFAULT_MAX_BODY_BYTES,
    AccessLogMiddleware,
    BodyLimitMiddleware,
    BodyTimeoutMiddleware,
    ErrorResponseMiddleware,
    RequestIdMiddleware,
)
from tests.support.api import get_error


async def echo_body(scope, receive, send):
    await Response(await Request(scope, receive).body())(scope, receive, send)


def send_request(app, **options):
    transport = httpx.ASGITransport(RequestIdMiddleware(ErrorResponseMiddleware(app)))
    return asyncio.run(httpx.AsyncClient(transport=transport).post("http://localhost/", **options))


@pytest.mark.parametrize(("request_id", "expected_pattern"), [("call-17", "call-17"), ("not valid", "[0-9a-f]{16}")])
def test_only_a_valid_request_id_is_echoed(request_id, expected_pattern):
    response = send_request(echo_body, headers={"X-Request-ID": request_id})
    assert re.fullmatch(expected_pattern, response.headers["x-request-id"])


def test_unexpected_exception_is_logged_and_hidden_from_the_client(caplog):
    async def raise_error(scope, receive, send):
        raise RuntimeError("private value")

    response = send_request(raise_error)
    assert get_error(response) == (500, "internal_error")
    assert "private value" not in response.text
    assert "private value" in caplog.text


def test_client_disconnect_is_logged_as_499(caplog):
    async def raise_disconnect(scope, receive, send):
        raise ClientDisconnect

    app = AccessLogMiddleware(ErrorResponseMiddleware(raise_disconnect))
    with caplog.at_level(logging.INFO, "eigenvox"):
        asyncio.run(app({"type": "http", "method": "POST"}, None, None))
    assert [(record.levelname, record.status) for record in caplog.records] == [("INFO", 499)]


def test_audio_limit_applies_only_after_an_endpoint_requests_it():
    body = bytes(DEFAULT_MAX_BODY_BYTES + 1)

    async def echo_audio(scope, receive, send):
        Request(scope).state.max_body_bytes = len(body)
        await echo_body(scope, receive, send)

    assert get_error(send_request(BodyLimitMiddleware(echo_body, len(body)), content=body)) == (413, "body_too_large")
    assert send_request(BodyLimitMiddleware(echo_audio, len(body)), content=body).content == body


def test_stalled_upload_times_out():
    async def iter_stalled_body():
        yield b"first chunk"
        await asyncio.Event().wait()

    response = send_request(BodyTimeoutMiddleware(echo_body, timeout_seconds=0.01), content=iter_stalled_body())
    assert get_error(response) == (408, "upload_stalled")
