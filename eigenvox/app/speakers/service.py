"""Verification and identification of the speakers in one store."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from eigenvox.app.decision_events import add_screening, create_identification_event, create_verification_event
from eigenvox.app.errors import NotFoundError
from eigenvox.app.settings import Settings
from eigenvox.app.speakers.migration import SpeakerMigrator
from eigenvox.app.speakers.reader import SpeakerReader
from eigenvox.app.speakers.results import MIN_ENROLLED_SECONDS
from eigenvox.app.speakers.served_bundle import ScoredShortlist, ServedBundle, search_bundles
from eigenvox.app.speakers.writer import SpeakerWriter
from eigenvox.app.store import enrollment_repository
from eigenvox.app.store.acoustic_fingerprint_repository import load_replay_references
from eigenvox.app.store.audit import Actor, AuditTrail
from eigenvox.app.store.database import Database
from eigenvox.engine.audio_quality import AudioQuality
from eigenvox.engine.bundle.self_test import TEST_SIGNAL_SAMPLE_RATE, generate_test_signal
from eigenvox.engine.diarization.diarizer import Diarizer
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.replay.fingerprint import AcousticFingerprint
from eigenvox.engine.speaker.batches import SpeakerModels
from eigenvox.engine.speaker.decision import Costs, compute_gallery_posteriors, get_unidentified_reason
from eigenvox.engine.speaker.replay_check import is_replay
from eigenvox.engine.speaker.results import (
    Candidate,
    IdentificationResult,
    UnidentifiedReason,
    UnscoredReason,
    VerificationResult,
    WatchlistResult,
)
from eigenvox.engine.speaker.shared_extractor import share_extractor
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.engine.speaker.verification import verify_voiceprint


class ClaimedSpeaker(NamedTuple):
    """The claimed identity of a verification, with its scoring model or the reason why it has none."""

    speaker_id: str
    model: SpeakerModels | UnscoredReason
    bundle: ServedBundle
    replay_references: Sequence[AcousticFingerprint] = ()


class SpeakerService:
    """Thread-safe. Every method can block on the database.

    Args:
        systems: The active bundle's system, followed by those of earlier bundles that still score someone.

    Attributes:
        system: The active system, with an extractor that serves every bundle. Voiceprint arguments come from it.
        fingerprint, models, gallery, margin_tracker: Those of the active bundle.
    """

    def __init__(
        self, database: Database, systems: Sequence[SpeakerSystem], audit: AuditTrail, settings: Settings
    ) -> None:
        self.system, selectors = share_extractor(systems)
        fingerprints = {
            system.bundle.header.extractor_fingerprint: system.bundle.header.fingerprint for system in systems
        }
        self.bundles = [
            ServedBundle(database, system, selector, list(fingerprints))
            for system, selector in zip(systems, selectors, strict=True)
        ]
        active = self.bundles[0]
        self.fingerprint, self.models = active.fingerprint, active.models
        self.gallery, self.margin_tracker = active.gallery, active.margin_tracker
        self.reader = SpeakerReader(database, fingerprints)
        self.writer = SpeakerWriter(database, self.bundles, audit)
        can_migrate = settings.migrate_on_verify and len(systems) > 1
        self.migrator = SpeakerMigrator(database, self.bundles, settings.require_consent) if can_migrate else None
        self._database, self._audit = database, audit

    def warm_up(self) -> None:
        """Score a test signal, so that the first request does not wait for lazily computed arrays."""
        voiceprint = Diarizer(self.system).extract([generate_test_signal()], TEST_SIGNAL_SAMPLE_RATE)
        for bundle in self.bundles:
            system, voiceprints = bundle.system, [bundle.parts.select_parts(voiceprint)]
            system.compute_llr(system.enroll([voiceprints]), system.prepare_tests(voiceprints))

    def count_dependents(self) -> dict[str, int]:
        """Count the speakers and watchlist members who have not moved from each earlier bundle, by its fingerprint."""
        extractors = [bundle.models.extractor_fingerprint for bundle in self.bundles]
        with self._database.connect() as connection:
            return {
                bundle.fingerprint: enrollment_repository.count_dependents(
                    connection, extractors[index], extractors[:index], MIN_ENROLLED_SECONDS
                )
                for index, bundle in enumerate(self.bundles[1:], 1)
            }

    def select_system(self, speaker_id: str) -> SpeakerSystem:
        """Return `system`, without the earlier bundles' components if verifying `speaker_id` does not need them."""
        active = self.bundles[0]
        is_enough = self.system is active.system or active.models.load_model(speaker_id) is not None
        return active.system if is_enough else self.system

    def verify(
        self,
        speaker_id: str,
        voiceprint: Voiceprint,
        costs: Costs,
        actor: Actor,
        screening: WatchlistResult | None = None,
    ) -> VerificationResult:
        """Score `voiceprint` against the speaker, decide with `costs` and the margin, and record the outcome.

        `screening` of the same voiceprint is added to the result and to the audit event.
        """
        try:
            claimed = self.load_claimed_speaker(speaker_id, actor.stream_id)
        except NotFoundError as error:
            event = actor.create_speaker_event("verify", speaker_id, error.code)
            self._audit.commit_events(*add_screening(event, screening))
            raise
        result = self.score_trial(claimed, voiceprint, costs)
        result.watchlist = screening
        self._audit.commit_events(*add_screening(create_verification_event(actor, speaker_id, result), screening))
        return result

    def migrate_from_stream(self, speaker_id: str, voiceprint: Voiceprint, costs: Costs, actor: Actor) -> None:
        """Migrate the speaker if all of a stream's `voiceprint` qualifies. Its result may cover only the start."""
        if self.migrator and actor.stream_id:
            with suppress(NotFoundError):
                result = self.score_trial(self.load_claimed_speaker(speaker_id, actor.stream_id), voiceprint, costs)
                self.migrator.migrate_speaker(speaker_id, voiceprint, actor.stream_id, result, actor)

    def load_claimed_speaker(self, speaker_id: str, stream_id: str | None = None) -> ClaimedSpeaker:
        """Like `load_best_model`, with the replay references. `stream_id` is no replay of its own enrollment."""
        claimed = self.load_best_model(speaker_id)
        with self._database.connect() as connection:
            return claimed._replace(replay_references=load_replay_references(connection, speaker_id, stream_id))

    def load_best_model(self, speaker_id: str) -> ClaimedSpeaker:
        """Load the speaker's model for the best bundle that has one. Raise NotFoundError if there is no speaker."""
        for bundle in self.bundles:
            if (model := bundle.models.load_model(speaker_id)) is not None:
                return ClaimedSpeaker(speaker_id, model, bundle)
        needs_reenrollment = self.reader.get_speaker(speaker_id).status == "needs_reenrolling"
        reason: UnscoredReason = "needs_reenrolling" if needs_reenrollment else "still_enrolling"
        return ClaimedSpeaker(speaker_id, reason, self.bundles[0])

    def score_trial(self, claimed: ClaimedSpeaker, voiceprint: Voiceprint, costs: Costs) -> VerificationResult:
        """Score and decide as `verify` does, with the current margin, but record nothing."""
        speaker_id, model, bundle, replay_references = claimed
        margins = bundle.margin_tracker.get_margins()
        if not bundle.parts.has_parts(voiceprint):
            model = "needs_reenrolling"
        if isinstance(model, str):
            costs = costs.with_margin(margins.estimate.site_margin)
            return VerificationResult.from_score(model, voiceprint.quality, costs, bundle.fingerprint)
        margin = margins.get_speaker_margins([speaker_id], bundle.system.compute_index_vectors(model)).item()
        test = bundle.parts.select_parts(voiceprint)
        return verify_voiceprint(bundle.system, model, test, costs.with_margin(margin), replay_references)

    def identify(
        self,
        voiceprint: Voiceprint,
        costs: Costs,
        actor: Actor,
        top_k: int = 5,
        group: str | None = None,
        speaker_ids: Sequence[str] | None = None,
        screening: WatchlistResult | None = None,
    ) -> IdentificationResult:
        """Return the `top_k` candidates for `voiceprint`, and record the outcome with any `screening`.

        `group` and `speaker_ids` restrict the search unless they are None.
        """
        search = search_bundles(self.bundles, voiceprint, top_k, group, speaker_ids)
        candidates: list[Candidate] = []
        reason: UnidentifiedReason | None
        if scores := {score.speaker_id: score for shortlist in search.shortlists for score in _add_margins(shortlist)}:
            candidates, reason = _rank_candidates(list(scores.values()), search.gallery_size, costs, top_k)
            if self._is_replay(candidates[0].speaker_id, voiceprint, actor):
                reason = "replay_detected"
        elif not voiceprint.has_enough_speech:
            reason = "not_enough_speech"
        elif self.reader.has_speaker_needing_reenrollment(group, speaker_ids):
            reason = "needs_reenrolling"
        else:
            reason = "empty_gallery"
        quality = AudioQuality.from_quality(voiceprint.quality)
        result = IdentificationResult(
            speaker_id=None if reason else candidates[0].speaker_id,
            candidates=candidates,
            gallery_size=search.gallery_size,
            unscored_count=search.unscored_count,
            speech_seconds=quality.speech_seconds,
            reason=reason,
            quality=quality,
            bundle=self.fingerprint,
            watchlist=screening,
        )
        self._audit.commit_events(*add_screening(create_identification_event(actor, result, costs), screening))
        return result

    def _is_replay(self, speaker_id: str, voiceprint: Voiceprint, actor: Actor) -> bool:
        try:
            _, model, bundle, references = self.load_claimed_speaker(speaker_id, actor.stream_id)
        except NotFoundError:  # deleted since the search
            return False
        test = bundle.parts.select_parts(voiceprint)
        return not isinstance(model, str) and is_replay(bundle.system, model, references, test)


class _ScoredSpeaker(NamedTuple):
    speaker_id: str
    llr: float
    margin: float
    bundle: str


def _add_margins(shortlist: ScoredShortlist) -> list[_ScoredSpeaker]:
    bundle, speaker_ids, llrs, index_vectors = shortlist
    margins = bundle.margin_tracker.get_margins().get_speaker_margins(speaker_ids, index_vectors)
    rows = zip(speaker_ids, llrs.tolist(), margins.tolist(), strict=True)
    return [_ScoredSpeaker(*row, bundle.fingerprint) for row in rows]


def _rank_candidates(
    scores: Sequence[_ScoredSpeaker], gallery_size: int, costs: Costs, top_k: int
) -> tuple[list[Candidate], UnidentifiedReason | None]:
    """Return the `top_k` by posterior, and the reason why the first is not identified, if any."""
    ranked = sorted(scores, key=lambda score: (score.margin - score.llr, score.speaker_id))
    posteriors = compute_gallery_posteriors(
        np.array([score.llr - score.margin for score in ranked]), gallery_size, costs.prior
    )
    candidates = [
        Candidate(**score._asdict(), probability=posterior)
        for score, posterior in zip(ranked[:top_k], posteriors.tolist(), strict=False)
    ]
    return candidates, get_unidentified_reason(posteriors, costs)
