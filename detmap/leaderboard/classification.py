"""A competition in classification. Its ids and its list of classes are public; which row has which class is not."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detmap._utils.arrays import Flags, Floats
from detmap.classification.classes import binary_classes, classes_named_by, has_score_column, is_named_after
from detmap.classification.measures import COUNTS
from detmap.classification.result import LOWER_IS_BETTER, ClassificationResult
from detmap.classification.samples import Samples, Task
from detmap.classification.tasks import threshold_for
from detmap.data.dataset import Origin
from detmap.errors import InputError, Notice, quote, some
from detmap.io.label_columns import convention_of, join, other_columns, refuse_repeats, yes_or_no
from detmap.io.labels import Labels, in_natural_order, labels_in, labels_of, spelled_alike
from detmap.io.scanner.fields import Coded
from detmap.io.source import Source
from detmap.io.table import Table, TableLike, open_table
from detmap.io.table.base import as_numbers
from detmap.io.totals import refuse_totals_in
from detmap.leaderboard.picking import pick_results
from detmap.leaderboard.sample import as_csv
from detmap.leaderboard.settings import CompetitionSettings
from detmap.leaderboard.submission import Submission

if TYPE_CHECKING:
    from detmap.analysis.bootstrap import Bootstrap

# The counts would reveal how many rows have a class, and one well-chosen submission's loss the labels of many rows.
_WITHHELD = (*COUNTS, "majority_accuracy", "log_loss", "brier_score")
_DEFAULT_METRICS = {"binary": "roc_auc", "multi-class": "accuracy", "multi-label": "mAP"}
_BY_CLASS = {"mAP": "average_precision", "accuracy": "recall", "balanced_accuracy": "recall"}
_ZERO_IF_UNDEFINED = ("mcc", "precision", "micro_precision")  # as in scikit-learn, so that always saying no gets a rank


@dataclass
class ClassificationEntry:
    """An accepted submission. `in_split` marks the rows of a split, or is None for all rows."""

    samples: Samples
    notices: list[Notice]

    def metrics(self, in_split: Flags | None) -> dict[str, float | None]:
        metrics = self._result(in_split).metrics
        return {name: self._or_zero(name, value) for name, value in metrics.items() if name not in _WITHHELD}

    def resample(self, bootstrap: "Bootstrap", metric: str, in_split: Flags | None) -> Floats:
        result = self._result(in_split)
        every_row = np.ones(len(result.samples), bool)
        scores = bootstrap.run(lambda weights: self._or_zero(metric, result.measure(metric, weights)), every_row)
        return np.array(scores, np.float64)

    def per_class(self, metric: str, in_split: Flags | None) -> tuple[str, dict[str, float]]:
        rows = self._result(in_split).per_class
        name = next((key for key in (_BY_CLASS.get(metric, metric), "f1") if key in rows[0]), "roc_auc")
        return name, {row["name"]: row[name] for row in rows if row.get(name) is not None}

    def _or_zero(self, name: str, value: float | None) -> float | None:
        return 0.0 if value is None and name in _ZERO_IF_UNDEFINED and self.samples.predicted is not None else value

    def _result(self, in_split: Flags | None) -> ClassificationResult:
        return ClassificationResult(self.samples if in_split is None else self.samples.take(in_split))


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

    def read(self, table: Table, threshold: float | None) -> tuple[Floats | None, NDArray[Any] | None]:
        """Return the scores and the predicted classes of a submission, in the order of the ids."""
        table.index_of(self.id_column)  # refuses a table without it
        headers = other_columns(table, self.id_column)
        if self.task != "multi-label" and len(headers) == 1:
            score, predicted = self._read_one_column(table, headers[0])
        else:
            score, predicted = self._read_scores(table, self._columns_by_class(table, headers)), None
        if predicted is not None or score is None:
            return score, predicted
        if self.task == "multi-class":
            return score, score.argmax(axis=1).astype(np.int32)
        if (threshold := threshold_for(score, threshold)) is None:
            return score, None
        is_positive = score >= threshold
        return score, is_positive if self.task == "multi-label" else is_positive[:, 0].view(np.uint8)

    def _read_scores(self, table: Table, headers: Sequence[str]) -> Floats:
        columns = table.read([self.id_column], headers)
        order = join(self.ids, labels_in(columns, self.id_column))
        return np.column_stack([columns.numbers[name][order] for name in headers])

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
        columns = table.read([id_column] if is_outline else [id_column, *wanted])
        if not (columns.count and wanted):
            raise InputError(f"{table.name} needs a column of ids, a column of labels, and rows.")
        if not is_outline:
            refuse_totals_in(table, columns, wanted, partial(has_score_column, classes))
        ids = labels_in(columns, id_column)
        refuse_repeats(ids)
        codes = np.arange(columns.count, dtype=np.int32)
        sorted_ids = Labels(codes, sorted(ids.words), Origin("the competition", "row"), ids.name)
        self._outline = _TableOutline("multi-label", wanted, wanted, sorted_ids, id_column)
        if self._label:
            y_true = self._settle_classes(None if is_outline else labels_in(columns, self._label))
        elif is_outline:
            y_true = np.zeros((columns.count, len(wanted)), bool)
        else:
            y_true = np.column_stack([yes_or_no(labels_in(columns, name)) for name in wanted])
        self._y_true = y_true[np.argsort(ids.among(sorted_ids.words))]
        names = [_DEFAULT_METRICS[self._outline.task], *self._perfect_metrics(codes == 0)]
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
        return np.zeros(len(self), np.int32) if labels is None else self._outline.encode(spelled)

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
        return np.isin(ids.codes, indices)

    def is_defined(self, metric: str, in_split: Flags | None) -> bool:
        return self._perfect_metrics(in_split)[metric] is not None

    def _perfect_metrics(self, in_split: Flags | None) -> dict[str, float | None]:
        samples = self._perfect_samples(self._y_true if in_split is None else self._y_true[in_split])
        return {name: value for name, value in ClassificationResult(samples).metrics.items() if name not in _WITHHELD}

    def _perfect_samples(self, y_true: NDArray[Any]) -> Samples:
        """Make the samples of a submission without a mistake."""
        task, classes = self._outline.task, self._outline.classes
        first_scored = 1 if task == "binary" else 0
        is_true = y_true if y_true.ndim == 2 else y_true[:, None] == np.arange(first_scored, len(classes))
        return Samples(
            task=task, classes=classes, y_true=y_true, score=is_true.astype(np.float64), given_predictions=y_true
        )

    def count_answers(self, in_split: Flags) -> tuple[int | None, int | None, list[str]]:
        y_true, classes = self._y_true[in_split], self._outline.classes
        rows = y_true.sum(axis=0) if y_true.ndim == 2 else np.bincount(y_true, minlength=len(classes))
        return None, None, [classes[index] for index in np.flatnonzero(rows == 0)]

    def tolerated_faults(self) -> Iterator[tuple[Notice, InputError]]:
        return iter(())

    def check(self, submission: Submission, metric: str) -> list[Notice]:
        return self.accept(submission, metric).notices

    def accept(self, submission: Submission, metric: str) -> ClassificationEntry:
        source, notices = pick_results(submission, None)
        return replace(
            self.accept_table(open_table(source, expected=[self._outline.id_column]), metric), notices=notices
        )

    def accept_table(self, table: Table, metric: str) -> ClassificationEntry:
        outline = self._outline
        score, predicted = outline.read(table, self._settings.threshold)
        if score is None:
            self._require_metric(metric, table.name, "one column of scores per class", score=None)
        elif predicted is None:
            self._require_metric(metric, table.name, "scores from 0 to 1, to cut at 0.5", given_predictions=None)
        y_true = self._y_true
        samples = Samples(
            task=outline.task, classes=outline.classes, y_true=y_true, score=score, given_predictions=predicted
        )
        return ClassificationEntry(samples, [])

    def _require_metric(self, metric: str, name: str, needs: str, **lacking: Any) -> None:
        """Refuse a submission if the metric needs the column that it lacks. Made-up rows keep the labels out of it."""
        classes = len(self._outline.classes)
        rows = max(classes, 2)
        y_true = (
            np.eye(rows, classes, dtype=bool) if self._y_true.ndim == 2 else np.arange(rows, dtype=self._y_true.dtype)
        )
        if ClassificationResult(replace(self._perfect_samples(y_true), **lacking)).metrics.get(metric) is None:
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

    def size_table(self) -> None:
        """Return nothing, since rows have no image sizes."""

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
