# mypy: allow-untyped-decorators, no-warn-return-any, disable-error-code="valid-type,index,attr-defined"
"""Compute the metrics that each row has by itself. Every table has the shape (rows, classes), in any memory order."""

from typing import Any

import cython
import numpy as np
from cython.cimports.detmap._utils.intrinsics import load_word
from cython.cimports.detmap._utils.views import BytesOut, FloatsOut, IndicesOut
from cython.cimports.detmap.ranking.order_kernel import Entries, count_above, sort_rows
from cython.cimports.libc.float import DBL_EPSILON
from cython.cimports.libc.math import INFINITY, NAN, fabs, log
from numpy.typing import DTypeLike, NDArray

from detmap.ranking.order_kernel import sorting_room

Score = cython.fused_type(cython.float, cython.double)
Cell = cython.fused_type(cython.float, cython.double, cython.uchar)

SMALL_PRODUCT = cython.declare(cython.const[cython.double], 1e-280)  # one more clipped probability cannot underflow it
FEW_LABELS = cython.declare(cython.const[cython.int], 12)  # up to here, one pass per true label beats a binary search
TILE_ROWS = cython.declare(cython.const[cython.Py_ssize_t], 64)


def rank_labels(
    score: cython.const[Score][:, :],
    is_true: cython.const[cython.uchar][:, :],
    one_error: FloatsOut,
    coverage: FloatsOut,
    ranking_loss: FloatsOut,
    precision: FloatsOut,
    log_loss: FloatsOut = None,
    brier_score: FloatsOut = None,
) -> None:
    """Fill in the columns of `LabelRows`. Those of its losses may be left out."""
    width: cython.Py_ssize_t = score.shape[1]
    has_losses: cython.bint = log_loss is not None
    score_tile: Score[:, ::1] = _new_tile(score.shape[0], width, score.base.dtype)
    flag_tile: cython.uchar[:, ::1] = _new_tile(score.shape[0], width, np.uint8)
    ranking: _LabelRanking = _LabelRanking(width)
    row: cython.Py_ssize_t
    with cython.nogil:
        for row in range(score.shape[0]):
            values: cython.pointer[cython.const[Score]] = _next_row(score, row, score_tile)
            flags: cython.p_const_uchar = _next_row(is_true, row, flag_tile)
            _sort_true_labels(ranking, values, flags, width)
            _place_false_labels(ranking, values, flags, width)
            one_error[row] = ranking.count == 0 or ranking.ahead[0] > 0
            coverage[row] = max(width - ranking.ahead[ranking.count] - 1, 0)
            _sum_row(ranking, cython.address(ranking_loss[row]), cython.address(precision[row]))
            if has_losses:
                _label_losses(values, flags, width, cython.address(log_loss[row]), cython.address(brier_score[row]))


def find_coverages(
    score: cython.const[Score][:, :], is_true: cython.const[cython.uchar][:, :], coverage: FloatsOut
) -> None:
    """Count the other labels that score at least as high as a row's lowest true label, or write 0 if it has none."""
    width: cython.Py_ssize_t = score.shape[1]
    score_tile: Score[:, ::1] = _new_tile(score.shape[0], width, score.base.dtype)
    flag_tile: cython.uchar[:, ::1] = _new_tile(score.shape[0], width, np.uint8)
    row: cython.Py_ssize_t
    label: cython.Py_ssize_t
    with cython.nogil:
        for row in range(score.shape[0]):
            values: cython.pointer[cython.const[Score]] = _next_row(score, row, score_tile)
            flags: cython.p_const_uchar = _next_row(is_true, row, flag_tile)
            lowest: Score = INFINITY
            for label in range(width):
                if flags[label]:
                    lowest = min(lowest, values[label])
            coverage[row] = max(_count_reaching(values, width, lowest) - 1, 0)


def find_binary_losses(
    score: cython.const[cython.double][:],
    is_positive: cython.const[cython.uchar][:],
    log_loss: FloatsOut,
    brier_score: FloatsOut,
) -> None:
    """Fill in the columns of `Losses` from one column of scores."""
    row: cython.Py_ssize_t
    with cython.nogil:
        for row in range(score.shape[0]):
            own: cython.p_const_double = cython.address(score[row])
            flag: cython.p_const_uchar = cython.address(is_positive[row])
            _label_losses(own, flag, 1, cython.address(log_loss[row]), cython.address(brier_score[row]))


def rank_classes(
    score: cython.const[Score][:, :],
    true_class: cython.const[cython.int][:],
    rounding: cython.double,
    top: IndicesOut,
    is_tied: BytesOut,
    rank: IndicesOut,
    log_loss: FloatsOut,
    brier_score: FloatsOut,
) -> None:
    """Fill in the columns of `ClassRows`.

    The Brier score is NaN unless the scores are probabilities whose sum is within `rounding` of 1.
    """
    width: cython.Py_ssize_t = score.shape[1]
    tile: Score[:, ::1] = _new_tile(score.shape[0], width, score.base.dtype)
    row: cython.Py_ssize_t
    column: cython.Py_ssize_t
    with cython.nogil:
        for row in range(score.shape[0]):
            values: cython.pointer[cython.const[Score]] = _next_row(score, row, tile)
            true: cython.int = true_class[row]
            own: Score = values[true]
            highest: Score = own
            lowest: Score = own
            total: cython.double = 0
            squares: cython.double = 0
            for column in range(width):
                value: Score = values[column]
                error: cython.double = cython.cast(cython.double, value) - (column == true)
                total, squares, lowest = total + value, squares + error * error, min(lowest, value)
                highest = max(highest, value)
            first: cython.Py_ssize_t = 0
            while values[first] < highest:
                first += 1
            top[row], is_tied[row] = first, _count_reaching(values + first, width - first, highest) > 1
            rank[row] = _count_reaching(values + true + 1, width - true - 1, own) + _count_past(values, true, own)
            are_probabilities: cython.bint = lowest >= 0 and highest <= 1 and fabs(total - 1) <= rounding
            log_loss[row] = -log(_clipped(own))
            brier_score[row] = squares / (2 if width == 2 else 1) if are_probabilities else NAN


def _new_tile(rows: int, width: int, dtype: DTypeLike) -> NDArray[Any]:
    """Allocate the memory that `_next_row` needs."""
    return np.empty((min(rows, TILE_ROWS), width), dtype)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _next_row(
    table: cython.const[Cell][:, :], row: cython.Py_ssize_t, tile: Cell[:, ::1]
) -> cython.pointer[cython.const[Cell]]:
    """Return each row in turn as contiguous memory. A table that is stored by column is copied, a tile at a time."""
    if table.strides[1] == tile.strides[1]:
        return cython.address(table[row, 0])
    width: cython.Py_ssize_t = table.shape[1]
    first: cython.Py_ssize_t
    column: cython.Py_ssize_t
    at: cython.Py_ssize_t
    if row % TILE_ROWS == 0:
        for first in range(0, width - 7, 8):  # a strip of eight columns stays in the CPU's cache
            for at in range(min(TILE_ROWS, table.shape[0] - row)):
                for column in range(8):
                    tile[at, first + column] = table[row + at, first + column]
        for column in range(width - width % 8, width):
            for at in range(min(TILE_ROWS, table.shape[0] - row)):
                tile[at, column] = table[row + at, column]
    return cython.address(tile[row % TILE_ROWS, 0])


@cython.final
@cython.cclass
class _LabelRanking:
    """One row's true labels in order, and its false labels among them."""

    count: cython.int  # of true labels
    true_scores: FloatsOut  # falling, with minus infinity after the last
    ahead: IndicesOut  # the false labels that score as high as this true one, and no earlier; at the end, all others
    unsorted: FloatsOut
    order: IndicesOut
    room: BytesOut

    def __init__(self, width: int) -> None:
        self.true_scores, self.unsorted = np.empty(width + 1), np.empty(width)
        self.ahead, self.order = np.empty(width + 1, np.int32), np.empty(width, np.int32)
        self.room = sorting_room(width)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _sort_true_labels(
    ranking: _LabelRanking,
    score: cython.pointer[cython.const[Score]],
    is_true: cython.p_const_uchar,
    width: cython.Py_ssize_t,
) -> cython.void:
    unsorted: cython.p_double = cython.address(ranking.unsorted[0])
    order: cython.p_int = cython.address(ranking.order[0])
    count: cython.int = 0
    start: cython.Py_ssize_t
    at: cython.Py_ssize_t
    for start in range(0, width, 8):
        if start + 8 > width or load_word(is_true + start):  # most runs of eight labels have no true one
            for at in range(start, min(start + 8, width)):
                unsorted[count] = score[at]
                count += is_true[at] != 0
    for at in range(count):
        order[at] = at
    sort_rows(order, count, unsorted, True, cython.cast(Entries, cython.address(ranking.room[0])))
    for at in range(count):
        ranking.true_scores[at] = unsorted[order[at]]
    ranking.count, ranking.true_scores[count] = count, -INFINITY


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _place_false_labels(
    ranking: _LabelRanking,
    score: cython.pointer[cython.const[Score]],
    is_true: cython.p_const_uchar,
    width: cython.Py_ssize_t,
) -> cython.void:
    """Fill `ranking.ahead`. All labels are placed, and then the true ones are taken away."""
    falling: cython.p_const_double = cython.address(ranking.true_scores[0])
    ahead: cython.p_int = cython.address(ranking.ahead[0])
    count: cython.int = ranking.count
    placed: cython.int = 0
    at: cython.Py_ssize_t
    if count <= FEW_LABELS:
        for at in range(count):
            least: Score = falling[at]
            ahead[at] = _count_reaching(score, width, least) - placed
            placed += ahead[at]
        ahead[count] = width - placed
        for at in range(count):
            ahead[count_above(falling, count, falling[at])] -= 1
    else:
        for at in range(count + 1):
            ahead[at] = 0
        for at in range(width):
            ahead[count_above(falling, count, score[at])] += not is_true[at]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _count_reaching(score: cython.pointer[cython.const[Score]], count: cython.Py_ssize_t, least: Score) -> cython.int:
    reaching: cython.int = 0
    at: cython.Py_ssize_t
    for at in range(count):
        reaching += score[at] >= least
    return reaching


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _count_past(score: cython.pointer[cython.const[Score]], count: cython.Py_ssize_t, level: Score) -> cython.int:
    past: cython.int = 0
    at: cython.Py_ssize_t
    for at in range(count):
        past += score[at] > level
    return past


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _label_losses(
    score: cython.pointer[cython.const[Score]],
    is_true: cython.p_const_uchar,
    width: cython.Py_ssize_t,
    log_loss: cython.p_double,
    brier_score: cython.p_double,
) -> cython.void:
    """Average the binary losses of one row's labels. The scores must be probabilities."""
    logarithms: cython.double = 0
    product: cython.double = 1  # multiplying is several times faster than adding logarithms
    squares: cython.double = 0
    label: cython.Py_ssize_t
    for label in range(width):
        truth: cython.double = is_true[label] != 0
        squares += (truth - score[label]) * (truth - score[label])
        product *= _clipped(fabs((1 - truth) - score[label]))
        if product < SMALL_PRODUCT:
            logarithms, product = logarithms + log(product), 1
    log_loss[0], brier_score[0] = -(logarithms + log(product)) / width, squares / width


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _sum_row(ranking: _LabelRanking, loss: cython.p_double, precision: cython.p_double) -> cython.void:
    """Go down the true labels of a row. Those with equal scores are one step in recall."""
    count: cython.int = ranking.count
    false_labels: cython.double = 0
    misordered: cython.double = 0
    reached: cython.double = 0
    precision[0] = count == 0
    at: cython.int
    for at in range(count):
        false_labels += ranking.ahead[at]
        misordered += false_labels
        if ranking.true_scores[at] > ranking.true_scores[at + 1]:
            true_labels: cython.double = at + 1
            precision[0] += (true_labels / count - reached) * (true_labels / (false_labels + true_labels))
            reached = true_labels / count
    pairs: cython.double = count * (false_labels + ranking.ahead[count])
    loss[0] = misordered / pairs if pairs else 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _clipped(probability: cython.double) -> cython.double:
    """Keep a log loss finite, as scikit-learn does."""
    return min(max(probability, DBL_EPSILON), 1 - DBL_EPSILON)
