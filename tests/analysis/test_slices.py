"""Slices of the images and of the objects, the search for weak ones, and the metrics per image."""

import json

import numpy as np
import pytest

import detmap
from detmap import analysis
from detmap.data.presets import load_protocol
from detmap.data.protocol import Condition, Protocol, Subset, SummaryRow
from tests.scenes import box, ground_truth, random_scene, voc_xml, write

PROTOCOLS = ["coco", "voc07", "voc12", "ultralytics"]
MISS_RATE = Protocol(
    name="pedestrians",
    areas={},
    subsets={"tall": Subset(objects={"box_height": Condition(min=35)})},
    summary=(SummaryRow("MR", "miss-rate"), SummaryRow("AP"), SummaryRow("oLRP", "lrp")),
)


def dealt(seed, **sizes):
    """A hostile scene whose images have a `site` and whose objects have a `kind`, both at random."""
    document, detections = random_scene(seed, **sizes)
    rng = np.random.default_rng(seed)
    for image in document["images"]:
        image["site"] = ["north", "south", None][rng.integers(3)]
    for record in document["annotations"]:
        record["attributes"] = {"kind": int(rng.integers(3))}
    return document, detections


def scene(seed, images=150, fields=0, weak=None):
    """Objects in cells of their own, in images that differ in difficulty. Only `weak` makes a field matter."""
    rng = np.random.default_rng(seed)
    objects, detections = [], []
    for image in range(images):
        quality, is_marked = rng.beta(4, 2), image % 4 == 0
        shared = rng.integers(3, size=fields).tolist()  # the same for all objects of an image
        for cell in rng.permutation(12)[:4].tolist():
            left, top, label = cell % 4 * 200, cell // 4 * 200, int(rng.choice(3, p=[0.7, 0.25, 0.05])) + 1
            (width, height), is_blurred = rng.uniform(30, 150, 2), bool(rng.random() < 0.3)
            own = {f"own{n}": int(rng.integers(4)) for n in range(fields)} | {
                f"alike{n}": v for n, v in enumerate(shared)
            }
            objects.append(box(left, top, left + width, top + height, image, label, blurred=is_blurred, **own))
            is_hard = {"blurred": is_blurred, "marked": is_marked}.get(weak, False)
            if rng.random() < (quality + 0.2) * (0.5 if is_hard else 1):
                right = left + width * rng.uniform(quality, 1.1)
                detections.append(box(left, top, right, top + height, image, label, score=rng.beta(3, 2)))
        for _ in range(rng.poisson(rng.exponential(2) + 15 * (weak == "noisy" and is_marked))):
            detections.append(box(180, 180, 190, 190, image, int(rng.integers(1, 4)), score=rng.beta(2, 3)))
    document = ground_truth(*objects, images=range(images), names="abc")
    for image in document["images"]:
        image |= {"marked": image["id"] % 4 == 0} | {f"tag{n}": int(rng.geometric(0.5)) for n in range(fields)}
    return document, detections


@pytest.mark.parametrize("protocol", [*PROTOCOLS, load_protocol("coco", max_per_class=9), MISS_RATE])
def test_an_image_slice_equals_the_image_list(protocol):
    document, detections = dealt(1)
    slices = analysis.by_field(detmap.evaluate(document, detections, protocol=protocol), "site", resamples=0)
    assert [entry["value"] for entry in slices] == ["north", "south", None]
    for entry in slices:
        ids = [image["id"] for image in document["images"] if image["site"] == entry["value"]]
        alone = detmap.evaluate(document, detections, protocol=protocol, image_list=ids)
        assert (entry["metrics"], entry["images"]) == (alone.metrics, len(ids))
        assert entry["objects"] == sum(row["objects"] for row in alone.per_class)
        assert entry["recall"] == alone.at_threshold(0).overall.recall


@pytest.mark.parametrize("protocol", [*PROTOCOLS, load_protocol("coco", integration="trapezoid-to-one")])
@pytest.mark.parametrize("seed", range(3))
def test_the_slice_of_all_objects_scores_as_the_whole(protocol, seed):
    document, detections = random_scene(seed)
    for record in document["annotations"]:
        record["all"] = True
    result = detmap.evaluate(document, detections, protocol=protocol)
    [entry] = analysis.by_field(result, "all", resamples=0)
    defined = {name: value for name, value in entry["metrics"].items() if value is not None}
    assert next(iter(result.metrics)) in defined
    assert defined == pytest.approx({name: result.metrics[name] for name in defined}, abs=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_an_object_slice_equals_a_slow_count(seed):
    document, detections = dealt(seed)
    result = detmap.evaluate(document, detections, protocol="voc12")
    rows, objects = analysis.outcomes(result), document["annotations"]
    kind = np.array([record["attributes"]["kind"] for record in objects])
    for entry in analysis.by_field(result, "kind", resamples=0):
        averages = []
        for name in sorted(set(rows["class"])):
            own = np.flatnonzero(rows["class"] == name)
            counted = kind[rows["object"][own[np.isin(rows["outcome"][own], ["TP", "FN"])]]]
            if not (positives := np.count_nonzero(counted == entry["value"])):
                continue
            true, false, precisions = 0, 0, []
            for row in sorted(own[~np.isnan(rows["score"][own])], key=lambda row: -rows["score"][row]):
                false += (rows["outcome"][row] == "FP") * positives / len(counted)
                if rows["outcome"][row] == "TP" and kind[rows["object"][row]] == entry["value"]:
                    true += 1
                    precisions.append(true / (true + false))
            averages.append(sum(max(precisions[at:]) for at in range(true)) / positives)
        assert entry["metrics"]["mAP"] == pytest.approx(np.mean(averages), abs=1e-12)


def test_a_resample_of_an_object_slice_equals_repeating_the_images():
    from detmap.evaluation.by_field import Slicer
    from detmap.ranking.resampling import Resampler

    document, detections = scene(0, images=20)
    slicer = Slicer(detmap.evaluate(document, detections))
    resampled = slicer.resample(slicer.partition("blurred"), "AP", Resampler(1), [0, 1])[:, 0]
    drawn = np.repeat(np.arange(20), Resampler(1).weights(0, np.ones(20, bool))).tolist()

    def repeated(records):
        return [
            {**each, "image_id": new} for new, old in enumerate(drawn) for each in records if each["image_id"] == old
        ]

    copy = ground_truth(*repeated(document["annotations"]), images=range(20), names="abc")
    slices = analysis.by_field(detmap.evaluate(copy, repeated(detections)), "blurred", resamples=0)
    assert resampled == pytest.approx([entry["metrics"]["AP"] for entry in slices], abs=1e-12)


def test_a_field_dealt_at_random_scores_like_the_whole():
    result = detmap.evaluate(*scene(0, images=300), by=["blurred", "marked"])
    assert [entry["value"] for entry in result.to_dict()["slices"]] == [False, True, False, True]
    for entry in result.slices:
        assert entry["low"] < min(entry["metrics"]["AP"], result.metrics["AP"])
        assert entry["high"] > max(entry["metrics"]["AP"], result.metrics["AP"])


@pytest.mark.parametrize(("weak", "field"), [("blurred", "blurred"), ("marked", "marked"), ("noisy", "marked")])
def test_the_search_finds_a_weak_slice_among_many(weak, field):
    slices = analysis.weak_slices(detmap.evaluate(*scene(1, images=250, fields=4, weak=weak)), resamples=0)
    assert [(entry["field"], entry["value"]) for entry in slices] == [(field, True)]


@pytest.mark.parametrize(
    ("runs", "images", "fields"),
    [(20, 40, 2), *(pytest.param(200, *each, marks=pytest.mark.optional) for each in [(100, 0), (100, 10)])],
)
def test_the_search_rarely_lists_a_slice_where_none_is_weak(runs, images, fields):
    results = (detmap.evaluate(*scene(seed, images, fields), protocol="coco") for seed in range(runs))
    assert sum(len(analysis.weak_slices(result, resamples=0)) > 0 for result in results) <= runs / 20


def test_a_higher_miss_rate_is_weak_and_has_no_slices_of_objects():
    result = detmap.evaluate(*scene(0, weak="marked"), protocol=MISS_RATE)
    assert [(each["field"], each["value"]) for each in analysis.weak_slices(result, resamples=0)] == [("marked", True)]
    with pytest.raises(detmap.InputError, match="MR of protocol pedestrians is not defined on a slice of the objects"):
        analysis.by_field(result, "blurred")


def test_the_built_in_fields():
    objects = [box(0, 50, 100, 150), box(20, 50, 120, 150), box(300, 300, 340, 310), box(9, 9, 19, 29, image=2)]
    document = ground_truth(*objects, images=[1, 2, 3])
    document["images"][0]["file_name"] = "night\\a.jpg"
    document["images"][2] |= {"width": 64, "height": 48}
    result = detmap.evaluate(document, [])
    expected = {
        "folder": {".": 1, "night": 3},
        "image_size": {"64x48": 0, "800x600": 4},
        "objects_per_image": {0: 0, 1: 1, 3: 3},
        "object_size": {200**0.5: 1, 20: 1, 100: 2},
        "aspect_ratio": {0.5: 1, 1: 2, 4: 1},
        "near_border": {False: 3, True: 1},
        "overlapped": {False: 2, True: 2},
    }
    for field, counts in expected.items():
        assert {each["value"]: each["objects"] for each in analysis.by_field(result, field, resamples=0)} == counts


def test_the_fields_of_voc_and_of_a_table(tmp_path):
    cvat = "<attributes><attribute><name>lit</name><value>False</value></attribute></attributes>"
    first = voc_xml(("cat", (1, 1, 9, 9)), ("cat", (20, 20, 40, 40)))
    files = {
        "voc/a.xml": first.replace("<object>", f"<object><truncated>1</truncated><pose>Left</pose>{cvat}", 1),
        "voc/b.xml": voc_xml(("dog", (1, 1, 9, 9))).replace("<object>", "<object><truncated>0</truncated>"),
        "gt.csv": "image;class;x;y;w;h;Site;depth\n"
        "b;cat;1;1;5;5;x;0,5\nc;;;;;;z;\n\na;cat;1;1;5;5;y;2\na;dog;1;1;5;5;y;3\n",
    }
    voc, table = (detmap.read_ground_truth(write(tmp_path, files) / name) for name in ("voc", "gt.csv"))
    assert voc.attribute("truncated").tolist() == [1, None, 0]
    assert {each.name: each.tolist()[0] for each in voc.attributes()} == {
        "truncated": 1,
        "pose": "Left",
        "attributes.lit": False,
        "difficult": 0,
    }
    assert {each.name: each.tolist() for each in table.attributes()} == {"Site": ["y", "x", "z"], "depth": [0.5, 2, 3]}
    assert table.attribute("site").owner == "image"


def test_metadata_is_joined_by_name_and_refused_if_it_cannot_be():
    document, detections = ground_truth(box(0, 0, 9, 9), images=[1, 2]), [box(0, 0, 9, 9, score=1)]
    metadata = {"image": ["other.jpg", "picture1"], "camera": ["a", "b"]}
    result = detmap.evaluate(document, detections, by="camera", metadata=metadata)
    assert [(entry["value"], entry["objects"]) for entry in result.slices] == [("b", 1), (None, 0)]
    assert "the metadata has no row for 1 image." in result.notices
    for images, message in [(["x", "y"], "no row for any image"), (["picture1"] * 2, "has another 'camera'")]:
        with pytest.raises(detmap.InputError, match=message):
            detmap.evaluate(document, detections, metadata={**metadata, "image": images})
    with pytest.raises(detmap.InputError, match=r"has no field 'camera'\. The fields: 'folder'"):
        detmap.evaluate(document, detections, by="camera")


def test_comparing_an_image_slice_equals_comparing_its_image_list():
    document, detections = scene(0, images=40)
    models = detections, detections[::2]
    whole = analysis.compare(
        *(detmap.evaluate(document, each) for each in models), resamples=20, by=["marked", "blurred"]
    )
    parts = (detmap.evaluate(document, each, image_list=range(0, 40, 4)) for each in models)
    assert whole.slices[1]["metrics"] == pytest.approx(analysis.compare(*parts, resamples=20).metrics, abs=1e-12)
    assert whole.slices[2]["low"] < whole.slices[2]["metrics"]["difference"] < whole.slices[2]["high"] < 0


@pytest.mark.parametrize(
    "protocol", ["coco", "voc07", load_protocol("voc12", integration="raw-trapezoid", class_weights="images")]
)
def test_the_metrics_of_an_image_are_those_of_it_alone(protocol):
    document, detections = random_scene(4, objects=25)
    columns = analysis.per_image(detmap.evaluate(document, detections, protocol=protocol), 0.3)
    for row, image in enumerate(columns["image_id"].tolist()):
        alone = detmap.evaluate(document, detections, protocol=protocol, image_list=[image], gt_box_format="xywh")
        expected = alone.at_threshold(0.3).overall._asdict() | {"AP": next(iter(alone.metrics.values()))}
        found = {key: None if np.isnan(columns[key][row]) else columns[key][row] for key in expected}
        assert found == pytest.approx(expected)


def test_the_mean_iou_is_of_the_true_positives_only():
    document = ground_truth(box(0, 0, 10, 10), box(20, 0, 30, 10), box(40, 0, 50, 10))
    detections = [box(0, 0, 10, 8, score=0.9), box(20, 0, 30, 6, score=0.8), box(40, 0, 50, 4, score=0.7)]
    result = detmap.evaluate(document, detections)
    assert [analysis.mean_iou(result, score).overall for score in (0, 0.85, 1)] == pytest.approx([0.7, 0.8, None])
    assert [row["mean_iou"] for row in analysis.mean_iou(result, 0).per_class] == pytest.approx([0.7, None])


@pytest.mark.optional
def test_the_command_shows_slices_everywhere(tmp_path, command):
    document, detections = scene(0, weak="marked")
    rows = "".join(f"{image},{'<b>' if image % 4 else 'lab'}\n" for image in range(150))
    write(tmp_path, {"gt.json": document, "dt.json": detections, "meta.csv": f"image_id,site\n{rows}"})
    gt, dt, meta, page, table = (tmp_path / name for name in ("gt.json", "dt.json", "meta.csv", "r.html", "i.csv"))
    flags = ["--by", "site", "--metadata", meta, "--json", "--resamples", "20"]
    report = json.loads(command("eval", gt, dt, *flags, "--analyze", "--report", page, "--per-image", table)[1])
    assert [entry["value"] for entry in report["slices"]] == ["<b>", "lab"]
    assert {entry["value"] for entry in report["weak_slices"]} == {"lab", True}
    assert "Weak slices" in page.read_text("utf-8")
    assert "&lt;b&gt;" in page.read_text("utf-8")
    assert len(table.read_text("utf-8").splitlines()) == 151
    assert [entry["high"] for entry in json.loads(command("compare", gt, dt, dt, *flags)[1])["slices"]] == [0, 0]
    assert command("eval", gt, dt, *flags, "--per-image", meta)[0] == 2
