import json
import xml.etree.ElementTree as ElementTree

import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import detmap
from detmap.evaluation.convert import convert
from tests.scenes import A, box, ground_truth, random_scene, voc_xml, write


def listing(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("target", ["coco", "voc", "yolo"])
def test_the_score_survives(tmp_path, target):
    truth, results = random_scene(5)
    for record in truth["annotations"]:
        record |= {"iscrowd": 0, "area": record["bbox"][2] * record["bbox"][3]}
    for place, record in enumerate(results):  # ties fall by the order of images, which names change
        record["score"] = place / len(results)
    convert(truth, tmp_path / "gt", target)
    convert(results, tmp_path / "dt", target, ground_truth=truth)

    flags = {"protocol": "coco", "iou": [0.5123, 0.7321]}
    sizes = tmp_path / "gt/image_sizes.csv" if target == "yolo" else None
    after = detmap.evaluate(tmp_path / "gt", tmp_path / "dt", image_sizes=sizes, **flags)
    assert after.metrics["AP"] == pytest.approx(detmap.evaluate(truth, results, **flags).metrics["AP"], abs=1e-12)


def test_pycocotools_scores_what_was_converted_from_voc(tmp_path):
    write(
        tmp_path,
        {
            "gt/a.xml": voc_xml(("dog", A)),
            "gt/b.xml": voc_xml(("dog", A)),
            "dt/b.txt": "ant 1 1 1 5 5\ndog 1 1 1 101 101",
        },
    )
    convert(tmp_path / "gt", tmp_path / "gt.json", "coco")
    convert(tmp_path / "dt", tmp_path / "dt.json", "coco", ground_truth=tmp_path / "gt")
    truth = COCO(str(tmp_path / "gt.json"))
    run = COCOeval(truth, truth.loadRes(str(tmp_path / "dt.json")), "bbox")
    run.evaluate(), run.accumulate(), run.summarize()
    assert run.stats[0] == pytest.approx(51 / 101)


def test_each_target_by_hand(tmp_path):
    truth = ground_truth(box(100, 150, 300, 450.5, label=2), names=["cat", "R&D"])
    convert(truth, tmp_path / "voc", "voc")
    root = ElementTree.parse(tmp_path / "voc/picture1.xml")
    assert [root.findtext(path) for path in ("filename", "object/name", "object/bndbox/ymax")] == [
        "picture1.jpg",
        "R&D",
        "450.5",
    ]
    convert(tmp_path / "voc", tmp_path / "back.json", "coco")
    assert json.loads((tmp_path / "back.json").read_bytes())["images"] == truth["images"]
    convert(ground_truth(box(100, 150, 300, 450, label=2)), tmp_path / "yolo", "yolo")
    files = listing(tmp_path / "yolo")
    assert (files["labels/picture1.txt"], files["classes.txt"]) == (b"1 0.25 0.5 0.25 0.5\n", b"cat\ndog\n")


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("coco", ["masks", "difficult"]),
        ("voc", ["masks", "crowds", "areas", "'dog'"]),
        ("yolo", ["crowds", "difficult", "areas"]),
    ],
)
def test_it_says_what_is_lost(tmp_path, command, target, words):
    objects = box(*A, iscrowd=1, segmentation=[[1, 1, 5, 5, 1, 5]]), box(*A, difficult=1, area=7)
    write(tmp_path, {"gt.json": ground_truth(*objects)})
    status, _, err = command("convert", tmp_path / "gt.json", tmp_path / "out", "--to", target)
    assert (status, [word for word in words if word not in err]) == (0, [])


@pytest.mark.parametrize("target", ["voc", "yolo"])
def test_odd_names_stay_inside_and_apart(tmp_path, target):
    names = [
        "../../up.jpg",
        "/root.jpg",
        "C:\\x\\up.jpg",
        "day/1.jpg",
        "night/1.jpg",
        "UP.png",
        "up.jpg",
        "..",
        ".a.jpg",
    ]
    names += ["classes.jpg", "a\0b\n.jpg", "x" * 999, "\ud800", "=1.jpg", ""]
    truth = ground_truth(
        *(box(*A, image=image) for image in range(len(names))), images=range(len(names)), names=["a\n/b"]
    )
    for image, name in zip(truth["images"], names, strict=True):
        image["file_name"] = name
    convert(truth, tmp_path / "a/b/out", target)
    assert all(path.startswith("a/b/out/") for path in listing(tmp_path))
    sizes = tmp_path / "a/b/out/image_sizes.csv" if target == "yolo" else None
    read = detmap.read_ground_truth(tmp_path / "a/b/out", image_sizes=sizes)
    assert (sorted(read.image.tolist()), read.image_sizes.tolist()) == (
        list(range(len(names))),
        [[800, 600]] * len(names),
    )


@pytest.mark.parametrize("target", ["coco", "voc", "yolo"])
def test_nothing_is_overwritten_unasked(tmp_path, target):
    convert(ground_truth(box(*A)), tmp_path / "out", target)
    before = listing(tmp_path)
    with pytest.raises(detmap.InputError, match="overwrite=True"):
        convert(ground_truth(box(1, 1, 2, 2)), tmp_path / "out", target)
    with pytest.raises(detmap.InputError, match="input"):
        convert(tmp_path / "out", tmp_path / "out", target, overwrite=True)
    assert listing(tmp_path) == before
    convert(ground_truth(box(*A), box(*A)), tmp_path / "out", target, overwrite=True)
    assert (len(detmap.read_ground_truth(tmp_path / "out")), listing(tmp_path).keys()) == (2, before.keys())


def test_files_of_an_earlier_data_set_are_neither_mixed_in_nor_removed(tmp_path):
    write(tmp_path, {"labels/old.txt": ""})
    with pytest.raises(detmap.InputError, match=r"old\.txt would be read"):
        convert(ground_truth(box(*A)), tmp_path, "yolo", overwrite=True)
    assert list(listing(tmp_path)) == ["labels/old.txt"]


def test_missing_sizes_are_asked_for_and_nothing_is_written(tmp_path):
    write(tmp_path, {"gt/a.txt": "0 0.5 0.5 0.1 0.1"})
    with pytest.raises(detmap.InputError, match="`image_sizes`"):
        convert(tmp_path / "gt", tmp_path / "out", "voc")
    assert [path.name for path in tmp_path.iterdir()] == ["gt"]


def test_the_names_that_were_found_beside_the_labels_are_an_input(tmp_path):
    before = listing(write(tmp_path, {"mine/a.txt": "0 0.5 0.5 0.1 0.1", "data.yaml": "names: [cat]"}))
    with pytest.raises(detmap.InputError, match=r"data\.yaml is also an input"):
        convert(tmp_path / "mine", tmp_path, "yolo", overwrite=True)
    assert listing(tmp_path) == before


def test_names_come_back_from_yolo_and_voc(tmp_path):
    truth = ground_truth(box(*A), names=["1.5"])
    truth["images"][0]["file_name"] = "=1+1.png"
    convert(truth, tmp_path / "yolo", "yolo")
    convert(tmp_path / "yolo", tmp_path / "voc", "voc", image_sizes=tmp_path / "yolo/image_sizes.csv")
    convert(tmp_path / "voc", tmp_path / "back.json", "coco")
    back = json.loads((tmp_path / "back.json").read_bytes())
    assert (back["images"], back["categories"]) == (truth["images"], truth["categories"])


@pytest.mark.parametrize("destination", ["", "-"])
def test_the_destination_must_be_a_path(destination):
    with pytest.raises(detmap.InputError, match="must name a file or a folder"):
        convert(ground_truth(box(*A)), destination, "voc")


def test_it_says_that_rotation_is_lost(tmp_path):
    write(tmp_path, {"labelTxt/a.txt": "50 0 100 50 50 100 0 50 ship 0"})
    assert "rotated" in convert(tmp_path / "labelTxt", tmp_path / "out", "voc").notices[0]
