"""Options that several commands share.

They are plain assignments, because Typer cannot read a `type` statement.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from eigenvox.engine.audio import decode_options

if TYPE_CHECKING:
    from eigenvox.engine.speaker.decision import Costs

Channel = Annotated[int | None, typer.Option("--channel", min=0, help="The index of the audio channel, from 0.")]
Encoding = Annotated[
    decode_options.Encoding | None, typer.Option("--encoding", help="The encoding of headerless audio.")
]
SampleRate = Annotated[
    int | None, typer.Option("--sample-rate", min=1, help="The sample rate of headerless audio, in Hz.")
]
Condition = Annotated[
    Literal["telephone", "microphone"] | None,
    typer.Option("--condition", help="The channel condition. Default: inferred from the bandwidth."),
]
ExcludePaths = Annotated[
    list[Path] | None,
    typer.Option(
        "--exclude",
        help="Leave out the voice of this recording, such as an agent or a prompt; repeatable. "
        "A directory or a CSV gives several speakers.",
    ),
]
SpeakerIndex = Annotated[
    int | None, typer.Option("--speaker-index", min=0, help="Use only this voice, numbered as by `diarize`.")
]
Start = Annotated[float, typer.Option("--start", min=0, help="Use the audio from this second.")]
End = Annotated[float | None, typer.Option("--end", min=0, help="Use the audio up to this second.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Workers = Annotated[int | None, typer.Option("--workers", min=1, help="Parallel workers. Default: one per core.")]

Prior = Annotated[float, typer.Option("--prior", help="The prior probability that it is the same speaker.")]
CostMiss = Annotated[float, typer.Option("--cost-miss", help="The cost of rejecting the true speaker.")]
CostFalseAccept = Annotated[float, typer.Option("--cost-false-accept", help="The cost of accepting an impostor.")]
ScoringBundle = Annotated[
    str | None,
    typer.Option(
        "--bundle", "--speaker-bundle", help="A file or a starter's name. Default: the best available starter."
    ),
]

OutputPath = Annotated[Path | None, typer.Option("--out", help="Write the results to this file, not to stdout.")]
OutputFormat = Annotated[
    Literal["csv", "jsonl"] | None,
    typer.Option("--format", help="CSV or JSON Lines. Default with --out: from its extension, or else CSV."),
]

DataDir = Annotated[
    Path | None,
    typer.Option("--data-dir", help="The directory of the SQLite store and the first key. Default: per user."),
]
DatabaseUrl = Annotated[
    str | None, typer.Option("--database-url", help="postgresql://USER:PASSWORD@HOST/NAME, instead of SQLite.")
]
SpeakerBundle = Annotated[
    str | None,
    typer.Option(
        "--speaker-bundle", help="A file, a starter's name or a saved fingerprint. Default: the store's active bundle."
    ),
]


def parse_costs(prior: float, cost_miss: float, cost_false_accept: float) -> Costs:
    """Return the operating point of the three options, or raise a usage error."""
    from eigenvox.library.errors import InvalidArgumentError
    from eigenvox.library.speaker_model import create_costs

    try:
        return create_costs(prior, cost_miss, cost_false_accept)
    except InvalidArgumentError as error:
        raise typer.BadParameter(str(error)) from error
