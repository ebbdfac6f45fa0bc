"""Decide whether labels and scores are a binary, multi-class or multi-label task, and build the `Samples`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np

from detmap._utils.arrays import Flags
from detmap.classification.classes import binary_classes, classes_of_columns, refuse_unrelated
from detmap.classification.lone_column import ROUNDING, checked_against_header, refuse_confidence
from detmap.classification.samples import Samples
from detmap.errors import InputError, Option, Phrase, invalid_option, quote, some
from detmap.io.label_columns import convention_of
from detmap.io.labels import Labels, in_natural_order, labels_of, likeness, spelled_alike
from detmap.ranking.ties import Scores

DEFAULT_THRESHOLD = 0.5


class ScoreColumns(NamedTuple):
    """Scores of the shape (rows, columns), and the name of each column."""

    values: Scores
    headers: Sequence[str]


def single_label(
    y_true: Labels, scores: ScoreColumns | None, predicted: Labels | None, positive: object, threshold: float | None
) -> Samples:
    """Build a binary task given one column of scores, a `positive` class or at most two classes; else multi-class."""
    named = labels_of([] if positive is None else [positive], "positive")
    y_true, named, *given = spelled_alike(y_true, named, *([] if predicted is None else [predicted]))
    chosen = named.words[0] if named.words else None
    predicted = given[0] if given else None
    words = y_true.words
    if predicted is not None:
        refuse_unrelated(y_true, predicted)
        words = list(dict.fromkeys([*words, *predicted.words]))
        if threshold is not None:
            problem = Phrase(Option("threshold"), " turns scores into predictions, but the predictions are given.")
            raise InputError(problem, "Use one of them.")
    if scores is None:
        if chosen is None and len(words) > 2:
            return _multi_class(in_natural_order(words), y_true, None, predicted)
        return _binary(binary_classes(words, chosen), y_true, None, predicted, None)
    if len(scores.headers) == 1:
        samples = _binary(binary_classes(words, chosen), y_true, scores.values, predicted, threshold)
        if predicted is not None:
            refuse_confidence(samples, scores.headers[0], predicted, len(words))
        return checked_against_header(samples, scores.headers[0])
    classes = classes_of_columns(scores.headers, words, y_true, predicted)
    return _with_columns(classes, chosen, y_true, scores.values, predicted, threshold)


def _with_columns(
    classes: list[str],
    positive: str | None,
    y_true: Labels,
    score: Scores,
    predicted: Labels | None,
    threshold: float | None,
) -> Samples:
    """Build the samples from one column of scores per class."""
    if positive is None and not convention_of(classes):
        if threshold is not None:
            raise InputError(
                "with a column per class the highest score wins.",
                Phrase("To use ", Option("threshold"), ", name a class with ", Option("positive"), "."),
            )
        return _multi_class(classes, y_true, score, predicted)
    pair = binary_classes(classes, positive)
    if pair[1] not in classes:
        raise InputError(
            Phrase(Option("positive"), f" is {quote(positive)}, but the columns of scores are of {some(classes)}.")
        )
    own = score[:, [classes.index(pair[1])]].astype(np.float64)
    if len(classes) > 2 or (score.min() >= 0 and np.abs(score.sum(axis=1) - 1).max() < ROUNDING):
        return _binary(pair, y_true, own, predicted, threshold)
    lead = own - score[:, [classes.index(pair[0])]]  # neither of two logits means anything alone
    samples = _binary(pair, y_true, lead, predicted, 0 if threshold is None and predicted is None else threshold)
    return replace(samples, has_raw_scores=True).with_notice(
        f"The two columns do not add up to 1, so the score is that of {quote(pair[1])} less that of {quote(pair[0])}."
    )


def multi_label(
    classes: list[str], y_true: Flags, score: Scores, threshold: float | None, notices: Sequence[str] = ()
) -> Samples:
    """Build a multi-label task from two arrays of the shape (rows, labels)."""
    return Samples("multi-label", classes, y_true, score, None, threshold_for(score, threshold), tuple(notices))


def threshold_for(score: Scores, threshold: float | None) -> float | None:
    """Return the given threshold, or else 0.5 for scores within 0 to 1. Other scores have no natural threshold."""
    if threshold is None:
        return DEFAULT_THRESHOLD if score.min() >= 0 and score.max() <= 1 else None
    if not (isinstance(threshold, Real) and math.isfinite(threshold)):
        raise invalid_option("threshold", threshold, "a finite number")
    return float(threshold)


def _binary(
    classes: tuple[str, str], y_true: Labels, score: Scores | None, predicted: Labels | None, threshold: float | None
) -> Samples:
    positive = classes[1]
    if predicted is None and score is not None:
        threshold = threshold_for(score, threshold)
    is_yes = None if predicted is None else predicted.holds(positive).view(np.uint8)
    samples = Samples("binary", list(classes), y_true.holds(positive).view(np.uint8), score, is_yes, threshold)
    if len(others := [word for word in y_true.words if word != positive]) > 1:
        return samples.with_notice(f"These all count as negative: {some(in_natural_order(others))}.")
    return samples


def _multi_class(classes: list[str], y_true: Labels, score: Scores | None, predicted: Labels | None) -> Samples:
    given = None if predicted is None else predicted.among(classes)
    samples = Samples("multi-class", classes, y_true.among(classes), score, given)
    first: dict[str, str] = {}
    for name in classes:
        if (twin := first.setdefault(likeness(name), name)) != name:
            return samples.with_notice(f"{quote(twin)} and {quote(name)} look alike, but count as two classes.")
    return samples
