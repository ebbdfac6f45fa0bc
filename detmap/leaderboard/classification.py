"""A competition in classification. Its ids and its list of classes are public; which row has which class is not."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detmap._utils.arrays import Flags, Floats, Indices
from detmap.classification.classes import binary_classes, classes_named_by, has_score_column, is_named_after
from detmap.classification.measures import COUNTS
from detmap.classification.result import LOWER_IS_BETTER, ClassificationResult
from detmap.classification.samples import Samples, Task
from detmap.classification.tables import stacked_flags, stacked_scores
from detmap.classification.tasks import threshold_for
from detmap.data.dataset import Origin
from detmap.errors import InputError, Notice, quote, some
from detmap.io.label_columns import convention_of, join, other_columns, refuse_repeats
from detmap.io.labels import Labels, in_natural_order, labels_in, labels_of, spelled_alike
from detmap.io.scanner.fields import Coded
from detmap.io.source import Source
from detmap.io.table import Table, TableLike, open_table
from detmap.io.table.base import as_numbers
from detmap.io.totals import refuse_totals_in
from detmap.leaderboard.settings import CompetitionSettings
from detmap.leaderboard.submission import Submission, as_csv, pick_results

# The counts would reveal how many rows have a class, and one well-chosen submission's loss the labels of many rows.
_WITHHELD = (*COUNTS, "majority_accuracy", "log_loss", "brier_score")
_DEFAULT_METRICS = {"binary": "roc_auc", "multi-class": "accuracy", "multi-label": "mAP"}
_BY_CLASS = {"mAP": "average_precision", "accuracy": "recall", "balanced_accuracy": "recall"}
_ZERO_IF_UNDEFINED = ("mcc", "precision", "micro_precision")  # as in scikit-learn, so that always saying no gets a rank


class ClassificationScores:
    """An accepted submission on one split. `DetectionScores` has the same members, and describes them."""

    def __init__(self, samples: Samples, in_split: Flags) -> None:
        self._in_split = in_split
        self._result = ClassificationResult(samples if in_split.all() else samples.take(in_split))
        metrics = self._result.metrics
        self.metrics = {name: self._or_zero(name, value) for name, value in metrics.items() if name not in _WITHHELD}

    def measure(self, metric: str, weights: Indices) -> float | None:
        return self._or_zero(metric, self._result.measure(metric, weights[self._in_split]))

    def per_class(self, metric: str) -> tuple[str, dict[str, float]]:
        rows = self._result.per_class
        name = next((key for key in (_BY_CLASS.get(metric, metric), "f1") if key in rows[0]), "roc_auc")
        return name, {row["name"]: row[name] for row in rows if row.get(name) is not None}

    def _or_zero(self, name: str, value: float | None) -> float | None:
        has_predictions = self._result.samples.predicted is not None
        return 0.0 if value is None and name in _ZERO_IF_UNDEFINED and has_predictions else value


class _TableOutline(NamedTuple):
    """All that is known when a submission is read: the ids and the classes, without the labels."""

    task: Task
    classes: list[str]  # as in `Samples`
    listed: list[str]  # those that a submission may name: more, if a binary task sets one class against several
    ids: Labels
    id_column: str

    def encode(self, labels: Labels) -> NDArray[Any]:
        """Return the class of each row, as `Samples` holds it."""
        return labels.holds(self.classes[1]).view(np.uint8) if self.task == "binary" else labels.among(self.classes)

    def read(self, table: Table) -> tuple[Floats | None, NDArray[Any] | None]:
        """Return the scores and the predicted classes that a submission gives, in the order of the ids."""
        table.index_of(self.id_column)  # refuses a table without it
        headers = other_columns(table, self.id_column)
        if self.task != "multi-label" and len(headers) == 1:
            return self._read_one_column(table, headers[0])
        return self._read_scores(table, self._columns_by_class(table, headers)), None

    def _read_scores(self, table: Table, headers: Sequence[str]) -> Floats:
        columns = table.read([self.id_column], headers)
        return stacked_scores(columns, headers, join(self.ids, labels_in(columns, self.id_column)))

    def _read_one_column(self, table: Table, header: str) -> tuple[Floats | None, NDArray[Any] | None]:
        """Read predicted classes if the column holds nothing else, and otherwise the scores of the positive class."""
        is_binary = self.task == "binary"
        if self.classes == ["0", "1"] and not self._names_negative_class(header):
            with suppress(InputError):  # numbers are read faster, and 0 and 1 mean the same as classes and as scores
                return self._read_scores(table, [header]), None
        columns = table.read([self.id_column, header])
        order, column = join(self.ids, labels_in(columns, self.id_column)), labels_in(columns, header)
        listed, labels = spelled_alike(labels_of(self.listed, "classes"), column)
        host_spelling = dict(zip(listed.words, self.listed, strict=True))
        unknown = [word for word in labels.words if word not in host_spelling]
        if not unknown:
            if is_binary and self.classes[1] in ("0", "false") and column.words[0][0].isdigit():
                raise self._ambiguous(table, header, "may be predicted classes, or scores that mean the opposite")
            predicted = self.encode(labels.respelled([host_spelling[word] for word in labels.words]))[order]
            return predicted[:, None].astype(np.float64) if is_binary else None, predicted
        if not (is_binary and any(map(str.isdigit, unknown[0]))):
            scores = "one score per row" if is_binary else "one column of scores per class"
            labels.refuse(unknown[0], f"Give one of the classes {some(self.listed, 20)}, or {scores}.")
        if self._names_negative_class(header):
            raise self._ambiguous(table, header, "is named after the negative class")
        return as_numbers(Coded(column.codes, column.words), column.origin, header)[order, None], None

    def _names_negative_class(self, header: str) -> bool:
        """Recognize headers such as `cat`, `p_cat`, `cat_score` and `p0`."""
        pattern = rf"(.*[\W_]|\D*(?=\d))?{re.escape(self.classes[0])}"
        return is_named_after(header, self.classes[0]) or bool(re.fullmatch(pattern, header, re.IGNORECASE))

    def _ambiguous(self, table: Table, header: str, reason: str) -> InputError:
        return InputError(
            f"the column {quote(header)} {reason}. The positive class is {quote(self.classes[1])}.",
            f"Give one column of scores for each of {some(self.listed, 20)}, named after it.",
            location=table.name,
        )

    def _columns_by_class(self, table: Table, headers: Sequence[str]) -> list[str]:
        """Return the headers of the scores, in the order of `Samples.columns`."""
        named = classes_named_by(headers, self.listed) if headers else []
        if sorted(named) != sorted(self.listed):
            lacking = [name for name in self.listed if name not in named]
            problem = f"no column for {some(lacking)}" if lacking else "more columns than the competition has classes"
            or_one = "" if self.task == "multi-label" else ", or one column in all"
            raise InputError(
                f"{table.name} has {problem}.",
                f"Beside {quote(self.id_column)}, give one column of scores per class{or_one}. "
                f"The classes: {some(self.listed, 20)}.",
            )
        scored = self.classes[1:] if self.task == "binary" else self.classes
        return [headers[named.index(name)] for name in scored]


class ClassificationTask:
    """The labels of a competition. `DetectionTask` has the same methods, and describes them.

    The rows are held in order of id, since the order of the file may follow the classes or the splits.
    """

    unit = "row"
    lower_is_better = LOWER_IS_BETTER
    protocol = None

    def __init__(self, settings: CompetitionSettings, may_be_outline: bool, solution: TableLike | None = None) -> None:
        self._settings, self._encoding = settings, settings.options.get("encoding")
        classes = list(map(str, settings.classes))
        expected = [settings.id or "id", *filter(None, [settings.label])]
        table = open_table(settings.ground_truth if solution is None else solution, self._encoding, expected=expected)
        id_column = settings.id or table.find("id") or table.header[0]
        others = other_columns(table, id_column, "Usage")
        self._label = settings.label or (others[0] if len(others) == 1 else None)
        wanted = [self._label] if self._label else classes or others
        is_outline = may_be_outline and not others and bool(classes)
        table.flag_columns = () if self._label else wanted
        columns = table.read([id_column] if is_outline else [id_column, *wanted])
        if not (columns.count and wanted):
            raise InputError(f"{table.name} needs a column of ids, a column of labels, and rows.")
        if not is_outline:
            refuse_totals_in(table, columns, wanted, partial(has_score_column, classes))
        ids = labels_in(columns, id_column)
        refuse_repeats(ids)
        order = sorted(range(columns.count), key=ids.words.__getitem__)
        codes, origin = np.arange(columns.count, dtype=np.int32), Origin("the competition", "row")
        sorted_ids = Labels(codes, [ids.words[code] for code in order], origin, ids.name)
        self._outline = _TableOutline("multi-label", wanted, wanted, sorted_ids, id_column)
        if self._label:
            y_true = self._settle_classes(None if is_outline else labels_in(columns, self._label))
        elif is_outline:
            y_true = np.zeros((columns.count, len(wanted)), bool)
        else:
            y_true = stacked_flags(columns, wanted)
        self._y_true = y_true[np.argsort(ids.codes)[order]]
        names = [_DEFAULT_METRICS[self._outline.task], *self._perfect_metrics(self._y_true[:1])]
        self.metric_names = list(dict.fromkeys(names))

    def _settle_classes(self, labels: Labels | None) -> NDArray[Any]:
        """Make the task binary or multi-class, and return the class of each row. An outline has no `labels`."""
        classes, positive = self._settings.classes, self._settings.positive
        listed = labels_of(classes, "classes") if classes else labels
        assert listed is not None
        named = listed if positive is None else labels_of([positive], "positive")
        listed, spelled, named = spelled_alike(listed, labels or listed, named)
        if unknown := [word for word in spelled.words if word not in listed.words]:
            spelled.refuse(unknown[0], "It is not among the competition file's classes.")
        names = in_natural_order(listed.words)
        if positive is None and not convention_of(listed.words):
            self._outline = self._outline._replace(task="multi-class", classes=names, listed=names)
        else:
            pair = list(binary_classes(listed.words, None if positive is None else named.words[0]))
            names = in_natural_order(list({*names, *pair})) if len(names) < 2 else names
            self._outline = self._outline._replace(task="binary", classes=pair, listed=names)
        return self._outline.encode(
            spelled._replace(codes=np.zeros(len(self), np.int32)) if labels is None else spelled
        )

    def __len__(self) -> int:
        return len(self._outline.ids.words)

    def read_split(self, path: str) -> Flags:
        if not (lines := Source(path).read_list(self._encoding)):
            raise InputError(f"{path} lists no ids.")
        ids, wanted = self._outline.ids, labels_of(lines, path)
        if not set(wanted.words) <= set(ids.words):
            ids, wanted = spelled_alike(ids, wanted)
        indices = wanted.among(ids.words)
        if indices.min() < 0:
            wanted.refuse(wanted.words[wanted.codes[indices.argmin()]], "The ground truth has no such id.")
        return np.isin(ids.codes, indices, kind="table")

    def is_defined(self, metric: str, in_split: Flags) -> bool:
        y_true = self._y_true[in_split]  # one row that has each class, and one that lacks it, are enough to tell
        if y_true.ndim == 1:
            y_true = np.flatnonzero(np.bincount(y_true)).astype(y_true.dtype)
        else:
            y_true = y_true[np.append(y_true.argmax(axis=0), y_true.argmin(axis=0))]
        return self._perfect_metrics(y_true)[metric] is not None

    def _perfect_metrics(self, y_true: NDArray[Any], **lacking: Any) -> dict[str, float | None]:
        """Score a submission without a mistake, but with the fields of `Samples` that are `lacking`."""
        samples = Samples(self._outline.task, self._outline.classes, y_true, None, y_true)
        samples = replace(replace(samples, score=samples.positive_cells().astype(np.float64)), **lacking)
        return {name: value for name, value in ClassificationResult(samples).metrics.items() if name not in _WITHHELD}

    def count_answers(self, in_split: Flags) -> tuple[int | None, int | None, list[str]]:
        y_true, classes = self._y_true[in_split], self._outline.classes
        rows = y_true.sum(axis=0) if y_true.ndim == 2 else np.bincount(y_true, minlength=len(classes))
        return None, None, [classes[index] for index in np.flatnonzero(rows == 0)]

    def tolerated_faults(self) -> Iterator[tuple[Notice, InputError]]:
        return iter(())

    def check(self, submission: Submission, metric: str) -> Sequence[Notice]:
        return self.accept(submission, metric, np.zeros(len(self), bool))[1]

    def accept(
        self, submission: Submission, metric: str, is_published: Flags
    ) -> tuple[Callable[[Flags], ClassificationScores], Sequence[Notice]]:
        source, notices = pick_results(submission, None)
        samples = self._read(open_table(source, expected=[self._outline.id_column]), metric)
        return partial(ClassificationScores, samples), notices

    def score_table(self, table: Table, metric: str) -> ClassificationScores:
        return ClassificationScores(self._read(table, metric), np.ones(len(self), bool))

    def _read(self, table: Table, metric: str) -> Samples:
        task, classes = self._outline.task, self._outline.classes
        score, predicted = self._outline.read(table)
        threshold = None
        if score is None:
            self._require_metric(metric, table.name, "one column of scores per class", score=None)
        elif task != "multi-class" and (threshold := threshold_for(score, self._settings.threshold)) is None:
            self._require_metric(metric, table.name, "scores from 0 to 1, to cut at 0.5", given_predictions=None)
        return Samples(task, classes, self._y_true, score, predicted, threshold)

    def _require_metric(self, metric: str, name: str, needs: str, **lacking: Any) -> None:
        """Refuse a submission if the metric needs the column that it lacks. Made-up rows keep the labels out of it."""
        classes = len(self._outline.classes)
        y_true = np.arange(max(classes, 2), dtype=np.uint8 if self._outline.task == "binary" else np.int32)
        if self._outline.task == "multi-label":
            y_true = np.equal.outer(y_true, np.arange(classes))
        if self._perfect_metrics(y_true, **lacking).get(metric) is None:
            raise InputError(f"{name} cannot be measured by {metric}, which needs {needs}.")

    def describe(self) -> Mapping[str, object]:
        task, classes = self._outline.task, self._outline.classes
        positive = classes[1] if task == "binary" else None
        return {"name": task, "classes": classes, "positive": positive, "threshold": self._settings.threshold}

    def answers(self) -> list[Iterable[object]]:
        return [self._outline.ids.words, self._outline.classes, self._y_true]

    def kit(self) -> tuple[str, str, dict[str, object]]:
        outline = self._outline
        known = {"id": outline.id_column, "label": self._label, "classes": outline.listed, "encoding": None}
        return "ids.csv", as_csv(zip([outline.id_column, *outline.ids.words])), self._settings.as_table() | known

    def columns(self) -> dict[str, list[object]]:
        """Return the ids and the labels as a table that reads back as the same task."""
        outline = self._outline
        columns = {outline.id_column: list[object](outline.ids.words)}
        if self._label is None:
            return columns | dict(zip(outline.classes, self._y_true.T.astype(int).tolist(), strict=True))
        # All classes but the positive one of a binary task are alike, so any listed one can stand for them.
        other = next(name for name in [*outline.listed, ""] if name != outline.classes[-1])
        names = [other, outline.classes[1]] if outline.task == "binary" else outline.classes
        return columns | {self._label: [names[index] for index in self._y_true.tolist()]}

    def sample(self) -> tuple[str, str]:
        outline = self._outline
        scores = [1 / len(outline.listed)] * len(outline.listed)
        rows = ([key, *scores] for key in outline.ids.words)
        return "sample_submission.csv", as_csv([[outline.id_column, *outline.listed], *rows])
