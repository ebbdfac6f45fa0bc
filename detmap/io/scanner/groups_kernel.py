# mypy: allow-untyped-decorators, no-warn-return-any
"""Scan cells that hold any number of equal groups of words, such as `dog 0.9 1 2 3 4 cat 0.8 5 6 7 8`.

Each cell is followed by a space, and the last by `lines_kernel.PADDING` more bytes.
"""

import cython
from cython.cimports.detmap._utils.views import Bytes, FloatTableOut, IndexTableOut, Indices, IndicesOut, Text
from cython.cimports.detmap.io.scanner.number_kernel import read_text_number


def scan_groups(
    text: Bytes,
    cell_ends: Indices,
    label_index: cython.int,
    labels: IndexTableOut,
    numbers: FloatTableOut,
    cells: IndicesOut,
) -> tuple[int, int | None]:
    """Fill one row for each group: the (start, length) of its label, its numbers, and the index of its cell.

    `label_index` is the index of the label within a group, or -1 if groups have none.
    Return the number of groups, and the index of the first cell that is not made of whole groups, or None.
    """
    start: Text = cython.address(text[0])
    at: Text = start
    width: cython.int = numbers.shape[1] + (label_index >= 0)
    group: cython.Py_ssize_t = 0
    cell: cython.Py_ssize_t = 0
    position: cython.int = 0
    column: cython.int = 0
    with cython.nogil:
        while cell < cell_ends.shape[0]:
            if at >= start + cell_ends[cell]:
                if position:
                    break
                cell += 1
            elif _is_blank(at[0]):
                at += 1
            else:
                end: Text = _word_end(at)
                if position == label_index:
                    labels[group, 0], labels[group, 1] = at - start, end - at
                elif read_text_number(at, cython.address(numbers[group, column])) == end:
                    column += 1
                else:
                    break
                at, position = end, position + 1
                if position == width:
                    cells[group] = cell
                    group, position, column = group + 1, 0, 0
    return group, cell if cell < cell_ends.shape[0] else None


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _word_end(at: Text) -> Text:
    while not _is_blank(at[0]):
        at += 1
    return at


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _is_blank(byte: cython.uchar) -> cython.bint:
    return byte <= ord(" ")
