import json
import math
import subprocess
import sys

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import detmap
from detmap import analysis, classification
from detmap.ranking.resampling import Resampler
from tests.oracles import pycocotools_metrics
from tests.scenes import A, X, box, ground_truth, random_scene, write


def untied(detections, seed):
    scores = np.random.default_rng(seed).random(len(detections))
    return [each | {"score": score} for each, score in zip(detections, scores.tolist(), strict=True)]


@pytest.mark.parametrize("seed", range(3))
def test_one_resample_is_pycocotools_on_the_resampled_data_set(seed):
    truth, detections = random_scene(seed)
    sides = untied(detections, 1), untied(detections[::2], 2)
    ids = sorted(image["id"] for image in truth["images"])
    drawn = np.repeat(ids, Resampler(1, seed).weights(0, np.ones(len(ids), bool))).tolist()

    def repeated(records):
        return [
            each | {"image_id": at} for at, image in enumerate(drawn) for each in records if each["image_id"] == image
        ]

    objects = [{key: each[key] for key in each if key != "id"} for each in repeated(truth["annotations"])]
    resampled = ground_truth(*objects, images=range(len(drawn)), names="abcd")
    a, b = (pycocotools_metrics(resampled, repeated(side))[0] for side in sides)

    metrics = analysis.compare(*(detmap.evaluate(truth, side) for side in sides), resamples=1, seed=seed).metrics
    assert metrics["low"] == metrics["high"] == pytest.approx(b - a, abs=1e-12)


def simulated(rng, images):
    """Two detectors, the second a little better, that both suffer on the same hard images."""
    image = np.repeat(np.arange(images), rng.integers(1, 5, images))
    hardness, left = rng.random(images)[image], 200.0 * (np.arange(len(image)) % 4)
    objects = [box(x, 0, x + 100, 100, image=at) for at, x in zip(image.tolist(), left.tolist(), strict=True)]
    truth = detmap.read_ground_truth(ground_truth(*objects, images=range(images), names=["cat"]))
    results = []
    for skill in (0.9, 1.0):
        is_found = rng.random(len(image)) < skill - 0.5 * hardness
        score = rng.random(len(image)) + 0.4 * is_found - 0.3 * hardness
        size = np.full(len(image), 100)
        rows = np.column_stack([image, left, np.where(is_found, 0, 300), size, size, score, size // 100])
        results.append(detmap.evaluate(truth, rows, protocol="voc12"))
    return results


def test_the_interval_covers_the_true_difference_about_95_times_in_100():
    rng = np.random.default_rng(0)
    a, b = simulated(rng, 40_000)
    true_difference, runs = b.metrics["mAP"] - a.metrics["mAP"], 120
    with detmap._utils.parallel.thread_limit(1):
        detections = [analysis.compare(*simulated(rng, 80), resamples=100, seed=run).metrics for run in range(runs)]
    covered = sum(each["low"] <= true_difference <= each["high"] for each in detections)
    assert abs(covered / runs - 0.95) < 2.5 * math.sqrt(0.95 * 0.05 / runs)


def test_the_verdict_follows_the_interval_and_the_seed_fixes_it():
    a, b = simulated(np.random.default_rng(1), 600)
    better, worse, same = (analysis.compare(*pair, resamples=100) for pair in ((a, b), (b, a), (a, a)))
    assert better.verdict.startswith("B is better: mAP changes by +0.")
    assert worse.verdict.startswith("B is worse")
    assert same.verdict.startswith("No clear difference")
    assert better.per_class == [{"name": "cat", "objects": a.per_class[0]["objects"], "images": 600, **better.metrics}]
    assert better == analysis.compare(a, b, resamples=100) != analysis.compare(a, b, resamples=100, seed=1)


def test_one_object_gives_no_verdict_however_many_images_are_empty():
    truth = ground_truth(box(*A), images=range(50))
    a, b = (detmap.evaluate(truth, [box(*corners, score=0.9)]) for corners in (X, A))
    assert analysis.compare(a, b, resamples=100).verdict.startswith("Too little data to tell")


def test_results_of_different_things_are_refused():
    truth, detections = random_scene(0)
    result = detmap.evaluate(truth, detections)
    with pytest.raises(detmap.InputError, match="differ in max_detections"):
        analysis.compare(result, detmap.evaluate(truth, detections, max_dets=5))
    first, *others = truth["annotations"]
    for changed in ([], [first | {"bbox": [3, 3, 3, 3]}], [first | {"iscrowd": 1 - first["iscrowd"]}]):
        with pytest.raises(detmap.InputError, match="different images or objects"):
            analysis.compare(result, detmap.evaluate(truth | {"annotations": changed + others}, detections))
    assert analysis.compare(result, detmap.evaluate(truth | {"annotations": [*others, first]}, detections), resamples=1)
    with pytest.raises(detmap.InputError, match="there is no metric 'mAP60'"):
        analysis.compare(result, result, metric="mAP60")


def test_the_command_joins_classes_by_name(command, tmp_path):
    files = {
        "gt/1.txt": "dog 1 1 50 50\n",
        "a/1.txt": "ant 0.9 1 1 9 9\ndog 0.5 1 1 50 50\n",
        "b/1.txt": "dog 0.5 1 1 50 40\n",
    }
    write(tmp_path, files)
    status, out, _ = command(
        "compare", *(tmp_path / name for name in ("gt", "a", "b")), "--metric", "AP", "--json", "--resamples=9"
    )
    figures = {"a": 1, "b": 0.6, "difference": -0.4, "low": -0.4, "high": -0.4}
    assert (status, json.loads(out)["metrics"]) == (0, pytest.approx(figures))
    assert json.loads(out)["per_class"] == [pytest.approx({"name": "dog", "objects": 1, "images": 1, **figures})]


def test_two_columns_get_delongs_test(command, tmp_path):
    rng = np.random.default_rng(0)
    label = rng.random(120) < 0.4
    old, new = (rng.normal(label * gap).round(1) for gap in (0.6, 1.6))
    lines = [f"{'spam' if is_spam else 'ham'},{a},{b}\n" for is_spam, a, b in zip(label, old, new, strict=True)]
    table = write(tmp_path, {"scores.csv": "label,old,new\n" + "".join(lines)}) / "scores.csv"
    wins = [np.sign(score[label][:, None] - score[~label]) / 2 + 0.5 for score in (old, new)]
    covariance = sum(np.cov([each.mean(axis=axis) for each in wins]) / wins[0].shape[1 - axis] for axis in (0, 1))
    error = math.sqrt(covariance[0, 0] + covariance[1, 1] - 2 * covariance[0, 1])
    a, b = roc_auc_score(label, old), roc_auc_score(label, new)

    status, out, _ = command(
        "compare", table, "--label", "label", "--score", "old", "new", "--positive", "spam", "--json"
    )
    expected = {"a": a, "b": b, "difference": b - a, "low": b - a - 1.959964 * error, "high": b - a + 1.959964 * error}
    assert (status, json.loads(out)["metrics"]) == (0, pytest.approx(expected))
    assert json.loads(out)["p_value"] == pytest.approx(1 - math.erf((b - a) / error / math.sqrt(2)))
    assert command("compare", table, "--label", "label", "--score", "old")[0] == 2


def test_classifiers_must_share_their_labels():
    a, b = (classification.evaluate(labels, [0.1, 0.4, 0.3, 0.9]) for labels in ([0, 0, 1, 1], [0, 1, 0, 1]))
    assert analysis.compare(a, a).to_dict()["p_value"] == 1
    with pytest.raises(detmap.InputError, match="different labels"):
        analysis.compare(a, b)


def test_the_ground_truth_may_come_through_a_pipe(tmp_path):
    write(tmp_path, {"a.json": [box(*X, score=0.9), box(*A, score=0.8)], "b.json": [box(*A, score=0.9)]})
    words = [
        sys.executable,
        "-m",
        "detmap",
        "compare",
        "-",
        tmp_path / "a.json",
        tmp_path / "b.json",
        "--json",
        "--resamples=9",
    ]
    run = subprocess.run(words, input=json.dumps(ground_truth(box(*A))), capture_output=True, text=True, check=True)
    assert json.loads(run.stdout)["metrics"]["difference"] == pytest.approx(0.5)


def test_results_of_different_shapes_are_refused_by_name():
    square = {"segmentation": [[0, 0, 9, 0, 9, 9, 0, 9]]}
    objects = ground_truth(box(0, 0, 9, 9, **square))
    objects["images"][0] |= {"width": 20, "height": 20}
    a, b = (detmap.evaluate(objects, [box(0, 0, 9, 9, score=1, **square)], iou_type=each) for each in ("bbox", "segm"))
    with pytest.raises(detmap.InputError, match="different shapes: one with iou_type bbox, one with segm"):
        analysis.compare(a, b)
    assert analysis.compare(a, a, metric="mAP75", resamples=2).metric == "AP75"
