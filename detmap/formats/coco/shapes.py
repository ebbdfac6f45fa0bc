"""Read masks, poses and rotated boxes from COCO records. Those not needed are skipped, and can be read later."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from detmap._utils.arrays import Flags, Floats
from detmap._utils.ragged import Ragged
from detmap.data.dataset import Annotations, Detections, Origin, Rows
from detmap.data.options import ReadOptions
from detmap.data.shapes import IouType
from detmap.errors import InputError, Option, Phrase, more_like_it
from detmap.io.scanner.dicts_kernel import read_dicts
from detmap.io.scanner.fields import LIST, MASK, Field, Records
from detmap.io.scanner.json_document import read_json
from detmap.io.source import STANDARD_INPUT, Source, as_source

if TYPE_CHECKING:
    from detmap.data.shapes.boxed import BoxedShapes

_AS_ROTATED = Phrase("If its fifth number is an angle, as Detectron2 writes it, pass ", Option(iou_type="obb"), ".")
BOX = Field("bbox", 4, if_one_more=_AS_ROTATED)
_BESIDE_BOX = {"segm": Field("segmentation", MASK), "keypoints": Field("keypoints", LIST, may_narrow=True)}
# Four corners, as Ultralytics writes them; or center, size and radians, as it and hotcoco do.
_ROTATED = [Field("poly", 8), Field("rbox", 5), Field("obb", 5)]
_KEYS: dict[IouType, set[str]] = {
    "segm": {"segmentation"},
    "keypoints": {"keypoints"},
    "obb": {field.key for field in _ROTATED},
}


def box_field(iou_type: str | None) -> Field:
    """Return the field of `bbox`, which may hold an angle too if rotated boxes are asked for."""
    return Field(BOX.key, LIST) if iou_type == "obb" else BOX


def box_numbers(records: Records) -> Floats:
    """Return the upright boxes that were read for `box_field`. They are NaN if rotated ones are to replace them."""
    return records.numbers[BOX.key] if BOX.key in records.numbers else np.full((records.count, 4), np.nan)


def shape_fields(iou_type: str | None, of_objects: bool) -> list[Field]:
    """Return the fields of the shape that is asked for, and those that can give a box to records without one."""
    if iou_type == "obb":
        return [*_ROTATED, Field("attributes")]
    fields = {kind: field if kind == iou_type else field._replace(unless=BOX) for kind, field in _BESIDE_BOX.items()}
    counts = [Field("num_keypoints", 1, fields["keypoints"].unless)] if of_objects else []
    rotated = [field._replace(unless=BOX) for field in _ROTATED] if iou_type in (None, "bbox") else []
    return [*fields.values(), *counts, *rotated]


def unread_shapes(records: Records) -> tuple[IouType, ...]:
    """Return the shapes that the first record holds beside its box, and that were not read."""
    return tuple(kind for kind, keys in _KEYS.items() if keys.intersection(records.skipped_keys))


def with_shapes(rows: Rows, records: Records, options: ReadOptions) -> Rows:
    """Add the shapes that were read for `shape_fields`, and give their boxes to the rows that have none."""
    wanted, of_objects = options.get("iou_type"), not isinstance(rows, Detections)
    if wanted == "obb" or _starts_with_rotated_box(records):
        from detmap.formats.rotated import with_json_boxes

        return with_json_boxes(rows, records)
    for kind, field in _BESIDE_BOX.items():
        is_needed = field.key in records.lists and (kind == wanted or _lacks_box(rows).any())
        if not is_needed or (shapes := _read_shapes(records, kind, rows.origin, of_objects)) is None:
            continue
        from detmap.data.shapes.boxed import with_boxes_from

        if options.get("gt_normalized" if of_objects else "normalized"):
            problem = f"{field.key} is read in pixels only."
            raise InputError(problem, "Multiply by the image's size.", location=rows.origin.name)
        is_implied = wanted is None and not of_objects and _lacks_box(rows)[0] and rows.shapes is None
        if kind == wanted or is_implied:
            rows = replace(rows, shapes=shapes)
        rows = with_boxes_from(rows, shapes)
        if kind == wanted == "segm" and len(bare := np.flatnonzero(_lacks_box(rows))):
            raise InputError(
                f"segmentation is missing or empty{more_like_it(len(bare))}.",
                'Leave the record out, or give an empty mask as RLE: {"size": [h, w], "counts": [h * w]}.',
                location=rows.location(bare[0]),
            )
    return rows


def _starts_with_rotated_box(records: Records) -> bool:
    return "poly" in records.numbers and any((records.numbers[field.key][:1, 0] < np.inf).any() for field in _ROTATED)


def _lacks_box(rows: Annotations) -> Flags:
    return np.isnan(rows.boxes.values[:, 0])


def _read_shapes(records: Records, iou_type: str, origin: Origin, of_objects: bool) -> "BoxedShapes | None":
    """Check and return the column of masks or poses, or None if no record has such a shape."""
    lists = records.lists[_BESIDE_BOX[iou_type].key]
    if not (lists.length > 0).any():
        return None
    if iou_type == "keypoints":
        return _read_poses(lists, records.numbers["num_keypoints"][:, 0] if of_objects else None, origin)
    from detmap.data.shapes.masks import Masks

    return Masks.inspect(lists, origin.location)


def _read_poses(keypoints: Ragged, num_keypoints: Floats | None, origin: Origin) -> "BoxedShapes":
    """Make poses of flat lists. Only objects have `num_keypoints`, and they need no list unless that is above 0."""
    from detmap.data.shapes.poses import Poses

    has_points = keypoints.length > 0
    length = int(keypoints.length[has_points.argmax()])
    if misfits := np.flatnonzero(has_points if length % 3 else has_points & (keypoints.length != length)).tolist():
        raise InputError(
            f"keypoints has {keypoints.length[misfits[0]]:,} numbers{more_like_it(len(misfits))}.",
            "Give x, y and visibility for each point." if length % 3 else f"Give as many as the first pose, {length}.",
            location=origin.location(misfits[0]),
        )
    if lacking := np.flatnonzero(~has_points if num_keypoints is None else ~has_points & (num_keypoints > 0)).tolist():
        raise InputError(
            f"keypoints is missing{more_like_it(len(lacking))}.",
            "Every detection needs them." if num_keypoints is None else "Give them, or set num_keypoints to 0.",
            location=origin.location(lacking[0]),
        )
    is_compact = len(keypoints.values) == length * np.count_nonzero(has_points)
    points = given = (keypoints.values if is_compact else keypoints.flat()).reshape(-1, length // 3, 3)
    if not has_points.all():
        points = np.zeros((len(keypoints), *given.shape[1:]))
        points[has_points] = given
    return Poses.inspect(points, origin.location, num_keypoints)


class ShapeSource:
    """Reads a ground truth's masks or poses when they are first needed, one for each annotation of the document."""

    def __init__(self, document: Source | Mapping[str, Any], origin: Origin, encoding: str | None) -> None:
        self._origin, self._encoding = origin, encoding
        self._shapes: dict[str, BoxedShapes | None] = {}
        self._dicts = list(document["annotations"]) if isinstance(document, Mapping) else None
        self._path = None
        if isinstance(document, Source) and document.path != STANDARD_INPUT:
            self._path = os.path.abspath(document.path)
        self._stamp = self._path and as_source(self._path).stamp()

    def __call__(self, iou_type: str) -> "BoxedShapes | None":
        if iou_type not in self._shapes:
            self._shapes[iou_type] = _read_shapes(self._read_records(iou_type), iou_type, self._origin, of_objects=True)
        return self._shapes[iou_type]

    def _read_records(self, iou_type: str) -> Records:
        fields = [field for field in shape_fields(iou_type, of_objects=True) if not field.unless]
        if self._dicts is not None:
            return read_dicts(self._dicts, fields, f"{self._origin.name}, annotations")
        if self._path and self._stamp and self._stamp == as_source(self._path).stamp():
            return read_json(as_source(self._path), {"annotations": fields}, self._encoding)["annotations"]
        raise InputError(
            f"{self._origin.name} was read without its {_BESIDE_BOX[iou_type].key}, and "
            f"{'has since changed or gone' if self._stamp else 'can be read only once'}.",
            Phrase("Pass ", Option(iou_type=iou_type), " when the ground truth is read."),
        )
