"""Queries on serialized scoring models. Each runs in the caller's transaction.

The column `back_end` holds a bundle fingerprint. The column and parameter `extractor` hold an extractor fingerprint.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, insert, select, tuple_

from eigenvox.app.store.speaker_tables import scoring_models

# Every verify request runs these statements, so they are built once.
_SELECT_MODELS = select(scoring_models.c.speaker_id, scoring_models.c.content).filter_by(back_end=bindparam("back_end"))
_SELECT_ONE = _SELECT_MODELS.with_only_columns(scoring_models.c.content).filter_by(speaker_id=bindparam("id"))
_SELECT_MANY = _SELECT_MODELS.where(scoring_models.c.speaker_id.in_(bindparam("ids")))


class ScoringModelRecord(NamedTuple):
    index_row: bytes
    content: bytes


def load_model(connection: Connection, bundle_fingerprint: str, speaker_id: str) -> bytes | None:
    content: bytes | None = connection.scalar(_SELECT_ONE, {"back_end": bundle_fingerprint, "id": speaker_id})
    return content


def load_models(connection: Connection, bundle_fingerprint: str, speaker_ids: Sequence[str]) -> dict[str, bytes]:
    """Return the stored models by speaker id. Speakers without one are omitted."""
    rows = connection.execute(_SELECT_MANY, {"back_end": bundle_fingerprint, "ids": speaker_ids})
    return {row.speaker_id: row.content for row in rows}


def filter_speakers_with_model(
    connection: Connection, bundle_fingerprint: str, speaker_ids: Sequence[str]
) -> Sequence[str]:
    query = _SELECT_MANY.with_only_columns(scoring_models.c.speaker_id)
    return connection.scalars(query, {"back_end": bundle_fingerprint, "ids": speaker_ids}).all()


def insert_models(
    connection: Connection, bundle_fingerprint: str, extractor: str, records: Mapping[str, ScoringModelRecord]
) -> None:
    """Insert `records`, which are keyed by speaker id."""
    if records:
        fingerprints = {"back_end": bundle_fingerprint, "extractor": extractor}
        rows = [{"speaker_id": speaker_id, **fingerprints, **row._asdict()} for speaker_id, row in records.items()]
        connection.execute(insert(scoring_models), rows)


def delete_models(connection: Connection, speaker_ids: Collection[str], extractor: str | None = None) -> None:
    """Delete the speakers' models of every back end on `extractor`, or on all extractors if it is None."""
    statement = delete(scoring_models).where(scoring_models.c.speaker_id.in_(speaker_ids))
    connection.execute(statement if extractor is None else statement.filter_by(extractor=extractor))


def delete_other_models(connection: Connection, bundle_fingerprint: str, limit: int) -> int:
    """Delete up to `limit` models of bundles other than `bundle_fingerprint`, and return the number deleted."""
    primary_key = (scoring_models.c.speaker_id, scoring_models.c.back_end)
    batch = select(*primary_key).where(scoring_models.c.back_end != bundle_fingerprint).limit(limit)
    return connection.execute(delete(scoring_models).where(tuple_(*primary_key).in_(batch))).rowcount
