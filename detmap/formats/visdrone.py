"""VisDrone-DET: a text file per image, with rows of `left,top,width,height,score,class,truncation,occlusion`."""

from dataclasses import replace

import numpy as np

from detmap._utils.arrays import Floats
from detmap.data.attributes import Attribute, AttributeSource
from detmap.data.boxes import Boxes
from detmap.data.catalog import Catalog
from detmap.data.dataset import Detections, GroundTruth
from detmap.data.options import ReadOptions
from detmap.errors import INPUTS_IN_ORDER, InputError
from detmap.formats.folders import images_named_by, text_files
from detmap.formats.registry import RowColumns
from detmap.formats.text import sample_numbers
from detmap.io.scanner.lines import read_number_rows
from detmap.io.source import Source

_EXPECTED = "left,top,width,height,score,class,truncation,occlusion"
_NAMES = ("ignored regions", "pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle")
CLASSES = Catalog(list(range(12)), [*_NAMES, "bus", "motor", "others"])


def fits(source: Source, options: ReadOptions) -> bool:
    """Tell whether the first rows have eight numbers: a box in pixels, a score, a class, and two small flags."""
    rows = sample_numbers(source, options, 8)
    has_flags = set(rows[:, 5]) <= set(CLASSES.ids) and set(rows[:, 6:].flat) <= {-1, 0, 1, 2}
    return bool(has_flags and (rows[:, 2:4] > 1).any())


def read_ground_truth(folder: Source, options: ReadOptions) -> GroundTruth:
    """Read the objects. The image sizes come from the folder `images` beside the annotations, if there is one."""
    columns, table = _read(folder, options)
    if len(rows := np.flatnonzero(~np.isin(table[:, 4], (0, 1)))):
        problem = f"the score is {table[rows[0], 4]:g}, but must be 0 or 1 in a ground truth."
        raise InputError(problem, INPUTS_IN_ORDER, location=columns["origin"].location(int(rows[0])))
    flags = [Attribute.of(name, "object", table[:, at]) for at, name in enumerate(("truncation", "occlusion"), 6)]
    images = columns["images"]
    if image_folder := folder.parent().folder("images"):
        image_files = [image_folder.joined(f"{name}.jpg").path for name in images.ids]
        columns["images"] = replace(images, image_files=image_files)
    return GroundTruth(
        **columns,
        is_crowd=np.zeros(len(table), bool),
        is_difficult=table[:, 4] == 0,
        attribute_sources=(AttributeSource.of(flags, images),),
        default_protocol="visdrone",
    )


def read_detections(folder: Source, options: ReadOptions) -> Detections:
    """Read the detections, in the order of their rows."""
    columns, table = _read(folder, options)
    return Detections(**columns, score=table[:, 4].copy())


def _read(folder: Source, options: ReadOptions) -> tuple[RowColumns, Floats]:
    files = text_files(folder, options)
    rows = read_number_rows(folder, [file for _, file in files], _EXPECTED, options.get("encoding"))
    table = rows.as_table(8, _EXPECTED)
    if len(unknown := np.flatnonzero(~np.isin(table[:, 5], CLASSES.ids))):
        problem = f"the class is {table[unknown[0], 5]:g}, but VisDrone's are 0 to 11."
        raise InputError(problem, f"Expected `{_EXPECTED}`.", location=rows.origin.location(int(unknown[0])))
    columns = RowColumns(
        origin=rows.origin,
        images=images_named_by(files),
        classes=CLASSES,
        image=rows.file,
        label=table[:, 5].astype(np.int32),
        boxes=Boxes(table[:, :4].copy(), "xywh"),
    )
    return columns, table
