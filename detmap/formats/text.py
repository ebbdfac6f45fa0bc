"""One text file per image, named after it. Objects are `class box [difficult]`, detections `class score box`."""

from collections.abc import Sequence

import numpy as np

from detmap.boxes import Boxes
from detmap.catalog import Catalog
from detmap.dataset import Detections, GroundTruth
from detmap.errors import InputError
from detmap.formats.keys import classes_of, is_number, refuse_value
from detmap.formats.options import Reading
from detmap.formats.scanner.fields import ABSENT
from detmap.formats.scanner.lines import Lines, read_lines
from detmap.formats.source import Source

_BOX_WORDS = {
    "xyxy": "left top right bottom",
    "xywh": "left top width height",
    "cxcywh": "centre-x centre-y width height",
    "yxyx": "top left bottom right",
}


def read_ground_truth(folder: Source, reading: Reading) -> GroundTruth:
    layout = reading.get("gt_box_format") or reading.get("box_format") or "xyxy"
    files = folder.files(".txt")
    lines = read_rows(folder, files, 4, f"class {_BOX_WORDS[layout]}", reading, marker="difficult")
    classes, label = classes_of(lines.name, lines.origin)
    return GroundTruth(
        origin=lines.origin,
        images=images_named_by(files),
        classes=classes,
        image=lines.file,
        label=label,
        boxes=Boxes(lines.numbers, layout),
        is_crowd=np.zeros(len(label), bool),
        is_difficult=lines.marker.codes != ABSENT,
    )


def read_detections(folder: Source, reading: Reading) -> Detections:
    layout = reading.get("box_format") or "xyxy"
    files = folder.files(".txt")
    lines = read_rows(folder, files, 5, f"class score {_BOX_WORDS[layout]}", reading)
    classes, label = classes_of(lines.name, lines.origin)
    return Detections(
        origin=lines.origin,
        images=images_named_by(files),
        classes=classes,
        image=lines.file,
        label=label,
        boxes=Boxes(np.ascontiguousarray(lines.numbers[:, 1:]), layout),
        score=lines.numbers[:, 0].copy(),
    )


def images_named_by(files: Sequence[Source]) -> Catalog:
    """One image per file, whose stem is both its id and its name."""
    by_stem: dict[str, Source] = {}
    for file in files:
        if by_stem.setdefault(file.stem, file) is not file:
            raise InputError(f"{by_stem[file.stem]} and {file} are both for one image. Remove one of them.")
    return Catalog(list(by_stem), list(by_stem))


def read_rows(
    folder: Source, files: Sequence[Source], width: int, expected: str, reading: Reading, marker: str | None = None
) -> Lines:
    """Read lines of a name and `width` numbers, which may end in the word `marker`."""
    lines = read_lines(folder, files, width, expected, reading.get("encoding"))
    advice = f"Expected `{expected}`."
    for code, word in enumerate(lines.marker.values):
        if word.lower() != marker:
            refuse_value(lines.marker, code, lines.origin, "the last word", advice)
    for code, name in enumerate(lines.name.values):
        if _swallowed_a_number(name):
            refuse_value(lines.name, code, lines.origin, "the name", f"The line has too many numbers. {advice}")
    return lines


def _swallowed_a_number(name: str) -> bool:
    """`dog 0.9` and `3 12` are a name and a column too many, whereas `route 66` is a name."""
    first, *others = name.replace(",", " ").replace(";", " ").split() or [""]
    return bool(others) and is_number(others[-1]) and (is_number(first) or not others[-1].isdigit())
