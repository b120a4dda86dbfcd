"""A WebSocket protocol for uvicorn that can read several frames for each wake-up of the event loop.

A live call sends 50 frames a second. Waking for each one costs as much CPU time as scoring the call.
"""

import asyncio

from uvicorn._types import ASGIReceiveEvent
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

READ_DELAY_KEY = "read_delay_seconds"  # in the ASGI scope's `state`


class BatchingWebSocketProtocol(WebSocketsSansIOProtocol):
    """Uvicorn pauses reading while it has queued messages. This extends the pause by the application's read delay."""

    async def receive(self) -> ASGIReceiveEvent:
        if self.read_paused and self.queue.empty():
            if delay_seconds := self.scope["state"].get(READ_DELAY_KEY):
                await asyncio.sleep(delay_seconds)
            self.read_paused = False
            self.transport.resume_reading()
        return await self.queue.get()
