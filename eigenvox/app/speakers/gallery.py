"""One worker's search index and model cache. It applies the store's change log before each search."""

import math
import threading
import time
from collections import OrderedDict, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from sqlalchemy import Connection

from eigenvox.app.errors import UnavailableError
from eigenvox.app.identifiers import WATCHLIST_PREFIX
from eigenvox.app.speakers.index import SearchIndex
from eigenvox.app.speakers.scoring_models import INDEX_DTYPE, ScoringModels
from eigenvox.app.store import speaker_change_log, speaker_repository
from eigenvox.app.store.database import Database
from eigenvox.app.store.erasure_records import build_pseudonym, parse_pseudonym, resolve_digests
from eigenvox.app.store.speaker_change_log import SpeakerChange
from eigenvox.engine.arrays import Floats
from eigenvox.engine.speaker.batches import SpeakerModels
from eigenvox.engine.speaker.margin_sample import GalleryMargins

MAX_EXHAUSTIVE_SIZE = 1000
SHORTLIST_SIZE = 600  # in addition to top_k; among 100,000 speakers it included every enrolled caller's best match
MAX_CACHE_BYTES = 96 * 1024**2
MAX_CACHED_MODELS = 10_000
CHANGE_BATCH_SIZE = 500
SYNC_TIMEOUT_SECONDS = 5  # searches fail immediately once a background sync has run for this long


class _Population:
    """The speakers, or the members of all watchlists. A watchlist is a group of the latter."""

    def __init__(self) -> None:
        self.index = SearchIndex()
        self.unscored_ids: defaultdict[str | None, set[str]] = defaultdict(set)  # by group; None has all of them

    def update_speaker(
        self, speaker_id: str, index_row: bytes | None, groups: Sequence[str], is_unscored: bool
    ) -> None:
        if index_row:
            self.index.add_speaker(speaker_id, np.frombuffer(index_row, INDEX_DTYPE), groups)
        else:
            self.index.remove_speaker(speaker_id)
        if speaker_id in self.unscored_ids[None]:
            for unscored_ids in self.unscored_ids.values():
                unscored_ids.discard(speaker_id)
        for group in (None, *groups) if is_unscored else ():
            self.unscored_ids[group].add(speaker_id)

    def remove_digests(self, digests: Collection[str]) -> Collection[str]:
        """Remove the speakers whose ids have one of `digests`, and return those ids. It hashes every id."""
        speaker_ids = [*self.index.get_speaker_ids(self.index.select_slots(None, None)), *self.unscored_ids[None]]
        erased_ids = resolve_digests(digests, speaker_ids).values()
        for speaker_id in erased_ids:
            self.update_speaker(speaker_id, None, (), is_unscored=False)
        return erased_ids


class Gallery:
    """Holds those for whom `models` belong to the best bundle."""

    def __init__(self, database: Database, models: ScoringModels) -> None:
        self._database, self._models = database, models
        self._lock = threading.Lock()
        self._speakers, self._members = _Population(), _Population()
        self._last_change = SpeakerChange()
        self._initial_revision = 0  # the store's revision when loading began; no id erased until then is loaded
        self._sync_start_time = math.inf
        self._cache: OrderedDict[str, SpeakerModels] = OrderedDict()  # LRU: loading a model costs more than scoring it

    def sync(self) -> None:
        """Apply all pending changes, with no timeout. Run periodically, it also evicts deleted speakers."""
        with self._lock:
            self._sync_start_time = time.monotonic()
            try:
                self._apply_changes(math.inf)
            finally:
                self._sync_start_time = math.inf

    def update_margins(self, margins: GalleryMargins) -> None:
        """Make the speakers' shortlists rank by LLR minus `margins`, as identify does. Run it periodically."""
        with self._lock:
            self._speakers.index.update_margins(margins)

    def find_shortlist(
        self, query: Floats, top_k: int, group: str | None, speaker_ids: Collection[str] | None
    ) -> tuple[list[str], int]:
        """Return the ids to score exactly in order to find the `top_k` best, and the number of speakers searched.

        `query` is an index query vector [width]. `group` and `speaker_ids` restrict the search unless they are None.
        """
        with self._acquire_lock():
            self._apply_changes(time.monotonic() + SYNC_TIMEOUT_SECONDS)
            index = self._get_population(group).index
            slots = index.select_slots(group, speaker_ids)
            shortlist_size = len(slots) if len(slots) <= MAX_EXHAUSTIVE_SIZE else SHORTLIST_SIZE + top_k
            return index.find_top_k(slots, query, shortlist_size), len(slots)

    def list_speakers(self, group: str | None, speaker_ids: Collection[str] | None = None) -> list[str]:
        """Return the ids that `find_shortlist` searches."""
        with self._acquire_lock():
            self._apply_changes(time.monotonic() + SYNC_TIMEOUT_SECONDS)
            index = self._get_population(group).index
            return index.get_speaker_ids(index.select_slots(group, speaker_ids))

    def count_unscored(self, group: str | None, speaker_ids: Collection[str] | None) -> int:
        """Count those who match the filters and whom no loaded bundle can score, as of the last search or sync."""
        with self._acquire_lock():
            unscored_ids = self._get_population(group).unscored_ids.get(group, set())
            return len(unscored_ids if speaker_ids is None else unscored_ids.intersection(speaker_ids))

    def get_models(self, speaker_ids: Sequence[str]) -> dict[str, SpeakerModels]:
        """Return the models by speaker id, as `load_models` does. A speaker deleted meanwhile may be omitted."""
        with self._acquire_lock():
            last_change = self._last_change
            models = {speaker_id: self._cache[speaker_id] for speaker_id in speaker_ids if speaker_id in self._cache}
            for speaker_id in models:
                self._cache.move_to_end(speaker_id)
        if missing_ids := [speaker_id for speaker_id in speaker_ids if speaker_id not in models]:
            loaded_models = self._models.load_models(missing_ids)
            self._cache_models(loaded_models, last_change)
            models |= loaded_models
        return models

    def _get_population(self, group_or_id: str | None) -> _Population:
        return self._members if group_or_id and group_or_id.startswith(WATCHLIST_PREFIX) else self._speakers

    def _cache_models(self, models: dict[str, SpeakerModels], last_change: SpeakerChange) -> None:
        with self._acquire_lock():
            if not models or last_change != self._last_change:  # a later change may have made `models` stale
                return
            self._cache.update(models)
            model_bytes = sum(vectors.nbytes for vectors in next(iter(models.values())).vectors)
            while len(self._cache) > min(MAX_CACHE_BYTES // model_bytes, MAX_CACHED_MODELS):
                self._cache.popitem(last=False)

    @contextmanager
    def _acquire_lock(self) -> Iterator[None]:
        sync_seconds = max(time.monotonic() - self._sync_start_time, 0)
        if not self._lock.acquire(timeout=max(SYNC_TIMEOUT_SECONDS - sync_seconds, 0)):
            raise _build_loading_error()
        try:
            yield
        finally:
            self._lock.release()

    def _apply_changes(self, deadline: float) -> None:
        while not self._apply_change_batch():
            if time.monotonic() > deadline:
                raise _build_loading_error()

    def _apply_change_batch(self) -> bool:
        """Apply the next batch and return whether it was the last. A concurrent change gets a later revision."""
        with self._database.connect() as connection:
            if not self._last_change.revision:
                self._initial_revision = speaker_change_log.get_latest_change(connection).revision
            changes = speaker_change_log.list_changes(
                connection, self._models.bundle_fingerprint, self._last_change.revision, CHANGE_BATCH_SIZE + 1
            )
            if changes and changes[0][0] == self._last_change:
                changes = changes[1:]
            elif self._was_rolled_back(connection):
                self._speakers, self._members = _Population(), _Population()
                self._last_change, self._cache = SpeakerChange(), OrderedDict()
                return False
            if not changes:
                return True
            index_rows = {change.speaker_id: index_row for change, index_row in changes}
            groups = speaker_repository.list_groups(connection, list(index_rows))
        own_rows, unscored_ids = self._models.assign_index_rows(index_rows)
        self._evict_erased_ids([change for change, _ in changes])
        for speaker_id in index_rows:
            self._cache.pop(speaker_id, None)
            self._get_population(speaker_id).update_speaker(
                speaker_id, own_rows.get(speaker_id), groups[speaker_id], speaker_id in unscored_ids
            )
        self._last_change = changes[-1][0]
        return len(changes) < CHANGE_BATCH_SIZE

    def _evict_erased_ids(self, changes: Sequence[SpeakerChange]) -> None:
        """The change log has only the pseudonym of an erased id."""
        recent_ids = (change.speaker_id for change in changes if change.revision > self._initial_revision)
        if digests := set(filter(None, map(parse_pseudonym, recent_ids))):
            for speaker_id in self._speakers.remove_digests(digests):
                self._cache.pop(speaker_id, None)

    def _was_rolled_back(self, connection: Connection) -> bool:
        """Return whether the last applied change was undone by a restore or failover, rather than superseded."""
        revision, speaker_id = self._last_change
        revisions = speaker_change_log.get_revisions(connection, [speaker_id, build_pseudonym(speaker_id)])
        return max(revisions.values(), default=0) < revision


def _build_loading_error() -> UnavailableError:
    return UnavailableError(
        "The gallery is being loaded or rebuilt; verify works meanwhile. Try again shortly.", "gallery_loading"
    )
