"""One text file per image, named after it. Objects are `class box [difficult]`, and detections `class score box`.

The other formats of text files build on this one.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import takewhile

import numpy as np

from detmap._utils.arrays import Floats
from detmap.data.boxes import Boxes
from detmap.data.catalog import Catalog
from detmap.data.dataset import Detections, GroundTruth
from detmap.data.options import ReadOptions
from detmap.data.validation import naming_no_scores
from detmap.errors import INPUTS_IN_ORDER, InputError, Location, Option, Phrase, quote
from detmap.formats.folders import NestedFiles, images_named_by, sample_rows, text_files
from detmap.formats.registry import RowColumns, UnknownFormatError
from detmap.io.keys import classes_of, coded, is_number, refuse_value
from detmap.io.scanner.fields import ABSENT, Coded
from detmap.io.scanner.lines import Lines, read_lines
from detmap.io.source import Source

_BOX_WORDS = {
    "xyxy": "left top right bottom",
    "xywh": "left top width height",
    "cxcywh": "center-x center-y width height",
    "yxyx": "top left bottom right",
}


def fits(source: Source, options: ReadOptions) -> bool:
    """Tell whether any text file begins with lines that have enough numbers for a box."""
    return bool(sample_rows(source, options))


def read_ground_truth(folder: Source, options: ReadOptions) -> GroundTruth:
    """Read the objects. They count as normalized if their numbers are too small to be pixels."""
    box_format = options.get("gt_box_format") or options.get("box_format") or "xyxy"
    files, expected = text_files(folder, options), f"class {_BOX_WORDS[box_format]}"
    with _telling_other_layouts(files, options):
        lines = read_rows(folder, [file for _, file in files], expected, options, marker="difficult")
    lines = lines._replace(origin=replace(lines.origin, lacks_box_format=True))
    ground_truth = GroundTruth(
        **columns_by_image(lines, files, Boxes(lines.numbers, box_format)),
        is_crowd=np.zeros(len(lines.file), bool),
        is_difficult=lines.marker.codes != ABSENT,
    )
    _refuse_trailing_flags(lines, expected)
    return ground_truth.as_normalized(ground_truth.boxes.look_normalized())


def read_detections(source: Source, options: ReadOptions, by_class: Mapping[str, Source] | None = None) -> Detections:
    """Read the detections, whose layout `box_format` and `score_column` give.

    With `by_class`, each of those files holds one class, and a line begins with its image instead.
    """
    box_format = options.get("box_format") or "xyxy"
    score_column = None if options.get("no_scores") else options.get("score_column") or "first"
    if by_class is None:
        files = text_files(source, options)
        with _telling_other_layouts(files, options):
            fields = f"class {_BOX_WORDS[box_format]}"
            lines, score = read_scored_rows(source, [file for _, file in files], fields, score_column, options)
        columns = columns_by_image(lines, files, Boxes(lines.numbers, box_format))
    else:
        fields = f"image {_BOX_WORDS[box_format]}"
        lines, score = read_scored_rows(source, list(by_class.values()), fields, score_column, options)
        columns = columns_by_class(lines, list(by_class), Boxes(lines.numbers, box_format))
    return Detections(**columns, score=score, score_column=score_column)


def columns_by_image(lines: Lines, files: NestedFiles, boxes: Boxes) -> RowColumns:
    """Return the columns of files that each hold one image, and whose lines name the class."""
    classes, label = classes_of(lines.name, lines.origin)
    images = images_named_by(files)
    return RowColumns(origin=lines.origin, images=images, classes=classes, image=lines.file, label=label, boxes=boxes)


def columns_by_class(lines: Lines, class_names: Sequence[str], boxes: Boxes) -> RowColumns:
    """Return the columns of files that each hold one class, and whose lines name the image."""
    codes, names = coded(class_names)
    classes, label = classes_of(Coded(codes[lines.file], names), lines.origin, by_position=False)
    image, images = lines.name.codes, Catalog(lines.name.values, lines.name.values)
    return RowColumns(origin=lines.origin, images=images, classes=classes, image=image, label=label, boxes=boxes)


def files_by_class(files: Iterable[tuple[str, Source]]) -> dict[str, Source]:
    """Turn pairs of a class and its result file into a dict, and refuse two files for one class."""
    by_class: dict[str, Source] = {}
    for name, file in files:
        if (other := by_class.setdefault(name, file)) is not file:
            raise InputError(f"{other} and {file} are both for {quote(name)}.", "Keep one run's files.")
    return by_class


def sample_numbers(source: Source, options: ReadOptions, width: int) -> Floats:
    """Return the first few rows as a (rows, width) array. It has no rows unless each is `width` numbers."""
    rows = sample_rows(source, options)
    try:
        return np.array(rows, np.float64).reshape(len(rows), width)
    except ValueError:
        return np.empty((0, width))


def read_scored_rows(
    folder: Source, files: Sequence[Source], fields: str, score_column: str | None, options: ReadOptions
) -> tuple[Lines, Floats]:
    """Read lines as `read_rows` does, with a score first, last or nowhere. Return the scores apart."""
    if score_column is None:
        lines = read_rows(folder, files, fields, options)
        return lines, np.ones(len(lines.file))
    is_first = score_column == "first"
    with naming_no_scores(lambda: read_rows(folder, files, fields, options, marker="difficult")):
        lines = read_rows(folder, files, fields.replace(" ", " score ", 1) if is_first else f"{fields} score", options)
    score, others = (0, slice(1, None)) if is_first else (-1, slice(-1))
    return lines._replace(numbers=lines.numbers[:, others].copy()), lines.numbers[:, score].copy()


def read_rows(
    folder: Source, files: Sequence[Source], fields: str, options: ReadOptions, marker: str | None = None
) -> Lines:
    """Read lines of a name and numbers, which may end in the word `marker`.

    `fields` has a word for each, as in `class left top right bottom`. The name is a class unless its word is `image`.
    """
    name_field, *number_fields = fields.split()
    lines = read_lines(folder, files, len(number_fields), fields, options.get("encoding"))
    advice = f"Expected `{fields}`."
    for code, word in enumerate(lines.marker.values):
        if word.lower() != marker:
            refuse_value(lines.marker, code, lines.origin, "the last word", advice)
    classes = set(lines.name.values) if name_field != "image" and options.get("names") is None else set()
    for code, name in enumerate(lines.name.values):
        if name.startswith("#") and not name[1:2].isdigit():
            refuse_value(lines.name, code, lines.origin, "the name", "This format has no comments. Remove the line.")
        if not name.isalnum() and _ends_in_extra_number(name, classes):
            remedies: list[str | Phrase] = [f"The line has too many numbers. {advice}"]
            remedies += ["Is one a score?", INPUTS_IN_ORDER] if marker else []
            if not _ends_in_extra_number(name, set()):
                remedies.append(Phrase("If this is a class, list all classes with ", Option("names"), "."))
            refuse_value(lines.name, code, lines.origin, "the name", *remedies)
    return lines


@contextmanager
def _telling_other_layouts(files: NestedFiles, options: ReadOptions) -> Iterator[None]:
    """Call the format unknown if a line is refused and none of the first ones is near to a class and a box."""
    try:
        yield
    except InputError as error:
        sample = files[:20] if isinstance(error.location, Location) else []
        heads = {file: file.head(options.get("encoding")) for _, file in sample if file.size()}
        lines = [(file, line.strip()) for file, head in heads.items() for line in head.splitlines() if line.strip()]
        if not lines or any(_is_near_a_row(line) for _, line in lines):
            raise
        raise UnknownFormatError(f"{lines[0][0]} begins with {quote(lines[0][1])}.") from None


def _is_near_a_row(line: str) -> bool:
    """Tell whether a line ends in about as many numbers as a box has, with commas as separators or in decimals."""
    for comma in " .":
        words = line.replace(",", comma).replace(";", " ").split() or [""]
        if 3 <= len(list(takewhile(is_number, reversed(words if is_number(words[-1]) else words[:-1])))) <= 7:
            return True
    return False


def _ends_in_extra_number(name: str, classes: set[str]) -> bool:
    """Tell whether a name took in a column, as `dog 0.9` and `3 12` did. `route 66` did only if `route` is a class."""
    *words, last = name.replace(",", " ").replace(";", " ").split() or [""]
    if not (words and is_number(last)):
        return False
    return all(map(is_number, words[-2:])) or is_number(words[0]) or not last.isdigit() or " ".join(words) in classes


def _refuse_trailing_flags(lines: Lines, expected: str) -> None:
    """Refuse lines such as `dog 10 20 30 40 0`, which would give the class `dog 10` and a box that ends in 0."""
    is_numbered = all(name[-1].isdigit() and " " in name for name in lines.name.values)
    if len(lines.file) and is_numbered and np.isin(lines.numbers[:, 3], (0, 1)).all():
        advice = f"The line has too many numbers. Expected `{expected}`, and then perhaps the word `difficult`."
        refuse_value(lines.name, 0, lines.origin, "the name", advice)
