"""Boxes as they were written, with their format named: converting them would change the last bit."""

from typing import Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray

from detmap._utils.arrays import Floats, Indices
from detmap._utils.frozen import Frozen, replace
from detmap.data.columns_kernel import count_odd_boxes

BoxFormat = Literal["xywh", "xyxy", "cxcywh", "yxyx"]
BOX_FORMATS: tuple[BoxFormat, ...] = get_args(BoxFormat)
LARGEST_NORMALIZED = 1.5  # a normalized box may reach past the edge of the image, but not this far


class Boxes(Frozen):
    """One row of four numbers per box."""

    values: Floats
    box_format: BoxFormat
    is_normalized: bool = False  # 0 to 1 across the image, instead of pixels

    def __getitem__(self, rows: slice | Indices) -> Self:
        values = self.values[rows] if isinstance(rows, slice) else self.values.take(rows, axis=0)
        return replace(self, values=values)

    def sizes(self) -> tuple[Floats, Floats]:
        """Return the widths and the heights."""
        first, second, third, fourth = self.values.T
        if self.box_format == "xyxy":
            return third - first, fourth - second
        if self.box_format == "yxyx":
            return fourth - second, third - first
        return third, fourth

    def areas(self) -> Floats:
        width, height = self.sizes()
        return width * height

    def as_xywh(self) -> Floats:
        """Return left, top, width and height, as a COCO file has them."""
        width, height = self.sizes()
        left, top = self.values.T[[1, 0] if self.box_format == "yxyx" else [0, 1]]
        if self.box_format == "cxcywh":
            left, top = left - width / 2, top - height / 2
        return np.column_stack([left, top, width, height])

    def as_format(self, box_format: BoxFormat) -> Floats:
        """Return the numbers in another box format."""
        if box_format == self.box_format:
            return self.values
        if {box_format, self.box_format} == {"xyxy", "yxyx"}:
            return self.values[:, [1, 0, 3, 2]]
        left, top, width, height = self.as_xywh().T
        if box_format == "cxcywh":
            return np.column_stack([left + width / 2, top + height / 2, width, height])
        if box_format == "xywh":
            return np.column_stack([left, top, width, height])
        return Boxes(np.column_stack([left, top, left + width, top + height]), "xyxy").as_format(box_format)

    def count_odd(self, largest: float) -> tuple[int, int]:
        """Count the boxes with a number that is NaN or beyond `largest`, and those with a negative size."""
        values = np.ascontiguousarray(self.values, np.float64)
        return count_odd_boxes(values, has_corners=self.box_format in ("xyxy", "yxyx"), largest=largest)

    def look_normalized(self) -> bool:
        """Tell whether the numbers are too small to be pixels."""
        if self.values[:1].max(initial=0) > LARGEST_NORMALIZED:  # as nearly always
            return False
        return bool(0 < self.values.max(initial=0) <= LARGEST_NORMALIZED and (self.values % 1).any())

    def in_pixels(self, image_sizes: Floats) -> Self:
        """Scale normalized boxes to pixels, given the width and height of each box's image, shape (n, 2)."""
        scale = np.tile(image_sizes[:, ::-1] if self.box_format == "yxyx" else image_sizes, 2)
        return replace(self, values=self.values * scale, is_normalized=False)


def extents(numbers: Floats, starts: NDArray[np.integer], counts: NDArray[np.integer]) -> Floats:
    """Return the `xyxy` box around each polygon: the `counts[i]` numbers `x y x y ...` from `starts[i]`."""
    if not len(starts):
        return np.empty((0, 4))
    points = counts // 2
    first_point = np.cumsum(points) - points
    x_indices = np.repeat(starts - 2 * first_point, points) + np.arange(0, 2 * points.sum(), 2)
    x, y = numbers[x_indices], numbers[x_indices + 1]
    return np.column_stack([end.reduceat(axis, first_point) for end in (np.minimum, np.maximum) for axis in (x, y)])
