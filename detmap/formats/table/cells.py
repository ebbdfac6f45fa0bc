"""Make columns of cells: text into codes, and text into numbers."""

import math
import re
from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np
import numpy.typing as npt

from detmap.arrays import Floats, Indices
from detmap.catalog import plain_name
from detmap.dataset import Origin
from detmap.errors import quote
from detmap.formats.keys import refuse_value
from detmap.formats.scanner.fields import ABSENT, Coded

_COMMA_DECIMAL = re.compile(r"[-+]?[0-9]*,[0-9]+([eE][-+]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")


def plain_cell(text: str) -> str:
    """Without the white space around it, and without the apostrophe that keeps a spreadsheet from seeing a formula."""
    text = plain_name(text)
    return text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text


class Words:
    """Codes for the words of one column, in order of first appearance, however many pieces it comes in."""

    def __init__(self) -> None:
        self._codes = {"": ABSENT}

    def recode(self, codes: npt.NDArray[Any], words: Iterable[str]) -> Indices:
        """A piece's codes for its own `words`, as the column's."""
        known, words = self._codes, list(words)
        is_simple = (text := "".join(words)).isascii() and "'" not in text  # saves two calls on each of a million ids
        new_codes = [
            known.setdefault(word, len(known) - 1) for word in map(str.strip if is_simple else plain_cell, words)
        ]
        return np.array([*new_codes, ABSENT], np.int32).take(codes)

    def tolist(self) -> list[str]:
        return list(self._codes)[1:]


def tidy(codes: npt.NDArray[Any], words: Iterable[str]) -> Coded:
    """A coded column without white space around its words, in which an empty word is ABSENT."""
    column = Words()
    return Coded(column.recode(codes, words), column.tolist())


def is_decimal_comma(word: str) -> bool:
    """Whether a cell holds a number whose comma cannot be a thousands separator."""
    return bool(_COMMA_DECIMAL.fullmatch(word)) and not _MAYBE_THOUSANDS.fullmatch(word)


def as_numbers(column: Coded, origin: Origin, name: str, commas_are_decimal: bool = False) -> Floats:
    """Read tidy text as numbers, written with decimal points or else with decimal commas."""

    def refuse(word: str, advice: str) -> NoReturn:
        refuse_value(column, column.values.index(word), origin, quote(name), advice)

    numbers = [_number(word) for word in column.values]
    if None in numbers:
        refuse(column.values[numbers.index(None)], "It must be a plain number, such as 0.75 or 1250.")
    if with_comma := [word for word in column.values if "," in word]:
        if with_point := next((word for word in column.values if "." in word), None):
            refuse(with_comma[0], f"The column also has {quote(with_point)}. Use one decimal mark, and no other mark.")
        if not commas_are_decimal and all(map(_MAYBE_THOUSANDS.fullmatch, with_comma)):
            refuse(with_comma[0], "The comma may mark decimals or thousands. Write a decimal point, or leave it out.")
    return np.array([*numbers, math.nan])[column.codes]


def _number(word: str) -> float | None:
    try:
        return None if "_" in word else float(word.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
