"""Selects and loads the speaker bundles of a store."""

import logging
from itertools import takewhile

from eigenvox.app.speakers.results import MIN_ENROLLED_SECONDS
from eigenvox.app.store.bundles import BundleRepository
from eigenvox.app.store.database import Database
from eigenvox.app.store.enrollment_repository import count_dependents
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.errors import BundleError, WeightsUnavailableError
from eigenvox.engine.loading import (
    DEFAULT_SPEAKER_STARTERS,
    format_fallback_note,
    load_default_speaker_system,
    load_first_available,
    load_speaker_system,
)
from eigenvox.engine.runtime.weights import ProgressCallback
from eigenvox.engine.speaker.system import SpeakerSystem

logger = logging.getLogger(__name__)

# Starters of earlier releases, by fingerprint. The shipped starter of each name reads their voiceprints.
SUPERSEDED_STARTERS = {"d8f9be6305182ab4": "speaker-neural", "4b061dd4c25208bd": "speaker-fast"}


def load_store_system(bundles: BundleRepository, name: str | None, progress: ProgressCallback | None) -> SpeakerSystem:
    """Load the bundle called `name`, else the store's active bundle, else the default starter.

    A bundle is saved in the store only after it has loaded.
    """
    if name and (bundle := bundles.load_bundle("speaker", name)):
        system = load_speaker_system(bundle, progress)
        bundles.save_bundle(bundle)
        return system
    while True:
        _update_superseded_starter(bundles)
        initial_fingerprint = bundles.get_active_fingerprint("speaker")
        if bundle := bundles.load_bundle("speaker", None):
            system = load_speaker_system(bundle, progress)
        else:
            system, note = load_default_speaker_system(progress)
            bundles.save_bundle(system.bundle, _add_store_hint(note))
        if bundles.get_active_fingerprint("speaker") in (initial_fingerprint, system.bundle.header.fingerprint):
            return system  # otherwise another replica activated a bundle during the load


def load_earlier_systems(
    database: Database, active: SpeakerSystem, progress: ProgressCallback | None
) -> list[SpeakerSystem]:
    """Load the saved bundles that score someone whom `active` cannot, most recently active first.

    A bundle that fails to load is skipped, and its speakers need re-enrollment until a later start loads it.
    """
    bundles, systems = BundleRepository(database), []
    extractors = [active.bundle.header.extractor_fingerprint]
    for header in bundles.list_speaker_headers_by_recency():
        if header.extractor_fingerprint in extractors:
            continue
        with database.connect() as connection:
            if not count_dependents(connection, header.extractor_fingerprint, extractors, MIN_ENROLLED_SECONDS):
                continue
        try:
            bundle = bundles.load_bundle("speaker", SUPERSEDED_STARTERS.get(header.fingerprint, header.fingerprint))
            assert bundle
            systems.append(load_speaker_system(bundle, progress))
            extractors.append(header.extractor_fingerprint)
        except (BundleError, WeightsUnavailableError) as error:
            logger.warning("an earlier bundle cannot be loaded", extra={"bundle": header.name, "cause": str(error)})
    return systems


def upgrade_fallback(bundles: BundleRepository, progress: ProgressCallback | None) -> None:
    """Move a store that is on a fallback starter, and has no voiceprints, to the best starter that loads now."""
    fallback = bundles.get_replaceable_fallback()
    if fallback is None:
        return
    better_starters = list(takewhile(lambda name: name != fallback.name, DEFAULT_SPEAKER_STARTERS))
    system, failures = load_first_available(better_starters, progress)
    note = _add_store_hint(format_fallback_note(system.bundle.header.name if system else fallback.name, failures))
    bundles.update_fallback(fallback.fingerprint, system.bundle if system else None, note)


def _update_superseded_starter(bundles: BundleRepository) -> None:
    fingerprint = bundles.get_active_fingerprint("speaker")
    if fingerprint in SUPERSEDED_STARTERS:
        bundles.replace_active(fingerprint, Bundle.load(SUPERSEDED_STARTERS[fingerprint]), "starter_updated")


def _add_store_hint(note: str | None) -> str | None:
    return note and (
        f"{note} Each start tries again until a speaker is enrolled. "
        f"After that, switch with --speaker-bundle {DEFAULT_SPEAKER_STARTERS[0]}, which keeps their enrollments usable."
    )
