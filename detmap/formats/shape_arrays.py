"""Masks, poses and rotated boxes from arrays and tensors."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detmap._utils import parallel
from detmap._utils.ragged import Ragged
from detmap._utils.tensors import as_array
from detmap.data.shapes.masks import Masks
from detmap.data.shapes.poses import Poses
from detmap.data.shapes.rle_kernel import MOST_PIXELS
from detmap.data.shapes.rotated import RotatedBoxes, look_like_degrees
from detmap.data.validation import LARGEST_COORDINATE, are_tame
from detmap.errors import InputError
from detmap.formats.pixels_kernel import pack_pixels
from detmap.io.scanner.dicts_kernel import read_column
from detmap.io.scanner.fields import MASK, Field

PIXELS_PER_TASK = 1 << 22
_MASK = Field("mask", MASK)


def read_masks(masks: object, name: str) -> Masks:
    """Read an N x H x W array or tensor of zeros and ones, or a list of H x W arrays or of COCO segmentations."""
    given = masks if isinstance(masks, list | tuple) else as_array(masks, name)
    if isinstance(given, np.ndarray) and (given.ndim < 2 or not len(given) or (given.ndim == 2 and not given.size)):
        given = []

    def locate(row: int) -> str:
        return f"{name}, index {row}"

    if isinstance(given, np.ndarray):
        step = max(PIXELS_PER_TASK // max(given[0].size, 1), 1)
        starts = range(0, len(given), step)
        parts = parallel.map_parallel(lambda start: _encode(given[start : start + step], start, locate), starts)
    elif any(hasattr(mask, "shape") for mask in given if type(mask) is not dict):
        parts = [
            _encode(as_array(mask, name)[None], row, locate)
            if hasattr(mask, "shape")
            else read_column([mask], _MASK, name)
            for row, mask in enumerate(given)
        ]
    else:
        parts = [read_column(given, _MASK, name)]
    return Masks.inspect(parts[0] if len(parts) == 1 else Ragged.concatenate(parts), locate)


def _encode(pixels: NDArray[Any], first_row: int, locate: Callable[[int], str]) -> Ragged:
    """Encode N x H x W pixels as RLE. Bytes are read where they lie, whether by rows or by columns."""
    pixels = pixels[:, 0] if pixels.ndim == 4 and pixels.shape[1] == 1 else pixels  # as torchvision's models give them
    if pixels.ndim != 3 or not 0 < pixels[0].size <= MOST_PIXELS:
        problem = f"the mask has shape {pixels.shape[1:]}, but masks must be N x height x width."
        raise InputError(problem, location=locate(first_row))
    is_whole = pixels.dtype.kind in "biu"
    is_set = pixels if is_whole and pixels.itemsize == 1 else pixels.astype(bool)
    if not is_whole and (is_soft := (pixels != is_set).any(axis=(1, 2))).any():
        location = locate(first_row + int(is_soft.argmax()))
        remedy = "Apply a threshold, as in masks > 0.5."
        raise InputError("the mask has values other than 0 and 1.", remedy, location=location)
    count, height, width = pixels.shape
    is_column_major = is_set[0].flags.f_contiguous
    flat = np.ascontiguousarray(is_set.transpose(0, 2, 1) if is_column_major else is_set).reshape(count, -1)
    length = np.empty(count, np.int32)
    values = pack_pixels(
        masks=flat.view(np.uint8), height=height, width=width, is_column_major=is_column_major, length=length
    )
    return Ragged(values, length.cumsum(dtype=np.int64) - length, length)


def read_rotated_boxes(boxes: object, name: str) -> RotatedBoxes:
    """Read N x 4 x 2 or N x 8 corners, or N x 5: center x, center y, width, height and radians."""
    given = as_array(boxes, name)
    if given.ndim and not given.size:
        return RotatedBoxes(np.empty((0, 8)))
    if given.shape[1:] not in ((4, 2), (8,), (5,)) or given.dtype.kind not in "fiu":
        raise InputError(
            f"{name} have shape {given.shape} and type {given.dtype}.",
            "Rotated boxes are N x 4 x 2 or N x 8 corners, or N x 5: center x, center y, width, height and radians.",
        )
    values = np.array(given, np.float64, order="C").reshape(len(given), -1)
    if not are_tame(values):
        raise InputError(f"{name} must be finite numbers, none beyond {LARGEST_COORDINATE:g}.")
    if values.shape[1] == 8:
        return RotatedBoxes(values)
    if values[:, 2:4].min() < 0:
        raise InputError(f"{name} have a negative size.", "Expected center x, center y, width, height and radians.")
    if look_like_degrees(values[:, 4]):
        problem = f"{name} turn by more than a full turn in radians."
        raise InputError(problem, "If the angles are degrees, convert them.")
    return RotatedBoxes.from_centers(values)


def read_poses(keypoints: object, name: str) -> Poses:
    """Read N x K x 3 or N x 3K numbers: x, y and visibility. With N x K x 2, every point is labeled."""
    points = as_array(keypoints, name)
    if points.ndim and not len(points):
        return Poses(np.empty((0, 0, 3)))
    if points.ndim == 2 and points.shape[1] % 3 == 0:
        points = points.reshape(len(points), -1, 3)
    if points.ndim != 3 or points.shape[2] not in (2, 3) or not points.size or points.dtype.kind not in "fiu":
        raise InputError(f"{name} have shape {points.shape} and type {points.dtype}, but must be N x K x 3 numbers.")
    if points.shape[2] == 2:
        points = np.dstack([points, np.ones(points.shape[:2])])
    return Poses.inspect(np.array(points, np.float64, order="C"), lambda row: f"{name}, index {row}")
