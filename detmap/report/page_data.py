"""The arrays that a page gets: the scores that let it count at any threshold, and the curves."""

import base64
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detmap._utils.arrays import Floats
from detmap.ranking.sweep import Sweep
from detmap.report import curves
from detmap.report.contents import Contents

ROUND_STEPS = 100
MOST_SCORES = 1_000_000  # with more, the page has the counts at some thresholds only
POINTS_IN_ALL = 100_000  # divided among the classes' curves


def packed(values: NDArray[Any]) -> dict[str, str]:
    """Encode an array in the narrowest of JavaScript's typed arrays that holds it exactly. data.js unpacks it."""
    narrower = (np.float32,) if values.dtype.kind == "f" else (np.int8, np.int16, np.int32)
    with np.errstate(over="ignore"):
        dtype = np.dtype(next((each for each in narrower if (values.astype(each) == values).all()), np.float64))
    content = values.astype(dtype.newbyteorder("<")).tobytes()
    return {"typed": f"{dtype.name.capitalize()}Array", "base64": base64.b64encode(content).decode()}


def scores_data(contents: Contents, overall: Sweep) -> tuple[dict[str, object], Floats | None]:
    """Gather the scores and the thinned curves of each class. The page pools the scores by itself.

    If there are too many scores, also return the only thresholds at which the page can count.
    """
    best, by_class, is_detector = overall.best_f1(), contents.class_thresholds, contents.images is not None
    marked = [float(at) for at in (contents.threshold, best and overall.roundest(best.threshold)) if at is not None]
    rounds, only = curves.threshold_grid(overall, ROUND_STEPS, marked), None
    if len(overall.tp_scores) + len(overall.fp_scores) > MOST_SCORES:
        most = min(MOST_SCORES // (4 * len(contents.sweeps)), 10_000) + 2
        only = np.union1d(rounds, curves.thinned(overall.tp_scores, most))
    classes = []
    for label, sweep in enumerate(contents.sweeps):
        own = only if only is None or by_class is None else np.union1d(only, by_class[label : label + 1])
        counts = {
            "positives": sweep.positives,
            "right": tally(sweep.tp_scores, own),
            "wrong": tally(sweep.fp_scores, own),
        }
        classes.append(curves_data(sweep, is_detector, len(contents.sweeps)) | counts)
    data: dict[str, object] = {
        "start": None if by_class is not None else (marked or rounds.tolist())[0],
        "byClass": None if by_class is None else packed(by_class),
        "rounds": rounds.tolist(),
        "only": None if only is None else packed(only),
        "overall": curves_data(overall, is_detector),
        "classes": classes,
    }
    return data, only


def curves_data(sweep: Sweep, is_detector: bool, curve_count: int = 1) -> dict[str, object]:
    """Return the x and y of the precision-recall and ROC curves, or None for one that is undefined."""
    points = min(max(POINTS_IN_ALL // max(curve_count, 1), 20), 300)
    has_roc = not is_detector and sweep.positives and len(sweep.fp_scores)
    lines = {
        "pr": curves.precision_recall(sweep, is_detector, points) if sweep.positives else None,
        "roc": curves.roc(sweep, None, points) if has_roc else None,
    }
    return {name: line and [values.round(3).tolist() for values in line] for name, line in lines.items()}


def tally(scores: Floats, only: Floats | None) -> dict[str, object]:
    """Pack ascending scores, each lowered to one of `only` if that is given. Many repeats are stored as counts."""
    if only is not None:
        scores = np.append(-np.inf, only)[only.searchsorted(scores, side="right")]
    is_first = np.append(True, scores[1:] != scores[:-1])[: len(scores)]
    if 2 * np.count_nonzero(is_first) >= len(scores):
        return {"scores": packed(scores), "counts": None}
    starts = np.flatnonzero(is_first)
    return {"scores": packed(scores[starts]), "counts": packed(np.diff(starts, append=len(scores)))}
