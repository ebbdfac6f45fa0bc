# mypy: allow-untyped-decorators, no-warn-return-any
"""The exponents of object keypoint similarity, in pycocotools' order of operations.

NumPy then computes `exp` and the sums, as it does in pycocotools, so that the last bit is the same.
"""

import cython
import numpy as np
from cython.cimports.detmap._utils.views import (
    BytesOut,
    ByteTable,
    Floats,
    FloatsOut,
    FloatTable,
    IndexTableOut,
    Indices,
    IndicesOut,
)
from cython.cimports.detmap.geometry.pose_kernel import Keypoint, Keypoints, Pose
from cython.cimports.libc.math import INFINITY

from detmap._utils import arrays
from detmap.geometry.pairs import Candidates

EPSILON = cython.declare(cython.const[cython.double], 2.220446049250313e-16)
# A point's similarity, exp(-x / 2), falls short of 1 by at least SLOPE * x or MOST_LOSS, whichever is less.
SLOPE = cython.declare(cython.const[cython.double], 0.158)
MOST_LOSS = cython.declare(cython.const[cython.double], 0.95)
SLACK = cython.declare(cython.const[cython.double], 0.999999)  # keeps rounding from ruling out a pair at the threshold


@cython.final
@cython.cclass
class PosePairFinder:
    """Points are rows of x, y, visibility, x, y, ... as float64 or float32. Boxes are left, top, width and height."""

    detection_points: ByteTable
    object_points: ByteTable
    object_boxes: FloatTable
    object_areas: Floats
    variances: Floats

    def __init__(
        self,
        detection_points: arrays.Floats,
        object_points: arrays.Floats,
        object_boxes: FloatTable,
        object_areas: Floats,
        variances: Floats,
    ) -> None:
        self.detection_points, self.object_points = detection_points.view(np.uint8), object_points.view(np.uint8)
        self.object_boxes, self.object_areas, self.variances = object_boxes, object_areas, variances

    def find(self, candidates: Candidates, lowest: cython.double) -> tuple[arrays.Indices, arrays.Floats]:
        """Return the pairs that may reach `lowest`, and their exponents.

        The pairs are 4 x N: the detection, the object, the index where the pair's exponents start, and how many points
        count. One more exponent comes first: minus infinity, which adds nothing to the sum.
        """
        detections: Indices = candidates.detections
        first: Indices = candidates.first
        stop: Indices = candidates.stop
        objects: Indices = candidates.objects
        points: cython.Py_ssize_t = self.variances.shape[0]
        sizes = candidates.stop - candidates.first
        pairs: IndexTableOut = np.empty((4, sizes.sum()), np.int32)
        exponents: FloatsOut = np.empty(pairs.shape[1] * (points + 1))
        one_pose: FloatsOut = np.empty(3 * points + 1)
        room: cython.p_double = cython.address(one_pose[0])
        memory: BytesOut = np.empty(int(sizes.max(initial=0)) * points * cython.sizeof(Keypoint) + 1, np.uint8)
        keypoints: Keypoints = cython.cast(Keypoints, cython.address(memory[0]))  # of one image and class
        counts: IndicesOut = np.empty(sizes.max(initial=0), np.int32)
        found: cython.Py_ssize_t = 0
        used: cython.Py_ssize_t = 0
        at: cython.Py_ssize_t
        nth: cython.int
        with cython.nogil:
            for at in range(detections.shape[0]):
                if at == 0 or first[at] != first[at - 1] or stop[at] != stop[at - 1]:
                    for nth in range(stop[at] - first[at]):
                        counts[nth] = self._load(objects[first[at] + nth], keypoints + nth * points, room)
                pose: Pose = _widened(self.detection_points, detections[at], 3 * points, room)
                for nth in range(stop[at] - first[at]):
                    if not _may_reach(lowest, pose, keypoints + nth * points, counts[nth]):
                        continue
                    pairs[0, found], pairs[1, found] = detections[at], first[at] + nth
                    pairs[2, found], pairs[3, found] = used, counts[nth]
                    out: cython.p_double = cython.address(exponents[used])
                    self._write_exponents(pose, objects[first[at] + nth], keypoints + nth * points, counts[nth], out)
                    found, used = found + 1, used + counts[nth] + 1
        return np.asarray(pairs)[:, :found], np.asarray(exponents)[:used]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _load(self, row: cython.int, keypoints: Keypoints, room: cython.p_double) -> cython.int:
        """Write an object's labeled points, and return their number.

        If it has none, pycocotools measures the distance to its box, tripled in size. That box stands for each point.
        """
        pose: Pose = _widened(self.object_points, row, 3 * self.variances.shape[0], room)
        slope: cython.double = SLOPE / (self.object_areas[row] + EPSILON)
        count: cython.int = 0
        at: cython.int
        for at in range(self.variances.shape[0]):
            x, y = pose[3 * at], pose[3 * at + 1]
            keypoints[count] = Keypoint(x, y, x, y, slope / self.variances[at], at)
            count += pose[3 * at + 2] > 0
        if count:
            return count
        x, y = self.object_boxes[row, 0], self.object_boxes[row, 1]
        width, height = self.object_boxes[row, 2], self.object_boxes[row, 3]
        for at in range(self.variances.shape[0]):
            keypoints[at] = Keypoint(
                x - width, y - height, x + width * 2, y + height * 2, slope / self.variances[at], at
            )
        return self.variances.shape[0]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _write_exponents(
        self, pose: Pose, row: cython.int, keypoints: Keypoints, count: cython.int, out: cython.p_double
    ) -> cython.void:
        area: cython.double = self.object_areas[row] + EPSILON
        out[0] = -INFINITY
        at: cython.int
        for at in range(count):
            out[at + 1] = _squared_distance(pose, keypoints + at) / self.variances[keypoints[at].index] / area / -2


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _may_reach(lowest: cython.double, pose: Pose, keypoints: Keypoints, count: cython.int) -> cython.bint:
    """Return False as soon as the points so far have lost too much for an OKS of `lowest`."""
    spare: cython.double = count * (1 - SLACK * lowest)
    at: cython.int
    for at in range(count):
        spare -= min(keypoints[at].slope * _squared_distance(pose, keypoints + at), MOST_LOSS)
        if spare < 0:
            return False
    return True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _squared_distance(pose: Pose, keypoint: Keypoints) -> cython.double:
    x: cython.double = pose[3 * keypoint.index]
    y: cython.double = pose[3 * keypoint.index + 1]
    dx: cython.double = x - min(max(x, keypoint.left), keypoint.right)
    dy: cython.double = y - min(max(y, keypoint.top), keypoint.bottom)
    return dx * dx + dy * dy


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
