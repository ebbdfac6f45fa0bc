"""YOLO's masks, poses and rotated boxes, against the same scenes as COCO records and against pycocotools."""

import json

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import detmap
from detmap.analysis import ap_by_size
from detmap.analysis.explain import explain
from detmap.data.presets import load_protocol

SIZE = (320, 200)
SIGMAS = [0.05, 0.1, 0.08]
BOX = "0 .5 .5 .4 .4"
TRIANGLE = "0 .1 .1 .9 .1 .5 .9"
PENTAGON = "0 .1 .1 .9 .1 .9 .5 .5 .9 .1 .5"


@pytest.fixture
def run(tmp_path):
    """Write a data set and a run, and return the arguments of `evaluate`."""

    def write(labels, predictions, settings="", **others):
        files = {f"labels/val/{stem}.txt": text for stem, text in labels.items()}
        files |= {f"run/labels/{stem}.txt": text for stem, text in predictions.items()}
        for name, text in {"data.yaml": f"val: images/val\nnames: [a, b]\n{settings}", **files, **others}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path / "data.yaml", tmp_path / "run"

    return write


def scene(seed, iou_type, dimensions=3):
    """Return the texts of labels and predictions by stem, and the same rows as COCO records."""
    rng, texts, records = np.random.default_rng(seed), ({}, {}), ([], [])
    for image in range(6):
        for _ in range(3):
            label, center, radius = int(rng.integers(2)), rng.uniform(0.3, 0.7, 2), rng.uniform(0.05, 0.28)
            angles = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(5, 12) if iou_type == "segm" else 3))
            outline = center + radius * np.column_stack([np.cos(angles), np.sin(angles)])
            for side in (0, 1, 1):
                points = outline + side * rng.normal(0, 0.012, outline.shape)
                record = {"image_id": image, "category_id": label, "iscrowd": 0, "id": len(records[0]) + 1}
                if iou_type == "segm":
                    row, record["segmentation"] = points.ravel().tolist(), [(points * SIZE).ravel().tolist()]
                else:
                    flags = [2, 2, 2] if dimensions == 2 else rng.random(3) if side else rng.integers(0, 3, 3)
                    row = [*center, 2 * radius, 2 * radius, *np.c_[points, flags][:, :dimensions].ravel()]
                    record["bbox"] = [*((center - radius) * SIZE), *(2 * radius * np.array(SIZE))]
                    record["keypoints"] = np.c_[points * SIZE, flags].ravel().tolist()
                    record |= {"area": np.prod(record["bbox"][2:]), "num_keypoints": np.count_nonzero(flags)}
                if side:
                    record["score"] = rng.random()
                    row = [*row, record["score"], *([rng.integers(1, 9)] if seed % 2 and image else [])]
                texts[side][str(image)] = texts[side].get(str(image), "") + " ".join(map(str, [label, *row])) + "\n"
                records[side].append(record)
    return texts, records


def pycocotools_metrics(document, results, iou_type):
    truth = COCO()
    truth.dataset = {"info": {}, **document}
    truth.createIndex()
    if iou_type == "segm":
        from pycocotools import mask

        for record in truth.dataset["annotations"]:
            record.setdefault("area", float(mask.area(truth.annToRLE(record))))
        results = [{**record, "segmentation": truth.annToRLE(record)} for record in results]
    evaluation = COCOeval(truth, truth.loadRes(results), iou_type)
    evaluation.params.kpt_oks_sigmas = np.array(SIGMAS)
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    return pytest.approx([None if value < 0 else value for value in evaluation.stats], abs=1e-12)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("iou_type", "dimensions"), [("segm", 0), ("keypoints", 3), ("keypoints", 2)])
def test_rows_score_and_convert_as_pycocotools_has_them(run, tmp_path, seed, iou_type, dimensions):
    texts, (objects, results) = scene(seed, iou_type, dimensions)
    labels, predictions = run(*texts, f"kpt_shape: [3, {dimensions}]" if dimensions else "")
    images = [{"id": image, "width": SIZE[0], "height": SIZE[1]} for image in range(6)]
    document = {"images": images, "categories": [{"id": 0}, {"id": 1}], "annotations": objects}
    expected = pycocotools_metrics(document, results, iou_type)
    options = {"iou_type": iou_type, "sigmas": SIGMAS} if dimensions else {}
    for truth in (labels, detmap.read_ground_truth(labels)):
        assert list(detmap.evaluate(truth, predictions, image_sizes=SIZE, **options).metrics.values()) == expected

    truth, found = tmp_path / "truth.json", tmp_path / "results.json"
    assert not detmap.convert(labels, truth, "coco", image_sizes=SIZE).notices
    assert not detmap.convert(predictions, found, "coco", ground_truth=labels, image_sizes=SIZE).notices
    converted = [json.loads(file.read_text()) for file in (truth, found)]
    assert detmap.evaluate(*converted, **{**options, "iou_type": iou_type}).metrics["AP"] == expected.expected[0]
    assert pycocotools_metrics(*converted, iou_type).expected[:3] == pytest.approx(expected.expected[:3])

    detmap.convert(truth, tmp_path / "back", "yolo", iou_type=iou_type)
    detmap.convert(predictions, tmp_path / "again", "yolo", ground_truth=labels, image_sizes=SIZE)
    again = detmap.evaluate(tmp_path / "back/data.yaml", tmp_path / "again", image_sizes=SIZE, **options)
    assert list(again.metrics.values()) == expected


def test_a_mask_in_parts_keeps_its_pixels_as_one_polygon(tmp_path):
    parts = [[10, 10, 60, 12, 30, 70], [200, 100, 290, 120, 280, 190, 190, 150], [100, 150, 130, 150, 120, 190]]
    record = {"image_id": 1, "category_id": 0, "segmentation": parts}
    truth = {"images": [{"id": 1, "width": 320, "height": 200}], "annotations": [record]}
    assert "Joined the polygons of 1 mask" in detmap.convert(truth, tmp_path, "yolo", iou_type="segm").notices[0]
    result = detmap.evaluate(tmp_path, [{**record, "score": 1}], image_sizes=SIZE, iou=1)
    assert result.metrics["AP"] == pytest.approx(1)


def test_rotated_boxes_survive_conversion(run, tmp_path):
    row = "0 .5 .1 .9 .5 .5 .9 .1 .5"
    labels, _ = run({"a": row}, {})
    detmap.convert(labels, tmp_path / "truth.json", "coco", iou_type="obb", image_sizes=(128, 256))
    detmap.convert(tmp_path / "truth.json", tmp_path / "back", "yolo", iou_type="obb")
    assert (tmp_path / "back/labels/a.txt").read_text().split() == row.replace(" .", " 0.").split()


@pytest.mark.parametrize("empty", ["0 .9", "0 .9 7", "0 .5 .5 .9", "0 .5 .5 .6 .6 .9"])
def test_an_empty_mask_is_a_false_positive(run, empty):
    inputs = run({"a": PENTAGON}, {"a": f"{empty}\n{PENTAGON} .8\n{TRIANGLE} .1"})
    result = detmap.evaluate(*inputs, image_sizes=SIZE)
    assert (result.protocol.iou_type, result.metrics["AP"]) == ("segm", pytest.approx(0.5))


@pytest.mark.parametrize(
    ("label", "prediction", "settings", "message"),
    [
        (PENTAGON, f"{PENTAGON} .9", "", "yolo-pose.*iou_type"),
        (PENTAGON, f"{PENTAGON}\n{TRIANGLE}", "", "save_conf"),
        (PENTAGON, f"{PENTAGON} 4\n{TRIANGLE} 5", "", "track ids"),
        (PENTAGON, f"{PENTAGON} .9\n{TRIANGLE} .8", "", "masks need the size.*\n.*image_sizes"),
        (f"{BOX} .5 .5 2", f"{BOX} .5 .5 .9", "kpt_shape: [1, 3]", "there is no score"),
        (f"{BOX} .5 .5 2", f"{BOX} .5 .5 .9 3", "kpt_shape: [1, 3]", "track ids"),
        (f"{BOX} .5 .5", f"{BOX} .5 .5", "kpt_shape: [1, 2]", "there is no score"),
        (f"{BOX} .5 .5 2", f"{BOX} .9", "kpt_shape: [2, 3]", "but this row has 7"),
        (BOX, f"{BOX} .9", "kpt_shape: [2, 4]", "kpt_shape is"),
        (BOX, f"{BOX} .9", "kpt_shape: [2, 3]\nkpt_oks_sigmas: [.1]", "2 numbers above zero"),
    ],
)
def test_refusals_name_the_cause(run, label, prediction, settings, message):
    with pytest.raises(detmap.InputError, match=message):
        detmap.evaluate(*run({"a": label}, {"a": prediction}, settings))


@pytest.mark.parametrize("other", ["night/001", "night/002"])
def test_flattened_names_find_their_images(run, other):
    inputs = run({"day/001": BOX, other: "1 .2 .2 .1 .1"}, {"day_001": f"{BOX} .9"})
    assert [row["AP"] for row in detmap.evaluate(*inputs).per_class] == [pytest.approx(1), 0]


def test_the_json_of_a_run_goes_before_its_labels(run):
    record = {"image_id": "a", "file_name": "a.jpg", "category_id": 1, "bbox": [96, 60, 128, 80], "score": 0.9}
    inputs = run({"a": BOX}, {"a": "1 .1 .1 .1 .1 .9"}, **{"run/predictions.json": json.dumps([record])})
    assert detmap.evaluate(*inputs, image_sizes=SIZE).metrics["AP"] == pytest.approx(1)
    assert detmap.evaluate(*inputs, dt_format="yolo").metrics["AP"] == 0


@pytest.mark.parametrize("rows", ["0 .5 .5 1.02 .4", "0 -.02 .5 .1 .4", f"{BOX}\n{TRIANGLE}"])
def test_ultralytics_skips_and_names_invalid_images(run, rows):
    inputs = run({"a": "0 .5 .5 1.01 .4", "b": rows}, {"a": "0 .5 .5 1.01 .4 .5", "b": "0 .1 .1 .1 .1 .9"})
    result = detmap.evaluate(*inputs, protocol="ultralytics")
    assert result.metrics["AP"] == pytest.approx(0.995)
    assert any("skips 1 image" in notice and "'b'" in notice for notice in result.notices)
    why = explain(*inputs, protocol="ultralytics", to="coco")
    assert why.walk.steps[0].rule == "invalid images"
    assert why.metrics["coco"] == pytest.approx(detmap.evaluate(*inputs).metrics["AP50"])


@pytest.mark.parametrize(
    ("size", "reason"), [((9, 50), "under 10 pixels"), ("", "damaged"), (None, "without an image")]
)
def test_ultralytics_skips_images_for_their_files(run, tmp_path, size, reason):
    inputs = run({"a": BOX, "b": BOX}, {"a": f"{BOX} .5"}, **{"images/val/a.png": ""})
    Image.new("L", (10, 10)).save(tmp_path / "images/val/a.png")
    if size:
        Image.new("L", size).save(tmp_path / "images/val/b.png")
    elif size is not None:
        (tmp_path / "images/val/b.png").write_text(size)
    result = detmap.evaluate(*inputs, protocol="ultralytics")
    assert result.metrics["AP"] == pytest.approx(0.995)
    assert any("skips 1 image" in notice and reason in notice for notice in result.notices)
    in_pixels = [{"image_id": "a", "category_id": 0, "bbox": [3, 3, 4, 4], "score": 0.5}]
    assert detmap.evaluate(inputs[0], in_pixels, protocol="ultralytics").metrics["AP"] == pytest.approx(0.995)
    assert detmap.evaluate(*inputs).metrics["AP"] == pytest.approx(51 / 101)


def test_masks_with_one_box_are_not_repeats(run):
    labels = "0 .1 .1 .9 .1 .9 .9\n0 .1 .1 .1 .9 .9 .9\n0 .1 .1 .1 .9 .9 .9"
    inputs = run({"a": labels}, {"a": f"{TRIANGLE} .9"})
    options = {"image_sizes": SIZE, "iou_type": "segm"}
    assert detmap.evaluate(*inputs, protocol="ultralytics", **options).per_class[0]["objects"] == 2
    assert "mask_ratio" in str(explain(*inputs, **options))


def test_ap_by_size_and_class(run):
    labels, predictions = f"{BOX}\n0 .1 .1 .05 .05\n1 .1 .1 .05 .05", f"{BOX} .9\n1 .1 .1 .05 .05 .8"
    result = detmap.evaluate(*run({"a": labels}, {"a": predictions}), protocol="ultralytics", image_sizes=SIZE)
    assert [result.metrics[name] for name in ("APs", "APm", "APl")] == pytest.approx([0.995 / 2, None, 0.995])
    assert [list(row["AP"].values()) for row in ap_by_size(result).per_class] == [
        pytest.approx([0, None, 0.995]),
        pytest.approx([0.995, None, None]),
    ]


def test_a_file_that_extends_ultralytics_may_have_its_own_areas(tmp_path):
    (tmp_path / "own.toml").write_text('extends = "ultralytics"\nareas = { all = [0, 500] }')
    assert list(load_protocol(tmp_path / "own.toml").summary_rows()) == ["AP", "AP50", "AP75", "precision", "recall"]


@pytest.mark.parametrize("saved", ["run", "run/labels"])
@pytest.mark.parametrize(
    ("task", "iou_type", "kind"),
    [("detect", None, "B"), ("pose", None, "B"), ("pose", "keypoints", "P"), ("obb", None, "B")],
)
def test_the_metrics_that_ultralytics_printed(shared, task, iou_type, kind, saved):
    folder = shared / "data/ultralytics-runs"
    printed = json.loads((folder / "expected.json").read_text())
    options = {"protocol": "ultralytics", "iou_type": iou_type, "image_sizes": folder / "image_sizes.csv"}
    metrics = detmap.evaluate(folder / task / "data.yaml", folder / task / saved, **options).metrics
    for ours, theirs in {"AP": "mAP50-95", "AP50": "mAP50", "precision": "precision", "recall": "recall"}.items():
        assert metrics[ours] == pytest.approx(printed[f"published.{task}.{theirs}({kind})"], abs=1e-5)
