"""Precision and recall at the best F1, for the default table.

Printing a result imports this module, so searches and thresholds per class are in `score_threshold`.
"""

from functools import cached_property

import numpy as np

from detmap._utils import display, parallel
from detmap._utils.arrays import Flags, Floats
from detmap.data.protocol import Protocol, SummaryRow
from detmap.data.shapes import SHAPES
from detmap.detection.accumulate import Ranking
from detmap.detection.summary import terms_of
from detmap.ranking.sweep import FEW_PREDICTIONS, OperatingPoint, Sweep

FOOTNOTE = f"* This precision rests on fewer than {FEW_PREDICTIONS} detections."


class PooledSweep:
    """Precision and recall of all classes pooled, at every score, for the IoU threshold with the index `iou_index`.

    `is_true_positive` and `is_false_positive` have one value per detection. For an ignored one, both are false.
    """

    def __init__(self, ranking: Ranking, iou_index: int) -> None:
        self._ranking, self._matches = ranking, ranking.matches
        self.iou = self._matches.protocol.iou_thresholds[iou_index]
        self._iou_index = iou_index
        self.is_true_positive, self.is_false_positive = _true_and_false_positives(ranking, iou_index)
        self._objects: list[int] = self._matches.objects_per_class().tolist()

    @cached_property
    def overall(self) -> Sweep:
        tp_scores = self._matches.score.compress(self.is_true_positive)
        fp_scores = self._matches.score.compress(self.is_false_positive)
        tp_scores.sort()
        fp_scores.sort()
        return Sweep(tp_scores, fp_scores, sum(self._objects))

    @cached_property
    def best_score(self) -> float:
        """The threshold of the best overall F1. Without any true positive, it keeps every detection."""
        best = self.overall.best_f1()
        return float(self._matches.score.min(initial=0)) if best is None else best.threshold

    def count_per_class(self, is_kept: Flags, lowest: Floats) -> list[OperatingPoint]:
        """Count each class's kept detections. `lowest` has the threshold of each class."""
        kept = np.flatnonzero(is_kept)
        tp, fp = (
            np.bincount(self._matches.label.take(kept.compress(flags.take(kept))), minlength=len(lowest))
            for flags in (self.is_true_positive, self.is_false_positive)
        )
        counts = [column.tolist() for column in (tp, fp, np.array(self._objects, np.int64) - tp)]
        return list(map(OperatingPoint.of, lowest.tolist(), *counts))


def _true_and_false_positives(ranking: Ranking, iou_index: int) -> tuple[Flags, Flags]:
    matches = ranking.matches
    is_true_positive, is_ignored = matches.outcome_flags(iou_index)
    # One byte holds both answers, so that the large column of outcomes is read only once.
    by_outcome = is_true_positive + np.uint8(2) * ~(is_true_positive | is_ignored)
    kind = np.empty(len(matches.outcome), np.uint8)
    for rows in parallel.row_ranges(len(kind)):  # NumPy widens the indices first, which is faster in the cache
        kind[rows] = by_outcome.take(matches.outcome[rows])
    if ranking.uncut is None:
        kind *= matches.rank < matches.protocol.max_dets
    else:  # some are beyond `max_per_class`
        is_ranked = np.zeros(len(kind), bool)
        is_ranked[ranking.rows] = True
        kind *= is_ranked
    return kind == 1, kind == 2


def describe_iou(protocol: Protocol, iou: float) -> str:
    """Name a threshold, as in `IoU 0.5` or `OKS 0.5`."""
    own = ", ".join(f"{threshold:g} for {name}" for name, threshold in protocol.class_iou_thresholds.items())
    return f"{SHAPES[protocol.iou_type].similarity} {iou:g}" + (own and f" ({display.printable(own)})")


def rates_at_best_f1(ranking: Ranking, iou_index: int) -> tuple[list[tuple[object, object]], list[str]]:
    """Return each class's precision and recall for a table, and its legend. One threshold serves all classes."""
    protocol = ranking.matches.protocol
    own = {row.measure: row for row in protocol.summary_rows().values() if row.kind.needs == "scores"}
    if iou_index == 0 and "precision-at-best-f1" in own and "recall-at-best-f1" in own:
        rates = _protocol_rates(ranking, own["precision-at-best-f1"], own["recall-at-best-f1"])
        where = "the best mean F1, interpolated as in the metrics above"
    else:
        pooled, matches = PooledSweep(ranking, iou_index), ranking.matches
        score = pooled.best_score
        points = pooled.count_per_class(matches.score >= score, np.full(len(matches.classes), score))
        rates = [(each.precision, each.recall, each.rests_on_few) for each in points]
        shown = display.exact(pooled.overall.roundest(score))
        where = f"the best overall F1: a score of {shown} or more, {describe_iou(protocol, pooled.iou)}"
    legend = [f"Precision and recall are at {where}.", *([FOOTNOTE] if any(rate[2] for rate in rates) else [])]
    return [(marked(precision, is_few), recall) for precision, recall, is_few in rates], legend


def _protocol_rates(ranking: Ranking, *rows: SummaryRow) -> list[tuple[float | None, float | None, bool]]:
    """Split a protocol's own precision and recall by class, so that the columns average to those metrics."""
    precisions, recalls = (terms_of(ranking, row) for row in rows)
    objects = ranking.matches.objects_per_class().tolist()
    rates: list[tuple[float | None, float | None, bool]] = [(None, None, False)] * len(objects)
    for label, precision, recall in zip(*(each.tolist() for each in (*precisions[:2], recalls.values)), strict=True):
        rates[label] = precision, recall, recall * objects[label] < FEW_PREDICTIONS * precision
    return rates


def marked(precision: float | None, is_few: bool) -> object:
    """Return the cell of a precision, with the mark that `FOOTNOTE` explains if it rests on few detections."""
    return f"*{display.cell(precision)}" if is_few else precision
