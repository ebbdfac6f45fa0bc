"""CrowdHuman's Jaccard index (JI) of each image, which rests on the best assignment instead of the greedy one."""

import numpy as np

from detmap._utils.arrays import Counts, Flags, Indices
from detmap._utils.extras import import_scipy
from detmap._utils.ragged import joined_ranges
from detmap.geometry.pairs import Geometry, Pairs

SCORE_THRESHOLDS = 0.1 * np.arange(10)  # a score must be above
MOST_INSIDE = 0.5  # an unmatched object is excused if more of it lies inside one ignored box
EPSILON = 1e-6


class JaccardIndex:
    """Fills `by_image`, shape (images, score thresholds). It is NaN where an image has nothing that counts."""

    def __init__(self, geometry: Geometry, counts: Flags, is_ignored: Flags) -> None:
        self._assign = import_scipy("optimize", "the Jaccard index").linear_sum_assignment
        self._ground_truth, self._detections = geometry.ground_truth, geometry.detections
        self._counts, self._is_ignored = counts & ~is_ignored, is_ignored
        self._corners = self._ground_truth.boxes.as_format("xyxy")
        self._thresholds_passed = np.searchsorted(SCORE_THRESHOLDS, self._detections.score)
        self._is_excused = np.zeros(len(self._detections), bool)
        self.by_image = np.full((len(self._ground_truth.images), len(SCORE_THRESHOLDS)), np.nan)

    def compute(self, images: slice, detections: Indices, objects: Indices, pairs: Pairs) -> None:
        """Compute one block of images, from its rows in order of image and the pairs that pass the IoU threshold."""
        object_image, partner = self._ground_truth.image[objects] - images.start, objects[pairs.object]
        self._is_excused[pairs.detection[self._is_ignored[partner]]] = True
        predicted = self._count(detections[~self._is_excused[detections]], images)
        starts = np.searchsorted(object_image, np.arange(len(predicted) + 1))
        is_required = self._required(objects, starts)
        labeled = np.bincount(object_image, is_required, len(predicted))[:, None]

        cell, rows, columns = self._best_matches(
            images, Pairs._make(each[self._counts[partner]] for each in pairs), starts
        )
        matched, excused_detections, excused_objects = (
            np.bincount(cell, weights, predicted.size).reshape(predicted.shape)
            for weights in (None, self._is_excused[rows], ~is_required[columns])
        )
        union = (labeled + excused_objects) + (predicted + excused_detections) - matched
        self.by_image[images] = np.where(union > 0, matched / (union + EPSILON), np.nan)

    def _best_matches(self, images: slice, pairs: Pairs, starts: Counts) -> Counts:
        """Match one to one with the greatest total IoU, in each cell of an image and a score threshold.

        Return the cell, the detection and the object of each match, shape (3, matches).
        """
        is_new = np.diff(pairs.detection, prepend=-1) != 0
        slot, rows = np.cumsum(is_new) - 1, pairs.detection[is_new]
        slot_starts = np.searchsorted(self._detections.image[rows] - images.start, np.arange(len(starts)))
        pair_starts, kept = np.searchsorted(slot, slot_starts), self._count(rows, images)
        cells, matches = np.arange(kept.size).reshape(kept.shape), [np.empty((3, 0), np.int64)]
        for at in np.flatnonzero(np.diff(pair_starts)).tolist():
            own, counts = slice(pair_starts[at], pair_starts[at + 1]), kept[at].tolist()
            cost = np.zeros((slot_starts[at + 1] - slot_starts[at], starts[at + 1] - starts[at]))
            cost[slot[own] - slot_starts[at], pairs.object[own] - starts[at]] = -pairs.iou[own]
            best = {count: self._assign(cost[:count]) for count in set(counts)}  # the rows are in order of score
            row, column = map(np.concatenate, zip(*map(best.__getitem__, counts), strict=True))
            cell = cells[at].repeat(np.minimum(kept[at], cost.shape[1]))
            matches.append(np.array([cell, rows[row + slot_starts[at]], column + starts[at]])[:, cost[row, column] < 0])
        return np.concatenate(matches, axis=1)

    def _count(self, detections: Indices, images: slice) -> Counts:
        """Count the detections by image and score threshold."""
        width = len(SCORE_THRESHOLDS) + 1
        cell = (self._detections.image[detections] - np.int64(images.start)) * width + self._thresholds_passed[
            detections
        ]
        exactly = np.bincount(cell, minlength=(images.stop - images.start) * width).reshape(-1, width)
        return np.cumsum(exactly[:, :0:-1], axis=1)[:, ::-1]

    def _required(self, objects: Indices, starts: Counts) -> Flags:
        """Mark which of a block's objects count even if they are unmatched. `starts` divides them by image."""
        is_required, corners = self._counts[objects], self._corners[objects]
        ignored = np.flatnonzero(self._is_ignored[objects])
        image = np.searchsorted(starts, ignored, side="right") - 1
        sizes = np.diff(starts)[image]
        other = joined_ranges(starts[image], sizes)
        region, box = corners[ignored.repeat(sizes)], corners[other]
        overlap = np.maximum(np.minimum(region[:, 2:], box[:, 2:]) - np.maximum(region[:, :2], box[:, :2]), 0)
        inside = overlap.prod(axis=1) / ((box[:, 2:] - box[:, :2]).prod(axis=1) + EPSILON)
        is_required[other[inside > MOST_INSIDE]] = False
        return is_required
