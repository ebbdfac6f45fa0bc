"""Further metrics of each class: its AP by the size of the objects, and the mean IoU of its true positives."""

from dataclasses import dataclass
from math import isnan
from typing import Any

import numpy as np

from detmap._utils import display
from detmap._utils.scalars import Loggable, MetricsAndRows
from detmap.analysis.pairing import Pairing
from detmap.analysis.thresholds import DetectionResult, detection_result
from detmap.data.protocol import SummaryRow
from detmap.data.shapes import SHAPES
from detmap.detection.operating import describe_iou
from detmap.detection.score_threshold import PlainThreshold, ThresholdLike, describe_threshold, plain_threshold
from detmap.detection.summary import terms_of
from detmap.errors import GIVE_IMAGE_SIZES, InputError, Option, Phrase


@dataclass(frozen=True)
class APBySize:
    """What `ap_by_size` returns.

    Attributes:
        sizes: The names of the protocol's area ranges, without the first, which holds all objects.
        per_class: For each class, its `name` and `id`, and its `AP` and `objects` by size. AP is None without objects.
    """

    sizes: list[str]
    per_class: list[dict[str, Any]]

    def to_dict(self) -> dict[str, Any]:
        """Return the table as plain values."""
        return {"sizes": self.sizes, "per_class": self.per_class}

    def __str__(self) -> str:
        heading = ["class", *(title for size in self.sizes for title in (f"{size} objects", "AP"))]
        rows = (
            [row["name"], *(row[key][size] for size in self.sizes for key in ("objects", "AP"))]
            for row in self.per_class
        )
        return f"AP by object size\n{display.table([heading, *rows])}"


def ap_by_size(result: DetectionResult) -> APBySize:
    """Compute each class's AP for small, medium and large objects, or in the protocol's other area ranges.

    Args:
        result: What `evaluate` returned. A `FoldResult` stands for all folds pooled.

    Returns:
        The AP over all IoU thresholds, and the number of objects, by class and size.

    Example:
        >>> import detmap
        >>> ap_by_size(detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")).sizes
        ['small', 'medium', 'large']
    """
    result = detection_result(result)
    matches, classes, sizes = result.matches, result.matches.classes, list(result.protocol.areas)[1:]
    if not sizes:
        remedy = Phrase("Pass ", Option(protocol="coco"), ", or another that has them.")
        raise InputError(f"protocol {result.protocol.name} has no ranges of object sizes.", remedy)
    if not matches.has_sizes:
        raise InputError("the sizes of the objects in pixels are unknown.", GIVE_IMAGE_SIZES)
    per_class: list[dict[str, Any]] = [
        {"name": classes.title(label), "id": key, "AP": {}, "objects": {}} for label, key in enumerate(classes.ids)
    ]
    for area, size in enumerate(sizes, 1):
        values = terms_of(result.ranking, SummaryRow("AP", area=size)).per_class(len(classes)).tolist()
        for row, value, objects in zip(per_class, values, matches.objects_per_class(area).tolist(), strict=True):
            row["AP"][size], row["objects"][size] = None if isnan(value) else value, objects
    return APBySize(sizes, per_class)


@dataclass(frozen=True)
class MeanIou(Loggable):
    """How well the true positives fit their objects, as `mean_iou` returns it.

    Attributes:
        title: The conditions, in words.
        iou: The IoU threshold of the matching.
        threshold: The lowest score that was counted.
        overall: The mean over all true positives, or None if there are none.
        per_class: For each class, its `name`, its number of true positives `tp`, and their `mean_iou`.
    """

    title: str
    iou: float
    threshold: PlainThreshold
    overall: float | None
    per_class: list[dict[str, Any]]

    def to_dict(self) -> dict[str, Any]:
        """Return everything but the title as plain data."""
        per_class = [dict(row) for row in self.per_class]
        return {"iou": self.iou, "threshold": self.threshold, "overall": self.overall, "per_class": per_class}

    def _loggable(self, per_class: bool) -> MetricsAndRows:
        return {"mean_iou": self.overall}, self.per_class

    def __str__(self) -> str:
        overall: list[object] = ["(all)", sum(row["tp"] for row in self.per_class), self.overall]
        rows: list[list[object]] = [["class", "TP", "mean"], overall, *(list(row.values()) for row in self.per_class)]
        return f"{self.title}\n{display.table(rows)}"


def mean_iou(result: DetectionResult, threshold: ThresholdLike | None = None, *, iou: float | None = None) -> MeanIou:
    """Average the IoU of each true positive with its object. For poses, that is the OKS.

    Args:
        result: What `evaluate` returned. A `FoldResult` stands for all folds pooled.
        threshold: The lowest score to keep. By default the result's own threshold, or else that of the best F1.
        iou: Which of the protocol's IoU thresholds decides what is a true positive. By default the first.

    Returns:
        The mean over all true positives in `overall`, and over those of each class in `per_class`.

    Example:
        >>> import detmap
        >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
        >>> 0.5 < mean_iou(result).overall < 1
        True
    """
    pairing = Pairing(result, threshold, iou)
    classes, pairs = pairing.matches.classes, pairing.true_positives
    label = pairing.matches.label[pairs.detection]
    counts, sums = (np.bincount(label, weights, len(classes)).tolist() for weights in (None, pairs.iou))
    return MeanIou(
        f"Mean {SHAPES[pairing.protocol.iou_type].similarity} of the true positives at "
        f"{describe_threshold(pairing.threshold)}, {describe_iou(pairing.protocol, pairing.iou)}",
        pairing.iou,
        plain_threshold(pairing.threshold),
        float(pairs.iou.mean()) if len(label) else None,
        [{"name": classes.title(at), "tp": n, "mean_iou": sums[at] / n if n else None} for at, n in enumerate(counts)],
    )
