"""Refuse 3D detections whose three sizes are in another order than the objects' height, width and length."""

from dataclasses import replace
from itertools import permutations

import numpy as np

from detmap._utils.arrays import Floats
from detmap.checks.misread import MisreadError
from detmap.data.protocol import Protocol
from detmap.data.shapes.cuboids import Cuboids
from detmap.detection.align import Inputs
from detmap.detection.matching import match
from detmap.geometry.cuboid import CuboidGeometry

MOST_PAIRS = 2_000
GROSS_ERROR, GROSS_GAIN = 0.6, 3  # an error is the sum of the three absolute logarithms of a pair's size ratios
SLIGHT_GAIN, BEYOND_CHANCE = 1.2, 4.5  # the latter in standard deviations of a sign test
_SIZES = ("height", "width", "length")
_BY_2D_BOX = Protocol(name="boxes")


def refuse_other_size_order(inputs: Inputs) -> None:
    """Pair the rows by their 2D boxes, and refuse them if another order of the sizes clearly fits better in 3D."""
    ground_truth, detections = inputs.aligned()
    matches = match(ground_truth, detections, _BY_2D_BOX, keep_partners=True)
    assert matches.partners is not None
    rows = np.flatnonzero(matches.is_true_positive(0)).astype(np.int32)
    rows = rows[:: 1 + len(rows) // MOST_PAIRS]
    partners = matches.partners.object[matches.outcome[rows], 0, 0]
    ground_truth, detections = ground_truth.take(partners), detections.take(rows)
    target, detected = ground_truth.shapes, detections.shapes
    if not (isinstance(target, Cuboids) and isinstance(detected, Cuboids)):
        return
    pairs = np.flatnonzero(target.sizes.all(axis=1) & detected.sizes.all(axis=1)).astype(np.int32)
    errors = {
        order: np.abs(np.log(detected.sizes[pairs][:, order] / target.sizes[pairs])).sum(axis=1)
        for order in permutations(range(3))
    }
    best = min(errors, key=lambda order: errors[order].sum())
    if not (len(pairs) and _is_clearly_lower(errors[best], errors[0, 1, 2])):
        return

    def mean_iou(shapes: Cuboids) -> float:
        geometry = CuboidGeometry(ground_truth, replace(detections, shapes=shapes), ground_truth.is_crowd, _BY_2D_BOX)
        return float(geometry.ious(pairs, pairs).mean())

    as_read, reordered = mean_iou(detected), mean_iou(replace(detected, sizes=detected.sizes[:, best]))
    if reordered > as_read:  # otherwise the boxes are right: width and length may be swapped for a quarter turn
        written = ", ".join(_SIZES[index] for index in np.argsort(best))
        raise MisreadError(
            f"the sizes seem to be in the order {written}. Read that way, the mean 3D IoU of the detections that match "
            f"in 2D rises from {as_read:.2f} to {reordered:.2f}.",
            f"Write them in KITTI's order: {', '.join(_SIZES)}.",
            location=detections.origin.name,
        )


def _is_clearly_lower(other: Floats, as_read: Floats) -> bool:
    """Tell whether the errors are far lower, or else somewhat lower and in more pairs than chance would give."""
    if as_read.mean() > max(GROSS_ERROR, GROSS_GAIN * other.mean()):
        return True
    lead = np.sign(as_read - other).sum()
    return bool(as_read.mean() > SLIGHT_GAIN * other.mean() and lead > BEYOND_CHANCE * np.sqrt(len(other)))
