# mypy: allow-untyped-decorators, no-warn-return-any
"""Fill polygons with exactly the pixels that pycocotools gives them.

It walks each side on a grid five times finer, and toggles the pixels below each point where the walk crosses
the middle of a column. Here only those crossings are computed, so a side costs nothing outside the image.
"""

import cython
from cython.cimports.detmap.data.shapes.packing import BODY, end_of_polygons, whole
from cython.cimports.detmap.data.shapes.polygon_kernel import Canvas, Line, Pixels, Sides
from cython.cimports.libc.math import fabs
from cython.cimports.libc.stdint import INT64_MAX, int64_t, uint32_t, uint64_t
from cython.cimports.libc.stdlib import qsort
from cython.cimports.libc.string import memcpy, memset

FINE = cython.declare(cython.const[cython.int], 5)
MIDDLE = cython.declare(cython.const[cython.int], 2)  # a pixel's middle lies between this fine step and the next
FEW = cython.declare(cython.const[cython.int], 48)  # crossings of one column that an insertion sort is faster for

# The row of a crossing is followed along a side as a fixed-point number. Over a million columns, it errs by less than
# MARGIN. Only that near to the border of two pixels can the rounding of pycocotools' walk decide between them.
FRACTION_BITS = cython.declare(cython.const[cython.int], 38)
ONE_PIXEL = cython.declare(cython.const[int64_t], 1 << 38)
MARGIN = cython.declare(cython.const[int64_t], 1 << 22)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def trace_sides(mask: cython.p_const_double, width: int64_t, side: Sides) -> int64_t:
    """Write one side for each vertex, and return how often they cross the middle of a column.

    That number sets the time and memory of `rasterize`.
    """
    crossings: int64_t = 0
    polygon: cython.p_const_double = mask + BODY
    at: cython.Py_ssize_t
    while polygon < end_of_polygons(mask):
        numbers: cython.Py_ssize_t = whole(polygon[0])
        x: int64_t = _fine(polygon[max(numbers - 1, 0)])
        y: int64_t = _fine(polygon[numbers])
        for at in range(1, numbers, 2):
            side.x, side.y = x, y
            x, y = _fine(polygon[at]), _fine(polygon[at + 1])
            side.dx, side.dy = x - side.x, y - side.y
            _aim(side, _pixel(side.x, width), _pixel(x, width))
            crossings, side = crossings + (side.stop - side.first), side + 1
        polygon += numbers + 1
    return crossings


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _aim(side: Sides, one_column: int64_t, other_column: int64_t) -> cython.void:
    """Set which columns a side crosses, given those at its ends, and in which rows."""
    side.first, side.stop = min(one_column, other_column), max(one_column, other_column)
    slope: cython.double = cython.cast(cython.double, side.dy) / (side.dx + (side.dx == 0))
    across: int64_t = (FINE * side.first + MIDDLE - side.x) * (side.first < side.stop)  # or 0, so `row` cannot overflow
    # Where a side is flat, the walk rounds y at each x, and takes the smaller of the two beside the column's middle.
    # That adds half its `flatness`. The sum below does so only if that is positive, without a branch.
    flatness: cython.double = 1 - fabs(slope)
    y: cython.double = side.y + slope * (across + 0.5) + (flatness + fabs(flatness)) / 4
    side.row = whole((y + MIDDLE) * (ONE_PIXEL / cython.cast(cython.double, FINE))) + MARGIN
    side.step = whole(slope * ONE_PIXEL)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def rasterize(mask: cython.p_const_double, sides: Sides, height: int64_t, edges: Pixels, room: Pixels) -> int64_t:
    """Write where the runs of the polygons' union start and stop, and return how many such edges there are.

    `sides` come from `trace_sides`. `edges` and `room` must each hold as many numbers as there are crossings.
    """
    polygons: cython.Py_ssize_t = 0
    polygon: cython.p_const_double = mask + BODY
    while polygon < end_of_polygons(mask):
        polygon, polygons = polygon + whole(polygon[0]) + 1, polygons + 1
    canvas: Canvas = Canvas(height, mask + BODY, sides, room)
    return _fill_next(cython.address(canvas), polygons, edges)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _fill_next(canvas: cython.pointer[Canvas], polygons: cython.Py_ssize_t, edges: Pixels) -> cython.Py_ssize_t:
    """Fill the union of the next polygons. They are united by halves, so that many do not take quadratic time."""
    if polygons > 1:
        middle: Pixels = edges + _fill_next(canvas, polygons >> 1, edges)
        end: Pixels = middle + _fill_next(canvas, polygons - (polygons >> 1), middle)
        return _unite(edges, middle, end, canvas.room)
    numbers: cython.Py_ssize_t = whole(canvas.polygon[0])
    canvas.polygon, canvas.side = canvas.polygon + numbers + 1, canvas.side + (numbers >> 1)
    return _fill(canvas.side - (numbers >> 1), numbers >> 1, canvas.height, edges, canvas.room)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _fill(sides: Sides, count: cython.Py_ssize_t, height: int64_t, edges: Pixels, slots: Pixels) -> int64_t:
    """Fill one polygon. Its crossings are written by column, and sorted there."""
    left: int64_t = INT64_MAX
    right: int64_t = 0
    at: cython.Py_ssize_t
    for at in range(count):
        left, right = min(left, sides[at].first), max(right, sides[at].stop)
    if left >= right:
        return 0
    _find_slots(sides, count, left, right - left, slots)
    for at in range(count):
        _cross(sides + at, left, height, slots, edges)
    start: int64_t = 0
    for at in range(right - left):
        _sort(edges + start, slots[at] - start)
        start = slots[at]
    return start


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _find_slots(sides: Sides, count: cython.Py_ssize_t, left: int64_t, columns: int64_t, slots: Pixels) -> cython.void:
    """Write, for each column from `left` on, how many crossings the columns before it have."""
    memset(slots, 0, (columns + 1) * cython.sizeof(uint32_t))
    at: cython.Py_ssize_t
    for at in range(count):
        slots[sides[at].first - left] += 1
        slots[sides[at].stop - left] -= 1
    crossings: uint32_t = 0  # of this column
    total: uint32_t = 0
    for at in range(columns):
        crossings += slots[at]
        slots[at], total = total, total + crossings


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _cross(side: Sides, left: int64_t, height: int64_t, slots: Pixels, edges: Pixels) -> cython.void:
    """Write the pixel at which a side toggles each column that it crosses, to that column's next slot."""
    row: int64_t = side.row
    column: int64_t
    for column in range(side.first, side.stop):
        pixel: int64_t = min(max(row >> FRACTION_BITS, 0), height)
        if row & (ONE_PIXEL - 1) < 2 * MARGIN:
            pixel = _pixel(_walked_crossing(side, FINE * column + MIDDLE), height)
        slot: uint32_t = slots[column - left]
        slots[column - left], edges[slot] = slot + 1, column * height + pixel
        row += side.step


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _walked_crossing(side: Sides, middle: int64_t) -> int64_t:
    """Return the smaller fine y of the two points between which the walk passes from `middle` to the next x."""
    is_flat: cython.bint = max(side.dx, -side.dx) >= max(side.dy, -side.dy)
    steps: int64_t = side.dx if is_flat else side.dy
    line: Line = Line(side.x, side.y, steps, 0) if steps > 0 else Line(side.x + side.dx, side.y + side.dy, -steps, 0)
    line.slope = cython.cast(cython.double, side.dy if is_flat else side.dx) / steps
    return _walk(line.y, line.slope, middle - line.x + (line.slope < 0)) if is_flat else _steep_crossing(line, middle)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _steep_crossing(line: Line, middle: int64_t) -> int64_t:
    """Where the walk steps along y, estimate the step that crosses, and correct it by the walk's own rounding."""
    step: int64_t = min(whole((middle + 0.5 - line.x) / line.slope), line.steps - 1)
    goes_right: cython.bint = line.slope > 0
    while step > 0 and (_walk(line.x, line.slope, step) > middle) == goes_right:
        step -= 1
    while step < line.steps - 1 and (_walk(line.x, line.slope, step + 1) > middle) != goes_right:
        step += 1
    return line.y + step


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _walk(start: int64_t, slope: cython.double, step: int64_t) -> int64_t:
    return whole((start + slope * step) + 0.5)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _fine(coordinate: cython.double) -> int64_t:
    return whole(FINE * coordinate + 0.5)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _pixel(fine: int64_t, side: int64_t) -> int64_t:
    """Return the first pixel whose middle lies beyond a fine coordinate, or `side` if none does."""
    pixel: int64_t = cython.cast(uint64_t, max(fine + MIDDLE, 0)) // FINE  # dividing is faster without a sign
    return min(pixel, side)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _sort(values: Pixels, count: cython.Py_ssize_t) -> cython.void:
    """Sort the crossings of one column. There are at least two, and most often just two."""
    if count > FEW:
        qsort(values, count, cython.sizeof(uint32_t), _compare)
        return
    values[0], values[1] = min(values[0], values[1]), max(values[0], values[1])
    done: cython.Py_ssize_t
    for done in range(2, count):
        at: cython.Py_ssize_t = done
        while at and values[at] < values[at - 1]:
            values[at], values[at - 1], at = values[at - 1], values[at], at - 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _compare(first: cython.p_const_void, second: cython.p_const_void) -> cython.int:
    difference: int64_t = cython.cast(int64_t, cython.cast(Pixels, first)[0]) - cython.cast(Pixels, second)[0]
    return (difference > 0) - (difference < 0)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _unite(edges: Pixels, middle: Pixels, end: Pixels, room: Pixels) -> cython.Py_ssize_t:
    """Replace the runs before `middle` and those after it with their union, and return the number of its edges."""
    first: Pixels = edges
    second: Pixels = middle
    count: cython.Py_ssize_t = 0
    run: Pixels
    while first < middle or second < end:
        if second == end or (first < middle and first[0] <= second[0]):
            run, first = first, first + 2
        else:
            run, second = second, second + 2
        if count and run[0] <= room[count - 1]:
            room[count - 1] = max(room[count - 1], run[1])
        else:
            room[count], room[count + 1] = run[0], run[1]
            count += 2
    memcpy(edges, room, count * cython.sizeof(uint32_t))
    return count
