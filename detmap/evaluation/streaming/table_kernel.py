# mypy: allow-untyped-decorators, no-warn-return-any
"""Fill and check the values of `BatchRows`. A batch is so small that each NumPy call would cost more than its work."""

from typing import Any

import cython
import numpy as np
from cython.cimports.cpython.buffer import PyBUF_ND, PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from cython.cimports.detmap._utils.intrinsics import load_word
from cython.cimports.detmap._utils.views import Counts, Floats, FloatTable, FloatTableOut, Indices
from cython.cimports.detmap.data.shapes.packing import BODY, FORM, LENGTH, STRING
from cython.cimports.detmap.evaluation.streaming.table_kernel import Block
from cython.cimports.libc.math import fabs, isnan
from cython.cimports.libc.stdint import int64_t, uint64_t

from detmap._utils.tensors import as_array
from detmap.errors import InputError

# As in `batch.py`.
LABEL = cython.declare(cython.const[cython.int], 4)
SCORE = cython.declare(cython.const[cython.int], 5)
AREA = cython.declare(cython.const[cython.int], 5)
CROWD = cython.declare(cython.const[cython.int], 6)
DIFFICULT = cython.declare(cython.const[cython.int], 7)

NEVER_ROUNDED = cython.declare(cython.const[cython.int], 256)  # even bfloat16 holds every whole number up to this
_ndarray, _empty = cython.declare(object, np.ndarray), cython.declare(object, np.empty)


def read_table(images: list[Any], reader: Any) -> tuple[list[int], Any]:
    """Widen each image's arrays into its rows of one table. Return the number of rows of each image, and the table.

    The entries of `reader`, a `RowReader`, give the columns of each key: the labels first, and any keypoints last.
    An array must be float32, float64 or int64, in the right shape. The reader converts or refuses any other.
    """
    entries: tuple[Any, ...] = reader.entries
    arrays = [_arrays(images, entry.key, reader) for entry in entries]
    counts = [0 if labels is None else labels.size for labels in arrays[0]]
    last = entries[len(entries) - 1]
    columns: cython.Py_ssize_t = last.first_column + (last.width or _pose_width(arrays[len(entries) - 1], counts))
    values = _empty((sum(counts), columns))
    first_row: cython.p_double = _whole(values).start
    first: cython.Py_ssize_t
    width: cython.Py_ssize_t
    for at in range(len(entries)):
        entry = entries[at]
        first, width = entry.first_column, entry.width
        _fill(Block(first_row + first, 0, width or columns - first, columns), entry, arrays[at], counts, images, reader)
    return counts, values


@cython.cfunc
def _arrays(images: list[Any], key: object, reader: Any) -> list[Any]:
    """Return what each image holds under this key as a NumPy array, or None."""
    arrays: list[Any] = []
    for image in images:
        given = cython.cast(dict, image).get(key) if type(image) is dict else image.get(key)
        if given is not None and type(given) is not _ndarray:
            try:
                given = as_array(given, "")
            except InputError as error:  # the name is put in front only now, since making it takes time
                raise InputError(f"{reader.locate(key, len(arrays))}{error}") from None
        arrays.append(given)
    return arrays


@cython.cfunc
def _pose_width(arrays: list[Any], counts: list[int]) -> cython.Py_ssize_t:
    """Return the number of columns that the first pose takes. If it is faulty, any multiple of 3 will do."""
    for at in range(len(arrays)):
        if counts[at]:
            shape: Any = () if arrays[at] is None else arrays[at].shape
            return 3 * max(shape[1] if len(shape) == 3 else shape[1] // 3 if len(shape) == 2 else 1, 1)
    return 0


@cython.cfunc
@cython.exceptval(-1)
def _fill(block: Block, entry: Any, arrays: list[Any], counts: list[int], images: list[Any], reader: Any) -> cython.int:
    """Fill the columns of one entry, image by image."""
    default, are_labels = entry.default, entry.first_column == LABEL
    index: cython.Py_ssize_t
    for index in range(len(arrays)):
        array, block.rows = arrays[index], counts[index]
        if array is None and default is not None:
            _set_all(block, default)
        elif not _copy(array, block):
            was_copied = _copy(reader.conform(images[index], index, entry, counts[index], block.columns), block)
            assert was_copied
        if are_labels and not _are_within(block, NEVER_ROUNDED) and array.dtype.kind == "f":
            reader.refuse_rounded_labels(images[index], index)
        block.start += block.rows * block.step
    return 0


@cython.cfunc
@cython.exceptval(check=False)
def _set_all(block: Block, value: cython.double) -> cython.void:
    row: cython.Py_ssize_t
    column: cython.Py_ssize_t
    for row in range(block.rows):
        for column in range(block.columns):
            block.start[row * block.step + column] = value


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _are_within(block: Block, largest: cython.double) -> cython.bint:
    """Tell whether no number of the block is NaN, or further from 0 than `largest`."""
    are_within: cython.bint = True
    row: cython.Py_ssize_t
    column: cython.Py_ssize_t
    for row in range(block.rows):
        for column in range(block.columns):
            are_within &= fabs(block.start[row * block.step + column]) <= largest
    return are_within


@cython.cfunc
@cython.exceptval(-1)
def _copy(array: object, block: Block) -> cython.bint:
    """Copy an array into the block, or return False if it has another type or shape."""
    view = cython.declare(cython.Py_buffer)
    try:
        PyObject_GetBuffer(array, cython.address(view), PyBUF_RECORDS_RO)
    except (TypeError, ValueError):
        return False
    kind: cython.char = view.format[0] if view.format[1] == 0 else 0  # a prefix tells of another order or alignment
    is_int64: cython.bint = kind == ord("q") or (kind == ord("l") and view.itemsize == 8)  # "q" on Windows
    is_plain: cython.bint = (kind == ord("f") or kind == ord("d") or is_int64) and _fits(cython.address(view), block)
    row: cython.Py_ssize_t
    column: cython.Py_ssize_t
    for row in range(block.rows * is_plain):
        at: cython.p_char = cython.cast(cython.p_char, view.buf) + row * view.strides[0]
        for column in range(block.columns):
            block.start[row * block.step + column] = _number(at + column * view.strides[view.ndim - 1], kind)
    PyBuffer_Release(cython.address(view))
    return is_plain


@cython.cfunc
@cython.exceptval(check=False)
def _fits(view: cython.pointer[cython.Py_buffer], block: Block) -> cython.bint:
    """Tell whether an array has the shape of the block. A row of keypoints may be split into triples."""
    if view.ndim == 0 or view.shape[0] != block.rows:
        return False
    if block.rows == 0 or view.ndim == 1:
        return block.rows == 0 or block.columns == 1
    if view.ndim == 3:
        return view.shape[2] == 3 and 3 * view.shape[1] == block.columns and view.strides[1] == 3 * view.strides[2]
    return view.ndim == 2 and view.shape[1] == block.columns


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _number(at: cython.p_char, kind: cython.char) -> cython.double:
    if kind == ord("f"):
        return cython.cast(cython.p_float, at)[0]
    return cython.cast(cython.p_double, at)[0] if kind == ord("d") else cython.cast(cython.pointer[int64_t], at)[0]


@cython.cfunc
def _whole(values: object) -> Block:
    """Return all of a float64 table. It is valid as long as the table is; a memoryview takes far longer to make."""
    view = cython.declare(cython.Py_buffer)
    PyObject_GetBuffer(values, cython.address(view), PyBUF_ND)
    is_table: cython.bint = view.ndim == 2 and view.itemsize == 8
    block: Block = Block(cython.cast(cython.p_double, view.buf), 0, 0, 0)
    if is_table:
        block.rows, block.columns, block.step = view.shape[0], view.shape[1], view.shape[1]
    PyBuffer_Release(cython.address(view))
    assert is_table
    return block


def is_ordinary(
    values: object,
    are_targets: cython.bint,
    has_corners: cython.bint,
    may_lack_box: cython.bint,
    largest: cython.double,
) -> bool:
    """Tell whether all rows are clearly valid: a box, a whole label, a score or an area and two flags, and any pose."""
    table: Block = _whole(values)
    after: cython.int = DIFFICULT + 1 if are_targets else SCORE
    if not _are_within(Block(table.start + after, table.rows, table.columns - after, table.step), largest):
        return False
    index: cython.Py_ssize_t
    for index in range(table.rows):
        row: cython.p_double = table.start + index * table.step
        if not (_is_box(row, has_corners, largest) or (may_lack_box and isnan(row[0]))):
            return False
        if not (fabs(row[LABEL]) <= largest and row[LABEL] == cython.cast(int64_t, row[LABEL])):
            return False
        if are_targets and (row[AREA] < 0 or row[AREA] > largest or not _are_flags(row[CROWD], row[DIFFICULT])):
            return False
    return True


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_box(box: cython.p_double, has_corners: cython.bint, largest: cython.double) -> cython.bint:
    has_size: cython.bint = (box[2] >= box[0] * has_corners) & (box[3] >= box[1] * has_corners)
    return has_size & _are_within(Block(box, 1, 4, 0), largest)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _are_flags(first: cython.double, second: cython.double) -> cython.bint:
    return (first == 0 or first == 1) and (second == 0 or second == 1)


def checksums(values: object, counts: list[int]) -> list[int]:
    """Return a checksum of each image's rows of a float64 table. It is 0 for an image without rows."""
    table: Block = _whole(values)
    digests = []
    count: cython.Py_ssize_t
    for count in counts:
        digests.append(_checksum(table.start, count * table.columns))
        table.start += count * table.columns
    return digests


@cython.cfunc
@cython.exceptval(check=False)
def _checksum(numbers: cython.p_double, count: cython.Py_ssize_t) -> uint64_t:
    """Mix the numbers in four lanes, which the processor works on at once."""
    lanes = cython.declare(uint64_t[4], [1, 2, 3, 4])
    at: cython.Py_ssize_t
    lane: cython.int
    for at in range(0, count - 3, 4):
        for lane in range(4):
            lanes[lane] = _mixed(lanes[lane] + load_word(numbers + at + lane) + 1)
    digest: uint64_t = count
    for at in range(count - count % 4, count):
        digest = _mixed(digest + load_word(numbers + at))
    for lane in range(4 if count else 0):
        digest = _mixed(digest + lanes[lane])
    return digest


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
