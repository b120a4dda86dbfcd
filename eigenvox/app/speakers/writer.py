"""All changes to speakers. Each is one transaction, which includes the scoring model and the audit event."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from eigenvox.app.decision_events import add_screening
from eigenvox.app.enrollment_sample import EnrollmentSample
from eigenvox.app.errors import ConflictError, InvalidRequestError, NotFoundError
from eigenvox.app.identifiers import validate_identifier, validate_new_identifier
from eigenvox.app.speakers.enrollment_writer import EnrollmentWriter, erase_speakers, require_capacity
from eigenvox.app.speakers.reader import build_speaker_not_found_error
from eigenvox.app.speakers.results import EnrollmentResult
from eigenvox.app.speakers.served_bundle import ServedBundle
from eigenvox.app.store import enrollment_repository, speaker_repository
from eigenvox.app.store.audit import EXPIRY, Actor, AuditTrail, record_events
from eigenvox.app.store.consent import NO_CONSENT_REFERENCE, Consent, store_reference
from eigenvox.app.store.database import Database
from eigenvox.app.store.id_erasure import erase_speaker_id
from eigenvox.app.store.speaker_change_log import append_changes
from eigenvox.engine.speaker.results import WatchlistResult

EXPIRY_BATCH_SIZE = 200


@dataclass(frozen=True)
class SpeakerWriter:
    _database: Database
    _bundles: Sequence[ServedBundle]
    _audit: AuditTrail

    def require_enrollable(self, speaker_id: str) -> None:
        """Raise ConflictError if `speaker_id` has opted out, or has no capacity for another enrollment."""
        with self._database.connect() as connection:
            _require_no_opt_out(connection, speaker_id)
            enrollments = enrollment_repository.list_enrollments(connection, [speaker_id])[speaker_id]
        require_capacity(speaker_id, len(enrollments))

    def enroll(
        self,
        speaker_id: str,
        sample: EnrollmentSample,
        actor: Actor,
        groups: Collection[str] = (),
        *,
        force: bool = False,
        consent: Consent = NO_CONSENT_REFERENCE,
        screening: WatchlistResult | None = None,
    ) -> EnrollmentResult:
        """Add `sample` to the speaker, who is created if necessary, and add the speaker to `groups`.

        Audio that the speaker has enrolled before counts once. `force` skips the check that the voices match.
        A `screening` of the sample with a high risk raises ConflictError.
        """
        validate_identifier(speaker_id, "speaker's id")
        try:
            if screening and screening.risk == "high":
                raise ConflictError(
                    f"This voice matches {screening.member_id} of the watchlist {screening.name}. Nothing was stored.",
                    "watchlist_match",
                )
            with self._database.begin_write() as connection:
                _require_no_opt_out(connection, speaker_id)
                reference = consent.resolve_reference(connection, speaker_id, sample.audio_digest)
                writer = EnrollmentWriter(connection, self._bundles, speaker_id, speaker_id)
                result = writer.add_enrollment(sample, force=force)
                store_reference(connection, result.enrollment_id, reference)
                for group in groups:
                    _join_group(connection, speaker_id, group, actor)
                outcome = "duplicate" if result.duplicate else "forced" if force else result.status
                event = actor.create_event("enroll", result.enrollment_id, outcome, speaker_id=speaker_id)
                record_events(connection, *add_screening(event, screening))
        except (ConflictError, InvalidRequestError) as error:
            event = actor.create_speaker_event("enroll", speaker_id, error.code)
            self._audit.commit_events(*add_screening(event, screening))
            raise
        return EnrollmentResult(**vars(result), speaker_id=speaker_id, watchlist=screening)

    def delete_speaker(self, speaker_id: str, actor: Actor, *, opt_out: bool = False, erase_id: bool = False) -> None:
        """Delete the speaker and their calls.

        `opt_out` also blocks future enrollment, and `erase_id` removes the id from every table. With either, the
        speaker need not exist.
        """
        with self._database.begin_secure_delete() as connection:
            if erase_speakers(connection, [speaker_id]):
                record_events(connection, actor.create_speaker_event("delete", speaker_id, "deleted"))
            elif not (opt_out or erase_id):
                raise build_speaker_not_found_error(speaker_id)
            if opt_out and not speaker_repository.has_opt_out(connection, speaker_id):
                speaker_repository.insert_opt_out(connection, speaker_id)
                record_events(connection, actor.create_speaker_event("opt_out", speaker_id, "opted_out"))
            if erase_id:
                erase_speaker_id(connection, speaker_id, actor)

    def delete_enrollment(self, speaker_id: str, enrollment_id: str, actor: Actor) -> None:
        """Delete one enrollment and the speaker's calls, and rebuild the scoring model from what remains."""
        with self._database.begin_secure_delete() as connection:
            _require_speaker(connection, speaker_id)
            EnrollmentWriter(connection, self._bundles, speaker_id, speaker_id).erase_enrollment(enrollment_id)
            record_events(
                connection, actor.create_event("delete_enrollment", enrollment_id, "deleted", speaker_id=speaker_id)
            )

    def delete_opt_out(self, speaker_id: str, actor: Actor) -> None:
        with self._database.begin_write() as connection:
            if not speaker_repository.delete_opt_out(connection, speaker_id):
                raise NotFoundError(f"{speaker_id} has not opted out.", "opt_out_not_found")
            record_events(connection, actor.create_speaker_event("opt_in", speaker_id, "opted_in"))

    def set_membership(self, speaker_id: str, group: str, actor: Actor, *, is_member: bool) -> None:
        """Add the speaker to `group` if `is_member` is true, and otherwise remove them. Both are idempotent."""
        with self._database.begin_write() as connection:
            _require_speaker(connection, speaker_id)
            if is_member:
                _join_group(connection, speaker_id, group, actor)
            elif speaker_repository.delete_membership(connection, speaker_id, group):
                record_events(connection, actor.create_event("leave_group", group, speaker_id=speaker_id))
            append_changes(connection, [speaker_id])

    def expire_speakers(self, unused_since: datetime) -> int:
        """Delete the speakers not enrolled, verified or identified since `unused_since`, and return their number."""
        deleted_count = 0
        while True:
            with self._database.begin_secure_delete() as connection:
                speaker_ids = speaker_repository.list_unused_speaker_ids(connection, unused_since, EXPIRY_BATCH_SIZE)
                if not speaker_ids:
                    return deleted_count
                deleted_count += erase_speakers(connection, speaker_ids)
                record_events(
                    connection,
                    *(EXPIRY.create_speaker_event("delete", speaker_id, "expired") for speaker_id in speaker_ids),
                )


def _require_no_opt_out(connection: Connection, speaker_id: str) -> None:
    if speaker_repository.has_opt_out(connection, speaker_id):
        raise ConflictError(
            f"{speaker_id} has opted out. With their consent, DELETE /v1/opt-outs/{speaker_id} removes the opt-out.",
            "opted_out",
        )


def _require_speaker(connection: Connection, speaker_id: str) -> None:
    if not speaker_repository.has_speaker(connection, speaker_id):
        raise build_speaker_not_found_error(speaker_id)


def _join_group(connection: Connection, speaker_id: str, group: str, actor: Actor) -> None:
    validate_identifier(group, "group name")
    if speaker_repository.insert_membership(connection, speaker_id, group):
        validate_new_identifier(group, "group name")
        record_events(connection, actor.create_event("join_group", group, speaker_id=speaker_id))
