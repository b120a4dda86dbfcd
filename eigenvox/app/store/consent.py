"""The consent of an enrollment: its reference, and whether an erased recording or speaker may be enrolled again."""

from dataclasses import dataclass

from sqlalchemy import Connection, select, update

from eigenvox.app.errors import ConflictError, InvalidRequestError
from eigenvox.app.store import speaker_change_log, speaker_repository
from eigenvox.app.store.erasure_records import find_latest_kind, hash_id, hash_recording
from eigenvox.app.store.speaker_tables import MAX_CONSENT_REFERENCE_LENGTH, enrollments


@dataclass(frozen=True)
class Consent:
    reference: str | None = None
    is_required: bool = False
    allows_erased: bool = True  # false where no client names the recording: in a manifest or a migration

    def __post_init__(self) -> None:
        reference = self.reference
        if reference is not None and not (
            reference.strip() and reference.isprintable() and len(reference) <= MAX_CONSENT_REFERENCE_LENGTH
        ):
            raise InvalidRequestError(
                f"consent_reference must be 1 to {MAX_CONSENT_REFERENCE_LENGTH} printable characters, and not blank."
            )

    def require_reference(self) -> None:
        """Raise InvalidRequestError if a reference is required and missing."""
        if self.is_required and not self.reference:
            raise InvalidRequestError(
                "This service enrolls only with recorded consent (EIGENVOX_REQUIRE_CONSENT). Give consent_reference.",
                "consent_required",
            )

    def validate_speaker(self, connection: Connection, speaker_id: str) -> None:
        """Raise an error if `speaker_id` does not exist, and must not be created."""
        if speaker_repository.has_speaker(connection, speaker_id):
            return
        if not self.allows_erased and (
            speaker_change_log.get_revisions(connection, [speaker_id])
            or find_latest_kind(connection, hash_id(speaker_id), "speaker", "speaker_id")
        ):
            raise ConflictError(f"{speaker_id} was deleted from this store. --revive enrolls them again.")
        self.require_reference()

    def resolve_reference(self, connection: Connection, speaker_id: str, audio_digest: str) -> str | None:
        """Return the reference to store for this recording, or raise an error if it must not be enrolled.

        A recording that is enrolled already keeps its first reference.
        """
        query = select(enrollments.c.consent_reference).filter_by(speaker_id=speaker_id, audio_digest=audio_digest)
        existing = connection.execute(query).first()
        if existing and existing.consent_reference:
            return str(existing.consent_reference)
        if not (existing or self.allows_erased):
            self.validate_speaker(connection, speaker_id)
            if find_latest_kind(connection, hash_recording(speaker_id, audio_digest), "enrollment"):
                raise ConflictError(f"This recording of {speaker_id} was deleted. --revive enrolls it again.")
        self.require_reference()
        return self.reference


NO_CONSENT_REFERENCE = Consent()


def store_reference(connection: Connection, enrollment_id: str, reference: str | None) -> None:
    if reference:
        connection.execute(update(enrollments).filter_by(id=enrollment_id).values(consent_reference=reference))


def find_latest_reference(connection: Connection, speaker_id: str) -> str | None:
    """Return the reference of the speaker's latest enrollment that has one."""
    reference = enrollments.c.consent_reference
    query = select(reference).filter_by(speaker_id=speaker_id).where(reference.is_not(None))
    latest: str | None = connection.scalar(query.order_by(enrollments.c.created_at.desc()).limit(1))
    return latest
