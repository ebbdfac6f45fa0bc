"""Collect chunks of rows into whole columns, up to a limit on the number of rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detmap._utils.arrays import HUGE_PAGE, Bytes, Floats, Indices, enlarged
from detmap._utils.pages_kernel import touch_pages
from detmap._utils.ragged import Ragged
from detmap.io.scanner.fields import ABSENT, Coded, Field, Records
from detmap.io.scanner.number_kernel import store_as_float32
from detmap.io.scanner.vocabulary_kernel import Vocabulary

_limit: ContextVar[tuple[int, Callable[[int], None]] | None] = ContextVar("row_limit", default=None)


@contextmanager
def row_limit(most: int, refuse: Callable[[int], None]) -> Iterator[None]:
    """Make the readers inside the block call `refuse` with their row count as soon as it exceeds `most`."""
    token = _limit.set((most, refuse))
    try:
        yield
    finally:
        _limit.reset(token)


def admit(rows: int, rows_to_come: int = 0) -> int:
    """Refuse more rows than `row_limit` allows, and return how many of the `rows_to_come` it would still allow."""
    if (limit := _limit.get()) is None:
        return rows_to_come
    most, refuse = limit
    if rows > most:
        refuse(rows)
    return min(rows_to_come, most - rows)


class GrowingArray:
    """An array to which rows are appended.

    It reserves memory for the rows that are expected to come. That costs nothing until it is written to, whereas
    concatenating the chunks at the end would need twice the memory.
    """

    def __init__(self, dtype: type[np.number[Any]], *row_shape: int) -> None:
        self._memory: NDArray[Any] = np.empty((0, *row_shape), dtype)
        self.values = self._memory  # the rows so far
        self._prepared = self._expected = 0  # in bytes

    def __len__(self) -> int:
        return len(self.values)

    def grow(self, rows: int, rows_to_come: int = 0) -> NDArray[Any]:
        """Add rows, and return them for the caller to fill."""
        start = len(self.values)
        if start + rows > len(self._memory):
            self._memory = enlarged(self.values, max(start + rows + rows_to_come * 5 // 4, 2 * start))
            self._prepared = 0
        self._expected = (start + rows + rows_to_come) * self._memory.strides[0]
        self.values = self._memory[: start + rows]
        return self.values[start:]

    def prepare(self) -> None:
        """Touch a huge page that will soon be filled. Any thread may do so, which spares the appending one the wait."""
        filled = self.values.nbytes
        start = max(self._prepared, filled - filled % HUGE_PAGE + HUGE_PAGE)
        if start < min(filled + 2 * HUGE_PAGE, self._expected - HUGE_PAGE):
            self._prepared = start + HUGE_PAGE
            touch_pages(self._memory.reshape(-1).view(np.uint8)[start : start + HUGE_PAGE])

    def widen(self) -> NDArray[Any]:
        """Convert the rows to float64, and return them."""
        self._memory = enlarged(self.values, len(self._memory), np.float64)
        self.values = self._memory[: len(self.values)]
        return self.values

    def append(self, values: NDArray[Any], rows_to_come: int = 0) -> None:
        """Append a copy of these rows."""
        self.grow(len(values), rows_to_come)[:] = values


class GrowingColumns:
    """One growing column for each field, filled from the results of a scanner."""

    def __init__(self, fields: Sequence[Field]) -> None:
        self.rows = 0
        self._columns = [(field.key, _column_for(field)) for field in fields]

    def append(self, text: Bytes, columns: Sequence[Any], rows: int, rows_to_come: int) -> None:
        """Append the `columns` that were scanned from `text`, laid out as in `Scan`. `rows_to_come` is an estimate."""
        for (_, column), scanned in zip(self._columns, columns, strict=True):
            if isinstance(column, _GrowingCodes):
                column.append(text, scanned, self.rows, rows_to_come)
            else:
                column.append(scanned, rows_to_come)
        self.rows += rows

    def prepare(self) -> None:
        """Do `GrowingArray.prepare` for each column."""
        for _, column in self._columns:
            column.prepare()

    def finish(self, as_json: bool) -> Records:
        """Return the columns. The values of coded fields are parsed as JSON, or else decoded as UTF-8."""
        numbers, coded, lists = {}, {}, {}
        for key, column in self._columns:
            if isinstance(column, _GrowingCodes):
                coded[key] = column.finish(self.rows, as_json)
            elif isinstance(column, _GrowingLists):
                lists[key] = column.finish()
            else:
                numbers[key] = column.values
        return Records(self.rows, numbers, coded, lists)


class _GrowingCodes:
    """A coded column. It takes no memory until some row has a value, since readers ask for many optional keys."""

    def __init__(self, is_distinct: bool) -> None:
        self._is_distinct, self._codes = is_distinct, GrowingArray(np.int32)
        self._vocabulary: Vocabulary | None = None
        self.prepare = self._codes.prepare

    def append(self, text: Bytes, spans: Indices, first_row: int, rows_to_come: int) -> None:
        if self._vocabulary is None:
            if not np.count_nonzero(spans[:, 1]):
                return
            self._vocabulary = Vocabulary(finds_repeats=not self._is_distinct)
            self._codes.grow(first_row, rows_to_come)[:] = ABSENT
        self._vocabulary.add_spans(text, spans, self._codes.grow(len(spans), rows_to_come))

    def finish(self, rows: int, as_json: bool) -> Coded:
        if (known := self._vocabulary) is None:  # all rows share one read-only code
            return Coded(np.ndarray(rows, np.int32, np.int32(ABSENT).tobytes(), strides=0), [])
        return Coded(self._codes.values, known.json_values() if as_json else list(map(bytes.decode, known.words())))


class _GrowingLists:
    """A column of lists of numbers. With `may_narrow`, they are float32 for as long as that loses nothing."""

    def __init__(self, may_narrow: bool) -> None:
        self._items = GrowingArray(np.float32 if may_narrow else np.float64)
        self._start, self._length = GrowingArray(np.int64), GrowingArray(np.int32)
        self.prepare = self._items.prepare

    def append(self, scanned: tuple[Indices, Floats], rows_to_come: int) -> None:
        spans, numbers = scanned
        np.add(spans[:, 0], len(self._items), out=self._start.grow(len(spans), rows_to_come), dtype=np.int64)
        self._length.append(spans[:, 1], rows_to_come)
        append_numbers(self._items, numbers, len(numbers) * rows_to_come // max(len(spans), 1))

    def finish(self) -> Ragged:
        return Ragged(self._items.values, self._start.values, self._length.values)


def append_numbers(items: GrowingArray, numbers: Floats, numbers_to_come: int) -> None:
    """Append the numbers. If `items` is float32, it stays so for as long as that loses nothing."""
    start, added = len(items), items.grow(len(numbers), numbers_to_come)
    if added.dtype == np.float64:
        added[:] = numbers
    elif not store_as_float32(numbers, added.view(np.uint8)):
        items.widen()[start:] = numbers


def _column_for(field: Field) -> GrowingArray | _GrowingCodes | _GrowingLists:
    if field.width < 0:
        return _GrowingLists(field.may_narrow)
    return GrowingArray(np.float64, field.width) if field.width else _GrowingCodes(field.is_distinct)
