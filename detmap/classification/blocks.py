"""Go through a large (rows, columns) table in blocks: on several threads, and with no copy of the whole."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from detmap._utils import parallel
from detmap._utils.arrays import Counts, Flags, Indices
from detmap.ranking.ties import Scores

Done = TypeVar("Done")
Block = tuple[slice, slice]  # its rows and its columns

WHOLE: Block = (slice(None), slice(None))
CELLS_PER_TASK = 1 << 19
LONG_COLUMN = 2000  # rows, from which counting each column by itself is faster than one sum


class Decisions(NamedTuple):
    """How the predictions of a multi-label task turned out. The counts are by label."""

    support: Counts
    predicted: Counts
    true_positives: Counts
    is_right: Flags  # by row: whether all its labels are


def row_blocks(table: NDArray[Any], cells: int = 0) -> list[slice]:
    """Cut a table into ranges of rows that are each worth one task, and hold at least about this many `cells`."""
    step = max(max(cells, CELLS_PER_TASK) * len(table) // table.size, 1)
    return [slice(start, start + step) for start in range(0, len(table), step)]


def each_block(work: Callable[[Block], Done], table: NDArray[Any]) -> list[Done]:
    """Call `work` for blocks that are contiguous in this table, whether it is stored by row or by column."""
    if table.size <= CELLS_PER_TASK:
        return [work(WHOLE)]
    if is_by_column(table):
        return parallel.map_parallel(work, [(slice(None), columns) for columns in row_blocks(table.T)])
    return parallel.map_parallel(work, [(rows, slice(None)) for rows in row_blocks(table)])


def is_by_column(table: NDArray[Any]) -> bool:
    return table.flags.f_contiguous and not table.flags.c_contiguous


def are_finite(score: Scores) -> bool:
    """Tell whether a column or a table holds no NaN and no infinity."""
    if score.size <= CELLS_PER_TASK:
        return bool(np.count_nonzero(np.isfinite(score)) == score.size)  # `all` takes far longer to start
    table = score.reshape(len(score), -1)
    return all(each_block(lambda block: np.isfinite(table[block]).all(), table))


def are_within(score: Scores, low: float, high: float) -> bool:
    """Tell whether all scores of a table are from `low` to `high`."""
    return all(each_block(lambda block: score[block].min() >= low and score[block].max() <= high, score))


def reaches(score: Scores, threshold: float) -> Flags:
    """Mark the scores from `threshold` up. Comparing in their own type is faster than widening them."""
    with np.errstate(over="ignore"):
        least = score.dtype.type(threshold)
        if float(least) < threshold:  # float32 has rounded it down
            least = np.nextafter(least, score.dtype.type(np.inf))
    return np.asarray(score >= least)


def count_decisions(is_true: Flags, predict: Callable[[Block], Flags], weights: Indices | None) -> Decisions:
    """Compare the labels with the predictions for each block. With `weights`, each row counts that many times."""

    def count(block: Block) -> tuple[Block, list[Any], Flags]:
        true, predicted, own = is_true[block], predict(block), None if weights is None else weights[block[0]]
        sums = [_column_sums(flags, own) for flags in (true, predicted, true & predicted)]
        return block, sums, np.asarray((true == predicted).all(axis=1))

    counts, is_right = np.zeros((3, is_true.shape[1]), np.int64), np.ones(len(is_true), bool)
    for (rows, columns), sums, is_right_here in each_block(count, is_true):
        counts[:, columns] += sums
        is_right[rows] &= is_right_here
    return Decisions(counts[0], counts[1], counts[2], is_right)


def _column_sums(flags: Flags, weights: Indices | None) -> Any:
    if weights is not None:
        return weights @ flags
    if flags.flags.f_contiguous and len(flags) > LONG_COLUMN:
        return list(map(np.count_nonzero, flags.T))
    return flags.sum(axis=0, dtype=np.int32)
