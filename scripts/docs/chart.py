"""Draw the README's chart from the first table of results in docs/benchmarks.md."""

import re
import textwrap
from itertools import takewhile
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[2] / "docs"
BLUE, GRAY = "#0072b2", "#59636e"


def first_table_with(column: str) -> list[dict[str, str]]:
    """Return the rows of the first table on the page that has this column."""
    lines = (DOCS / "benchmarks.md").read_text(encoding="utf-8").splitlines()
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    start = next(index for index, row in enumerate(rows) if column in row)
    return [dict(zip(rows[start], row, strict=True)) for row in takewhile(bool, rows[start + 2 :])]


def main() -> None:
    results = first_table_with("speed")
    sizes = {row["scene"]: f"{row['detections']} detections" for row in first_table_with("scene")}
    # The README's reader does not know the scenes by name, so give their sizes.
    labels = [re.sub(r"`(.+?)`", lambda name: sizes.get(name[0], name[1]), row["work"]) for row in results]
    speeds = [float(row["speed"].removesuffix("x")) for row in results]
    notes = [f"{row['detmap']}, {row['speed']} as fast as {row['fastest peer']}" for row in results]

    figure = Figure(figsize=(10, 0.9 + 0.34 * len(results)), layout="constrained")
    figure.suptitle("detmap's time, and its speed against the fastest other evaluator", fontweight="bold")
    axes = figure.subplots()
    bars = axes.barh([textwrap.fill(label, 42) for label in labels], speeds, height=0.68, color=BLUE)
    axes.bar_label(bars, notes, padding=5, color=GRAY, fontsize=9)
    axes.axvline(1, color="white", linewidth=1.2)
    axes.set_xticks([1], ["equal speed"], color=GRAY)
    axes.set(xlim=(0, 1.6 * max(speeds)), ylim=(len(results) - 0.5, -0.5))
    axes.tick_params(left=False)
    axes.spines[:].set_visible(False)
    figure.savefig(DOCS / "images" / "benchmark.png", dpi=150)


if __name__ == "__main__":
    main()
