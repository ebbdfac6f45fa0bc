"""Rank scores of which few are positive, faster than by a sort and in little memory.

Only the number of negatives at and between the positives' scores matters to the areas and to the choice of a threshold.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detmap._utils import parallel
from detmap._utils.arrays import Floats, Indices
from detmap.ranking.level_kernel import Levels
from detmap.ranking.sweep import Points
from detmap.ranking.tie_kernel import integrate
from detmap.ranking.ties import LAST, POSITIVE, Areas, Scores


class LevelCounts(NamedTuple):
    """The distinct scores of the positives, highest first, and how many rows lie around them.

    `sizes` has three entries per level: the negatives above it, those tied with it, and its positives. Its last entry
    counts the negatives below all levels.
    """

    levels: Floats
    sizes: Indices

    def areas(self) -> Areas:
        """Compute the ROC AUC and the average precision, with each size as the weight of one row of a ranking."""
        marks = bytes([LAST, 0, POSITIVE | LAST]) * len(self.levels) + bytes([LAST])
        return Areas(*integrate(marks, self.sizes, len(self.levels)))

    def steps(self) -> Points:
        """Return the thresholds at which recall rises, highest first."""
        above, tied, positives = self.sizes[:-1].reshape(-1, 3).T.astype(np.int64)
        tp = positives.cumsum()
        return Points(self.levels, tp, (above + tied).cumsum(), positives.sum() - tp)


def count_around(positive_scores: Scores, blocks: Sequence[Scores]) -> LevelCounts:
    """Count the scores in `blocks`, which hold all of them, those of the positives included."""
    if not len(positive_scores):
        return LevelCounts(np.empty(0), np.array([sum(block.size for block in blocks)], np.int32))
    levels = Levels(np.sort(positive_scores).astype(np.float64, copy=False))
    sizes = np.zeros(levels.slots, np.int32)
    parallel.run_in_order(lambda block: levels.count(block.ravel("K")), blocks, sizes.__iadd__, len(blocks))
    return LevelCounts(*levels.from_the_top(sizes))
