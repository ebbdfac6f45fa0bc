"""A table with one row per box: CSV, Parquet or a data frame. Open Images' CSV files are such tables."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from detmap.arrays import Flags, Floats
from detmap.boxes import Boxes, Layout
from detmap.catalog import Catalog
from detmap.dataset import Detections, GroundTruth
from detmap.errors import InputError, more_like_it, quote, some
from detmap.formats import table_columns as usual
from detmap.formats.keys import flags_of, refuse_value
from detmap.formats.options import Reading
from detmap.formats.scanner.fields import ABSENT, Coded
from detmap.formats.table import Columns, TableLike, is_frame, open_table

_EXPECTED = ("ImageID", "file_name", "xmin", "x1", "bbox", "class", "label", "score")
_CROWD, _DIFFICULT = ("iscrowd", "IsGroupOf", "crowd"), ("difficult", "is_difficult", "ignore")
_IN_LIST = re.compile(r"[^\s,;\[\]()]+")


def read_ground_truth(source: TableLike, reading: Reading) -> GroundTruth:
    """A row with an image and nothing else is an image without objects."""
    rows = _Rows(source, reading)
    crowd, difficult, area = rows.table.find(*_CROWD), rows.table.find(*_DIFFICULT), rows.table.find("area")
    sides = rows.size_columns()
    shared = rows.read([crowd, difficult], [area, *sides], reading.get("gt_box_format"))
    columns = rows.columns
    if sides and not (np.abs(columns.numbers[sides[0]] - shared["boxes"].sides()[0]) > 1).any():
        sides = []  # they are the box's after all
    truth = GroundTruth(
        **shared,
        area=columns.numbers[area] if area and not shared["boxes"].are_fractions() else None,
        is_crowd=_flags(columns, crowd),
        is_difficult=_flags(columns, difficult),
        image_sizes=usual.image_sizes_of(columns, sides, shared["images"], shared["image"]) if sides else None,
    ).where(~rows.is_blank)
    if (score := rows.table.find(*usual.SCORES)) and not rows.table.find("LabelName"):  # Open Images' is always 1
        truth = truth.noting(f"Read {rows.table.name} as a ground truth, without its column {quote(score)}.")
    return replace(truth, boxes=replace(truth.boxes, is_normalized=truth.boxes.are_fractions()))


def read_detections(source: TableLike, reading: Reading) -> Detections:
    rows = _Rows(source, reading)
    if (score := rows.table.find(*usual.SCORES)) is None:
        raise InputError(
            f"{rows.table.name} has no column of scores, such as score or confidence: it has "
            f"{some(rows.table.header, 20)}.\nGive the ground truth first and the detections second."
        )
    shared = rows.read([], [score], reading.get("box_format"))
    found = Detections(**shared, score=rows.columns.numbers[score]).where(~rows.is_blank)
    if rows.image_name is None:  # an id column is sought among the ground truth's ids first
        found = replace(found, images=Catalog(found.images.ids))
    is_open_images = rows.table.find("ImageID") and rows.table.find("LabelName") and rows.table.find("XMin")
    is_normalized = bool(is_open_images) and (not len(found) or np.median(found.boxes.values[:1000]) <= 1)
    return replace(found, boxes=replace(found.boxes, is_normalized=bool(is_normalized)))


class _Rows:
    """The columns that both sides have."""

    columns: Columns
    is_blank: Flags  # the row has neither a class nor a box

    def __init__(self, source: TableLike, reading: Reading) -> None:
        self._source: Any = source
        self.table = table = open_table(source, reading.get("encoding"), expected=_EXPECTED)
        self.image_name, self._image_id = table.find(*usual.IMAGE_NAMES), table.find(*usual.IMAGE_IDS)
        self._class_name = table.find(*usual.CLASS_NAMES, *usual.CLASS_IDS)
        self._class_id = next(
            (name for name in map(table.find, usual.CLASS_IDS) if name not in (None, self._class_name)), None
        )
        box = usual.find_box(table)
        if box is None:
            raise self._lacks("the box, such as xmin, ymin, xmax, ymax or x, y, width, height")
        self._box = box
        if not (self.image_name or self._image_id):
            raise self._lacks("the image, such as file_name or image_id")
        if self._class_name is None:
            raise self._lacks("the class, such as class, label or category_id")

    def size_columns(self) -> list[str]:
        """`width` and `height` are the image's, unless the box needs them."""
        spare = [name for name in map(self.table.find, ("width", "height")) if name and name not in self._box.names]
        named = [self.table.find(*usual.IMAGE_WIDTHS), self.table.find(*usual.IMAGE_HEIGHTS)]
        return list(filter(None, named)) if all(named) else spare if len(spare) == 2 else []

    def read(self, text: Sequence[str | None], numbers: Sequence[str | None], layout: Layout | None) -> dict[str, Any]:
        """Read these further columns too, and return the fields of `Annotations`."""
        box = self._box.names
        keys = list(filter(None, [self.image_name, self._image_id]))
        words = [self._class_name, self._class_id, *text, *(box if len(box) == 1 and not self._lists() else [])]
        chosen = list(filter(None, words)), list(filter(None, [*(box if len(box) == 4 else []), *numbers]))
        self.columns = columns = self.table.read([*keys, *chosen[0]], chosen[1], may_be_empty=[*chosen[0], *chosen[1]])
        values = np.column_stack([columns.numbers[name] for name in box]) if len(box) == 4 else self._unpacked(box[0])
        images, image = usual.images_of(columns, self.image_name, self._image_id)
        classes, label = self._classes(values)
        class_word = "category_id" if self._class_name == self.table.find("category_id") else "class"
        origin = replace(columns.origin, class_word=class_word)
        boxes = Boxes(values, layout or self._box.layout)
        return {"origin": origin, "images": images, "classes": classes, "image": image, "label": label, "boxes": boxes}

    def _classes(self, boxes: Floats) -> tuple[Catalog, Any]:
        columns, name = self.columns, str(self._class_name)
        self.is_blank = columns.coded[name].codes == ABSENT
        if not self.is_blank.any():
            return usual.table_classes(columns, name, self._class_id)
        if len(rows := np.flatnonzero(self.is_blank & ~np.isnan(boxes).all(axis=1))):
            raise InputError(f"{columns.origin.place(rows[0])}: there is a box but no class{more_like_it(len(rows))}.")
        if self.is_blank.all():
            return Catalog([], is_open=True), columns.coded[name].codes
        like = np.where(self.is_blank, self.is_blank.argmin(), np.arange(columns.count))  # any row with a class
        filled = {key: Coded(column.codes[like], column.values) for key, column in columns.coded.items()}
        return usual.table_classes(replace(columns, coded=filled), name, self._class_id)

    def _lists(self) -> bool:
        """Whether this is a data frame whose boxes are lists or arrays, and not their text."""
        return is_frame(self._source) and not any(isinstance(cell, str) for cell in self._cells()[:10])

    def _cells(self) -> list[Any]:
        column = self._source[self._box.names[0]]
        return list(column.to_pylist() if hasattr(column, "to_pylist") else column.to_list())

    def _unpacked(self, name: str) -> Floats:
        """A column whose cells are like `[10, 20, 30, 40]`."""
        if self._lists():
            column = Coded(np.arange(self.columns.count, dtype=np.int32), self._cells())
        else:
            column = self.columns.coded[name]
        boxes = np.full((len(column.values) + 1, 4), np.nan)
        for code, cell in enumerate(column.values):
            try:
                left, top, third, fourth = _IN_LIST.findall(cell) if isinstance(cell, str) else cell
                boxes[code] = float(left), float(top), float(third), float(fourth)
            except (TypeError, ValueError, OverflowError):
                refuse_value(
                    column, code, self.columns.origin, name, "A box is four numbers, such as [10, 20, 30, 40]."
                )
        return boxes[column.codes]

    def _lacks(self, what: str) -> InputError:
        return InputError(
            f"{self.table.name} has no column for {what}: its header is {some(self.table.header, 20)}.\n"
            "Name the columns so in the first row."
        )


def _flags(columns: Columns, name: str | None) -> Flags:
    if name is None:
        return np.zeros(columns.count, bool)
    column = columns.coded[name]
    values = ["0" if value == "-1" else value for value in column.values]  # Open Images' word for unknown
    return flags_of(Coded(column.codes, values), columns.origin, name)
