"""DOTA: a label file per image, of rows `x1 y1 ... x4 y4 class [difficulty]`, and a result file per class.

`Task1_ship.txt` has rows `image score x1 y1 ... x4 y4`, and `Task2_ship.txt` has upright boxes.
"""

import re

import numpy as np

from detmap.boxes import Boxes
from detmap.catalog import Catalog
from detmap.dataset import Detections, GroundTruth
from detmap.errors import InputError, quote
from detmap.formats.image_files import images_named_by, sample_rows, text_files
from detmap.formats.keys import classes_of, coded, is_number, refuse_value
from detmap.formats.options import Reading
from detmap.formats.rotated import with_rotated_boxes
from detmap.formats.scanner.lines import read_lines
from detmap.formats.source import Source
from detmap.formats.text import read_rows, read_scored_rows
from detmap.shapes.rotated import RotatedBoxes

_CORNERS = "x1 y1 x2 y2 x3 y3 x4 y4"
_RESULT_FILE = re.compile(r"task([12])_(.+)", re.IGNORECASE)
_CLASS_AND_DIFFICULTY = re.compile(r"(.*?)(?:[\s,;]+([0-9]+)(?:\.0*)?)?")


def fits_ground_truth(source: Source, reading: Reading) -> bool:
    rows = sample_rows(_label_folder(source), reading)
    return 2 * sum(len(row) > 8 and all(map(is_number, row[:8])) and not is_number(row[8]) for row in rows) > len(rows)


def fits_detections(source: Source, reading: Reading) -> bool:
    return any(_RESULT_FILE.fullmatch(file.stem) for file in source.files(".txt"))


def read_ground_truth(source: Source, reading: Reading) -> GroundTruth:
    folder = _label_folder(source)
    found = text_files(folder, reading)
    expected = f"{_CORNERS} class difficulty"
    lines = read_lines(folder, [file for _, file in found], 8, expected, reading.get("encoding"), name_is_last=True)
    names, is_difficult = [], []
    for code, words in enumerate(lines.name.values):
        parts = _CLASS_AND_DIFFICULTY.fullmatch(words)
        if not parts or any(map(is_number, re.split(r"[\s,;]+", parts[1])[1:])):
            refuse_value(lines.name, code, lines.origin, "the class", f"Expected `{expected}`.")
        names.append(parts[1])
        is_difficult.append(bool((parts[2] or "").strip("0")))
    classes, label = classes_of(lines.name._replace(values=names), lines.origin)
    truth = GroundTruth(
        origin=lines.origin,
        images=images_named_by(found),
        classes=classes,
        image=lines.file,
        label=label,
        boxes=Boxes(lines.numbers, "xyxy"),
        is_crowd=np.zeros(len(label), bool),
        is_difficult=np.array(is_difficult, bool)[lines.name.codes],
        default_protocol="dota",
    )
    return with_rotated_boxes(truth, RotatedBoxes(lines.numbers))


def read_detections(source: Source, reading: Reading) -> Detections:
    is_upright, by_class = _result_files(source, reading)
    files = list(by_class.values())
    if is_upright:
        lines, columns = read_scored_rows(source, files, "image", reading)
    else:
        lines = read_rows(source, files, 9, f"image score {_CORNERS}", reading)
        corners = np.ascontiguousarray(lines.numbers[:, 1:])
        columns = {"origin": lines.origin, "boxes": Boxes(corners, "xyxy"), "score": lines.numbers[:, 0].copy()}
    by_file = coded(list(by_class))
    classes, label = classes_of(by_file._replace(codes=lines.file), lines.origin)
    images = Catalog(lines.name.values, lines.name.values)
    detections = Detections(images=images, classes=classes, image=lines.name.codes, label=label, **columns)
    return detections if is_upright else with_rotated_boxes(detections, RotatedBoxes(corners))


def _label_folder(source: Source) -> Source:
    return source.folder("labelTxt") or source


def _result_files(source: Source, reading: Reading) -> tuple[bool, dict[str, Source]]:
    """Whether they are task 2's, and the files by class. Where none is named after a task, each is after its class."""
    files = source.files(".txt")
    named = [(match[1], match[2], file) for file in files if (match := _RESULT_FILE.fullmatch(file.stem))]
    named = named or [("1", file.stem, file) for file in files]
    tasks = {task for task, _, _ in named}
    chosen = "2" if "2" in tasks and ("1" not in tasks or reading.get("iou_type") == "bbox") else "1"
    by_class: dict[str, Source] = {}
    for task, name, file in named:
        if task == chosen and (other := by_class.setdefault(name, file)) is not file:
            raise InputError(f"{other} and {file} are both for {quote(name)}. Keep one run's files.")
    return chosen == "2", by_class
