"""Score thresholds: the one that a user gives, the search for one, and the precision and recall there.

A threshold is one score for all classes, or one for each. Code that calls `is_kept` and `describe_threshold` works
with both kinds.
"""

import math
import os
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any, cast

import numpy as np

from detmap._utils import display
from detmap._utils.arrays import Flags, Floats
from detmap._utils.scalars import Loggable, MetricsAndRows
from detmap.data.catalog import Catalog, Key
from detmap.data.options import PathLike
from detmap.detection.matches import Matches
from detmap.detection.operating import FOOTNOTE, PooledSweep, describe_iou, marked
from detmap.errors import InputError, Option, Phrase, invalid_option, some
from detmap.ranking.sweep import OperatingPoint, Sweep

_CLASS_COLUMNS = ("class", "name", "id")  # of a table of thresholds
_FEW = "few_detections"


class FoundScore(float):
    """A threshold that a search found. `shown` has fewer digits, but keeps the same detections."""

    shown: float


class ClassThresholds(dict[Key, float | None]):
    """Each class's threshold, by its name. A class with None keeps no detection.

    `by_label` has the same values in the order of the result's classes, with infinity for None.
    """

    by_label: Floats


Threshold = float | ClassThresholds
PlainThreshold = float | dict[Key, float | None]


def lowest_scores(threshold: Threshold, classes: int) -> Floats:
    """Return the lowest score that each class keeps."""
    return threshold.by_label if isinstance(threshold, ClassThresholds) else np.full(classes, threshold)


def is_kept(matches: Matches, threshold: Threshold | None) -> Flags:
    """Mark the detections that reach the threshold. None keeps them all."""
    if isinstance(threshold, ClassThresholds):
        return matches.score >= threshold.by_label.take(matches.label)
    return matches.score >= (-np.inf if threshold is None else float(threshold))


def shown_score(score: float) -> float:
    """Return the number to print for a threshold."""
    return score.shown if isinstance(score, FoundScore) else score


def describe_threshold(threshold: Threshold) -> str:
    """Return the words that follow "at" in a title."""
    if isinstance(threshold, ClassThresholds):
        return "each class's own threshold"
    return f"a score of {display.exact(shown_score(threshold))} or more"


def plain_threshold(threshold: Threshold) -> PlainThreshold:
    """Convert a threshold to a built-in type, for `to_dict`."""
    return dict(threshold) if isinstance(threshold, ClassThresholds) else float(threshold)


def class_keys(classes: Catalog) -> list[Key]:
    """Return each class's name, or its id where the name fits several."""
    titles = list(map(classes.title, range(len(classes))))
    is_unique = (classes.find_names(titles) >= 0).tolist()
    return [title if unique else key for title, key, unique in zip(titles, classes.ids, is_unique, strict=True)]


@dataclass(frozen=True)
class OperatingPoints(Loggable):
    """Precision, recall, F1 and counts at a score threshold, for all classes together and for each.

    Attributes:
        title: How the thresholds were chosen.
        iou: The IoU threshold of the matching.
        overall: The `OperatingPoint` of all detections pooled, or None if no threshold meets the goal.
        per_class: For each class, `name`, `id` and the fields of an `OperatingPoint`, which are None in that case.
            `few_detections` says whether the precision rests on fewer than 10 detections.
        threshold: The threshold of `overall`, which `Result.with_threshold` carries on.
        class_thresholds: A dict with a threshold for every class, to give as `threshold`. Where no score meets the
            goal, a class has that of its best F1, or without a true positive, that of the best overall F1.
    """

    title: str
    iou: float
    overall: OperatingPoint | None
    per_class: list[dict[str, Any]]
    shown: list[float | None]  # the thresholds to print, overall and per class: shorter, but with the same counts
    threshold: Threshold | None
    class_thresholds: dict[Key, float | None] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return `iou`, `overall` and `per_class` as plain data."""
        return {"iou": self.iou, "overall": _fields(self.overall), "per_class": [dict(row) for row in self.per_class]}

    def _loggable(self, per_class: bool) -> MetricsAndRows:
        overall, *rows = (
            {key: row[key] for key in row if key != _FEW} for row in (_fields(self.overall), *self.per_class)
        )
        return overall, rows

    def __str__(self) -> str:
        return f"{self.title}\n{display.table(self.rows())}\n{self.footnote}".rstrip()

    @property
    def footnote(self) -> str:
        """The meaning of the mark in `rows`, if any row has it."""
        has_mark = any(row[_FEW] for row in (_fields(self.overall), *self.per_class))
        return FOOTNOTE if has_mark else ""

    def rows(self) -> list[list[object]]:
        """Return the rows of the printed table, the header first."""
        entries = [{"name": "(all)", **_fields(self.overall)}, *self.per_class]
        rows = [
            [entry["name"], None if shown is None else display.exact(shown), marked(entry["precision"], entry[_FEW])]
            + [entry[name] for name in OperatingPoint._fields[2:]]
            for entry, shown in zip(entries, self.shown, strict=True)
        ]
        return [["class", "threshold", "precision", "recall", "F1", "TP", "FP", "FN"], *rows]


class Sweeps(PooledSweep):
    """Precision and recall at every score threshold, overall and per class."""

    @cached_property
    def per_class(self) -> list[Sweep]:
        classes = np.arange(len(self._objects), dtype=np.int32)
        judged = self._ranking.judged(classes, self._iou_index, 0, self._matches.protocol.max_dets)
        return [Sweep.of(*each, objects) for each, objects in zip(judged, self._objects, strict=True)]

    @cached_property
    def best_threshold(self) -> float:
        """`best_score`, with the shorter number to print for it."""
        return _with_short_form(self.overall, self.best_score)

    def per_class_at(self, threshold: Threshold) -> list[OperatingPoint]:
        """Count each class's detections that reach the threshold."""
        return self.count_per_class(is_kept(self._matches, threshold), lowest_scores(threshold, len(self._objects)))

    def at(self, threshold: Threshold) -> OperatingPoints:
        """Count the detections that reach the threshold, overall and per class."""
        points = self.per_class_at(threshold)
        if isinstance(threshold, ClassThresholds):
            common, shown = math.nan, [None, *threshold.values()]
        else:
            common, shown = float(threshold), [shown_score(threshold)] * (len(points) + 1)
        tp, fp = sum(point.tp for point in points), sum(point.fp for point in points)
        overall = OperatingPoint.of(common, tp, fp, sum(self._objects) - tp)
        return self._table(f"At {describe_threshold(threshold)}", [overall, *points], shown, threshold, shown[1:])

    def choose(self, title: str, rule: Callable[[Sweep], OperatingPoint | None]) -> OperatingPoints:
        """Apply one rule to all classes together, and to each by itself."""

        def fallback(sweep: Sweep) -> float:
            best = sweep.best_f1()
            return shown_score(self.best_threshold) if best is None else sweep.roundest(best.threshold)

        sweeps = [self.overall, *self.per_class]
        points = list(map(rule, sweeps))
        shown = [
            sweep.roundest(point.threshold) if point else None for sweep, point in zip(sweeps, points, strict=True)
        ]
        common = _with_short_form(self.overall, points[0].threshold) if points[0] else None
        own = [fallback(sweep) if score is None else score for sweep, score in zip(sweeps, shown, strict=True)]
        return self._table(title, points, shown, common, own[1:])

    def _table(
        self,
        title: str,
        points: Sequence[OperatingPoint | None],
        shown: Sequence[float | None],
        threshold: Threshold | None,
        class_thresholds: Sequence[float | None],
    ) -> OperatingPoints:
        """Name the points. Those of all classes together come first in `points` and `shown`."""
        classes = self._matches.classes
        return OperatingPoints(
            f"{title}, {describe_iou(self._matches.protocol, self.iou)}",
            self.iou,
            points[0],
            [{"name": classes.title(at), "id": classes.ids[at], **_fields(own)} for at, own in enumerate(points[1:])],
            list(shown),
            threshold,
            dict(zip(class_keys(classes), class_thresholds, strict=True)),
        )


def _with_short_form(sweep: Sweep, threshold: float) -> FoundScore:
    score = FoundScore(threshold)
    score.shown = sweep.roundest(threshold)
    return score


def _fields(point: OperatingPoint | None) -> dict[str, Any]:
    if point is None:
        return dict.fromkeys([*OperatingPoint._fields, _FEW])
    threshold = point.threshold if math.isfinite(point.threshold) else None
    return point._asdict() | {"threshold": threshold, _FEW: point.rests_on_few}


ThresholdLike = float | Mapping[Any, float | None] | PathLike | OperatingPoints
_Listed = tuple[list[Key], list[float | None]]  # classes, and the threshold of each


def checked_threshold(threshold: object, matches: Matches, encoding: str | None = None) -> Threshold:
    """Return a threshold for the classes of `matches`, or refuse it."""
    read = read_threshold(threshold, encoding)
    return _per_class(*read, matches) if isinstance(read, tuple) else read


def read_threshold(threshold: object, encoding: str | None) -> float | _Listed:
    """Check all that does not depend on the classes. Return one score, or the listed classes and their scores."""
    if isinstance(threshold, OperatingPoints):
        if threshold.threshold is None:
            raise InputError(f"no threshold meets the goal: {threshold.title}.", "Lower the target.")
        threshold = threshold.threshold
    if isinstance(threshold, Mapping):
        for key, score in threshold.items():
            if not (score is None or _is_score(score)):
                raise invalid_option("threshold", {key: score}, "a finite score for each class")
        return list(threshold), list(threshold.values())
    if isinstance(threshold, str | os.PathLike) and os.path.exists(threshold):
        return _read_table(threshold, encoding)
    if not _is_score(threshold):
        raise invalid_option("threshold", threshold, "a finite score, such as 0.5, or a file with one per class")
    return threshold if isinstance(threshold, FoundScore) else float(cast(float, threshold))


def _is_score(value: object) -> bool:
    return isinstance(value, Real) and abs(cast(float, value)) <= sys.float_info.max


def _read_table(path: PathLike, encoding: str | None) -> _Listed:
    """Read the classes and their thresholds, with None for an empty cell."""
    from detmap.io.output import is_formula
    from detmap.io.table import open_table

    table = open_table(path, encoding, expected=[*_CLASS_COLUMNS, "threshold"])
    column = table.find(*_CLASS_COLUMNS) or _CLASS_COLUMNS[0]
    columns = table.read([column], ["threshold"], may_be_empty=["threshold"])
    # detmap's CSV files put an apostrophe before a name that a spreadsheet would run.
    names = [name[1:] if name[0] == "'" and is_formula(name[1:]) else name for name in columns.coded[column].tolist()]
    return names, np.ma.masked_invalid(columns.numbers["threshold"]).tolist()


def _per_class(keys: Sequence[Key], scores: Sequence[float | None], matches: Matches) -> ClassThresholds:
    """Join scores to the classes. Other classes may be listed too, since a misspelled one is noticed as missing."""
    classes, option = matches.classes, Option("threshold")
    texts = list(map(str, keys))
    by_name = np.where([isinstance(key, str) for key in keys], classes.find_names(texts), -1)
    labels = np.where(by_name >= 0, by_name, classes.find_ids(texts)).tolist()
    if repeated := [classes.title(label) for label, count in Counter(labels).items() if label >= 0 and count > 1]:
        raise InputError(Phrase(option, f" lists {some(repeated)} more than once."), "Give each class one score.")
    given = dict(zip(labels, scores, strict=True))
    detected = np.flatnonzero(np.bincount(matches.label)).tolist()
    if missing := [classes.title(label) for label in detected if label not in given]:
        unknown = some(key for key, label in zip(keys, labels, strict=True) if label < 0)
        hint = f" It lists {unknown}, which the result lacks." if unknown else ""
        raise InputError(Phrase(option, f" has no score for {some(missing)}.{hint}"), "List every detected class.")
    own = [None if (score := given.get(label)) is None else float(score) for label in range(len(classes))]
    thresholds = ClassThresholds(zip(class_keys(classes), own, strict=True))
    thresholds.by_label = np.array([np.inf if score is None else score for score in own])
    return thresholds
