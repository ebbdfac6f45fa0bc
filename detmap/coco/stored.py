"""What a `COCO` stores until someone asks for its dicts: the input as it came, and the columns read from it."""

import contextlib
import json
import math
import os
import warnings
from collections.abc import Mapping, Sequence, Sized
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from detmap._utils.arrays import Floats, new_column
from detmap._utils.frozen import replace
from detmap._utils.objects_kernel import pick
from detmap._utils.tensors import as_array
from detmap.coco.params import SHAPE_KEYS
from detmap.data.catalog import Catalog, Key
from detmap.data.dataset import Detections, GroundTruth
from detmap.data.options import PathLike
from detmap.data.shapes import IouType
from detmap.data.validation import validate_ground_truth
from detmap.errors import InputError
from detmap.formats.coco import reader
from detmap.formats.coco.shapes import BOX, shape_fields, with_shapes
from detmap.io.keys import keys_of
from detmap.io.scanner.dicts_kernel import read_dicts, untracked_copy
from detmap.io.scanner.fields import Field, Records
from detmap.io.scanner.json_document import read_json
from detmap.io.scanner.stream import JsonStream
from detmap.io.source import HEAD_BYTES, Member, MemorySource, Source
from detmap.io.streams import BytesReader

if TYPE_CHECKING:
    from detmap.data.shapes.boxed import BoxedShapes

Record = dict[str, Any]

MOST_HELD_BYTES = 1 << 22  # a copy of a large results file would add a third to the time, and double the memory
_PLAIN_KEYS = {"image_id", "category_id", "score", "bbox", "id", "area"}  # `loadRes` overwrites the last two


class StoredGroundTruth:
    """A ground-truth file. Raises `InputError` if the reader cannot read it."""

    def __init__(self, file: Source) -> None:
        # A file that ends with poses is nearly always scored by them, whereas most files of boxes have masks too.
        with file.open() as text:
            text.seek(max((file.size() or 0) - HEAD_BYTES, 0))
            self._first_read: IouType = "keypoints" if b'"keypoints"' in text.read() else "bbox"
        rows = reader.read_ground_truth(file, {"iou_type": self._first_read}, with_rotation=False)
        if rows.classes.is_open:
            raise InputError(f"{file} lists no categories.")
        self.file, self.image_ids, self.class_ids = file, rows.images.ids, rows.classes.ids  # in the file's order
        self.rows = replace(rows, images=Catalog(self.image_ids)).in_order()  # sorting file names would take longer
        self._validated: dict[IouType, GroundTruth] = {}

    def columns(self, iou_type: IouType) -> GroundTruth:
        if iou_type not in self._validated:
            rows = self.rows if iou_type == self._first_read else replace(self.rows, shapes=None)
            if iou_type not in (self._first_read, "bbox"):
                fields = [field for field in shape_fields(iou_type, of_objects=True) if not field.unless]
                rows = with_shapes(rows, self._read(fields), {"iou_type": iou_type})
            validate_ground_truth(rows)
            self._validated[iou_type] = rows
        return self._validated[iou_type]

    @cached_property
    def annotation_ids(self) -> list[Key]:
        return list(self._read([Field("id")]).coded["id"].tolist())

    def _read(self, fields: Sequence[Field]) -> Records:
        return read_json(self.file, {"annotations": fields})["annotations"]


class ListResults:
    """The caller's own dicts. The caller can still edit them, so each evaluation reads them again."""

    def __init__(self, records: Sequence[Record]) -> None:
        self._records, origin = untracked_copy(records), reader.coco_origin("the detections", "record")
        columns = self._read_now(origin.name)
        self.image_ids = keys_of(columns.coded["image_id"], origin, "image_id")
        self._unwritten_areas: Floats | None = None  # adding a key to every dict would take longer than scoring them
        with contextlib.suppress(LookupError, TypeError, ValueError):  # the evaluation names a faulty record
            self._overwrite_areas(bool(columns.coded["area"].values), columns.numbers.get(BOX.key))

    def columns(self, iou_type: IouType) -> Detections:
        detections = reader.read_detections(self._records, {"iou_type": iou_type}, with_areas=True)
        if self._unwritten_areas is None:
            return detections
        if detections.area is None:
            return replace(detections, area=self._unwritten_areas)
        self.records()  # the caller has dropped a box or stated an area
        return self.columns(iou_type)

    def records(self) -> list[Record]:
        if self._unwritten_areas is not None:
            for record, area in zip(self._records, self._unwritten_areas.tolist(), strict=True):
                record.setdefault("area", None if math.isnan(area) else area)
            self._unwritten_areas = None
        return list(self._records)

    def _read_now(self, name: str) -> Records:
        """Read what `loadRes` needs. A box beside another shape may be dropped later, but its area must stay."""
        fields, first = [Field("image_id"), Field("area")], self._records[0] if self._records else None
        shapes = shapes_in(first) if isinstance(first, Mapping) else []
        if "bbox" in shapes and len(shapes) > 1:
            with contextlib.suppress(InputError):  # the evaluation names a faulty box
                return read_dicts(self._records, [*fields, BOX], name)
        return read_dicts(self._records, fields, name)

    def _overwrite_areas(self, has_areas: bool, boxes: Floats | None) -> None:
        """Write each `area` as pycocotools does, unless that can wait. From now on, an `area` is used."""
        records, first = self._records, self._records[0]
        if "bbox" in shapes_in(first):
            is_wide = isinstance(first["bbox"][2], int | float)  # float32 sizes have a float32 product
            if has_areas or not is_wide or len(first["bbox"]) > 4:
                for record in records:
                    record["area"] = record["bbox"][2] * record["bbox"][3]
            elif boxes is not None:
                self._unwritten_areas = boxes[:, 2] * boxes[:, 3]
        elif has_areas and (areas := reader.read_detections(records, {}).area) is not None:
            for record, area in zip(records, areas.tolist(), strict=True):
                record["area"] = None if math.isnan(area) else area


class ColumnResults:
    """Results that have been read into columns, as those of an N x 7 array are."""

    def __init__(self, detections: Detections) -> None:
        self._detections, self.image_ids = detections, detections.images.ids

    def columns(self, iou_type: IouType) -> Detections:
        return self._detections

    def records(self) -> list[Record]:
        rows = self._detections
        columns = {
            "image_id": pick(rows.images.ids, rows.image),
            "category_id": pick(rows.classes.ids, rows.label),
            "bbox": rows.boxes.values.tolist(),
            "score": rows.score.tolist(),
            "area": (rows.boxes.areas() if rows.area is None else rows.area).tolist(),
        }
        if rows.shapes is not None:
            columns[SHAPE_KEYS[rows.shapes.IOU_TYPE]] = cast("BoxedShapes", rows.shapes).tolist()
        return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


class FileResults(ColumnResults):
    """A results file. It is read at once for `iou_type`, and again for dicts or another shape if it is unchanged."""

    def __init__(self, file: Source, iou_type: IouType, has_boxes: bool) -> None:
        self._file, self._stamp, self._has_boxes = file, file.stamp(), has_boxes
        super().__init__(reader.read_detections(file, {"iou_type": iou_type}))
        self._by_shape = {"bbox": self._detections, iou_type: self._detections}

    def columns(self, iou_type: IouType) -> Detections:
        if iou_type not in self._by_shape and self._file.stamp() == self._stamp:
            self._by_shape[iou_type] = reader.read_detections(self._file, {"iou_type": iou_type})
        return self._by_shape.get(iou_type) or replace(self._detections, shapes=None)

    def records(self) -> list[Record]:
        if self._file.stamp() == self._stamp:
            records: list[Record] = load_json(self._file)
            for record in records:
                record.pop("area", None)
            return records
        kept = "its annotations keep only image_id, category_id, score and their shapes"
        warnings.warn(f"{self._file} has changed since loadRes read it, so {kept}.", stacklevel=2)
        records = super().records()
        if not self._has_boxes:  # the first record decides which keys are derived, and a pose would get a box's
            del records[0]["bbox"]
        return records


StoredResults = ListResults | ColumnResults


def store_results(results: Any) -> StoredResults:
    """Store what `loadRes` was given: a path, a list of dicts or an N x 7 array."""
    if isinstance(results, str | os.PathLike):
        return _store_file(results)
    if isinstance(results, list | tuple):
        return ListResults(results)
    if not (isinstance(results, np.ndarray) or hasattr(results, "detach")):
        kinds = "a path, a list of dicts or an N x 7 array"
        raise InputError(f"the results are a {type(results).__name__}, but must be {kinds}.")
    detections, table = reader.read_array(results, {}), as_array(results, "the results")
    if table.size and table.dtype == np.float32:  # pycocotools multiplies in the array's own type
        detections = replace(detections, area=(table[:, 3] * table[:, 4]).astype(np.float64))
    return ColumnResults(detections)


def _store_file(path: PathLike) -> StoredResults:
    """Read a results file into columns. Keep a copy of it for its dicts, unless it is large and plain."""
    if os.path.getsize(path) > MOST_HELD_BYTES:
        file = Source(os.path.abspath(path))
        shapes = shapes_in(first := _first_result(file))
        # If the file changes, its dicts are rebuilt from the columns, which hold one shape and COCO's own keys.
        if shapes == ["bbox"] or (shapes and first.keys() <= {*_PLAIN_KEYS, SHAPE_KEYS[shapes[-1]]}):
            with contextlib.suppress(InputError):
                return FileResults(file, shapes[-1], has_boxes="bbox" in shapes)
    file = copy_to_memory(path)
    if shapes := shapes_in(_first_result(file)):
        with contextlib.suppress(InputError):  # a faulty mask or pose does not matter if only the boxes are scored
            return FileResults(file, shapes[-1], has_boxes="bbox" in shapes)
        return FileResults(file, shapes[0], has_boxes="bbox" in shapes)
    records = load_json(file)  # captions, boxes that only a subclass understands, or no results
    if not isinstance(records, list):
        raise InputError(f"{file} is not a list of results.", "For a whole COCO document with scores, use COCO(path).")
    return ListResults(records)


def _first_result(file: Source) -> Record:
    """Return a file's first result, or an empty dict if the reader cannot read such a result."""
    with file.open_utf8() as text:
        stream = JsonStream(text, str(file), file.size(), lambda _: None)
        first = json.loads(stream.take_value()) if stream.skip(b"[") and not stream.skip(b"]") else None
    if not isinstance(first, dict) or (isinstance(first.get("bbox"), list) and len(first["bbox"]) > 4):
        return {}
    return first


def shapes_in(record: Mapping[str, Any]) -> list[IouType]:
    """List the shapes that a result has and that are not empty, the box first."""
    return [shape for shape, key in SHAPE_KEYS.items() if isinstance(record.get(key), Sized) and len(record[key])]


def copy_to_memory(path: PathLike) -> Source:
    """Copy a file, since programs delete temporary files once loaded. Raise `OSError` where pycocotools does."""
    with open(path, "rb") as file:
        if not (size := os.fstat(file.fileno()).st_size):  # as for a pipe
            return MemorySource(path, file.read())
        content = new_column(size, np.uint8)  # this fills twice as fast as `bytes`
        size = file.readinto(content.data)
    return MemorySource(path, Member(size, partial(BytesReader, cast(bytes, content[:size]))))


def load_json(source: Source) -> Any:
    """Parse a file into Python objects."""
    with source.open() as file:
        text = file.read(source.size())
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is not valid JSON: {error}.", "Check that it was written completely.") from None
