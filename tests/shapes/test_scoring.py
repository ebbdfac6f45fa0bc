"""Masks and poses from records to metrics, against pycocotools with `==`."""

import json

import numpy as np
import pytest
from pycocotools import mask as coco_mask

import detmap
from detmap.detection.matching import match
from detmap.evaluation.verify import verify
from detmap.geometry import pose
from detmap.io.scanner import json_document
from tests.oracles import pycocotools_metrics, run_pycocotools
from tests.scenes import write
from tests.shapes.scenes import mask_scene, pose_scene, without_boxes

SCENES = {"segm": mask_scene, "keypoints": pose_scene}


def metrics_of(dataset, results, **keywords):
    return list(detmap.evaluate(dataset, results, **keywords).metrics.values())


@pytest.mark.fuzz
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("with_boxes", [True, False])
@pytest.mark.parametrize("iou_type", SCENES)
def test_random_scenes_from_dicts_and_files(tmp_path, iou_type, with_boxes, seed):
    dataset, results = SCENES[iou_type](seed, with_boxes=with_boxes)
    write(tmp_path, {"gt.json": dataset, "dt.json": results})
    expected = pycocotools_metrics(dataset, results, iou_type)

    assert expected[0] > 0.01
    assert metrics_of(dataset, results, iou_type=iou_type) == expected
    assert metrics_of(tmp_path / "gt.json", tmp_path / "dt.json", iou_type=iou_type) == expected


@pytest.mark.parametrize("iou_type", SCENES)
def test_results_without_boxes_are_scored_as_boxes_only_on_request(tmp_path, iou_type):
    dataset, results = SCENES[iou_type](5, with_boxes=False)
    write(tmp_path, {"dt.json": results})

    for detections in (results, tmp_path / "dt.json"):
        assert metrics_of(dataset, detections, iou_type="bbox") == pycocotools_metrics(dataset, results)
        assert metrics_of(dataset, detections) == pycocotools_metrics(dataset, results, iou_type)
        assert metrics_of(dataset, detections, protocol="coco") == pycocotools_metrics(dataset, results, iou_type)


def test_the_first_result_decides_where_every_area_comes_from():
    dataset, results = mask_scene(6, with_boxes=False)
    for each in results[1:]:
        each["bbox"] = [0, 0, 150, 150]

    assert metrics_of(dataset, results, iou_type="segm") == pycocotools_metrics(dataset, results, "segm")


@pytest.mark.parametrize("shape", SCENES)
def test_the_first_result_decides_where_every_box_comes_from(tmp_path, shape):
    dataset, results = SCENES[shape](6, with_boxes=False)
    for each in results[1::2]:
        each["bbox"] = [0, 0, 150, 150]
    write(tmp_path, {"dt.json": results})

    for detections in (results, tmp_path / "dt.json"):
        result = detmap.evaluate(dataset, detections, iou_type="bbox")
        assert list(result.metrics.values()) == pycocotools_metrics(dataset, results)
        assert any("taken from the keypoints" in notice for notice in result.notices) == (shape == "keypoints")


def test_a_detection_without_a_mask_fills_its_box():
    dataset, results = mask_scene(7)
    for each in results[::2]:
        del each["segmentation"]
    result = detmap.evaluate(dataset, results, iou_type="segm")

    assert list(result.metrics.values()) == pycocotools_metrics(dataset, results, "segm")
    assert "The box stands in for the mask of 60 detections without a segmentation." in result.notices


def test_objects_without_box_or_area_take_them_from_their_masks():
    dataset, results = mask_scene(8)
    reference = run_pycocotools(dataset, results, "segm").cocoGt
    bare = {**dataset, "annotations": without_boxes(dataset["annotations"])}
    for each, bare_one in zip(dataset["annotations"], bare["annotations"], strict=True):
        each["area"] = int(coco_mask.area(reference.annToRLE(each)))
        del bare_one["area"]

    expected = pycocotools_metrics(dataset, results, "segm")
    assert metrics_of(bare, results, iou_type="segm") == expected
    assert metrics_of(detmap.read_ground_truth(bare), results, iou_type="segm") == expected


@pytest.mark.fuzz
@pytest.mark.parametrize("points", [1, 7, 17, 133, 300])
def test_every_similarity_is_the_references_for_any_skeleton(monkeypatch, points):
    monkeypatch.setattr(pose, "POINTS_AT_ONCE", 40 * points)
    dataset, results = pose_scene(points, points)
    sigmas = np.random.default_rng(0).uniform(0.02, 0.2, points)
    reference = run_pycocotools(dataset, results, "keypoints", kpt_oks_sigmas=sigmas)
    result = detmap.evaluate(dataset, results, iou_type="keypoints", sigmas=sigmas)
    taken = match(result.ground_truth, result.detections, result.protocol, keep_partners=True).partners.iou

    assert list(result.metrics.values()) == [None if value == -1 else value for value in reference.stats]
    assert set() < set(taken[taken > 0]) <= {value for cell in reference.ious.values() for value in np.ravel(cell)}


@pytest.mark.parametrize(
    "keywords", [{}, {"class_agnostic": True}, {"iou": [0, 0.3, 1], "max_dets": 3}, {"iou": 0.1}, {"iou": 0.7}]
)
@pytest.mark.parametrize("iou_type", SCENES)
def test_verify_agrees(iou_type, keywords):
    result = detmap.evaluate(*SCENES[iou_type](9, with_boxes=bool(keywords)), iou_type=iou_type, **keywords)
    reference = verify(result)

    assert reference.differing == []
    assert reference.metrics["AP"] > 0


@pytest.mark.parametrize("exact_rows", [150, 100])
def test_float32_points_are_held_narrow_until_one_is_not(tmp_path, monkeypatch, exact_rows):
    monkeypatch.setattr(json_document, "WINDOW_BYTES", 1 << 13)
    dataset, results = pose_scene(12, with_boxes=False)
    for each in dataset["annotations"] + results[:exact_rows]:
        each["keypoints"] = np.float32(each["keypoints"]).tolist()
    write(tmp_path, {"gt.json": dataset, "dt.json": results})
    result = detmap.evaluate(tmp_path / "gt.json", tmp_path / "dt.json", iou_type="keypoints")
    points = result.detections.shapes.points

    assert points.dtype == (np.float32 if exact_rows == len(results) else np.float64)
    assert points.reshape(len(results), -1).tolist() == [each["keypoints"] for each in results]
    assert list(result.metrics.values()) == pycocotools_metrics(dataset, results, "keypoints")


def test_command_line_with_sigmas(tmp_path, command):
    dataset, results = pose_scene(10, points=3)
    write(tmp_path, {"gt.json": dataset, "dt.json": results})
    words = ["eval", tmp_path / "gt.json", tmp_path / "dt.json", "--iou-type", "keypoints", "--json", "--verify"]

    status, out, _ = command(*words, "--sigmas", 0.1, 0.05, 0.2)

    expected = pycocotools_metrics(dataset, results, "keypoints", kpt_oks_sigmas=np.array([0.1, 0.05, 0.2]))
    assert (status, list(json.loads(out)["metrics"].values())) == (0, expected)
    assert "gt.json, but the protocol has 17 sigmas" in command(*words)[2]


@pytest.mark.parametrize("iou_type", SCENES)
def test_no_detections_and_no_objects(iou_type):
    dataset, results = SCENES[iou_type](11)
    for result in (
        detmap.evaluate(dataset, [], iou_type=iou_type),
        detmap.evaluate({**dataset, "annotations": []}, results, iou_type=iou_type),
    ):
        assert result.metrics["AP"] == (0 if len(result.ground_truth) else None)
        assert verify(result).differing == []
