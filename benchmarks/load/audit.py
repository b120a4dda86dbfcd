"""The cost of committing audit events, for 1, 16 and 128 concurrent requests that do nothing else.

python -m benchmarks.load.audit [--seconds 2] [--postgres URL]
"""

import asyncio
import statistics
import time

from benchmarks.support.cli import print_table
from benchmarks.support.service import create_service_parser, create_temp_store
from eigenvox.app.store.audit import AuditTrail
from eigenvox.app.store.database import Database
from eigenvox.app.store.group_commit import defer_commits
from tests.support.stores import TEST_ACTOR

CLIENT_COUNTS = (1, 16, 128)


def main() -> None:
    parser = create_service_parser(__doc__)
    parser.add_argument("--seconds", type=float, default=2)
    arguments = parser.parse_args()
    with create_temp_store("speaker-fast", arguments.postgres) as store, Database.open(store) as database:
        audit = AuditTrail(database)
        rows = [asyncio.run(measure_commits(audit, count, arguments.seconds)) for count in CLIENT_COUNTS]
        audit.close()
    print_table([["Concurrent requests", "Median wait, ms", "CPU per event, ms", "Events per second"], *rows])


async def measure_commits(audit: AuditTrail, client_count: int, seconds: float) -> list[str]:
    latencies: list[float] = []
    initial_cpu_seconds, deadline = time.process_time(), time.perf_counter() + seconds

    async def run_client(speaker_id: str) -> None:
        while (start := time.perf_counter()) < deadline:
            async with defer_commits():
                audit.commit_events(TEST_ACTOR.create_event("verify", None, "accept", speaker_id=speaker_id, llr=9.0))
            latencies.append(time.perf_counter() - start)

    await asyncio.gather(*(run_client(str(index)) for index in range(client_count)))
    cpu_ms = 1000 * (time.process_time() - initial_cpu_seconds) / len(latencies)
    median_ms = 1000 * statistics.median(latencies)
    return [str(client_count), f"{median_ms:.1f}", f"{cpu_ms:.2f}", f"{len(latencies) / seconds:.0f}"]


if __name__ == "__main__":
    main()
