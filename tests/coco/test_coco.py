"""`COCO` and `loadRes`: what they hold, when they build it, and what they refuse."""

import copy
import json
import sys
from concurrent.futures import ThreadPoolExecutor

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


def as_json(value):
    return json.loads(json.dumps(value, default=lambda array: array.tolist()))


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
            assert list(getattr(our, table)) == list(getattr(their, table))
            assert as_json(getattr(our, table)) == as_json(getattr(their, table))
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
    monkeypatch.setattr("detmap.coco.stored.MOST_HELD_BYTES", 0)
    truth, results = scene(7)
    expected = from_files(REFERENCE, truth, results)[1].anns
    results[0]["note"] = "kept"

    assert from_files(detmap.coco, truth, results)[1].anns[1]["note"] == "kept"
    _, found = from_files(detmap.coco, truth, results)
    (tmp_path / "results.json").write_text("[]")
    with pytest.warns(UserWarning, match="has changed since loadRes"):
        assert found.anns == expected


@pytest.mark.parametrize(("given", "scored"), [("segm", "segm"), ("segm", "bbox"), ("keypoints", "keypoints")])
@pytest.mark.parametrize("with_boxes", [True, False])
def test_a_large_file_of_shapes_may_vanish(given, scored, with_boxes, from_files, tmp_path, monkeypatch):
    monkeypatch.setattr("detmap.coco.stored.MOST_HELD_BYTES", 0)
    truth, results = scene(7, given, with_boxes)
    expected = finish(REFERENCE.COCOeval(*from_files(REFERENCE, truth, results), scored))
    run = COCOeval(*from_files(detmap.coco, truth, results), scored)
    _, noted = from_files(detmap.coco, truth, [{**each, "note": "kept"} for each in results])
    (tmp_path / "results.json").unlink()

    assert noted.anns[1]["note"] == "kept"
    assert_same_results(finish(run), expected)
    with pytest.warns(UserWarning, match="has changed since loadRes"):
        rebuilt = run.cocoDt.anns
    assert_same_results(finish(run), expected)
    original = from_files(REFERENCE, truth, results)[1].anns
    assert [each.keys() for each in rebuilt.values()] == [each.keys() for each in original.values()]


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


def test_poses_are_read_later_if_the_end_of_the_file_does_not_show_them(from_files):
    truth, results = scene(26, "keypoints")
    truth["licenses"] = ["none"] * 2000

    ours, theirs = on_both(lambda api: finish(api.COCOeval(*from_files(api, truth, results), "keypoints")))

    assert_same_results(ours, theirs)
    assert stored_in(ours.cocoGt)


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
def test_results_on_unknown_images_are_refused_at_once(caught, from_files):
    truth, results = scene(14)
    stored, _ = from_files(detmap.coco, truth, results)
    results[3]["image_id"] = 4242

    for coco, given in [(COCO(truth), results), (stored, results), (stored, as_array(results))]:
        with pytest.raises(caught, match=r"Results do not correspond to current coco set.*4242"):
            coco.loadRes(given)


def test_faults_are_placed(from_files, tmp_path):
    truth, results = scene(15)
    with pytest.raises(FileNotFoundError):
        COCO(tmp_path / "absent.json")
    with pytest.raises(InputError, match=r"truth\.json is not valid JSON"):
        from_files(detmap.coco, json.dumps(truth)[:-9], results)
    with pytest.raises(InputError, match=r"truth\.json is not a COCO ground truth"):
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


@pytest.mark.parametrize("iou_type", IOU_TYPES)
@pytest.mark.parametrize("with_boxes", [True, False])
@pytest.mark.parametrize("is_browsed", [True, False])
@pytest.mark.parametrize("stated_before", [slice(0), slice(None), slice(5, 50)])
def test_an_area_counts_only_if_set_after_load_res(iou_type, with_boxes, is_browsed, stated_before):
    def program(api, truth, results):
        truth = filled(api, truth)
        for each in results[stated_before]:
            each["area"] = 2000
        found = truth.loadRes(results)
        for each in results[1::3]:
            each["area"] = 2000
        assert not is_browsed or found.anns
        return finish(api.COCOeval(truth, found, iou_type))

    assert_same_results(*on_both(program, *scene(18, iou_type, with_boxes)))


@pytest.mark.parametrize("area", [2000, None])
def test_an_area_in_only_a_later_result_is_overwritten_too(area):
    def program(api, truth, results):
        for each in results:
            each["note"] = ""
        for each in results[1::2]:
            each["area"] = area
            del each["note"]
        truth = filled(api, truth)
        return finish(api.COCOeval(truth, truth.loadRes(results), "bbox"))

    ours, theirs = on_both(program, *scene(18))

    assert_same_results(ours, theirs)
    assert ours.cocoDt.anns == theirs.cocoDt.anns


def test_a_box_beside_a_mask_keeps_its_area_when_it_is_edited_after_load_res():
    def program(api, truth, results):
        truth = filled(api, truth)
        found = truth.loadRes(results)
        for each in results:
            each["bbox"][2] *= 50
        return finish(api.COCOeval(truth, found, "segm"))

    assert_same_results(*on_both(program, *scene(19, "segm")))


def test_a_box_dropped_after_load_res_has_left_its_area():
    def program(api, truth, results):
        truth = filled(api, truth)
        found = truth.loadRes(results)
        for each in results:
            del each["bbox"]
        return finish(api.COCOeval(truth, found, "segm"))

    assert_same_results(*on_both(program, *scene(19, "segm")))


@pytest.mark.parametrize("is_array", [True, False])
def test_float32_sides_have_a_float32_area(is_array):
    def program(api, truth, results):
        rows = as_array(results).astype(np.float32)
        rows[::2, 3:5] = 30.3, 1024 / 30.3  # 1024 in float32, and less in float64
        listed = [{**each, "bbox": list(row[1:5])} for each, row in zip(results, rows, strict=True)]
        truth = filled(api, truth)
        return finish(api.COCOeval(truth, truth.loadRes(rows if is_array else listed), "bbox"))

    assert_same_results(*on_both(program, *scene(20)))


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
@pytest.mark.parametrize("is_browsed", [True, False])
def test_an_image_id_in_quotes_is_that_image_however_it_is_read(iou_type, is_browsed, from_files):
    truth, results = scene(21, iou_type)
    clean = finish(REFERENCE.COCOeval(*from_files(REFERENCE, truth, results), iou_type))
    for each in truth["annotations"]:
        each["image_id"] = str(each["image_id"]) if each["image_id"] % 2 else each["image_id"]
    truth, found = from_files(detmap.coco, truth, results)
    assert not is_browsed or found.anns

    assert_same_results(finish(COCOeval(truth, found, iou_type)), clean)


def test_threads_browse_the_same_tables_and_keep_their_output(from_files):
    _, found = from_files(detmap.coco, *scene(22))
    output, interval = sys.stdout, sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            tables = list(pool.map(lambda _: found.anns, range(8)))
    finally:
        sys.setswitchinterval(interval)

    assert all(table is found.anns for table in tables)
    assert sys.stdout is output


def test_a_shallow_copy_shares_the_tables_and_one_may_be_deleted(from_files):
    truth, found = from_files(detmap.coco, *scene(23))

    assert copy.copy(truth).anns is truth.anns
    del found.dataset
    assert not hasattr(found, "dataset")
    assert finish(COCOeval(truth, found, "bbox")).stats[0] > 0


@pytest.mark.parametrize(
    ("scored", "params", "message"),
    [
        ("keypoints", {"kpt_oks_sigmas": [1, 1]}, "Pass params.kpt_oks_sigmas with one number"),
        ("keypoints", {"areaRng": [[0, 1]] * 65}, "^params.areaRng is"),
        ("keypoints", {"recThrs": np.linspace(0, 1, 20_000)}, "^params.recThrs is"),
        ("segm", {}, 'To score boxes, pass iouType="bbox"'),
    ],
)
def test_refusals_name_params_not_flags(scored, params, message, from_files):
    with pytest.raises(InputError, match=message):
        finish(COCOeval(*from_files(detmap.coco, *scene(24, "keypoints")), scored), **params)


def test_image_ids_of_another_type_are_named_as_the_cause(from_files):
    truth, results = scene(25)
    truth, _ = from_files(detmap.coco, truth, results)

    with pytest.raises(InputError, match="of type str and the ground truth's are int"):
        truth.loadRes([{**each, "image_id": str(each["image_id"])} for each in results])
