"""The evidence of a decision in its audit event, and webhooks with their outbox."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

NAME = sa.String(128).with_variant(sa.String(128, collation="C"), "postgresql")
HEX = sa.String(64)


def upgrade() -> None:
    for name in ("threshold", "margin", "watchlist_llr"):
        op.add_column("audit_events", sa.Column(name, sa.Double))
    op.add_column("audit_events", sa.Column("bundle", HEX))
    op.add_column("audit_events", sa.Column("interim", sa.Boolean))
    op.add_column("audit_events", sa.Column("watchlist", NAME))
    op.add_column("audit_events", sa.Column("watchlist_risk", sa.String(16)))
    for name in ("call_id", "candidate_speaker_id", "watchlist_member_id"):
        op.add_column("audit_events", sa.Column(name, NAME))
        is_set = sa.text(f"{name} IS NOT NULL")
        op.create_index(
            f"ix_audit_events_{name}", "audit_events", [name, "id"], sqlite_where=is_set, postgresql_where=is_set
        )
    op.create_table(
        "webhooks",
        sa.Column("name", NAME, primary_key=True),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("events", sa.Text, nullable=False),
        sa.Column("secret", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("last_success_at", sa.DateTime),
        sa.Column("last_failure_at", sa.DateTime),
        sa.Column("last_error", sa.Text),
    )
    op.create_table(
        "webhook_messages",
        sa.Column("id", HEX, primary_key=True),
        sa.Column("webhook", NAME, sa.ForeignKey("webhooks.name", ondelete="CASCADE"), nullable=False),
        sa.Column("type", sa.String(32), nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.Column("attempt_count", sa.Integer, nullable=False),
        sa.Column("next_attempt_at", sa.DateTime, nullable=False),
        *(sa.Column(name, NAME) for name in ("speaker_id", "call_id", "watchlist", "watchlist_member_id")),
        sa.Index("ix_webhook_messages_due", "webhook", "next_attempt_at"),
    )
