import csv
import json
import subprocess
import sys

import pytest

import detmap
from detmap import analysis, classification
from tests.report.scenes import confusing_scene
from tests.scenes import write


def test_every_answer_is_in_the_json_as_the_library_gives_it(command, files):
    words = "--threshold 0.5 --analyze --target-precision 0.9 --target-recall 0.4 --analysis-iou 0.75 --json"
    status, out, _ = command("eval", *files, *words.split())
    result = detmap.evaluate(*files, threshold=0.5)
    answers = {
        "target_precision": analysis.threshold_for_precision(result, 0.9, iou=0.75).to_dict(),
        "target_recall": analysis.threshold_for_recall(result, 0.4, iou=0.75).to_dict(),
    }
    for name in ("at_threshold", "best_f1", "confusion_matrix", "error_types", "calibration"):
        answers[name] = getattr(analysis, name)(result, iou=0.75).to_dict()
    for name in ("worst_images", "likely_missing_labels", "likely_wrong_classes", "likely_bad_boxes"):
        answers[name] = getattr(analysis, name)(result, iou=0.75)
    answers |= {"mean_iou": analysis.mean_iou(result, iou=0.75).to_dict(), "weak_slices": [], "slices": []}
    record = {"version": detmap.__version__, "inputs": list(map(str, files))}
    assert (status, json.loads(out)) == (0, record | result.to_dict() | answers)


def test_the_terminal_gets_every_section_and_no_control_character(command, files):
    status, out, _ = command("eval", *files, "--threshold", 0, "--analyze", "--miss-rate")
    assert status == 0
    assert "\x1b" not in out
    for title in (
        "At a score of 0 or more",
        "Best F1",
        "Confusion matrix",
        "Errors at",
        "Calibration",
        "Likely missing",
    ):
        assert out.count(f"\n\n{title}") == 1


def test_a_gate_may_name_what_a_threshold_reaches(command, files):
    assert command("eval", *files, "--threshold", 0.75, "--fail-under", "precision=1")[0] == 0
    assert command("eval", *files, "--threshold", 0.65, "--fail-under", "precision=1")[0] == 1


def test_outcomes_are_a_csv_without_formulas(command, files, tmp_path):
    assert command("eval", *files, "--outcomes", tmp_path / "rows.csv")[0] == 0
    with open(tmp_path / "rows.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["outcome"] for row in rows] == ["TP", "FP", "TP", "TP", "FP", "FN", "FN"]
    assert [rows[0][key] for key in ("class", "score", "object", "near_object")] == ["行人", "0.9", "0", ""]
    assert [rows[5][key] for key in ("image", "class", "score")] == ["'=1+1<b>.png", "'=cmd()\x1b[2J\\ud800", ""]


@pytest.mark.parametrize(
    ("words", "module", "package"),
    [
        ("eval no.json no.json --plots out", "matplotlib", "matplotlib"),
        ("eval no.json no.json --report out.html", "jinja2", "jinja2"),
        ("eval no.json no.json --images photos --overlays out", "cv2", "opencv-python"),
        ("classify no.csv --label y --score s --report out.html", "jinja2", "jinja2"),
    ],
)
def test_a_missing_library_is_named_before_any_reading(command, monkeypatch, words, module, package):
    monkeypatch.setitem(sys.modules, module, None)
    status, _, err = command(*words.split())
    assert status == 2
    assert f"pip install {package}" in err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--outcomes dt.json", "is also an input"),
        ("--outcomes nowhere/rows.csv", "there is no folder nowhere"),
        ("--outcomes rows.csv --csv ./rows.csv", "named for two outputs"),
        pytest.param("--overlays out", "Give their folder with --images", marks=pytest.mark.optional),
        ("--link-images", "Give its file with --report"),
        ("--plot-format pdf", "Give their folder with --plots"),
        ("--threshold nan", "must be a finite score"),
        ("--target-recall 90", "expected a fraction"),
        ("--analysis-iou 0.3 --csv rows.csv", "IoU 0.3 was not evaluated"),
    ],
)
def test_a_mistaken_flag_is_refused_and_nothing_is_written(command, files, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    status, out, err = command("eval", *files, *words.split())
    assert (status, out, sorted(tmp_path.iterdir())) == (2, "", sorted(files))
    assert message in err


def test_plain_eval_imports_nothing_that_analyses_or_draws(files):
    script = "import sys; from detmap.cli.main import main; main(sys.argv[1:]); print(*sys.modules, file=sys.stderr)"
    run = subprocess.run([sys.executable, "-c", script, "eval", *files], capture_output=True, check=True)
    unwanted = ("matplotlib", "jinja2", "cv2", "PIL", "detmap.analysis.", "detmap.report.")
    assert [name for name in run.stderr.decode().split() if name.startswith(unwanted)] == []


def test_a_notebook_gets_a_table_in_which_names_are_text(files):
    result = detmap.evaluate(*files, threshold=0.5)
    classifier = classification.evaluate(["<img>", "b", "c"], predicted=["<img>", "b", "b"])
    assert "<td>行人</td><td>2</td><td>3</td>" in result._repr_html_()
    for shown in (result, analysis.compare(result, result, resamples=2), classifier):
        assert "<img" not in shown._repr_html_()
        assert "&lt;img" in shown._repr_html_()


def test_with_folds_the_answers_are_pooled_and_their_notices_kept(command, files, tmp_path):
    files[1].write_text(files[1].read_text().replace("0.9", "9"))
    (tmp_path / "folds.csv").write_text("image,fold\n1,a\n2,b\n3,b\n")
    status, out, _ = command("eval", *files, "--folds", tmp_path / "folds.csv", "--analyze", "--json")
    assert (status, json.loads(out)["error_types"]) == (0, analysis.error_types(detmap.evaluate(*files)).to_dict())
    assert json.loads(out)["notices"][-1].startswith("Left out: calibration needs scores from 0 to 1")


def test_an_output_cannot_replace_a_file_of_an_input_folder(command, tmp_path):
    write(tmp_path, {"gt/1.txt": "cat 1 1 9 9\n", "dt/1.txt": "cat 0.9 1 1 9 9\n", "dt/rows.csv": ""})
    words = "eval", tmp_path / "gt", tmp_path / "dt", "--dt-format", "text", "--outcomes"
    assert command(*words, tmp_path / "gt/1.txt")[0] == 2
    assert (tmp_path / "gt/1.txt").read_text() == "cat 1 1 9 9\n"
    assert command(*words, tmp_path / "dt/rows.csv")[0] == 0


def test_a_classifiers_calibration_is_in_the_json(command, tmp_path):
    write(tmp_path, {"scores.csv": "y,s\n1,0.75\n0,0.75\n"})
    out = command("classify", tmp_path / "scores.csv", "--label", "y", "--score", "s", "--calibration", "--json")[1]
    assert json.loads(out)["calibration"]["ece"] == 0.25


@pytest.mark.optional
def test_a_class_agnostic_result_has_a_report(tmp_path):
    pytest.importorskip("jinja2")
    result = detmap.evaluate(*confusing_scene(3, images=40), class_agnostic=True)

    detmap.report.write_report(result, tmp_path / "page.html")

    suspect = analysis.likely_missing_labels(result)[0]
    assert json.dumps(f"all classes in {suspect['image']}") in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["out", "out/"])
def test_a_report_without_a_suffix_is_refused(command, files, tmp_path, name):
    for words in (["eval", *files], ["compare", *files, files[1]]):
        status, _, messages = command(*words, "--report", f"{tmp_path}/{name}")
        assert (status, "End the name in .html" in messages, (tmp_path / "out").exists()) == (2, True, False)
