"""`eigenvox enroll`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eigenvox.app.download_progress import create_progress_printer
from eigenvox.app.errors import UnavailableError
from eigenvox.app.identifiers import validate_identifier
from eigenvox.cli.options import (
    Channel,
    Condition,
    DatabaseUrl,
    DataDir,
    Encoding,
    SampleRate,
    SpeakerBundle,
    SpeakerIndex,
)
from eigenvox.engine.errors import EigenvoxError

if TYPE_CHECKING:
    from eigenvox.app.speakers.service import SpeakerService
    from eigenvox.app.store.consent import Consent
    from eigenvox.engine.diarization.diarizer import Diarizer
    from eigenvox.trainer.data.recording import Recording


def enroll_recordings(
    data: Annotated[Path, typer.Argument(help="A CSV, a directory of speaker/[session/]file, or a Kaldi directory.")],
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    speaker_bundle: SpeakerBundle = None,
    group: Annotated[list[str] | None, typer.Option(help="Also join this group; repeatable.")] = None,
    existing_only: Annotated[bool, typer.Option("--existing-only", help="Skip ids that are not in the store.")] = False,
    revive: Annotated[bool, typer.Option("--revive", help="Also enroll deleted ids and recordings.")] = False,
    consent_reference: Annotated[
        str | None, typer.Option(help="Your record of the consent, for rows that have no consent_reference.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Add recordings that do not match the enrolled voice.")
    ] = False,
    channel: Channel = None,
    encoding: Encoding = None,
    sample_rate: SampleRate = None,
    condition: Condition = None,
    exclude: Annotated[
        list[str] | None, typer.Option(help="Leave out these enrolled voices, such as prompts: comma-separated ids.")
    ] = None,
    exclude_group: Annotated[
        list[str] | None, typer.Option(help="Leave out the voices of this group, such as agents; repeatable.")
    ] = None,
    speaker_index: SpeakerIndex = None,
) -> None:
    """Enroll many recordings. Safe while the service runs, and safe to interrupt and repeat.

    Another --speaker-bundle adds voiceprints for that bundle; the store switches only when `serve` names it.
    """
    from rich.console import Console
    from rich.progress import track

    from eigenvox.app.languages.loader import NO_LANGUAGE_BUNDLE
    from eigenvox.app.service import Service
    from eigenvox.app.settings import Settings
    from eigenvox.app.speakers.voice_options import VoiceOptions
    from eigenvox.app.startup import format_migration_status
    from eigenvox.app.store.consent import Consent
    from eigenvox.engine.audio.decode_options import DecodeOptions
    from eigenvox.trainer.data.manifest import read_manifest

    groups = [validate_identifier(name, "group name") for name in group or ()]
    recordings = read_manifest(data, "speaker", DecodeOptions(channel, encoding, sample_rate))
    settings = Settings.load(
        data_dir=data_dir, database_url=database_url, speaker_bundle=speaker_bundle, language_bundle=NO_LANGUAGE_BUNDLE
    )
    outcome_counts: Counter[str] = Counter()
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    with Service.open(settings, create_progress_printer()) as service:
        speakers = service.speakers
        diarizer = VoiceOptions.parse(exclude, exclude_group, speaker_index).create_diarizer(speakers)
        for recording in track(recordings, "Enrolling", console=console, disable=not console.is_terminal):
            try:
                validate_identifier(recording.speaker, "speaker id")
                if existing_only and not speakers.reader.has_speaker(recording.speaker):
                    outcome_counts["not in the store"] += 1
                else:
                    reference = recording.consent_reference or consent_reference
                    consent = Consent(reference, settings.require_consent, allows_erased=revive)
                    with service.database.connect() as connection:
                        consent.validate_speaker(connection, recording.speaker)  # before a voiceprint is computed
                    outcome = _enroll_recording(speakers, diarizer, recording, groups, force, condition, consent)
                    outcome_counts[outcome] += 1
            except UnavailableError:
                raise
            except EigenvoxError as error:
                outcome_counts["skipped"] += 1
                console.print(f"Skipped {recording.name}: {error}")

        header = speakers.system.bundle.header
        summary = ", ".join(f"{count} {outcome}" for outcome, count in outcome_counts.items())
        typer.echo(f"Recordings: {summary}. Store: {service.database}. Bundle: {header.name} ({header.fingerprint}).")
        for line in format_migration_status(speakers):
            typer.echo(line)
        if service.bundles.get_active_fingerprint("speaker") != header.fingerprint:
            typer.echo(f"To switch to it: eigenvox serve --speaker-bundle {header.fingerprint}")
    if outcome_counts.keys() == {"skipped"}:
        raise EigenvoxError("No recording could be enrolled.")


def _enroll_recording(
    speakers: SpeakerService,
    diarizer: Diarizer,
    recording: Recording,
    groups: list[str],
    force: bool,
    condition: Condition,
    consent: Consent,
) -> str:
    """Enroll `recording`, and return its outcome for the summary."""
    from eigenvox.app.enrollment_sample import EnrollmentSample
    from eigenvox.app.store.audit import COMMAND_LINE
    from eigenvox.engine.audio.decode import decode_audio

    audio = decode_audio(recording.path, recording.decode_options).select_segment(recording.start, recording.end)
    sample = EnrollmentSample.from_audio(diarizer, audio, condition)
    result = speakers.writer.enroll(recording.speaker, sample, COMMAND_LINE, groups, force=force, consent=consent)
    return "already enrolled" if result.duplicate else "enrolled"
