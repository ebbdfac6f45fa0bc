"""What is read when, what is refused, and shapes from arrays."""

import json
import os
import pickle
import threading

import numpy as np
import pytest

import detmap
from detmap import InputError
from detmap.data.shapes.masks import Masks
from detmap.detection.matching import match
from detmap.evaluation.result import Result
from detmap.formats.shape_arrays import read_masks, read_poses
from detmap.geometry import mask as mask_geometry
from detmap.geometry.choose import with_own_areas
from tests.oracles import pycocotools_metrics
from tests.scenes import box, ground_truth, write
from tests.shapes.scenes import compressed, filled, mask_scene, pixels_of, pose_scene, uncompressed, without_boxes

SQUARE = [[10, 10, 10, 50, 50, 50, 50, 10]]
STICK = [10, 10, 2, 50, 50, 2]


def one_each(iou_type, true, detected, **keywords):
    """One object and two detections, of which the second has `detected`."""
    key, sound = ("segmentation", SQUARE) if iou_type == "segm" else ("keypoints", STICK)
    dataset = ground_truth(box(10, 10, 50, 50, **{key: true}))
    results = [box(10, 10, 50, 50, score=1, **{key: shape}) for shape in (sound, detected)]
    sigmas = [0.1, 0.1] if iou_type == "keypoints" else None
    return detmap.evaluate(dataset, results, iou_type=iou_type, sigmas=sigmas, **keywords)


@pytest.fixture
def both_shapes(tmp_path):
    """A ground truth with masks and poses, and results for each."""
    dataset, poses = pose_scene(0)
    for each in dataset["annotations"] + poses:
        left, top, width, height = each["bbox"]
        each["segmentation"] = [[left, top, left + width + 4, top, left, top + height + 4]]
    return write(tmp_path, {"gt.json": dataset}) / "gt.json", dataset, poses


def test_a_ground_truth_read_once_serves_every_kind_of_shape(both_shapes, monkeypatch):
    path, document, results = both_shapes
    monkeypatch.chdir(path.parent)
    datasets = [detmap.read_ground_truth(each) for each in (path.name, document)]
    datasets += [detmap.read_ground_truth(path, iou_type="segm"), pickle.loads(pickle.dumps(datasets[0]))]
    monkeypatch.chdir("/")
    some = [image["id"] for image in document["images"][1:]]

    assert datasets[0].shapes is None
    for iou_type in ("segm", "keypoints", "bbox"):
        expected = pycocotools_metrics(document, results, iou_type, imgIds=some)
        for dataset in datasets:
            assert [*detmap.evaluate(dataset, results, iou_type=iou_type, image_list=some).metrics.values()] == expected


def test_shapes_are_read_late_only_from_an_unchanged_file(both_shapes):
    path, _, results = both_shapes
    dataset = detmap.read_ground_truth(path)
    before = detmap.evaluate(dataset, results, iou_type="segm").metrics
    path.write_text(path.read_text() + "\n")

    assert detmap.evaluate(dataset, results, iou_type="segm").metrics == before
    with pytest.raises(InputError, match=r'changed or gone\.\nPass iou_type="keypoints" when the ground truth is read'):
        detmap.evaluate(dataset, results, iou_type="keypoints")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read_once(tmp_path):
    dataset, results = mask_scene(0, with_boxes=False)

    def piped(name, content):
        os.mkfifo(tmp_path / name)
        threading.Thread(target=(tmp_path / name).write_text, args=(json.dumps(content),), daemon=True).start()
        return tmp_path / name

    read = detmap.read_ground_truth(piped("gt", dataset))
    assert [*detmap.evaluate(read, piped("dt", results), iou_type="bbox").metrics.values()] == pycocotools_metrics(
        dataset, results
    )
    with pytest.raises(InputError, match="can be read only once"):
        detmap.evaluate(read, results, iou_type="segm")


def test_boxes_are_scored_without_a_look_at_the_shapes(tmp_path):
    record = box(0, 0, 9, 9, score=1, segmentation={"counts": 7}, keypoints="none")
    write(tmp_path, {"gt.json": ground_truth(record), "dt.json": [record]})

    assert detmap.evaluate(tmp_path / "gt.json", tmp_path / "dt.json").metrics["AR1"] == 1


def test_hand_made_dicts_give_the_same_masks():
    pixels = np.zeros((600, 800), bool)
    pixels[10:50, 10:50] = True
    string, counts = compressed(pixels), uncompressed(pixels)
    forms = [
        {"size": (600, 800), "counts": string["counts"].encode()},
        {"size": np.array([600, 800]), "counts": np.array(counts["counts"], np.uint32)},
        (tuple(SQUARE[0]),),
        [np.array(SQUARE[0], np.float32).reshape(-1, 1, 2)],  # as OpenCV finds contours
        [[], [3, 3, 9, 9], *SQUARE],
        SQUARE[0],
    ]
    assert [one_each("segm", form, form, iou=1).metrics["AR1"] for form in forms] == [1] * len(forms)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ({"size": [800, 600], "counts": [480000]}, r"size \[800, 600\], but image_id 1 has height and width \[600, 8"),
        ({"size": [600, 800], "counts": "b'PPi>'"}, "counts that are not an RLE"),
        ({"counts": [480000]}, "must be a list of polygons"),
        (np.ones((600, 800), np.uint8), "must be a list of polygons"),
        ([np.ones((600, 800), np.uint8)], "pycocotools.mask.encode"),
        ([np.ones((2, 5))], "must be a list of polygons"),
        ("mask.png", "must be a list of polygons"),
        ([[1, 2, 3, 4, 5, 6, 7]], "odd number of coordinates"),
        ([[10, 10, 40, 40]], "no polygon of three points"),
        ([[1, 1], [1, 5], [5, 5]], "no polygon of three points"),
        ([[0, 0, 1e300, 0, 5, 5]], "far from any image"),
        ([[0, 0, 800, 600] * 3000], r"cross columns of pixels 4,800,000 times"),
    ],
)
def test_a_bad_mask_is_refused_with_its_place(mask, message):
    with pytest.raises(InputError, match=f"(?s)the detections, record 2: .*{message}"):
        one_each("segm", SQUARE, mask)
    with pytest.raises(InputError, match=f"(?s)the ground truth, annotation.* 1: .*{message}"):
        one_each("segm", mask, SQUARE)


def test_many_tangles_are_refused_together(monkeypatch):
    monkeypatch.setattr(mask_geometry, "SPARE_CROSSINGS", 1000)
    with pytest.raises(InputError, match="all masks' 16,080 times"):
        one_each("segm", SQUARE, [[0, 0, 800, 600] * 10])


@pytest.mark.parametrize(
    ("pose", "message"),
    [
        (None, "keypoints is missing"),
        (np.ones((3, 2)), "must be a flat list"),
        ([1, 2, 3], "has 3 numbers.\nGive as many as the first pose, 6"),
        ([1, 2, 3, 4, np.inf, 6], "keypoints has inf"),
        ([1, 2, 3, 4, np.nan, 6], "must be a flat list of finite numbers"),
    ],
)
def test_a_bad_pose_is_refused_with_its_place(pose, message):
    with pytest.raises(InputError, match=f"(?s)the detections, record 2: .*{message}"):
        one_each("keypoints", STICK, pose)


@pytest.mark.parametrize(
    ("iou_type", "true", "keywords", "message"),
    [
        ("segm", [], {}, "has no masks"),
        ("keypoints", None, {}, "no keypoints in the ground truth"),
        ("keypoints", STICK * 2, {}, "4 keypoints in the ground truth but 2 keypoints in the detections"),
        ("keypoints", [1, 2, 3, 4], {}, "Give x, y and visibility"),
        ("keypoints", STICK, {"normalized": True}, "in pixels only"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(iou_type, true, keywords, message):
    with pytest.raises(InputError, match=message):
        one_each(iou_type, true, SQUARE if iou_type == "segm" else STICK, **keywords)


def test_an_object_without_a_mask_is_refused():
    dataset = ground_truth(box(0, 0, 9, 9, segmentation=SQUARE), box(0, 0, 9, 9, segmentation=[]))
    with pytest.raises(InputError, match="annotation 2: segmentation is missing or empty"):
        detmap.evaluate(dataset, [], iou_type="segm")


def test_a_detection_with_neither_mask_nor_box_is_refused():
    results = without_boxes([box(0, 0, 9, 9, score=1, segmentation=mask) for mask in (SQUARE, [])])
    with pytest.raises(InputError, match="record 2: segmentation is missing or empty"):
        detmap.evaluate(ground_truth(), results, iou_type="segm")


def test_an_object_that_claims_keypoints_must_have_them():
    dataset = ground_truth(box(0, 0, 9, 9, keypoints=STICK), box(0, 0, 9, 9, num_keypoints=2))
    with pytest.raises(InputError, match="annotation 2: keypoints is missing"):
        detmap.evaluate(dataset, [], iou_type="keypoints")


def test_a_pose_without_an_area_is_scaled_by_its_mask(both_shapes):
    _, dataset, results = both_shapes
    for each in dataset["annotations"]:
        each["area"] = int(pixels_of(filled(each["segmentation"], 600, 800)).sum())
    expected = pycocotools_metrics(dataset, results, "keypoints")
    for each in dataset["annotations"][1:]:
        del each["area"]

    assert [*detmap.evaluate(dataset, results, iou_type="keypoints").metrics.values()] == expected


def test_only_polygons_need_a_stated_image_size():
    rle = compressed(np.ones((4, 6)))
    dataset = {"images": [{"id": 1}], "annotations": [box(0, 0, 6, 4, segmentation=rle)]}
    results = [box(0, 0, 6, 4, score=1, segmentation=[[0, 0, 9, 0, 9, 9, 0, 9]])]

    assert detmap.evaluate(dataset, results, iou_type="segm").metrics["AR1"] == 1
    with pytest.raises(InputError, match="a polygon needs the size of its image"):
        detmap.evaluate({**dataset, "annotations": results}, results, iou_type="segm")


def test_an_object_without_keypoints_or_their_count_is_blank():
    dataset, results = pose_scene(1)
    for each in dataset["annotations"]:
        each["num_keypoints"] = sum(visibility > 0 for visibility in each["keypoints"][2::3])
    expected = pycocotools_metrics(dataset, results, "keypoints")
    for each in dataset["annotations"]:
        if not each.pop("num_keypoints"):
            each["keypoints"] = []

    assert [*detmap.evaluate(dataset, results, iou_type="keypoints").metrics.values()] == expected


def test_own_areas_disregard_the_boxes():
    dataset, results = mask_scene(2, with_boxes=False)
    claimed = detmap.evaluate(dataset, [{**each, "bbox": [0, 0, 1, 1]} for each in results], iou_type="segm")
    with_areas = with_own_areas(claimed.ground_truth, claimed.detections, claimed.protocol)
    own = Result(match(claimed.ground_truth, with_areas, claimed.protocol))

    assert claimed.metrics != own.metrics
    assert [*own.metrics.values()] == pycocotools_metrics(dataset, results, "segm")


def test_objects_without_boxes_take_those_of_their_labeled_points():
    dataset = ground_truth(box(0, 0, 9, 9, keypoints=[0, 0, 0, *STICK]))
    read = detmap.read_ground_truth({**dataset, "annotations": without_boxes(dataset["annotations"])})

    assert read.boxes.as_xywh().tolist() == [[10, 10, 40, 40]]


def test_batches_of_arrays_join():
    pixels = np.random.default_rng(0).random((5, 7, 9)) < 0.5
    parts = [pixels[:2], [], np.empty((0, 7, 9)), pixels[2:4, None].astype(np.float32), [compressed(pixels[4])]]
    masks = Masks.concatenate([read_masks(part, "masks") for part in parts])

    assert masks[np.array([3, 0])].tolist() == [compressed(pixels[3]), compressed(pixels[0])]
    assert masks.areas().tolist() == pixels.sum(axis=(1, 2)).tolist()


@pytest.mark.parametrize(
    ("read", "array", "message"),
    [
        (read_masks, np.full((1, 4, 4), 0.7), "Apply a threshold"),
        (read_masks, np.ones((4, 4)), "must be N x height x width"),
        (read_poses, np.ones((2, 17, 4)), "must be N x K x 3"),
        (read_poses, np.full((2, 17, 3), np.nan), "index 0: keypoints has nan"),
    ],
)
def test_arrays_that_are_no_shapes_are_refused(read, array, message):
    with pytest.raises(InputError, match=message):
        read(array, "shapes")
