"""Erasure and the exports cover every table. A new table fails these tests until it is populated and classified."""

import hashlib
import json
from base64 import b64decode
from datetime import UTC, datetime

from eigenvox.app.store.database import Database
from eigenvox.app.store.transfer import export_store
from eigenvox.app.streaming.results import CallResult
from tests.support.api import ANN_SECOND_WAV, ANN_WAV, get_error
from tests.support.privacy import find_tables_containing, read_tables
from tests.support.server import UNREACHABLE_URL
from tests.support.stores import TEST_ACTOR, enroll, extract_sample, identify

SPEAKER_ID = "+15550100"
DIGEST = hashlib.sha256(SPEAKER_ID.encode()).hexdigest()
TABLES_WITHOUT_SPEAKER_DATA = {
    *("alembic_version", "api_keys", "bundles", "bundles_in_use", "webhooks", "write_probe"),
    *("languages", "language_enrollments", "language_voiceprints", "routers", "watchlists", "watchlist_members"),
}
TABLES_AFTER_ERASURE = {"audit_events", "erasures", "opt_outs", "speaker_changes", "webhook_messages"}
UNEXPORTED_TABLES = {"calls", "call_speakers", "webhook_messages"}


def create_call(stream_id, **fields):
    return CallResult(call_id="call", stream_id=stream_id, started_at=datetime.now(UTC), **fields)


def populate_speaker(service):
    """Give the only speaker a row in every table that can hold a speaker's data."""
    client, path = service.client, f"/v1/speakers/{SPEAKER_ID}"
    client.put("/v1/webhooks/crm", json={"url": UNREACHABLE_URL.replace(":0", ":1")}).raise_for_status()
    client.delete(f"{path}?opt_out=true").raise_for_status()
    client.delete(f"/v1/opt-outs/{SPEAKER_ID}").raise_for_status()
    client.post(f"{path}/enrollments?group=gold&consent_reference=form-1", content=ANN_WAV).raise_for_status()
    client.post(f"{path}/verify", content=ANN_SECOND_WAV, headers={"X-Request-ID": SPEAKER_ID}).raise_for_status()
    assert identify(service, "bob").speaker_id is None  # audited as the best candidate
    service.calls.repository.insert_call(create_call("a", speaker_id=SPEAKER_ID))
    service.calls.repository.store_final_result(create_call("a", speaker_id=SPEAKER_ID, final=True), b"voiceprint")


def count_speaker_rows(database):
    return {name: len(rows) for name, rows in read_tables(database).items() if name not in TABLES_WITHOUT_SPEAKER_DATA}


def test_speaker_export_has_every_row_of_the_speaker_and_no_other(deployment):
    service = deployment.open_replica()
    populate_speaker(service)
    expected_counts = count_speaker_rows(service.database)
    assert expected_counts.pop("opt_outs") == 0  # no enrolled speaker has one
    assert all(expected_counts.values())
    expected_counts["audit_events"] = repr(read_tables(service.database)["audit_events"]).count(SPEAKER_ID) - 1
    (stored_voiceprint,) = read_tables(service.database)["voiceprints"]
    enroll(service, "bob", groups=["gold"])
    service.client.delete("/v1/speakers/cy?opt_out=true").raise_for_status()

    tables = service.client.get(f"/v1/speakers/{SPEAKER_ID}/export").raise_for_status().json()["tables"]
    assert {name: len(rows) for name, rows in tables.items()} == expected_counts
    assert tables["enrollments"][0]["consent_reference"] == "form-1"
    assert b64decode(tables["voiceprints"][0]["content"]) == stored_voiceprint.content
    assert [event.speaker_id for event in service.audit.list_events(9, action="export_speaker")] == [SPEAKER_ID]
    assert len(service.client.get("/v1/speakers/cy/export").json()["tables"]["opt_outs"]) == 1
    assert get_error(service.client.get("/v1/speakers/unknown/export")) == (404, "speaker_not_found")


def test_store_export_has_every_table(deployment, tmp_path):
    service = deployment.open_replica()
    populate_speaker(service)
    row_counts = export_store(service.database, tmp_path / "export.db", TEST_ACTOR)
    assert read_tables(service.database).keys() - row_counts.keys() == {"alembic_version", *UNEXPORTED_TABLES}
    with Database.open(tmp_path / "export.db") as export:
        assert {name: len(rows) for name, rows in read_tables(export).items() if name in row_counts} == row_counts


def test_erased_id_is_in_no_table_and_no_file(deployment, tmp_path):
    service = deployment.open_replica()
    populate_speaker(service)
    event_count = len(service.audit.list_events(100))
    service.client.delete(f"/v1/speakers/{SPEAKER_ID}?erase_id=true&opt_out=true").raise_for_status()
    assert len(service.audit.list_events(100)) == event_count + 3
    refusal = service.client.post(f"/v1/speakers/{SPEAKER_ID}/enrollments", content=ANN_WAV)
    assert get_error(refusal) == (409, "opted_out")
    service.audit.commit_events(TEST_ACTOR.create_event("identify", None, candidate_speaker_id=SPEAKER_ID))  # in flight

    assert find_tables_containing(service.database, SPEAKER_ID) == set()
    assert {name for name, count in count_speaker_rows(service.database).items() if count} == TABLES_AFTER_ERASURE
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert service.erasure_log.path in files
    assert not [path for path in files if SPEAKER_ID.encode() in path.read_bytes()]
    (message,) = (json.loads(row.body) for row in read_tables(service.database)["webhook_messages"])
    assert (message["type"], message["data"]["speaker_id_sha256"]) == ("erasure.completed", DIGEST)

    (opt_out,) = service.client.get("/v1/opt-outs").json()["opt_outs"]
    assert opt_out["speaker_id"] == f"erased:{DIGEST}"
    service.client.delete(f"/v1/opt-outs/{opt_out['speaker_id']}").raise_for_status()
    enroll(service, SPEAKER_ID, "ann")
    assert [event.action for event in service.audit.list_events(9, speaker_id=SPEAKER_ID)] == ["enroll"]


def test_id_of_a_speaker_deleted_earlier_can_be_erased(deployment):
    service = deployment.open_replica()
    populate_speaker(service)
    service.client.delete(f"/v1/speakers/{SPEAKER_ID}?opt_out=true").raise_for_status()
    assert find_tables_containing(service.database, SPEAKER_ID) == TABLES_AFTER_ERASURE - {"erasures"}
    for _ in range(2):
        assert service.client.delete(f"/v1/speakers/{SPEAKER_ID}?erase_id=true").status_code == 204
    assert find_tables_containing(service.database, SPEAKER_ID) == set()


def test_other_replica_evicts_a_speaker_whose_id_was_erased(deployment):
    first, second = deployment.open_replica(), deployment.open_replica()

    def list_candidates():
        result = identify(second, "ann")
        assert result.gallery_size == len(result.candidates)
        return {candidate.speaker_id for candidate in result.candidates}

    for speaker_id in ("ann", "bob", "cy"):
        enroll(first, speaker_id)
    assert list_candidates() == {"ann", "bob", "cy"}
    first.speakers.writer.delete_speaker("ann", TEST_ACTOR, erase_id=True)
    assert list_candidates() == {"bob", "cy"}
    enroll(first, "ann")
    assert list_candidates() == {"ann", "bob", "cy"}
    for speaker_id in ("ann", "cy"):
        first.speakers.writer.delete_speaker(speaker_id, TEST_ACTOR, erase_id=True)
    enroll(first, "cy")
    assert list_candidates() == {"bob", "cy"}


def test_deleting_a_reused_call_id_erases_the_earlier_stream(deployment):
    service = deployment.open_replica()
    repository = service.calls.repository
    for stream_id in ("a", "b", "c"):
        repository.insert_call(create_call(stream_id))
    repository.store_final_result(create_call("a", final=True), extract_sample(service, "ann").voiceprint.to_bytes())
    assert repository.get_voiceprint("a")
    service.client.delete("/v1/calls/call").raise_for_status()
    assert not repository.store_final_result(create_call("b", final=True), b"voiceprint")
    assert read_tables(service.database)["calls"] == []
