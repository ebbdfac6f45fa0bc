# mypy: allow-untyped-decorators
"""Find the boxes around poses, which COCO's keypoint results do not state."""

import cython
from cython.cimports.detmap._utils.views import FloatTableOut
from cython.cimports.detmap.data.shapes.points_kernel import Points
from cython.cimports.libc.math import INFINITY


def find_boxes(points: Points, only_labeled: cython.bint, boxes: FloatTableOut) -> None:
    """Write the xywh box around the points of each row, or zeros if none counts."""
    row: cython.Py_ssize_t
    at: cython.Py_ssize_t
    with cython.nogil:
        for row in range(points.shape[0]):
            left, top, right, bottom = INFINITY, INFINITY, -INFINITY, -INFINITY
            for at in range(points.shape[1]):
                if not only_labeled or points[row, at, 2] > 0:
                    left, right = min(left, points[row, at, 0]), max(right, points[row, at, 0])
                    top, bottom = min(top, points[row, at, 1]), max(bottom, points[row, at, 1])
            if left > right:
                left = top = right = bottom = 0
            boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3] = left, top, right - left, bottom - top
