"""The latest change of each speaker id, numbered in commit order. Replicas poll it to update their caches."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, insert, select

from eigenvox.app.store.speaker_tables import scoring_models, speaker_changes

_SELECT_CHANGES = select(speaker_changes.c.revision, speaker_changes.c.speaker_id)
_SELECT_LATEST = _SELECT_CHANGES.order_by(speaker_changes.c.revision.desc()).limit(1)
_SELECT_SINCE = (
    _SELECT_CHANGES.add_columns(scoring_models.c.index_row)
    .outerjoin_from(
        speaker_changes,
        scoring_models,
        (scoring_models.c.speaker_id == speaker_changes.c.speaker_id)
        & (scoring_models.c.back_end == bindparam("back_end")),
    )
    .where(speaker_changes.c.revision >= bindparam("first_revision"))
    .order_by(speaker_changes.c.revision)
    .limit(bindparam("limit"))
)


class SpeakerChange(NamedTuple):
    revision: int = 0
    speaker_id: str = ""


def append_changes(connection: Connection, speaker_ids: Sequence[str]) -> None:
    """Give each speaker a new revision. The caller holds the store's write lock, which keeps them in commit order."""
    revisions = enumerate(speaker_ids, get_latest_change(connection).revision + 1)
    connection.execute(delete(speaker_changes).where(speaker_changes.c.speaker_id.in_(speaker_ids)))
    rows = [{"speaker_id": speaker_id, "revision": revision} for revision, speaker_id in revisions]
    connection.execute(insert(speaker_changes), rows)


def get_latest_change(connection: Connection) -> SpeakerChange:
    """Return the change with the highest revision, or revision 0 if the log is empty."""
    return SpeakerChange(*connection.execute(_SELECT_LATEST).first() or ())


def get_revisions(connection: Connection, speaker_ids: Collection[str]) -> dict[str, int]:
    """Return the revision of each id that has ever been a speaker."""
    rows = connection.execute(_SELECT_CHANGES.where(speaker_changes.c.speaker_id.in_(speaker_ids)))
    return {row.speaker_id: row.revision for row in rows}


def list_changes(
    connection: Connection, bundle_fingerprint: str, first_revision: int, limit: int
) -> list[tuple[SpeakerChange, bytes | None]]:
    """Return up to `limit` changes from `first_revision` on, each with its index vector for `bundle_fingerprint`."""
    rows = connection.execute(
        _SELECT_SINCE, {"back_end": bundle_fingerprint, "first_revision": first_revision, "limit": limit}
    )
    return [(SpeakerChange(revision, speaker_id), index_row) for revision, speaker_id, index_row in rows]
