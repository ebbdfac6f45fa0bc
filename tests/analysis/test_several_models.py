"""Several models against a baseline: the table, the gate, and the objects that changed."""

import csv
import json

import numpy as np
import pytest

import detmap
from detmap import analysis, classification
from detmap.analysis.comparison import intervals
from detmap.detection.summary import terms_of
from detmap.ranking.resampling import interval
from tests.scenes import box, ground_truth, random_scene

IMAGES = 40
NAMES = ["ant", "bee", "cat"]


def corners(label):
    return 100 * label, 0, 100 * label + 50, 50


def model(**missed):
    """Find every object, except those of a class in the first `missed[class]` images."""
    return [
        box(*corners(label), image=image, label=label, score=0.9)
        for label, name in enumerate(NAMES, 1)
        for image in range(missed.get(name, 0), IMAGES)
    ]


TRUTH = ground_truth(
    *(box(*corners(at), image=image, label=at) for at in (1, 2, 3) for image in range(IMAGES)),
    images=range(IMAGES),
    names=NAMES,
)
MODELS = {"old.json": model(bee=20), "same.json": model(bee=20), "traded.json": model(ant=1, cat=10)}


@pytest.fixture
def files(tmp_path):
    for name, content in {"gt.json": TRUTH, **MODELS}.items():
        (tmp_path / name).write_text(json.dumps(content))
    return [tmp_path / name for name in ("gt.json", *MODELS)]


def test_each_model_is_compared_with_the_first_as_if_alone(command, files):
    status, out, _ = command("compare", *files, "--resamples", 100, "--json")
    printed = json.loads(out)
    assert (status, printed["version"], printed["inputs"]) == (0, detmap.__version__, list(map(str, files)))
    results = [detmap.evaluate(TRUTH, each) for each in MODELS.values()]
    for entry, name, result in zip(printed["models"], MODELS, results, strict=True):
        alone = detmap.compare(results[0], result, resamples=100).metrics
        assert (entry["name"], entry["value"]) == (name, result.metrics["AP"])
        assert [entry[key] for key in ("difference", "low", "high")] == [
            alone["difference"],
            alone["low"],
            alone["high"],
        ]
    traded = printed["models"][2]
    assert (traded["better_classes"], traded["worse_classes"]) == (["bee"], ["cat"])
    assert (traded["fixed"]["count"], traded["broken"]["count"]) == (20, 11)


def test_the_classes_that_moved_are_marked_and_come_first(command, files):
    lines = command("compare", *files, "--resamples", 100)[1].split("\n\n")[1].splitlines()
    assert [word for word in lines[0].split() if word.endswith(".json")] == list(MODELS)
    assert [(line.split()[0], "*" in line) for line in lines[2:]] == [("cat", True), ("bee", True), ("ant", False)]


def test_a_class_fails_the_gate_only_if_it_clearly_falls_by_more(command, files):
    status, _, error = command("compare", *files, "--resamples", 100, "--fail-on-drop", 0.02)
    assert (status, error.count("failed:")) == (1, 1)  # ant falls by 0.03, but in one image
    assert "traded.json: AP of 'cat'" in error
    assert command("compare", *files, "--resamples", 100, "--fail-on-drop", 0.3)[0] == 0
    assert command("compare", *files[:3], "--resamples", 100, "--fail-on-drop", 0)[0] == 0


def test_the_headline_fails_the_gate_even_if_its_interval_holds_zero():
    a, b = (detmap.evaluate(TRUTH, each, protocol="voc12") for each in (model(), model(ant=1, bee=1, cat=1)))
    comparison = detmap.compare(a, b, resamples=100)
    assert comparison.metrics["high"] == 0
    assert (len(comparison.drops(0.02)), comparison.drops(1 / IMAGES)) == (1, [])


def test_a_lower_miss_rate_is_better_and_passes_the_gate():
    good, bad = (detmap.evaluate(TRUTH, each, protocol="crowdhuman") for each in (model(ant=4), model(ant=20)))
    improved, worsened = (detmap.compare(*pair, metric="MR", resamples=100) for pair in ((bad, good), (good, bad)))
    assert improved.metrics["difference"] < -0.02
    assert (improved.drops(0.02), improved.verdict[:11]) == ([], "B is better")
    assert worsened.drops(0.02)
    assert f"**{good.metrics['MR']:.3f}**" in detmap.report.as_markdown(worsened).split("(all)")[1].splitlines()[0]


def test_files_of_one_name_are_told_apart_by_their_folders(command, files, tmp_path):
    runs = [tmp_path / run / "predictions.json" for run in ("run1", "run2")]
    for path in runs:
        path.parent.mkdir()
        path.write_text(files[1].read_text())
    printed = json.loads(command("compare", files[0], *runs, "--resamples", 1, "--json")[1])
    assert [entry["name"][:4] for entry in printed["models"]] == ["run1", "run2"]


def test_changed_objects_are_the_same_objects_in_any_order_of_the_labels(command, files, tmp_path):
    backward = TRUTH | {"annotations": TRUTH["annotations"][::-1]}
    results = detmap.evaluate(TRUTH, model(ant=2)), detmap.evaluate(backward, model(ant=1, cat=1))
    columns = analysis.changed_objects(*results).columns
    rows = list(zip(*(columns[key].tolist() for key in ("change", "image_id", "class", "left")), strict=True))
    assert rows == [("broken", 0, "cat", 300), ("fixed", 1, "ant", 100)]
    assert analysis.changed_objects(*results, {"ant": 0.5, "bee": 0.5, "cat": 0.95}).count("broken") == 0

    assert command("compare", *files, "--resamples", 1, "--changes", tmp_path / "changes.csv")[0] == 0
    written = list(csv.DictReader((tmp_path / "changes.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["model"], row["change"]) for row in written] == [("traded.json", "broken")] * 11 + [
        ("traded.json", "fixed")
    ] * 20


def test_a_limit_that_nobody_chose_cannot_hide_a_difference():
    boxes = np.array([[20.0 * at, 0, 20 * at + 10, 10] for at in range(300)])

    def streamed(found, **options):
        evaluator = detmap.Evaluator(**options)
        detections = {"boxes": boxes[:found], "labels": np.ones(found, int), "scores": np.linspace(1, 0.5, found)}
        evaluator.update([detections], [{"boxes": boxes, "labels": np.ones(300, int)}])
        return evaluator.compute()

    with pytest.raises(detmap.InputError, match=r"(?s)200 of the 300 objects.*max_dets="):
        detmap.compare(streamed(150), streamed(300))
    for options, difference in (({"max_dets": 300}, 0.5), ({"protocol": "coco"}, 0)):
        comparison = detmap.compare(streamed(150, **options), streamed(300, **options), resamples=1)
        assert comparison.metrics["difference"] == pytest.approx(difference, abs=0.01)


def test_three_classifiers():
    labels, scores = [0, 0, 1, 1], ([1, 3, 2, 4], [1, 2, 3, 4], [4, 3, 2, 1])
    comparison = detmap.compare(
        *(classification.evaluate(labels, np.divide(each, 5)) for each in scores), names=list("xyz")
    )
    assert [(entry["name"], entry["difference"]) for entry in comparison.models] == [
        ("x", 0),
        ("y", 0.25),
        ("z", -0.75),
    ]
    assert [sentence[:2] for sentence in comparison.drops(0.1)] == ["z:"]


@pytest.mark.parametrize("protocol", ["coco", "voc07", "voc12", "ultralytics"])
def test_the_quick_ap_of_a_resample_is_the_mean_of_the_whole_curve(protocol):
    for seed in range(5):
        result = detmap.evaluate(*random_scene(seed), protocol=protocol)
        row, classes = next(iter(result.protocol.summary_rows().values())), len(result.per_class)
        weights = np.random.default_rng(seed).integers(0, 11, len(result.matches.images), np.int32)
        quick, whole = (terms_of(result.ranking, row, weights, each).per_class(classes) for each in ("ap", "precision"))
        np.testing.assert_allclose(quick, whole, atol=1e-14)


def test_the_intervals_of_many_classes_are_those_of_each():
    draws = np.random.default_rng(0).normal(size=(50, 30))
    draws[draws > np.linspace(-4, 4, 30)] = np.nan
    np.testing.assert_array_equal(np.array(list(map(interval, draws.T)), float), intervals(draws.T))


@pytest.mark.optional
def test_the_plots_overlay_the_models(command, files, tmp_path):
    assert command("compare", *files, "--resamples", 1, "--plots", tmp_path / "plots", "--plot-format", "svg")[0] == 0
    for name in ("precision-recall", "precision-recall-per-class"):
        drawing = (tmp_path / f"plots/{name}.svg").read_text()
        assert [model for model in MODELS if model in drawing] == list(MODELS)


@pytest.mark.parametrize(("threshold", "broken"), [(0.5, 11), (0.95, 0)])
def test_the_command_counts_changed_objects_at_a_given_threshold(command, files, threshold, broken):
    printed = json.loads(command("compare", *files, "--resamples", 10, "--threshold", threshold, "--json")[1])
    assert (printed["models"][2]["thresholds"], printed["models"][2]["broken"]["count"]) == ([threshold] * 2, broken)


def test_each_interval_names_its_model_where_there_are_several(command, files):
    several, two = (command("compare", *given, "--resamples", 10)[1] for given in (files, files[:3]))
    assert ("95% interval of B" in several, "95% interval of C" in several, "interval of" in two) == (True, True, False)
