"""Select the annotations that `params` ask for, as columns or as dicts."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, Generic

import numpy as np
from pycocotools.coco import COCO as BaseCOCO  # noqa: N811

from detmap.coco.coco import stored_in
from detmap.coco.params import CheckedParams, are_ids_of
from detmap.coco.records import Cell
from detmap.coco.stored import Record, StoredGroundTruth, StoredResults
from detmap.data.catalog import Catalog, Key, as_number
from detmap.data.dataset import Detections, GroundTruth, Rows
from detmap.data.shapes import IouType
from detmap.data.validation import validate_detections, validate_ground_truth
from detmap.errors import InputError
from detmap.formats.coco import reader

RecordsByCell = defaultdict[Cell, list[Record]]


@dataclass(frozen=True)
class SelectedRows(Generic[Rows]):
    """The annotations on the images and categories of `params`, as columns."""

    columns: Rows
    source: StoredGroundTruth | Sequence[Record] | None = None  # where their ids are; else they count from 1

    def ids(self) -> list[Any]:
        """Return the annotation id of each row."""
        rows = range(len(self.columns)) if self.columns.source_row is None else self.columns.source_row.tolist()
        if self.source is None:
            return [row + 1 for row in rows]
        if isinstance(self.source, StoredGroundTruth):
            return [self.source.annotation_ids[row] for row in rows]
        return [self.source[row].get("id") for row in rows]


def select_objects(coco: BaseCOCO, params: CheckedParams) -> SelectedRows[GroundTruth]:
    """Select from the stored columns of a ground truth, or else from its dicts."""
    stored, file_error = stored_in(coco), None
    if isinstance(stored, StoredGroundTruth):
        try:
            return SelectedRows(_selected_objects(stored.columns(params.iou_type), params), stored)
        except InputError as error:  # the fault may lie outside the selected images and categories
            file_error = error
    listed = {key: coco.imgs[alias] for alias, key in _spellings(params.images.ids).items() if alias in coco.imgs}
    images = [{**listed.get(image, {}), "id": image} for image in params.images.ids]
    try:
        ground_truth, records = _read_dicts(coco, params, partial(objects_from_dicts, images=images))
    except InputError as error:
        raise file_error or error from None  # the first names the file
    return SelectedRows(_selected_objects(ground_truth, params), records)


def select_detections(coco: BaseCOCO, params: CheckedParams) -> SelectedRows[Detections]:
    """Select from the stored results, or else from their dicts."""
    stored, records = stored_in(coco), None
    if isinstance(stored, StoredResults):
        detections = stored.columns(params.iou_type)
        validate_detections(detections, allow_negative_sizes=True)
    else:
        detections, records = _read_dicts(coco, params, detections_from_dicts)
    detections = detections.with_images(params.images, params.images.find_ids(detections.images.ids))
    return SelectedRows(_select_classes(detections, params), records)


def select_dicts(coco: BaseCOCO, params: CheckedParams) -> RecordsByCell:
    """Group a `COCO`'s own dicts by cell, for `_gts` or `_dts`. Masks become RLE in place, as in pycocotools."""
    cells: RecordsByCell = defaultdict(list)
    image_ids, class_ids = _spellings(params.images.ids), _spellings(params.class_ids)
    for record in _annotations(coco, params):
        if params.iou_type == "segm":
            record["segmentation"] = coco.annToRLE(record)
        image: Key = record["image_id"]
        cells[image_ids.get(image, image), class_ids[record["category_id"]]].append(record)
    return cells


def _annotations(coco: BaseCOCO, params: CheckedParams) -> list[Record]:
    """Look up the dicts on the images and categories of `params`, through the methods that pycocotools calls."""
    if not params.images.ids:
        return []
    class_ids = set(_spellings(params.class_ids))
    aliases = [
        alias for alias, key in _spellings(params.images.ids).items() if alias != key and alias in coco.imgToAnns
    ]
    image_ids = [*params.images.ids, *aliases]
    if len(coco.anns) < len(getattr(coco, "dataset", {}).get("annotations", ())):  # ids repeat, so `anns` lost some
        records = chain.from_iterable(coco.imgToAnns.get(image, ()) for image in dict.fromkeys(image_ids))
    else:
        records = coco.loadAnns(coco.getAnnIds(imgIds=image_ids, catIds=class_ids))
    return [record for record in records if record["category_id"] in class_ids]


def _read_dicts(
    coco: BaseCOCO, params: CheckedParams, read: Callable[[Sequence[Record], IouType], Rows]
) -> tuple[Rows, list[Record]]:
    """Return the selected dicts as columns, and as they are."""
    records = _annotations(coco, params)
    try:
        return read(records, params.iou_type), records
    except InputError:
        read(coco.dataset["annotations"], params.iou_type)  # to give the record's number in the whole list
        raise


def objects_from_dicts(records: Sequence[Record], iou_type: IouType, images: Sequence[Record]) -> GroundTruth:
    document = {"images": images, "annotations": records}
    ground_truth = reader.read_ground_truth(
        document, {"iou_type": iou_type, "ignore_unknown": True}, with_rotation=False
    )
    if images:
        validate_ground_truth(ground_truth)
    return ground_truth


def detections_from_dicts(records: Sequence[Record], iou_type: IouType) -> Detections:
    detections = reader.read_detections(records, {"iou_type": iou_type}, with_areas=True)
    validate_detections(detections, allow_negative_sizes=True)
    return detections


def _spellings(ids: Sequence[Key]) -> dict[Key, Key]:
    """Map each way to write an id to that id, since the reader takes `"1"` and `1` for the same."""
    return {spell(key): key for spell in (str, as_number, lambda key: key) for key in ids}


def _selected_objects(ground_truth: GroundTruth, params: CheckedParams) -> GroundTruth:
    if are_ids_of(ground_truth.images, params.images.ids):
        return _select_classes(ground_truth, params)
    # Looking up in this direction is fast for a batch of a few images in a large ground truth.
    old_index = ground_truth.images.find_ids(params.images.ids)
    is_known = old_index >= 0
    new_index = np.full(len(ground_truth.images), -1, np.int32)
    new_index[old_index[is_known]] = np.flatnonzero(is_known)
    sizes = np.full((len(old_index), 2), np.nan)
    if ground_truth.image_sizes is not None:
        sizes[is_known] = ground_truth.image_sizes[old_index[is_known]]
    return _select_classes(replace(ground_truth.with_images(params.images, new_index), image_sizes=sizes), params)


def _select_classes(rows: Rows, params: CheckedParams) -> Rows:
    classes = Catalog(params.class_ids)
    return rows.with_classes(classes, classes.find_ids(rows.classes.ids))
