"""COCO JSON: a ground truth, a list of results, or a whole document with scores, as a file or as Python dicts.

Results may also be an N x 7 array, as in pycocotools, or Ultralytics' `predictions.json`.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import call, length_hint
from typing import Any

import numpy as np

from detmap._utils import parallel
from detmap._utils.arrays import Floats, Indices, new_column
from detmap._utils.tensors import as_array
from detmap.data.attributes import AttributeSource
from detmap.data.boxes import Boxes, BoxFormat
from detmap.data.catalog import Catalog, Key, as_number, stem_of
from detmap.data.columns_kernel import split_results
from detmap.data.dataset import Detections, GroundTruth, Origin, Rows
from detmap.data.names import plain_name
from detmap.data.options import ReadOptions
from detmap.data.shapes import SHAPES
from detmap.data.validation import WITHOUT_SCORES
from detmap.errors import INPUTS_IN_ORDER, InputError, quote
from detmap.formats.coco import lvis
from detmap.formats.coco.attributes import OtherKeys
from detmap.formats.coco.shapes import ShapeSource, box_field, box_numbers, shape_fields, unread_shapes, with_shapes
from detmap.formats.lookup import refer_to_classes, refer_to_images
from detmap.formats.registry import RowColumns, UnknownFormatError
from detmap.io.keys import coded, coded_numbers, flags_of, keys_of, size_of
from detmap.io.scanner.dicts_kernel import read_dicts
from detmap.io.scanner.fields import Field, Records
from detmap.io.scanner.json_document import BARE, Schema, is_json_lines, read_json
from detmap.io.source import Source, as_source

Document = Source | Mapping[str, Any] | Sequence[Mapping[str, Any]]

_ROW = [Field("image_id"), Field("category_id")]
_SCORE = Field("score", 1)
_CROWD_INDEX = Field("crowdIndex")  # with poses, it tells CrowdPose, as `vis_ratio` tells CityPersons
_IMAGE = [Field("id", is_distinct=True), Field("file_name", is_distinct=True)]
_CATEGORY = [Field("id"), Field("name")]
_GROUND_TRUTH: Schema = {
    "images": [*_IMAGE, Field("width"), Field("height"), *lvis.IMAGE_FIELDS],
    "categories": [*_CATEGORY, *lvis.CATEGORY_FIELDS],
    "annotations": [Field("area", 1), Field("iscrowd"), Field("ignore"), Field("difficult"), Field("vis_ratio")],
}
_RESULTS: Schema = {"images": _IMAGE, "categories": _CATEGORY}


def read_ground_truth(
    document: Source | Mapping[str, Any], options: ReadOptions, *, with_rotation: bool = True
) -> GroundTruth:
    """Read a COCO or LVIS ground truth. Without `with_rotation`, CVAT's boxes stay unrotated, as in pycocotools."""
    is_results = _first_value(document, "image_id", options) is not None  # before reading, which empties a pipe
    iou_type = options.get("iou_type")
    fields = [*_ROW, box_field(iou_type), *_GROUND_TRUTH["annotations"], *shape_fields(iou_type, of_objects=True)]
    with_rotation = with_rotation and iou_type in (None, "bbox")
    fields += [Field("attributes")] if with_rotation else []
    image_fields = [*_GROUND_TRUTH["images"], *([_CROWD_INDEX] if iou_type and SHAPES[iou_type].uses_sigmas else [])]
    schema = {**_GROUND_TRUTH, "images": image_fields, "annotations": fields}
    name, lists = _read_lists(document, schema, "the ground truth", options)
    if is_results:
        raise InputError(f"{name} is a list, as results are.", INPUTS_IN_ORDER)
    if missing := [key for key in ("images", "annotations") if key not in lists]:
        raise UnknownFormatError(f"{name} is not a COCO ground truth: it has no list of {' or '.join(missing)}.")
    rows, origin = lists["annotations"], coco_origin(name, "annotation")
    is_crowdpose = _CROWD_INDEX in image_fields and lists["images"].coded[_CROWD_INDEX.key].values
    ground_truth = GroundTruth(
        **_row_columns(rows, origin, options.get("gt_box_format")),
        area=rows.numbers["area"][:, 0],
        is_crowd=flags_of(rows.coded["iscrowd"], origin, "iscrowd"),
        is_difficult=np.logical_or(*(flags_of(rows.coded[key], origin, key) for key in ("ignore", "difficult"))),
        shape_source=ShapeSource(document, origin, options.get("encoding")),
        default_protocol="crowdpose" if is_crowdpose else None,
        likely_protocol=_likely_protocol(lists),
    )
    if with_rotation and rows.coded["attributes"].values:
        from detmap.formats.rotated import with_boxes_around_rotated

        ground_truth = with_boxes_around_rotated(ground_truth, rows)
    ground_truth, kept = _with_listed_images(with_shapes(ground_truth, rows, options), lists["images"], options)
    sizes = np.column_stack([_sizes(lists["images"], key)[kept] for key in ("width", "height")])
    other_keys = AttributeSource(OtherKeys(document, kept, options.get("encoding")), ground_truth.images)
    ground_truth = replace(ground_truth, image_sizes=sizes, attribute_sources=(other_keys,))
    return lvis.with_lvis_fields(_with_listed_classes(ground_truth, lists, options), lists)


def read_results(source: object, options: ReadOptions) -> Detections:
    """Read results from a file, from dicts or from an array."""
    if isinstance(source, list | tuple) and source and isinstance(source[0], Mapping):
        return read_detections(source, options)
    return read_detections(source, options) if isinstance(source, Source | Mapping) else read_array(source, options)


def _likely_protocol(lists: Mapping[str, Records]) -> str | None:
    """Name the benchmark that a field or a class of this ground truth is peculiar to."""
    if lists["annotations"].coded["vis_ratio"].values:
        return "citypersons"
    return "kaist" if "categories" in lists and "person?" in lists["categories"].coded["name"].values else None


def read_detections(document: Document, options: ReadOptions, *, with_areas: bool = False) -> Detections:
    """Read results from a file or from dicts. With `with_areas`, a record's own `area` counts, as in pycocotools."""
    iou_type = options.get("iou_type")
    fields = [*_ROW, box_field(iou_type), _SCORE, *shape_fields(iou_type, of_objects=False)]
    fields += [Field("area", 1)] if with_areas else []
    has_file_names = _first_value(document, "file_name", options) is not None  # before reading, which empties a pipe
    name, lists = _read_lists(document, {**_RESULTS, BARE: fields, "annotations": fields}, "the detections", options)
    rows = lists.get(BARE) or lists.get("annotations")
    if rows is None:
        raise UnknownFormatError(
            f"{name} holds no COCO results: expected a list of records, or a list under annotations."
        )
    if rows.count and not (rows.coded["image_id"].values or rows.coded["category_id"].values):
        raise UnknownFormatError(f"The records of {name} are not COCO results: they have no image_id or category_id.")
    if BARE not in lists and rows.count and not options.get("no_scores") and np.isnan(rows.numbers["score"]).all():
        raise InputError(f"{name} has no scores.", INPUTS_IN_ORDER, WITHOUT_SCORES)
    origin = coco_origin(name, "record" if BARE in lists else "annotation")
    if has_file_names:  # the versions of Ultralytics that write them count classes from 1
        origin = replace(origin, class_numbers="ids_from_one")
    detections = Detections(
        **_row_columns(rows, origin, options.get("box_format")),
        score=rows.numbers["score"][:, 0],
        unread_shapes=unread_shapes(rows),
    )
    detections = with_shapes(detections, rows, options)
    if with_areas and not (is_unstated := np.isnan(rows.numbers["area"][:, 0])).all():
        own = detections.boxes.areas() if detections.area is None else detections.area
        detections = replace(detections, area=np.where(is_unstated, own, rows.numbers["area"][:, 0]))
    if "images" in lists and lists["images"].count:
        detections, _ = _with_listed_images(detections, lists["images"], options)
    return _with_listed_classes(detections, lists, options)


def read_array(rows: object, options: ReadOptions) -> Detections:
    """Read N x 7 numbers: image_id, the box, score and category_id. They are copied, so the caller may reuse them."""
    origin = coco_origin("the detections", "row")
    table = as_array(rows, origin.name)
    if not table.size:
        table = np.empty((0, 7))
    if options.get("no_scores") and table.shape[1:] == (6,):
        table = np.insert(table, 5, 1, axis=1)
    if table.ndim != 2 or table.shape[1] != 7 or table.dtype.kind not in "fiu":
        raise InputError(
            f"the detections have shape {table.shape} and type {table.dtype}, but must be N x 7 numbers: "
            "image_id, x, y, width, height, score, category_id.",
            *([WITHOUT_SCORES] if table.shape[1:] == (6,) else []),
        )
    boxes, score = new_column((len(table), 4)), new_column(len(table))

    def copy(rows: slice) -> None:
        split_results(np.require(table[rows], np.float64, "A"), boxes=boxes[rows], score=score[rows])

    jobs: list[Callable[[], Any]] = [partial(coded_numbers, table[:, column]) for column in (0, 6)]
    jobs += [partial(copy, rows) for rows in parallel.row_ranges(len(table), cost=1 / 2)]
    image, label, *_ = parallel.map_parallel(call, jobs, len(table))
    return Detections(
        origin=origin,
        images=Catalog(keys_of(image, origin, "image_id")),
        classes=Catalog(keys_of(label, origin, "category_id")),
        image=image.codes,
        label=label.codes,
        boxes=Boxes(boxes, options.get("box_format") or "xywh"),
        score=score,
    )


def fits_ultralytics(document: Document, options: ReadOptions) -> bool:
    """Tell whether the first result has a `file_name` whose stem is its `image_id`, as recent versions write it."""
    if (file_name := _first_value(document, "file_name", options)) is None:
        return False
    image_id = _first_value(document, "image_id", options)
    return image_id is not None and as_number(image_id) == as_number(stem_of(file_name))


def read_ultralytics(document: Document, options: ReadOptions) -> Detections:
    """Read results whose `image_id` is the stem of the image file, or the number that the stem spells."""
    detections = read_detections(document, options)
    return replace(detections, images=Catalog(detections.images.ids, list(map(str, detections.images.ids))))


def content_beside_boxes(source: object, origin: Origin, options: ReadOptions) -> list[str]:
    """Name what any annotation of a ground truth holds that reading its boxes skipped, such as masks or scores."""
    shapes = {kind.coco_key: kind.noun for kind in SHAPES.values() if kind.has_box_beside}
    fields = [field._replace(unless=None) for field in shape_fields(None, of_objects=False) if field.key in shapes]
    if isinstance(source, Mapping) or as_source(origin.name).stamp():
        document = source if isinstance(source, Mapping) else as_source(origin.name)
        with suppress(InputError):  # a fault in what is not written is no reason to stop
            rows = _read_lists(document, {"annotations": [*fields, _SCORE]}, origin.name, options)[1]["annotations"]
            held = [shapes[key] for key, column in rows.lists.items() if (column.length > 0).any()]
            return held if np.isnan(rows.numbers["score"]).all() else [*held, "scores"]
    return [f"{', '.join(shapes.values())} or scores, if any,"]


def _first_value(document: Document, key: str, options: ReadOptions) -> str | None:
    """Return the text or whole number under `key` at the start of a bare list of records, if there is one."""
    if isinstance(document, Source):
        head = document.head(options.get("encoding"))
        if f'"{key}"' not in head:  # compiling the pattern takes longer than scanning a small file
            return None
        is_list = head.lstrip().startswith("[") or is_json_lines(document, options.get("encoding"))
        match = re.search(rf'"{key}"\s*:\s*(?:"([^"]*)"|(-?\d+))', head) if is_list else None
        return match and (match[1] or match[2])
    first = document[0] if isinstance(document, list | tuple) and document else None
    return str(first[key]) if isinstance(first, Mapping) and first.get(key) is not None else None


def _read_lists(document: Document, schema: Schema, role: str, options: ReadOptions) -> tuple[str, dict[str, Records]]:
    """Return what messages call the document, and the lists that it has of those in `schema`."""
    if isinstance(document, Source):
        return str(document), read_json(document, schema, options.get("encoding"))
    if not isinstance(document, Mapping):
        return role, {BARE: _read_dicts(document, schema.get(BARE, ()), role)}
    present = [key for key in schema if key != BARE and document.get(key) is not None]
    for key in present:
        if not isinstance(document[key], list | tuple):
            raise InputError(f"{key} must be a list of dicts, but is {quote(document[key])}.", location=role)
    return role, {key: _read_dicts(document[key], schema[key], f"{role}, {key}") for key in present}


def _read_dicts(records: Sequence[Mapping[str, Any]], fields: Sequence[Field], where: str) -> Records:
    columns = read_dicts(records, fields, where)
    unread = (field.key for field in fields if field.unless and field.key not in columns.numbers | columns.lists)
    return replace(columns, skipped_keys=[key for key in unread if records and length_hint(records[0].get(key))])


def coco_origin(name: str, unit: str) -> Origin:
    """Return an origin whose messages use COCO's keys."""
    return Origin(name, unit, image_word="image_id", class_word="category_id", box_word="bbox", class_numbers="ids")


def _row_columns(rows: Records, origin: Origin, box_format: BoxFormat | None) -> RowColumns:
    image, label = rows.coded["image_id"], rows.coded["category_id"]
    images = Catalog(keys_of(image, origin, "image_id"))
    classes = Catalog(list(map(as_number, keys_of(label, origin, "category_id"))))
    boxes = Boxes(box_numbers(rows), box_format or "xywh")
    return RowColumns(origin=origin, images=images, classes=classes, image=image.codes, label=label.codes, boxes=boxes)


def _with_listed_images(rows: Rows, records: Records, options: ReadOptions) -> tuple[Rows, Indices]:
    """Make the rows refer to the document's list of images. Also return the records that the images came from."""
    images, kept = _listed(records, Origin(rows.origin.name, "image"), "file_name")
    return refer_to_images(rows, images, images.find_ids(rows.images.ids), "its list of images", options), kept


def _with_listed_classes(rows: Rows, lists: dict[str, Records], options: ReadOptions) -> Rows:
    """Make the rows refer to the document's list of categories or, without one, to the classes that occur."""
    if "categories" not in lists or not lists["categories"].count:
        new_index, ids = coded(rows.classes.ids)
        return rows.with_classes(Catalog(ids, is_open=True), new_index)
    classes, _ = _listed(lists["categories"], Origin(rows.origin.name, "category"), "name")
    classes = replace(classes, names=classes.names and list(map(plain_name, classes.names)))
    return refer_to_classes(rows, classes, classes.find_ids(rows.classes.ids), "its list of categories", options)


def _listed(records: Records, origin: Origin, name_key: str) -> tuple[Catalog, Indices]:
    """Return the catalog of a list of images or categories, and the records that it keeps. A repeat counts once."""
    ids: list[Key] = records.coded["id"]._replace(values=keys_of(records.coded["id"], origin, "id")).tolist()
    names = shown = records.coded[name_key].tolist()
    if (types := set(map(type, names))) != {str}:
        has_names = not types <= {type(None)}
        shown = [str(key if name is None else name) for key, name in zip(ids, names, strict=True)] if has_names else []
    catalog = Catalog(ids, shown or None)
    if not catalog.has_repeated_ids():
        return catalog, np.arange(len(ids), dtype=np.int32)
    first: dict[Key, int] = {}
    for record, key in enumerate(ids):
        if names[first.setdefault(key, record)] != names[record]:
            problem = f"id {quote(key)} stands for both {quote(names[first[key]])} and {quote(names[record])}."
            raise InputError(problem, "Give each its own id.", location=origin.location(record))
    kept = np.fromiter(first.values(), np.int32)
    return catalog.take(kept), kept


def _sizes(images: Records, key: str) -> Floats:
    """Return the widths or heights, with NaN for an unusable one. Whatever needs it later refuses it."""
    column = images.coded[key]
    return np.array([*map(size_of, column.values), np.nan])[column.codes]
