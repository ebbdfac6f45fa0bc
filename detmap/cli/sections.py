"""The analysis flags of `eval`. Each adds a section to the text, and a key to the JSON."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import detmap
from detmap import analysis
from detmap._utils import display
from detmap.cli import flags
from detmap.cli.output import Printable
from detmap.errors import InputError, Notice, Phrase
from detmap.evaluation.result import Result

_IN_ANALYZE = ("best_f1", "confusion", "errors", "calibration", "mean_iou", "weak_slices", "worst")
_WORST_IN_ANALYZE = 10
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
    iou = arguments.analysis_iou
    resampling = {} if arguments.resamples is None else {"resamples": arguments.resamples}
    # The flag, the key, and a function of the flag's value.
    analyses: list[tuple[str, str, Callable[[Any], Printable]]] = [
        ("by", "slices", lambda by: analysis.by_field(result, by, **resampling)),
        ("best_f1", "best_f1", lambda _: analysis.best_f1(result, iou=iou)),
        ("target_precision", "target_precision", lambda p: analysis.threshold_for_precision(result, p, iou=iou)),
        ("target_recall", "target_recall", lambda r: analysis.threshold_for_recall(result, r, iou=iou)),
        ("confusion", "confusion_matrix", lambda _: analysis.confusion_matrix(result, iou=iou)),
        ("errors", "error_types", lambda _: analysis.error_types(result, iou=iou)),
        ("calibration", "calibration", lambda _: analysis.calibration(result, iou=iou)),
        ("mean_iou", "mean_iou", lambda _: analysis.mean_iou(result, iou=iou)),
        ("weak_slices", "weak_slices", lambda _: analysis.weak_slices(result, **resampling)),
        ("by_size", "by_size", lambda _: analysis.ap_by_size(result)),
        ("miss_rate", "miss_rate", lambda _: detmap.miss_rate(result, iou)),
        ("froc", "froc", lambda _: analysis.froc(result, iou)),
        *(("worst", key, partial(_list, key, result, iou)) for key in _LISTS),
    ]
    sections: dict[str, Printable] = {}
    if result.threshold is not None:
        sections["at_threshold"] = result.at_threshold(iou=iou)
    for flag, key, compute in analyses:
        value = getattr(arguments, flag)
        if value is not None and value is not False:
            sections[key] = compute(value)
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


class _ListSection(NamedTuple):
    """Entries for the JSON, which print as a table under a title."""

    entries: list[dict[str, Any]]
    title: str

    def to_dict(self) -> list[dict[str, Any]]:
        return self.entries

    def __str__(self) -> str:
        rows = display.records(self.entries, without=["image_id"])
        text_columns = [index for index, name in enumerate(rows[0]) if name in ("image", "class", "predicted class")]
        return f"{self.title}\n{display.table(rows, text_columns) if self.entries else 'none'}"


def _list(key: str, result: Result, iou: float | None, most: int) -> _ListSection:
    from detmap.analysis.thresholds import sweeps, working_threshold
    from detmap.detection.score_threshold import describe_threshold

    threshold = working_threshold(result, None, sweeps(result, iou))
    entries = getattr(analysis, key)(result, threshold, most=most, iou=iou)
    return _ListSection(entries, f"{_LISTS[key]} at {describe_threshold(threshold)}")
