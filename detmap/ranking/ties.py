"""Rank one column of scores as classification does: rows with equal scores are one threshold."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detmap._utils import parallel
from detmap._utils.arrays import Bytes, Counts, Flags, Floats, Indices
from detmap.ranking.order_kernel import distribute_rows, find_bands, lay_out_groups
from detmap.ranking.tie_kernel import integrate, place_rows, rank_and_integrate, rank_rows

Scores = NDArray[Any]  # float64, or float32 that is widened wherever it is used

MOST_ROWS = 2**31 - 1
BANDS = 256  # what one byte can number
SAMPLES_PER_BAND = 16
POSITIVE, LAST = 1, 2  # the kernel's marks
_UNWEIGHTED = np.empty(0, np.int32)


class Areas(NamedTuple):
    """The areas under two curves. Each is NaN if a class that it needs has no rows."""

    roc_auc: float
    average_precision: float


class Thresholds(NamedTuple):
    """For each distinct score, highest first, the counts among the rows with at least that score."""

    score: Floats
    true_positives: Counts
    false_positives: Counts


@dataclass(frozen=True, eq=False, repr=False)
class TiedRanking:
    """Rows sorted by descending score, with the kernel's marks. Any weighting of the rows can reuse it."""

    rows: Indices
    marks: Bytes
    positives: int

    def areas(self, weights: Indices | None = None) -> Areas:
        """Compute the ROC AUC and the average precision. With `weights`, each row counts that many times."""
        by_rank = _UNWEIGHTED if weights is None else weights.take(self.rows)
        return Areas(*integrate(self.marks, by_rank, self.positives))

    def thresholds(self, score: Scores) -> Thresholds:
        """Count at each distinct score. `score` is the column that was ranked."""
        ends = np.flatnonzero(self.marks & LAST)
        true_positives = np.cumsum(self.marks & POSITIVE, dtype=np.int64)[ends]
        return Thresholds(
            score[self.rows[ends]].astype(np.float64, copy=False), true_positives, ends + 1 - true_positives
        )

    def placements(self) -> Floats:
        """Return DeLong's placement values: per row, the fraction of the other class that is ranked correctly.

        Their mean over either class is the AUC.
        """
        placement = np.empty(len(self.rows))
        placement[self.rows] = self._ranked_placements()
        return placement

    def auc_variance(self) -> float:
        return delong_variance(self._ranked_placements(), (self.marks & POSITIVE).view(bool))

    def _ranked_placements(self) -> Floats:
        placement = np.empty(len(self.rows))
        place_rows(self.marks, positives=self.positives, placement=placement)
        return placement


def delong_variance(placements: Floats, is_positive: Flags) -> float:
    """Estimate the variance of an AUC from its placement values, or of a difference of AUCs from their differences.

    The result is NaN with fewer than two rows of either class.
    """
    classes = (placements.compress(is_member) for is_member in (is_positive, ~is_positive))
    return float(sum(each.var(ddof=1) / len(each) if len(each) > 1 else np.nan for each in classes))


def rank_scores(score: Scores, is_positive: Flags) -> TiedRanking:
    """Rank at least one row of finite scores."""
    return _rank(score, is_positive, keeps_rows=True)


def areas_of(score: Scores, is_positive: Flags) -> Areas:
    """Compute `rank_scores(...).areas()` faster, by not keeping track of the row indices."""
    if len(score) < parallel.ROWS_PER_TASK:
        return Areas(*rank_and_integrate(np.ascontiguousarray(score, np.float64), np.ascontiguousarray(is_positive)))
    return _rank(score, is_positive, keeps_rows=False).areas()


def _rank(score: Scores, is_positive: Flags, keeps_rows: bool) -> TiedRanking:
    score, flags = np.ascontiguousarray(score, np.float64), np.ascontiguousarray(is_positive).view(np.uint8)
    marks = np.empty(len(score), np.uint8)
    positives = int(np.count_nonzero(is_positive))
    if len(score) < 4 * parallel.ROWS_PER_TASK:
        return TiedRanking(rank_rows(score, is_positive=flags, marks=marks), marks, positives)
    rows = np.empty(len(score) if keeps_rows else 0, np.int32)
    bands, score, flags = _in_bands(score, flags, rows)

    def rank(band: slice) -> None:
        order = rank_rows(score[band], is_positive=flags[band], marks=marks[band])
        if keeps_rows:
            rows[band] = rows[band].take(order)

    parallel.map_parallel(rank, bands)
    return TiedRanking(rows, marks, positives)


def _in_bands(score: Floats, flags: Bytes, rows: Indices) -> tuple[list[slice], Floats, Bytes]:
    """Partition the rows into bands of score, highest first, so that each can be sorted within the CPU's cache.

    Return the slice of each band, and the reordered scores and flags. Fill `rows` with the order, unless it is empty.
    """
    count = len(score)
    sample = score[np.linspace(0, count - 1, SAMPLES_PER_BAND * BANDS, dtype=np.intp)]
    edges = np.sort(sample)[::-SAMPLES_PER_BAND][1:].copy()
    parts = parallel.row_ranges(count)
    band = np.empty(count, np.uint8)
    free = np.zeros((len(parts), BANDS), np.int32)  # first how many rows each part has in each band, then where they go
    parallel.map_parallel(
        lambda at: find_bands(score=score[parts[at]], edges=edges, band=band[parts[at]], sizes=free[at]),
        range(len(parts)),
    )
    bands = [slice(start, end) for start, end in pairwise(lay_out_groups(free).tolist()) if start < end]
    banded_score, banded_flags = np.empty(count), np.empty(count, np.uint8)

    def distribute(at: int) -> None:
        distribute_rows(
            band=band,
            part=parts[at],
            free=free[at],
            score=score,
            flag=flags,
            rows=rows,
            banded_score=banded_score,
            banded_flag=banded_flags,
        )

    parallel.map_parallel(distribute, range(len(parts)))
    return bands, banded_score, banded_flags
