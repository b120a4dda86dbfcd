"""Real-time calls at a multiple of one core's capacity, against a server on loopback. It takes under 3 minutes.

    EIGENVOX_CORPUS=DIR python -m benchmarks.load.stream_load [--overload 3] [--call-seconds 20]

The capacity is the calls a core by CPU time, measured first on recordings. No call stops early. They either
all start and end together, or arrive steadily for 1.25 times their duration. Meanwhile one client verifies a 3 s
upload twice a second. A result's delay is the time since the end of the audio that it covers.
"""

import argparse
import asyncio
import time
from collections.abc import Iterator, Sequence
from itertools import cycle, islice

import numpy as np
from starlette import status

from benchmarks.load.stream_cost import create_calls, measure_cpu_seconds, prepare_calls
from benchmarks.support.cli import format_elapsed, print_table, report_checks
from benchmarks.support.service import HttpClient
from benchmarks.support.stream_client import Call, CallOutcome, create_stream_parser, start_pinned_server, stream_calls
from tests.support.server import Server
from tests.support.voices import SAMPLE_RATE, encode_wav

KINDS = ("Verify", "Verify and route")
SPEAKER_COUNT = 10
CAPACITY_CALL_COUNT, CAPACITY_SPEED = 3, 100
ARRIVAL_RATIO = 1.25
UPLOAD_SECONDS, UPLOAD_INTERVAL_SECONDS = 3, 0.5
MAX_DELAY_SECONDS = 1


def main() -> None:
    parser = create_stream_parser(__doc__)
    parser.add_argument("--overload", type=float, default=3, help="the calls offered, as a multiple of the capacity")
    parser.add_argument("--call-seconds", type=float, default=20)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    arguments = parser.parse_args()
    checks: dict[str, bool] = {}
    with start_pinned_server(arguments) as server:
        print_table(iter_rows(server, arguments, checks))
    report_checks(checks)


def iter_rows(server: Server, arguments: argparse.Namespace, checks: dict[str, bool]) -> Iterator[list[str]]:
    recordings = prepare_calls(server, SPEAKER_COUNT)
    upload = encode_wav(recordings[0][: UPLOAD_SECONDS * SAMPLE_RATE])
    yield ["Streams", "Capacity", "Offered", "Admitted", "Final, p99", "Interim, p99", "Refusal, p99", "Upload, p99"]
    for kind in arguments.kinds:
        calls = create_calls(kind, [samples[: round(arguments.call_seconds * SAMPLE_RATE)] for samples in recordings])
        capacity = measure_capacity(server, calls, arguments.call_seconds)
        for arrivals, arrival_ratio in (("together", 0), ("steady", ARRIVAL_RATIO)):
            offered = list(islice(cycle(calls), round(arguments.overload * capacity * (arrival_ratio or 1))))
            outcomes, upload_seconds = asyncio.run(
                generate_load(server, offered, arrival_ratio * arguments.call_seconds, upload)
            )
            admitted = [outcome for outcome in outcomes if outcome.close_code == status.WS_1000_NORMAL_CLOSURE]
            refused = [outcome for outcome in outcomes if outcome.close_code == status.WS_1013_TRY_AGAIN_LATER]
            final, interim, refusal, upload_p99 = (
                float(np.percentile(delays or [0], 99))
                for delays in (
                    [outcome.delays[-1] for outcome in admitted],
                    [delay for outcome in admitted for delay in outcome.delays[:-1]],
                    [outcome.delays[-1] for outcome in refused],
                    upload_seconds,
                )
            )
            title = f"{kind}, {arrivals}"
            checks[f"{title}: every call is served or refused"] = len(admitted) + len(refused) == len(offered)
            checks[f"{title}: finals under {MAX_DELAY_SECONDS} s late"] = bool(admitted) and final < MAX_DELAY_SECONDS
            checks[f"{title}: uploads under {MAX_DELAY_SECONDS} s"] = upload_p99 < MAX_DELAY_SECONDS
            counts = (round(capacity), len(offered), len(admitted))
            yield [title, *map(str, counts), *map(format_elapsed, (final, interim, refusal, upload_p99))]


def measure_capacity(server: Server, calls: Sequence[Call], call_seconds: float) -> float:
    """Return how many of `calls` fill one core, from the CPU time of a few that are sent one at a time."""

    def stream_each(selected: Sequence[Call]) -> None:
        for call in selected:
            asyncio.run(stream_calls(server, [call], speed=CAPACITY_SPEED))

    stream_each(calls[:1])  # warm-up
    cpu_seconds, _ = measure_cpu_seconds(server, lambda: stream_each(calls[:CAPACITY_CALL_COUNT]))
    return call_seconds * CAPACITY_CALL_COUNT / cpu_seconds


async def generate_load(
    server: Server, calls: Sequence[Call], arrival_seconds: float, upload: bytes
) -> tuple[list[CallOutcome], list[float]]:
    """Stream `calls`. Return their outcomes, and the seconds that each verification of `upload` took meanwhile."""
    client, upload_seconds = HttpClient(server.port), []
    streams = asyncio.create_task(stream_calls(server, calls, arrival_seconds))
    while not streams.done():
        start = time.monotonic()
        await asyncio.to_thread(client.post_audio, "/v1/speakers/0/verify", upload)
        upload_seconds.append(time.monotonic() - start)
        await asyncio.wait([streams], timeout=UPLOAD_INTERVAL_SECONDS)
    return await streams, upload_seconds


if __name__ == "__main__":
    main()
