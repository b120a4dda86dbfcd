"""The lock that keeps SQLite's writes and checkpoints from overlapping, across threads and processes.

Before SQLite 3.51.3, a checkpoint can corrupt the file if another connection commits while it starts (the "WAL-reset
bug"). The store's own write lock does not prevent that: an automatic checkpoint runs inside COMMIT after that lock is
released, and a TRUNCATE checkpoint proceeds without it when the busy timeout expires.
"""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

POLL_INTERVAL_SECONDS = 0.001  # SQLite's busy handler backs off to 100 ms, longer than most commits


class LockTimeoutError(TimeoutError):
    def __init__(self) -> None:
        super().__init__("another transaction holds the write lock")


class SqliteLock:
    """An exclusive transaction on the empty database `FILE-lock`, which is a portable file lock that writes nothing."""

    def __init__(self, store_file: Path) -> None:
        self._file = Path(f"{store_file.resolve()}-lock")
        self._thread_lock = threading.Lock()  # so that only one thread of this process polls
        self._connection: sqlite3.Connection | None = None  # opened on first use: an import only reads its source

    @contextmanager
    def acquire(self, timeout_seconds: float) -> Iterator[None]:
        """Hold the lock for the duration of the block. Raises LockTimeoutError after `timeout_seconds`."""
        deadline = time.monotonic() + timeout_seconds
        if not self._thread_lock.acquire(timeout=timeout_seconds):
            raise LockTimeoutError
        try:
            while not (connection := self._try_begin()):
                if time.monotonic() > deadline:
                    raise LockTimeoutError
                time.sleep(POLL_INTERVAL_SECONDS)
            try:
                yield
            finally:
                connection.rollback()
        finally:
            self._thread_lock.release()

    def close(self) -> None:
        """Close the lock file, unless an abandoned background task still holds the lock."""
        if self._connection and self._thread_lock.acquire(blocking=False):
            self._connection.close()
            self._connection = None
            self._thread_lock.release()

    def _try_begin(self) -> sqlite3.Connection | None:
        try:
            if self._connection is None:
                self._file.touch(mode=0o600)
                self._connection = sqlite3.connect(self._file, timeout=0, isolation_level=None, check_same_thread=False)
            self._connection.executescript("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            return None
        return self._connection
