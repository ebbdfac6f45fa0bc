"""Refuse a binary task's one column of scores if it is not the positive class's.

It may be the negative class's, or the confidence of the predicted class, as PyCaret writes it.
"""

import re
from collections.abc import Collection, Sequence

import numpy as np

from detmap._utils.arrays import Flags, Floats
from detmap.classification.classes import is_named_after
from detmap.classification.samples import Samples
from detmap.data.names import name_key
from detmap.errors import InputError, Notice, Option, Phrase, quote
from detmap.io.labels import Labels, labels_in, labels_of, spelled_alike
from detmap.io.table import Table
from detmap.ranking.ties import areas_of

ROUNDING = 0.011  # how far two probabilities, written with two decimals, may be from adding up to 1
_SCORE_ENDING = re.compile(r"(score|confidence|conf|probability|proba|prob|置信度|概率|得分)$")
_PREDICTED = ("predictionlabel", "predictedlabel", "predictedclass", "predlabel", "predicted", "prediction", "pred")
_MORE_PREDICTED = ("ypred", "预测", "预测类别", "预测标签", "预测结果")


def checked_against_header(samples: Samples, header: str) -> Samples:
    """Refuse scores that are named after the negative class, if they also favor it. `p0` may mean the first model."""
    if not is_named_after(header, samples.classes[0]):
        return samples
    negative, positive = map(quote, samples.classes)
    if areas_of(samples.scores()[:, 0], samples.is_positive(0)).roc_auc < 0.5:
        raise InputError(
            f"{quote(header)} is named after {negative} and is higher for it, but the positive class is {positive}.",
            f"Give the scores of {positive}.",
            Phrase(f"To make {negative} the positive class, pass ", Option(positive=samples.classes[0]), "."),
        )
    problem = f"{quote(header)} is ranked as the score of {positive}, though named after the other class."
    return samples.with_notice(Notice(problem, Phrase("See ", Option("positive"), ".")))


def refuse_confidence(samples: Samples, header: str, predicted: Labels, class_count: int) -> None:
    """Refuse a binary task's scores if they are high whichever class is predicted."""
    score, positive = samples.scores()[:, 0], samples.classes[1]
    is_yes = predicted.holds(positive)
    if is_yes.all() or not could_be_confidence(score):
        return
    if not _is_confidence(score / (100 if score.max() > 1 else 1), header, is_yes, max(class_count, 2)):
        return
    if _rises_with_label(score[~is_yes], samples.is_positive(0)[~is_yes]):
        return
    row = int(np.where(is_yes, -np.inf, score).argmax())
    name, answer = quote(header) if header else "y_score", quote(predicted.words[predicted.codes[row]])
    raise InputError(
        f"{name} is {score[row]:g}, though {answer} is predicted. It is high whichever class is predicted, so it is "
        f"the confidence of the predicted class, not the score of {quote(positive)}.",
        f"Give the probability of {quote(positive)}, or one column per class (in PyCaret, raw_score=True).",
        "To measure the predicted classes alone, leave the scores out.",
        location=predicted.origin.location(row),
    )


def could_be_confidence(score: Floats) -> bool:
    """Tell quickly whether to look further: a confidence is above 0, and at most 1 or 100 percent."""
    return bool(score.min() > 0 and score.max() <= 100)


def predictions_beside(table: Table, header: str, used: Collection[str], classes: Sequence[str]) -> Labels | None:
    """Find the predicted classes that belong to a column of scores, by name: `prediction_label`, `old_pred`."""
    key = name_key(header)
    if (stem := _SCORE_ENDING.sub("", key)) == key:
        return None
    names = [stem + ending for ending in ("label", "class", "类别", "标签", "", "pred", "predicted", "prediction")]
    if not stem:  # a column called `label` usually holds the true classes, but PyCaret 2 writes `Label` and `Score`
        names = [*_PREDICTED, *_MORE_PREDICTED, *(["Label"] if header == "Score" else [])]
    taken = set(map(table.find, used))
    for name in filter(None, map(table.find, names)):
        if name in taken or table.header.count(name) > 1:
            continue
        column = labels_in(table.read([name], [header], may_be_empty=[name]), name)
        predicted, known = spelled_alike(column, labels_of(classes, "classes"))
        own = dict(zip(known.words, classes, strict=False))
        if column.codes.min() >= 0 and own.keys() >= set(predicted.words):
            return predicted.respelled([own[word] for word in predicted.words])
    return None


def _is_confidence(score: Floats, header: str, is_yes: Flags, class_count: int) -> bool:
    """Tell whether the scores fit a confidence. A true score is low wherever another class is predicted."""
    yes, no = score[is_yes], score[~is_yes]
    if not len(yes):  # these might be true scores under a high threshold, so the header decides
        return name_key(header) in ("predictionscore", "confidence") and bool(no.min() >= 1 / class_count)
    if class_count > 2:
        fits = score.min() >= (1 - ROUNDING) / class_count and no.max() > 0.5 + ROUNDING
    else:  # with 1 - score for the negatives, one threshold gives the predictions
        fits = yes.min() + no.min() >= 1 - ROUNDING and no.min() > ROUNDING
    if not fits:
        return False
    # Thresholds that differ a little between folds mix only the edges of the two groups.
    return bool(yes.min() < np.median(no) or no.max() > np.median(yes) or score.min() == 1)


def _rises_with_label(score: Floats, is_positive: Flags) -> bool:
    """Tell whether positives score higher by three standard errors of the AUC.

    Among the rows predicted as negative, a confidence does the opposite. So this spares true scores that are all
    high and stand beside the predictions of another model.
    """
    pairs = np.count_nonzero(is_positive) * np.count_nonzero(~is_positive)
    return bool(pairs and areas_of(score, is_positive).roc_auc > 0.5 + 3 * np.sqrt((len(score) + 1) / (12 * pairs)))
