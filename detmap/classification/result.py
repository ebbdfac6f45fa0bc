"""What the evaluation of a classifier returns."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from detmap._utils import display
from detmap._utils.arrays import Counts, Floats
from detmap._utils.files_read import FilesRead, current_log
from detmap._utils.scalars import Loggable
from detmap.classification.measures import (
    COUNTS,
    LOSSES,
    MetricCalculator,
    as_metric,
    checked_beta,
    checked_top_k,
    rates,
)
from detmap.classification.samples import Samples
from detmap.classification.text import as_text, cautions, heading, titled, undefined_notices
from detmap.data.names import canonical_labels
from detmap.data.protocol import find_metric
from detmap.errors import InputError, quote, some
from detmap.ranking.tie_kernel import total_weight
from detmap.ranking.ties import MOST_ROWS, Thresholds, TiedRanking, rank_scores

if TYPE_CHECKING:
    from detmap.classification.operating import ChosenThresholds
    from detmap.folds.slices import Slices

LOWER_IS_BETTER = frozenset(
    {"fp", "fn", "type_i_error", "type_ii_error", "hamming_loss", "one_error", "coverage", "ranking_loss", *LOSSES}
)
MOST_CONFUSED_CLASSES = 2000  # the matrix grows with the square
_NORMAL_95 = 1.959963984540054


class RocCurve(NamedTuple):
    """The point (0, 0) at an infinite threshold, then one point per distinct score, highest first."""

    threshold: Floats
    false_positive_rate: Floats
    true_positive_rate: Floats


class PrecisionRecallCurve(NamedTuple):
    """One point per distinct score, highest first."""

    threshold: Floats
    precision: Floats
    recall: Floats


class ClassificationResult(Loggable):
    """The metrics of one classifier, as `classification.evaluate` returns them.

    Attributes:
        metrics: The value of each metric by name, or None where it is undefined.
        task: "binary", "multi-class" or "multi-label".
        classes: The names of the classes. For a binary task, the negative and then the positive.
        threshold: The score from which a row was predicted as positive, if there is one.
        samples: The labels and scores that the metrics came from.
        operating_points: The thresholds that `best_f1`, `target_precision` and `target_recall` chose, by those names.
        slices: The metrics of each value of the fields that were given as `by`, or None.
    """

    def __init__(self, samples: Samples, beta: float | None = None, top_k: int | Sequence[int] | None = None) -> None:
        self.samples = samples
        self.task = samples.task
        self.classes = samples.classes
        self.threshold = samples.threshold
        self.beta = beta
        self.operating_points: dict[str, ChosenThresholds] = {}
        self.slices: Slices | None = None
        self.files_read: list[FilesRead] = [current_log()]  # the writers in `detmap.report` never replace these
        self._calculator = MetricCalculator(samples, checked_beta(beta), checked_top_k(samples, top_k))
        groups = [group() for group in self._calculator.groups()]
        self._group_of = {name: index for index, group in enumerate(groups) for name in group}
        self.metrics: dict[str, Any] = {name: as_metric(value) for group in groups for name, value in group.items()}

    @cached_property
    def per_class(self) -> list[dict[str, Any]]:
        """The metrics of each class against the rest, or of the positive class alone. `support` counts its rows."""
        calculator = self._calculator
        shown = (*COUNTS, "precision", "recall", "specificity", "f1", "f_beta")
        columns = {name: values for name, values in calculator.class_rates.items() if name in shown}
        columns = {"support": calculator.support} | columns | calculator.class_areas
        return [
            {"name": name} | {key: as_metric(values[index]) for key, values in columns.items()}
            for index, name in enumerate(self.samples.columns)
        ]

    @cached_property
    def notices(self) -> list[str]:
        """Sentences on how the input was read, and on why a metric is undefined."""
        return [*self.samples.notices, *self.reasons, *cautions(self.samples, self.metrics, self.per_class)]

    @cached_property
    def reasons(self) -> list[str]:
        """The notices that say why a metric is undefined."""
        return list(undefined_notices(self.samples, self.metrics, self.per_class))

    @cached_property
    def confusion_matrix(self) -> Counts | None:
        """Rows are true and columns predicted, both in the order of `classes`.

        None for multi-label (see `per_class`), for scores without a threshold, and past 2,000 classes.
        """
        samples, size = self.samples, len(self.classes)
        if self.task == "multi-label" or samples.predicted is None or size > MOST_CONFUSED_CLASSES:
            return None
        if self.task == "binary":
            return np.array([self.metrics[count] for count in ("tn", "fp", "fn", "tp")]).reshape(2, 2)
        return np.bincount(samples.y_true * size + samples.predicted, minlength=size * size).reshape(size, size)

    @cached_property
    def roc_auc_interval(self) -> tuple[float, float] | None:
        """DeLong's 95% interval, cut at 0 and 1. For a binary task with scores and two rows of each class."""
        if self.task != "binary" or (auc := self.metrics["roc_auc"]) is None:
            return None
        margin = _NORMAL_95 * math.sqrt(self.ranking().auc_variance())
        return None if math.isnan(margin) else (max(auc - margin, 0.0), min(auc + margin, 1.0))

    def thresholds(self, name: object = None) -> dict[str, NDArray[Any]]:
        """Compute every binary metric at each distinct score, highest first.

        Args:
            name: The class to measure against the rest. A binary result needs none.

        Returns:
            Columns for a DataFrame, with NaN where a metric is undefined.

        Example:
            >>> from detmap.classification import evaluate
            >>> evaluate([1, 0, 1], [0.9, 0.8, 0.4]).thresholds()["recall"].tolist()
            [0.5, 0.5, 1.0]
        """
        return next(threshold_tables(self, name, MOST_ROWS))

    def roc_curve(self, name: object = None, rows: ArrayLike | None = None) -> RocCurve:
        """Compute the ROC curve.

        Args:
            name: The class to measure against the rest. A binary result needs none.
            rows: The rows to use, as for `subset`. By default all.

        Returns:
            The thresholds, and the false and true positive rates. A rate is NaN if its class has no rows.

        Example:
            >>> from detmap.classification import evaluate
            >>> evaluate([1, 0, 1], [0.9, 0.8, 0.4]).roc_curve().true_positive_rate.tolist()
            [0.0, 0.5, 0.5, 1.0]
        """
        score, tp, fp = self._thresholds(name, rows)
        with np.errstate(invalid="ignore"):
            return RocCurve(np.append(np.inf, score), np.append(0, fp) / fp[-1], np.append(0, tp) / tp[-1])

    def precision_recall_curve(self, name: object = None) -> PrecisionRecallCurve:
        """Compute the precision-recall curve.

        Args:
            name: The class to measure against the rest. A binary result needs none.

        Returns:
            The thresholds, precisions and recalls. Recall is NaN if the class has no rows.

        Example:
            >>> from detmap.classification import evaluate
            >>> evaluate([1, 0, 1], [0.9, 0.8, 0.4]).precision_recall_curve().recall.tolist()
            [0.5, 0.5, 1.0]
        """
        score, tp, fp = self._thresholds(name)
        with np.errstate(invalid="ignore"):
            return PrecisionRecallCurve(score, tp / (tp + fp), tp / tp[-1])

    def ranking(self, name: object = None) -> TiedRanking:
        """Return the rows in order of one class's scores."""
        return self.samples.ranking(self._column_of_scores(name))

    def class_index(self, name: object = None) -> int:
        """Return the index of a class in `per_class`, which is also its column in `samples.score`."""
        columns = self.samples.columns
        if name is None and len(columns) == 1:
            return 0
        if str(name) in columns:
            return columns.index(str(name))
        *spelled, wanted = canonical_labels([*columns, str(name)])
        if wanted not in spelled:
            raise InputError(f"the class is {quote(name)}, but must be one of {some(columns, 20)}.")
        return spelled.index(wanted)

    def measure(self, name: str, weights: ArrayLike) -> float | None:
        """Compute one metric with weighted rows, without sorting again. This suits a bootstrap.

        Args:
            name: A key of `metrics`, in any usual spelling.
            weights: How many times to count each row, as whole numbers.

        Returns:
            The metric, or None if it is undefined.

        Example:
            >>> from detmap.classification import evaluate
            >>> evaluate([1, 0, 1], [0.9, 0.8, 0.4]).measure("roc_auc", [3, 1, 1])
            0.75
        """
        name = find_metric(name, self.metrics)
        weights = np.asarray(weights)
        is_whole = weights.shape == (len(self.samples),) and weights.dtype.kind in "biu"
        if not is_whole or math.isnan(total := total_weight(np.ascontiguousarray(weights, np.int64))):
            raise InputError(f"weights must be {len(self.samples):,} whole numbers from 0 up, one per row.")
        if total > MOST_ROWS // len(self.samples.columns):
            raise InputError(
                f"the weights stand for {total:,.0f} rows, which is past detmap's limit of {MOST_ROWS:,} scores."
            )
        calculator = MetricCalculator(self.samples, self.beta, self._calculator.top_k, weights.astype(np.int32))
        value: float | None = as_metric(calculator.groups()[self._group_of[name]]()[name]) if total else None
        return value

    def subset(self, rows: ArrayLike) -> "ClassificationResult":
        """Score some of the rows, with the same classes and threshold.

        Args:
            rows: Indices, or one boolean per row.

        Returns:
            A new result.

        Example:
            >>> from detmap.classification import evaluate
            >>> evaluate([1, 0, 1], [0.9, 0.8, 0.4]).subset([0, 1]).metrics["roc_auc"]
            1.0
        """
        if not len(samples := self.samples.take(rows)):
            raise InputError("the subset has no rows.")
        if self.samples.losses is None:  # a few logits may lie within 0 to 1 by chance
            samples = replace(samples, has_raw_scores=True)
        part = ClassificationResult(samples, self.beta, self._calculator.top_k)
        part.files_read = self.files_read
        return part

    def to_dict(self) -> dict[str, Any]:
        """Return the result as plain values, which is what the command prints as JSON."""
        matrix, interval = self.confusion_matrix, self.roc_auc_interval
        return {
            "task": self.task,
            "rows": len(self.samples),
            "classes": list(self.classes),
            "positive": self.classes[1] if self.task == "binary" else None,
            "threshold": self.threshold,
            "beta": self.beta and float(self.beta),
            "average": None if self.task == "binary" else "macro",
            "metrics": dict(self.metrics),
            "roc_auc_interval": interval and list(interval),
            "confusion_matrix": None if matrix is None else matrix.tolist(),
            "per_class": [dict(row) for row in self.per_class],
            "notices": list(self.notices),
            **{goal: chosen.to_dict() for goal, chosen in self.operating_points.items()},
            **({} if self.slices is None else {"slices": self.slices.to_dict()}),
        }

    def __str__(self) -> str:
        text = as_text(self.to_dict(), self.operating_points.values())
        return text + ("" if self.slices is None else f"\n\n{self.slices}")

    def _repr_html_(self) -> str:
        metrics = [[titled(name, self.task), value] for name, value in self.metrics.items()]
        tables = [[["metric", "value"], *metrics], display.records(self.per_class)]
        return display.html(heading(self.to_dict()), tables, self.notices)

    def __repr__(self) -> str:
        name = "accuracy" if self.samples.score is None else "roc_auc"
        return f"<ClassificationResult, {self.task}: {name} {self.metrics[name]}>"

    def _column_of_scores(self, name: object) -> int:
        if self.samples.score is None:
            raise InputError("curves need scores, but only predicted classes were given.")
        return self.class_index(name)

    def _thresholds(self, name: object, rows: Any = None) -> Thresholds:
        column = self._column_of_scores(name)
        score = self.samples.scores()[:, column]
        if rows is None:
            return self.samples.ranking(column).thresholds(score)
        if not len(score := score[rows]):
            raise InputError("the subset has no rows.")
        return rank_scores(score, self.samples.is_positive(column)[rows]).thresholds(score)


def threshold_tables(result: ClassificationResult, name: object, rows: int) -> Iterator[dict[str, NDArray[Any]]]:
    """Yield the table of `result.thresholds(name)` in parts of this many rows."""
    counts = result._thresholds(name)
    positives, negatives = counts.true_positives[-1], counts.false_positives[-1]
    for start in range(0, len(counts.score), rows):
        score, tp, fp = (column[start : start + rows] for column in counts)
        yield {"threshold": score} | rates(tp, fp, negatives - fp, positives - tp, result.beta)
