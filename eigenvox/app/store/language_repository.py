"""SQL for enrolled languages, their enrollments and their voiceprints."""

import secrets
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, and_, delete, func, insert, select, update

from eigenvox.app.enrollment_sample import EnrollmentSample
from eigenvox.app.identifiers import validate_new_identifier
from eigenvox.app.store.audit import Actor, record_events
from eigenvox.app.store.database import Database
from eigenvox.app.store.language_tables import language_enrollments as enrollments
from eigenvox.app.store.language_tables import language_voiceprints as voiceprints
from eigenvox.app.store.language_tables import languages
from eigenvox.app.store.schema import get_utc_now
from eigenvox.engine.extractors.voiceprint import Voiceprint


class EnrollmentRecord(NamedTuple):
    enrollment_id: str
    created_at: datetime
    speech_seconds: float | None  # None if the enrollment has no voiceprint from the repository's extractor


class AddedEnrollment(NamedTuple):
    enrollment_id: str
    is_duplicate: bool
    total_speech_seconds: float  # over all enrollments of the language


class LanguageRepository:
    """Reads and writes the voiceprints of one extractor. Each write records its audit event in the same transaction."""

    def __init__(self, database: Database, extractor_fingerprint: str) -> None:
        self._database, self._extractor_fingerprint = database, extractor_fingerprint
        self._enrollments_with_voiceprints = enrollments.outerjoin(
            voiceprints,
            and_(voiceprints.c.enrollment_id == enrollments.c.id, voiceprints.c.extractor == extractor_fingerprint),
        )

    def list_revisions(self) -> list[tuple[str, str]]:
        """Return each language's code and revision, sorted by code. Every write to a language changes its revision."""
        with self._database.connect() as connection:
            return [(code, revision) for code, revision in connection.execute(select(languages).order_by("code"))]

    def sum_speech_seconds(self) -> dict[str, float]:
        """Return each language's seconds of enrolled speech, sorted by code."""
        query = select(enrollments.c.code, func.sum(voiceprints.c.speech_seconds))
        query = query.select_from(self._enrollments_with_voiceprints).group_by(enrollments.c.code)
        with self._database.connect() as connection:
            return {code: seconds or 0 for code, seconds in connection.execute(query.order_by(enrollments.c.code))}

    def list_enrollments(self, code: str) -> list[EnrollmentRecord]:
        """Return the enrollments of language `code`, oldest first."""
        with self._database.connect() as connection:
            return self._select_enrollments(connection, code)

    def load_voiceprints(self, code: str) -> list[Voiceprint]:
        """Return the voiceprints of language `code`, in the same order on every replica."""
        query = select(voiceprints.c.content).select_from(self._enrollments_with_voiceprints)
        with self._database.connect() as connection:
            contents = connection.scalars(query.where(enrollments.c.code == code).order_by(enrollments.c.id))
            return [Voiceprint.from_bytes(content) for content in contents if content]

    def add_enrollment(self, actor: Actor, code: str, sample: EnrollmentSample) -> AddedEnrollment:
        """Store `sample` under language `code`, creating the language if needed.

        Audio that is already enrolled keeps its enrollment id, and gains a voiceprint if this extractor has none.
        """
        voiceprint, audio_digest = sample.voiceprint, sample.audio_digest
        with self._database.begin_write() as connection:
            if not self._select_enrollments(connection, code):
                validate_new_identifier(code, "language code")
            _renew_revision(connection, code)
            enrollment_id = connection.scalar(select(enrollments.c.id).filter_by(code=code, audio_digest=audio_digest))
            if not enrollment_id:
                enrollment_id = secrets.token_hex(12)
                values = {"id": enrollment_id, "code": code, "audio_digest": audio_digest, "created_at": get_utc_now()}
                connection.execute(insert(enrollments), values)
            seconds_by_id = {
                row.enrollment_id: row.speech_seconds for row in self._select_enrollments(connection, code)
            }
            if (stored_seconds := seconds_by_id[enrollment_id]) is not None:
                sample.require_same_duration(enrollment_id, stored_seconds)
            else:
                seconds_by_id[enrollment_id] = voiceprint.seconds
                connection.execute(
                    insert(voiceprints).values(
                        enrollment_id=enrollment_id,
                        extractor=self._extractor_fingerprint,
                        speech_seconds=voiceprint.seconds,
                        content=voiceprint.to_bytes(),
                    )
                )
            is_duplicate = stored_seconds is not None
            record_events(
                connection, actor.create_event("enroll_language", code, "duplicate" if is_duplicate else "enrolled")
            )
        return AddedEnrollment(enrollment_id, is_duplicate, sum(filter(None, seconds_by_id.values())))

    def delete_language(self, actor: Actor, code: str) -> bool:
        """Delete language `code` with all its enrollments, and return whether it existed."""
        with self._database.begin_secure_delete() as connection:
            return _delete_language(connection, actor, code)

    def delete_enrollment(self, actor: Actor, code: str, enrollment_id: str) -> bool:
        """Delete one enrollment, and return whether it existed. Deleting the last one also deletes the language."""
        with self._database.begin_secure_delete() as connection:
            if not connection.execute(delete(enrollments).filter_by(code=code, id=enrollment_id)).rowcount:
                return False
            _renew_revision(connection, code)
            record_events(connection, actor.create_event("delete_language_enrollment", code, "deleted"))
            if not self._select_enrollments(connection, code):
                _delete_language(connection, actor, code)
            return True

    def _select_enrollments(self, connection: Connection, code: str) -> list[EnrollmentRecord]:
        query = select(enrollments.c.id, enrollments.c.created_at, voiceprints.c.speech_seconds)
        query = query.select_from(self._enrollments_with_voiceprints).where(enrollments.c.code == code)
        return [EnrollmentRecord(*row) for row in connection.execute(query.order_by("created_at"))]


def _renew_revision(connection: Connection, code: str) -> None:
    """Give language `code` a new random revision, inserting the language if it does not exist."""
    revision = secrets.token_hex(12)
    if not connection.execute(update(languages).filter_by(code=code).values(revision=revision)).rowcount:
        connection.execute(insert(languages).values(code=code, revision=revision))


def _delete_language(connection: Connection, actor: Actor, code: str) -> bool:
    if not connection.execute(delete(languages).filter_by(code=code)).rowcount:
        return False
    record_events(connection, actor.create_event("delete_language", code, "deleted"))
    return True
