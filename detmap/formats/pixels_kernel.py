# mypy: allow-untyped-decorators, no-warn-return-any
"""Encode arrays of pixels as packed RLE masks, which `data/shapes/packing.pxd` describes.

RLE runs down the columns, but arrays are stored row by row. A run ends where a pixel differs from the one above it, so
the array is compared with itself one row later, in order of memory, and only the few changes are sorted by column.
"""

import cython
import numpy as np
from cython.cimports.detmap._utils.intrinsics import equal_bytes_64, trailing_zeros
from cython.cimports.detmap._utils.views import ByteTable, CountsOut, FloatsOut, IndicesOut, Text
from cython.cimports.detmap.data.shapes.packing import BODY, FORM, HEIGHT, LENGTH, STRING, WIDTH
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcmp

from detmap._utils import arrays

BLOCK = cython.declare(cython.const[cython.int], 256)  # bytes that one call of memcmp may skip


def pack_pixels(
    masks: ByteTable, height: int64_t, width: int64_t, is_column_major: cython.bint, length: IndicesOut
) -> arrays.Floats:
    """Return the packed masks end to end, and write the `length` of each. A row of `masks` holds one mask's pixels."""
    pixels: int64_t = masks.shape[1]
    stride: int64_t = 1 if is_column_major else width  # such a mask is read as one long column
    changes: cython.uint[::1] = np.empty(pixels + stride, np.uint32)  # only the pages that are used cost anything
    slots: CountsOut = np.empty(stride + 1, np.int64)
    packed: FloatsOut = np.empty(masks.shape[0] * (BODY + 2 * width))
    used: int64_t = 0
    row: cython.Py_ssize_t
    with cython.nogil:
        for row in range(masks.shape[0]):
            count: int64_t = _find_changes(cython.address(masks[row, 0]), pixels, stride, cython.address(changes[0]))
            if used + BODY + count + 1 > packed.shape[0]:
                with cython.gil:
                    packed = np.concatenate([packed[:used], np.empty(used + BODY + count + 1)])
            mask: cython.p_double = cython.address(packed[used])
            _sort_by_column(cython.address(changes[0]), count, pixels // stride, slots, mask + BODY)
            mask[BODY + count] = pixels
            characters: int64_t = _compress(mask + BODY, count + 1)
            mask[FORM], mask[HEIGHT], mask[WIDTH], mask[LENGTH] = STRING, height, width, characters
            length[row] = BODY + (characters + 7) // 8
            used += length[row]
    return np.asarray(packed)[:used]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _find_changes(mask: Text, pixels: int64_t, stride: int64_t, changes: cython.pointer[uint32_t]) -> int64_t:
    """Write the offset of each pixel at which a run starts, in rising order, and return their number."""
    count: int64_t = 0
    at: int64_t
    for at in range(stride):  # the top of a column follows the bottom of the one before it
        changes[count] = at
        count += (mask[at] != 0) != (at > 0 and mask[pixels - stride + at - 1] != 0)
    at = stride
    while at + BLOCK <= pixels:
        if memcmp(mask + at, mask + at - stride, BLOCK):
            count += _changes_in_block(mask, at, stride, changes + count)
        at += BLOCK
    while at < pixels:
        changes[count] = at
        count += (mask[at] != 0) != (mask[at - stride] != 0)
        at += 1
    return count


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _changes_in_block(mask: Text, start: int64_t, stride: int64_t, changes: cython.pointer[uint32_t]) -> int64_t:
    count: int64_t = 0
    part: cython.int
    for part in range(BLOCK // 64):
        first: int64_t = start + 64 * part
        differing: uint64_t = equal_bytes_64(mask + first, 0) ^ equal_bytes_64(mask + first - stride, 0)
        while differing:
            changes[count] = first + trailing_zeros(differing)
            count, differing = count + 1, differing & (differing - 1)
    return count


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _sort_by_column(
    changes: cython.pointer[uint32_t], count: int64_t, height: int64_t, slots: CountsOut, edges: cython.p_double
) -> cython.void:
    """Write each change's index down the columns to `edges`, in rising order, by a counting sort."""
    width: uint32_t = slots.shape[0] - 1
    at: int64_t
    slots[:] = 0
    for at in range(count):
        slots[changes[at] % width + 1] += 1
    for at in range(width):
        slots[at + 1] += slots[at]
    for at in range(count):
        column: uint32_t = changes[at] % width
        edges[slots[column]] = column * height + changes[at] // width
        slots[column] += 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _compress(edges: cython.p_double, count: int64_t) -> int64_t:
    """Overwrite the running totals of the counts with COCO's string, which is shorter, and return its length."""
    text: cython.p_uchar = cython.cast(cython.p_uchar, edges)
    length: int64_t = 0
    total: int64_t = 0
    last: int64_t = 0
    last_but_one: int64_t = 0
    at: int64_t
    for at in range(count):
        run: int64_t = cython.cast(int64_t, edges[at]) - total
        rest: int64_t = run - last_but_one
        total, last_but_one, last = total + run, last, run if at else 0
        while not -16 <= rest < 16:
            text[length], length, rest = ord("P") + (rest & 31), length + 1, rest >> 5
        text[length], length = ord("0") + (rest & 31), length + 1
    return length
