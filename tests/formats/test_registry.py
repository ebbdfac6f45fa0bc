import json
import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import yaml

import detmap
from detmap.formats.read import load_detections
from detmap.formats.registry import DETECTION_FORMATS, GROUND_TRUTH_FORMATS, Reader
from tests.scenes import A, box, ground_truth, write

GROUND_TRUTH, RESULTS = ground_truth(box(*A), names=["cat"]), [box(*A, score=0.9)]
SQUARE = "0 0 10 0 10 10 0 10"
FILES = {
    "gt.json": GROUND_TRUTH,
    "dt.json": RESULTS,
    "dt.csv": "image,class,score,x1,y1,x2,y2\npicture1,cat,0.9,1,1,101,101",
    "text/picture1.txt": "cat 0.9 1 1 101 101",
    "yolo/picture1.txt": "0 0.5 0.5 0.1 0.1 0.9",
    "labelme/picture1.json": {"shapes": [{"label": "cat", "points": [[1, 1], [101, 101]]}]},
    "labelTxt/a.txt": f"{SQUARE} ship 0",
    "dota/Task1_ship.txt": f"a 0.9 {SQUARE}",
}


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, FILES))


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    ("objects", "detections", "options", "message"),
    [
        ("gt.json", "dt.json", {"score_column": "last"}, 'score_column="last" does not apply to the format coco'),
        ("gt.json", "dt.csv", {"score_column": "first"}, "score_column.* the format table"),
        ("labelme", "text", {"gt_box_format": "xywh"}, "gt_box_format.* the format labelme"),
        ("labelTxt", "dota", {"gt_box_format": "xywh"}, "gt_box_format.* the format dota"),
        ("labelTxt", "dota", {"box_format": "xywh"}, "box_format.* the format dota"),
        ("labelTxt", "dota", {"score_column": "last"}, "score_column.* the format dota"),
        (GROUND_TRUTH, RESULTS, {"gt_format": "voc"}, 'gt_format="voc" does not apply to dicts'),
        (GROUND_TRUTH, RESULTS, {"dt_format": "yolo"}, 'dt_format="yolo" does not apply to dicts'),
        (GROUND_TRUTH, np.empty((0, 7)), {"dt_format": "table"}, "does not apply to an array"),
        (GROUND_TRUTH, RESULTS, {"dt_format": "json"}, "must be one of coco"),
        ("gt.json", "text", {"names": ["lion"]}, "`names` would have no effect"),
    ],
)
def test_an_option_that_would_be_dropped_is_refused(objects, detections, options, message):
    with pytest.raises(detmap.InputError, match=message):
        detmap.evaluate(objects, detections, **options)


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    ("objects", "detections", "options"),
    [
        ("labelme", "text", {"gt_box_format": "xyxy", "score_column": "first", "names": ["cat", "dog"]}),
        ("labelTxt", "dota", {"score_column": "first"}),
        (GROUND_TRUTH, RESULTS, {"gt_format": "coco", "dt_format": "coco"}),
    ],
)
def test_an_option_that_agrees_with_the_format_changes_nothing(objects, detections, options):
    assert detmap.evaluate(objects, detections, **options).metrics == detmap.evaluate(objects, detections).metrics


@pytest.mark.usefixtures("files")
def test_a_competitions_settings_need_not_apply_to_every_format():
    assert len(load_detections("dt.json", {"score_column": "last"})) == 1
    assert len(load_detections(RESULTS, {"dt_format": "yolo"})) == 1


@pytest.mark.usefixtures("files")
def test_reading_ahead_refuses_what_it_cannot_apply():
    with pytest.raises(detmap.InputError, match="no such image set"):
        detmap.read_ground_truth("gt.json", split="val")
    with pytest.raises(detmap.InputError, match="call that scores them"):
        detmap.read_detections("yolo", names=["cat"])


@pytest.mark.parametrize(
    "options",
    [
        {"score_column": "last"},
        {"dt_format": "coco"},
        {"class_offset": 1},
        {"class_map": {1: 2}},
        {"box_format": "xyxy", "gt_box_format": "xywh"},
        {"split": "val"},
        {"names": ["lion"]},
    ],
)
def test_converting_a_ground_truth_refuses_options_without_effect(tmp_path, options):
    with pytest.raises(detmap.InputError, match=f"`{next(iter(options))}`"):
        detmap.convert(GROUND_TRUTH, tmp_path / "out", "voc", **options)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("tasks.json", '[{"id": 1, "data": {"image": "a.jpg"}}]'),
        ("notes.json", '{"version": 2}'),
        ("page.xml", "<html/>"),
        ("notes.md", "Some words"),
        ("labels.mat", b"MATLAB\0\0\1\xff"),
        ("labels.docx", b"PK\3\4abc"),
        ("labels.jsonl", "{}\n{}"),
    ],
)
def test_a_file_in_no_known_format_is_refused_with_the_list(tmp_path, name, content):
    with pytest.raises(detmap.InputError, match=f"{name} is in no format") as refusal:
        detmap.read_ground_truth(write(tmp_path, {name: content}) / name)
    assert ", ".join(GROUND_TRUTH_FORMATS) in str(refusal.value)


def test_coco_files_import_no_other_format():
    program = (
        "import sys, detmap; detmap.evaluate('examples/coco/truth.json', 'examples/coco/detections.json');"
        "print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    others = {f"detmap.formats.{name}" for name in [*DETECTION_FORMATS, "cvat", "box_table"]} - {"detmap.formats.coco"}
    assert "detmap.formats.coco.reader" in modules
    assert {*others, "lxml", "yaml"}.isdisjoint(modules)


def test_a_huge_number_in_a_yolo_row_gives_no_warning(tmp_path):
    write(tmp_path, {"a.txt": "0 0.5 0.5 0.1 0.1 0.9 1e999"})
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        assert detmap.read_detections(tmp_path).score.tolist() == [0.9]


def test_other_yaml_readers_get_the_class_names_as_text(tmp_path):
    names = ["no", "1.5", "a: b", "行人", "#x", "null"]
    detmap.convert(ground_truth(box(*A), names=names), tmp_path, "yolo")
    assert yaml.safe_load((tmp_path / "data.yaml").read_bytes())["names"] == dict(enumerate(names))


def test_converting_names_what_any_annotation_loses(tmp_path):
    objects = ground_truth(box(*A), box(*A, keypoints=[1, 1, 2], score=0.5))
    lost = " ".join(detmap.convert(objects, tmp_path / "gt.json", "coco").notices)
    assert ("keypoints" in lost, "scores" in lost, "masks" in lost) == (True, True, False)
    results = [box(*A, score=1, segmentation=[[1, 1, 5, 5, 1, 5]])]
    assert "masks" in detmap.convert(results, tmp_path / "dt.json", "coco", ground_truth=objects).notices[0]


@pytest.mark.parametrize(
    ("record", "name"),
    [
        ({"id": 1, "data": {"image": "a.jpg"}, "annotations": [{"result": []}]}, "Label Studio's tasks"),
        ({"frame_id": 1, "filename": "a.jpg", "objects": []}, "Darknet's frames"),
        ({"image_id": 1, "objects": {"bbox": [[0, 0, 5, 5]], "category": [0]}}, "Hugging Face"),
    ],
)
@pytest.mark.parametrize("read", [detmap.read_ground_truth, detmap.read_detections])
def test_a_list_of_records_in_another_format_is_named_and_not_corrected_as_coco(read, record, name):
    with pytest.raises(detmap.InputError, match=f"seems to hold .*{name}"):
        read([record])


@pytest.mark.parametrize("long", ["data", "completed_by"])
def test_label_studio_is_recognized_however_long_its_first_task(tmp_path, long):
    value = {"x": 10, "y": 10, "width": 20, "height": 20, "rectanglelabels": ["cat"]}
    annotation = {"completed_by": {}, "result": [{"value": value, "original_width": 50, "original_height": 50}]}
    data = {"image": "a.jpg"}
    (data if long == "data" else annotation["completed_by"])["note"] = "word " * 2_000
    parts = [("data", data), ("annotations", [annotation])]
    (tmp_path / "export.json").write_text(json.dumps([dict(parts if long == "data" else parts[::-1])]))
    assert detmap.read_ground_truth(tmp_path / "export.json").classes.names == ["cat"]


def test_the_reader_on_the_architecture_page_scores_and_names_a_faulty_line(tmp_path, monkeypatch):
    page, module = (Path(__file__).parents[2] / "docs/architecture.md").read_text(encoding="utf-8"), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], module)
    monkeypatch.setitem(GROUND_TRUTH_FORMATS, "toy", Reader(module["read_ground_truth"], (".toy",)))
    (folder := tmp_path / "labels").mkdir()
    labels, detections = folder / "a.toy", tmp_path / "detections.csv"
    detections.write_text("image,class,score,x1,y1,x2,y2\na,cat,0.9,10,10,50,50")

    labels.write_text("cat 10 10 50 50\n\ndog 60 60 90 90")
    assert detmap.evaluate(folder, detections).metrics["AP50"] == pytest.approx(0.5)
    for faulty in ("dog 60 60 20 90", "dog 60 60 90"):
        labels.write_text(f"cat 10 10 50 50\n\n{faulty}")
        with pytest.raises(detmap.InputError, match=r"a\.toy, line 3"):
            detmap.evaluate(folder, detections)
