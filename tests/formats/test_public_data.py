"""Other people's files, against the figures that come with them."""

import json
from collections import Counter

import pytest

import detmap

TRUTHS = ["coco_format_v1", "coco_format_v2", "cvat_format", "imagenet_format", "labelme_format"]
TRUTHS += ["openimages_format", "pascalvoc_format", "yolo_format", "yolo_format/obj_train_data"]
DETECTIONS = {
    "abs_xyx2y2": {},
    "abs_xywh": {"box_format": "xywh"},
    "rel_xywh": {"box_format": "cxcywh", "normalized": True},
    "coco_format": {},
}


def expected(folder):
    return json.loads((folder / "expected.json").read_bytes())


@pytest.mark.parametrize("truth", TRUTHS)
def test_every_copy_of_one_data_set_gives_its_figures(shared, truth):
    data = shared / "data/voc-database"
    figures, reading = expected(data), {"names": data / "voc.names", "image_sizes": data / "image_sizes.csv"}
    read = detmap.read_ground_truth(data / "gts" / truth, **reading)
    for name, flags in DETECTIONS.items():
        for protocol in ("voc07", "voc12"):
            result = detmap.evaluate(read, data / "dets" / name, protocol=protocol, names=reading["names"], **flags)
            key = f"{'' if truth == 'pascalvoc_format' else 'no_difficult.'}{protocol}.mAP"
            assert result.metrics["mAP"] == pytest.approx(figures[key], abs=1e-12), (name, protocol)
    key = {"yolo": "coco_from_yolo", "openimages": "coco_from_openimages"}.get(truth.split("_")[0], "coco")
    result = detmap.evaluate(read, data / "dets/abs_xyx2y2", protocol="coco", names=reading["names"])
    assert result.metrics["AP"] == pytest.approx(figures[f"{key}.AP"], abs=1e-12)


def test_relative_text_on_both_sides(shared):
    data = shared / "data/survey-example"
    flags = {"box_format": "cxcywh", "normalized": True, "image_sizes": "200x200", "protocol": "voc12", "iou": 0.3}
    result = detmap.evaluate(data / "groundtruths_rel", data / "detections_rel", **flags)
    assert result.metrics["mAP"] == pytest.approx(0.245687, abs=1e-6)


@pytest.mark.parametrize("name", ["bccd-voc", "raccoon-labelimg"])
def test_voc_exports_load_whole(shared, name):
    figures = expected(shared / "data/tool-exports")
    truth = detmap.read_ground_truth(shared / "data/tool-exports" / name)
    found = len(truth.images), len(truth), truth.boxes.areas().sum()
    assert found == tuple(figures[f"{name}.{key}"] for key in ("n_images", "n_boxes", "total_box_area"))


@pytest.mark.parametrize(
    ("name", "objects"),
    [
        ("labelme-boxes", {"person": 6, "bus": 2, "car": 1}),
        ("labelme-polygons", {"person": 6, "bottle": 1, "chair": 1, "sofa": 1, "bus": 2, "car": 1}),  # of 18 shapes
    ],
)
def test_labelme_exports_load_whole(shared, name, objects):
    truth = detmap.read_ground_truth(shared / "data/tool-exports" / name)
    assert Counter(map(truth.classes.title, truth.label)) == objects


def test_real_pictures_have_the_sizes_of_their_table(shared):
    data = shared / "data/yolo-blood-cells"
    seen = detmap.read_ground_truth(data, split="test").image_sizes
    told = detmap.read_ground_truth(data / "labels/test", image_sizes=data / "image_sizes.csv").image_sizes
    assert (seen == told).all(axis=1).sum() == 25


def test_real_predictions_without_scores_are_refused(shared):
    data = shared / "data/yolo-blood-cells"
    with pytest.raises(detmap.InputError, match="save_conf"):
        detmap.evaluate(data / "labels/test", data / "predict_labels_no_scores")
