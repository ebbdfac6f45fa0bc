"""Turn lists, arrays, pandas objects and tensors into `Samples`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detmap._utils.arrays import Flags, Floats
from detmap._utils.tensors import as_array
from detmap.classification.blocks import are_finite
from detmap.classification.classes import classes_named_by, has_score_column
from detmap.classification.samples import Samples
from detmap.classification.tasks import ScoreColumns, from_label_column, multi_label, separator_of
from detmap.data.attributes import Attribute
from detmap.data.names import canonical_labels
from detmap.errors import InputError, Option, Phrase, counted, more_like_it, quote, some
from detmap.io.label_columns import flags_of_table, headers_of, plain_flags
from detmap.io.labels import Labels, in_natural_order, labels_of
from detmap.io.totals import refuse_totals
from detmap.ranking.ties import MOST_ROWS, Scores


def samples_of(
    y_true: object,
    y_score: object = None,
    predicted: object = None,
    classes: object = None,
    positive: object = None,
    threshold: float | None = None,
    separator: str | None = None,
) -> Samples:
    """Check the arguments of `evaluate`, and turn them into samples."""
    if y_score is None and predicted is None:
        raise InputError(
            "there is nothing to score.", Phrase("Pass ", Option("y_score"), " or ", Option("predicted"), ".")
        )
    true_array = as_array(y_true, "y_true")
    names = headers_of(y_score if y_score is not None else predicted) if classes is None else _names(classes)
    if true_array.ndim == 2 and true_array.shape[1] > 1:
        return _multi_label(y_true, y_score, predicted, names, positive, threshold)
    labels = labels_of(y_true, "y_true", may_be_empty=True)
    predictions = scores = None
    if predicted is not None:
        predictions = labels_of(predicted, "predicted", may_be_empty=True)
        check_rows(y_true, predicted, len(labels.codes), len(predictions.codes), "predicted")
    columns = [labels] if predictions is None else [labels, predictions]
    separator = separator_of(columns, None if y_score is None else names or [], separator)
    for column in () if separator else columns:
        column.refuse_empty()
    if y_score is not None:
        score = scores_of(y_score)
        check_rows(y_true, y_score, len(labels.codes), len(score), "y_score")
        score = score.reshape(len(score), -1)
        if score.shape[1] == 1:
            name = getattr(y_score, "name", "")  # of a pandas column
            names = [name if isinstance(name, str) else ""]
        if separator and not names:
            raise InputError("the columns of y_score have no names.", Phrase("Give them as ", Option("classes"), "."))
        scores = ScoreColumns(score, names or _usual_classes(true_array, labels, score.shape[1]))
        _check_count(scores.headers, score)
    if not separator:
        refuse_totals(columns, partial(has_score_column, scores.headers) if scores else None)
    return from_label_column(labels, scores, predictions, separator, positive, threshold)


def scores_of(values: object, name: str = "y_score") -> Scores:
    """Return a column or a table of scores, and refuse any that is not a finite number. A table may stay float32."""
    array = as_array(values, name)
    if array.ndim not in (1, 2) or not 0 < array.size <= MOST_ROWS:
        raise InputError(f"{name} has the shape {array.shape}. Give 1 to {MOST_ROWS:,} scores, as a list or table.")
    is_narrow_table = array.size > len(array) and array.dtype in (np.float16, np.float32)
    dtype = np.float32 if is_narrow_table else np.float64
    score: Scores = array.astype(dtype, copy=False) if array.dtype.kind in "biuf" else _numbers_among(array)
    if not are_finite(score):
        faults = np.argwhere(~np.isfinite(score))
        where = ", column ".join(str(index + 1) for index in faults[0])
        problem = f"the score is {quote(array.item(*faults[0]))}{more_like_it(len(faults))}, not a finite number."
        raise InputError(problem, location=f"{name}, row {where}")
    return score


def label_table(
    y_true: object, y_score: object, name: str = "y_score", headers: list[str] | None = None
) -> tuple[Flags, Scores]:
    """Return the labels and the scores as (rows, labels) arrays, with the columns in the order of `y_true`.

    A one-dimensional input is one row. `headers` name the columns of the scores, in place of their own names.
    """
    is_true, score = as_array(y_true, "y_true"), scores_of(y_score, name)
    if is_true.shape != score.shape:
        raise InputError(
            f"y_true has the shape {is_true.shape} and {name} {score.shape}.", "Both need a column per label."
        )
    check_rows(y_true, y_score, len(is_true), len(score), name)
    if is_true.ndim == 1:
        return flags_of_table(is_true[None]), score[None]
    labels = headers_of(y_true, y_score)
    headers = labels and (headers or headers_of(y_score, y_true))
    if labels and headers and labels != headers:
        named = classes_named_by(headers, labels)
        if sorted(named) != sorted(set(labels)):
            problem = f"y_true has the columns {some(labels, 20)} and {name} {some(headers, 20)}."
            raise InputError(problem, "Name them alike, or pass arrays to pair them by position.")
        score = score[:, [named.index(label) for label in labels]]
    return flags_of_table(is_true), score


def check_rows(y_true: object, other: object, rows: int, other_rows: int, name: str) -> None:
    """Check that two inputs can be paired by position: the same length, and no pandas index in another order."""
    if rows != other_rows or not rows:
        raise InputError(
            f"y_true has {counted(rows, 'row')} and {name} {other_rows:,}.", "Both need one row per sample."
        )
    index, other_index = getattr(y_true, "index", None), getattr(other, "index", None)
    if not (hasattr(index, "equals") and hasattr(other_index, "equals")):
        return
    if not index.equals(other_index) and index.isin(other_index).all():  # type: ignore[union-attr]
        raise InputError(
            f"y_true and {name} have the same index in another order.",
            f"Pair the rows by index with {name}.loc[y_true.index], or by position with {name}.to_numpy().",
        )


def fields_of_arrays(by: Any, y_true: object, rows: int) -> Iterator[Attribute]:
    """Read one value per row, or a dict or data frame of such columns."""
    is_table = isinstance(by, Mapping) or hasattr(by, "columns")
    names = getattr(by, "column_names", getattr(by, "columns", by)) if is_table else [getattr(by, "name", None) or "by"]
    for name in names:
        column = by[name] if is_table else by
        values = as_array(np.array(column, object) if isinstance(column, list | tuple | str) else column, "by")
        if values.ndim != 1:
            raise InputError(Phrase(Option("by"), " must hold one value per row, or be a dict of such columns."))
        check_rows(y_true, column, rows, len(values), "by")
        yield Attribute.of(str(name), "object", values)


def _multi_label(
    y_true: object,
    y_score: object,
    predicted: object,
    headers: list[str] | None,
    positive: object,
    threshold: float | None,
) -> Samples:
    if positive is not None or (y_score is not None and predicted is not None):
        raise InputError("with a column per label, give either y_score or predicted, and no positive class.")
    given, name = (y_score, "y_score") if predicted is None else (predicted, "predicted")
    is_true, score = label_table(y_true, given, name, headers)
    names = headers_of(y_true, given) or headers or list(map(str, range(score.shape[1])))
    _check_count(names, score)
    if predicted is None:
        return multi_label(names, is_true, score, threshold)
    is_predicted = plain_flags(score)
    if is_predicted is None or threshold is not None:
        raise InputError("predicted must hold 0 and 1, and takes no threshold.", "Give scores as y_score.")
    return Samples("multi-label", names, is_true, None, is_predicted)


def _names(classes: object) -> list[str]:
    names = labels_of(classes, "classes")
    return [names.words[code] for code in names.codes]


def _usual_classes(y_true: NDArray[Any], labels: Labels, count: int) -> list[str]:
    """Name the columns of scores as scikit-learn's `classes_` does, or as a network's outputs 0, 1, 2 and so on."""
    if len(labels.words) == count:
        return sorted(labels.words) if isinstance(y_true.flat[0], str) else in_natural_order(labels.words)
    numbers, words = list(map(str, range(count))), canonical_labels([*labels.words, "0"])[:-1]
    if "0" not in words or not set(words) <= set(numbers):
        raise InputError(
            f"y_score has {count} columns, and y_true has {counted(len(labels.words), 'class')}: {some(labels.words)}.",
            Phrase("Name the class of each column with ", Option("classes"), "."),
        )
    return numbers


def _check_count(names: Sequence[str], score: Scores) -> None:
    if len(names) != score.shape[1]:
        raise InputError(
            f"classes has {counted(len(names), 'name')}, but there are {score.shape[1]} columns of scores."
        )


def _numbers_among(array: NDArray[Any]) -> Floats:
    """Convert to floats, with NaN for whatever is not a number. That includes text, which may be a predicted class."""
    numbers = [
        value if hasattr(value, "__float__") and not isinstance(value, str) else np.nan
        for value in array.ravel().tolist()
    ]
    return np.array(numbers, np.float64).reshape(array.shape)
