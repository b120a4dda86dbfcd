"""A load generator for streams, and a server on a core of its own to run it against."""

import argparse
import asyncio
import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import psutil
from websockets.asyncio.client import connect
from websockets.frames import Frame, Opcode

from benchmarks.support.service import create_service_parser, create_temp_store, start_server
from benchmarks.support.timing import pin_to_one_core
from eigenvox.engine.arrays import Floats
from eigenvox.engine.loading import DEFAULT_LANGUAGE_STARTER
from tests.support.server import Server
from tests.support.streams import STOP_FRAME, encode_pcm16, split_into_frames
from tests.support.voices import SAMPLE_RATE

FRAME_SECONDS = 0.02


@dataclass(frozen=True)
class Call:
    query: Mapping[str, Any]
    frames: Sequence[bytes]  # from `serialize_frames`


@dataclass(frozen=True)
class CallOutcome:
    results: list[dict[str, Any]]
    delays: list[float]  # of each result, in seconds after the end of the audio that it covers
    close_code: int | None


def create_stream_parser(description: str | None) -> argparse.ArgumentParser:
    parser = create_service_parser(description)
    parser.add_argument("--language-bundle", default=DEFAULT_LANGUAGE_STARTER, help="default: %(default)s")
    return parser


@contextmanager
def start_pinned_server(arguments: argparse.Namespace, **env: object) -> Iterator[Server]:
    """Serve the bundles in `arguments` on one core, and move this process to the other cores, if there are any."""
    process = psutil.Process()
    cores = process.cpu_affinity() if hasattr(process, "cpu_affinity") else []
    pin_to_one_core()
    with (
        create_temp_store(arguments.bundle, arguments.postgres) as store,
        start_server(store, 1, arguments.language_bundle, EIGENVOX_THREADS=1, **env) as server,
    ):
        if len(cores) > 1:
            process.cpu_affinity(cores[:-1])
        yield server


def serialize_frames(samples: Floats) -> list[bytes]:
    """Return the masked WebSocket frames of the 8 kHz `samples` and the stop event, so that sending them is cheap."""
    chunks = split_into_frames(encode_pcm16(samples), round(2 * SAMPLE_RATE * FRAME_SECONDS))
    frames = [Frame(Opcode.BINARY, chunk) for chunk in chunks] + [Frame(Opcode.TEXT, STOP_FRAME.encode())]
    return [frame.serialize(mask=True) for frame in frames]


async def stream_calls(
    server: Server, calls: Sequence[Call], arrival_seconds: float = 0, speed: float = 1
) -> list[CallOutcome]:
    """Start `calls` evenly over `arrival_seconds`, and send their audio at `speed` times real time."""
    senders: set[Callable[[], None]] = set()

    async def stream_call(index: int, call: Call) -> CallOutcome:
        await asyncio.sleep(index / len(calls) * arrival_seconds)
        url = f"ws://127.0.0.1:{server.port}/v1/stream?{urlencode({**call.query, 'sample_rate': SAMPLE_RATE})}"
        headers = {"Authorization": f"Bearer {server.key}"}
        async with connect(url, additional_headers=headers, proxy=None, open_timeout=60, ping_interval=None) as socket:
            start, sent_count, results, delays = time.monotonic(), 0, [], []

            def send_due_frames() -> None:
                nonlocal sent_count
                due_count = int((time.monotonic() - start) * speed / FRAME_SECONDS)
                if not socket.transport.is_closing():
                    socket.transport.write(b"".join(call.frames[sent_count:due_count]))
                sent_count = due_count

            senders.add(send_due_frames)
            while not (results and results[-1]["final"]):
                results.append(json.loads(await socket.recv()))
                delays.append(time.monotonic() - start - results[-1]["audio_seconds"] / speed)
            senders.remove(send_due_frames)
            await socket.wait_closed()
        return CallOutcome(results, delays, socket.close_code)

    outcomes = asyncio.gather(*(stream_call(index, call) for index, call in enumerate(calls)))
    while not outcomes.done():
        await asyncio.sleep(FRAME_SECONDS)
        for send_due_frames in list(senders):
            send_due_frames()
    return await outcomes
