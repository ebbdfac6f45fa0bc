"""The fields that a detection result can be sliced by: the ground truth's own, and those computed from its boxes."""

import posixpath
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from detmap._utils.arrays import Floats
from detmap.data.attributes import MISSING, Attribute, best_fits
from detmap.data.catalog import folder_of
from detmap.data.dataset import GroundTruth
from detmap.data.protocol import Protocol
from detmap.detection.overlaps import as_detections, map_overlaps
from detmap.errors import GIVE_IMAGE_SIZES, InputError, Notice, Option, Phrase, quote, some
from detmap.folds.slices import BINS, MOST_UNBINNED, Partition
from detmap.geometry.pairs import Pairs

BORDER = 0.01  # of the image's width or height
OVERLAP_IOU = 0.1


def partition_of(ground_truth: GroundTruth, name: str) -> Partition:
    """Return the slices of a field. One of the data's own goes before a built-in one of the same name."""
    if name not in BUILT_IN:
        attribute = ground_truth.attribute(name) or next(iter(best_fits(ground_truth.attributes(), name)), None)
        if attribute is None:
            known = some(dict.fromkeys([*BUILT_IN, *(each.name for each in ground_truth.attributes())]), 50)
            raise InputError(
                f"{ground_truth.origin.name} has no field {quote(name)}. The fields: {known}.",
                Phrase("To add fields from a table with a row per image, pass ", Option("metadata"), "."),
            )
        return Partition.of(name, attribute)
    with suppress(InputError):  # a pipe cannot be read again
        if attribute := ground_truth.attribute(name):
            return Partition.of(name, attribute)
    return Partition.of(name, BUILT_IN[name](ground_truth), BINS)


def all_partitions(ground_truth: GroundTruth, notices: list[str]) -> Iterator[Partition]:
    """Yield the slices of every field that has some. If the data's own cannot be read, add that to `notices`."""
    try:
        attributes = ground_truth.attributes()
    except InputError as error:
        attributes = []
        notices.append(Notice(Phrase("Only the built-in fields were searched: ", error.problem), *error.remedies))
    names = set()
    for attribute in sorted(attributes, key=lambda each: each.owner == "image"):
        name = attribute.name.removeprefix("attributes.")
        name = f"{attribute.owner}.{attribute.name}" if name in names else name
        names.add(name)
        with suppress(InputError):  # too many values
            yield Partition.of(name, attribute)
    for name, compute in BUILT_IN.items():
        with suppress(InputError):  # no image sizes
            if name not in names:
                yield Partition.of(name, compute(ground_truth), BINS)


def _folder(ground_truth: GroundTruth) -> Attribute:
    """Take the folders from the names of the images, or else from their files, below the folder that holds all."""
    images = ground_truth.images
    folders = [folder_of(images.title(index)).strip("/") for index in range(len(images))]
    if not any(folders) and (paths := [folder_of(path) if path else "" for path in images.image_files or ()]):
        common = posixpath.commonpath([path for path in paths if path] or ["/"])
        top = common if len(set(paths) - {""}) > 1 else posixpath.dirname(common)
        folders = [path and posixpath.relpath(path, top) for path in paths]
        return Attribute.of("folder", "image", folders)
    return Attribute.of("folder", "image", [folder or "." for folder in folders])


def _image_sizes(ground_truth: GroundTruth, field: str) -> Floats:
    if ground_truth.image_sizes is None or np.isnan(ground_truth.image_sizes).all():
        raise InputError(f"{field} needs the image sizes, which {ground_truth.origin.name} lacks.", GIVE_IMAGE_SIZES)
    return ground_truth.image_sizes


def _image_size(ground_truth: GroundTruth) -> Attribute:
    """Name each size, as in 640x480. If there are many, take the longer side."""
    sizes = _image_sizes(ground_truth, "image_size")
    names = [f"{width:.0f}x{height:.0f}" if width + height > 0 else None for width, height in sizes.tolist()]
    return Attribute.of("image_size", "image", names if len(set(names)) <= MOST_UNBINNED else sizes.max(axis=1))


def _objects_per_image(ground_truth: GroundTruth) -> Attribute:
    counts = np.bincount(ground_truth.image, minlength=len(ground_truth.images))
    return Attribute.of("objects_per_image", "image", counts)


def _object_size(ground_truth: GroundTruth) -> Attribute:
    return Attribute.of("object_size", "object", np.sqrt(ground_truth.boxes.areas()))


def _aspect_ratio(ground_truth: GroundTruth) -> Attribute:
    width, height = ground_truth.boxes.sizes()
    return Attribute.of("aspect_ratio", "object", width / np.where(height > 0, height, np.nan))


def _near_border(ground_truth: GroundTruth) -> Attribute:
    corners = ground_truth.boxes.as_format("xyxy")
    if not ground_truth.boxes.is_normalized:
        corners = corners / np.tile(_image_sizes(ground_truth, "near_border"), 2)[ground_truth.image]
    margin = np.minimum(corners[:, :2], 1 - corners[:, 2:]).min(axis=1)
    codes = np.where(np.isnan(margin), MISSING, margin <= BORDER).astype(np.int32)
    return Attribute("near_border", "object", codes, [False, True])


def _overlapped(ground_truth: GroundTruth) -> Attribute:
    """Mark the objects whose box overlaps that of another object of any class, other than a crowd."""
    singles = np.flatnonzero(~ground_truth.is_crowd).astype(np.int32)
    codes = np.zeros(len(ground_truth), np.int32)

    def mark(pairs: Pairs) -> None:
        codes[pairs.detection.compress(pairs.detection != pairs.object)] = 1

    map_overlaps(mark, ground_truth, as_detections(ground_truth), Protocol(name="boxes"), OVERLAP_IOU, singles, singles)
    return Attribute("overlapped", "object", codes, [False, True])


BUILT_IN: dict[str, Callable[[GroundTruth], Attribute]] = {
    "folder": _folder,
    "image_size": _image_size,
    "objects_per_image": _objects_per_image,
    "object_size": _object_size,
    "aspect_ratio": _aspect_ratio,
    "near_border": _near_border,
    "overlapped": _overlapped,
}
