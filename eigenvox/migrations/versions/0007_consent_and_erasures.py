"""Consent references, erasure records, and the call id of a stream whose id was reused."""

import hashlib

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

NAME = sa.String(128).with_variant(sa.String(128, collation="C"), "postgresql")
HEX = sa.String(64)
KINDS_BY_ACTION = {"delete": "speaker", "delete_enrollment": "enrollment", "opt_out": "opt_out", "opt_in": "opt_in"}


def upgrade() -> None:
    op.add_column("enrollments", sa.Column("consent_reference", sa.String(256)))
    op.add_column("calls", sa.Column("superseded_call_id", NAME, index=True))
    erasures = op.create_table(
        "erasures",
        sa.Column("id", HEX, primary_key=True),
        sa.Column("revision", sa.BigInteger, nullable=False, unique=True),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.Column("digest", HEX, index=True),
        sa.Column("enrollment_id", HEX),
    )
    op.bulk_insert(erasures, _list_audited_erasures())


def _list_audited_erasures() -> list[dict[str, object]]:
    """A record takes the id of its audit event, so that a store and its backups derive the same records."""
    names = ("id", "action", "speaker_id", "subject")
    events = sa.table("audit_events", sa.column("at", sa.DateTime), *map(sa.column, names))
    query = sa.select(events).where(events.c.action.in_(KINDS_BY_ACTION)).order_by(events.c.id)
    return [
        {
            "id": event.id,
            "revision": number,
            "kind": KINDS_BY_ACTION[event.action],
            "at": event.at,
            "digest": None if event.subject else hashlib.sha256(event.speaker_id.encode()).hexdigest(),
            "enrollment_id": event.subject,
        }
        for number, event in enumerate(op.get_bind().execute(query), 1)
    ]
