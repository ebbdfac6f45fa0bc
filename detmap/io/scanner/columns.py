"""Collect chunks of rows into whole columns, up to a limit on the number of rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detmap._utils.arrays import Bytes, Floats, Indices, enlarged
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

    def __len__(self) -> int:
        return len(self.values)

    def grow(self, rows: int, rows_to_come: int = 0) -> NDArray[Any]:
        """Add rows, and return them for the caller to fill."""
        start = len(self.values)
        if start + rows > len(self._memory):
            self._memory = enlarged(self.values, max(start + rows + rows_to_come * 5 // 4, 2 * start))
        self.values = self._memory[: start + rows]
        return self.values[start:]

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
        self._fields = fields
        self._arrays = list(map(_array_for, fields))
        self._vocabularies = {
            field.key: Vocabulary(finds_repeats=not field.is_distinct) for field in fields if not field.width
        }
        self._list_items = {
            field.key: GrowingArray(np.float32 if field.may_narrow else np.float64)
            for field in fields
            if field.width < 0
        }

    def append(self, text: Bytes, columns: Sequence[Any], rows: int, rows_to_come: int) -> None:
        """Append the `columns` that were scanned from `text`, laid out as in `Scan`. `rows_to_come` is an estimate."""
        self.rows += rows
        for field, array, column in zip(self._fields, self._arrays, columns, strict=True):
            if field.width > 0:
                array.append(column, rows_to_come)
            elif field.width < 0:
                spans, numbers = column
                items, added = self._list_items[field.key], array.grow(rows, rows_to_come)
                added[:] = spans
                added[:, 0] += len(items)
                _append_numbers(items, numbers, len(numbers) * rows_to_come // max(rows, 1))
            elif len(array) or column[:, 1].any():  # a key that no record has takes no memory
                if (absent := self.rows - rows - len(array)) > 0:
                    array.grow(absent, rows + rows_to_come)[:] = ABSENT
                self._vocabularies[field.key].add_spans(text, column, array.grow(rows, rows_to_come))

    def finish(self, as_json: bool) -> Records:
        """Return the columns. The values of coded fields are parsed as JSON, or else decoded as UTF-8."""
        numbers, coded, lists = {}, {}, {}
        for field, array in zip(self._fields, self._arrays, strict=True):
            if field.width > 0:
                numbers[field.key] = array.values
            elif field.width < 0:
                start, length = array.values.T
                lists[field.key] = Ragged(self._list_items[field.key].values, start.copy(), length.astype(np.int32))
            else:
                known = self._vocabularies[field.key]
                values = known.json_values() if as_json else list(map(bytes.decode, known.words()))
                coded[field.key] = Coded(array.values if values else _all_absent(self.rows), values)
        return Records(self.rows, numbers, coded, lists)


def _all_absent(rows: int) -> Indices:
    """Return read-only codes that all share one number in memory."""
    return np.ndarray(rows, np.int32, np.int32(ABSENT).tobytes(), strides=0)


def _array_for(field: Field) -> GrowingArray:
    """Make the array for a field's numbers, its codes, or the start and length of its lists."""
    if field.width < 0:
        return GrowingArray(np.int64, 2)
    return GrowingArray(np.float64, field.width) if field.width else GrowingArray(np.int32)


def _append_numbers(items: GrowingArray, numbers: Floats, numbers_to_come: int) -> None:
    """Append the numbers. If `items` is float32, it stays so for as long as that loses nothing."""
    start, added = len(items), items.grow(len(numbers), numbers_to_come)
    if added.dtype == np.float64:
        added[:] = numbers
    elif not store_as_float32(numbers, added.view(np.uint8)):
        items.widen()[start:] = numbers
