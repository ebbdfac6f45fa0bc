"""Score detections that have no scores, such as those of a vision-language model or of a second annotator.

Pairs are matched in order of falling IoU. That order is then handed to the usual matching in place of scores, so that
the protocol's rules on crowds, difficult objects and the like hold as they always do.
"""

import os
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from detmap._utils import display
from detmap._utils.arrays import Flags, Indices
from detmap._utils.scalars import Loggable
from detmap.data.dataset import Detections, GroundTruth, Rows
from detmap.data.options import GroundTruthOptions, Options, select_options
from detmap.data.protocol import BOXES, Protocol, SummaryRow
from detmap.data.validation import WITHOUT_SCORES, without_scores
from detmap.detection.confusion import BACKGROUND, Confusion
from detmap.detection.matches import Matches
from detmap.detection.matching import as_compared, match
from detmap.detection.operating import FOOTNOTE, describe_iou, marked
from detmap.detection.overlaps import as_detections, overlapping_pairs
from detmap.detection.roles import iou_threshold_by_class
from detmap.errors import InputError, Option, Phrase, invalid_option
from detmap.evaluation import pipeline
from detmap.evaluation.text import heading
from detmap.formats.read import DetectionsLike, GroundTruthLike, load_detections
from detmap.geometry.choose import geometry_of, with_shapes_read
from detmap.geometry.pairs import Pairs
from detmap.ranking.order_kernel import group_rows, sort_groups_by_score
from detmap.ranking.sweep import OperatingPoint

_NEED_SCORES = ("threshold", "max_dets", "score_column")
_OPTIONS_OF_DETECTIONS = {"gt_format": "dt_format", "gt_box_format": "box_format", "gt_normalized": "normalized"}


@dataclass(frozen=True, eq=False, repr=False)
class UnscoredResult(Loggable):
    """What `evaluate` returns with `no_scores=True`. A ratio that is 0/0 is None.

    Attributes:
        iou: The IoU threshold of the matching.
        metrics: `precision`, `recall`, `f1`, and the `mean_iou` of the true positives, over all classes pooled.
        counts: `tp`, `fp` and `fn`, over all classes.
        per_class: For each class, `name`, `id`, and the keys of `metrics` and `counts`.
        confusion: The confusion matrix, with the background as its last row and column.
        notices: What the user should know about the input.
    """

    title: str
    iou: float
    metrics: dict[str, float | None]
    counts: dict[str, int]
    per_class: list[dict[str, Any]]
    confusion: Confusion
    notices: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return everything as plain values, which is what the command prints as JSON."""
        parts = {name: getattr(self, name) for name in ("iou", "metrics", "counts", "per_class", "notices")}
        return {**parts, "confusion_matrix": self.confusion.to_dict()}

    def __repr__(self) -> str:
        return f"<UnscoredResult with F1 {display.cell(self.metrics['f1'])}>"

    def __str__(self) -> str:
        entries: list[dict[str, Any]] = [{"name": "(all)", **self.metrics, **self.counts}, *self.per_class]
        are_few = [OperatingPoint.of(0, each["tp"], each["fp"], each["fn"]).rests_on_few for each in entries]
        rows = display.records(
            [each | {"precision": marked(each["precision"], few)} for each, few in zip(entries, are_few, strict=True)]
        )
        rows[0] = ["class", "precision", "recall", "F1", "mean IoU", "TP", "FP", "FN"]
        table = "\n".join([display.table(rows), *([FOOTNOTE] if any(are_few) else [])])
        return "\n\n".join(filter(None, [self.title, table, str(self.confusion), display.notes(self.notices)]))


def evaluate_unscored(
    ground_truth: GroundTruthLike, detections: DetectionsLike, options: Options, **unusable: object
) -> UnscoredResult:
    """Compute what `evaluate` returns with `no_scores=True`. Its other keywords are refused unless they are None."""
    given = [name for name, value in unusable.items() if value is not None]
    refuse_with_no_scores([*given, *(name for name in _NEED_SCORES if name in options)])
    if (iou := np.asarray(options.get("iou"))).size > 1:
        raise invalid_option("iou", iou.tolist(), "one threshold, since there are no scores")
    for_readers = cast(Options, {**options, "no_scores": True})  # only the readers know this key
    for_readers["iou_type"] = pipeline.named_iou_type(for_readers)
    if isinstance(detections, GroundTruth):
        detections = _labels_as_detections(detections, for_readers)
    elif isinstance(detections, str | os.PathLike):
        detections = _read_file(detections, ground_truth, for_readers)
    inputs, protocol = pipeline.read_inputs(ground_truth, detections, for_readers)
    inputs = replace(inputs, detections=without_scores(inputs.detections))
    protocol = replace(
        protocol.narrowed(protocol.iou_thresholds[:1]),
        matching="free" if protocol.matching == "best" else protocol.matching,
        equal_overlap="first",
        max_detections=None,
        max_per_class=None,
        summary=(SummaryRow("mean recall", "recall"),),  # a metric that needs no scores, to check for misreading
    )
    objects, predicted, notices = pipeline.align_inputs(inputs, protocol)
    objects, predicted = as_compared(objects, predicted, protocol)
    matches, confusion = _match(_sorted(objects, protocol), _sorted(predicted, protocol), protocol)
    result = pipeline.make_result(pipeline.Matched(matches, objects, predicted, notices), options)
    return _result(matches, confusion, [*notices, *pipeline.check_for_misreading(inputs, result)])


def refuse_with_no_scores(names: list[str]) -> None:
    """Refuse the first of these options, if there is any."""
    if names:
        problem = Phrase(Option(names[0]), " does not apply with ", Option(no_scores=True), ".")
        raise InputError(problem, "Leave it out.")


def _read_file(path: str | os.PathLike[str], ground_truth: GroundTruthLike, options: Options) -> Detections:
    """Read detections without scores, or else with them, or else labels in any format of a ground truth."""
    try:
        return load_detections(path, options, ground_truth, is_strict=True)
    except InputError as error:
        as_unscored = error
    try:
        return load_detections(path, select_options(options, Options), ground_truth, is_strict=True)
    except InputError as error:
        if WITHOUT_SCORES not in error.remedies:  # a fault; the labels that the file may also hold are no way out
            raise as_unscored from None
    try:
        return _labels_as_detections(pipeline.read_ground_truth(path, _as_ground_truth_options(options)), options)
    except InputError as error:
        raise (error if WITHOUT_SCORES in as_unscored.remedies else as_unscored) from None


def _labels_as_detections(labels: GroundTruth, options: Options) -> Detections:
    return as_detections(with_shapes_read(labels, options.get("iou_type") or BOXES))


def _as_ground_truth_options(options: Options) -> Options:
    """Give what the options say of the detections under the names that a reader of labels knows."""
    given = {name: options.get(name) for name in ("iou_type", "split", "names", "encoding", "image_sizes")}
    given |= {name: options.get(of_detections) for name, of_detections in _OPTIONS_OF_DETECTIONS.items()}
    return select_options(given, GroundTruthOptions)


def _sorted(rows: Rows, protocol: Protocol) -> Rows:
    """Sort the rows by their values, so that their order in the file cannot decide between equal IoUs."""
    columns = [*geometry_of(protocol).coordinates(cast(GroundTruth, rows)).T]
    if isinstance(rows, GroundTruth):
        columns = [rows.areas(), rows.is_crowd, rows.is_difficult, *columns]
    order, starts = group_rows(rows.image, len(rows.images))
    for column in (*columns, rows.label):  # this is `np.lexsort` within each image, which is far quicker
        sort_groups_by_score(order, starts, np.negative(column, dtype=np.float64))
    return rows.take(order)


def _match(ground_truth: GroundTruth, detections: Detections, protocol: Protocol) -> tuple[Matches, Confusion]:
    """Match within each class by best IoU. For the matrix, then match what is left over across classes."""
    objects = match(ground_truth, detections.take(np.empty(0, np.int32)), protocol)
    object_label, counts = objects.object_label, objects.object_counts[:, 0]
    label = np.zeros_like(detections.label) if protocol.class_agnostic else detections.label
    lowest = protocol.passing_ious(iou_threshold_by_class(objects.classes, protocol).tolist())
    pairs = overlapping_pairs(ground_truth, detections, protocol, float(lowest.min(initial=1)))
    may_match = counts[pairs.object] & (pairs.iou >= lowest[object_label[pairs.object]])
    is_same_class = label[pairs.detection] == object_label[pairs.object]

    best = _best_first(pairs, may_match & is_same_class)
    order = np.zeros(len(detections))
    order[pairs.detection[best]] = np.arange(len(best), 0, -1)
    matches = match(ground_truth, replace(detections, score=order), protocol, keep_partners=True)
    assert matches.partners is not None
    is_true_positive = matches.is_true_positive(0)
    is_false_positive = ~is_true_positive & ~matches.is_ignored(0)

    background = len(matches.classes)
    predicted = np.full(len(ground_truth), background, np.int32)
    predicted[matches.partners.object.take(matches.outcome[is_true_positive])] = label[is_true_positive]
    is_left_over = is_false_positive[pairs.detection] & (predicted[pairs.object] == background)
    mixed = _best_first(pairs, may_match & is_left_over & ~is_same_class)
    predicted[pairs.object[mixed]] = label[pairs.detection[mixed]]
    is_false_positive[pairs.detection[mixed]] = False
    confusion = Confusion.of(
        [*map(matches.classes.title, range(background)), BACKGROUND],
        np.append(object_label[counts], np.full(np.count_nonzero(is_false_positive), background)),
        np.append(predicted[counts], label[is_false_positive]),
    )
    return matches, replace(confusion, iou=protocol.iou_thresholds[0])


def _best_first(pairs: Pairs, among: Flags) -> Indices:
    """Take the marked pairs in order of falling IoU, each row only once, and return their indices in that order."""
    order = np.flatnonzero(among)
    order = order[np.lexsort((pairs.object[order], pairs.detection[order], -pairs.iou[order]))]
    taken, detections, objects = [], set(), set()
    columns = order.tolist(), pairs.detection[order].tolist(), pairs.object[order].tolist()
    for index, detection, object_row in zip(*columns, strict=True):
        if detection not in detections and object_row not in objects:
            taken.append(index)
            detections.add(detection)
            objects.add(object_row)
    return np.array(taken, np.int32)


def _result(matches: Matches, confusion: Confusion, notices: list[str]) -> UnscoredResult:
    assert matches.partners is not None
    classes, iou, is_true_positive = matches.classes, matches.protocol.iou_thresholds[0], matches.is_true_positive(0)
    label, ious = matches.label[is_true_positive], matches.partners.iou.take(matches.outcome[is_true_positive])
    columns = [
        np.bincount(label, minlength=len(classes)).tolist(),
        np.bincount(matches.label[~matches.is_ignored(0)], minlength=len(classes)).tolist(),
        matches.objects_per_class().tolist(),
        np.bincount(label, ious, len(classes)).tolist(),
    ]
    per_class = [
        {"name": classes.title(at), "id": classes.ids[at], **metrics, **counts}
        for at, (metrics, counts) in enumerate(map(_metrics_and_counts, *columns))
    ]
    title = f"{heading(matches)}\nWithout scores, matched by the best pairs from {describe_iou(matches.protocol, iou)}"
    return UnscoredResult(title, iou, *_metrics_and_counts(*map(sum, columns)), per_class, confusion, notices)


def _metrics_and_counts(
    tp: int, detections: int, objects: int, iou_sum: float
) -> tuple[dict[str, float | None], dict[str, int]]:
    _, precision, recall, f1, _, fp, fn = OperatingPoint.of(0, tp, detections - tp, objects - tp)
    metrics = {"precision": precision, "recall": recall, "f1": f1, "mean_iou": iou_sum / tp if tp else None}
    return metrics, {"tp": tp, "fp": fp, "fn": fn}
