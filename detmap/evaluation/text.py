"""Format a detection result as text."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from detmap._utils import display
from detmap.data.catalog import Catalog
from detmap.data.protocol import Protocol, SummaryRow
from detmap.data.shapes import SHAPES
from detmap.detection.accumulate import Ranking
from detmap.detection.matches import Matches
from detmap.detection.notices import uncounted_objects
from detmap.detection.roles import iou_threshold_by_class
from detmap.detection.summary import FREQUENCIES
from detmap.errors import counted


def heading(matches: Matches) -> str:
    """Name the protocol and the shape, and count the images, objects and detections."""
    protocol = matches.protocol
    objects = counted(len(matches.object_image), "object")
    uncounted, reasons = uncounted_objects(matches)
    if uncounted:
        objects += f" ({uncounted:,} not counted: {reasons})"
    title = f"Protocol {display.printable(protocol.name)}, {SHAPES[protocol.iou_type].noun}"
    images = counted(len(matches.images) - len(matches.skipped_images), "image")
    if matches.skipped_images:
        images += f" ({len(matches.skipped_images):,} more skipped)"
    return f"{title}: {images}, {objects}, {counted(len(matches.image), 'detection')}"


def summary_table(protocol: Protocol, metrics: Mapping[str, float | None]) -> str:
    """List each metric with its value and what it covers."""
    rows = protocol.summary_rows()
    return display.table([[name, value, _conditions(rows[name], protocol)] for name, value in metrics.items()], (0, 2))


def _conditions(row: SummaryRow, protocol: Protocol) -> str:
    thresholds = protocol.iou_thresholds if row.iou is None else (row.iou,)
    thresholds = thresholds[:1] if row.kind.needs != "curves" else thresholds
    is_range = len(thresholds) > 3 and len({round(high - low, 9) for low, high in pairwise(thresholds)}) == 1
    shown = f"{thresholds[0]:g} to {thresholds[-1]:g}" if is_range else ", ".join(f"{t:g}" for t in thresholds)
    if row.of_class and protocol.class_iou_thresholds:
        shown = f"{iou_threshold_by_class(Catalog([row.of_class]), protocol)[0]:g}"
    conditions = [f"{SHAPES[row.iou_type or protocol.iou_type].similarity} {shown}"]
    if row.of_class:
        conditions.insert(0, display.printable(row.of_class))
    elif protocol.class_iou_thresholds:
        own = ", ".join(f"{threshold:g} for {name}" for name, threshold in protocol.class_iou_thresholds.items())
        conditions[0] += f" ({display.printable(own)})"
    elif row == SummaryRow(row.name, iou=row.iou) and "mAP" not in row.name:  # COCO's AP is what most users call mAP
        conditions.insert(0, "mAP" if row.iou is None else f"mAP{100 * row.iou:g}")
    if row.area:
        conditions.append(f"{row.area} objects")
    if row.frequency:
        conditions.append(f"{FREQUENCIES[row.frequency]} classes")
    if row.subset:
        conditions.append(f"subset {row.subset}")
    if row.kind.description:
        conditions.append(row.kind.description)
    if row.kind.is_lower_better:
        conditions.append("lower is better")
    if row.cap:
        conditions.append(f"top {row.cap}")
    return ", ".join(conditions)


def class_table(
    ranking: Ranking, per_class: Sequence[Mapping[str, Any]], iou_index: int | None
) -> tuple[list[list[object]], list[str]]:
    """Return a header and a row per class, and the lines that explain them.

    With the index of an IoU threshold, add each class's precision and recall at the best F1.
    """
    columns = ["objects", "detections", "AP", *(["AP50"] if 0.5 in ranking.matches.protocol.iou_thresholds else [])]
    rows: list[list[object]] = [["class", *columns], *([row[key] for key in ("name", *columns)] for row in per_class)]
    if iou_index is None or not len(ranking.rows):
        return rows, []
    from detmap.detection.operating import rates_at_best_f1  # a caller that only reads `metrics` never needs it

    rates, legend = rates_at_best_f1(ranking, iou_index)
    return [[*row, *more] for row, more in zip(rows, [("precision", "recall"), *rates], strict=True)], legend
