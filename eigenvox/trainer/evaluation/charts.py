"""SVG charts for the HTML report. They contain no user-supplied text: the templates add legends and titles."""

import io
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Concatenate

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from eigenvox.engine.arrays import Floats, Mask
from eigenvox.engine.backend.metrics import RocConvexHull, compute_det_points, compute_error_rates

type Curve = tuple[str, Floats, Floats]  # a color, target LLRs and impostor LLRs

TEXT_COLOR, LABEL_COLOR, GRID_COLOR = "#1c2430", "#667085", "#e7eaef"
IMPOSTOR_COLOR = "#98a2b3"
DET_TICKS = np.array([0.01, 0.1, 1, 5, 20, 50, 80])
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "eigenvox",
    "font.size": 9,
    "axes.edgecolor": IMPOSTOR_COLOR,
    "axes.labelcolor": LABEL_COLOR,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": GRID_COLOR,
    "lines.linewidth": 1.8,
    "xtick.color": LABEL_COLOR,
    "ytick.color": LABEL_COLOR,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
}


def _render_as_svg[**Arguments](draw: Callable[Concatenate[Axes, Arguments], None]) -> Callable[Arguments, str]:
    """Turn a function that draws on `Axes` into one that returns an `<svg>` element."""

    @wraps(draw)
    def render(*args: Arguments.args, **kwargs: Arguments.kwargs) -> str:
        svg = io.StringIO()
        with matplotlib.rc_context(STYLE):
            figure = Figure(figsize=(3.7, 3.4))
            draw(figure.add_axes((0.14, 0.13, 0.83, 0.84)), *args, **kwargs)
            figure.savefig(svg, format="svg", transparent=True, metadata=dict.fromkeys(("Date", "Creator", "Type")))
        return svg.getvalue()[svg.getvalue().index("<svg") :]

    return render


@_render_as_svg
def plot_det(axes: Axes, curves: Sequence[Curve], threshold: float) -> None:
    """Plot DET curves, with a ring at the EER, a dot at the LLR `threshold` and a diamond at its minimum DCF."""
    limits = _compute_probit(np.array([0.00005, 0.92]))
    axes.plot(limits, limits, color=IMPOSTOR_COLOR, linewidth=0.7, linestyle=":")
    for color, targets, impostors in curves:
        misses, false_accepts = compute_det_points(targets, impostors)
        axes.plot(_compute_probit(false_accepts), _compute_probit(misses), color=color)
        hull = RocConvexHull.from_scores(targets, impostors)
        vertices = np.array(hull.get_vertices())
        markers = [
            ("o", "white", np.full(2, hull.eer)),
            ("D", "white", vertices[:, np.argmin(vertices[0] + np.exp(threshold) * vertices[1])]),
            ("o", color, np.array(compute_error_rates(targets, impostors, threshold))),
        ]
        for marker, face_color, rates in markers:
            miss, false_accept = _compute_probit(rates).clip(*limits)
            axes.plot(false_accept, miss, marker, color=color, mfc=face_color, mew=1.4, ms=5.5, clip_on=False, zorder=3)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(_compute_probit(DET_TICKS / 100), [f"{tick:g}" for tick in DET_TICKS])
    axes.set(xlim=limits, ylim=limits, xlabel="False accepts, %", ylabel="Misses, %")


@_render_as_svg
def plot_distributions(axes: Axes, curve: Curve, threshold: float, llr_range: tuple[float, float]) -> None:
    """Plot histograms of target and impostor LLRs over `llr_range`, with a line at `threshold`."""
    color, targets, impostors = curve
    for fill_color, llrs in ((IMPOSTOR_COLOR, impostors), (color, targets)):
        counts, edges = np.histogram(llrs, int(np.clip(np.sqrt(len(llrs)), 20, 60)), llr_range)
        density = counts / (len(llrs) * np.diff(edges))
        axes.stairs(density, edges, fill=True, color=fill_color, alpha=0.35, linewidth=0)
        axes.stairs(density, edges, color=fill_color, linewidth=1.2)
    axes.axvline(threshold, color=TEXT_COLOR, linewidth=1, linestyle="--")
    axes.set(xlim=llr_range, xlabel="LLR", ylabel="Density", yticks=[])


@_render_as_svg
def plot_calibration(axes: Axes, curves: Sequence[Curve]) -> None:
    """Plot, for each LLR bin, the log ratio of the target fraction to the impostor fraction in that bin."""
    edges = np.arange(-10.5, 11, 1.5)
    axes.plot([-10, 10], [-10, 10], color=IMPOSTOR_COLOR, linewidth=0.9, linestyle=":")
    for color, targets, impostors in curves:
        target_counts, impostor_counts = (np.histogram(llrs, edges)[0] for llrs in (targets, impostors))
        has_enough_trials = (target_counts >= 3) & (impostor_counts >= 3)
        observed_llrs = np.log(
            target_counts[has_enough_trials] / len(targets) * len(impostors) / impostor_counts[has_enough_trials]
        )
        bin_centers = (edges[:-1] + edges[1:])[has_enough_trials] / 2
        axes.plot(bin_centers, observed_llrs, "o-", color=color, ms=4)
    ticks = range(-10, 11, 5)
    axes.set(xlim=(-10, 10), ylim=(-10, 10), xticks=ticks, yticks=ticks, xlabel="Predicted LLR", ylabel="Observed LLR")


@_render_as_svg
def plot_reliability(axes: Axes, curves: Sequence[tuple[str, Floats, Mask]]) -> None:
    """Plot a reliability diagram. Each curve is a color, the top probabilities [tests] and a correctness mask."""
    axes.plot([0, 100], [0, 100], color=IMPOSTOR_COLOR, linewidth=0.9, linestyle=":")
    edges = [0, 0.3, 0.5, 0.7, 0.9, 0.99, 1.01]
    for color, confidences, is_correct in curves:
        test_counts, confidence_sums, correct_counts = (
            np.histogram(confidences, edges, weights=weights)[0] for weights in (None, confidences, 1.0 * is_correct)
        )
        points = 100 * np.array([confidence_sums, correct_counts])[:, test_counts >= 5] / test_counts[test_counts >= 5]
        axes.plot(*points, "o-", color=color, ms=4, clip_on=False)
    axes.set(xlim=(0, 100), ylim=(0, 100), xlabel="Predicted probability, %", ylabel="Accuracy, %")


def _compute_probit(rates: Floats) -> Floats:
    deviates: Floats = ndtri(rates.clip(1e-9, 1 - 1e-9))
    return deviates
