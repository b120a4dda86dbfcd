"""The webhook tables, and the writes to the outbox that join the transaction of the event that they report."""

import json
import uuid
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

from pydantic_core import to_json
from sqlalchemy import Column, Connection, ForeignKey, Index, Integer, String, Table, Text, delete, insert, select

from eigenvox.app.results import AuditEvent, WebhookEventType
from eigenvox.app.store.schema import Hex, Name, UtcDateTime, get_utc_now, metadata

# Audit action of an erasure -> the `kind` in its message, and the columns that select the pending messages it erases.
ERASURE_ACTIONS: dict[str, tuple[str, tuple[str, ...]]] = {
    "delete": ("speaker", ("speaker_id",)),
    "erase_id": ("speaker_id", ()),
    "delete_enrollment": ("enrollment", ()),
    "delete_call": ("call", ("call_id",)),
    "delete_watchlist_member": ("watchlist_member", ("watchlist", "watchlist_member_id")),
    "delete_watchlist": ("watchlist", ("watchlist",)),
}
SUBJECT_COLUMNS = ("speaker_id", "call_id", "watchlist", "watchlist_member_id")

# This process's dispatchers. They are called before the commit, so they must take the write lock to see the messages.
message_listeners: set[Callable[[Sequence[str]], None]] = set()

webhooks = Table(
    "webhooks",
    metadata,
    Column("name", Name, primary_key=True),
    Column("url", Text, nullable=False),
    Column("events", Text, nullable=False),  # space-separated event types
    Column("secret", Text, nullable=False),
    Column("created_at", UtcDateTime, nullable=False),
    Column("last_success_at", UtcDateTime),
    Column("last_failure_at", UtcDateTime),
    Column("last_error", Text),
)

# One row for each undelivered message and endpoint. A delivered message is deleted.
webhook_messages = Table(
    "webhook_messages",
    metadata,
    Column("id", Hex, primary_key=True),
    Column("webhook", Name, ForeignKey("webhooks.name", ondelete="CASCADE"), nullable=False),
    Column("type", String(32), nullable=False),
    Column("body", Text, nullable=False),
    Column("attempt_count", Integer, nullable=False),
    Column("next_attempt_at", UtcDateTime, nullable=False),  # during an attempt, the end of its lease
    *(Column(name, Name) for name in SUBJECT_COLUMNS),  # the ids in `body`; null in an erasure's own message
    Index("ix_webhook_messages_due", "webhook", "next_attempt_at"),
)


def enqueue_event_messages(connection: Connection, events: Sequence[AuditEvent]) -> None:
    """Enqueue a message for each watchlist hit and erasure in `events`, and delete what the erasures cover."""
    for event in events:
        subjects = {name: getattr(event, name) for name in SUBJECT_COLUMNS}
        if event.action == "watchlist_hit":
            _enqueue_message(connection, "watchlist.hit", event, subjects)
        elif event.action in ERASURE_ACTIONS:
            kind, columns = ERASURE_ACTIONS[event.action]
            if selection := {name: subjects[name] for name in columns if subjects[name]}:
                connection.execute(delete(webhook_messages).filter_by(**selection))
            enrollment_id = event.subject if kind == "enrollment" else None
            data = {"kind": kind, **subjects, "enrollment_id": enrollment_id, "outcome": event.outcome}
            if kind == "speaker_id":
                data["speaker_id_sha256"] = event.subject
            _enqueue_message(connection, "erasure.completed", data, {})


def enqueue_call_message(connection: Connection, result_json: str) -> None:
    """Enqueue the final result of a call, a serialized `CallResult`."""
    result = json.loads(result_json)
    screening = result.get("watchlist") or {}
    subjects = result["speaker_id"], result["call_id"], screening.get("name"), screening.get("member_id")
    _enqueue_message(connection, "call.finished", result, dict(zip(SUBJECT_COLUMNS, subjects, strict=True)))


def notify_listeners(names: Sequence[str]) -> None:
    """Announce that the open write transaction has made messages of the webhooks `names` due."""
    for listener in list(message_listeners):
        listener(names)


def get_min_message_id(timestamp: datetime) -> str:
    """Return a lower bound on the ids of messages created at or after `timestamp`. A UUIDv7 starts with the time."""
    return f"msg_{int(1000 * timestamp.timestamp()):012x}"


def _enqueue_message(
    connection: Connection, event_type: WebhookEventType, data: object, subjects: Mapping[str, Any]
) -> None:
    names = connection.scalars(select(webhooks.c.name).where(webhooks.c.events.contains(event_type))).all()
    if not names:
        return
    timestamp = get_utc_now()
    body = to_json({"type": event_type, "timestamp": timestamp, "data": data}).decode()
    row = {"type": event_type, "body": body, "attempt_count": 0, "next_attempt_at": timestamp, **subjects}
    connection.execute(
        insert(webhook_messages), [row | {"id": f"msg_{uuid.uuid7().hex}", "webhook": name} for name in names]
    )
    notify_listeners(names)
