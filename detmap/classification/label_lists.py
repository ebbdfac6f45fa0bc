"""Read multi-label samples from a column in which each cell lists its labels, as in `beach;sunset`."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from detmap._utils.arrays import Flags, Indices
from detmap.classification.classes import classes_named_by, classes_of_columns, refuse_unrelated
from detmap.classification.samples import Samples
from detmap.classification.tasks import ScoreColumns, multi_label
from detmap.errors import InputError, Notice, Option, Phrase, quote
from detmap.io.labels import Labels, in_natural_order, spelled_alike
from detmap.ranking.ties import MOST_ROWS

_LIST_MARKS = (";", "|", "；")
_ALSO_IN_NAMES = (",", "，", "、", " ")  # only the headers of scores can tell that these separate labels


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
    if (as_classes := _share_with_column(words, headers) if marks and headers else 0) == 1:
        return None
    for mark in marks:
        cells_with = Counter(part for word in words for part in _parts(word, mark))
        if not headers:
            if max(cells_with.values(), default=0) > 1:
                return mark
        elif cells_with and _share_with_column(list(cells_with), headers) > as_classes:
            return mark
    return None


def samples_of_lists(
    y_true: Labels,
    scores: ScoreColumns | None,
    predicted: Labels | None,
    separator: str,
    positive: object,
    threshold: float | None,
) -> Samples:
    """Build a multi-label task from lists of true labels, and either scores or lists of predicted labels."""
    if positive is not None or (predicted is not None and (scores is not None or threshold is not None)):
        raise InputError(
            f"the cells are lists of labels, separated by {quote(separator)}.",
            "Give either scores or predicted labels, with no positive class, and a threshold only for scores.",
        )
    notice = Notice(
        f"Each cell is read as a list of labels, separated by {quote(separator)}.",
        Phrase("To take each for one class, pass ", Option(label_separator=""), "."),
    )
    true_rows, true_labels = _listed(y_true, separator)
    if scores is not None:
        (true_labels,) = spelled_alike(true_labels)
        headers = list(scores.headers)
        classes = classes_of_columns(headers, true_labels.words, true_labels) if true_labels.words else headers
        is_true = _flags(len(y_true.codes), true_rows, true_labels, classes)
        return multi_label(classes, is_true, scores.values, threshold, [notice])
    assert predicted is not None
    predicted_rows, predicted_labels = _listed(predicted, separator)
    true_labels, predicted_labels = spelled_alike(true_labels, predicted_labels)
    if predicted_labels.words:
        refuse_unrelated(true_labels, predicted_labels)
    classes = in_natural_order(list({*true_labels.words, *predicted_labels.words}))
    is_true = _flags(len(y_true.codes), true_rows, true_labels, classes)
    is_predicted = _flags(len(y_true.codes), predicted_rows, predicted_labels, classes)
    return Samples("multi-label", classes, is_true, None, is_predicted, notices=(notice,))


def _parts(cell: str, separator: str) -> list[str]:
    """Split a cell, also one that holds a printed list, such as `['beach', 'sunset']`."""
    if is_printed := re.fullmatch(r"\[(.*)\]", cell):
        parts = (part.strip().strip("'\"") for part in is_printed[1].split(separator))
    else:
        parts = (part.strip() for part in cell.split(separator))
    return list(dict.fromkeys(filter(None, parts)))


def _share_with_column(words: Sequence[str], headers: Sequence[str]) -> float:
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
