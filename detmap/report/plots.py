"""Plots for a paper. They are drawn without pyplot, so they need no display and change no global setting."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from detmap._utils import display
from detmap._utils.arrays import Floats
from detmap.analysis.calibrate import Calibration
from detmap.analysis.error_analysis import ErrorTypes
from detmap.data.options import PathLike
from detmap.detection.confusion import Confusion
from detmap.errors import Notice, counted
from detmap.io.output import make_folder, replacing
from detmap.ranking.sweep import Sweep, ratio
from detmap.report import curves
from detmap.report.contents import Contents, Row
from detmap.report.curves import Polyline
from detmap.report.fonts import fonts_for

# Okabe and Ito's colors, which color-blind readers can tell apart. When they repeat, the curves are dashed.
COLORS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9")
INK, GRAY = "#1a1a1a", "#8a97a3"
MOST_NAMED_CURVES = 2 * len(COLORS)
MOST_DRAWN_CLASSES = 120
MOST_IN_MATRIX = 25
LONGEST_NAME = 28
POINTS = 400

STYLE = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ec",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "savefig.dpi": 200,
    "savefig.bbox": "tight",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # a name with two dollar signs is not a formula
}


def save_figures(
    draw: Callable[[Callable[[str], str]], Iterator[tuple[str, Figure]]],
    names: Sequence[str],
    folder: PathLike,
    suffix: str,
) -> tuple[list[Path], list[Notice]]:
    """Save the figures of `draw`. It is given a function that turns any of `names` into text that can be drawn."""
    fonts = fonts_for(display.shortened(name, LONGEST_NAME) for name in names)
    for path in fonts.paths[1:]:
        font_manager.fontManager.addfont(path)  # matplotlib's own list may be older than the font
    families = [font_manager.get_font(path).family_name for path in fonts.paths]
    files = []
    with matplotlib.style.context(["default", {**STYLE, "font.family": families}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Matplotlib currently does not support")  # said of some scripts' ligatures
        for name, figure in draw(lambda name: fonts.legible(display.shortened(name, LONGEST_NAME))):
            files.append(make_folder(folder) / f"{name}.{suffix}")
            with replacing(files[-1]) as draft:
                figure.savefig(draft, format=suffix)
    return files, fonts.notices()


def result_figures(contents: Contents, label: Callable[[str], str]) -> Iterator[tuple[str, Figure]]:
    """Yield every plot that the contents allow, with its name."""
    yield from _CurvePlots(contents, label).figures()
    if any(row[contents.ranked_by] is not None for row in contents.per_class):
        yield "per-class", _per_class(contents, label)
    if contents.confusion:
        yield "confusion-matrix", _confusion_matrix(contents.confusion, label)
    if contents.errors and contents.errors.ap is not None:
        yield "error-types", _error_types(contents.errors)
    if contents.calibration and contents.calibration.ece is not None:
        yield "calibration", _reliability(contents.calibration)


class _CurvePlots:
    """The plots that have one curve per class. `label` turns a class name into text that can be drawn."""

    def __init__(self, contents: Contents, label: Callable[[str], str]) -> None:
        self._contents, self._label = contents, label
        self._at = f", {contents.conditions}" if contents.conditions else ""
        pairs = zip(contents.per_class, contents.sweeps, strict=False)
        self._classes = [(row, sweep) for row, sweep in pairs if sweep.positives]

    def figures(self) -> Iterator[tuple[str, Figure]]:
        if self._contents.overall is None or not self._classes:
            return
        yield "precision-recall", self._precision_recall()
        if self._contents.images or all(len(sweep.fp_scores) for _, sweep in self._classes):
            yield "roc", self._roc()
        yield "f1-threshold", self._f1(self._contents.overall)

    def _precision_recall(self) -> Figure:
        lines = []
        for _, sweep in self._classes:
            x, y = curves.precision_recall(sweep, self._contents.images is not None, POINTS)
            lines.append(Polyline(x.repeat(2)[:-1], y.repeat(2)[1:]))
        axes = new_axes(f"Precision against recall{self._at}", "Recall", "Precision")
        axes.set_xlim(0, 1.005)
        grid = np.linspace(1e-9, 1 - 1e-9, POINTS)  # a line has two heights at either end
        return with_legend(axes, self._draw_classes(axes, lines, grid, self._contents.pr_area))

    def _roc(self) -> Figure:
        images = self._contents.images
        lines = [curves.roc(sweep, images, 10 * POINTS) for _, sweep in self._classes]
        if images is None:
            axes = new_axes(f"ROC{self._at}", "False positive rate", "True positive rate")
            axes.plot([0, 1], [0, 1], color=GRAY, linewidth=0.8, linestyle=":")
            axes.set_xlim(-0.005, 1)
            grid = np.linspace(0, 1, POINTS)
        else:
            axes = new_axes(f"Free-response ROC{self._at}", "False positives of the class per image", "Recall")
            grid = np.geomspace(min(0.5 / images, 0.01), max(1, *(1.5 * line.x[-1] for line in lines)), POINTS)
            lines = [Polyline(np.maximum([*x, grid[-1]], grid[0]), np.append(y, y[-1])) for x, y in lines]
            axes.set(xscale="log", xlim=grid[[0, -1]])
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if grid[-1] < 300 * grid[0] else (1,)))
            axes.tick_params(axis="x", which="minor", labelbottom=False)
        drawn = self._draw_classes(axes, lines, grid, self._contents.roc_area)
        if folds := [np.column_stack(curve[1:]) for curve in self._contents.fold_rocs]:
            drawn.append(axes.add_collection(LineCollection(folds, colors=GRAY, lw=0.6, zorder=1, label="each fold")))
        return with_legend(axes, drawn)

    def _f1(self, overall: Sweep) -> Figure:
        """Plot F1 against the threshold. The bold line pools the classes, since one threshold serves all."""
        best = overall.best_f1()
        grid = curves.threshold_grid(overall, POINTS, [best.threshold] if best else [])
        axes = new_axes(f"F1 against the threshold{self._at}", "Score threshold", "F1")
        axes.set_xlim(grid[0], grid[-1])
        drawn = self._draw_each(
            axes, [Polyline(grid, sweep.at_each(grid).f1) for _, sweep in self._classes], grid, None
        )
        if len(self._contents.sweeps) > 1:
            drawn[:0] = axes.plot(grid, overall.at_each(grid).f1, color=INK, linewidth=2, label="all classes, pooled")
        if best and best.f1 is not None:
            label = f"best: {best.f1:.3f} at {display.exact(overall.roundest(best.threshold))}"
            drawn += axes.plot(best.threshold, best.f1, "o", color=INK, mfc="white", label=label, clip_on=False)
        return with_legend(axes, drawn)

    def _draw_classes(self, axes: Axes, lines: Sequence[Polyline], grid: Floats, area: str | None) -> list[Artist]:
        drawn = self._draw_each(axes, lines, grid, area)
        if len(lines) > 1:
            label = "mean of the classes" + self._area(area, [row for row, _ in self._classes])
            drawn[:0] = axes.plot(grid, _heights(lines, grid).mean(axis=0), color=INK, linewidth=2, label=label)
        return drawn

    def _draw_each(self, axes: Axes, lines: Sequence[Polyline], grid: Floats, area: str | None) -> list[Artist]:
        """Draw a few classes by name, more in gray, and very many as percentile bands."""
        if len(lines) > MOST_DRAWN_CLASSES:
            return _bands(axes, grid, _heights(lines, grid))
        if len(lines) > MOST_NAMED_CURVES:
            segments, label = [np.column_stack(line) for line in lines], f"each of {len(lines)} classes"
            return [axes.add_collection(LineCollection(segments, colors=GRAY, lw=0.5, alpha=0.6, label=label))]
        drawn: list[Artist] = []
        for at, (line, (row, _)) in enumerate(zip(lines, self._classes, strict=True)):
            color, dashes = COLORS[at % len(COLORS)], "--" if at >= len(COLORS) else "-"
            label = self._label(row["name"]) + self._area(area, [row])
            drawn += axes.plot(*line, dashes, color=color, linewidth=1.3, label=label)
        return drawn

    @staticmethod
    def _area(key: str | None, rows: Sequence[Row]) -> str:
        return "" if key is None else f" ({key.removeprefix('ROC ')} {np.mean([row[key] for row in rows]):.3f})"


def new_axes(title: str, x: str, y: str) -> Axes:
    """Start a figure whose heights run from 0 to 1."""
    axes = Figure((5.0, 3.8)).subplots()
    axes.set(xlabel=x, ylabel=y, ylim=(0, 1.01))
    axes.set_title(title)
    axes.grid()
    return axes


def with_legend(axes: Axes, drawn: Sequence[Artist]) -> Figure:
    """Add the legend. Its labels are set afterwards, since matplotlib drops those that start with an underscore."""
    labels = [str(each.get_label()) for each in drawn]
    legend = axes.legend(drawn, ["-"] * len(drawn), loc="upper left", bbox_to_anchor=(1.01, 1))
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
    assert isinstance(axes.figure, Figure)
    return axes.figure


def _heights(lines: Sequence[Polyline], grid: Floats) -> Floats:
    """Interpolate the lines on a grid, in shape (lines, grid points)."""
    return np.array([np.interp(grid, *line) for line in lines])


def _bands(axes: Axes, grid: Floats, heights: Floats) -> list[Artist]:
    lowest, low, median, high, highest = np.percentile(np.nan_to_num(heights), [10, 25, 50, 75, 90], axis=0)
    look: dict[str, Any] = {"color": COLORS[0], "linewidth": 0}
    return [
        *axes.plot(grid, median, color=COLORS[0], linewidth=1.3, label=f"median of {len(heights):,} classes"),
        axes.fill_between(grid, low, high, alpha=0.3, label="middle 50%", **look),
        axes.fill_between(grid, lowest, highest, alpha=0.12, label="middle 80%", **look),
    ]


def _per_class(contents: Contents, label: Callable[[str], str]) -> Figure:
    metric = contents.ranked_by
    rows = sorted((row for row in contents.per_class if row[metric] is not None), key=lambda row: -row[metric])
    names, values = [label(row["name"]) for row in rows], [row[metric] for row in rows]
    mean = float(np.mean(values))
    if len(rows) <= MOST_DRAWN_CLASSES:
        columns = min(-(-len(rows) // 30), 3)
        length = -(-len(rows) // columns)
        figure = Figure((5 if columns == 1 else 3.3 * columns, 0.9 + 0.19 * length), layout="constrained")
        for at, axes in enumerate(figure.subplots(1, columns, squeeze=False)[0]):
            part = slice(at * length, (at + 1) * length)
            _bars(axes, names[part], values[part], length, metric)
    else:
        figure = Figure((7.5, 6), layout="constrained")
        panels = figure.subplot_mosaic("AA;BC", height_ratios=(2, 3))
        panels["A"].stairs(values, fill=True, color=COLORS[0])
        panels["A"].set(xlim=(0, len(rows)), ylim=(0, 1), xlabel="Classes, best first", ylabel=metric)
        for panel, title, part in (("B", "The best", slice(15)), ("C", "The worst", slice(-15, None))):
            _bars(panels[panel], names[part], values[part], 15, metric)
            panels[panel].set_title(title)
    conditions = f" at {contents.ranked_at}" if contents.ranked_at else ""
    figure.suptitle(f"{metric} per class{conditions}: mean {mean:.3f} over {counted(len(rows), 'class')}", fontsize=10)
    return figure


def _confusion_matrix(confusion: Confusion, label: Callable[[str], str]) -> Figure:
    labels, matrix = confusion.most_confused(MOST_IN_MATRIX)
    names = list(map(label, labels))
    side = 2.6 + 0.26 * len(labels)  # in inches
    part = f"\nThe {MOST_IN_MATRIX} most confused classes" if labels != confusion.labels else ""
    figure = Figure((side, side))
    axes = figure.subplots()
    fractions = np.nan_to_num(ratio(matrix, matrix.sum(axis=1, keepdims=True)))
    heatmap = axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    size = 10 if len(labels) < 7 else 8 if matrix.max() < 1_000 else 6.5
    for row, column in np.argwhere(matrix).tolist():
        count, color = matrix[row, column], "white" if fractions[row, column] > 0.55 else INK
        text = str(count) if count < 10_000 or len(labels) < 7 else f"{count / 1000:.0f}k"
        axes.text(column, row, text, ha="center", va="center", color=color, size=size)
    has_room = len(names) * max(map(len, names)) < 10 * side
    slant: dict[str, Any] = {} if has_room else {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(names)), names, **slant)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Predicted", ylabel="Ground truth")
    axes.set_title(confusion.title + part, pad=10)
    axes.spines[:].set(visible=True, color=GRAY)
    figure.colorbar(heatmap, cax=axes.inset_axes((1.03, 0, 0.12 / side, 1)), label="Fraction of the row")
    return figure


def _error_types(errors: ErrorTypes) -> Figure:
    figure = Figure((5, 2.4))
    axes = figure.subplots()
    costs = [cost or 0 for cost in errors.cost.values()]
    bars = axes.barh([kind.capitalize() for kind in errors.cost], costs, color=COLORS[0], height=0.65)
    labels = [
        f"{cost:.3f}  (n = {count:,})" for cost, count in zip(costs, errors.count_at_threshold.values(), strict=True)
    ]
    axes.bar_label(bars, labels, padding=4, size=8)
    axes.set(xlim=(0, 1.45 * max(*costs, 0.01)), xlabel="AP gained by fixing this type alone")
    axes.set_title(f"{errors.title}\nn is the count at {errors.counted_at}")
    axes.invert_yaxis()
    return figure


def _reliability(calibration: Calibration) -> Figure:
    figure = Figure((4.2, 5))
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(4, 1), gridspec_kw={"hspace": 0.08})
    filled = [row for row in calibration.bins if row["count"]]
    keys = "mean_score", "share_right", "low", "count"
    score, precision, low, count = ([row[key] for row in filled] for key in keys)
    top.plot([0, 1], [0, 1], color=GRAY, linewidth=0.8, linestyle=":", label="perfectly calibrated")
    top.plot(score, precision, "o-", color=COLORS[0], clip_on=False, label=f"ECE {calibration.ece:.3f}")
    top.set(xlim=(0, 1), ylim=(0, 1), ylabel="Precision")
    top.set_title(calibration.title)
    top.grid()
    top.legend(loc="best")
    bottom.bar(low, count, 1 / len(calibration.bins), align="edge", color=GRAY, edgecolor="white", log=True)
    bottom.set(xlabel="Score", ylabel="Count", ylim=(0.7, max(2 * max(count), 10)))
    bottom.yaxis.set_major_formatter("{x:,.0f}")
    bottom.minorticks_off()
    return figure


def _bars(axes: Axes, names: Sequence[str], values: Sequence[float], slots: int, metric: str) -> None:
    axes.bar_label(axes.barh(range(len(values)), values, color=COLORS[0], height=0.7), fmt="%.3f", padding=3, size=7)
    axes.set_yticks(range(len(names)), names, size=8)
    axes.set(xlim=(0, 1.15), ylim=(slots - 0.4, -0.6), xlabel=metric, xticks=np.linspace(0, 1, 5))
    axes.tick_params(axis="y", length=0)
    axes.spines["bottom"].set_bounds(0, 1)
