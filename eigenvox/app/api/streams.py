"""WebSocket endpoints. They authenticate the client themselves, because the middleware handles only HTTP."""

import logging
from typing import Any

from fastapi import APIRouter, WebSocket

from eigenvox.app.api.credentials import parse_basic_password, parse_bearer_token
from eigenvox.app.api.problems import build_error_response
from eigenvox.app.errors import InvalidRequestError
from eigenvox.app.scopes import Scope
from eigenvox.app.service import Service
from eigenvox.app.store.keys import ApiKey
from eigenvox.app.streaming.handshake import API_KEY_FIELDS
from eigenvox.app.streaming.protocols import BinaryAudioProtocol, TwilioProtocol
from eigenvox.app.streaming.session import StreamSession
from eigenvox.app.streaming.transport import WebSocketTransport
from eigenvox.app.streaming.twilio_signature import TWILIO_PATH, verify_twilio_signature
from eigenvox.engine.errors import EigenvoxError

log = logging.getLogger(__name__)
router = APIRouter()

TWILIO_KEY = ApiKey("twilio", "", frozenset([Scope.SCORE]))


@router.websocket("/v1/stream")
async def serve_stream(socket: WebSocket) -> None:
    """Score binary audio frames. Without an Authorization header, the first frame must contain the key."""
    service: Service = socket.app.state.service
    key = None
    try:
        query = _parse_query(socket)
        if (header := socket.headers.get("authorization")) is not None:
            key = await service.authenticator.authenticate(parse_bearer_token(header) or parse_basic_password(header))
    except EigenvoxError as error:
        await _reject_connection(socket, error)
        return
    transport = WebSocketTransport(socket, BinaryAudioProtocol(socket.scope["subprotocols"]))
    await StreamSession(service, transport, query, key).run()


@router.websocket(TWILIO_PATH)
@router.websocket(f"{TWILIO_PATH}/")
async def serve_twilio_stream(socket: WebSocket) -> None:
    """Score a Twilio Media Stream, authenticated by its signature."""
    service: Service = socket.app.state.service
    try:
        verify_twilio_signature(service.settings, socket.headers)
    except EigenvoxError as error:
        await _reject_connection(socket, error)
        return
    await StreamSession(service, WebSocketTransport(socket, TwilioProtocol()), {}, TWILIO_KEY).run()


def _parse_query(socket: WebSocket) -> dict[str, Any]:
    query: dict[str, Any] = dict(socket.query_params)
    if not query.keys().isdisjoint((*API_KEY_FIELDS, "token", "access_token")):
        raise InvalidRequestError(
            "A key is not accepted in the URL, because proxies log URLs. "
            "Send it as a Bearer token, as a Basic password or in the first frame.",
            "key_in_url",
        )
    for name in query:
        if len(values := socket.query_params.getlist(name)) > 1:  # invalid unless the option takes a list
            query[name] = values
    return query


async def _reject_connection(socket: WebSocket, error: EigenvoxError) -> None:
    """Deny the WebSocket upgrade. The cause is logged, because telephony platforms rarely show the response."""
    log.info("stream rejected", extra={"code": error.code, "cause": str(error)})
    await socket.send_denial_response(build_error_response(error))
