"""The precision-recall curves of several detectors, drawn over each other."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from detmap.analysis.comparison_result import Comparison
from detmap.analysis.thresholds import sweeps
from detmap.detection.operating import describe_iou
from detmap.errors import InputError, counted
from detmap.ranking.sweep import Sweep
from detmap.report import curves
from detmap.report.plots import COLORS, POINTS, new_axes, with_legend

MOST_PANELS, PANELS_ACROSS = 12, 4
_DASHES = ("-", "--", ":", "-.")  # so that a curve does not hide an equal one
_RECALL = np.linspace(0, 1, POINTS + 1)


def comparison_figures(
    comparison: Comparison, iou: float | None, label: Callable[[str], str]
) -> Iterator[tuple[str, Figure]]:
    """Yield the mean curve of each model, and the curves of the classes that changed most."""
    if not (results := comparison.results):
        raise InputError("the plots of a comparison are for detectors.", "Plot each classifier's own result.")
    swept = [sweeps(result, iou) for result in results]
    # Classes without objects can differ from model to model. The others are the same, and in the same order.
    by_model = [[sweep for sweep in each.per_class if sweep.positives] for each in swept]
    titles = [
        row["name"] for row, sweep in zip(results[0].per_class, swept[0].per_class, strict=True) if sweep.positives
    ]
    if not titles:
        return
    title = f"Precision against recall at {describe_iou(results[0].protocol, swept[0].iou)}"
    models = [label(model["name"]) for model in comparison.models]
    axes = new_axes(title + (f", mean of {len(titles):,} classes" if len(titles) > 1 else ""), "Recall", "Precision")
    _draw(axes, by_model, models)
    yield "precision-recall", with_legend(axes, axes.get_lines())

    change = dict.fromkeys(titles, 0.0)
    for row in (row for pair in comparison.pairs for row in pair.per_class):
        change[row["name"]] = max(change.get(row["name"], 0), abs(row["difference"] or 0))
    shown = sorted(range(len(titles)), key=lambda at: -change[titles[at]])[:MOST_PANELS]
    if len(shown) > 1:
        panels = [(label(titles[at]), [[own[at]] for own in by_model]) for at in shown]
        part = f": the {counted(len(shown), 'class')} that changed most" if len(shown) < len(titles) else ""
        yield "precision-recall-per-class", _per_class(title + part, panels, models)


def _per_class(title: str, panels: Sequence[tuple[str, list[list[Sweep]]]], models: Sequence[str]) -> Figure:
    across = min(len(panels), PANELS_ACROSS)
    down = -(-len(panels) // across)
    figure = Figure((2.3 * across, 2 * down + 0.5), layout="constrained")
    for at, (name, by_model) in enumerate(panels):
        axes = figure.add_subplot(down, across, at + 1, ylim=(0, 1.02))
        axes.set_title(name)
        axes.grid()
        _draw(axes, by_model, models)
    figure.suptitle(title, fontsize=10)
    figure.supxlabel("Recall", fontsize=9)
    figure.supylabel("Precision", fontsize=9)
    last_of_top_row = figure.axes[across - 1]
    with_legend(last_of_top_row, last_of_top_row.get_lines())
    for legend in filter(None, [last_of_top_row.get_legend()]):
        figure.set_figwidth(figure.get_figwidth() + legend.get_window_extent().width / figure.dpi)
    return figure


def _draw(axes: Axes, by_model: Sequence[Sequence[Sweep]], models: Sequence[str]) -> None:
    """Draw for each model the mean of the envelopes of some classes."""
    axes.set_xlim(0, 1.005)
    for at, (classes, name) in enumerate(zip(by_model, models, strict=True)):
        total = np.zeros_like(_RECALL)
        for sweep in classes:
            recall, precision = curves.precision_recall(sweep, is_envelope=True, most=POINTS)
            total += np.append(precision, 0)[np.searchsorted(recall, _RECALL)]
        dashes, color = _DASHES[at % len(_DASHES)], COLORS[at % len(COLORS)]
        axes.plot(_RECALL, total / len(classes), dashes, color=color, linewidth=1.4, label=name)
