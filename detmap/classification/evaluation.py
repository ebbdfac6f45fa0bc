"""Compute every metric of a classifier in one call, from arrays or from tables.

The options are declared as in `detmap.data.options`: each is at once a keyword and a flag of `detmap classify`.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, TypedDict, Unpack, cast, overload

from numpy.typing import ArrayLike

from detmap._utils.files_read import recording
from detmap._utils.parallel import thread_limit
from detmap.classification.arguments import check_rows, fields_of_arrays, samples_of
from detmap.classification.operating import at_chosen_threshold, choose_thresholds
from detmap.classification.result import ClassificationResult
from detmap.classification.samples import Samples
from detmap.classification.subsets import ClassificationFoldResult, score_slices
from detmap.classification.tables import ColumnNames, field_of_tables, samples_in
from detmap.data.options import Help, check_options, documenting
from detmap.folds.slices import field_names
from detmap.io.labels import labels_of
from detmap.io.table import TableLike, open_table


class ClassificationOptions(TypedDict, total=False):
    """The options that decide a classifier's metrics."""

    positive: Annotated[
        str | bool | object | None, Help("the class to measure against the rest (default: 1 or true)", "VALUE")
    ]
    threshold: Annotated[
        float | None, Help("predict positive from this score up (default: 0.5 if all scores are in 0 to 1)", "SCORE")
    ]
    best_f1: Annotated[bool | None, Help("find the threshold with the best F1, and use it unless another is set")]
    target_precision: Annotated[
        float | None, Help("find and use the threshold with the most recall at this precision", "P")
    ]
    target_recall: Annotated[float | None, Help("find and use the highest threshold that reaches this recall", "R")]
    label_separator: Annotated[
        str | None, Help("what separates the labels in a cell such as beach;sunset (default: recognized)", "TEXT")
    ]
    beta: Annotated[float | None, Help("add F-beta, in which recall weighs this many times as much as precision", "B")]
    top_k: Annotated[Sequence[int] | int | None, Help("the k of each top-k accuracy (default: 2, 3 and 5)", "K")]
    threads: Annotated[int | None, Help("the number of threads (default: one per core); no metric depends on it", "N")]


class _TableOptions(ClassificationOptions, total=False):
    label: Annotated[
        Sequence[str] | str | None,
        Help("the column of true classes or of lists of labels, or one column of 0 and 1 per label", "COL"),
    ]
    score: Annotated[
        Sequence[str] | str | None,
        Help("the column of the positive class's scores, or one column per class, named after it", "COL"),
    ]
    predicted: Annotated[str | None, Help("the column of predicted classes", "COL")]
    id: Annotated[str | None, Help("the column of ids that joins two tables", "COL")]
    by: Annotated[Sequence[str] | str | None, Help("score each value of this column by itself too", "COL")]
    encoding: Annotated[str | None, Help("the encoding of text files that are not UTF-8, such as gbk", "NAME")]


class TableOptions(_TableOptions, total=False):
    """All options of `evaluate_table` and of `detmap classify`."""

    fold: Annotated[
        str | None, Help("the column of folds: score each fold, and give the mean, the std and the pooled value", "COL")
    ]


@overload
def evaluate(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    predicted: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    folds: None = None,
    by: ArrayLike | Mapping[str, ArrayLike] | None = None,
    **options: Unpack[ClassificationOptions],
) -> ClassificationResult: ...
@overload
def evaluate(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    predicted: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    folds: ArrayLike,
    by: ArrayLike | Mapping[str, ArrayLike] | None = None,
    **options: Unpack[ClassificationOptions],
) -> ClassificationFoldResult: ...
@documenting(ClassificationOptions)
def evaluate(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    predicted: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    folds: ArrayLike | None = None,
    by: ArrayLike | Mapping[str, ArrayLike] | None = None,
    **options: Unpack[ClassificationOptions],
) -> ClassificationResult | ClassificationFoldResult:
    """Score a classifier from lists, arrays, pandas objects or tensors. Their shapes decide the task.

    Args:
        y_true: One class per row, or for multi-label a table of 0 and 1 with a column per label, or
            cells such as `beach;sunset`.
        y_score: One score per row for the positive class, or a column per class or label. No scaling is applied.
        predicted: The predicted classes, in place of the scores or beside them.
        classes: The class of each column of scores. By default a data frame's headers, or else the sorted labels.
        folds: The fold of each row, or what `detmap.split` returned.
        by: A value per row, such as its site, or a dict of such columns. `slices` then has the metrics of each value.

    Returns:
        A `ClassificationResult`, or with `folds` a `FoldResult`, which has the metrics of each fold and their mean.

    Raises:
        InputError: The input cannot be scored.

    Example:
        >>> result = evaluate([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
        >>> result.metrics["roc_auc"], result.metrics["recall"]
        (0.75, 0.5)
    """
    options = cast(ClassificationOptions, check_options(options, ClassificationOptions, "evaluate"))
    with thread_limit(options.get("threads")):
        positive, threshold = options.get("positive"), options.get("threshold")
        samples = samples_of(y_true, y_score, predicted, classes, positive, threshold, options.get("label_separator"))
        result = _score(samples, options)
        if by is not None:
            result.slices = score_slices(result, fields_of_arrays(by, y_true, len(samples)))
        if folds is None:
            return result
        fold = labels_of(folds, "folds")
        check_rows(y_true, folds, len(samples), len(fold.codes), "folds")
        return ClassificationFoldResult(result, fold)


@overload
def evaluate_table(
    table: TableLike, scores: TableLike | None = None, *, fold: None = None, **options: Unpack[_TableOptions]
) -> ClassificationResult: ...
@overload
def evaluate_table(
    table: TableLike, scores: TableLike | None = None, *, fold: str, **options: Unpack[_TableOptions]
) -> ClassificationFoldResult: ...
@documenting(TableOptions)
def evaluate_table(
    table: TableLike, scores: TableLike | None = None, *, fold: str | None = None, **options: Unpack[_TableOptions]
) -> ClassificationResult | ClassificationFoldResult:
    """Score a classifier from one table, or from two that are joined by id. This is `detmap classify`.

    Args:
        table: A CSV, Parquet or Excel file, or a data frame, with one row per sample.
        scores: A second table with the scores or the predicted classes, if `table` holds only the labels.

    Returns:
        A `ClassificationResult`, or with `fold` a `FoldResult`, which has the metrics of each fold and their mean.

    Raises:
        InputError: The input cannot be scored.

    Example:
        >>> evaluate_table("examples/classification/animals.csv", label="species", score=["cat", "dog", "bird"]).task
        'multi-class'
    """
    given = cast(TableOptions, check_options({**options, "fold": fold}, TableOptions, "evaluate_table"))
    labels = _listed(given.get("label"))
    columns = ColumnNames(
        label=labels[0] if len(labels) == 1 else None,
        labels=labels if len(labels) > 1 else (),
        separator=given.get("label_separator"),
        score=_listed(given.get("score")),
        predicted=given.get("predicted"),
        id=given.get("id"),
        fold=fold,
        by=field_names(given.get("by") or ()),
    )
    with thread_limit(given.get("threads")), recording():
        opened = partial(open_table, encoding=given.get("encoding"), expected=columns.names())
        first = opened(table, name="the table" if scores is None else "the labels")
        second = first if scores is None else opened(scores, name="the scores")
        samples, folds = samples_in(first, second, columns, given.get("positive"), given.get("threshold"))
        result = _score(samples, given)
        if columns.by:
            result.slices = score_slices(result, [field_of_tables(first, second, by, columns.id) for by in columns.by])
        return result if folds is None else ClassificationFoldResult(result, folds)


def _score(samples: Samples, options: ClassificationOptions) -> ClassificationResult:
    """Score at the given threshold, or else at that of a target, or else at that of the best F1 if it is asked for."""
    chosen = choose_thresholds(
        samples, options.get("best_f1"), options.get("target_precision"), options.get("target_recall")
    )
    if chosen and "threshold" not in options:
        samples = at_chosen_threshold(samples, next(iter(chosen.values())))
    result = ClassificationResult(samples, options.get("beta"), options.get("top_k"))
    result.operating_points = chosen
    return result


def _listed(names: Sequence[str] | str | None) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else list(names)
