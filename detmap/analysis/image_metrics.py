"""The metrics of each image by itself, and the images with the most errors."""

from dataclasses import replace
from typing import Any

import numpy as np

from detmap._utils import parallel
from detmap._utils.arrays import Counts, Floats
from detmap._utils.ragged import joined_ranges
from detmap.analysis.outcome_table import Columns, ids_of, titles_of
from detmap.analysis.thresholds import DetectionResult, check_most, detection_result, sweeps, working_threshold
from detmap.data.catalog import Catalog
from detmap.data.protocol import SummaryRow
from detmap.detection.accumulate import Ranking
from detmap.detection.matches import Matches
from detmap.detection.score_threshold import ClassThresholds, Sweeps, Threshold, ThresholdLike, is_kept
from detmap.detection.summary import terms_of
from detmap.ranking.order_kernel import group_rows
from detmap.ranking.sweep import ratio

_CURVES_AT_ONCE = 1 << 12  # each may take 8 kB


def per_image(result: DetectionResult, threshold: ThresholdLike | None = None, *, iou: float | None = None) -> Columns:
    """Compute the metrics of each image.

    Args:
        result: What `evaluate` returned. A `FoldResult` stands for all folds pooled.
        threshold: The lowest score to count. By default the result's own threshold, or else that of the best F1.
        iou: Which of the protocol's IoU thresholds to count at. By default the first.

    Returns:
        Columns for `pandas.DataFrame`, with NaN where a metric is undefined: `image`, `image_id`, `objects`, `tp`,
        `fp`, `fn`, `precision`, `recall`, `f1`, `AP` and `threshold`. `AP` is the mAP of the image alone, from all its
        detections and at all IoU thresholds.

    Example:
        >>> import detmap
        >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
        >>> int(per_image(result, 0.5)["tp"].sum())
        6
    """
    result = detection_result(result)
    swept, images = sweeps(result, iou), result.matches.images
    threshold = working_threshold(result, threshold, swept)
    tp, fp, fn = _counts_per_image(result.matches, swept, threshold)
    return {
        "image": titles_of(images)[:-1],
        "image_id": ids_of(images),
        "objects": tp + fn,
        "tp": tp,
        "fp": fp,
        "fn": fn,
        "precision": ratio(tp, tp + fp),
        "recall": ratio(tp, tp + fn),
        "f1": ratio(2 * tp, 2 * tp + fp + fn),
        "AP": _ap_per_image(result.ranking),
        "threshold": np.full(len(images), np.nan if isinstance(threshold, ClassThresholds) else threshold),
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


def worst_indices(matches: Matches, swept: Sweeps, threshold: Threshold) -> tuple[Counts, Counts]:
    """Return the indices of the images that have errors, the worst first, and their TP, FP and FN as (n, 3)."""
    tp, fp, fn = _counts_per_image(matches, swept, threshold)
    worst = np.argsort(-(fp + fn), kind="stable")[: np.count_nonzero(fp + fn)]
    return worst, np.column_stack([tp, fp, fn])[worst]


def _counts_per_image(matches: Matches, swept: Sweeps, threshold: Threshold) -> tuple[Counts, Counts, Counts]:
    """Count each image's true positives, false positives and false negatives from a score up."""
    kept, size = is_kept(matches, threshold), len(matches.images)
    tp, fp = (
        np.bincount(matches.image.compress(kept & flags), minlength=size)
        for flags in (swept.is_true_positive, swept.is_false_positive)
    )
    fn = np.bincount(matches.object_image[matches.object_counts[:, 0]], minlength=size) - tp
    return tp, fp, fn


def _ap_per_image(ranking: Ranking) -> Floats:
    """Count each class of each image as a class of its own, and average those of an image."""
    protocol = replace(ranking.matches.protocol.for_few_objects(), class_weights="equal")
    matches = replace(ranking.matches, protocol=protocol)
    classes = len(matches.classes)
    objects = np.flatnonzero(matches.object_counts[:, 0])
    object_cell = matches.object_image[objects].astype(np.int64) * classes + matches.object_label[objects]
    cells, sizes = np.unique(object_cell, return_counts=True)
    positions, _ = group_rows(ranking.image, len(matches.images))  # within an image, still by class and score
    rows = ranking.rows.take(positions)
    cell_of_row = matches.image.take(rows).astype(np.int64) * classes + matches.label.take(rows)
    first, stop = cell_of_row.searchsorted(cells), cell_of_row.searchsorted(cells, "right")
    starts = np.append(0, np.cumsum(stop - first)).astype(np.int32)
    kept = positions.take(joined_ranges(first, stop - first))  # the detections in cells with objects
    rows, outcome = ranking.rows.take(kept), ranking.outcome.take(kept)

    def average_precision(first_cell: int) -> Floats:
        count = len(own := sizes[first_cell : first_cell + _CURVES_AT_ONCE])
        label = np.repeat(np.arange(count, dtype=np.int32), own)
        image, counts = (cells[first_cell + label] // classes).astype(np.int32), np.ones((len(label), 1), bool)
        as_classes = replace(
            matches, classes=Catalog(range(count)), object_image=image, object_label=label, object_counts=counts
        )
        part = Ranking(as_classes, rows, starts[first_cell : first_cell + count + 1], outcome)
        return terms_of(part, SummaryRow("AP"), detail="ap").per_class(count)

    parts = parallel.map_parallel(average_precision, range(0, len(cells), _CURVES_AT_ONCE))
    ap, image, images = np.concatenate([np.empty(0), *parts]), cells // max(classes, 1), len(matches.images)
    return ratio(np.bincount(image, ap, images), np.bincount(image, minlength=images))
