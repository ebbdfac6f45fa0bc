"""Read `Samples` from one table, or from a table of labels and a table of scores that are joined by id."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from detmap._utils import parallel
from detmap._utils.arrays import Flags, Indices, new_column
from detmap.classification.classes import classes_named_by, has_score_column, without_shared_text
from detmap.classification.lone_column import could_be_confidence, predictions_beside, refuse_confidence
from detmap.classification.samples import Samples
from detmap.classification.tasks import ScoreColumns, from_label_column, multi_label, separator_of
from detmap.data.attributes import Attribute
from detmap.data.names import canonical_labels
from detmap.errors import InputError, Notice, Option, Phrase, more_like_it, quote, some
from detmap.formats.table_attributes import read_attribute
from detmap.io.label_columns import join, other_columns, refuse_repeats, yes_or_no
from detmap.io.labels import Labels, labels_in, spelled_alike
from detmap.io.table import Columns, Table
from detmap.io.totals import refuse_totals_in
from detmap.ranking.ties import Scores

_VALUE = re.compile(r"[-+]?[0-9.,]+(e[-+]?[0-9]+)?|true|false|yes|no", re.IGNORECASE)
_NAME_THE_ANSWERS = Phrase(
    "Name the scores with ", Option("score"), ", or the predicted classes with ", Option("predicted"), "."
)


class ColumnNames(NamedTuple):
    """The columns that the user chose."""

    label: str | None = None
    score: Sequence[str] = ()
    predicted: str | None = None
    id: str | None = None
    fold: str | None = None
    by: Sequence[str] = ()
    labels: Sequence[str] = ()  # a column of yes or no per label, in place of `label`
    separator: str | None = None  # between the labels in a cell

    def names(self) -> list[str]:
        return [*_given(self.label, self.predicted, self.id, self.fold), *self.labels, *self.score, *self.by]


class SamplesWithFolds(NamedTuple):
    samples: Samples
    folds: Labels | None


def samples_in(
    first: Table, second: Table, chosen: ColumnNames, positive: object, threshold: float | None = None
) -> SamplesWithFolds:
    """Read the labels from `first` and the answers from `second`, which may be the same table."""
    second.keeps_float32 = True
    if first is second and chosen.label is None and not chosen.labels and len(chosen.score) > 1:
        others = other_columns(first, *chosen.names())
        named = classes_named_by(chosen.score, others) if others else []
        chosen = chosen._replace(labels=named if set(named) <= set(others) else ())
    _check_names(first, second, chosen)
    if chosen.label is None:
        if positive is not None:
            reason = ". With one column per label, 1 or true is positive."
            raise InputError(Phrase(Option("positive"), " needs ", Option("label"), reason))
        return _multi_label(first, second, chosen, threshold)
    score = chosen.score
    if not (score or chosen.predicted):  # a submission's only column often has the label's own name
        score = other_columns(second, *chosen.names()) or other_columns(second, chosen.id, chosen.fold)
    joined = _JoinedColumns(first, second, chosen, [chosen.label], score)
    predicted = None if chosen.predicted is None else joined.answers(chosen.predicted)
    headers = _headers(second, score)
    if not headers and predicted is None:
        raise InputError(f"{second.name} has no column of scores.", _NAME_THE_ANSWERS)
    values = ScoreColumns(joined.scores(score), headers) if score else None
    labels = labels_in(joined.y_true, chosen.label)
    samples = from_label_column(labels, values, predicted, joined.separator, positive, threshold)
    if predicted is None and samples.task == "binary" and len(score) == 1 and could_be_confidence(samples.scores()):
        classes = list(dict.fromkeys([samples.classes[1], *canonical_labels(labels.words)]))
        if (unnamed := predictions_beside(second, headers[0], chosen.names(), classes)) is not None:
            refuse_confidence(samples, headers[0], joined.reordered(unnamed), len(classes))
    return SamplesWithFolds(samples, joined.folds(chosen.fold))


def field_of_tables(first: Table, second: Table, name: str, id_column: str | None) -> Attribute:
    """Read a column from the table of labels, or else from that of scores, in the row order of the labels."""
    if first.find(name) or not second.find(name) or id_column is None:
        return read_attribute(first, name, "object")
    order = join(*(labels_in(table.read([id_column]), id_column) for table in (first, second)))
    return read_attribute(second, name, "object")[order]


def _check_names(first: Table, second: Table, chosen: ColumnNames) -> None:
    columns = f"The columns of {first.name}: {some(first.header, 30)}."
    if first is not second and chosen.id is None:
        raise InputError(
            f"two tables are joined by id, never by position. {columns}",
            Phrase("Name the column of ids with ", Option("id"), "."),
        )
    if chosen.labels and chosen.predicted:
        raise InputError(
            "with a column per label, the answers need a column per label too.",
            Phrase("Name them with ", Option("score"), ", even if they hold only 0 and 1."),
        )
    if chosen.label is None and not chosen.labels and (first is second or chosen.predicted):
        raise InputError(
            f"the column of true classes is not named. {columns}", Phrase("Name it with ", Option("label"), ".")
        )
    if first is second and not (chosen.score or chosen.predicted or chosen.labels):
        raise InputError(f"there is nothing to score. {columns}", _NAME_THE_ANSWERS)
    if first is second:
        answers = set(map(first.index_of, [*chosen.score, *_given(chosen.predicted)]))
        for label in [*_given(chosen.label), *chosen.labels]:
            if first.index_of(label) in answers:
                raise InputError(f"{quote(label)} is given both as the label and as the answer.", "Choose two columns.")


def _multi_label(first: Table, second: Table, chosen: ColumnNames, threshold: float | None) -> SamplesWithFolds:
    header_of, passed_over = (
        (_pair_named_labels(first, second, chosen), []) if chosen.labels else _pair_columns(first, second, chosen)
    )
    labels, score = list(header_of), list(header_of.values())
    first.flag_columns = labels
    joined = _JoinedColumns(first, second, chosen, labels, score)
    is_true = stacked_flags(joined.y_true, labels)
    notices = [f"Not taken for labels, since they hold text: {some(passed_over)}."] if passed_over else []
    if chosen.fold is None and (fold := first.find("fold") or second.find("fold")):
        remedy = Phrase("To score each fold, pass ", Option(fold=fold), ".")
        notices.append(Notice(f"The column {quote(fold)} is not taken for a label.", remedy))
    if len(labels) == 1:
        remedy = Phrase("For the metrics of a binary task, name it with ", Option("label"), ".")
        notices.append(Notice("There is only one label.", remedy))
    samples = multi_label(labels, is_true, joined.scores(score), threshold)
    return SamplesWithFolds(replace(samples, notices=tuple(notices)), joined.folds(chosen.fold))


def _pair_named_labels(first: Table, second: Table, chosen: ColumnNames) -> dict[str, str]:
    """Map each of the chosen labels to its column of scores, as `beach` to `p_beach` or `true_beach` to `p_beach`."""
    labels = list(dict.fromkeys(_headers(first, chosen.labels)))
    used = [chosen.id, chosen.fold, *chosen.by, *(labels if first is second else ())]
    headers = _headers(second, chosen.score) or other_columns(second, *used)
    for names in (labels, without_shared_text(labels)):
        named = classes_named_by(headers, names) if headers else []
        if sorted(named if chosen.score else filter(set(names).__contains__, named)) == sorted(set(names)):
            header_of = dict(zip(named, headers, strict=True))
            return {label: header_of[name] for label, name in zip(labels, names, strict=True)}
    raise InputError(
        f"the labels {some(labels, 20)} do not each have one column of scores among {some(headers, 20) or 'none'}.",
        Phrase("Choose one per label with ", Option("score"), f", named after it, as {quote(f'p_{labels[0]}')} is."),
    )


def _pair_columns(first: Table, second: Table, chosen: ColumnNames) -> tuple[dict[str, str], list[str]]:
    """Map each label to its column of scores, and list the columns of text that only one table has."""
    headers = _headers(second, chosen.score)
    headers = list(dict.fromkeys(headers)) or other_columns(second, chosen.id, chosen.fold, *chosen.by)
    labels = other_columns(first, chosen.id, chosen.fold, *chosen.by)
    named = classes_named_by(headers, labels)
    header_of = dict(zip(named, headers, strict=True))
    paired = {name: header_of[name] for name in labels if name in header_of}
    without_scores = [] if chosen.score else [name for name in labels if name not in paired]
    taken, passed_over = set(paired.values()), []
    without_labels = [header for header in headers if header not in taken]
    for table, unpaired, other in ((first, without_scores, second), (second, without_labels, first)):
        text = _text_columns(table, unpaired) if paired and unpaired else []
        passed_over += text
        if (unknown := [name for name in unpaired if name not in text]) or not (labels and headers):
            raise InputError(
                f"{other.name} has no column to match {some(unknown) or 'any'} of {table.name}.",
                "With one column per label, both tables need the same headers.",
                Phrase("To score only some labels, name them with ", Option("score"), "."),
                Phrase("For one column of classes, use ", Option("label"), "."),
            )
    return paired, passed_over


def _text_columns(table: Table, names: list[str]) -> list[str]:
    """List the columns that hold no number and no boolean, such as file names and remarks."""
    words = table.read(names, may_be_empty=names).coded
    return [name for name in names if not any(_VALUE.fullmatch(word) for word in words[name].values)]


class _JoinedColumns:
    """The columns of the labels and those of the answers. Its methods give the answers in the row order of the labels.

    Attributes:
        separator: What separates the labels in a cell, if the cells are lists. Only then may they be empty.
    """

    def __init__(
        self, first: Table, second: Table, chosen: ColumnNames, labels: Sequence[str], score: Sequence[str]
    ) -> None:
        in_second = chosen.fold is not None and second.find(chosen.fold)
        in_first = chosen.fold is not None and (first.find(chosen.fold) or not in_second)
        label_text = [*labels, *_given(chosen.id, chosen.fold if in_first else None)]
        answer_text = _given(chosen.predicted, chosen.id, chosen.fold if in_second else None)
        classes = _given(chosen.label, chosen.predicted)
        if first is second:
            y_true = answers = first.read(list(dict.fromkeys([*label_text, *answer_text])), score, classes)
        else:
            y_true, answers = first.read(label_text, (), classes[:1]), second.read(answer_text, score, classes[1:])
        columns = [labels_in(table, name) for table, name in zip((y_true, answers), classes, strict=False)]
        self.separator = separator_of(columns, score or None, chosen.separator) if columns else None
        for table, name, column in zip((first, second), classes, columns, strict=False):
            if not self.separator and column.codes.min(initial=0) < 0:
                table.read([name])  # refuses the empty cell
        if not y_true.count:
            raise InputError(f"{first.name} has a header but no rows.")
        # A row of totals in the second table alone has an id that the first lacks, which `join` refuses.
        named = [*labels, *_given(chosen.predicted if first is second else None)]
        refuse_totals_in(first, y_true, named, partial(has_score_column, score))
        self.y_true, self._answers, self._order = y_true, answers, None
        if chosen.id is not None and first is second:
            refuse_repeats(labels_in(y_true, chosen.id))
        elif chosen.id is not None:
            self._order = join(labels_in(y_true, chosen.id), labels_in(answers, chosen.id))

    def scores(self, names: Sequence[str]) -> Scores:
        return stacked_scores(self._answers, names, self._order)

    def answers(self, name: str) -> Labels:
        return self.reordered(labels_in(self._answers, name))

    def reordered(self, labels: Labels) -> Labels:
        """Put a column of the table of answers in order. Errors still locate its rows in that table."""
        if (order := self._order) is None:
            return labels
        lines = labels.origin.row_number
        origin = replace(labels.origin, row_number=order + np.int32(1) if lines is None else lines[order])
        return labels._replace(codes=labels.codes[order], origin=origin)

    def folds(self, name: str | None) -> Labels | None:
        """Return the column of folds from whichever table has it. If both have it, they must agree."""
        if name is None:
            return None
        if self._order is None or name not in self._answers.coded:
            return labels_in(self.y_true, name)
        if name not in self.y_true.coded:
            return self.answers(name)
        folds, others = spelled_alike(labels_in(self.y_true, name), self.answers(name))
        if len(rows := np.flatnonzero(folds.codes != others.among(folds.words))):
            first, second = (quote(column.words[column.codes[rows[0]]]) for column in (folds, others))
            raise InputError(
                f"the two tables disagree on {quote(name)}: it is {second} here, but {first} in "
                f"{folds.origin.location(rows[0])}{more_like_it(len(rows))}.",
                "Remove the column from the table whose folds are wrong.",
                location=others.origin.location(rows[0]),
            )
        return folds


def stacked_flags(columns: Columns, names: Sequence[str]) -> Flags:
    """Convert the named columns of yes or no to one table of the shape (rows, labels)."""
    table = new_column((len(names), columns.count), bool) if columns.flags is None else columns.flags
    for index, name in enumerate(names):
        table[index] = yes_or_no(labels_in(columns, name))
    return table.T


def stacked_scores(columns: Columns, names: Sequence[str], order: Indices | None) -> Scores:
    """Move the named columns into one table. Each is freed once it is copied, so that the scores are held only once."""
    rows = None if order is None else order.astype(np.intp)
    if len(names) == 1:
        return columns.numbers[names[0]][slice(None) if rows is None else rows, None].astype(np.float64, copy=False)
    values = [columns.numbers[name] for name in names]
    columns.numbers.clear()
    table = np.empty((len(names), columns.count)) if columns.matrix is None else columns.matrix

    def move(index: int) -> None:
        column, values[index] = values[index], np.empty(0)
        if rows is not None:
            # The copy brings the column into the CPU's cache. With "clip", NumPy writes straight to the table.
            column.copy().take(rows, out=table[index], mode="clip")
        elif columns.matrix is None:
            table[index] = column

    parallel.map_parallel(move, range(len(names))[::-1], table.size)
    return table.T


def _headers(table: Table, names: Sequence[str]) -> list[str]:
    """Spell the names of columns as the table does."""
    return [table.header[table.index_of(name)] for name in names]


def _given(*names: str | None) -> list[str]:
    return [name for name in names if name is not None]
