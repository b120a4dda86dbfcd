"""Watchlists and their members. A member is stored as a speaker is, under a key that no speaker request can name."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from eigenvox.app.enrollment_sample import EnrollmentSample
from eigenvox.app.errors import NotFoundError
from eigenvox.app.identifiers import build_member_key, validate_new_identifier
from eigenvox.app.speakers.enrollment_writer import EnrollmentWriter, erase_speakers
from eigenvox.app.speakers.service import SpeakerService
from eigenvox.app.store import watchlist_repository
from eigenvox.app.store.audit import Actor, record_events
from eigenvox.app.store.database import Database
from eigenvox.app.store.watchlist_repository import MemberRecord
from eigenvox.app.watchlists.results import (
    DEFAULT_FALSE_ALARM_RATE,
    Member,
    MemberEnrollmentResult,
    MemberPage,
    Watchlist,
)

DELETE_BATCH_SIZE = 200


@dataclass(frozen=True)
class WatchlistService:
    """Thread-safe. Each change is one transaction with its audit event. An unknown name or id raises NotFoundError."""

    _database: Database
    _speakers: SpeakerService

    def put_watchlist(self, name: str, false_alarm_rate: float | None, actor: Actor) -> Watchlist:
        """Create the list, or change its settings. A `false_alarm_rate` of None keeps the current one."""
        with self._database.begin_write() as connection:
            if (current_rate := watchlist_repository.get_false_alarm_rate(connection, name)) is None:
                validate_new_identifier(name, "watchlist name")
            rate = false_alarm_rate or current_rate or DEFAULT_FALSE_ALARM_RATE
            watchlist_repository.upsert_watchlist(connection, name, rate)
            outcome = "updated" if current_rate else "created"
            record_events(connection, actor.create_event("put_watchlist", name, outcome, watchlist=name))
            return _list_watchlists(connection, name)[0]

    def get_watchlist(self, name: str) -> Watchlist:
        with self._database.begin_snapshot() as connection:
            require_watchlist(connection, name)
            return _list_watchlists(connection, name)[0]

    def list_watchlists(self) -> list[Watchlist]:
        with self._database.connect() as connection:
            return _list_watchlists(connection, None)

    def delete_watchlist(self, name: str, actor: Actor) -> None:
        """Delete the list and erase its members."""
        with self._database.begin_secure_delete() as connection:
            require_watchlist(connection, name)
            while members := watchlist_repository.list_members(connection, name, DELETE_BATCH_SIZE):
                erase_speakers(connection, [member.member_key for member in members])
            watchlist_repository.delete_watchlist(connection, name)
            record_events(connection, actor.create_event("delete_watchlist", name, "deleted", watchlist=name))

    def enroll_member(
        self, name: str, member_id: str, sample: EnrollmentSample, actor: Actor, *, force: bool = False
    ) -> MemberEnrollmentResult:
        """Add `sample` to the member, who is created if necessary. `force` skips the check that the voices match."""
        key = build_member_key(name, member_id)
        with self._database.begin_write() as connection:
            require_watchlist(connection, name)
            writer = EnrollmentWriter(connection, self._speakers.bundles, key, member_id)
            result = writer.add_enrollment(sample, force=force)
            if result.created:
                watchlist_repository.insert_member(connection, key, name, member_id)
            outcome = "duplicate" if result.duplicate else "forced" if force else result.status
            event = actor.create_event(
                "enroll_watchlist_member", result.enrollment_id, outcome, watchlist=name, watchlist_member_id=member_id
            )
            record_events(connection, event)
        return MemberEnrollmentResult(**vars(result), member_id=member_id)

    def get_member(self, name: str, member_id: str) -> Member:
        with self._database.begin_snapshot() as connection:
            return self._load_details(connection, [_require_member(connection, name, member_id)])[0]

    def list_members(self, name: str, limit: int, after: str | None = None) -> MemberPage:
        """Return up to `limit` members with ids greater than `after`, in id order."""
        with self._database.begin_snapshot() as connection:
            require_watchlist(connection, name)
            records = watchlist_repository.list_members(connection, name, limit + 1, after=after)
            members = self._load_details(connection, records[:limit])
        return MemberPage(members=members, next=members[-1].member_id if len(records) > limit else None)

    def delete_member(self, name: str, member_id: str, actor: Actor) -> None:
        with self._database.begin_secure_delete() as connection:
            erase_speakers(connection, [_require_member(connection, name, member_id).member_key])
            event = actor.create_event(
                "delete_watchlist_member", None, "deleted", watchlist=name, watchlist_member_id=member_id
            )
            record_events(connection, event)

    def delete_enrollment(self, name: str, member_id: str, enrollment_id: str, actor: Actor) -> None:
        with self._database.begin_secure_delete() as connection:
            key = _require_member(connection, name, member_id).member_key
            EnrollmentWriter(connection, self._speakers.bundles, key, member_id).erase_enrollment(enrollment_id)
            event = actor.create_event(
                "delete_enrollment", enrollment_id, "deleted", watchlist=name, watchlist_member_id=member_id
            )
            record_events(connection, event)

    def _load_details(self, connection: Connection, records: Sequence[MemberRecord]) -> list[Member]:
        details = self._speakers.reader.load_enrollments(connection, [record.member_key for record in records])
        return [
            Member(**vars(progress), member_id=record.member_id, created_at=record.created_at, enrollments=enrollments)
            for record, (progress, enrollments) in zip(records, details, strict=True)
        ]


def require_watchlist(connection: Connection, name: str) -> float:
    """Return the list's false alarm rate, or raise NotFoundError."""
    if (rate := watchlist_repository.get_false_alarm_rate(connection, name)) is None:
        raise NotFoundError(
            f"There is no watchlist {name}. Create it with PUT /v1/watchlists/{name}.", "watchlist_not_found"
        )
    return rate


def _require_member(connection: Connection, name: str, member_id: str) -> MemberRecord:
    require_watchlist(connection, name)
    if not (records := watchlist_repository.list_members(connection, name, 1, member_id=member_id)):
        raise NotFoundError(f"The watchlist {name} has no member {member_id}.", "member_not_found")
    return records[0]


def _list_watchlists(connection: Connection, name: str | None) -> list[Watchlist]:
    return [Watchlist(**record._asdict()) for record in watchlist_repository.list_watchlists(connection, name)]
