"""The VOC devkit's result files: `comp4_det_test_dog.txt` has lines `image score left top right bottom`."""

import re
from dataclasses import replace
from typing import NamedTuple

from detmap.data.dataset import Detections
from detmap.data.options import ReadOptions
from detmap.errors import InputError, Option, Phrase, some
from detmap.formats import text
from detmap.io.source import Source

_FILE_NAME = re.compile(r"(?:.*?_)??det_(?P<rest>[^_]+_.+)", re.IGNORECASE)


class _ResultFile(NamedTuple):
    source: Source
    split: str | None
    class_name: str


def fits(source: Source, options: ReadOptions) -> bool:
    """Look for the devkit's file names. An image can be called `my_det_1_a` too, so the first word matters."""
    stems = (file.stem for file in _result_folder(source).files(".txt") if file.suffix == ".txt")
    return any(stem.lower().startswith(("comp", "det_")) and _FILE_NAME.match(stem) for stem in stems)


def read_detections(source: Source, options: ReadOptions) -> Detections:
    """Read the result files of one image set."""
    folder = _result_folder(source)
    files = _files_of_one_set(folder, options.get("split"))
    by_class = text.files_by_class((file.class_name, file.source) for file in files)
    return replace(text.read_detections(folder, options, by_class), split=files[0].split if files else None)


def _result_folder(source: Source) -> Source:
    """Step down the devkit's `results/VOC2007/Main`, from wherever along it `source` is."""
    source = source.folder("results") or source
    years = [child for child in source.folders() if child.folder("Main")]
    if len(years) > 1:
        raise InputError(f"{source} has results for {some(year.name for year in years)}.", "Give one of those folders.")
    return (years[0] if years else source).folder("Main") or source


def _files_of_one_set(folder: Source, split: str | None) -> list[_ResultFile]:
    """List the result files. If none has the devkit's kind of name, each is taken to be named after its class."""
    sources = folder.files(".txt")
    if not (files := [file for source in sources if (file := _parse_name(source, split))]):
        return [_ResultFile(source, None, source.stem) for source in sources]
    splits = sorted({str(file.split) for file in files})
    if split not in splits and len(splits) > 1:
        problem = f"{folder} has results for the image sets {some(splits, 20)}."
        raise InputError(problem, Phrase("Choose one with ", Option("split"), "."))
    return [file for file in files if file.split == split] or files


def _parse_name(source: Source, split: str | None) -> _ResultFile | None:
    """Split a name into set and class. Either may contain `_`, but the set does only if it is the one asked for."""
    if not (match := _FILE_NAME.match(source.stem)):
        return None
    rest = match["rest"]
    own_split = split if split and rest.startswith(f"{split}_") else rest.partition("_")[0]
    return _ResultFile(source, own_split, rest[len(own_split) + 1 :])
