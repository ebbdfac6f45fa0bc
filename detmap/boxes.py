"""Boxes as they were written, with their layout named: converting them would change the last bit."""

from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

import numpy as np

from detmap.arrays import Floats, Indices

Layout = Literal["xywh", "xyxy", "cxcywh", "yxyx"]
LAYOUTS: tuple[Layout, ...] = get_args(Layout)


@dataclass(frozen=True)
class Boxes:
    """One row of four numbers per box."""

    values: Floats
    layout: Layout
    is_normalized: bool = False  # fractions of the image, not pixels

    def __getitem__(self, rows: slice | Indices) -> Self:
        return replace(self, values=self.values[rows] if isinstance(rows, slice) else self.values.take(rows, axis=0))

    def sides(self) -> tuple[Floats, Floats]:
        """Widths and heights."""
        first, second, third, fourth = self.values.T
        if self.layout == "xyxy":
            return third - first, fourth - second
        if self.layout == "yxyx":
            return fourth - second, third - first
        return third, fourth

    def areas(self) -> Floats:
        width, height = self.sides()
        return width * height

    def as_xywh(self) -> Floats:
        """Left, top, width and height, as a COCO file has them."""
        width, height = self.sides()
        left, top = self.values.T[[1, 0] if self.layout == "yxyx" else [0, 1]]
        if self.layout == "cxcywh":
            left, top = left - width / 2, top - height / 2
        return np.column_stack([left, top, width, height])

    def in_pixels(self, image_sizes: Floats) -> Self:
        """Scale normalised boxes, given the width and height of each one's image."""
        scale = np.tile(image_sizes[:, ::-1] if self.layout == "yxyx" else image_sizes, 2)
        return replace(self, values=self.values * scale, is_normalized=False)
