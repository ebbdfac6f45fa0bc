# mypy: allow-untyped-decorators, no-warn-return-any
"""Fill and check the values of `BatchRows`. A batch is so small that each NumPy call would cost more than its work."""

from collections.abc import Callable

import cython
from cython.cimports.cpython.buffer import PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from cython.cimports.detmap._utils.intrinsics import load_word
from cython.cimports.detmap._utils.views import FloatTable, FloatTableOut
from cython.cimports.libc.math import fabs, floor
from cython.cimports.libc.stdint import int64_t, uint64_t


def copy_columns(
    arrays: list[object],
    counts: list[int],
    table: FloatTableOut,
    first: cython.int,
    width: cython.int,
    conform: Callable[[int], object],
) -> None:
    """Widen each image's array into its rows of `table`, from column `first` on.

    An array must be float32, float64 or int64, in the right shape. Any other is replaced by `conform(image)`.
    """
    row: cython.Py_ssize_t = 0
    image: cython.Py_ssize_t
    for image in range(len(arrays)):
        count: cython.Py_ssize_t = counts[image]
        if not _copy(arrays[image], count, table, row, first, width):
            was_copied = _copy(conform(image), count, table, row, first, width)
            assert was_copied
        row += count


@cython.cfunc
def _copy(
    array: object,
    count: cython.Py_ssize_t,
    table: FloatTableOut,
    first_row: cython.Py_ssize_t,
    first: cython.int,
    width: cython.int,
) -> cython.bint:
    view = cython.declare(cython.Py_buffer)
    try:
        PyObject_GetBuffer(array, cython.address(view), PyBUF_RECORDS_RO)
    except (TypeError, ValueError):
        return False
    kind: cython.char = view.format[0] if view.format[1] == 0 else 0  # a prefix tells of another order or alignment
    is_int64: cython.bint = kind == ord("q") or (kind == ord("l") and view.itemsize == 8)  # "q" on Windows
    is_plain: cython.bint = kind == ord("f") or kind == ord("d") or is_int64
    is_plain &= view.ndim == 1 + (width > 1) and view.shape[0] == count and (width == 1 or view.shape[1] == width)
    row: cython.Py_ssize_t
    column: cython.int
    for column in range(width * is_plain):
        at: cython.p_char = cython.cast(cython.p_char, view.buf) + column * view.strides[view.ndim - 1]
        for row in range(first_row, first_row + count):
            table[row, first + column] = _number(at, kind)
            at += view.strides[0]
    PyBuffer_Release(cython.address(view))
    return is_plain


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _number(at: cython.p_char, kind: cython.char) -> cython.double:
    if kind == ord("f"):
        return cython.cast(cython.p_float, at)[0]
    return cython.cast(cython.p_double, at)[0] if kind == ord("d") else cython.cast(cython.pointer[int64_t], at)[0]


def is_ordinary(table: FloatTable, has_corners: cython.bint, largest: cython.double) -> bool:
    """Tell whether all rows are clearly valid: a box, a whole label, and a score or else an area and two flags."""
    has_area: cython.bint = table.shape[1] > 6
    is_fine: cython.bint = True
    row: cython.Py_ssize_t
    column: cython.int
    for row in range(table.shape[0]):
        for column in range(table.shape[1]):
            is_fine &= fabs(table[row, column]) <= largest or (has_area and column == 5)
        is_fine &= (table[row, 2] >= table[row, 0] * has_corners) & (table[row, 3] >= table[row, 1] * has_corners)
        is_fine &= table[row, 4] == floor(table[row, 4])
        if has_area:
            is_fine &= not (table[row, 5] < 0 or table[row, 5] > largest)
            is_fine &= (table[row, 6] == 0 or table[row, 6] == 1) and (table[row, 7] == 0 or table[row, 7] == 1)
    return is_fine


def digests(table: FloatTable, counts: list[int]) -> list[int]:
    """Return a checksum of each image's rows."""
    checksums = []
    row: cython.Py_ssize_t = 0
    column: cython.int
    for count in counts:
        digest: uint64_t = 1
        stop: cython.Py_ssize_t = row + count
        while row < stop:
            of_row: uint64_t = 0
            for column in range(table.shape[1]):
                of_row = _mixed(of_row ^ load_word(cython.address(table[row, column])))
            digest = _mixed(digest + of_row)
            row += 1
        checksums.append(digest)
    return checksums


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _mixed(word: uint64_t) -> uint64_t:
    word = (word ^ (word >> 32)) * cython.cast(uint64_t, 0x9E3779B97F4A7C15)
    return word ^ (word >> 29)
