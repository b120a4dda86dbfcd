"""A self-contained HTML report of one or more bundles evaluated on the same data."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import jinja2
import numpy as np

from eigenvox import __version__
from eigenvox.engine.bundle import ModelCard
from eigenvox.engine.speaker.decision import Costs
from eigenvox.trainer.evaluation import charts
from eigenvox.trainer.evaluation.language_scores import LanguageTestScores
from eigenvox.trainer.evaluation.results import (
    BOOTSTRAP_COUNT,
    METRIC_TITLES,
    ScoredEvaluation,
    format_duration,
    format_metric,
)
from eigenvox.trainer.evaluation.speaker_scores import SpeakerScores

COLORS = ("#2458d3", "#d9730d", "#0f8f7e", "#b23a8c", "#6b4fd8", "#7a6a1e")


def render_report(systems: Sequence[ScoredEvaluation[Any]], cards: Sequence[ModelCard]) -> str:
    """Return the HTML page. `cards` holds the model card of each of `systems`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.globals.update(
        metric_titles=METRIC_TITLES, format_duration=format_duration, format_metric=format_metric, zip=zip, Costs=Costs
    )
    environment.filters["compute_operating_points"] = SpeakerScores.compute_operating_points
    first_evaluation = systems[0].evaluation
    colors = [color for color, _ in zip(cycle(COLORS), systems)]
    by_duration = list(zip(*(system.scores for system in systems), strict=True))
    plot_charts = _plot_speaker_charts if first_evaluation.task == "speaker" else _plot_language_charts
    return environment.get_template(f"{first_evaluation.task}.html").render(
        first=first_evaluation,
        systems=[
            {"evaluation": system.evaluation, "scores": system.scores, "color": color, "card": card}
            for system, color, card in zip(systems, colors, cards, strict=True)
        ],
        charts=plot_charts(colors, by_duration),
        version=__version__,
        bootstrap_count=BOOTSTRAP_COUNT,
    )


def _plot_speaker_charts(colors: Sequence[str], by_duration: Sequence[Sequence[SpeakerScores]]) -> dict[str, Any]:
    threshold = Costs().threshold
    panels = [
        [(color, scores.targets, scores.impostors) for color, scores in zip(colors, systems, strict=True)]
        for systems in by_duration
    ]
    low = min(float(np.percentile(impostors, 0.5)) for curves in panels for _, _, impostors in curves)
    high = max(float(np.percentile(targets, 99.5)) for curves in panels for _, targets, _ in curves)
    llr_range = min(low, 0) - 1, max(high, threshold) + 1
    return {
        "det": [charts.plot_det(curves, threshold) for curves in panels],
        "calibration": [charts.plot_calibration(curves) for curves in panels],
        "distributions": [
            [charts.plot_distributions(curve, threshold, llr_range) for curve in curves]
            for curves in zip(*panels, strict=True)
        ],
    }


def _plot_language_charts(colors: Sequence[str], by_duration: Sequence[Sequence[LanguageTestScores]]) -> dict[str, Any]:
    panels = [list(zip(colors, systems, strict=True)) for systems in by_duration]
    return {
        "det": [
            charts.plot_det([(color, *scores.compute_detection_llrs()) for color, scores in panel], 0)
            for panel in panels
        ],
        "calibration": [
            charts.plot_reliability(
                [(color, scores.probabilities.max(axis=1), scores.is_correct) for color, scores in panel]
            )
            for panel in panels
        ],
    }
