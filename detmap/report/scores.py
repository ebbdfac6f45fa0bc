"""The scores that let a page count true and false positives at any threshold."""

import numpy as np

from detmap._utils.arrays import Floats
from detmap.analysis.error_analysis import Error
from detmap.ranking.sweep import Sweep
from detmap.report import curves
from detmap.report.contents import Contents
from detmap.report.marks import Marks
from detmap.report.packing import packed

ROUND_STEPS = 100
MOST_SCORES = 1_000_000  # with more, the page has the counts at some thresholds only
POINTS_IN_ALL = 100_000  # divided among the classes' curves


def scores_data(contents: Contents) -> dict[str, object] | None:
    """Gather the scores and the thinned curves of each class. The page pools the scores by itself."""
    if contents.overall is None:
        return None
    (rounds, only), is_detector = _thresholds(contents, contents.overall), contents.images is not None
    points = min(max(POINTS_IN_ALL // len(contents.sweeps), 20), 300)
    by_class = contents.class_thresholds
    return {
        "start": None if by_class is not None else (_marked(contents, contents.overall) or rounds.tolist())[0],
        "byClass": None if by_class is None else packed(by_class),
        "rounds": rounds.tolist(),
        "only": None if only is None else packed(only),
        "overall": curves_data(contents.overall, is_detector, 300),
        "classes": [
            curves_data(sweep, is_detector, points)
            | {
                "positives": sweep.positives,
                "right": _tally(sweep.tp_scores, own),
                "wrong": _tally(sweep.fp_scores, own),
            }
            for at, sweep in enumerate(contents.sweeps)
            for own in [only if only is None or by_class is None else np.union1d(only, by_class[at : at + 1])]
        ],
    }


def errors_data(contents: Contents, marks: Marks) -> dict[str, object]:
    """Gather the scores that count each type of error. The false positives that are in no tally are background."""
    assert contents.overall is not None
    only, score = _thresholds(contents, contents.overall)[1], marks.pairing.matches.score
    explained_at = np.maximum(marks.found_at, marks.claimed_at)[marks.pairing.object_counts]
    return {
        "near": [_tally(np.sort(score[marks.error == error]), only) for error in range(Error.BACKGROUND)],
        "explained": _tally(np.sort(explained_at[explained_at > -np.inf]), only),
    }


def _marked(contents: Contents, overall: Sweep) -> list[float]:
    best = overall.best_f1()
    return [float(at) for at in (contents.threshold, best and overall.roundest(best.threshold)) if at is not None]


def _thresholds(contents: Contents, overall: Sweep) -> tuple[Floats, Floats | None]:
    """Return round thresholds, and if there are too many scores, the only thresholds at which the page can count."""
    rounds = curves.threshold_grid(overall, ROUND_STEPS, _marked(contents, overall))
    if len(overall.tp_scores) + len(overall.fp_scores) <= MOST_SCORES:
        return rounds, None
    most = min(MOST_SCORES // (4 * len(contents.sweeps)), 10_000) + 2
    return rounds, np.union1d(rounds, curves.thinned(overall.tp_scores, most))


def curves_data(sweep: Sweep, is_detector: bool, points: int) -> dict[str, object]:
    """Return the x and y of the precision-recall and ROC curves, or None for one that is undefined."""
    has_roc = not is_detector and sweep.positives and len(sweep.fp_scores)
    lines = {
        "pr": curves.precision_recall(sweep, is_detector, points) if sweep.positives else None,
        "roc": curves.roc(sweep, None, points) if has_roc else None,
    }
    return {name: line and [values.round(3).tolist() for values in line] for name, line in lines.items()}


def _tally(scores: Floats, only: Floats | None) -> dict[str, object]:
    """Pack ascending scores, each lowered to one of `only` if that is given. Many repeats are stored as counts."""
    if only is not None:
        scores = np.append(-np.inf, only)[only.searchsorted(scores, side="right")]
    is_first = np.append(True, scores[1:] != scores[:-1])[: len(scores)]
    if 2 * np.count_nonzero(is_first) >= len(scores):
        return {"scores": packed(scores), "counts": None}
    starts = np.flatnonzero(is_first)
    return {"scores": packed(scores[starts]), "counts": packed(np.diff(starts, append=len(scores)))}
