"""Every interface runs the same steps, so each gives the same metrics, notices and refusals."""

import json
import pickle

import numpy as np
import pytest
from PIL import Image

import detmap
from tests.evaluation.streaming.loop import fed, per_image, untied_scene, without_ids
from tests.evaluation.test_shards import cut
from tests.oracles import pycocotools_metrics
from tests.scenes import box, ground_truth, random_scene, write
from tests.shapes.scenes import mask_scene, pose_scene

INTERFACES = {
    "evaluate": detmap.evaluate,
    "shards": lambda objects, results, **options: detmap.evaluate_shards(cut(objects, results, 3), **options),
    "evaluator": lambda objects, results, **options: fed(
        per_image(objects, results), ground_truth=objects, **options
    ).compute(),
    "evaluator keeping boxes": lambda objects, results, **options: fed(
        per_image(objects, results), ground_truth=objects, keep_boxes=True, **options
    ).compute(),
    "evaluator on targets": lambda objects, results, **options: fed(per_image(objects, results), **options).compute(),
}
each_interface = pytest.mark.parametrize("score", INTERFACES.values(), ids=INTERFACES)


def values(result):
    return list(result.metrics.values())


@each_interface
def test_classes_and_images_narrow_the_metrics_as_pycocotools_params_do(score):
    objects, results = untied_scene(1)
    images = sorted(image["id"] for image in objects["images"])[2:9]

    result = score(objects, results, classes=[1, 3], image_list=images)

    assert values(result) == pycocotools_metrics(objects, results, catIds=[1, 3], imgIds=images)


@each_interface
@pytest.mark.parametrize("option", [{"classes": [1, 77]}, {"image_list": [123456]}])
def test_a_listed_class_or_image_that_does_not_exist_is_refused(score, option):
    with pytest.raises(detmap.InputError, match=r"77|123456"):
        score(*untied_scene(1), **option)


@each_interface
def test_a_threshold_gives_the_counts_there(score):
    objects = ground_truth(box(0, 0, 50, 50), box(0, 0, 50, 50, image=2), images=(1, 2, 3))
    results = [box(0, 0, 50, 50, score=0.9), box(90, 90, 99, 99, score=0.8), box(0, 0, 50, 50, image=2, score=0.1)]

    overall = score(objects, results, threshold=0.5).to_dict()["at_threshold"]["overall"]

    assert (overall["precision"], overall["recall"]) == (0.5, 0.5)


@each_interface
def test_notices_on_parts_add_up(score):
    twice = [box(0, 0, 50, 50, image=image) for image in (1, 2, 3) for _ in range(2)]
    result = score(ground_truth(*twice, images=(1, 2, 3)), [{**each, "score": 0.5} for each in twice])

    text = " ".join(result.notices)
    assert "repeats 3 boxes exactly" in text
    assert "repeated exactly: 3 extra rows" in text
    assert {type(notice) for notice in result.notices} == {str}


def test_shards_are_scored_by_fold():
    objects, results = untied_scene(2)
    folds = {image["id"]: at % 2 for at, image in enumerate(objects["images"])}

    by_shards = detmap.evaluate_shards(cut(objects, results, 3), folds=folds)

    assert by_shards.metrics == detmap.evaluate(objects, results, folds=folds).metrics


def test_one_small_misread_shard_is_refused():
    from tests.checks.test_misread import Run

    large, small = Run(images=60, objects=400), Run(seed=1)
    for record in (*small.gt["annotations"], *(misread := small.results("xyxy"))):
        record["image_id"] += 100
    for image in small.gt["images"]:
        image["id"] += 100

    with pytest.raises(detmap.InputError, match='box_format="xyxy"'):
        detmap.evaluate_shards([(large.gt, large.results()), (small.gt, misread)])


def test_a_ground_truth_read_with_an_image_list_scores_only_those_images():
    objects, results = random_scene(3)
    images = sorted(image["id"] for image in objects["images"])[:5]
    listed = detmap.read_ground_truth(objects, image_list=iter(images))

    assert list(listed.images.ids) == images
    assert values(detmap.evaluate(listed, results)) == pycocotools_metrics(objects, results, imgIds=images)
    with pytest.raises(detmap.InputError, match="99999 is not in"):
        detmap.evaluate(listed, [box(0, 0, 5, 5, image=99999, score=1)])


@pytest.mark.parametrize(
    ("call", "option"),
    [
        (lambda **option: detmap.read_ground_truth(ground_truth(), **option), {"class_offset": 1}),
        (lambda **option: detmap.read_ground_truth(ground_truth(), **option), {"max_dets": 5}),
        (lambda **option: detmap.read_detections([], **option), {"image_list": [1]}),
        (detmap.Evaluator, {"score_column": "last"}),
        (detmap.Evaluator, {"split": "val"}),
        (lambda **option: detmap.explain(ground_truth(), [], **option), {"threshold": 0.5}),
        (
            lambda **option: detmap.evaluate(detmap.read_ground_truth(ground_truth()), [], **option),
            {"gt_box_format": "xyxy"},
        ),
        (lambda **option: detmap.evaluate(ground_truth(), detmap.read_detections([]), **option), {"normalized": True}),
        (lambda **option: detmap.evaluate(ground_truth(), [], **option), {"max_dets": "many"}),
    ],
)
def test_an_option_that_does_not_apply_is_refused_by_name(call, option):
    with pytest.raises(detmap.InputError, match=next(iter(option))):
        call(**option)


def crowded_scene(per_image=130):
    objects = [box(9 * at, 0, 9 * at + 8, 8, image=image) for image in (1, 2, 3) for at in range(per_image)]
    scene = ground_truth(*objects, images=(1, 2, 3))
    for image in scene["images"]:
        image["width"] = 2000
    return scene, [{**each, "score": 1 - at / 1000} for at, each in enumerate(objects)]


@pytest.mark.parametrize("score", [detmap.evaluate, detmap.explain, INTERFACES["shards"]])
def test_a_limit_that_nobody_chose_must_not_hide_objects(score):
    with pytest.raises(detmap.InputError, match=r"(?s)90 of the 390 objects.*max_dets=130"):
        score(*crowded_scene())


def test_naming_the_protocol_or_the_limit_settles_it():
    scene = crowded_scene()
    assert values(detmap.evaluate(*scene, protocol="coco")) == pycocotools_metrics(*scene)
    assert detmap.evaluate(*scene, max_dets=130).metrics["AP"] == pytest.approx(1)
    assert detmap.evaluate(*crowded_scene(101)).metrics["AR100"] == pytest.approx(100 / 101)  # under 1% of the objects


def test_a_training_run_goes_on_past_the_limit_and_says_so():
    result = fed(per_image(*crowded_scene())).compute()
    assert result.metrics["AR100"] == pytest.approx(100 / 130)
    assert any("could find 90 of the objects" in notice for notice in result.notices)


def test_compare_refuses_the_limit_too(command, tmp_path):
    objects, results = crowded_scene()
    write(tmp_path, {"gt.json": objects, "a.json": results})
    status, _, err = command("compare", tmp_path / "gt.json", tmp_path / "a.json", tmp_path / "a.json")
    assert (status, "--max-dets 130" in err) == (2, True)


def normalized_scene():
    objects, results = untied_scene(4)
    for each in (*objects["annotations"], *results):
        each["bbox"] = [value / 512 for value in each["bbox"]]
    for each in objects["annotations"]:
        each["area"] = each["bbox"][2] * each["bbox"][3]
    for image in objects["images"]:
        image["width"] = image["height"] = 512
    return objects, results


@each_interface
def test_normalized_boxes_get_no_extra_pixel_and_no_size(score):
    scene = normalized_scene()
    with pytest.raises(detmap.InputError, match="normalized"):
        score(*scene, protocol="voc12")

    metrics = score(*scene).metrics
    assert metrics["AP"] == pycocotools_metrics(*scene)[0]
    assert (metrics["APs"], metrics["ARl"]) == (None, None)


@each_interface
def test_normalized_boxes_and_areas_are_scaled_on_request(score):
    objects, results = untied_scene(4)
    for each in objects["annotations"]:
        each["area"] = each["bbox"][2] * each["bbox"][3]

    result = score(*normalized_scene(), normalized=True, gt_normalized=True, image_sizes=(512, 512))

    assert values(result) == pycocotools_metrics(objects, results)


@pytest.mark.parametrize(("scene", "iou_type"), [(mask_scene, "segm"), (pose_scene, "keypoints")])
def test_shapes_beside_boxes_are_named_in_a_notice(scene, iou_type, tmp_path):
    objects, results = scene(1)
    write(tmp_path, {"dt.json": results})
    for detections in (results, tmp_path / "dt.json"):
        assert any(f'iou_type="{iou_type}"' in notice for notice in detmap.evaluate(objects, detections).notices)
        assert not any("iou_type" in notice for notice in detmap.evaluate(objects, detections, iou_type="bbox").notices)
    with pytest.raises(detmap.InputError, match="read_detections"):
        detmap.evaluate(objects, detmap.read_detections(results), iou_type=iou_type)


def test_masks_are_scored_as_boxes_against_a_ground_truth_without_masks():
    objects, results = mask_scene(1, with_boxes=False)
    objects["annotations"] = [{**each, "segmentation": []} for each in mask_scene(1)[0]["annotations"]]

    result = detmap.evaluate(objects, results)

    assert result.protocol.iou_type == "bbox"
    assert any("box around each detection" in notice for notice in result.notices)


def test_inputs_that_imply_different_shapes_are_refused(command, tmp_path):
    (objects, with_boxes), (_, masks) = mask_scene(1), mask_scene(1, with_boxes=False)
    write(tmp_path, {"gt.json": objects, "a.json": with_boxes, "b.json": masks})

    status, _, err = command("compare", *(tmp_path / f"{name}.json" for name in ("gt", "a", "b")))

    assert (status, "iou_type" in err.replace("-", "_")) == (2, True)
    with pytest.raises(detmap.InputError, match="iou_type"):
        detmap.evaluate_shards([next(cut(objects, masks, 2)), list(cut(objects, with_boxes, 2))[1]])


def test_a_shard_without_detections_takes_the_shape_of_the_others():
    objects, masks = mask_scene(1, with_boxes=False)
    first, second = cut(objects, masks, 2)

    result = detmap.evaluate_shards([first, (second[0], [])])

    assert values(result) == pycocotools_metrics(objects, first[1], "segm")


def test_an_evaluator_scores_the_masks_that_come_without_boxes():
    mask = np.eye(20, dtype=bool)  # its mirror image has the same box
    evaluator = detmap.Evaluator()
    evaluator.update([{"masks": [mask[::-1]], "scores": [1], "labels": [1]}], [{"masks": [mask], "labels": [1]}])

    assert (evaluator.protocol.iou_type, evaluator.compute().metrics["AP"]) == ("segm", 0)
    assert detmap.Evaluator().merge(evaluator).compute().protocol.iou_type == "segm"


def test_an_error_keeps_its_data_and_each_front_end_words_it(command, tmp_path):
    objects, results = crowded_scene()
    write(tmp_path, {"gt.json": objects, "dt.json": results})
    with pytest.raises(detmap.InputError) as raised:
        detmap.evaluate(objects, results)
    copy = pickle.loads(pickle.dumps(raised.value))

    assert (str(copy), copy.remedies[0].option_names()) == (str(raised.value), ["max_dets"])
    assert "--" not in str(copy)
    out = command("eval", tmp_path / "gt.json", tmp_path / "dt.json", "--protocol", "coco", "--json")[1]
    assert any("--max-dets 130" in notice for notice in json.loads(out)["notices"])


def test_the_summary_says_which_metrics_are_map():
    objects = ground_truth(box(0, 0, 10, 10))
    lines = str(detmap.evaluate(objects, [box(0, 0, 10, 10, score=0.9)])).splitlines()
    assert [line.split() for line in lines if "mAP" in line] == [
        ["AP", "1.000", "mAP,", "IoU", "0.5", "to", "0.95"],
        ["AP50", "1.000", "mAP50,", "IoU", "0.5"],
        ["AP75", "1.000", "mAP75,", "IoU", "0.75"],
    ]
    assert str(detmap.evaluate(objects, [box(0, 0, 10, 10, score=0.9)], protocol="voc12")).count("mAP") == 1


def test_a_forgotten_reset_shows_on_workers_that_never_compute_and_after_a_shuffle():
    images = without_ids(per_image(*untied_scene(5, images=30, objects=200)))
    worker = fed(images)
    detmap.Evaluator(box_format="xywh").merge(worker).compute()
    with pytest.raises(detmap.InputError, match="reset"):
        worker.update(*zip(*images[:4], strict=True))

    evaluator = fed(images[:28])
    evaluator.compute()
    with pytest.raises(detmap.InputError, match="reset"):
        evaluator.update(*zip(*images[:1:-1], strict=True))


@pytest.mark.parametrize("option", [{"image_sizes": (64, 64)}, {"image_list": [1]}, {"gt_normalized": False}])
def test_evaluators_that_differ_in_any_option_are_not_merged(option):
    with pytest.raises(detmap.InputError, match=next(iter(option))):
        detmap.Evaluator().merge(detmap.Evaluator(**option))


def test_an_evaluator_names_predictions_that_are_normalized_unlike_their_targets():
    result = fed(per_image(untied_scene(4)[0], normalized_scene()[1])).compute()
    assert any("predictions lie within 0 to 1" in notice for notice in result.notices)


def test_an_image_without_predictions_does_not_decide_the_shape():
    mask, evaluator = np.eye(20, dtype=bool), detmap.Evaluator()
    evaluator.update([{}, {"masks": [mask], "scores": [1], "labels": [1]}], [{}, {"masks": [mask], "labels": [1]}])
    assert (evaluator.protocol.iou_type, evaluator.compute().metrics["AP50"]) == ("segm", pytest.approx(1))


@pytest.fixture
def with_damaged_image(tmp_path):
    """Return a YOLO data set whose one damaged image has a label, and exact detections in pixels on the others."""
    corners = np.random.default_rng(0).integers(0, 80, (13, 2)).tolist()
    labels = {f"labels/val/i{at}.txt": f"0 {x / 100 + 0.1} {y / 100 + 0.1} .2 .2" for at, (x, y) in enumerate(corners)}
    write(tmp_path, {"data.yaml": "val: images/val\nnames: [a]", "images/val/i12.png": "damaged", **labels})
    for at in range(12):
        Image.new("L", (100, 100)).save(tmp_path / f"images/val/i{at}.png")
    boxes = [[*corner, 20, 20] for corner in corners[:12]]
    results = [{"image_id": f"i{at}", "category_id": 0, "bbox": each, "score": 0.5} for at, each in enumerate(boxes)]
    return tmp_path / "data.yaml", results


def test_a_damaged_image_that_the_protocol_skips_is_skipped_without_scores_too(with_damaged_image):
    result = detmap.evaluate(*with_damaged_image, protocol="ultralytics", no_scores=True)
    assert result.counts == {"tp": 12, "fp": 0, "fn": 0}
    assert any("skips 1 image" in notice for notice in result.notices)


def test_a_damaged_image_that_the_protocol_skips_hides_no_misread_file(with_damaged_image):
    labels, results = with_damaged_image
    for each in results:
        each["bbox"] = [*each["bbox"][:2], *np.add(each["bbox"][:2], 20).tolist()]
    with pytest.raises(detmap.InputError, match="as corners"):
        detmap.evaluate(labels, results, protocol="ultralytics")


def test_a_damaged_image_that_the_protocol_skips_is_skipped_by_explain_too(with_damaged_image):
    why = detmap.explain(*with_damaged_image, protocol="ultralytics")
    assert why.metrics["ultralytics"] == pytest.approx(0.995)


def test_the_heading_does_not_count_skipped_images(with_damaged_image):
    assert "12 images (1 more skipped)" in str(detmap.evaluate(*with_damaged_image, protocol="ultralytics"))


@pytest.mark.parametrize(("listed", "heading"), [(["i0", "i1"], ": 2 images, "), (["i0", "i12"], ": 1 image (1 more")])
def test_the_heading_of_shards_counts_only_the_listed_images_as_skipped(with_damaged_image, listed, heading):
    assert heading in str(detmap.evaluate_shards([with_damaged_image], protocol="ultralytics", image_list=listed))
