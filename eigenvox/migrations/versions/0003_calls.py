"""Live calls: their latest results, and the speakers whom each concerns."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

NAME = sa.String(128).with_variant(sa.String(128, collation="C"), "postgresql")
HEX = sa.String(64)


def upgrade() -> None:
    op.create_table(
        "calls",
        sa.Column("stream_id", HEX, primary_key=True),
        sa.Column("call_id", NAME, unique=True),
        sa.Column("final", sa.Boolean, nullable=False),
        sa.Column("alive_at", sa.DateTime, nullable=False),
        sa.Column("expires_at", sa.DateTime, nullable=False, index=True),
        sa.Column("asked", sa.Integer, nullable=False),
        sa.Column("answered", sa.Integer, nullable=False),
        sa.Column("extractor", HEX, nullable=False),
        sa.Column("result", sa.Text, nullable=False),
        sa.Column("voiceprint", sa.LargeBinary),
    )
    op.create_table(
        "call_speakers",
        sa.Column("stream_id", HEX, sa.ForeignKey("calls.stream_id", ondelete="CASCADE"), primary_key=True),
        sa.Column("speaker_id", NAME, primary_key=True, index=True),
    )
