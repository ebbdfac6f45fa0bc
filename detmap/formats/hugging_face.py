"""A Hugging Face data set: one row per image, with a column `objects`, as JSON Lines, Parquet or a `Dataset`.

`objects` is a record of lists, such as `{"bbox": [[...], ...], "category": [...]}`, or a list of records. All three
sources become an Arrow table, without the bytes of the images.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from detmap._utils.arrays import Floats, Indices
from detmap.data.boxes import Boxes
from detmap.data.catalog import Catalog
from detmap.data.dataset import GroundTruth, Origin
from detmap.data.options import ReadOptions
from detmap.errors import InputError, Option, Phrase, quote
from detmap.formats.box_table import image_sizes_of, images_of
from detmap.formats.class_names import with_class_list
from detmap.formats.registry import UnknownFormatError
from detmap.formats.splits import choose_split
from detmap.io.keys import classes_of, flags_of, keys_of
from detmap.io.scanner.json_document import is_json_lines, read_json
from detmap.io.source import Source
from detmap.io.table import Columns, arrow
from detmap.io.table.parquet import ParquetTable, text_of

_IMAGE_NAMES, _IMAGE_IDS, _SIZE = ("file_name", "image_file_name", "image"), ("image_id", "id"), ("width", "height")
_COLUMNS = ("objects", *_IMAGE_NAMES, *_IMAGE_IDS, *_SIZE)
_BOXES = ("bbox", "bboxes", "boxes")
_CLASSES = ("category", "categories", "category_id", "label", "labels")
_CROWD = ("iscrowd", "is_crowd")
_SHARD = re.compile(r"-\d{5}-of-\d{5}.*")  # as in test-00000-of-00002.parquet
_PARQUET = (".parquet", ".pq")


def fits(source: Any, options: ReadOptions) -> bool:
    """Tell whether a table, a file, or a file in a folder has a column `objects` that is not plain text."""
    if not isinstance(source, Source):
        names = list(getattr(source, "column_names", None) or source.columns)
        return "objects" in names and "bbox" not in names
    if source.is_folder():
        return bool(_files_in(source, options))
    if source.suffix not in _PARQUET:
        return bool(re.search(r'"objects"\s*:', source.head(options.get("encoding"))))
    table = ParquetTable(source) if source.size() is not None else None
    return table is not None and "objects" in table.header and table.holds_lists("objects")


def read_ground_truth(source: Any, options: ReadOptions) -> GroundTruth:
    """Read the objects. The names of a `ClassLabel` are the list of classes."""
    name = str(source) if isinstance(source, Source) else "the data set"
    split, files = _choose_files(source, options) if isinstance(source, Source) else (None, [])
    try:
        parts = [_read_file(file, options) for file in files] or [_read_object(source)]
        table = pa.concat_tables(parts, promote_options="permissive")
        if "objects" not in table.column_names:
            raise UnknownFormatError(f"{name} has no column objects.")
        ground_truth, class_key = _ground_truth(table, Origin(name, "row", box_word="bbox"), options)
    except pa.ArrowException as error:
        raise InputError(f"{name} cannot be read as a data set of boxes: {quote(str(error))}.") from None
    if names := _class_names(table.schema, class_key):
        ground_truth = with_class_list(ground_truth, Catalog(range(len(names)), names), options)
    return replace(ground_truth, split=split)


def _files_in(folder: Source, options: ReadOptions) -> list[Source]:
    return [file for suffix in (".jsonl", *_PARQUET) for file in folder.files(suffix) if fits(file, options)]


def _choose_files(source: Source, options: ReadOptions) -> tuple[str | None, list[Source]]:
    """Return the split that is to be read, and its shards."""
    splits: dict[str, list[Source]] = {}
    for file in _files_in(source, options) if source.is_folder() else [source]:
        splits.setdefault(_SHARD.sub("", file.stem), []).append(file)
    split = choose_split(source, list(splits), options)
    return split, splits[split]


def _read_file(file: Source, options: ReadOptions) -> pa.Table:
    if file.suffix in _PARQUET:
        return _without_pixels(ParquetTable(file).read_nested(_COLUMNS, leaving_out=".bytes"))
    import pyarrow.json

    if file.size() is not None:
        read_json(file, {}, options.get("encoding"))  # it names the record at fault, and limits the nesting
        if not is_json_lines(file, options.get("encoding")):
            raise UnknownFormatError(f"{file} does not have one record per line.")
    data = file.read_text(options.get("encoding")).encode()
    whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
    return _without_pixels(pyarrow.json.read_json(arrow.reader_of(data), whole))


def _read_object(data: Any) -> pa.Table:
    """Read a `Dataset` in batches of Arrow, which decodes no image, or else convert a data frame."""
    if not hasattr(data, "with_format"):
        return _without_pixels(pa.table(data))
    parts = list(map(_without_pixels, data.with_format("arrow").iter(batch_size=1000)))
    if not parts:
        raise InputError("the data set has no rows.")
    return pa.concat_tables(parts).replace_schema_metadata(data.features and data.features.arrow_schema.metadata)


def _without_pixels(table: pa.Table) -> pa.Table:
    """Keep the columns that are read, with only the path of each image."""
    table = table.select([name for name in table.column_names if name in _COLUMNS])
    if "image" in table.column_names and table["image"].type not in (pa.string(), pa.large_string()):
        flat = table.select(["image"]).flatten()
        table = table.drop_columns("image")
        return table.append_column("image", flat["image.path"]) if "image.path" in flat.column_names else table
    return table


def _ground_truth(table: pa.Table, rows: Origin, options: ReadOptions) -> tuple[GroundTruth, str]:
    """Return the ground truth, and the field that gave its classes."""
    fields, counts = _objects(table["objects"].combine_chunks(), rows)
    row = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    origin = replace(rows, row_number=row + 1)
    box_key, class_key = (_find(keys, fields, origin) for keys in (_BOXES, _CLASSES))
    column = text_of(pa.chunked_array([fields[class_key]]))
    classes, label = classes_of(column._replace(values=keys_of(column, origin, class_key)), origin, by_position=False)
    crowd = next((key for key in _CROWD if key in fields), None)
    no_flags = np.zeros(len(row), bool)
    images, image, sizes = _images(table, rows)
    ground_truth = GroundTruth(
        origin=origin,
        images=images,
        classes=classes,
        image=image[row],
        label=label,
        boxes=Boxes(_boxes(fields[box_key], origin), options.get("gt_box_format") or "xywh"),
        area=_floats(fields["area"]) if "area" in fields else None,
        is_crowd=flags_of(text_of(pa.chunked_array([fields[crowd]])), origin, crowd) if crowd else no_flags,
        is_difficult=no_flags,
        image_sizes=sizes,
    )
    if options.get("gt_box_format") is None:
        _refuse_corners(ground_truth)
    if ground_truth.boxes.look_normalized():  # then the areas may be normalized too
        ground_truth = replace(ground_truth.as_normalized(True), area=None)
    if isinstance(images.ids, range):
        ground_truth = ground_truth.with_notice(f"{rows.name} does not name its images, so their ids count from 0.")
    return ground_truth, class_key


def _objects(column: pa.Array, rows: Origin) -> tuple[dict[str, pa.Array], Indices]:
    """Return the fields of all objects by name, and the number of objects in each row."""
    is_record_of_lists = pa.types.is_struct(column.type)
    records = column.flatten() if pa.types.is_nested(column.type) and not is_record_of_lists else column
    if not pa.types.is_struct(records.type):
        raise UnknownFormatError(f"the column objects of {rows.name} holds no records.")
    fields = dict(zip((each.name for each in records.type), records.flatten(), strict=True))
    if not is_record_of_lists:
        return fields, _lengths(column)
    box_key = _find(_BOXES, fields, rows)
    lengths, keys = _lengths(fields[box_key]), sorted(fields.keys() & {box_key, *_CLASSES, "area", *_CROWD})
    for key in keys:
        if len(uneven := np.flatnonzero(_lengths(fields[key]) != lengths)):
            raise InputError(f"{key} and {box_key} differ in length.", location=rows.location(uneven[0]))
    return {key: fields[key].flatten() for key in keys}, lengths


def _find(keys: Sequence[str], fields: dict[str, pa.Array], origin: Origin) -> str:
    if key := next((key for key in keys if key in fields), None):
        return key
    raise UnknownFormatError(f"the objects of {origin.name} have no {' or '.join(keys)}.")


def _lengths(lists: pa.Array) -> Indices:
    """Return the length of each list, with 0 for null."""
    item_type = getattr(lists.type, "value_type", pa.float64())
    return arrow.values_of(lists.cast(pa.list_(item_type)).value_lengths(), np.int32, 0)


def _floats(array: pa.Array) -> Floats:
    return arrow.values_of(array.cast(pa.float64(), safe=False), np.float64, np.nan).copy()


def _boxes(lists: pa.Array, origin: Origin) -> Floats:
    if len(rows := np.flatnonzero(_lengths(lists) != 4)):
        problem = f"bbox is {quote(lists[int(rows[0])].as_py())}, but must be a list of 4 numbers."
        raise InputError(problem, location=origin.location(rows[0]))
    return _floats(lists.flatten()).reshape(-1, 4) if len(lists) else np.empty((0, 4))


def _images(table: pa.Table, rows: Origin) -> tuple[Catalog, Indices, Floats | None]:
    """Return the images, each row's index among them, and their sizes. A column counts if it tells all rows apart."""
    texts = {key: text_of(table[key]) for key in (*_IMAGE_NAMES, *_IMAGE_IDS) if key in table.column_names}
    usable = [key for key, column in texts.items() if len(column.values) == len(table)]
    name, key = (next((each for each in keys if each in usable), None) for keys in (_IMAGE_NAMES, _IMAGE_IDS))
    if not usable and (faulty := [each for each in texts if each != "image"]):
        problem = f"{faulty[0]} is missing or repeated in some rows."
        raise InputError(problem, "Give one row per image.", location=rows.name)
    numbers = {each: _floats(table[each].combine_chunks()) for each in _SIZE if each in table.column_names}
    columns = Columns(len(table), numbers, texts, rows)
    by_position = Catalog(range(len(table))), np.arange(len(table), dtype=np.int32)
    images, image = images_of(columns, name, key) if usable else by_position
    return images, image, image_sizes_of(columns, _SIZE, images, image) if len(numbers) == 2 else None


def _refuse_corners(ground_truth: GroundTruth) -> None:
    """Refuse boxes whose stated areas are those of corners. Many data sets hold corners, and nothing declares it."""
    if ground_truth.area is None:
        return
    as_corners = Boxes(ground_truth.boxes.values, "xyxy").areas()
    fitting = [np.isclose(areas, ground_truth.area, 0.01).sum() for areas in (as_corners, ground_truth.boxes.areas())]
    if fitting[0] > max(fitting[1], len(ground_truth) / 2):
        raise InputError(
            f"the areas of {ground_truth.origin.name} fit boxes of two corners, not of a corner and a size.",
            Phrase("Pass ", Option(gt_box_format="xyxy"), " for corners."),
            Phrase("Pass ", Option(gt_box_format="xywh"), " to read them as they are."),
        )


def _class_names(schema: pa.Schema, key: str) -> list[str]:
    """Return the names of a `ClassLabel`. Versions of `datasets` differ in how they nest it in the features."""

    def within_lists(feature: Any) -> Any:
        feature = feature[0] if isinstance(feature, list) else feature
        return feature.get("feature", feature)

    with suppress(LookupError, TypeError, AttributeError, ValueError, RecursionError):
        objects = json.loads(schema.metadata[b"huggingface"])["info"]["features"]["objects"]
        return list(map(str, within_lists(within_lists(objects)[key])["names"]))
    return []
