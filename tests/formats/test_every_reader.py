"""What holds for all formats: recognition, ordinary variations, packing, and damage."""

import gzip
import json
import random
import subprocess
import sys

import pytest

import detmap
from detmap.io import streams
from tests.scenes import box, ground_truth, voc_xml, write

CORNERS = [100, 150, 300, 450]
SHAPE = {"label": "猫", "points": [CORNERS[:2], CORNERS[2:]], "shape_type": "rectangle", "group_id": 1}
CVAT = '<image name="picture1.jpg"><box label="猫" xtl="100" ytl="150" xbr="300" ybr="450" rotation="0"/></image>'
TRUTHS = {  # each file lies in the folder that is read
    "coco": {"all.json": json.dumps(ground_truth(box(*CORNERS), names=["猫"]), ensure_ascii=False)},
    "voc": {"picture1.xml": voc_xml(("猫", CORNERS))},
    "text": {"picture1.txt": "猫 100 150 300 450\n"},
    "yolo": {"picture1.txt": "0 0.25 0.5 0.25 0.5\n", "classes.txt": "猫\n"},
    "yaml": {"data.yaml": "val: images\nnames:\n  0: 猫\n", "labels/picture1.txt": "0 .125 .25 .375 .25 .2 .75\n"},
    "cvat": {"all.xml": f"<annotations>\n{CVAT}</annotations>"},
    "labelme": {"picture1.json": json.dumps({"shapes": [SHAPE], "imageWidth": 800}, indent=1, ensure_ascii=False)},
    "table": {"all.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\npicture1,猫,0.125,0.375,0.25,0.75,0\n"},
}
DETECTIONS = {
    "coco": {"all.json": json.dumps([box(*CORNERS, score=0.9)])},
    "voc": {"comp4_det_test_猫.txt": "picture1 0.9 100 150 300 450\n"},
    "text": {"picture1.txt": "猫 0.9 100 150 300 450\n"},
    "yolo": {"picture1.txt": "0 0.25 0.5 0.25 0.5 0.9\n0 .1 .1 .2 .1 .2 .2 .5\n", "classes.txt": "猫\n"},
    "table": {"all.csv": "image_id,label,score,x,y,w,h\n1,猫,0.9,100,150,200,300\n"},
}
READERS = [("gt", name) for name in TRUTHS] + [("dt", name) for name in DETECTIONS]
every_reader = pytest.mark.parametrize(("side", "name"), READERS)


def files_of(side, name):
    return (TRUTHS if side == "gt" else DETECTIONS)[name]


def score(folder, side, files):
    write(folder, files)
    if side == "dt":
        return detmap.evaluate(ground_truth(box(*CORNERS), names=["猫"]), folder).metrics["AP"]
    found = write(folder.with_name("dt"), DETECTIONS["text"])
    return detmap.evaluate(folder, found, protocol="coco", image_sizes=(800, 600)).metrics["AP"]


def upper_case(path):
    stem, _, suffix = path.rpartition(".")
    return f"{stem}.{suffix.upper()}"


@every_reader
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(tmp_path, side, name, encoding):
    files = {
        upper_case(path): text.replace("\n", "\r\n").encode(encoding) for path, text in files_of(side, name).items()
    }
    files |= {
        "._picture1.txt": b"\0\5",
        "Thumbs.db": b"\xd0",
        "notes.md": "x",
        "README.txt": "Version 2",
        "~$a.csv": "x",
    }
    assert score(tmp_path / "données d'été", side, files) == pytest.approx(1)


@every_reader
def test_gzip_is_unpacked(tmp_path, side, name):
    files = {f"{path}.gz": gzip.compress(text.encode()) for path, text in files_of(side, name).items()}
    assert score(tmp_path / "x", side, files) == pytest.approx(1)


@every_reader
@pytest.mark.fuzz
def test_damaged_files_are_scored_or_refused(tmp_path, side, name):
    rng, refused = random.Random(name), 0
    for _ in range(120):
        files = {path: text.encode() for path, text in files_of(side, name).items()}
        path = rng.choice(list(files))
        data = bytearray(gzip.compress(files[path], mtime=0) if rng.random() < 0.1 else files[path])
        for _ in range(rng.randint(1, 3)):
            at = rng.randint(0, len(data))
            insert = rng.choice(
                [b"", b"1e999", b"nan", b"null", b"[]", bytes([rng.choice(b' \n,;:.-e9"<>&{}[\0\xff')])]
            )
            data[at : at + rng.choice([0, 1, 1, 4, 999])] = insert
        try:
            figure = score(tmp_path / "x", side, {**files, path: bytes(data)})
            assert figure is None or 0 <= figure <= 1
        except detmap.InputError:
            refused += 1
    assert refused


def test_gzip_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "MOST_UNPACKED_BYTES", 100_000)
    with pytest.raises(detmap.InputError, match="unpacks to more than"):
        score(tmp_path / "x", "dt", {"all.json.gz": gzip.compress(b"[" + b" " * 1_000_000 + b"]")})


@pytest.mark.parametrize(
    ("side", "name", "pack"), [("dt", "coco", gzip.compress), ("dt", "table", bytes), ("gt", "cvat", bytes)]
)
def test_standard_input_is_recognised_by_its_content(tmp_path, side, name, pack):
    write(tmp_path, {**TRUTHS["coco"], "dt/picture1.txt": DETECTIONS["text"]["picture1.txt"]})
    (text,) = files_of(side, name).values()
    words = [tmp_path / "all.json", "-"] if side == "dt" else ["-", tmp_path / "dt"]
    command = [sys.executable, "-m", "detmap", "eval", *words, "--json"]
    run = subprocess.run(command, input=pack(text.encode()), capture_output=True, check=True)
    assert json.loads(run.stdout)["metrics"]["AP"] == pytest.approx(1)


def test_where_two_formats_fit_both_are_named(tmp_path):
    write(tmp_path, TRUTHS["voc"] | TRUTHS["yolo"])
    with pytest.raises(detmap.InputError, match=r'gt_format="voc".*gt_format="yolo"'):
        detmap.read_ground_truth(tmp_path)
    assert detmap.read_ground_truth(tmp_path, gt_format="yolo").boxes.is_normalized


def test_a_folder_of_something_else_is_described(tmp_path):
    with pytest.raises(detmap.InputError, match=r"holds 'a\.jpg'.*\n.*`gt_format`"):
        detmap.read_ground_truth(write(tmp_path, {"a.jpg": b"x"}))


@pytest.mark.parametrize("text", ["7 猫", "7 -> 猫", 'Classes,\n\n"7","猫",\n,,\n"a, b",c', "sep=;\n7;猫"])
def test_a_class_map_as_people_save_it(tmp_path, text):
    truth, found = ground_truth(box(*CORNERS), names=["猫"]), [box(*CORNERS, label=7, score=1)]
    class_map = write(tmp_path, {"map.csv": text}) / "map.csv"
    assert detmap.evaluate(truth, found, class_map=class_map).metrics["AP"] == pytest.approx(1)


def test_no_box_format_is_advised_that_the_format_would_refuse(tmp_path):
    def refusal(objects, detections, size=1000):
        for name, boxes in (("gt", objects), ("dt", detections)):
            rows = {f"{at}.txt": "{},{},{},{},1,4,0,0".format(*each) for at, each in enumerate(boxes)}
            write(tmp_path / name, rows)
        with pytest.raises(detmap.InputError) as error:
            detmap.evaluate(tmp_path / "gt", tmp_path / "dt", image_sizes=(size, size))
        return str(error.value)

    sizes = [[50 + at, 90 - at, 20, 10 + at] for at in range(40)]
    corners = [[x, y, x + width, y + height] for x, y, width, height in sizes]
    negative = [[9, 9, -5, 5], *sizes[1:]]
    for objects, detections in ((negative, sizes), (sizes, negative)):
        assert refusal(objects, detections).endswith("Correct the box.")
    for objects, detections in ((sizes, corners), (corners, sizes)):
        assert "as corners.\nCorrect the file" in refusal(objects, detections)
    assert "would not as corners.\nCorrect the file" in refusal(corners, corners, size=120)
