"""The records of erasures and opt-outs, from which a restored store repeats them. They hold no id and no voice."""

import hashlib
import re
import uuid
from collections.abc import Collection, Iterable, Sequence
from itertools import batched
from typing import Literal

from pydantic import AwareDatetime, BaseModel, Field
from sqlalchemy import BigInteger, Column, ColumnElement, Connection, String, Table, bindparam, func, insert, select

from eigenvox.app.store.schema import Hex, UtcDateTime, get_utc_now, metadata
from eigenvox.app.store.speaker_tables import enrollments, speaker_changes

PSEUDONYM_PREFIX = "erased:"
QUERY_BATCH_SIZE = 1000
HEX_PATTERN = "^[0-9a-f]{1,64}$"

type ErasureKind = Literal["enrollment", "speaker", "speaker_id", "opt_out", "opt_in"]

erasures = Table(
    "erasures",
    metadata,
    Column("id", Hex, primary_key=True),
    Column("revision", BigInteger, nullable=False, unique=True),  # the commit order in this store
    Column("kind", String(32), nullable=False),
    Column("at", UtcDateTime, nullable=False),
    Column("digest", Hex, index=True),
    Column("enrollment_id", Hex),
)
_SELECT_SINCE = select(erasures).where(erasures.c.revision >= bindparam("first_revision")).order_by(erasures.c.revision)
_SELECT_LOGGED_IDS = select(speaker_changes.c.speaker_id).where(
    speaker_changes.c.speaker_id.in_(bindparam("ids", expanding=True))
)


class ErasureRecord(BaseModel):
    """A row of `erasures`, and a line of the erasure log."""

    id: str = Field(default_factory=lambda: uuid.uuid4().hex, pattern=HEX_PATTERN)
    kind: ErasureKind
    at: AwareDatetime = Field(default_factory=get_utc_now)
    digest: str | None = Field(None, pattern=HEX_PATTERN)  # `hash_recording` for an enrollment, otherwise `hash_id`
    enrollment_id: str | None = Field(None, pattern=HEX_PATTERN)


def hash_id(identifier: str) -> str:
    return hashlib.sha256(identifier.encode()).hexdigest()


def hash_recording(speaker_id: str, audio_digest: str) -> str:
    """Return a digest that only someone with both the id and the recording can compute."""
    return hash_id(f"{speaker_id} {audio_digest}")


def build_pseudonym(speaker_id: str) -> str:
    """Return the value that replaces an erased `speaker_id` in the change log and in an opt-out."""
    return PSEUDONYM_PREFIX + hash_id(speaker_id)


def parse_pseudonym(speaker_id: str) -> str | None:
    """Return the digest in a result of `build_pseudonym`, or None for any other `speaker_id`."""
    match = re.fullmatch(f"{PSEUDONYM_PREFIX}([0-9a-f]{{64}})", speaker_id)
    return match[1] if match else None


def resolve_digests(digests: Collection[str | None], identifiers: Iterable[str]) -> dict[str, str]:
    """Map each of `digests` that is the `hash_id` of one of `identifiers` to that identifier."""
    return {digest: identifier for identifier in identifiers if (digest := hash_id(identifier)) in digests}


def filter_erased_ids(connection: Connection, speaker_ids: Collection[str]) -> set[str]:
    """Return those of `speaker_ids` that have been erased, and not enrolled since."""
    pseudonyms = {speaker_id: build_pseudonym(speaker_id) for speaker_id in speaker_ids}
    candidates = [*pseudonyms, *pseudonyms.values()]
    logged_ids = set(connection.scalars(_SELECT_LOGGED_IDS, {"ids": candidates})) if candidates else set()
    return {speaker_id for speaker_id in pseudonyms.keys() - logged_ids if pseudonyms[speaker_id] in logged_ids}


def record_id_changes(connection: Connection, kind: ErasureKind, speaker_ids: Iterable[str]) -> None:
    """Append a record of `kind` for each of `speaker_ids`, which can be pseudonyms."""
    digests = (parse_pseudonym(speaker_id) or hash_id(speaker_id) for speaker_id in speaker_ids)
    insert_records(connection, [ErasureRecord(kind=kind, digest=digest) for digest in digests])


def record_enrollments(connection: Connection, is_selected: ColumnElement[bool]) -> None:
    """Append a record for each enrollment that `is_selected`. Call it before they are deleted."""
    query = select(enrollments.c.id, enrollments.c.speaker_id, enrollments.c.audio_digest).where(is_selected)
    records = [
        ErasureRecord(kind="enrollment", digest=hash_recording(speaker_id, audio_digest), enrollment_id=enrollment_id)
        for enrollment_id, speaker_id, audio_digest in connection.execute(query)
    ]
    insert_records(connection, records)


def insert_records(connection: Connection, records: Sequence[ErasureRecord]) -> None:
    """Append `records`. The caller holds the store's write lock."""
    if records:
        first_revision = (connection.scalar(select(func.max(erasures.c.revision))) or 0) + 1
        rows = [dict(record, revision=revision) for revision, record in enumerate(records, first_revision)]
        connection.execute(insert(erasures), rows)


def list_records(connection: Connection, first_revision: int = 0) -> dict[int, ErasureRecord]:
    """Return the records from `first_revision` on, by ascending revision."""
    rows = connection.execute(_SELECT_SINCE, {"first_revision": first_revision}).mappings()
    return {row["revision"]: ErasureRecord.model_validate(row) for row in rows}


def filter_missing_records(connection: Connection, records: Iterable[ErasureRecord]) -> list[ErasureRecord]:
    """Return the distinct `records` that the store does not have, oldest first."""
    missing = {record.id: record for record in records}
    for record_ids in batched(list(missing), QUERY_BATCH_SIZE, strict=False):
        for record_id in connection.scalars(select(erasures.c.id).where(erasures.c.id.in_(record_ids))):
            del missing[record_id]
    return sorted(missing.values(), key=lambda record: record.at)


def find_latest_kind(connection: Connection, digest: str | None, *kinds: ErasureKind) -> ErasureKind | None:
    """Return the kind of the latest record that has `digest` and one of `kinds`."""
    query = select(erasures.c.kind).where(erasures.c.digest == digest, erasures.c.kind.in_(kinds))
    kind: ErasureKind | None = connection.scalar(query.order_by(erasures.c.at.desc()).limit(1))
    return kind
