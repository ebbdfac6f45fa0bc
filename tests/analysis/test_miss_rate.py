import json

import numpy as np
import pytest

import detmap
from detmap.analysis.fppi import fppi_curve, miss_rate
from tests.federated_scenes import federated_scene
from tests.scenes import A, B, X, box, ground_truth, write

SCENE = (
    ground_truth(box(*A), box(*B), box(*A, image=2), box(*B, image=2), images=range(1, 11)),
    [box(*A, score=0.9), box(*X, score=0.8), box(*B, score=0.7), box(*X, score=0.6), box(*A, image=2, score=0.5)],
)
# One in four is found below FPPI 0.1, two from there, and three from 0.2.
BY_HAND = (0.75**4 * 0.5**2 * 0.25**3) ** (1 / 9)


def test_by_hand():
    result = detmap.evaluate(*SCENE)
    assert fppi_curve(result, "cat").fppi.tolist() == [0, 0.1, 0.1, 0.2, 0.2]
    assert miss_rate(result).log_average == pytest.approx(BY_HAND)


def test_no_detection_misses_all_and_no_object_is_undefined():
    assert miss_rate(detmap.evaluate(SCENE[0], [])).log_average == 1
    assert miss_rate(detmap.evaluate(ground_truth(), [])).log_average is None


@pytest.mark.parametrize("protocol", ["coco", "voc12", "lvis", "openimages", "ultralytics"])
def test_it_samples_the_curve_under_any_protocol(protocol):
    result = detmap.evaluate(*federated_scene(0, images=40), protocol=protocol, iou=[0.5, 0.7])
    for row in miss_rate(result, 0.7).per_class:
        curve = fppi_curve(result, row["name"], 0.7)
        misses = [1 - curve.recall[curve.fppi <= 10 ** (step / 4)].max(initial=0) for step in range(-8, 1)]
        assert row["log_average"] == pytest.approx(np.prod(misses) ** (1 / 9))


def test_the_command(command, tmp_path):
    write(tmp_path, {"gt.json": SCENE[0], "dt.json": SCENE[1]})
    words = "eval", tmp_path / "gt.json", tmp_path / "dt.json", "--miss-rate"
    assert f"lower is better: {BY_HAND:.3f}" in command(*words)[1]
    assert json.loads(command(*words, "--json")[1])["miss_rate"]["log_average"] == pytest.approx(BY_HAND)
