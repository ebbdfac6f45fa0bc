"""Each container of one scene must give pycocotools' metrics for the plain COCO files."""

import contextlib
import copy
import gzip
import io
import json
import sys
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import detmap
from detmap.classification import evaluate_table
from detmap.formats.class_names import read_class_map
from detmap.io import zipped
from tests.scenes import A, B, box, corners, ground_truth, random_scene, voc_xml, write

TRUTH, RESULTS = random_scene(3)
RESULTS.sort(key=lambda each: each["image_id"])
IMAGES = sorted(TRUTH["images"], key=lambda image: image["id"])
NAMES = ["unused", *(each["name"] for each in TRUTH["categories"])]


def reference(truth, results):
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = {"info": {}, **copy.deepcopy(truth)}
        coco.createIndex()
        evaluation = COCOeval(coco, coco.loadRes(copy.deepcopy(results)), "bbox")
        evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    return pytest.approx([None if value < 0 else value for value in evaluation.stats], abs=1e-12)


EXPECTED = reference(TRUTH, RESULTS)


def metrics(*inputs, **options):
    return list(detmap.evaluate(*inputs, **options).metrics.values())


def of_image(records, image):
    return [each for each in records if each["image_id"] == image["id"]]


def as_lines(records):
    return "".join(f"{json.dumps(each)}\n" for each in records)


def as_zip(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content if isinstance(content, str | bytes) else json.dumps(content))
    return data.getvalue()


def as_workbook(hidden=(), **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


def picture(size=(800, 600)):
    Image.new("L", size).save(data := io.BytesIO(), "PNG")
    return data.getvalue()


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda files: write(tmp_path, files)


@pytest.mark.parametrize("name", ["dt.jsonl", "dt.ndjson", "dt.json", "dt.jsonl.gz", "dt"])
def test_json_lines_of_results(here, name):
    text = as_lines(RESULTS).encode()
    here({name: gzip.compress(text) if name.endswith(".gz") else text})
    assert metrics(TRUTH, name) == EXPECTED


def hugging_face_rows(as_records=False):
    keys = {"bbox": "bbox", "category": "category_id", "area": "area", "iscrowd": "iscrowd"}
    for image in IMAGES:
        objects = [{key: each[own] for key, own in keys.items()} for each in of_image(TRUTH["annotations"], image)]
        lists = {key: [each[key] for each in objects] for key in keys}
        yield {"image_id": image["id"], "file_name": image["file_name"], "objects": objects if as_records else lists}


@pytest.mark.parametrize("as_records", [False, True])
def test_hugging_face_rows_in_each_container(here, as_records):
    rows = list(hugging_face_rows(as_records))
    table = pa.Table.from_pylist(rows)
    here({"set/metadata.jsonl": "\ufeff" + as_lines(rows).replace("\n", "\r\n\r\n"), "set/a.jpg": "", "data/x": ""})
    for name, part in {"test-00000": table[:5], "test-00001": table[5:], "train-00000": table[:1]}.items():
        pyarrow.parquet.write_table(part, f"data/{name}-of-00002.parquet")
    for source in ("set/metadata.jsonl", "set", table, pd.DataFrame(rows)):
        assert metrics(source, RESULTS) == EXPECTED
    assert metrics("data", RESULTS, split="test") == EXPECTED
    assert metrics(".", RESULTS, split="test") == EXPECTED
    with pytest.raises(detmap.InputError, match="splits 'test', 'train'"):
        detmap.read_ground_truth("data")


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ({"bbox": [[1, 2, 3]], "category": [0]}, r"row 2: bbox is \[1, 2, 3\]"),
        ({"bbox": [[1, 2, 3, 4]], "category": []}, "row 2: category and bbox differ in length"),
        ({"bbox": [[1, 2, 3, 4]], "category": [None]}, "row 2: category is missing"),
        ({"bbox": [[1, 2, 3, None]], "category": [0]}, "row 2"),
        ({"bbox": [[10, 10, 30, 30]], "category": [0], "area": [400]}, 'gt_box_format="xyxy"'),
        ("dog", "cannot be read as a data set"),
    ],
)
def test_a_faulty_hugging_face_row_is_refused(here, objects, message):
    empty = {"file_name": "a.jpg", "objects": {"bbox": [], "category": []}}
    here({"metadata.jsonl": as_lines([empty, {"file_name": "b.jpg", "objects": objects}])})
    with pytest.raises(detmap.InputError, match=message):
        detmap.read_ground_truth("metadata.jsonl")


@pytest.mark.optional
@pytest.mark.parametrize("as_records", [False, True])
def test_what_the_datasets_library_writes(as_records):
    datasets = pytest.importorskip("datasets")
    number = datasets.Value("float64")
    fields = {"bbox": datasets.Sequence(number, length=4), "category": datasets.ClassLabel(names=NAMES), "area": number}
    fields["iscrowd"] = datasets.Value("int8")
    objects = [fields] if as_records else datasets.Sequence(fields)
    features = datasets.Features(image=datasets.Image(), image_id=datasets.Value("int64"), objects=objects)
    rows = list(hugging_face_rows(as_records))
    for row in rows:
        row["image"] = {"path": row.pop("file_name"), "bytes": b"never decoded"}
    data = datasets.Dataset.from_list([*rows, rows[0]], features).select(range(len(rows))).shuffle(seed=1)
    data.to_parquet("test.parquet")
    data.remove_columns("image").to_json("test.json")
    for source in (data, "test.parquet", "test.json"):
        assert metrics(source, RESULTS) == EXPECTED
    with pytest.raises(detmap.InputError, match="the splits 'test'"):
        detmap.read_ground_truth(datasets.DatasetDict(test=data))
    for read in map(detmap.read_ground_truth, (data, "test.parquet")):
        assert (read.classes.names, read.images.names) == (NAMES, [image["file_name"] for image in IMAGES])


def test_darknet_results(here):
    truth = {**TRUTH, "images": [{**image, "width": 512, "height": 256} for image in IMAGES]}

    def detection(record):
        left, top, width, height = record["bbox"]
        numbers = (left + width / 2) / 512, (top + height / 2) / 256, width / 512, height / 256
        place = dict(zip(("center_x", "center_y", "width", "height"), numbers, strict=True))
        label = record["category_id"]
        return {
            "class_id": 9 - label,
            "name": NAMES[label],
            "relative_coordinates": place,
            "confidence": record["score"],
        }

    results = [{**each, "bbox": [round(value) for value in each["bbox"]]} for each in RESULTS]
    results = [each for each in results if each["image_id"] != IMAGES[0]["id"]]
    frames = [
        {
            "frame_id": at,
            "filename": f"data/{image['file_name']}",
            "objects": [*map(detection, of_image(results, image))],
        }
        for at, image in enumerate(IMAGES, 1)
    ]
    here({"result.json": json.dumps(frames, indent=1, sort_keys=True)})
    assert metrics(truth, "result.json") == reference(truth, results)
    del frames[2]["objects"][0]["relative_coordinates"]
    here({"result.json": frames})
    with pytest.raises(detmap.InputError, match="record 3: "):
        detmap.read_detections("result.json")


def prediction_strings(words):
    cells = (
        (image, " ".join(str(word) for each in of_image(RESULTS, image) for word in words(each))) for image in IMAGES
    )
    return "image_id,PredictionString\n" + "".join(f"{image['file_name'][:-4]},{cell}\n" for image, cell in cells)


def test_prediction_strings_with_classes(here):
    here({"dt.csv": prediction_strings(lambda each: [NAMES[each["category_id"]], each["score"], *each["bbox"]])})
    assert metrics(TRUTH, "dt.csv", box_format="xywh") == EXPECTED
    here({"gt.csv": "id,PredictionString\na,cat 1 1 50 50\nb,", "dt.csv": "id,PredictionString\na,cat .5 1 1 50 50"})
    assert detmap.evaluate("gt.csv", "dt.csv").metrics["AP"] == pytest.approx(1)


def test_inputs_without_classes_need_one_class(here):
    objects, results = ([{**each, "category_id": 2} for each in rows] for rows in (TRUTH["annotations"], RESULTS))
    one_class = {**TRUTH, "annotations": objects}
    here({"dt.csv": prediction_strings(lambda each: [each["score"], *each["bbox"]])})
    table = pd.DataFrame(RESULTS).drop(columns="category_id")
    for detections in ("dt.csv", table):
        assert metrics(one_class, detections) == reference(one_class, results)
        assert metrics(TRUTH, detections, class_agnostic=True)[0] > 0
        with pytest.raises(detmap.InputError, match="no column for the class"):
            detmap.evaluate(TRUTH, detections)
    objects_table = pd.DataFrame(objects).drop(columns=["category_id", "id"])
    known = [each for each in results if each["image_id"] in set(objects_table["image_id"])]
    assert metrics(objects_table, known) == reference(one_class, known)
    with pytest.raises(detmap.InputError, match="the column 'species' too"):
        detmap.evaluate(objects_table.assign(species="cat"), table.assign(species="dog"), ignore_unknown=True)


def test_a_workbook_with_a_title_and_other_sheets(here):
    rows = [[each["image_id"], each["category_id"], each["score"], *each["bbox"]] for each in RESULTS]
    table = [["Run 3; final"], [], ["image_id", "category_id", "score", "x", "y", "w", "h"], *rows]
    here({"dt.xlsx": as_workbook(notes=[["Made on Monday"]], boxes=table, old=table[:5], hidden=["old"])})
    assert metrics(TRUTH, "dt.xlsx") == EXPECTED


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"a": [["label", "score"], [1, 0.5]], "b": [["label", "score"], [0, 0.5]]}, "the sheets 'a', 'b'"),
        ({"a": [[], ["label", "score"], [1, 0.5], [0, "#N/A"]]}, "row 4: 'score' is empty"),
        ({"a": []}, "is empty"),
    ],
)
def test_a_faulty_workbook_is_refused(here, sheets, message):
    here({"scores.xlsx": as_workbook(**sheets)})
    with pytest.raises(detmap.InputError, match=message):
        evaluate_table("scores.xlsx", label="label", score="score")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits the memory of a process")
def test_a_stray_cell_far_away_is_refused():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["CC1000000"] = "label", 1
    book.save("scores.xlsx")
    with pytest.raises(detmap.InputError, match="detmap's limit"):
        evaluate_table("scores.xlsx", label="label", score="score")


ROW = "0 0.5 0.5 0.25 0.5"
CENTER = [300, 150, 500, 450]
EXPORTS = {
    "ultralytics": {
        "set/data.yaml": "path: /elsewhere\ntrain: images/train\nval: images/val\nnames: [cat]",
        "set/images/val/é.png": picture(),
        "set/labels/val/é.txt": ROW,
        "set/labels/train/b.txt": ROW,
        "__MACOSX/set/._data.yaml": b"\0",
    },
    "roboflow": {
        "data.yaml": "val: ../valid/images\nnames: [cat]",
        "valid/images/é.png": picture(),
        "valid/labels/é.txt": ROW,
    },
    "listed": {
        "data.yaml": "val: val.txt\nnames: [cat]",
        "val.txt": "./images/é.png",
        "images/é.png": picture(),
        "labels/é.txt": ROW,
    },
    "label-studio": {"classes.txt": "cat", "images/é.png": picture(), "labels/é.txt": ROW},
    "voc": {"Annotations/é.xml": voc_xml(("cat", CENTER)), "JPEGImages/é.png": picture()},
    "table": {"boxes.csv.gz": gzip.compress("image,class,x1,y1,x2,y2\né,cat,300,150,500,450".encode())},
    "cvat-coco": {
        "annotations/instances_default.json": {
            **ground_truth(box(*CENTER)),
            "images": [{"id": 1, "file_name": "é.png"}],
        },
        "images/é.png": picture(),
    },
}


@pytest.mark.parametrize("export", EXPORTS)
def test_a_zip_stands_for_what_it_holds(here, export):
    here({"gt.ZIP": as_zip(EXPORTS[export]), "dt.zip": as_zip({"run/é.txt": "cat 0.9 300 150 500 375"})})
    assert detmap.evaluate("gt.ZIP", "dt.zip", protocol="coco", iou=[0.74, 0.76]).metrics["AP"] == pytest.approx(0.5)


@pytest.mark.parametrize("path", ["annotations/instances_{}.json", "{}/_annotations.coco.json", "{}/metadata.jsonl"])
@pytest.mark.parametrize("notes", [{}, {"README.roboflow.txt": "Hello"}])
def test_the_top_folder_of_an_export_has_splits(here, path, notes):
    text = as_lines(hugging_face_rows()) if path.endswith(".jsonl") else TRUTH
    here({"gt.zip": as_zip({path.format("test"): text, path.format("train"): "", **notes})})
    assert metrics("gt.zip", RESULTS, split="test") == EXPECTED
    with pytest.raises(detmap.InputError, match="splits 'test', 'train'"):
        detmap.read_ground_truth("gt.zip")


def test_a_zip_is_closed_when_nothing_read_from_it_is_left(here):
    """Windows cannot delete or replace a file that is open."""
    here({"closed.zip": as_zip({"gt.json": TRUTH})})
    assert metrics("closed.zip/gt.json", RESULTS) == EXPECTED
    assert "closed.zip" not in [archive.file.name for archive in zipped._open_zips.values()]


def test_a_path_may_lead_into_a_zip(here):
    square = [[1, 1, 101, 1, 101, 101, 1, 101]]
    masks = ground_truth(box(*A, segmentation=square))
    here({"all.zip": as_zip({"gt.json": TRUTH, "runs/dt.json": RESULTS, "masks.json": masks})})
    assert metrics("all.zip/gt.json", "all.zip/runs") == EXPECTED
    read_ahead = detmap.read_ground_truth("all.zip/masks.json")
    assert metrics(read_ahead, [box(*A, score=1, segmentation=square)], iou_type="segm")[0] == pytest.approx(1)
    with pytest.raises(detmap.InputError, match="the zip has no such file"):
        detmap.read_ground_truth("all.zip/absent.json")


@pytest.mark.parametrize("entry", ["../images/val", "images/val", "{}/images/val", "val.txt"])
def test_a_path_in_a_zip_never_leads_outside(here, tmp_path, entry):
    files = {"data.yaml": f"path: {tmp_path}\nval: {entry.format(tmp_path)}", "val.txt": f"{tmp_path}/images/val/a.png"}
    here({"labels/val/a.txt": ROW, "images/val/a.png": picture(), **files, "gt.zip": as_zip({**files, "x/y": ""})})
    assert entry.startswith("..") or len(detmap.read_ground_truth("data.yaml")) == 1
    with pytest.raises(detmap.InputError, match=r"no (label files|folder of labels)"):
        detmap.read_ground_truth("gt.zip")


def test_a_faulty_zip_is_refused(here, monkeypatch):
    whole = as_zip({"a.txt": ROW, "b.txt": ROW})
    here({"cut.zip": whole[:-30], "two.zip": whole, "up.zip": as_zip({"../a.txt": ROW})})
    monkeypatch.setattr(zipped, "MOST_MEMBERS", 1)
    for name, message in {"cut.zip": "damaged zip", "two.zip": "detmap's limit", "up.zip": "leads outside"}.items():
        with pytest.raises(detmap.InputError, match=message):
            detmap.read_ground_truth(name)


CREATE_ML = [{"image": "a.jpg", "annotations": [{"label": "cat", "coordinates": {"x": 1, "y": 1}}]}]
SUPERVISELY = {"size": {"height": 1, "width": 1}, "objects": [{"classTitle": "cat", "geometryType": "rectangle"}]}


@pytest.mark.parametrize("read", [detmap.read_ground_truth, detmap.read_detections])
@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a.json": CREATE_ML}, "CreateML"),
        ({"a.json": {"a.jpg1": {"filename": "a.jpg", "regions": [{"shape_attributes": {"name": "rect"}}]}}}, "VIA"),
        ({"ann/a.jpg.json": SUPERVISELY, "ann/b.jpg.json": SUPERVISELY}, "Supervisely"),
        ({"a.json": list(hugging_face_rows())}, "not as JSON Lines"),
        ({"a.json": [{"image": "a.jpg", "label": [], "annotator": 1, "annotation_id": 1}]}, "JSON-MIN"),
        ({"a.tfrecord": b"\x10\0\0\0\0\0\0\0\xff"}, "TFRecord"),
        ({"a.json": [{"picture": "a.jpg", "things": []}]}, ""),
        ({"set/a.json": {"things": []}, "set/b.json": {"things": []}}, ""),
        ({"a.jsonl": '{"text": "a"}\n{"text": "b"}'}, ""),
        ({"mot/gt.txt": "1,1,912,484,97,109,0,7,1,-1,-1,-1,-1\n"}, ""),
        ({"keras.txt": "a.jpg 50,100,150,200,0 30,50,200,120,3\n"}, ""),
        ({"set/a.txt": "Bounding box for object 1: (160, 182) - (302, 431)\n"}, ""),
        ({"set/a.txt": "A cat on a mat.\n"}, ""),
    ],
)
def test_another_format_is_called_that(here, read, files, words):
    here(files)
    with pytest.raises(detmap.InputError, match=f"(?s)is in no format that detmap reads.*{words}") as refusal:
        read(next(iter(files)).partition("/")[0])
    assert not any(advice in str(refusal.value) for advice in ("ground truth first", "too many numbers", "Remove"))


def test_class_map_files(here):
    here({"quoted": 'Title\n# a "note\n"small\ndog",dog\n1 cat\n', "lacking": ",cat\n1,dog", "empty": "# none\n\n"})
    assert read_class_map({"class_map": "quoted"}, None) == {"small\ndog": "dog", 1: "cat"}
    for name, message in {"lacking": "expected two classes", "empty": "translates no class"}.items():
        with pytest.raises(detmap.InputError, match=message):
            read_class_map({"class_map": name}, None)


@pytest.mark.parametrize("objects", ["gt", ground_truth(box(*A), box(*B, label=2))])
def test_a_class_in_full_width_letters_is_refused(here, objects):
    row = " ".join(map(str, corners(box(*A))))
    here({"gt/picture1.txt": f"cat {row}\ndog {row}", "dt/picture1.txt": f"ｃａｔ 0.9 {row}\ndog 0.9 {row}"})
    with pytest.raises(detmap.InputError, match="ｃａｔ"):
        detmap.evaluate(objects, "dt")
