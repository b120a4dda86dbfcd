"""Live calls. A row expires within minutes, and holds no audio."""

from collections.abc import Sequence

from sqlalchemy import (
    Boolean,
    Column,
    Connection,
    ForeignKey,
    Integer,
    LargeBinary,
    Table,
    Text,
    delete,
    insert,
    select,
)

from eigenvox.app.store.schema import Hex, Name, UtcDateTime, metadata

calls = Table(
    "calls",
    metadata,
    Column("stream_id", Hex, primary_key=True),
    Column("call_id", Name, unique=True),  # null once a later stream reuses the id
    Column("superseded_call_id", Name, index=True),  # the id from then on, so that deleting it erases this row too
    Column("final", Boolean, nullable=False),
    Column("alive_at", UtcDateTime, nullable=False),
    Column("expires_at", UtcDateTime, nullable=False, index=True),
    # A replica increments `asked` to request the partial voiceprint; the stream's worker then sets `answered` to it.
    Column("asked", Integer, nullable=False),
    Column("answered", Integer, nullable=False),
    Column("extractor", Hex, nullable=False),
    Column("result", Text, nullable=False),  # JSON
    Column("voiceprint", LargeBinary),
)

# The speakers that a call was verified against, identified as or enrolled as, and the members that it matched.
call_speakers = Table(
    "call_speakers",
    metadata,
    Column("stream_id", Hex, ForeignKey("calls.stream_id", ondelete="CASCADE"), primary_key=True),
    Column("speaker_id", Name, primary_key=True, index=True),
)


def delete_speaker_calls(connection: Connection, speaker_ids: Sequence[str]) -> None:
    """Delete the calls that involve `speaker_ids`. A stream whose row is deleted stops writing and closes."""
    stream_ids = select(call_speakers.c.stream_id).where(call_speakers.c.speaker_id.in_(speaker_ids))
    connection.execute(delete(calls).where(calls.c.stream_id.in_(stream_ids)))


def has_stream(connection: Connection, stream_id: str) -> bool:
    return connection.scalar(select(calls.c.stream_id).filter_by(stream_id=stream_id)) is not None


def insert_link(connection: Connection, stream_id: str, speaker_id: str) -> None:
    """Link the stream to `speaker_id`, unless it is linked already or has been deleted."""
    if has_stream(connection, stream_id) and not has_link(connection, stream_id, speaker_id):
        connection.execute(insert(call_speakers), {"stream_id": stream_id, "speaker_id": speaker_id})


def has_link(connection: Connection, stream_id: str, speaker_id: str) -> bool:
    query = select(call_speakers.c.stream_id).filter_by(stream_id=stream_id, speaker_id=speaker_id)
    return connection.scalar(query) is not None
