"""Export and import of a whole store. An export is a SQLite store, so every later version can migrate it."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, MetaData, Table, exc, func, insert, literal, select, update

from eigenvox.app.errors import ConflictError, SetupError
from eigenvox.app.store.audit import Actor, record_events
from eigenvox.app.store.database import Database
from eigenvox.app.store.erasure_records import ErasureRecord
from eigenvox.app.store.erasure_recovery import apply_records, detach_records
from eigenvox.app.store.migrate import REVISIONS, VERSION_TABLE, read_revision

STARTUP_TABLES = ("bundles", "bundles_in_use", "api_keys", "audit_events")  # may have rows in an empty store
TRANSIENT_TABLES = ("calls", "call_speakers", "webhook_messages")  # in an export they would never expire
COPY_BATCH_SIZE = 200
PARTIAL_SUFFIX = ".partial"

type RowCounts = dict[str, int]


def export_store(database: Database, file: Path, actor: Actor) -> RowCounts:
    """Atomically write a snapshot of `database`, which may be in use, to the new private `file`.

    The export is audited before the first row is copied, because a killed process leaves its partial copy.
    """
    if file.exists():
        raise ConflictError(f"{file} exists already. Name a new file.")
    if not file.parent.is_dir():
        raise SetupError(f"There is no directory {file.parent}. Create it first.")
    with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, f"{file.name}.", file.parent) as temp_directory:
        with database.begin_write() as connection:
            record_events(connection, actor.create_event("export", None, "started"))
        temp_path = Path(temp_directory, file.name)
        with Database.open(temp_path) as target:
            with target.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = DELETE")  # a single file, with no write-ahead log
            with target.begin_write() as writer:
                row_counts = _copy_tables(database, writer)
        with database.begin_write() as connection:  # first, so that no export exists without its event
            record_events(connection, actor.create_event("export", None))
        temp_path.replace(file)
    return row_counts


def import_store(file: Path, database: Database, actor: Actor, erasures: Sequence[ErasureRecord] = ()) -> RowCounts:
    """Fill the empty `database` from the export `file` in one transaction, without modifying `file`.

    The same transaction applies `erasures`, and the records that `database` has taken from its erasure log.
    """
    if not file.is_file():
        raise SetupError(f"There is no file {file}.")
    try:
        with _open_export(file) as source, database.begin_secure_delete() as writer:
            records = [*detach_records(writer), *erasures]
            row_counts = _copy_tables(source, writer)
            if apply_records(writer, records, actor):
                row_counts = _count_rows(writer)
            record_events(writer, actor.create_event("import", None))
    except exc.DatabaseError as error:
        raise _create_invalid_export_error(file) from error
    return row_counts


@contextmanager
def _open_export(file: Path) -> Iterator[Database]:
    """Yield the export, or a migrated temporary copy if its schema revision is older."""
    with Database(URL.create("sqlite", database=str(file))) as source:
        with source.connect() as connection:
            revision = read_revision(connection)
        if revision is None:
            raise _create_invalid_export_error(file)
        if revision not in REVISIONS:
            raise SetupError(f"{file} comes from a newer eigenvox, or from another program. Upgrade to import it.")
        if revision == REVISIONS[-1]:
            yield source
            return
        with tempfile.TemporaryDirectory() as temp_directory:
            with source.connect() as connection:
                connection.exec_driver_sql("VACUUM INTO ?", (str(Path(temp_directory, file.name)),))
            with Database.open(Path(temp_directory, file.name)) as copy:
                yield copy


def _create_invalid_export_error(file: Path) -> SetupError:
    return SetupError(f"{file} is not an eigenvox export, or is damaged. Make one with `eigenvox export`.")


def _copy_tables(source: Database, writer: Connection) -> RowCounts:
    with source.begin_snapshot() as reader:
        source_tables = _reflect_tables(reader)
        target_tables = [table for name, table in _reflect_tables(writer).items() if name in source_tables]
        for table in target_tables:
            if table.name not in STARTUP_TABLES and writer.scalar(select(literal(1)).select_from(table).limit(1)):
                raise ConflictError(f"The store already holds {table.name}. Import into an empty store.")
        return {table.name: _copy_table(reader, source_tables[table.name], writer, table) for table in target_tables}


def _count_rows(connection: Connection) -> RowCounts:
    return {
        name: connection.execute(select(func.count()).select_from(table)).scalar_one()
        for name, table in _reflect_tables(connection).items()
    }


def _reflect_tables(connection: Connection) -> dict[str, Table]:
    """Return the tables to copy, in foreign-key dependency order."""
    reflected = MetaData()
    reflected.reflect(connection)
    return {
        table.name: table for table in reflected.sorted_tables if table.name not in (VERSION_TABLE, *TRANSIENT_TABLES)
    }


def _copy_table(reader: Connection, source: Table, writer: Connection, target: Table) -> int:
    """Upsert every row of `source` into `target`, and return the row count."""
    key_columns = target.primary_key.columns.keys()
    existing_keys, row_count = set(writer.execute(select(*target.primary_key))), 0
    for rows in reader.execute(select(source).execution_options(yield_per=COPY_BATCH_SIZE)).mappings().partitions():
        new_rows = []
        for row in map(dict, rows):
            if tuple(row[name] for name in key_columns) in existing_keys:
                writer.execute(update(target).filter_by(**{name: row[name] for name in key_columns}).values(row))
            else:
                new_rows.append(row)
        if new_rows:
            writer.execute(insert(target), new_rows)
        row_count += len(rows)
    return row_count
