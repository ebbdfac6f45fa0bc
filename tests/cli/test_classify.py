import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_curve

from detmap.classification import evaluate_table

EXAMPLES = Path(__file__).parents[2] / "examples" / "classification"
BINARY = ("--label", "label", "--score", "score")
TAGS = "id,a,b\n1,1,0\n2,0,1\n"


@pytest.fixture
def classify(command, tmp_path):
    """Run the command on tables given as text. Returns the JSON, or the refusal."""

    def run(tables, *flags):
        paths = [tmp_path / name for name in ("labels.csv", "scores.csv")[: len(tables)]]
        for path, text in zip(paths, tables, strict=True):
            path.write_text(text, encoding="utf-8")
        status, out, err = command("classify", *paths, *flags, "--json")
        assert (status, bool(out)) in ((0, True), (2, False))
        return err if status else json.loads(out)

    return run


def test_the_table_shows_the_matrix_and_the_majority_beside_accuracy(command):
    flags = "--label", "truth", "--predicted", "answer", "--positive", "spam"
    lines = [line.split() for line in command("classify", EXAMPLES / "mails.csv", *flags)[1].splitlines()]
    assert lines[3:5] == [["ham", "TN", "1", "FP", "1"], ["spam", "FN", "1", "TP", "2"]]
    assert [line[:2] for line in lines[6:8]] == [["accuracy", "0.600"], ["majority_accuracy", "0.600"]]


def test_labels_are_text_unless_all_are_numbers(classify):
    flags = "--label", "y", "--predicted", "p"
    assert classify(["y,p\n01,1\n1,1\nNA,NA\n"], *flags)["classes"] == ["01", "1", "NA"]
    numbers = classify(["y,p\n10,10.0\n2,2.0\n1,+1\n"], *flags)
    assert (numbers["classes"], numbers["metrics"]["accuracy"]) == (["1", "2", "10"], 1)


@pytest.mark.parametrize(
    ("labels", "headers"),
    [
        ("cat dog car", "car dog cat"),
        ("cat cow car", "p_car p_cow p_cat"),
        ("cat dog car", "P(Car) P(Dog) P(Cat)"),
        ("cat dog car", "car_score dog_score cat_score"),
        ("10 11 12", "p12 p11 p10"),
        ("0.0 1.0 2.0", "prob_2 prob_1 prob_0"),
        ("猫 狗 鸟", "概率鸟 概率狗 概率猫"),
        ("猫 狗 鸟", "鸟的概率 狗的概率 猫的概率"),
        ("猫 熊猫 小熊猫", "小熊猫的概率 熊猫的概率 猫的概率"),
        ("猫 猫头鹰 猫鼬", "是猫鼬的可能性 是猫头鹰的可能性 是猫的可能性"),
        ("ねこ いぬ とり", "とりの確率 いぬの確率 ねこの確率"),
        ("แมว หมา นก", "โอกาสนก โอกาสหมา โอกาสแมว"),
        ("猫 狗 鸟", "P(鸟) 狗概率 猫的概率"),
        ("1 10 11", "11类 10类 1类"),
        ("cat bobcat dog", "dogScore bobcatScore catScore"),
        ("cat pig dog", "dog_score pig p_cat"),
        ("cat dog eel", "probeel probdog probcat"),
    ],
)
def test_columns_of_scores_belong_to_classes_by_header(classify, labels, headers):
    rows = [f"{label},{scores}" for label, scores in zip(labels.split(), ("0,0,1", "0,1,0", "1,0,0"), strict=True)]
    table = "\n".join([",".join(["y", *headers.split()]), *rows])
    assert classify([table], "--label", "y", "--score", *headers.split())["metrics"]["accuracy"] == 1


def test_two_tables_join_by_id_and_header(classify):
    assert classify([TAGS, "b;id;a\n0,9;2.0;0,1\n0,2;1.0;0,8\n"], "--id", "id")["metrics"]["hamming_loss"] == 0
    truth = "id,y\n01,cat\n1,dog\n2,eel\n"
    scores = "id,eel,dog,cat,fold\n2,1,0,0,b\n1,0,1,0,a\n01,0,0,1,a\n"
    report = classify([truth, scores], "--id", "id", "--label", "y", "--fold", "fold")
    assert [(fold["name"], fold["rows"], fold["accuracy"]) for fold in report["folds"]] == [("a", 2, 1), ("b", 1, 1)]
    answers = "id,y\n2,eel\n1,cat\n01,cat\n"
    report = classify([truth, answers], "--id", "id", "--label", "y", "--predicted", "y")
    assert report["confusion_matrix"] == [[1, 0, 0], [1, 0, 0], [0, 0, 1]]


def test_a_column_of_text_in_one_table_is_no_label(classify):
    report = classify(["id,a,b,remark\n1,1e0,0,\n2,0,1,blurred\n", TAGS], "--id", "id")
    assert (report["classes"], report["metrics"]["hamming_loss"]) == (["a", "b"], 0)
    assert "'remark'" in report["notices"][0]


def test_a_solution_and_a_submission_may_share_their_header(classify):
    tables = ["id,y,fold\n1,1,a\n2,0,a\n", "id,y,fold\n2,.1,b\n1,.9,a\n"]
    assert classify(tables, "--id", "id", "--label", "y")["metrics"]["roc_auc"] == 1
    assert "disagree on 'fold'" in classify(tables, "--id", "id", "--label", "y", "--fold", "fold")


@pytest.mark.parametrize(("header", "is_negative"), [("p_0", True), ("P(0)", True), ("p_1", False), ("epoch_0", False)])
def test_a_score_named_after_the_negative_class_is_refused_if_it_favours_that_class(classify, header, is_negative):
    flags = "--label", "y", "--score", header
    assert ("is named after '0'" in classify([f"y,{header}\n1,.1\n0,.9\n"], *flags)) == is_negative
    notices = classify([f"y,{header}\n1,.9\n0,.1\n"], *flags)["notices"]
    assert ("named after the other class" in notices[0]) == is_negative


def test_parquet_and_data_frames_give_the_csv_result(tmp_path):
    frame = pd.read_csv(EXAMPLES / "screening.csv").astype({"label": float})
    frame.to_parquet(tmp_path / "table.parquet")
    sources = EXAMPLES / "screening.csv", frame, tmp_path / "table.parquet"
    first, *others = (evaluate_table(each, label="label", score="score", fold="fold").to_dict() for each in sources)
    assert others == [first, first]


def test_curves_and_classes_are_written_as_csv(command, tmp_path):
    (tmp_path / "in.csv").write_text("label,score\n=x,0.9\ny,0.5\n=x,0.5\n")
    outputs = "--curves", tmp_path / "curves.csv", "--csv", tmp_path / "classes.csv"
    assert command("classify", tmp_path / "in.csv", *BINARY, "--positive", "=x", *outputs)[0] == 0
    curves, classes = (list(csv.DictReader(path.read_text("utf-8-sig").splitlines())) for path in outputs[1::2])
    assert [(row["threshold"], row["tp"], row["fp"], row["mcc"]) for row in curves] == [
        ("0.9", "1", "0", "0.5"),
        ("0.5", "2", "1", ""),
    ]
    assert (classes[0]["name"], classes[0]["roc_auc"]) == ("'=x", "0.75")
    assert "also an input" in command("classify", tmp_path / "in.csv", *BINARY, "--csv", tmp_path / "in.csv")[2]


def test_curves_that_are_written_in_parts_are_whole_and_in_order(command, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"label": random.integers(0, 2, 40_000), "score": random.random(40_000)})
    table.to_parquet(tmp_path / "in.parquet")
    assert command("classify", tmp_path / "in.parquet", *BINARY, "--curves", tmp_path / "curves.csv")[0] == 0
    curves = pd.read_csv(tmp_path / "curves.csv")
    expected = roc_curve(table.label, table.score, drop_intermediate=False)
    np.testing.assert_allclose(curves[["type_i_error", "recall", "threshold"]], np.transpose(expected)[1:], atol=1e-12)


def test_a_gate_sets_the_exit_status(command):
    words = "classify", EXAMPLES / "screening.csv", *BINARY, "--fail-under"
    gates = {"roc_auc=0.5": 0, "AUC=0.5": 0, "roc_auc=1": 1, "AP=1": 1, "AP50=1": 2, "type_i_error=0": 2}
    gates["Type-I-Error=0"] = 2
    assert {gate: command(*words, gate)[0] for gate in gates} == gates


@pytest.mark.parametrize(
    ("tables", "flags", "words"),
    [
        (["label,score\n"], BINARY, "no rows"),
        (["label,score\n1,0.5\n0,NaN\n"], BINARY, "line 3: 'score' is empty or NaN"),
        (["label,score\n1,0.5\n,0.2\n"], BINARY, "line 3: 'label' is empty"),
        (["label,score\nyes,0.5\nno,0.2\n"], BINARY, "--positive"),
        (["label,p\nyes,no\nno,no\n"], ("--label", "label", "--predicted", "p"), "--positive"),
        (["label,score\n1,0.5\n"], ("--score", "score"), "--label"),
        (["label,score\n1,0.5\n"], ("--label", "label"), "--score"),
        (["label,score\n1,0.5\n"], ("--label", "label", "--score", "label"), "both as the label"),
        (["y,a,b\na,1,0\nc,0,1\n"], ("--label", "y", "--score", "a", "b"), "line 3: 'y' is 'c'"),
        (["y,a,b\na,1,0\nb,0,1\n"], ("--label", "y", "--score", "a", "b", "a"), "only one"),
        (["y,p10,p11\n0,1,0\n1,0,1\n"], ("--label", "y", "--score", "p10", "p11"), "No column of scores"),
        (["y,熊猫的概率,狗的概率\n猫,1,0\n狗,0,1\n"], ("--label", "y", "--score", "熊猫的概率", "狗的概率"), "'猫'"),
        (["y,猫的概率\n猫,1\n狗,0\n"], ("--label", "y", "--score", "猫的概率", "--positive", "狗"), "named after '猫'"),
        ([TAGS, TAGS], (), "--id"),
        ([TAGS, TAGS + "1,0,0\n"], ("--id", "id"), "scores.csv, line 4: 'id' is '1', as in"),
        ([TAGS + "3,0,0\n", TAGS], ("--id", "id"), "labels.csv, line 4: 'id' is '3'"),
        ([TAGS, TAGS + "3,0,0\n"], ("--id", "id"), "scores.csv, line 4: 'id' is '3'"),
        ([TAGS, TAGS.replace("\n1,", "\n01,")], ("--id", "id"), "'id' is '01'"),
        ([TAGS, TAGS.replace("b", "c")], ("--id", "id"), "no column to match 'b'"),
        ([TAGS.replace("0,1", "0.3,1"), TAGS], ("--id", "id"), "line 3: 'a' is '0.3'"),
    ],
)
def test_a_refusal_names_the_row_or_the_flag(classify, tables, flags, words):
    assert words in classify(tables, *flags)


@pytest.mark.parametrize("model", ["svm", "nn"])
def test_each_published_fold(shared, model):
    folder = shared / "data" / "cls-binary-hiv"
    expected = json.loads((folder / "expected.json").read_text())
    result = evaluate_table(folder / f"{model}.csv", label="label", score="score", fold="fold")
    found = {f"fold{fold['name']}.roc_auc": fold["roc_auc"] for fold in result.folds}
    found |= {"roc_auc": result.pooled["roc_auc"], "folds.roc_auc_std_ddof1": result.std["roc_auc"]}
    assert found == pytest.approx({key: expected[f"{model}.{key}"] for key in found}, abs=1e-12)
