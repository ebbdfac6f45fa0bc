"""Files that give names to class numbers, or translate one set of classes into another."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import dropwhile
from typing import cast

from detmap.data.catalog import Catalog, Key
from detmap.data.dataset import GroundTruth
from detmap.data.names import plain_name
from detmap.data.options import ReadOptions
from detmap.errors import InputError, quote
from detmap.formats.lookup import refer_to_classes
from detmap.io.keys import class_key
from detmap.io.source import Source, as_source

# COCO numbers its 80 classes from 1 to 90, leaving these out. Most networks count them from 0.
_COCO_GAPS = (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
COCO80: dict[Key, Key] = dict(enumerate(number for number in range(1, 91) if number not in _COCO_GAPS))

NAMES_FILES = ("classes.txt", "classes.names", "obj.names", "_darknet.labels")
YAML_SUFFIXES = (".yaml", ".yml")
_PAIR_SEPARATORS = ("\t", ",", ";", ":", "=", "->")


def read_names(options: ReadOptions) -> list[str] | None:
    """Return the name of each class number from 0, as the option `names` gives them."""
    names = options.get("names")
    if isinstance(names, str | os.PathLike):
        return _read_names_file(as_source(names), options)
    listed = names_by_number(names) if isinstance(names, Mapping) else names
    return None if listed is None else [plain_name(str(name)) for name in listed]


def names_by_number(names: Mapping[int, object]) -> list[object]:
    """Turn a mapping from number to name, as Ultralytics has it, into a list. A gap is named after its number."""
    return [names.get(number, str(number)) for number in range(max(names, default=-1) + 1)]


def names_in(folder: Source, options: ReadOptions) -> list[str] | None:
    """Return the names in the file that a labeling tool left in this folder, if there is one."""
    children = folder.children() if folder.is_folder() else []
    files = [child for child in children if child.stem.lower() + child.suffix in NAMES_FILES]
    lists = [names for file in files if (names := _lines_as_names(file, options.get("encoding")))]
    if any(names != lists[0] for names in lists):
        raise InputError(f"{' and '.join(map(str, files))} name the classes differently.", "Remove the wrong one.")
    return lists[0] if lists else None


def _read_names_file(file: Source, options: ReadOptions) -> list[str]:
    if file.suffix in YAML_SUFFIXES:
        from detmap.formats.yolo.data_yaml import read_data_yaml

        names = read_data_yaml(file, options).names
    else:
        names = _lines_as_names(file, options.get("encoding"))
    if not names:
        raise InputError(f"{file} names no classes.")
    return names


def _lines_as_names(file: Source, encoding: str | None) -> list[str]:
    """Read one name per line. An empty line is refused, because only some tools count it as a class."""
    text = file.read_text(encoding).rstrip()
    names = list(map(plain_name, text.split("\n"))) if text else []
    if "" in names:
        raise InputError(
            f"{file}, line {names.index('') + 1} is empty, so the numbers of the classes after it are unclear.",
            "Remove the line, or write a name for that number, such as `unused`.",
        )
    return names


def with_names(ground_truth: GroundTruth, options: ReadOptions) -> GroundTruth:
    """Apply the option `names` to a ground truth that has only class numbers. They become its list of classes."""
    if ground_truth.classes.names is not None or (names := read_names(options)) is None:
        return ground_truth
    return with_class_list(ground_truth, Catalog(range(len(names)), names), options)


def with_class_list(ground_truth: GroundTruth, classes: Catalog, options: ReadOptions) -> GroundTruth:
    """Give a ground truth a list of classes that are numbered from 0."""
    classes = replace(classes, counts_from_zero=ground_truth.classes.counts_from_zero)
    remedy = f"Its {len(classes):,} classes are numbered from 0. Correct the list or the rows."
    indices = classes.find_ids(ground_truth.classes.ids)
    return refer_to_classes(ground_truth, classes, indices, "the list of classes", options, remedy)


def read_class_map(options: ReadOptions, classes: Catalog) -> dict[Key, Key]:
    """Read the option `class_map`: a mapping, a JSON object, or lines such as `3, dog` or `sofa -> couch`.

    `coco80` translates to the numbering of the ground truth's `classes`: 0 to 79 for YOLO labels, and else COCO's ids.
    """
    class_map = options.get("class_map")
    if class_map is None:
        return {}
    if class_map == "coco80":
        is_yolo = classes.counts_from_zero and len(classes) <= len(COCO80)
        return {coco_id: number for number, coco_id in COCO80.items()} if is_yolo else COCO80
    where = "class_map" if isinstance(class_map, Mapping) else os.fspath(class_map)
    pairs = class_map.items() if isinstance(class_map, Mapping) else _read_pairs(as_source(where), options)
    translated: dict[Key, Key] = {}
    for pair in pairs:
        keys = [None if each is None else class_key(str(each)) for each in pair]
        if len(keys) != 2 or keys[0] is None or keys[1] is None:
            raise InputError(f"expected two classes, such as `3, dog`, but found {quote(pair)}.", location=where)
        if translated.setdefault(keys[0], keys[1]) != keys[1]:
            raise InputError(f"class {quote(keys[0])} is translated twice, differently.", location=where)
    if not translated and not isinstance(class_map, Mapping):
        raise InputError(f"{where} translates no class.", "Write one pair per line, such as `3, dog`.")
    return translated


def _read_pairs(file: Source, options: ReadOptions) -> Sequence[Sequence[object]]:
    from detmap.formats.folders import parse_json
    from detmap.io.table.rows import split_rows

    text = file.read_text(options.get("encoding"))
    if text.lstrip().startswith("{"):
        return cast(list[tuple[str, object]], parse_json(text, file, as_object=list))
    text = "\n".join(line for line in text.split("\n") if not line.lstrip().startswith(("#", "sep=")))
    lines = text.split("\n")
    rows = []
    for row in split_rows(text, _PAIR_SEPARATORS):
        if row.filled == len(row.cells) == 1:  # without a separator, spaces part the classes
            row = next(split_rows("\n".join(lines[row.start : row.stop]).strip(), [" "]))
        rows += [[cell.strip() for cell in row.cells]] if row.filled else []
    # A title may stand above. It fills the first cell alone, whereas `,cat` is a pair that lacks a class.
    rows = list(dropwhile(lambda cells: cells[0] and not any(cells[1:]), rows)) or rows
    return [list(filter(None, cells)) for cells in rows]
