"""Pascal VOC XML: one file per image, whose own name is the image's, whatever its `filename` says."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from lxml import etree

from detmap import parallel, progress
from detmap.arrays import Floats
from detmap.boxes import Boxes
from detmap.dataset import GroundTruth, Origin
from detmap.errors import InputError, quote
from detmap.formats.image_files import images_named_by, picture_beside
from detmap.formats.keys import classes_of, coded, flags_of, is_number, refuse_value, sizes_of
from detmap.formats.options import Reading
from detmap.formats.source import Source
from detmap.formats.voc_tree import choose_annotations, find_tree
from detmap.formats.xml import Elements, XmlReader, root_tag

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_OF_FILE = ("filename", "size/width", "size/height")
_OF_OBJECT = ("name", "difficult", *(f"bndbox/{corner}" for corner in _CORNERS))
_FAULTS = {
    "objects": "keeps its objects under <objects>",
    "outputs": "keeps its objects under <outputs>",
    "object/bndbox[2]": "has an object with two boxes",
}
_FILES_AT_ONCE = 256
_MOST_THREADS = 2  # half the work needs Python's lock
_OBJECT_COUNT = "count"

Texts = dict[str, list[Any]]  # by path: what each file, or each object, has there


def fits_ground_truth(source: Source, reading: Reading) -> bool:
    files = source.files(".xml") or ((tree := find_tree(source)) and (tree.folder("Annotations") or tree).files(".xml"))
    return any(root_tag(file, reading.get("encoding")) == "annotation" for file in (files or [])[:10])


def read_ground_truth(source: Source, reading: Reading, results_split: str | None = None) -> GroundTruth:
    """`results_split` is the image set that the result files' names give."""
    chosen = choose_annotations(source, reading, results_split)
    files, texts = chosen.files, _read_texts(chosen.files, reading.get("encoding"), source.name)
    image = np.repeat(np.arange(len(files), dtype=np.int32), np.array(texts[_OBJECT_COUNT], np.intp))
    number_in_file = (np.arange(len(image)) - np.searchsorted(image, image) + 1).astype(np.int32)
    origin = Origin(str(source), "object", list(map(str, files)), image, number_in_file, box_word="bndbox")
    corners = [_numbers(texts[f"bndbox/{corner}"], corner, origin) for corner in _CORNERS]
    classes, label = classes_of(coded([name or "" for name in texts["name"]]), origin)
    pictures = list(map(picture_beside, files, texts["filename"]))
    return GroundTruth(
        origin=origin,
        images=replace(images_named_by([("", file) for file in files]), pictures=pictures),
        classes=classes,
        image=image,
        label=label,
        boxes=Boxes(np.column_stack(corners), reading.get("gt_box_format") or "xyxy"),
        is_crowd=np.zeros(len(image), bool),
        is_difficult=flags_of(coded(texts["difficult"]), origin, "difficult"),
        image_sizes=np.column_stack([sizes_of(texts[f"size/{side}"]) for side in ("width", "height")]),
        split=chosen.split,
        default_protocol="voc07" if chosen.is_2007 else "voc12",
    )


def _read_texts(files: Sequence[Source], encoding: str | None, title: str) -> Texts:
    texts: Texts = {path: [] for path in (_OBJECT_COUNT, *_OF_FILE, *_OF_OBJECT)}

    def keep(batch: Texts) -> None:
        for path, column in batch.items():
            texts[path] += column
        advance(len(batch[_OBJECT_COUNT]))

    batches = [files[start : start + _FILES_AT_ONCE] for start in range(0, len(files), _FILES_AT_ONCE)]
    with progress.task(f"reading {title}", len(files), " files") as advance:
        parallel.run_in_order(
            lambda batch: _read_batch(batch, encoding), batches, keep, min(len(batches), _MOST_THREADS)
        )
    return texts


def _read_batch(files: Sequence[Source], encoding: str | None) -> Texts:
    reader, batch, counts = XmlReader(encoding), etree.Element("batch"), []
    for file in files:
        root = reader.read(file)
        if root.tag != "annotation":
            raise InputError(f"{file} is no VOC annotation: its root is {quote(root.tag)}, not 'annotation'.")
        counts.append(len(list(root.iterchildren("object"))))
        batch.append(root)
    for path, fault in _FAULTS.items():
        if Elements(batch, f"annotation/{path}").count:
            file = next(file for file, root in zip(files, batch, strict=True) if root.xpath(path))
            raise InputError(f"{file} {fault}, which is not VOC. Export it as Pascal VOC.")
    # Only direct children: an object's parts have names and boxes of their own.
    roots, objects = Elements(batch, "annotation"), Elements(batch, "annotation/object")
    texts: Texts = {path: roots.texts(path) for path in _OF_FILE} | {path: objects.texts(path) for path in _OF_OBJECT}
    return texts | {_OBJECT_COUNT: counts}


def _numbers(texts: list[str | None], word: str, origin: Origin) -> Floats:
    try:
        return np.fromiter(map(float, texts), np.float64, len(texts))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        column = coded(texts)
        code = next(code for code, text in enumerate(column.values) if not is_number((text or "").strip()))
        refuse_value(column, code, origin, word, "Every object needs a bndbox of four numbers like 12.5.")
