"""WIDER FACE: the `.mat` files of its evaluation kit, and results as a text file per image in a folder per event."""

import io
import re
from typing import NamedTuple

import numpy as np

from detmap._utils.arrays import Counts, Floats
from detmap._utils.extras import import_scipy
from detmap.data.attributes import Attribute, AttributeSource
from detmap.data.boxes import Boxes
from detmap.data.catalog import Catalog
from detmap.data.dataset import Detections, GroundTruth, Origin
from detmap.data.options import ReadOptions
from detmap.errors import Count, InputError, Location, Phrase, quote
from detmap.formats.folders import images_named_by, text_files
from detmap.formats.registry import UnknownFormatError
from detmap.io.scanner.lines import read_number_rows
from detmap.io.source import Source

LEVELS = ("easy", "medium", "hard")
FACE = Catalog([1], ["face"])
# A file of results begins with a line for the image's name, and one for the number of faces.
_HEADER = re.compile(rb"\s*+[^\n]++\n\s*+(\d{1,9})(?:\.0*)?[ \t\r]*(?=\n|\Z)")
_ROW = "left top width height score"
_KIT = "Give the folder ground_truth of WIDER FACE's evaluation kit."


class _Level(NamedTuple):
    """What the file of one level holds: all faces, and the indices among them of those that count."""

    names: list[str]
    events: list[str]
    faces: Counts  # per image
    boxes: Floats
    counted: Counts


def fits_ground_truth(source: Source, _options: ReadOptions) -> bool:
    """Tell whether a file, or any in a folder, is named like the kit's."""
    return any(file.name.lower().startswith("wider") for file in source.files(".mat"))


def read_ground_truth(source: Source, options: ReadOptions) -> GroundTruth:
    """Read the faces, with an attribute for each level. One file stands for the folder that it is in."""
    if not fits_ground_truth(source, options):
        raise UnknownFormatError("The only .mat files that it reads are WIDER FACE's.", _KIT)
    folder = source if source.is_folder() else source.parent()
    files = [_file_of(level, folder) for level in LEVELS]
    first, *others = levels = list(map(_read_level, files))
    for file, other in zip(files[1:], others, strict=True):
        if other.names != first.names or not np.array_equal(other.faces, first.faces):
            raise InputError(f"{file} and {files[0]} list different images or faces.", _KIT)
    images, rows = Catalog(first.names, first.names), np.arange(len(first.boxes))
    attributes = [
        Attribute(name, "object", np.isin(rows, level.counted).astype(np.int32), [False, True])
        for name, level in zip(LEVELS, levels, strict=True)
    ]
    return GroundTruth(
        origin=Origin(str(source), "face", list(map(str, files)), row_file=np.zeros(len(rows), np.int32)),
        images=images,
        classes=FACE,
        image=np.repeat(np.arange(len(images), dtype=np.int32), first.faces),
        label=np.zeros(len(rows), np.int32),
        # A few faces of the data set have a negative size. They match nothing, with that size or with 0.
        boxes=Boxes(np.maximum(first.boxes, [-np.inf, -np.inf, 0, 0], order="C"), "xywh"),
        is_crowd=np.zeros(len(rows), bool),
        is_difficult=np.zeros(len(rows), bool),
        attribute_sources=(AttributeSource.of([*attributes, Attribute.of("event", "image", first.events)], images),),
        default_protocol="wider-face",
    )


def _file_of(level: str, folder: Source) -> Source:
    files = [file for file in folder.files(".mat") if file.name.lower().startswith(f"wider_{level}")]
    if len(files) != 1:
        raise InputError(f"{folder} must hold one file like wider_{level}_val.mat, but holds {len(files)}.", _KIT)
    return files[0]


def _read_level(file: Source) -> _Level:
    loadmat, content = import_scipy("io", "reading a .mat file").loadmat, io.BytesIO(file.read_bytes())
    try:
        cells = loadmat(content, variable_names=("event_list", "file_list", "face_bbx_list", "gt_list"))
        names, boxes, lists = (
            [cell for event in cells[key].flat for cell in event.flat]
            for key in ("file_list", "face_bbx_list", "gt_list")
        )
        events = zip(cells["event_list"].flat, cells["file_list"].flat, strict=True)
        faces = np.array([each.size // 4 for each in boxes], np.int64)
        image = np.repeat(np.arange(len(lists)), [each.size for each in lists])
        number = np.concatenate(lists, axis=None).astype(np.int64)
        level = _Level(
            [name.item() for name in names],
            [event.item() for event, own in events for _ in own.flat],
            faces,
            np.concatenate([each.reshape(-1, 4) for each in boxes], dtype=np.float64),
            (np.cumsum(faces) - faces)[image] + number - 1,
        )
    except Exception as error:  # SciPy raises many kinds for a damaged file
        raise InputError(f"{file} is not a level of WIDER FACE ({quote(str(error))}).", _KIT) from None
    are_aligned = len(set(level.names)) == len(names) == len(faces) == len(lists)
    if not are_aligned or ((number < 1) | (number > faces[image])).any():
        raise InputError(f"the lists of images and faces in {file} do not agree.", _KIT)
    return level


def fits_detections(source: Source, options: ReadOptions) -> bool:
    """Tell whether the first text file begins with a name and a count."""
    heads = (file.head(options.get("encoding")) for _, file in text_files(source, options)[:1])
    return any(_HEADER.match(head.encode(errors="replace")) for head in heads)


def read_detections(folder: Source, options: ReadOptions) -> Detections:
    """Read the detections. A file is for the image that it is named after, and all its rows count."""
    files, stated_counts = text_files(folder, options), dict[Source, int]()

    def without_header(file: Source, text: bytes) -> bytes:
        if header := _HEADER.match(text):
            stated_counts[file] = int(header[1])
            return b"\n" * header[0].count(b"\n") + text[header.end() :]
        if text.strip():
            problem = "expected a line with the image's name, and then one with the number of faces."
            raise InputError(problem, location=Location(str(file), "line", 1))
        return b""

    rows = read_number_rows(folder, [file for _, file in files], _ROW, options.get("encoding"), without_header)
    table = rows.as_table(5, _ROW)
    detections = Detections(
        origin=rows.origin,
        images=images_named_by(files),
        classes=FACE,
        image=rows.file,
        label=np.zeros(len(table), np.int32),
        boxes=Boxes(table[:, :4].copy(), options.get("box_format") or "xywh"),
        score=table[:, 4].copy(),
    )
    counts = np.bincount(rows.file, minlength=len(files)).tolist()
    wrong = [file for (_, file), count in zip(files, counts, strict=True) if count != stated_counts.get(file, 0)]
    if not wrong:
        return detections
    problem = Phrase("In ", Count(len(wrong), "file"), ", the stated count is not the number of rows. All rows count.")
    return detections.with_notice(problem, location=str(wrong[0]))
