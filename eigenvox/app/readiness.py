"""The checks behind /readyz."""

import os
import tempfile
from pathlib import Path

from sqlalchemy import delete, insert

from eigenvox.app.errors import UnavailableError
from eigenvox.app.store.bundles import BundleRepository, bundles
from eigenvox.app.store.database import Database
from eigenvox.app.store.group_commit import COMMIT_TIMEOUT_SECONDS

PROBE_BYTES = 1024**2  # more than an enrollment writes: a full disk can still take small writes
PROBE_FINGERPRINT = "write-probe"


def check_readiness(database: Database, speaker_fingerprint: str) -> None:
    """Raise UnavailableError unless the store can be read and written, and uploads can be spooled."""
    BundleRepository(database).require_saved(speaker_fingerprint)
    if database.has_write_failure or database.pending_write_seconds > COMMIT_TIMEOUT_SECONDS:
        raise UnavailableError(
            "The database rejects writes: it is full, read-only or locked. The server log has the cause.",
            "database_unavailable",
        )
    _check_directory(None, "temporary directory")
    if database.is_sqlite:
        _check_directory(Path(str(database)).parent, "store's directory")


def probe_failed_database(database: Database) -> None:
    """If a write has failed, insert and delete a row of PROBE_BYTES, and clear the failure once that commits."""
    if not database.has_write_failure:
        return
    with database.begin_write() as connection:
        row = {"fingerprint": PROBE_FINGERPRINT, "task": "", "header": "", "content": os.urandom(PROBE_BYTES)}
        connection.execute(insert(bundles), row)
        connection.execute(delete(bundles).filter_by(fingerprint=PROBE_FINGERPRINT))
    database.has_write_failure = False


def _check_directory(directory: Path | None, description: str) -> None:
    """Write an unnamed file of PROBE_BYTES. Unlike the free space, that also reflects quotas and read-only mounts."""
    try:
        with tempfile.TemporaryFile(dir=directory) as file:
            file.write(bytes(PROBE_BYTES))
    except OSError as error:
        raise UnavailableError(
            f"The {description} cannot be written: {os.strerror(error.errno or 0)}.", "storage_unavailable"
        ) from error
