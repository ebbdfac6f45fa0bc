# mypy: allow-untyped-decorators, no-warn-return-any
"""Check all boxes in one pass, where NumPy would take four."""

import cython
from cython.cimports.detmap._utils.views import FloatTable
from cython.cimports.libc.math import fabs


def are_valid(boxes: FloatTable, *, has_corners: cython.bint, largest: cython.double) -> bool:
    """Tell whether no number is NaN or beyond `largest`, and no size is negative. `has_corners` means xyxy or yxyx."""
    is_valid: cython.bint = True
    row: cython.Py_ssize_t
    with cython.nogil:
        for row in range(boxes.shape[0]):
            box: cython.p_const_double = cython.address(boxes[row, 0])
            is_valid &= (fabs(box[0]) <= largest) & (fabs(box[1]) <= largest)
            is_valid &= (box[2] <= largest) & (box[3] <= largest)
            is_valid &= (box[2] >= box[0]) & (box[3] >= box[1]) if has_corners else (box[2] >= 0) & (box[3] >= 0)
    return is_valid
