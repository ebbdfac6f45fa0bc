"""Rotated boxes, as a column of quadrilaterals."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from detmap.arrays import Flags, Floats, Indices
from detmap.boxes import Boxes


@dataclass(frozen=True)
class RotatedBoxes:
    """One row of x1, y1, ... x4, y4 per box. The corners run around it, either way."""

    corners: Floats
    is_normalized: bool = False  # fractions of the image, not pixels

    @classmethod
    def from_centres(cls, values: Floats) -> Self:
        """From rows of centre x, centre y, width, height, and the radians by which x is turned toward y."""
        x, y, width, height, angle = values.T
        cos, sin = np.cos(angle) / 2, np.sin(angle) / 2
        corners = np.empty((len(values), 8))
        for corner, (along, across) in enumerate([(-1, -1), (1, -1), (1, 1), (-1, 1)]):
            corners[:, 2 * corner] = x + along * width * cos - across * height * sin
            corners[:, 2 * corner + 1] = y + along * width * sin + across * height * cos
        return cls(corners)

    def __getitem__(self, rows: slice | Indices) -> Self:
        return replace(self, corners=self.corners[rows] if isinstance(rows, slice) else self.corners.take(rows, axis=0))

    def extents(self) -> Boxes:
        """The upright box around each."""
        values = np.empty((len(self.corners), 4))
        for column, (pick, axis) in enumerate([(np.minimum, 0), (np.minimum, 1), (np.maximum, 0), (np.maximum, 1)]):
            first, second, third, fourth = self.corners.T[axis::2]
            pick(pick(first, second), pick(third, fourth), out=values[:, column])
        return Boxes(values, "xyxy", self.is_normalized)

    def areas(self) -> Floats:
        x1, y1, x2, y2, x3, y3, x4, y4 = self.corners.T
        areas: Floats = np.abs((x3 - x1) * (y4 - y2) - (y3 - y1) * (x4 - x2)) / 2
        return areas

    def are_crossed(self) -> Flags:
        """Whether two sides cross: then two corners turn left and two turn right."""
        x, y = self.corners.T[0::2], self.corners.T[1::2]
        sides = [(x[corner] - x[corner - 1], y[corner] - y[corner - 1]) for corner in range(4)]
        turns = [np.sign(sides[at - 1][0] * sides[at][1] - sides[at - 1][1] * sides[at][0]) for at in range(4)]
        crossed: Flags = (turns[0] * turns[2] < 0) & (turns[1] * turns[3] < 0)
        return crossed

    def in_pixels(self, image_sizes: Floats) -> Self:
        """Scale normalised corners, given the width and height of each one's image."""
        return replace(self, corners=self.corners * np.tile(image_sizes, 4), is_normalized=False)
