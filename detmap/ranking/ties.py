"""Rank one column of scores as classification does: rows with equal scores are one threshold."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from detmap import parallel
from detmap.arrays import Bytes, Counts, Flags, Floats, Indices
from detmap.ranking.order_kernel import deal_rows, find_bands
from detmap.ranking.tie_kernel import integrate, place_rows, rank_rows

MOST_ROWS = 2**31 - 1
MOST_BAND_BITS = 10
SAMPLES_PER_BAND = 16
_POSITIVE, _LAST = 1, 2  # the kernel's marks
_UNWEIGHTED = np.empty(0, np.int32)


class Areas(NamedTuple):
    """NaN where a class that the measure needs is absent."""

    roc_auc: float
    average_precision: float


class Thresholds(NamedTuple):
    """One entry per distinct score, falling: the rows that score that or more."""

    score: Floats
    true_positives: Counts
    false_positives: Counts


@dataclass(frozen=True, eq=False, repr=False)
class TiedRanking:
    """Rows by falling score. Any weighting of the rows can reuse it."""

    rows: Indices
    marks: Bytes
    positives: int

    def areas(self, weights: Indices | None = None) -> Areas:
        """With `weights`, each row counts that many times."""
        return Areas(*integrate(self.marks, _UNWEIGHTED if weights is None else weights[self.rows], self.positives))

    def thresholds(self, score: Floats) -> Thresholds:
        """`score` is the column that was ranked."""
        ends = np.flatnonzero(self.marks & _LAST)
        true_positives = np.cumsum(self.marks & _POSITIVE, dtype=np.int64)[ends]
        return Thresholds(score[self.rows[ends]], true_positives, ends + 1 - true_positives)

    def placements(self) -> Floats:
        """DeLong's placement values, by row: the share of the other class that the row is rightly ordered against.

        Their mean over either class is the AUC.
        """
        placement = np.empty(len(self.rows))
        placement[self.rows] = self._ranked_placements()
        return placement

    def auc_variance(self) -> float:
        return delong_variance(self._ranked_placements(), (self.marks & _POSITIVE).view(bool))

    def _ranked_placements(self) -> Floats:
        placement = np.empty(len(self.rows))
        place_rows(self.marks, self.positives, placement)
        return placement


def delong_variance(placements: Floats, is_positive: Flags) -> float:
    """The variance of an AUC; or, given the difference of two columns' placements, of the difference of their AUCs.

    NaN with fewer than two rows of either class.
    """
    sides = (placements.compress(is_member) for is_member in (is_positive, ~is_positive))
    return float(sum(side.var(ddof=1) / len(side) if len(side) > 1 else np.nan for side in sides))


def rank_scores(score: Floats, is_positive: Flags) -> TiedRanking:
    """Rank at least one row of finite scores."""
    score, flags = np.ascontiguousarray(score), np.ascontiguousarray(is_positive).view(np.uint8)
    marks, positives = np.empty(len(score), np.uint8), int(np.count_nonzero(is_positive))
    if len(score) < 2 * parallel.ROWS_PER_TASK:
        return TiedRanking(rank_rows(score, flags, marks), marks, positives)
    bands, rows, score, flags = _in_bands(score, flags)

    def rank(band: slice) -> None:
        rows[band] = rows[band].take(rank_rows(score[band], flags[band], marks[band]))

    parallel.map_parallel(rank, bands)
    return TiedRanking(rows, marks, positives)


def _in_bands(score: Floats, flags: Bytes) -> tuple[list[slice], Indices, Floats, Bytes]:
    """Deal the rows into bands of score, best first, each small enough to sort within the processor's cache.

    Returns the bands, and the rows, scores and flags as dealt.
    """
    count = len(score)
    bands = 1 << min((count // parallel.ROWS_PER_TASK).bit_length(), MOST_BAND_BITS)
    sample = score[np.linspace(0, count - 1, SAMPLES_PER_BAND * bands, dtype=np.intp)]
    edges = np.sort(sample)[::-SAMPLES_PER_BAND][1:].copy()

    def find(part: slice) -> tuple[Indices, Indices]:
        band, sizes = np.empty(part.stop - part.start, np.int32), np.zeros(bands, np.int32)
        find_bands(score[part], edges, band, sizes)
        return band, sizes

    parts = parallel.row_ranges(count)
    band, sizes = zip(*parallel.map_parallel(find, parts), strict=True)
    by_band = np.transpose(sizes)
    free = (by_band.cumsum().reshape(by_band.shape) - by_band).T.astype(np.int32, order="C")  # by part and band
    spans = [slice(start, end) for start, end in pairwise([*free[0].tolist(), count]) if start < end]
    dealt = np.empty(count, np.int32), np.empty(count), np.empty(count, np.uint8)
    parallel.map_parallel(
        lambda part: deal_rows(band[part], parts[part].start, free[part], score, flags, *dealt), range(len(parts))
    )
    return spans, *dealt
