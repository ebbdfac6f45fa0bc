# mypy: allow-untyped-decorators, no-warn-return-any
"""Put rows in order: by a whole-number group, or by a score. Every order here is stable."""

from collections.abc import Callable
from functools import partial

import cython
import numpy as np
from cython.cimports.detmap._utils.intrinsics import leading_zeros, load_word, prefetch
from cython.cimports.detmap._utils.views import Bytes, BytesOut, Floats, FloatsOut, IndexTableOut, Indices, IndicesOut
from cython.cimports.detmap.ranking.order_kernel import Entries, Entry, count_above, sort_key
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.libc.string import memset

from detmap._utils import arrays, parallel

FEW = cython.declare(cython.const[cython.Py_ssize_t], 12)  # up to here, insertion is the fastest sort
RUN = cython.declare(cython.const[cython.int], 8)
AHEAD = cython.declare(cython.const[cython.int], 128)
MOST_DIGIT_BITS = cython.declare(cython.const[cython.int], 11)


def group_rows(
    group: Indices, group_count: int, among: arrays.Indices | None = None
) -> tuple[arrays.Indices, arrays.Indices]:
    """Order all rows, or those in `among`, by `group[row]`.

    Returns the rows, and where each group starts in them, with one more entry for the end.
    """
    count = len(group) if among is None else len(among)
    rows = arrays.new_column(count, np.int32)
    count_part, place_part = partial(_count_rows, group, among), partial(_place_rows, group, among, rows)
    return rows, move_to_groups(count, group_count, count_part, place_part)


def move_to_groups(
    count: int,
    group_count: int,
    count_part: Callable[[slice, arrays.Indices], None],
    place_part: Callable[[slice, arrays.Indices], None],
) -> arrays.Indices:
    """Run a counting sort of `count` rows on threads. Return where each group starts, and then the end.

    `count_part(part, sizes)` adds up the rows of each group in one part of the rows. Later, `place_part(part, free)`
    moves each of these rows to the next free index of its group.
    """
    parts = parallel.row_ranges(count, parallel.CHEAP)
    if not 0 < len(parts) * group_count < count:  # each part has a counter for every group
        parts = [slice(0, count)]
    counters = np.zeros((len(parts), group_count), np.int32)
    parallel.map_parallel(lambda index: count_part(parts[index], counters[index]), range(len(parts)))
    starts = lay_out_groups(counters)
    parallel.map_parallel(lambda index: place_part(parts[index], counters[index]), range(len(parts)))
    return starts


def _count_rows(group: Indices, among: arrays.Indices | None, part: slice, sizes: IndicesOut) -> None:
    takes_all: cython.bint = among is None
    chosen: Indices = among
    start: cython.Py_ssize_t = part.start
    stop: cython.Py_ssize_t = part.stop
    at: cython.Py_ssize_t
    with cython.nogil:
        while start < stop:
            if takes_all and start + RUN <= stop and _is_run(cython.address(group[start])):
                sizes[group[start]] += RUN
            else:
                for at in range(start, min(start + RUN, stop)):
                    sizes[group[at if takes_all else chosen[at]]] += 1
            start += RUN


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _is_run(group: cython.p_const_int) -> cython.bint:
    """Tell whether the next RUN rows share their group, as they mostly do in a table that lists image after image."""
    differences: uint64_t = group[0] ^ group[1]
    at: cython.int
    for at in range(2, RUN, 2):
        differences |= load_word(group + at) ^ load_word(group)
    return not differences


def lay_out_groups(sizes: IndexTableOut) -> arrays.Indices:
    """Replace each of the (parts, groups) `sizes` with the index where those rows start, if sorted by group and part.

    Returns where each group starts, with one more entry for the end.
    """
    column = arrays.new_column(sizes.shape[1] + 1, np.int32)
    starts: IndicesOut = column
    total: cython.int = 0
    group: cython.Py_ssize_t
    part: cython.Py_ssize_t
    starts[0] = 0
    for group in range(sizes.shape[1]):
        for part in range(sizes.shape[0]):
            sizes[part, group], total = total, total + sizes[part, group]
        starts[group + 1] = total
    return column


def _place_rows(group: Indices, among: arrays.Indices | None, rows: IndicesOut, part: slice, free: IndicesOut) -> None:
    takes_all: cython.bint = among is None
    chosen: Indices = among
    start: cython.Py_ssize_t = part.start
    stop: cython.Py_ssize_t = part.stop
    at: cython.Py_ssize_t
    with cython.nogil:
        while start < stop:
            if takes_all and start + RUN <= stop and _is_run(cython.address(group[start])):
                index: cython.int = free[group[start]]
                free[group[start]] = index + RUN
                for at in range(RUN):
                    rows[index + at] = start + at
            else:
                for at in range(start, min(start + RUN, stop)):
                    row: cython.Py_ssize_t = at if takes_all else chosen[at]
                    index = free[group[row]]
                    rows[index], free[group[row]] = row, index + 1
            start += RUN


def sort_groups_by_score(rows: IndicesOut, starts: Indices, score: Floats) -> None:
    """Sort each group `rows[starts[i]:starts[i + 1]]` in place by descending score."""
    memory: BytesOut = sorting_room(int(np.diff(starts).max(initial=0)))
    room: Entries = cython.cast(Entries, cython.address(memory[0]))
    groups: cython.Py_ssize_t = starts.shape[0] - 1
    group: cython.Py_ssize_t
    ahead: cython.Py_ssize_t
    with cython.nogil:
        for group in range(groups):
            count: cython.Py_ssize_t = starts[group + 1] - starts[group]
            for ahead in range(starts[group + 1], min(starts[group + 1] + min(count, AHEAD), starts[groups]), 8):
                prefetch(cython.address(score[rows[ahead]]))  # the next group may lie anywhere in the table
            if count > 1:
                sort_rows(cython.address(rows[starts[group]]), count, cython.address(score[0]), True, room)


def find_bands(score: Floats, edges: Floats, band: BytesOut, sizes: IndicesOut) -> None:
    """Fill `band` with the number of the 255 descending `edges` above each score, and count each band in `sizes`."""
    row: cython.Py_ssize_t
    with cython.nogil:
        for row in range(score.shape[0]):
            band[row] = count_above(cython.address(edges[0]), 255, score[row])
        for row in range(score.shape[0]):
            sizes[band[row]] += 1


def distribute_rows(
    band: Bytes,
    part: slice,
    free: IndicesOut,
    score: Floats,
    flag: Bytes,
    rows: IndicesOut,
    banded_score: FloatsOut,
    banded_flag: BytesOut,
) -> None:
    """Copy a `part` of the scores and flags to the next `free` index of their band. Fill `rows` too, unless empty."""
    start: cython.int = part.start
    stop: cython.int = part.stop
    row: cython.int
    with cython.nogil:
        for row in range(start, stop):
            to: cython.int = free[band[row]]
            free[band[row]] = to + 1
            banded_score[to], banded_flag[to] = score[row], flag[row]
            if rows.shape[0]:
                rows[to] = row


def gather(column: Indices, rows: Indices, gathered: IndicesOut) -> None:
    """Do `gathered[:] = column[rows]`, without NumPy's conversion to 64-bit indices."""
    at: cython.Py_ssize_t
    with cython.nogil:
        for at in range(rows.shape[0]):
            gathered[at] = column[rows[at]]


def sorting_room(count: int) -> arrays.Bytes:
    """Allocate the scratch memory that `sort_rows` needs for `count` rows."""
    return arrays.new_column((2 * count + 1) * cython.sizeof(Entry), np.uint8)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def sort_rows(
    rows: cython.p_int,
    count: cython.Py_ssize_t,
    values: cython.p_const_double,
    descending: cython.bint,
    room: Entries,
) -> cython.void:
    """Order `rows` by `values[row]`."""
    if _is_in_order(rows, count, values, descending):
        return
    at: cython.Py_ssize_t
    for at in range(count):
        room[at].key, room[at].row = sort_key(values[rows[at]], descending), rows[at]
    sort_entries(room, count, room + count)
    for at in range(count):
        rows[at] = room[at].row


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _is_in_order(
    rows: cython.p_int, count: cython.Py_ssize_t, values: cython.p_const_double, descending: cython.bint
) -> cython.bint:
    at: cython.Py_ssize_t
    for at in range(1, count):
        previous: cython.double = values[rows[at - 1]]
        if not (values[rows[at]] <= previous if descending else values[rows[at]] >= previous):
            return False
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def sort_entries(entries: Entries, count: cython.Py_ssize_t, spare: Entries) -> cython.void:
    """Order the entries by rising key, with the help of as many `spare` ones."""
    if count > FEW:
        _sort_roughly(entries, spare, count)
    _insertion_sort(entries, count)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _sort_roughly(entries: Entries, spare: Entries, count: cython.Py_ssize_t) -> cython.void:
    """Sort the entries so nearly that none is more than FEW from its index, which an insertion sort then finishes.

    It is a radix sort by the two leading digits of the keys, repeated wherever many entries share those digits.
    """
    lowest: uint64_t = entries[0].key
    highest: uint64_t = lowest
    at: cython.Py_ssize_t
    for at in range(count):
        lowest, highest = min(lowest, entries[at].key), max(highest, entries[at].key)
    if lowest == highest:
        return
    bits: cython.int = min((70 - leading_zeros(count)) >> 1, MOST_DIGIT_BITS)
    shift: cython.int = max(64 - leading_zeros(highest - lowest) - 2 * bits, 0)
    _sort_by_two_digits(entries, spare, count, lowest, shift, bits)
    at = 0
    while at + FEW < count:
        digits: uint64_t = (entries[at].key - lowest) >> shift
        stop: cython.Py_ssize_t = at + FEW
        while stop < count and (entries[stop].key - lowest) >> shift == digits:
            stop += 1
        if stop == at + FEW:
            at += 1
        else:
            _sort_roughly(entries + at, spare, stop - at)
            at = stop


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _sort_by_two_digits(
    entries: Entries, spare: Entries, count: cython.Py_ssize_t, lowest: uint64_t, shift: cython.int, bits: cython.int
) -> cython.void:
    mask: cython.Py_ssize_t = (1 << bits) - 1
    free_low = cython.declare(cython.uint[2048])
    free_high = cython.declare(cython.uint[2048])
    memset(free_low, 0, (mask + 1) * cython.sizeof(cython.uint))
    memset(free_high, 0, (mask + 1) * cython.sizeof(cython.uint))
    at: cython.Py_ssize_t
    for at in range(count):
        digits: uint64_t = (entries[at].key - lowest) >> shift
        free_low[digits & mask] += 1
        free_high[digits >> bits] += 1
    _move_by_digit(entries, spare, count, lowest, shift, mask, free_low)
    _move_by_digit(spare, entries, count, lowest, shift + bits, mask, free_high)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _move_by_digit(
    entries: Entries,
    out: Entries,
    count: cython.Py_ssize_t,
    lowest: uint64_t,
    shift: cython.int,
    mask: cython.Py_ssize_t,
    free: cython.p_uint,
) -> cython.void:
    """Write the entries to `out` in the order of one digit. At first, `free` holds how many have each digit."""
    total: cython.uint = 0
    at: cython.Py_ssize_t
    for at in range(mask + 1):
        free[at], total = total, total + free[at]
    for at in range(count):
        digit: cython.Py_ssize_t = (entries[at].key - lowest) >> shift & mask
        index: cython.uint = free[digit]
        out[index], free[digit] = entries[at], index + 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _insertion_sort(entries: Entries, count: cython.Py_ssize_t) -> cython.void:
    at: cython.Py_ssize_t
    for at in range(1, count):
        moving: Entry = entries[at]
        hole: cython.Py_ssize_t = at
        while hole and entries[hole - 1].key > moving.key:
            entries[hole] = entries[hole - 1]
            hole -= 1
        entries[hole] = moving
