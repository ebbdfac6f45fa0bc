import json

import numpy as np
import pytest

import detmap
from detmap.analysis.fppi import froc
from tests.federated_scenes import federated_scene
from tests.scenes import A, B, X, box, ground_truth, write

OBJECTS = ground_truth(box(*A), box(*B), images=range(1, 5))
RANKED = [box(*A, score=0.9), box(*X, score=0.8), box(*B, score=0.7)]


def slow_recall(curve, images, rate):
    points = [(0, 0)]
    for score in sorted(set(curve.score), reverse=True):
        last = np.flatnonzero(curve.score >= score)[-1]
        points.append((curve.false_positives[last] / images, curve.recall[last]))
    left, low = max(point for point in points if point[0] <= rate)
    right, high = min((point for point in points if point[0] > rate), default=(np.inf, low))
    return low + (high - low) * (rate - left) / (right - left)


def test_a_vertical_step_counts_with_its_top():
    assert froc(detmap.evaluate(OBJECTS, RANKED)).per_class[0]["recall"] == [0.5, 1, 1, 1, 1, 1, 1]


def test_equal_scores_make_one_sloping_step():
    tied = [{**each, "score": 0.5} for each in RANKED]
    assert froc(detmap.evaluate(OBJECTS, tied), fppi=[0, 0.0625, 0.25]).per_class[0]["recall"] == [0, 0.25, 1]


def test_no_detection_scores_zero_and_no_object_is_undefined():
    assert froc(detmap.evaluate(OBJECTS, [])).score == 0
    assert froc(detmap.evaluate(ground_truth(), [])).score is None


@pytest.mark.parametrize("protocol", ["coco", "voc12", "lvis"])
def test_it_equals_walking_along_the_curve(protocol):
    result = detmap.evaluate(*federated_scene(0, images=13), protocol=protocol, iou=[0.5, 0.7])
    scored = froc(result, 0.7)
    assert scored.per_class
    for row in scored.per_class:
        expected = [slow_recall(result.curve(row["name"], 0.7), 13, rate) for rate in scored.fppi]
        assert row["recall"] == pytest.approx(expected)


@pytest.mark.parametrize("fppi", [[], [-1], ["1"], [np.nan]])
def test_impossible_rates_are_refused(fppi):
    with pytest.raises(detmap.InputError, match="false positives per image"):
        froc(detmap.evaluate(OBJECTS, RANKED), fppi=fppi)


def test_the_command(command, tmp_path):
    write(tmp_path, {"gt.json": OBJECTS, "dt.json": RANKED})
    output = command("eval", tmp_path / "gt.json", tmp_path / "dt.json", "--froc", "--json")
    assert json.loads(output[1])["froc"]["score"] == 6.5 / 7
