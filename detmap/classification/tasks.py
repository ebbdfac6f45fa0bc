"""Decide whether labels and scores are a binary, multi-class or multi-label task, and build the `Samples`."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np

from detmap._utils.arrays import Flags, Indices
from detmap.classification.blocks import are_within
from detmap.classification.classes import binary_classes, classes_named_by, classes_of_columns, refuse_unrelated
from detmap.classification.lone_column import ROUNDING, checked_against_header, refuse_confidence
from detmap.classification.samples import Samples
from detmap.errors import InputError, Notice, Option, Phrase, invalid_option, quote, some
from detmap.io.label_columns import convention_of
from detmap.io.labels import Labels, in_natural_order, labels_of, likeness, spelled_alike
from detmap.ranking.ties import MOST_ROWS, Scores

DEFAULT_THRESHOLD = 0.5
_LIST_MARKS = (";", "|", "；")
_ALSO_IN_NAMES = (",", "，", "、", " ")  # only the headers of scores can tell that these separate labels


class ScoreColumns(NamedTuple):
    """Scores of the shape (rows, columns), and the name of each column."""

    values: Scores
    headers: Sequence[str]


def from_label_column(
    y_true: Labels,
    scores: ScoreColumns | None,
    predicted: Labels | None,
    separator: str | None,
    positive: object,
    threshold: float | None,
) -> Samples:
    """Build the task of one column of labels. With a `separator`, each cell lists labels, as in `beach;sunset`."""
    if not separator:
        return _single_label(y_true, scores, predicted, positive, threshold)
    if positive is not None or (predicted is not None and (scores is not None or threshold is not None)):
        raise InputError(
            f"the cells are lists of labels, separated by {quote(separator)}.",
            "Give either scores or predicted labels, with no positive class, and a threshold only for scores.",
        )
    notice = Notice(
        f"Each cell is read as a list of labels, separated by {quote(separator)}.",
        Phrase("To take each for one class, pass ", Option(label_separator=""), "."),
    )
    return _from_lists(y_true, scores, predicted, separator, threshold).with_notice(notice)


def _single_label(
    y_true: Labels, scores: ScoreColumns | None, predicted: Labels | None, positive: object, threshold: float | None
) -> Samples:
    """Build a binary task given one column of scores, a `positive` class or at most two classes; else multi-class."""
    named = labels_of([] if positive is None else [positive], "positive")
    y_true, named, *given = spelled_alike(y_true, named, *([] if predicted is None else [predicted]))
    chosen = named.words[0] if named.words else None
    predicted = given[0] if given else None
    words = y_true.words
    if predicted is not None:
        refuse_unrelated(y_true, predicted)
        words = list(dict.fromkeys([*words, *predicted.words]))
        if threshold is not None:
            problem = Phrase(Option("threshold"), " turns scores into predictions, but the predictions are given.")
            raise InputError(problem, "Use one of them.")
    if scores is None:
        if chosen is None and len(words) > 2:
            return _multi_class(in_natural_order(words), y_true, None, predicted)
        return _binary(binary_classes(words, chosen), y_true, None, predicted, None)
    if len(scores.headers) == 1:
        samples = _binary(binary_classes(words, chosen), y_true, scores.values, predicted, threshold)
        if predicted is not None:
            refuse_confidence(samples, scores.headers[0], predicted, len(words))
        return checked_against_header(samples, scores.headers[0])
    classes = classes_of_columns(scores.headers, words, y_true, predicted)
    return _with_columns(classes, chosen, y_true, scores.values, predicted, threshold)


def _with_columns(
    classes: list[str],
    positive: str | None,
    y_true: Labels,
    score: Scores,
    predicted: Labels | None,
    threshold: float | None,
) -> Samples:
    """Build the samples from one column of scores per class."""
    if positive is None and not convention_of(classes):
        if threshold is not None:
            raise InputError(
                "with a column per class the highest score wins.",
                Phrase("To use ", Option("threshold"), ", name a class with ", Option("positive"), "."),
            )
        return _multi_class(classes, y_true, score, predicted)
    pair = binary_classes(classes, positive)
    if pair[1] not in classes:
        raise InputError(
            Phrase(Option("positive"), f" is {quote(positive)}, but the columns of scores are of {some(classes)}.")
        )
    own = score[:, [classes.index(pair[1])]].astype(np.float64)
    if len(classes) > 2 or (score.min() >= 0 and np.abs(score.sum(axis=1) - 1).max() < ROUNDING):
        return _binary(pair, y_true, own, predicted, threshold)
    lead = own - score[:, [classes.index(pair[0])]]  # neither of two logits means anything alone
    samples = _binary(pair, y_true, lead, predicted, 0 if threshold is None and predicted is None else threshold)
    return replace(samples, has_raw_scores=True).with_notice(
        f"The two columns do not add up to 1, so the score is that of {quote(pair[1])} less that of {quote(pair[0])}."
    )


def multi_label(classes: list[str], y_true: Flags, score: Scores, threshold: float | None) -> Samples:
    """Build a multi-label task from two arrays of the shape (rows, labels)."""
    return Samples("multi-label", classes, y_true, score, threshold=threshold_for(score, threshold))


def threshold_for(score: Scores, threshold: float | None) -> float | None:
    """Return the given threshold, or else 0.5 for scores within 0 to 1. Other scores have no natural threshold."""
    if threshold is None:
        return DEFAULT_THRESHOLD if are_within(score, 0, 1) else None
    if not (isinstance(threshold, Real) and math.isfinite(threshold)):
        raise invalid_option("threshold", threshold, "a finite number")
    return float(threshold)


def _binary(
    classes: tuple[str, str], y_true: Labels, score: Scores | None, predicted: Labels | None, threshold: float | None
) -> Samples:
    positive = classes[1]
    if predicted is None and score is not None:
        threshold = threshold_for(score, threshold)
    is_yes = None if predicted is None else predicted.holds(positive).view(np.uint8)
    samples = Samples("binary", list(classes), y_true.holds(positive).view(np.uint8), score, is_yes, threshold)
    if len(others := [word for word in y_true.words if word != positive]) > 1:
        return samples.with_notice(f"These all count as negative: {some(in_natural_order(others))}.")
    return samples


def _multi_class(classes: list[str], y_true: Labels, score: Scores | None, predicted: Labels | None) -> Samples:
    given = None if predicted is None else predicted.among(classes)
    samples = Samples("multi-class", classes, y_true.among(classes), score, given)
    first: dict[str, str] = {}
    for name in classes:
        if (twin := first.setdefault(likeness(name), name)) != name:
            return samples.with_notice(f"{quote(twin)} and {quote(name)} look alike, but count as two classes.")
    return samples


def separator_of(columns: Sequence[Labels], headers: Sequence[str] | None, given: str | None) -> str | None:
    """Return what separates the labels in a cell, or None if each cell is one class.

    With the `headers` of scores, cells are lists if more of their parts than of the whole cells have a column.
    Without scores, they are lists if a part occurs in two different cells.
    """
    if given is not None or (headers is not None and len(headers) < 2):
        return given or None
    words = list(dict.fromkeys(word for column in columns for word in column.words))
    text = "".join(words)
    marks = [mark for mark in _LIST_MARKS + (_ALSO_IN_NAMES if headers else ()) if mark in text]
    if (as_classes := _fraction_with_column(words, headers) if marks and headers else 0) == 1:
        return None
    for mark in marks:
        cells_with = Counter(part for word in words for part in _parts(word, mark))
        if not headers:
            if max(cells_with.values(), default=0) > 1:
                return mark
        elif cells_with and _fraction_with_column(list(cells_with), headers) > as_classes:
            return mark
    return None


def _from_lists(
    y_true: Labels, scores: ScoreColumns | None, predicted: Labels | None, separator: str, threshold: float | None
) -> Samples:
    """Build a multi-label task from lists of true labels, and either scores or lists of predicted labels."""
    true_rows, true_labels = _listed(y_true, separator)
    if scores is not None:
        (true_labels,) = spelled_alike(true_labels)
        headers = list(scores.headers)
        classes = classes_of_columns(headers, true_labels.words, true_labels) if true_labels.words else headers
        is_true = _flags(len(y_true.codes), true_rows, true_labels, classes)
        return multi_label(classes, is_true, scores.values, threshold)
    assert predicted is not None
    predicted_rows, predicted_labels = _listed(predicted, separator)
    true_labels, predicted_labels = spelled_alike(true_labels, predicted_labels)
    if predicted_labels.words:
        refuse_unrelated(true_labels, predicted_labels)
    classes = in_natural_order(list({*true_labels.words, *predicted_labels.words}))
    is_true = _flags(len(y_true.codes), true_rows, true_labels, classes)
    is_predicted = _flags(len(y_true.codes), predicted_rows, predicted_labels, classes)
    return Samples("multi-label", classes, is_true, None, is_predicted)


def _parts(cell: str, separator: str) -> list[str]:
    """Split a cell, also one that holds a printed list, such as `['beach', 'sunset']`."""
    if is_printed := re.fullmatch(r"\[(.*)\]", cell):
        parts = (part.strip().strip("'\"") for part in is_printed[1].split(separator))
    else:
        parts = (part.strip() for part in cell.split(separator))
    return list(dict.fromkeys(filter(None, parts)))


def _fraction_with_column(words: Sequence[str], headers: Sequence[str]) -> float:
    return len(set(classes_named_by(headers, words)).intersection(words)) / len(words)


def _listed(column: Labels, separator: str) -> tuple[Indices, Labels]:
    """Return one entry per listed label: its row, and the label, which errors locate in that row."""
    parts = [*(_parts(word, separator) for word in column.words), []]  # the code of an empty cell is -1
    code_of: dict[str, int] = {}
    codes = np.array([code_of.setdefault(part, len(code_of)) for each in parts for part in each], np.int32)
    lengths = np.array(list(map(len, parts)))
    counts = lengths[column.codes]
    rows = np.arange(len(counts), dtype=np.int32).repeat(counts)
    entries = np.arange(len(rows)) + (lengths.cumsum()[column.codes] - counts.cumsum())[rows]
    lines = column.origin.row_number
    origin = replace(column.origin, row_number=rows + np.int32(1) if lines is None else lines[rows])
    return rows, Labels(codes[entries], list(code_of), origin, f"a label in {column.name}")


def _flags(count: int, rows: Indices, labels: Labels, classes: Sequence[str]) -> Flags:
    if not 0 < count * len(classes) <= MOST_ROWS:
        problem = f"there are {count:,} rows and {len(classes):,} labels"
        raise InputError(f"{problem}, but their product must be from 1 to {MOST_ROWS:,}.")
    flags = np.zeros((count, len(classes)), bool)
    flags[rows, labels.among(classes)] = True
    return flags
