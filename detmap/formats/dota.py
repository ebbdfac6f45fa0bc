"""DOTA: a label file per image, of rows `x1 y1 ... x4 y4 class [difficulty]`, and a result file per class.

`Task1_ship.txt` has rows `image score x1 y1 ... x4 y4`, and `Task2_ship.txt` has upright boxes.
"""

import re
from collections.abc import Mapping

import numpy as np

from detmap.data.boxes import Boxes
from detmap.data.dataset import Detections, GroundTruth
from detmap.data.options import ReadOptions
from detmap.data.shapes import SHAPES
from detmap.data.shapes.rotated import RotatedBoxes
from detmap.errors import InputError, Option, Phrase, some
from detmap.formats import text
from detmap.formats.folders import sample_rows, text_files
from detmap.formats.rotated import with_rotated_boxes
from detmap.io.keys import is_number, refuse_value
from detmap.io.scanner.lines import read_lines
from detmap.io.source import Source

_CORNERS = "x1 y1 x2 y2 x3 y3 x4 y4"
_RESULT_FILE = re.compile(r"task([12])_(.+)", re.IGNORECASE)
# One word, or several before a difficulty; a decimal number among them would be a score.
_CLASS_AND_DIFFICULTY = re.compile(r"([^\s,;]+)|((?!.*[\s,;][0-9]*\.[0-9]+[\s,;]).+?)[\s,;]+([0-9])(?:\.0*)?")


def fits_ground_truth(source: Source, options: ReadOptions) -> bool:
    """Tell whether most of the first rows are eight numbers and a class."""
    rows = sample_rows(_label_folder(source), options)
    return 2 * sum(map(_is_label, rows)) > len(rows)


def _is_label(words: list[str]) -> bool:
    if len(words) < 9 or not all(map(is_number, words[:8])):
        return False
    return not is_number(words[8]) or (len(words) == 10 and words[8].isdigit() and words[9] in ("0", "1", "2"))


def fits_detections(source: Source, options: ReadOptions) -> bool:
    """Tell whether any file is named after a task and a class."""
    return any(_RESULT_FILE.fullmatch(file.stem) for file in source.files(".txt"))


def read_ground_truth(source: Source, options: ReadOptions) -> GroundTruth:
    """Read the label files. A difficulty of 1 or 2 marks an object as difficult."""
    folder = _label_folder(source)
    files = text_files(folder, options)
    expected = f"{_CORNERS} class difficulty"
    lines = read_lines(folder, [file for _, file in files], 8, expected, options.get("encoding"), name_is_last=True)
    names, is_difficult = [], []
    for code, words in enumerate(lines.name.values):
        if not (parts := _CLASS_AND_DIFFICULTY.fullmatch(words)):
            advice = f"Expected `{expected}`, where the difficulty is 0, 1 or 2."
            refuse_value(lines.name, code, lines.origin, "what follows the corners", advice)
        names.append(parts[1] or parts[2])
        is_difficult.append(parts[3] not in (None, "0"))
    lines = lines._replace(name=lines.name._replace(values=names))
    # This class came with version 1.5, whose script counts difficult objects. Many people score it with that of 1.0.
    is_ambiguous = any(is_difficult) and any(re.fullmatch("container.crane", name, re.IGNORECASE) for name in names)
    ground_truth = GroundTruth(
        **text.columns_by_image(lines, files, Boxes(lines.numbers, "xyxy")),
        is_crowd=np.zeros(len(lines.file), bool),
        is_difficult=np.array(is_difficult, bool)[lines.name.codes],
        default_protocol="dota",
        possible_protocols=("dota", "dota-1.5") if is_ambiguous else (),
    )
    return with_rotated_boxes(ground_truth, RotatedBoxes(lines.numbers))


def read_detections(source: Source, options: ReadOptions) -> Detections:
    """Read task 1's files, unless there are none or upright boxes are asked for and task 2 has files."""
    files = source.files(".txt")
    named = [(match[1], match[2], file) for file in files if (match := _RESULT_FILE.fullmatch(file.stem))]
    unread = [file.name for file in files if named and not _RESULT_FILE.fullmatch(file.stem)]
    named = named or [("1", file.stem, file) for file in files]  # then each is named after its class
    tasks = {task for task, _, _ in named}
    shape = SHAPES[options.get("iou_type") or (RotatedBoxes.IOU_TYPE if "1" in tasks else "bbox")]
    chosen = "2" if "2" in tasks and ("1" not in tasks or shape.is_upright_box) else "1"
    by_class = text.files_by_class((name, file) for task, name, file in named if task == chosen)
    if chosen == "2" and shape.replaces_box:
        raise InputError(f"{source} holds task 2's upright boxes.", Phrase("Pass ", Option(iou_type="bbox"), "."))
    detections = (_read_task_1 if chosen == "1" else text.read_detections)(source, options, by_class)
    if not unread:
        return detections
    return detections.with_notice(f"Skipped the files of {source} not named like Task1_CLASS.txt: {some(unread)}.")


def _read_task_1(source: Source, options: ReadOptions, by_class: Mapping[str, Source]) -> Detections:
    score_column = None if options.get("no_scores") else "first"
    lines, score = text.read_scored_rows(source, list(by_class.values()), f"image {_CORNERS}", score_column, options)
    columns = text.columns_by_class(lines, list(by_class), Boxes(lines.numbers, "xyxy"))
    return with_rotated_boxes(Detections(**columns, score=score), RotatedBoxes(lines.numbers))


def _label_folder(source: Source) -> Source:
    return source.folder("labelTxt") or source
