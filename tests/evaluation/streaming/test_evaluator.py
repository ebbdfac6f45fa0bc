import copy
import itertools
import pickle
import random

import numpy as np
import pytest

import detmap
from detmap.data.presets import preset_names
from tests.checks.test_misread import Run
from tests.evaluation.streaming.loop import fed, metrics_of, per_image, without_ids
from tests.oracles import pycocotools_metrics
from tests.scenes import A, B, box, ground_truth, random_scene, write

PREDICTION = {"boxes": [A], "scores": [0.9], "labels": [1]}
TARGET = {"boxes": [A], "labels": [1]}

GENERAL = [name for name in preset_names() if not detmap.load_protocol(name).specialized]


@pytest.fixture(autouse=True)
def match_often(monkeypatch):
    monkeypatch.setattr("detmap.evaluation.streaming.evaluator.ROWS_PER_MATCHING", 70)


@pytest.mark.parametrize("keep_boxes", [False, True])
@pytest.mark.parametrize("has_ground_truth", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_any_order_batching_and_sharding_gives_pycocotools_metrics(seed, has_ground_truth, keep_boxes):
    dataset, results = random_scene(seed)
    images, rng = per_image(dataset, results), random.Random(seed)
    settings = {"keep_boxes": keep_boxes, "ground_truth": dataset if has_ground_truth else None}
    padded = rng.sample(images + images[:5], len(images) + 5)
    shards = [pickle.loads(pickle.dumps(fed(padded[at::3], rng.randint(1, 5), **settings))) for at in range(3)]

    whole = shards[0].merge(fed([], **settings)).merge(shards[1]).merge(shards[2])

    assert metrics_of(whole) == pycocotools_metrics(dataset, results)
    assert (whole.compute().detections is not None) == keep_boxes


@pytest.mark.parametrize("keep_boxes", [False, True])
@pytest.mark.parametrize("class_agnostic", [False, True])
@pytest.mark.parametrize("protocol", [n for n in GENERAL if not n.startswith(("lvis", "openimages", "dota"))])
def test_every_protocol_gives_the_one_shot_metrics(protocol, class_agnostic, keep_boxes):
    dataset, results = random_scene(7)
    results.sort(key=lambda each: each["image_id"])  # ties fall by image id and row
    settings = {"protocol": protocol, "class_agnostic": class_agnostic}

    result = fed(per_image(dataset, results), keep_boxes=keep_boxes, **settings).compute()

    assert result.metrics == detmap.evaluate(dataset, results, box_format="xywh", **settings).metrics


@pytest.mark.parametrize("keep_boxes", [False, True])
def test_images_without_ids_are_distinct_and_tie_in_order_of_arrival(keep_boxes):
    dataset, results = random_scene(3)
    images = without_ids(sorted(per_image(dataset, results), key=lambda pair: pair[0]["image_id"]))
    first, second = fed(images[:5], keep_boxes=keep_boxes), fed(images[5:], keep_boxes=keep_boxes)

    assert metrics_of(first.merge(second)) == pycocotools_metrics(dataset, results)
    assert len(fed(images + images).compute().matches.images) == 2 * len(images)


def test_images_that_never_come_count_as_missed():
    dataset, results = random_scene(4)
    images = per_image(dataset, results)[:7]
    evaluator = detmap.Evaluator(ground_truth=detmap.read_ground_truth(dataset), box_format="xywh")
    evaluator.update([detected for detected, _ in images])

    seen = {detected["image_id"] for detected, _ in images}
    assert metrics_of(evaluator) == pycocotools_metrics(dataset, [each for each in results if each["image_id"] in seen])
    assert any("5 of the ground truth's 12 images" in notice for notice in evaluator.compute().notices)


def test_an_image_list_narrows_the_ground_truth():
    dataset = ground_truth(box(*A), box(*A, image=2), images=[1, 2])
    evaluator = detmap.Evaluator(ground_truth=dataset, image_list=["picture2.jpg"])
    evaluator.update([{**PREDICTION, "image_id": "picture2.jpg"}])
    assert evaluator.compute().metrics["AR100"] == 1


def test_an_id_with_other_content_is_refused_until_reset():
    evaluator, target = detmap.Evaluator(), {**TARGET, "image_id": 7}
    evaluator.update([PREDICTION], [target])
    with pytest.raises(detmap.InputError, match=r"image_id 7 .*\nCall reset\(\)"):
        evaluator.update([PREDICTION, {**PREDICTION, "boxes": [B]}], [{**TARGET, "image_id": 8}, target])
    assert len(evaluator.compute().matches.images) == 1

    evaluator.reset()
    evaluator.update([{**PREDICTION, "boxes": [B]}], [target])
    assert evaluator.compute().metrics["AP"] == 0


@pytest.mark.parametrize("keep_boxes", [False, True])
def test_of_copies_that_differ_in_predictions_the_same_one_stays_in_any_order(keep_boxes):
    target = {**TARGET, "image_id": 1}
    copies = [[({**PREDICTION, "boxes": [[1, 1, 101, bottom]]}, target)] for bottom in (101, 80, 60)]
    seen = set()
    for order in itertools.permutations(copies):
        first, second, third = (fed(images, keep_boxes=keep_boxes) for images in order)
        first.compute()
        result = first.merge(second).merge(third).compute()
        assert any("came twice" in notice for notice in result.notices)
        seen.add((result.metrics["AP"], len(result.matches.score)))
    assert [detections for _, detections in seen] == [1]


def test_merging_refuses_other_targets_and_other_settings():
    evaluator = fed([(PREDICTION, {**TARGET, "image_id": 1})])
    with pytest.raises(detmap.InputError, match="different targets"):
        evaluator.merge(fed([(PREDICTION, {**TARGET, "labels": [2], "image_id": 1})]))
    for settings in ({"protocol": "voc12"}, {"max_dets": 5}, {"ground_truth": ground_truth(box(*A))}):
        with pytest.raises(detmap.InputError, match="same settings"):
            evaluator.merge(fed([], **settings))


def test_a_negative_size_is_scored_as_pycocotools_does_with_a_notice():
    dataset, results = random_scene(5)
    for number, each in enumerate(results[:90]):
        each["bbox"] = (np.array(each["bbox"]) * [1, 1, (-1, 1, -1)[number % 3], (1, -1, -1)[number % 3]]).tolist()
    evaluator = fed(per_image(dataset, results))

    assert metrics_of(evaluator) == pycocotools_metrics(dataset, results)
    assert any("negative size" in notice for notice in evaluator.compute().notices)


def test_empty_images_in_every_spelling():
    empties = [{}, {"boxes": [], "scores": [], "labels": []}, {"boxes": np.zeros((0, 4)), "labels": np.zeros(0)}]
    evaluator = fed([(PREDICTION, TARGET), *((empty, empty) for empty in empties), (empties[1], TARGET)])
    assert evaluator.compute().metrics["AR100"] == 0.5
    assert set(metrics_of(fed([]))) == set(metrics_of(fed([({}, {})]))) == {None}


def test_narrow_floats_are_widened_before_any_arithmetic():
    dataset, results = random_scene(6)
    for each in results:
        each["bbox"], each["score"] = np.float16(each["bbox"]).tolist(), float(np.float16(each["score"]))
    images = [
        ({**f, "boxes": np.float16(f["boxes"]), "scores": np.float16(f["scores"])}, t)
        for f, t in per_image(dataset, results)
    ]
    assert metrics_of(fed(images)) == pycocotools_metrics(dataset, results)


@pytest.mark.fuzz
@pytest.mark.parametrize("kind", ["f4", "f8", ">f8", "i8", "u2"])
@pytest.mark.parametrize("arrange", [np.asfortranarray, lambda array: np.repeat(array[::-1], 2, axis=0)[::-2]])
def test_arrays_of_any_type_and_strides(kind, arrange):
    dataset, results = random_scene(10)
    for each in dataset["annotations"] + results:
        each["bbox"], each["area"], each["score"] = (
            np.round(each["bbox"]).tolist(),
            2000,
            round(each.get("score", 0) * 99),
        )
    images = per_image(dataset, results, lambda values: arrange(np.array(values, kind)))
    assert metrics_of(fed(images)) == pycocotools_metrics(dataset, results)


def test_arguments_are_neither_changed_nor_relied_on_later():
    images = per_image(*random_scene(8, images=2, objects=6, detections=9))
    before = copy.deepcopy(images)
    evaluator = fed(images)
    np.testing.assert_equal(images, before)
    for detected, target in images:
        detected["boxes"][:] = target["boxes"][:] = 0
    assert metrics_of(evaluator) == metrics_of(fed(before))


@pytest.mark.parametrize(
    ("detected", "target", "message"),
    [
        ({"scores": [np.nan]}, {"image_id": "a"}, "predictions for image_id 'a', index 0: score"),
        ({"boxes": [[0, 0, np.inf, 1]]}, {}, "predictions for the batch's image 1, index 0: box"),
        ({}, {"boxes": [[9, 9, 1, 1]]}, "(?s)targets .* negative"),
        ({"scores": [1, 2]}, {}, r"scores of the batch's image 1 have shape \(2,\)"),
        ({"boxes": [[1, 2, 3, 4, 5]]}, {}, r"must be \(1, 4\)"),
        ({"labels": [], "scores": []}, {}, r"must be \(0, 4\)"),
        ({"labels": None}, {}, "labels .* are missing"),
        ({"scores": None}, {}, "scores .* are missing"),
        ({}, {"iscrowd": [-1]}, "iscrowd is -1"),
        ({}, {"difficult": [np.nan]}, "difficult is nan"),
        ({"labels": np.float16([2050])}, {}, "largest label is 2050"),
        ({}, {"area": [-1]}, "area is -1"),
        ({"labels": [1.5]}, {}, "label is .*1.5"),
        ({"labels": ["cat"]}, {}, "labels .* must be numbers"),
        ({}, {"image_id": np.float32(2**25)}, "float32"),
        ({"image_id": 1}, {"image_id": 2}, "beside the targets of 2"),
    ],
)
def test_bad_input_is_refused_at_once_and_adds_nothing(detected, target, message):
    evaluator = detmap.Evaluator()
    with pytest.raises(detmap.InputError, match=message):
        evaluator.update([PREDICTION, PREDICTION | detected], [TARGET, TARGET | target])
    assert not len(evaluator.compute().matches.images)


def test_boxes_without_labels_are_refused_even_alone():
    with pytest.raises(detmap.InputError, match="must be"):
        detmap.Evaluator().update([{"boxes": [A], "labels": [], "scores": []}], [TARGET])


def test_what_a_ground_truth_lacks_is_refused_at_once_or_left_out_when_asked():
    dataset = ground_truth(box(*A))
    strays = [({**PREDICTION, "image_id": 2}, "image_id 2"), ({**PREDICTION, "image_id": 1, "labels": [0]}, "label 0")]
    for detected, message in [*strays, (PREDICTION, "need its image_id")]:
        with pytest.raises(detmap.InputError, match=message):
            detmap.Evaluator(ground_truth=dataset).update([detected])
    for detected, _ in strays:
        evaluator = detmap.Evaluator(ground_truth=dataset, ignore_unknown=True)
        evaluator.update([detected])
        assert any("Left out" in notice for notice in evaluator.compute().notices)

    evaluator = detmap.Evaluator(ground_truth=dataset, class_offset=1)
    evaluator.update([strays[1][0]])
    assert evaluator.compute().metrics["AP"] == pytest.approx(1)


@pytest.mark.parametrize("keep_boxes", [False, True])
@pytest.mark.parametrize("has_ground_truth", [False, True])
@pytest.mark.parametrize("rows_per_matching", [70, 1 << 20])
def test_a_misread_box_format_is_a_notice(has_ground_truth, keep_boxes, rows_per_matching, monkeypatch):
    monkeypatch.setattr("detmap.evaluation.streaming.evaluator.ROWS_PER_MATCHING", rows_per_matching)
    run = Run()
    images = per_image(run.gt, run.results("xyxy"))
    evaluator = fed(images, keep_boxes=keep_boxes, ground_truth=run.gt if has_ground_truth else None)
    assert any('boxes as corners. Pass box_format="xyxy"' in notice for notice in evaluator.compute().notices)


@pytest.mark.parametrize("settings", [{"protocol": "lvis"}, {"protocol": "voc12", "normalized": True}, {"sigmas": [1]}])
def test_settings_that_can_never_work_are_refused_before_the_epoch(settings):
    with pytest.raises(detmap.InputError):
        detmap.Evaluator(**settings)


def test_ground_truths_that_differ_only_in_classes_do_not_merge():
    first, second = (detmap.Evaluator(ground_truth=ground_truth(box(*A, label=label))) for label in (1, 2))
    with pytest.raises(detmap.InputError, match="ground_truth differs"):
        first.merge(second)
    assert detmap.Evaluator(normalized=False).merge(detmap.Evaluator()).protocol.name == "coco"


def test_a_ground_truth_without_a_class_list_judges_labels_at_once(tmp_path):
    folder, detected = write(tmp_path, {"a.txt": "cat 1 1 101 101"}), {**PREDICTION, "image_id": "a"}
    for names, message in ((None, "share no class"), (["cat"], "not among the class names")):
        with pytest.raises(detmap.InputError, match=message):
            detmap.Evaluator(ground_truth=folder, names=names).update([detected])
    evaluator = detmap.Evaluator(ground_truth=folder, names=["cat", "dog"])
    evaluator.update([detected])
    assert [row["AP"] for row in evaluator.compute().per_class] == [0, None]


def test_names_title_the_classes():
    assert fed([(PREDICTION, TARGET)], names=["cat", "dog"]).compute().per_class[0]["name"] == "dog"


def test_it_holds_a_few_dozen_bytes_per_detection():
    evaluator = fed(per_image(*random_scene(9, images=40, objects=200, detections=6_000)), batch=20)
    assert len(pickle.dumps(evaluator)) < 6_000 * 48


@pytest.mark.parametrize("keep_boxes", [False, True])
@pytest.mark.parametrize(("names", "has_notice"), [(["cat"], True), (["background", "cat"], False)])
def test_a_label_without_a_name_gets_a_notice(names, has_notice, keep_boxes):
    evaluator = detmap.Evaluator(names=names, keep_boxes=keep_boxes)
    evaluator.update([PREDICTION], [TARGET])
    assert any("count from 1" in notice for notice in evaluator.compute().notices) == has_notice


def test_swapped_arguments_are_named():
    with pytest.raises(detmap.InputError, match="swapped"):
        detmap.Evaluator().update([TARGET], [PREDICTION])


@pytest.mark.parametrize("rows_per_matching", [70, 1 << 20])
def test_a_class_offset_is_applied_only_once(rows_per_matching, monkeypatch):
    monkeypatch.setattr("detmap.evaluation.streaming.evaluator.ROWS_PER_MATCHING", rows_per_matching)
    images = per_image(*random_scene(1))
    shifted = [(detected | {"labels": detected["labels"] - 1}, target) for detected, target in images]
    assert fed(shifted, class_offset=1).compute().per_class == fed(images).compute().per_class


@pytest.mark.parametrize("keep_boxes", [False, True])
def test_an_image_list_keeps_the_classes_of_the_other_images(keep_boxes):
    images = [(PREDICTION, {**TARGET, "image_id": key, "labels": [key]}) for key in (2, 1)]
    evaluator = fed(images, image_list=[1], classes=[1, 2], keep_boxes=keep_boxes)
    for each in (evaluator, pickle.loads(pickle.dumps(fed(images, image_list=[1], keep_boxes=keep_boxes)))):
        assert [row["AP"] for row in each.compute().per_class] == [pytest.approx(1), None]


def test_a_ragged_list_is_refused_with_its_image():
    with pytest.raises(detmap.InputError, match="targets: boxes of the batch's image 1 cannot be read as an array"):
        detmap.Evaluator().update([PREDICTION] * 2, [TARGET, {"boxes": [A, B[:3]], "labels": [1, 1]}])
