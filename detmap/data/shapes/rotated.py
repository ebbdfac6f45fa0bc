"""Rotated boxes, as a column of quadrilaterals."""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np

from detmap._utils import parallel
from detmap._utils.arrays import Flags, Floats, Indices
from detmap._utils.frozen import Frozen
from detmap.data.boxes import Boxes
from detmap.data.shapes import IouType
from detmap.data.shapes.corners_kernel import find_corners, inspect_corners


class RotatedBoxes(Frozen):
    """One row of x1, y1, ... x4, y4 per box, in the units of the upright boxes. The corners run either way around."""

    IOU_TYPE: ClassVar[IouType] = "obb"

    corners: Floats

    @classmethod
    def from_centers(cls, values: Floats) -> Self:
        """Make boxes from rows of center x, center y, width, height, and the radians by which x is turned toward y."""
        corners = np.empty((len(values), 8))
        parallel.map_parallel(lambda rows: find_corners(values[rows], corners[rows]), parallel.row_ranges(len(values)))
        return cls(corners)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(np.concatenate([part.corners for part in parts]))

    def __len__(self) -> int:
        return len(self.corners)

    def __getitem__(self, rows: slice | Indices) -> Self:
        return type(self)(self.corners[rows] if isinstance(rows, slice) else self.corners.take(rows, axis=0))

    def inspect(self) -> tuple[Boxes, Flags]:
        """Return the upright box around each, and whether two of its sides cross."""
        extents, is_crossed = np.empty((len(self.corners), 4)), np.empty(len(self.corners), np.uint8)
        parallel.map_parallel(
            lambda rows: inspect_corners(self.corners[rows], extents[rows], is_crossed[rows]),
            parallel.row_ranges(len(extents)),
        )
        return Boxes(extents, "xyxy"), is_crossed.view(bool)

    def uncrossed(self) -> Self:
        """Return the same boxes, with the corners of those whose sides cross in their order around the box."""
        is_crossed = self.inspect()[1]
        if not is_crossed.any():
            return self
        points, corners = self.corners[is_crossed].reshape(-1, 4, 2), self.corners.copy()
        offsets = points - points.mean(axis=1, keepdims=True)
        order = np.arctan2(offsets[:, :, 1], offsets[:, :, 0]).argsort(axis=1)
        corners[is_crossed] = np.take_along_axis(points, order[:, :, None], axis=1).reshape(-1, 8)
        return type(self)(corners)

    def areas(self) -> Floats:
        x1, y1, x2, y2, x3, y3, x4, y4 = self.corners.T
        areas: Floats = np.abs((x3 - x1) * (y4 - y2) - (y3 - y1) * (x4 - x2)) / 2
        return areas

    def in_pixels(self, image_sizes: Floats) -> Self:
        """Scale normalized corners, given the width and height of each one's image."""
        return type(self)(self.corners * np.tile(image_sizes, 4))


def look_like_degrees(angles: Floats) -> bool:
    """Tell whether most of the angles that are not 0 would be more than a full turn in radians."""
    return bool(2 * np.count_nonzero(np.abs(angles) > 2 * np.pi) > np.count_nonzero(angles))
