"""`COCO` and `loadRes`: what they hold, when they build it, and what they refuse."""

import json

import numpy as np
import pytest

import detmap.coco
from detmap import InputError
from detmap.coco import COCO, COCOeval
from detmap.coco.coco import stored_in
from tests.coco.both import (
    IOU_TYPES,
    REFERENCE,
    assert_same_records,
    assert_same_results,
    filled,
    finish,
    on_both,
    scene,
)
from tests.scenes import write


@pytest.fixture
def from_files(tmp_path):
    def load(api, truth, results):
        write(tmp_path, {"truth.json": truth, "results.json": results})
        truth = api.COCO(str(tmp_path / "truth.json"))
        return truth, truth.loadRes(str(tmp_path / "results.json"))

    return load


def as_array(results):
    return np.array([[each["image_id"], *each["bbox"], each["score"], each["category_id"]] for each in results])


@pytest.mark.parametrize("iou_type", IOU_TYPES)
def test_no_dicts_are_built_unless_asked_for(iou_type, from_files):
    truth, found = from_files(detmap.coco, *scene(1, iou_type))

    run = finish(COCOeval(truth, found, iou_type))
    assert vars(run).keys().isdisjoint(["evalImgs", "ious", "eval", "_gts", "_dts"])
    assert any(run.evalImgs)

    assert stored_in(truth)
    assert stored_in(found)


@pytest.mark.parametrize("iou_type", IOU_TYPES)
@pytest.mark.parametrize("with_boxes", [True, False])
def test_tables_equal_pycocotools(iou_type, with_boxes, from_files):
    ours, theirs = on_both(from_files, *scene(2, iou_type, with_boxes))

    for our, their in zip(ours, theirs, strict=True):
        assert (our.getImgIds(), our.getCatIds()) == (their.getImgIds(), their.getCatIds())
        for table in ("anns", "dataset", "cats", "imgs", "imgToAnns", "catToImgs"):
            np.testing.assert_equal(getattr(our, table), getattr(their, table))
        assert our.anns[1] is our.dataset["annotations"][0]
        assert np.array_equal(our.getAnnIds(catIds=2, iscrowd=None), their.getAnnIds(catIds=2, iscrowd=None))


def test_an_array_scores_and_browses_as_its_dicts():
    def program(api, truth, results):
        truth, rows = filled(api, truth), as_array(results)
        found = truth.loadRes(rows)
        rows[:] = 0
        return finish(api.COCOeval(truth, found, "bbox"))

    ours, theirs = on_both(program, *scene(3))

    assert_same_results(ours, theirs)
    assert ours.cocoDt.anns == theirs.cocoDt.anns


def edit_annotations(truth, found, results):
    for each in truth.loadAnns(truth.getAnnIds(catIds=1)):
        each["bbox"][2] += 9
        each["category_id"] = 2
    for each in found.anns.values():
        each["score"], each["area"] = 1 - each["score"], 2000


def edit_own_list(truth, found, results):
    for each in results[::2]:
        each["score"], each["category_id"] = each["score"] / 2, 1
    results.clear()


def replace_dataset(truth, found, results):
    truth.dataset = {**truth.dataset, "annotations": truth.dataset["annotations"][::2]}
    truth.createIndex()


def filter_without_indexing(truth, found, results):
    del truth.dataset["annotations"][::2]


def replace_entries(truth, found, results):
    truth.anns = {number: {**each, "iscrowd": 0} for number, each in truth.anns.items()}
    found.imgToAnns.popitem()


@pytest.mark.parametrize(
    "edit", [edit_annotations, edit_own_list, replace_dataset, filter_without_indexing, replace_entries]
)
def test_numbers_follow_edits(edit, from_files):
    def program(api, truth, results):
        truth, _ = from_files(api, truth, results)
        run = finish(api.COCOeval(truth, truth.loadRes(results), "bbox"))
        edit(run.cocoGt, run.cocoDt, results)
        return finish(run)

    assert_same_results(*on_both(program, *scene(4)))


@pytest.mark.parametrize(
    ("given", "scored"), [("bbox", "segm"), ("segm", "bbox"), ("keypoints", "bbox"), ("mixed", "segm")]
)
def test_a_missing_shape_is_derived_as_in_pycocotools(given, scored, from_files):
    truth, _ = scene(5, "segm")
    _, results = scene(5, given.replace("mixed", "segm"), with_boxes=False)
    for each in results:
        each["image_id"] = truth["images"][each["image_id"] % 6]["id"]
    if given == "mixed":  # the first result decides that all take their area from the mask
        for each in results[1:]:
            each["bbox"] = [0, 0, 5, 5]

    assert_same_results(
        *on_both(lambda api, *both: finish(api.COCOeval(*from_files(api, *both), scored)), truth, results)
    )


@pytest.mark.parametrize("iou_type", IOU_TYPES)
def test_files_may_change_or_vanish_once_loaded(iou_type, from_files, tmp_path):
    def program(api, *both):
        truth, found = from_files(api, *both)
        (tmp_path / "truth.json").unlink()
        (tmp_path / "results.json").write_text("[]")
        return finish(api.COCOeval(truth, found, iou_type))

    ours, theirs = on_both(program, *scene(6, iou_type))

    assert_same_results(ours, theirs)
    assert_same_records(ours.evalImgs, theirs.evalImgs)
    assert ours.cocoDt.getAnnIds() == theirs.cocoDt.getAnnIds()


def test_a_large_file_of_boxes_is_read_again_or_else_rebuilt(from_files, tmp_path, monkeypatch):
    monkeypatch.setattr("detmap.coco.stored.MOST_HELD_BOX_BYTES", 0)
    truth, results = scene(7)
    expected = from_files(REFERENCE, truth, results)[1].anns
    results[0]["note"] = "kept"

    assert from_files(detmap.coco, truth, results)[1].anns[1]["note"] == "kept"
    _, found = from_files(detmap.coco, truth, results)
    (tmp_path / "results.json").write_text("[]")
    with pytest.warns(UserWarning, match="has changed since loadRes"):
        assert found.anns == expected


@pytest.mark.parametrize("params", [{}, {"catIds": [1, 50], "imgIds": [4242]}])
def test_unlisted_images_and_classes_count_only_when_asked_for(params, from_files):
    truth, results = scene(8)
    truth["annotations"][0]["image_id"] = 4242
    for each in truth["annotations"][:3] + results[:20]:
        each["category_id"] = 50

    ours, theirs = on_both(
        lambda api, *both: finish(api.COCOeval(*from_files(api, *both), "bbox"), **params), truth, results
    )

    assert_same_results(ours, theirs)


@pytest.mark.parametrize("rename", ["shot{}".format, lambda number: number + 2**40])
def test_ids_may_be_text_or_huge(rename, from_files):
    truth, results = scene(9)
    for each in truth["annotations"] + results:
        each["image_id"] = rename(each["image_id"])
    for each in truth["images"]:
        each["id"] = rename(each["id"])

    assert_same_results(
        *on_both(lambda api, *both: finish(api.COCOeval(*from_files(api, *both), "bbox")), truth, results)
    )


def test_a_negative_size_is_scored_as_in_pycocotools_with_a_note(from_files, capsys):
    truth, results = scene(10)
    results[0]["bbox"][2:], results[1]["bbox"][2:] = [-30, 40], [-50, -50]

    assert_same_results(
        *on_both(lambda api, *both: finish(api.COCOeval(*from_files(api, *both), "bbox")), truth, results)
    )
    assert "note: 2 detections with a negative size" in capsys.readouterr().out


@pytest.mark.parametrize("iou_type", IOU_TYPES)
def test_no_results_score_zero(iou_type, from_files):
    truth, found = from_files(detmap.coco, scene(11, iou_type)[0], [])

    for nothing in (found, truth.loadRes([]), truth.loadRes(np.empty((0, 7))), COCO()):
        assert finish(COCOeval(truth, nothing, iou_type)).stats[0] == 0
        assert nothing.anns == {}


def test_a_file_without_the_optional_fields_scores_as_the_clean_one(from_files):
    truth, results = scene(12)
    for each in truth["annotations"]:
        each.update(iscrowd=0, area=each["bbox"][2] * each["bbox"][3])
    clean = finish(REFERENCE.COCOeval(*from_files(REFERENCE, truth, results), "bbox"))
    del truth["info"]
    for each in truth["annotations"]:
        del each["iscrowd"], each["area"]

    run = COCOeval(*from_files(detmap.coco, b"\xef\xbb\xbf" + json.dumps(truth).encode(), results), "bbox")

    assert_same_results(finish(run), clean)
    run._prepare = lambda: (COCOeval._prepare(run), run._gts)  # now cell by cell
    assert_same_results(finish(run), clean)


def test_captions_can_be_browsed(from_files):
    captions = [{"id": 7, "image_id": 1, "caption": "a cat"}]
    truth = {"info": {}, "images": [{"id": 1}, {"id": 2}], "annotations": captions}

    ours, theirs = on_both(from_files, truth, captions)

    assert [each.dataset for each in ours] == [each.dataset for each in theirs]


def test_either_side_may_be_pycocotools_own(from_files):
    both = scene(13)
    expected = finish(REFERENCE.COCOeval(*from_files(REFERENCE, *both), "bbox"))

    assert_same_results(finish(COCOeval(*from_files(REFERENCE, *both), "bbox")), expected)
    assert_same_results(finish(REFERENCE.COCOeval(*from_files(detmap.coco, *both), "bbox")), expected)
    assert_same_results(finish(COCOeval(expected.cocoGt, COCO.loadRes(expected.cocoGt, both[1]), "bbox")), expected)


@pytest.mark.parametrize("caught", [AssertionError, InputError])
def test_results_on_unknown_images_are_refused_at_once(caught):
    truth, results = scene(14)
    results[3]["image_id"] = 4242

    for given in (results, as_array(results)):
        with pytest.raises(caught, match=r"Results do not correspond to current coco set.*4242"):
            COCO(truth).loadRes(given)


def test_faults_are_placed(from_files, tmp_path):
    truth, results = scene(15)
    with pytest.raises(FileNotFoundError):
        COCO(tmp_path / "absent.json")
    with pytest.raises(InputError, match=r"truth\.json is not valid JSON"):
        from_files(detmap.coco, json.dumps(truth)[:-9], results)
    with pytest.raises(InputError, match=r"truth\.json is no COCO ground truth"):
        from_files(detmap.coco, results, results)
    with pytest.raises(InputError, match=r"results\.json, record 2: score is missing"):
        finish(COCOeval(*from_files(detmap.coco, truth, [results[0], {**results[1], "score": None}]), "bbox"))
    with pytest.raises(InputError, match="record 2: image_id is missing"):
        COCO(truth).loadRes([results[0], {}])

    truth["annotations"][20]["bbox"][2] = -1
    for coco, name in [(from_files(detmap.coco, truth, results)[0], r"truth\.json"), (COCO(truth), "the ground truth")]:
        with pytest.raises(InputError, match=f"{name}, annotation 21: bbox is"):
            finish(COCOeval(coco, coco.loadRes(results), "bbox"))


@pytest.mark.parametrize("is_file", [True, False])
def test_a_malformed_mask_is_refused(is_file, from_files):
    truth, results = scene(16, "segm", with_boxes=False)
    results[4]["segmentation"]["counts"] += "o"

    def program():
        pair = from_files(detmap.coco, truth, results) if is_file else (COCO(truth), COCO(truth).loadRes(results))
        finish(COCOeval(*pair, "segm"))

    with pytest.raises(InputError, match="record 5: "):
        program()


def test_boxes_are_scored_whatever_the_masks_beside_them(from_files):
    truth, results = scene(17, "segm")
    results[4]["segmentation"] = "none"

    assert_same_results(*on_both(lambda api: finish(api.COCOeval(*from_files(api, truth, results), "bbox"))))


@pytest.mark.parametrize(
    "case", ["coco-val2014-100/core-boxes", "coco-val2014-100/shapes-masks", "coco-keypoints/shapes-keypoints"]
)
def test_real_data(case, shared):
    path = shared / "data" / f"{case}.case.json"
    _, truth_name, results_name, *flags = json.loads(path.read_text())["args"]

    def program(api):
        truth = api.COCO(str(path.parent / truth_name))
        results = truth.loadRes(str(path.parent / results_name))
        return finish(api.COCOeval(truth, results, flags[-1] if flags else "bbox"))

    assert_same_results(*on_both(program))
