# mypy: allow-untyped-decorators, no-warn-return-any
"""Fill polygons with exactly the pixels that pycocotools gives them.

It walks each side on a grid five times finer, and toggles the pixels below each point where the walk crosses
the middle of a column. Here only those crossings are computed, so a side costs nothing outside the image.
"""

import cython
from cython.cimports.detmap.data.shapes.packing import BODY, end_of_polygons, whole
from cython.cimports.detmap.data.shapes.polygon_kernel import Canvas, Line, Pixels
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t
from cython.cimports.libc.stdlib import qsort
from cython.cimports.libc.string import memcpy, memset

FINE = cython.declare(cython.const[cython.int], 5)
MIDDLE = cython.declare(cython.const[cython.int], 2)  # a pixel's middle lies between this fine step and the next
FEW = cython.declare(cython.const[cython.int], 48)  # crossings of one column that an insertion sort is faster for


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def count_crossings(mask: cython.p_const_double, width: int64_t) -> int64_t:
    """Count how often the sides cross the middle of a column, which sets the time and memory of `rasterize`."""
    crossings: int64_t = 0
    polygon: cython.p_const_double = mask + BODY
    at: cython.Py_ssize_t
    while polygon < end_of_polygons(mask):
        numbers: cython.Py_ssize_t = whole(polygon[0])
        previous: int64_t = _pixel(_fine(polygon[max(numbers - 1, 0)]), width)
        for at in range(1, numbers, 2):
            column: int64_t = _pixel(_fine(polygon[at]), width)
            crossings, previous = crossings + max(column - previous, previous - column), column
        polygon += numbers + 1
    return crossings


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def rasterize(
    mask: cython.p_const_double, height: int64_t, width: int64_t, edges: Pixels, room: Pixels
) -> cython.Py_ssize_t:
    """Write where the runs of the polygons' union start and stop, and return how many such edges there are.

    `edges` and `room` must each hold as many numbers as there are crossings.
    """
    polygons: cython.Py_ssize_t = 0
    polygon: cython.p_const_double = mask + BODY
    while polygon < end_of_polygons(mask):
        polygon, polygons = polygon + whole(polygon[0]) + 1, polygons + 1
    canvas: Canvas = Canvas(height, width, mask + BODY, room)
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
    first: cython.p_const_double = canvas.polygon + 1
    canvas.polygon = first + whole(canvas.polygon[0])
    return _fill(first, canvas.polygon - 2, canvas[0], edges) if canvas.polygon > first else 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _fill(first: cython.p_const_double, last: cython.p_const_double, canvas: Canvas, edges: Pixels) -> int64_t:
    """Fill the polygon with these first and last vertices. Its crossings are written by column, and sorted there."""
    low: cython.double = first[0]
    high: cython.double = first[0]
    at: cython.Py_ssize_t
    for at in range(2, last - first + 1, 2):
        low, high = min(low, first[at]), max(high, first[at])
    left: int64_t = _pixel(_fine(low), canvas.width)
    columns: int64_t = _pixel(_fine(high), canvas.width) - left
    if not columns:
        return 0
    _find_slots(first, last, left, columns, canvas)
    for at in range(0, last - first + 1, 2):
        _cross(first + at - 2 if at else last, first + at, left, canvas, edges)
    start: int64_t = 0
    for at in range(columns):
        _sort(edges + start, canvas.room[at] - start)
        start = canvas.room[at]
    return start


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _find_slots(
    first: cython.p_const_double, last: cython.p_const_double, left: int64_t, columns: int64_t, canvas: Canvas
) -> cython.void:
    """Write to the canvas's room, for each column from `left` on, how many crossings the columns before it have."""
    slots: Pixels = canvas.room
    memset(slots, 0, (columns + 1) * cython.sizeof(uint32_t))
    previous: int64_t = _pixel(_fine(last[0]), canvas.width) - left
    at: cython.Py_ssize_t
    for at in range(0, last - first + 1, 2):
        column: int64_t = _pixel(_fine(first[at]), canvas.width) - left
        slots[min(previous, column)] += 1
        slots[max(previous, column)] -= 1
        previous = column
    sides: uint32_t = 0  # that cross this column
    total: uint32_t = 0
    for at in range(columns):
        sides += slots[at]
        slots[at], total = total, total + sides


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _cross(
    start: cython.p_const_double, end: cython.p_const_double, left: int64_t, canvas: Canvas, edges: Pixels
) -> cython.void:
    """Write the pixel at which a side toggles each column that it crosses, to that column's next slot."""
    x: int64_t = _fine(start[0])
    y: int64_t = _fine(start[1])
    dx: int64_t = _fine(end[0]) - x
    dy: int64_t = _fine(end[1]) - y
    column: int64_t = _pixel(min(x, x + dx), canvas.width)
    stop: int64_t = _pixel(max(x, x + dx), canvas.width)
    if column == stop:
        return
    is_flat: cython.bint = max(dx, -dx) >= max(dy, -dy)
    steps: int64_t = dx if is_flat else dy
    line: Line = Line(x, y, steps, 0) if steps > 0 else Line(x + dx, y + dy, -steps, 0)
    line.slope = cython.cast(cython.double, dy if is_flat else dx) / steps
    while column < stop:
        middle: int64_t = FINE * column + MIDDLE
        row: int64_t = _flat_crossing(line, middle) if is_flat else _steep_crossing(line, middle)
        edges[canvas.room[column - left]] = column * canvas.height + _pixel(row, canvas.height)
        canvas.room[column - left] += 1
        column += 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _flat_crossing(line: Line, middle: int64_t) -> int64_t:
    """Return the smaller fine y of the two points between which the walk passes from `middle` to the next x."""
    return _walk(line.y, line.slope, middle - line.x + (line.slope < 0))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _steep_crossing(line: Line, middle: int64_t) -> int64_t:
    """Do the same where the walk steps along y: estimate the step, and correct it by the walk's own rounding."""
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
