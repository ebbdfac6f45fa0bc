"""The analysis flags of `eval`. Each adds a section to the text, and a key to the JSON.

All count at one score threshold: `--threshold`, or else a target's, or else that of the best F1. `detmap.analysis` is
imported on first use, so a run without these flags does not wait for it.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import detmap
from detmap._utils import display
from detmap.cli import flags, output
from detmap.cli.output import Printable
from detmap.errors import InputError, Notice, Phrase, counted, some
from detmap.evaluation.result import Result

if TYPE_CHECKING:
    from detmap.detection.score_threshold import OperatingPoints

_IN_ANALYZE = ("best_f1", "confusion", "errors", "calibration", "mean_iou", "weak_slices", "worst")
_WORST_IN_ANALYZE = 10
_COUNT_AT_THRESHOLD = ("analyze", "best_f1", "confusion", "errors", "worst", "mean_iou", "overlays", "per_image")
_POINT_COLUMNS = ("threshold", "precision", "recall", "f1", "tp", "fp", "fn", "few_detections")
_LISTS = {  # of `--worst`: the function in `analysis`, which is also the key in the JSON, and the title
    "worst_images": "The worst images",
    "likely_missing_labels": "Likely missing labels",
    "likely_wrong_classes": "Likely wrong classes",
    "likely_bad_boxes": "Likely bad boxes",
}


def add_analysis_flags(parser: argparse.ArgumentParser) -> None:
    fraction = flags.number(float, 0, 1, "a fraction, such as 0.9")
    count = flags.number(int, 1, 1 << 31, "a whole number from 1 up")
    add = parser.add_argument_group("analysis").add_argument
    same = "the same as --best-f1 --confusion --errors --calibration --mean-iou --weak-slices --worst 10"
    add("--analyze", action="store_true", help=same)
    add("--errors", action="store_true", help="count six types of error, and show how much AP each costs")
    add("--confusion", action="store_true", help="show the confusion matrix")
    add("--worst", type=count, metavar="N", help="list or draw the N worst images, and list the N most suspect labels")
    add("--calibration", action="store_true", help="show the precision in each range of scores, and the ECE")
    add("--mean-iou", action="store_true", help="show the mean IoU of the true positives")
    add("--by-size", action="store_true", help="show each class's AP for small, medium and large objects")
    add("--miss-rate", action="store_true", help="show the log-average miss rate, as pedestrian benchmarks do")
    add("--froc", action="store_true", help="show the FROC score: recall at 1/8 to 8 false positives per image")
    add("--analysis-iou", type=fraction, metavar="T", help="the IoU threshold to analyze (default: the first)")

    rule = "The analysis counts at --threshold, or else at a target's threshold, or else at that of the best F1."
    add = parser.add_argument_group("score thresholds", rule).add_argument
    add("--best-f1", action="store_true", help="find the score thresholds with the best F1")
    add("--target-precision", type=fraction, metavar="P", help="find the score threshold that gives this precision")
    add("--target-recall", type=fraction, metavar="R", help="find the score threshold that gives this recall")
    save = "write each class's threshold for the target or the best F1, as a table for --threshold"
    add("--save-thresholds", metavar="FILE.csv", help=save)

    section = parser.add_argument_group("slices and folds")
    add_slice_flags(section)
    add = section.add_argument
    add("--weak-slices", action="store_true", help="search all fields for slices that are clearly worse than the whole")
    add("--resamples", type=int, metavar="N", help="bootstrap resamples per slice; 0 for no intervals (default: 200)")
    add("--folds", metavar="FILE", help="score each fold of a table that `detmap split` wrote")


def add_slice_flags(section: flags.Section) -> None:
    """Add the flags that `eval` and `compare` share."""
    by = "score each value of a field of the images or objects, such as occluded, folder or object_size"
    section.add_argument("--by", nargs="+", action="extend", metavar="FIELD", help=by)
    section.add_argument("--metadata", metavar="FILE", help="a table with a row per image, whose columns become fields")


def analyze(result: Result, arguments: argparse.Namespace, notices: list[str]) -> dict[str, Printable]:
    """Return the sections by JSON key. If one that only `--analyze` asked for is refused, add that to `notices`."""
    iou, given = result.analysis_iou, flags.given_flags(arguments)
    resampling = {} if arguments.resamples is None else {"resamples": arguments.resamples}
    # The flag, the key, and a function of the flag's value.
    analyses: list[tuple[str, str, Callable[[Any], Printable]]] = [
        ("by", "slices", lambda by: detmap.analysis.by_field(result, by, **resampling)),
        ("best_f1", "best_f1", lambda _: detmap.analysis.best_f1(result, iou=iou)),
        ("target_precision", "target_precision", lambda p: detmap.analysis.threshold_for_precision(result, p, iou=iou)),
        ("target_recall", "target_recall", lambda r: detmap.analysis.threshold_for_recall(result, r, iou=iou)),
        ("confusion", "confusion_matrix", lambda _: detmap.analysis.confusion_matrix(result, iou=iou)),
        ("errors", "error_types", lambda _: detmap.analysis.error_types(result, iou=iou)),
        ("calibration", "calibration", lambda _: detmap.analysis.calibration(result, iou=iou)),
        ("mean_iou", "mean_iou", lambda _: detmap.analysis.mean_iou(result, iou=iou)),
        ("weak_slices", "weak_slices", lambda _: detmap.analysis.weak_slices(result, **resampling)),
        ("by_size", "by_size", lambda _: detmap.analysis.ap_by_size(result)),
        ("miss_rate", "miss_rate", lambda _: detmap.miss_rate(result, iou)),
        ("froc", "froc", lambda _: detmap.analysis.froc(result, iou)),
        *(("worst", key, partial(_ListSection, result, key)) for key in _LISTS),
    ]
    sections: dict[str, Printable] = {}
    for flag, key, compute in analyses:
        if flag in given:
            sections[key] = compute(given[flag])
        elif arguments.analyze and flag in _IN_ANALYZE:
            try:
                sections[key] = compute(_WORST_IN_ANALYZE)
            except InputError as error:
                notices.append(Notice(Phrase("Left out: ", error.problem), *error.remedies, location=error.location))
    if arguments.json:  # which has one list of notices
        notices += [notice for key in ("slices", "weak_slices") for notice in getattr(sections.get(key), "notices", ())]
        if "weak_slices" in sections:
            sections.setdefault("slices", sections["weak_slices"])
    return sections


class _ListSection:
    """One of the `_LISTS`: entries for the JSON, which print as a table under a title."""

    def __init__(self, result: Result, key: str, most: int) -> None:
        from detmap.analysis.thresholds import sweeps, working_threshold
        from detmap.detection.score_threshold import describe_threshold

        threshold = working_threshold(result, None, sweeps(result, result.analysis_iou))
        self._title = f"{_LISTS[key]} at {describe_threshold(threshold)}"
        self._entries: list[dict[str, Any]] = getattr(detmap.analysis, key)(
            result, threshold, most=most, iou=result.analysis_iou
        )

    def to_dict(self) -> list[dict[str, Any]]:
        return self._entries

    def __str__(self) -> str:
        rows = display.records(self._entries, without=["image_id"])
        text_columns = [index for index, name in enumerate(rows[0]) if name in ("image", "class", "predicted class")]
        return f"{self._title}\n{display.table(rows, text_columns) if self._entries else 'none'}"


def apply_target(result: Result, arguments: argparse.Namespace, notices: list[str]) -> None:
    """Give the result the threshold of the target, unless it has one."""
    if result.threshold is None and (target := _search_target(result, arguments)):
        result.threshold = target.threshold
        if target.threshold is None:
            notices.append(Notice("No threshold reaches the target, so that of the best F1 is used."))


def metrics_at_threshold(result: Result, arguments: argparse.Namespace) -> dict[str, float | None]:
    """Return the metrics that a threshold or a target adds to those that `--fail-under` may name."""
    names = ("precision", "recall", "f1")
    if result.threshold is None or not arguments.fail_under:
        return dict.fromkeys(names) if _has_target(arguments) else {}  # a target out of reach fails the check
    overall = result.at_threshold(iou=result.analysis_iou).overall
    return {name: getattr(overall, name) for name in names}


def write_tables(result: Result, arguments: argparse.Namespace, notices: list[str]) -> None:
    """Write the CSV files that the flags ask for."""
    if arguments.csv:
        rows = (
            {**row, **point} for row, point in zip(result.per_class, _working_points(result).per_class, strict=True)
        )
        output.write_records(arguments.csv, ["name", "objects", "detections", "AP", "AP50", *_POINT_COLUMNS], rows)
    if arguments.save_thresholds:
        _save_thresholds(result, arguments, notices)
    if arguments.per_image:
        detmap.report.write_per_image(result, arguments.per_image, iou=result.analysis_iou)
    if arguments.outcomes:  # which lists all detections only if the run asks for no threshold
        has_threshold = _has_target(arguments) or any(getattr(arguments, flag) for flag in _COUNT_AT_THRESHOLD)
        listed = result.with_threshold(_working_points(result)) if has_threshold else result
        detmap.report.write_outcomes(listed, arguments.outcomes, iou=result.analysis_iou)


def _save_thresholds(result: Result, arguments: argparse.Namespace, notices: list[str]) -> None:
    """Write each class's own threshold, and what it gives there."""
    search = _search_target(result, arguments) or detmap.analysis.best_f1(result, iou=result.analysis_iou)
    points = result.at_threshold(search.class_thresholds, result.analysis_iou).per_class
    rows = ({"class": key, **point} for key, point in zip(search.class_thresholds, points, strict=True))
    output.write_records(arguments.save_thresholds, ["class", *_POINT_COLUMNS], rows)
    if unmet := [row["name"] for row in search.per_class if row["threshold"] is None]:
        problem = f"No threshold meets the goal for {counted(len(unmet), 'class')} ({some(unmet)})."
        notices.append(Notice(f"{problem} The saved table has the threshold of the best F1 there."))


def _has_target(arguments: argparse.Namespace) -> bool:
    return arguments.target_precision is not None or arguments.target_recall is not None


def _search_target(result: Result, arguments: argparse.Namespace) -> "OperatingPoints | None":
    if arguments.target_precision is not None:
        return detmap.analysis.threshold_for_precision(result, arguments.target_precision, iou=result.analysis_iou)
    if arguments.target_recall is not None:
        return detmap.analysis.threshold_for_recall(result, arguments.target_recall, iou=result.analysis_iou)
    return None


def _working_points(result: Result) -> "OperatingPoints":
    from detmap.analysis.thresholds import sweeps, working_threshold

    swept = sweeps(result, result.analysis_iou)
    return swept.at(working_threshold(result, None, swept))
