"""Measure how well a sample's boxes and classes fit its objects, and the p-value of so good a fit."""

import math
from collections import Counter
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from detmap._utils.arrays import Counts, Flags, Floats, Indices
from detmap.data.boxes import Boxes
from detmap.data.dataset import Annotations, Detections, GroundTruth
from detmap.detection.align import Inputs, in_the_same_units
from detmap.detection.align_classes import align_classes
from detmap.errors import InputError
from detmap.geometry.box import box_pairs
from detmap.geometry.pairs import Candidates, Pairs
from detmap.ranking.order_kernel import group_rows, sort_groups_by_score

IOU_THRESHOLDS = (0.4, 0.5, 0.75, 0.9)
MOST_OBJECTS = 300
FEWER_PAIRS = (5, 8, 12, 16, 24, 32, 48)
LARGEST_BIAS = 0.08  # as a fraction of an object's width or height
# Almost any box fits a very large object. That the boxes stop leaving their images is then the better evidence.
CHANCE_OF_COMING_INSIDE = 3e-4
MANY_OUTSIDE, FEW_OUTSIDE = 0.3, 0.03  # fractions of the boxes that leave their images
FEWEST_BOXES = 8
_MARGIN = 0.05  # as a fraction of an image's width or height
_ROWS_LOOKED_AT = 500


def fraction_outside(annotations: Annotations, ground_truth: GroundTruth) -> float:
    """Estimate the fraction of boxes that clearly leave their images. Return 0 for few boxes or unknown sizes."""
    if len(annotations) < FEWEST_BOXES:
        return 0
    rows = slice(None, None, len(annotations) // _ROWS_LOOKED_AT + 1)
    boxes = annotations.boxes[rows].as_format("xywh")
    corner, size = boxes[:, :2], boxes[:, 2:]
    if not annotations.boxes.is_normalized:
        if ground_truth.image_sizes is None:
            return 0
        extent = ground_truth.image_sizes.take(annotations.image[rows], axis=0)
        corner, size = corner / extent, size / extent
    is_outside = np.maximum(-corner, corner + size - 1) > _MARGIN
    return int(np.count_nonzero(is_outside[:, 0] | is_outside[:, 1])) / len(boxes)


def best_rows(score: Floats, most: int) -> Indices:
    """Return the rows with the highest scores, the best first."""
    rows = np.arange(len(score), dtype=np.int32)
    sort_groups_by_score(rows, np.array([0, len(rows)], np.int32), score)
    return rows[:most]


class BoxFit:
    """How well the best detections fit some of the objects, whatever their classes. Both are in the same unit."""

    def __init__(self, ground_truth: GroundTruth, detections: Detections) -> None:
        self.ground_truth, self.detections = ground_truth, detections
        self.object_rows = np.arange(0, len(ground_truth), len(ground_truth) // MOST_OBJECTS + 1, dtype=np.int32)
        self.rows = best_rows(detections.score, len(ground_truth))  # more would fit objects by luck
        self.boxes, self.image = detections.boxes[self.rows], detections.image.take(self.rows)
        self._objects, self._starts = group_rows(ground_truth.image, len(ground_truth.images), self.object_rows)
        self._pairs = self._find_pairs(self.boxes, self.image)
        self.recalled = self._count_recalled(self._pairs)

    @classmethod
    def of(cls, sample: Inputs) -> Self | None:
        """Return None if the boxes cannot be brought to one unit."""
        try:
            return cls(*in_the_same_units(sample.ground_truth, sample.detections))
        except InputError:
            return None

    def _find_pairs(self, boxes: Boxes, image: Indices) -> Pairs:
        """Find the pairs that pass the lowest threshold, as indices into `boxes` and into `_objects`."""
        first, stop = self._starts.take(image), self._starts.take(image + 1)
        candidates = Candidates(np.arange(len(image), dtype=np.int32), first, stop, self._objects).select(stop > first)
        objects, is_region = self.ground_truth.boxes, np.zeros(len(self.ground_truth), bool)
        return box_pairs(
            candidates, IOU_THRESHOLDS[0], objects=objects, detections=boxes, is_region=is_region, arithmetic="corners"
        )

    def _count_recalled(self, pairs: Pairs) -> Counts:
        """Count the objects that some detection fits, per threshold."""
        return np.array([np.count_nonzero(np.bincount(pairs.object[pairs.iou >= iou])) for iou in IOU_THRESHOLDS])

    def recalled_by(self, boxes: Boxes, image: Indices) -> Counts:
        """Return what `recalled` would be if the detections had these boxes and images."""
        return self._count_recalled(self._find_pairs(boxes, image))

    def is_tight(self) -> bool:
        """Tell whether most objects are recalled at IoU 0.75, which leaves too few for other boxes to double AP."""
        return bool(self.recalled[IOU_THRESHOLDS.index(0.75)] > len(self.object_rows) / 2)

    def fraction_outside(self) -> float:
        """Return the fraction of the objects or of the detections that leave their images, whichever is larger."""
        return max(fraction_outside(rows, self.ground_truth) for rows in (self.ground_truth, self.detections))

    def best_pairs(self) -> tuple[Indices, Indices]:
        """Return the rows of the objects and detections that are each other's best match, the best pair first.

        The IoU tells overlapping objects apart, and the score chooses among several classes given to one box.
        """
        rank, of_object, iou = self._pairs
        order = best_rows(iou**4 * (1 - rank / len(self.rows)), len(iou))
        best = order[_is_first(of_object[order]) & _is_first(rank[order])]
        return self._objects[of_object[best]], self.rows[rank[best]]


def _is_first(values: Indices) -> Flags:
    """Mark the first occurrence of each value."""
    order, starts = group_rows(values, int(values.max(initial=0)) + 1)
    is_first: Flags = order[starts[values]] == np.arange(len(values))
    return is_first


def p_value_of_boxes(fit: BoxFit, as_read: BoxFit) -> float:
    """Return the chance of recalling so many objects, at the rate of the same boxes as read or moved elsewhere."""
    if _is_biased(fit):
        return 1
    objects, images = len(fit.object_rows), len(fit.ground_truth.images)
    offsets = product((0.25, 0.5, 0.75), (0, 0.25, 0.5, 0.75))
    moved = [fit.recalled_by(_moved(fit, each), fit.image) for each in offsets]
    # The 1 and 2 keep a rate above 0: that something was not seen does not make it impossible.
    rate = (np.sum(moved, axis=0) + 1) / (len(moved) * objects + 2)
    in_other_images = [fit.recalled_by(fit.boxes, (fit.image - step) % images) for step in range(1, images)[:4]]
    if in_other_images:  # a fixed camera shows the same boxes in every image, which must not excuse everything
        rate = np.maximum(rate, np.minimum(np.mean(in_other_images, axis=0) / objects, 1 / 2))
    rate = np.maximum(rate, as_read.recalled / objects)
    p_value = min(map(_binomial_tail, fit.recalled.tolist(), rate.tolist(), [objects] * len(rate)))
    comes_inside = as_read.fraction_outside() >= max(MANY_OUTSIDE, 3 * fit.fraction_outside())
    return p_value * CHANCE_OF_COMING_INSIDE if comes_inside else p_value


def _binomial_tail(successes: int, rate: float, trials: int) -> float:
    """Return the chance of so many successes. The rate is only an estimate, so less than twice its odds gives 1."""
    if successes * (1 - rate) <= 2 * rate * (trials - successes):
        return 1
    return sum(math.comb(trials, k) * rate**k * (1 - rate) ** (trials - k) for k in range(successes, trials + 1))


def _is_biased(fit: BoxFit) -> bool:
    """Tell whether an edge is off in one direction. Another box format can offset a detector's bias only in part."""
    object_rows, rows = fit.best_pairs()
    objects, boxes = fit.ground_truth.boxes[object_rows], fit.detections.boxes[rows]
    errors = (boxes.as_format("xyxy") - objects.as_format("xyxy")) / np.tile(objects.as_xywh()[:, 2:], 2)
    standard_error = errors.std(axis=0) / math.sqrt(len(rows))
    return bool((np.abs(errors.mean(axis=0)) - standard_error).max() > LARGEST_BIAS)


def _moved(fit: BoxFit, offsets: tuple[float, ...]) -> Boxes:
    """Shift each box cyclically within its image, by these fractions of the room that it has in x and y."""
    corner, size = np.hsplit(fit.boxes.as_xywh(), 2)
    sizes = fit.ground_truth.image_sizes
    extent = 1 if sizes is None or fit.boxes.is_normalized else sizes[fit.image]
    room = np.maximum(extent - size, 1e-9)
    return Boxes(np.hstack([(corner + room * offsets) % room, size]), "xywh", fit.boxes.is_normalized)


class ClassFit(NamedTuple):
    """The classes in the best pairs of a `BoxFit`."""

    label: Indices  # of all its objects
    true: Indices  # of the object of each pair
    predicted: Counts  # by the detection of each pair, or -1 for an unknown class

    @classmethod
    def of(cls, paired: Inputs, object_rows: Indices, partner_rows: Indices) -> Self | None:
        """Compare detections with the objects in `partner_rows`. Return None if the classes cannot be joined."""
        try:
            ground_truth, known = align_classes(paired.ground_truth, paired.detections, paired.options, is_part=True)
        except InputError:
            return None
        predicted = np.full(len(partner_rows), -1)
        predicted[slice(None) if known.source_row is None else known.source_row] = known.label
        return cls(ground_truth.label[object_rows], ground_truth.label[partner_rows], predicted)

    def accuracy(self) -> float:
        """Return the weighted fraction that is right. The best pairs weigh most, and each class the same, as in mAP."""
        weights = np.arange(len(self.true), 0, -1) / np.bincount(self.label)[self.true]
        return float(weights[self.predicted == self.true].sum() / weights.sum()) if len(weights) else 0


def p_value_of_classes(fit: ClassFit, as_read: ClassFit) -> float:
    """Bound the chance of so many right classes, had each detection fallen on an object drawn at random.

    A model that predicts one class for everything does no better than that. But no model learns to predict a class
    that has no objects, so a detection that does so as read counts as no more than a guess between two.
    """
    left, is_right = Counter(fit.label.tolist()), fit.predicted == fit.true
    has_no_objects = ~np.isin(as_read.predicted, as_read.label, kind="table")
    log_rates = []
    for label, is_guess in zip(fit.predicted[is_right].tolist(), has_no_objects[is_right], strict=True):
        log_rates.append(math.log(min(left[label] / left.total(), 1 / 2 if is_guess else 1)))
        left[label] -= 1

    # The worst pairs are often accidents that hide the evidence of the best, so the best are also tried alone.
    log_p_value = 0.0
    for most in (*FEWER_PAIRS, len(is_right)):
        pairs, right = min(most, len(is_right)), int(is_right[:most].sum())
        if 2 * right > pairs or pairs == len(is_right):
            log_p_value = min(log_p_value, math.log(math.comb(pairs, right)) + sum(log_rates[:right]))
    return math.exp(log_p_value)
