"""Read the shapes that `SHAPES` lists from COCO records. Those not needed are skipped, and can be read later.

The `json_reader` of a shape that stands beside a box takes its lists, a function that locates a row, and for objects
their further fields, and returns the column. That of a shape which replaces the box takes and returns the rows.
"""

import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import starmap
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from detmap._utils.arrays import Flags, Floats
from detmap.data.dataset import Annotations, Detections, Origin, Rows
from detmap.data.options import ReadOptions
from detmap.data.shapes import SHAPES, IouType, import_named
from detmap.errors import InputError, Option, Phrase, more_like_it
from detmap.io.scanner.dicts_kernel import read_dicts
from detmap.io.scanner.fields import LIST, MASK, Field, Records
from detmap.io.scanner.json_document import read_json
from detmap.io.source import STANDARD_INPUT, Source, as_source

if TYPE_CHECKING:
    from detmap.data.shapes.boxed import BoxedShapes

_AS_ROTATED = Phrase("If its fifth number is an angle, as Detectron2 writes it, pass ", Option(iou_type="obb"), ".")
BOX = Field("bbox", 4, if_one_more=_AS_ROTATED)
_WIDTHS: dict[int | str, int] = {"mask": MASK, "list": LIST}
_FIELDS = {
    name: [Field(key, int(_WIDTHS.get(width, width)), may_narrow=width == "list") for key, width in fields.items()]
    for name, shape in SHAPES.items()
    if (fields := shape.json_fields) and not shape.read_as
}
_IN_PLACE_OF_BOX = [name for name in _FIELDS if SHAPES[name].replaces_box]
_BESIDE_BOX = {name: fields[0].key for name, fields in _FIELDS.items() if SHAPES[name].has_box_beside}


def box_field(iou_type: str | None) -> Field:
    """Return the field of `bbox`, which may hold an angle too if rotated boxes are asked for."""
    return Field(BOX.key, LIST) if iou_type in _IN_PLACE_OF_BOX else BOX


def box_numbers(records: Records) -> Floats:
    """Return the upright boxes that were read for `box_field`. They are NaN if rotated ones are to replace them."""
    return records.numbers[BOX.key] if BOX.key in records.numbers else np.full((records.count, 4), np.nan)


def shape_fields(iou_type: str | None, of_objects: bool) -> list[Field]:
    """Return the fields of the shape that is asked for, and those that can give a box to records without one."""
    if iou_type in _IN_PLACE_OF_BOX:
        return [*_FIELDS[iou_type], Field("attributes")]
    fields = []
    for name in _BESIDE_BOX if iou_type in _BESIDE_BOX else _FIELDS:
        further = starmap(Field, SHAPES[name].json_object_fields.items() if of_objects else ())
        fields += [field._replace(unless=None if name == iou_type else BOX) for field in (*_FIELDS[name], *further)]
    return fields


def unread_shapes(records: Records) -> tuple[IouType, ...]:
    """Return the shapes that the first record holds beside its box, and that were not read."""
    return tuple(name for name in _FIELDS if SHAPES[name].json_fields.keys() & records.skipped_keys)


def with_shapes(rows: Rows, records: Records, options: ReadOptions) -> Rows:
    """Add the shapes that were read for `shape_fields`, and give their boxes to the rows that have none."""
    wanted, of_objects = options.get("iou_type"), not isinstance(rows, Detections)
    for name in _IN_PLACE_OF_BOX:
        first_numbers = (records.numbers[key][:1, 0] for key in SHAPES[name].json_fields if key in records.numbers)
        if name == wanted or any(np.isfinite(number).any() for number in first_numbers):
            return cast(Rows, import_named(SHAPES[name].json_reader)(rows, records))
    for name, key in _BESIDE_BOX.items():
        is_needed = key in records.lists and (name == wanted or _lacks_box(rows).any())
        if not is_needed or (shapes := _read_shapes(records, name, rows.origin, of_objects)) is None:
            continue
        from detmap.data.shapes.boxed import with_boxes_from

        if options.get("gt_normalized" if of_objects else "normalized"):
            problem = f"{key} is read in pixels only."
            raise InputError(problem, "Multiply by the image's size.", location=rows.origin.name)
        is_implied = wanted is None and not of_objects and _lacks_box(rows)[0] and rows.shapes is None
        if name == wanted or is_implied:
            rows = replace(rows, shapes=shapes)
        if SHAPES[name].overrides_boxes and not of_objects and _lacks_box(rows)[0]:
            rows = _without_boxes(rows, key)
        rows = with_boxes_from(rows, shapes)
        if name == wanted and len(bare := np.flatnonzero(_lacks_box(rows))):  # every row has a pose by now
            raise InputError(
                f"{key} is missing or empty{more_like_it(len(bare))}.",
                'Leave the record out, or give an empty mask as RLE: {"size": [h, w], "counts": [h * w]}.',
                location=rows.location(bare[0]),
            )
    return rows


def _lacks_box(rows: Annotations) -> Flags:
    return np.isnan(rows.boxes.values[:, 0])


def _without_boxes(rows: Rows, key: str) -> Rows:
    """Drop the boxes that some of the rows state, and say so."""
    if _lacks_box(rows).all():
        return rows
    rows = replace(rows, boxes=replace(rows.boxes, values=np.full((len(rows), 4), np.nan)))
    return rows.with_notice(
        f"The first record of {rows.origin.name} has no bbox, so each box was taken from the {key}, as in pycocotools.",
        "To use your own boxes, give every record a bbox.",
    )


def _read_shapes(records: Records, iou_type: IouType, origin: Origin, of_objects: bool) -> "BoxedShapes | None":
    """Check and return the column of masks or poses, or None if no record has such a shape."""
    shape, lists = SHAPES[iou_type], records.lists[_BESIDE_BOX[iou_type]]
    further = [records.numbers[key][:, 0] for key in shape.json_object_fields if of_objects]
    return import_named(shape.json_reader)(lists, origin.location, *further) if (lists.length > 0).any() else None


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

    def __call__(self, name: str) -> "BoxedShapes | None":
        iou_type = cast(IouType, name)
        if iou_type not in self._shapes:
            self._shapes[iou_type] = _read_shapes(self._read_records(iou_type), iou_type, self._origin, of_objects=True)
        return self._shapes[iou_type]

    def _read_records(self, iou_type: IouType) -> Records:
        fields = [field for field in shape_fields(iou_type, of_objects=True) if not field.unless]
        if self._dicts is not None:
            return read_dicts(self._dicts, fields, f"{self._origin.name}, annotations")
        if self._path and self._stamp and self._stamp == as_source(self._path).stamp():
            return read_json(as_source(self._path), {"annotations": fields}, self._encoding)["annotations"]
        raise InputError(
            f"{self._origin.name} was read without its {_BESIDE_BOX[iou_type]}, and "
            f"{'has since changed or gone' if self._stamp else 'can be read only once'}.",
            Phrase("Pass ", Option(iou_type=iou_type), " when the ground truth is read."),
        )
