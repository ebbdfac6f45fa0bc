# mypy: allow-untyped-decorators, no-warn-return-any
"""Loops over long lists of Python objects, such as the ids and names of a million images."""

from collections.abc import Sequence
from typing import Any

import cython
import numpy as np
from cython.cimports.detmap._utils.views import CountsOut, Indices

from detmap._utils import arrays


def pick(values: Sequence[Any], indices: Sequence[int] | arrays.Indices) -> list[Any]:
    """Return the items at these indices. A negative index counts from the end."""
    chosen: Indices = np.ascontiguousarray(indices, np.int32)
    with cython.boundscheck(True), cython.wraparound(True):
        return [values[chosen[at]] for at in range(chosen.shape[0])]


def as_int64(values: Sequence[Any]) -> arrays.Counts | None:
    """Return the values as an array, or None unless there are some and all are 64-bit integers."""
    if not len(values) or type(values[0]) is not int:
        return None
    column = arrays.new_column(len(values), np.int64)
    numbers: CountsOut = column
    at: cython.Py_ssize_t
    try:
        for at in range(numbers.shape[0]):
            value = values[at]
            if type(value) is not int:
                return None
            numbers[at] = value
    except OverflowError:
        return None
    return column
