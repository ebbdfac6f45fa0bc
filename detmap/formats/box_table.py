"""A table with one row per box: CSV, Parquet or a data frame. Open Images' CSV files are such tables."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from detmap._utils.arrays import Flags, Floats, Indices
from detmap.data.boxes import Boxes, BoxFormat
from detmap.data.catalog import Catalog, Key
from detmap.data.dataset import Detections, GroundTruth
from detmap.data.options import ReadOptions
from detmap.data.validation import WITHOUT_SCORES
from detmap.errors import INPUTS_IN_ORDER, InputError, more_like_it, quote, some
from detmap.formats.registry import RowColumns, UnknownFormatError
from detmap.formats.table_attributes import other_columns_of
from detmap.io.keys import class_key, classes_of, coded, flags_of, is_number, refuse_value
from detmap.io.scanner.fields import ABSENT, Coded
from detmap.io.table import Columns, Table, TableLike, open_table

# The usual names of columns. Letter case, spaces, `_` and `-` do not count. Of several in a table, the first is used.
IMAGE_NAMES = (
    *("file_name", "image_name", "image_file", "image_filename", "image_path", "img_name", "img_path", "file_path"),
    *("image", "img", "file", "path"),
)
IMAGE_IDS = ("image_id", "img_id", "frame", "frame_id")
IMAGE_WIDTHS, IMAGE_HEIGHTS = ("image_width", "img_width", "img_w"), ("image_height", "img_height", "img_h")
_CLASS_NAMES = ("class_name", "category_name", "label_name", "name", "label", "labels", "category", "class", "cls")
_CLASS_IDS = ("category_id", "class_id", "label_id", "class", "cls", "label")
_SCORES = ("score", "scores", "confidence", "conf", "probability", "prob")
_CROWD, _DIFFICULT = ("iscrowd", "IsGroupOf", "crowd"), ("difficult", "is_difficult", "ignore")
_CENTERS = ("cx cy", "xc yc", "xcenter ycenter", "xcentre ycentre", "centerx centery", "centrex centrey")
_SIZES = ("w h", "width height")
_BOXES: dict[BoxFormat, Sequence[str]] = {
    "xyxy": ("xmin ymin xmax ymax", "x1 y1 x2 y2", "x0 y0 x1 y1", "left top right bottom", "xtl ytl xbr ybr"),
    "cxcywh": list(map(" ".join, product(_CENTERS, _SIZES))),
    "xywh": list(map(" ".join, product(("x y", "left top", "xmin ymin", "x1 y1"), _SIZES))),
}
_STRINGS = "PredictionString"
_EXPECTED = ("ImageID", "file_name", "xmin", "x1", "bbox", "class", "label", "score", _STRINGS)
_LIST_ITEM = re.compile(r"[^\s,;\[\]()]+")


class BoxColumns(NamedTuple):
    """The columns of a table that hold the box."""

    names: list[str]  # four, or one that holds lists of four numbers
    box_format: BoxFormat


def find_box(table: Table) -> BoxColumns | None:
    """Return the columns of the box, or None if the table has none."""
    column_for = cache(lambda word: table.find(f"bbox{word}", f"box{word}", word) or "")
    for box_format, spellings in _BOXES.items():
        for words in map(str.split, spellings):
            if all(map(column_for, words)):
                return BoxColumns(list(map(column_for, words)), box_format)
    packed = table.find("bbox", "box")
    return BoxColumns([packed], "xywh") if packed else None


def read_ground_truth(source: TableLike, options: ReadOptions) -> GroundTruth:
    """Read the objects. A row with only an image stands for an image without objects."""
    table = open_table(source, options.get("encoding"), expected=_EXPECTED)
    if table.find(_STRINGS):
        from detmap.formats.prediction_string import read_usual_ground_truth

        return read_usual_ground_truth(table, options)
    box = _box_of(table, options.get("gt_box_format"))
    crowd, difficult, area = table.find(*_CROWD), table.find(*_DIFFICULT), table.find("area")
    size = _image_size_columns(table, box)
    columns, rows, has_box = _read_rows(table, box, [crowd, difficult], [area, *size])
    if size and not (np.abs(columns.numbers[size[0]] - rows["boxes"].sizes()[0]) > 1).any():
        size = []  # they are the box's width and height after all
    ground_truth = GroundTruth(
        **rows,
        area=columns.numbers[area] if area else None,
        is_crowd=_flags(columns, crowd),
        is_difficult=_flags(columns, difficult),
        image_sizes=image_sizes_of(columns, size, rows["images"], rows["image"]) if size else None,
    )
    known = (*IMAGE_NAMES, *IMAGE_IDS, *_CLASS_NAMES, *_CLASS_IDS, *_SCORES, "id")
    others = other_columns_of(table, {*box.names, *size, area, *map(table.find, known)}, ground_truth)
    ground_truth = replace(ground_truth, attribute_sources=(others,)).where(has_box)
    if (score := table.find(*_SCORES)) and not _is_open_images(table):  # whose Confidence is always 1
        notice = f"Read {table.name} as a ground truth, without its column {quote(score)}."
        ground_truth = ground_truth.with_notice(notice)
    if ground_truth.boxes.look_normalized():  # then the areas may be normalized too
        return replace(ground_truth.as_normalized(True), area=None)
    return ground_truth


def read_detections(source: TableLike, options: ReadOptions) -> Detections:
    """Read the detections. Only those in Open Images' columns count as normalized without being declared so."""
    table = open_table(source, options.get("encoding"), expected=_EXPECTED)
    if table.find(_STRINGS):
        from detmap.formats.prediction_string import read_usual_detections

        return read_usual_detections(table, options)
    box = _box_of(table, options.get("box_format"))
    if (score := table.find(*_SCORES)) is None and not options.get("no_scores"):
        problem = f"{table.name} has no column of scores, such as score or confidence: it has {some(table.header, 20)}."
        raise InputError(problem, INPUTS_IN_ORDER, WITHOUT_SCORES)
    columns, rows, has_box = _read_rows(table, box, [], [score])
    detections = Detections(**rows, score=columns.numbers[score] if score else np.ones(len(has_box))).where(has_box)
    if table.find(*IMAGE_NAMES) is None:  # an id is looked up among the ground truth's ids first
        detections = replace(detections, images=Catalog(detections.images.ids))
    sample = detections.boxes.values[:1000]
    return detections.as_normalized(_is_open_images(table) and bool(2 * (sample <= 1).sum() >= sample.size))


def images_of(columns: Columns, name: str | None, key: str | None) -> tuple[Catalog, Indices]:
    """Return the images that a column of names, one of ids, or both give, and each row's index among them."""
    if name is None:
        column = columns.coded[str(key)]
        image, ids = coded(list(map(_image_id, column.values)))
        return Catalog(ids, list(map(str, ids)) if str in map(type, ids) else None), image[column.codes]
    image, names = columns.coded[name]
    paired = _paired_values(columns, columns.coded[name], key)
    return Catalog(names if paired is None else list(map(_image_id, paired)), names), image


def image_sizes_of(columns: Columns, names: Sequence[str], images: Catalog, image: Indices) -> Floats:
    """Return each image's width and height from two columns, with NaN for empty or 0. Its rows must agree."""
    by_row = np.column_stack([columns.numbers[name] for name in names])
    is_known = (by_row > 0).all(axis=1)
    sizes = np.full((len(images), 2), np.nan)
    sizes[image[is_known]] = by_row[is_known]
    if len(rows := np.flatnonzero(is_known & (sizes[image] != by_row).any(axis=1))):
        problem = f"{quote(images.title(image[rows[0]]))} has another {' and '.join(names)} further down."
        raise InputError(problem, location=columns.origin.location(rows[0]))
    return sizes


def _box_of(table: Table, box_format: BoxFormat | None) -> BoxColumns:
    if (box := find_box(table)) is None:
        raise _lacking(table, "the box, such as xmin, ymin, xmax, ymax or x, y, width, height", UnknownFormatError)
    return BoxColumns(box.names, box_format or box.box_format)


def _read_rows(
    table: Table, box: BoxColumns, text: Sequence[str | None], numbers: Sequence[str | None]
) -> tuple[Columns, RowColumns, Flags]:
    """Read the image, class and box of each row, and the columns `text` and `numbers`. Mark the rows with a box."""
    image_keys = table.find(*IMAGE_NAMES), table.find(*IMAGE_IDS)
    class_keys = list(dict.fromkeys(filter(None, map(table.find, (*_CLASS_NAMES, *_CLASS_IDS)))))
    if not any(image_keys):
        raise _lacking(table, "the image, such as file_name or image_id")
    is_text = len(box.names) == 1 and not table.holds_lists(box.names[0])
    words = list(filter(None, [*class_keys, *text, *(box.names if is_text else [])]))
    floats = list(filter(None, [*(box.names if len(box.names) == 4 else []), *numbers]))
    columns = table.read([*filter(None, image_keys), *words], floats, may_be_empty=[*words, *floats])
    if len(box.names) == 4:
        values = np.column_stack([columns.numbers[name] for name in box.names])
    else:
        values = _parse_lists(columns, box.names[0]) if is_text else table.read_lists(box.names[0], 4)
    images, image = images_of(columns, *image_keys)
    origin, boxes = columns.origin, Boxes(values, box.box_format)
    if class_keys:
        name, key = _class_columns(table, columns, class_keys)
        has_box = columns.coded[name].codes != ABSENT
        filled = columns if has_box.all() else _with_classes_filled(columns, has_box, values)
        classes, label = _classes(filled, name, key)
        if name == table.find("category_id"):
            origin = replace(origin, class_word="category_id", class_numbers="ids")
    else:
        has_box = ~np.isnan(values).all(axis=1)
        classes, label = Catalog(["object"], ["object"], is_open=True), np.zeros(columns.count, np.int32)
        read = {"", *columns.coded, *columns.numbers, *box.names}
        origin = replace(origin, instead_of_classes=[title for title in table.header if title not in read])
    rows = RowColumns(origin=origin, images=images, classes=classes, image=image, label=label, boxes=boxes)
    return columns, rows, has_box


def _is_open_images(table: Table) -> bool:
    return all(map(table.find, ("ImageID", "LabelName", "XMin")))


def _image_size_columns(table: Table, box: BoxColumns) -> list[str]:
    """Find the columns of the image's width and height. `width` and `height` may be those, unless the box uses them."""
    named = list(filter(None, [table.find(*IMAGE_WIDTHS), table.find(*IMAGE_HEIGHTS)]))
    spare = [name for name in map(table.find, ("width", "height")) if name and name not in box.names]
    return next((pair for pair in (named, spare) if len(pair) == 2), [])


def _class_columns(table: Table, columns: Columns, keys: list[str]) -> tuple[str, str | None]:
    """Return the column that gives the classes, by name if any does, and the column of those names' numbers."""
    numbered = [key for key in keys if all(map(is_number, columns.coded[key].values))]
    filled = [key for key in numbered if columns.coded[key].values]
    number = next((key for key in map(table.find, _CLASS_IDS) if key in filled), None)
    name = next((key for key in keys if key not in numbered), None)
    return (name, number) if name else (number or (filled or keys)[0], None)


def _with_classes_filled(columns: Columns, has_class: Flags, boxes: Floats) -> Columns:
    """Give the rows of images without boxes the text of another row, so that every row has a class."""
    if len(rows := np.flatnonzero(~has_class & ~np.isnan(boxes).all(axis=1))):
        problem = f"there is a box but no class{more_like_it(len(rows))}."
        raise InputError(problem, location=columns.origin.location(rows[0]))
    stand_in = np.where(has_class, np.arange(columns.count), has_class.argmax())
    filled = {title: Coded(column.codes[stand_in], column.values) for title, column in columns.coded.items()}
    return replace(columns, coded=filled)


def _classes(columns: Columns, name: str, key: str | None) -> tuple[Catalog, Indices]:
    """Do for classes what `images_of` does for images."""
    if not columns.coded[name].values:
        return Catalog([], is_open=True), columns.coded[name].codes
    classes, label = classes_of(columns.coded[name], columns.origin, by_position=False)
    paired = None if classes.names is None else _paired_values(columns, Coded(label, list(classes.ids)), key)
    ids = [number for number in map(class_key, paired or ()) if isinstance(number, int)]
    return Catalog(ids, classes.names, is_open=True) if len(ids) == len(classes) else classes, label


def _paired_values(columns: Columns, by: Coded, key: str | None) -> list[str] | None:
    """Return the value of the column `key` for each value of `by`, if the two correspond one to one."""
    if key is None or columns.coded[key].codes.min(initial=0) < 0:
        return None
    other = columns.coded[key]
    codes = np.zeros(len(by.values), np.int32)
    codes[by.codes] = other.codes
    is_paired = (codes[by.codes] == other.codes).all() and len(set(codes.tolist())) == len(codes)
    return [other.values[code] for code in codes.tolist()] if is_paired else None


def _image_id(word: str) -> Key:
    """Turn `17`, and the `17.0` that a data frame makes of it, into a number. `0017` and `1e5` stay names."""
    digits = word.removesuffix(".0")
    is_whole = digits.isascii() and digits.isdigit() and len(digits) < 100 and (digits == "0" or digits[0] != "0")
    return int(digits) if is_whole else word


def _parse_lists(columns: Columns, name: str) -> Floats:
    """Parse a column of text such as `[10, 20, 30, 40]` into N x 4 numbers."""
    column = columns.coded[name]
    boxes = []
    for code, cell in enumerate(column.values):
        try:
            first, second, third, fourth = map(float, _LIST_ITEM.findall(cell))
        except ValueError:
            refuse_value(column, code, columns.origin, name, "A box is four numbers, such as [10, 20, 30, 40].")
        boxes.append((first, second, third, fourth))
    return np.array([*boxes, [np.nan] * 4])[column.codes]


def _flags(columns: Columns, name: str | None) -> Flags:
    if name is None:
        return np.zeros(columns.count, bool)
    column = columns.coded[name]
    values = ["0" if value == "-1" else value for value in column.values]  # Open Images writes -1 for unknown
    return flags_of(Coded(column.codes, values), columns.origin, name)


def _lacking(table: Table, what: str, error: type[InputError] = InputError) -> InputError:
    problem = f"{table.name} has no column for {what}: its header is {some(table.header, 20)}."
    return error(problem, "Name the columns in the first row.")
