"""Many concurrent clients, with hour-long and corrupt files among their requests.

    python -m benchmarks.load.overload [--clients 200] [--seconds 300] [--workers 1] [--postgres URL]

A tenth of the clients send only hour-long recordings. The rest verify, identify and enroll 10 s, and one of their
requests in ten is a corrupt file. Clients wait only for Retry-After. The voices are synthetic.
"""

import io
import multiprocessing
import random
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import soundfile

from benchmarks.support.cli import report_checks
from benchmarks.support.service import HttpClient, create_service_parser, create_temp_store, get_memory_mb, start_server
from tests.support.voices import SAMPLE_RATE, encode_wav, synthesize_speech, synthesize_wav

SPEAKER_COUNT = 20
RAMP_UP_SECONDS = 2
MAX_SHORT_P99_SECONDS = 5  # a short request waits for at most one full queue of short requests
MAX_MEMORY_GROWTH = 1.1


def main() -> None:
    parser = create_service_parser(__doc__)
    parser.add_argument("--clients", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    calls = [synthesize_wav(f"p{index}", 10) for index in range(SPEAKER_COUNT)]
    enrollments = [synthesize_wav(f"p{index}", 10, utterance_index=1) for index in range(SPEAKER_COUNT)]
    long_files = create_hour_long_files()
    latencies: defaultdict[tuple[str, int], list[float]] = defaultdict(list)

    def draw_request(rng: random.Random, sends_long_files: bool) -> tuple[str, str, bytes]:
        speaker = rng.randrange(SPEAKER_COUNT)
        path = f"/v1/speakers/p{speaker}/verify"
        if sends_long_files:
            return "hour", path, rng.choice(long_files)
        if rng.random() < 0.1:
            return "corrupt", path, corrupt_audio(rng, rng.choice([calls[speaker], long_files[1][:50_000]]))
        if rng.random() < 0.1:
            return "short", f"/v1/speakers/p{speaker}/enrollments", enrollments[speaker]
        return "short", rng.choices([path, "/v1/identify"], [8, 1])[0], calls[speaker]

    def run_client(index: int) -> None:
        client, rng = HttpClient(server.port), random.Random(index)
        time.sleep(rng.uniform(0, RAMP_UP_SECONDS))
        while time.monotonic() < deadline:
            kind, path, audio = draw_request(rng, sends_long_files=index % 10 == 0)
            start, status, retry_delay = time.perf_counter(), 0, 1
            try:
                response, _ = client.send_request("POST", path, audio)
                status, retry_delay = response.status, int(response.getheader("Retry-After", 0))
            except ConnectionError:
                pass
            latencies[kind, status].append(time.perf_counter() - start)
            time.sleep(retry_delay)

    with (
        create_temp_store(arguments.bundle, arguments.postgres) as store,
        start_server(store, arguments.workers) as server,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as health_executor,  # avoids the clients' GIL
        ThreadPoolExecutor(arguments.clients) as pool,
    ):
        for index, audio in enumerate(enrollments):
            server.client.post(f"/v1/speakers/p{index}/enrollments", content=audio).raise_for_status()
        health_executor.submit(poll_health, server.port, 0).result()
        health_future = health_executor.submit(poll_health, server.port, arguments.seconds)
        deadline, memory_mb = time.monotonic() + arguments.seconds, []
        clients = pool.map(run_client, range(arguments.clients))
        while time.monotonic() < deadline:
            memory_mb.append(get_memory_mb(server))
            time.sleep(0.5)
        list(clients)
        health_ms = 1000 * np.array(health_future.result())

    print(f"{arguments.clients} clients for {arguments.seconds:g} s, {arguments.workers} worker(s)")
    print("kind    status   count  median s   p99 s")
    for (kind, status), times in sorted(latencies.items()):
        print(f"{kind:8}{status or 'none':>6}{len(times):8}{np.median(times):10.3f}{np.percentile(times, 99):8.3f}")
    p50, p99, maximum = np.percentile(health_ms, [50, 99, 100])
    print(f"/healthz: median {p50:.1f} ms, p99 {p99:.1f}, maximum {maximum:.1f}")
    memory_peaks = [round(max(part)) for part in np.array_split(memory_mb, 5)]
    print(f"peak memory in each fifth of the run: {memory_peaks} MB")
    statuses = Counter(status for _, status in latencies)
    report_checks(
        {
            "every request is answered, and none with a 500": not (statuses[0] or statuses[500]),
            "memory is flat after the first fifth": memory_peaks[-1] <= MAX_MEMORY_GROWTH * memory_peaks[1],
            "/healthz always answers within 100 ms": health_ms.max() < 100,
            "hour-long recordings are scored": bool(latencies["hour", 200]),
            f"99% of admitted short requests take under {MAX_SHORT_P99_SECONDS} s": (
                np.percentile(latencies["short", 200], 99) < MAX_SHORT_P99_SECONDS
            ),
        }
    )


def create_hour_long_files() -> list[bytes]:
    """Return a WAV, whose size implies its duration, and a small FLAC that is 90% silence."""
    minute = synthesize_speech("p0", 60)
    flac = io.BytesIO()
    soundfile.write(
        flac,
        np.tile(np.r_[minute[: 6 * SAMPLE_RATE], np.zeros(54 * SAMPLE_RATE, np.float32)], 60),
        SAMPLE_RATE,
        format="FLAC",
    )
    return [encode_wav(np.tile(minute, 60)), flac.getvalue()]


def corrupt_audio(rng: random.Random, audio: bytes) -> bytes:
    offset = rng.randrange(64)
    overwritten = audio[:offset] + rng.randbytes(4) + audio[offset + 4 :]
    return rng.choice([audio[:offset], overwritten, rng.randbytes(20_000), b"<html>502 Bad Gateway</html>"])


def poll_health(port: int, seconds: float) -> list[float]:
    client, deadline, times = HttpClient(port), time.monotonic() + seconds, []
    while time.monotonic() < deadline:
        start = time.perf_counter()
        if client.send_request("GET", "/healthz")[0].status != 200:
            raise RuntimeError("/healthz failed")
        times.append(time.perf_counter() - start)
        time.sleep(0.1)
    return times


if __name__ == "__main__":
    main()
