"""LabelMe: one JSON file per image, named after it. Each shape, or group of shapes, is one object."""

import base64
import io
import math
import sys
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from detmap._utils.arrays import Flags
from detmap.data.boxes import Boxes
from detmap.data.dataset import GroundTruth, Origin
from detmap.data.options import ReadOptions
from detmap.errors import InputError, Location, quote
from detmap.formats.drawing import MOST_BITMAP_PIXELS, Bitmap, Drawing, OtherFields
from detmap.formats.folders import image_file_beside, images_named_by, parse_json
from detmap.io.batches import Batch, run_batches
from detmap.io.keys import classes_of, coded, flags_of, size_of
from detmap.io.source import Source

_IGNORE = "__ignore__"  # marks regions that LabelMe's own converters leave out
_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_ROTATED = ("oriented_rectangle", "rotation")  # the second is X-AnyLabeling's


def read_ground_truth(source: Source, options: ReadOptions) -> GroundTruth:
    """Read a folder of files, or a single file."""
    files, shapes = source.files(".json"), _ShapeRows()

    def add_files(batch: Batch) -> None:
        for file, content in zip(batch.files, batch.contents, strict=True):
            shapes.add_file(parse_json(file.decode(content, options.get("encoding")), file), file)

    run_batches(source, files, lambda batch: batch, add_files)  # only the reading can do without the GIL
    image = np.repeat(np.arange(len(files), dtype=np.int32), shapes.counts)
    origin = Origin(str(source), "shape", list(map(str, files)), image, np.array(shapes.numbers, np.int32))
    classes, label = classes_of(coded(shapes.labels), origin, by_position=False)
    image_sizes = np.array(shapes.sizes).reshape(-1, 2)
    ground_truth = GroundTruth(
        origin=origin,
        images=replace(images_named_by([("", file) for file in files]), image_files=shapes.image_files),
        classes=classes,
        image=image,
        label=label,
        boxes=Boxes(shapes.drawing.boxes(), "xyxy"),
        is_crowd=np.zeros(len(image), bool),
        is_difficult=flags_of(coded(shapes.difficult), origin, "difficult"),
        image_sizes=image_sizes,
    )
    return shapes.drawing.finish(shapes.fields.attach(ground_truth), image_sizes, options.get("iou_type"))


class _ShapeRows:
    """The shapes of many files, as flat lists. Shapes with one label and one `group_id` are one object."""

    def __init__(self) -> None:
        self.counts: list[int] = []
        self.sizes: list[float] = []
        self.image_files: list[str] = []
        self.numbers: list[int] = []
        self.labels: list[str] = []
        self.difficult: list[str] = []
        self.drawing, self.fields = Drawing(fills_boxes=True), OtherFields()

    def add_file(self, document: object, file: Source) -> None:
        if not isinstance(document, dict) or not isinstance(document.get("shapes"), list):
            raise InputError(f"{file} is not a LabelMe file: it has no list of shapes.", "Move it out of the folder.")
        before = len(self.labels)
        if isinstance(flags := document.get("flags"), dict):
            for name, value in flags.items():
                self.fields.of_images[f"flags.{name}"][len(self.counts)] = value
        for number, shape in enumerate(document["shapes"], 1):
            try:
                self._add_shape(shape, number)
            except (KeyError, TypeError, ValueError, OverflowError, AttributeError):
                problem = f"expected a label and pairs of numbers, but found {quote(shape)}."
                raise InputError(problem, location=Location(str(file), "shape", number)) from None
        self.counts.append(len(self.labels) - before)
        self.sizes += size_of(document.get("imageWidth")), size_of(document.get("imageHeight"))
        self.image_files.append(image_file_beside(file, document.get("imagePath")))

    def _add_shape(self, shape: dict[str, Any], number: int) -> None:
        label, points, kind, row = shape["label"], shape["points"], shape.get("shape_type"), len(self.labels)
        if type(label) is not str or type(points) is not list or not points:
            raise TypeError
        if label == _IGNORE or kind in _WITHOUT_AREA:
            self.drawing.left_out[label if label == _IGNORE else str(kind)] += 1
            return
        _draw(shape, kind, points, self.drawing)
        if (group := shape.get("group_id")) is not None:
            self.drawing.groups[len(self.counts), label.strip(), group].append(row)
        if isinstance(flags := shape.get("flags"), dict):
            for name, value in flags.items():
                self.fields.of_objects[f"flags.{name}"][row] = value
        self.numbers.append(number)
        self.labels.append(sys.intern(label))
        self.difficult.append(sys.intern(str(shape.get("difficult", ""))))


def _draw(shape: dict[str, Any], kind: object, points: list[Any], drawing: Drawing) -> None:
    if len(points) != 2:
        flat = [float(number) for x, y in points for number in (x, y)]
        if kind == "rectangle":  # X-AnyLabeling writes all four corners
            corners = np.reshape(flat, (-1, 2))
            drawing.corners += *corners.min(axis=0), *corners.max(axis=0)
        else:
            drawing.add_polygon(flat, is_rotated_box=kind in _ROTATED and len(points) == 4)
        return
    (left, top), (right, bottom) = points
    left, top, right, bottom = float(left), float(top), float(right), float(bottom)
    if kind == "circle":
        radius = math.hypot(right - left, bottom - top)
        drawing.add_ellipse(left, top, radius, radius)
        return
    if right < left:
        left, right = right, left
    if bottom < top:
        top, bottom = bottom, top
    if kind == "mask":  # both corners are pixels of the mask
        bitmap = Bitmap(int(left), int(top), partial(_pixels, shape.get("mask")))
        drawing.add_bitmap((bitmap.left, bitmap.top, int(right) + 1, int(bottom) + 1), bitmap)
    else:
        drawing.corners += left, top, right, bottom


def _pixels(text: object) -> Flags:
    """Decode a PNG file in Base64."""
    from PIL.PngImagePlugin import PngImageFile

    with PngImageFile(io.BytesIO(base64.b64decode(str(text)))) as png:
        if png.width * png.height > MOST_BITMAP_PIXELS or len(png.getbands()) > 1:
            raise ValueError
        return np.asarray(png).astype(bool)
