"""The CPU time and memory that the margin costs in a large store.

    python -m benchmarks.load.margin_cost [--bundle BUNDLE] [--size 100000] [--postgres URL]

The speakers are synthetic: copies of a few hundred voiceprints of generated speech. Requests are timed in-process,
without extraction, once with all margins at 0 and once with positive margins, which need the neighbor search.
100,000 speakers take about 7 GB of temporary disk.
"""

import time
import tracemalloc
import uuid
from collections.abc import Callable
from dataclasses import replace
from itertools import batched
from statistics import median
from unittest.mock import patch

import numpy as np
from sqlalchemy import insert

from benchmarks.support.service import create_service_parser, create_temp_store
from eigenvox.app.enrollment_sample import EnrollmentSample
from eigenvox.app.service import Service
from eigenvox.app.speakers.margin_tracker import MarginTracker
from eigenvox.app.store.schema import get_utc_now
from eigenvox.app.store.speaker_change_log import append_changes
from eigenvox.app.store.speaker_tables import enrollments, scoring_models, speakers, voiceprints
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.speaker.decision import Costs
from eigenvox.engine.speaker.margin import MarginEstimate
from tests.support.stores import TEST_ACTOR
from tests.support.voices import SAMPLE_RATE, synthesize_speech

VOICE_COUNT = 300
INSERT_BATCH_SIZE = 2000
REPEAT_COUNT = 30


def main() -> None:
    parser = create_service_parser(__doc__)
    parser.add_argument("--size", type=int, default=100_000)
    arguments = parser.parse_args()
    with create_temp_store(arguments.bundle, arguments.postgres) as settings, Service.open(settings) as service:
        speaker_service, system = service.speakers, service.speakers.system
        voices = [system.extractor.extract([synthesize_speech(index, 7)], SAMPLE_RATE) for index in range(VOICE_COUNT)]
        fill_store(service, voices, arguments.size)
        tracker, writer = speaker_service.margin_tracker, speaker_service.writer
        results = {"first sync, ms": measure_cpu_ms(tracker.sync), "idle sync, ms": measure_cpu_ms(tracker.sync)}
        writer.enroll("0", EnrollmentSample(voices[0], "copy"), TEST_ACTOR)
        results["sync after a change outside the sample, ms"] = measure_cpu_ms(tracker.sync)
        writer.delete_speaker(next(iter(tracker.sync()._index_by_id)), TEST_ACTOR)
        results["sync after a change inside the sample, ms"] = measure_cpu_ms(tracker.sync)

        tracemalloc.start()
        new_tracker = MarginTracker(service.database, system, speaker_service.models)
        margins = new_tracker.sync()
        results["memory, MB"], results["peak memory, MB"] = (size / 1e6 for size in tracemalloc.get_traced_memory())
        tracemalloc.stop()

        speaker_service.gallery.sync()
        requests = {
            "verify": lambda: speaker_service.verify("0", voices[1], Costs(), TEST_ACTOR),
            "identify": lambda: speaker_service.identify(voices[1], Costs(), TEST_ACTOR),
        }
        for name, request in requests.items():
            times: dict[float, list[float]] = {0.0: [], 1.0: []}
            for margin in [*times] * REPEAT_COUNT:
                estimate = MarginEstimate(np.full_like(margins.estimate.speaker_margins, margin))
                with patch.object(tracker, "_margins", replace(margins, estimate=estimate)):
                    times[margin].append(measure_cpu_ms(request))
            results |= {f"{name}, margin {margin:g}, ms": median(values) for margin, values in times.items()}
    print(*(f"{name:46}{value:8.2f}" for name, value in results.items()), sep="\n")


def fill_store(service: Service, voices: list[Voiceprint], size: int) -> None:
    """Insert the rows that enrolling `size` speakers on copies of `voices` would write."""
    system, models, timestamp = service.speakers.system, service.speakers.models, get_utc_now()
    scoring = system.enroll([[voiceprint] for voiceprint in voices])
    index_rows = system.compute_index_vectors(scoring).astype("<f4")
    model_rows = [
        {"back_end": models.bundle_fingerprint, "index_row": row.tobytes(), "content": scoring[[index]].to_bytes()}
        for index, row in enumerate(index_rows)
    ]
    voiceprint_rows = [
        {"speech_seconds": voiceprint.seconds, "content": voiceprint.to_bytes()} for voiceprint in voices
    ]
    for indices in batched(range(size), INSERT_BATCH_SIZE, strict=False):
        batch = [(str(index), uuid.uuid4().hex, index % len(voices)) for index in indices]
        with service.database.begin_write() as connection:
            connection.execute(
                insert(speakers).values(created_at=timestamp, last_used_at=timestamp),
                [{"id": speaker_id} for speaker_id, _, _ in batch],
            )
            connection.execute(
                insert(enrollments).values(audio_digest="synthetic", created_at=timestamp),
                [{"id": enrollment_id, "speaker_id": speaker_id} for speaker_id, enrollment_id, _ in batch],
            )
            connection.execute(
                insert(voiceprints).values(extractor=models.extractor_fingerprint),
                [{"enrollment_id": enrollment_id, **voiceprint_rows[index]} for _, enrollment_id, index in batch],
            )
            connection.execute(
                insert(scoring_models).values(extractor=models.extractor_fingerprint),
                [{"speaker_id": speaker_id, **model_rows[index]} for speaker_id, _, index in batch],
            )
            append_changes(connection, [speaker_id for speaker_id, _, _ in batch])


def measure_cpu_ms(function: Callable[[], object]) -> float:
    start = time.process_time()
    function()
    return 1000 * (time.process_time() - start)


if __name__ == "__main__":
    main()
