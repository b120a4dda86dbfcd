"""Evaluations and adaptations as tables in a terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from eigenvox.engine.speaker.decision import Costs
from eigenvox.trainer.evaluation.adaptation import Adaptation, Comparison, OperatingPoint
from eigenvox.trainer.evaluation.results import METRIC_TITLES, Evaluation, Metrics, format_duration, format_metric


def print_evaluation(console: Console, evaluation: Evaluation) -> None:
    first = evaluation.results[0]
    counts = ", ".join(f"{count:,} {name}" for name, count in first.counts.items())
    console.print(Text.assemble((evaluation.bundle, "bold"), f" on {evaluation.data}: {counts}"), soft_wrap=True)
    console.print(Text(evaluation.overlap_message, "" if evaluation.held_out else "bold red"), soft_wrap=True)
    if evaluation.session_warning:
        console.print(Text(evaluation.session_warning, "yellow"), soft_wrap=True)
    names = [name for name in first.figures if name != "dcf"]  # so that the table fits 80 columns
    rows = (
        [
            format_duration(result.seconds),
            *(format_metric(name, result.figures[name], result.upper_bounds) for name in names),
        ]
        for result in evaluation.results
    )
    console.print(_build_table(["Test", *(METRIC_TITLES[name] for name in names)], rows))
    if first.confusion:
        console.print(
            f"{format_duration(first.seconds)}: rows are the true language, and columns the predicted language."
        )
        confusion_rows = (
            [language, *(str(count or ".") for count in row.values())] for language, row in first.confusion.items()
        )
        matrix = _build_table(["", *first.confusion], confusion_rows)
        matrix.padding = (0, 0)
        console.print(matrix, crop=False, width=max(console.width, 8 * len(first.confusion)))


def print_adaptation(console: Console, adaptation: Adaptation) -> None:
    outcome = "Tried adapting the bundle" if adaptation.is_rejected else f"Adapted the {adaptation.adapted}"
    console.print(f"{outcome} to {adaptation.data}.")
    if not adaptation.comparisons:
        console.print("Error rates were not measured, because the calls have no labels.")
        return
    comparisons, is_speaker = adaptation.comparisons, adaptation.task == "speaker"
    first = comparisons[0]
    counts = "".join(f", {count:,} {name}" for name, count in first.counts.items())
    console.print(f"Before -> after, cross-validated by speaker{counts}:")
    lengths = [format_duration(comparison.speech_seconds) if is_speaker else "Mixed" for comparison in comparisons]
    names = [name for name in first.before if name != "min_dcf"]
    rows = [
        [length, *_format_changes(comparison, names)] for length, comparison in zip(lengths, comparisons, strict=True)
    ]
    console.print(_build_table(["Speech", *(METRIC_TITLES[name] for name in names)], rows))

    console.print("Error rates at each operating point:")
    names = list(first.operating_points[0].before)
    rows = [
        [
            "" if index else length,
            _format_setting(point.setting, is_speaker),
            *_format_changes(point, names, point.upper_bounds),
        ]
        for length, comparison in zip(lengths, adaptation.comparisons, strict=True)
        for index, point in enumerate(comparison.operating_points)
    ]
    setting = "cost_false_accept (LLR)" if is_speaker else "min_probability"
    console.print(_build_table(["Speech", setting, *(METRIC_TITLES[name] for name in names)], rows))
    if adaptation.seen_speakers:
        warning = f"NOT held out: the bundle was trained or calibrated on {adaptation.seen_speakers} of these speakers."
        console.print(warning, style="bold red")


def _format_setting(value: float, is_cost: bool) -> str:
    return f"{value:g} ({Costs(cost_false_accept=value).threshold:.1f})" if is_cost else f"{value:g}"


def _format_changes(
    change: Comparison | OperatingPoint, names: Sequence[str], bounds: Metrics | None = None
) -> list[str]:
    texts = (
        (format_metric(name, change.before[name], bounds), format_metric(name, change.after[name], bounds))
        for name in names
    )
    return [f"{before} -> {after:>5}" for before, after in texts]


def _build_table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    """Cells are plain text, never markup. A long title breaks after its first word."""
    wrapped_titles = (title.replace(" ", "\n", 1) if len(title) > 9 else title for title in titles)
    columns = (Column(Text(title), justify="right") for title in wrapped_titles)
    table = Table(*columns, box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0))
    for row in rows:
        table.add_row(*map(Text, row))
    return table
