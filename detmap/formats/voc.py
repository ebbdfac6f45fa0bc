"""Pascal VOC XML: one file per image, whose own name is the image's, whatever its `filename` says."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from detmap import progress
from detmap.boxes import Boxes
from detmap.dataset import GroundTruth, Origin
from detmap.errors import InputError, quote
from detmap.formats.image_files import images_named_by, picture_beside
from detmap.formats.keys import classes_of, coded, flags_of, size_of
from detmap.formats.options import Reading
from detmap.formats.source import Source
from detmap.formats.voc_tree import choose_annotations, find_tree
from detmap.formats.xml import Element, XmlReader, children_by_tag, root_tag, text_of

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def fits_ground_truth(source: Source, reading: Reading) -> bool:
    files = source.files(".xml") or ((tree := find_tree(source)) and (tree.folder("Annotations") or tree).files(".xml"))
    return any(root_tag(file, reading.get("encoding")) == "annotation" for file in (files or [])[:10])


def read_ground_truth(source: Source, reading: Reading, results_split: str | None = None) -> GroundTruth:
    """`results_split` is the image set that the result files' names give."""
    chosen = choose_annotations(source, reading, results_split)
    objects = _Objects(chosen.files, reading.get("encoding"), source.name)
    image = np.repeat(np.arange(len(chosen.files), dtype=np.int32), objects.counts)
    number_in_file = (np.arange(len(image)) - np.searchsorted(image, image) + 1).astype(np.int32)
    origin = Origin(str(source), "object", list(map(str, chosen.files)), image, number_in_file, box_word="bndbox")
    classes, label = classes_of(coded(objects.names), origin)
    return GroundTruth(
        origin=origin,
        images=replace(images_named_by([("", file) for file in chosen.files]), pictures=objects.pictures),
        classes=classes,
        image=image,
        label=label,
        boxes=Boxes(np.array(objects.corners).reshape(-1, 4), reading.get("gt_box_format") or "xyxy"),
        is_crowd=np.zeros(len(image), bool),
        is_difficult=flags_of(coded(objects.difficult), origin, "difficult"),
        image_sizes=np.array(objects.sizes).reshape(-1, 2),
        split=chosen.split,
        default_protocol="voc07" if chosen.is_2007 else "voc12",
    )


class _Objects:
    """The objects of many files, as flat lists."""

    def __init__(self, files: Sequence[Source], encoding: str | None, title: str) -> None:
        self.counts: list[int] = []
        self.sizes: list[float] = []
        self.pictures: list[str] = []
        self.names: list[str] = []
        self.difficult: list[str] = []
        self.corners: list[float] = []
        reader = XmlReader(encoding)
        with progress.task(f"reading {title}", len(files), " files") as advance:
            for file in files:
                self._add_file(reader.read(file), file)
                advance(1)

    def _add_file(self, root: Element, file: Source) -> None:
        if root.tag.lower() != "annotation":
            raise InputError(f"{file} is no VOC annotation: its root is {quote(root.tag)}, not 'annotation'.")
        count, size, picture = 0, {}, ""
        for child in root:  # only direct children: an object's parts have boxes of their own
            tag = str(child.tag).lower()
            if tag == "object":
                count += 1
                self._add_object(children_by_tag(child), file, count)
            elif tag == "size":
                size = children_by_tag(child)
            elif tag == "filename":
                picture = picture_beside(file, child.text)
            elif tag in ("objects", "outputs"):
                raise InputError(f"{file} keeps its objects under <{tag}>, which is not VOC. Export it as Pascal VOC.")
        self.counts.append(count)
        self.pictures.append(picture)
        self.sizes += size_of(text_of(size.get("width"))), size_of(text_of(size.get("height")))

    def _add_object(self, parts: dict[str, Element], file: Source, number: int) -> None:
        if "bndbox" not in parts:
            raise InputError(f"{file}, object {number}: there is no bndbox.")
        box = children_by_tag(parts["bndbox"])
        for corner in _CORNERS:
            text = text_of(box.get(corner))
            try:
                self.corners.append(float(text))
            except ValueError:
                shown = quote(text) if corner in box else "missing"
                raise InputError(
                    f"{file}, object {number}: {corner} is {shown}, but must be a number like 12.5."
                ) from None
        self.names.append(text_of(parts.get("name")))
        self.difficult.append(text_of(parts.get("difficult")))
