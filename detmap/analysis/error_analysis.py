"""The six error types of TIDE (Bolya, Foley, Hays and Hoffman, 2020), and the AP that each costs."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from detmap._utils import display, parallel
from detmap._utils.arrays import Bytes, Flags, Floats, Indices
from detmap._utils.scalars import Loggable, MetricsAndRows
from detmap.analysis.counting_kernel import classify_errors
from detmap.analysis.pairing import NO_ROW, Pairing, rows_of
from detmap.analysis.thresholds import DetectionResult
from detmap.detection.accumulate import rank_matches
from detmap.detection.operating import describe_iou
from detmap.detection.overlaps import map_overlaps
from detmap.detection.roles import iou_threshold_by_class
from detmap.detection.score_threshold import PlainThreshold, ThresholdLike, describe_threshold, plain_threshold
from detmap.detection.summary import summarize
from detmap.errors import counted

BACKGROUND_IOU = 0.1


class Error(IntEnum):
    CLASSIFICATION = 0
    LOCALIZATION = 1
    BOTH = 2
    DUPLICATE = 3
    BACKGROUND = 4
    MISSED = 5


NO_ERROR = len(Error)
_NEVER, _ALWAYS = -1, -2
MEANINGS = {
    "classification": "on an object, under the wrong class",
    "localization": "the right class, with too low an IoU",
    "both": "near an object of another class",
    "duplicate": "on an object that a higher score matched",
    "background": "near no object",
    "missed": "an object that none of these errors explains",
}


@dataclass(frozen=True)
class ErrorTypes(Loggable):
    """The errors of a detector by type.

    Attributes:
        ap: The AP at the IoU threshold `iou`.
        cost: For each type, the AP gained by fixing that type alone. The costs do not add up.
        count: For five types, the number of false positives, and for `missed`, the number of objects.
            Like the costs, it covers all scores.
        count_at_threshold: The same for the detections that reach `threshold`. The first five add up to the FP there.
        ignored_fixes: How many ignored detections a fix turns into true positives. They are in no count.
    """

    title: str
    iou: float
    ap: float | None
    cost: dict[str, float | None]
    count: dict[str, int]
    ignored_fixes: int
    threshold: PlainThreshold
    count_at_threshold: dict[str, int]
    counted_at: str  # the threshold in words

    @property
    def remark(self) -> str:
        fixes = counted(self.ignored_fixes, "ignored detection")
        return f"The costs include turning {fixes} into true positives; no count does." if self.ignored_fixes else ""

    def to_dict(self) -> dict[str, Any]:
        return {
            "iou": self.iou,
            "AP": self.ap,
            "cost": dict(self.cost),
            "count": dict(self.count),
            "ignored_fixes": self.ignored_fixes,
            "threshold": self.threshold,
            "count_at_threshold": dict(self.count_at_threshold),
        }

    def _loggable(self, per_class: bool) -> MetricsAndRows:
        return {"AP": self.ap} | {f"{kind}_cost": cost for kind, cost in self.cost.items()}, ()

    def __str__(self) -> str:
        columns = (self.cost, self.count_at_threshold, self.count, MEANINGS)
        rows = [[kind, *(column[kind] for column in columns)] for kind in self.cost]
        table = display.table([["error", "AP cost", "count", "at any score", ""], *rows], (0, 4))
        legend = f"The counts are at {self.counted_at}. The costs cover all scores, as AP does."
        return f"{self.title}\n{table}\n{legend}\n{self.remark}".rstrip()


class Diagnosis(NamedTuple):
    """The error of each detection, at any score. As in TIDE, an ignored detection has one too."""

    error: Bytes  # an `Error`, or NO_ERROR
    near_object: Indices  # the object that decides the error, or NO_ROW
    near_iou: Floats

    def best_fixes(self, pairing: Pairing, among: Flags | bool = True) -> Indices:
        """Return for each object the classification or localization error on it with the best score, or NO_ROW."""
        rows = rows_of((self.error <= Error.LOCALIZATION.value) & among)
        objects, score = self.near_object.take(rows), pairing.matches.score.take(rows)
        best_score, best = np.full(len(pairing.is_counted), -np.inf), np.full(len(pairing.is_counted), NO_ROW, np.int32)
        np.maximum.at(best_score, objects, score)
        rows = rows.compress(score == best_score.take(objects))[::-1]  # of equal scores, the first is written last
        best[self.near_object.take(rows)] = rows
        return best


def error_types(
    result: DetectionResult, threshold: ThresholdLike | None = None, *, iou: float | None = None
) -> ErrorTypes:
    """Assign every error to one of TIDE's six types, and compute the AP that each type costs.

    Args:
        result: What `evaluate` returned. A `FoldResult` stands for all folds pooled.
        threshold: The lowest score in `count_at_threshold`. By default the result's own, or else that of the best F1.
        iou: Which of the protocol's IoU thresholds to use. By default the first.

    Returns:
        The count and the cost of each type, measured in the protocol's own AP.

    Example:
        >>> import detmap
        >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
        >>> error_types(result).count["duplicate"]
        0
    """
    pairing = Pairing(result, threshold, iou)
    return error_costs(pairing, diagnose(pairing))


def diagnose(pairing: Pairing) -> Diagnosis:
    """Find the error type of each detection that matched no object that counts."""
    matches, matched = pairing.matches, pairing.matched
    is_unmatched = matches.rank < matches.protocol.max_dets
    is_unmatched[matched.detection[pairing.is_counted.take(matched.object)]] = False
    error = np.where(is_unmatched, np.uint8(Error.BACKGROUND), np.uint8(NO_ERROR))
    diagnosis = Diagnosis(error, np.full(len(error), NO_ROW, np.int32), np.zeros(len(error)))
    iou_thresholds = iou_threshold_by_class(matches.classes, pairing.protocol)
    lowest = float(iou_thresholds.min(initial=BACKGROUND_IOU))
    classify = partial(
        classify_errors,
        label=matches.label,
        object_label=matches.object_label,
        iou_thresholds=iou_thresholds,
        background_iou=lowest,
        **diagnosis._asdict(),
    )
    inputs = pairing.ground_truth, pairing.detections
    map_overlaps(classify, *inputs, pairing.protocol, lowest, rows_of(pairing.is_counted), rows_of(is_unmatched))
    return diagnosis


def error_costs(pairing: Pairing, diagnosis: Diagnosis) -> ErrorTypes:
    """Compute `error_types` from a diagnosis that other analyses share."""
    protocol, is_false_positive = pairing.matches.protocol, pairing.sweeps.is_false_positive
    best = diagnosis.best_fixes(pairing)
    is_never_found = pairing.is_counted & (pairing.found_at == -np.inf)
    fixes, is_missed = best.compress(is_never_found & (best != NO_ROW)), is_never_found & (best == NO_ROW)
    is_missed_at_threshold = pairing.is_missed & (diagnosis.best_fixes(pairing, pairing.is_kept) == NO_ROW)

    rescorer = _Rescorer(pairing, diagnosis, fixes, is_missed)
    *fixed, ap = parallel.map_parallel(rescorer.ap_without, [*Error, NO_ERROR], len(diagnosis.error))
    # If the fix removes every object, no error is left and the AP counts as 1.
    cost = [None if ap is None else max((1.0 if value is None else value) - ap, 0.0) for value in fixed]
    name = f"AP{100 * pairing.iou:g}" if len(protocol.iou_thresholds) > 1 else "AP"
    return ErrorTypes(
        title=f"Errors at {describe_iou(protocol, pairing.iou)}, where {name} is {display.cell(ap)}",
        iou=pairing.iou,
        ap=ap,
        cost=dict(zip(MEANINGS, cost, strict=True)),
        count=_count(diagnosis.error.compress(is_false_positive), is_missed),
        ignored_fixes=int(np.count_nonzero(~is_false_positive[fixes])),
        threshold=plain_threshold(pairing.threshold),
        count_at_threshold=_count(diagnosis.error.compress(pairing.is_false_positive), is_missed_at_threshold),
        counted_at=describe_threshold(pairing.threshold),
    )


def _count(errors: Bytes, is_missed: Flags) -> dict[str, int]:
    marks = [errors == error for error in range(Error.MISSED)] + [is_missed]
    return {name: int(np.count_nonzero(each)) for name, each in zip(MEANINGS, marks, strict=True)}


class _Rescorer:
    """Computes the AP with one error type fixed.

    A fix turns the best such error on each missed object into a true positive, and ignores the others. The detections
    are ranked only once, and a fix changes only the table of outcomes. All false positives of one type share an
    outcome, and so do the ignored detections. A fixable classification error gets a second row, in its object's class.
    """

    def __init__(self, pairing: Pairing, diagnosis: Diagnosis, fixes: Indices, is_missed: Flags) -> None:
        matches, true_positives = pairing.matches, rows_of(pairing.sweeps.is_true_positive)
        self._is_missed = _removable(pairing, is_missed)
        is_moved = diagnosis.error.take(fixes) == Error.CLASSIFICATION
        moved, staying = fixes[is_moved], fixes[~is_moved]
        second_rows = len(matches.score) + np.arange(len(moved), dtype=np.int32)
        own_rows = np.concatenate([staying, second_rows, true_positives])
        error = np.where(pairing.sweeps.is_false_positive, diagnosis.error, np.uint8(NO_ERROR))
        outcome = np.append(error, second_rows)

        shared = np.arange(NO_ERROR + 1)
        # Per outcome: its error type, and the fix that makes it a true positive.
        self._error = np.append(shared, np.where(own_rows < len(matches.score), outcome[own_rows], NO_ERROR))
        fixed_by = [_NEVER, Error.LOCALIZATION, Error.CLASSIFICATION, _ALWAYS]
        self._correct_when = np.repeat(fixed_by, [len(shared), len(staying), len(moved), len(true_positives)])
        outcome[own_rows] = len(shared) + np.arange(len(own_rows))

        columns = {name: getattr(matches, name) for name in ("image", "score", "rank")}
        columns = {name: np.append(column, column[moved]) for name, column in columns.items()}
        columns["label"] = np.append(matches.label, matches.object_label[diagnosis.near_object[moved]])
        columns["by_image"] = np.append(matches.by_image, second_rows)
        columns |= {"outcome": outcome, "object_counts": pairing.is_counted[:, None]}
        self._ranking = rank_matches(
            replace(matches, protocol=pairing.protocol, shared_outcomes=len(shared), **columns)
        )

    def ap_without(self, error: int) -> float | None:
        matches = self._ranking.matches
        is_true_positive = (self._correct_when == _ALWAYS) | (self._correct_when == error)
        is_ignored = ~is_true_positive & ((self._error == NO_ERROR) | (self._error == error))
        true_positives, ignored = (
            np.where(flags, 0xFFFF, 0).astype(np.uint16)[:, None, None] for flags in (is_true_positive, is_ignored)
        )
        counts = matches.object_counts & ~self._is_missed[:, None] if error == Error.MISSED else matches.object_counts
        fixed = replace(matches, true_positive_bits=true_positives, ignored_bits=ignored, object_counts=counts)
        return summarize(replace(self._ranking, matches=fixed)).metrics["AP"]


def _removable(pairing: Pairing, is_missed: Flags) -> Flags:
    """Mark the missed objects that a fix removes. As in TIDE, a class left with only false positives keeps AP 0."""
    matches, classes = pairing.matches, len(pairing.matches.classes)
    is_emptied = np.bincount(matches.object_label, pairing.is_counted & ~is_missed, classes) == 0
    if not is_emptied[matches.object_label[is_missed]].any():
        return is_missed
    stays = is_emptied & (np.bincount(matches.label, pairing.sweeps.is_false_positive, classes) > 0)
    return np.where(stays[matches.object_label], False, is_missed)
