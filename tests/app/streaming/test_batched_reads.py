"""The read delay of the WebSocket protocol, with a simulated transport."""

import asyncio
from unittest.mock import Mock

import pytest
import uvicorn
from uvicorn.server import ServerState
from websockets.frames import Frame, Opcode

from eigenvox.app.streaming import batched_reads
from eigenvox.app.streaming.batched_reads import READ_DELAY_KEY, BatchingWebSocketProtocol

UPGRADE_REQUEST = (
    b"GET / HTTP/1.1\r\nHost: test\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n"
)


@pytest.mark.parametrize(("delay_seconds", "expected_batch_end"), [(0, ["read"]), (5, [5, "read"])])
def test_socket_is_read_only_when_the_queue_is_empty_and_the_delay_has_passed(
    monkeypatch, delay_seconds, expected_batch_end
):
    events = []

    async def record_sleep(seconds):
        events.append(seconds)

    async def receive_frames(scope, receive, send):
        await receive()
        await send({"type": "websocket.accept"})
        scope["state"][READ_DELAY_KEY] = delay_seconds
        for _ in range(3):
            events.append((await receive())["bytes"])

    async def run_connection():
        protocol = BatchingWebSocketProtocol(uvicorn.Config(receive_frames, log_config=None), ServerState(), {})

        def deliver_frames(*payloads):
            protocol.data_received(b"".join(Frame(Opcode.BINARY, data).serialize(mask=True) for data in payloads))

        transport = Mock(is_closing=lambda: False, get_extra_info=lambda _: None)
        transport.resume_reading = lambda: (events.append("read"), deliver_frames(b"c"))
        protocol.connection_made(transport)
        protocol.data_received(UPGRADE_REQUEST)
        asyncio.get_running_loop().call_soon(deliver_frames, b"a", b"b")
        await asyncio.gather(*protocol.tasks)

    monkeypatch.setattr(batched_reads, "asyncio", Mock(sleep=record_sleep))
    asyncio.run(run_connection())
    assert events == [b"a", b"b", *expected_batch_end, b"c"]
