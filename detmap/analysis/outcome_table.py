"""The table with the outcome of each detection and each missed object, and the columns that other tables share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from detmap._utils.arrays import Indices
from detmap.analysis.error_analysis import MEANINGS, NO_ERROR, Diagnosis, Error, diagnose
from detmap.analysis.pairing import NO_ROW, Pairing, rows_of
from detmap.analysis.thresholds import DetectionResult, detection_result
from detmap.data.boxes import Boxes
from detmap.data.catalog import Catalog
from detmap.data.dataset import Annotations
from detmap.detection.score_threshold import ThresholdLike

Columns = dict[str, NDArray[Any]]

BOX_COLUMNS = ("left", "top", "width", "height")
_OUTCOMES = np.array(["FP", "TP", "ignored", "below threshold", "FN"], object)
_FP, _TP, _IGNORED, _BELOW_THRESHOLD, _FN = range(len(_OUTCOMES))
_ERRORS = np.array([*MEANINGS, "", "low score"], object)
_LOW_SCORE = NO_ERROR + 1


def outcomes(result: DetectionResult, threshold: ThresholdLike | None = None, *, iou: float | None = None) -> Columns:
    """List every detection with its outcome, in the order read, and then every missed object.

    Args:
        result: What `evaluate` returned. A `FoldResult` stands for all folds pooled.
        threshold: The lowest score to keep. By default the result's own threshold, or else every detection is kept.
        iou: Which of the protocol's IoU thresholds to use. By default the first.

    Returns:
        Columns for `pandas.DataFrame`. docs/reference/analysis.md describes them.

    Example:
        >>> import detmap
        >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
        >>> outcomes(result, 0.5)["outcome"].tolist().count("TP")
        6
    """
    result = detection_result(result)
    if threshold is None and result.threshold is None:
        threshold = float(result.matches.score.min(initial=0))
    pairing = Pairing(result, threshold, iou)
    diagnosis, images, classes = diagnose(pairing), result.matches.images, titles_of(result.matches.classes)
    detected, missed = _detection_rows(pairing, diagnosis), _missed_rows(pairing, diagnosis)
    columns = {name: np.concatenate([detected[name], missed[name]]) for name in detected}
    words = {"image": titles_of(images), "class": classes, "near_class": classes}
    words |= {"outcome": _OUTCOMES, "error": _ERRORS}
    named = {name: values.take(columns[name]) for name, values in words.items()}
    return {"image_id": ids_of(images)[columns["image"]]} | columns | named


def _detection_rows(pairing: Pairing, diagnosis: Diagnosis) -> Columns:
    matches, count, is_false_positive = pairing.matches, len(pairing.detections), pairing.is_false_positive
    outcome = np.where(pairing.is_kept, np.where(is_false_positive, _FP, _IGNORED), _BELOW_THRESHOLD)
    outcome[pairing.true_positives.detection] = _TP
    matched = pairing.matched.where(pairing.is_kept[pairing.matched.detection])
    matched_object, matched_iou = np.full(count, NO_ROW, np.int32), np.full(count, np.nan)
    matched_object[matched.detection], matched_iou[matched.detection] = matched.object, matched.iou
    near_object = np.where(is_false_positive, diagnosis.near_object, NO_ROW)
    objects_as_read = np.append(_rows_as_read(pairing.ground_truth), np.int32(NO_ROW))
    return {
        "image": matches.image,
        "class": matches.label,
        "score": matches.score,
        "outcome": outcome,
        "error": np.where(is_false_positive, diagnosis.error, NO_ERROR),
        "detection": _rows_as_read(pairing.detections),
        "object": objects_as_read[matched_object],
        "overlap": matched_iou,
        "near_object": objects_as_read[near_object],
        "near_class": np.append(matches.object_label, NO_ROW)[near_object],
        "near_overlap": np.where(near_object == NO_ROW, np.nan, diagnosis.near_iou),
        **box_columns(pairing.detections.boxes),
    }


def _missed_rows(pairing: Pairing, diagnosis: Diagnosis) -> Columns:
    rows = rows_of(pairing.is_missed)
    fixes = diagnosis.best_fixes(pairing, pairing.is_kept)[rows]
    error = np.where(pairing.found_at[rows] > -np.inf, _LOW_SCORE, Error.MISSED)
    error[fixes != NO_ROW] = diagnosis.error[fixes[fixes != NO_ROW]]
    return {
        "image": pairing.matches.object_image[rows],
        "class": pairing.matches.object_label[rows],
        "outcome": np.full(len(rows), _FN),
        "error": error,
        "object": _rows_as_read(pairing.ground_truth)[rows],
        **dict.fromkeys(["detection", "near_object", "near_class"], np.full(len(rows), NO_ROW, np.int32)),
        **dict.fromkeys(["score", "overlap", "near_overlap"], np.full(len(rows), np.nan)),
        **box_columns(pairing.ground_truth.boxes[rows]),
    }


def _rows_as_read(annotations: Annotations) -> Indices:
    """Return the index of each row in the input as it was read."""
    return np.arange(len(annotations), dtype=np.int32) if annotations.source_row is None else annotations.source_row


def box_columns(boxes: Boxes) -> Columns:
    return dict(zip(BOX_COLUMNS, boxes.as_xywh().T, strict=True))


def titles_of(catalog: Catalog) -> NDArray[Any]:
    """Return the names as an array, with an empty one at the end for NO_ROW to point to."""
    return np.array([*map(catalog.title, range(len(catalog))), ""], object)


def ids_of(catalog: Catalog) -> NDArray[Any]:
    """Return the ids as an array, of integers if they all fit."""
    ids = catalog.ids
    are_numbers = all(isinstance(key, int) and abs(key) < 1 << 63 for key in ids)
    return np.array(ids, np.int64 if are_numbers else object)
