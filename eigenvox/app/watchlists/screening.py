"""Screens a voiceprint against a watchlist, at the threshold that gives the list's false alarm rate."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eigenvox.app.identifiers import WATCHLIST_PREFIX
from eigenvox.app.speakers.margin_tracker import MarginTracker
from eigenvox.app.speakers.served_bundle import ScoredShortlist, ServedBundle, search_bundles
from eigenvox.app.store import watchlist_repository
from eigenvox.app.store.call_tables import insert_link
from eigenvox.app.store.database import Database
from eigenvox.app.watchlists.service import require_watchlist
from eigenvox.engine.arrays import Floats
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.speaker.decision import Costs, compute_gallery_posteriors
from eigenvox.engine.speaker.impostor_tail import compute_watchlist_threshold
from eigenvox.engine.speaker.results import WatchlistResult

INTERIM_RATE_FACTOR = 0.1  # a call is tested about ten times in its first 30 s


class _Match(NamedTuple):
    """The best member of one bundle's shortlist."""

    member_key: str
    llr: float
    threshold: float
    bundle: str
    adjusted_llrs: Floats  # of the whole shortlist, minus the margin, best first


class WatchlistScreener:
    """Thread-safe. Every method can block on the database."""

    def __init__(self, database: Database, bundles: Sequence[ServedBundle]) -> None:
        self._database, self._bundles = database, bundles
        self._trackers: dict[tuple[str, ServedBundle], MarginTracker] = {}  # of the lists that have been screened

    def screen(
        self, name: str, voiceprint: Voiceprint, stream_id: str | None = None, *, is_interim: bool = False
    ) -> WatchlistResult:
        """Raises NotFoundError for an unknown list. `is_interim` allows for repeated tests of a call in progress.

        A match links the stream `stream_id` to the member, so that erasing the member erases the call.
        """
        with self._database.connect() as connection:
            false_alarm_rate = require_watchlist(connection, name) * (INTERIM_RATE_FACTOR if is_interim else 1)
        shortlists, scored_count, unscored_count = search_bundles(self._bundles, voiceprint, 1, WATCHLIST_PREFIX + name)
        if not shortlists:
            is_empty = voiceprint.has_enough_speech and not unscored_count
            return WatchlistResult(name=name, risk="low" if is_empty else "unknown", unscored_count=unscored_count)
        matches = [
            self._find_match(name, shortlist, scored_count, false_alarm_rate, voiceprint.seconds)
            for shortlist in shortlists
        ]
        matches.sort(key=lambda match: match.threshold - match.llr)
        best = matches[0]
        member_id = self._resolve_member(best.member_key, stream_id) if best.llr >= best.threshold else None
        adjusted_llrs = np.concatenate([match.adjusted_llrs for match in matches])
        return WatchlistResult(
            name=name,
            risk="high" if member_id else "low",
            member_id=member_id,
            llr=best.llr,
            threshold=best.threshold,
            probability=compute_gallery_posteriors(adjusted_llrs, scored_count, Costs.prior)[0],
            scored_count=scored_count,
            unscored_count=unscored_count,
            bundle=best.bundle,
        )

    def sync(self) -> None:
        """Drop deleted members from memory, and the samples of lists that have none left."""
        for key, tracker in list(self._trackers.items()):
            if not len(tracker.sync().estimate.speaker_margins):
                self._trackers.pop(key, None)

    def _resolve_member(self, member_key: str, stream_id: str | None) -> str | None:
        """Return the member's id and link any `stream_id` to them, or return None if they have just been deleted."""
        with self._database.begin_write() if stream_id else self._database.connect() as connection:
            if (member_id := watchlist_repository.get_member_id(connection, member_key)) and stream_id:
                insert_link(connection, stream_id, member_key)
        return member_id

    def _find_match(
        self, name: str, shortlist: ScoredShortlist, member_count: int, false_alarm_rate: float, speech_seconds: float
    ) -> _Match:
        """The threshold also uses the trials among the list's members, who may be the site's only enrolled voices."""
        bundle, member_keys, llrs, _ = shortlist
        if not (tracker := self._trackers.get((name, bundle))):
            tracker = self._trackers[name, bundle] = MarginTracker(self._database, bundle.system, bundle.models, name)
        estimates = bundle.margin_tracker.get_margins().estimate, tracker.sync().estimate
        tails = [estimate.tail for estimate in estimates]
        threshold = compute_watchlist_threshold(tails, member_count, false_alarm_rate, speech_seconds)
        adjusted_llrs = np.sort(llrs)[::-1] - max(estimate.site_margin for estimate in estimates)
        return _Match(member_keys[llrs.argmax()], float(llrs.max()), threshold, bundle.fingerprint, adjusted_llrs)
