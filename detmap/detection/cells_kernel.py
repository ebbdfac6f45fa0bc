# mypy: allow-untyped-decorators, no-warn-return-any
"""Loops over the cells of a block of images. A cell is one class in one image."""

from typing import NamedTuple

import cython
import numpy as np
from cython.cimports.detmap._utils.intrinsics import prefetch
from cython.cimports.detmap._utils.views import ByteTable, CountTableOut, Floats, IndexTableOut, Indices, IndicesOut

from detmap._utils import arrays
from detmap.geometry.pairs import Candidates

FIRST = cython.declare(cython.const[cython.int], 0)
STOP = cython.declare(cython.const[cython.int], 1)
SEEN = cython.declare(cython.const[cython.int], 2)
AHEAD = cython.declare(cython.const[cython.int], 48)  # rows: the next image's may lie anywhere in the table


class ImageRows(NamedTuple):
    """The rows of a table, grouped by image: image `i` has `rows[starts[i]:starts[i + 1]]`."""

    rows: arrays.Indices
    starts: arrays.Indices
    label: arrays.Indices  # the class of each row of the table

    def block(self, images: slice) -> "ImageRows":
        """Return a view of only these images."""
        return self._replace(starts=self.starts[images.start : images.stop + 1])


def find_candidates(
    *,
    detections: ImageRows,
    objects: ImageRows,
    class_count: int,
    max_detections: cython.int,
    rank: IndicesOut,
    ranks_whole_image: cython.bint = False,
) -> Candidates:
    """Write each detection's `rank` in its cell or image. Return those within the limit whose cell has objects.

    Within an image, the detections must be in order of falling score, and the objects in order of class.
    """
    detection_rows: Indices = detections.rows
    detection_starts: Indices = detections.starts
    detection_label: Indices = detections.label
    object_rows: Indices = objects.rows
    object_starts: Indices = objects.starts
    object_label: Indices = objects.label
    images: cython.Py_ssize_t = detection_starts.shape[0] - 1
    columns = np.empty((3, detection_starts[images] - detection_starts[0] + 1), np.int32)
    out: IndexTableOut = columns
    cells: IndexTableOut = np.zeros((class_count, 3), np.int32)  # of the current image
    count: cython.Py_ssize_t = 0
    last_object: cython.Py_ssize_t = object_starts[images] - 1
    last_detection: cython.Py_ssize_t = detection_starts[images] - 1
    image: cython.Py_ssize_t
    at: cython.Py_ssize_t
    with cython.nogil:
        for image in range(images):
            for at in range(object_starts[image], object_starts[image + 1]):
                prefetch(cython.address(object_label[object_rows[min(at + AHEAD, last_object)]]))
                label: cython.int = object_label[object_rows[at]]
                if cells[label, STOP] == 0:
                    cells[label, FIRST] = at - object_starts[0]
                cells[label, STOP] = at - object_starts[0] + 1
            for at in range(detection_starts[image], detection_starts[image + 1]):
                prefetch(cython.address(detection_label[detection_rows[min(at + AHEAD, last_detection)]]))
                row: cython.int = detection_rows[at]
                cell: cython.p_int = cython.address(cells[detection_label[row], 0])
                first: cython.int = cell[FIRST]
                stop: cython.int = cell[STOP]
                seen: cython.int = cell[SEEN]
                index: cython.int = at - detection_starts[image] if ranks_whole_image else seen
                rank[row], cell[SEEN] = index, seen + 1
                out[0, count], out[1, count], out[2, count] = row, first, stop
                count += (stop != 0) & (index < max_detections)
            for at in range(object_starts[image], object_starts[image + 1]):
                cells[object_label[object_rows[at]], STOP] = 0
            for at in range(detection_starts[image], detection_starts[image + 1]):
                cells[detection_label[detection_rows[at]], SEEN] = 0
    return Candidates._make([*columns[:, :count], objects.rows[object_starts[0] : object_starts[images]]])


def raise_outcomes(
    *,
    detections: ImageRows,
    image_labels: ImageRows,
    kinds: Indices,
    class_count: int,
    outcome_by_kinds: Indices,
    outcome: IndicesOut,
) -> None:
    """Raise each detection's `outcome` to the one for the `kinds` of image label in its cell, which are bit flags."""
    rows: Indices = detections.rows
    starts: Indices = detections.starts
    label: Indices = detections.label
    label_rows: Indices = image_labels.rows
    label_starts: Indices = image_labels.starts
    labeled_class: Indices = image_labels.label
    cell_kinds: IndicesOut = np.zeros(class_count, np.int32)  # of the current image
    image: cython.Py_ssize_t
    at: cython.int
    with cython.nogil:
        for image in range(starts.shape[0] - 1):
            for at in range(label_starts[image], label_starts[image + 1]):
                cell_kinds[labeled_class[label_rows[at]]] |= kinds[label_rows[at]]
            for at in range(starts[image], starts[image + 1]):
                row: cython.int = rows[at]
                outcome[row] = max(outcome[row], outcome_by_kinds[cell_kinds[label[row]]])
            for at in range(label_starts[image], label_starts[image + 1]):
                cell_kinds[labeled_class[label_rows[at]]] = 0


def count_objects(label: Indices, counts: ByteTable, class_count: int) -> arrays.Counts:
    """Count the objects that are marked in `counts`, shape (objects, area ranges), by area range and class."""
    table = np.zeros((counts.shape[1], class_count), np.int64)
    totals: CountTableOut = table
    row: cython.Py_ssize_t
    area: cython.Py_ssize_t
    for row in range(counts.shape[0]):
        for area in range(counts.shape[1]):
            totals[area, label[row]] += counts[row, area]
    return table


def classify_sizes(areas: Floats, *, edges: Floats, size_class: IndicesOut) -> None:
    """Number each area by where it lies among the rising `edges`: 0 below the first, 1 on it, 2 above it, and so on."""
    row: cython.Py_ssize_t
    edge: cython.Py_ssize_t
    with cython.nogil:
        for row in range(areas.shape[0]):
            area: cython.double = areas[row]
            below: cython.Py_ssize_t = 0
            for edge in range(edges.shape[0]):
                below += area > edges[edge]
            size_class[row] = 2 * below + (below < edges.shape[0] and area == edges[below])
