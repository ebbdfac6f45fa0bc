"""Choose a score threshold for a detector, and give the precision and recall there."""

from numbers import Integral, Real

from detmap.detection.score_threshold import OperatingPoints, Sweeps, Threshold, ThresholdLike, checked_threshold
from detmap.errors import InputError, quote
from detmap.evaluation.result import Result
from detmap.folds.result import FoldResult
from detmap.ranking.sweep import Sweep

DetectionResult = Result | FoldResult[Result]


def at_threshold(
    result: DetectionResult, threshold: ThresholdLike | None = None, *, iou: float | None = None
) -> OperatingPoints:
    """Count the true and false positives among the detections that score `threshold` or more.

    Args:
        result: What `evaluate` returned. A `FoldResult` stands for all folds pooled.
        threshold: The lowest score to keep, or a dict with one per class. By default the result's own threshold.
        iou: Which of the protocol's IoU thresholds to use. By default the first.

    Returns:
        The threshold, precision, recall, F1, TP, FP and FN: `overall` for all classes together, and `per_class`.

    Example:
        >>> import detmap
        >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
        >>> at_threshold(result, 0.5).overall.tp
        6
    """
    return detection_result(result).at_threshold(threshold, iou)


def best_f1(result: DetectionResult, *, iou: float | None = None) -> OperatingPoints:
    """Find the score threshold with the best F1. Of several equally good ones, take the highest.

    Args:
        result: What `evaluate` returned. A `FoldResult` stands for all folds pooled.
        iou: Which of the protocol's IoU thresholds to use. By default the first.

    Returns:
        The threshold, precision, recall, F1, TP, FP and FN: `overall` for all classes together, and `per_class`.

    Example:
        >>> import detmap
        >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
        >>> round(best_f1(result).overall.f1, 3)
        0.857
    """
    return sweeps(result, iou).choose("Best F1", Sweep.best_f1)


def threshold_for_precision(result: DetectionResult, precision: float, *, iou: float | None = None) -> OperatingPoints:
    """Find the score threshold with the most recall among those that reach a precision.

    Args:
        result: What `evaluate` returned. A `FoldResult` stands for all folds pooled.
        precision: The precision to reach, from 0 to 1.
        iou: Which of the protocol's IoU thresholds to use. By default the first.

    Returns:
        The threshold, precision, recall, F1, TP, FP and FN: `overall` for all classes together, and `per_class`.

    Example:
        >>> import detmap
        >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
        >>> threshold_for_precision(result, 0.9).overall.precision
        1.0
    """
    _check_fraction("precision", precision)
    title = f"The most recall at a precision of {precision:g} or more"
    return sweeps(result, iou).choose(title, lambda sweep: sweep.steps.reaching_precision(precision))


def threshold_for_recall(result: DetectionResult, recall: float, *, iou: float | None = None) -> OperatingPoints:
    """Find the highest score threshold that reaches a recall.

    Args:
        result: What `evaluate` returned. A `FoldResult` stands for all folds pooled.
        recall: The recall to reach, from 0 to 1.
        iou: Which of the protocol's IoU thresholds to use. By default the first.

    Returns:
        The threshold, precision, recall, F1, TP, FP and FN: `overall` for all classes together, and `per_class`.

    Example:
        >>> import detmap
        >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
        >>> round(threshold_for_recall(result, 0.5).overall.recall, 3)
        0.571
    """
    _check_fraction("recall", recall)
    title = f"The highest threshold with a recall of {recall:g} or more"
    return sweeps(result, iou).choose(title, lambda sweep: sweep.steps.reaching_recall(recall))


def detection_result(result: object) -> Result:
    """Return a detector's result, pooled if it has folds, and refuse anything else."""
    if isinstance(whole := getattr(result, "whole", result), Result):
        return whole
    raise InputError(f"the result is a {type(whole).__name__}, but must be what detmap.evaluate returns.")


def is_classification(result: object) -> bool:
    """Tell whether a result is a classifier's, without importing `detmap.classification`."""
    return hasattr(getattr(result, "whole", result), "samples")


def sweeps(result: DetectionResult, iou: float | None) -> Sweeps:
    """Count the true and false positives at every score, for one IoU threshold."""
    result = detection_result(result)
    return Sweeps(result.ranking, result.threshold_index(iou))


def given_threshold(result: DetectionResult, threshold: ThresholdLike | None) -> Threshold | None:
    """Return the caller's score threshold, or else the result's own."""
    result = detection_result(result)
    return result.threshold if threshold is None else checked_threshold(threshold, result.matches)


def working_threshold(result: DetectionResult, threshold: ThresholdLike | None, swept: Sweeps) -> Threshold:
    """Return the given threshold, or else that of the best F1. Without any true positive, keep every detection."""
    given = given_threshold(result, threshold)
    return swept.best_threshold if given is None else given


def check_most(most: int) -> None:
    """Refuse an impossible length for a list."""
    if not (isinstance(most, Integral) and most >= 1):
        raise InputError(f"the number to list is {quote(most)}, but must be a whole number from 1 up.")


def _check_fraction(name: str, value: float) -> None:
    if not (isinstance(value, Real) and 0 <= value <= 1):
        raise InputError(f"the {name} to reach is {quote(value)}, but must be a fraction, such as 0.9.")
