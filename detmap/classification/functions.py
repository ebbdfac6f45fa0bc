"""Functions that each compute one metric, in the manner of `sklearn.metrics`."""

import math
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from detmap._utils.arrays import Floats
from detmap._utils.tensors import as_array
from detmap.classification.arguments import check_rows, label_table, samples_of, scores_of
from detmap.classification.blocks import reaches
from detmap.classification.classes import refuse_unrelated
from detmap.classification.measures import MetricCalculator
from detmap.classification.rows import coverages, label_rows
from detmap.classification.tasks import threshold_for
from detmap.errors import InputError, Option, Phrase, invalid_option
from detmap.io.label_columns import plain_flags
from detmap.io.labels import labels_of, spelled_alike
from detmap.ranking.ties import areas_of

Average = Literal["macro", "micro", "weighted"]


def roc_auc(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    positive: object = None,
    average: Average = "macro",
    classes: ArrayLike | None = None,
) -> float | None:
    """Compute the area under the ROC curve.

    Args:
        y_true: One class per row, or a table of 0 and 1 with a column per label.
        y_score: The positive class's score per row, or a column per class or label, each measured against the rest.
        positive: The positive class. It is not needed for 0/1, -1/1 and true/false.
        average: How to combine several columns: "macro", "micro" or "weighted".
        classes: The class of each column of scores. By default a data frame's headers, or else the sorted labels.

    Returns:
        The fraction of (positive, negative) pairs in which the positive scores higher, with a tie counting half.
        None if there is no such pair.

    Example:
        >>> roc_auc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
        0.75
    """
    return _area("roc_auc", y_true, y_score, positive, average, classes)


def average_precision(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    positive: object = None,
    average: Average = "macro",
    classes: ArrayLike | None = None,
) -> float | None:
    """Compute the average precision, without interpolation.

    Args:
        y_true: One class per row, or a table of 0 and 1 with a column per label.
        y_score: The positive class's score per row, or a column per class or label, each measured against the rest.
        positive: The positive class. It is not needed for 0/1, -1/1 and true/false.
        average: How to combine several columns: "macro", "micro" or "weighted".
        classes: The class of each column of scores. By default a data frame's headers, or else the sorted labels.

    Returns:
        The mean, over the positive rows, of the precision at their score. None if no row is positive.

    Example:
        >>> average_precision([1, 0, 0, 1], [0.9, 0.8, 0.7, 0.6])
        0.75
    """
    return _area("average_precision", y_true, y_score, positive, average, classes)


def hamming_loss(y_true: ArrayLike, y_score: ArrayLike, *, threshold: float | None = None) -> float:
    """Compute the Hamming loss.

    Args:
        y_true: One class per row, or a (rows, labels) table of 0 and 1.
        y_score: The predictions or the scores, in the same shape.
        threshold: A score from here up predicts the label. By default 0.5, if all scores are in 0 to 1.

    Returns:
        The fraction of predictions that are wrong.

    Example:
        >>> hamming_loss([1, 0, 1], [0, 1, 1])
        0.6666666666666666
    """
    labels, given = as_array(y_true, "y_true"), as_array(y_score, "y_score")
    if labels.ndim == 1 and threshold is None:
        are_classes = plain_flags(labels) is None or (given.dtype.kind != "f" and plain_flags(given) is None)
        if are_classes:
            return _error_rate(y_true, y_score)
    is_true, score = label_table(y_true, y_score)
    is_predicted = plain_flags(score) if threshold is None else None
    if is_predicted is None:
        threshold = threshold_for(score, threshold)
        if threshold is None:
            problem = "the scores are not all within 0 to 1, so 0.5 is no natural threshold."
            raise InputError(problem, Phrase("Pass ", Option("threshold"), "."))
        is_predicted = reaches(score, threshold)
    return int(np.count_nonzero(is_true != is_predicted)) / is_true.size


def one_error(y_true: ArrayLike, y_score: ArrayLike) -> float:
    """Compute the one-error of a multi-label ranking.

    Args:
        y_true: A (rows, labels) table of 0 and 1. A plain list is one row.
        y_score: The scores, in the same shape.

    Returns:
        The fraction of rows whose top label is false, or is tied with a false one.

    Example:
        >>> one_error([[1, 0, 0, 1]], [[0.3, 0.8, 0.2, 0.5]])
        1.0
    """
    return _mean(label_rows(*label_table(y_true, y_score)).one_error)


def coverage(y_true: ArrayLike, y_score: ArrayLike) -> float:
    """Compute the coverage of a multi-label ranking, which is scikit-learn's `coverage_error` less 1.

    Args:
        y_true: A (rows, labels) table of 0 and 1. A plain list is one row.
        y_score: The scores, in the same shape.

    Returns:
        The mean number of steps from the top label down to the last true one. A tie takes the worst rank, and a row
        without true labels counts as 0.

    Example:
        >>> coverage([[1, 0, 0, 1]], [[0.3, 0.8, 0.2, 0.5]])
        2.0
    """
    return _mean(coverages(*label_table(y_true, y_score)))


def ranking_loss(y_true: ArrayLike, y_score: ArrayLike) -> float:
    """Compute the label ranking loss.

    Args:
        y_true: A (rows, labels) table of 0 and 1. A plain list is one row.
        y_score: The scores, in the same shape.

    Returns:
        The mean, over rows, of the fraction of (true, false) label pairs in which the true one does not score higher.

    Example:
        >>> ranking_loss([[1, 0, 0, 1]], [[0.3, 0.8, 0.2, 0.5]])
        0.5
    """
    return _mean(label_rows(*label_table(y_true, y_score)).ranking_loss)


def label_ranking_average_precision(y_true: ArrayLike, y_score: ArrayLike) -> float:
    """Compute the label ranking average precision (LRAP).

    Args:
        y_true: A (rows, labels) table of 0 and 1. A plain list is one row.
        y_score: The scores, in the same shape.

    Returns:
        The mean, over rows, of the average precision of the row's labels. A row without true labels counts as 1.

    Example:
        >>> label_ranking_average_precision([[1, 0, 0, 1]], [[0.9, 0.8, 0.7, 0.6]])
        0.75
    """
    return _mean(label_rows(*label_table(y_true, y_score)).precision)


def _area(
    name: str, y_true: ArrayLike, y_score: ArrayLike, positive: object, average: Average, classes: object
) -> float | None:
    if average not in ("macro", "micro", "weighted"):
        raise invalid_option("average", average, "macro, micro or weighted. For each class, use evaluate")
    labels = as_array(y_true, "y_true")
    is_positive = plain_flags(labels) if labels.ndim == 1 and positive is None else None
    if is_positive is not None and (score := scores_of(y_score)).ndim == 1:
        check_rows(y_true, y_score, len(labels), len(score), "y_score")
        value = getattr(areas_of(score, is_positive), name)
    else:
        calculator = MetricCalculator(samples_of(y_true, y_score, None, classes, positive))
        prefix = "" if average == "macro" or calculator.samples.task == "binary" else f"{average}_"
        metrics = calculator.micro_areas() if prefix == "micro_" else calculator.means(calculator.class_areas)
        value = metrics[prefix + name]
    return None if math.isnan(value) else float(value)


def _error_rate(y_true: ArrayLike, predicted: ArrayLike) -> float:
    labels, predictions = spelled_alike(labels_of(y_true, "y_true"), labels_of(predicted, "y_score"))
    check_rows(y_true, predicted, len(labels.codes), len(predictions.codes), "y_score")
    refuse_unrelated(labels, predictions)
    return float(np.mean(labels.codes != predictions.among(labels.words)))


def _mean(values: Floats) -> float:
    return float(values.sum()) / len(values)
