"""Losses, chosen thresholds, folds, multi-label layouts and large tables, against scikit-learn."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

from detmap import InputError
from detmap.classification import blocks, coverage, evaluate, evaluate_table
from detmap.cli.main import main

NAMES = ["beach", "snow", "sunset"]


def close(expected):
    return pytest.approx(expected, abs=1e-12, rel=0)


def losses(result):
    return result.metrics["log_loss"], result.metrics["brier_score"]


def yes_or_no(*shape):
    random = np.random.default_rng(0)
    y_true = random.random(shape) < 0.4
    return y_true, np.clip(random.normal(0.4 + 0.2 * y_true, 0.3), 0, 1).round(2)


@pytest.mark.parametrize("shape", [(200,), (50, 4)])
def test_losses_of_yes_or_no_questions(shape):
    y_true, score = yes_or_no(*shape)
    cells = y_true.ravel(), score.ravel()
    assert losses(evaluate(y_true, score)) == close((sk.log_loss(*cells), sk.brier_score_loss(*cells)))


@pytest.mark.parametrize("classes", [2, 5])
def test_losses_of_several_classes_also_with_weights(classes):
    random = np.random.default_rng(1)
    y_true, score = random.choice(list("abcde")[:classes], 99), random.multinomial(8, [1 / classes] * classes, 99) / 8
    result, weights = evaluate(y_true, score), random.integers(0, 3, 99)
    assert losses(result) == close((sk.log_loss(y_true, score), sk.brier_score_loss(y_true, score, pos_label="b")))
    assert result.measure("log_loss", weights) == close(sk.log_loss(y_true, score, sample_weight=weights))


@pytest.mark.parametrize(
    ("y_true", "score"),
    [([0, 1], [-0.2, 0.7]), ([0, 1], [[2.0, 2.1], [3.0, 3.9]]), ([0, 1, 2], np.ones((3, 3)))],
    ids=["logit", "two logits", "rows that do not add up to 1"],
)
def test_other_scores_have_no_losses_even_in_a_subset(y_true, score):
    result = evaluate(y_true, score)
    assert losses(result) == losses(result.subset([1])) == (None, None)
    assert any("no probabilities" in notice for notice in result.notices)


@pytest.mark.parametrize("shape", [(200,), (50, 4)])
def test_the_chosen_threshold_is_the_best_and_is_used(shape):
    y_true, score = yes_or_no(*shape)
    precision, recall, threshold = sk.precision_recall_curve(y_true.ravel(), score.ravel())
    precision, recall, prefix = precision[:-1], recall[:-1], "micro_" * (len(shape) - 1)
    best_f1 = np.max(2 * precision * recall / (precision + recall))
    assert evaluate(y_true, score, best_f1=True).metrics[f"{prefix}f1"] == close(best_f1)
    precise = evaluate(y_true, score, best_f1=True, target_precision=0.55)
    assert precise.metrics[f"{prefix}recall"] == close(recall[precision >= 0.55].max())
    assert evaluate(y_true, score, target_recall=0.9).threshold == threshold[recall >= 0.9].max()
    given = evaluate(y_true, score, best_f1=True, threshold=0.25)
    assert (given.threshold, given.to_dict()["best_f1"]["overall"]["f1"]) == (0.25, close(best_f1))


def test_a_goal_that_cannot_be_met_or_used_says_so():
    result = evaluate([0, 1], [0.9, 0.2], target_precision=0.9)
    assert (result.threshold, result.operating_points["target_precision"].overall) == (0.5, None)
    assert "no threshold meets" in result.notices[0]
    result = evaluate([0, 1, 2], np.eye(3) * 0.7 + 0.1, best_f1=True)
    assert result.threshold is None
    assert [row["f1"] for row in result.operating_points["best_f1"].per_class] == [1, 1, 1]
    with pytest.raises(InputError, match="needs scores"):
        evaluate([0, 1], predicted=[0, 1], best_f1=True)
    with pytest.raises(InputError, match="a fraction"):
        evaluate([0, 1], [0.9, 0.2], target_recall=90)


def test_folds_have_their_curves_and_the_pooled_matrix(tmp_path, capsys):
    y_true, score = yes_or_no(90)
    table, curves = pd.DataFrame({"y": y_true * 1, "s": score, "fold": np.arange(90) % 3}), tmp_path / "roc.csv"
    table.to_csv(tmp_path / "in.csv", index=False)
    flags = ["--label", "y", "--score", "s", "--fold", "fold", "--fold-curves", str(curves)]
    assert main(["classify", str(tmp_path / "in.csv"), *flags]) == 0
    (tn, fp), (fn, tp) = sk.confusion_matrix(y_true, score >= 0.5)
    assert f"0 TN {tn} FP {fp} 1 FN {fn} TP {tp}" in " ".join(capsys.readouterr().out.split())
    written = pd.read_csv(curves)
    for fold, part in table.groupby("fold"):
        own = written.loc[written["fold"] == fold, ["false_positive_rate", "true_positive_rate", "threshold"]]
        np.testing.assert_allclose(own.T, sk.roc_curve(part["y"], part["s"], drop_intermediate=False))


def test_macro_means_are_labeled_beside_folds():
    assert "f1 (macro)" in str(evaluate(*yes_or_no(20, 3), folds=np.arange(20) % 2))


def lists(flags, separator):
    return [separator.join(np.array(NAMES)[row]) for row in flags]


@pytest.mark.parametrize(("prefix", "flags"), [("", "--score"), ("", "--label"), ("true_", "--label")])
def test_multi_label_from_one_sheet(prefix, flags, tmp_path, capsys):
    y_true, score = yes_or_no(40, 3)
    columns = {"--label": [prefix + name for name in NAMES], "--score": [f"p_{name}" for name in NAMES[::-1]]}
    table = pd.DataFrame(y_true * 1, columns=columns["--label"]).assign(photo=range(40))
    table.join(pd.DataFrame(score[:, ::-1], columns=columns["--score"])).to_csv(tmp_path / "in.csv", index=False)
    assert main(["classify", str(tmp_path / "in.csv"), flags, *columns[flags], "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["metrics"] == close(evaluate(y_true, score).metrics)


@pytest.mark.parametrize("separator", [";", "; ", "|", ", ", " "])
def test_multi_label_from_cells_that_list_labels(separator, tmp_path):
    y_true, score = yes_or_no(40, 3)
    pd.DataFrame(score, columns=NAMES).assign(tags=lists(y_true, separator)).to_csv(tmp_path / "in.csv", index=False)
    expected = evaluate(y_true, score).metrics
    assert evaluate_table(tmp_path / "in.csv", label="tags", score=NAMES).metrics == expected
    assert evaluate(lists(y_true, separator), score, classes=NAMES).metrics == expected


def test_predicted_lists_and_their_faults():
    y_true, score = yes_or_no(40, 3)
    table = {"tags": lists(y_true, ";"), "answer": lists(score > 0.5, ";")}
    result = evaluate_table(table, label="tags", predicted="answer")
    assert result.metrics["f1"] == close(sk.f1_score(y_true, score > 0.5, average="macro"))
    assert evaluate(["a;b", "a", "b"], predicted=["a", "a", "b"], label_separator="").task == "multi-class"
    with pytest.raises(InputError, match=r"row 2: .*'rain'"):
        evaluate(["beach;snow", "snow;rain"], score[:2], classes=NAMES)
    with pytest.raises(InputError, match="row 2: 'tags' is empty"):
        evaluate_table({"tags": ["a", "", "b"], "answer": ["a", "b", "c"]}, label="tags", predicted="answer")


@pytest.mark.parametrize("spread", ["smooth", "ties", "constant", "clustered", "extreme"])
def test_few_positives_among_scores_of_any_spread(monkeypatch, spread):
    monkeypatch.setattr(blocks, "CELLS_PER_TASK", 500)
    random = np.random.default_rng(0)
    y_true = random.integers(0, 10, 400)
    is_true = y_true[:, None] == np.arange(10)
    score = random.normal(is_true)
    score = {
        "smooth": score,
        "ties": score.round(),  # with both 0.0 and -0.0
        "constant": score * 0,
        "clustered": score.round() + score * 1e-14,
        "extreme": score * 10.0 ** random.choice([-320, 0, 307], score.shape),
    }[spread]
    metrics = evaluate(y_true, score).metrics
    order = np.unique(score, return_inverse=True)[1].reshape(score.shape)  # scikit-learn subtracts, and would overflow
    for prefix, average in {"": "macro", "micro_": "micro"}.items():
        assert metrics[f"{prefix}roc_auc"] == close(sk.roc_auc_score(is_true, order, average=average))
        assert metrics[f"{prefix}average_precision"] == close(
            sk.average_precision_score(is_true, order, average=average)
        )


def test_the_log_loss_of_many_labels_that_are_all_wrong():
    y_true = np.ones((2, 100), bool)
    assert evaluate(y_true, np.zeros((2, 100))).metrics["log_loss"] == close(sk.log_loss([1], [0], labels=[0, 1]))


def test_float32_scores_in_parquet_are_joined_by_id(tmp_path):
    y_true, score = yes_or_no(9000, 4)
    labels, scores = (pd.DataFrame(each, columns=list("abcd")).assign(id=range(9000)) for each in (y_true, score))
    scores = scores.astype(dict.fromkeys("abcd", np.float32)).sample(frac=1, random_state=0)
    scores.to_parquet(tmp_path / "scores.parquet", index=False, row_group_size=4000)
    result = evaluate_table(labels, tmp_path / "scores.parquet", id="id", threads=3)
    assert result.metrics == evaluate(y_true, score.astype(np.float32)).metrics


def test_labels_in_parquet_may_be_stored_in_any_type(tmp_path):
    y_true, score = yes_or_no(200, 4)
    y_true[:, 3] = 0
    labels, scores = (pd.DataFrame(each, columns=list("abcd")).assign(id=range(200)) for each in (y_true, score))
    labels = labels.astype({"a": bool, "b": np.uint64, "c": np.int8, "d": int}).eval("c = 2 * c - 1")
    path = tmp_path / "labels.parquet"
    labels.to_parquet(path, index=False, row_group_size=70)
    assert evaluate_table(path, scores, id="id").metrics == evaluate(y_true, score).metrics

    labels.loc[150, "b"] = 2
    labels.to_parquet(path, index=False)
    with pytest.raises(InputError, match="row 151: 'b' is '2'"):
        evaluate_table(path, scores, id="id")


@pytest.mark.parametrize("is_multi_label", [False, True])
def test_a_large_float32_table_scores_as_when_every_score_is_ranked(is_multi_label):
    random = np.random.default_rng(2)
    y_true = random.random((7000, 40)) < 0.03 if is_multi_label else random.integers(0, 39, 7000)
    score = random.random((7000, 40)).round(3).astype(np.float32)
    options = {"threshold": 0.7} if is_multi_label else {}
    result = evaluate(y_true, score, **options)
    assert result.metrics == evaluate(y_true, score.astype(float), **options).metrics
    for name in ("roc_auc", "micro_roc_auc", "weighted_average_precision", "micro_average_precision"):
        assert result.metrics[name] == result.measure(name, np.ones(7000, int))
    is_first = y_true[:, 0] if is_multi_label else y_true == 0
    assert result.per_class[0]["roc_auc"] == close(sk.roc_auc_score(is_first, score[:, 0]))


def unaligned(table):
    memory = np.zeros(table.nbytes + 1, np.uint8)[1:].view(table.dtype).reshape(table.shape)
    memory[:] = table
    return memory


LAYOUTS = {
    "by column": np.asfortranarray,
    "every other column": lambda table: table.repeat(2, axis=1)[:, ::2],
    "backwards": lambda table: table[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": lambda table: np.broadcast_to(table, table.shape),
    "big-endian": lambda table: table.astype(table.dtype.newbyteorder(">")),
    "unaligned": unaligned,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("fraction_true", [0.05, 0.4])  # each side of the limits for counting instead of sorting
def test_a_table_scores_alike_however_it_lies_in_memory(monkeypatch, layout, dtype, fraction_true):
    monkeypatch.setattr(blocks, "CELLS_PER_TASK", 5000)
    monkeypatch.setattr(blocks, "LONG_COLUMN", 100)
    random, laid_out = np.random.default_rng(3), LAYOUTS[layout]
    is_true, score = random.random((301, 35)) < fraction_true, random.random((301, 35)).round(2).astype(dtype)
    metrics = evaluate(laid_out(is_true), laid_out(score)).metrics
    assert metrics == evaluate(is_true, score.astype(float)).metrics
    assert metrics["ranking_loss"] == close(sk.label_ranking_loss(is_true, score))
    assert metrics["coverage"] == close(sk.coverage_error(is_true, score) - is_true.any(axis=1).mean())
    assert metrics["coverage"] == coverage(laid_out(is_true), laid_out(score))
    assert metrics["micro_average_precision"] == close(sk.average_precision_score(is_true, score, average="micro"))
    assert metrics["hamming_loss"] == close(sk.hamming_loss(is_true, score >= 0.5))

    y_true, score = np.arange(301) % 35, score / score.sum(axis=1, keepdims=True)
    assert evaluate(y_true, laid_out(score)).to_dict() == evaluate(y_true, score.astype(float)).to_dict()


@pytest.mark.parametrize("threshold", [0.7, 0.3, 1e-60, -1e-60, 1e300, -1e300])
def test_a_threshold_is_not_rounded_to_float32(threshold):
    score = np.array([[0.7, 0.3, 0, 3e38, -3e38]], np.float32)
    assert blocks.reaches(score, threshold).tolist() == (score.astype(float) >= threshold).tolist()


@pytest.mark.parametrize("seed", range(4))
def test_thresholds_are_chosen_alike_by_counting_and_by_sorting(monkeypatch, seed):
    random = np.random.default_rng(seed)
    is_true = random.random((300, 12)) < 0.06
    is_true[:, 0], is_true[:, 1] = False, seed == 0
    score = random.normal(is_true * 2).round(seed).astype(np.float32)
    goals = {"best_f1": True, "target_precision": 0.5, "target_recall": 0.8}
    monkeypatch.setattr("detmap.classification.samples.CELLS_PER_POSITIVE", 1)
    by_counting = evaluate(is_true, score, **goals)
    monkeypatch.setattr("detmap.classification.samples.CELLS_PER_POSITIVE", 1000)
    assert by_counting.to_dict() == evaluate(is_true, score, **goals).to_dict()
    precision, recall, _ = sk.precision_recall_curve(is_true.ravel(), score.ravel())
    best = (2 * precision * recall / np.maximum(precision + recall, 1e-300)).max()
    assert by_counting.operating_points["best_f1"].overall.f1 == close(best)


@pytest.mark.filterwarnings("error")
def test_a_threshold_is_chosen_among_the_largest_numbers():
    result = evaluate([1, 1, 0], [1.7e308, -1.6e308, -1.7e308], best_f1=True)
    assert result.operating_points["best_f1"].overall.threshold == -1.6e308
