"""Repeats, in a restored store, the erasures and opt-outs that came after its backup.

A store applies each record once, and a record affects only what existed at its time. A later enrollment stays.
"""

from collections.abc import Iterable, Iterator, Sequence

from sqlalchemy import Connection, delete, exists, insert, select, tuple_

from eigenvox.app.store import scoring_model_repository, speaker_repository
from eigenvox.app.store.audit import Actor, record_events
from eigenvox.app.store.call_tables import delete_speaker_calls
from eigenvox.app.store.erasure_records import (
    PSEUDONYM_PREFIX,
    ErasureRecord,
    erasures,
    filter_missing_records,
    find_latest_kind,
    insert_records,
    list_records,
    resolve_digests,
)
from eigenvox.app.store.id_erasure import clear_audited_id, list_speaker_id_columns, remove_speaker_id
from eigenvox.app.store.schema import metadata
from eigenvox.app.store.speaker_change_log import append_changes
from eigenvox.app.store.speaker_tables import enrollments, opt_outs, speaker_changes, speakers, watchlist_members
from eigenvox.app.store.webhook_outbox import webhook_messages


def apply_records(connection: Connection, records: Iterable[ErasureRecord], actor: Actor) -> int:
    """Apply and store those of `records` that the store does not have, and return their number."""
    if not (missing := filter_missing_records(connection, records)):
        return 0
    insert_records(connection, missing)
    speaker_ids = resolve_digests({record.digest for record in missing}, _iter_speaker_ids(connection))
    for record in missing:
        speaker_id = speaker_ids.get(record.digest or "", f"{PSEUDONYM_PREFIX}{record.digest}")
        match record.kind:
            case "enrollment":
                statement = delete(enrollments).filter_by(id=record.enrollment_id).returning(enrollments.c.speaker_id)
                _invalidate_speakers(connection, connection.scalars(statement).all())
            case "speaker":
                _delete_earlier_speaker(connection, speaker_id, record)
            case "speaker_id":
                _remove_earlier_id(connection, speaker_id, record)
                if not speaker_repository.has_speaker(connection, speaker_id):
                    speaker_ids.pop(record.digest or "", None)  # a later opt-out must not restore the id
            case "opt_out" | "opt_in":
                _restore_opt_out(connection, speaker_id, record)
    record_events(connection, actor.create_event("apply_erasures", None))
    return len(missing)


def detach_records(connection: Connection) -> list[ErasureRecord]:
    """Delete and return the records of a store without speakers, with the rows that `apply_records` made of them."""
    records = list(list_records(connection).values())
    connection.execute(delete(erasures))
    for table in (opt_outs, speaker_changes):
        connection.execute(delete(table).where(table.c.speaker_id.startswith(PSEUDONYM_PREFIX)))
    return records


def _iter_speaker_ids(connection: Connection) -> Iterator[str]:
    for table in metadata.tables.values():
        for column in list_speaker_id_columns(table):
            yield from connection.scalars(select(column).where(column.is_not(None)).distinct())


def _delete_earlier_speaker(connection: Connection, speaker_id: str, record: ErasureRecord) -> None:
    is_owned = enrollments.c.speaker_id == speaker_id
    is_earlier_speaker = (speakers.c.id == speaker_id) & (speakers.c.created_at <= record.at)
    member = select(watchlist_members.c.watchlist, watchlist_members.c.member_id).filter_by(member_key=speaker_id)
    names_member = tuple_(webhook_messages.c.watchlist, webhook_messages.c.watchlist_member_id).in_(
        connection.execute(member).all()
    )
    statements = (
        delete(enrollments).where(is_owned, enrollments.c.created_at <= record.at),
        delete(speakers).where(is_earlier_speaker, ~exists().where(is_owned)),
    )
    if sum(connection.execute(statement).rowcount for statement in statements):
        connection.execute(delete(webhook_messages).where((webhook_messages.c.speaker_id == speaker_id) | names_member))
        _invalidate_speakers(connection, [speaker_id])


def _remove_earlier_id(connection: Connection, speaker_id: str, record: ErasureRecord) -> None:
    if speaker_repository.has_speaker(connection, speaker_id):
        clear_audited_id(connection, speaker_id, record.at)
    elif speaker_id.startswith(PSEUDONYM_PREFIX):
        append_changes(connection, [speaker_id])  # marks the id as erased for later audit events
    else:
        remove_speaker_id(connection, speaker_id)


def _restore_opt_out(connection: Connection, speaker_id: str, record: ErasureRecord) -> None:
    """An opt-out deletes the speaker, so one who still exists has enrolled since, and is not blocked."""
    if find_latest_kind(connection, record.digest, "opt_out", "opt_in") == "opt_in":
        connection.execute(delete(opt_outs).where(speaker_repository.match_opt_out(speaker_id)))
    elif not (
        speaker_repository.has_speaker(connection, speaker_id) or speaker_repository.has_opt_out(connection, speaker_id)
    ):
        connection.execute(insert(opt_outs).values(speaker_id=speaker_id, created_at=record.at))


def _invalidate_speakers(connection: Connection, speaker_ids: Sequence[str]) -> None:
    """Delete what was derived from erased enrollments. Scoring models are rebuilt on their next use."""
    if speaker_ids:
        scoring_model_repository.delete_models(connection, speaker_ids)
        delete_speaker_calls(connection, speaker_ids)
        append_changes(connection, speaker_ids)
