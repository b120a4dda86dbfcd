"""Removes a deleted speaker's id from every table. Each function runs in the caller's write transaction."""

from datetime import datetime

from sqlalchemy import Column, Connection, Table, delete, func, update

from eigenvox.app.store.audit import Actor, audit_events, record_events
from eigenvox.app.store.call_tables import delete_speaker_calls
from eigenvox.app.store.erasure_records import build_pseudonym, hash_id, record_id_changes
from eigenvox.app.store.schema import metadata
from eigenvox.app.store.speaker_change_log import append_changes
from eigenvox.app.store.speaker_tables import opt_outs
from eigenvox.app.store.webhook_outbox import webhook_messages

CLIENT_CHOSEN_COLUMNS = ("call_id", "request_id", "subject")  # a telephone number can be both one of these and the id


def list_speaker_id_columns(table: Table) -> list[Column[str]]:
    """Return the columns of `table` that hold speaker ids. By convention, their names end in `speaker_id`."""
    return [column for column in table.columns if column.name.endswith("speaker_id")]


def erase_speaker_id(connection: Connection, speaker_id: str, actor: Actor) -> None:
    """Remove `speaker_id`, and record and audit that under its digest."""
    record_id_changes(connection, "speaker_id", [speaker_id])
    remove_speaker_id(connection, speaker_id)
    record_events(connection, actor.create_event("erase_id", hash_id(speaker_id)))


def remove_speaker_id(connection: Connection, speaker_id: str) -> None:
    """Replace the id in the opt-outs and the change log, clear it in audit events, and delete its other rows."""
    pseudonym = build_pseudonym(speaker_id)
    connection.execute(update(opt_outs).filter_by(speaker_id=speaker_id).values(speaker_id=pseudonym))
    clear_audited_id(connection, speaker_id)
    delete_speaker_calls(connection, [speaker_id])
    append_changes(connection, [pseudonym])  # before the id's own change is deleted, so that no revision is reused
    names_speaker = func.replace(webhook_messages.c.body, f'speaker_id":"{speaker_id}"', "") != webhook_messages.c.body
    connection.execute(delete(webhook_messages).where(names_speaker))  # SQLite's LIKE would ignore case
    for table in metadata.tables.values():
        for column in list_speaker_id_columns(table):
            connection.execute(delete(table).where(column == speaker_id))


def clear_audited_id(connection: Connection, speaker_id: str, until: datetime | None = None) -> None:
    """Set `speaker_id` to null in the speaker's audit events, or in those recorded no later than `until`."""
    statement = update(audit_events).where(audit_events.c.at <= until) if until else update(audit_events)
    for column in list_speaker_id_columns(audit_events):
        values = {name: func.nullif(audit_events.c[name], speaker_id) for name in (column.name, *CLIENT_CHOSEN_COLUMNS)}
        connection.execute(statement.where(column == speaker_id).values(values))
