"""What the writers share: units, safe file names, and notices on what a format cannot hold."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TypeVar

import numpy as np

from detmap._utils.arrays import Floats, Indices
from detmap.data.boxes import Boxes
from detmap.data.catalog import Catalog, folder_of, stem_of
from detmap.data.dataset import Annotations, GroundTruth, Shapes
from detmap.data.shapes.masks import Masks
from detmap.data.shapes.poses import Poses
from detmap.data.shapes.rotated import RotatedBoxes
from detmap.errors import GIVE_IMAGE_SIZES, InputError, Notice, counted, more_like_it, quote
from detmap.formats.folders import extension_of
from detmap.formats.image_sizes import known_sizes

_UNSAFE = re.compile(r'[\0-\x1f\x7f<>:"/\\|?*\ud800-\udfff]|\A[.~]|[. ]\Z')
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|classes|", re.IGNORECASE)
_LONGEST_STEM_BYTES = 220

Item = TypeVar("Item")


def in_units(rows: Annotations, ground_truth: GroundTruth, is_normalized: bool) -> Boxes:
    """Return the rows' boxes, normalized or in pixels."""
    if rows.boxes.is_normalized == is_normalized:
        return rows.boxes
    sizes = _sizes_of(rows, ground_truth)
    if is_normalized:
        return Boxes(rows.boxes.as_format("cxcywh") / np.tile(sizes, 2), "cxcywh", is_normalized=True)
    return rows.boxes.in_pixels(sizes)


def shapes_in_units(rows: Annotations, ground_truth: GroundTruth, is_normalized: bool) -> Shapes | None:
    """Return the rows' masks, poses or rotated boxes, normalized or in pixels."""
    shapes = rows.shapes
    if not isinstance(shapes, Masks | Poses | RotatedBoxes):
        return None
    if (rows.boxes if isinstance(shapes, RotatedBoxes) else shapes).is_normalized == is_normalized:
        return shapes
    sizes = _sizes_of(rows, ground_truth)
    if not is_normalized:
        return shapes.in_pixels(sizes)
    return (shapes if isinstance(shapes, RotatedBoxes) else replace(shapes, is_normalized=True)).in_pixels(1 / sizes)


def _sizes_of(rows: Annotations, ground_truth: GroundTruth) -> Floats:
    """Return the width and height of each row's image, and refuse an unknown one."""
    sizes = known_sizes(ground_truth)[rows.image]
    if unsized := sorted(set(rows.image[np.isnan(sizes.sum(axis=1))].tolist())):
        raise InputError(
            f"{ground_truth.origin.name} does not give the size of {quote(ground_truth.images.title(unsized[0]))}"
            f"{more_like_it(len(unsized))}, which the conversion needs.",
            GIVE_IMAGE_SIZES,
        )
    return sizes


def titles_of(catalog: Catalog) -> list[str]:
    """Return the name, or else the id, of each entry."""
    return list(map(catalog.title, range(len(catalog))))


def image_file_names(images: Catalog) -> list[str]:
    """Return each image's file name. A name that is only a stem gains the extension, if that is known."""
    names = titles_of(images)
    if not images.image_files or images.names != images.ids:
        return names
    pairs = zip(names, images.image_files, strict=True)
    return [name if extension_of(name) else name + extension_of(path) for name, path in pairs]


def file_stems(images: Catalog, notices: list[Notice]) -> list[str]:
    """Name each image's file after its stem or, if stems repeat, its folders and stem. Add any notice to `notices`."""
    names = image_file_names(images)
    wanted = stems = list(map(stem_of, names))
    if len(set(stems)) < len(stems):
        wanted = [folder_of(name).lstrip("/.") + stem for name, stem in zip(names, stems, strict=True)]
    safe = safe_names(wanted)
    notices += renaming_notices(stems, safe, "image", names)
    return safe


def safe_names(names: Sequence[str]) -> list[str]:
    """Make file names that stay in their folder, are not hidden, and differ on every file system."""
    repeats: dict[str, int] = {}
    safe = []
    for name in names:
        name = _UNSAFE.sub("_", name).encode()[:_LONGEST_STEM_BYTES].decode(errors="ignore")
        name = plain = f"_{name}" if _RESERVED.fullmatch(name) else name
        while name.casefold() in repeats:
            repeats[plain.casefold()] += 1
            name = f"{plain}_{repeats[plain.casefold()]}"
        repeats[name.casefold()] = 1
        safe.append(name)
    return safe


def renaming_notices(before: Sequence[str], after: Sequence[str], noun: str, titles: Sequence[str]) -> list[Notice]:
    """Return a notice if any name has changed. `titles` are what the user calls the entries."""
    if not (changed := [index for index, name in enumerate(before) if name != after[index]]):
        return []
    example = f"{quote(titles[changed[0]])} is now {quote(after[changed[0]])}"
    return [Notice(f"Renamed {counted(len(changed), noun)}, since the format cannot hold the name: {example}.")]


def area_notices(ground_truth: GroundTruth, format_name: str) -> list[Notice]:
    """Return a notice if any object's area differs from its box's, which is all that the format keeps."""
    if ground_truth.shapes is not None and ground_truth.shapes.IOU_TYPE != Poses.IOU_TYPE:  # it has an area of its own
        return []
    if not (count := int(np.count_nonzero(~np.isclose(ground_truth.areas(), ground_truth.boxes.areas())))):
        return []
    differing = f"The area differs from the box's for {counted(count, 'object')}"
    return [Notice(f"{format_name} has no areas. {differing}, so APs, APm and APl can change.")]


def grouped(items: Sequence[Item], group: Indices, groups: int) -> Iterator[list[Item]]:
    """Yield the items of each group from 0 to `groups` - 1, in their order."""
    order = np.argsort(group, kind="stable")
    ordered = [items[row] for row in order.tolist()]
    ends = np.searchsorted(group[order], np.arange(groups + 1)).tolist()
    return (ordered[start:end] for start, end in pairwise(ends))


def as_text(column: Floats) -> list[str]:
    """Write each number in the fewest digits that read back as the same number."""
    return [repr(number).removesuffix(".0") for number in column.tolist()]
