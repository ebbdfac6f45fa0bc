"""KITTI's 3D boxes, as a column. They stand in camera coordinates: x runs right, y down, and z ahead."""

from typing import ClassVar, Self

import numpy as np

from detmap._utils.arrays import Floats, Indices
from detmap._utils.frozen import Frozen, replace
from detmap.data.shapes import IouType
from detmap.data.shapes.rotated import RotatedBoxes


class Cuboids(Frozen):
    """One 3D box per row. A row that has only a 2D box has sizes of 0."""

    IOU_TYPE: ClassVar[IouType] = "3d"

    sizes: Floats  # height, width and length
    position: Floats  # x, y and z of the center of the bottom face
    rotation: Floats  # around the y axis, in radians
    alpha: Floats  # the angle from which the camera sees the object, or NaN
    has_boxes: bool  # false if the input gives 2D boxes alone

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, rows: slice | Indices) -> Self:
        columns = {name: getattr(self, name)[rows] for name in ("sizes", "position", "rotation", "alpha")}
        return replace(self, **columns)

    def footprints(self) -> RotatedBoxes:
        """Return the boxes as seen from above, in x and z."""
        (_, width, length), (x, _, z) = self.sizes.T, self.position.T
        return RotatedBoxes.from_centers(np.column_stack([x, z, length, width, -self.rotation]))
