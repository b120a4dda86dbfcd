"""Enrolled languages and routers. A language's model is a mean of its voiceprints, and is never stored."""

from sqlalchemy import Column, Double, ForeignKey, LargeBinary, Table, Text, UniqueConstraint

from eigenvox.app.store.schema import Hex, Name, UtcDateTime, metadata

languages = Table(
    "languages",
    metadata,
    Column("code", Name, primary_key=True),
    Column("revision", Hex, nullable=False),  # a new random value at each change, which replicas poll
)
language_enrollments = Table(
    "language_enrollments",
    metadata,
    Column("id", Hex, primary_key=True),
    Column("code", Name, ForeignKey("languages.code", ondelete="CASCADE"), nullable=False),
    Column("audio_digest", Hex, nullable=False),
    Column("created_at", UtcDateTime, nullable=False),
    UniqueConstraint("code", "audio_digest"),
)
language_voiceprints = Table(
    "language_voiceprints",
    metadata,
    Column("enrollment_id", Hex, ForeignKey("language_enrollments.id", ondelete="CASCADE"), primary_key=True),
    Column("extractor", Hex, primary_key=True),
    Column("speech_seconds", Double, nullable=False),
    Column("content", LargeBinary, nullable=False),
)

routers = Table(
    "routers",
    metadata,
    Column("name", Name, primary_key=True),
    Column("settings", Text, nullable=False),  # JSON
)
