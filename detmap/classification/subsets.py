"""Score a classifier on parts of its rows: each fold, or each value of a field."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from detmap._utils.arrays import Counts
from detmap.classification.result import ClassificationResult, RocCurve
from detmap.classification.text import heading, matrix_table, titled
from detmap.data.attributes import Attribute
from detmap.folds.result import Fold, FoldResult, rows_by_fold
from detmap.folds.slices import RESAMPLES, Partition, Slices, interval_around, narrow_interval_notices, title_of
from detmap.io.labels import Labels
from detmap.ranking.resampling import Resampler

_SHOWN_BY_SLICE = ("mAP", "roc_auc", "accuracy", "precision", "recall", "f1")


class ClassificationFoldResult(FoldResult[ClassificationResult]):
    """The `FoldResult` of a classifier, which also gives each fold's curves and confusion matrix.

    Attributes:
        rows: The row indices of each fold, by its name.
    """

    def __init__(self, whole: ClassificationResult, folds: Labels) -> None:
        self.rows = rows_by_fold(folds)
        scored = []
        for name, rows in self.rows.items():
            part = whole.subset(rows)
            reasons = [reason for reason in part.reasons if reason not in whole.reasons]
            scored.append(Fold(name, len(rows), part.metrics, reasons))
        super().__init__(whole, scored, "row", heading(whole.to_dict()))

    @property
    def confusion_matrix(self) -> Counts | None:
        """The matrix of all folds pooled. `whole.subset(rows[name])` has that of one fold."""
        return self.whole.confusion_matrix

    def roc_curves(self, name: object = None) -> dict[str, RocCurve]:
        """Compute the ROC curve of each fold.

        Args:
            name: The class to measure against the rest. A binary result needs none.

        Returns:
            The curves, by the name of their fold.

        Example:
            >>> from detmap.classification import evaluate
            >>> result = evaluate([1, 0, 1, 0], [0.9, 0.8, 0.4, 0.6], folds=["a", "a", "b", "b"])
            >>> result.roc_curves()["b"].true_positive_rate.tolist()
            [0.0, 0.0, 1.0]
        """
        return {fold: self.whole.roc_curve(name, rows) for fold, rows in self.rows.items()}

    def _title(self, metric: str) -> str:
        return titled(metric, self.whole.task)

    def _pooled_tables(self) -> list[str]:
        matrix = matrix_table(self.whole.to_dict())
        return [matrix and f"Confusion matrix of all folds\n{matrix}", *map(str, self.whole.operating_points.values())]


def score_slices(whole: ClassificationResult, fields: Iterable[Attribute]) -> Slices:
    """Score the rows of each value of each field, with the classes and the threshold of the whole."""
    shown = [name for name in _SHOWN_BY_SLICE if whole.metrics.get(name) is not None]
    headline = "accuracy" if whole.task == "multi-class" else shown[0] if shown else next(iter(whole.metrics))
    entries = []
    for field in fields:
        grouping = Partition.of(field.name, field)
        for index, value in enumerate(grouping.values):
            part = whole.subset(grouping.codes == index)
            rows = len(part.samples)
            resampled = Resampler(RESAMPLES).run(partial(part.measure, headline), np.ones(rows, bool), rows)
            ends = interval_around(part.metrics[headline], np.array(resampled, np.float64), rows)
            entries.append({"field": field.name, "value": value, "rows": rows, "metrics": part.metrics, **ends})
    title = f"{title_of('Slices', headline, whole.metrics[headline], has_intervals=True)}."
    title += "" if whole.task == "binary" else " Precision, recall, F1 and AUC are macro means."
    return Slices(title, entries, headline, shown, list(narrow_interval_notices(entries, "row")))
