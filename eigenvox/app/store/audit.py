"""The audit trail: the actor, action, subject and outcome of each operation.

A change is recorded in the transaction that makes it. A decision is committed before its reply is sent, in a
transaction that it shares with concurrent requests.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from sqlalchemy import (
    Boolean,
    Column,
    Connection,
    Double,
    Index,
    String,
    Table,
    bindparam,
    delete,
    insert,
    select,
    text,
    update,
)

from eigenvox.app import metrics
from eigenvox.app.results import Action, AuditEvent
from eigenvox.app.store.database import Database
from eigenvox.app.store.erasure_records import filter_erased_ids
from eigenvox.app.store.group_commit import GroupCommitter
from eigenvox.app.store.schema import Hex, Name, UtcDateTime, metadata
from eigenvox.app.store.speaker_tables import speakers
from eigenvox.app.store.webhook_outbox import enqueue_event_messages

DELETE_BATCH_SIZE = 10_000
SPEAKER_ID_FIELDS = ("speaker_id", "candidate_speaker_id")
SCORING_ACTIONS = ("verify", "identify")

audit_events = Table(
    "audit_events",
    metadata,
    Column("id", Hex, primary_key=True),
    Column("at", UtcDateTime, nullable=False, index=True),
    Column("actor", Name, nullable=False),
    Column("request_id", Name),
    Column("action", String(32), nullable=False),
    Column("speaker_id", Name),
    Column("outcome", String(64), nullable=False),
    Column("llr", Double),
    Column("subject", Name),
    Column("threshold", Double),
    Column("margin", Double),
    Column("bundle", Hex),
    Column("call_id", Name),
    Column("candidate_speaker_id", Name),
    Column("interim", Boolean),
    Column("watchlist", Name),
    Column("watchlist_risk", String(16)),
    Column("watchlist_member_id", Name),
    Column("watchlist_llr", Double),
    Index("ix_audit_events_speaker", "speaker_id", "id"),
    *(  # partial, so that an event without the value writes no page of the index
        Index(
            f"ix_audit_events_{name}",
            name,
            "id",
            sqlite_where=text(f"{name} IS NOT NULL"),
            postgresql_where=text(f"{name} IS NOT NULL"),
        )
        for name in ("call_id", "candidate_speaker_id", "watchlist_member_id")
    ),
)
MARK_USED = update(speakers).where(speakers.c.id.in_(bindparam("speaker_ids", expanding=True)))


@dataclass(frozen=True)
class Actor:
    name: str  # a key's name, or an internal component
    request_id: str | None = None
    call_id: str | None = None  # the call that the request or the stream concerns
    stream_id: str | None = None  # the stream whose speech is scored; several streams can have one `call_id`

    def create_speaker_event(self, action: Action, speaker_id: str | None, outcome: str) -> AuditEvent:
        """Create an event about the speaker `speaker_id`."""
        return self.create_event(action, None, outcome, speaker_id=speaker_id)

    def create_event(self, action: Action, subject: str | None, outcome: str = "done", **fields: Any) -> AuditEvent:
        """Create an event whose `subject` is a language, router, call, key, bundle, group, enrollment or webhook.

        `fields` are further fields of the event, such as `speaker_id`.
        """
        fields = {"speaker_id": None, "llr": None, "call_id": self.call_id} | fields
        return AuditEvent(self.name, self.request_id, action, subject=subject, outcome=outcome, **fields)


COMMAND_LINE = Actor("command-line")
EXPIRY = Actor("expiry")
STARTUP = Actor("automatic upgrade")  # the space keeps it distinct from every key name


def record_events(connection: Connection, *events: AuditEvent) -> None:
    """Insert `events`, and the webhook messages that they cause, in the open transaction of `connection`."""
    events = _clear_erased_ids(connection, events)
    connection.execute(insert(audit_events), [vars(event) for event in events])
    enqueue_event_messages(connection, events)


def _clear_erased_ids(connection: Connection, events: Sequence[AuditEvent]) -> tuple[AuditEvent, ...]:
    """A request in flight during an erasure, or one refused after it, must not write the erased id again."""
    speaker_ids = {getattr(event, name) for event in events for name in SPEAKER_ID_FIELDS} - {None}
    erased_ids = filter_erased_ids(connection, speaker_ids)
    if not erased_ids:
        return tuple(events)
    cleared_fields: list[dict[str, Any]] = [
        {name: None for name in SPEAKER_ID_FIELDS if getattr(event, name) in erased_ids} for event in events
    ]
    return tuple(replace(event, **fields) for event, fields in zip(events, cleared_fields, strict=True))


class AuditTrail:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._committer = GroupCommitter(self._write_batch)

    def commit_events(self, *events: AuditEvent) -> None:
        """Commit `events` atomically, or raise UnavailableError. The caller must not hold a write transaction.

        Inside `defer_commits`, as in every HTTP request, this returns at once and the reply waits for the commit.
        """
        self._committer.commit(events)

    def close(self) -> None:
        self._committer.close()

    def list_events(self, limit: int, before: str | None = None, **filters: str | None) -> list[AuditEvent]:
        """Return up to `limit` events older than the event id `before`, newest first, whose columns equal `filters`."""
        query = select(audit_events).filter_by(**{name: value for name, value in filters.items() if value})
        if before:
            query = query.where(audit_events.c.id < before)
        with self._database.connect() as connection:
            rows = connection.execute(query.order_by(audit_events.c.id.desc()).limit(limit)).mappings()
            return [AuditEvent(**row) for row in rows]

    def delete_events_before(self, cutoff: datetime) -> None:
        expired_ids = select(audit_events.c.id).where(audit_events.c.at < cutoff).limit(DELETE_BATCH_SIZE)
        while True:
            with self._database.begin_write() as connection:
                if not connection.execute(delete(audit_events).where(audit_events.c.id.in_(expired_ids))).rowcount:
                    return

    def _write_batch(self, events: list[AuditEvent]) -> None:
        """Insert `events`, update `last_used_at` of each scored speaker, and count the decisions in the metrics."""
        decisions = [event for event in events if event.action in SCORING_ACTIONS and not event.interim]
        with self._database.begin_write() as connection:
            record_events(connection, *events)
            if scored_ids := {event.speaker_id for event in decisions if event.speaker_id}:
                connection.execute(MARK_USED, {"speaker_ids": list(scored_ids), "last_used_at": events[-1].at})
        for event in decisions:
            metrics.OUTCOMES.labels(event.action, event.outcome).inc()
            if event.llr is not None:
                metrics.LLRS.labels(event.action).observe(event.llr)
