"""Adds and erases the recordings of a speaker or a watchlist member, inside the caller's write transaction."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from eigenvox.app.enrollment_sample import EnrollmentSample
from eigenvox.app.errors import ConflictError, InvalidRequestError, NotFoundError
from eigenvox.app.identifiers import validate_new_identifier
from eigenvox.app.speakers.results import EnrollmentOutcome, compute_enrollment_progress, find_first_enrolled
from eigenvox.app.speakers.served_bundle import ServedBundle
from eigenvox.app.store import enrollment_repository, scoring_model_repository, speaker_repository
from eigenvox.app.store.acoustic_fingerprint_repository import insert_missing_fingerprint
from eigenvox.app.store.bundles import require_saved_bundle
from eigenvox.app.store.call_tables import delete_speaker_calls
from eigenvox.app.store.erasure_records import parse_pseudonym
from eigenvox.app.store.speaker_change_log import append_changes
from eigenvox.engine.audio_quality import AudioQuality
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.quality import MIN_SPEECH_SECONDS
from eigenvox.engine.speaker.decision import Costs
from eigenvox.engine.speaker.verification import verify_enrollments

MAX_ENROLLMENTS = 200  # each addition reads all of the speaker's voiceprints while it holds the store's write lock


@dataclass(frozen=True)
class EnrollmentWriter:
    _connection: Connection
    _bundles: Sequence[ServedBundle]  # new voiceprints are for the first
    _speaker_id: str  # or a member's key
    _public_id: str  # the id that the client chose

    def add_enrollment(self, sample: EnrollmentSample, *, force: bool) -> EnrollmentOutcome:
        """Store `sample` unless it is a duplicate. `force` skips the check that it matches the enrolled voice."""
        connection, speaker_id, active = self._connection, self._speaker_id, self._bundles[0]
        _require_enough_speech(sample.voiceprint)
        require_saved_bundle(connection, active.fingerprint)
        if is_created := speaker_repository.upsert_speaker(connection, speaker_id):
            _validate_new_id(self._public_id)
        extractor = active.models.extractor_fingerprint
        records = enrollment_repository.list_enrollments(connection, [speaker_id])[speaker_id]
        by_digest = {record.audio_digest: record for record in records}
        existing = by_digest.pop(sample.audio_digest, None)
        enrollment_id = existing.enrollment_id if existing else uuid.uuid4().hex
        seconds = existing.speech_seconds if existing else {}
        if seconds and sample.is_longer_than(max(seconds.values())):
            # A live call with more speech replaces its earlier enrollment, under the id that the client already has.
            enrollment_repository.delete_enrollment(connection, speaker_id, enrollment_id)
            scoring_model_repository.delete_models(connection, [speaker_id])
            existing, seconds = None, {}
        if is_duplicate := extractor in seconds:
            sample.require_same_duration(enrollment_id, seconds[extractor])
        else:
            earlier = active.models.load_voiceprints(connection, [speaker_id])[speaker_id] if by_digest else []
            if not existing:  # otherwise the recording is enrolled, but has no voiceprint for this extractor yet
                require_capacity(self._public_id, len(earlier))
                if by_digest and not force:
                    self._require_same_voice(earlier, sample.voiceprint)
                enrollment_repository.insert_enrollment(connection, speaker_id, enrollment_id, sample.audio_digest)
            voiceprint = active.parts.select_parts(sample.voiceprint)
            stored = enrollment_repository.insert_voiceprint(connection, extractor, enrollment_id, voiceprint)
            active.models.replace_models(connection, {speaker_id: [*earlier, stored]})
            seconds[extractor] = stored.seconds
        insert_missing_fingerprint(connection, enrollment_id, sample.voiceprint.acoustic_fingerprint)
        append_changes(connection, [speaker_id])
        progress = compute_enrollment_progress(
            {bundle.models.extractor_fingerprint: bundle.fingerprint for bundle in self._bundles},
            [seconds, *(record.speech_seconds for record in by_digest.values())],
        )
        return EnrollmentOutcome(
            **vars(progress),
            enrollment_id=enrollment_id,
            created=is_created,
            duplicate=is_duplicate,
            quality=AudioQuality.from_quality(sample.voiceprint.quality),
        )

    def erase_enrollment(self, enrollment_id: str) -> None:
        """Delete one enrollment and the speaker's calls, and rebuild the scoring model from what remains."""
        connection, speaker_ids, models = self._connection, [self._speaker_id], self._bundles[0].models
        if not enrollment_repository.erase_enrollment(connection, self._speaker_id, enrollment_id):
            raise NotFoundError(
                f"{self._public_id} has no enrollment {enrollment_id}. Get {self._public_id} to list the enrollments.",
                "enrollment_not_found",
            )
        delete_speaker_calls(connection, speaker_ids)
        scoring_model_repository.delete_models(connection, speaker_ids)
        models.replace_models(connection, models.load_voiceprints(connection, speaker_ids))
        append_changes(connection, speaker_ids)

    def _require_same_voice(self, active_voiceprints: Sequence[Voiceprint], voiceprint: Voiceprint) -> None:
        """Raise ConflictError if verify would reject `voiceprint` at the default costs.

        A speaker who is still enrolling is compared by the first bundle that has any of their speech.
        """
        enrolled = {self._bundles[0]: active_voiceprints} | {
            bundle: bundle.models.load_voiceprints(self._connection, [self._speaker_id])[self._speaker_id]
            for bundle in self._bundles[1:]
        }
        seconds = {bundle: sum(earlier.seconds for earlier in enrolled[bundle]) for bundle in self._bundles}
        bundle = find_first_enrolled(self._bundles, seconds) or next(filter(seconds.get, self._bundles), None)
        if bundle is None:
            return
        bundle.require_parts(voiceprint)
        result = verify_enrollments(bundle.system, enrolled[bundle], bundle.parts.select_parts(voiceprint), Costs())
        if result.decision == "reject":
            raise ConflictError(
                f"Verify would reject this voice as {self._public_id}. Check the id and the channel; if both are "
                "correct, send force=true with an admin key (--force on the command line).",
                "voice_mismatch",
            )


def erase_speakers(connection: Connection, speaker_ids: Sequence[str]) -> int:
    """Delete the speakers or members with their calls, and return the number that existed."""
    delete_speaker_calls(connection, speaker_ids)
    if deleted_count := speaker_repository.delete_speakers(connection, speaker_ids):
        append_changes(connection, speaker_ids)
    return deleted_count


def _validate_new_id(public_id: str) -> None:
    """Workers read a pseudonym in the change log as an erasure, and would evict the speaker with that digest."""
    if parse_pseudonym(validate_new_identifier(public_id, "speaker or member id")):
        raise InvalidRequestError(f"{public_id} has the form that is reserved for erased ids. Choose another id.")


def _require_enough_speech(voiceprint: Voiceprint) -> None:
    if not voiceprint.has_enough_speech:
        raise InvalidRequestError(
            f"The audio contains {voiceprint.seconds:.1f} s of speech, and an enrollment needs at least "
            f"{MIN_SPEECH_SECONDS:g} s. Send a longer recording.",
            "not_enough_speech",
        )


def require_capacity(public_id: str, enrollment_count: int) -> None:
    """Raise ConflictError if `enrollment_count` leaves no capacity for another enrollment."""
    if enrollment_count >= MAX_ENROLLMENTS:
        raise ConflictError(
            f"{public_id} has {MAX_ENROLLMENTS} enrollments, which is the limit. Delete an old one first.",
            "too_many_enrollments",
        )
