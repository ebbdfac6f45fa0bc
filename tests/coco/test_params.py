"""Whole arrays against live pycocotools, under parameters as odd as a program can set them."""

import copy
from dataclasses import replace

import numpy as np
import pytest

import detmap.coco
from detmap import InputError
from detmap.coco.params import CheckedParams, CocoAudience
from detmap.data.catalog import Catalog
from detmap.errors import Option, Phrase, addressing
from tests.coco.both import (
    IOU_TYPES,
    REFERENCE,
    assert_same_arrays,
    assert_same_overlaps,
    assert_same_records,
    assert_same_results,
    filled,
    finish,
    on_both,
    printed,
    scene,
)
from tests.scenes import write


def random_params(seed, truth, iou_type):
    rng = np.random.default_rng(seed)
    images, classes = ([each["id"] for each in truth[key]] for key in ("images", "categories"))
    usual_cap = 20 if iou_type == "keypoints" else 100
    ranges = [[0, 1e10], [0, 1024], [1024, 1024], [500.5, 9216], [-np.inf, np.inf], [9216, 10], [0, 1024]]
    choices = {
        "imgIds": rng.choice([*images, 9999], rng.integers(1, 9)).tolist(),
        "catIds": rng.choice([*classes, 77], rng.integers(1, 5), replace=rng.random() < 0.2).tolist(),
        "useCats": int(rng.integers(2)),
        "maxDets": rng.permutation([usual_cap, *rng.choice([0, 1, 2, 3, 7, 100, 300], rng.integers(2, 4))]).tolist(),
        "iouThrs": rng.choice([0, 0.1, 0.25, 1 / 3, 0.5, 0.75, 0.9, 1, 1.5], rng.choice([1, 3, 19])),
        "recThrs": [rng.random(7), np.sort(rng.random(30)), np.array([0, 0.5, 0.5, 0, 1, 1.5, -1])][rng.integers(3)],
        "areaRng": [ranges[index] for index in rng.integers(0, len(ranges), 3 if iou_type == "keypoints" else 4)],
        "kpt_oks_sigmas": rng.uniform(0.02, 0.2, 17),
    }
    return {name: value for name, value in choices.items() if rng.random() < 0.5}


def load(api, truth, results, way, folder):
    if way == "dicts":
        truth = filled(api, truth)
        return truth, truth.loadRes(results)
    write(folder, {"truth.json": truth, "results.json": results})
    truth = api.COCO(str(folder / "truth.json"))
    found = truth.loadRes(str(folder / "results.json"))
    if way == "browsed":
        assert found.anns
    return truth, found


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("iou_type", IOU_TYPES)
def test_everything_equals_pycocotools_under_random_params(seed, iou_type, tmp_path):
    truth, results = scene(seed, iou_type, with_boxes=seed % 2)
    params = random_params(seed, truth, iou_type)

    def program(api, truth, results, params):
        pair = load(api, truth, results, ["files", "dicts", "browsed"][seed % 3], tmp_path)
        return finish(api.COCOeval(*pair, iou_type), **params)

    ours, theirs = on_both(program, truth, results, params)

    assert_same_results(ours, theirs)
    assert printed(ours.summarize) == printed(theirs.summarize)
    assert_same_overlaps(ours.ious, theirs.ious)
    assert_same_records(ours.evalImgs, theirs.evalImgs)
    ours.accumulate()  # this time from `evalImgs`, which have been handed out
    ours.summarize()
    assert_same_results(ours, theirs)


@pytest.mark.parametrize("iou_type", IOU_TYPES)
def test_the_plain_program_prints_the_same_lines(iou_type, tmp_path):
    def program(api, truth, results):
        return printed(lambda: finish(api.COCOeval(*load(api, truth, results, "files", tmp_path), iou_type)))

    ours, theirs = on_both(program, *scene(1, iou_type))

    assert ours == theirs


def evaluation(api, truth, results, iou_type="bbox"):
    return api.COCOeval(*load(api, truth, results, "dicts", None), iou_type)


def mean_precision(run, cap):
    precision = run.eval["precision"][..., 0, cap]
    return precision[precision > -1].mean()


def test_caps_without_100_give_the_real_ap():
    ours, theirs = on_both(lambda *inputs: finish(evaluation(*inputs), maxDets=[300, 1, 10]), *scene(2))

    assert theirs.stats[0] == -1
    assert ours.stats[0] == mean_precision(theirs, -1) > 0
    assert ours.stats[1:].tolist() == theirs.stats[1:].tolist()
    assert "maxDets=300" in printed(ours.summarize)[0]


@pytest.mark.parametrize(("iou_type", "caps"), [("bbox", [5]), ("bbox", [1, 5]), ("keypoints", [5])])
def test_caps_that_pycocotools_cannot_summarize(iou_type, caps):
    truth, results = scene(3, iou_type)
    theirs = evaluation(REFERENCE, *copy.deepcopy((truth, results)), iou_type)
    theirs.params.maxDets = caps
    theirs.evaluate()
    theirs.accumulate()

    ours = finish(evaluation(detmap.coco, truth, results, iou_type), maxDets=caps)

    assert_same_arrays(ours, theirs)
    assert ours.stats[0] == mean_precision(theirs, -1) > 0


@pytest.mark.parametrize(
    "params",
    [
        {"imgIds": []},
        {"catIds": []},
        {"catIds": [], "useCats": 0},
        {"catIds": 2},
        {"catIds": np.array([3, 1])},
        {"useSegm": 0},
        {"areaRng": [[0, 1e10]], "areaRngLbl": ["all"]},
        {"iouThrs": np.linspace(0.5, 0.95, 10, dtype=np.float32)},
        {"maxDets": (1, 100, 10**12)},
    ],
    ids=str,
)
def test_edges_of_params(params):
    assert_same_results(*on_both(lambda *inputs: finish(evaluation(*inputs), **params), *scene(4)))


def test_thresholds_may_be_a_list():
    truth, results = scene(5)
    theirs = finish(evaluation(REFERENCE, *copy.deepcopy((truth, results))), iouThrs=np.array([0.5, 0.75]))

    assert_same_results(finish(evaluation(detmap.coco, truth, results), iouThrs=[0.5, 0.75]), theirs)


def test_accumulating_a_part_equals_evaluating_that_part():
    truth, results = scene(6)
    part = {"catIds": [2, 3], "imgIds": sorted(image["id"] for image in truth["images"])[2:], "recThrs": [0.2, 0.4]}
    theirs = finish(evaluation(REFERENCE, *copy.deepcopy((truth, results))), **part)
    ours = evaluation(detmap.coco, truth, results)
    ours.evaluate()

    vars(ours.params).update(part)
    ours.accumulate()
    ours.summarize()

    assert_same_results(ours, theirs)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"maxDets": [1, 10, -1]}, "params.maxDets is .* whole numbers"),
        ({"iouThrs": []}, r"params.iouThrs is \[\], but must be a list"),
        ({"recThrs": [np.nan]}, r"params.recThrs is \[nan\], but must be a list"),
        ({"areaRng": [[0, 1, 2]]}, "params.areaRng is"),
        ({"maxDets": 100}, "params.maxDets is 100, but must be a list"),
        ({"areaRng": [0, 1e10]}, r"params.areaRng is \[0, 10000000000.0\]"),
        ({"areaRng": None}, "params.areaRng is None"),
        ({"iouThrs": np.linspace(0, 1, 1002)}, "(?s)^params.iouThrs is array.* at most 1,001 numbers"),
        ({"iouType": "keypoints", "kpt_oks_sigmas": [1, 0]}, r"^params.kpt_oks_sigmas is \[1, 0\]"),
        ({"iouType": "boundary"}, "must be bbox, segm or keypoints"),
    ],
)
def test_impossible_params_are_named(params, message):
    with pytest.raises(InputError, match=message):
        finish(evaluation(detmap.coco, *scene(7)), **params)


def test_steps_out_of_order_are_refused():
    run = evaluation(detmap.coco, *scene(8))
    with pytest.raises(InputError, match=r"run evaluate\(\) first"):
        run.accumulate()
    run.evaluate()
    with pytest.raises(InputError, match=r"run accumulate\(\) first"):
        run.summarize()
    run.params.iouThrs = np.array([0.33])
    with pytest.raises(InputError, match="iouThrs has changed"):
        run.accumulate()


def dense_scene(objects, detections, sparse_images=0):
    """One image with a row of boxes, of which the first are detected, and other images with 100 objects each."""
    images = [{"id": image} for image in range(1 + sparse_images)]
    counts = [objects, *[100] * sparse_images]
    boxes = [
        {"image_id": image, "category_id": 1, "bbox": [20 * index, 0, 10, 10], "area": 100, "iscrowd": 0}
        for image, count in enumerate(counts)
        for index in range(count)
    ]
    annotations = [{**each, "id": number} for number, each in enumerate(boxes, 1)]
    results = [{**each, "score": 1 - index / 1000} for index, each in enumerate(boxes[:detections])]
    return {"info": {}, "images": images, "categories": [{"id": 1}], "annotations": annotations}, results


def test_objects_beyond_the_default_max_dets_are_scored_as_in_pycocotools_with_a_note(capsys):
    assert_same_results(*on_both(lambda *inputs: finish(evaluation(*inputs)), *dense_scene(150, 140)))

    (note,) = [line for line in capsys.readouterr().out.splitlines() if line.startswith("note: ")]
    assert "50 of the 150 objects" in note
    assert note.endswith("Set params.maxDets[-1]=140 to keep every detection.")


@pytest.mark.parametrize(
    ("inputs", "params"),
    [
        (dense_scene(150, 140), {"maxDets": [1, 10, 120]}),
        (dense_scene(150, 100), {}),
        (dense_scene(101, 101, sparse_images=1), {}),
    ],
    ids=["the caller chose the limit", "no detection is dropped", "under 1% of the objects"],
)
def test_other_uses_of_max_dets_get_no_note(inputs, params, capsys):
    finish(evaluation(detmap.coco, *inputs), **params)

    assert "note: " not in capsys.readouterr().out


def test_remedies_that_name_options_without_a_counterpart_are_left_out():
    remedies = [Phrase("Pass ", option, ".") for option in (Option("image_sizes"), Option(iou_type="obb"))]

    with addressing(CocoAudience()):
        error = InputError("too many.", *remedies, Phrase("Lower ", Option("max_dets"), "."))

    assert str(error) == "too many.\nLower params.maxDets."


@pytest.mark.parametrize("iou_type", IOU_TYPES)
def test_default_params_stand_for_the_coco_preset(iou_type):
    ours = CheckedParams.of(detmap.coco.Params(iou_type), Catalog([])).protocol
    preset = detmap.load_protocol("coco", iou_type=iou_type)
    assert list(ours.areas.values()) == list(preset.areas.values())
    assert replace(ours, areas=preset.areas, summary=preset.summary) == preset
