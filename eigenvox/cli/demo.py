"""`eigenvox demo`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from eigenvox.app.download_progress import create_progress_printer
from eigenvox.demo import VOICES, get_clip_path


def run_demo(
    bundle: Annotated[
        str, typer.Option("--bundle", "--speaker-bundle", help="A file or a starter's name.")
    ] = "speaker-fast",
) -> None:
    """Enroll two synthetic voices in a temporary store, then accept each one and reject the other."""
    from eigenvox.app.enrollment_sample import EnrollmentSample
    from eigenvox.app.languages.loader import NO_LANGUAGE_BUNDLE
    from eigenvox.app.service import Service
    from eigenvox.app.settings import Settings
    from eigenvox.app.store.audit import Actor
    from eigenvox.engine.audio.decode import decode_audio
    from eigenvox.engine.speaker.decision import Costs

    actor, costs = Actor("demo"), Costs()
    with tempfile.TemporaryDirectory() as temp_directory:
        # database_url=None overrides EIGENVOX_DATABASE_URL, so that the user's store is not modified.
        settings = Settings(
            data_dir=Path(temp_directory), database_url=None, speaker_bundle=bundle, language_bundle=NO_LANGUAGE_BUNDLE
        )
        with Service.open(settings, create_progress_printer()) as service:
            speakers = service.speakers

            def extract_sample(path: Path) -> EnrollmentSample:
                return EnrollmentSample.from_audio(speakers.system.extractor, decode_audio(path))

            typer.echo(f"Two synthetic voices, scored by {speakers.system.bundle.header.name}.\n")
            for voice in VOICES:
                path = get_clip_path(voice, "enrol")
                enrollment = speakers.writer.enroll(voice, extract_sample(path), actor)
                duration = f"{enrollment.speech_seconds:.0f} s of speech"
                typer.echo(f"enroll  {path.name:<19} as {voice:<9} {enrollment.status}  {duration}")
            for caller in VOICES:
                path = get_clip_path(caller, "test")
                for speaker_id in sorted(VOICES, key=lambda voice: voice != caller):
                    result = speakers.verify(speaker_id, extract_sample(path).voiceprint, costs, actor)
                    typer.echo(
                        f"verify  {path.name:<19} as {speaker_id:<9} {result.decision:<8}  LLR {result.llr:+.1f}"
                    )
    typer.echo(f"\nAn LLR of {costs.threshold:.1f} or more is accepted. The clips are in {path.parent}.")
    typer.echo("The store has been deleted. `eigenvox serve` starts the service with a persistent store.")
