# mypy: allow-untyped-decorators, no-warn-return-any
"""Check, copy and select rows in one pass over a column, where NumPy would take several."""

import cython
import numpy as np
from cython.cimports.detmap._utils.views import (
    BytesOut,
    FloatsOut,
    FloatTable,
    FloatTableOut,
    Indices,
    IndicesOut,
    StridedFloatTable,
)
from cython.cimports.libc.math import fabs

from detmap._utils import arrays


def count_odd_boxes(boxes: FloatTable, *, has_corners: cython.bint, largest: cython.double) -> tuple[int, int]:
    """Count the boxes with a number that is NaN or beyond `largest`, and those with a negative size."""
    beyond: cython.Py_ssize_t = 0
    negative: cython.Py_ssize_t = 0
    row: cython.Py_ssize_t
    with cython.nogil:
        for row in range(boxes.shape[0]):
            box: cython.p_const_double = cython.address(boxes[row, 0])
            starts_within: cython.bint = (fabs(box[0]) <= largest) & (fabs(box[1]) <= largest)
            beyond += not (starts_within & (fabs(box[2]) <= largest) & (fabs(box[3]) <= largest))
            negative += (box[2] < box[0]) | (box[3] < box[1]) if has_corners else (box[2] < 0) | (box[3] < 0)
    return beyond, negative


def split_results(table: StridedFloatTable, *, boxes: FloatTableOut, score: FloatsOut) -> None:
    """Copy the boxes and scores out of N x 7 results. NumPy would call a function for each box."""
    row: cython.Py_ssize_t
    side: cython.Py_ssize_t
    with cython.nogil:
        for row in range(table.shape[0]):
            for side in range(4):
                boxes[row, side] = table[row, 1 + side]
            score[row] = table[row, 5]


def mark_used(column: Indices, is_used: BytesOut) -> None:
    """Do `is_used[column] = 1`. Several threads may share `is_used`."""
    row: cython.Py_ssize_t
    with cython.nogil:
        for row in range(column.shape[0]):
            if not is_used[column[row]]:  # writing again would take the cache line from the other threads
                is_used[column[row]] = 1


def kept_rows(column: Indices, new_index: Indices, part: slice) -> arrays.Indices:
    """Return the rows of `part` in which `new_index[column[row]]` is not negative."""
    start: cython.int = part.start
    stop: cython.int = part.stop
    rows = np.empty(stop - start, np.int32)
    kept: IndicesOut = rows
    count: cython.Py_ssize_t = 0
    row: cython.int
    with cython.nogil:
        for row in range(start, stop):
            kept[count] = row
            count += new_index[column[row]] >= 0
    return rows[:count]


def changes_nothing(new_index: Indices) -> bool:
    """Tell whether the indices are 0, 1, 2 and so on."""
    at: cython.Py_ssize_t
    for at in range(new_index.shape[0]):  # noqa: SIM110  (a generator would not be a C loop)
        if new_index[at] != at:
            return False
    return True
