"""Calibration: is a score of 0.8 right eight times in ten?"""

from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from detmap._utils import display
from detmap._utils.arrays import Flags, Floats
from detmap._utils.scalars import Loggable, MetricsAndRows
from detmap.analysis.counting_kernel import add_to_bins
from detmap.analysis.thresholds import DetectionResult, detection_result, given_threshold, is_classification, sweeps
from detmap.detection.operating import describe_iou
from detmap.detection.score_threshold import PlainThreshold, ThresholdLike, describe_threshold, is_kept, plain_threshold
from detmap.errors import InputError, Option, Phrase, invalid_option

if TYPE_CHECKING:
    from detmap.classification import ClassificationResult
    from detmap.folds.result import FoldResult

BINS, MOST_BINS = 10, 1_000


@dataclass(frozen=True)
class Calibration(Loggable):
    """A reliability curve, with its expected calibration error (ECE).

    Attributes:
        ece: The gap between a bin's mean score and its precision, averaged with the bins' sizes as weights.
        bins: For each bin, `low`, `high`, `count`, `mean_score`, and its precision as `share_right`. None if empty.
    """

    title: str
    ece: float | None
    bins: list[dict[str, Any]]
    iou: float | None = None
    threshold: PlainThreshold | None = None

    def to_dict(self) -> dict[str, Any]:
        return {"iou": self.iou, "threshold": self.threshold, "ece": self.ece, "bins": [dict(row) for row in self.bins]}

    def _loggable(self, per_class: bool) -> MetricsAndRows:
        return {"ece": self.ece}, ()

    def __str__(self) -> str:
        rows = [["low", "high", "count", "mean score", "precision"], *(list(row.values()) for row in self.bins)]
        return f"{self.title}: ECE {display.cell(self.ece)}\n{display.table(rows, ())}"


def calibration(
    result: "DetectionResult | ClassificationResult | FoldResult[ClassificationResult]",
    threshold: ThresholdLike | None = None,
    *,
    bins: int = BINS,
    iou: float | None = None,
) -> Calibration:
    """Compare the scores with how often they are right, for all classes together.

    Ignored detections are left out. For a multi-class classifier, only the top score of each row is used.

    Args:
        result: What `evaluate` or `classification.evaluate` returned.
        threshold: Use only the detections that score this or more. By default the result's own threshold, or else all.
        bins: The number of bins of equal width.
        iou: Which of the protocol's IoU thresholds to use. By default the first.

    Returns:
        The bins and the ECE.

    Example:
        >>> import detmap
        >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
        >>> [row["count"] for row in calibration(result, bins=2).bins]
        [3, 7]
    """
    if is_classification(result):
        if threshold is not None or iou is not None:
            raise InputError(
                "a classifier is calibrated over all its scores.",
                Phrase("Leave out ", Option("threshold"), " and ", Option("iou"), "."),
            )
        return _of_classifier(cast("ClassificationResult", getattr(result, "whole", result)), bins)
    result = detection_result(result)
    swept, threshold = sweeps(result, iou), given_threshold(result, threshold)
    is_used = swept.is_true_positive | swept.is_false_positive
    conditions = describe_iou(result.protocol, swept.iou)
    if threshold is not None:
        is_used &= is_kept(result.matches, threshold)
        conditions = f"{describe_threshold(threshold)}, {conditions}"
    ece, rows = _reliability(result.matches.score, is_used, swept.is_true_positive, bins)
    plain = None if threshold is None else plain_threshold(threshold)
    return Calibration(f"Calibration at {conditions}", ece, rows, swept.iou, plain)


def _of_classifier(result: "ClassificationResult", bins: int) -> Calibration:
    title, score, is_correct = "Calibration", result.samples.score, result.samples.y_true
    if score is None:
        raise InputError("calibration needs scores, but only predicted classes were given.")
    if result.task == "multi-class":
        _check_probabilities(score)
        title, score, is_correct = "Calibration of the top score", score.max(axis=1), score.argmax(axis=1) == is_correct
    score, is_correct = np.asarray(score, float).ravel(), is_correct.ravel().astype(bool)
    return Calibration(title, *_reliability(score, np.ones(len(score), bool), is_correct, bins))


def _check_probabilities(score: Floats) -> None:
    if score.size and not 0 <= score.min() <= score.max() <= 1:
        raise InputError(
            f"calibration needs scores from 0 to 1, but these run from {score.min():g} to {score.max():g}."
        )


def _reliability(
    score: Floats, is_used: Flags, is_correct: Flags, bins: int
) -> tuple[float | None, list[dict[str, Any]]]:
    """Return the ECE and the bins of the used scores."""
    _check_probabilities(score)
    if not (isinstance(bins, Integral) and 1 <= bins <= MOST_BINS):
        raise invalid_option("bins", bins, f"a whole number from 1 to {MOST_BINS:,}")
    edges, sums = np.arange(bins + 1) / bins, np.zeros((bins, 3))
    add_to_bins(
        score=score, is_used=is_used.view(np.uint8), is_correct=is_correct.view(np.uint8), edges=edges, sums=sums
    )
    rows = [
        {
            "low": low,
            "high": high,
            "count": int(count),
            "mean_score": scored / count if count else None,
            "share_right": correct / count if count else None,
        }
        for (low, high), (count, scored, correct) in zip(pairwise(edges.tolist()), sums.tolist(), strict=True)
    ]
    count, scored, correct = sums.T
    return (float(np.abs(scored - correct).sum() / count.sum()) if count.any() else None), rows
