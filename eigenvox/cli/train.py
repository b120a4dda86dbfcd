"""`eigenvox train`."""

from pathlib import Path
from typing import Annotated

import typer

from eigenvox.app.download_progress import create_progress_printer
from eigenvox.cli import options
from eigenvox.cli.output_path import validate_output_path
from eigenvox.engine.audio.decode_options import DecodeOptions


def train(
    data: Annotated[Path, typer.Argument(help="A CSV, a label/[session/]file tree, or a Kaldi data directory.")],
    recipe: Annotated[str, typer.Option(help="A shipped recipe's name, or a TOML file.")],
    out: Annotated[Path, typer.Option(help="The bundle to write.")],
    calibration: Annotated[
        list[Path] | None, typer.Option(help="Other speakers, for calibration; repeatable. Default: held out of DATA.")
    ] = None,
    reuse: Annotated[
        str | None, typer.Option(help="A bundle whose trained parts are kept if the recipe matches.")
    ] = None,
    cache_dir: Annotated[
        Path | None, typer.Option(help="Caches completed steps. Default: in the user's cache directory.")
    ] = None,
    workers: options.Workers = None,
    scheduler: Annotated[
        str | None, typer.Option(help="A Dask scheduler whose workers see DATA and the cache at the same paths.")
    ] = None,
    channel: options.Channel = None,
    encoding: options.Encoding = None,
    sample_rate: options.SampleRate = None,
) -> None:
    """Build a bundle from labeled recordings."""
    from eigenvox.engine.bundle import Bundle
    from eigenvox.engine.runtime.cache import get_cache_directory
    from eigenvox.engine.runtime.weights import fetch_bundle_weights
    from eigenvox.trainer import train as trainer
    from eigenvox.trainer.data.manifest import read_manifest
    from eigenvox.trainer.workspace import open_workspace

    out.parent.mkdir(parents=True, exist_ok=True)
    validate_output_path(out, "--out", data, *(calibration or ()), Path(recipe), Path(reuse) if reuse else None)
    parsed_recipe = trainer.read_recipe(recipe)
    decode_options = DecodeOptions(channel, encoding, sample_rate)
    recordings = read_manifest(data, parsed_recipe.task, decode_options)
    calibration_recordings = [
        recording for path in calibration or () for recording in read_manifest(path, parsed_recipe.task, decode_options)
    ]
    reused_bundle = Bundle.load(reuse) if reuse else None
    if reused_bundle:
        fetch_bundle_weights(reused_bundle, create_progress_printer())
    cache_dir = cache_dir or get_cache_directory() / "training"
    with open_workspace(cache_dir, workers, scheduler) as workspace:
        bundle = trainer.train(parsed_recipe, recordings, calibration_recordings or None, workspace, reused_bundle)
    bundle.save(out)
    typer.echo(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB), trained on {bundle.header.card.trained_on}.")
    typer.echo(f"{cache_dir} holds copies of the audio, for the next run. Delete it when you are done.")
