"""The `coco` protocol against live pycocotools, to the last bit."""

import numpy as np
import pytest

import detmap
from detmap._utils import parallel
from tests.oracles import pycocotools_metrics, run_pycocotools
from tests.scenes import A, box, ground_truth, random_scene


def metrics(*sides, **options):
    return list(detmap.evaluate(*sides, **options).metrics.values())


@pytest.mark.parametrize("seed", range(40))
def test_all_twelve_metrics(seed):
    scene = random_scene(seed, classes=1 + seed % 10)
    assert metrics(*scene) == pycocotools_metrics(*scene)


@pytest.mark.parametrize("seed", range(6))
def test_crowded_images_past_the_limit(seed):
    scene = random_scene(seed, images=2, classes=2, objects=120, detections=600)
    assert metrics(*scene) == pycocotools_metrics(*scene)


def test_any_number_of_threads(monkeypatch):
    monkeypatch.setattr(parallel, "ROWS_PER_TASK", 64)
    scene = random_scene(0, images=100, classes=9, objects=400, detections=2000)
    expected = pycocotools_metrics(*scene)
    for threads in (1, 2, 3, 16):
        assert metrics(*scene, threads=threads) == expected


@pytest.mark.parametrize(
    "scores",
    [[0.5], [0.0, -0.0, 0.25, 1.0], np.linspace(-1, 1, 41), [-1e300, 5e-324, 1e300], 1 - np.arange(9) * 2.0**-53],
)
def test_ties_keep_their_order_in_a_class_that_is_sorted_in_bands(monkeypatch, scores):
    monkeypatch.setattr(parallel, "ROWS_PER_TASK", 16)  # which makes about a dozen bands
    gt, results = random_scene(1, images=30, classes=2, objects=200, detections=800)
    for each, score in zip(results, np.random.default_rng(0).choice(scores, len(results)).tolist(), strict=True):
        each["score"] = score
    assert metrics(gt, results, threads=1) == metrics(gt, results, threads=32) == pycocotools_metrics(gt, results)


@pytest.mark.parametrize("seed", range(8))
def test_class_agnostic(seed):
    scene = random_scene(seed, images=3, detections=400)
    assert metrics(*scene, class_agnostic=True) == pycocotools_metrics(*scene, useCats=0)


@pytest.mark.parametrize("thresholds", [[0.5], [0.0, 0.75, 1.0], [0.75, 0.1, 0.5], np.linspace(0.02, 1, 50).tolist()])
def test_other_thresholds(thresholds):
    scene = random_scene(3, images=3, classes=2, objects=90, detections=150)
    assert metrics(*scene, iou=thresholds) == pycocotools_metrics(*scene, iouThrs=np.array(thresholds))


def test_some_classes_and_some_images():
    gt, results = random_scene(4)
    images = [image["id"] for image in gt["images"][:7]]
    expected = pycocotools_metrics(gt, results, catIds=[1, 3], imgIds=images)
    assert metrics(gt, results, classes=["class2", 1], image_list=images) == expected


def test_a_raised_limit_gives_the_real_ap_and_renames_recall():
    scene = random_scene(5, images=1, classes=1, detections=400)
    run = run_pycocotools(*scene, maxDets=[1, 10, 300])
    precision = run.eval["precision"][:, :, :, 0, 2]

    result = detmap.evaluate(*scene, max_dets=300)

    assert list(result.metrics.values()) == [np.mean(precision[precision > -1]), *run.stats[1:]]
    assert "AR300" in result.metrics
    assert any("dropped 100 detections" in notice for notice in result.notices)


def test_per_class_metrics():
    scene = random_scene(6)
    precision = run_pycocotools(*scene).eval["precision"][..., 0, 2]

    rows = detmap.evaluate(*scene).per_class

    assert [row["AP"] for row in rows] == [*(np.mean(precision[..., k].ravel()) for k in range(3)), None]
    assert [row["AP50"] for row in rows] == [*(np.mean(precision[0, :, k].ravel()) for k in range(3)), None]
    assert [row["detections"] for row in rows] == [sum(r["category_id"] == k for r in scene[1]) for k in (1, 2, 3, 4)]


@pytest.mark.parametrize("layout", ["xyxy", "yxyx", "cxcywh"])
def test_another_box_format_equals_the_reference_on_converted_boxes(layout):
    gt, results = random_scene(2)
    written, converted = [], []
    for each in results:
        x, y, w, h = each["bbox"]
        if layout == "cxcywh":
            numbers, back = [x + w / 2, y + h / 2, w, h], [x + w / 2 - w / 2, y + h / 2 - h / 2, w, h]
        else:
            numbers = [x, y, x + w, y + h] if layout == "xyxy" else [y, x, y + h, x + w]
            back = [x, y, x + w - x, y + h - y]
        written.append({**each, "bbox": numbers})
        converted.append({**each, "bbox": back})
    assert metrics(gt, written, box_format=layout) == pycocotools_metrics(gt, converted)


def test_one_perfect_detection_falls_short_by_the_references_epsilon():
    metrics = detmap.evaluate(ground_truth(box(*A)), [box(*A, score=1)]).metrics
    assert (metrics["AP"], metrics["AP50"], metrics["AR100"]) == (0.9999999999999998, 0.9999999999999999, 1.0)


def test_no_objects_at_all_is_undefined_with_a_reason():
    result = detmap.evaluate(ground_truth(), [box(*A, score=1)])
    assert set(result.metrics.values()) == {None}
    assert "AP, AP50, AP75, AR1, AR10, AR100 are n/a: the ground truth has no object that counts." in result.notices
