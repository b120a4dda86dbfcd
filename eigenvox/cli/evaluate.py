"""`eigenvox evaluate`."""

import json
import math
from pathlib import Path
from typing import Annotated

import typer

from eigenvox.app.download_progress import create_progress_printer
from eigenvox.cli import options
from eigenvox.cli.output_path import validate_output_path
from eigenvox.engine.audio.decode_options import DecodeOptions


def evaluate(
    bundles: Annotated[
        list[str], typer.Argument(metavar="BUNDLE...", help="Bundle files or starter names to compare.")
    ],
    data: Annotated[
        Path, typer.Argument(help="A CSV, a directory of label/[session/]file, or a Kaldi data directory.")
    ],
    trials: Annotated[Path | None, typer.Option(help="A Kaldi or VoxCeleb trial list.")] = None,
    enrollments: Annotated[
        Path | None, typer.Option("--enrolments", help="The trial list's enrollment data, if not in DATA.")
    ] = None,
    seconds: Annotated[
        str | None, typer.Option(help="Test durations, such as 30,10,3. Default: whole,10,3, or whole with --trials.")
    ] = None,
    report: Annotated[Path | None, typer.Option(help="Write an HTML page with charts and intervals.")] = None,
    scores: Annotated[Path | None, typer.Option(help="Write score files into this directory.")] = None,
    record: Annotated[Path | None, typer.Option(help="Write the bundle here, with these metrics on its card.")] = None,
    title: Annotated[str | None, typer.Option(help="The name of DATA in the results. Default: its name.")] = None,
    as_json: options.Json = False,
    workers: options.Workers = None,
    channel: options.Channel = None,
    encoding: options.Encoding = None,
    sample_rate: options.SampleRate = None,
) -> None:
    """Measure the error and the calibration of bundles on labeled recordings."""
    durations = _parse_durations(seconds or ("whole" if trials else "whole,10,3"))
    if record and len(bundles) > 1:
        raise typer.BadParameter("it takes one bundle at a time.", param_hint="--record")
    validate_output_path(report, "--report", data, trials, enrollments, record, *map(Path, bundles))
    validate_output_path(record, "--record", data, trials, enrollments)
    if scores:
        scores.mkdir(parents=True, exist_ok=True)

    from rich.console import Console

    from eigenvox.engine.bundle import Bundle
    from eigenvox.engine.runtime.weights import fetch_bundle_weights
    from eigenvox.trainer.evaluation import evaluate as evaluation
    from eigenvox.trainer.evaluation.score_files import write_score_files
    from eigenvox.trainer.evaluation.terminal import print_evaluation

    loaded_bundles = [Bundle.load(name) for name in bundles]
    decode_options = DecodeOptions(channel, encoding, sample_rate)
    recordings, trial_list = evaluation.read_evaluation_data(loaded_bundles, data, trials, enrollments, decode_options)
    for bundle in loaded_bundles:
        fetch_bundle_weights(bundle, create_progress_printer())
    title = title or data.resolve().name.removesuffix(".csv")
    systems = [
        evaluation.evaluate_bundle(bundle, title, recordings, trial_list, durations, workers)
        for bundle in loaded_bundles
    ]

    for name, error in systems[0].evaluation.skipped.items():
        typer.echo(f"Skipped {name}: {error}", err=True)
    names = [bundle.header.name for bundle in loaded_bundles]
    for system, argument in zip(systems, bundles, strict=True):
        if names.count(system.evaluation.bundle) > 1:  # such as a bundle and its calibrated copy
            system.evaluation.bundle = argument
        if scores:
            write_score_files(scores, system, recordings)
        if not as_json:
            print_evaluation(Console(highlight=False), system.evaluation)
    if as_json:
        typer.echo(json.dumps([system.evaluation.model_dump(mode="json") for system in systems], indent=1))
    if report:
        from eigenvox.trainer.evaluation.report import render_report

        report.write_text(render_report(systems, [bundle.header.card for bundle in loaded_bundles]), "utf-8")
    if record:
        systems[0].evaluation.add_to_model_card(loaded_bundles[0]).save(record)


def _parse_durations(text: str) -> list[float | None]:
    """Parse `--seconds` into distinct durations in seconds. None stands for `whole`."""
    tokens = text.lower().replace(",", " ").split()
    try:
        durations = [None if token == "whole" else float(token.removesuffix("s")) for token in tokens]
    except ValueError:
        durations = []
    if not durations or not all(seconds is None or 1 <= seconds < math.inf for seconds in durations):
        raise typer.BadParameter("give durations of 1 s or more, such as whole,10,3.", param_hint="--seconds")
    return list(dict.fromkeys(durations))
