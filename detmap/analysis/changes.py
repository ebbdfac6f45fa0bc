"""Pair the objects of two results, and find those that only one of the detectors finds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from detmap._utils import display
from detmap._utils.arrays import Flags, Floats, Indices
from detmap.analysis.outcome_table import Columns, box_columns, ids_of, titles_of
from detmap.analysis.pairing import Pairing, rows_of
from detmap.analysis.thresholds import DetectionResult
from detmap.data.protocol import Protocol
from detmap.detection.score_threshold import ClassThresholds, Threshold, ThresholdLike, plain_threshold, shown_score
from detmap.errors import InputError, Option, Phrase, counted
from detmap.evaluation.result import Result

EXAMPLES = 20


@dataclass(frozen=True)
class ChangedObjects:
    """The objects that B finds and A misses (fixed), and those that A finds and B misses (broken).

    Attributes:
        columns: A row per object, for `pandas.DataFrame`: `change` ("broken" or "fixed"), `image_id`, `image`, `class`,
            its box as `left`, `top`, `width` and `height`, and the scores `score_a` and `score_b` of the detections
            that match it, or NaN. The broken come first, and within each kind the most confidently found.
        thresholds: The score thresholds of A and of B.
        iou: The IoU threshold.
    """

    columns: Columns
    thresholds: tuple[Threshold, Threshold]
    iou: float

    def count(self, change: str) -> int:
        """Count the objects that are "fixed", or those that are "broken"."""
        return int(np.count_nonzero(self.columns["change"] == change))

    def examples(self, change: str, most: int = EXAMPLES) -> list[dict[str, Any]]:
        """Return the first rows that are "fixed", or those that are "broken", as dicts with None for NaN."""
        rows = np.flatnonzero(self.columns["change"] == change)[:most]
        values = zip(*(column[rows].tolist() for column in self.columns.values()), strict=True)
        return [
            {key: None if value != value else value for key, value in zip(self.columns, row, strict=True)}
            for row in values
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return the thresholds, and for `fixed` and `broken` the `count` and the first `examples`."""
        found = {kind: {"count": self.count(kind), "examples": self.examples(kind)} for kind in ("fixed", "broken")}
        return {"thresholds": list(map(plain_threshold, self.thresholds)), "iou": self.iou, **found}

    def __str__(self) -> str:
        scores = " and ".join(
            "per class" if isinstance(each, ClassThresholds) else display.exact(shown_score(each))
            for each in self.thresholds
        )
        title = f"{counted(self.count('fixed'), 'object')} fixed and {self.count('broken'):,} broken"
        title += f", at IoU {self.iou:g} and the score thresholds {scores}"
        rows = [*self.examples("broken", 5), *self.examples("fixed", 5)]
        shown = display.records(rows, without=["image_id", "score_a", "score_b"])
        return f"{title}\n{display.table(shown, (0, 1, 2))}" if rows else title


def changed_objects(
    a: DetectionResult, b: DetectionResult, threshold: ThresholdLike | None = None, *, iou: float | None = None
) -> ChangedObjects:
    """List the objects that a new detector has fixed, and those that it has broken.

    Args:
        a: The result of the baseline.
        b: The new result, on the same ground truth and under the same protocol.
        threshold: The lowest score to keep. By default each result's own threshold, or else that of its best F1.
        iou: Which of the protocol's IoU thresholds to use. By default the first.

    Returns:
        The objects that exactly one of the two finds.

    Example:
        >>> import detmap
        >>> a = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
        >>> b = detmap.evaluate("examples/coco/truth.json", "examples/coco/retrained.json")
        >>> changed_objects(a, b).count("fixed")
        1
    """
    old, new = Pairing(a, threshold, iou), Pairing(b, threshold, iou)
    (before, after, is_fixed), matches = changed_rows(old, new), new.matches
    columns = {
        "change": np.where(is_fixed, "fixed", "broken").astype(object),
        "image_id": ids_of(matches.images)[matches.object_image[after]],
        "image": titles_of(matches.images)[matches.object_image[after]],
        "class": titles_of(matches.classes)[matches.object_label[after]],
        **box_columns(new.ground_truth.boxes[after]),
        "score_a": np.nan_to_num(old.found_at[before], neginf=np.nan),
        "score_b": np.nan_to_num(new.found_at[after], neginf=np.nan),
    }
    return ChangedObjects(columns, (old.threshold, new.threshold), new.iou)


def changed_rows(a: Pairing, b: Pairing) -> tuple[Indices, Indices, Flags]:
    """Return the rows in A and in B of each object that only one finds, and whether it is fixed. Broken go first."""
    before, after = paired_objects(a.result, b.result)
    is_changed = a.is_missed[before] != b.is_missed[after]
    before, after = before[is_changed], after[is_changed]
    is_fixed = a.is_missed[before]
    order = np.lexsort([-np.where(is_fixed, b.found_at[after], a.found_at[before]), is_fixed])
    return before[order], after[order], is_fixed[order]


def classes_with_objects(result: Result) -> Indices:
    """Return the indices of the classes that two results on one ground truth have in common, in the same order.

    The indices can differ: if the ground truth lists no classes, each result adds those that its detector predicts.
    """
    return rows_of(np.bincount(result.matches.object_label) > 0)


def paired_objects(a: Result, b: Result) -> list[Indices]:
    """Return the rows in A and in B of the same objects. Refuse results of different protocols or ground truths."""
    _check_same_protocol(a.protocol, b.protocol)
    names = [list(map(result.matches.classes.title, classes_with_objects(result).tolist())) for result in (a, b)]
    is_alike = list(a.matches.images.ids) == list(b.matches.images.ids) and names[0] == names[1]
    if not is_alike or (rows := _in_the_same_order(a, b)) is None:
        raise InputError(
            "the models were scored on different images or objects.", "Score them on the same ground truth."
        )
    return rows


def _check_same_protocol(a: Protocol, b: Protocol) -> None:
    if a.iou_type != b.iou_type:
        raise InputError(
            f"the models were scored on different shapes: one with iou_type {a.iou_type}, one with {b.iou_type}.",
            Phrase("Name one shape for all with ", Option("iou_type"), "."),
        )
    if a != b:
        settings, others = a.to_dict(), b.to_dict()
        differing = ", ".join(key for key in settings if settings[key] != others[key])
        raise InputError(f"the models were scored under protocols that differ in {differing}.", "Score them alike.")


def _in_the_same_order(a: Result, b: Result) -> list[Indices] | None:
    """Pair the objects, in whatever order they are, or return None. Boxes must be equal if they have the same unit."""
    kept = [result.ground_truth for result in (a, b) if result.ground_truth is not None]
    boxes = [each.boxes.as_xywh().T for each in kept] if len(kept) == 2 else [np.empty((0, 0))] * 2
    are_units_mixed = len({each.boxes.is_normalized for each in kept}) > 1

    def columns(result: Result, coordinates: Floats) -> Floats:
        matches = result.matches
        class_index = np.searchsorted(classes_with_objects(result), matches.object_label)
        return np.array([*coordinates, *matches.object_counts.T, class_index, matches.object_image], np.float64)

    first, second = map(columns, (a, b), boxes)
    if first.shape != second.shape:
        return None
    if np.array_equal(first, second):
        return [np.arange(first.shape[1], dtype=np.int32)] * 2
    orders = [np.lexsort(each).astype(np.int32) for each in (first, second)]
    compared = slice(4 if are_units_mixed else 0, None)
    return orders if np.allclose(first[compared, orders[0]], second[compared, orders[1]], rtol=1e-9) else None
