# mypy: allow-untyped-decorators, no-warn-return-any
"""The exponents of object keypoint similarity, in pycocotools' order of operations.

NumPy then computes `exp` and the sums, as it does in pycocotools, so that the last bit is the same.
"""

import cython
import numpy as np
from cython.cimports.detmap._utils.views import Bytes, ByteTable, Floats, FloatsOut, FloatTable, IndexTableOut, Indices
from cython.cimports.libc.math import INFINITY

from detmap._utils import arrays
from detmap.geometry.pairs import Candidates

EPSILON = cython.declare(cython.const[cython.double], 2.220446049250313e-16)
FLOOR = cython.declare(cython.const[cython.double], 0.05)  # exp(-x / 2) is at most FLOOR or 1 - SLOPE * x
SLOPE = cython.declare(cython.const[cython.double], 0.158)
SLACK = cython.declare(cython.const[cython.double], 0.999999)  # keeps rounding from ruling out a pair at the threshold

Pose = cython.typedef(cython.p_const_double)


@cython.final
@cython.cclass
class PosePairFinder:
    """Points are rows of x, y, visibility, x, y, ... as float64 or float32. Boxes are left, top, width and height."""

    detection_points: ByteTable
    object_points: ByteTable
    has_labels: Bytes
    object_boxes: FloatTable
    object_areas: Floats
    variances: Floats
    slopes: Floats

    def __init__(
        self,
        detection_points: arrays.Floats,
        object_points: arrays.Floats,
        has_labels: arrays.Flags,
        object_boxes: FloatTable,
        object_areas: Floats,
        variances: arrays.Floats,
    ) -> None:
        self.detection_points, self.object_points = detection_points.view(np.uint8), object_points.view(np.uint8)
        self.has_labels, self.object_boxes, self.object_areas = has_labels.view(np.uint8), object_boxes, object_areas
        self.variances, self.slopes = variances, SLOPE / variances

    def find(self, candidates: Candidates, lowest: cython.double) -> tuple[arrays.Indices, arrays.Floats]:
        """Return the pairs that may reach `lowest`, and their exponents.

        The pairs are 3 x N: the detection, the object, and the index where the pair's exponents start. The first of
        those is minus infinity, which adds nothing to the sum.
        """
        detections: Indices = candidates.detections
        first: Indices = candidates.first
        stop: Indices = candidates.stop
        objects: Indices = candidates.objects
        numbers: cython.Py_ssize_t = 3 * self.variances.shape[0]
        most = int((candidates.stop - candidates.first).sum())
        pairs: IndexTableOut = np.empty((3, most), np.int32)
        exponents: FloatsOut = np.empty(most * (self.variances.shape[0] + 1))
        room: FloatsOut = np.empty(2 * numbers + 1)
        own_room: cython.p_double = cython.address(room[0])
        count: cython.Py_ssize_t = 0
        used: cython.Py_ssize_t = 0
        candidate: cython.Py_ssize_t
        position: cython.int
        with cython.nogil:
            for candidate in range(detections.shape[0]):
                pose: Pose = _widened(self.detection_points, detections[candidate], numbers, own_room)
                for position in range(first[candidate], stop[candidate]):
                    other: Pose = _widened(self.object_points, objects[position], numbers, own_room + numbers)
                    out: cython.p_double = cython.address(exponents[used]) + 1
                    points: cython.Py_ssize_t = self._exponents(pose, other, objects[position], lowest, out)
                    if points:
                        pairs[0, count], pairs[1, count], pairs[2, count] = detections[candidate], position, used
                        exponents[used] = -INFINITY
                        count, used = count + 1, used + points + 1
        return np.asarray(pairs)[:, :count], np.asarray(exponents)[:used]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _exponents(
        self, pose: Pose, other: Pose, target: cython.int, lowest: cython.double, out: cython.p_double
    ) -> cython.Py_ssize_t:
        """Write an exponent per point that counts, and return how many, or 0 if the pair cannot reach `lowest`."""
        points: cython.Py_ssize_t = self.variances.shape[0]
        least_visibility: cython.double = 0 if self.has_labels[target] else -INFINITY  # all points count, or some
        area: cython.double = self.object_areas[target] + EPSILON
        box: cython.p_const_double = cython.address(self.object_boxes[target, 0])
        at: cython.Py_ssize_t
        if self.has_labels[target]:
            for at in range(points):
                out[at] = _squared(pose[3 * at] - other[3 * at], pose[3 * at + 1] - other[3 * at + 1])
        else:
            for at in range(points):
                out[at] = _squared(_beyond(pose[3 * at], box[0], box[2]), _beyond(pose[3 * at + 1], box[1], box[3]))
        spare: cython.double = 0  # the most by which the points' similarities can exceed `lowest`, times the area
        for at in range(points):
            most: cython.double = max(area - self.slopes[at] * out[at], FLOOR * area)
            spare += (most - SLACK * lowest * area) * (other[3 * at + 2] > least_visibility)
        if spare < 0:
            return 0
        count: cython.Py_ssize_t = 0
        for at in range(points):
            out[count] = out[at] / self.variances[at] / area / -2
            count += other[3 * at + 2] > least_visibility
        return count


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _widened(table: ByteTable, row: cython.int, numbers: cython.Py_ssize_t, room: cython.p_double) -> Pose:
    """Return a row of a table as float64."""
    if table.shape[1] == 8 * numbers:
        return cython.cast(Pose, cython.address(table[row, 0]))
    narrow: cython.p_const_float = cython.cast(cython.p_const_float, cython.address(table[row, 0]))
    at: cython.Py_ssize_t
    for at in range(numbers):
        room[at] = narrow[at]
    return room


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _squared(dx: cython.double, dy: cython.double) -> cython.double:
    return dx * dx + dy * dy


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _beyond(coordinate: cython.double, start: cython.double, size: cython.double) -> cython.double:
    """Measure to the tripled box, as pycocotools does for an object without labeled points."""
    return max(0.0, (start - size) - coordinate) + max(0.0, coordinate - (start + size * 2))
