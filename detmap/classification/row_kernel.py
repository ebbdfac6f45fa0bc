# mypy: allow-untyped-decorators, no-warn-return-any
"""Compute the metrics that each row has by itself. Every table has the shape (rows, classes)."""

import cython
import numpy as np
from cython.cimports.detmap._utils.views import BytesOut, ByteTable, FloatsOut, FloatTable, Indices, IndicesOut
from cython.cimports.detmap.ranking.order_kernel import Entries, sort_rows
from cython.cimports.libc.float import DBL_EPSILON
from cython.cimports.libc.math import INFINITY, NAN, fabs, log

from detmap.ranking.order_kernel import sorting_room

SMALL_PRODUCT = cython.declare(cython.const[cython.double], 1e-280)  # one more clipped probability cannot underflow it


def find_coverages(score: FloatTable, is_true: ByteTable, coverage: FloatsOut) -> None:
    """Count the other labels that score at least as high as a row's lowest true label, or write 0 if it has none."""
    row: cython.Py_ssize_t
    label: cython.Py_ssize_t
    with cython.nogil:
        for row in range(score.shape[0]):
            lowest: cython.double = INFINITY
            for label in range(score.shape[1]):
                if is_true[row, label]:
                    lowest = min(lowest, score[row, label])
            depth: cython.Py_ssize_t = 0
            for label in range(score.shape[1]):
                depth += score[row, label] >= lowest
            coverage[row] = max(depth - 1, 0)


def rank_labels(
    score: FloatTable, is_true: ByteTable, one_error: FloatsOut, ranking_loss: FloatsOut, precision: FloatsOut
) -> None:
    """Fill in the columns of `LabelRows`. Only the true labels are sorted, and the false ones are placed among them."""
    width: cython.Py_ssize_t = score.shape[1]
    room: BytesOut = sorting_room(width)
    order: IndicesOut = np.empty(width, np.int32)
    true_scores: FloatsOut = np.empty(width + 1)  # falling, with minus infinity after the last
    ahead: IndicesOut = np.empty(width + 1, np.int32)  # the false labels that score as high as this one, and no earlier
    row: cython.Py_ssize_t
    at: cython.int
    with cython.nogil:
        for row in range(score.shape[0]):
            count: cython.int = 0
            for at in range(width):
                if is_true[row, at]:
                    order[count], count = at, count + 1
            rows, values = cython.address(order[0]), cython.address(score[row, 0])
            sort_rows(rows, count, values, True, cython.cast(Entries, cython.address(room[0])))
            for at in range(count + 1):
                true_scores[at], ahead[at] = values[order[at]] if at < count else -INFINITY, 0
            for at in range(width):
                ahead[_count_above(cython.address(true_scores[0]), count, values[at])] += not is_true[row, at]
            one_error[row] = count == 0 or ahead[0] > 0
            _sum_row(true_scores, ahead, count, cython.address(ranking_loss[row]), cython.address(precision[row]))


def rank_classes(
    score: FloatTable,
    true_class: Indices,
    rounding: cython.double,
    top: IndicesOut,
    is_tied: BytesOut,
    rank: IndicesOut,
    log_loss: FloatsOut,
    brier_score: FloatsOut,
) -> None:
    """Fill in the columns of `ClassRows` in one pass over the scores.

    The Brier score is NaN unless the scores are probabilities whose sum is within `rounding` of 1.
    """
    row: cython.Py_ssize_t
    column: cython.int
    with cython.nogil:
        for row in range(score.shape[0]):
            true: cython.int = true_class[row]
            own: cython.double = score[row, true]
            highest: cython.double = -INFINITY
            lowest: cython.double = INFINITY
            total: cython.double = 0
            squares: cython.double = 0
            ahead: cython.int = 0
            for column in range(score.shape[1]):
                value: cython.double = score[row, column]
                error: cython.double = value - 1 if column == true else value
                total, squares, lowest = total + value, squares + error * error, min(lowest, value)
                ahead += value >= own if column > true else value > own
                if value == highest:
                    is_tied[row] = True
                elif value > highest:
                    top[row], is_tied[row], highest = column, False, value
            rank[row], log_loss[row] = ahead, -log(_clipped(own))
            are_probabilities: cython.bint = lowest >= 0 and highest <= 1 and fabs(total - 1) <= rounding
            brier_score[row] = squares / (2 if score.shape[1] == 2 else 1) if are_probabilities else NAN


def find_label_losses(score: FloatTable, is_true: ByteTable, log_loss: FloatsOut, brier_score: FloatsOut) -> None:
    """Average the binary losses of each row's labels. The scores must be probabilities."""
    row: cython.Py_ssize_t
    label: cython.Py_ssize_t
    with cython.nogil:
        for row in range(score.shape[0]):
            logarithms: cython.double = 0
            product: cython.double = 1  # multiplying is several times faster than adding logarithms
            squares: cython.double = 0
            for label in range(score.shape[1]):
                truth: cython.double = is_true[row, label] != 0
                squares += (truth - score[row, label]) * (truth - score[row, label])
                product *= _clipped(fabs((1 - truth) - score[row, label]))
                if product < SMALL_PRODUCT:
                    logarithms, product = logarithms + log(product), 1
            log_loss[row], brier_score[row] = -(logarithms + log(product)) / score.shape[1], squares / score.shape[1]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _count_above(falling: cython.p_const_double, count: cython.int, score: cython.double) -> cython.Py_ssize_t:
    """Search `count` scores and their minus infinity without a branch on the data, since none could be predicted."""
    above: cython.Py_ssize_t = 0
    left: cython.Py_ssize_t = count + 1
    while left > 1:
        half: cython.Py_ssize_t = left >> 1
        above += half * (falling[above + half - 1] > score)
        left -= half
    return above


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _sum_row(
    true_scores: FloatsOut, ahead: IndicesOut, count: cython.int, loss: cython.p_double, precision: cython.p_double
) -> cython.void:
    """Go down the `count` true labels of a row. Those with equal scores are one step in recall."""
    false_labels: cython.double = 0
    misordered: cython.double = 0
    reached: cython.double = 0
    precision[0] = count == 0
    at: cython.int
    for at in range(count):
        false_labels += ahead[at]
        misordered += false_labels
        if true_scores[at] > true_scores[at + 1]:
            true_labels: cython.double = at + 1
            precision[0] += (true_labels / count - reached) * (true_labels / (false_labels + true_labels))
            reached = true_labels / count
    pairs: cython.double = count * (false_labels + ahead[count])
    loss[0] = misordered / pairs if pairs else 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _clipped(probability: cython.double) -> cython.double:
    """Keep a log loss finite, as scikit-learn does."""
    return min(max(probability, DBL_EPSILON), 1 - DBL_EPSILON)
