"""Whether a score of 0.8 is right eight times in ten."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from detmap import layout
from detmap.analysis.thresholds import given_threshold, sweeps
from detmap.arrays import Flags, Floats
from detmap.detection.operating import at_overlap
from detmap.detection.result import Result
from detmap.errors import InputError, quote

BINS, MOST_BINS = 10, 1_000


@dataclass(frozen=True)
class Calibration:
    """The reliability curve. `bins` have `low`, `high`, `count`, `mean_score` and `share_right` (None if empty).

    `ece` is the expected calibration error: the gap between those two, averaged over all that was scored.
    """

    title: str
    ece: float | None
    bins: list[dict[str, Any]]
    iou: float | None = None
    threshold: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return {"iou": self.iou, "threshold": self.threshold, "ece": self.ece, "bins": [dict(row) for row in self.bins]}

    def __str__(self) -> str:
        return f"{self.title}: expected error {layout.cell(self.ece)}\n{layout.table(layout.records(self.bins), ())}"


def calibration(
    result: Result, threshold: float | None = None, *, bins: int = BINS, iou: float | None = None
) -> Calibration:
    """Of all detections that are right or wrong, or of those that score `threshold` or more. Classes are pooled."""
    judged, score, threshold = sweeps(result, iou), result.matches.score, given_threshold(result, threshold)
    check_probabilities(score)
    is_kept = (judged.is_hit | judged.is_false) & (score >= (threshold or 0))
    kept = "" if threshold is None else f" of scores from {threshold:g} up"
    title = f"Calibration{kept} at {at_overlap(result.protocol, judged.iou)}"
    return Calibration(title, *reliability(score[is_kept], judged.is_hit[is_kept], bins), judged.iou, threshold)


def check_probabilities(score: Floats) -> None:
    if score.size and not 0 <= score.min() <= score.max() <= 1:
        raise InputError(
            f"calibration needs scores from 0 to 1, but these run from {score.min():g} to {score.max():g}."
        )


def reliability(score: Floats, is_right: Flags, bins: int = BINS) -> tuple[float | None, list[dict[str, Any]]]:
    """The expected error and the bins: of equal width, each with its upper end, and the first with 0 too."""
    if not (isinstance(bins, Integral) and 1 <= bins <= MOST_BINS):
        raise InputError(f"bins is {quote(bins)}: give a whole number from 1 to {MOST_BINS:,}.")
    edges = np.arange(bins + 1) / bins
    place = np.searchsorted(edges[1:-1], score)
    count, scored, right = (np.bincount(place, weights, bins).tolist() for weights in (None, score, is_right))
    rows = [
        {
            "low": float(edges[at]),
            "high": float(edges[at + 1]),
            "count": count[at],
            "mean_score": scored[at] / count[at] if count[at] else None,
            "share_right": right[at] / count[at] if count[at] else None,
        }
        for at in range(bins)
    ]
    return (float(np.abs(np.subtract(scored, right)).sum() / len(score)) if len(score) else None), rows
