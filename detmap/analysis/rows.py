"""List the outcome of each detection and each missed object, and the ones to look at first."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detmap._utils.arrays import Counts, Floats, Indices
from detmap.analysis.error_analysis import MEANINGS, NO_ERROR, Diagnosis, Error, diagnose, explain_misses
from detmap.analysis.pairing import NO_ROW, Links, Pairing
from detmap.analysis.thresholds import DetectionResult, detection_result, given_threshold, sweeps, working_threshold
from detmap.data.catalog import Catalog
from detmap.data.dataset import Annotations
from detmap.detection.matches import Matches
from detmap.detection.score_threshold import Threshold, is_kept
from detmap.detection.sweeps import Sweeps
from detmap.errors import InputError, quote
from detmap.evaluation.given_threshold import ThresholdLike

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
    pairing, given = Pairing(result, iou), given_threshold(result, threshold)
    diagnosis = diagnose(pairing)
    detected = _detection_rows(pairing, diagnosis, given)
    missed = _missed_rows(pairing, diagnosis, given)
    columns = {name: np.concatenate([detected[name], missed[name]]) for name in detected}
    images, classes = pairing.matches.images, pairing.matches.classes
    return {
        "image_id": ids_of(images)[columns["image"]],
        **columns,
        "image": titles_of(images)[columns["image"]],
        "class": titles_of(classes)[columns["class"]],
        "outcome": _OUTCOMES[columns["outcome"]],
        "error": _ERRORS[columns["error"]],
        "near_class": titles_of(classes)[columns["near_class"]],
    }


def worst_images(
    result: DetectionResult, threshold: ThresholdLike | None = None, *, most: int = 10, iou: float | None = None
) -> list[dict[str, Any]]:
    """List the images with the most false positives plus false negatives.

    Args:
        result: What `evaluate` returned. A `FoldResult` stands for all folds pooled.
        threshold: The lowest score to keep. By default the result's own threshold, or else that of the best F1.
        most: The largest number of entries to return.
        iou: Which of the protocol's IoU thresholds to use. By default the first.

    Returns:
        One dict per image, the worst first, with `image`, `image_id`, `tp`, `fp` and `fn`.

    Example:
        >>> import detmap
        >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
        >>> list(worst_images(result)[0])
        ['image', 'image_id', 'tp', 'fp', 'fn']
    """
    check_most(most)
    result = detection_result(result)
    swept = sweeps(result, iou)
    images, counts = worst_indices(result.matches, swept, working_threshold(result, threshold, swept))
    catalog = result.matches.images
    return [
        {"image": catalog.title(image), "image_id": catalog.ids[image], "tp": tp, "fp": fp, "fn": fn}
        for image, (tp, fp, fn) in zip(images[:most].tolist(), counts[:most].tolist(), strict=True)
    ]


def worst_indices(matches: Matches, swept: Sweeps, threshold: Threshold | None) -> tuple[Counts, Counts]:
    """Return the indices of the images that have errors, the worst first, and their TP, FP and FN as (n, 3)."""
    tp, fp, fn = counts_per_image(matches, swept, threshold)
    worst = np.argsort(-(fp + fn), kind="stable")[: np.count_nonzero(fp + fn)]
    return worst, np.column_stack([tp, fp, fn])[worst]


def counts_per_image(matches: Matches, swept: Sweeps, threshold: Threshold | None) -> tuple[Counts, Counts, Counts]:
    """Count each image's true positives, false positives and false negatives from a score up."""
    kept, size = is_kept(matches, threshold), len(matches.images)
    tp, fp = (
        np.bincount(matches.image[kept & flags], minlength=size)
        for flags in (swept.is_true_positive, swept.is_false_positive)
    )
    fn = np.bincount(matches.object_image[matches.object_counts[:, 0]], minlength=size) - tp
    return tp, fp, fn


def _detection_rows(pairing: Pairing, diagnosis: Diagnosis, threshold: Threshold | None) -> Columns:
    matches, ground_truth, count = pairing.matches, pairing.ground_truth, len(pairing.detections)
    kept = is_kept(matches, threshold)
    outcome = np.select(
        [~kept, pairing.is_false_positive, pairing.is_true_positive], [_BELOW_THRESHOLD, _FP, _TP], _IGNORED
    )
    taken = pairing.taken.where(kept[pairing.taken.detection])
    near = diagnosis.near.where(outcome[diagnosis.near.detection] == _FP)
    return {
        "image": matches.image,
        "class": matches.label,
        "score": matches.score,
        "outcome": outcome,
        "error": np.where(outcome == _FP, diagnosis.kind, NO_ERROR),
        "detection": _as_read(pairing.detections, np.arange(count, dtype=np.int32)),
        "object": _spread(taken, _as_read(ground_truth, taken.object), count, NO_ROW),
        "overlap": _spread(taken, taken.iou, count, np.nan),
        "near_object": _spread(near, _as_read(ground_truth, near.object), count, NO_ROW),
        "near_class": _spread(near, matches.object_label[near.object], count, NO_ROW),
        "near_overlap": _spread(near, near.iou, count, np.nan),
        **dict(zip(BOX_COLUMNS, pairing.detections.boxes.as_xywh().T, strict=True)),
    }


def _missed_rows(pairing: Pairing, diagnosis: Diagnosis, threshold: Threshold | None) -> Columns:
    matches = pairing.matches
    rows = np.flatnonzero(pairing.missed_by(pairing.true_positives_from(threshold))).astype(np.int32)
    error = np.full(len(pairing.ground_truth), Error.MISSED, np.uint8)
    error[pairing.true_positives.object] = _LOW_SCORE
    fixes, _ = explain_misses(pairing, diagnosis.kind, diagnosis.near, threshold)
    error[fixes.object] = diagnosis.kind[fixes.detection]
    no_row, no_number = np.full(len(rows), NO_ROW, np.int32), np.full(len(rows), np.nan)
    return {
        "image": matches.object_image[rows],
        "class": matches.object_label[rows],
        "outcome": np.full(len(rows), _FN),
        "error": error[rows],
        "object": _as_read(pairing.ground_truth, rows),
        **dict.fromkeys(["detection", "near_object", "near_class"], no_row),
        **dict.fromkeys(["score", "overlap", "near_overlap"], no_number),
        **dict(zip(BOX_COLUMNS, pairing.ground_truth.boxes[rows].as_xywh().T, strict=True)),
    }


def _spread(links: Links, values: Indices | Floats, detections: int, blank: float) -> NDArray[Any]:
    """Build a column with one value per detection: `values` for the linked ones, and `blank` for the others."""
    column = np.full(detections, blank, values.dtype)
    column[links.detection] = values
    return column


def _as_read(annotations: Annotations, rows: Indices) -> Indices:
    """Convert row indices to those of the input as it was read."""
    return rows if annotations.source_row is None else annotations.source_row[rows]


def titles_of(catalog: Catalog) -> NDArray[Any]:
    """Return the names as an array, with an empty one at the end for NO_ROW to point to."""
    return np.array([*map(catalog.title, range(len(catalog))), ""], object)


def ids_of(catalog: Catalog) -> NDArray[Any]:
    ids = catalog.ids
    are_numbers = all(isinstance(key, int) and abs(key) < 1 << 63 for key in ids)
    return np.array(ids, np.int64 if are_numbers else object)


def check_most(most: int) -> None:
    if not (isinstance(most, Integral) and most >= 1):
        raise InputError(f"the number to list is {quote(most)}, but must be a whole number from 1 up.")
