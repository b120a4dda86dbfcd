"""A restored store repeats the erasures and opt-outs that came after its backup."""

import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from eigenvox.app.errors import ConflictError, InvalidRequestError, SetupError
from eigenvox.app.privacy.erasure_log import ErasureLog, read_logs
from eigenvox.app.store import speaker_repository
from eigenvox.app.store.database import Database
from eigenvox.app.store.erasure_records import build_pseudonym
from eigenvox.app.store.transfer import export_store
from eigenvox.cli import app
from tests.support.privacy import find_tables_containing, read_tables
from tests.support.server import UNREACHABLE_URL
from tests.support.stores import TEST_ACTOR, enroll, enroll_member, extract_sample, identify, verify
from tests.support.voices import synthesize_wav

ERASED_ID = "+15550100"
RELEASED_STORE = Path(__file__).parents[2] / "fixtures" / "release-0.1.0" / "store.db"


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def list_speaker_ids(service):
    return [speaker.speaker_id for speaker in service.speakers.reader.list_speakers(100).speakers]


def list_enrollment_ids(service, speaker_id):
    return [entry.enrollment_id for entry in service.speakers.reader.get_speaker(speaker_id).enrollments]


def populate_store(service):
    for speaker_id in ("ann", "bob", ERASED_ID):
        enroll(service, speaker_id)
    enroll(service, "ann", utterance_index=1)
    service.client.delete("/v1/speakers/returning?opt_out=true").raise_for_status()
    service.client.put("/v1/watchlists/fraud").raise_for_status()
    service.watchlists.enroll_member("fraud", "cleared", extract_sample(service, "bob"), TEST_ACTOR)


def erase_data(service):
    """Return ann's LLR after the erasures."""
    for path in (
        f"speakers/ann/enrollments/{list_enrollment_ids(service, 'ann')[0]}",
        "speakers/bob?opt_out=true",
        f"speakers/{ERASED_ID}?opt_out=true&erase_id=true",
        "speakers/never-enrolled?opt_out=true",
        "opt-outs/returning",
        "watchlists/fraud/members/cleared",
    ):
        service.client.delete(f"/v1/{path}").raise_for_status()
    return verify(service, "ann").llr


def assert_erased(service, expected_llr):
    assert list_speaker_ids(service) == ["ann"]
    assert len(read_tables(service.database)["enrollments"]) == 1
    assert verify(service, "ann").llr == pytest.approx(expected_llr, abs=1e-3)
    assert [candidate.speaker_id for candidate in identify(service, "bob").candidates] == ["ann"]
    for speaker_id in ("bob", ERASED_ID, "never-enrolled"):
        with pytest.raises(ConflictError, match="opted out"):
            enroll(service, speaker_id, "bob")
    assert find_tables_containing(service.database, ERASED_ID) == set()
    assert enroll(service, "returning", "bob").status == "enrolled"


def test_restored_backup_is_corrected_at_startup(deployment):
    populate_store(deployment.open_replica())
    deployment.create_backup()
    llr = erase_data(deployment.open_replica())
    deployment.restore_backup()

    service = deployment.open_replica()
    assert_erased(service, llr)
    log_content = service.erasure_log.path.read_text()
    assert not [speaker_id for speaker_id in ("ann", "bob", "returning", ERASED_ID) if speaker_id in log_content]
    assert service.erasure_log.path.stat().st_mode & 0o077 == 0
    assert deployment.open_replica().erasure_log.path.read_text() == log_content
    assert len(service.audit.list_events(9, action="apply_erasures")) == 1


def test_import_applies_the_log_of_a_lost_store(deployment, tmp_path):
    lost = deployment.open_replica(database_url=f"sqlite:///{tmp_path / 'lost.db'}")
    populate_store(lost)
    export_store(lost.database, tmp_path / "export.db", TEST_ACTOR)
    llr = erase_data(lost)
    deployment.close()
    (tmp_path / "lost.db").unlink()

    store_options = ("--database-url", deployment.database_url, "--data-dir", deployment.data_dir)
    output = run_command("import", tmp_path / "export.db", "--erasure-log", lost.erasure_log.path, *store_options)
    assert "1 speakers, 1 voiceprints" in output
    assert_erased(deployment.open_replica(), llr)


def test_import_into_an_empty_store_that_has_read_its_log(deployment, tmp_path):
    log_path = tmp_path / "shared.jsonl"
    lost = deployment.open_replica(database_url=f"sqlite:///{tmp_path / 'lost.db'}", erasure_log=log_path)
    populate_store(lost)
    export_store(lost.database, tmp_path / "export.db", TEST_ACTOR)
    llr = erase_data(lost)

    service = deployment.open_replica(erasure_log=log_path)
    run_command("import", tmp_path / "export.db", "--database-url", deployment.database_url, "--data-dir", tmp_path)
    assert_erased(service, llr)


def test_old_records_do_not_erase_a_later_enrollment(deployment, tmp_path):
    service = deployment.open_replica()
    for speaker_id in ("ann", "bob"):
        enroll(service, speaker_id)
    deployment.create_backup()
    service = deployment.open_replica()
    for speaker_id in ("ann", "bob"):
        service.client.delete(f"/v1/speakers/{speaker_id}?opt_out=true&erase_id=true").raise_for_status()
    old_log = service.erasure_log.path.rename(tmp_path / "old.jsonl")
    deployment.restore_backup()

    service = deployment.open_replica()
    new_ann = enroll(service, "ann", utterance_index=1)  # before the operator applies the log
    assert identify(service, "bob").speaker_id == "bob"
    command = ("apply-erasures", old_log, "--database-url", deployment.database_url, "--data-dir", deployment.data_dir)
    assert "Applied 8 records" in run_command(*command)
    assert [candidate.speaker_id for candidate in identify(service, "bob").candidates] == ["ann"]
    assert list_enrollment_ids(service, "ann") == [new_ann.enrollment_id]
    assert [event.subject for event in service.audit.list_events(9, speaker_id="ann")] == [new_ann.enrollment_id]
    assert enroll(service, "ann", utterance_index=1).duplicate

    service.client.delete("/v1/opt-outs/bob").raise_for_status()
    new_bob = enroll(service, "bob")
    assert "Applied 0 records" in run_command(*command)
    assert list_enrollment_ids(deployment.open_replica(), "bob") == [new_bob.enrollment_id]
    assert [event.subject for event in service.audit.list_events(9, speaker_id="bob")] == [new_bob.enrollment_id]


def insert_opt_out(database, speaker_id):
    with database.begin_write() as connection:
        speaker_repository.insert_opt_out(connection, speaker_id)


def has_opt_out(database, speaker_id):
    with database.connect() as connection:
        return speaker_repository.has_opt_out(connection, speaker_id)


def test_running_replicas_keep_their_logs_and_the_store_equal(tmp_path):
    with Database.open(tmp_path / "eigenvox.db") as database:
        logs = [ErasureLog(database, tmp_path / name) for name in ("shared.jsonl", "shared.jsonl", "other.jsonl")]

        def sync_logs():
            for log in logs:
                log.sync()
            return {len(log.path.read_text().splitlines()) for log in logs}

        insert_opt_out(database, "ann")
        assert sync_logs() == {1}
        insert_opt_out(database, "bob")
        assert sync_logs() == {2}
        with database.begin_write() as connection:  # a failover loses the last commit
            connection.exec_driver_sql("DELETE FROM erasures WHERE revision = 2")
            connection.exec_driver_sql("DELETE FROM opt_outs WHERE speaker_id = 'bob'")
        insert_opt_out(database, "cy")
        assert sync_logs() == {3}
        assert has_opt_out(database, "bob")
        logs[0].path.unlink()
        assert sync_logs() == {3}


def test_damaged_or_unwritable_log_loses_no_record(tmp_path, caplog):
    with Database.open(tmp_path / "eigenvox.db") as database:
        insert_opt_out(database, "ann")
        path = tmp_path / "directory" / "log.jsonl"
        path.parent.write_text("a file, so the log cannot be created")
        log = ErasureLog(database, path)
        log.sync()
        assert "EIGENVOX_ERASURE_LOG" in caplog.text
        path.parent.unlink()
        log.sync()
        (record,) = read_logs([path])

        path.write_bytes(path.read_bytes()[:30])
        ErasureLog(database, path).sync()
        with pytest.raises(SetupError, match="Line 1 of"):
            read_logs([path])
        path.write_text(path.read_text().splitlines()[1])
        assert read_logs([path]) == [record]


def test_migration_records_the_audited_erasures_of_a_released_store(tmp_path):
    path = Path(shutil.copy(RELEASED_STORE, tmp_path))
    with Database.open(path) as database, Database.open(tmp_path / "other.db") as other:
        log_path = tmp_path / "log.jsonl"
        ErasureLog(database, log_path).sync()
        assert [record.kind for record in read_logs([log_path])] == ["speaker", "opt_out"]
        ErasureLog(other, log_path).sync()
        assert has_opt_out(other, "di")


def test_restore_drops_the_pending_messages_about_an_erased_member(deployment):
    service = deployment.open_replica()
    service.client.put("/v1/webhooks/crm", json={"url": UNREACHABLE_URL, "events": ["watchlist.hit"]})
    service.client.put("/v1/watchlists/fraud")
    for member_id in ("eve", "bob"):
        enroll_member(service, member_id)
        service.client.post("/v1/identify?watchlist=fraud", content=synthesize_wav(member_id, 6, 9))
    deployment.create_backup()
    deployment.open_replica().client.delete("/v1/watchlists/fraud/members/eve").raise_for_status()
    deployment.restore_backup()
    messages = read_tables(deployment.open_replica().database)["webhook_messages"]
    assert [message.watchlist_member_id for message in messages] == ["bob"]


def test_id_in_the_form_of_a_pseudonym_is_refused(deployment):
    service = deployment.open_replica()
    enroll(service, "ann")
    assert identify(service, "ann").speaker_id == "ann"
    with pytest.raises(InvalidRequestError, match="reserved for erased ids"):
        enroll(service, build_pseudonym("ann"), "bob")
    assert identify(service, "ann").speaker_id == "ann"
