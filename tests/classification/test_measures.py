"""Every measure against live scikit-learn, on scores with heavy ties."""

import numpy as np
import pytest
from sklearn import metrics as sk

from detmap import classification
from detmap._utils import parallel

pytestmark = [pytest.mark.fuzz, pytest.mark.filterwarnings("ignore::UserWarning")]
AVERAGES = {"": "macro", "micro_": "micro", "weighted_": "weighted"}


def close(expected):
    return pytest.approx(expected, abs=1e-12, rel=0)


def among(metrics, expected):
    return {name: metrics[name] for name in expected}


def binary(seed, rows=200):
    random = np.random.default_rng(seed)
    y_true = random.random(rows) < 0.3
    return y_true, np.clip(random.normal(0.4 + 0.2 * y_true, 0.2), 0, 1).round(1 + seed % 3)


def multi_class(seed, rows=200, classes=6):
    random = np.random.default_rng(seed)
    y_true = random.integers(0, classes, rows)
    votes = random.multinomial(7, np.full(classes, 1 / classes), rows) + np.eye(classes)[y_true]
    return y_true, votes / 8


def multi_label(seed, rows=60, labels=5):
    random = np.random.default_rng(seed)
    y_true = random.random((rows, labels)) < 0.3
    y_true[0], y_true[1] = False, True
    return y_true, np.clip(random.normal(0.4 + 0.2 * y_true, 0.2), 0, 1).round(1)


def mean_rates(y_true, predicted):
    expected = {}
    for prefix, average in AVERAGES.items():
        figures = sk.precision_recall_fscore_support(y_true, predicted, average=average)[:3]
        expected |= {prefix + name: value for name, value in zip(("precision", "recall", "f1"), figures, strict=True)}
        expected[f"{prefix}f_beta"] = sk.fbeta_score(y_true, predicted, beta=2, average=average)
    return expected


@pytest.mark.parametrize("seed", range(6))
def test_binary_measures(seed):
    y_true, score = binary(seed)
    predicted = score >= 0.5
    result = classification.evaluate(y_true, score, beta=2)
    expected = {
        "accuracy": sk.accuracy_score(y_true, predicted),
        "majority_accuracy": 1 - y_true.mean(),
        "balanced_accuracy": sk.balanced_accuracy_score(y_true, predicted),
        "precision": sk.precision_score(y_true, predicted),
        "recall": sk.recall_score(y_true, predicted),
        "specificity": sk.recall_score(~y_true, ~predicted),
        "type_i_error": predicted[~y_true].mean(),
        "type_ii_error": (~predicted)[y_true].mean(),
        "f1": sk.f1_score(y_true, predicted),
        "f_beta": sk.fbeta_score(y_true, predicted, beta=2),
        "mcc": sk.matthews_corrcoef(y_true, predicted),
        "roc_auc": sk.roc_auc_score(y_true, score),
        "average_precision": sk.average_precision_score(y_true, score),
    }
    assert among(result.metrics, expected) == close(expected)
    assert (result.confusion_matrix == sk.confusion_matrix(y_true, predicted)).all()
    assert classification.roc_auc(y_true, score) == close(expected["roc_auc"])
    assert classification.average_precision(y_true, score) == close(expected["average_precision"])


def test_curves_and_the_table_of_thresholds():
    y_true, score = binary(1)
    result = classification.evaluate(y_true, score)
    false_rate, true_rate, threshold = sk.roc_curve(y_true, score, drop_intermediate=False)
    np.testing.assert_array_equal(result.roc_curve(), [threshold, false_rate, true_rate])
    precision, recall, threshold = sk.precision_recall_curve(y_true, score)
    np.testing.assert_array_equal(np.flip(result.precision_recall_curve(), 1), [threshold, precision[:-1], recall[:-1]])
    table = result.thresholds()
    for place, threshold in enumerate(table.pop("threshold")[:-1]):
        at_threshold = classification.evaluate(y_true, score, threshold=threshold).metrics
        assert {name: column[place] for name, column in table.items()} == among(at_threshold, table)


@pytest.mark.parametrize("seed", range(3))
def test_delong_interval_matches_the_definition_over_all_pairs(seed):
    y_true, score = binary(seed)
    wins = (np.sign(score[y_true][:, None] - score[~y_true]) + 1) / 2
    variance = wins.mean(1).var(ddof=1) / len(wins) + wins.mean(0).var(ddof=1) / wins.shape[1]
    result = classification.evaluate(y_true, score)
    margin = 1.959963984540054 * variance**0.5
    assert result.roc_auc_interval == close((wins.mean() - margin, wins.mean() + margin))
    placements = result.ranking().placements()
    assert (placements[y_true], placements[~y_true]) == (close(wins.mean(1)), close(wins.mean(0)))


@pytest.mark.parametrize("spread", ["smooth", "ties", "constant", "sorted", "extreme"])
def test_a_column_long_enough_to_be_split_into_bands(monkeypatch, spread):
    monkeypatch.setattr(parallel, "ROWS_PER_TASK", 64)
    random = np.random.default_rng(0)
    y_true = random.random(5000) < 0.2
    score = random.normal(y_true)
    score = {
        "smooth": score,
        "ties": score.round(),  # with both 0.0 and -0.0
        "constant": score * 0,
        "sorted": np.sort(score),
        "extreme": score * 10.0 ** random.integers(-320, 300, 5000),
    }[spread]
    assert classification.roc_auc(y_true, score) == close(sk.roc_auc_score(y_true, score))
    assert classification.average_precision(y_true, score) == close(sk.average_precision_score(y_true, score))
    figures = [classification.evaluate(y_true, score, threads=threads).to_dict() for threads in (1, 3)]
    assert figures[0] == figures[1]


@pytest.mark.parametrize("seed", range(4))
def test_multi_class_measures(seed):
    y_true, score = multi_class(seed)
    predicted = score.argmax(axis=1)
    result = classification.evaluate(y_true, score, beta=2)
    expected = mean_rates(y_true, predicted) | {
        "accuracy": sk.accuracy_score(y_true, predicted),
        "balanced_accuracy": sk.balanced_accuracy_score(y_true, predicted),
        "mcc": sk.matthews_corrcoef(y_true, predicted),
    }
    expected |= {f"top_{k}_accuracy": sk.top_k_accuracy_score(y_true, score, k=k) for k in (2, 3, 5)}
    for prefix, average in AVERAGES.items():
        expected[f"{prefix}roc_auc"] = sk.roc_auc_score(y_true, score, multi_class="ovr", average=average)
        expected[f"{prefix}average_precision"] = sk.average_precision_score(y_true, score, average=average)
        assert classification.roc_auc(y_true, score, average=average) == close(expected[f"{prefix}roc_auc"])
    assert among(result.metrics, expected) == close(expected)
    assert (result.confusion_matrix == sk.confusion_matrix(y_true, predicted)).all()
    assert [row["f1"] for row in result.per_class] == close(sk.f1_score(y_true, predicted, average=None))


@pytest.mark.parametrize(("seed", "labels"), [(0, 2), (1, 5), (2, 13), (3, 40)])
def test_multi_label_measures(monkeypatch, seed, labels):
    monkeypatch.setattr(classification.blocks, "CELLS_PER_TASK", 500)
    y_true, score = multi_label(seed, labels=labels)
    predicted = score >= 0.5
    result = classification.evaluate(y_true, score, beta=2)
    own_function = {
        "hamming_loss": sk.hamming_loss(y_true, predicted),
        "one_error": np.mean(
            [not row[scores == scores.max()].all() for row, scores in zip(y_true, score, strict=True)]
        ),
        "coverage": sk.coverage_error(y_true, score) - y_true.any(axis=1).mean(),
        "ranking_loss": sk.label_ranking_loss(y_true, score),
        "label_ranking_average_precision": sk.label_ranking_average_precision_score(y_true, score),
        "roc_auc": sk.roc_auc_score(y_true, score),
    }
    expected = mean_rates(y_true, predicted) | own_function
    expected |= {
        "subset_accuracy": sk.accuracy_score(y_true, predicted),
        "mAP": sk.average_precision_score(y_true, score),
        "micro_roc_auc": sk.roc_auc_score(y_true, score, average="micro"),
    }
    assert among(result.metrics, expected) == close(expected)
    columns_first = np.asfortranarray(y_true.astype(int)), np.asfortranarray(score)
    assert {name: getattr(classification, name)(*columns_first) for name in own_function} == close(own_function)


@pytest.mark.parametrize("scene", [binary, multi_class, multi_label])
def test_a_weight_is_a_row_repeated(scene):
    y_true, score = scene(0)
    weights = np.random.default_rng(99).integers(0, 3, len(y_true))
    result = classification.evaluate(y_true, score, beta=0.5)
    repeated = classification.evaluate(y_true.repeat(weights, 0), score.repeat(weights, 0), beta=0.5)
    assert {name: result.measure(name, weights) for name in result.metrics} == close(repeated.metrics)
    assert result.measure("roc_auc", 0 * weights) is None


def test_a_class_that_is_never_predicted_counts_as_zero():
    y_true, predicted = list("aabbcc"), list("aabbab")
    result = classification.evaluate(y_true, predicted=predicted)
    assert result.per_class[2]["precision"] is None
    assert result.metrics["precision"] == close(sk.precision_score(y_true, predicted, average="macro"))
    assert any("Never predicted" in notice and "'c'" in notice for notice in result.notices)


def test_a_class_without_true_rows_is_left_out_of_the_means_that_it_has_no_metric_for():
    y_true, score = multi_label(0)
    y_true[:, 0] = False
    result = classification.evaluate(y_true, score)
    assert result.metrics["mAP"] == close(sk.average_precision_score(y_true[:, 1:], score[:, 1:]))
    assert result.metrics["recall"] == close(
        sk.recall_score(y_true, score >= 0.5, average="macro", zero_division=np.nan)
    )
    assert any("No true rows" in notice for notice in result.notices)
