"""Read access to speakers, with their enrollment status for the loaded bundles."""

from collections.abc import Mapping, Sequence

from sqlalchemy import Connection

from eigenvox.app.errors import NotFoundError
from eigenvox.app.speakers.results import (
    Enrollment,
    EnrollmentProgress,
    OptOut,
    OptOutPage,
    Speaker,
    SpeakerPage,
    compute_enrollment_progress,
)
from eigenvox.app.store import enrollment_repository, speaker_repository
from eigenvox.app.store.database import Database
from eigenvox.app.store.enrollment_repository import EnrollmentRecord
from eigenvox.app.store.speaker_repository import SpeakerRecord


def build_speaker_not_found_error(speaker_id: str) -> NotFoundError:
    return NotFoundError(f"There is no speaker {speaker_id}. Ids are case-sensitive.", "speaker_not_found")


class SpeakerReader:
    """A speaker needs re-enrollment if they have enrollments, but no voiceprint for a loaded bundle.

    `bundle_by_extractor` has the fingerprints of the loaded bundles, best first.
    """

    def __init__(self, database: Database, bundle_by_extractor: Mapping[str, str]) -> None:
        self._database, self._bundle_by_extractor = database, bundle_by_extractor
        self._extractors = list(bundle_by_extractor)

    def get_speaker(self, speaker_id: str) -> Speaker:
        """Return the speaker with their enrollments, or raise NotFoundError."""
        with self._database.begin_snapshot() as connection:
            if not (records := speaker_repository.list_speakers(connection, 1, speaker_ids=[speaker_id])):
                raise build_speaker_not_found_error(speaker_id)
            return self._load_details(connection, records)[0]

    def list_speakers(
        self, limit: int, after: str | None = None, group: str | None = None, needs_reenrollment: bool = False
    ) -> SpeakerPage:
        """Return up to `limit` speakers with ids greater than `after`, in id order, filtered by the other arguments."""
        extractors = self._extractors if needs_reenrollment else []
        with self._database.begin_snapshot() as connection:
            records = speaker_repository.list_speakers(
                connection, limit + 1, after=after, group=group, missing_extractors=extractors
            )
            speakers = self._load_details(connection, records[:limit])
        return SpeakerPage(speakers=speakers, next=speakers[-1].speaker_id if len(records) > limit else None)

    def has_speaker(self, speaker_id: str) -> bool:
        with self._database.connect() as connection:
            return speaker_repository.has_speaker(connection, speaker_id)

    def require_group(self, group: str) -> None:
        """Raise NotFoundError if no speaker is in `group`."""
        with self._database.connect() as connection:
            if not speaker_repository.has_group(connection, group):
                raise NotFoundError(f"No speaker is in the group {group}. Names are case-sensitive.", "group_not_found")

    def count_speakers(self) -> int:
        with self._database.connect() as connection:
            return speaker_repository.count_speakers(connection)

    def count_needing_reenrollment(self) -> int:
        """Count the speakers who need re-enrollment."""
        with self._database.connect() as connection:
            return speaker_repository.count_speakers(connection, missing_extractors=self._extractors)

    def has_speaker_needing_reenrollment(self, group: str | None, speaker_ids: Sequence[str] | None) -> bool:
        """Return whether any speaker in `group` and in `speaker_ids` needs re-enrollment. None disables a filter."""
        with self._database.connect() as connection:
            records = speaker_repository.list_speakers(
                connection, 1, group=group, speaker_ids=speaker_ids, missing_extractors=self._extractors
            )
        return bool(records)

    def list_opt_outs(self, limit: int, after: str | None = None) -> OptOutPage:
        """Return up to `limit` opt-outs with ids greater than `after`, in id order."""
        with self._database.connect() as connection:
            records = speaker_repository.list_opt_outs(connection, limit + 1, after)
        opt_outs = [OptOut(**record._asdict()) for record in records[:limit]]
        return OptOutPage(opt_outs=opt_outs, next=opt_outs[-1].speaker_id if len(records) > limit else None)

    def load_enrollments(
        self, connection: Connection, speaker_ids: Sequence[str]
    ) -> list[tuple[EnrollmentProgress, list[Enrollment]]]:
        """Return the progress and the enrollments of each of `speaker_ids`, which can be watchlist members' keys."""
        records = enrollment_repository.list_enrollments(connection, speaker_ids)
        return [
            (
                compute_enrollment_progress(self._bundle_by_extractor, [row.speech_seconds for row in rows]),
                [self._describe_enrollment(row) for row in rows],
            )
            for rows in (records[speaker_id] for speaker_id in speaker_ids)
        ]

    def _describe_enrollment(self, record: EnrollmentRecord) -> Enrollment:
        seconds = next(filter(None, map(record.speech_seconds.get, self._extractors)), None)
        return Enrollment(
            enrollment_id=record.enrollment_id,
            created_at=record.created_at,
            consent_reference=record.consent_reference,
            speech_seconds=seconds and round(seconds, 2),
        )

    def _load_details(self, connection: Connection, records: Sequence[SpeakerRecord]) -> list[Speaker]:
        speaker_ids = [record.speaker_id for record in records]
        groups = speaker_repository.list_groups(connection, speaker_ids)
        details = self.load_enrollments(connection, speaker_ids)
        return [
            Speaker(
                **vars(progress), **record._asdict(), groups=sorted(groups[record.speaker_id]), enrollments=enrollments
            )
            for record, (progress, enrollments) in zip(records, details, strict=True)
        ]
