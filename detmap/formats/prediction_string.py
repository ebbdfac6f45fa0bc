"""Kaggle's table of one row per image: its id, and a `PredictionString` such as `dog 0.9 10 20 50 60 cat 0.8 ...`.

What the words of a group mean differs from one competition to the next, so a `Grouping` describes them.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from detmap._utils import parallel
from detmap._utils.arrays import Floats, Indices
from detmap.data.boxes import Boxes, BoxFormat
from detmap.data.catalog import Catalog
from detmap.data.dataset import Detections, GroundTruth, Origin, Rows
from detmap.data.names import name_key
from detmap.data.options import ReadOptions
from detmap.data.validation import WITHOUT_SCORES, naming_no_scores, validate_detections, validate_ground_truth
from detmap.errors import InputError, Location, Option, Phrase, quote, some
from detmap.formats.registry import RowColumns
from detmap.io.keys import classes_of
from detmap.io.scanner.columns import GrowingArray, GrowingColumns, admit
from detmap.io.scanner.fields import Coded, Field
from detmap.io.scanner.groups_kernel import scan_groups
from detmap.io.scanner.lines_kernel import PADDING
from detmap.io.table import Columns, Table, TableLike, open_table

COLUMN = "PredictionString"
ID_COLUMNS = ("image_id", "id", "patient_id", "image", "image_name", "file_name")
BATCH_BYTES = 1 << 19

_BOX_WORDS: dict[BoxFormat, tuple[str, ...]] = {
    "xyxy": ("xmin", "ymin", "xmax", "ymax"),
    "xywh": ("x", "y", "w", "h"),
    "cxcywh": ("cx", "cy", "w", "h"),
    "yxyx": ("ymin", "xmin", "ymax", "xmax"),
}
_SYNONYMS = {"label": "class", "classid": "class", "confidence": "score", "conf": "score", "width": "w", "height": "h"}
_SYNONYMS |= {"x1": "xmin", "y1": "ymin", "x2": "xmax", "y2": "ymax", "xcenter": "cx", "ycenter": "cy"}


@dataclass(frozen=True)
class Grouping:
    """What each word of a group is. `placeholder` is what a cell may hold for an image without boxes."""

    words: tuple[str, ...]
    box_format: BoxFormat
    placeholder: str = ""

    @classmethod
    def parse(cls, text: str, placeholder: str = "") -> Self:
        """Parse a description such as `class score xmin ymin xmax ymax`."""
        words = [_SYNONYMS.get(word, word) for word in map(name_key, text.replace(",", " ").split())]
        if "w" in words:
            words = [{"xmin": "x", "ymin": "y"}.get(word, word) for word in words]
        box_words = sorted(word for word in words if word not in ("class", "score"))
        layouts = [box_format for box_format, expected in _BOX_WORDS.items() if sorted(expected) == box_words]
        if not layouts or len(set(words)) < len(words):
            boxes = " or ".join(" ".join(expected) for name, expected in _BOX_WORDS.items() if name != "yxyx")
            raise InputError(f"prediction_string is {quote(text)}, but must name a box ({boxes}), class and score.")
        return cls(tuple(words), layouts[0], " ".join(placeholder.split()))

    def write(self, label: object, box: list[float], score: float | None = None) -> str:
        """Write one group. `box` is in this grouping's box format, and a solution's groups have no score."""
        values = {"class": label, "score": score, **dict(zip(_BOX_WORDS[self.box_format], box, strict=True))}
        return " ".join(str(values[word]) for word in self.words if values[word] is not None)

    def __str__(self) -> str:
        return " ".join(self.words)


def open_strings(source: TableLike, encoding: str | None = None, name: str = "the table") -> Table:
    """Open a table that may have a column of prediction strings."""
    return open_table(source, encoding, expected=[COLUMN, *ID_COLUMNS], name=name)


def read_detections(table: Table, grouping: Grouping, normalized: bool, id_column: str | None = None) -> Detections:
    """Read a submission. Without scores, the boxes rank in their order. Without classes, each has the class 0."""
    return _detections(_read_cells(table, id_column), grouping).as_normalized(normalized)


def read_ground_truth(table: Table, grouping: Grouping, normalized: bool, id_column: str | None = None) -> GroundTruth:
    """Read a solution file, whose groups have no score."""
    grouping = replace(grouping, words=tuple(word for word in grouping.words if word != "score"))
    return _ground_truth(_read_cells(table, id_column), grouping).as_normalized(normalized)


def read_usual_detections(table: Table, options: ReadOptions) -> Detections:
    """Read groups of `class score xmin ymin xmax ymax`, or else of `score x y w h`, as most competitions have them."""
    score_column = None if options.get("no_scores") else options.get("score_column") or "first"
    groupings = _usual_groupings(options.get("box_format"), score_column)
    with naming_no_scores(lambda: _read_first_that_fits(_detections, table, _usual_groupings(None, None))):
        detections = _read_first_that_fits(_detections, table, groupings)
    if detections.origin.instead_of_classes is not None and detections.score.max(initial=0) > 1:
        raise InputError(
            f"{table.name} has groups of five numbers, but not a score from 0 to 1 and a box.",
            "Give each box a score.",
            Phrase("If the score stands after the box, pass ", Option(score_column="last"), "."),
            WITHOUT_SCORES,
        )
    return replace(detections, score_column=score_column)


def read_usual_ground_truth(table: Table, options: ReadOptions) -> GroundTruth:
    """Read groups of `class xmin ymin xmax ymax`, or else of `x y w h`."""
    ground_truth = _read_first_that_fits(_ground_truth, table, _usual_groupings(options.get("gt_box_format"), None))
    return ground_truth.as_normalized(ground_truth.boxes.look_normalized())


def _usual_groupings(box_format: BoxFormat | None, score_column: str | None) -> list[Grouping]:
    def grouping(label: tuple[str, ...], layout: BoxFormat) -> Grouping:
        box = _BOX_WORDS[layout]
        return Grouping((*label, *{"first": ("score", *box), "last": (*box, "score"), None: box}[score_column]), layout)

    return [grouping(("class",), box_format or "xyxy"), grouping((), box_format or "xywh")]


def _read_first_that_fits(read: Callable[[Columns, Grouping], Rows], table: Table, groupings: list[Grouping]) -> Rows:
    """Read with the grouping whose length divides the words of the most cells, and on a tie the first that works."""
    cells = _read_cells(table, None)
    lengths = np.array([len(cell.split()) for cell in cells.coded[COLUMN].values[:1000]])
    fitting = [np.count_nonzero(lengths % len(each.words) == 0) for each in groupings]
    *earlier, last = (each for each, count in zip(groupings, fitting, strict=True) if count == max(fitting))
    for grouping in earlier:
        with suppress(InputError):
            return read(cells, grouping)
    return read(cells, last)


def _detections(cells: Columns, grouping: Grouping) -> Detections:
    columns, score = _read_groups(cells, grouping)
    detections = Detections(**columns, score=score)
    validate_detections(detections)
    return detections


def _ground_truth(cells: Columns, grouping: Grouping) -> GroundTruth:
    columns, score = _read_groups(cells, grouping)
    is_crowd, is_difficult = np.zeros((2, len(score)), bool)
    ground_truth = GroundTruth(**columns, is_crowd=is_crowd, is_difficult=is_difficult)
    validate_ground_truth(ground_truth)
    return ground_truth.in_order()


def _read_cells(table: Table, id_column: str | None) -> Columns:
    """Read the images' ids and their strings, in that order."""
    table.index_of(COLUMN)
    others = [title for title in table.header if title and name_key(title) not in (name_key(COLUMN), "usage")]
    if not (id_column := id_column or (others[0] if len(others) == 1 else table.find(*ID_COLUMNS))):
        raise InputError(f"{table.name} has the columns {some(table.header)}. It needs two: image_id and {COLUMN}.")
    cells = table.read(text=[id_column, COLUMN], may_be_empty=[COLUMN])
    if len((ids := cells.coded[id_column]).values) < cells.count:
        again = int(np.flatnonzero(ids.codes != np.arange(cells.count))[0])
        problem = f"{quote(ids.values[ids.codes[again]])} has a row already."
        raise InputError(problem, "Put all its boxes in one row.", location=cells.origin.location(again))
    return cells


def _read_groups(cells: Columns, grouping: Grouping) -> tuple[RowColumns, Floats]:
    """Return the columns of the boxes, and their scores, which are 1 if the groups have none."""
    ids, origin, has_classes = next(iter(cells.coded.values())), cells.origin, "class" in grouping.words
    texts = [_unless_placeholder(text or "", grouping.placeholder) for text in cells.coded[COLUMN].tolist()]
    row, names, numbers = _scan(texts, grouping, origin)
    row_number = row + 1 if origin.row_number is None else origin.row_number[row]
    origin = replace(origin, row_number=row_number, instead_of_classes=None if has_classes else ())
    classes, label = classes_of(names if has_classes else Coded(np.zeros(len(row), np.int32), ["0"]), origin)
    index_of = [word for word in grouping.words if word != "class"].index
    boxes = Boxes(numbers.take(list(map(index_of, _BOX_WORDS[grouping.box_format])), axis=1), grouping.box_format)
    image, images = ids.codes[row], Catalog(ids.values, ids.values)
    columns = RowColumns(origin=origin, images=images, classes=classes, image=image, label=label, boxes=boxes)
    return columns, numbers[:, index_of("score")].copy() if "score" in grouping.words else np.ones(len(row))


def _scan(texts: list[str], grouping: Grouping, origin: Origin) -> tuple[Indices, Coded, Floats]:
    """Scan the cells in batches. Return each group's row of the table, its class, and its numbers."""
    label_index = grouping.words.index("class") if "class" in grouping.words else -1
    width = len(grouping.words) - (label_index >= 0)
    columns, rows = GrowingColumns([Field("label"), Field("numbers", width)]), GrowingArray(np.int32)

    def scan(batch: slice) -> tuple[bytes, Indices, Floats, Indices]:
        cells = [cell.replace("\u00a0", " ").encode(errors="replace") for cell in texts[batch]]
        text = b" ".join([*cells, bytes(PADDING)])
        ends, most = np.cumsum([len(cell) + 1 for cell in cells], dtype=np.int32), len(text) // (2 * width) + 1
        labels, numbers, cell = np.zeros((most, 2), np.int32), np.empty((most, width)), np.empty(most, np.int32)
        count, misfit = scan_groups(
            text, cell_ends=ends, label_index=label_index, labels=labels, numbers=numbers, cells=cell
        )
        if misfit is not None:
            row, group = batch.start + misfit, int(np.count_nonzero(cell[:count] == misfit))
            raise _group_error(texts[row], group, grouping, origin.location(row))
        return text, labels[:count], numbers[:count], cell[:count] + batch.start

    def keep(scanned: tuple[bytes, Indices, Floats, Indices]) -> None:
        text, labels, numbers, row = scanned
        admit(len(rows) + len(row))
        columns.append(np.frombuffer(text, np.uint8), [labels, numbers], len(row), 0)
        rows.append(row)

    starts = np.cumsum([0, *map(len, texts)])
    cuts = sorted({0, *np.searchsorted(starts, range(BATCH_BYTES, starts[-1], BATCH_BYTES)).tolist(), len(texts)})
    parallel.run_in_order(scan, map(slice, cuts, cuts[1:]), keep, len(cuts) - 1)
    scanned = columns.finish(as_json=False)
    return rows.values, scanned.coded["label"], scanned.numbers["numbers"]


def _group_error(cell: str, group: int, grouping: Grouping, location: Location | str) -> InputError:
    first, end = group * len(grouping.words), (group + 1) * len(grouping.words)
    return InputError(
        f"expected `{grouping}`, but found {quote(' '.join(cell.split(None, end)[first:end]))}.",
        "Write such groups one after another, with spaces between all words and points in decimals.",
        location=f"{location}, box {group + 1}",
    )


def _unless_placeholder(text: str, placeholder: str) -> str:
    is_short = len(text) <= 4 * len(placeholder) + 3
    return "" if is_short and " ".join(text.split()) in (placeholder, "nan") else text
