"""Read many small text files into columns: lines `name number number ... [marker]`, or lines of numbers alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detmap._utils.arrays import Bytes, Counts, Floats, Indices
from detmap.data.dataset import Origin
from detmap.errors import InputError, Location, counted, more_like_it, quote
from detmap.io.batches import Batch, run_batches
from detmap.io.scanner.columns import GrowingArray, GrowingColumns
from detmap.io.scanner.fields import Coded, Field
from detmap.io.scanner.lines_kernel import PADDING, scan_lines, scan_numbers
from detmap.io.source import Source, with_line_feeds

_Columns = list[NDArray[Any]]
_Edit = Callable[[Source, bytes], bytes]


class Lines(NamedTuple):
    """One row for each line that is not empty. `file` is the index of its file, and `numbers` is (rows, width)."""

    file: Indices
    name: Coded
    numbers: Floats
    marker: Coded
    origin: Origin


@dataclass(frozen=True)
class NumberRows:
    """One row for each line that is not empty. Row i has `counts[i]` numbers; `values` holds them all, end to end."""

    file: Indices
    values: Floats
    counts: Indices
    origin: Origin

    @cached_property
    def starts(self) -> Counts:
        """The index of each row's first number in `values`."""
        return np.cumsum(self.counts, dtype=np.int64) - self.counts

    @cached_property
    def table(self) -> Floats | None:
        """The numbers as a (rows, width) array, or None if there are no rows or they differ in length."""
        is_even = len(self.counts) and self.counts.min() == self.counts.max()
        return self.values.reshape(len(self.counts), -1) if is_even else None

    def column(self, index: int) -> Floats:
        """Return the number at this index of every row."""
        return self.values[self.starts + index] if self.table is None else self.table[:, index]

    def columns(self, first: int, count: int) -> Floats:
        """Copy `count` columns, which every row must have, into a (rows, count) array."""
        if self.table is not None:
            return self.table[:, first : first + count].copy()
        return self.values.take(self.starts[:, None] + np.arange(first, first + count))

    def as_table(self, width: int, expected: str) -> Floats:
        """Return the numbers as a (rows, width) array, and refuse a row of another length. Messages show `expected`."""
        if len(odd := np.flatnonzero(self.counts != width)):
            problem = f"expected `{expected}`, but found {counted(int(self.counts[odd[0]]), 'number')}"
            raise InputError(f"{problem}{more_like_it(len(odd))}.", location=self.origin.location(odd[0]))
        return self.values.reshape(-1, width)


class _Scanned(NamedTuple):
    text: Bytes
    columns: _Columns
    locations: Indices  # (rows, 2): the index of each row's file, and its line from 1
    rows_to_come: int  # an estimate


def read_lines(
    folder: Source, files: Sequence[Source], width: int, expected: str, encoding: str | None, name_is_last: bool = False
) -> Lines:
    """Read lines that hold a name and `width` numbers. `expected` describes such a line, for error messages.

    With `name_is_last`, the name is all that follows the numbers, and a short line that begins with a word is a header.
    """
    columns = GrowingColumns([Field("name"), Field("numbers", width), Field("marker")])

    def scan(text: bytes, locations: Indices) -> tuple[int, bool, _Columns]:
        most = min(len(locations), len(text) // (2 * width))
        (names, markers), numbers = np.empty((2, most, 2), np.int32), np.empty((most, width))
        rows, fits = scan_lines(
            text, names=names, numbers=numbers, markers=markers, locations=locations, name_is_last=name_is_last
        )
        return rows, fits, [names[:rows], numbers[:rows], markers[:rows]]

    def keep(batch: _Scanned) -> None:
        columns.append(batch.text, batch.columns, len(batch.locations), batch.rows_to_come)

    file, origin = _scan_files(folder, files, expected, encoding, scan, keep)
    records = columns.finish(as_json=False)
    return Lines(file, records.coded["name"], records.numbers["numbers"], records.coded["marker"], origin)


def read_number_rows(
    folder: Source, files: Sequence[Source], expected: str, encoding: str | None, edit: _Edit | None = None
) -> NumberRows:
    """Read lines of numbers, which may differ in length. `expected` describes such a line, for error messages.

    `edit` may change the text of each file before it is scanned. It must keep the number of lines.
    """
    all_values, all_counts = GrowingArray(np.float64), GrowingArray(np.int32)

    def scan(text: bytes, locations: Indices) -> tuple[int, bool, _Columns]:
        values, counts = np.empty(len(text) // 2), np.empty(len(locations), np.int32)
        rows, fits = scan_numbers(text, values=values, counts=counts, locations=locations)
        return rows, fits, [values[: counts[:rows].sum()], counts[:rows]]

    def keep(batch: _Scanned) -> None:
        values, counts = batch.columns
        all_values.append(values, batch.rows_to_come * len(values) // max(len(counts), 1))
        all_counts.append(counts, batch.rows_to_come)

    file, origin = _scan_files(folder, files, expected, encoding, scan, keep, edit)
    return NumberRows(file, all_values.values, all_counts.values, origin)


def _scan_files(
    folder: Source,
    files: Sequence[Source],
    expected: str,
    encoding: str | None,
    scan: Callable[[bytes, Indices], tuple[int, bool, _Columns]],
    keep: Callable[[_Scanned], None],
    edit: _Edit | None = None,
) -> tuple[Indices, Origin]:
    """Run a kernel on each batch of files, and keep its columns. Return each row's file, and the origin."""
    file, line = GrowingArray(np.int32), GrowingArray(np.int32)

    def scan_batch(batch: Batch) -> _Scanned:
        texts = [_plain_text(*pair, encoding) for pair in zip(batch.files, batch.contents, strict=True)]
        texts = list(map(edit, batch.files, texts)) if edit else texts
        text = b"\n\0".join([*texts, bytes(PADDING)])
        codes = np.frombuffer(text, np.uint8)
        locations = np.empty((np.count_nonzero(codes == ord("\n")) + 1, 2), np.int32)
        rows, fits, columns = scan(text, locations)
        if not fits:
            index, number = locations[rows].tolist()
            raise _line_error(batch.files[index], texts[index], number, expected)
        locations[:rows, 0] += batch.first
        rows_to_come = rows * (len(files) - batch.first) // len(texts) - rows
        return _Scanned(codes, columns, locations[:rows], rows_to_come)

    def keep_with_locations(batch: _Scanned) -> None:
        keep(batch)
        file.append(batch.locations[:, 0], batch.rows_to_come)
        line.append(batch.locations[:, 1], batch.rows_to_come)

    run_batches(folder, files, scan_batch, keep_with_locations)
    origin = Origin(str(folder), "line", list(map(str, files)), row_file=file.values, row_number=line.values)
    return file.values, origin


def _plain_text(file: Source, content: bytes, encoding: str | None) -> bytes:
    """Convert a file's content to UTF-8 with line feeds and plain spaces."""
    if not encoding and content.isascii() and 0 not in content and 13 not in content:  # 13 is a carriage return
        return content
    return with_line_feeds(file.decode(content, encoding)).replace("\u00a0", " ").replace("\u3000", " ").encode()


def _line_error(file: Source, text: bytes, number: int, expected: str) -> InputError:
    line = text.split(b"\n")[number - 1].decode().strip()
    remedies = []
    if not any(map(str.isdigit, line)):
        remedies.append("Remove the line, or move the file away if it holds no boxes.")
    elif "," in line:
        remedies.append("Write decimals with a point, and use one separator.")
    location = Location(str(file), "line", number)
    return InputError(f"expected `{expected}`, but found {quote(line)}.", *remedies, location=location)
