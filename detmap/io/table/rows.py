"""Read delimited text row by row, for small files and for what pyarrow cannot read, such as titles and short rows.

Sniffers that find the separator and the header themselves (DuckDB's, the csv module's) silently lose rows: those that
start with `#`, and all before a run of wider ones. Here a wrong choice can only end in a refusal, because columns are
requested by name.
"""

import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from detmap.data.names import name_key
from detmap.errors import InputError, Location, quote
from detmap.io.keys import is_number

SEPARATORS = "\t;|,"  # in order of preference, since a comma may also be a decimal mark
SAMPLE_ROWS = 40
MOST_COLUMNS = 100_000

_LINE_BREAK = r"\r\n|\r|\n"
_DIGIT = re.compile("[0-9]")


class Row(NamedTuple):
    """The cells of a row, and its lines as the slice `start:stop` of the text's lines."""

    cells: list[str]
    start: int
    stop: int

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def split_rows(text: str, separators: Sequence[str]) -> Iterator[Row]:
    r"""Split text into rows of cells at any of the `separators`.

    A cell in quotes may hold separators and line breaks. Spaces at the start of a cell are dropped. The csv module
    does the same, but its limit on the length of a cell can only be raised for the whole process.

    >>> [row.cells for row in split_rows('3, "dog, small"\nsofa->couch', [",", "->"])]
    [['3', 'dog, small'], ['sofa', 'couch']]
    """
    separator = "|".join(map(re.escape, separators))
    if '"' not in text:
        split = re.compile(f"(?:{separator}) *").split
        for index, line in enumerate(re.split(_LINE_BREAK, text)):
            yield Row(split(line.lstrip(" ")), index, index + 1)
        return
    cell = rf' *+(?:"((?:[^"]++|"")*+)"?)?+([^\r\n]*?)(?:({separator})|({_LINE_BREAK})|\Z)'
    cells, start, inner_breaks = [], 0, 0
    for quoted, plain, has_next_cell, has_next_line in re.findall(cell, text):
        cells.append(quoted.replace('""', '"') + plain)
        if "\n" in quoted or "\r" in quoted:
            inner_breaks += len(re.findall(_LINE_BREAK, quoted))
        if not has_next_cell:
            stop = start + inner_breaks + 1
            yield Row(cells, start, stop)
            if not has_next_line:
                return
            cells, start, inner_breaks = [], stop, 0


def find_dialect(text: str, expected: Sequence[str], name: str, separators: str) -> tuple[str, list[Row]]:
    """Choose the separator that shows most of the `expected` column names, and then gives the most regular rows.

    Also return the first rows that are not empty, from the header on.
    """
    wanted = set(map(name_key, expected))

    def count_expected(row: Row) -> int:
        return len(wanted.intersection(map(name_key, row.cells))) if wanted else 0

    def merit(dialect: tuple[str, list[Row]]) -> tuple[int, bool, float]:
        if not (rows := dialect[1]):
            return 0, False, 0
        [(width, count)] = Counter(len(row.cells) for row in rows).most_common(1)
        return max(map(count_expected, rows)), width > 1, count / len(rows)

    separator, rows = max(((each, _first_rows(text, each, name)) for each in separators), key=merit)
    if not rows:
        raise InputError(f"{name} is empty.", "A table needs a header and rows.")
    most = max(map(count_expected, rows))
    candidates = [row for row in rows if count_expected(row) == most]
    usual = sorted(row.filled for row in rows)[(len(rows) - 1) // 2]
    # A title fills few cells. An index column, as pandas and R write it, has no name but counts as filled.
    full = (row for row in candidates if 3 * (row.filled + (not row.cells[0].strip())) > 2 * usual)
    return separator, rows[rows.index(next(full, candidates[0])) :]


def _first_rows(text: str, separator: str, name: str, size: int = 1 << 13) -> list[Row]:
    """Return the first rows that are not empty. Only as much of the text is split as they need."""
    rows: list[Row] = []
    for row in split_rows(text[:size], separator):
        if len(rows) == SAMPLE_ROWS:  # another row follows, so the last one was not cut short
            return rows
        if len(row.cells) > MOST_COLUMNS:
            location = Location(name, "line", row.start + 1)
            raise InputError(f"past detmap's limit of {MOST_COLUMNS:,} columns.", location=location)
        if "".join(row.cells).strip():
            rows.append(row)
    return rows if size >= len(text) else _first_rows(text, separator, name, 4 * size)


class RowReader:
    """Reads the rows below a header, and refuses a malformed one by its line."""

    def __init__(self, name: str, header: Sequence[str], separator: str) -> None:
        self._name, self._width, self._separator = name, len(header), separator
        self.can_repeat_header = len(header) > 1 and not all(map(is_number, header))
        self._header = list(map(name_key, header)) if self.can_repeat_header else []
        self._titles = {"", *self._header}
        self._titles_have_digits = any(map(_DIGIT.search, self._titles))

    def is_title_or_empty(self, cell: str) -> bool:
        """Tell whether a cell could belong to a repeated header or to an empty row."""
        may_be_title = self._titles_have_digits or not _DIGIT.search(cell)  # rules out most ids quickly
        return may_be_title and _title_key(cell) in self._titles

    def rows(self, text: str, first_line: int) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number and the cells of each row, except for empty rows and repeats of the header."""
        lines = io.StringIO(text, newline="").readlines()
        for cells, start, stop in split_rows(text, self._separator):
            line = first_line + start
            if min(stop, len(lines)) > start + 1:
                self._check_quotes(lines[start:stop], line)
            if len(cells) > self._width and any(map(str.strip, cells[self._width :])):
                raise InputError(
                    f"{len(cells)} cells under a header of {self._width}: {quote(cells)}.",
                    f"Name every column, and put quotes around a cell that holds {quote(self._separator)}.",
                    location=Location(self._name, "line", line),
                )
            cells += [""] * (self._width - len(cells))
            if "".join(cells).strip() and not self._is_header(cells, line):
                yield line, cells

    def _check_quotes(self, lines: list[str], line: int) -> None:
        """Refuse a row of several lines that may really be several rows, joined by a stray quote."""
        separator = re.escape(self._separator)
        cell = f' *+(?:"(?:[^"]++|"")*+"|(?!")[^{separator}\r\n]*+)'
        is_well_formed = re.fullmatch(f"{cell}(?:{separator}{cell})*+[\r\n]*", "".join(lines))
        # Prose is full of commas, but text with exactly one row's worth of tabs on every line is not prose.
        are_full_rows = all(each.count(self._separator) == self._width - 1 > 0 for each in lines)
        if not is_well_formed or (are_full_rows and self._separator != ","):
            raise InputError(
                f"a quoted cell runs on to line {line + len(lines) - 1}.",
                "Close its quote. If the quote is part of the text, double it, and put quotes around the whole cell.",
                location=Location(self._name, "line", line),
            )

    def _is_header(self, cells: list[str], line: int) -> bool:
        """Tell whether a row repeats the header, as it does in files that were concatenated."""
        if not (self._header and all(map(self.is_title_or_empty, cells))):
            return False
        keys = list(map(_title_key, cells[: self._width]))
        if keys != self._header and sorted(keys) == sorted(self._header):
            location = Location(self._name, "line", line)
            raise InputError("the header comes again in another order.", "Order all parts alike.", location=location)
        return keys == self._header


@lru_cache(maxsize=1 << 10)  # the first cell of one row is mostly that of the row before
def _title_key(cell: str) -> str:
    """Return the `name_key` of a cell, without the byte order mark that each concatenated file may start with."""
    return name_key(cell.strip('\ufeff"'))
