"""Enrolled languages with their voiceprints, and routers."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

NAME = sa.String(128).with_variant(sa.String(128, collation="C"), "postgresql")
HEX = sa.String(64)


def upgrade() -> None:
    op.create_table("languages", sa.Column("code", NAME, primary_key=True), sa.Column("revision", HEX, nullable=False))
    op.create_table(
        "language_enrollments",
        sa.Column("id", HEX, primary_key=True),
        sa.Column("code", NAME, sa.ForeignKey("languages.code", ondelete="CASCADE"), nullable=False),
        sa.Column("audio_digest", HEX, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.UniqueConstraint("code", "audio_digest"),
    )
    op.create_table(
        "language_voiceprints",
        sa.Column("enrollment_id", HEX, sa.ForeignKey("language_enrollments.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("extractor", HEX, primary_key=True),
        sa.Column("speech_seconds", sa.Double, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "routers", sa.Column("name", NAME, primary_key=True), sa.Column("settings", sa.Text, nullable=False)
    )
