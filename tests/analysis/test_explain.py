import itertools
import json
from dataclasses import fields

import numpy as np
import pytest

import detmap
from detmap.analysis.explain import explain
from detmap.analysis.explanation import Candidate, Expected
from detmap.analysis.protocol_rules import RULES
from tests.conftest import ROOT
from tests.federated_scenes import federated_scene
from tests.scenes import A, B, C, X, box, ground_truth, random_scene, write

THREE_OBJECTS = ground_truth(box(*A), box(*B), box(*C)), [box(*A, score=0.9), box(*X, score=0.8), box(*B, score=0.7)]


def text_of(explanation):
    return " ".join(str(explanation).split())


def test_every_setting_belongs_to_one_rule():
    settings = [setting for rule in RULES for setting in rule.settings]
    assert sorted([*settings, "name", "summary", "iou_type", "specialized", "fppi_points", "fppi_reading"]) == sorted(
        field.name for field in fields(detmap.Protocol)
    )


@pytest.mark.parametrize("start", ["coco", "lvis", "openimages", "ultralytics-8.3"])
def test_the_steps_add_up_to_what_eval_gives(start):
    scene = federated_scene(len(start))
    explanation = explain(*scene, protocol=start)
    assert len(explanation.metrics) == 9
    for name, difference in explanation.differences.items():
        metrics = detmap.evaluate(*scene, protocol=name).metrics
        assert explanation.metrics[name] == metrics.get("AP50", metrics.get("mAP"))
        changes = [step.change for step in difference.steps]
        assert sum(changes) == pytest.approx(explanation.metrics[name] - explanation.metrics[start], abs=1e-12)
        assert changes == sorted(changes, key=abs, reverse=True)


def test_following_the_headline_makes_the_thresholds_a_step():
    scene = random_scene(1)
    walk = explain(*scene, to="voc12", metric="AP").walk
    assert walk.start_value == detmap.evaluate(*scene).metrics["AP"]
    assert walk.end_value == detmap.evaluate(*scene, protocol="voc12").metrics["mAP"]
    assert "the IoU thresholds" in [step.rule for step in walk.causes]


@pytest.mark.parametrize(
    ("objects", "detections", "rule"),
    [
        ([box(1, 1, 10, 10)], [box(1, 1, 10, 5, score=1)], "the extra pixel"),
        ([box(*A), box(21, 1, 121, 101)], [box(*A, score=1), box(6, 1, 106, 101, score=0.5)], "the matching rule"),
        ([box(*A), box(*B, difficult=1)], [box(*A, score=1)], "crowds or difficult boxes"),
        ([box(*A)], [*[box(*X, score=1)] * 100, box(*A, score=0.5)], "the cap on detections"),
        (THREE_OBJECTS[0]["annotations"], THREE_OBJECTS[1], "the integration"),
    ],
)
def test_the_cause_is_named_first(objects, detections, rule):
    text = text_of(explain(ground_truth(*objects), detections, to="voc12"))
    assert f"cause is {rule} (" in text


@pytest.mark.parametrize("printed", ["0.6672", "66.72", "66.72 %", "66,72", 0.6672, ".667"])
def test_a_metric_is_found_however_it_is_printed(printed):
    explanation = explain(*THREE_OBJECTS, expected=printed)
    assert (explanation.closest, explanation.is_explained) == ("ultralytics-8.3", True)
    assert explanation.walk.end == "ultralytics-8.3"


def test_the_digits_say_how_close_a_match_must_be():
    assert [
        Expected.parse(text).fits(Candidate("voc12", "mAP", 0.24569)) for text in ("24.6", "24.56", "24.55", "0.2460")
    ] == [1, 1, 0, 0]


def test_a_metric_that_nothing_explains():
    explanation = explain(*THREE_OBJECTS, expected="0.53")
    assert "No protocol explains 0.53. The closest is mAP under voc07 (0.545455)" in text_of(explanation)
    assert explanation.to_dict()["expected"]["is_explained"] is False


@pytest.mark.parametrize("printed", ["high", "-1", "101", "nan", ""])
def test_what_is_no_metric_is_refused(printed):
    with pytest.raises(detmap.InputError, match=r"such as 0\.973"):
        explain(*THREE_OBJECTS, expected=printed)


@pytest.mark.parametrize("seed", range(8))
def test_the_range_of_ties_is_that_of_every_order(seed):
    rng = np.random.default_rng(seed)
    truth = ground_truth(box(*A), box(*B), box(*A, image=2), images=(1, 2))
    detections = [box(*[A, A, B, X][rng.integers(4)], image=int(rng.integers(1, 3)), score=0.5) for _ in range(4)]
    detections.append(box(*[A, X][seed % 2], score=0.9))
    figures = [
        detmap.evaluate(truth, [*order, detections[4]], protocol="voc12").metrics["mAP"]
        for order in itertools.permutations(detections[:4])
    ]
    [ties] = explain(truth, detections, protocol="voc12").ties
    assert (ties.tied, ties.lowest, ties.highest) == (4, min(figures), max(figures))


def test_the_command_takes_protocol_files(command, tmp_path):
    mine = 'extends = "coco"\nname = "coco"\nintegration = "all-point"'
    write(tmp_path, {"gt.json": THREE_OBJECTS[0], "dt.json": THREE_OBJECTS[1], "mine.toml": mine})
    files = tmp_path / "gt.json", tmp_path / "dt.json"
    status, output, _ = command("explain", *files, "--from", tmp_path / "mine.toml", "--to", "coco", "--json")
    report = json.loads(output)
    assert (status, [step["rule"] for step in report["steps"]]) == (0, ["the integration"])
    assert report["difference"] == pytest.approx(0.554455 - 0.555556, abs=1e-6)
    assert set(report["not_applicable"]) == {"dota", "dota-1.5", "lvis", "lvis-fixed", "openimages"}


def test_nothing_to_score():
    assert "every metric is n/a" in text_of(explain(ground_truth(), THREE_OBJECTS[1], expected=0.5, to="voc07"))
    assert set(explain(THREE_OBJECTS[0], []).metrics.values()) == {0}


def test_why_ultralytics_published_more(shared):
    folder = shared / "data/yolo-blood-cells"
    keywords = {"split": "test", "image_sizes": folder / "image_sizes.csv", "expected": "97.3"}
    explanation = explain(folder / "data.yaml", folder / "predictions.json", **keywords)
    assert "0.973 is AP50 under ultralytics-8.3" in text_of(explanation)
    assert "The largest cause is repeated label rows (+0.0161)" in text_of(explanation)
    assert "repeats 36 boxes exactly" in text_of(explanation)


def test_both_ends_compare_rotated_boxes_if_one_does():
    files = ROOT / "examples/dota/labelTxt", ROOT / "examples/dota/results"
    walk = explain(*files, protocol="coco", to="dota").walk
    assert walk.start_value == detmap.evaluate(*files, protocol="coco", iou_type="obb").metrics["AP50"]
    assert walk.end_value == detmap.evaluate(*files).metrics["mAP"]


def test_normalized_boxes_rule_out_the_extra_pixel():
    explanation = explain(
        ROOT / "examples/openimages/boxes.csv", ROOT / "examples/openimages/detections.csv", ignore_unknown=True
    )
    assert "`image_sizes`" in explanation.not_applicable["voc12"]


@pytest.mark.parametrize("start", ["lvis", "coco"])
def test_chosen_classes_score_as_in_eval(start):
    scene, keywords = federated_scene(3, images=2), {"classes": ["class1"], "max_dets": 30}
    for name, summary in explain(*scene, protocol=start, **keywords).summaries.items():
        assert summary == detmap.evaluate(*scene, protocol=name, **keywords).metrics


def test_ties_that_decide_the_matching_are_seen():
    truth = ground_truth(
        *(box(x, 0, x + 100, 100, image) for image, x in [(1, 40), (1, 0), (2, 20), (1, 0)]), images=(1, 2)
    )
    rows = [(1, 15, 0.5), (1, 60, 0.5), (2, 15, 0.9), (1, 0, 0.9), (1, 60, 0.5)]
    [ties] = explain(truth, [box(x, 0, x + 100, 100, image, score=score) for image, x, score in rows]).ties
    assert (ties.lowest, ties.highest) == pytest.approx((0.9505, 1), abs=1e-4)


@pytest.mark.parametrize(("printed", "may_be_chance"), [("0.6672", False), ("0.67", True), ("0.3333", True)])
def test_a_doubtful_fit_is_marked(printed, may_be_chance):
    assert explain(*THREE_OBJECTS, expected=printed).to_dict()["expected"]["may_be_chance"] is may_be_chance


@pytest.mark.parametrize(("spelling", "metric"), [("mAP", "AP"), ("map50-95", "AP"), ("mAP@0.5", "AP50")])
def test_the_walk_takes_the_usual_spellings_of_a_metric(spelling, metric):
    assert explain(*THREE_OBJECTS, to="voc07", metric=spelling).walk.measure == metric
