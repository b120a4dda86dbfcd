"""The erasure log: an append-only copy of the store's erasure records, in a file that a restore does not replace."""

import logging
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock
from pydantic import ValidationError

from eigenvox.app.errors import SetupError
from eigenvox.app.settings import Settings
from eigenvox.app.store.audit import Actor
from eigenvox.app.store.database import Database
from eigenvox.app.store.erasure_records import ErasureRecord, filter_missing_records, list_records
from eigenvox.app.store.erasure_recovery import apply_records

logger = logging.getLogger(__name__)

LOG_SUFFIX = ".erasures.jsonl"
MAX_STEM_LENGTH = 200  # a URL with several hosts can exceed the limit on a file name
LOG_ACTOR = Actor("erasure log")  # the space keeps it distinct from every key name
LOCK_TIMEOUT_SECONDS = 20


def get_log_path(settings: Settings, database: Database) -> Path:
    """The default is named after the database's address, so that a copy of the store never erases from the original."""
    if settings.erasure_log:
        return settings.erasure_log.expanduser().absolute()
    if database.is_sqlite:
        return Path(f"{database}{LOG_SUFFIX}")
    url = database.url
    address = (url.host or url.query.get("host"), url.port or url.query.get("port"), url.database)
    stem = quote("-".join(str(part) for part in address if part), safe="")
    return settings.data_dir / (stem[-MAX_STEM_LENGTH:] + LOG_SUFFIX)


def read_logs(paths: Sequence[Path]) -> list[ErasureRecord]:
    """Return the records of the files `paths`, or raise SetupError if any line is not a record."""
    records = []
    for path in paths:
        parsed, invalid_line_numbers = _parse_lines(path.read_bytes())
        if invalid_line_numbers:
            raise SetupError(
                f"Line {invalid_line_numbers[0]} of {path} is not an erasure record, so nothing was applied. "
                "If the file is an erasure log, delete that line from a copy."
            )
        records += parsed
    return records


class ErasureLog:
    """Keeps the file `path` and the store's records equal. Thread-safe, and several processes can share the file."""

    def __init__(self, database: Database, path: Path) -> None:
        self._database, self.path = database, path
        self._lock = threading.Lock()
        self._last_record: tuple[int, ErasureRecord] | None = None  # with its revision
        self._file_id: int | None = None  # the inode number
        self._offset = 0
        self._has_failed = False

    def sync(self) -> None:
        """Like `reconcile`, but a file error is logged once: the store has the records, and a later call retries."""
        try:
            self.reconcile()
            self._has_failed = False
        except OSError as error:
            if not self._has_failed:
                logger.error(
                    "the erasure log is not up to date: check EIGENVOX_ERASURE_LOG", extra={"cause": str(error)}
                )
            self._has_failed = True

    def reconcile(self) -> int:
        """Append the store's new records to the file. Apply those that only the file has, and return their number."""
        with self._lock:
            if not (self._list_new_records() or self._has_file_changed()):
                return 0
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(f"{self.path}.lock", LOCK_TIMEOUT_SECONDS, mode=0o600):
                return self._exchange_records()

    def _list_new_records(self) -> dict[int, ErasureRecord]:
        """Return the records after the last one read. If a restore has removed that one, start again."""
        with self._database.connect() as connection:
            if self._last_record:
                revision, record = self._last_record
                records = list_records(connection, revision)
                if records.pop(revision, None) == record:
                    return records
                self._rewind()
            return list_records(connection)

    def _has_file_changed(self) -> bool:
        """If the file has been deleted, replaced or truncated, also start again."""
        status = self.path.stat() if self.path.exists() else None
        file_id, size = (status.st_ino, status.st_size) if status else (None, 0)
        if self._offset and (file_id != self._file_id or size < self._offset):
            self._rewind()
            return True
        return size > self._offset

    def _rewind(self) -> None:
        self._last_record, self._offset = None, 0

    def _exchange_records(self) -> int:
        self._has_file_changed()
        stored = self._list_new_records()
        with open(self.path, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.seek(self._offset)
            content = file.read()
            logged, invalid_line_numbers = _parse_lines(content)
            if invalid_line_numbers:
                logger.warning("the erasure log has invalid lines", extra={"count": len(invalid_line_numbers)})
            if applied_count := self._apply_missing_records(logged):
                stored = self._list_new_records()
            logged_ids = {record.id for record in logged}
            lines = [
                record.model_dump_json(exclude_none=True) for record in stored.values() if record.id not in logged_ids
            ]
            if content and not content.endswith(b"\n"):  # an interrupted write
                lines.insert(0, "")
            if lines:
                file.write("".join(f"{line}\n" for line in lines).encode())
                file.flush()
                os.fsync(file.fileno())
            self._file_id, self._offset = os.fstat(file.fileno()).st_ino, file.tell()
        self._last_record = stored.popitem() if stored else self._last_record
        return applied_count

    def _apply_missing_records(self, records: list[ErasureRecord]) -> int:
        with self._database.connect() as connection:
            if not (missing := filter_missing_records(connection, records)):
                return 0
        with self._database.begin_secure_delete() as connection:
            applied_count = apply_records(connection, missing, LOG_ACTOR)
        if applied_count:  # otherwise another replica has just applied them
            logger.warning("applied erasures that the store lacked", extra={"count": applied_count})
        return applied_count


def _parse_lines(content: bytes) -> tuple[list[ErasureRecord], list[int]]:
    """Return the records in `content`, and the numbers of its invalid lines."""
    records, invalid_line_numbers = [], []
    for line_number, line in enumerate(content.splitlines(), 1):
        try:
            records.append(ErasureRecord.model_validate_json(line))
        except ValidationError:
            if line.strip():
                invalid_line_numbers.append(line_number)
    return records, invalid_line_numbers
