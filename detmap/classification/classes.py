"""Decide which class is positive, and which class each column of scores belongs to."""

import re
from collections.abc import Sequence
from itertools import takewhile

from detmap.arrays import Flags
from detmap.errors import InputError, quote, some
from detmap.formats.labels import Labels, in_natural_order, likeness, plain_spelling
from detmap.formats.table import header_key

CONVENTIONS = (("0", "1"), ("-1", "1"), ("false", "true"))  # negative, positive
_PREFIX = re.compile(r".*[\s_.:=(\[]|[^\W\d]+|")  # up to a separator, or else letters alone, as in `p0`
_SUFFIX = re.compile(r"[\s_.:)\]].*|$")


def convention_of(words: Sequence[str]) -> tuple[str, str] | None:
    """The negative and the positive class, where these words leave no doubt."""
    return next((pair for pair in CONVENTIONS if set(words) <= set(pair)), None)


def binary_classes(words: Sequence[str], positive: str | None) -> tuple[str, str]:
    """What to call the negative class, and the positive class. `positive` is spelt as `words` are."""
    convention = convention_of(words if positive is None else [*words, positive])
    if positive is None:
        if convention is None:
            several = "" if len(words) <= 2 else " Or give one column of scores per class."
            raise InputError(
                f"the labels are {some(in_natural_order(words))}, so it is not clear which is positive.\n"
                f"Name it with --positive (in Python, positive=).{several}"
            )
        return convention
    others = [word for word in words if word != positive]
    if lookalikes := [word for word in others if likeness(word) == likeness(positive)]:
        raise InputError(
            f"the positive class is {quote(positive)}, but a label is {quote(lookalikes[0])}. Spell them alike."
        )
    if positive not in words and len(words) > 1:
        raise InputError(f"--positive is {quote(positive)}, but the labels are {some(in_natural_order(words), 20)}.")
    if convention:
        return convention if convention[1] == positive else (convention[1], positive)
    return others[0] if len(others) == 1 else f"not {positive}", positive


def yes_or_no(labels: Labels) -> Flags:
    """A multi-label column: 0/1, -1/1 or true/false."""
    labels = labels.respelt(plain_spelling(labels.words))
    if (convention := convention_of(labels.words)) is None:
        strays = [word for word in labels.words if not convention_of(plain_spelling([word]))] or ["-1"]
        labels.refuse(
            strays[0],
            "With one column per label, each holds 0 and 1, -1 and 1, or true and false.\n"
            "Name a column of classes with --label, or choose the columns with --score.",
        )
    return labels.holds(convention[1])


def classes_named_by(headers: Sequence[str], words: Sequence[str]) -> list[str]:
    """Each column's class, spelt as in `words`: its header, perhaps less what all headers share, as in `p_cat`."""
    start = len(_PREFIX.findall(_shared_start(headers))[0])
    end = len(_SUFFIX.findall(_shared_start([header[start:][::-1] for header in headers])[::-1])[0])
    readings = [
        _spelt_as([header[first : len(header) - last] for header in headers], words)
        for first, last in ((0, 0), (start, 0), (0, end), (start, end))
    ]
    return max(readings, key=lambda classes: len(set(words).intersection(classes)))


def is_named_after(header: str, word: str) -> bool:
    """Whether a lone column of scores seems to be that class's: `ham`, `p_ham`, `P(ham)`, `ham_score`, `p0`."""
    pattern = (
        rf"((p|pr|prob|proba|probability|score|logit)[ _(\[]?)?{re.escape(word)}[)\]]?([ _](prob\w*|score|logit))?"
    )
    return re.fullmatch(pattern, header, re.IGNORECASE) is not None


def refuse_unrelated(truth: Labels, predicted: Labels) -> None:
    """Predictions in another vocabulary would all be scored as wrong."""
    known = set(truth.words)
    by_key = {likeness(word): word for word in truth.words}
    strangers = [word for word in predicted.words if word not in known]
    for word in strangers:
        if twin := by_key.get(likeness(word)):
            predicted.refuse(word, f"The labels have {quote(twin)}. Spell them alike.")
        if re.fullmatch(r"-?[0-9]*[.,][0-9]*[1-9][0-9]*(e.*)?", word) and not any("." in each for each in known):
            predicted.refuse(word, "That looks like a score, not a class. Give scores with --score.")
    if (
        {*truth.words, *predicted.words} == {"-1", "0", "1"}
        and convention_of(truth.words)
        and convention_of(predicted.words)
    ):
        predicted.refuse(strangers[0], f"The labels are {some(truth.words)}. Write the negative class alike in both.")
    if len(strangers) == len(predicted.words) and len(known) + len(strangers) > 2:
        predicted.refuse(strangers[0], f"No prediction is among the labels, which are {some(truth.words)}.")


def _shared_start(texts: Sequence[str]) -> str:
    return "".join(same[0] for same in takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False)))


def _spelt_as(names: Sequence[str], words: Sequence[str]) -> list[str]:
    """Headers match in any letter case and spacing, unless that makes two words alike."""
    spelling = plain_spelling([*names, *words])
    exact = dict(zip(spelling[len(names) :], words, strict=True))
    loose = {header_key(word): word for word in words}
    if len(loose) < len(words) or len(set(map(header_key, names))) < len(names):
        loose = {}
    return [exact.get(name) or loose.get(header_key(name), name) for name in spelling[: len(names)]]
