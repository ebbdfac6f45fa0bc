"""What an evaluation returns."""

import copy
from collections.abc import Sequence
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypedDict

import numpy as np

from detmap._utils import display
from detmap._utils.arrays import Counts, Floats
from detmap._utils.files_read import FilesRead, current_log
from detmap._utils.scalars import Loggable
from detmap.checks.warnings import input_warnings, match_warnings
from detmap.data.catalog import Key
from detmap.data.dataset import Detections, GroundTruth
from detmap.detection.accumulate import rank_matches
from detmap.detection.matches import Matches
from detmap.detection.notices import max_detections_notices, undefined_notices
from detmap.detection.roles import iou_threshold_by_class
from detmap.detection.summary import summarize
from detmap.errors import InputError, Notice, Option, Phrase, invalid_option, quote, some
from detmap.evaluation.text import class_table, heading, summary_table

if TYPE_CHECKING:
    from detmap.detection.score_threshold import OperatingPoints, Threshold, ThresholdLike
    from detmap.folds.slices import Slices


class PrecisionRecall(NamedTuple):
    """A curve with one point per true or false positive, best score first. Precision is not interpolated."""

    score: Floats
    precision: Floats
    recall: Floats
    true_positives: Counts
    false_positives: Counts


class ClassMetrics(TypedDict):
    """One row of `Result.per_class`.

    Attributes:
        name: The class's name, or its id as text.
        id: Its id in the ground truth.
        objects: The number of its objects, without the ignored ones, such as crowds.
        detections: The number of its detections.
        AP: Its average precision, or None if it has no objects.
        AP50: Its AP at IoU 0.5. It is None also if 0.5 is not among the IoU thresholds.
    """

    name: str
    id: Key
    objects: int
    detections: int
    AP: float | None
    AP50: float | None


class Result(Loggable):
    """The metrics of one evaluation. `detmap.evaluate` returns it, and printing it gives the command's table.

    Attributes:
        metrics: A dict from each metric's name to its value from 0 to 1, or to None if it is undefined. Under the
            COCO protocol, `AP` is the mAP over IoU 0.5 to 0.95, and `AP50` is mAP50.
        reasons: Why each undefined metric is undefined.
        per_class: One `ClassMetrics` dict per class.
        notices: Sentences that say what was left out, and what looks like a mistake.
        protocol: Every setting that was in force.
        threshold: The score from which the detector is to be used, or a dict with one per class, or None. It changes
            no AP. The analysis and the report use it, and without it, that of the best F1.
        slices: The metrics of each value of the fields that `evaluate` was given as `by`, or None.
        ground_truth: The objects as they were scored, or None if they were not kept.
        detections: Likewise, the detections.

    Example:
        >>> import detmap
        >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
        >>> round(result.metrics["AP"], 3), [row["name"] for row in result.per_class]
        (0.573, ['cat', 'cup', 'dog'])
    """

    def __init__(
        self,
        matches: Matches,
        ground_truth: GroundTruth | None = None,
        detections: Detections | None = None,
        notices: Sequence[Notice] = (),
    ) -> None:
        self.matches, self.protocol = matches, matches.protocol
        self.ground_truth, self.detections = ground_truth, detections
        self.ranking = rank_matches(matches)
        self.metrics, self.reasons = summarize(self.ranking)
        self.input_notices = list(notices)
        self.threshold: Threshold | None = None
        self.analysis_iou: float | None = None  # of the precision and recall that the result prints
        self.slices: Slices | None = None
        self._log = current_log()

    @cached_property
    def per_class(self) -> list[ClassMetrics]:
        """One dict per class, in order of id."""
        classes, thresholds = self.matches.classes, self.protocol.iou_thresholds
        curves = self.ranking.curves(0, self.protocol.max_dets)

        def means(precision: Floats) -> dict[int, float]:
            by_class = np.ascontiguousarray(precision.reshape(np.prod(precision.shape[:-1]), -1).T)
            return dict(zip(curves.classes.tolist(), by_class.mean(axis=1).tolist(), strict=True))

        ap = means(curves.precision)
        ap50 = means(curves.precision[thresholds.index(0.5)]) if 0.5 in thresholds else {}
        if self.protocol.class_iou_thresholds:
            own = iou_threshold_by_class(classes, self.protocol)
            ap50 = {label: value for label, value in ap.items() if own[label] == 0.5}
        objects = self.matches.objects_per_class().tolist()
        detections = np.bincount(self.matches.label, minlength=len(classes)).tolist()
        return [
            {
                "name": classes.title(label),
                "id": classes.ids[label],
                "objects": objects[label],
                "detections": detections[label],
                "AP": ap.get(label),
                "AP50": ap50.get(label),
            }
            for label in range(len(classes))
        ]

    @cached_property
    def notices(self) -> list[str]:
        """Sentences that say what was left out, what looks like a mistake, and why a metric is undefined."""
        notices: list[Notice | str] = [*self.input_notices]
        if not len(self.matches.score):
            were_left_out = self.detections is not None and self.detections.source_row is not None
            notices.append(
                "No detection is of these images and classes."
                if were_left_out
                else "There are no detections, so every object is missed."
            )
        if self.ground_truth is not None and self.detections is not None:
            notices += input_warnings(self.matches, self.ground_truth, self.detections)
        score = self.matches.score
        if isinstance(self.threshold, float) and len(score) and self.threshold > score.max():
            notices.append(f"The threshold keeps no detection: the highest score is {score.max():g}.")
        notices += [*match_warnings(self.matches), *max_detections_notices(self.ranking)]
        return list(dict.fromkeys(map(str, [*notices, *undefined_notices(self.matches, self.reasons)])))

    @property
    def files_read(self) -> list[FilesRead]:
        """Logs of the files that the result came from. The writers in `detmap.report` never replace those."""
        inputs = [rows for rows in (self.ground_truth, self.detections) if rows is not None]
        return [self._log, *(rows.all_files_read() for rows in inputs)]

    def curve(self, name: Key, iou: float | None = None) -> PrecisionRecall:
        """Compute the precision-recall curve of one class.

        Args:
            name: The name or id of the class.
            iou: One of the protocol's IoU thresholds. The default is the first.

        Returns:
            The arrays `score`, `precision`, `recall`, `true_positives` and `false_positives`.

        Example:
            >>> import detmap
            >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
            >>> result.curve("cup", iou=0.5).recall.tolist()
            [0.5, 1.0, 1.0]
        """
        label, threshold = self.class_index(name), self.threshold_index(iou)
        objects = self.matches.objects_per_class()[label]
        if not objects:
            raise InputError(f"class {quote(name)} has no objects that count, so its recall is undefined.")
        rows = self.ranking.rows_of(label)
        rows = rows[~self.matches.is_ignored(threshold, rows=rows)]
        true_positives = np.cumsum(self.matches.is_true_positive(threshold, rows=rows), dtype=np.int64)
        so_far = np.arange(1, len(rows) + 1)
        score = self.matches.score[rows]
        return PrecisionRecall(
            score, true_positives / so_far, true_positives / objects, true_positives, so_far - true_positives
        )

    def with_threshold(self, threshold: "ThresholdLike | None", encoding: str | None = None) -> Self:
        """Return a copy with another score `threshold`, which the analysis and the report then use.

        Args:
            threshold: A score, a dict from class to score, a table with the columns class and threshold, or what
                `best_f1`, `threshold_for_precision` or `threshold_for_recall` returned. None removes the threshold.
            encoding: The encoding of a table that is not UTF-8.

        Returns:
            A result with the same metrics.

        Example:
            >>> import detmap
            >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
            >>> strict = result.with_threshold(detmap.analysis.threshold_for_precision(result, 0.9))
            >>> strict.at_threshold().overall.fp
            0
        """
        if threshold is self.threshold:
            return self
        from detmap.detection.score_threshold import checked_threshold  # plain scoring has no use for that module

        changed = copy.copy(self)
        vars(changed).pop("notices", None)  # one of them is on the threshold
        changed.threshold = None if threshold is None else checked_threshold(threshold, self.matches, encoding)
        return changed

    def at_threshold(self, threshold: "ThresholdLike | None" = None, iou: float | None = None) -> "OperatingPoints":
        """Compute precision, recall, F1 and the counts for the detections that score `threshold` or more.

        Args:
            threshold: The lowest score to keep, or a dict with one per class. The default is the result's own.
            iou: One of the protocol's IoU thresholds. The default is the first.

        Returns:
            The metrics of all classes together, in `overall`, and of each, in `per_class`.

        Example:
            >>> import detmap
            >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
            >>> round(result.at_threshold(0.5).overall.recall, 3)
            0.857
        """
        from detmap.detection.score_threshold import Sweeps, checked_threshold

        if (threshold := self.threshold if threshold is None else threshold) is None:
            remedy = Phrase("Pass ", Option("threshold"), " here or to evaluate.")
            raise InputError("there is no score threshold.", remedy, "best_f1 can choose one.")
        return Sweeps(self.ranking, self.threshold_index(iou)).at(checked_threshold(threshold, self.matches))

    def class_index(self, name: Key) -> int:
        """Return the index in `per_class` of the class with this name, or else this id."""
        classes = self.matches.classes
        by_name = classes.find_names([name])[0] if isinstance(name, str) else -1
        if (index := by_name if by_name >= 0 else classes.find_ids([name])[0]) < 0:
            known = some(map(classes.title, range(len(classes))), 20)
            raise InputError(f"{quote(name)} is not the name or id of exactly one class. The classes: {known}.")
        return int(index)

    def threshold_index(self, iou: float | None) -> int:
        """Return the index of an IoU threshold, or 0 for None. 0.9 finds COCO's 0.8999999999999999."""
        thresholds = self.protocol.iou_thresholds
        if not isinstance(iou, Real | None):
            raise invalid_option("iou", iou, "one number, such as 0.5")
        close = [index for index, threshold in enumerate(thresholds) if iou is None or abs(threshold - iou) < 1e-9]
        if not close:
            raise InputError(f"IoU {iou} was not evaluated. The thresholds: {', '.join(f'{t:g}' for t in thresholds)}.")
        return close[0]

    def to_dict(self) -> dict[str, Any]:
        """Return the result as plain data, the same as the command's JSON output.

        Returns:
            `protocol`, `metrics`, `per_class` and `notices`, and `at_threshold` and `slices` if the result has them.

        Example:
            >>> import detmap
            >>> list(detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json").to_dict())
            ['protocol', 'metrics', 'per_class', 'notices']
        """
        return {
            "protocol": self.protocol.to_dict(),
            "metrics": dict(self.metrics),
            "per_class": [dict(row) for row in self.per_class],
            "notices": list(self.notices),
            **({} if self.threshold is None else {"at_threshold": self.at_threshold(iou=self.analysis_iou).to_dict()}),
            **({} if self.slices is None else {"slices": self.slices.to_dict()}),
        }

    def _class_table(self) -> tuple[list[list[object]], list[str]]:
        """Lay out the classes. With a threshold, their precision and recall have a table of their own."""
        iou_index = self.threshold_index(self.analysis_iou) if self.threshold is None else None
        return class_table(self.ranking, self.per_class, iou_index)

    def __str__(self) -> str:
        classes, legend = self._class_table()
        sections = [
            heading(self.matches),
            summary_table(self.protocol, self.metrics),
            "\n".join(filter(None, [display.table(classes), *legend])),
            display.notes(self.notices) or None,
            None if self.threshold is None else self.at_threshold(iou=self.analysis_iou),
            self.slices,
        ]
        return "\n\n".join(str(section) for section in sections if section is not None)

    def _repr_html_(self) -> str:
        classes, legend = self._class_table()
        tables = [display.records([self.metrics]), classes]
        if self.threshold is not None:
            points = self.at_threshold(iou=self.analysis_iou)
            tables.append(points.rows())
            legend = [points.footnote]
        if self.slices:
            tables.append(display.records(self.slices.records()))
        return display.html(heading(self.matches), tables, [*filter(None, legend), *self.notices])

    def __repr__(self) -> str:
        name, value = next(iter(self.metrics.items()))
        return f"<Result under {self.protocol.name}: {name} {value}>"
