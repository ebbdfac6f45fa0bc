"""Competitions in masks, poses and rotated boxes, and under federated protocols."""

import json

import pytest

import detmap
from tests.leaderboard.hosts import competition, defined, zipped
from tests.oracles import pycocotools_figures
from tests.scenes import A, box, ground_truth, write
from tests.shapes.scenes import mask_scene, without_boxes

HUGE = [0, 0, 1e6, 1e6]


def figures(truth, found, iou_type):
    return [value for value in pycocotools_figures(truth, found, iou_type) if value is not None]


@pytest.mark.parametrize("claim", [HUGE, [0, 0, 0, 0], None])
@pytest.mark.parametrize("seed", range(2))
def test_a_mask_has_the_area_of_its_pixels_whatever_box_it_claims(score, tmp_path, seed, claim):
    truth, found = mask_scene(seed, with_boxes=False)
    claimed = [{**each, "bbox": claim, "area": 1e12} for each in found] if claim else found
    scores, _ = score(
        competition(tmp_path, truth, 'iou_type = "segm"'), zipped(tmp_path / "a.zip", {"a.json": claimed})
    )
    assert list(scores.values()) == figures(truth, found, "segm")


def test_huge_boxes_do_not_lift_cocos_own_masks(score, shared, tmp_path):
    folder = shared / "data/coco-val2014-100"
    truth, found = (json.loads(next(folder.glob(name)).read_text()) for name in ("instances*00.json", "*segm*results*"))
    claimed = [{**each, "bbox": HUGE} for each in found]
    assert figures(truth, claimed, "segm")[0] == pytest.approx(0.42, abs=0.005)
    scores, _ = score(
        competition(tmp_path, truth, 'iou_type = "segm"'), zipped(tmp_path / "a.zip", {"a.json": claimed})
    )
    assert list(scores.values()) == figures(truth, without_boxes(found), "segm")


def pose(left, top, right, bottom, **fields):
    return box(left, top, right, bottom, keypoints=[left, top, 2, right, bottom, 2], num_keypoints=2, **fields)


POSES = 'iou_type = "keypoints"\nsigmas = [0.1, 0.1]'


def test_a_pose_has_the_area_of_its_points_inside_the_image(score, tmp_path):
    stray = {**pose(750, 550, 1e6, 1e6, score=0.9), "bbox": HUGE}  # 50 by 50 of it are inside, which is medium
    contest = competition(tmp_path, ground_truth(pose(0, 0, 50, 50)), POSES)
    scores, _ = score(contest, zipped(tmp_path / "a.zip", {"a.json": [stray, pose(0, 0, 50, 50, score=0.8)]}))
    assert (scores["AP"], scores["APm"]) == (0.5, 0.5)


@pytest.mark.parametrize(
    ("settings", "shape", "message"),
    [
        ('iou_type = "segm"', {"segmentation": {"size": [2, 2], "counts": [4]}}, "Resize each mask to its image"),
        ('iou_type = "segm"', {"segmentation": {"size": [600, 800], "counts": [4]}}, "record 1"),
        (POSES, {"keypoints": [1, 1, 1]}, "each point of the competition's skeleton"),
        (POSES, {}, "no keypoints in a.zip/a.json. Submit the kind of shape"),
    ],
)
def test_a_wrong_shape_is_refused_where_no_object_is_and_by_a_check(score, command, tmp_path, settings, shape, message):
    truth = ground_truth(pose(*A, segmentation=[[1, 1, 9, 1, 9, 9]]), images=(1, 2))
    contest = competition(tmp_path, truth, settings)
    submission = zipped(tmp_path / "a.zip", {"a.json": [box(*A, image=2, score=1, **shape)]})

    scores, messages = score(contest, submission)

    assert scores is None
    assert message in messages
    command("score", contest, "--kit", tmp_path / "kit")
    assert command("score", tmp_path / "kit/competition.toml", submission, "--check")[::2] == (2, messages)


def lvis(folder):
    truth = ground_truth(box(*A), box(*A, image=2, label=2), images=(1, 2, 3))
    for image, absent in zip(truth["images"], ([2], [], [1]), strict=True):
        image |= {"neg_category_ids": absent, "not_exhaustive_category_ids": []}
    for category in truth["categories"]:
        category["frequency"] = "r"
    found = [box(*A, image=image, label=label, score=image / label) for image in (1, 2, 3) for label in (1, 2)]
    return competition(folder, truth), folder / "truth.json", {"a.json": found}, {}


def open_images(folder):
    columns = "XMin,XMax,YMin,YMax"
    write(folder, {"verified.csv": "ImageID,Source,LabelName,Confidence\na,x,/m/1,1\nb,x,/m/1,0\nc,x,/m/2,0\n"})
    truth = f"ImageID,LabelName,{columns}\na,/m/1,0.1,0.5,0.1,0.5\n"
    rows = "".join(f"{image},/m/1,0.{score},0.1,0.5,0.1,0.5\n" for score, image in enumerate("abc", 1))
    contest = competition(folder, truth, 'image_labels = "verified.csv"', "boxes.csv")
    found = {"a.csv": f"ImageID,LabelName,Score,{columns}\n{rows}"}
    return contest, folder / "boxes.csv", found, {"image_labels": folder / "verified.csv"}


def dota(folder):
    corners = "10 0 20 10 10 20 0 10"
    found = {"Task1_ship.txt": f"P1 0.9 0 0 20 0 20 2 0 2\nP1 0.8 {corners}"}
    return competition(folder, {"P1.txt": f"{corners} ship 0"}, name="labelTxt"), folder / "labelTxt", found, {}


@pytest.mark.parametrize("benchmark", [lvis, open_images, dota])
def test_other_benchmarks_score_as_in_eval(score, command, tmp_path, benchmark):
    contest, truth, found, keywords = benchmark(tmp_path)
    submission = zipped(tmp_path / "a.zip", found)

    scores, messages = score(contest, submission)

    result = detmap.evaluate(truth, write(tmp_path / "found", found), **keywords)
    assert result.protocol.name == benchmark.__name__.replace("_", "")
    assert scores == defined(result.metrics)
    assert 0 < next(iter(scores.values())) < 1
    command("score", contest, "--kit", tmp_path / "kit")
    assert command("score", tmp_path / "kit/competition.toml", submission, "--check")[::2] == (0, messages)
    assert "neg_category" not in (tmp_path / "kit/images.json").read_text()
