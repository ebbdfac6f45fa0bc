import doctest

import pytest

from detmap import classification


def test_five_mails():
    really, predicted = ["spam", "spam", "ham", "spam", "ham"], ["spam", "ham", "spam", "spam", "ham"]
    metrics = classification.evaluate(really, predicted=predicted, positive="spam").metrics
    assert [metrics[count] for count in ("tp", "fn", "fp", "tn")] == [2, 1, 1, 1]


def test_calling_every_fish_not_carp_is_only_as_good_as_the_majority():
    result = classification.evaluate(["carp"] * 100 + ["other"] * 900, predicted=["other"] * 1000, positive="carp")
    assert [result.metrics[name] for name in ("accuracy", "majority_accuracy", "recall")] == [0.9, 0.9, 0]
    assert result.metrics["precision"] is None
    assert "no better than always answering the most common class" in str(result)


def test_hamming_loss_of_one_row():
    assert classification.hamming_loss([1, 0, 1], [0, 1, 1]) == 2 / 3
    assert classification.hamming_loss([[1, 0, 1]], [[0, 1, 1]]) == 2 / 3


@pytest.mark.parametrize(("measure", "value"), [("one_error", 1), ("coverage", 2), ("ranking_loss", 1 / 2)])
def test_ranking_measures_of_one_row(measure, value):
    labels, scores = [1, 0, 0, 1], [0.3, 0.8, 0.2, 0.5]
    assert getattr(classification, measure)(labels, scores) == value
    assert classification.evaluate([labels], [scores]).metrics[measure] == value


def test_the_examples_in_the_docstrings():
    outcome = doctest.testmod(classification.functions)
    assert outcome.attempted
    assert not outcome.failed
