"""The decoder and the rasterizer against pycocotools, pixel by pixel, and on damaged input."""

import platform

import numpy as np
import pytest
from pycocotools import mask as coco_mask

import detmap
from detmap import InputError
from detmap.detection.matching import match
from detmap.detection.overlaps import overlapping_pairs
from detmap.formats.shape_arrays import read_masks
from tests.io.scanner.test_json_fuzz import EFFORT
from tests.shapes.scenes import compressed, counts_of, filled, pixels_of, uncompressed

pytestmark = pytest.mark.fuzz
IS_ARM = platform.machine().lower() in ("aarch64", "arm64")


def ious(objects, detected, sizes, is_crowd=0):
    """The IoU of each object with the detection beside it, each pair in an image of its own."""
    rows = [{"image_id": image, "category_id": 1, "bbox": [0, 0, 1, 1]} for image in range(len(sizes))]
    dataset = {
        "images": [{"id": image, "height": height, "width": width} for image, (height, width) in enumerate(sizes)],
        "annotations": [{**row, "segmentation": m, "iscrowd": is_crowd} for row, m in zip(rows, objects, strict=True)],
    }
    results = [{**row, "segmentation": mask, "score": 1} for row, mask in zip(rows, detected, strict=True)]
    result = detmap.evaluate(dataset, results, iou_type="segm", iou=0)
    matches = match(result.ground_truth, result.detections, result.protocol, keep_partners=True)
    return matches.partners.iou[matches.outcome, 0, 0].tolist(), result.ground_truth.areas().tolist()


def random_pixels(rng, size):
    blocks = rng.random(rng.integers(1, 7, 2)) < rng.choice([0, 0.2, 0.5, 0.9, 1])
    return blocks[np.sort(rng.integers(0, len(blocks), size[0]))][:, np.sort(rng.integers(0, len(blocks.T), size[1]))]


def random_polygons(rng, size):
    """Self-intersecting, and partly outside. Coarse grids repeat vertices, and put edges through pixel centers."""
    reach, grid = rng.choice([0, 0.3, 0.3, 30]) * max(size), rng.choice([1, 0.5, 0.1, 1e-6])
    lengths = [rng.integers(3, 12), *rng.integers(1, 8, rng.choice([0, 0, 1, 4]))]
    points = [rng.uniform(-reach, np.add(size[::-1], reach), (length, 2)) for length in lengths]
    return [((each / grid).round() * grid).ravel().tolist() for each in points]


def test_polygons_fill_the_pixels_that_pycocotools_gives_them():
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, rng.choice([6, 40, 300], (1500 * EFFORT, 1)), (1500 * EFFORT, 2)).tolist()
    polygons = [random_polygons(rng, size) for size in sizes]
    expected = [filled(each, *size) for each, size in zip(polygons, sizes, strict=True)]
    areas = [int(coco_mask.area(each)) for each in expected]

    overlaps, our_areas = ious(polygons, expected, sizes)

    differs = np.not_equal(overlaps, np.sign(areas)) | np.not_equal(our_areas, areas)
    # pycocotools' builds for ARM fuse multiplications with additions, which moves a pixel of a few polygons.
    assert differs.mean() <= (0.01 if IS_ARM else 0)


@pytest.mark.skipif(IS_ARM, reason="pycocotools rounds differently on ARM")
@pytest.mark.parametrize("size", [(40, 50_000), (50_000, 40), (3000, 3000)])
def test_long_sides_that_pass_exactly_between_two_pixels(size):
    """Whole vertices and simple slopes make many ties, and a long side adds up the errors of fixed-point rows."""
    rng = np.random.default_rng(4)
    grids = rng.choice([2, 3, 7, 10, 40], 20 * EFFORT)
    shapes = [
        [(rng.integers(-1, grid + 2, (5, 2)) * (np.array(size[::-1]) // grid)).ravel().tolist()] for grid in grids
    ]
    expected = [filled(each, *size) for each in shapes]

    overlaps, areas = ious(shapes, expected, [size] * len(shapes))

    assert areas == [coco_mask.area(each) for each in expected]
    assert overlaps == np.sign(areas).tolist()


@pytest.mark.parametrize(("polygons", "vertices"), [(1, 400), (70, 3)])
def test_a_tangle_and_a_union_of_many_polygons(polygons, vertices):
    shapes = np.random.default_rng(0).uniform(-5, 65, (10, polygons, 2 * vertices)).tolist()

    assert ious(shapes, [filled(each, 50, 60) for each in shapes], [(50, 60)] * 10)[0] == [1] * 10


def test_every_pair_of_an_image_that_holds_many_large_masks():
    rng, size = np.random.default_rng(5), (30, 900)
    objects, detected = (rng.integers(0, size[::-1], (36, 9, 2)).reshape(36, 1, -1).tolist() for _ in range(2))
    rows = [{"image_id": row % 3, "category_id": 1, "score": 1} for row in range(36)]
    dataset = {
        "images": [{"id": image, "height": size[0], "width": size[1]} for image in range(3)],
        "annotations": [{**row, "segmentation": mask} for row, mask in zip(rows, objects, strict=True)],
    }
    results = [{**row, "segmentation": filled(mask, *size)} for row, mask in zip(rows, detected, strict=True)]
    result = detmap.evaluate(dataset, results, iou_type="segm")
    targets = [filled(mask, *size) for mask in result.ground_truth.shapes.tolist()]
    expected = coco_mask.iou(result.detections.shapes.tolist(), targets, [0] * 36)

    pairs = overlapping_pairs(result.ground_truth, result.detections, result.protocol, 0)

    assert len(pairs.iou) == 3 * 12 * 12
    assert pairs.iou == pytest.approx(expected[pairs.detection, pairs.object], abs=0.001 if IS_ARM else 0, rel=0)


def test_counts_of_zero_change_neither_area_nor_box():
    rng = np.random.default_rng(3)
    for _ in range(300 * EFFORT):
        pixels = random_pixels(rng, rng.integers(1, 12, 2))
        rle = uncompressed(pixels)
        for at in sorted(rng.integers(len(rle["counts"]), size=2), reverse=True):
            part = int(rng.integers(rle["counts"][at] + 1))
            rle["counts"][at : at + 1] = part, 0, rle["counts"][at] - part
        masks = read_masks([rle, coco_mask.frPyObjects(rle, *rle["size"])], "masks")

        assert masks.areas().tolist() == [pixels.sum()] * 2
        assert masks.box.tolist() == [coco_mask.toBbox(compressed(pixels)).tolist()] * 2


@pytest.mark.parametrize("is_crowd", [0, 1])
def test_ious_areas_and_boxes_of_rle(is_crowd):
    rng = np.random.default_rng(is_crowd)
    sizes = rng.integers(1, 60, (400 * EFFORT, 2)).tolist()
    objects, detected = ([random_pixels(rng, size) for size in sizes] for _ in range(2))
    strings = list(map(compressed, detected))
    expected = [coco_mask.iou([a], [compressed(b)], [is_crowd]).item() for a, b in zip(strings, objects, strict=True)]

    assert ious(list(map(uncompressed, objects)), strings, sizes, is_crowd)[0] == expected
    for masks in read_masks(strings, "strings"), read_masks(detected, "arrays"):
        assert masks.areas().tolist() == [each.sum() for each in detected]
        assert masks.box.tolist() == [coco_mask.toBbox(each).tolist() for each in strings]
    assert masks.tolist() == strings


def is_sound(rle):
    groups = [ord(character) - 48 for character in rle["counts"]]
    continued = "".join("+" if group & 32 else " " for group in groups)
    if not all(0 <= group < 64 for group in groups) or continued.endswith("+") or "+" * 7 in continued:
        return False
    counts = counts_of(rle["counts"])
    return min(counts, default=0) >= 0 and sum(counts) == np.prod(rle["size"])


def test_a_damaged_string_is_refused_unless_it_is_still_a_mask():
    rng, survivors = np.random.default_rng(2), 0
    for _ in range(2000 * EFFORT):
        rle = compressed(random_pixels(rng, rng.integers(1, 30, 2)))
        at, text = rng.integers(len(rle["counts"]) + 1), rle["counts"]
        splinter = rng.choice(["", "0", "00", "O", "P", "o", "p", "/", "é", "oooooo?", "ooooooooooooooo1", "PPPPPP@"])
        rle["counts"] = text[:at] + splinter + text[at + rng.choice([0, 0, 1, 2, 1000]) :]
        if is_sound(rle):
            masks = read_masks([rle], "masks")
            assert masks.areas().tolist() == [pixels_of(rle).sum()]
            assert masks.box.tolist() == [coco_mask.toBbox(compressed(pixels_of(rle))).tolist()]
            survivors += 1
        else:
            with pytest.raises(InputError, match="counts that are not an RLE"):
                read_masks([rle], "masks")
    assert survivors > 100


@pytest.mark.parametrize("counts", [[1, 3, 1, -1, 5, 3, 0], [1, 3, 1, 3, -1, 5, 0], [1, 2, 2, 2, 2, -1, 4]])
def test_a_negative_count_is_refused_even_if_the_string_adds_up(counts):
    differences = [count - (counts[at - 2] if at > 2 else 0) for at, count in enumerate(counts)]
    rle = {"size": [4, 3], "counts": "".join(chr(48 + each % 32) for each in differences)}

    assert (counts_of(rle["counts"]), sum(counts)) == (counts, 12)
    with pytest.raises(InputError, match="counts that are not an RLE"):
        read_masks([rle], "masks")


@pytest.mark.parametrize("counts", [[], [5], [7], [7, -1], [2.5, 3.5], [1e300, 6], [2**32 + 6], [np.inf], ""])
def test_counts_must_cover_the_image_exactly(counts):
    with pytest.raises(InputError, match=r"index 0: the mask has counts that are not an RLE of its size, \[2, 3\]"):
        read_masks([{"size": [2, 3], "counts": counts}], "masks")


@pytest.mark.parametrize("size", [[0, 0], [-2, -3], [1.5, 4], [2**16, 2**16], [1e300, 1e300], [np.inf, 1]])
def test_impossible_sizes_are_refused(size):
    with pytest.raises(InputError, match="the mask has size"):
        read_masks([{"size": size, "counts": [6]}], "masks")


def test_the_largest_image_and_the_furthest_vertices():
    size, far = [65535, 65537], [[-1e6, -1e6, 1e6, -1e6, 1e6, 1e6, -1e6, 1e6]]
    half = {"size": size, "counts": [2**31, 2**31 - 1]}

    assert ious([far], [half], [size]) == ([(2**31 - 1) / (2**32 - 1)], [2**32 - 1])
