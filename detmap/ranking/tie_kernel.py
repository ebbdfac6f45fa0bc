# mypy: allow-untyped-decorators, no-warn-return-any
"""Count along a ranking in which rows with equal scores are one threshold.

The ranking is one mark per row, best score first: whether the row is POSITIVE, and whether it is the LAST of its tie.
"""

import cython
import numpy as np
from cython.cimports.detmap._utils.intrinsics import load_word
from cython.cimports.detmap._utils.views import (
    Bytes,
    BytesOut,
    Floats,
    FloatsOut,
    Indices,
    IndicesOut,
)
from cython.cimports.detmap.ranking.curve_kernel import Steps, area_under
from cython.cimports.detmap.ranking.order_kernel import Entries, sort_rows
from cython.cimports.detmap.ranking.tie_kernel import Buckets, Pairs
from cython.cimports.libc.stdint import int64_t

from detmap._utils import arrays
from detmap.ranking.order_kernel import sorting_room

POSITIVE = cython.declare(cython.const[cython.int], 1)
LAST = cython.declare(cython.const[cython.int], 2)
BUCKETS_PER_LEVEL, MOST_BUCKETS = 16, 1 << 20


def rank_rows(score: Floats, is_positive: Bytes, marks: BytesOut) -> arrays.Indices:
    """Return the order of at least one row by descending score, and fill `marks`."""
    count: cython.Py_ssize_t = score.shape[0]
    rows = np.empty(count, np.int32)
    order: IndicesOut = rows
    room: BytesOut = sorting_room(count)
    with cython.nogil:
        _rank(cython.address(score[0]), cython.address(is_positive[0]), order, room, marks)
    return rows


def integrate(marks: Bytes, weights: Indices, most_steps: cython.Py_ssize_t) -> tuple[float, float]:
    """Return the ROC AUC and the average precision, each NaN if undefined. `weights` is in rank order, or empty."""
    memory: FloatsOut = np.empty(2 * (most_steps + 1))
    steps: Steps = _steps_in(memory)
    weight: cython.p_const_int = cython.address(weights[0]) if weights.shape[0] else cython.NULL
    with cython.nogil:
        pairs: Pairs = _count(cython.address(marks[0]), weight, marks.shape[0], cython.address(steps))
        precision: cython.double = area_under(cython.address(steps), False, cython.NULL)
    all_pairs: cython.double = steps.positives * pairs.negatives
    roc_auc = (pairs.above + pairs.not_below) / (2 * all_pairs) if all_pairs else np.nan
    return roc_auc, min(precision, 1.0) if steps.positives else np.nan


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


@cython.final
@cython.cclass
class Levels:
    """Distinct scores in rising order, among which any score is placed without a sort.

    A score's bucket comes from the bits of its distance from just below the first level. So the buckets grow with that
    distance, which suits probabilities and logits alike, and few of them hold more than one level.
    """

    levels: Floats  # with infinity after the last
    first_level: IndicesOut  # by bucket: the first level that is in it or above it
    buckets: Buckets

    def __init__(self, levels: arrays.Floats) -> None:
        count: cython.Py_ssize_t = len(levels)
        self.levels = np.append(levels, np.inf)
        lowest, highest = self.levels[0], self.levels[count - 1]
        origin: cython.double = lowest - (self.levels[min(1, count - 1)] - lowest)
        self.buckets = Buckets(origin, max(_bits(lowest - origin), 0), max(_bits(highest - origin), 0), 0)
        while _bucket_of(highest, self.buckets) >= min(BUCKETS_PER_LEVEL * count, MOST_BUCKETS):
            self.buckets.shift += 1
        self.first_level = np.empty(_bucket_of(highest, self.buckets) + 2, np.int32)
        level: cython.Py_ssize_t = 0
        bucket: int64_t
        for bucket in range(self.first_level.shape[0]):
            while level < count and _bucket_of(self.levels[level], self.buckets) < bucket:
                level += 1
            self.first_level[bucket] = level

    def count(self, score: Floats) -> arrays.Indices:
        """Count the scores below the first level, at it, between it and the next, and so on up to above the last."""
        sizes = np.zeros(2 * self.levels.shape[0] - 1, np.int32)
        size: IndicesOut = sizes
        levels: cython.p_const_double = cython.address(self.levels[0])
        first_level: cython.p_int = cython.address(self.first_level[0])
        buckets: Buckets = self.buckets
        at: cython.Py_ssize_t
        with cython.nogil:
            for at in range(score.shape[0]):
                bucket: int64_t = _bucket_of(score[at], buckets)
                level: cython.Py_ssize_t = first_level[bucket]
                if levels[level + 1] <= score[at]:
                    level = _last_reached(levels, level, first_level[bucket + 1], score[at])
                size[2 * level + (levels[level] <= score[at]) + (levels[level] < score[at])] += 1
        return sizes


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _last_reached(
    levels: cython.p_const_double, start: cython.Py_ssize_t, end: cython.Py_ssize_t, score: cython.double
) -> cython.Py_ssize_t:
    """Find the last level before `end` that is at most `score`, as the one at `start` is."""
    while end - start > 1:
        middle: cython.Py_ssize_t = (start + end) >> 1
        if levels[middle] <= score:
            start = middle
        else:
            end = middle
    return start


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _bucket_of(score: cython.double, buckets: Buckets) -> int64_t:
    bits: int64_t = min(max(_bits(score - buckets.origin), buckets.least_bits), buckets.most_bits)
    return (bits - buckets.least_bits) >> buckets.shift


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _bits(value: cython.double) -> int64_t:
    """Return a whole number that rises with a positive value, and is negative for a negative one."""
    return cython.cast(int64_t, load_word(cython.address(value)))


@cython.cfunc
def _steps_in(memory: FloatsOut) -> Steps:
    steps = cython.declare(Steps)
    steps.true_positives, steps.false_positives = cython.address(memory[0]), cython.address(memory[len(memory) // 2])
    steps.count, steps.positives, steps.epsilon = 0, 0, 0
    return steps


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _rank(
    score: cython.p_const_double, is_positive: cython.p_const_uchar, order: IndicesOut, room: BytesOut, marks: BytesOut
) -> cython.void:
    count: cython.Py_ssize_t = order.shape[0]
    rows: cython.p_int = cython.address(order[0])
    at: cython.int
    for at in range(count):
        rows[at] = at
    sort_rows(rows, count, score, True, cython.cast(Entries, cython.address(room[0])))
    for at in range(count):
        is_last: cython.bint = at == count - 1 or score[rows[at]] != score[rows[at + 1]]
        marks[at] = (is_positive[rows[at]] != 0) + LAST * is_last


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
