"""Poses as a column."""

from collections.abc import Callable
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from detmap._utils import parallel
from detmap._utils.arrays import Flags, Floats, Indices
from detmap._utils.frozen import Frozen, replace
from detmap._utils.ragged import Ragged
from detmap.data.shapes import IouType
from detmap.data.shapes.boxed import SHAPE_COST
from detmap.data.validation import LARGEST_COORDINATE, are_tame
from detmap.errors import InputError, Location, more_like_it


class Poses(Frozen):
    """`points[row, keypoint]` is x, y and visibility. An object's point is labeled if that is above 0."""

    IOU_TYPE: ClassVar[IouType] = "keypoints"

    points: Floats  # or float32, where that holds them exactly: widen before any arithmetic
    num_keypoints: Floats | None = None  # as an object's record states it, or NaN
    is_normalized: bool = False  # x and y run from 0 to 1 across the image, until `in_pixels`
    sigmas: tuple[float, ...] | None = None  # as the data set states them
    has_visibility: bool = True  # False if the file had only x and y

    @classmethod
    def inspect(
        cls, points: Floats, locate: Callable[[int], Location | str], num_keypoints: Floats | None = None
    ) -> Self:
        """Refuse coordinates that are NaN, infinite or huge, naming the location of the first."""
        tasks = parallel.row_ranges(len(points), SHAPE_COST)
        if all(parallel.map_parallel(lambda rows: are_tame(points[rows]), tasks)):
            return cls(points, num_keypoints)
        is_invalid = ~(np.abs(points) <= LARGEST_COORDINATE)
        rows = np.flatnonzero(is_invalid.any(axis=(1, 2))).tolist()
        raise InputError(
            f"keypoints has {points[is_invalid][0]}{more_like_it(len(rows))}.",
            f"A pose needs finite numbers, none beyond {LARGEST_COORDINATE:g}.",
            location=locate(rows[0]),
        )

    @classmethod
    def of_lists(
        cls, keypoints: Ragged, locate: Callable[[int], Location | str], num_keypoints: Floats | None = None
    ) -> Self:
        """Make poses of flat lists, as they were read. Objects need no list unless their `num_keypoints` is above 0."""
        has_points = keypoints.length > 0
        length = int(keypoints.length[has_points.argmax()])
        if misfits := np.flatnonzero(has_points if length % 3 else has_points & (keypoints.length != length)).tolist():
            remedy = f"Give as many as the first pose, {length}."
            raise InputError(
                f"keypoints has {keypoints.length[misfits[0]]:,} numbers{more_like_it(len(misfits))}.",
                "Give x, y and visibility for each point." if length % 3 else remedy,
                location=locate(misfits[0]),
            )
        if lacking := np.flatnonzero(~has_points & (num_keypoints is None or num_keypoints > 0)).tolist():
            raise InputError(
                f"keypoints is missing{more_like_it(len(lacking))}.",
                "Every detection needs them." if num_keypoints is None else "Give them, or set num_keypoints to 0.",
                location=locate(lacking[0]),
            )
        if has_points.all() and len(keypoints.values) == length * len(keypoints):
            return cls.inspect(keypoints.values.reshape(len(keypoints), -1, 3), locate, num_keypoints)
        points = np.zeros((len(keypoints), length // 3, 3), keypoints.values.dtype)
        points[has_points] = keypoints.flat().reshape(-1, length // 3, 3)
        return cls.inspect(points, locate, num_keypoints)

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: slice | Indices) -> Self:
        counts = None if self.num_keypoints is None else self.num_keypoints[rows]
        return replace(self, points=self.points[rows], num_keypoints=counts)

    def in_pixels(self, image_sizes: Floats) -> Self:
        """Scale normalized points, given the width and height of each pose's image."""
        if not self.is_normalized:
            return self
        factors = np.column_stack([image_sizes, np.ones(len(self))])
        return replace(self, points=self.points * factors[:, None], is_normalized=False)

    def is_labeled(self) -> Flags:
        """Mark the labeled points, by row and keypoint."""
        return self.points[:, :, 2] > 0

    @cached_property
    def has_labels(self) -> Flags:
        """Mark the rows that have a labeled point."""
        return np.asarray(self.is_labeled().any(axis=1))

    def is_blank(self) -> Flags:
        """Mark the objects without labeled points. As in pycocotools, a stated `num_keypoints` decides."""
        if self.num_keypoints is None:
            return ~self.has_labels
        return np.where(np.isnan(self.num_keypoints), ~self.has_labels, self.num_keypoints == 0)

    def own_boxes(self, of_objects: bool = False) -> Floats:
        """Return the xywh box around each row's points, or zeros. Of an object, only the labeled points count."""
        return self._boxes_around(only_labeled=True) if of_objects else self._boxes

    def own_areas(self) -> Floats:
        return self._boxes[:, 2] * self._boxes[:, 3]

    @cached_property
    def _boxes(self) -> Floats:
        return self._boxes_around(only_labeled=False)

    def _boxes_around(self, only_labeled: bool) -> Floats:
        from detmap.data.shapes.points_kernel import find_boxes

        points, boxes = np.ascontiguousarray(self.points), np.empty((len(self), 4))
        tasks = parallel.row_ranges(len(self), SHAPE_COST)
        parallel.map_parallel(lambda rows: find_boxes(points[rows], only_labeled, boxes[rows]), tasks)
        return boxes

    def flat(self) -> Floats:
        """Return one row of x, y, visibility, x, y, ... per pose."""
        return self.points.reshape(len(self), 3 * self.points.shape[1])

    def tolist(self) -> list[object]:
        return list(self.flat().tolist())
