"""`eigenvox compare`."""

from pathlib import Path
from typing import Annotated

import typer

from eigenvox.app.download_progress import create_progress_printer
from eigenvox.cli import options
from eigenvox.cli.excluded_voices import read_excluded_voices
from eigenvox.engine.audio.decode_options import DecodeOptions

DECISION_DESCRIPTIONS = {
    "accept": "the same speaker",
    "reject": "different speakers",
    "inconclusive": "not enough evidence either way",
}


def compare_recordings(
    a: Annotated[Path, typer.Argument(help="The enrollment recording.")],
    b: Annotated[Path, typer.Argument(help="The test recording.")],
    bundle: options.ScoringBundle = None,
    channel: options.Channel = None,
    channel_a: Annotated[int | None, typer.Option(min=0, help="Overrides --channel for A.")] = None,
    channel_b: Annotated[int | None, typer.Option(min=0, help="Overrides --channel for B.")] = None,
    encoding: options.Encoding = None,
    sample_rate: options.SampleRate = None,
    condition: options.Condition = None,
    exclude: options.ExcludePaths = None,
    speaker_index: Annotated[int | None, typer.Option(min=0, help="Use only this voice of A.")] = None,
    start: options.Start = 0,
    end: options.End = None,
    prior: options.Prior = 0.5,
    cost_miss: options.CostMiss = 1,
    cost_false_accept: options.CostFalseAccept = 99,
    as_json: options.Json = False,
) -> None:
    """Decide whether two recordings have the same speaker, without a server."""
    from eigenvox.library.speaker_model import load_speaker_model

    costs = options.parse_costs(prior, cost_miss, cost_false_accept)
    model = load_speaker_model(bundle, progress_callback=create_progress_printer())
    excluded = read_excluded_voices(model, exclude, DecodeOptions(channel, encoding, sample_rate))
    enrollment, test = (
        model.extract_voiceprint(
            path,
            channel=channel if channel_override is None else channel_override,
            encoding=encoding,
            sample_rate=sample_rate,
            condition=condition,
            start=start,
            end=end,
            exclude=excluded,
            speaker_index=index,
        )
        for path, channel_override, index in ((a, channel_a, speaker_index), (b, channel_b, None))
    )
    result = model.compare(enrollment, test, **vars(costs))

    if as_json:
        typer.echo(result.model_dump_json(indent=2))
        return
    if result.llr is None:
        typer.echo("inconclusive: not_enough_speech (each recording needs 1 s of it)")
    else:
        typer.echo(f"{result.decision}: {DECISION_DESCRIPTIONS[result.decision]}")
        typer.echo(f"LLR {result.llr:.2f}, threshold {result.threshold:.2f}, probability {result.probability:.4f}")
    typer.echo(f"{enrollment.speech_seconds:.1f} s and {test.speech_seconds:.1f} s of speech, scored by {model.name}")
