"""Interrupts a block of asynchronous code from another task."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from starlette.requests import ClientDisconnect, Request


@asynccontextmanager
async def allow_interruption(error: Exception) -> AsyncIterator[Callable[[], None]]:
    """Yield a function that cancels the block, which then raises `error`. Call it at most once, during the block."""
    timeout = asyncio.timeout(None)
    try:
        async with timeout:
            yield lambda: timeout.reschedule(0)
    except TimeoutError:
        if timeout.expired():
            raise error from None
        raise


@asynccontextmanager
async def cancel_on_disconnect(request: Request) -> AsyncIterator[None]:
    """Cancel the block and raise ClientDisconnect if the client disconnects. The body must have been read."""
    async with allow_interruption(ClientDisconnect()) as interrupt:

        async def interrupt_on_disconnect() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass
            interrupt()

        listener = asyncio.create_task(interrupt_on_disconnect())
        try:
            yield
        finally:
            listener.cancel()
