"""What masks and poses have in common: a row that states no box gets the one around its shape."""

from dataclasses import replace
from typing import Protocol, Self, cast

import numpy as np

from detmap._utils.arrays import Floats, Indices
from detmap.data.boxes import Boxes
from detmap.data.dataset import Detections, GroundTruth, Rows, Shapes
from detmap.data.shapes import SHAPES
from detmap.errors import GIVE_IMAGE_SIZES, InputError, Option, Phrase, more_like_it, quote

SHAPE_COST = 16  # of checking or measuring one, compared to a box


class BoxedShapes(Shapes, Protocol):
    """The column of a shape whose entry in the table has `has_box_beside`."""

    def __getitem__(self, rows: slice | Indices) -> Self: ...

    @property
    def is_normalized(self) -> bool: ...

    def in_pixels(self, image_sizes: Floats) -> Self:
        """Scale the shapes if they are normalized, given the width and height of each one's image."""

    def own_boxes(self, of_objects: bool = False) -> Floats:
        """Return the xywh box around each shape, which is a detection's unless `of_objects`."""

    def own_areas(self) -> Floats:
        """Return the area of each shape as a detection, or NaN where that depends on its image."""

    def tolist(self) -> list[object]:
        """Return each shape as a COCO record holds it."""


def with_shapes_in_pixels(rows: Rows, ground_truth: GroundTruth) -> Rows:
    """Scale any normalized masks or poses to the ground truth's images, and refuse them where a size is unknown."""
    if not getattr(rows.shapes, "is_normalized", False):
        return rows
    shapes, known = cast(BoxedShapes, rows.shapes), ground_truth.image_sizes
    sizes = np.full((len(rows), 2), np.nan) if known is None else known[rows.image]
    if len(unsized := np.unique(rows.image[np.isnan(sizes.sum(axis=1))])):
        raise InputError(
            f"{SHAPES[shapes.IOU_TYPE].noun} need the size of their image, and {ground_truth.origin.name} does not "
            f"give that of {quote(ground_truth.images.title(unsized[0]))}{more_like_it(len(unsized))}.",
            GIVE_IMAGE_SIZES,
            Phrase("For boxes, pass ", Option(iou_type="bbox"), "."),
        )
    return replace(rows, shapes=shapes.in_pixels(sizes))


def with_boxes_from(rows: Rows, shapes: BoxedShapes) -> Rows:
    """Give the rows whose box is NaN the box around their shape.

    As in pycocotools, if the first detection has no box, every detection takes its area from its shape.
    """
    is_missing = np.isnan(rows.boxes.values[:, 0])
    if not is_missing.any():
        return rows
    own = shapes.own_boxes(of_objects=not isinstance(rows, Detections))
    boxes = own if is_missing.all() else np.where(is_missing[:, None], own, rows.boxes.as_xywh())
    rows = replace(rows, boxes=Boxes(boxes, "xywh"))
    if not isinstance(rows, Detections):
        return rows
    area = shapes.own_areas() if is_missing[0] else np.where(is_missing, shapes.own_areas(), rows.boxes.areas())
    return cast(Rows, replace(rows, area=area))
