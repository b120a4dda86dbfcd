"""The start-up banner of `eigenvox serve`. Formatting it changes nothing in the store."""

import shlex
import sys
from collections.abc import Iterator

from eigenvox.app.service import Service
from eigenvox.app.speakers.service import SpeakerService
from eigenvox.app.store.keys import hash_secret


def format_startup_messages(service: Service) -> Iterator[str]:
    """Yield lines on the store, its bundles and any speakers who need re-enrollment."""
    yield f"Store: {service.database}"
    for header in service.bundle_headers:
        yield f"{header.task.capitalize()} bundle: {header.name} ({header.fingerprint})"
        if note := service.bundles.get_fallback_note(header.fingerprint):
            yield note
    yield from format_migration_status(service.speakers)


def format_migration_status(speakers: SpeakerService) -> Iterator[str]:
    """Yield lines on those whom the active bundle cannot score."""
    for fingerprint, count in speakers.count_dependents().items():
        yield f"Speakers and watchlist members still scored by the earlier bundle {fingerprint}: {count}."
    if speaker_count := speakers.reader.count_needing_reenrollment():
        yield (
            f"Speakers who need re-enrolling: {speaker_count}. Their voiceprints are kept, but their bundle did not "
            "load; the log says why. Fix that and restart, or run `eigenvox enroll` on their recordings."
        )


def format_usage_hint(service: Service) -> str:
    """Return a `curl` command that uses the key file, or how to create a key if the file holds no valid one."""
    key_file = service.settings.key_file
    digest = hash_secret(key_file.read_text().strip()) if key_file.is_file() else None
    if not any(key.digest == digest and not key.revoked_at for key in service.keys.list_keys()):
        return "Requests need a key. `eigenvox keys create` makes one."
    curl = "curl.exe" if sys.platform == "win32" else "curl"  # PowerShell has its own `curl`, and the same $(cat)
    key_expression = f"$(cat {shlex.quote(str(key_file))})"
    return f'Try: {curl} -H "Authorization: Bearer {key_expression}" {service.settings.url}/v1/models'
