# mypy: allow-untyped-decorators, no-warn-return-any
"""Find the pairs of boxes with enough IoU. Every operation is in the references' order, to keep the last bit.

The objects of a crowded image and class are sorted by their left edge, so a detection meets only those near it.
"""

import cython
import numpy as np
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.detmap._utils.intrinsics import prefetch
from cython.cimports.detmap._utils.views import Bytes, BytesOut, FloatsOut, FloatTable, Indices, IndicesOut
from cython.cimports.detmap.geometry.box_kernel import BoxFormat, Extent, Target
from cython.cimports.detmap.ranking.order_kernel import Entries, sort_rows
from cython.cimports.libc.math import fabs

from detmap._utils.arrays import enlarged
from detmap.geometry.pairs import Candidates, Pairs
from detmap.ranking.order_kernel import sorting_room

CROWDED = cython.declare(cython.const[cython.int], 16)
AHEAD = cython.declare(cython.const[cython.int], 12)  # how many boxes early each is fetched from memory
TESTS_BETWEEN_SIGNALS = cython.declare(cython.const[cython.Py_ssize_t], 50_000_000)


@cython.final
@cython.cclass
class BoxPairFinder:
    """Finds the pairs of one block of images. `is_region` marks objects whose IoU is over the detection's area."""

    object_boxes: FloatTable
    object_layout: BoxFormat
    detection_boxes: FloatTable
    detection_layout: BoxFormat
    is_region: Bytes
    from_sizes: cython.bint
    extra: cython.double
    in_float32: cython.bint
    union_epsilon: cython.float  # only in float32

    detections: Indices
    first: Indices
    stop: Indices
    objects: Indices
    lowest: cython.double

    is_arranged: BytesOut
    target_memory: BytesOut
    targets: cython.pointer[Target]
    lefts: FloatsOut
    order: IndicesOut
    room: BytesOut

    count: cython.Py_ssize_t
    pair_detection: IndicesOut
    pair_object: IndicesOut
    pair_iou: FloatsOut

    def __init__(
        self,
        object_boxes: FloatTable,
        object_layout: int,
        detection_boxes: FloatTable,
        detection_layout: int,
        is_region: Bytes,
        from_sizes: bool,
        extra_pixel: bool,
        in_float32: bool,
        union_epsilon: float,
    ) -> None:
        self.object_boxes, self.object_layout = object_boxes, object_layout
        self.detection_boxes, self.detection_layout = detection_boxes, detection_layout
        self.is_region, self.from_sizes, self.extra = is_region, from_sizes, extra_pixel
        self.in_float32, self.union_epsilon = in_float32, union_epsilon

    def find(self, candidates: Candidates, lowest: float, most_pairs: int) -> Pairs | None:
        """Return the pairs whose IoU is at least `lowest`, or None if there are more than `most_pairs`."""
        self.detections, self.first, self.stop, self.objects = candidates
        self.lowest, self.count = lowest, 0
        largest_cell = int((candidates.stop - candidates.first).max(initial=1))
        self._allocate(len(candidates.objects) + 1, largest_cell)
        pairs = Pairs(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))
        with cython.nogil:
            self._load_targets()
        done: cython.Py_ssize_t = 0
        while done < self.detections.shape[0]:
            PyErr_CheckSignals()
            if self.count > most_pairs:
                return None
            if self.count + largest_cell > len(pairs.iou):
                size = 2 * self.count + largest_cell + len(candidates.detections)
                pairs = Pairs._make([enlarged(column[: self.count], size) for column in pairs])
                self.pair_detection, self.pair_object, self.pair_iou = pairs
            with cython.nogil:
                done = self._find_some(done)
        return Pairs._make([column[: self.count] for column in pairs])

    def _allocate(self, objects: int, largest_cell: int) -> None:
        self.is_arranged = np.zeros(objects, np.uint8)
        self.target_memory = np.empty(objects * cython.sizeof(Target), np.uint8)
        self.targets = cython.cast(cython.pointer[Target], cython.address(self.target_memory[0]))
        self.lefts, self.order = np.empty(largest_cell), np.empty(largest_cell, np.int32)
        self.room = sorting_room(largest_cell)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _find_some(self, candidate: cython.Py_ssize_t) -> cython.Py_ssize_t:
        """Continue from `candidate` until the pairs are full or signals are due, and return where it stopped."""
        tests: cython.Py_ssize_t = 0
        while candidate < self.detections.shape[0] and tests < TESTS_BETWEEN_SIGNALS:
            first: cython.int = self.first[candidate]
            count: cython.int = self.stop[candidate] - first
            if self.count + count > self.pair_iou.shape[0]:
                break
            ahead: cython.int = self.detections[min(candidate + AHEAD, self.detections.shape[0] - 1)]
            prefetch(cython.address(self.detection_boxes[ahead, 0]))
            if count > CROWDED and not self.is_arranged[first]:
                self._arrange(first, count)
            self._pair_up(self.detections[candidate], self.targets + first, count)
            candidate, tests = candidate + 1, tests + count
        return candidate

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _load_targets(self) -> cython.void:
        position: cython.int
        for position in range(self.objects.shape[0]):
            ahead: cython.int = self.objects[min(position + AHEAD, self.objects.shape[0] - 1)]
            prefetch(cython.address(self.object_boxes[ahead, 0]))
            self._load_target(position, self.targets + position)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _load_target(self, position: cython.int, target: cython.pointer[Target]) -> cython.void:
        row: cython.int = self.objects[position]
        target.extent = self._extent(cython.address(self.object_boxes[row, 0]), self.object_layout)
        target.position, target.is_region = position, self.is_region[row]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _arrange(self, first: cython.int, count: cython.int) -> cython.void:
        """Sort the targets of one crowded image and class by their left edge."""
        targets: cython.pointer[Target] = self.targets + first
        index: cython.int
        for index in range(count):
            self.order[index], self.lefts[index] = index, targets[index].extent.left
        room: Entries = cython.cast(Entries, cython.address(self.room[0]))
        sort_rows(cython.address(self.order[0]), count, cython.address(self.lefts[0]), False, room)
        reach: cython.double = -1e300
        for index in range(count):
            self._load_target(first + self.order[index], targets + index)
            reach = targets[index].reach = max(reach, targets[index].extent.right)
        self.is_arranged[first] = True

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _pair_up(self, detection: cython.int, target: cython.pointer[Target], count: cython.int) -> cython.void:
        box: Extent = self._extent(cython.address(self.detection_boxes[detection, 0]), self.detection_layout)
        end: cython.pointer[Target] = target + count
        if count <= CROWDED or self.lowest <= 0:
            while target < end:
                self._add(detection, box, target)
                target += 1
            return
        # To cover a fraction of a box's area, a target must cover that fraction of its width and of its height.
        in_x: cython.double = 0.99 * self.lowest * ((box.right - box.left) + self.extra) - self.extra
        in_y: cython.double = 0.99 * self.lowest * ((box.bottom - box.top) + self.extra) - self.extra
        target = _first_within_reach(target, count, box.left, in_x)
        while target < end and box.right - target.extent.left > in_x:
            spare_x: cython.double = (target.extent.right - box.left) - in_x
            spare_y: cython.double = min(target.extent.bottom - box.top, box.bottom - target.extent.top) - in_y
            if min(spare_x, spare_y) > 0:
                self._add(detection, box, target)
            target += 1

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _add(self, detection: cython.int, box: Extent, target: cython.pointer[Target]) -> cython.void:
        """Write the pair without a branch. The next one overwrites it unless its IoU is high enough."""
        iou: cython.double = self._iou(box, target)
        self.pair_detection[self.count], self.pair_object[self.count] = detection, target.position
        self.pair_iou[self.count] = iou
        self.count += iou >= self.lowest

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _extent(self, box: cython.p_const_double, box_format: BoxFormat) -> Extent:
        """Compute the edges and area, by way of the four numbers that the protocol's reference would be given."""
        width: cython.double = box[2]
        height: cython.double = box[3]
        extent: Extent = Extent(box[0], box[1], box[0] + width, box[1] + height, 0)
        if box_format == BoxFormat.CXCYWH:
            extent = Extent(box[0] - width / 2, box[1] - height / 2, box[0] + width / 2, box[1] + height / 2, 0)
        elif box_format != BoxFormat.XYWH:
            x: cython.int = box_format == BoxFormat.YXYX
            extent = Extent(box[x], box[1 - x], box[2 + x], box[3 - x], 0)
            width, height = extent.right - extent.left, extent.bottom - extent.top
        if self.in_float32:
            extent = Extent(_single(extent.left), _single(extent.top), _single(extent.right), _single(extent.bottom), 0)
            width, height = _single(extent.right - extent.left), _single(extent.bottom - extent.top)
        elif self.from_sizes:
            extent.right, extent.bottom = extent.left + width, extent.top + height
        else:
            width, height = extent.right - extent.left, extent.bottom - extent.top
        extent.area = (width + self.extra) * (height + self.extra)
        return extent

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _iou(self, box: Extent, target: cython.pointer[Target]) -> cython.double:
        other: Extent = target.extent
        width: cython.double = (min(box.right, other.right) - max(box.left, other.left)) + self.extra
        height: cython.double = (min(box.bottom, other.bottom) - max(box.top, other.top)) + self.extra
        if self.in_float32:
            if min(width, height) <= 0:
                return 0
            part: cython.float = _single(width) * _single(height)
            whole: cython.float = _single(box.area)
            return part / ((whole if target.is_region else (whole + _single(other.area)) - part) + self.union_epsilon)
        # Whether two boxes intersect cannot be predicted, so clipping at zero is faster than a branch.
        intersection: cython.double = (width + fabs(width)) * 0.5 * ((height + fabs(height)) * 0.5)
        union: cython.double = box.area if target.is_region else (box.area + other.area) - intersection
        return intersection / union if union > 0 else 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _single(value: cython.double) -> cython.float:
    return cython.cast(cython.float, value)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _first_within_reach(
    target: cython.pointer[Target], count: cython.int, left: cython.double, least: cython.double
) -> cython.pointer[Target]:
    """Skip the targets that all end no more than `least` past `left`, by bisection."""
    while count > 1:
        half: cython.int = count >> 1
        target += half * (target[half - 1].reach - left <= least)
        count -= half
    return target
