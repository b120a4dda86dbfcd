"""Reuses voiceprints: an extractor that has every component of another also stores all of its voiceprint parts."""

from collections.abc import Collection
from itertools import batched

from sqlalchemy import ColumnElement, Select, exists, insert, literal, select

from eigenvox.app.store import scoring_model_repository, speaker_change_log
from eigenvox.app.store.bundles import BundleRepository
from eigenvox.app.store.database import Database
from eigenvox.app.store.speaker_tables import enrollments, voiceprints
from eigenvox.engine.bundle import Header

SPEAKER_BATCH_SIZE = 200  # per transaction, so that other writers do not wait long for the store's lock


def carry_over_voiceprints(database: Database, target: Header) -> int:
    """Give the extractor of `target` a copy of each compatible voiceprint that it lacks. Return the number copied.

    The originals stay, so the store can switch back. A copy keeps any extra parts, which `target` never reads.
    """
    bundles, copied_count = BundleRepository(database), 0
    sources = {header.extractor_fingerprint: header for header in bundles.list_headers() if header.task == "speaker"}
    sources.pop(target.extractor_fingerprint, None)
    for extractor, source in sources.items():
        is_missing = _build_missing_filter(extractor, target.extractor_fingerprint)
        if source.component_fingerprints and not target.can_read_components(source.component_fingerprints):
            continue
        with database.connect() as connection:
            speaker_ids = connection.scalars(_select_speakers(is_missing)).all()
        if speaker_ids and target.can_read_components(_get_current_header(bundles, source).component_fingerprints):
            for batch in batched(speaker_ids, SPEAKER_BATCH_SIZE, strict=False):
                copied_count += _copy_voiceprints(database, is_missing, batch, target.extractor_fingerprint)
    return copied_count


def _get_current_header(bundles: BundleRepository, header: Header) -> Header:
    """A saved header of format 1 has no component fingerprints until its bundle is migrated."""
    bundle = None if header.component_fingerprints else bundles.load_bundle("speaker", header.fingerprint)
    return bundle.header if bundle else header


def _build_missing_filter(source_extractor: str, target_extractor: str) -> ColumnElement[bool]:
    """Select the voiceprints of `source_extractor` whose enrollment has none of `target_extractor`."""
    other = voiceprints.alias()
    has_target = exists().where(
        other.c.enrollment_id == voiceprints.c.enrollment_id, other.c.extractor == target_extractor
    )
    return (voiceprints.c.extractor == source_extractor) & ~has_target


def _select_speakers(is_missing: ColumnElement[bool]) -> Select[str]:
    return select(enrollments.c.speaker_id).join_from(enrollments, voiceprints).where(is_missing).distinct()


def _copy_voiceprints(
    database: Database, is_missing: ColumnElement[bool], speaker_ids: Collection[str], target_extractor: str
) -> int:
    is_selected = is_missing & enrollments.c.speaker_id.in_(speaker_ids)
    columns = (voiceprints.c.enrollment_id, voiceprints.c.speech_seconds, voiceprints.c.content)
    rows = select(*columns, literal(target_extractor)).join_from(voiceprints, enrollments).where(is_selected)
    with database.begin_write() as connection:
        # Another replica may have copied some, or deleted a speaker, since the ids were read.
        changed_ids = connection.scalars(_select_speakers(is_selected)).all()
        if not changed_ids:
            return 0
        statement = insert(voiceprints).from_select([*columns, voiceprints.c.extractor], rows)
        copied_count = len(connection.execute(statement.returning(voiceprints.c.enrollment_id)).all())
        scoring_model_repository.delete_models(connection, changed_ids, target_extractor)
        speaker_change_log.append_changes(connection, changed_ids)
    return copied_count
