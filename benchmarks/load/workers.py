"""Throughput of 10 s verify requests, with one worker and with two.

    python -m benchmarks.load.workers [--seconds 15] [--postgres URL]

Each worker gets one thread for scoring. On two cores the load generator takes part of one, so throughput is also given
by CPU time: requests per CPU second of the busiest worker. The voices are synthetic.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.support.cli import report_checks
from benchmarks.support.service import (
    HttpClient,
    create_service_parser,
    create_temp_store,
    get_cpu_seconds,
    start_server,
)
from tests.support.server import Server
from tests.support.voices import synthesize_wav

CLIENT_COUNT = 16
REQUESTS_PER_CONNECTION = 20  # a connection stays with one worker, so the clients reconnect periodically
MIN_SPEEDUP = 1.7


def main() -> None:
    parser = create_service_parser(__doc__)
    parser.add_argument("--seconds", type=float, default=15)
    arguments = parser.parse_args()
    print("workers  per second  by CPU time  CPU ms per request")
    one_worker, two_workers = (measure_throughput(arguments, worker_count) for worker_count in (1, 2))
    wall_speedup, cpu_speedup = two_workers[0] / one_worker[0], two_workers[1] / one_worker[1]
    print(f"two against one: {wall_speedup:.2f}x by wall time, {cpu_speedup:.2f}x by CPU time")
    report_checks({f"two workers give {MIN_SPEEDUP}x": max(wall_speedup, cpu_speedup) >= MIN_SPEEDUP})


def measure_throughput(arguments: argparse.Namespace, worker_count: int) -> tuple[float, float]:
    with (
        create_temp_store(arguments.bundle, arguments.postgres) as store,
        start_server(store, worker_count, EIGENVOX_THREADS=1) as server,
    ):
        server.client.post("/v1/speakers/ann/enrollments", content=synthesize_wav("ann", 20)).raise_for_status()
        generate_load(server, 3)  # warm up every worker
        initial_cpu_seconds, start = get_cpu_seconds(server), time.perf_counter()
        request_count = generate_load(server, arguments.seconds)
        elapsed = time.perf_counter() - start
        worker_cpu_seconds = [seconds - initial_cpu_seconds[pid] for pid, seconds in get_cpu_seconds(server).items()]
    wall_throughput, cpu_throughput = request_count / elapsed, request_count / max(worker_cpu_seconds)
    request_cpu_ms = 1000 * sum(worker_cpu_seconds) / request_count
    print(f"{worker_count:7}{wall_throughput:12.0f}{cpu_throughput:13.0f}{request_cpu_ms:20.2f}")
    return wall_throughput, cpu_throughput


def generate_load(server: Server, seconds: float) -> int:
    audio, deadline = synthesize_wav("ann", 10, utterance_index=1), time.monotonic() + seconds

    def run_client(_: int) -> int:
        request_count = 0
        while time.monotonic() < deadline:
            if request_count % REQUESTS_PER_CONNECTION == 0:
                client = HttpClient(server.port)
            client.post_audio("/v1/speakers/ann/verify", audio)
            request_count += 1
        return request_count

    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        return sum(pool.map(run_client, range(CLIENT_COUNT)))


if __name__ == "__main__":
    main()
