import numpy as np
import pytest
from pycocotools import mask

from detmap.data.boxes import Boxes
from detmap.geometry.box import box_pairs
from detmap.geometry.pairs import Candidates


@pytest.mark.fuzz
@pytest.mark.parametrize("objects", [3, 200])  # a long list is searched from the left edge, a short one whole
@pytest.mark.parametrize("lowest", [0.01, 0.5])
def test_every_iou_is_pycocotools_to_the_last_bit(objects, lowest):
    rng = np.random.default_rng(objects)
    dataset = rng.uniform([0, 0, 5, 5], [300, 300, 150, 150], (objects, 4))
    detected = dataset[rng.integers(0, objects, 300)] * rng.uniform(0.85, 1.15, (300, 4))
    is_crowd = np.arange(objects) % 3 == 1
    first, stop = np.zeros(300, np.int32), np.full(300, objects, np.int32)

    pairs = box_pairs(
        Candidates(np.arange(300, dtype=np.int32), first, stop, np.arange(objects, dtype=np.int32)),
        lowest,
        objects=Boxes(dataset, "xywh"),
        detections=Boxes(detected, "xywh"),
        is_region=is_crowd,
        arithmetic="sizes",
    )

    ious, expected = np.zeros((300, objects)), mask.iou(detected, dataset, is_crowd.tolist())
    ious[pairs.detection, pairs.object] = pairs.iou
    assert np.count_nonzero(ious) > 100
    assert (ious == np.where(expected >= lowest, expected, 0)).all()


@pytest.mark.parametrize("is_crowd", [False, True])
@pytest.mark.parametrize("box", [[5, 5, 0, 0], [5, 5, 9, 0], [1e9, 1e9, 7e-8, 7e-8]])
def test_boxes_without_a_positive_union_have_iou_zero(box, is_crowd):
    """The last box is rounded to more than twice its area, so that its union with itself is negative."""
    boxes, zero = Boxes(np.array([box], float), "xywh"), np.zeros(1, np.int32)
    pairs = box_pairs(
        Candidates(zero, zero, zero + 1, zero),
        0,
        objects=boxes,
        detections=boxes,
        is_region=np.array([is_crowd]),
        arithmetic="sizes",
    )

    assert pairs.iou.tolist() == mask.iou(boxes.values, boxes.values, [is_crowd]).clip(0).ravel().tolist()
