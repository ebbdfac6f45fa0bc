# mypy: allow-untyped-decorators, no-warn-return-any
"""Scan one window of an array of JSON records into columns. It follows the conventions of `syntax_kernel`."""

import json
from collections.abc import Sequence
from typing import Any

import cython
import numpy as np
from cython.cimports.detmap._utils.intrinsics import bytes_between, load_word, trailing_zeros
from cython.cimports.detmap._utils.views import Bytes, FloatsOut, FloatTableOut, IndexTableOut, Text
from cython.cimports.detmap.io.scanner.masks_kernel import read_mask
from cython.cimports.detmap.io.scanner.number_kernel import ANY_LENGTH, read_json_number, read_list
from cython.cimports.detmap.io.scanner.records_kernel import Column, KeyPrefix
from cython.cimports.detmap.io.scanner.syntax_kernel import (
    Failure,
    Fault,
    fail,
    skip_colon,
    skip_space,
    skip_string,
    skip_value,
)
from cython.cimports.libc.math import NAN
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.libc.string import memchr, memcmp, memset

from detmap.io.scanner.fields import MASK, Field, Scan

MOST_FIELDS = cython.declare(cython.const[cython.int], 32)
UNWANTED = cython.declare(cython.const[cython.int], -1)
RECORD_DEPTH = cython.declare(cython.const[cython.int], 3)
ROWS_CLEARED = cython.declare(cython.const[cython.int], 64)  # at a time; it divides every capacity
MASK_WIDTH = cython.declare(cython.int, MASK)


@cython.final
@cython.cclass
class RecordScanner:
    """Scans records into its own columns, laid out as in `Scan`. The next scan overwrites them.

    Where a record lacks a field, its numbers start with NaN, a list or mask has length -1, and a coded value length 0.
    """

    keys: list[bytes]
    widths: list[int]
    arrays: list[Any]
    heaps: dict[int, Any]  # by the index of a list or mask field: the numbers of all its rows
    capacity: cython.Py_ssize_t
    columns: Column[32]
    column_count: cython.int
    prefixes: KeyPrefix[32]
    start: Text
    row: cython.Py_ssize_t
    field: cython.int
    failure: Failure

    def __init__(self, fields: Sequence[Field]) -> None:
        assert len(fields) <= MOST_FIELDS
        self.keys, self.widths = [field.key.encode() for field in fields], [field.width for field in fields]
        self.column_count = len(fields)
        self.heaps = {index: np.empty(0) for index, field in enumerate(fields) if field.width < 0}
        self._allocate(1 << 13)

    def scan(self, text: Bytes, length: cython.Py_ssize_t) -> Scan:
        """Read whole records from the start of `text`, until the array ends or `length` bytes are used up."""
        self.start = cython.address(text[0])
        is_closed: cython.bint = False
        while True:
            self._clear_heaps(length)
            with cython.nogil:
                end: Text = self._scan_records(self.start + length, cython.address(is_closed))
            if self.row < self.capacity:
                break
            self._allocate(4 * self.capacity)
        columns = [array[: self.row] for array in self.arrays]
        for field, heap in self.heaps.items():
            columns[field] = columns[field], heap[: self.columns[field].used]
        return Scan(
            columns,
            rows=self.row,
            end=end - self.start,
            is_closed=is_closed,
            fault=self.failure.fault,
            fault_at=self.failure.at - self.start,
            fault_field=self.field,
        )

    def _allocate(self, capacity: int) -> None:
        self.capacity, self.arrays = capacity, []
        numbers: FloatTableOut
        spans: IndexTableOut
        for field, (key, width) in enumerate(zip(self.keys, self.widths, strict=True)):
            column: cython.pointer[Column] = cython.address(self.columns[field])
            column.key, column.key_length, column.width = key, len(key), width
            self.arrays.append(np.empty((capacity, width)) if width > 0 else np.empty((capacity, 2), np.int32))
            if width > 0:
                numbers = self.arrays[field]
                column.numbers = cython.address(numbers[0, 0])
            else:
                spans = self.arrays[field]
                column.spans = cython.address(spans[0, 0])

    def _clear_heaps(self, length: int) -> None:
        numbers: FloatsOut
        room = length * 7 // 8 + 8  # the densest text is `"":[1],`, which makes six numbers
        for field, heap in self.heaps.items():
            if len(heap) < room:
                self.heaps[field] = np.empty(room | 0x7FFF)  # rounded up, since windows differ a little in length
            numbers = self.heaps[field]
            self.columns[field].numbers, self.columns[field].used = cython.address(numbers[0]), 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _scan_records(self, end: Text, is_closed: cython.p_bint) -> Text:
        """Return the end of the last whole record, with its comma or the array's bracket."""
        index: cython.int
        for index in range(MOST_FIELDS):
            _remember(self.prefixes + index, self.start, 0)
            self.prefixes[index].next = self.prefixes + min(index + 1, MOST_FIELDS - 1)
        self.row = 0
        self.failure = Failure(Fault.NO_FAULT, self.start)
        is_closed[0] = False
        done: Text = skip_space(self.start)
        while done < end and self.row < self.capacity:
            if self.row % ROWS_CLEARED == 0:
                self._clear_rows()
            at: Text = self._scan_record(done)
            if not at:
                break
            at = skip_space(at)
            if at[0] != ord(",") and at[0] != ord("]"):
                fail(cython.address(self.failure), Fault.BAD_SYNTAX, at)
                break
            self.row += 1
            if at[0] == ord("]"):
                is_closed[0] = True
                return at + 1
            done = skip_space(at + 1)
        return done

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _scan_record(self, at: Text) -> Text:
        if at[0] != ord("{"):
            return fail(cython.address(self.failure), Fault.NOT_A_RECORD, at)
        prefix: cython.pointer[KeyPrefix] = self.prefixes
        while at:
            if at[0] == ord("}"):
                return at + 1
            if not _starts_with_prefix(at, prefix):
                is_first: cython.bint = prefix == self.prefixes
                closer: Text = skip_space(at + is_first)
                if closer[0] == ord("}"):
                    return closer + 1
                if not self._parse_prefix(at, is_first, prefix):
                    break
            at = self._scan_value(skip_space(at + prefix.length), prefix.column)
            prefix = prefix.next
        return cython.NULL

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _clear_rows(self) -> cython.void:
        """Mark every field of the next rows as absent."""
        field: cython.int
        row: cython.Py_ssize_t
        for field in range(self.column_count):
            column: Column = self.columns[field]
            if column.width > 0:
                for row in range(self.row, self.row + ROWS_CLEARED):
                    column.numbers[row * column.width] = NAN
            else:
                for row in range(self.row, self.row + ROWS_CLEARED):
                    column.spans[2 * row], column.spans[2 * row + 1] = 0, -1 if column.width else 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _parse_prefix(self, start: Text, is_first: cython.bint, prefix: cython.pointer[KeyPrefix]) -> Text:
        """Parse from a record's brace, or from the end of a value, to the next value. Store that text in `prefix`."""
        separator: Text = skip_space(start)
        if not is_first and separator[0] != ord(","):
            return fail(cython.address(self.failure), Fault.BAD_SYNTAX, separator)
        key: Text = skip_space(separator + 1)
        key_end: Text = skip_string(key, cython.address(self.failure))
        value: Text = skip_colon(key_end, cython.address(self.failure)) if key_end else key_end
        if value:
            _remember(prefix, start, value - start)
            field: cython.int = self._field_named(key + 1, key_end - key - 2)
            prefix.column = cython.NULL if field == UNWANTED else self.columns + field
        return value

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _field_named(self, key: Text, length: cython.Py_ssize_t) -> cython.int:
        field: cython.int
        for field in range(self.column_count):
            if self.columns[field].key_length == length and memcmp(self.columns[field].key, key, length) == 0:
                return field
        return self._field_with_escapes(key, length) if memchr(key, ord("\\"), length) else UNWANTED

    @cython.cfunc
    @cython.with_gil
    @cython.exceptval(check=False)
    def _field_with_escapes(self, key: Text, length: cython.Py_ssize_t) -> cython.int:
        """Find a key that has escapes. This is a separate function because it takes the GIL on every call."""
        unescaped = json.loads((key - 1)[: length + 2]).encode(errors="replace")
        return self.keys.index(unescaped) if unescaped in self.keys else UNWANTED

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _scan_value(self, at: Text, column: cython.pointer[Column]) -> Text:
        if not column:
            return self._skip_value(at)
        end: Text
        if column.width == 0:
            end = self._skip_value(at)
            column.spans[2 * self.row], column.spans[2 * self.row + 1] = at - self.start, end - at if end else 0
            return end
        if column.width < 0:
            return self._scan_ragged_value(at, column)
        numbers: cython.p_double = column.numbers + self.row * column.width
        length: cython.Py_ssize_t = 1
        if column.width == 1:
            end = read_json_number(at, numbers)
        else:
            end = read_list(at, numbers, column.width, cython.address(length))
        if end and length == column.width:
            return end
        numbers[0] = NAN
        return self._scan_absent_value(at, column)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _skip_value(self, at: Text) -> Text:
        """Skip any value. A whole number, such as an id, takes no call and no loop over its digits."""
        end: Text = at + trailing_zeros(~bytes_between(at, ord("0"), ord("9")))
        if (end > at) & ((at[0] != ord("0")) | (end == at + 1)) and (end[0] == ord(",") or end[0] == ord("}")):
            return end
        return skip_value(at, RECORD_DEPTH, cython.address(self.failure))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _scan_ragged_value(self, at: Text, column: cython.pointer[Column]) -> Text:
        out: cython.p_double = column.numbers + column.used
        length: cython.Py_ssize_t = 0
        end: Text
        if column.width == MASK_WIDTH:
            end = read_mask(at, out, cython.address(length))
        else:
            end = read_list(at, out, ANY_LENGTH, cython.address(length))
        column.spans[2 * self.row], column.spans[2 * self.row + 1] = column.used, length if end else -1
        if not end:
            return self._scan_absent_value(at, column)
        column.used += length
        return end

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _scan_absent_value(self, at: Text, column: cython.pointer[Column]) -> Text:
        """Accept null or an empty list in place of numbers, and refuse anything else."""
        end: Text = skip_value(at, RECORD_DEPTH, cython.address(self.failure))
        if not end or at[0] == ord("n") or (at[0] == ord("[") and skip_space(at + 1)[0] == ord("]")):
            return end
        self.field = column - self.columns
        return fail(cython.address(self.failure), Fault.NOT_A_NUMBER, at)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _starts_with_prefix(at: Text, prefix: cython.pointer[KeyPrefix]) -> cython.bint:
    """Tell whether the text at `at` repeats the prefix, and so needs no parsing."""
    if _difference(at, prefix, 0) | _difference(at, prefix, 1):
        return False
    return prefix.length <= 16 or not _difference(at, prefix, 2) | _difference(at, prefix, 3)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _difference(at: Text, prefix: cython.pointer[KeyPrefix], word: cython.int) -> uint64_t:
    return (load_word(at + 8 * word) & prefix.masks[word]) ^ prefix.words[word]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _remember(prefix: cython.pointer[KeyPrefix], text: Text, length: cython.Py_ssize_t) -> cython.void:
    """Store the text of a prefix. One that is empty or too long to store matches no text."""
    prefix.length = length
    is_stored: cython.bint = 0 < length <= 32
    memset(prefix.masks, 0, 32)
    memset(prefix.masks, 0xFF, length if is_stored else 0)
    word: cython.int
    for word in range(4):
        prefix.words[word] = load_word(text + 8 * word) & prefix.masks[word] if is_stored else 1
