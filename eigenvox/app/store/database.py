"""Connections and transactions that behave identically on SQLite and PostgreSQL.

Writers take one lock for the whole store. A transaction can therefore read and then write without a race, and a
counter that it increments is in commit order, which a PostgreSQL sequence is not.

No PostgreSQL setting or lock outlives its transaction, so a pooler can assign each transaction to any session.
"""

import logging
import re
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from sqlalchemy import URL, Connection, create_engine, event, exc, make_url

from eigenvox.app.errors import SetupError, UnavailableError
from eigenvox.app.settings import Settings
from eigenvox.app.store.migrate import REVISIONS, read_revision, upgrade_schema
from eigenvox.app.store.sqlite_lock import LockTimeoutError, SqliteLock

logger = logging.getLogger(__name__)

STORE_FILE = "eigenvox.db"
WRITE_LOCK_ID = int.from_bytes(b"eigenvox")  # PostgreSQL's advisory locks are numbers
LOCK_TIMEOUT_MS = 20_000
CHECKPOINT_TIMEOUT_MS = 2_000
OUTAGE_ERRORS = (exc.OperationalError, exc.InterfaceError, exc.InternalError)  # InternalError: read-only standby
POSTGRES_BEGIN_WRITE = (
    f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {LOCK_TIMEOUT_MS};"
    # A replica that hangs must not hold the lock indefinitely.
    f"SET LOCAL idle_in_transaction_session_timeout = {3 * LOCK_TIMEOUT_MS};"
    f"SELECT pg_advisory_xact_lock({WRITE_LOCK_ID})"
)
SQLITE_PRAGMAS = ("secure_delete = ON", "synchronous = FULL", "fullfsync = ON", "foreign_keys = ON")


class Database:
    def __init__(self, url: URL) -> None:
        self.url = url
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self._engine = create_engine(
            url,
            isolation_level="AUTOCOMMIT",  # a single read costs one round trip; transactions are explicit
            hide_parameters=True,  # they hold voiceprints
            pool_size=8,
            max_overflow=-1,  # the service's threads are bounded already
            connect_args={"timeout": LOCK_TIMEOUT_MS / 1000} if self.is_sqlite else {},
        )
        self.has_write_failure = False  # the database was reachable and rejected a write; see `readiness`
        self._write_start_times: dict[int, float] = {}  # by thread id
        self._wal_has_deleted_rows = True  # possible after a crash
        self._sqlite_lock = SqliteLock(Path(str(url.database))) if self.is_sqlite else None
        if self.is_sqlite:
            event.listen(self._engine, "connect", _configure_sqlite)
        else:
            from eigenvox.app.store.postgres import CircuitBreaker  # psycopg is slow to import

            CircuitBreaker(self._engine)

    @classmethod
    def open(cls, location: Settings | Path, *, create: bool = True) -> Self:
        """Connect and migrate the schema. With `create=False`, a missing SQLite file raises `SetupError`."""
        url = _build_sqlite_url(location) if isinstance(location, Path) else _parse_url(location)
        database = cls(url)
        if database.is_sqlite and not create and not Path(str(database)).is_file():
            raise SetupError(f"There is no store at {database}. Name it with --data-dir or --database-url.")
        try:
            if database.is_sqlite:
                database._prepare_file(Path(str(url.database)))
            database._migrate()
        except (exc.DBAPIError, UnavailableError) as error:
            database.close()
            cause = error if isinstance(error, exc.DBAPIError) else error.__cause__
            raise SetupError(f"The store at {database} cannot be opened: {_format_cause(cause)}") from error
        return database

    def __str__(self) -> str:
        if self.is_sqlite:
            return str(self.url.database)
        address = {name: value for name, value in self.url.query.items() if name in ("host", "port")}
        return unquote(str(self.url.set(drivername="postgresql", query=address)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def pending_write_seconds(self) -> float:
        """The age of this process's oldest write that is waiting for the lock or running, or 0."""
        now = time.monotonic()
        return now - min(self._write_start_times.copy().values(), default=now)

    def close(self) -> None:
        self._engine.dispose()
        if self._sqlite_lock:
            self._sqlite_lock.close()

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        """Yield an autocommit connection: each statement sees everything committed before it began."""
        try:
            with self._engine.connect() as connection:
                yield connection
        except exc.DBAPIError as error:
            if not (isinstance(error, OUTAGE_ERRORS) or error.connection_invalidated):
                raise
            raise _report_outage(error) from error

    @contextmanager
    def begin_snapshot(self) -> Iterator[Connection]:
        """Yield a read transaction whose statements all see one snapshot."""
        with self.connect() as connection:
            connection.exec_driver_sql("BEGIN" if self.is_sqlite else "BEGIN ISOLATION LEVEL REPEATABLE READ")
            yield connection

    @contextmanager
    def begin_write(self) -> Iterator[Connection]:
        """Yield a transaction that holds the store's write lock, and is durable when the block exits."""
        self._write_start_times[threading.get_ident()] = time.monotonic()
        try:
            with self._lock_sqlite(LOCK_TIMEOUT_MS), self.connect() as connection:
                try:
                    connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else POSTGRES_BEGIN_WRITE)
                    yield connection
                    connection.commit()
                except OUTAGE_ERRORS as error:
                    self.has_write_failure |= not error.connection_invalidated
                    raise
        except (LockTimeoutError, sqlite3.OperationalError) as error:
            self.has_write_failure = True
            raise _report_outage(error) from error
        finally:
            self._write_start_times.pop(threading.get_ident(), None)

    @contextmanager
    def begin_secure_delete(self) -> Iterator[Connection]:
        """Yield a write transaction whose deleted rows are also removed from SQLite's write-ahead log."""
        with self.begin_write() as connection:
            yield connection
        self._wal_has_deleted_rows = True
        self.truncate_wal()

    def truncate_wal(self) -> None:
        """Truncate SQLite's write-ahead log if it has deleted rows. If that is blocked, a later call retries."""
        if not (self.is_sqlite and self._wal_has_deleted_rows):
            return
        try:
            with self._lock_sqlite(CHECKPOINT_TIMEOUT_MS), self.connect() as connection:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {CHECKPOINT_TIMEOUT_MS}")
                try:
                    _retry_while_busy(connection, "PRAGMA wal_checkpoint(TRUNCATE)")
                    self._wal_has_deleted_rows = False
                finally:
                    connection.exec_driver_sql(f"PRAGMA busy_timeout = {LOCK_TIMEOUT_MS}")
        except TimeoutError:
            logger.warning("a long transaction delays the removal of deleted rows from the write-ahead log")

    def _lock_sqlite(self, timeout_ms: int) -> AbstractContextManager[None]:
        return self._sqlite_lock.acquire(timeout_ms / 1000) if self._sqlite_lock else nullcontext()

    def _migrate(self) -> None:
        """Upgrade the schema atomically. The write lock serializes replicas that start together."""
        with self.connect() as connection:
            revision = read_revision(connection)
        if revision and revision not in REVISIONS:
            raise SetupError(
                f"The store at {self} belongs to a newer eigenvox, or to another program. Upgrade to open it."
            )
        if revision != REVISIONS[-1]:
            with self.begin_write() as connection:
                upgrade_schema(connection)

    def _prepare_file(self, path: Path) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)  # SQLite gives its log the same mode
        with self.connect() as connection:
            _retry_while_busy(connection, "PRAGMA journal_mode = WAL")


def _retry_while_busy(connection: Connection, pragma: str) -> None:
    """Retry `pragma`, which ignores the busy timeout while another process runs the same one."""
    deadline = time.monotonic() + CHECKPOINT_TIMEOUT_MS / 1000
    while time.monotonic() < deadline:
        try:
            if connection.exec_driver_sql(pragma).scalar() != 1:  # a checkpoint's first column says "busy"
                return
        except exc.OperationalError as error:
            if getattr(error.orig, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
                raise
        time.sleep(0.005)
    raise TimeoutError(f"Another process keeps the database locked ({pragma}).")


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    for pragma in SQLITE_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _parse_url(settings: Settings) -> URL:
    if not settings.database_url:
        return _build_sqlite_url(settings.data_dir / STORE_FILE)
    invalid_url_error = SetupError("The database URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE.")
    try:
        if re.match(r"postgres(ql)?[+:]", settings.database_url):
            from eigenvox.app.store.postgres import parse_postgres_url

            return parse_postgres_url(settings.database_url)
        url = make_url(settings.database_url)
    except exc.ArgumentError, ValueError:
        raise invalid_url_error from None
    if url.get_backend_name() == "sqlite" and url.database and url.database != ":memory:":
        return _build_sqlite_url(Path(url.database))
    raise invalid_url_error


def _build_sqlite_url(path: Path) -> URL:
    return URL.create("sqlite", database=str(path.absolute()))


def _report_outage(cause: Exception) -> UnavailableError:
    """Log `cause`, and return the error for the client."""
    logger.warning("database unavailable", extra={"cause": _format_cause(cause)})
    return UnavailableError(
        "The database cannot be reached, or is busy or full. Try again shortly.", "database_unavailable"
    )


def _format_cause(error: BaseException | None) -> str:
    return str(getattr(error, "orig", error)).partition("\n")[0]
