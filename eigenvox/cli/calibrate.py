"""`eigenvox calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from eigenvox.app.download_progress import create_progress_printer
from eigenvox.cli import options
from eigenvox.cli.excluded_voices import read_excluded_voices
from eigenvox.cli.output_path import validate_output_path
from eigenvox.engine.audio.decode_options import DecodeOptions


def calibrate(
    bundle: Annotated[str, typer.Argument(help="A bundle file, or a starter's name.")],
    data: Annotated[Path, typer.Argument(help="In-domain calls: a CSV, a directory tree, or a Kaldi data directory.")],
    out: Annotated[Path, typer.Option(help="Where to write the adapted bundle.")],
    ignore_labels: Annotated[
        bool, typer.Option("--unlabelled", help="Ignore labels, such as directory names.")
    ] = False,
    as_json: options.Json = False,
    workers: options.Workers = None,
    channel: options.Channel = None,
    encoding: options.Encoding = None,
    sample_rate: options.SampleRate = None,
    exclude: options.ExcludePaths = None,
) -> None:
    """Adapt a bundle to in-domain calls. Stored voiceprints stay valid."""
    validate_output_path(out, "--out", data, Path(bundle))

    from rich.console import Console

    from eigenvox.engine.bundle import Bundle
    from eigenvox.engine.runtime.weights import fetch_bundle_weights
    from eigenvox.engine.speaker.system import SpeakerSystem
    from eigenvox.library.speaker_model import SpeakerModel, load_speaker_model
    from eigenvox.trainer.adaptation.adapt import adapt_bundle
    from eigenvox.trainer.evaluation.terminal import print_adaptation

    original = Bundle.load(bundle)
    fetch_bundle_weights(original, create_progress_printer())
    decode_options = DecodeOptions(channel, encoding, sample_rate)
    diarizer = None
    if exclude:
        is_speaker_bundle = original.header.task == "speaker"
        model = SpeakerModel(SpeakerSystem.load(original)) if is_speaker_bundle else load_speaker_model()
        diarizer = model.create_diarizer(read_excluded_voices(model, exclude, decode_options))
    adapted, adaptation = adapt_bundle(original, data, decode_options, ignore_labels, workers, diarizer)
    adapted.save(out)
    if as_json:
        typer.echo(adaptation.model_dump_json(indent=1))
    else:
        print_adaptation(Console(highlight=False), adaptation)
    if adaptation.is_rejected:
        message = (
            f"Adaptation did not lower Cllr, so it was discarded. Keep using {bundle}; {out} is an unchanged copy."
        )
    else:
        message = f"Wrote {out}. Use it with: eigenvox serve --{adapted.header.task}-bundle {out}"
    typer.echo(message, err=True)
