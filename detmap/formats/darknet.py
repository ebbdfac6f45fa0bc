"""The `result.json` of Darknet's `detector test -out`: one record per image, with normalized boxes."""

from dataclasses import replace

import numpy as np

from detmap._utils.arrays import Floats, Indices
from detmap.data.boxes import Boxes
from detmap.data.catalog import Catalog
from detmap.data.dataset import Detections, Origin
from detmap.data.options import ReadOptions
from detmap.errors import InputError, quote
from detmap.formats.registry import UnknownFormatError
from detmap.io.keys import classes_of, coded, keys_of
from detmap.io.scanner.fields import Coded, Field, Records
from detmap.io.scanner.json_document import BARE, read_json
from detmap.io.source import Source

_BOX = Field("relative_coordinates", inner=[Field(key, 1) for key in ("center_x", "center_y", "width", "height")])
_OBJECTS = Field("objects", inner=[Field("class_id"), Field("name"), Field("confidence", 1), _BOX])
_FRAME = [Field("frame_id"), Field("filename"), _OBJECTS]


def read_detections(file: Source, options: ReadOptions) -> Detections:
    """Read the detections. The frames of a video have no `filename`, and go by their `frame_id`."""
    frames = read_json(file, {BARE: _FRAME}, options.get("encoding")).get(BARE)
    if frames is None:
        raise UnknownFormatError(f"{file} is not a list of records with filename and objects.")
    key = "filename" if frames.coded["filename"].values else "frame_id"
    ids = keys_of(frames.coded[key], Origin(str(file)), key)
    frame, objects = frames.inner["objects"]
    origin = Origin(str(file), row_number=frame + 1, box_word=_BOX.key)
    classes, label = _classes(objects, origin)
    return Detections(
        origin=origin,
        images=Catalog(ids, list(map(str, ids)) if key == "filename" else None),
        classes=classes,
        image=frames.coded[key].codes[frame],
        label=label,
        boxes=Boxes(_boxes(objects), "cxcywh", is_normalized=True),
        score=objects.numbers["confidence"][:, 0],
    )


def _boxes(objects: Records) -> Floats:
    owner, coordinates = objects.inner[_BOX.key]
    boxes = np.full((objects.count, 4), np.nan)
    boxes[owner] = np.hstack(list(coordinates.numbers.values()))
    return boxes


def _classes(objects: Records, origin: Origin) -> tuple[Catalog, Indices]:
    """Return the classes with Darknet's numbers and names, and each object's index among them."""
    numbers, names = objects.coded["class_id"], objects.coded["name"]
    classes, label = classes_of(Coded(numbers.codes, keys_of(numbers, origin, "class_id")), origin)
    if not names.values:
        return classes, label
    same, spellings = coded(keys_of(names, origin, "name"))  # a name may be written with or without escapes
    name, of_class = same[names.codes], np.zeros(len(classes), np.int32)
    of_class[label] = name
    if len(rows := np.flatnonzero(of_class[label] != name)):
        problem = f"class_id {quote(classes.ids[label[rows[0]]])} has another name further down."
        raise InputError(problem, location=origin.location(rows[0]))
    return replace(classes, names=[str(spellings[code]) for code in of_class.tolist()]), label
