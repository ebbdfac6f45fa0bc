"""Columns of labels, ids and folds: each distinct value is kept once, as text."""

import re
from collections.abc import Sequence
from decimal import Decimal
from itertools import repeat
from typing import NamedTuple, NoReturn

import numpy as np

from detmap._utils.arrays import Flags, Indices
from detmap._utils.tensors import as_array
from detmap.data.dataset import Origin
from detmap.data.names import canonical_labels, name_key
from detmap.errors import InputError, Phrase, quote
from detmap.io.keys import refuse_value
from detmap.io.scanner.fields import ABSENT, Coded
from detmap.io.table import Columns
from detmap.io.table.frame import text_of

_DIGITS = re.compile(r"([0-9]{1,100})")


class Labels(NamedTuple):
    """A column in which row i holds `words[codes[i]]`. `origin` and `name` locate it in error messages."""

    codes: Indices
    words: list[str]
    origin: Origin
    name: str

    def refuse(self, word: str, *remedies: str | Phrase) -> NoReturn:
        """Refuse the first row that holds this word."""
        refuse_value(Coded(self.codes, self.words), self.words.index(word), self.origin, self.name, *remedies)

    def refuse_empty(self) -> None:
        """Refuse the first row that has no value, if there is one."""
        if self.codes.min(initial=0) == ABSENT:
            refuse_value(Coded(self.codes, self.words), ABSENT, self.origin, self.name, "Every row needs one.")

    def among(self, words: Sequence[str]) -> Indices:
        """Return the index in `words` of each row's label, or -1 where it is not among them."""
        indices = dict(zip(words, range(len(words)), strict=True))
        return np.fromiter(map(indices.get, self.words, repeat(-1)), np.int32).take(self.codes)

    def holds(self, word: str) -> Flags:
        """Flag the rows that have this label."""
        return self.codes == self.words.index(word) if word in self.words else np.zeros(len(self.codes), bool)

    def respelled(self, spelling: Sequence[str]) -> "Labels":
        """Replace each `words[i]` with `spelling[i]`, and merge the labels that become equal."""
        words = list(dict.fromkeys(spelling))
        respelled = self._replace(words=list(spelling))
        return respelled if len(words) == len(spelling) else self._replace(codes=respelled.among(words), words=words)


def labels_in(columns: Columns, name: str) -> Labels:
    """Take the labels from a text column of a table."""
    return Labels(*columns.coded[name], columns.origin, quote(name))


def labels_of(values: object, name: str, may_be_empty: bool = False) -> Labels:
    """Take the labels from a list, an array, a pandas column or a tensor that has one value per row."""
    is_mixed = isinstance(values, list | tuple) and len(set(map(type, values))) > 1  # NumPy would turn NaN into "nan"
    array = as_array(np.array(values, object) if is_mixed else values, name)
    if array.ndim != 1 and array.shape[1:] != (1,):
        raise InputError(f"{name} has the shape {array.shape}, but must hold one value per row.")
    labels = Labels(*text_of(array.ravel()), Origin(name, "row"), "the value")
    if not may_be_empty:
        labels.refuse_empty()
    return labels


def likeness(label: str) -> str:
    """Return a key that is equal for two spellings of what is probably one label, such as `Hot_Dog` and `hot dog`."""
    [label] = canonical_labels([label])
    return " ".join(name_key(part, ignore="") for part in label.replace("_", " ").split())


def spelled_alike(*columns: Labels) -> list[Labels]:
    """Apply `canonical_labels` to several columns together, so that they can be compared."""
    spelling = iter(canonical_labels([word for column in columns for word in column.words]))
    return [column.respelled([next(spelling) for _ in column.words]) for column in columns]


def in_natural_order(words: Sequence[str]) -> list[str]:
    """Sort numbers by value, and text so that `fold 2` comes before `fold 10`."""
    try:
        return sorted(words, key=lambda word: (Decimal(word), word))
    except ArithmeticError:
        return sorted(words, key=_natural_key)


def _natural_key(word: str) -> tuple[list[int | str], str]:
    return [int(part) if index % 2 else part for index, part in enumerate(_DIGITS.split(word))], word
