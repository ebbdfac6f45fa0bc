"""KAIST's results: one text file, with rows of `image,left,top,width,height,score`. The image is its id plus one."""

import numpy as np

from detmap.data.boxes import Boxes
from detmap.data.catalog import Catalog
from detmap.data.dataset import Detections
from detmap.data.options import ReadOptions
from detmap.formats.text import sample_numbers
from detmap.io.keys import coded_numbers, keys_of
from detmap.io.scanner.lines import read_number_rows
from detmap.io.source import Source

PERSON = 1
_ROW = "image,left,top,width,height,score"


def fits(source: Source, options: ReadOptions) -> bool:
    """Tell whether one file has such rows, with commas, unless the options describe a layout of plain text."""
    if source.is_folder() or options.get("score_column") or options.get("box_format"):
        return False
    rows = sample_numbers(source, options, 6)
    image, score = rows[:, 0], rows[:, 5]
    has_layout = ((image >= 1) & (image % 1 == 0) & (np.abs(score) <= 1)).all() and (rows[:, 3:5] > 2).any()
    return bool(has_layout) and "," in source.head(options.get("encoding"))


def read_detections(file: Source, options: ReadOptions) -> Detections:
    """Read the detections, which are all of the category with id 1."""
    rows = read_number_rows(file, [file], _ROW, options.get("encoding"))
    table = rows.as_table(6, _ROW)
    image = coded_numbers(table[:, 0] - 1)
    return Detections(
        origin=rows.origin,
        images=Catalog(keys_of(image, rows.origin, "the image's number minus 1")),
        classes=Catalog([PERSON]),
        image=image.codes,
        label=np.zeros(len(table), np.int32),
        boxes=Boxes(table[:, 1:5].copy(), "xywh"),
        score=table[:, 5].copy(),
    )
