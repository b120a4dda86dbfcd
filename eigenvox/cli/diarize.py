"""`eigenvox diarize`."""

import json
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from eigenvox.app.download_progress import create_progress_printer
from eigenvox.cli import options
from eigenvox.cli.excluded_voices import read_excluded_voices
from eigenvox.cli.output_path import validate_output_path
from eigenvox.engine.audio.decode_options import DecodeOptions
from eigenvox.engine.errors import AudioError


def diarize_recordings(
    paths: Annotated[list[Path], typer.Argument(help="Recordings. The RTTM id of each is its file's stem.")],
    bundle: options.ScoringBundle = None,
    exclude: options.ExcludePaths = None,
    channel: options.Channel = None,
    encoding: options.Encoding = None,
    sample_rate: options.SampleRate = None,
    start: options.Start = 0,
    end: options.End = None,
    as_json: Annotated[bool, typer.Option("--json", help="Write a line of JSON for each file, not RTTM.")] = False,
    output_path: options.OutputPath = None,
) -> None:
    """Write who speaks when as RTTM, without a server. The exit status is 1 if any recording cannot be read.

    A voice in --exclude is listed under its name, and any other as speaker_INDEX.
    """
    from eigenvox.library.speaker_model import load_speaker_model

    validate_output_path(output_path, "--out", Path(bundle) if bundle else None, *paths, *exclude or ())
    model = load_speaker_model(bundle, progress_callback=create_progress_printer())
    decode_options = DecodeOptions(channel, encoding, sample_rate)
    excluded = read_excluded_voices(model, exclude, decode_options)
    has_failed = False
    with output_path.open("w", encoding="utf-8") if output_path else nullcontext(sys.stdout) as output:
        for path in paths:
            try:
                result = model.diarize(path, **vars(decode_options), start=start, end=end, exclude=excluded)
            except AudioError as error:
                typer.echo(f"Error: {error}", err=True)
                has_failed = True
                continue
            record = {"file": str(path)} | result.model_dump()
            output.write(json.dumps(record) + "\n" if as_json else result.to_rttm(typer.format_filename(path.stem)))
    if has_failed:
        raise typer.Exit(1)
