"""Average curves into the figures that a protocol's summary asks for."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from detmap import parallel
from detmap.arrays import Indices
from detmap.detection.accumulate import Curves, Detail, Ranking
from detmap.protocol import Protocol, SummaryRow


class Summary(NamedTuple):
    metrics: dict[str, float | None]
    reasons: dict[str, str]  # why a metric is None


def summarize(
    ranking: Ranking, rows: Mapping[str, SummaryRow] | None = None, image_weights: Indices | None = None
) -> Summary:
    """The figures of `rows`, by default the protocol's. `image_weights` is as in `Ranking.curves`."""
    protocol = ranking.matches.protocol
    rows = protocol.summary_rows() if rows is None else rows
    reasons = {name: reason for name, row in rows.items() if (reason := _unanswerable(row, ranking))}
    by_view: dict[tuple[int, int], list[str]] = {}
    for name, row in rows.items():
        if name not in reasons:
            by_view.setdefault((protocol.area_index(row.area), row.cap or protocol.cap), []).append(name)

    def figures(view: tuple[int, int]) -> dict[str, float | None]:
        detail: Detail = "precision" if any(rows[name].measure == "precision" for name in by_view[view]) else "recall"
        curves = ranking.curves(*view, detail, image_weights)
        return {name: mean_of(curves, rows[name], protocol) for name in by_view[view]}

    metrics: dict[str, float | None] = dict.fromkeys(rows)
    for some_figures in parallel.map_parallel(figures, list(by_view)):
        metrics |= some_figures
    for name, row in rows.items():
        if metrics[name] is None:
            reasons.setdefault(name, f"the ground truth has no {row.area + ' ' if row.area else ''}object that counts")
    return Summary(metrics, reasons)


def mean_of(curves: Curves, row: SummaryRow, protocol: Protocol) -> float | None:
    """One `np.mean` over thresholds, recall points and classes, laid out as the reference's, for its last bit."""
    values = curves.precision if row.measure == "precision" else curves.recall
    if row.iou is not None:
        values = values[protocol.iou_thresholds.index(row.iou)]
    return float(np.mean(values.ravel())) if values.size else None


def _unanswerable(row: SummaryRow, ranking: Ranking) -> str | None:
    protocol = ranking.matches.protocol
    if row.iou is not None and row.iou not in protocol.iou_thresholds:
        return f"IoU {row.iou:g} is not among the thresholds"
    if protocol.area_index(row.area) and not ranking.matches.has_sizes:
        return "sizes in pixels are unknown; pass --images or --image-sizes"
    return None
