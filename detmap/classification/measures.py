"""Compute the metrics of `Samples`, with each row counted any whole number of times. NaN stands for undefined."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from numbers import Integral, Real
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from detmap._utils.arrays import Counts, Floats, Indices
from detmap.classification.blocks import Decisions, count_decisions
from detmap.classification.samples import Samples
from detmap.errors import InputError, Option, Phrase, invalid_option

Metrics = dict[str, Any]

COUNTS = ("tp", "fp", "tn", "fn")
AREAS = ("roc_auc", "average_precision")
LOSSES = ("log_loss", "brier_score")
ROW_METRICS = ("one_error", "coverage", "ranking_loss", "label_ranking_average_precision")
USUAL_TOP_K = (2, 3, 5)


def rates(
    tp: ArrayLike, fp: ArrayLike, tn: ArrayLike, fn: ArrayLike, beta: float | None = None
) -> dict[str, NDArray[Any]]:
    """Compute every binary metric from arrays of confusion counts. The result includes the counts."""
    counts = dict(zip(COUNTS, map(np.asarray, (tp, fp, tn, fn)), strict=True))
    tp, fp, tn, fn = (np.asarray(count, np.float64) for count in counts.values())
    with np.errstate(invalid="ignore"):
        recall, specificity = tp / (tp + fn), tn / (tn + fp)
        squared = beta and beta * beta
        return counts | {
            "accuracy": (tp + tn) / (tp + fp + tn + fn),
            "balanced_accuracy": (recall + specificity) / 2,
            "precision": tp / (tp + fp),
            "recall": recall,
            "specificity": specificity,
            "type_i_error": fp / (tn + fp),
            "type_ii_error": fn / (tp + fn),
            "f1": 2 * tp / (2 * tp + fn + fp),
            **({"f_beta": (1 + squared) * tp / ((1 + squared) * tp + squared * fn + fp)} if squared else {}),
            "mcc": (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * ((tn + fp) * (tn + fn))),
        }


def as_metric(value: Any) -> Any:
    """Convert a NumPy number to a Python number, and NaN to None."""
    return None if value != value else value.item() if isinstance(value, np.generic) else value


class MetricCalculator:
    """Computes metrics in groups that share their work, so that one metric costs only its own group."""

    def __init__(
        self, samples: Samples, beta: float | None = None, top_k: Sequence[int] = (), weights: Indices | None = None
    ) -> None:
        self.samples = samples
        self.beta = beta
        self.top_k = top_k
        self.weights = weights

    @property
    def rows(self) -> int:
        return len(self.samples) if self.weights is None else int(self.weights.sum())

    def groups(self) -> list[Callable[[], Metrics]]:
        """List one function per group of metrics, in the order of the result."""
        if self.samples.task == "binary":
            return [self._binary_decisions, self._binary_areas, self._losses]
        own = [self._class_decisions, self._top_k]
        if self.samples.task == "multi-label":
            own = [self._label_decisions, self._row_means]
        return [*own, self._mean_rates, self._mean_areas, self.micro_areas, self._losses]

    @cached_property
    def support(self) -> Counts:
        """Count the rows that truly have each class."""
        return self._decisions.support if self.samples.task == "multi-label" else self._count(self.samples.y_true)

    @cached_property
    def _decisions(self) -> Decisions:
        return count_decisions(self.samples.y_true, self.samples.predicted_cells, self.weights)

    @cached_property
    def class_rates(self) -> dict[str, NDArray[Any]]:
        """Compute `rates` for each class against the rest."""
        if not self.samples.has_predictions:
            unknown = np.full(len(self.support), np.nan)
            return rates(unknown, unknown, unknown, unknown, self.beta)
        if self.samples.task == "multi-label":
            tp, predicted = self._decisions.true_positives, self._decisions.predicted
        else:
            y_true, classes = self.samples.y_true, cast("NDArray[Any]", self.samples.predicted)
            tp, predicted = self._count(y_true, y_true == classes), self._count(classes)
        fp, fn = predicted - tp, self.support - tp
        return rates(tp, fp, self.rows - tp - fp - fn, fn, self.beta)

    @cached_property
    def class_areas(self) -> dict[str, Floats]:
        """Compute ROC AUC and average precision for each class against the rest."""
        if self.samples.score is None:
            return dict.fromkeys(AREAS, np.full(len(self.support), np.nan))
        return dict(zip(AREAS, np.transpose(self.samples.areas(self.weights)), strict=True))

    def _losses(self) -> Metrics:
        if self.samples.losses is None:
            return dict.fromkeys(LOSSES, math.nan)
        return dict(zip(LOSSES, map(self._row_mean, self.samples.losses), strict=True))

    def _binary_decisions(self) -> Metrics:
        metrics = {name: values[0] for name, values in self.class_rates.items()}
        leading = {name: metrics[name] for name in (*COUNTS, "accuracy")}
        majority = max(self.support[0], self.rows - self.support[0]) / self.rows
        return leading | {"majority_accuracy": majority} | metrics

    def _binary_areas(self) -> Metrics:
        if self.weights is not None and self.samples.score is not None:  # a bootstrap needs no table by class
            return self.samples.rankings[0].areas(self.weights)._asdict()
        return {name: values[0] for name, values in self.class_areas.items()}

    def _class_decisions(self) -> Metrics:
        rates, rows = self.class_rates, self.rows
        right = int(rates["tp"].sum())
        true, predicted = self.support, rates["tp"] + rates["fp"]
        spread = (rows**2 - int(true @ true)) * (rows**2 - int(predicted @ predicted))
        return {
            "accuracy": right / rows,
            "majority_accuracy": true.max() / rows,
            "balanced_accuracy": _mean(rates["recall"]),
            "mcc": (right * rows - int(true @ predicted)) / math.sqrt(spread) if spread else math.nan,
        }

    def _top_k(self) -> Metrics:
        return {f"top_{k}_accuracy": self._row_mean(self.samples.class_rows.rank < k) for k in self.top_k}

    def _label_decisions(self) -> Metrics:
        wrong = (self.class_rates["fp"] + self.class_rates["fn"]).sum()
        return {
            "hamming_loss": wrong / (self.rows * len(self.samples.classes)),
            "subset_accuracy": self._row_mean(self._decisions.is_right) if self.samples.has_predictions else math.nan,
        }

    def _row_means(self) -> Metrics:
        if self.samples.score is None:
            return dict.fromkeys(ROW_METRICS, math.nan)
        rows = self.samples.label_rows
        by_row = rows.one_error, rows.coverage, rows.ranking_loss, rows.precision
        return dict(zip(ROW_METRICS, map(self._row_mean, by_row), strict=True))

    def _mean_rates(self) -> Metrics:
        averaged = ("precision", "recall", "f1", "f_beta")
        by_class = {name: values for name, values in self.class_rates.items() if name in averaged}
        # Never predicting a class must not take it out of the mean.
        is_ignored = (self.class_rates["tp"] == 0) & (self.support > 0)
        by_class["precision"] = np.where(is_ignored, 0, by_class["precision"])
        tp, fp, tn, fn = (self.class_rates[name].sum() for name in COUNTS)
        pooled = rates(tp, fp, tn, fn, self.beta)
        return self.means(by_class) | {f"micro_{name}": pooled[name] for name in by_class}

    def _mean_areas(self) -> Metrics:
        means = self.means(self.class_areas)
        macro_ap = "mAP" if self.samples.task == "multi-label" else "average_precision"
        return {macro_ap if name == "average_precision" else name: value for name, value in means.items()}

    def micro_areas(self) -> Metrics:
        """Compute ROC AUC and average precision over the scores of all classes together."""
        areas = (math.nan, math.nan) if self.samples.score is None else self.samples.micro_areas(self.weights)
        return {f"micro_{name}": value for name, value in zip(AREAS, areas, strict=True)}

    def means(self, by_class: dict[str, Floats]) -> Metrics:
        """Compute the macro mean and the support-weighted mean of each per-class metric."""
        macro = {name: _mean(values) for name, values in by_class.items()}
        return macro | {f"weighted_{name}": _mean(values, self.support) for name, values in by_class.items()}

    def _row_mean(self, values: NDArray[Any]) -> float:
        return float((values if self.weights is None else values * self.weights).sum() / self.rows)

    def _count(self, column: NDArray[Any], where: NDArray[Any] | None = None) -> Counts:
        """Count per class the rows to which `column` gives that class, among the rows marked in `where`."""
        weights = self.weights
        if self.samples.task == "multi-class":
            rows = slice(None) if where is None else where
            chosen = None if weights is None else weights[rows]
            return np.bincount(column[rows], chosen, len(self.samples.classes)).astype(np.int64)
        marked = column if where is None else column & where
        return np.array([np.count_nonzero(marked) if weights is None else weights @ marked], np.int64)


def _mean(values: Floats, weights: Counts | int = 1) -> float:
    """Average over the classes for which the metric is defined."""
    is_defined = ~np.isnan(values)
    total = (is_defined * weights).sum()
    return float((values * weights)[is_defined].sum() / total) if total else math.nan


def checked_beta(beta: float | None) -> float | None:
    """Refuse a beta whose square would overflow or vanish."""
    if beta is not None and not (isinstance(beta, Real) and 1e-100 < beta < 1e100):
        raise invalid_option("beta", beta, "a number between 1e-100 and 1e100")
    return beta


def checked_top_k(samples: Samples, top_k: int | Sequence[int] | None) -> list[int]:
    """List the k of each top-k accuracy: the given ones, or else the usual ones that apply."""
    applies = samples.task == "multi-class" and samples.score is not None
    if top_k is None:
        return [k for k in USUAL_TOP_K if applies and k < len(samples.classes)]
    listed = list(top_k) if isinstance(top_k, Iterable) else [top_k]
    if not all(isinstance(k, Integral) and k >= 1 for k in listed):
        raise invalid_option("top_k", top_k, "whole numbers from 1 up")
    if listed and not applies:
        raise InputError(Phrase(Option("top_k"), " needs one true class per row and one column of scores per class."))
    return listed
