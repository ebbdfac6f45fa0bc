import re

import pytest

import detmap
from detmap.analysis import froc
from tests.scenes import random_scene


def all_kinds():
    dataset, results = random_scene(1)
    result = detmap.evaluate(dataset, results, protocol="coco")
    folds = {image["id"]: index % 2 for index, image in enumerate(dataset["images"])}
    yield result, "AP"
    yield detmap.evaluate(dataset, results, protocol="coco", folds=folds), "AP"
    yield detmap.compare(result, result, resamples=20), "difference"
    yield detmap.classification.evaluate([1, 0, 1], [0.9, 0.8, 0.4]), "roc_auc"
    yield result.at_threshold(0.5), "f1"
    yield detmap.miss_rate(result), "log_average"
    yield detmap.analysis.calibration(result), "ece"
    yield detmap.analysis.error_types(result), "missed_cost"
    yield detmap.analysis.mean_iou(result), "mean_iou"
    yield froc(result), "froc"


def test_every_kind_of_result_gives_plain_floats():
    for result, name in all_kinds():
        overall, with_classes = result.scalars("val/"), result.scalars("val/", per_class=True)
        assert f"val/{name}" in overall
        assert {type(value) for value in with_classes.values()} == {float}
        assert overall.items() <= with_classes.items()
        assert (len(with_classes) > len(overall)) == hasattr(result, "per_class")


def test_undefined_metrics_are_left_out_and_classes_get_distinct_keys_that_mlflow_takes():
    evaluator = detmap.Evaluator(names=["a/b", "a:b", "fire hydrant", "unseen"])
    boxes = [[0, 0, 10, 10]] * 4
    evaluator.update(
        [{"boxes": boxes[:2], "scores": [1, 1], "labels": [0, 3]}], [{"boxes": boxes[:3], "labels": [0, 1, 2]}]
    )
    result = evaluator.compute()

    assert result.metrics["APl"] is None
    assert result.scalars() == {key: value for key, value in result.metrics.items() if value is not None}
    scalars = result.scalars(per_class=True)
    assert {key: value for key, value in scalars.items() if key.startswith("AP_per_class/")} == pytest.approx(
        {"AP_per_class/a_b.0": 1, "AP_per_class/a_b.1": 0, "AP_per_class/fire hydrant": 0}
    )
    assert all(re.fullmatch(r"[\w\-. /]+", key) for key in scalars)
