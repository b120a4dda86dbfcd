"""No checkpoint overlaps a write, which can corrupt the file before SQLite 3.51.3.

Two `Database` objects share no lock in memory, so they stand for two processes.
"""

import pytest
from sqlalchemy import event, text

from eigenvox.app import readiness
from eigenvox.app.errors import UnavailableError
from eigenvox.app.store import database as database_module
from eigenvox.app.store.database import Database


@pytest.fixture
def databases(tmp_path, monkeypatch):
    with Database.open(tmp_path / "store.db") as first, Database.open(tmp_path / "store.db") as second:
        monkeypatch.setattr(database_module, "CHECKPOINT_TIMEOUT_MS", 100)
        monkeypatch.setattr(database_module, "LOCK_TIMEOUT_MS", 100)
        yield first, second


def test_checkpoint_does_not_run_during_a_write(databases, tmp_path):
    writer, checkpointer = databases
    wal_file, store_file = tmp_path / "store.db-wal", tmp_path / "store.db"
    content = store_file.read_bytes()
    with writer.begin_write():
        checkpointer.truncate_wal()
        assert store_file.read_bytes() == content
    checkpointer.truncate_wal()
    assert store_file.read_bytes() != content
    assert wal_file.stat().st_size == 0


def test_write_does_not_start_until_the_commit_of_another_has_returned(databases):
    """An automatic checkpoint runs at the end of COMMIT, when SQLite's own write lock is already free."""
    first, second = databases
    errors = []

    def commit_then_start_write(connection):
        connection.connection.commit()
        with pytest.raises(UnavailableError) as error, second.begin_write():
            pass
        errors.append(error.value.code)

    with first.begin_write() as connection:
        connection.execute(text("CREATE TABLE example (value)"))
        event.listen(connection, "commit", commit_then_start_write)
    assert errors == ["database_unavailable"]


def test_service_is_not_ready_while_a_write_is_overdue(open_service, monkeypatch):
    service = open_service()
    monkeypatch.setattr(readiness, "COMMIT_TIMEOUT_SECONDS", 0)
    with service.database.begin_write(), pytest.raises(UnavailableError, match="locked"):
        readiness.check_readiness(service.database, service.speakers.fingerprint)
    readiness.check_readiness(service.database, service.speakers.fingerprint)
