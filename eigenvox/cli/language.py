"""`eigenvox language`."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eigenvox.app.download_progress import create_progress_printer
from eigenvox.cli import options
from eigenvox.cli.excluded_voices import read_excluded_voices
from eigenvox.cli.output_path import validate_output_path
from eigenvox.cli.record_writer import open_record_writer
from eigenvox.engine.audio.decode_options import DecodeOptions
from eigenvox.engine.errors import AudioError, DataError

if TYPE_CHECKING:
    from eigenvox.engine.language.results import LanguageResult
    from eigenvox.trainer.data.recording import Recording

MAX_PRINTED_CANDIDATES = 3
PENDING_RECORDINGS_PER_WORKER = 16  # results are written in order, so this lets others pass one long recording
CSV_COLUMNS = ("file", "language", "probability", "llr", "mixed", "speech_seconds", "reason", "error")


def identify_languages(
    paths: Annotated[list[Path], typer.Argument(help="Recordings, or directories to search recursively.")],
    candidates: Annotated[list[str] | None, typer.Option(help="Codes, comma-separated. Default: all known.")] = None,
    bundle: Annotated[
        str | None,
        typer.Option(
            "--bundle", "--language-bundle", help="A file or a starter's name. Default: language-whisper-base."
        ),
    ] = None,
    channel: options.Channel = None,
    encoding: options.Encoding = None,
    sample_rate: options.SampleRate = None,
    exclude: options.ExcludePaths = None,
    speaker_index: options.SpeakerIndex = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each readable file.")] = False,
    output_path: options.OutputPath = None,
    output_format: options.OutputFormat = None,
    workers: options.Workers = None,
) -> None:
    """Identify the language of each recording, without a server. The exit status is 1 if any cannot be read."""
    if as_json and output_format == "csv":
        raise typer.BadParameter("it cannot be combined with --format csv.", param_hint="--json")

    import joblib
    from threadpoolctl import threadpool_limits

    from eigenvox.library.language_model import load_language_model
    from eigenvox.library.speaker_model import load_speaker_model

    recordings, has_failed = _list_recordings(paths, DecodeOptions(channel, encoding, sample_rate))
    validate_output_path(
        output_path, "--out", Path(bundle) if bundle else None, *(recording.path for recording in recordings)
    )
    if not recordings:
        raise typer.Exit(1)
    model = load_language_model(bundle, progress_callback=create_progress_printer())
    router = model.create_router(candidates or None)
    speaker_model, excluded = None, {}
    if exclude or speaker_index is not None:
        speaker_model = load_speaker_model(progress_callback=create_progress_printer())
        excluded = read_excluded_voices(speaker_model, exclude, DecodeOptions(channel, encoding, sample_rate))

    def identify_recording(recording: Recording) -> LanguageResult | str:
        """Return the result, or an error message that names the file."""
        try:
            return model.identify_language(
                recording.path,
                router=router,
                **vars(recording.decode_options),
                start=recording.start,
                end=recording.end,
                speaker_model=speaker_model,
                exclude=excluded,
                speaker_index=speaker_index,
            )
        except AudioError as error:
            return str(error)
        except OSError as error:
            return f"{recording.path}: {error}"

    with ExitStack() as stack:
        write_record = None
        if output_path or output_format:
            writer = open_record_writer(output_path, "jsonl" if as_json else output_format, CSV_COLUMNS)
            write_record = stack.enter_context(writer)
        # Threads share one copy of the network, and decoding and inference release the GIL.
        worker_count = workers or joblib.cpu_count()
        stack.enter_context(threadpool_limits(1))
        executor = ThreadPoolExecutor(worker_count)
        stack.callback(executor.shutdown, cancel_futures=True)
        results = executor.map(identify_recording, recordings, buffersize=PENDING_RECORDINGS_PER_WORKER * worker_count)
        if output_path or not sys.stdout.isatty():  # otherwise the printed results show the progress
            results = _track_progress(results, len(recordings), stack)

        for recording, result in zip(recordings, results, strict=True):
            if isinstance(result, str):
                has_failed = True
                print(f"Error: {result}", file=sys.stderr)  # unlike typer.echo, this appears above the progress bar
                if write_record:
                    write_record({"file": recording.name, "error": result})
            elif write_record:
                best = result.languages[0].model_dump() if result.language else {}
                write_record({"file": recording.name} | best | result.model_dump())
            elif as_json:
                typer.echo(json.dumps({"file": recording.name} | result.model_dump()))
            else:
                typer.echo(f"{typer.format_filename(recording.name)}: {_format_result(result)}")
    if has_failed:
        raise typer.Exit(1)


def _list_recordings(paths: Sequence[Path], decode_options: DecodeOptions) -> tuple[list[Recording], bool]:
    """Expand each directory in `paths`. Return the recordings, and whether any directory could not be listed."""
    from eigenvox.trainer.data.manifest import read_manifest
    from eigenvox.trainer.data.recording import Recording

    recordings, has_failed = [], False
    for path in paths:
        if not path.is_dir():
            recordings.append(Recording(path, str(path), decode_options=decode_options))
            continue
        try:
            for recording in read_manifest(path, None, decode_options):
                file = path / recording.name  # not a file if the name is a Kaldi utterance id
                recordings.append(replace(recording, name=str(file)) if file.is_file() else recording)
        except (DataError, OSError) as error:
            typer.echo(f"Error: {error}", err=True)
            has_failed = True
    return recordings, has_failed


def _track_progress[T](items: Iterable[T], total: int, stack: ExitStack) -> Iterator[T]:
    """Show a progress bar on stderr, if that is a terminal, until `stack` closes."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    progress = Progress(*columns, console=console, redirect_stdout=False, disable=not console.is_terminal)
    if not progress.disable:
        stack.enter_context(progress)
    return iter(progress.track(items, total, description="Identifying"))


def _format_result(result: LanguageResult) -> str:
    top_candidates = result.languages[:MAX_PRINTED_CANDIDATES]
    is_subsampled = result.speech_seconds - result.heard_seconds >= 1
    details = [
        ", ".join(f"{candidate.language} {candidate.probability:.2f}" for candidate in top_candidates),
        (f"heard {result.heard_seconds:.0f} s of " if is_subsampled else "")
        + f"{result.speech_seconds:.1f} s of speech",
        "in more than one language" if result.mixed else "",
    ]
    return f"{result.language or result.reason} ({'; '.join(filter(None, details))})"
