"""Recall against false positives per image (FPPI): the curve, the log-average miss rate, and the FROC score."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from detmap._utils import display
from detmap._utils.arrays import Counts, Floats
from detmap._utils.scalars import Loggable, MetricsAndRows
from detmap.analysis.thresholds import DetectionResult, detection_result
from detmap.data.catalog import Key
from detmap.errors import invalid_option
from detmap.evaluation.result import Result

REFERENCE_FPPI = np.array([10 ** (step / 4) for step in range(-8, 1)])  # Caltech's nine, from 0.01 to 1
LUNA16_FPPI = (0.125, 0.25, 0.5, 1, 2, 4, 8)


class FppiCurve(NamedTuple):
    """One point per true or false positive, highest score first."""

    score: Floats
    fppi: Floats
    recall: Floats

    def recall_at(self, fppi: Floats) -> Floats:
        """Return the recall at the last point that does not exceed each of these FPPI, or 0 if there is none."""
        return np.append(0.0, self.recall)[np.searchsorted(self.fppi, fppi, side="right")]


@dataclass(frozen=True, repr=False)
class MissRate(Loggable):
    """Log-average miss rates. `per_class` has `name`, `id`, `log_average`, and the `recall` at nine FPPI values."""

    iou: float
    per_class: list[dict[str, Any]]

    @property
    def log_average(self) -> float | None:
        """The mean over classes of the log-average miss rate. Lower is better."""
        return float(np.mean([row["log_average"] for row in self.per_class])) if self.per_class else None

    def to_dict(self) -> dict[str, Any]:
        fppi = REFERENCE_FPPI.tolist()
        return {"iou": self.iou, "log_average": self.log_average, "fppi": fppi, "per_class": self.per_class}

    def _loggable(self, per_class: bool) -> MetricsAndRows:
        return {"log_average": self.log_average}, self.per_class

    def __str__(self) -> str:
        title = f"Log-average miss rate at IoU {self.iou:g}, lower is better: {display.cell(self.log_average)}"
        header = ["class", "miss rate", "recall at FPPI 0.01", "at 0.1", "at 1"]
        rows = [[row["name"], row["log_average"], *row["recall"][::4]] for row in self.per_class]
        return f"{title}\n\n{display.table([header, *rows])}" if rows else title


@dataclass(frozen=True, repr=False)
class Froc(Loggable):
    """FROC scores. `per_class` has `name`, `id`, the `recall` at each of `fppi`, and their mean as `score`."""

    iou: float
    fppi: list[float]
    per_class: list[dict[str, Any]]

    @property
    def score(self) -> float | None:
        """The mean over the classes that have objects."""
        return float(np.mean([row["score"] for row in self.per_class])) if self.per_class else None

    def to_dict(self) -> dict[str, Any]:
        return {"iou": self.iou, "score": self.score, "fppi": self.fppi, "per_class": self.per_class}

    def _loggable(self, per_class: bool) -> MetricsAndRows:
        return {"froc": self.score}, [{"name": row["name"], "froc": row["score"]} for row in self.per_class]

    def __str__(self) -> str:
        title = f"FROC score at IoU {self.iou:g}, the mean recall at these false positives per image: "
        title += display.cell(self.score)
        header = ["class", "score", *(f"{rate:g}" for rate in self.fppi)]
        rows = [[row["name"], row["score"], *row["recall"]] for row in self.per_class]
        return f"{title}\n\n{display.table([header, *rows])}" if rows else title


def fppi_curve(result: DetectionResult, name: Key, iou: float | None = None) -> FppiCurve:
    """Compute the recall of one class against its false positives per image.

    Args:
        result: What `evaluate` returned. A `FoldResult` stands for all folds pooled.
        name: The class, by name or id.
        iou: Which of the protocol's IoU thresholds to use. By default the first.

    Returns:
        The score, FPPI and recall at each true or false positive.

    Example:
        >>> import detmap
        >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
        >>> fppi_curve(result, result.per_class[0]["name"]).fppi[0].item()
        0.0
    """
    result = detection_result(result)
    curve = result.curve(name, iou)
    return FppiCurve(curve.score, curve.false_positives / len(result.matches.images), curve.recall)


def miss_rate(result: DetectionResult, iou: float | None = None) -> MissRate:
    """Compute the log-average miss rate: the geometric mean of 1 - recall at nine FPPI values from 0.01 to 1.

    It uses the result's own matching. Images without objects count too.

    Args:
        result: What `evaluate` returned. A `FoldResult` stands for all folds pooled.
        iou: Which of the protocol's IoU thresholds to use. By default the first.

    Returns:
        The miss rate of each class that has objects, and their mean.

    Example:
        >>> import detmap
        >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
        >>> round(miss_rate(result).log_average, 3)
        0.111
    """
    result = detection_result(result)
    threshold, images = result.threshold_index(iou), len(result.matches.images)
    curves = _Curves(result, threshold, joins_ties=False)
    allowed = np.searchsorted(np.arange(images + 1) / max(images, 1), REFERENCE_FPPI, side="right") - 1
    recall = curves.recall_at(curves.last_within(allowed))
    rows = [
        title | {"log_average": missed ** (1 / len(own)), "recall": own}
        for title, missed, own in zip(curves.titles, np.prod(1 - recall, axis=1).tolist(), recall.tolist(), strict=True)
    ]
    return MissRate(result.protocol.iou_thresholds[threshold], rows)


def froc(result: DetectionResult, iou: float | None = None, fppi: Sequence[float] = LUNA16_FPPI) -> Froc:
    """Compute the FROC score, which LUNA16 calls CPM: the mean recall at several false positives per image (FPPI).

    It uses the result's own matching. The curve has one point per distinct score, and is interpolated linearly.

    Args:
        result: What `evaluate` returned. A `FoldResult` stands for all folds pooled.
        iou: Which of the protocol's IoU thresholds to use. By default the first.
        fppi: Where to read the curve. By default LUNA16's seven rates, from 1/8 to 8.

    Returns:
        The score of each class that has objects, and their mean.

    Example:
        >>> import detmap
        >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
        >>> round(froc(result).score, 3)
        0.865
    """
    rates = np.array(fppi, object).ravel().tolist()
    if not rates or not all(isinstance(rate, Real) and 0 <= float(rate) < np.inf for rate in rates):
        raise invalid_option("fppi", fppi, "numbers of false positives per image, such as [0.5, 1, 2]")
    result, rates = detection_result(result), list(map(float, rates))
    threshold = result.threshold_index(iou)
    curves = _Curves(result, threshold, joins_ties=True)
    recall = curves.interpolated_recall(np.array(rates) * len(result.matches.images))
    rows = [
        title | {"score": score, "recall": own}
        for title, score, own in zip(curves.titles, recall.mean(axis=1).tolist(), recall.tolist(), strict=True)
    ]
    return Froc(result.protocol.iou_thresholds[threshold], rates, rows)


class _Curves:
    """The curves of all classes that have objects, end to end, so that thousands of classes need no loop.

    The counts run on from class to class. A class has the points from `_first` to `_last`, each of shape (classes, 1).
    There is one point per true or false positive, or with `joins_ties` one per distinct score.
    """

    def __init__(self, result: Result, threshold: int, joins_ties: bool) -> None:
        ranking, classes, objects = result.ranking, result.matches.classes, result.matches.objects_per_class()
        labels = np.flatnonzero(objects)
        self.titles = [{"name": classes.title(label), "id": classes.ids[label]} for label in labels.tolist()]
        self._objects = objects[labels, None]
        is_true_positive, is_ignored = result.matches.outcome_flags(threshold)
        judged = np.flatnonzero(~is_ignored.take(ranking.outcome))
        starts = judged.searchsorted(ranking.class_starts)
        is_point = np.ones(len(judged) + 1, bool)
        if joins_ties:
            is_point[1:-1] = np.diff(result.matches.score.take(ranking.rows.take(judged))) != 0
            is_point[starts] = True
        points = np.flatnonzero(is_point)  # each is the number of detections so far
        self._true = np.append(0, np.cumsum(is_true_positive.take(ranking.outcome.take(judged)))).take(points)
        self._false = points - self._true
        self._first, self._last = points.searchsorted([starts[labels, None], starts[labels + 1, None]])

    def last_within(self, allowed: Floats | Counts) -> Counts:
        """Find each class's last point with no more false positives than each of `allowed`."""
        most = self._false[self._first] + np.minimum(allowed, self._false[-1]).astype(np.int64)
        points: Counts = np.minimum(self._false.searchsorted(most, side="right") - 1, self._last)
        return points

    def recall_at(self, points: Counts, extra_true_positives: Floats | float = 0) -> Floats:
        recall: Floats = (self._true[points] - self._true[self._first] + extra_true_positives) / self._objects
        return recall

    def interpolated_recall(self, allowed: Floats) -> Floats:
        """Interpolate the recall at these numbers of false positives. On a vertical step, take the top."""
        before = self.last_within(allowed)
        after = np.minimum(before + 1, self._last)
        beyond = allowed - (self._false[before] - self._false[self._first])
        fraction = beyond / np.maximum(self._false[after] - self._false[before], 1)
        return self.recall_at(before, fraction * (self._true[after] - self._true[before]))
