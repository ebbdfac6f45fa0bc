"""Give a ground truth the sizes of its images, from the options or from the image files."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from detmap._utils.arrays import Floats
from detmap._utils.files_read import record
from detmap.data.catalog import UNKNOWN, Catalog, stem_of
from detmap.data.dataset import GroundTruth
from detmap.data.options import ReadOptions
from detmap.errors import InputError, Option, Phrase, counted, invalid_option, quote
from detmap.formats.lookup import find_images
from detmap.io.image_files import IMAGE_SUFFIXES, read_image_sizes
from detmap.io.keys import size_of
from detmap.io.source import Source, as_source

_ONE_SIZE = re.compile(r"\s*([0-9.]+)\s*[xX×*, ]\s*([0-9.]+)\s*")
# The image files that Ultralytics does not load. Unlike detmap, it has the plugin of Pillow that opens HEIF.
_LEAST_PIXELS, _NEED_A_PLUGIN = 10, (".heic", ".heif")
_TOO_SMALL, _DAMAGED = f"under {_LEAST_PIXELS} pixels wide or high", "whose file is damaged"


def known_sizes(ground_truth: GroundTruth) -> Floats:
    """Return the width and height of each image, N x 2, with NaN where they are unknown."""
    sizes = ground_truth.image_sizes
    return np.full((len(ground_truth.images), 2), np.nan) if sizes is None else sizes


def with_sizes(ground_truth: GroundTruth, options: ReadOptions) -> GroundTruth:
    """Take each image's size from `image_sizes`, or else from the ground truth itself, or else from its file."""
    own, given = known_sizes(ground_truth), options.get("image_sizes")
    if given is None:
        sizes = own.copy()
    elif (one_size := _one_size(given)) is not None:
        sizes = np.tile(one_size, (len(own), 1))
    else:
        from detmap.formats.image_values import read_size_table

        ground_truth, sizes = _with_table(ground_truth, *read_size_table(given, options.get("encoding")))
    if (folder := options.get("images")) is not None:
        ground_truth = _with_image_files(ground_truth, as_source(folder))
    paths = _paths(ground_truth.images)
    record(filter(None, paths), "part")
    if given is not None:
        ground_truth = _noting_disagreement(ground_truth, sizes, own, paths)
    unsized = [image for image in np.flatnonzero(np.isnan(sizes.sum(axis=1))).tolist() if paths[image]]
    sizes[unsized] = read_image_sizes([paths[image] for image in unsized])
    lengths = dict(zip(unsized, sizes[unsized].min(axis=1).tolist(), strict=True))
    if unread := _having_files([image for image, length in lengths.items() if math.isnan(length)], paths):
        files = counted(len(unread), "image file")
        ground_truth = ground_truth.with_notice(f"Could not read the size of {files}, such as {paths[unread[0]]}.")
    ids, invalid = ground_truth.images.ids, dict(ground_truth.invalid_images)
    invalid |= {ids[image]: _TOO_SMALL for image, length in lengths.items() if length < _LEAST_PIXELS}
    invalid |= {ids[image]: _DAMAGED for image in unread if not paths[image].lower().endswith(_NEED_A_PLUGIN)}
    return replace(ground_truth, image_sizes=sizes, invalid_images=invalid)


def with_background_notice(ground_truth: GroundTruth, count: int) -> GroundTruth:
    """Say that `count` images have no label file, if there are any."""
    notice = f"Counted as background, for lack of a label file: {counted(count, 'image')}."
    return ground_truth.with_notice(notice) if count else ground_truth


def find_image_files(images: Catalog, folder: Source) -> list[str]:
    """Return the path of each image's file in or below a folder, or "" unless exactly one file fits."""
    files = folder.walk(IMAGE_SUFFIXES)
    names = [above + file.name for above, file in files]
    return [files[index][1].path if index >= 0 else "" for index in find_images(Catalog(names, names), images).tolist()]


def _paths(images: Catalog) -> Sequence[str]:
    return images.image_files or [""] * len(images)


def _having_files(images: Sequence[int], paths: Sequence[str]) -> list[int]:
    """Return those of the images whose paths lead to a file, which may lie in a zip."""
    files = [(image, as_source(paths[image])) for image in images if paths[image]]
    return [image for image, file in files if file.stamp()]


def _one_size(given: object) -> tuple[float, float] | None:
    """Return the width and height that `image_sizes` gives for all images, or None if it is a table."""
    match = _ONE_SIZE.fullmatch(given) if isinstance(given, str) and not os.path.exists(given) else None
    pair = match.groups() if match else given
    if not isinstance(pair, tuple | list):
        return None
    if len(pair) != 2 or np.isnan(size_of(pair[0]) + size_of(pair[1])):
        raise invalid_option("image_sizes", given, "a width and a height, such as 640x480")
    return size_of(pair[0]), size_of(pair[1])


def _noting_disagreement(ground_truth: GroundTruth, given: Floats, own: Floats, paths: Sequence[str]) -> GroundTruth:
    """Compare the given sizes with the ground truth's or the first image file's. Some users give the network's size."""
    if np.isnan(own[0, 0]) and _having_files([0], paths):
        own = read_image_sizes(paths[:1])
    if not len(differing := np.flatnonzero((np.abs(given[: len(own)] - own) > 0).any(axis=1))):
        return ground_truth
    taken, stated = ("{:g}x{:g}".format(*sizes[differing[0]]) for sizes in (given, own))
    title = quote(ground_truth.images.title(differing[0]))
    problem = Phrase(f"Took {taken} from ", Option("image_sizes"), f" for {title}, which by itself is {stated}.")
    return ground_truth.with_notice(problem)


def _with_table(ground_truth: GroundTruth, listed: Catalog, listed_sizes: Floats) -> tuple[GroundTruth, Floats]:
    """Return the ground truth with any images that a table of sizes adds, and the sizes of all its images."""
    images, table_row = ground_truth.images, find_images(listed, ground_truth.images)
    if table_row.max(initial=-1) < 0:
        fault = f" has no row that fits just one image, such as {quote(images.title(0))}."
        raise InputError(Phrase(Option("image_sizes"), fault))
    sizes = np.where(table_row[:, None] >= 0, listed_sizes[table_row], known_sizes(ground_truth))
    if not images.is_open:
        return ground_truth, sizes
    # YOLO has no label file for a background image, so the table stands in for the missing image files.
    unlisted = np.flatnonzero(find_images(images, listed) == UNKNOWN).tolist()
    added = {stem_of(listed.title(row)): row for row in unlisted}
    added = {stem: row for stem, row in added.items() if images.find_ids([stem])[0] == UNKNOWN}
    names = [*map(str, images.ids), *added]
    pairs = zip(_paths(images), table_row.tolist(), strict=True)
    paths = [path or (listed.title(row) if row >= 0 else "") for path, row in pairs]
    images = Catalog(names, names, image_files=[*paths, *map(listed.title, added.values())])
    sizes = np.vstack([sizes, listed_sizes[[*added.values()]]])
    return with_background_notice(replace(ground_truth, images=images), len(added)), sizes


def _with_image_files(ground_truth: GroundTruth, folder: Source) -> GroundTruth:
    """Find the image files in a folder, unless YOLO's reader did so: it can also pair names that repeat."""
    images, known = ground_truth.images, _paths(ground_truth.images)
    if all(path.startswith(folder.path) for path in known):
        return ground_truth
    paths = find_image_files(images, folder)
    if not any(paths):
        example = quote(images.title(0))
        ground_truth = ground_truth.with_notice(f"{folder} has no file for any image, such as {example}.")
    paths = [new or old for new, old in zip(paths, known, strict=True)]
    return replace(ground_truth, images=replace(images, image_files=paths))
