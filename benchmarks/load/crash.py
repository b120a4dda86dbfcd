"""Kill the service repeatedly while clients enroll, and check the store after each kill.

    python -m benchmarks.load.crash [--kills 50] [--postgres URL]

This kills the service's process, not the machine or the database server. The voices are synthetic.
"""

import json
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from sqlalchemy import select, text

from benchmarks.support.cli import report_checks
from benchmarks.support.service import HttpClient, create_service_parser, create_temp_store, start_server
from eigenvox.app.service import Service
from eigenvox.app.settings import Settings
from eigenvox.app.speakers.results import MIN_ENROLLED_SECONDS
from eigenvox.app.store.audit import audit_events
from eigenvox.app.store.speaker_tables import enrollments, scoring_models, speaker_changes, speakers
from eigenvox.engine.speaker.batches import SpeakerModels
from tests.support.voices import encode_wav, synthesize_speech

CLIENT_COUNT = 8
SPEAKERS_PER_ROUND = 12  # few, so that clients often enroll the same speaker concurrently


def main() -> None:
    parser = create_service_parser(__doc__)
    parser.add_argument("--kills", type=int, default=50)
    arguments = parser.parse_args()
    acknowledged: set[tuple[str, str]] = set()
    lost: set[tuple[str, str]] = set()
    inconsistent: set[str] = set()
    with create_temp_store(arguments.bundle, arguments.postgres) as store:
        for round_index in range(arguments.kills):
            acknowledged |= enroll_until_killed(store, round_index)
            with Service.open(store) as service:
                stored = list_stored_enrollments(service)
                lost |= acknowledged - stored
                inconsistent |= find_inconsistent_speakers(
                    service, "" if round_index + 1 == arguments.kills else f"round{round_index}-"
                )
    print(f"{arguments.kills} kills on {'PostgreSQL' if arguments.postgres else 'SQLite'}, {CLIENT_COUNT} clients")
    print(f"acknowledged {len(acknowledged)}, lost {len(lost)}, inconsistent speakers {len(inconsistent)}")
    print(f"committed, but killed before the response: {len(stored - acknowledged)}")
    report_checks(
        {
            "no acknowledged enrollment is lost": bool(acknowledged) and not lost,
            "no speaker is inconsistent": not inconsistent,
        }
    )


def enroll_until_killed(store: Settings, round_index: int) -> set[tuple[str, str]]:
    samples, acknowledged, first_response = synthesize_speech(seconds=3.5), set(), threading.Event()

    def run_client(seed: int) -> None:
        client, rng = HttpClient(server.port), random.Random(f"{round_index} {seed}")
        while True:
            speaker_id = f"round{round_index}-{rng.randrange(SPEAKERS_PER_ROUND)}"
            audio = encode_wav(samples * rng.uniform(0.5, 1))  # a different gain gives a different audio digest
            try:
                response, body = client.send_request("POST", f"/v1/speakers/{speaker_id}/enrollments?force=true", audio)
            except ConnectionError:
                return
            if response.status not in (200, 201):
                raise RuntimeError(body)
            acknowledged.add((speaker_id, json.loads(body)["enrollment_id"]))
            first_response.set()

    with ThreadPoolExecutor(CLIENT_COUNT) as pool, start_server(store) as server:
        clients = pool.map(run_client, range(CLIENT_COUNT))
        first_response.wait(60)
        time.sleep(random.Random(round_index).uniform(0, 0.6))
        server.stop(kill=True)
        list(clients)
    return acknowledged


def list_stored_enrollments(service: Service) -> set[tuple[str, str]]:
    with service.database.connect() as connection:
        if service.database.is_sqlite and (check_result := connection.scalar(text("PRAGMA integrity_check"))) != "ok":
            raise RuntimeError(check_result)
        return set(map(tuple, connection.execute(select(enrollments.c.speaker_id, enrollments.c.id))))


def find_inconsistent_speakers(service: Service, prefix: str) -> set[str]:
    """Return the ids with `prefix` whose enrollments, voiceprints, audit events, change log and model disagree."""
    with service.database.begin_snapshot() as connection:
        ids = connection.scalars(select(speakers.c.id).where(speakers.c.id.startswith(prefix))).all()
        enrollment_counts = Counter(connection.scalars(select(enrollments.c.speaker_id)))
        audit_counts = Counter(connection.scalars(select(audit_events.c.speaker_id).filter_by(outcome="forced")))
        logged_ids = set(connection.scalars(select(speaker_changes.c.speaker_id)))
        voiceprints = service.speakers.models.load_voiceprints(connection, ids)
        query = select(scoring_models.c.speaker_id, scoring_models.c.content)
        models = dict(connection.execute(query.where(scoring_models.c.speaker_id.in_(ids))).all())

    def is_consistent(speaker_id: str) -> bool:
        speaker_voiceprints = voiceprints[speaker_id]
        if not (
            0 < len(speaker_voiceprints) == enrollment_counts[speaker_id] == audit_counts[speaker_id]
            and speaker_id in logged_ids
        ):
            return False
        has_enough_speech = sum(voiceprint.seconds for voiceprint in speaker_voiceprints) >= MIN_ENROLLED_SECONDS
        if not has_enough_speech or speaker_id not in models:
            return has_enough_speech == (speaker_id in models)
        rebuilt, stored = (
            service.speakers.system.enroll([speaker_voiceprints]),
            SpeakerModels.from_bytes([models[speaker_id]]),
        )
        pairs = zip(
            (rebuilt.quality_measures, *rebuilt.vectors), (stored.quality_measures, *stored.vectors), strict=True
        )
        return all(np.allclose(*pair, rtol=2e-3, atol=1e-3) for pair in pairs)

    return {speaker_id for speaker_id in ids if not is_consistent(speaker_id)}


if __name__ == "__main__":
    main()
