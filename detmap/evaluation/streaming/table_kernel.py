# mypy: allow-untyped-decorators, no-warn-return-any
"""Fill and check the values of `BatchRows`. A batch is so small that each NumPy call would cost more than its work."""

from collections.abc import Callable
from typing import Any

import cython
import numpy as np
from cython.cimports.cpython.buffer import PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from cython.cimports.detmap._utils.intrinsics import load_word
from cython.cimports.detmap._utils.views import Counts, Floats, FloatTable, FloatTableOut, Indices
from cython.cimports.detmap.data.shapes.packing import BODY, FORM, LENGTH, STRING
from cython.cimports.libc.math import fabs, floor, isnan
from cython.cimports.libc.stdint import int64_t, uint64_t

from detmap._utils.tensors import as_array


def read_table(
    images: list[Any],
    labels: list[Any],
    counts: list[int],
    entries: tuple[Any, ...],
    name: str,
    conform: Callable[[Any, int], object],
) -> Any:
    """Widen each image's arrays into its rows of one table, in the columns that `entries` give for their keys.

    An array must be float32, float64 or int64, in the right shape. Any other is replaced by `conform(entry, image)`.
    """
    values = np.empty((sum(counts), entries[len(entries) - 1].first_column + 1))
    table: FloatTableOut = values
    first: cython.int
    width: cython.int
    image: cython.Py_ssize_t
    for entry in entries:
        key, first, width, default = entry
        row: cython.Py_ssize_t = 0
        for image in range(len(images)):
            count: cython.Py_ssize_t = counts[image]
            array = labels[image] if key == "labels" else images[image].get(key)
            if array is not None and type(array) is not np.ndarray:
                array = as_array(array, f"{name}: {key}")
            if array is None and default is not None:
                table[row : row + count, first : first + width] = cython.cast(cython.double, default)
            elif not _copy(array, count, table, row, first, width):
                was_copied = _copy(conform(entry, image), count, table, row, first, width)
                assert was_copied
            row += count
    return values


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


def is_ordinary(table: FloatTable, has_corners: cython.bint, may_lack_box: cython.bint, largest: cython.double) -> bool:
    """Tell whether all rows are clearly valid: a box, a whole label, and a score or else an area and two flags."""
    has_area: cython.bint = table.shape[1] > 6
    is_fine: cython.bint = True
    row: cython.Py_ssize_t
    column: cython.int
    for row in range(table.shape[0]):
        has_box: cython.bint = not (may_lack_box and isnan(table[row, 0]))
        for column in range(0 if has_box else 4, table.shape[1]):
            is_fine &= fabs(table[row, column]) <= largest or (has_area and column == 5)
        if has_box:
            is_fine &= (table[row, 2] >= table[row, 0] * has_corners) & (table[row, 3] >= table[row, 1] * has_corners)
        is_fine &= table[row, 4] == floor(table[row, 4])
        if has_area:
            is_fine &= not (table[row, 5] < 0 or table[row, 5] > largest)
            is_fine &= (table[row, 6] == 0 or table[row, 6] == 1) and (table[row, 7] == 0 or table[row, 7] == 1)
    return is_fine


def checksums(table: FloatTable, counts: list[int]) -> list[int]:
    """Return a checksum of each image's rows. It is 0 for an image without rows."""
    digests = []
    row: cython.Py_ssize_t = 0
    column: cython.int
    for count in counts:
        digest: uint64_t = 0
        stop: cython.Py_ssize_t = row + count
        while row < stop:
            of_row: uint64_t = 0
            for column in range(table.shape[1]):
                of_row = _mixed(of_row ^ load_word(cython.address(table[row, column])))
            digest = _mixed(digest + of_row + 1)
            row += 1
        digests.append(digest)
    return digests


def mask_checksums(values: Floats, start: Counts, length: Indices, counts: list[int]) -> list[int]:
    """Return a checksum of each image's packed masks. It is 0 for an image without masks."""
    digests = []
    row: cython.Py_ssize_t = 0
    for count in counts:
        digest: uint64_t = 0
        stop: cython.Py_ssize_t = row + count
        while row < stop:
            digest = _mixed(digest + _mask_checksum(cython.address(values[start[row]]), length[row]) + 1)
            row += 1
        digests.append(digest)
    return digests


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _mask_checksum(mask: cython.p_const_double, length: cython.int) -> uint64_t:
    digest: uint64_t = 0
    at: cython.int
    for at in range(length):
        word: uint64_t = load_word(cython.address(mask[at]))
        if at == length - 1 and at >= BODY and mask[FORM] == STRING:  # the bytes after the string were never written
            word <<= 8 * (-cython.cast(int64_t, mask[LENGTH]) & 7)
        digest = _mixed(digest ^ word)
    return digest


def have_sizes(sizes: FloatTable, counts: list[int], image_sizes: FloatTableOut, may_fill: cython.bint) -> bool:
    """Tell whether each mask has the height and width of its image. NaN equals nothing.

    With `may_fill`, an image whose height is 0 takes the size of its first mask.
    """
    row: cython.Py_ssize_t = 0
    image: cython.Py_ssize_t
    for image in range(len(counts)):
        stop: cython.Py_ssize_t = row + counts[image]
        while row < stop:
            if may_fill and image_sizes[image, 0] == 0:
                image_sizes[image, 0], image_sizes[image, 1] = sizes[row, 0], sizes[row, 1]
            if sizes[row, 0] != image_sizes[image, 0] or sizes[row, 1] != image_sizes[image, 1]:
                return False
            row += 1
    return True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _mixed(word: uint64_t) -> uint64_t:
    word = (word ^ (word >> 32)) * cython.cast(uint64_t, 0x9E3779B97F4A7C15)
    return word ^ (word >> 29)
