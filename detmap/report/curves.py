"""Curves to draw, thinned to as many points as an eye can tell apart."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detmap._utils.arrays import Floats
from detmap.ranking.sweep import Sweep, ratio


class Polyline(NamedTuple):
    """The points of one curve."""

    x: Floats  # rising
    y: Floats


def precision_recall(sweep: Sweep, is_envelope: bool, most: int) -> Polyline:
    """Return steps in which each precision holds from the previous recall. A detector's AP uses the envelope."""
    recall, precision = sweep.steps.recall, sweep.steps.precision
    if not len(recall):
        return Polyline(np.zeros(1), np.zeros(1))
    if is_envelope:
        precision = np.maximum.accumulate(precision[::-1])[::-1]
    recall, precision = thinned(recall, most), thinned(precision, most)
    end = ([recall[-1]], [0.0]) if recall[-1] < 1 else ([], [])
    return Polyline(np.concatenate([[0], recall, end[0]]), np.concatenate([precision[:1], precision, end[1]]))


def roc(sweep: Sweep, images: int | None, most: int) -> Polyline:
    """Return recall against the false positive rate, or against false positives per image if `images` is given."""
    scores = np.union1d(thinned(sweep.tp_scores, most // 2), thinned(sweep.fp_scores, most // 2))
    points = sweep.at_each(np.append(scores, np.inf)[::-1])
    return Polyline(ratio(points.fp, np.array(images or len(sweep.fp_scores))), points.recall)


def threshold_grid(overall: Sweep, steps: int, including: Sequence[float] = ()) -> Floats:
    """Choose about `steps` round thresholds that span the scores, or 0 to 1 if these look like probabilities."""
    ends = [float(scores[end]) for scores in (overall.tp_scores, overall.fp_scores) if len(scores) for end in (0, -1)]
    low, high = min(ends, default=0), max(ends, default=1)
    if 0 <= low <= high <= 1 and (high - low >= 0.1 or low == high):
        return np.union1d(np.arange(steps + 1) / steps, including)
    exact = max(high / steps - low / steps, abs(high) * 1e-9, 1e-300)
    power = math.floor(math.log10(exact))
    unit = next(unit for unit in (1, 2, 5, 10) if unit * 10.0**power >= exact)
    first, last = math.floor(low / (unit * 10.0**power)), math.ceil(high / (unit * 10.0**power))
    grid = np.array([float(f"{count * unit}e{power}") for count in range(first, last + 1)])  # without rounding noise
    return np.union1d(grid[np.isfinite(grid)], including)


def thinned(values: Floats, most: int) -> Floats:
    """Keep up to `most` evenly spaced entries, including the first and the last."""
    return values if len(values) <= most else values[np.linspace(0, len(values) - 1, most).round().astype(np.intp)]
