"""Decide which class is positive, and which class each column of scores belongs to."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import product, takewhile

from detmap.data.names import canonical_labels, name_key
from detmap.errors import InputError, Option, Phrase, quote, some
from detmap.io.label_columns import convention_of
from detmap.io.labels import Labels, in_natural_order, likeness

_SCORE_WORD = "probability|proba|prob|score|logit|confidence|预测概率|概率|機率|置信度|得分|分数|確率|スコア|확률|점수"
_BEFORE_NAME = re.compile(rf"(?:{_SCORE_WORD}|pr|p)(?:[ _.:(\[（-]+(?:of )?|(?![a-z]))", re.IGNORECASE)
_AFTER_NAME = re.compile(rf"[)\]）]?(?:(?:[ _.(（-]+|[的の의] ?|(?<![a-z]))(?:{_SCORE_WORD})[)）]?)?$", re.IGNORECASE)


def binary_classes(words: Sequence[str], positive: str | None) -> tuple[str, str]:
    """Return the names of the negative and the positive class. `positive` must be spelled as the labels in `words`."""
    convention = convention_of(words if positive is None else [*words, positive])
    if positive is None:
        if convention is None:
            raise InputError(
                f"the labels are {some(in_natural_order(words))}, so it is not clear which is positive.",
                Phrase("Name it with ", Option("positive"), "."),
                *(["For a multi-class task, give one column of scores per class."] if len(words) > 2 else []),
            )
        return convention
    others = [word for word in words if word != positive]
    if lookalikes := [word for word in others if likeness(word) == likeness(positive)]:
        problem = f"the positive class is {quote(positive)}, but a label is {quote(lookalikes[0])}."
        raise InputError(problem, "Spell them alike.")
    if positive not in words and len(words) > 1:
        labels = some(in_natural_order(words), 20)
        raise InputError(Phrase(Option("positive"), f" is {quote(positive)}, but the labels are {labels}."))
    if convention:
        return convention if convention[1] == positive else (convention[1], positive)
    return others[0] if len(others) == 1 else f"not {positive}", positive


def classes_named_by(headers: Sequence[str], words: Sequence[str]) -> list[str]:
    """Return each column's class, spelled as in `words`. A header that names none of them is a class of its own.

    A header is the class's name, with text around it that all headers share or that means "score".

    >>> classes_named_by(["猫的概率", "熊猫的概率"], ["熊猫", "猫"])
    ['猫', '熊猫']
    """
    known = set(words)
    if known <= set(classes := _spelled_as(headers, words)):
        return classes
    candidates = [
        _spelled_as([header[start : len(header) - end] for header in headers], words)
        for end, start in product(*_cuts(headers, max(map(len, words))))
        if all(start + end < len(header) for header in headers)
    ]
    classes = max([classes, *candidates], key=lambda candidate: len(known.intersection(candidate)))
    lacking = known.difference(classes)
    bare = _spelled_as(list(map(_without_score_words, headers)), words)
    return [
        other if name not in known and other in lacking else name for name, other in zip(classes, bare, strict=True)
    ]


def classes_of_columns(headers: Sequence[str], words: list[str], *columns: Labels | None) -> list[str]:
    """Return the class of each column of scores, and refuse a label in `columns` that has none."""
    classes = classes_named_by(headers, words)
    known = set(classes)
    if len(known) < len(classes):
        raise InputError(f"the columns of scores are {some(headers, 20)}, but each class may have only one.")
    for column in filter(None, columns):
        if unknown := [word for word in column.words if word not in known]:
            column.refuse(
                unknown[0],
                f"No column of scores is named after that class: they are {some(headers, 20)}.",
                "Give one column per class, named as the class is, or one column for the positive class.",
            )
    return classes


def without_shared_text(headers: Sequence[str]) -> list[str]:
    """Cut the words that all headers start or end with.

    >>> without_shared_text(["true_snow", "true_sunset"])
    ['snow', 'sunset']
    """
    end, start = map(max, _cuts(headers, max(map(len, headers))))
    return [header[start : len(header) - end] or header for header in headers]


def has_score_column(headers: Sequence[str], label: str) -> bool:
    """Tell whether there is one column of scores per class, and one of them belongs to this label."""
    return len(headers) > 1 and label in classes_named_by(headers, [label])


def is_named_after(header: str, word: str) -> bool:
    """Tell whether a lone column of scores seems to be that class's: `ham`, `P(ham)`, `ham_score`, `p0`, `猫的概率`."""
    return word.casefold() in (header.casefold(), _without_score_words(header).casefold())


def refuse_unrelated(y_true: Labels, predicted: Labels) -> None:
    """Refuse predicted classes that are spelled differently from the labels, since all would count as wrong."""
    known = set(y_true.words)
    by_key = {likeness(word): word for word in y_true.words}
    unknown = [word for word in predicted.words if word not in known]
    for word in unknown:
        if twin := by_key.get(likeness(word)):
            predicted.refuse(word, f"The labels have {quote(twin)}. Spell them alike.")
        if re.fullmatch(r"-?[0-9]*[.,][0-9]*[1-9][0-9]*(e.*)?", word) and not any("." in each for each in known):
            predicted.refuse(
                word, "That looks like a score, not a class.", Phrase("Give scores with ", Option("score"), ".")
            )
    if (
        {*y_true.words, *predicted.words} == {"-1", "0", "1"}
        and convention_of(y_true.words)
        and convention_of(predicted.words)
    ):
        predicted.refuse(unknown[0], f"The labels are {some(y_true.words)}. Write the negative class alike in both.")
    if len(unknown) == len(predicted.words) and len(known) + len(unknown) > 2:
        predicted.refuse(unknown[0], f"No prediction is among the labels, which are {some(y_true.words)}.")


def _without_score_words(header: str) -> str:
    before = _BEFORE_NAME.match(header)
    return _AFTER_NAME.sub("", header[before.end() if before else 0 :], count=1)


def _cuts(headers: Sequence[str], longest_name: int) -> tuple[list[int], list[int]]:
    """List how many characters may be cut from the end, and from the start, of all headers alike.

    What the headers share may reach into the names, as in `猫的概率` and `熊猫的概率`, so shorter cuts are tried too.
    """
    start, end = _shared_length(headers), _shared_length([header[::-1] for header in headers])
    starts, ends = ([0, *range(max(shared - longest_name, 1), shared + 1)] for shared in (start, end))
    is_joined = any(header[:start].isalpha() for header in headers)  # as in `probcat` and `probdog`
    return (
        [cut for cut in ends if all(_is_boundary(header, len(header) - cut) for header in headers)],
        [cut for cut in starts if (is_joined and cut == start) or all(_is_boundary(header, cut) for header in headers)],
    )


def _shared_length(texts: Sequence[str]) -> int:
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
    return sum(1 for _ in shared)


def _is_boundary(text: str, index: int) -> bool:
    """Tell whether a name can start or end here: not within a number, nor within a word of a script with spaces."""
    if not 0 < index < len(text):
        return True
    before, after = text[index - 1], text[index]
    if before.isdigit() and after.isdigit():
        return False
    is_within_word = all(unicodedata.category(letter) in ("Ll", "Lu") for letter in (before, after))
    return not is_within_word or (before.islower() and after.isupper())


def _spelled_as(names: Sequence[str], words: Sequence[str]) -> list[str]:
    """Respell headers as the labels in `words`, in any letter case and spacing, unless that makes two of them equal."""
    spelling = canonical_labels([*names, *words])
    exact = dict(zip(spelling[len(names) :], words, strict=True))
    loose = {name_key(word): word for word in words}
    if len(loose) < len(words) or len(set(map(name_key, names))) < len(names):
        loose = {}
    return [exact.get(name) or loose.get(name_key(name), name) for name in spelling[: len(names)]]
