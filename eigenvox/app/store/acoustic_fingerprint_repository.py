"""Queries on the acoustic fingerprints of enrollments. Each runs in the caller's transaction."""

from sqlalchemy import Connection, bindparam, insert, select

from eigenvox.app.store.speaker_tables import acoustic_fingerprints, enrollments
from eigenvox.engine.replay.fingerprint import AcousticFingerprint

_SELECT_BY_SPEAKER = (
    select(enrollments.c.audio_digest, acoustic_fingerprints.c.content)
    .join_from(acoustic_fingerprints, enrollments)
    .where(enrollments.c.speaker_id == bindparam("speaker_id"))
    .order_by(enrollments.c.id)
)


def insert_missing_fingerprint(connection: Connection, enrollment_id: str, fingerprint: AcousticFingerprint) -> None:
    """Store `fingerprint` for the enrollment, unless that has one."""
    if not connection.scalar(select(acoustic_fingerprints.c.enrollment_id).filter_by(enrollment_id=enrollment_id)):
        row = {"enrollment_id": enrollment_id, "content": fingerprint.to_bytes()}
        connection.execute(insert(acoustic_fingerprints), row)


def load_replay_references(connection: Connection, speaker_id: str, stream_id: str | None) -> list[AcousticFingerprint]:
    """Return the fingerprints of the speaker's enrollments, except one whose digest is the tested `stream_id`."""
    rows = connection.execute(_SELECT_BY_SPEAKER, {"speaker_id": speaker_id})
    return [AcousticFingerprint.from_bytes(content) for digest, content in rows if digest != stream_id]
