"""Count true and false positives at any score threshold."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from detmap._utils.arrays import Counts, Flags, Floats
from detmap._utils.frozen import Frozen

if TYPE_CHECKING:
    from detmap.ranking.ties import TiedRanking

FEW_PREDICTIONS = 10  # a precision that rests on fewer is marked


class OperatingPoint(NamedTuple):
    """The metrics of the predictions with `score >= threshold`. A ratio that is 0/0 is None."""

    threshold: float
    precision: float | None
    recall: float | None
    f1: float | None
    tp: int
    fp: int
    fn: int

    @classmethod
    def of(cls, threshold: float, tp: int, fp: int, fn: int) -> Self:
        fractions = ((tp, tp + fp), (tp, tp + fn), (2 * tp, 2 * tp + fp + fn))
        precision, recall, f1 = (part / whole if whole else None for part, whole in fractions)
        return cls(threshold, precision, recall, f1, tp, fp, fn)

    @property
    def rests_on_few(self) -> bool:
        """Whether the precision comes from too few predictions to be trusted."""
        return 0 < self.tp + self.fp < FEW_PREDICTIONS


class Points(NamedTuple):
    """Many operating points, as columns. A ratio that is 0/0 is NaN."""

    threshold: Floats
    tp: Counts
    fp: Counts
    fn: Counts

    @property
    def precision(self) -> Floats:
        return ratio(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> Floats:
        return ratio(self.tp, self.tp + self.fn)

    @property
    def f1(self) -> Floats:
        return ratio(2 * self.tp, 2 * self.tp + self.fp + self.fn)

    # The choices below need the points at which recall rises, highest first. Each gives None if no point qualifies.

    def best_f1(self) -> OperatingPoint | None:
        """Return the point with the best F1 and, among equals, the highest threshold."""
        f1 = self.f1
        return self._one_of(f1 == f1.max(initial=0), 0)

    def reaching_precision(self, least: float) -> OperatingPoint | None:
        """Return the point with the most recall among those with at least this precision."""
        return self._one_of(self.precision >= least, -1)

    def reaching_recall(self, least: float) -> OperatingPoint | None:
        """Return the point with the highest threshold that has at least this recall."""
        return self._one_of(self.recall >= least, 0)

    def _one_of(self, qualifies: Flags, which: int) -> OperatingPoint | None:
        if not len(indices := np.flatnonzero(qualifies)):
            return None
        threshold, tp, fp, fn = (column[indices[which]].item() for column in self)
        return OperatingPoint.of(threshold, tp, fp, fn)


class Sweep(Frozen):
    """The scores of the true positives and of the false positives, each ascending, and the denominator of recall."""

    tp_scores: Floats
    fp_scores: Floats
    positives: int

    @classmethod
    def of(cls, scores: Floats, is_true_positive: Flags, positives: int) -> Self:
        """Make a sweep from scores in descending order."""
        rising, is_true_positive = scores[::-1], is_true_positive[::-1]
        return cls(rising.compress(is_true_positive), rising.compress(~is_true_positive), positives)

    @classmethod
    def ranked(cls, ranking: "TiedRanking", score: Floats, positives: int | None = None) -> Self:
        """Make a sweep from the ranking of `score`. Give `positives` if some of them have no row, as missed objects."""
        ranked = score.take(ranking.rows).astype(np.float64, copy=False)
        return cls.of(ranked, (ranking.marks & 1).view(bool), positives or ranking.positives)

    def at_each(self, thresholds: Floats) -> Points:
        tp, fp = (len(scores) - np.searchsorted(scores, thresholds) for scores in (self.tp_scores, self.fp_scores))
        return Points(thresholds, tp, fp, self.positives - tp)

    def at(self, threshold: float) -> OperatingPoint:
        tp, fp = (len(scores) - int(scores.searchsorted(threshold)) for scores in (self.tp_scores, self.fp_scores))
        return OperatingPoint.of(float(threshold), tp, fp, int(self.positives) - tp)

    @cached_property
    def steps(self) -> Points:
        """The thresholds at which recall rises, highest first. Any other only adds false positives to one of these."""
        return self.at_each(self.tp_scores[self.tp_scores != np.append(self.tp_scores[1:], np.inf)][::-1])

    def best_f1(self) -> OperatingPoint | None:
        return self.steps.best_f1()

    def roundest(self, threshold: float) -> float:
        """Round a threshold to the fewest decimals, two or more, that keep exactly the same predictions."""
        below = [scores[: np.searchsorted(scores, threshold)][-1:] for scores in (self.tp_scores, self.fp_scores)]
        dropped = np.concatenate(below).max(initial=-np.inf)
        shorter = (round(threshold - down / 10**decimals, decimals) for decimals in range(2, 16) for down in (0, 1))
        return next((each for each in shorter if dropped < each <= threshold), threshold)


def ratio(part: Counts | Floats, whole: Counts | Floats) -> Floats:
    """Divide, giving NaN where the denominator is 0."""
    ratios: Floats = np.divide(part, whole, out=np.full(np.shape(part), np.nan), where=whole != 0)
    return ratios
