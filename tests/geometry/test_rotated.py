"""Rotated IoU against Shapely."""

import numpy as np
import pytest
import shapely

from detmap.data.shapes.rotated import RotatedBoxes
from detmap.geometry.probiou import as_rectangles
from detmap.geometry.rotated_kernel import rotated_ious

pytestmark = pytest.mark.fuzz
COUNT = 1500


def ious(first, second, as_region=False, lowest=0.0):
    rows, detected = np.arange(len(first), dtype=np.int32), np.empty(len(first))
    corners = [np.ascontiguousarray(each, np.float64) for each in (first, second)]
    rotated_ious(corners[0], rows, corners[1], rows, np.full(len(rows), as_region, np.uint8), lowest, detected)
    return detected


def polygons(corners):
    return shapely.polygons(corners.reshape(-1, 4, 2))


def shapelys(first, second, as_region=False):
    own, other = polygons(first), polygons(second)
    shared = shapely.area(shapely.intersection(own, other))
    return shared / (shapely.area(own) if as_region else shapely.area(own) + shapely.area(other) - shared)


def rectangles(rng):
    return RotatedBoxes.from_centers(rng.uniform([0, 0, 0.1, 0.1, -7], [20, 20, 60, 30, 7], (COUNT, 5))).corners


def on_a_grid(rng):
    """Concave or not, either way around, with shared sides and corners, and corners that repeat or lie in line."""
    corners = rng.integers(0, 5, (5 * COUNT, 8)).astype(float)
    return corners[shapely.is_valid(polygons(corners))][:COUNT]


@pytest.mark.parametrize("as_region", [False, True])
@pytest.mark.parametrize("shapes", [rectangles, on_a_grid])
@pytest.mark.parametrize("shift", [0, 20_000])
def test_iou(shapes, as_region, shift):
    rng = np.random.default_rng(shift)
    first, second = shapes(rng) + shift, shapes(rng) + shift
    expected = shapelys(first - shift, second - shift, as_region)
    assert ious(first, second, as_region) == pytest.approx(expected, abs=1e-12)
    is_enough = expected > 0.3
    assert ious(first, second, as_region, 0.3)[is_enough] == pytest.approx(expected[is_enough], abs=1e-12)


def test_identical_boxes_have_iou_one_however_they_are_written():
    corners = rectangles(np.random.default_rng(0)) + 5000
    assert (ious(corners, corners) == 1).all()
    rewritten = np.roll(corners.reshape(-1, 4, 2)[:, ::-1], 2, axis=1).reshape(-1, 8)
    assert ious(corners, rewritten) == pytest.approx(1, abs=1e-12)
    assert ious(corners, np.nextafter(corners, 1e9)) == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("flat", [[3, 3] * 4, [0, 0, 2, 2, 9, 9, 4, 4], [0, 0, 9, 0, 9, 0, 0, 0]])
@pytest.mark.parametrize("as_region", [False, True])
def test_a_box_without_area_overlaps_nothing(flat, as_region):
    square = [0, 0, 9, 0, 9, 9, 0, 9]
    assert ious([flat, square, flat], [square, flat, flat], as_region).tolist() == [0, 0, 0]


def test_exactly_half_is_exact():
    assert ious([[0, 0, 30, 0, 30, 7, 0, 7]], [[10, 0, 40, 0, 40, 7, 10, 7]]) == 0.5


def test_any_four_corners_give_a_fraction():
    first, second = np.random.default_rng(0).normal(size=(2, 20_000, 8)).round(1)
    detected = ious(first, second)
    assert ((detected >= 0) & (detected <= 1)).all()


def test_crossed_sides_and_extents():
    corners = np.random.default_rng(0).random((COUNT, 8))
    boxes, is_crossed = RotatedBoxes(corners).inspect()
    assert np.array_equal(is_crossed, ~shapely.is_valid(polygons(corners)))
    assert np.array_equal(boxes.values, shapely.bounds(polygons(corners)))
    assert RotatedBoxes(corners).areas() == pytest.approx(shapely.area(polygons(corners)))


def test_rounding_does_not_choose_between_two_smallest_rectangles():
    boxes = np.random.default_rng(0).uniform([100, 100, 10, 10, -3], [500, 500, 90, 60, 3], (COUNT, 5))
    corners = RotatedBoxes.from_centers(boxes).corners.round()
    here, moved = (as_rectangles(RotatedBoxes(corners + shift), False).corners - shift for shift in (0, 1000))
    assert np.abs(here - moved).max() < 1e-9
