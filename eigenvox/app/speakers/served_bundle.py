"""A loaded speaker bundle, with its models, gallery and margins in one store.

A store that has changed its extractor serves several. Each speaker and watchlist member is scored by the first for
which they have enough speech, and one shared extractor computes a test's parts for all of them.
"""

from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np

from eigenvox.app.errors import ConflictError
from eigenvox.app.speakers.gallery import Gallery
from eigenvox.app.speakers.margin_tracker import MarginTracker
from eigenvox.app.speakers.scoring_models import ScoringModels
from eigenvox.app.store.database import Database
from eigenvox.engine.arrays import Floats
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.speaker.batches import SpeakerModels
from eigenvox.engine.speaker.shared_extractor import PartSelector
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.engine.speaker.verification import compute_any_voice_llrs, prepare_voice_tests

SCORING_BATCH_SIZE = 16  # models; larger batches exceed the CPU cache and are slower


class ScoredShortlist(NamedTuple):
    """The N speakers of one bundle's shortlist."""

    bundle: ServedBundle
    speaker_ids: list[str]
    llrs: Floats  # [N]
    index_vectors: Floats  # [N, width]


class SearchResult(NamedTuple):
    shortlists: list[ScoredShortlist]  # none is empty
    gallery_size: int  # the speakers searched
    unscored_count: int  # the speakers who match the filters, and could not be searched


class ServedBundle:
    """Thread-safe. `extractors` has the extractor fingerprints of all loaded bundles, best first."""

    def __init__(
        self, database: Database, system: SpeakerSystem, parts: PartSelector, extractors: Sequence[str]
    ) -> None:
        self.system, self.parts = system, parts
        self.fingerprint = system.bundle.header.fingerprint
        self.models = ScoringModels(database, system, extractors)
        self.gallery = Gallery(database, self.models)
        self.margin_tracker = MarginTracker(database, system, self.models)

    def sync_gallery(self) -> None:
        """Apply the store's changes and the latest margins to the gallery."""
        self.gallery.sync()
        self.gallery.update_margins(self.margin_tracker.get_margins())

    def require_parts(self, voiceprint: Voiceprint) -> None:
        """Raise ConflictError if this bundle cannot score `voiceprint`."""
        if not self.parts.has_parts(voiceprint):
            raise ConflictError(
                f"The call was streamed to a replica without the bundle {self.fingerprint}. Send audio instead.",
                "call_without_voiceprint",
            )

    def score_shortlist(
        self, voiceprint: Voiceprint, top_k: int, group: str | None, speaker_ids: Sequence[str] | None
    ) -> tuple[ScoredShortlist | None, int]:
        """Return the shortlist with exact LLRs, unless it is empty, and the number of speakers searched."""
        voices = prepare_voice_tests(self.system, self.parts.select_parts(voiceprint))
        shortlist, gallery_size = [], 0
        for query in self.system.compute_index_queries(voices.tests).astype(np.float32):
            found_ids, gallery_size = self.gallery.find_shortlist(query, top_k, group, speaker_ids)
            shortlist += found_ids
        if not (models := self.gallery.get_models(list(dict.fromkeys(shortlist)))):
            return None, gallery_size
        llrs, index_vectors = [], []
        for batch in map(SpeakerModels.concatenate, batched(models.values(), SCORING_BATCH_SIZE, strict=False)):
            llrs.append(compute_any_voice_llrs(self.system, batch, voices))
            index_vectors.append(self.system.compute_index_vectors(batch))
        return ScoredShortlist(self, list(models), np.concatenate(llrs), np.concatenate(index_vectors)), gallery_size


def search_bundles(
    bundles: Sequence[ServedBundle],
    voiceprint: Voiceprint,
    top_k: int,
    group: str | None,
    speaker_ids: Sequence[str] | None = None,
) -> SearchResult:
    """Search the speakers in `group` and in `speaker_ids`, each with their own bundle. None disables a filter.

    `voiceprint` comes from the shared extractor. Without enough speech, nobody is searched.
    """
    shortlists, gallery_size, unscored_count = [], 0, 0
    # Best bundle last, so that a speaker who moves to it during the search is not missed.
    for bundle in reversed(bundles if voiceprint.has_enough_speech else []):
        if bundle.parts.has_parts(voiceprint):
            shortlist, searched_count = bundle.score_shortlist(voiceprint, top_k, group, speaker_ids)
            shortlists += [shortlist] if shortlist else []
            gallery_size += searched_count
        else:  # the call was streamed to a replica that has not loaded this bundle
            unscored_count += len(bundle.gallery.list_speakers(group, speaker_ids))
    unscored_count += bundles[0].gallery.count_unscored(group, speaker_ids)
    return SearchResult(shortlists, gallery_size, unscored_count)
