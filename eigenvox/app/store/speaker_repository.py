"""Queries on speakers, their group memberships and opt-outs. Each runs in the caller's transaction."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, exists, func, insert, select, update

from eigenvox.app.identifiers import WATCHLIST_PREFIX
from eigenvox.app.store.erasure_records import build_pseudonym, record_enrollments, record_id_changes
from eigenvox.app.store.schema import get_utc_now
from eigenvox.app.store.speaker_tables import (
    enrollments,
    exclude_members,
    memberships,
    opt_outs,
    speakers,
    voiceprints,
    watchlist_members,
)


class SpeakerRecord(NamedTuple):
    speaker_id: str
    created_at: datetime
    last_used_at: datetime


class OptOutRecord(NamedTuple):
    speaker_id: str
    created_at: datetime


def has_speaker(connection: Connection, speaker_id: str) -> bool:
    return connection.scalar(select(speakers.c.id).filter_by(id=speaker_id)) is not None


def upsert_speaker(connection: Connection, speaker_id: str) -> bool:
    """Insert the speaker and return True, or set `last_used_at`. The caller holds the store's write lock."""
    timestamp = get_utc_now()
    if connection.execute(update(speakers).filter_by(id=speaker_id), {"last_used_at": timestamp}).rowcount:
        return False
    connection.execute(insert(speakers), {"id": speaker_id, "created_at": timestamp, "last_used_at": timestamp})
    return True


def delete_speakers(connection: Connection, speaker_ids: Sequence[str]) -> int:
    """Delete the speakers and, by cascade, all their rows, and record the erasure. Return the number deleted."""
    record_enrollments(connection, enrollments.c.speaker_id.in_(speaker_ids))
    statement = delete(speakers).where(speakers.c.id.in_(speaker_ids)).returning(speakers.c.id)
    deleted_ids = connection.scalars(statement).all()
    record_id_changes(connection, "speaker", deleted_ids)
    return len(deleted_ids)


def list_speakers(
    connection: Connection,
    limit: int,
    *,
    after: str | None = None,
    group: str | None = None,
    speaker_ids: Sequence[str] | None = None,
    missing_extractors: Collection[str] = (),
) -> list[SpeakerRecord]:
    """Return up to `limit` speakers that match every given filter, in id order.

    `missing_extractors` selects speakers who have enrollments but no voiceprint with any of those fingerprints.
    """
    query = (
        select(speakers).where(speakers.c.id > (after or ""), exclude_members()).order_by(speakers.c.id).limit(limit)
    )
    if group:
        query = query.join(memberships).where(memberships.c.group_name == group)
    if speaker_ids is not None:
        query = query.where(speakers.c.id.in_(speaker_ids))
    if missing_extractors:
        query = query.where(_build_missing_extractor_filter(missing_extractors))
    return [SpeakerRecord(*row) for row in connection.execute(query)]


def count_speakers(connection: Connection, *, missing_extractors: Collection[str] = ()) -> int:
    """Count all speakers, or those selected by `missing_extractors` as in `list_speakers`."""
    query = select(func.count()).select_from(speakers).where(exclude_members())
    if missing_extractors:
        query = query.where(_build_missing_extractor_filter(missing_extractors))
    return connection.execute(query).scalar_one()


def list_unused_speaker_ids(connection: Connection, unused_since: datetime, limit: int) -> Sequence[str]:
    query = select(speakers.c.id).where(speakers.c.last_used_at < unused_since, exclude_members())
    return connection.scalars(query.limit(limit)).all()


def list_groups(connection: Connection, speaker_ids: Collection[str]) -> defaultdict[str, list[str]]:
    """Return the group names of each speaker. A watchlist member's only group is the key of the watchlist."""
    groups = defaultdict(list)
    for speaker_id, group in connection.execute(select(memberships).where(memberships.c.speaker_id.in_(speaker_ids))):
        groups[speaker_id].append(group)
    if member_keys := [key for key in speaker_ids if key.startswith(WATCHLIST_PREFIX)]:
        for row in connection.execute(select(watchlist_members).where(watchlist_members.c.member_key.in_(member_keys))):
            groups[row.member_key].append(WATCHLIST_PREFIX + row.watchlist)
    return groups


def count_group_members(connection: Connection, limit: int, after: str | None) -> dict[str, int]:
    """Return the member counts of up to `limit` groups with names greater than `after`, in name order."""
    name = memberships.c.group_name
    query = select(name, func.count()).where(name > (after or "")).group_by(name).order_by(name).limit(limit)
    return dict(connection.execute(query).all())


def has_group(connection: Connection, group: str) -> bool:
    return connection.scalar(select(memberships.c.speaker_id).filter_by(group_name=group).limit(1)) is not None


def insert_membership(connection: Connection, speaker_id: str, group: str) -> bool:
    """Return False if the speaker is already a member of `group`."""
    membership = {"speaker_id": speaker_id, "group_name": group}
    if connection.scalar(select(memberships.c.speaker_id).filter_by(**membership)) is not None:
        return False
    connection.execute(insert(memberships), membership)
    return True


def delete_membership(connection: Connection, speaker_id: str, group: str) -> bool:
    """Return False if the speaker is not a member of `group`."""
    return bool(connection.execute(delete(memberships).filter_by(speaker_id=speaker_id, group_name=group)).rowcount)


def match_opt_out(speaker_id: str) -> ColumnElement[bool]:
    """Return the condition that selects the opt-out of `speaker_id`, which has a pseudonym if the id was erased."""
    return opt_outs.c.speaker_id.in_([speaker_id, build_pseudonym(speaker_id)])


def has_opt_out(connection: Connection, speaker_id: str) -> bool:
    return connection.scalar(select(opt_outs.c.speaker_id).where(match_opt_out(speaker_id))) is not None


def insert_opt_out(connection: Connection, speaker_id: str) -> None:
    connection.execute(insert(opt_outs).values(speaker_id=speaker_id, created_at=get_utc_now()))
    record_id_changes(connection, "opt_out", [speaker_id])


def delete_opt_out(connection: Connection, speaker_id: str) -> bool:
    """Return False if `speaker_id` has no opt-out."""
    if is_deleted := bool(connection.execute(delete(opt_outs).where(match_opt_out(speaker_id))).rowcount):
        record_id_changes(connection, "opt_in", [speaker_id])
    return is_deleted


def list_opt_outs(connection: Connection, limit: int, after: str | None) -> list[OptOutRecord]:
    """Return up to `limit` opt-outs with ids greater than `after`, in id order."""
    query = select(opt_outs).where(opt_outs.c.speaker_id > (after or "")).order_by(opt_outs.c.speaker_id).limit(limit)
    return [OptOutRecord(*row) for row in connection.execute(query)]


def _build_missing_extractor_filter(extractors: Collection[str]) -> ColumnElement[bool]:
    is_owner = enrollments.c.speaker_id == speakers.c.id
    has_voiceprint = exists().select_from(enrollments.join(voiceprints)).where(voiceprints.c.extractor.in_(extractors))
    return exists().where(is_owner) & ~has_voiceprint.where(is_owner)
