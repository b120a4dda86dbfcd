"""Moves a speaker from an earlier bundle to the active one, by enrolling a call far above the threshold."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from eigenvox.app.enrollment_sample import EnrollmentSample
from eigenvox.app.errors import ServiceError
from eigenvox.app.speakers.enrollment_writer import EnrollmentWriter
from eigenvox.app.speakers.served_bundle import ServedBundle
from eigenvox.app.store import speaker_repository
from eigenvox.app.store.audit import Actor, record_events
from eigenvox.app.store.call_tables import has_stream
from eigenvox.app.store.consent import Consent, find_latest_reference, store_reference
from eigenvox.app.store.database import Database
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.speaker.decision import Costs
from eigenvox.engine.speaker.results import VerificationResult

logger = logging.getLogger(__name__)

MIGRATION_LLR_OFFSET = 2.3  # 10 times the odds of an accept
MIN_MIGRATION_SECONDS = 10  # of speech; the call becomes the speaker's only enrollment for the active bundle


@dataclass(frozen=True)
class SpeakerMigrator:
    _database: Database
    _bundles: Sequence[ServedBundle]
    _requires_consent: bool

    def migrate_speaker(
        self, speaker_id: str, voiceprint: Voiceprint, audio_digest: str, result: VerificationResult, actor: Actor
    ) -> None:
        """Enroll `voiceprint` if its `result` qualifies. A failure is logged, and does not affect the verification.

        `audio_digest` is as in `EnrollmentSample`, so the recording counts once if a client enrolls it too.
        """
        if not self._is_eligible(voiceprint, result):
            return
        sample = EnrollmentSample(voiceprint, audio_digest, is_live=bool(actor.stream_id))
        try:
            with self._database.begin_write() as connection:
                is_call_deleted = actor.stream_id and not has_stream(connection, actor.stream_id)
                if is_call_deleted or not speaker_repository.has_speaker(connection, speaker_id):
                    return  # erased since the verification
                consent = Consent(
                    find_latest_reference(connection, speaker_id), self._requires_consent, allows_erased=False
                )
                reference = consent.resolve_reference(connection, speaker_id, audio_digest)
                writer = EnrollmentWriter(connection, self._bundles, speaker_id, speaker_id)
                enrollment_id = writer.add_enrollment(sample, force=False).enrollment_id
                store_reference(connection, enrollment_id, reference)
                event = actor.create_event("enroll", enrollment_id, "migrated", speaker_id=speaker_id)
                record_events(connection, event)
        except ServiceError as error:
            logger.warning("a speaker could not be migrated", extra={"code": error.code})

    def _is_eligible(self, voiceprint: Voiceprint, result: VerificationResult) -> bool:
        """The request's costs can raise the threshold but not lower it, because a `score` key chooses them."""
        threshold = max(result.threshold, Costs(margin=result.margin).threshold) + MIGRATION_LLR_OFFSET
        return (
            result.bundle != self._bundles[0].fingerprint
            and result.decision == "accept"
            and (result.llr or 0) >= threshold
            and voiceprint.seconds >= MIN_MIGRATION_SECONDS
            and len(voiceprint.list_voices()) == 1
            and not (result.watchlist and result.watchlist.risk == "high")
        )
