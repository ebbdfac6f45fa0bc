"""The one score threshold of a run of `eval`: `--threshold`, or else a target's, or else that of the best F1."""

import argparse
from operator import itemgetter
from typing import TYPE_CHECKING

from detmap import analysis
from detmap.errors import Notice, counted, some
from detmap.evaluation.result import Result

if TYPE_CHECKING:
    from detmap.detection.score_threshold import OperatingPoints

_POINT_COLUMNS = ("threshold", "precision", "recall", "f1", "tp", "fp", "fn", "few_detections")
_COUNT_AT_THRESHOLD = ("analyze", "best_f1", "confusion", "errors", "worst", "mean_iou", "overlays", "per_image")


def has_target(arguments: argparse.Namespace) -> bool:
    return arguments.target_precision is not None or arguments.target_recall is not None


def apply_target(result: Result, arguments: argparse.Namespace, notices: list[str]) -> None:
    """Give the result the threshold of the target, unless it has one."""
    if result.threshold is None and (target := _search_target(result, arguments)):
        result.threshold = target.threshold
        if target.threshold is None:
            notices.append(Notice("No threshold reaches the target, so that of the best F1 is used."))


def for_outcomes(result: Result, arguments: argparse.Namespace) -> Result:
    """Return the result to list the outcomes of. It keeps all detections only if the run asks for no threshold."""
    is_asked = has_target(arguments) or any(getattr(arguments, flag) for flag in _COUNT_AT_THRESHOLD)
    return result.with_threshold(_working_points(result)) if is_asked else result


def write_classes(result: Result, path: str) -> None:
    """Write each class's AP, and its counts at the run's threshold."""
    from detmap.io.output import write_csv

    columns = ["name", "objects", "detections", "AP", "AP50", *_POINT_COLUMNS]
    rows = ({**row, **point} for row, point in zip(result.per_class, _working_points(result).per_class, strict=True))
    write_csv(path, columns, map(itemgetter(*columns), rows))


def save_thresholds(result: Result, arguments: argparse.Namespace, notices: list[str]) -> None:
    """Write each class's own threshold, and what it gives there."""
    from detmap.io.output import write_csv

    search = _search_target(result, arguments) or analysis.best_f1(result, iou=result.analysis_iou)
    points = result.at_threshold(search.class_thresholds, result.analysis_iou).per_class
    rows = ([key, *itemgetter(*_POINT_COLUMNS)(row)] for key, row in zip(search.class_thresholds, points, strict=True))
    write_csv(arguments.save_thresholds, ["class", *_POINT_COLUMNS], rows)
    if unmet := [row["name"] for row in search.per_class if row["threshold"] is None]:
        problem = f"No threshold meets the goal for {counted(len(unmet), 'class')} ({some(unmet)})."
        notices.append(Notice(f"{problem} The saved table has the threshold of the best F1 there."))


def _search_target(result: Result, arguments: argparse.Namespace) -> "OperatingPoints | None":
    if arguments.target_precision is not None:
        return analysis.threshold_for_precision(result, arguments.target_precision, iou=result.analysis_iou)
    if arguments.target_recall is not None:
        return analysis.threshold_for_recall(result, arguments.target_recall, iou=result.analysis_iou)
    return None


def _working_points(result: Result) -> "OperatingPoints":
    from detmap.analysis.thresholds import sweeps, working_threshold

    swept = sweeps(result, result.analysis_iou)
    return swept.at(working_threshold(result, None, swept))
