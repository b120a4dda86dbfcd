"""Loads a bundle with its weights, and selects the default starter, for the library, the commands and the service."""

from collections.abc import Sequence

from eigenvox.engine.bundle import Bundle
from eigenvox.engine.errors import BundleError, WeightsUnavailableError
from eigenvox.engine.language.system import LanguageSystem
from eigenvox.engine.runtime.weights import ProgressCallback, fetch_bundle_weights
from eigenvox.engine.speaker.system import SpeakerSystem

DEFAULT_SPEAKER_STARTERS = ("speaker-campplus", "speaker-neural", "speaker-fast")  # most accurate first
DEFAULT_LANGUAGE_STARTER = "language-whisper-base"


def load_language_system(bundle: Bundle, progress: ProgressCallback | None = None) -> LanguageSystem:
    """Load `bundle`, after downloading any of its weights that are missing."""
    bundle.require_task("language")
    fetch_bundle_weights(bundle, progress)
    return LanguageSystem.load(bundle)


def load_speaker_system(bundle: Bundle, progress: ProgressCallback | None = None) -> SpeakerSystem:
    """Load `bundle`, after downloading any of its weights that are missing."""
    bundle.require_task("speaker")
    fetch_bundle_weights(bundle, progress)
    return SpeakerSystem.load(bundle)


def load_default_speaker_system(progress: ProgressCallback | None = None) -> tuple[SpeakerSystem, str | None]:
    """Load the most accurate starter whose weights are available. Return it and, for a fallback, the reason."""
    system, failures = load_first_available(DEFAULT_SPEAKER_STARTERS[:-1], progress)
    system = system or load_speaker_system(Bundle.load(DEFAULT_SPEAKER_STARTERS[-1]), progress)
    return system, format_fallback_note(system.bundle.header.name, failures)


def load_first_available(
    names: Sequence[str], progress: ProgressCallback | None
) -> tuple[SpeakerSystem | None, list[str]]:
    """Return the first of the starters `names` that has its weights, and why each earlier one does not."""
    failures: list[str] = []
    for name in names:
        try:
            return load_speaker_system(Bundle.load(name), progress), failures
        except (BundleError, WeightsUnavailableError) as error:
            failures.append(f"{name} is more accurate, but was unavailable: {error}")
    return None, failures


def format_fallback_note(name: str, failures: Sequence[str]) -> str | None:
    """Say why the starter `name` is in use. Return None if there are no `failures`."""
    return " ".join([f"{name} is used as a fallback.", *failures]) if failures else None
