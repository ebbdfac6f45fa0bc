"""A text file of separated values as a table. It is read in blocks of whole rows, on several threads."""

import codecs
import re
from collections.abc import Generator, Sequence
from contextlib import closing
from itertools import islice
from typing import NamedTuple

import numpy as np

from detmap._utils import parallel, progress
from detmap._utils.arrays import Flags, Floats, Indices
from detmap.data.dataset import Origin
from detmap.errors import InputError
from detmap.io.keys import coded
from detmap.io.scanner.columns import GrowingArray, admit
from detmap.io.scanner.fields import Coded
from detmap.io.source import Source
from detmap.io.table.base import Cells, Table, TextCodes, as_numbers, decimal_mark, tidy
from detmap.io.table.rows import SEPARATORS, RowReader, find_dialect
from detmap.io.table.rows_kernel import end_of_rows

BLOCK_BYTES = 1 << 21
LONGEST_ROW_BYTES = 1 << 28
SMALL_FILE_BYTES = 1 << 17  # up to here, reading row by row takes less time than importing pyarrow

_LONE_RETURN = re.compile(rb"\r(?![\r\n])")  # ends a row in Excel's CSV for Macintosh, whose cells may hold line feeds


class _RowBlock(NamedTuple):
    text: bytes
    first_line: int
    lines: int
    size: int  # in the file, in bytes


class _ParsedBlock(NamedTuple):
    numbers: list[Floats]
    text: list[Coded]
    line: Indices  # of each row
    size: int  # in bytes


class DelimitedTable(Table):
    """A CSV file with any usual separator, and perhaps a title above its header."""

    unit, separators = "line", SEPARATORS

    def __init__(self, source: Source, encoding: str | None, expected: Sequence[str]) -> None:
        self._source, self._encoding = source, encoding
        self._start, self._first_line = 0, 1  # the byte and the line at which the rows begin
        self.separator = ""  # not known yet
        with closing(self._blocks()) as blocks:
            head = "".join(source.decode(block.text, None) for block in islice(blocks, 2))
        self.separator, self._sample = find_dialect(head, expected, str(source), self.separators)
        header, _, stop = self._sample.pop(0)
        self._start = sum(len(line[0].encode()) for line in islice(re.finditer(r"[^\r\n]*\r?\n?", head), stop))
        self._first_line = stop + 1
        super().__init__(str(source), header)
        self._reader = RowReader(self.name, self.header, self.separator)

    def _read(self, text: Sequence[int], numbers: Sequence[int]) -> Cells:
        mark, ambiguous_marks = self._decimal_marks(numbers)
        size = self._source.size() or 0
        lines, coders = GrowingArray(np.int32), [TextCodes() for _ in text]
        codes, floats = [GrowingArray(np.int32) for _ in text], [GrowingArray(np.float64) for _ in numbers]

        def parse(block: _RowBlock) -> _ParsedBlock:
            parsed = None
            if size > SMALL_FILE_BYTES and b"\0" not in block.text:
                if not (b'"' in block.text and b' "' in block.text):  # pyarrow takes a quote after a space for text
                    parsed = self._parse_in_bulk(block, text, numbers, mark)
                if parsed is None and not _LONE_RETURN.search(block.text):
                    parsed = self._parse_in_bulk(self._tidied(block), text, numbers, mark)
            if parsed is None or (mark in ambiguous_marks and any(map(_has_fractions, parsed.numbers))):
                return self._parse_by_row(block, text, numbers, ambiguous_marks)
            return parsed

        def keep(parsed: _ParsedBlock) -> None:
            rows = len(lines) + len(parsed.line)
            rows_to_come = admit(rows, max(len(parsed.line) * size // parsed.size - rows, 0))
            lines.append(parsed.line, rows_to_come)
            for array, coder, column in zip(codes, coders, parsed.text, strict=True):
                array.append(coder.recode(column.codes, column.values), rows_to_come)
            for float_array, values in zip(floats, parsed.numbers, strict=True):
                float_array.append(values, rows_to_come)
            advance(parsed.size)

        with progress.task(f"reading {self._source.name}", size, "B") as advance, closing(self._blocks()) as blocks:
            parallel.run_in_order(parse, blocks, keep, size // BLOCK_BYTES)
        coded_text = [Coded(array.values, coder.tolist()) for array, coder in zip(codes, coders, strict=True)]
        origin = Origin(self.name, self.unit, row_number=lines.values)
        return Cells([array.values for array in floats], coded_text, len(lines), origin)

    def _decimal_marks(self, numbers: Sequence[int]) -> tuple[str, str]:
        """Judge by the first rows which decimal mark to expect, and which marks may still separate thousands."""
        sample = (row.cells[index].strip() for row in self._sample for index in numbers if index < len(row.cells))
        certain = set(map(decimal_mark, sample))
        thousands = ",." if self.separator == ";" else ","  # where semicolons are usual, a point separates thousands
        return "," if "," in certain else ".", "".join(mark for mark in thousands if mark not in certain)

    def _blocks(self) -> Generator[_RowBlock, None, None]:
        line, rest = self._first_line, b""
        with self._source.open_utf8(self._encoding) as file:
            file.read(self._start)
            while True:
                more = file.read(max(BLOCK_BYTES, len(rest)))
                text = rest + more
                end = self._end_of_rows(text) if more else len(text)
                text, rest = text[:end], text[end:]
                if text:
                    lines = _count(text, "\n") + (not text.endswith(b"\n"))
                    yield _RowBlock(text, line, lines, len(text))
                    line += lines
                if not more:
                    return

    def _end_of_rows(self, text: bytes) -> int:
        """Return the index after the last whole row, or 0. Until the separator is known, each line counts as a row."""
        has_quotes = self.separator and b'"' in text
        end = end_of_rows(text, separator=ord(self.separator)) if has_quotes else text.rfind(b"\n") + 1
        if not end and len(text) > LONGEST_ROW_BYTES:
            limit = f"{LONGEST_ROW_BYTES >> 20} MB"
            raise InputError(f"{self._source} has an unclosed quote, or a row past detmap's limit of {limit}.")
        return end

    def _parse_in_bulk(
        self, block: _RowBlock, text: Sequence[int], numbers: Sequence[int], mark: str
    ) -> _ParsedBlock | None:
        """Parse a block quickly if each of its lines is empty or a plain, full row. Otherwise return None."""
        from detmap.io.table import arrow

        if not (columns := arrow.parse_csv(block.text, self.separator, len(self.header), text, numbers, mark)):
            return None
        coded_text, floats = columns
        rows = len(floats[0] if floats else coded_text[0].codes)
        line = np.arange(block.first_line, block.first_line + block.lines, dtype=np.int32)
        line = line if rows == block.lines else line[_have_content(block.text)]
        have_gaps = all(np.isnan(values).any() for values in floats)
        if rows != len(line) or (have_gaps and self._may_have_rows_to_skip(coded_text)):
            return None
        return _ParsedBlock(floats, coded_text, line, block.size)

    def _tidied(self, block: _RowBlock) -> _RowBlock:
        """Rewrite a block for pyarrow, with every row on its own line as before.

        Its rows must end in line feeds. Drop the spaces before an opening quote, clear empty rows and repeats of the
        header, and give each other line as many separators as the header has.
        """
        separator, count = self.separator.encode(), len(self.header) - 1
        text = b"\n" + block.text.removesuffix(b"\n")
        if b' "' in text:
            text = b"".join(re.split(rb'([\n%b]) *+("(?:[^"]++|"")*+"?)' % separator, text))
        header = self.separator.join(self.header).encode() if self._reader.can_repeat_header else b""
        skipped, padding = (b"", header, codecs.BOM_UTF8 + header), separator + b" \r"
        lines = (line.rstrip(padding) for line in text.split(b"\n")[1:])
        even = [b"" if line in skipped else line + separator * (count - line.count(separator)) for line in lines]
        return block._replace(text=b"\n".join([*even, b""]))

    def _may_have_rows_to_skip(self, columns: Sequence[Coded]) -> bool:
        """Tell whether all the cells of some row could belong to an empty row or to a repeated header."""
        is_suspect: Flags | None = None
        for codes, values in sorted(columns, key=lambda column: sum(map(len, column.values))):
            left = range(len(values)) if is_suspect is None else set(codes[is_suspect].tolist())
            if not (suspects := [code for code in left if self._reader.is_title_or_empty(values[code])]):
                return False
            is_suspect = np.isin(codes, suspects, kind="table") & (True if is_suspect is None else is_suspect)
        return True

    def _parse_by_row(
        self, block: _RowBlock, text: Sequence[int], numbers: Sequence[int], ambiguous_marks: str
    ) -> _ParsedBlock:
        """Parse a block whatever its rows are like, or refuse it with the line at fault."""
        rows = dict(self._reader.rows(self._source.decode(block.text, None), block.first_line))
        line = np.fromiter(rows, np.int32, len(rows))
        origin = Origin(self.name, self.unit, row_number=line)
        columns = {index: tidy(*coded([cells[index] for cells in rows.values()])) for index in {*text, *numbers}}
        floats = [as_numbers(columns[index], origin, self.header[index], ambiguous_marks) for index in numbers]
        return _ParsedBlock(floats, [columns[index] for index in text], line, block.size)


def _have_content(text: bytes) -> Flags:
    """Flag the lines that hold more than a line break."""
    ends = np.flatnonzero(np.frombuffer(text.removesuffix(b"\n").replace(b"\r", b"") + b"\n", np.uint8) == ord("\n"))
    return np.diff(ends, prepend=-1) > 1


def _has_fractions(values: Floats) -> bool:
    return bool((values != values.round()).any())


def _count(text: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(character)))
