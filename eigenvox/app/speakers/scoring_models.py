"""The scoring models of one back end. A missing model is derived again from the speaker's voiceprints.

This covers both a recalibrated bundle and replicas that run different bundles during an upgrade.
"""

from collections.abc import Mapping, Sequence
from itertools import batched

import numpy as np
from sqlalchemy import Connection

from eigenvox.app.speakers.results import MIN_ENROLLED_SECONDS, find_first_enrolled
from eigenvox.app.store import enrollment_repository, scoring_model_repository, speaker_change_log
from eigenvox.app.store.database import Database
from eigenvox.app.store.scoring_model_repository import ScoringModelRecord
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.speaker.batches import SpeakerModels
from eigenvox.engine.speaker.system import SpeakerSystem

INDEX_DTYPE = np.dtype("<f4")
DERIVE_BATCH_SIZE = 32
PRUNE_BATCH_SIZE = 1000


class ScoringModels:
    """Loads, builds and stores the models for `system`. Only speakers with enough speech have one.

    `extractors` has the extractor fingerprints of all loaded bundles, best first.
    """

    def __init__(self, database: Database, system: SpeakerSystem, extractors: Sequence[str]) -> None:
        self._database, self._system, self._extractors = database, system, extractors
        self.bundle_fingerprint = system.bundle.header.fingerprint
        self.extractor_fingerprint = system.bundle.header.extractor_fingerprint

    def load_model(self, speaker_id: str) -> SpeakerModels | None:
        """Return the speaker's model, or None if the speaker is not enrolled."""
        with self._database.connect() as connection:
            content = scoring_model_repository.load_model(connection, self.bundle_fingerprint, speaker_id)
        return SpeakerModels.from_bytes([content]) if content else self.load_models([speaker_id]).get(speaker_id)

    def load_models(self, speaker_ids: Sequence[str]) -> dict[str, SpeakerModels]:
        """Return the enrolled speakers' models by id, as views: join them with `concatenate` before scoring."""
        with self._database.connect() as connection:
            contents = scoring_model_repository.load_models(connection, self.bundle_fingerprint, speaker_ids)
        missing_ids = [speaker_id for speaker_id in speaker_ids if speaker_id not in contents]
        contents |= {speaker_id: record.content for speaker_id, record in self.derive_models(missing_ids).items()}
        return {speaker_id: SpeakerModels.view_bytes(content) for speaker_id, content in contents.items()}

    def load_voiceprints(self, connection: Connection, speaker_ids: Sequence[str]) -> dict[str, list[Voiceprint]]:
        """Return each speaker's voiceprints for this extractor."""
        return enrollment_repository.load_speaker_voiceprints(connection, self.extractor_fingerprint, speaker_ids)

    def replace_models(self, connection: Connection, voiceprints: Mapping[str, Sequence[Voiceprint]]) -> None:
        """Store models built from `voiceprints`, keyed by speaker id, and delete this extractor's outdated models."""
        scoring_model_repository.delete_models(connection, list(voiceprints), self.extractor_fingerprint)
        self._insert_records(connection, self._build_records(voiceprints))

    def assign_index_rows(self, stored_rows: Mapping[str, bytes | None]) -> tuple[dict[str, bytes], set[str]]:
        """Return the index rows of the speakers for whom this is the best bundle, and the ids that none can score.

        `stored_rows` has each speaker's stored row, or None. A deleted speaker is in neither result.
        """
        is_best_bundle = self.extractor_fingerprint == self._extractors[0]
        rows = {speaker_id: row for speaker_id, row in stored_rows.items() if row} if is_best_bundle else {}
        if len(rows) == len(stored_rows):
            return rows, set()
        with self._database.connect() as connection:
            totals = enrollment_repository.sum_speech_seconds(connection, list(stored_rows.keys() - rows.keys()))
        extractors = {key: find_first_enrolled(self._extractors, seconds) for key, seconds in totals.items()}
        own_ids = [key for key, extractor in extractors.items() if extractor == self.extractor_fingerprint]
        rows |= {key: row for key in own_ids if (row := stored_rows[key])}
        derived = self.derive_models([key for key in own_ids if key not in rows])
        rows |= {key: record.index_row for key, record in derived.items()}
        return rows, {key for key, extractor in extractors.items() if extractor is None}

    def derive_models(self, speaker_ids: Sequence[str]) -> dict[str, ScoringModelRecord]:
        """Build, store and return the models of those of `speaker_ids` who have enough speech."""
        if not speaker_ids:
            return {}
        with self._database.connect() as connection:
            enrolled_ids = enrollment_repository.filter_enrolled_speakers(
                connection, self.extractor_fingerprint, speaker_ids, MIN_ENROLLED_SECONDS
            )
        records: dict[str, ScoringModelRecord] = {}
        for batch in batched(enrolled_ids, DERIVE_BATCH_SIZE, strict=False):
            records |= self._derive_batch(batch)
        return records

    def _derive_batch(self, speaker_ids: Sequence[str]) -> dict[str, ScoringModelRecord]:
        """Build outside the write lock, and store only the models of speakers whose revision is then unchanged."""
        with self._database.begin_snapshot() as connection:
            old_revisions = speaker_change_log.get_revisions(connection, speaker_ids)
            voiceprints = self.load_voiceprints(connection, speaker_ids)
        records = self._build_records(voiceprints)
        with self._database.begin_write() as connection:
            new_revisions = speaker_change_log.get_revisions(connection, speaker_ids)
            unchanged_ids = {speaker_id for speaker_id, _ in old_revisions.items() & new_revisions.items()}
            stored_ids = scoring_model_repository.filter_speakers_with_model(
                connection, self.bundle_fingerprint, speaker_ids
            )
            insert_ids = unchanged_ids.difference(stored_ids) & records.keys()
            self._insert_records(connection, {speaker_id: records[speaker_id] for speaker_id in insert_ids})
        return records

    def _build_records(self, voiceprints: Mapping[str, Sequence[Voiceprint]]) -> dict[str, ScoringModelRecord]:
        enrolled = {
            speaker_id: speaker_voiceprints
            for speaker_id, speaker_voiceprints in voiceprints.items()
            if sum(voiceprint.seconds for voiceprint in speaker_voiceprints) >= MIN_ENROLLED_SECONDS
        }
        if not enrolled:
            return {}
        models = self._system.enroll(list(enrolled.values()))
        index_vectors = self._system.compute_index_vectors(models).astype(INDEX_DTYPE)
        return {
            speaker_id: ScoringModelRecord(index_vectors[index].tobytes(), models[[index]].to_bytes())
            for index, speaker_id in enumerate(enrolled)
        }

    def _insert_records(self, connection: Connection, records: Mapping[str, ScoringModelRecord]) -> None:
        scoring_model_repository.insert_models(connection, self.bundle_fingerprint, self.extractor_fingerprint, records)


def prune_models(database: Database, bundle_fingerprint: str) -> int:
    """Delete the models of all bundles except the one with `bundle_fingerprint`, and return their number."""
    total_count = 0
    while True:
        with database.begin_write() as connection:
            deleted_count = scoring_model_repository.delete_other_models(
                connection, bundle_fingerprint, PRUNE_BATCH_SIZE
            )
        if not deleted_count:
            return total_count
        total_count += deleted_count
