"""The store's files, migrations and exports."""

import importlib
import os
import pkgutil
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import select, text

import eigenvox.app.store
from eigenvox.app.errors import ConflictError, SetupError
from eigenvox.app.scopes import Scope
from eigenvox.app.service import Service
from eigenvox.app.settings import Settings
from eigenvox.app.store.audit import Actor, audit_events
from eigenvox.app.store.database import Database
from eigenvox.app.store.schema import metadata
from eigenvox.app.store.speaker_tables import scoring_models, voiceprints
from eigenvox.app.store.transfer import export_store, import_store
from tests.support.stores import TEST_ACTOR, enroll, identify, verify

for module in pkgutil.iter_modules(eigenvox.app.store.__path__, "eigenvox.app.store."):
    importlib.import_module(module.name)


def read_all_rows(database):
    """Return the rows of every table, except the audit events of exports and imports."""
    queries = {name: select(table) for name, table in metadata.tables.items()}
    queries["audit_events"] = select(audit_events).where(audit_events.c.action.not_in(["export", "import"]))
    with database.connect() as connection:
        return {name: sorted(connection.execute(query).all(), key=repr) for name, query in queries.items()}


def test_migrations_create_the_declared_schema(database_url):
    with Database.open(Settings(database_url=database_url)) as database, database.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_replicas_that_start_together_migrate_once(database_url):
    with ThreadPoolExecutor(4) as pool:
        databases = list(pool.map(Database.open, [Settings(database_url=database_url)] * 4))
    with databases[0].connect() as connection:
        assert connection.scalar(text("SELECT count(*) FROM alembic_version")) == 1
    for database in databases:
        database.close()


def test_open_error_names_the_cause(tmp_path):
    with Database.open(tmp_path / "newer.db") as database, database.begin_write() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(SetupError, match="newer eigenvox"):
        Database.open(tmp_path / "newer.db")
    (tmp_path / "notes.db").write_text("my notes " * 100)
    with pytest.raises(SetupError, match="not a database"):
        Database.open(tmp_path / "notes.db")
    assert (tmp_path / "notes.db").read_text() == "my notes " * 100
    with pytest.raises(SetupError, match="postgresql://") as error:
        Database.open(Settings(database_url="mysql://me:hunter2@localhost/db"))
    assert "hunter2" not in str(error.value)


def test_deleted_voiceprints_are_erased_from_the_file_and_the_wal(tmp_path, speaker_bundle):
    directory = tmp_path / "store"

    def read_store_files():
        return b"".join(file.read_bytes() for file in directory.iterdir() if file.suffix != ".db-shm")

    def sample_blob_fragments():
        with service.database.connect() as connection:
            columns = (voiceprints.c.content, scoring_models.c.content, scoring_models.c.index_row)
            blobs = [blob for column in columns for blob in connection.scalars(select(column))]
        return {blob[-start:][:16] for blob in blobs for start in range(32, len(blob) - 400, 500)} | {
            blob[-16:] for blob in blobs
        }

    with Service.open(Settings(data_dir=directory, speaker_bundle=str(speaker_bundle))) as service:
        names, stored = [f"p{number}" for number in range(12)], set()
        for utterance_index in (0, 1):
            for name in names:
                last = enroll(service, name, utterance_index=utterance_index, force=True)
            stored |= sample_blob_fragments()
        before = read_store_files()
        assert sum(fragment in before for fragment in stored) > 0.9 * len(stored)
        if os.name == "posix":
            assert {path.stat().st_mode & 0o077 for path in (directory, *directory.iterdir())} == {0}

        service.speakers.writer.delete_enrollment(names[-1], last.enrollment_id, TEST_ACTOR)
        for name in random.Random(0).sample(names[:-1], 8):
            service.speakers.writer.delete_speaker(name, TEST_ACTOR)
        deleted, after = stored - sample_blob_fragments(), read_store_files()
        assert len(deleted) > len(stored) / 2
        assert not [fragment for fragment in deleted if fragment in after]


def test_saved_bundle_loads_after_its_file_is_deleted(open_service, speaker_bundle, tmp_path):
    copy = shutil.copy(speaker_bundle, tmp_path / "mine.eigenvox")
    enroll(open_service(copy), "ann")
    copy.unlink()
    assert verify(open_service(None), "ann").decision == "accept"


def test_export_and_import_round_trip_every_row(open_service, database_url, tmp_path):
    source = open_service(url=f"sqlite:///{tmp_path / 'source.db'}")
    for name in ("ann", "bob", "007"):
        enroll(source, name, groups=["gold"])
    source.speakers.writer.delete_speaker("bob", TEST_ACTOR, opt_out=True)
    source.keys.create_key("ivr", [Scope.SCORE], TEST_ACTOR)
    llr = verify(source, "ann").llr
    export_store(source.database, tmp_path / "export.db", TEST_ACTOR)
    exported = (tmp_path / "export.db").read_bytes()

    target = open_service()  # has started once, and so has a saved bundle
    assert import_store(tmp_path / "export.db", target.database, TEST_ACTOR)["speakers"] == 2
    assert (tmp_path / "export.db").read_bytes() == exported
    assert read_all_rows(target.database) == read_all_rows(source.database)
    export_store(target.database, tmp_path / "round_trip.db", TEST_ACTOR)
    with Database.open(tmp_path / "round_trip.db") as round_trip:
        assert read_all_rows(round_trip) == read_all_rows(source.database)
    assert (verify(target, "ann").llr, identify(target, "007", group="gold").speaker_id) == (llr, "007")

    with pytest.raises(ConflictError, match="empty store"):
        import_store(tmp_path / "export.db", target.database, TEST_ACTOR)
    with pytest.raises(ConflictError, match="exists"):
        export_store(target.database, tmp_path / "export.db", TEST_ACTOR)


def test_import_into_a_store_with_only_its_first_key_merges_the_audit_trails(open_service, tmp_path):
    source, target = open_service(url=f"sqlite:///{tmp_path / 'source.db'}"), open_service()
    for name, service in {"old": source, "new": target}.items():
        service.keys.create_first_key(tmp_path / name, Actor(name))
    export_store(source.database, tmp_path / "export.db", TEST_ACTOR)
    for _ in range(2):
        import_store(tmp_path / "export.db", target.database, TEST_ACTOR)
    assert target.keys.list_keys() == source.keys.list_keys()
    assert [event.action for event in source.audit.list_events(9)] == ["export", "export", "create_key"]
    assert [(event.actor, event.action) for event in target.audit.list_events(9)] == [
        *2 * [("tester", "import")],
        ("tester", "export"),
        ("new", "create_key"),
        ("old", "create_key"),
    ]


def test_import_rejects_a_newer_export_and_names_the_file(open_service, tmp_path):
    with Database.open(tmp_path / "newer.db") as database, database.begin_write() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(SetupError, match="newer eigenvox") as error:
        import_store(tmp_path / "newer.db", open_service().database, TEST_ACTOR)
    assert str(tmp_path / "newer.db") in str(error.value)


@pytest.mark.parametrize("size_fraction", [0, 0.5, 0.95])
def test_truncated_export_imports_nothing(open_service, tmp_path, size_fraction):
    source = open_service(url=f"sqlite:///{tmp_path / 'source.db'}")
    enroll(source, "ann")
    file = tmp_path / "export.db"
    export_store(source.database, file, TEST_ACTOR)
    os.truncate(file, round(file.stat().st_size * size_fraction))
    target = open_service()
    with pytest.raises(SetupError, match="damaged"):
        import_store(file, target.database, TEST_ACTOR)
    assert target.speakers.reader.count_speakers() == 0


def test_export_error_names_the_missing_directory(tmp_path):
    with (
        Database.open(tmp_path / "eigenvox.db") as database,
        pytest.raises(SetupError, match=r"no directory .*absent\. "),
    ):
        export_store(database, tmp_path / "absent" / "export.db", TEST_ACTOR)
