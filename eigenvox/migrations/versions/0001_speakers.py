"""Speakers and their voiceprints, saved bundles, keys and the audit trail."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

NAME = sa.String(128).with_variant(sa.String(128, collation="C"), "postgresql")
HEX = sa.String(64)


def _create_speaker_column(*, primary_key: bool) -> sa.Column[str]:
    owner = sa.ForeignKey("speakers.id", ondelete="CASCADE")
    return sa.Column("speaker_id", NAME, owner, primary_key=primary_key, nullable=False)


def upgrade() -> None:
    op.create_table(
        "bundles",
        sa.Column("fingerprint", HEX, primary_key=True),
        sa.Column("task", sa.String(16), nullable=False),
        sa.Column("header", sa.Text, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "bundles_in_use",
        sa.Column("task", sa.String(16), primary_key=True),
        sa.Column("fingerprint", HEX, sa.ForeignKey("bundles.fingerprint"), nullable=False),
        sa.Column("note", sa.Text),
    )
    op.create_table(
        "api_keys",
        sa.Column("name", NAME, primary_key=True),
        sa.Column("digest", HEX, nullable=False, unique=True),
        sa.Column("scopes", sa.String(64), nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("revoked_at", sa.DateTime),
    )
    op.create_table(
        "audit_events",
        sa.Column("id", HEX, primary_key=True),
        sa.Column("at", sa.DateTime, nullable=False, index=True),
        sa.Column("actor", NAME, nullable=False),
        sa.Column("request_id", NAME),
        sa.Column("action", sa.String(32), nullable=False),
        sa.Column("speaker_id", NAME),
        sa.Column("outcome", sa.String(64), nullable=False),
        sa.Column("llr", sa.Double),
        sa.Index("ix_audit_events_speaker", "speaker_id", "id"),
    )
    op.create_table(
        "speakers",
        sa.Column("id", NAME, primary_key=True),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("last_used_at", sa.DateTime, nullable=False, index=True),
    )
    op.create_table(
        "enrollments",
        sa.Column("id", HEX, primary_key=True),
        _create_speaker_column(primary_key=False),
        sa.Column("audio_digest", HEX, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.UniqueConstraint("speaker_id", "audio_digest"),
    )
    op.create_table(
        "voiceprints",
        sa.Column("enrollment_id", HEX, sa.ForeignKey("enrollments.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("extractor", HEX, primary_key=True),
        sa.Column("speech_seconds", sa.Double, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "scoring_models",
        _create_speaker_column(primary_key=True),
        sa.Column("back_end", HEX, primary_key=True),
        sa.Column("extractor", HEX, nullable=False),
        sa.Column("index_row", sa.LargeBinary, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "memberships", _create_speaker_column(primary_key=True), sa.Column("group_name", NAME, primary_key=True)
    )
    op.create_index("ix_memberships_group", "memberships", ["group_name", "speaker_id"])
    op.create_table(
        "speaker_changes",
        sa.Column("speaker_id", NAME, primary_key=True),
        sa.Column("revision", sa.BigInteger, nullable=False, unique=True),
    )
    op.create_table(
        "opt_outs",
        sa.Column("speaker_id", NAME, primary_key=True),
        sa.Column("created_at", sa.DateTime, nullable=False),
    )
