import pickle
import tracemalloc

import numpy as np
import pytest
from pycocotools import mask as coco_mask

import detmap
from detmap.data.shapes.rotated import RotatedBoxes
from tests.evaluation.streaming.loop import fed, metrics_of, per_image
from tests.oracles import pycocotools_metrics
from tests.scenes import random_scene, write
from tests.shapes.scenes import HEIGHT, WIDTH, filled, mask_scene, pixels_of, pose_scene, without_boxes


def dense(segmentation):
    if isinstance(segmentation, list):
        segmentation = filled(segmentation)
    elif isinstance(segmentation["counts"], list):
        rle = coco_mask.frPyObjects(segmentation, HEIGHT, WIDTH)
        segmentation = {**rle, "counts": rle["counts"].decode()}
    return pixels_of(segmentation)


def with_shapes(dataset, results, key, shape_of, with_boxes):
    """The images of a scene, and the results that they stand for."""
    images = per_image(dataset, results)
    for pair in images:
        for arrays, records in zip(pair, (results, dataset["annotations"]), strict=True):
            arrays[key] = np.array([shape_of(each) for each in records if each["image_id"] == arrays["image_id"]])
        if not with_boxes:
            del pair[0]["boxes"]
    return images, results if with_boxes else without_boxes(results)


@pytest.mark.parametrize("settings", [{}, {"keep_boxes": True}, {"ground_truth": ...}], ids=str)
@pytest.mark.parametrize("with_boxes", [True, False])
@pytest.mark.parametrize("iou_type", ["segm", "keypoints"])
def test_masks_and_poses_give_pycocotools_metrics(iou_type, with_boxes, settings):
    if iou_type == "segm":
        dataset, results = mask_scene(1)
        results = [each for each in results if isinstance(each.get("segmentation"), dict)]
        results = [each for each in results if isinstance(each["segmentation"]["counts"], str)]
        images, results = with_shapes(dataset, results, "masks", lambda each: dense(each["segmentation"]), with_boxes)
    else:
        dataset, results = pose_scene(1)
        for each in dataset["annotations"]:  # a target states no count of its own
            each["num_keypoints"] = np.count_nonzero(each["keypoints"][2::3])
        images, results = with_shapes(
            dataset, results, "keypoints", lambda each: np.reshape(each["keypoints"], (-1, 3)), with_boxes
        )
    settings = {"iou_type": iou_type, **{key: dataset if value is ... else value for key, value in settings.items()}}

    evaluator = fed(images[::2] + images[:1], 2, **settings).merge(fed(images[1::2] + images[:1], 2, **settings))

    assert metrics_of(evaluator) == pycocotools_metrics(dataset, results, iou_type)


SQUARE = np.pad(np.ones((1, 3, 3), bool), [(0, 0), (1, 2), (2, 1)])
PREDICTION, TARGET = {"masks": SQUARE, "scores": [1], "labels": [1]}, {"masks": SQUARE, "labels": [1], "image_id": 1}


def test_one_image_at_a_time_costs_no_more_memory():
    evaluator = fed([(PREDICTION, {**TARGET, "image_id": image}) for image in range(256)], 1, iou_type="segm")
    assert evaluator.compute().metrics["AR100"] == 1
    assert len(pickle.dumps(evaluator)) < 256 * 150


def test_small_masks_that_wait_to_be_matched_hold_no_spare_buffers():
    masks = [coco_mask.encode(np.asfortranarray(SQUARE[0], np.uint8))]
    images = [({**PREDICTION, "masks": masks}, {**TARGET, "masks": masks, "image_id": image}) for image in range(200)]
    evaluator = fed(images[:1], 1, iou_type="segm")
    tracemalloc.start()
    for prediction, target in images:
        evaluator.update([prediction], [target])
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < len(images) * 8_000  # the reader's first buffer alone has this size, and each image needs two


def test_masks_must_be_of_one_size_within_each_image_of_a_batch():
    sizes = [SQUARE, SQUARE[:, 1:], SQUARE[:, :, 1:]]
    predictions = [{**PREDICTION, "masks": masks} for masks in sizes]
    targets = [{"masks": masks, "labels": [1]} for masks in sizes]
    evaluator = detmap.Evaluator(iou_type="segm")
    with pytest.raises(detmap.InputError, match="has size"):
        evaluator.update([{}, *predictions], [{}, targets[0], targets[2], targets[1]])
    evaluator.update([{}, *predictions], [{}, *targets])
    assert evaluator.compute().metrics["AR100"] == 1


def test_masks_as_rle_and_empty_images():
    rle = {**PREDICTION, "masks": [coco_mask.encode(np.asfortranarray(SQUARE[0], np.uint8))]}
    evaluator = fed(
        [(rle, TARGET), ({}, {}), (rle, TARGET), ({"masks": SQUARE[:0], "labels": []}, {})], 1, iou_type="segm"
    )
    assert evaluator.compute().metrics["AR100"] == 1


@pytest.mark.parametrize(
    ("masks", "message"),
    [
        (None, "are missing"),
        (SQUARE[:, 1:], "has size"),
        (SQUARE * 0.7, "threshold"),
        (SQUARE[[0, 0]], "are 2, but labels are 1"),
    ],
)
def test_unfit_masks_are_refused_at_once_and_add_nothing(masks, message):
    evaluator = detmap.Evaluator(iou_type="segm")
    with pytest.raises(detmap.InputError, match=message):
        evaluator.update([{**PREDICTION, "masks": masks}], [TARGET])
    evaluator.update([PREDICTION], [TARGET])
    with pytest.raises(detmap.InputError, match="other content"):
        evaluator.update([{**PREDICTION, "masks": ~SQUARE}], [TARGET])


POSE = {"keypoints": np.ones((1, 17, 3)), "area": [9], "labels": [1], "scores": [1]}


@pytest.mark.parametrize("has_ground_truth", [False, True])
@pytest.mark.parametrize(
    ("iou_type", "fault", "message"),
    [
        ("keypoints", {"keypoints": np.ones((1, 5, 3))}, "5 keypoints"),
        ("keypoints", {"keypoints": np.full((1, 17, 3), np.nan)}, "image_id 2, index 0: keypoints has nan"),
        ("keypoints", {"keypoints": np.ones((2, 17, 3))}, "are 2, but labels are 1"),
        ("keypoints", {"keypoints": np.ones((1, 17, 4))}, "must be N x K x 3"),
        ("keypoints", {"keypoints": None}, "are missing"),
        ("keypoints", {"boxes": [[0, 0, 1e6, 1e6]]}, "beyond every area range"),
        ("segm", {"boxes": [[0, 0, 1e6, 1e6]]}, "beyond every area range"),
        ("segm", {"masks": SQUARE[:, 1:]}, "has size"),
        ("segm", {"masks": [None]}, "box is missing"),
    ],
)
def test_a_later_batch_is_refused_at_once_too(iou_type, fault, message, has_ground_truth):
    shapes = {"segmentation": [[2, 1, 5, 1, 5, 4, 2, 4]], "keypoints": [1] * 51, "bbox": [2, 1, 3, 3], "area": 9}
    dataset = {
        "images": [{"id": image, "width": 6, "height": 6} for image in range(3)],
        "annotations": [{"image_id": image, "category_id": 1, **shapes} for image in range(3)],
    }
    evaluator = detmap.Evaluator(iou_type=iou_type, ground_truth=dataset if has_ground_truth else None)
    first, second, third = ({**POSE, "masks": SQUARE, "image_id": image} for image in range(3))
    evaluator.update([first], [first])
    evaluator.update([second], [second])
    with pytest.raises(detmap.InputError, match=message):
        evaluator.update([third | fault], [third])
    assert len(evaluator.compute().matches.score) == 2


@pytest.mark.parametrize("kind", [np.float16, np.float32, np.float64, np.int32, np.int64])
@pytest.mark.parametrize(
    "arrange",
    [np.copy, np.asfortranarray, np.ndarray.tolist, lambda each: each[:, :, :2], lambda each: each.reshape(2, 51)],
)
def test_poses_of_any_type_and_layout(kind, arrange):
    points = np.dstack([np.arange(68).reshape(2, 17, 2), np.ones((2, 17))])
    poses = {"keypoints": arrange(points.astype(kind)), "labels": [1, 1], "scores": [1, 1], "area": [9, 9]}
    evaluator = detmap.Evaluator(iou_type="keypoints", keep_boxes=True)

    evaluator.update([{"image_id": 0}, poses], [{"image_id": 0}, poses | {"image_id": 1}])

    result = evaluator.compute()
    assert result.detections.shapes.points.tolist() == result.ground_truth.shapes.points.tolist() == points.tolist()


def test_two_skeletons_in_one_batch_are_refused():
    with pytest.raises(detmap.InputError, match="some poses have 5 keypoints and others 17"):
        detmap.Evaluator(iou_type="keypoints").update([POSE, POSE | {"keypoints": np.ones((1, 5, 3))}], [POSE, POSE])


def test_a_pose_that_comes_again_is_recognized_by_each_of_its_numbers():
    evaluator, target = detmap.Evaluator(iou_type="keypoints"), POSE | {"image_id": 1}
    evaluator.update([POSE], [target])
    evaluator.update([POSE | {"keypoints": np.ones((1, 17, 3), np.float32)}], [target])
    for change in np.eye(51):
        with pytest.raises(detmap.InputError, match="other content"):
            evaluator.update([POSE | {"keypoints": 1 + change[None]}], [target])


def test_a_batch_that_one_of_several_shapes_refuses_adds_nothing():
    evaluator, image = detmap.Evaluator(iou_type=("segm", "keypoints")), {**POSE, "masks": SQUARE}
    with pytest.raises(detmap.InputError, match="5 keypoints"):
        evaluator.update([image | {"keypoints": np.ones((1, 5, 3))}], [image])
    assert not len(evaluator.compute()["segm"].matches.images)


@pytest.mark.parametrize("runs", range(3, 12))
def test_an_rle_that_comes_again_is_recognized_up_to_its_last_run(runs):
    def image(last_runs):
        rle = coco_mask.frPyObjects({"size": [1, runs + 1], "counts": [1] * (runs - 2) + last_runs}, 1, runs + 1)
        return [{**PREDICTION, "masks": [rle], "image_id": 1}]

    evaluator = detmap.Evaluator(iou_type="segm")
    for _ in range(3):
        evaluator.update(image([1, 2]), image([1, 2]))
    with pytest.raises(detmap.InputError, match="other content"):
        evaluator.update(image([2, 1]), image([1, 2]))


def test_a_ground_truth_with_a_faulty_shape_is_refused_before_the_epoch():
    dataset, _ = mask_scene(1)
    del dataset["annotations"][-1]["segmentation"]
    with pytest.raises(detmap.InputError, match="segmentation is missing"):
        detmap.Evaluator(iou_type="segm", ground_truth=dataset)


def test_a_warning_on_every_batch_is_given_once():
    images = [({**PREDICTION, "boxes": [[0, 0, 20 + image, 20]]}, {**TARGET, "image_id": image}) for image in range(5)]
    notices = fed(images, 1, iou_type="segm").compute().notices
    assert sum("do not fit their shapes" in notice for notice in notices) == 1


def test_a_damaged_rle_is_refused_with_its_image_and_index():
    rle = coco_mask.encode(np.asfortranarray(SQUARE[0], np.uint8))
    predictions = [{**PREDICTION, "masks": [rle]}, {**PREDICTION, "masks": [{**rle, "counts": "1"}]}]
    with pytest.raises(detmap.InputError, match="masks of the batch's image 1, index 0: the mask has counts"):
        detmap.Evaluator(iou_type="segm").update(predictions, [TARGET, {**TARGET, "image_id": 2}])


def test_boxes_and_masks_in_one_pass():
    dataset, results = mask_scene(1)
    results = [each for each in results if isinstance(each.get("segmentation"), dict)]
    results = [each for each in results if isinstance(each["segmentation"]["counts"], str)]
    images, results = with_shapes(dataset, results, "masks", lambda each: dense(each["segmentation"]), True)
    first, second = (fed(half, iou_type=("bbox", "segm")) for half in (images[::2], images[1::2]))
    with pytest.raises(detmap.InputError, match="has size"):
        first.update(
            [{**PREDICTION, "boxes": [[0, 0, 1, 1]], "masks": SQUARE[:, 1:]}],
            [{**TARGET, "boxes": [[0, 0, 1, 1]], "image_id": -1}],
        )

    by_shape = first.merge(pickle.loads(pickle.dumps(second))).gather().compute()

    for iou_type in ("bbox", "segm"):
        assert first.protocol[iou_type] == by_shape[iou_type].protocol
        assert list(by_shape[iou_type].metrics.values()) == pycocotools_metrics(dataset, results, iou_type)
        assert by_shape.scalars("val/")[f"val/{iou_type}_AP"] == by_shape[iou_type].metrics["AP"]


@pytest.mark.parametrize("settings", [{}, {"keep_boxes": True}, {"ground_truth": ...}], ids=str)
@pytest.mark.parametrize("shape", [(5,), (8,), (4, 2)], ids=str)
def test_rotated_boxes_give_the_metrics_of_evaluate(shape, settings):
    dataset, results = random_scene(1)
    random = np.random.default_rng(0)
    for each in [*dataset["annotations"], *results]:
        left, top, width, height = each["bbox"]
        each["rbox"] = [left + width / 2, top + height / 2, width, height, random.normal(0.5, 0.1)]

    def as_given(record):
        corners = RotatedBoxes.from_centers(np.array([record["rbox"]], float)).corners
        return record["rbox"] if shape == (5,) else corners.reshape(shape)

    images, _ = with_shapes(dataset, results, "boxes", as_given, True)
    settings = {"iou_type": "obb", **{key: dataset if value is ... else value for key, value in settings.items()}}

    metrics = fed(images + images[:1], **settings).compute().metrics

    assert metrics == detmap.evaluate(dataset, results, iou_type="obb", protocol="coco").metrics
    assert 0 < metrics["AP"] != detmap.evaluate(dataset, results, iou_type="bbox", protocol="coco").metrics["AP"]


@pytest.mark.parametrize(
    ("iou_type", "box", "message"),
    [
        (None, [5, 5, 4, 2, 0.5], 'iou_type="obb"'),
        ("obb", [0, 0, 4, 2], "N x 5"),
        ("obb", [5, 5, 4, 2, 45], "degrees"),
        ("obb", [5, 5, -4, 2, 0], "negative size"),
        ("obb", [5, 5, 4, 2, np.nan], "finite"),
    ],
)
def test_unfit_rotated_boxes_are_refused(iou_type, box, message):
    with pytest.raises(detmap.InputError, match=message):
        detmap.Evaluator(iou_type=iou_type).update([{"boxes": [box], "scores": [1], "labels": [1]}], [{}])


def test_rotated_boxes_in_pixels_are_refused_at_once_against_labels_without_image_sizes(tmp_path):
    write(tmp_path, {"a.txt": "0 0.1 0.1 0.5 0.1 0.5 0.4 0.1 0.4"})
    evaluator = detmap.Evaluator(iou_type="obb", ground_truth=tmp_path, gt_format="yolo")
    with pytest.raises(detmap.InputError, match="size of"):
        evaluator.update([{"image_id": "a", "boxes": [[5, 5, 4, 2, 0.5]], "scores": [1], "labels": [0]}])
