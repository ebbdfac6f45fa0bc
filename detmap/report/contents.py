"""What the plots and the page show, in one form for detectors and classifiers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from detmap._utils import display
from detmap._utils.arrays import Floats
from detmap.analysis import thresholds
from detmap.analysis.calibrate import Calibration, calibration
from detmap.analysis.confusion import confusion_of
from detmap.analysis.error_analysis import Diagnosis, ErrorTypes, diagnose, error_costs
from detmap.analysis.pairing import Pairing
from detmap.classification import ClassificationResult
from detmap.classification import text as classification_text
from detmap.classification.measures import COUNTS
from detmap.classification.result import RocCurve
from detmap.classification.samples import Samples
from detmap.detection.confusion import Confusion
from detmap.detection.operating import describe_iou
from detmap.detection.score_threshold import ClassThresholds, shown_score
from detmap.errors import InputError, Notice, Phrase
from detmap.evaluation.result import Result
from detmap.evaluation.text import heading
from detmap.ranking.sweep import Sweep

MOST_CONFUSED_LABELS = 200
_HEADLINES = {"binary": "roc_auc", "multi-class": "accuracy", "multi-label": "mAP"}

Row = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Contents:
    """A part that a result cannot give is None or empty, and is then not shown."""

    heading: str
    metrics: Mapping[str, float | None]
    notices: Sequence[str]  # on the parts that are left out
    per_class: Sequence[Row]  # `name`, then the metrics to list
    labels: Sequence[str]  # the names of the classes, with the negative one of a binary classifier
    ranked_by: str  # the metric of `per_class` that orders the classes
    ranked_at: str = ""  # that metric's conditions, such as `IoU 0.5 to 0.95`

    overall: Sweep | None = None
    sweeps: Sequence[Sweep] = ()  # one per class
    threshold: float | None = None  # where the slider starts
    class_thresholds: Floats | None = None  # if each class was given its own
    is_binary: bool = False  # whether it is a binary classifier whose decisions follow from a score threshold
    conditions: str = ""  # what makes a true positive, such as `at IoU 0.5`
    pr_area: str | None = None  # the metric of `per_class` that is the area under the precision-recall curve
    roc_area: str | None = None  # and under the ROC curve
    fold_rocs: Sequence[RocCurve] = ()  # of a binary classifier
    images: int | None = None  # the number of images, for a detector only

    confusion: Confusion | None = None
    label_confusion: Confusion | None = None  # of a multi-label classifier
    pairing: Pairing | None = None
    diagnosis: Diagnosis | None = None
    errors: ErrorTypes | None = None
    calibration: Calibration | None = None


def contents_of(result: object, iou: float | None) -> Contents:
    """Gather what to show of a detector's or a classifier's result. Folds are pooled."""
    if isinstance(whole := getattr(result, "whole", result), ClassificationResult):
        return _of_classification(whole)
    return _of_detection(thresholds.detection_result(result), iou)


def _of_detection(result: Result, iou: float | None) -> Contents:
    calibrated, notices = _try_calibration(result, iou)
    confusion = errors = pairing = diagnosis = None
    if result.ground_truth is None:
        problem = "Left out: errors and the confusion matrix need the boxes."
        notices.append(Notice(problem, "Give the Evaluator keep_boxes=True."))
    else:
        pairing = Pairing(result, iou=iou)
        diagnosis = diagnose(pairing)
        confusion, errors = confusion_of(pairing), error_costs(pairing, diagnosis)
    sweeps = pairing.sweeps if pairing else thresholds.sweeps(result, iou)
    threshold = thresholds.working_threshold(result, None, sweeps)
    ious = result.protocol.iou_thresholds
    rows: Sequence[Row] = result.per_class
    columns = ["name", "objects", "detections", "AP"]
    if 0.5 in ious and len(ious) > 1:
        columns.append("AP50")
    return Contents(
        heading=heading(result.matches),
        metrics=result.metrics,
        notices=notices,
        per_class=[{column: row[column] for column in columns} for row in rows],
        labels=[row["name"] for row in rows],
        ranked_by="AP",
        ranked_at=describe_iou(result.protocol, min(ious)) + (f" to {max(ious):g}" if len(ious) > 1 else ""),
        overall=sweeps.overall if sweeps.per_class else None,
        sweeps=sweeps.per_class,
        threshold=shown_score(sweeps.best_threshold if isinstance(threshold, ClassThresholds) else threshold),
        class_thresholds=threshold.by_label if isinstance(threshold, ClassThresholds) else None,
        conditions=f"at {describe_iou(result.protocol, sweeps.iou)}",
        pr_area="AP" if len(ious) == 1 else "AP50" if sweeps.iou == 0.5 else None,
        images=len(result.matches.images),
        confusion=confusion,
        pairing=pairing,
        diagnosis=diagnosis,
        errors=errors,
        calibration=calibrated,
    )


def _of_classification(result: ClassificationResult) -> Contents:
    samples, score = result.samples, result.samples.score
    sweeps, overall = [], None
    if score is not None:
        sweeps = [Sweep.ranked(ranking, score[:, column]) for column, ranking in enumerate(samples.rankings)]
        overall = sweeps[0] if len(sweeps) == 1 else Sweep.ranked(samples.ranking_of_cells, score.ravel())
    calibrated, notices = (None, []) if score is None else _try_calibration(result, None)
    columns = _class_columns(samples)
    follows_threshold = score is not None and (samples.threshold is not None or samples.predicted is None)
    return Contents(
        heading=classification_text.heading(result.to_dict()),
        metrics=_headline_metrics(result),
        notices=notices,
        per_class=[{title: row[key] for key, title in columns.items()} for row in result.per_class],
        labels=samples.classes,
        is_binary=samples.task == "binary" and follows_threshold,
        label_confusion=_label_confusion(samples, overall),
        ranked_by="F1" if score is None else "AP",
        overall=overall,
        sweeps=sweeps,
        threshold=result.threshold,
        conditions="each class against the rest" if len(sweeps) > 1 else "",
        pr_area="AP",
        roc_area="ROC AUC",
        confusion=_confusion(samples),
        calibration=calibrated,
    )


def _try_calibration(
    result: Result | ClassificationResult, iou: float | None
) -> tuple[Calibration | None, list[Notice]]:
    try:
        return calibration(result, iou=iou), []
    except InputError as error:
        return None, [Notice(Phrase("Left out: ", error.problem), *error.remedies, location=error.location)]


def _headline_metrics(result: ClassificationResult) -> dict[str, float | None]:
    """Put the task's main metric first. Leave out the counts, which the matrix shows, and all but macro averages."""
    names = [name for name in result.metrics if name not in COUNTS and not name.startswith(("micro_", "weighted_"))]
    names.sort(key=lambda name: name != _HEADLINES[result.task])
    return {name: result.metrics[name] for name in names if result.metrics[name] is not None}


def _class_columns(samples: Samples) -> dict[str, str]:
    """Map the keys of `per_class` to column titles. With scores, the slider adds precision, recall and F1."""
    columns = {"name": "name", "support": "support"}
    if samples.score is None:
        return columns | {"precision": "precision", "recall": "recall", "f1": "F1"}
    columns |= {"average_precision": "AP", "roc_auc": "ROC AUC"}
    return columns | ({"f1": "top-1 F1"} if samples.task == "multi-class" else {})


def _confusion(samples: Samples) -> Confusion | None:
    if samples.predicted is None or samples.task == "multi-label":
        return None
    at = "" if samples.threshold is None else f" at a score of {display.exact(samples.threshold)} or more"
    return Confusion.of(samples.classes, samples.y_true, samples.predicted, title=f"Confusion matrix{at}")


def _label_confusion(samples: Samples, overall: Sweep | None) -> Confusion | None:
    """Count the samples that miss one label and wrongly predict another, among the labels with the most errors."""
    if samples.task != "multi-label":
        return None
    predicted, threshold = samples.predicted, samples.threshold
    if predicted is None:
        if overall is None or samples.score is None or (best := overall.best_f1()) is None:
            return None
        threshold = overall.roundest(best.threshold)
        predicted = samples.score >= np.float64(threshold)
    missed, wrong = samples.y_true & ~predicted, predicted & ~samples.y_true
    worst = np.argsort(-(missed | wrong).sum(axis=0), kind="stable")[:MOST_CONFUSED_LABELS]
    rows = np.flatnonzero(missed.any(axis=1) & wrong.any(axis=1))[:, None]
    counts = missed[rows, worst].T.astype(np.float32) @ wrong[rows, worst].astype(np.float32)
    truth, other = np.nonzero(counts)
    each = np.arange(len(samples.classes))
    at = "" if threshold is None else f" at a score of {display.exact(threshold)} or more"
    return Confusion(
        samples.classes,
        np.append(each, worst[truth]),
        np.append(each, worst[other]),
        np.append((samples.y_true & predicted).sum(axis=0), counts[truth, other].astype(np.int64)),
        f"What each label is confused with{at}",
    )
