"""`eigenvox score`."""

from pathlib import Path
from typing import Annotated

import typer

from eigenvox.app.download_progress import create_progress_printer
from eigenvox.cli import options
from eigenvox.cli.output_path import validate_output_path
from eigenvox.cli.record_writer import open_record_writer
from eigenvox.engine.audio.decode_options import DecodeOptions

CSV_COLUMNS = ("enrollment", "test", "decision", "llr", "threshold", "probability", "speech_seconds", "reason", "error")


def score_trial_list(
    trial_path: Annotated[
        Path, typer.Argument(metavar="TRIALS", help="One `ENROLLMENT TEST` per line, or a CSV with those columns.")
    ],
    data: Annotated[
        Path | None,
        typer.Argument(help="A CSV, a directory or a Kaldi data directory. Default: paths relative to TRIALS."),
    ] = None,
    enrollment_data: Annotated[
        Path | None, typer.Option("--enrollments", help="The enrollment data, if not in DATA.")
    ] = None,
    bundle: options.ScoringBundle = None,
    output_path: options.OutputPath = None,
    output_format: options.OutputFormat = None,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format jsonl.")] = False,
    prior: options.Prior = 0.5,
    cost_miss: options.CostMiss = 1,
    cost_false_accept: options.CostFalseAccept = 99,
    workers: options.Workers = None,
    channel: options.Channel = None,
    encoding: options.Encoding = None,
    sample_rate: options.SampleRate = None,
) -> None:
    """Score each trial of an unlabeled list, without a server. The exit status is 1 if any recording cannot be read."""
    if as_json and output_format == "csv":
        raise typer.BadParameter("it cannot be combined with --format csv.", param_hint="--json")

    from eigenvox.library.speaker_model import resolve_speaker_system
    from eigenvox.trainer.evaluation.batch_verification import verify_trials
    from eigenvox.trainer.evaluation.trial_pairs import read_trial_pairs, resolve_trial_pairs

    costs = options.parse_costs(prior, cost_miss, cost_false_accept)
    pairs = read_trial_pairs(trial_path)
    decode_options = DecodeOptions(channel, encoding, sample_rate)
    recordings, trials = resolve_trial_pairs(pairs, trial_path, data, enrollment_data, decode_options)
    input_paths = [trial_path, data, enrollment_data, Path(bundle) if bundle else None]
    validate_output_path(output_path, "--out", *input_paths, *(recording.path for recording in recordings))
    system = resolve_speaker_system(bundle, create_progress_printer())

    results, errors = verify_trials(system, recordings, trials, costs, workers)
    for error in errors:
        typer.echo(f"Error: {error}", err=True)
    with open_record_writer(output_path, "jsonl" if as_json else output_format, CSV_COLUMNS) as write_record:
        for (enrollment, test), result in zip(pairs, results, strict=True):
            fields = {"error": result} if isinstance(result, str) else result.model_dump()
            write_record({"enrollment": enrollment, "test": test} | fields)
    if errors:
        raise typer.Exit(1)
