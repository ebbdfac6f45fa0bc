"""Figures for a paper. They are drawn without pyplot, so they need no display and change no global setting."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from detmap import layout
from detmap.analysis.confusion import Confusion
from detmap.analysis.diagnosis import ErrorTypes
from detmap.analysis.reliability import Calibration
from detmap.arrays import Floats
from detmap.errors import counted
from detmap.ranking.sweep import Sweep, ratio
from detmap.report import curves
from detmap.report.contents import Contents
from detmap.report.curves import Line
from detmap.report.files import make_folder, replacing
from detmap.report.fonts import Fonts, fonts_for

# Okabe and Ito's colours, which colour-blind readers can tell apart. The second round of them is dashed.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9")
INK, GREY = "#1a1a1a", "#8a97a3"
MOST_NAMED_CURVES = 2 * len(COLOURS)
MOST_DRAWN_CLASSES = 120
MOST_IN_MATRIX = 25
LONGEST_NAME = 28
POINTS = 400
SQUARE = (5.0, 3.8)

_STYLE = {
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


def draw_plots(contents: Contents, folder: str | os.PathLike[str], suffix: str) -> tuple[list[Path], list[str]]:
    """Save every figure that the contents allow. Returns the files, and notices."""
    fonts = fonts_for(_shortened(row["name"]) for row in contents.per_class)
    for path in fonts.paths[1:]:
        font_manager.fontManager.addfont(path)  # matplotlib's own list may be older than the font
    families = [font_manager.get_font(path).family_name for path in fonts.paths]
    files = []
    with matplotlib.style.context(["default", {**_STYLE, "font.family": families}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Matplotlib currently does not support")  # said of some scripts' ligatures
        for name, figure in _Plotter(contents, fonts).figures():
            files.append(make_folder(folder) / f"{name}.{suffix}")
            with replacing(files[-1]) as draft:
                figure.savefig(draft, format=suffix)
    return files, fonts.notices()


class _Plotter:
    def __init__(self, contents: Contents, fonts: Fonts) -> None:
        self._contents, self._fonts = contents, fonts
        self._at = f", {contents.conditions}" if contents.conditions else ""
        pairs = zip(contents.per_class, contents.sweeps, strict=False)
        self._sweeps = [(self._label(row["name"]), sweep) for row, sweep in pairs if sweep.positives]

    def figures(self) -> Iterator[tuple[str, Figure]]:
        contents = self._contents
        if contents.overall is not None and self._sweeps:
            yield "precision-recall", self._precision_recall(contents.overall)
            yield "roc", self._roc(contents.overall)
            yield "f1-threshold", self._f1(contents.overall)
        if any(row[contents.ranked_by] is not None for row in contents.per_class):
            yield "per-class", self._per_class()
        if contents.confusion:
            yield "confusion-matrix", self._confusion(contents.confusion)
        if contents.errors and contents.errors.ap is not None:
            yield "error-types", _error_types(contents.errors)
        if contents.calibration and contents.calibration.ece is not None:
            yield "calibration", _calibration(contents.calibration)

    def _label(self, name: str) -> str:
        return self._fonts.legible(_shortened(name))

    def _precision_recall(self, overall: Sweep) -> Figure:
        def line(sweep: Sweep) -> Line:
            x, y = curves.precision_recall(sweep, self._contents.images is not None, POINTS)
            return Line(x.repeat(2)[:-1], y.repeat(2)[1:])

        axes = _axes(f"Precision against recall{self._at}", "Recall", "Precision")
        axes.set_xlim(0, 1.005)
        return self._draw_curves(axes, overall, line, np.linspace(0, 1, 201), beyond=0)

    def _roc(self, overall: Sweep) -> Figure:
        images = self._contents.images
        if images is None:
            axes = _axes("ROC", "False positive rate", "True positive rate")
            axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle=":")
            axes.set_xlim(-0.005, 1)
            grid = np.linspace(0, 1, 201)
        else:
            axes = _axes(f"Free-response ROC{self._at}", "False positives per image", "Recall")
            grid = np.geomspace(0.5 / images, max(len(overall.wrong), 2) / images, 201)
            axes.set(xscale="log", xlim=grid[[0, -1]])
            axes.xaxis.set_major_formatter("{x:g}")
            axes.tick_params(axis="x", which="minor", labelbottom=False)

        def line(sweep: Sweep) -> Line:
            x, y = curves.roc(sweep, images, 10 * POINTS)
            return Line(x, y) if images is None else Line(np.maximum([*x, grid[-1]], grid[0]), np.append(y, y[-1]))

        return self._draw_curves(axes, overall, line, grid)

    def _f1(self, overall: Sweep) -> Figure:
        best = overall.best_f1()
        grid = curves.threshold_grid(overall, POINTS, [best.threshold] if best else [])
        axes = _axes(f"F1 against the threshold{self._at}", "Score threshold", "F1")
        axes.set_xlim(grid[0], grid[-1])
        marks = []
        if best and best.f1 is not None:
            label = f"best: {best.f1:.3f} at {best.threshold:.3g}"
            marks = axes.plot(
                best.threshold, best.f1, "o", color=INK, mfc="white", zorder=5, label=label, clip_on=False
            )
        return self._draw_curves(axes, overall, lambda sweep: Line(grid, sweep.at_each(grid).f1), grid, marks=marks)

    def _draw_curves(
        self,
        axes: Axes,
        overall: Sweep,
        line_of: Callable[[Sweep], Line],
        grid: Floats,
        beyond: float | None = None,
        marks: Sequence[Any] = (),
    ) -> Figure:
        """A few classes by name, more in grey, and very many as bands. `beyond` is the height past a line's end."""
        lines = [line_of(sweep) for _, sweep in self._sweeps]
        drawn: list[Any] = []
        if len(lines) <= MOST_NAMED_CURVES:
            for at, line in enumerate(lines):
                colour, dashes = COLOURS[at % len(COLOURS)], "--" if at >= len(COLOURS) else "-"
                drawn += axes.plot(*line, dashes, color=colour, linewidth=1.3, label=self._sweeps[at][0])
        elif len(lines) <= MOST_DRAWN_CLASSES:
            segments = [np.column_stack(line) for line in lines]
            label = f"each of {len(lines)} classes"
            drawn.append(axes.add_collection(LineCollection(segments, colors=GREY, lw=0.5, alpha=0.6, label=label)))
        else:
            drawn += _bands(axes, grid, np.array([np.interp(grid, *line, right=beyond) for line in lines]))
        if len(self._contents.sweeps) > 1:
            drawn[:0] = axes.plot(*line_of(overall), color=INK, linewidth=2, label="all classes, pooled")
        drawn += marks
        # Labels are set afterwards, since matplotlib would leave out a name that starts with an underscore.
        legend = axes.legend(drawn, ["-"] * len(drawn), loc="upper left", bbox_to_anchor=(1.01, 1))
        for text, each in zip(legend.get_texts(), drawn, strict=True):
            text.set_text(each.get_label())
        return _figure_of(axes)

    def _per_class(self) -> Figure:
        key = self._contents.ranked_by
        rows = sorted((row for row in self._contents.per_class if row[key] is not None), key=lambda row: -row[key])
        names, values = [self._label(row["name"]) for row in rows], [row[key] for row in rows]
        mean, measure = float(np.mean(values)), key.replace("_", " ")
        if len(rows) <= MOST_DRAWN_CLASSES:
            columns = min(-(-len(rows) // 30), 3)
            length = -(-len(rows) // columns)
            figure = Figure((5 if columns == 1 else 3.3 * columns, 0.9 + 0.19 * length), layout="constrained")
            for at, axes in enumerate(figure.subplots(1, columns, squeeze=False)[0]):
                part = slice(at * length, (at + 1) * length)
                _bars(axes, names[part], values[part], length, measure)
        else:
            figure = Figure((7.5, 6), layout="constrained")
            panels = figure.subplot_mosaic("AA;BC", height_ratios=(2, 3))
            panels["A"].stairs(values, fill=True, color=COLOURS[0])
            panels["A"].set(xlim=(0, len(rows)), ylim=(0, 1), xlabel="Classes, best first", ylabel=measure)
            for panel, title, part in (("B", "The best", slice(15)), ("C", "The worst", slice(-15, None))):
                _bars(panels[panel], names[part], values[part], 15, measure)
                panels[panel].set_title(title)
        figure.suptitle(f"{measure} per class: mean {mean:.3f} over {counted(len(rows), 'class')}", fontsize=10)
        return figure

    def _confusion(self, confusion: Confusion) -> Figure:
        labels, matrix = confusion.most_confused(MOST_IN_MATRIX)
        names, side = list(map(self._label, labels)), 2.4 + 0.26 * len(labels)
        part = f"\nThe {MOST_IN_MATRIX} most confused classes" if labels != confusion.labels else ""
        axes = Figure((side, side)).subplots()
        shares = np.nan_to_num(ratio(matrix, matrix.sum(axis=1, keepdims=True)))
        picture = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for row, column in np.argwhere(matrix).tolist():
            count, colour = matrix[row, column], "white" if shares[row, column] > 0.55 else INK
            text = str(count) if count < 10_000 or len(labels) < 6 else f"{count / 1000:.0f}k"
            axes.text(column, row, text, ha="center", va="center", color=colour, size=9 if len(labels) < 9 else 6)
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(names)), names)
        axes.set(xlabel="Predicted", ylabel="Truth")
        axes.set_title(confusion.title + part)
        axes.spines[:].set(visible=True, color=GREY)
        figure = _figure_of(axes)
        figure.colorbar(picture, cax=axes.inset_axes((1.03, 0, 0.12 / side, 1)), label="Share of the row")
        return figure


def _error_types(errors: ErrorTypes) -> Figure:
    axes = Figure((5, 2.4)).subplots()
    costs = [cost or 0 for cost in errors.cost.values()]
    bars = axes.barh([kind.capitalize() for kind in errors.cost], costs, color=COLOURS[0], height=0.65)
    labels = [f"{cost:.3f}  (n = {count:,})" for cost, count in zip(costs, errors.count.values(), strict=True)]
    axes.bar_label(bars, labels, padding=4, size=8)
    axes.set(xlim=(0, 1.45 * max(*costs, 0.01)), xlabel="AP gained by fixing this kind alone")
    axes.set_title(errors.title)
    axes.invert_yaxis()
    return _figure_of(axes)


def _calibration(calibration: Calibration) -> Figure:
    figure = Figure((4.2, 5))
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(4, 1), gridspec_kw={"hspace": 0.08})
    filled = [row for row in calibration.bins if row["count"]]
    score, right, low, count = ([row[key] for row in filled] for key in ("mean_score", "share_right", "low", "count"))
    top.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle=":", label="perfectly calibrated")
    top.plot(score, right, "o-", color=COLOURS[0], clip_on=False, label=f"expected error {calibration.ece:.3f}")
    top.set(xlim=(0, 1), ylim=(0, 1), ylabel="Share that is right")
    top.set_title(calibration.title)
    top.grid()
    top.legend(loc="best")
    bottom.bar(low, count, 1 / len(calibration.bins), align="edge", color=GREY, edgecolor="white", log=True)
    bottom.set(xlabel="Score", ylabel="Count", ylim=(0.7, max(2 * max(count), 10)))
    bottom.yaxis.set_major_formatter("{x:,.0f}")
    bottom.minorticks_off()
    return figure


def _axes(title: str, x: str, y: str) -> Axes:
    axes = Figure(SQUARE).subplots()
    axes.set(xlabel=x, ylabel=y, ylim=(0, 1.01))
    axes.set_title(title)
    axes.grid()
    return axes


def _figure_of(axes: Axes) -> Figure:
    assert isinstance(axes.figure, Figure)
    return axes.figure


def _bands(axes: Axes, grid: Floats, heights: Floats) -> list[Any]:
    lowest, low, median, high, highest = np.percentile(np.nan_to_num(heights), [10, 25, 50, 75, 90], axis=0)
    look: dict[str, Any] = {"color": COLOURS[0], "linewidth": 0}
    return [
        *axes.plot(grid, median, color=COLOURS[0], linewidth=1.3, label=f"median of {len(heights):,} classes"),
        axes.fill_between(grid, low, high, alpha=0.3, label="middle 50%", **look),
        axes.fill_between(grid, lowest, highest, alpha=0.12, label="middle 80%", **look),
    ]


def _bars(axes: Axes, names: Sequence[str], values: Sequence[float], places: int, measure: str) -> None:
    axes.bar_label(axes.barh(range(len(values)), values, color=COLOURS[0], height=0.7), fmt="%.3f", padding=3, size=7)
    axes.set_yticks(range(len(names)), names, size=8)
    axes.set(xlim=(0, 1.15), ylim=(places - 0.4, -0.6), xlabel=measure, xticks=np.linspace(0, 1, 5))
    axes.tick_params(axis="y", length=0)
    axes.spines["bottom"].set_bounds(0, 1)


def _shortened(name: str) -> str:
    return layout.shortened(name, LONGEST_NAME)
