"""ProbIoU: one minus the Hellinger distance between the Gaussians that have two rectangles' means and covariances.

See Murrugarra-Llerena et al., https://arxiv.org/abs/2106.06072. Ultralytics scores rotated boxes with it.
"""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from detmap._utils import parallel
from detmap._utils.arrays import Floats
from detmap.data.shapes.rotated import RotatedBoxes

# Along an axis that separates two rectangles, their Bhattacharyya distance is already 3/4, for a ProbIoU of 0.274.
HIGHEST_APART = 0.28
_EPSILON = 1e-7  # as in Ultralytics
_TYPICAL_SIDE = 1024  # scales normalized boxes, beside which epsilon would not be small
_SKEW = 1e-4  # of a rectangle whose corners were rounded, as a fraction of its diagonal
_SAME_AREA = 1e-9  # relative; without it, rounding would choose between two smallest rectangles, and so by platform


def as_rectangles(boxes: RotatedBoxes, is_normalized: bool) -> RotatedBoxes:
    """Return the smallest rectangle around each quadrilateral.

    Normalizing has skewed the rectangles into parallelograms. Those are kept, since their ProbIoU is the same.
    """
    if is_normalized:
        return RotatedBoxes(boxes.corners * _TYPICAL_SIDE)
    points = boxes.corners.copy().view(np.complex128)

    def fit(rows: slice) -> None:
        first, second, third, fourth = points[rows].T
        diagonal = np.abs(third - first)
        skew = np.abs(first + third - second - fourth) + np.abs(diagonal - np.abs(fourth - second))
        is_skewed = skew > _SKEW * diagonal
        points[rows][is_skewed] = _smallest_rectangles(points[rows][is_skewed])

    parallel.map_parallel(fit, parallel.row_ranges(len(points)))
    return RotatedBoxes(points.view(np.float64))


def _smallest_rectangles(points: NDArray[np.complex128]) -> NDArray[np.complex128]:
    """Fit (n, 4) points. One side of the smallest rectangle runs through two of them, so try every pair."""
    best, smallest = points.copy(), np.full(len(points), np.inf)
    for start, end in combinations(range(4), 2):
        direction = np.exp(1j * np.angle(points[:, end] - points[:, start]))[:, None]
        turned = points / direction
        (left, right), (top, bottom) = ((axis.min(axis=1), axis.max(axis=1)) for axis in (turned.real, turned.imag))
        area = (right - left) * (bottom - top)
        corners = np.column_stack([left + 1j * top, right + 1j * top, right + 1j * bottom, left + 1j * bottom])
        is_smaller = area < smallest * (1 - _SAME_AREA)
        best[is_smaller], smallest[is_smaller] = (corners * direction)[is_smaller], area[is_smaller]
    return best


def probiou(first: RotatedBoxes, second: RotatedBoxes) -> Floats:
    """Return the ProbIoU of each row's two parallelograms. It is 0 if either has no area."""
    one, other = _gaussians(first), _gaussians(second)
    (dx, dy), (xx, yy, xy) = one[:2] - other[:2], one[2:] + other[2:]
    joint = (xx * yy - xy**2).clip(0)
    own = np.prod([(each[2] * each[3] - each[4] ** 2).clip(0) for each in (one, other)], axis=0)
    apart = (xx * dy**2 + yy * dx**2 - 2 * xy * dx * dy) / (joint + _EPSILON) / 4
    unlike = np.log(joint / (4 * np.sqrt(own) + _EPSILON) + _EPSILON) / 2
    distance = (apart + unlike).clip(_EPSILON, 100)
    return np.where(own > 0, 1 - np.sqrt(1 - np.exp(-distance) + _EPSILON), 0).clip(0)


def _gaussians(boxes: RotatedBoxes) -> Floats:
    """Return five rows: the mean x and y, their variances, and their covariance."""
    first, second, third, fourth = boxes.corners.reshape(-1, 4, 2).transpose(1, 2, 0)
    along, across = (second + third - first - fourth) / 2, (third + fourth - first - second) / 2
    covariance = (along[0] * along[1] + across[0] * across[1]) / 12
    return np.vstack([(first + second + third + fourth) / 4, (along**2 + across**2) / 12, covariance])
