"""Give rows their rotated boxes, whatever format they came from."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from detmap._utils.arrays import Flags, Floats
from detmap.data.attributes import Attribute
from detmap.data.boxes import Boxes
from detmap.data.dataset import Annotations, Rows
from detmap.data.shapes.rotated import RotatedBoxes, look_like_degrees
from detmap.data.validation import refuse_rows
from detmap.errors import Count, Option, Phrase
from detmap.io.scanner.fields import Records


def with_rotated_boxes(rows: Rows, rotated: RotatedBoxes, is_normalized: bool = False) -> Rows:
    """Give the rows these shapes, and the upright boxes around them. Refuse them if the sides of most cross."""
    boxes, is_crossed = rotated.inspect()
    rows = replace(rows, shapes=rotated, boxes=replace(boxes, is_normalized=is_normalized))
    crossed = int(np.count_nonzero(is_crossed))
    if 2 * crossed > len(rows):
        remedy = "Its sides cross. Write the corners as x1 y1 ... x4 y4, in their order around the box."
        refuse_rows(rows, is_crossed, "the box", rotated.corners, remedy)
    if crossed:  # real labels have a few
        problem = Phrase("The sides of ", Count(crossed, "box"), " cross, which spoils the IoU.")
        return rows.with_notice(problem, location=rows.location(int(is_crossed.argmax())))
    return rows


def with_json_boxes(rows: Rows, records: Records) -> Rows:
    """Read each record's rotated box from the first key that it has of `poly`, `rbox`, `obb` and `bbox`."""
    corners = records.numbers["poly"]
    for key in ("rbox", "obb", "bbox"):
        if not np.isnan(corners[:, 0]).any():
            break
        centers = _centers_of_bbox(records) if key == "bbox" else records.numbers[key]
        if (is_used := np.isnan(corners[:, 0]) & ~np.isnan(centers[:, 0])).any():
            _check_centers(rows, key, centers, is_used)
            turned = RotatedBoxes.from_centers(centers).corners
            corners = turned if is_used.all() else np.where(is_used[:, None], turned, corners)
    if (is_missing := np.isnan(corners[:, 0])).any():
        remedy = (
            "A rotated box needs poly (four corners), or rbox or obb (center x, center y, width, height, radians), "
            "or a bbox with an angle."
        )
        refuse_rows(rows, is_missing, "poly", corners, remedy)
    return with_rotated_boxes(rows, RotatedBoxes(corners))


def with_boxes_around_rotated(rows: Rows, records: Records) -> Rows:
    """Replace each box that CVAT turns by `attributes.rotation` with the upright box around the turned one."""
    degrees, sizes = _cvat_degrees(records), rows.boxes.as_xywh()[:, 2:]
    is_valid = np.isfinite(degrees) & (sizes >= 0).all(axis=1)  # negative sizes are refused later
    if not len(turned := np.flatnonzero(is_valid & (degrees != 0))):
        return rows
    centers = np.column_stack([rows.boxes.as_format("cxcywh")[turned], np.radians(degrees[turned])])
    values = rows.boxes.values.copy()
    values[turned] = RotatedBoxes.from_centers(centers).inspect()[0].as_format(rows.boxes.box_format)
    return replace(rows, boxes=replace(rows.boxes, values=values)).with_notice(
        Phrase("Took the upright box around ", Count(len(turned), "box"), " turned by attributes.rotation."),
        Phrase("To score rotated boxes, pass ", Option(iou_type="obb"), "."),
        location=rows.location(turned[0]),
    )


def _centers_of_bbox(records: Records) -> Floats:
    """Return center, size and radians where `bbox` has an angle, and NaN elsewhere.

    Detectron2 writes center, size and degrees counterclockwise. CVAT writes the box before it is turned clockwise about
    its center by the degrees of `attributes.rotation`, which is 0 even in a data set of upright boxes.
    """
    centers = np.full((records.count, 5), np.nan)
    if (bbox := records.lists.get("bbox")) is None:
        return centers
    rows = np.flatnonzero(bbox.length == 5).astype(np.int32)
    centers[rows] = bbox[rows].flat().reshape(-1, 5) * [1, 1, 1, 1, -np.pi / 180]
    degrees = _cvat_degrees(records)
    if np.nan_to_num(degrees).any():
        rows = np.flatnonzero((bbox.length == 4) & np.isfinite(degrees)).astype(np.int32)
        upright = Boxes(bbox[rows].flat().reshape(-1, 4), "xywh")
        centers[rows] = np.column_stack([upright.as_format("cxcywh"), np.radians(degrees[rows])])
    return centers


def _cvat_degrees(records: Records) -> Floats:
    """Return each record's `attributes.rotation`, or NaN."""
    codes, values = records.coded["attributes"]
    angles = [each.get("rotation") if isinstance(each, Mapping) else None for each in values]
    return Attribute.of("rotation", "object", angles, codes).numbers()


def _check_centers(rows: Annotations, key: str, centers: Floats, is_used: Flags) -> None:
    """Refuse negative sizes, and angles of which most are too large for radians."""
    if (is_negative := is_used & (np.minimum(centers[:, 2], centers[:, 3]) < 0)).any():
        refuse_rows(rows, is_negative, key, centers, "Its width or height is negative.")
    if key != "bbox" and look_like_degrees(centers[is_used, 4]):
        remedy = "Its angle is more than a full turn in radians. If the angles are degrees, convert them."
        refuse_rows(rows, is_used & (np.abs(centers[:, 4]) > 2 * np.pi), key, centers, remedy)
