"""Queries on speaker enrollments and their voiceprints. Each runs in the caller's transaction.

An `extractor` parameter is an extractor fingerprint.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, delete, func, insert, select

from eigenvox.app.store.erasure_records import record_enrollments
from eigenvox.app.store.schema import get_utc_now
from eigenvox.app.store.speaker_tables import (
    enrollments,
    exclude_members,
    join_on_extractor,
    speaker_changes,
    speakers,
    voiceprints,
    watchlist_members,
)
from eigenvox.engine.extractors.voiceprint import Voiceprint


class EnrollmentRecord(NamedTuple):
    enrollment_id: str
    audio_digest: str
    created_at: datetime
    consent_reference: str | None
    speech_seconds: dict[str, float]  # of each voiceprint, by extractor


class SampledEnrollment(NamedTuple):
    speaker_id: str
    enrollment_id: str
    revision: int | None  # of the speaker's latest change


def list_enrollments(connection: Connection, speaker_ids: Collection[str]) -> defaultdict[str, list[EnrollmentRecord]]:
    """Return the enrollments of each speaker, oldest first."""
    query = (
        select(enrollments, voiceprints.c.extractor, voiceprints.c.speech_seconds)
        .join_from(enrollments, voiceprints)
        .where(enrollments.c.speaker_id.in_(speaker_ids))
        .order_by(enrollments.c.created_at)
    )
    records: defaultdict[str, list[EnrollmentRecord]] = defaultdict(list)
    seconds_by_id: dict[str, dict[str, float]] = {}
    for row in connection.execute(query):
        if row.id not in seconds_by_id:
            speech_seconds = seconds_by_id[row.id] = {}
            records[row.speaker_id].append(
                EnrollmentRecord(row.id, row.audio_digest, row.created_at, row.consent_reference, speech_seconds)
            )
        seconds_by_id[row.id][row.extractor] = row.speech_seconds
    return records


def insert_enrollment(connection: Connection, speaker_id: str, enrollment_id: str, audio_digest: str) -> None:
    row = {"id": enrollment_id, "speaker_id": speaker_id, "audio_digest": audio_digest, "created_at": get_utc_now()}
    connection.execute(insert(enrollments), row)


def delete_enrollment(connection: Connection, speaker_id: str, enrollment_id: str) -> bool:
    """Delete the enrollment and its voiceprints. Return False if the speaker has no such enrollment."""
    return bool(connection.execute(delete(enrollments).filter_by(speaker_id=speaker_id, id=enrollment_id)).rowcount)


def erase_enrollment(connection: Connection, speaker_id: str, enrollment_id: str) -> bool:
    """Like `delete_enrollment`, with a record that keeps a restore or a bulk enrollment from bringing it back."""
    record_enrollments(connection, (enrollments.c.speaker_id == speaker_id) & (enrollments.c.id == enrollment_id))
    return delete_enrollment(connection, speaker_id, enrollment_id)


def insert_voiceprint(connection: Connection, extractor: str, enrollment_id: str, voiceprint: Voiceprint) -> Voiceprint:
    """Store `voiceprint`, and return it rounded to storage precision, as later reads will return it."""
    content = voiceprint.without_acoustic_fingerprint().to_bytes()  # that has a table of its own
    stored = Voiceprint.from_bytes(content)
    row = {"enrollment_id": enrollment_id, "extractor": extractor, "speech_seconds": stored.seconds, "content": content}
    connection.execute(insert(voiceprints), row)
    return stored


def load_speaker_voiceprints(
    connection: Connection, extractor: str, speaker_ids: Collection[str]
) -> defaultdict[str, list[Voiceprint]]:
    """Return all voiceprints of each speaker, by speaker id."""
    query = (
        select(enrollments.c.speaker_id, voiceprints.c.content)
        .join_from(enrollments, voiceprints, join_on_extractor(extractor))
        .where(enrollments.c.speaker_id.in_(speaker_ids))
    )
    by_speaker = defaultdict(list)
    for speaker_id, content in connection.execute(query):
        by_speaker[speaker_id].append(Voiceprint.from_bytes(content))
    return by_speaker


def load_enrollment_voiceprints(
    connection: Connection, extractor: str, enrollment_ids: Collection[str]
) -> dict[str, Voiceprint]:
    """Return the voiceprint of each enrollment that has one, by enrollment id."""
    query = select(voiceprints.c.enrollment_id, voiceprints.c.content).where(
        voiceprints.c.extractor == extractor, voiceprints.c.enrollment_id.in_(enrollment_ids)
    )
    return {enrollment_id: Voiceprint.from_bytes(content) for enrollment_id, content in connection.execute(query)}


def filter_enrolled_speakers(
    connection: Connection, extractor: str, speaker_ids: Collection[str], min_speech_seconds: float
) -> Sequence[str]:
    """Return those of `speaker_ids` whose voiceprints total at least `min_speech_seconds`."""
    query = (
        select(enrollments.c.speaker_id)
        .join_from(enrollments, voiceprints, join_on_extractor(extractor))
        .where(enrollments.c.speaker_id.in_(speaker_ids))
        .group_by(enrollments.c.speaker_id)
        .having(func.sum(voiceprints.c.speech_seconds) >= min_speech_seconds)
    )
    return connection.scalars(query).all()


def sum_speech_seconds(connection: Connection, speaker_ids: Collection[str]) -> dict[str, dict[str, float]]:
    """Return the seconds of speech by speaker id and extractor, for those of `speaker_ids` that exist."""
    query = (
        select(speakers.c.id, voiceprints.c.extractor, func.sum(voiceprints.c.speech_seconds))
        .select_from(speakers.outerjoin(enrollments).outerjoin(voiceprints))
        .where(speakers.c.id.in_(speaker_ids))
        .group_by(speakers.c.id, voiceprints.c.extractor)
    )
    totals: dict[str, dict[str, float]] = {}
    for speaker_id, extractor, seconds in connection.execute(query):
        totals.setdefault(speaker_id, {}).update({extractor: seconds} if extractor else {})
    return totals


def count_dependents(
    connection: Connection, extractor: str, better_extractors: Collection[str], min_speech_seconds: float
) -> int:
    """Count the speakers and members with a voiceprint of `extractor`, and too little speech for any better one."""
    owners = select(enrollments.c.speaker_id).join_from(enrollments, voiceprints)
    moved = (
        owners.where(voiceprints.c.extractor.in_(better_extractors))
        .group_by(enrollments.c.speaker_id, voiceprints.c.extractor)
        .having(func.sum(voiceprints.c.speech_seconds) >= min_speech_seconds)
    )
    dependents = owners.where(voiceprints.c.extractor == extractor).except_(moved).subquery()
    return connection.execute(select(func.count()).select_from(dependents)).scalar_one()


def sample_longest_enrollments(
    connection: Connection, extractor: str, min_speech_seconds: float, limit: int, watchlist: str | None = None
) -> list[SampledEnrollment]:
    """Return the longest enrollment of up to `limit` speakers who have at least `min_speech_seconds` in total.

    Enrollment ids are random, so the lowest ids are a uniform sample of speakers. It depends only on the contents of
    the store, and is read from the start of the primary key index, so its cost is independent of the speaker count.
    With `watchlist`, the sample is drawn from that list's members with the lowest keys, which are digests.
    """
    sibling, sibling_voiceprint = enrollments.alias(), voiceprints.alias()
    sibling_seconds, seconds = sibling_voiceprint.c.speech_seconds, voiceprints.c.speech_seconds
    siblings = (
        select(sibling.c.id)
        .join_from(sibling, sibling_voiceprint)
        .where(sibling.c.speaker_id == enrollments.c.speaker_id, sibling_voiceprint.c.extractor == extractor)
    )
    is_longer = (sibling_seconds > seconds) | ((sibling_seconds == seconds) & (sibling.c.id < enrollments.c.id))
    total_seconds = siblings.with_only_columns(func.sum(sibling_seconds)).scalar_subquery()
    revision = select(speaker_changes.c.revision).filter_by(speaker_id=enrollments.c.speaker_id).scalar_subquery()
    is_eligible = exclude_members(enrollments.c.speaker_id)
    if watchlist:
        keys = select(watchlist_members.c.member_key).filter_by(watchlist=watchlist).order_by("member_key").limit(limit)
        is_eligible = enrollments.c.speaker_id.in_(keys)
    query = (
        select(enrollments.c.speaker_id, voiceprints.c.enrollment_id, revision)
        .join_from(voiceprints, enrollments, join_on_extractor(extractor))
        .where(is_eligible, ~siblings.where(is_longer).exists(), total_seconds >= min_speech_seconds)
        .order_by(voiceprints.c.enrollment_id)
        .limit(limit)
    )
    return [SampledEnrollment(*row) for row in connection.execute(query)]
