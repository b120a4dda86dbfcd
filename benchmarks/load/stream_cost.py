"""The server's CPU time for a streamed call, beside that of its uploads.

    EIGENVOX_CORPUS=DIR python -m benchmarks.load.stream_cost [--calls 6] [--speed 1]

Calls of 30 s from `speaker-eval-phone` are streamed together as PCM in frames of 20 ms, to a server on one core. Each
claims its true speaker, who is enrolled from another call. The worst case never meets a stopping rule: its costs put
the thresholds out of reach, and its router's minimum probability is 1.
"""

import argparse
import asyncio
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import Any
from urllib.parse import urlencode

import numpy as np

from benchmarks.support.cli import format_elapsed, print_table, report_checks
from benchmarks.support.corpus import read_dataset, read_samples
from benchmarks.support.service import HttpClient, get_cpu_seconds
from benchmarks.support.stream_client import (
    Call,
    create_stream_parser,
    serialize_frames,
    start_pinned_server,
    stream_calls,
)
from eigenvox.engine.arrays import Floats
from tests.support.server import Server
from tests.support.streams import encode_pcm16
from tests.support.voices import SAMPLE_RATE, encode_wav

REQUIRED_RATIO = 2.5
PCM_QUERY = f"encoding=pcm16&sample_rate={SAMPLE_RATE}"
ROUTES = {code: code for code in ("en", "es", "fr")}
ROUTERS = {"desk": {"routes": ROUTES}, "never": {"routes": ROUTES, "min_probability": 1}}
# title: (verifies, router, further options)
STREAM_KINDS: dict[str, tuple[bool, str | None, dict[str, Any]]] = {
    "Verify": (True, None, {"early": False}),
    "Route": (False, "desk", {"early": False}),
    "Verify and route": (True, "desk", {"early": False}),
    "Verify and route, worst case": (True, "never", {"early": False, "cost_false_accept": 1e9, "prior": 1e-9}),
    "Verify, stopping early": (True, None, {}),
    "Route, stopping early": (False, "desk", {}),
}


def main() -> None:
    parser = create_stream_parser(__doc__)
    parser.add_argument("--calls", type=int, default=6)
    parser.add_argument("--speed", type=float, default=1, help="a multiple of real time")
    parser.add_argument("--kinds", nargs="+", choices=STREAM_KINDS, default=list(STREAM_KINDS))
    arguments = parser.parse_args()
    checks: dict[str, bool] = {}
    with start_pinned_server(arguments, EIGENVOX_STREAM_CAPACITY_SCALE=10**6) as server:
        print_table(iter_rows(server, prepare_calls(server, arguments.calls), arguments, checks))
    report_checks(checks)


def prepare_calls(server: Server, count: int) -> list[Floats]:
    """Create the routers, enroll the speakers 0 to `count` - 1, and return another call of each, at 8 kHz."""
    for name, router in ROUTERS.items():
        server.client.put(f"/v1/routers/{name}", json=router).raise_for_status()
    speakers = (list(group) for _, group in groupby(read_dataset("speaker-eval-phone"), lambda call: call.speaker))
    calls = []
    for index, recordings in enumerate([recordings for recordings in speakers if len(recordings) > 1][:count]):
        enrollment = encode_wav(read_samples(recordings[0]))
        server.client.post(f"/v1/speakers/{index}/enrollments", content=enrollment).raise_for_status()
        calls.append(read_samples(recordings[-1]))
    return calls


def create_calls(title: str, calls: Sequence[Floats]) -> list[Call]:
    """Return `calls`, from `prepare_calls`, as streams of the kind `title`."""
    verifies, router, options = STREAM_KINDS[title]
    query = options | ({"router": router} if router else {})
    return [
        Call(query | ({"speaker_id": index} if verifies else {}), serialize_frames(samples))
        for index, samples in enumerate(calls)
    ]


def measure_cpu_seconds[T](server: Server, job: Callable[[], T]) -> tuple[float, T]:
    start = sum(get_cpu_seconds(server).values())
    result = job()
    return sum(get_cpu_seconds(server).values()) - start, result


def iter_rows(
    server: Server, calls: Sequence[Floats], arguments: argparse.Namespace, checks: dict[str, bool]
) -> Iterator[list[str]]:
    client, bodies = HttpClient(server.port), [encode_pcm16(samples) for samples in calls]
    yield ["Stream", "CPU time", "Its uploads", "Ratio", "Audio", "Calls a core", "Speech between results, at most"]
    for title in arguments.kinds:
        verifies, router, options = STREAM_KINDS[title]
        query = urlencode({name: value for name, value in options.items() if name != "early"})

        def upload_calls(verifies: bool = verifies, router: str | None = router, query: str = query) -> list[Any]:
            return [
                (
                    client.post_audio(f"/v1/speakers/{index}/verify?{PCM_QUERY}&{query}", body) if verifies else None,
                    client.post_audio(f"/v1/languages/identify?router={router}&{PCM_QUERY}", body) if router else None,
                )
                for index, body in enumerate(bodies)
            ]

        asyncio.run(stream_calls(server, create_calls(title, [calls[0][: 4 * SAMPLE_RATE]]), speed=10))  # warm-up
        streams = create_calls(title, calls)
        first_seconds, uploads = measure_cpu_seconds(server, upload_calls)
        stream_seconds, outcomes = measure_cpu_seconds(
            server, lambda streams=streams: asyncio.run(stream_calls(server, streams, 1, arguments.speed))
        )
        upload_seconds = (first_seconds + measure_cpu_seconds(server, upload_calls)[0]) / 2
        finals = [outcome.results[-1] for outcome in outcomes]
        if "early" in options:
            checks[f"{title}: the final results equal the uploads'"] = all(map(is_equal, finals, uploads, strict=True))
        if "early" in options and verifies and router:
            checks[f"{title}: at most {REQUIRED_RATIO}x"] = stream_seconds <= REQUIRED_RATIO * upload_seconds
        audio_seconds = sum(final["audio_seconds"] for final in finals)
        speech_seconds = ([0, *(result["speech_seconds"] for result in outcome.results)] for outcome in outcomes)
        max_interval = max(later - earlier for values in speech_seconds for earlier, later in pairwise(values))
        yield [
            title,
            *(format_elapsed(seconds / len(calls)) for seconds in (stream_seconds, upload_seconds)),
            f"{stream_seconds / upload_seconds:.2f}",
            f"{audio_seconds / len(calls):.1f} s",
            f"{audio_seconds / stream_seconds:.0f}",
            f"{max_interval:.1f} s",
        ]


def is_equal(final: dict[str, Any], uploads: tuple[dict[str, Any] | None, dict[str, Any] | None]) -> bool:
    """Return whether the LLR and the route's probability in `final` are those of the `uploads`, within 0.02."""
    return all(
        upload is None or np.isclose(final[task][field] or 0, upload[field] or 0, atol=0.02)
        for (task, field), upload in zip((("speaker", "llr"), ("language", "route_probability")), uploads, strict=True)
    )


if __name__ == "__main__":
    main()
