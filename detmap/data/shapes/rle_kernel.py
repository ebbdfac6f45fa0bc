# mypy: allow-untyped-decorators, no-warn-return-any, disable-error-code="has-type, attr-defined"
"""Check, measure and decode packed masks, which `packing.pxd` describes. Pixels are indexed column by column."""

from typing import TYPE_CHECKING

import cython
import numpy as np
from cython.cimports.detmap._utils.intrinsics import prefetch
from cython.cimports.detmap._utils.views import BytesOut, Counts, Floats, FloatsOut, FloatTableOut, Indices, Text
from cython.cimports.detmap.data.shapes.packing import (
    BODY,
    FORM,
    HEIGHT,
    LENGTH,
    POLYGONS,
    STRING,
    WIDTH,
    end_of_polygons,
    whole,
)
from cython.cimports.detmap.data.shapes.polygon_kernel import Pixels, Side, Sides, rasterize, trace_sides
from cython.cimports.detmap.data.shapes.rle_kernel import CountReader, Extent, Flaw
from cython.cimports.libc.math import INFINITY, NAN, fabs
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t

from detmap._utils.arrays import enlarged

if TYPE_CHECKING:
    from detmap._utils.ragged import Ragged
    from detmap.data.shapes.masks import Masks

MOST_PIXELS = 0xFFFFFFFF  # as in pycocotools
LARGEST_VERTEX = 1e6  # well inside the range where pycocotools' walk along a side skips no column
_MOST_PIXELS = cython.declare(cython.double, MOST_PIXELS)
_LARGEST_VERTEX = cython.declare(cython.double, LARGEST_VERTEX)
TRIANGLE = cython.declare(cython.const[cython.int], 6)  # the numbers of the smallest polygon
MALFORMED = cython.declare(cython.const[int64_t], -1_000_000_000_000)  # stays negative if any count is added

# A string holds the difference of each count from the last but one, five bits to a character, the lowest first.
# "P" to "o" say that more bits follow. "0" to "O" end a number with 0 to 15, or -16 to -1.
DIFFERENCES = cython.declare(int64_t[256])  # by the character that ends a number
DIFFERENCES[:] = [MALFORMED] * ord("0") + [*range(16), *range(-16, 0)] + [MALFORMED] * (256 - ord("P"))


@cython.final
@cython.cclass
class Buffer:
    """Memory that grows as needed, and keeps its content."""

    def __init__(self) -> None:
        self.memory = np.empty(0, np.uint8)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(0, check=False)
    def hold(self, size: cython.size_t) -> cython.size_t:
        """Make room for `size` bytes, and return their address."""
        if size >= self.size:
            with cython.gil:
                self.memory = enlarged(self.memory, 2 * size + 16384)
                self.address, self.size = self.memory.ctypes.data, len(self.memory)
        return self.address


@cython.cclass
class Rle:
    """One decoded mask: its pixels are from `edges[0]` up to `edges[1]`, and so on for `count` edges."""

    def __cinit__(self) -> None:
        self.buffer = Buffer()

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def reserve(self, count: cython.Py_ssize_t) -> cython.int:
        """Make room for `count` edges, and for the one more that `intersection` looks at."""
        self.edges = cython.cast(Pixels, self.buffer.hold((count + 1) * cython.sizeof(uint32_t)))
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def area(self) -> int64_t:
        area: uint32_t = 0
        run: cython.Py_ssize_t
        for run in range(self.count >> 1):
            area += self.edges[2 * run + 1] - self.edges[2 * run]
        return area


@cython.final
@cython.cclass
class Decoder(Rle):
    """The mask that was loaded last from a column of `Masks`, with its `height`, `width` and number of `pixels`."""

    def __init__(self, masks: Masks) -> None:
        self.values, self.start, self.sides = masks.packed.values, masks.packed.start, Buffer()
        self.size, self.known_area, self.row = masks.size, masks.known_area, -1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def load(self, row: cython.Py_ssize_t) -> cython.int:
        if row == self.row:
            return 0
        mask: cython.p_const_double = cython.address(self.values[self.start[row]])
        # An RLE's own copy of its size saves a cache miss.
        size: cython.p_const_double = cython.address(self.size[row, 0]) if mask[FORM] == POLYGONS else mask + HEIGHT
        self.row, self.height, self.width = row, whole(size[0]), whole(size[1])
        if mask[FORM] == POLYGONS:
            crossings: int64_t = self.trace(row)
            self.reserve(2 * crossings)
            sides: Sides = cython.cast(Sides, self.sides.address)
            self.count = rasterize(mask, sides, self.height, self.edges, self.edges + crossings)
            self.pixels = self.area()
        else:
            self.reserve(whole(mask[LENGTH]))
            self.count, self.pixels = _decode(mask, self.edges), self.known_area[row]
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def trace(self, row: cython.Py_ssize_t) -> int64_t:
        """Write the `sides` of a row's polygons, and return how often they cross a column of pixels."""
        mask: cython.p_const_double = cython.address(self.values[self.start[row]])
        sides: cython.size_t = self.sides.hold((whole(mask[LENGTH]) >> 1) * cython.sizeof(Side))
        return trace_sides(mask, whole(self.size[row, 1]), cython.cast(Sides, sides))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def expect(self, soon: cython.Py_ssize_t, later: cython.Py_ssize_t) -> cython.void:
        """Start to fetch the mask of one row from memory, and where that of a later row lies."""
        prefetch(cython.address(self.start[later]))
        prefetch(cython.address(self.size[later, 0]))
        prefetch(cython.address(self.known_area[later]))
        line: cython.int
        for line in range(6):
            prefetch(cython.address(self.values[self.start[soon]]) + 8 * line)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def intersection(first: Rle, second: Rle) -> int64_t:
    """Count the pixels that lie in both masks."""
    ours: Pixels = first.edges
    theirs: Pixels = second.edges
    shared: int64_t = 0
    while ours < first.edges + first.count and theirs < second.edges + second.count:
        start: uint32_t = max(ours[0], theirs[0])
        shared += max(min(ours[1], theirs[1]), start) - start
        # Most runs meet just one of the other mask's. Moving past both at once is a branch that is easy to predict.
        if ours[2] >= theirs[1] and theirs[2] >= ours[1]:
            ours, theirs = ours + 2, theirs + 2
        elif ours[1] <= theirs[1]:
            ours += 2
        else:
            theirs += 2
    return shared


def inspect_masks(packed: Ragged, size: FloatTableOut, box: FloatTableOut, area: FloatsOut, flaw: BytesOut) -> None:
    """Check each packed mask, and write what is known without its image.

    Polygons get the box around their vertices, and NaN for size and area. An absent mask gets NaN throughout.
    """
    values: Floats = packed.values
    start: Counts = packed.start
    length: Indices = packed.length
    row: cython.Py_ssize_t
    with cython.nogil:
        for row in range(start.shape[0]):
            size[row, 0] = size[row, 1] = area[row] = box[row, 0] = box[row, 1] = box[row, 2] = box[row, 3] = NAN
            if length[row] < 0:
                continue
            mask: cython.p_const_double = cython.address(values[start[row]])
            size[row, 0], size[row, 1] = mask[HEIGHT], mask[WIDTH]
            if mask[FORM] == POLYGONS:
                flaw[row] = _inspect_polygons(mask, cython.address(box[row, 0]))
            elif _is_count(mask[HEIGHT]) and _is_count(mask[WIDTH]) and 0 < mask[HEIGHT] * mask[WIDTH] <= _MOST_PIXELS:
                flaw[row] = _inspect_rle(mask, cython.address(box[row, 0]), cython.address(area[row]))
            else:
                flaw[row] = Flaw.BAD_SIZE


def polygon_areas(masks: Masks, rows: Counts, area: FloatsOut) -> None:
    """Write the number of pixels of these rows."""
    decoder: Decoder = Decoder(masks)
    at: cython.Py_ssize_t
    with cython.nogil:
        for at in range(rows.shape[0]):
            decoder.load(rows[at])
            area[rows[at]] = decoder.pixels


def polygon_crossings(masks: Masks, rows: Counts, crossings: FloatsOut) -> None:
    """Write how often the polygons of these rows cross a column of pixels."""
    decoder: Decoder = Decoder(masks)
    at: cython.Py_ssize_t
    with cython.nogil:
        for at in range(rows.shape[0]):
            crossings[rows[at]] = decoder.trace(rows[at])


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _inspect_polygons(mask: cython.p_const_double, box: cython.p_double) -> Flaw:
    left: cython.double = INFINITY
    top: cython.double = INFINITY
    right: cython.double = -INFINITY
    bottom: cython.double = -INFINITY
    longest: cython.Py_ssize_t = 0
    polygon: cython.p_const_double = mask + BODY
    at: cython.Py_ssize_t
    while polygon < end_of_polygons(mask):
        numbers: cython.Py_ssize_t = whole(polygon[0])
        if numbers & 1:
            return Flaw.ODD_POLYGON
        for at in range(1, numbers, 2):
            if not (fabs(polygon[at]) <= _LARGEST_VERTEX and fabs(polygon[at + 1]) <= _LARGEST_VERTEX):
                return Flaw.WILD_POLYGON
            left, right = min(left, polygon[at]), max(right, polygon[at])
            top, bottom = min(top, polygon[at + 1]), max(bottom, polygon[at + 1])
        polygon, longest = polygon + numbers + 1, max(longest, numbers)
    box[0], box[1], box[2], box[3] = left, top, right - left, bottom - top
    return Flaw.NO_FLAW if longest >= TRIANGLE else Flaw.THIN_POLYGON


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _inspect_rle(mask: cython.p_const_double, box: cython.p_double, area: cython.p_double) -> Flaw:
    """Check that the counts cover the image exactly, and write the area and the tight box, in one pass."""
    counts: CountReader = _counts_of(mask)
    height: int64_t = whole(mask[HEIGHT])
    pixels: int64_t = height * whole(mask[WIDTH])
    extent: Extent = Extent(0, _next_count(cython.address(counts), 0), height, 0, 0)
    first: int64_t = 0  # the first pixel of the mask
    stop: int64_t = 0  # the pixel after its last
    while counts.at < counts.end:
        _next_run(cython.address(counts))
        if (extent.y | counts.run | counts.gap) < 0 or extent.column + extent.y > pixels:
            return Flaw.BAD_COUNTS
        _wrap(cython.address(extent), height)
        if not counts.run:
            extent.y += counts.gap
            continue
        first = first if extent.area else extent.column + extent.y
        _add_run(cython.address(extent), counts.run)
        extent.y += counts.run + counts.gap
        if counts.form == STRING:
            _wrap(cython.address(extent), height)
            _add_simple_columns(cython.address(extent), cython.address(counts), height)
        stop = extent.column + extent.y - counts.gap
    if extent.column + extent.y != pixels:
        return Flaw.BAD_COUNTS
    if extent.bottom > height:  # a run goes on in the next column
        extent.top, extent.bottom = 0, height
    box[0], box[1] = first // height, extent.top if extent.area else 0
    box[2], box[3], area[0] = (stop + height - 1) // height - box[0], extent.bottom - box[1], extent.area
    return Flaw.NO_FLAW


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _add_simple_columns(
    extent: cython.pointer[Extent], counts: cython.pointer[CountReader], height: int64_t
) -> cython.void:
    """Add columns for as long as each has one run and takes two characters, as most do. That is twice as fast."""
    first: Text = counts.at
    while counts.at < counts.last_pair:
        run: int64_t = counts.run + DIFFERENCES[counts.at[0]]
        gap: int64_t = counts.gap + DIFFERENCES[counts.at[1]]
        following: uint64_t = (extent.y + run) + (gap - height)
        if run <= 0 or gap < 0 or following >= cython.cast(uint64_t, height):
            break
        _add_run(extent, run)
        extent.y, counts.run, counts.gap, counts.at = following, run, gap, counts.at + 2
    extent.column += height * ((counts.at - first) >> 1)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _add_run(extent: cython.pointer[Extent], run: int64_t) -> cython.void:
    extent.top, extent.bottom = min(extent.top, extent.y), max(extent.bottom, extent.y + run)
    extent.area += run


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _wrap(extent: cython.pointer[Extent], height: int64_t) -> cython.void:
    """Move on to the column that `y` reaches. It is mostly the same or the next, which saves a division."""
    skipped: int64_t = height if extent.y >= height else 0
    if extent.y >= 2 * height:
        skipped = extent.y - extent.y % height
    extent.column, extent.y = extent.column + skipped, extent.y - skipped


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _decode(mask: cython.p_const_double, edges: Pixels) -> cython.Py_ssize_t:
    """Write the edges of the runs of an RLE that has been checked, and return how many there are."""
    counts: CountReader = _counts_of(mask)
    position: int64_t = _next_count(cython.address(counts), 0)
    count: cython.Py_ssize_t = 0
    while counts.at < counts.end:
        if counts.at < counts.last_pair and DIFFERENCES[counts.at[0]] + DIFFERENCES[counts.at[1]] > MALFORMED // 2:
            counts.run += DIFFERENCES[counts.at[0]]
            counts.gap += DIFFERENCES[counts.at[1]]
            counts.at += 2
        else:
            _next_run(cython.address(counts))
        edges[count], edges[count + 1] = position, position + counts.run
        position, count = position + counts.run + counts.gap, count + 2
    return count


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _counts_of(mask: cython.p_const_double) -> CountReader:
    body: Text = cython.cast(Text, mask + BODY)
    form: cython.int = whole(mask[FORM])
    end: Text = body + whole(mask[LENGTH]) * (1 if form == STRING else 8)
    last_pair: Text = end - 1 if form == STRING else body
    return CountReader(body, end, last_pair, form, 0, 0)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _next_run(counts: cython.pointer[CountReader]) -> cython.void:
    counts.run = _next_count(counts, counts.run)
    counts.gap = _next_count(counts, counts.gap)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _next_count(counts: cython.pointer[CountReader], last_but_one: int64_t) -> int64_t:
    """Read a count. It is 0 past the end, and negative if it is malformed."""
    if counts.at == counts.end:
        return 0
    if counts.form != STRING:
        number: cython.double = cython.cast(cython.p_const_double, counts.at)[0]
        counts.at += 8
        return whole(number) if _is_count(number) else MALFORMED
    if DIFFERENCES[counts.at[0]] == MALFORMED:
        return last_but_one + _long_difference(counts)
    counts.at += 1
    return last_but_one + DIFFERENCES[(counts.at - 1)[0]]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _long_difference(counts: cython.pointer[CountReader]) -> int64_t:
    """Read a number of up to seven characters."""
    number: int64_t = 0
    scale: int64_t = 1
    while counts.at < counts.end - 1 and ord("P") <= counts.at[0] <= ord("o") and scale < 1 << 30:
        number, scale, counts.at = number + (counts.at[0] - ord("P")) * scale, scale << 5, counts.at + 1
    last: int64_t = DIFFERENCES[counts.at[0]]
    counts.at += 1
    return MALFORMED if last == MALFORMED else number + last * scale


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _is_count(number: cython.double) -> cython.bint:
    return 0 <= number <= _MOST_PIXELS and number == whole(number)
