"""The confusion matrix of a detector."""

import numpy as np

from detmap.analysis.pairing import Pairing
from detmap.analysis.thresholds import DetectionResult
from detmap.detection.confusion import BACKGROUND, Confusion
from detmap.detection.operating import describe_iou
from detmap.detection.score_threshold import ThresholdLike, describe_threshold, plain_threshold


def confusion_matrix(
    result: DetectionResult, threshold: ThresholdLike | None = None, *, iou: float | None = None
) -> Confusion:
    """Count which classes are detected as which.

    The diagonal holds the protocol's true positives. The false positives are then matched, highest score first, to
    the missed objects of other classes. So a class's row adds up to its objects, and its column to its TP + FP.

    Args:
        result: What `evaluate` returned. A `FoldResult` stands for all folds pooled.
        threshold: The lowest score to keep. By default the result's own threshold, or else that of the best F1.
        iou: Which of the protocol's IoU thresholds to use. By default the first.

    Returns:
        The matrix, with the background as its last row and column.

    Example:
        >>> import detmap
        >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
        >>> confusion_matrix(result, 0.3).labels[-1]
        '(background)'
    """
    return confusion_of(Pairing(result, threshold, iou))


def confusion_of(pairing: Pairing) -> Confusion:
    """Compute `confusion_matrix` from a pairing that other analyses share."""
    matches, background = pairing.matches, len(pairing.matches.classes)
    predicted = np.full(len(pairing.is_counted), background, np.int32)
    for pairs in (pairing.true_positives, pairing.confusions):
        predicted[pairs.object] = matches.label.take(pairs.detection)
    labels = [*map(matches.classes.title, range(background)), BACKGROUND]
    objects = Confusion.of(labels, matches.object_label[pairing.is_counted], predicted[pairing.is_counted])
    false_positives = np.bincount(matches.label.compress(pairing.unconfused()[0]), minlength=background)
    labels_with_any = np.flatnonzero(false_positives)
    return Confusion(
        labels,
        np.append(objects.ground_truth, np.full(len(labels_with_any), background)),
        np.append(objects.predicted, labels_with_any),
        np.append(objects.count, false_positives[labels_with_any]),
        f"Confusion matrix at {describe_threshold(pairing.threshold)}, {describe_iou(matches.protocol, pairing.iou)}",
        pairing.iou,
        plain_threshold(pairing.threshold),
    )
