# mypy: allow-untyped-decorators, no-warn-return-any
"""The IoU of the bands along the edges of masks, computed on their RLE.

A band is a mask less its erosion by a square. Runs go down the columns, so the erosion first shortens each run, and
then intersects the mask with copies of itself that are moved by whole columns.
"""

import cython
from cython.cimports.detmap._utils.views import Counts, FloatsOut, Indices
from cython.cimports.detmap.data.shapes.polygon_kernel import Pixels
from cython.cimports.detmap.data.shapes.rle_kernel import Decoder, Rle, intersection
from cython.cimports.libc.math import rint, sqrt
from cython.cimports.libc.stdint import int64_t, uint32_t
from cython.cimports.libc.string import memcpy


def band_ious(
    detected: Decoder,
    target: Decoder,
    pairs: Counts,
    detections: Indices,
    objects: Indices,
    ratio: cython.double,
    iou: FloatsOut,
) -> None:
    """Lower the `iou` of the pairs with the indices `pairs` to that of their bands, `ratio` image diagonals deep."""
    own: Rle = Rle()
    other: Rle = Rle()
    core: Rle = Rle()
    at: cython.Py_ssize_t
    with cython.nogil:
        for at in range(pairs.shape[0]):
            _load_band(detected, detections[pairs[at]], ratio, core, own)
            _load_band(target, objects[pairs[at]], ratio, core, other)
            shared: cython.double = intersection(own, other)
            iou[pairs[at]] = min(iou[pairs[at]], shared / (own.area() + other.area() - shared) if shared else 0)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def _load_band(mask: Decoder, row: cython.int, ratio: cython.double, core: Rle, band: Rle) -> cython.int:
    """Write the band of a row's mask, unless that row was loaded last. `core` is room for the erosion."""
    if row == mask.row:
        return 0
    mask.load(row)
    diagonal: cython.double = sqrt(1.0 * mask.height * mask.height + 1.0 * mask.width * mask.width)
    depth: int64_t = max(1, cython.cast(int64_t, rint(ratio * diagonal)))
    core.count = 0
    if min(mask.height, mask.width) > 2 * depth:
        core.reserve(mask.count + 2 * mask.width)
        _shorten(mask, mask.height, depth, core)
    columns: int64_t = 1  # `core` has the pixels at the right end of this many pixels in a row
    while core.count and columns <= 2 * depth:
        step: int64_t = min(columns, 2 * depth + 1 - columns)
        band.reserve(2 * core.count)
        _intersect_moved(core, step * mask.height, band)
        core.reserve(band.count)
        memcpy(core.edges, band.edges, band.count * cython.sizeof(uint32_t))
        core.count, columns = band.count, columns + step
    band.reserve(mask.count + core.count)
    _cut_out(mask, core, depth * mask.height, band)
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _shorten(mask: Rle, height: int64_t, depth: int64_t, out: Rle) -> cython.void:
    """Cut the runs at the ends of the columns, and take `depth` pixels off both ends of each piece."""
    at: cython.Py_ssize_t = 0
    column_end: int64_t = 0
    out.count = 0
    while at < mask.count:
        start: int64_t = mask.edges[at]
        while at + 2 < mask.count and mask.edges[at + 1] == mask.edges[at + 2]:  # an RLE may hold counts of 0
            at += 2
        end: int64_t = mask.edges[at + 1]
        at += 2
        while end - start > 2 * depth:
            if start >= column_end:  # most runs start in the next column, which saves a division
                column_end = column_end + height if start < column_end + height else start - start % height + height
            stop: int64_t = min(end, column_end)
            if stop - start > 2 * depth:
                out.edges[out.count], out.edges[out.count + 1] = start + depth, stop - depth
                out.count += 2
            start = stop


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _intersect_moved(mask: Rle, offset: int64_t, out: Rle) -> cython.void:
    """Keep the pixels that also lie in a copy of the mask that is moved `offset` pixels on."""
    own: Pixels = mask.edges
    moved: Pixels = mask.edges
    end: Pixels = mask.edges + mask.count
    kept: Pixels = out.edges
    while own < end and moved < end:
        start: int64_t = max(cython.cast(int64_t, own[0]), moved[0] + offset)
        stop: int64_t = min(cython.cast(int64_t, own[1]), moved[1] + offset)
        kept[0], kept[1] = start, stop
        kept += 2 * (start < stop)
        step: cython.Py_ssize_t = 2 * (own[1] == stop)
        own, moved = own + step, moved + (2 - step)
    out.count = kept - out.edges


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _cut_out(mask: Rle, core: Rle, offset: int64_t, out: Rle) -> cython.void:
    """Remove the core, moved `offset` pixels back. It then lies inside the mask, so their edges only have to merge."""
    inner: cython.Py_ssize_t = 0
    outer: cython.Py_ssize_t
    for outer in range(mask.count):
        while inner < core.count and core.edges[inner] - offset < mask.edges[outer]:
            out.edges[outer + inner] = core.edges[inner] - offset
            inner += 1
        out.edges[outer + inner] = mask.edges[outer]
    out.count = mask.count + core.count
