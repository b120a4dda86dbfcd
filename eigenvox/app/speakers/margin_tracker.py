"""Keeps the margins up to date with the store, from a bounded sample of the enrolled speakers.

The result depends only on the contents of the store, so replicas agree without coordination and nothing is persisted.
"""

import threading
from collections.abc import Sequence
from itertools import batched

from eigenvox.app import metrics
from eigenvox.app.speakers.results import MIN_ENROLLED_SECONDS
from eigenvox.app.speakers.scoring_models import ScoringModels
from eigenvox.app.store import enrollment_repository, speaker_change_log
from eigenvox.app.store.database import Database
from eigenvox.app.store.enrollment_repository import SampledEnrollment
from eigenvox.app.store.speaker_change_log import SpeakerChange
from eigenvox.engine.speaker.margin_sample import MAX_SAMPLE_SIZE, GalleryMargins, SampleMember, SampleScorer
from eigenvox.engine.speaker.system import SpeakerSystem

LOAD_BATCH_SIZE = 32
MAX_MEMBER_SAMPLE_SIZE = 64  # each watchlist keeps its own sample in memory


class MarginTracker:
    """Thread-safe. Requests read the latest immutable `GalleryMargins`, and wait only for the first.

    With `watchlist`, the sample is drawn from that list's members instead of the speakers.
    """

    def __init__(
        self, database: Database, system: SpeakerSystem, models: ScoringModels, watchlist: str | None = None
    ) -> None:
        self._database, self._models, self._watchlist = database, models, watchlist
        self._scorer = SampleScorer(system)
        self._lock = threading.Lock()
        self._last_change: SpeakerChange | None = None
        self._members: dict[SampledEnrollment, SampleMember] = {}
        self._margins: GalleryMargins | None = None

    def get_margins(self) -> GalleryMargins:
        """Return the result of the last `sync`, running the first one if necessary."""
        return self._margins or self.sync()

    def sync(self) -> GalleryMargins:
        """Read the sample if the store has changed, load its new members, and return the updated margins."""
        with self._lock:
            with self._database.begin_snapshot() as connection:
                last_change = speaker_change_log.get_latest_change(connection)
                if self._margins and last_change == self._last_change:
                    return self._margins
                sample = enrollment_repository.sample_longest_enrollments(
                    connection,
                    self._models.extractor_fingerprint,
                    MIN_ENROLLED_SECONDS,
                    MAX_MEMBER_SAMPLE_SIZE if self._watchlist else MAX_SAMPLE_SIZE,
                    self._watchlist,
                )
            if not self._margins or self._members.keys() != set(sample):
                members = {entry: self._members[entry] for entry in sample if entry in self._members}
                for batch in batched(
                    [entry for entry in sample if entry not in members], LOAD_BATCH_SIZE, strict=False
                ):
                    members |= self._load_members(batch)
                self._margins = self._scorer.compute_margins(members.values())
                self._members = members
                if not self._watchlist:
                    metrics.MARGIN.labels(self._models.bundle_fingerprint).set(self._margins.estimate.site_margin)
            self._last_change = last_change
            return self._margins

    def _load_members(self, entries: Sequence[SampledEnrollment]) -> dict[SampledEnrollment, SampleMember]:
        """A speaker who changes during this call gets a new revision, so the next `sync` loads them again."""
        models = self._models.load_models([entry.speaker_id for entry in entries])
        with self._database.connect() as connection:
            voiceprints = enrollment_repository.load_enrollment_voiceprints(
                connection, self._models.extractor_fingerprint, [entry.enrollment_id for entry in entries]
            )
        entries = [entry for entry in entries if entry.speaker_id in models and entry.enrollment_id in voiceprints]
        members = self._scorer.prepare_members(
            [(entry.speaker_id, models[entry.speaker_id], voiceprints[entry.enrollment_id]) for entry in entries]
        )
        return dict(zip(entries, members, strict=True))
