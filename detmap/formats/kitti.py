"""KITTI: one text file per image, of rows `type truncated occluded alpha x1 y1 x2 y2 h w l x y z ry [score]`."""

from dataclasses import replace

import numpy as np

from detmap.data.attributes import Attribute, AttributeSource
from detmap.data.boxes import Boxes
from detmap.data.dataset import Detections, GroundTruth, Rows
from detmap.data.options import ReadOptions
from detmap.data.validation import LARGEST_COORDINATE, WITHOUT_SCORES, are_tame, refuse_rows
from detmap.errors import INPUTS_IN_ORDER, InputError
from detmap.formats.folders import sample_rows, text_files
from detmap.formats.registry import RowColumns
from detmap.formats.text import columns_by_image, read_rows
from detmap.io.keys import is_number
from detmap.io.scanner.lines import Lines
from detmap.io.source import Source

_LABEL = "type truncated occluded alpha left top right bottom height width length x y z rotation_y"
_NUMBERS = 14  # in a label
_ALPHA, _BOX, _SIZES, _POSITION, _ROTATION = 2, slice(3, 7), slice(7, 10), slice(10, 13), 13
_NO_ALPHA, _NO_POSITION = -10, -1000
_REGION = "DontCare"
_TYPES = ("Car", "Van", "Truck", "Pedestrian", "Person_sitting", "Cyclist", "Tram", "Misc", _REGION)
_SPELLINGS = {name.lower(): name for name in _TYPES}  # the devkit ignores letter case


def fits(source: Source, options: ReadOptions) -> bool:
    """Tell whether most of the first rows are a word and as many numbers as a label or a result has."""
    rows = sample_rows(_folder(source), options)
    return 2 * sum(map(_is_row, rows)) > len(rows)


def _is_row(words: list[str]) -> bool:
    return len(words) - 1 in (_NUMBERS, _NUMBERS + 1) and not is_number(words[0]) and all(map(is_number, words[1:8]))


def read_ground_truth(source: Source, options: ReadOptions) -> GroundTruth:
    """Read the labels. DontCare regions are marked as crowds and as difficult, so that no protocol counts them."""
    lines, columns = _read(source, options, has_scores=False)
    is_region = np.array([key == _REGION for key in columns["classes"].ids], bool)[columns["label"]]
    numbers = lines.numbers
    fields = {"truncated": numbers[:, 0], "occluded": numbers[:, 1], "depth": numbers[:, _POSITION][:, 2]}
    attributes = [Attribute.of(name, "object", np.where(is_region, np.nan, each)) for name, each in fields.items()]
    ground_truth = GroundTruth(
        **columns,
        is_crowd=is_region,
        is_difficult=is_region,
        attribute_sources=(AttributeSource.of(attributes, columns["images"]),),
        default_protocol="kitti",
    )
    return _with_cuboids(ground_truth, lines, may_lack_boxes=bool(is_region.all()))


def read_detections(source: Source, options: ReadOptions) -> Detections:
    """Read the results, which may give 2D boxes alone."""
    lines, columns = _read(source, options, has_scores=True)
    detections = Detections(**columns, score=lines.numbers[:, _NUMBERS].copy())
    if len(detections) and not detections.boxes.sizes()[1].any():
        detections = detections.with_notice(
            "No detection has a 2D box, and KITTI ignores detections whose 2D box is low, in 3D too.",
            "Project each 3D box into the image.",
        )
    return _with_cuboids(detections, lines, may_lack_boxes=not len(detections))


def _folder(source: Source) -> Source:
    return source.folder("label_2") or source.folder("data") or source


def _read(source: Source, options: ReadOptions, has_scores: bool) -> tuple[Lines, RowColumns]:
    folder, width = _folder(source), _NUMBERS + has_scores
    expected = f"{_LABEL} score" if has_scores else _LABEL
    sample = sample_rows(folder, options)
    if sample and all(_is_row(words) and len(words) - 1 != width for words in sample):
        remedies = [INPUTS_IN_ORDER, WITHOUT_SCORES] if has_scores else [INPUTS_IN_ORDER]
        raise InputError(f"the rows of {folder} end in {'no' if has_scores else 'a'} score.", *remedies)
    files = text_files(folder, options)
    lines = read_rows(folder, [file for _, file in files], expected, options)
    names = [_SPELLINGS.get(name.lower(), name) for name in lines.name.values]
    lines = lines._replace(name=lines.name._replace(values=names))
    return lines, columns_by_image(lines, files, Boxes(lines.numbers[:, _BOX].copy(), "xyxy"))


def _with_cuboids(rows: Rows, lines: Lines, may_lack_boxes: bool) -> Rows:
    """Add the 3D boxes and the angles. With `may_lack_boxes`, having no 3D box does not make this a 2D input."""
    from detmap.data.shapes.cuboids import Cuboids  # not at the top, since `fits` runs for all folders of text files

    numbers = lines.numbers[:, :_NUMBERS]
    if len(numbers) and not are_tame(numbers):
        is_wild = np.abs(numbers).max(axis=1) > LARGEST_COORDINATE
        refuse_rows(rows, is_wild, "the row", numbers, f"No number may be beyond {LARGEST_COORDINATE:g}.")
    sizes, position, alpha = numbers[:, _SIZES], numbers[:, _POSITION], numbers[:, _ALPHA]
    has_box = (sizes > 0).all(axis=1) & (position != _NO_POSITION).all(axis=1)
    if isinstance(rows, Detections) and (alpha == _NO_ALPHA).any():
        alpha = np.full(len(alpha), np.nan)  # the devkit then gives no orientation metric at all
    is_3d = may_lack_boxes or bool(has_box.any())
    return replace(rows, shapes=Cuboids(sizes * has_box[:, None], position, numbers[:, _ROTATION], alpha, is_3d))
