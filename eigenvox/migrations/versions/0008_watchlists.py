"""Watchlists, and the order in which a store used its bundles."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

NAME = sa.String(128).with_variant(sa.String(128, collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "watchlists",
        sa.Column("name", NAME, primary_key=True),
        sa.Column("false_alarm_rate", sa.Double, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
    )
    op.create_table(
        "watchlist_members",
        sa.Column("member_key", NAME, sa.ForeignKey("speakers.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("watchlist", NAME, sa.ForeignKey("watchlists.name"), nullable=False),
        sa.Column("member_id", NAME, nullable=False),
        sa.UniqueConstraint("watchlist", "member_id"),
    )
    op.add_column("bundles", sa.Column("deactivated_at", sa.DateTime))
