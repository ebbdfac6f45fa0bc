"""Files that name class numbers, or translate one set of classes into another."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

from detmap.catalog import Catalog, Key, plain_name
from detmap.dataset import GroundTruth
from detmap.errors import InputError, quote
from detmap.formats.joining import refer_to_classes
from detmap.formats.keys import class_key
from detmap.formats.options import Reading
from detmap.formats.source import Source

# COCO numbers its 80 classes from 1 to 90, leaving these out; most networks count them from 0.
_COCO_GAPS = (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
COCO80: dict[Key, Key] = dict(enumerate(number for number in range(1, 91) if number not in _COCO_GAPS))

_PAIR_SEPARATOR = re.compile(r"\s*(?:->|[\t,;:=])\s*")


def read_names(reading: Reading) -> list[str] | None:
    """The name of each class number from 0: one per line of the `names` file."""
    names = reading.get("names")
    if isinstance(names, str | os.PathLike):
        names = Source(names).read_list(reading.get("encoding"))
    elif isinstance(names, Mapping):  # as Ultralytics models have them
        names = [names.get(number, number) for number in range(max(names, default=-1) + 1)]
    return None if names is None else [plain_name(str(name)) for name in names]


def with_names(truth: GroundTruth, names: list[str] | None, reading: Reading) -> GroundTruth:
    """Name the classes of a ground truth that has only numbers. The names then are its list of classes."""
    if names is None or truth.classes.names is not None:
        return truth
    classes = Catalog(range(len(names)), names)
    return refer_to_classes(truth, classes, classes.find_ids(truth.classes.ids), "the list of names", reading)


def read_class_map(reading: Reading) -> dict[Key, Key]:
    """From a mapping, a JSON object, or lines of two classes such as `3, dog` or `sofa -> couch`."""
    class_map = reading.get("class_map")
    if class_map is None or class_map == "coco80":
        return COCO80 if class_map else {}
    if isinstance(class_map, Mapping):
        where, pairs = "class_map", list(class_map.items())
    else:
        where, pairs = os.fspath(class_map), _read_pairs(Source(class_map), reading.get("encoding"))
    translated: dict[Key, Key] = {}
    for pair in pairs:
        keys = [class_key(str(side)) if side is not None else None for side in pair]
        if len(keys) != 2 or keys[0] is None or keys[1] is None:
            raise InputError(f"{where}: expected two classes, such as `3, dog`, but found {quote(pair)}.")
        if translated.setdefault(keys[0], keys[1]) != keys[1]:
            raise InputError(f"{where}: class {quote(keys[0])} is translated twice, differently.")
    return translated


def _read_pairs(file: Source, encoding: str | None) -> list[Any]:
    lines = file.read_list(encoding)
    if not lines or not lines[0].startswith("{"):
        return [_PAIR_SEPARATOR.split(line) if _PAIR_SEPARATOR.search(line) else line.split() for line in lines]
    try:
        return list(json.loads("\n".join(lines), object_pairs_hook=list))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {error}.") from None
