# mypy: allow-untyped-decorators, no-warn-return-any
"""Count along a ranking in which rows with equal scores are one threshold.

The ranking is one mark per row, best score first: whether the row is POSITIVE, and whether it is the LAST of its tie.
"""

import cython
import numpy as np
from cython.cimports.detmap._utils.views import Bytes, BytesOut, Counts, Floats, FloatsOut, Indices, IndicesOut
from cython.cimports.detmap.ranking.curve_kernel import Steps, area_under
from cython.cimports.detmap.ranking.order_kernel import Entries, Entry, sort_rows
from cython.cimports.detmap.ranking.tie_kernel import Pairs
from cython.cimports.libc.math import NAN

from detmap._utils import arrays
from detmap.ranking.order_kernel import sorting_room

POSITIVE = cython.declare(cython.const[cython.int], 1)
LAST = cython.declare(cython.const[cython.int], 2)


def rank_rows(score: Floats, is_positive: Bytes, marks: BytesOut) -> arrays.Indices:
    """Return the order of at least one row by descending score, and fill `marks`."""
    count: cython.Py_ssize_t = score.shape[0]
    rows = np.empty(count, np.int32)
    order: IndicesOut = rows
    room: BytesOut = sorting_room(count)
    entries: Entries = cython.cast(Entries, cython.address(room[0]))
    with cython.nogil:
        _rank(score, is_positive, cython.address(order[0]), entries, cython.address(marks[0]))
    return rows


def rank_and_integrate(score: Floats, is_positive: Bytes) -> tuple[float, float]:
    """Do `rank_rows` and `integrate` without arrays in between. On a short column, making them is most of the work."""
    count: cython.Py_ssize_t = score.shape[0]
    memory = bytearray((2 * count + 1) * cython.sizeof(Entry) + (cython.sizeof(cython.int) + 1) * count)
    room: Entries = cython.cast(Entries, cython.cast(cython.p_char, memory))
    rows: cython.p_int = cython.cast(cython.p_int, room + 2 * count + 1)
    marks: cython.p_uchar = cython.cast(cython.p_uchar, rows + count)
    with cython.nogil:
        _rank(score, is_positive, rows, room, marks)
    return _integrate(marks, cython.NULL, count, count, cython.cast(cython.p_double, room))


def integrate(marks: Bytes, weights: Indices, most_steps: cython.Py_ssize_t) -> tuple[float, float]:
    """Return the ROC AUC and the average precision, each NaN if undefined. `weights` is in rank order, or empty."""
    weight: cython.p_const_int = cython.address(weights[0]) if weights.shape[0] else cython.NULL
    room: FloatsOut = np.empty(2 * (most_steps + 1))
    return _integrate(cython.address(marks[0]), weight, marks.shape[0], most_steps, cython.address(room[0]))


def total_weight(weights: Counts) -> float:
    """Add up the weights, or return NaN if one is negative. On a short column, NumPy takes ten times as long."""
    total: cython.double = 0
    signs: cython.longlong = 0
    at: cython.Py_ssize_t
    with cython.nogil:
        for at in range(weights.shape[0]):
            total, signs = total + weights[at], signs | weights[at]
    return NAN if signs < 0 else total


def place_rows(marks: Bytes, positives: cython.double, placement: FloatsOut) -> None:
    """Fill `placement` with DeLong's placement values in rank order. A tie counts half."""
    negatives: cython.double = marks.shape[0] - positives
    tp: cython.Py_ssize_t = 0
    tp_before: cython.Py_ssize_t = 0
    start: cython.Py_ssize_t = 0
    by_class = cython.declare(cython.double[2])
    at: cython.Py_ssize_t
    with cython.nogil:
        for at in range(marks.shape[0]):
            tp += marks[at] & POSITIVE
            if marks[at] & LAST:
                by_class[0] = (tp_before + tp) / (2 * positives)
                by_class[1] = 1 - ((start - tp_before) + (at + 1 - tp)) / (2 * negatives)
                while start <= at:
                    placement[start] = by_class[marks[start] & POSITIVE]
                    start += 1
                tp_before = tp


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _rank(score: Floats, is_positive: Bytes, rows: cython.p_int, room: Entries, marks: cython.p_uchar) -> cython.void:
    count: cython.Py_ssize_t = score.shape[0]
    at: cython.int
    for at in range(count):
        rows[at] = at
    sort_rows(rows, count, cython.address(score[0]), True, room)
    for at in range(count):
        is_last: cython.bint = at == count - 1 or score[rows[at]] != score[rows[at + 1]]
        marks[at] = (is_positive[rows[at]] != 0) + LAST * is_last


@cython.cfunc
def _integrate(
    marks: cython.p_const_uchar,
    weights: cython.p_const_int,
    count: cython.Py_ssize_t,
    most_steps: cython.Py_ssize_t,
    room: cython.p_double,
) -> tuple[float, float]:
    """Compute both areas. `room` holds two numbers for each of `most_steps + 1` steps."""
    steps: Steps = Steps(room, room + most_steps + 1, 0, 0, 0)
    with cython.nogil:
        pairs: Pairs = _count(marks, weights, count, cython.address(steps))
        precision: cython.double = area_under(cython.address(steps), False, cython.NULL)
    all_pairs: cython.double = steps.positives * pairs.negatives
    roc_auc: cython.double = (pairs.above + pairs.not_below) / (2 * all_pairs) if all_pairs else NAN
    return roc_auc, min(precision, 1.0) if steps.positives else NAN


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _count(
    marks: cython.p_const_uchar, weights: cython.p_const_int, count: cython.Py_ssize_t, steps: cython.pointer[Steps]
) -> Pairs:
    """Fill `steps`, which has room for one more than there are positive rows. Counts are exact below 2**32 rows."""
    tp: cython.longlong = 0
    fp: cython.longlong = 0
    tp_before: cython.longlong = 0
    fp_before: cython.longlong = 0
    above: cython.longlong = 0
    not_below: cython.longlong = 0
    step: cython.Py_ssize_t = 0
    at: cython.Py_ssize_t
    for at in range(count):
        weight: cython.longlong = weights[at] if weights else 1
        tp += weight * (marks[at] & POSITIVE)
        fp += weight * (~marks[at] & POSITIVE)
        if marks[at] & LAST:
            above += tp_before * (fp - fp_before)
            not_below += tp * (fp - fp_before)
            # Written always and kept only if recall rose, since a branch on it could not be predicted.
            steps.true_positives[step], steps.false_positives[step] = tp, fp
            step += tp > tp_before
            tp_before, fp_before = tp, fp
    steps.count, steps.positives = step, tp
    return Pairs(above, not_below, fp)
