"""The speakers' tables. Voiceprints cannot be recomputed; scoring models are derived from them."""

from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Double,
    ForeignKey,
    Index,
    LargeBinary,
    String,
    Table,
    UniqueConstraint,
)

from eigenvox.app.identifiers import WATCHLIST_PREFIX
from eigenvox.app.store.schema import Hex, Name, UtcDateTime, metadata

MAX_CONSENT_REFERENCE_LENGTH = 256


def _create_speaker_column(*, primary_key: bool) -> Column[str]:
    foreign_key = ForeignKey("speakers.id", ondelete="CASCADE")
    return Column("speaker_id", Name, foreign_key, primary_key=primary_key, nullable=False)


# Speakers, and watchlist members under their keys.
speakers = Table(
    "speakers",
    metadata,
    Column("id", Name, primary_key=True),
    Column("created_at", UtcDateTime, nullable=False),
    Column("last_used_at", UtcDateTime, nullable=False, index=True),
)

# One recording of a speaker, which has a voiceprint for each extractor that has processed it.
enrollments = Table(
    "enrollments",
    metadata,
    Column("id", Hex, primary_key=True),
    _create_speaker_column(primary_key=False),
    Column("audio_digest", Hex, nullable=False),
    Column("created_at", UtcDateTime, nullable=False),
    Column("consent_reference", String(MAX_CONSENT_REFERENCE_LENGTH)),
    UniqueConstraint("speaker_id", "audio_digest"),
)
voiceprints = Table(
    "voiceprints",
    metadata,
    Column("enrollment_id", Hex, ForeignKey("enrollments.id", ondelete="CASCADE"), primary_key=True),
    Column("extractor", Hex, primary_key=True),
    Column("speech_seconds", Double, nullable=False),
    Column("content", LargeBinary, nullable=False),
)
acoustic_fingerprints = Table(
    "acoustic_fingerprints",
    metadata,
    Column("enrollment_id", Hex, ForeignKey("enrollments.id", ondelete="CASCADE"), primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

# Only speakers with enough speech have one, and it is deleted whenever their voiceprints change.
scoring_models = Table(
    "scoring_models",
    metadata,
    _create_speaker_column(primary_key=True),
    Column("back_end", Hex, primary_key=True),
    Column("extractor", Hex, nullable=False),
    Column("index_row", LargeBinary, nullable=False),
    Column("content", LargeBinary, nullable=False),
)

memberships = Table(
    "memberships",
    metadata,
    _create_speaker_column(primary_key=True),
    Column("group_name", Name, primary_key=True),
    Index("ix_memberships_group", "group_name", "speaker_id"),
)

# Each id's latest change, deletion included, numbered in commit order. Replicas poll it.
speaker_changes = Table(
    "speaker_changes",
    metadata,
    Column("speaker_id", Name, primary_key=True),
    Column("revision", BigInteger, nullable=False, unique=True),
)

opt_outs = Table(
    "opt_outs",
    metadata,
    Column("speaker_id", Name, primary_key=True),
    Column("created_at", UtcDateTime, nullable=False),
)

watchlists = Table(
    "watchlists",
    metadata,
    Column("name", Name, primary_key=True),
    Column("false_alarm_rate", Double, nullable=False),
    Column("created_at", UtcDateTime, nullable=False),
)
watchlist_members = Table(
    "watchlist_members",
    metadata,
    Column("member_key", Name, ForeignKey("speakers.id", ondelete="CASCADE"), primary_key=True),
    Column("watchlist", Name, ForeignKey("watchlists.name"), nullable=False),
    Column("member_id", Name, nullable=False),
    UniqueConstraint("watchlist", "member_id"),
)


def exclude_members(speaker_id: ColumnElement[str] = speakers.c.id) -> ColumnElement[bool]:
    """Return the condition that the column `speaker_id` names a speaker, and not a watchlist member."""
    return ~speaker_id.startswith(WATCHLIST_PREFIX)


def join_on_extractor(extractor: str) -> ColumnElement[bool]:
    """Return the condition that joins an enrollment to its voiceprint with the fingerprint `extractor`."""
    return (voiceprints.c.enrollment_id == enrollments.c.id) & (voiceprints.c.extractor == extractor)
