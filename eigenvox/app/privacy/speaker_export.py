"""Collects every row that concerns one speaker id, by following the schema's columns and foreign keys."""

from base64 import b64encode
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, or_, select

from eigenvox.app.errors import NotFoundError
from eigenvox.app.privacy.results import SpeakerExport
from eigenvox.app.store.audit import Actor, record_events
from eigenvox.app.store.call_tables import call_speakers, calls
from eigenvox.app.store.database import Database
from eigenvox.app.store.erasure_records import build_pseudonym, erasures, hash_id
from eigenvox.app.store.id_erasure import list_speaker_id_columns
from eigenvox.app.store.schema import get_utc_now, metadata
from eigenvox.app.store.speaker_tables import speakers


def export_speaker(database: Database, speaker_id: str, actor: Actor) -> SpeakerExport:
    """Return one snapshot of the rows about `speaker_id`, after auditing it. Raises NotFoundError if there are none."""
    with database.begin_snapshot() as connection:
        tables = {
            table.name: rows
            for table, condition in _build_conditions(speaker_id).items()
            if (rows := _read_rows(connection, table, condition))
        }
    if not tables:
        raise NotFoundError(f"Nothing is stored about {speaker_id}. Ids are case-sensitive.", "speaker_not_found")
    with database.begin_write() as connection:
        record_events(connection, actor.create_speaker_event("export_speaker", speaker_id, "done"))
    return SpeakerExport(speaker_id=speaker_id, exported_at=get_utc_now(), tables=tables)


def _build_conditions(speaker_id: str) -> dict[Table, ColumnElement[bool]]:
    """Select the rows that name the speaker. In a table without speaker ids, select those that refer to such rows."""
    conditions = {
        speakers: speakers.c.id == speaker_id,
        calls: calls.c.stream_id.in_(select(call_speakers.c.stream_id).filter_by(speaker_id=speaker_id)),
        erasures: erasures.c.digest == hash_id(speaker_id),
    }
    for table in metadata.sorted_tables:
        alternatives = [
            column.in_([speaker_id, build_pseudonym(speaker_id)]) for column in list_speaker_id_columns(table)
        ] or [
            key.parent.in_(select(key.column).where(conditions[key.column.table]))
            for key in table.foreign_keys
            if key.column.table in conditions
        ]
        if alternatives:
            conditions[table] = or_(*alternatives)
    return conditions


def _read_rows(connection: Connection, table: Table, condition: ColumnElement[bool]) -> list[dict[str, Any]]:
    rows = connection.execute(select(table).where(condition).order_by(*table.primary_key)).mappings()
    return [
        {name: b64encode(value).decode() if isinstance(value, bytes) else value for name, value in row.items()}
        for row in rows
    ]
