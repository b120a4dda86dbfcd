"""A WebSocket that receives protocol events and sends call results."""

import asyncio
from contextlib import suppress

from starlette import status
from starlette.websockets import WebSocket, WebSocketDisconnect

from eigenvox.app.streaming.batched_reads import READ_DELAY_KEY
from eigenvox.app.streaming.protocols import StreamEvent, StreamProtocol
from eigenvox.app.streaming.results import CallResult

CLOSE_TIMEOUT_SECONDS = 5  # for a client that has stopped reading


class ClientDisconnectedError(Exception):
    """The socket closed with `close_code`."""

    def __init__(self, close_code: int) -> None:
        self.is_server_shutdown = close_code == status.WS_1012_SERVICE_RESTART


class WebSocketTransport:
    """Wraps `socket`, and parses its frames with `protocol`."""

    def __init__(self, socket: WebSocket, protocol: StreamProtocol) -> None:
        self._socket = socket
        self._protocol = protocol
        self._is_open = True

    async def accept(self) -> None:
        """Accept the connection, with the protocol's WebSocket subprotocol."""
        await self._socket.accept(self._protocol.subprotocol)

    async def receive_event(self, read_delay_seconds: float = 0) -> StreamEvent:
        """Receive and parse one frame. Raises ClientDisconnectedError when the socket closes.

        If no frame is queued, the socket is read only after `read_delay_seconds`, so that its frames arrive in a batch.
        """
        self._socket.scope["state"][READ_DELAY_KEY] = read_delay_seconds
        message = await self._socket.receive()
        if message["type"] == "websocket.disconnect":
            self._is_open = False
            raise ClientDisconnectedError(message.get("code", status.WS_1000_NORMAL_CLOSURE))
        frame = message.get("bytes")
        return self._protocol.parse_frame(message["text"] if frame is None else frame)

    async def send_result(self, result: CallResult) -> None:
        """Send `result` as JSON, if the socket is open and the client accepts results."""
        if self._is_open and self._protocol.accepts_results:
            with suppress(WebSocketDisconnect, RuntimeError):  # the next `receive_event` reports the disconnection
                await self._socket.send_text(result.model_dump_json())

    async def close(self, result: CallResult, close_code: int) -> None:
        """Send the final `result` and close the socket. The close reason is the error code or the end reason."""
        with suppress(TimeoutError, WebSocketDisconnect, RuntimeError):
            async with asyncio.timeout(CLOSE_TIMEOUT_SECONDS):
                await self.send_result(result)
                if self._is_open:
                    await self._socket.close(close_code, result.error.code if result.error else result.ended)
