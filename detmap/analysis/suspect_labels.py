"""Find the labels that a model's confident detections contradict: missing ones, wrong classes and bad boxes."""

from typing import Any

import numpy as np

from detmap._utils.arrays import Flags, Floats, Indices
from detmap.analysis.error_analysis import BACKGROUND_IOU
from detmap.analysis.outcome_table import box_columns
from detmap.analysis.pairing import Pairing, rows_of, take
from detmap.analysis.thresholds import DetectionResult, check_most
from detmap.data.dataset import Annotations
from detmap.data.protocol import Protocol
from detmap.detection.overlaps import overlapping_pairs
from detmap.detection.score_threshold import ThresholdLike
from detmap.geometry.pairs import Pairs

SAME_OBJECT_IOU = 0.5  # neighbors in a dense scene touch, but seldom overlap this much
GOOD_BOX_IOU = 0.7


def likely_missing_labels(
    result: DetectionResult, threshold: ThresholdLike | None = None, *, most: int = 10, iou: float | None = None
) -> list[dict[str, Any]]:
    """List the confident false positives that lie on no labeled object. They may touch one.

    Args:
        result: What `evaluate` returned. A `FoldResult` stands for all folds pooled.
        threshold: The lowest score to keep. By default the result's own threshold, or else that of the best F1.
        most: The largest number of entries to return.
        iou: Which of the protocol's IoU thresholds to use. By default the first.

    Returns:
        One dict per detection, the most suspect first, with `image`, `image_id`, `class`, `score` and its box as
        `left`, `top`, `width` and `height`.

    Example:
        >>> import detmap
        >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
        >>> [row["score"] for row in likely_missing_labels(result, 0.0)]
        [0.66, 0.22]
    """
    return Suspects(Pairing(result, threshold, iou)).missing_labels(most)


def likely_wrong_classes(
    result: DetectionResult, threshold: ThresholdLike | None = None, *, most: int = 10, iou: float | None = None
) -> list[dict[str, Any]]:
    """List the objects that the model detects as another class, with a higher score than as their own.

    Args:
        result: What `evaluate` returned. A `FoldResult` stands for all folds pooled.
        threshold: The lowest score to keep. By default the result's own threshold, or else that of the best F1.
        most: The largest number of entries to return.
        iou: Which of the protocol's IoU thresholds to use. By default the first.

    Returns:
        One dict per object, the most suspect first, with `image`, `image_id`, `class`, the detection's
        `predicted_class`, `score` and `iou`, and the object's box as `left`, `top`, `width` and `height`.

    Example:
        >>> import detmap
        >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
        >>> likely_wrong_classes(result)
        []
    """
    return Suspects(Pairing(result, threshold, iou)).wrong_classes(most)


def likely_bad_boxes(
    result: DetectionResult, threshold: ThresholdLike | None = None, *, most: int = 10, iou: float | None = None
) -> list[dict[str, Any]]:
    """List the objects that the model detects under their own class, but with an IoU below 0.7.

    Args:
        result: What `evaluate` returned. A `FoldResult` stands for all folds pooled.
        threshold: The lowest score to keep. By default the result's own threshold, or else that of the best F1.
        most: The largest number of entries to return.
        iou: Which of the protocol's IoU thresholds to use. By default the first.

    Returns:
        One dict per object, the most suspect first, with `image`, `image_id`, `class`, the detection's `score` and
        `iou`, and the object's box as `left`, `top`, `width` and `height`.

    Example:
        >>> import detmap
        >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
        >>> all(row["iou"] < 0.7 for row in likely_bad_boxes(result))
        True
    """
    return Suspects(Pairing(result, threshold, iou)).bad_boxes(most)


class Suspects:
    """Computes the three lists from a pairing that other analyses share."""

    def __init__(self, pairing: Pairing) -> None:
        self._pairing, self._score = pairing, pairing.matches.score
        self._near = pairing.overlaps(pairing.is_false_positive, pairing.is_counted, BACKGROUND_IOU)
        self._is_same_class = pairing.is_same_class(self._near)
        self._highest_iou = _highest(self._near.detection, self._near.iou, len(self._score))
        self._floor = float(self._score.min(initial=0))  # below 0 for logits
        self._trust = self._local_precision()

    def _local_precision(self) -> Floats:
        """Estimate how often detections like each one are right: the precision of its class times that of its size."""
        pairing, is_true_positive = self._pairing, self._pairing.sweeps.is_true_positive
        rows = rows_of((is_true_positive & pairing.is_kept) | pairing.is_false_positive)
        octave = np.frexp(np.sqrt(pairing.detections.boxes[rows].areas()))[1]
        by_class = _smoothed_mean(is_true_positive[rows], pairing.matches.label[rows])
        trust = np.zeros(len(self._score))
        trust[rows] = by_class * _smoothed_mean(is_true_positive[rows], octave - octave.min(initial=0))
        return trust

    def missing_labels(self, most: int) -> list[dict[str, Any]]:
        """Rank by confidence, lowered for a box that lies within or around an object of its class."""
        pairing, near = self._pairing, self._near
        is_alone = pairing.is_false_positive & (self._highest_iou < SAME_OBJECT_IOU)
        is_alone[self._on_unscored_objects(is_alone)] = False
        rivals = near.where(self._is_same_class & is_alone[near.detection])
        areas = pairing.detections.boxes[rivals.detection].areas(), pairing.ground_truth.boxes[rivals.object].areas()
        intersection = rivals.iou * (areas[0] + areas[1]) / (1 + rivals.iou)
        nested = intersection / np.maximum(np.minimum(*areas), intersection).clip(np.finfo(float).tiny)
        doubt = _highest(rivals.detection, nested**4, len(is_alone))  # near 0 for a neighbor that only touches
        rows = rows_of(is_alone)
        rows = rows[_most_suspect(self._confidence(rows) * (1 - doubt[rows]), rows, most)]
        return self._entries(pairing.detections, pairing.matches.label, rows, {"score": self._score[rows].tolist()})

    def _on_unscored_objects(self, detections: Flags) -> Indices:
        """Find the marked detections that lie on a crowd, a difficult object, or one of a class that was left out."""
        pairing, scored = self._pairing, self._pairing.ground_truth
        rows = pairing.overlaps(detections, ~pairing.is_counted, SAME_OBJECT_IOU).detection
        labeled = scored.with_all_classes
        if labeled is None or labeled.images is not scored.images:
            return rows
        left_out = rows_of((scored.classes.find_ids(labeled.classes.ids) < 0)[labeled.label])
        by_box = Protocol(name="boxes")  # the shapes of those classes were never checked
        pairs = overlapping_pairs(labeled, pairing.detections, by_box, SAME_OBJECT_IOU, left_out, rows_of(detections))
        return np.append(rows, pairs.detection)

    def wrong_classes(self, most: int) -> list[dict[str, Any]]:
        """Rank by confidence and IoU. Only the lead over the score of the object's own class counts."""
        matches, near, own_score = self._pairing.matches, self._near, self._pairing.found_at
        pairs = near.where(~self._is_same_class & (near.iou >= self._highest_iou[near.detection].clip(SAME_OBJECT_IOU)))
        pairs = pairs.where(self._score[pairs.detection] > own_score[pairs.object])
        confidence = self._confidence(pairs.detection, above=own_score[pairs.object].clip(self._floor))
        pairs = take(pairs, _most_suspect(confidence * pairs.iou, pairs.object, most))
        predicted = list(map(matches.classes.title, matches.label[pairs.detection].tolist()))
        return self._object_entries(pairs, {"predicted_class": predicted})

    def bad_boxes(self, most: int) -> list[dict[str, Any]]:
        """Rank by confidence, and put first an IoU that is far from good, yet not that of a mere neighbor."""
        near = self._near
        # A false positive that lies on another object says nothing of this one.
        is_elsewhere = self._highest_iou[near.detection] > near.iou.clip(SAME_OBJECT_IOU)
        false_positives = near.where(self._is_same_class & ~is_elsewhere)
        parts = [self._pairing.true_positives, false_positives]
        pairs = Pairs._make(map(np.concatenate, zip(*parts, strict=True)))
        best = _highest(pairs.object, pairs.iou, len(self._pairing.ground_truth))[pairs.object]
        pairs = pairs.where(pairs.iou == best)
        label = self._pairing.matches.label[pairs.detection]
        usually_good = _smoothed_mean(pairs.iou >= GOOD_BOX_IOU, label)[pairs.iou < GOOD_BOX_IOU]
        pairs = pairs.where(pairs.iou < GOOD_BOX_IOU)
        suspicion = self._confidence(pairs.detection) * usually_good * pairs.iou * (GOOD_BOX_IOU - pairs.iou)
        return self._object_entries(take(pairs, _most_suspect(suspicion, pairs.object, most)), {})

    def _confidence(self, detections: Indices, above: Floats | None = None) -> Floats:
        """Weigh the scores, or their lead `above` other scores, by how often such detections are right."""
        return (self._score[detections] - (self._floor if above is None else above)) * self._trust[detections]

    def _object_entries(self, pairs: Pairs, columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
        columns = {**columns, "score": self._score[pairs.detection].tolist(), "iou": pairs.iou.tolist()}
        return self._entries(self._pairing.ground_truth, self._pairing.matches.object_label, pairs.object, columns)

    def _entries(
        self, annotations: Annotations, label: Indices, rows: Indices, columns: dict[str, list[Any]]
    ) -> list[dict[str, Any]]:
        matches, images = self._pairing.matches, annotations.image[rows].tolist()
        columns = {
            "image": list(map(matches.images.title, images)),
            "image_id": [matches.images.ids[image] for image in images],
            "class": list(map(matches.classes.title, label[rows].tolist())),
            **columns,
            **{name: column.tolist() for name, column in box_columns(annotations.boxes[rows]).items()},
        }
        return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _highest(rows: Indices, values: Floats, count: int) -> Floats:
    """Return the highest of each row's values, or 0 for a row that has none."""
    highest = np.zeros(count)
    np.maximum.at(highest, rows, values)
    return highest


def _smoothed_mean(flags: Flags, group: Indices) -> Floats:
    """Give each flag the mean of its group, drawn toward one half if the group is small."""
    mean: Floats = (np.bincount(group, flags) + 1) / (np.bincount(group) + 2)
    return mean[group]


def _most_suspect(suspicion: Floats, rows: Indices, most: int) -> Indices:
    """Return the indices of the highest suspicions, with only the highest one of each row."""
    check_most(most)
    order = np.lexsort((rows, -suspicion)).astype(np.int32)
    return order[np.sort(np.unique(rows[order], return_index=True)[1])[:most]]
