"""What every kind of table offers: a header, and chosen columns as numbers or as coded text."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from detmap._utils.arrays import Flags, Floats, Indices
from detmap.data.dataset import Origin
from detmap.data.names import name_key, plain_name
from detmap.errors import InputError, more_like_it, quote, some
from detmap.io.keys import refuse_value
from detmap.io.scanner.fields import ABSENT, Coded

_DECIMAL = re.compile(r"[-+]?[0-9]*([.,])[0-9]+([eE][-+]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


@dataclass(frozen=True)
class Columns:
    """Columns of `count` rows, under the names that the caller used. `origin.location(row)` gives a row's line."""

    count: int
    numbers: dict[str, Floats]
    coded: dict[str, Coded]
    origin: Origin
    matrix: NDArray[np.float32] | None = None  # of shape (columns, rows), if `numbers` are views of one array
    flags: Flags | None = None  # a row for each of the `flag_columns`; it is the codes of one that holds two numbers


class Cells(NamedTuple):
    """Unchecked columns, in the order in which they were requested. An empty cell is NaN or ABSENT."""

    numbers: list[Floats] | NDArray[Any]
    text: list[Coded]
    rows: int
    origin: Origin
    flags: Flags | None = None


class Table(ABC):
    """An open table. `header` holds the column names, stripped of white space; an unnamed column has the name ""."""

    separator = ","  # for writing the table back
    # A caller may set these two, so that a wide table takes less memory where it is stored with narrow types.
    keeps_float32 = False  # gives a `matrix` of columns that are all float32
    flag_columns: Sequence[str] = ()  # gives `flags` when these are all read as text

    def __init__(self, name: str, header: Sequence[str]) -> None:
        self.name, self.header = name, list(map(_plain_cell, header))
        self._indices_by_name: dict[str, list[int]] = {}
        self._indices_by_key: dict[str, list[int]] = {}
        for index, title in enumerate(self.header):
            self._indices_by_name.setdefault(title, []).append(index)
            self._indices_by_key.setdefault(name_key(title), []).append(index)

    def find(self, *names: str) -> str | None:
        """Return the first of these columns that exists, as the header spells it. Case and spacing do not matter."""
        return next((self.header[indices[0]] for indices in map(self._matching, names) if indices), None)

    def index_of(self, name: str) -> int:
        """Return the index of the only column with this name."""
        indices = self._matching(name)
        if not indices:
            raise InputError(f"{self.name} has no column {quote(name)}. Its columns: {some(self.header, 30)}.")
        if len(indices) > 1:
            raise InputError(f"{self.name} has {len(indices)} columns called {quote(name)}.", "Rename all but one.")
        return indices[0]

    def read(
        self, text: Sequence[str] = (), numbers: Sequence[str] = (), may_be_empty: Collection[str] = ()
    ) -> Columns:
        """Read columns in one pass, and skip empty rows.

        Args:
            text: The columns to read as strings, exactly as written except for the white space around them.
            numbers: The columns to read as finite floats.
            may_be_empty: The columns in which an empty cell becomes ABSENT or NaN. In the others it is refused.
        """
        cells = self._read(list(map(self.index_of, text)), list(map(self.index_of, numbers)))
        coded, floats = dict(zip(text, cells.text, strict=True)), dict(zip(numbers, cells.numbers, strict=True))
        for name, column in coded.items():
            if name not in may_be_empty and column.codes.min(initial=0) == ABSENT:
                is_empty = column.codes == ABSENT
                _refuse_rows(is_empty, cells.origin, f"{quote(name)} is empty", "Fill the cell in, or remove the row.")
        for name, values in floats.items():
            if np.count_nonzero(np.isfinite(values)) == len(values):
                continue
            is_bad = np.isinf(values) if name in may_be_empty else ~np.isfinite(values)
            if is_bad.any():
                first = values[is_bad.argmax()]
                problem = f"{quote(name)} is {'empty or NaN' if np.isnan(first) else first}"
                _refuse_rows(is_bad, cells.origin, problem, "Every row needs a finite number there.")
        matrix = None if isinstance(cells.numbers, list) else cells.numbers
        return Columns(cells.rows, floats, coded, cells.origin, matrix, cells.flags)

    def cells(self, indices: Sequence[int]) -> list[list[str | None]]:
        """Read the columns at these indices as text, with None for an empty cell."""
        return [column.tolist() for column in self._read(indices, ()).text]

    def holds_lists(self, name: str) -> bool:
        """Tell whether the cells of this column are lists, which only `read_lists` reads."""
        return False

    def read_lists(self, name: str, width: int) -> Floats:
        """Read a column of lists into an array of shape (rows, width), with the same rows as `read`."""
        raise self._not_lists(name, width)

    @abstractmethod
    def _read(self, text: Sequence[int], numbers: Sequence[int]) -> Cells: ...

    def _matching(self, name: str) -> list[int]:
        """Return the indices of the columns with exactly this name, or else of those with a similar one."""
        name, key = _name_and_key(str(name))
        return self._indices_by_name.get(name) or self._indices_by_key.get(key, [])

    def _not_lists(self, name: str, width: int) -> InputError:
        return InputError(f"{quote(name)} must hold a list of {width} numbers in every row.", location=self.name)


@lru_cache(maxsize=1 << 10)  # readers look for the same few hundred names in every table
def _name_and_key(name: str) -> tuple[str, str]:
    return plain_name(name), name_key(plain_name(name))


def _refuse_rows(is_bad: Flags, origin: Origin, problem: str, remedy: str) -> NoReturn:
    rows = np.flatnonzero(is_bad)
    raise InputError(f"{problem}{more_like_it(len(rows))}.", remedy, location=origin.location(rows[0]))


class TextCodes:
    """Gives each distinct text of a column one code, in order of first appearance, across the column's chunks."""

    def __init__(self) -> None:
        self._codes = {"": ABSENT}

    def recode(self, codes: Indices, texts: Iterable[str]) -> Indices:
        """Translate a chunk's codes, which index its own `texts`, into the codes of the whole column."""
        known, texts = self._codes, list(texts)
        joined = "".join(texts)
        clean = str.strip if joined.isascii() and "'" not in joined else _plain_cell  # faster on a million ids
        new_codes = [known.setdefault(text, len(known) - 1) for text in map(clean, texts)]
        return np.array([*new_codes, ABSENT], np.int32).take(codes)

    def tolist(self) -> list[str]:
        """Return the text of each code."""
        return list(self._codes)[1:]


def tidy(codes: Indices, texts: Iterable[str]) -> Coded:
    """Make a coded column in which texts are stripped of white space, and empty ones are ABSENT."""
    column = TextCodes()
    return Coded(column.recode(codes, texts), column.tolist())


def _plain_cell(text: str) -> str:
    """Strip white space, and the apostrophe that keeps a spreadsheet from running the cell as a formula."""
    text = plain_name(text)
    return text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text


def decimal_mark(text: str) -> str:
    """Return the point or comma of a number if it cannot be a thousands separator, and otherwise ""."""
    match = _DECIMAL.fullmatch(text)
    return match[1] if match and not _MAYBE_THOUSANDS.fullmatch(text) else ""


def as_numbers(column: Coded, origin: Origin, name: str, ambiguous_marks: str = ",") -> Floats:
    """Parse a `tidy` column as numbers with decimal points, or else with decimal commas.

    A column is refused if each use of one of the `ambiguous_marks` could also separate thousands, as in `1,250`.
    """

    def refuse(text: str, remedy: str) -> NoReturn:
        refuse_value(column, column.values.index(text), origin, quote(name), remedy)

    numbers = list(map(_parse_number, column.values))
    if None in numbers:
        refuse(column.values[numbers.index(None)], "It must be a plain number, such as 0.75 or 1250.")
    marked = {mark: [text for text in column.values if mark in text] for mark in ",."}
    if all(marked.values()):
        refuse(marked[","][0], f"The column also has {quote(marked['.'][0])}. Use one decimal mark, and no other mark.")
    for texts in (marked[mark] for mark in ambiguous_marks):
        if texts and all(map(_MAYBE_THOUSANDS.fullmatch, texts)):
            refuse(texts[0], "That may mark decimals or thousands. Leave the mark out, or add a 0 after decimals.")
    return np.array([*numbers, math.nan])[column.codes]


def _parse_number(text: str) -> float | None:
    try:
        return None if "_" in text else float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
