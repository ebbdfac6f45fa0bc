# mypy: allow-untyped-decorators, no-warn-return-any
"""Turn a list of Python dicts into the columns that the same records give as JSON.

`cython.cast(object, pointer)` borrows a value. Counting the references to every number would double the time.
Without `exceptval`, each call would be followed by another that asks whether it raised.
"""

from collections.abc import Mapping, Sequence
from operator import length_hint
from typing import Any

import cython
import numpy as np
from cython.cimports.cpython.bytes import PyBytes_AsStringAndSize
from cython.cimports.cpython.dict import PyDict_GetItem, PyDict_Next
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.cpython.list import PyList_GetItem
from cython.cimports.cpython.long import PyLong_AsLongLongAndOverflow
from cython.cimports.cpython.ref import PyObject
from cython.cimports.cpython.unicode import PyUnicode_AsUTF8AndSize
from cython.cimports.detmap._utils.views import CountsOut, FloatsOut, FloatTableOut, IndicesOut
from cython.cimports.detmap.data.shapes.packing import BODY, COUNTS, FORM, HEIGHT, LENGTH, POLYGONS, STRING, WIDTH
from cython.cimports.detmap.io.scanner.collector import PyObject_GC_UnTrack
from cython.cimports.libc.math import NAN, isnan
from cython.cimports.libc.string import memcpy

from detmap._utils.arrays import enlarged, new_column
from detmap._utils.ragged import Ragged
from detmap._utils.tensors import as_array
from detmap.errors import InputError, Location, quote
from detmap.io.scanner.columns import GrowingArray, append_numbers
from detmap.io.scanner.fields import ABSENT, MASK, Coded, Field, Records

HEAP_NUMBERS = cython.declare(cython.const[cython.int], 32_768)
MOST_RESERVED = 1 << 24  # numbers
_BAD_VALUE_ERRORS = (TypeError, ValueError, OverflowError, AttributeError, RuntimeError, LookupError)


def read_dicts(records: Sequence[Any], fields: Sequence[Field], where: str) -> Records:
    """Read `fields`, whose keys differ, from each record. Numbers may be NumPy's or a tensor library's, or quoted."""
    count: cython.Py_ssize_t = len(records)
    fields = [field for field in fields if not field.unless or _first_lacks(records, field.unless, where)]
    readers = {field.key: _reader_of(field)(field, count) for field in fields}
    record_reader: _RecordReader = _RecordReader(readers)
    row: cython.Py_ssize_t = 0
    try:
        for row in range(count):
            if row % 1024 == 0:
                PyErr_CheckSignals()
            record_reader.read(records[row], row)
    except _BAD_VALUE_ERRORS:
        raise record_reader.refusal(records[row], Location(where, "record", row + 1)) from None
    columns: dict[type, Any] = {np.ndarray: {}, Coded: {}, Ragged: {}}
    for key, reader in readers.items():
        column = reader.column()
        columns[type(column)][key] = column
    return Records(count, numbers=columns[np.ndarray], coded=columns[Coded], lists=columns[Ragged])


def read_column(values: Sequence[Any], field: Field, where: str) -> Any:
    """Read one field as `read_dicts` does, from its values alone."""
    reader = _reader_of(field)(field, len(values))
    row: cython.Py_ssize_t = 0
    try:
        for row in range(len(values)):
            if (value := values[row]) is not None:
                cython.cast(_FieldReader, reader).store(value, row)
    except _BAD_VALUE_ERRORS:
        raise field.refusal(quote(values[row]), length_hint(values[row]), Location(where, "record", row + 1)) from None
    return reader.column()


def untracked_copy(records: Sequence[Any]) -> list[Any]:
    """Copy a list, and hide it from the garbage collector, which would visit all its records twice as the list ages."""
    copy = list(records)
    PyObject_GC_UnTrack(cython.cast(cython.p_void, copy))
    return copy


def _first_lacks(records: Sequence[Any], field: Field, where: str) -> bool:
    return bool(np.isnan(read_dicts(records[:1], [field], where).numbers[field.key][:, 0]).any())


def _filled(shape: int | tuple[int, int], value: object, dtype: type) -> Any:
    column = new_column(shape, dtype)
    column.fill(value)
    return column


def _reader_of(field: Field) -> Any:
    if field.width < 0:
        return _MaskReader if field.width == MASK else _ListReader
    return _NumberReader if field.width else _CodeReader


@cython.cclass
class _FieldReader:
    """Fills the column of one field, in which every row starts as absent."""

    field: Any

    @cython.cfunc
    @cython.exceptval(-1)
    def store(self, value: Any, row: cython.Py_ssize_t) -> cython.int:
        """Store a value other than None. Raise one of `_BAD_VALUE_ERRORS` if it does not fit."""
        raise NotImplementedError


@cython.final
@cython.cclass
class _RecordReader:
    """Hands each value of a record to the reader of its key.

    Records mostly have the very same key objects in the same order, so the reader at each position is remembered.
    """

    readers: dict[Any, Any]
    keys: list[Any]  # keeps the objects of `key_at` alive
    key_at: cython.p_void[16]
    reader_at: cython.p_void[16]
    slot: cython.int  # of the value that is being stored

    def __init__(self, readers: dict[Any, Any]) -> None:
        self.readers, self.keys = readers, [None] * 16

    @cython.cfunc
    @cython.exceptval(-1)
    def read(self, record: Any, row: cython.Py_ssize_t) -> cython.int:
        if type(record) is not dict:
            return self.read({**record}, row)
        position: cython.Py_ssize_t = 0
        key = cython.declare(cython.pointer[PyObject])
        value = cython.declare(cython.pointer[PyObject])
        while PyDict_Next(record, cython.address(position), cython.address(key), cython.address(value)):
            self.slot = position & 15
            if self.key_at[self.slot] != key:
                self.keys[self.slot], self.key_at[self.slot] = cython.cast(object, key), key
                self.reader_at[self.slot] = PyDict_GetItem(self.readers, cython.cast(object, key))
            if self.reader_at[self.slot] != cython.NULL and cython.cast(object, value) is not None:
                cython.cast(_FieldReader, self.reader_at[self.slot]).store(cython.cast(object, value), row)
        return 0

    def refusal(self, record: Any, where: Location) -> Exception:
        """Return the error for the record at which `read` failed."""
        if not isinstance(record, Mapping) or self.reader_at[self.slot] == cython.NULL:
            return InputError(f"expected a dict, but found {quote(record)}.", location=where)
        field = cython.cast(_FieldReader, self.reader_at[self.slot]).field
        return field.refusal(quote(record[field.key]), length_hint(record[field.key]), where)


@cython.final
@cython.cclass
class _CodeReader(_FieldReader):
    codes: IndicesOut
    values: list[Any]
    known: dict[Any, Any]
    recent: cython.longlong[256]  # a cache of integers by their last byte, much faster than `known`
    recent_code: cython.int[256]

    def __init__(self, field: Field, rows: int) -> None:
        self.field, self.codes = field, _filled(rows, ABSENT, np.int32)
        self.values, self.known = [], {}
        for slot in range(256):
            self.recent[slot] = slot + 1  # marks the slot as empty: no number that belongs in it has this value

    def column(self) -> Coded:
        return Coded(np.asarray(self.codes), self.values)

    @cython.cfunc
    @cython.exceptval(-1)
    def store(self, value: Any, row: cython.Py_ssize_t) -> cython.int:
        is_other: cython.int = type(value) is not int
        number: cython.longlong = 0 if is_other else PyLong_AsLongLongAndOverflow(value, cython.address(is_other))
        if is_other:
            self.codes[row] = self._code(value)
            return 0
        slot: cython.int = number & 255
        if self.recent[slot] != number:
            self.recent[slot], self.recent_code[slot] = number, self._code(value)
        self.codes[row] = self.recent_code[slot]
        return 0

    @cython.cfunc
    @cython.exceptval(-1)
    def _code(self, value: Any) -> cython.int:
        # Other values each get a new code: True and a rounded float32 equal an integer, and a list has no hash.
        is_plain: cython.bint = type(value) is int or type(value) is str or isinstance(value, np.integer)
        code = self.known.get(value) if is_plain else None
        if code is None:
            code = len(self.values)
            self.values.append(value)
            if is_plain:
                self.known[value] = code
        return code


@cython.final
@cython.cclass
class _NumberReader(_FieldReader):
    numbers: FloatTableOut

    def __init__(self, field: Field, rows: int) -> None:
        self.field, self.numbers = field, _filled((rows, field.width), np.nan, np.float64)

    def column(self) -> Any:
        return np.asarray(self.numbers)

    @cython.cfunc
    @cython.exceptval(-1)
    def store(self, value: Any, row: cython.Py_ssize_t) -> cython.int:
        if self.numbers.shape[1] == 1:
            self.numbers[row, 0] = _number(value)
        elif type(value) is not list:
            self.store(_as_list(value), row)
        elif len(value) == self.numbers.shape[1]:
            _copy_numbers(value, self.numbers.shape[1], cython.address(self.numbers[row, 0]))
        elif value:
            raise ValueError
        return 0


@cython.cclass
class _ListReader(_FieldReader):
    """Appends each row's numbers to a small heap, and moves them from there to the column whenever it is full."""

    start: CountsOut
    length: IndicesOut
    heap: FloatsOut
    used: cython.Py_ssize_t
    moved: cython.Py_ssize_t
    items: Any  # a `GrowingArray` once any numbers were moved

    def __init__(self, field: Field, rows: int) -> None:
        self.field, self.start, self.length = field, np.zeros(rows, np.int64), np.empty(rows, np.int32)
        self.length[:] = -1
        self.heap = np.empty(1 << 10)

    def column(self) -> Ragged:
        if self.items is None:  # a view would keep the whole heap alive, and an `Evaluator` holds thousands of columns
            return Ragged(self.heap.base[: self.used].copy(), self.start.base, self.length.base)
        self._move(0)
        return Ragged(self.items.values, self.start.base, self.length.base)

    @cython.cfunc
    @cython.exceptval(-1)
    def store(self, value: Any, row: cython.Py_ssize_t) -> cython.int:
        if self.used > HEAP_NUMBERS:
            self._move((self.moved + self.used) * (self.start.shape[0] - row) // row)
        before: cython.Py_ssize_t = self.used
        self.start[row] = self.moved + before
        if self.append(value):
            self.length[row] = self.used - before
        return 0

    def _move(self, numbers_to_come: int) -> None:
        if self.items is None:
            self.items = GrowingArray(np.float32 if self.field.may_narrow else np.float64)
        # The first rows may be no guide to the others, and the estimate is reserved as address space.
        append_numbers(self.items, self.heap.base[: self.used], min(numbers_to_come, MOST_RESERVED))
        self.moved, self.used = self.moved + self.used, 0

    @cython.cfunc
    @cython.exceptval(-1)
    def append(self, value: Any) -> cython.bint:
        """Append a value to the heap, or return False if it counts as absent."""
        self.append_numbers(value, False)
        return True

    @cython.cfunc
    @cython.exceptval(-1)
    def append_numbers(self, value: Any, may_be_points: cython.bint) -> cython.Py_ssize_t:
        """Append a flat list or array, and return its length. With `may_be_points`, (..., 2) arrays pass too."""
        at: cython.Py_ssize_t
        if type(value) is list or isinstance(value, list | tuple):
            at = self.reserve(len(value))
            _copy_numbers(_as_list(value), self.used - at, cython.address(self.heap[at]))
            return self.used - at
        array = as_array(value, self.field.key)
        fits = array.ndim == 1 or (may_be_points and array.ndim > 1 and array.shape[array.ndim - 1] == 2)
        if array.dtype.kind not in "fiu" or not fits or np.isnan(array).any():
            raise TypeError
        at = self.reserve(array.size)
        np.asarray(self.heap)[at : self.used] = array.ravel()
        return self.used - at

    @cython.cfunc
    @cython.exceptval(-1)
    def reserve(self, count: cython.Py_ssize_t) -> cython.Py_ssize_t:
        """Make room for `count` more numbers, and return where they go."""
        at: cython.Py_ssize_t = self.used
        self.used += count
        if self.used >= self.heap.shape[0]:
            self.heap = enlarged(self.heap.base[:at], 4 * self.used)
        return at


@cython.final
@cython.cclass
class _MaskReader(_ListReader):
    @cython.cfunc
    @cython.exceptval(-1)
    def append(self, value: Any) -> cython.bint:
        is_rle: cython.bint = type(value) is dict or isinstance(value, Mapping)
        if not (is_rle or len(value)):
            return False
        mask: cython.Py_ssize_t = self.reserve(BODY)
        if is_rle:
            self._append_rle(value, mask)
        else:
            self._append_polygons(value, mask)
        return True

    @cython.cfunc
    @cython.exceptval(-1)
    def _append_polygons(self, polygons: Any, mask: cython.Py_ssize_t) -> cython.int:
        if getattr(polygons, "ndim", 1) != 1:
            raise TypeError  # the rows of a bitmap would pass for polygons
        is_nested = type(polygons[0]) is list or np.ndim(polygons[0]) > 0
        for polygon in polygons if is_nested else [polygons]:
            at: cython.Py_ssize_t = self.reserve(1)
            count: cython.Py_ssize_t = self.append_numbers(polygon, True)
            self.heap[at] = count
        return self._write_header(mask, POLYGONS, height=NAN, width=NAN, length=self.used - mask - BODY)

    @cython.cfunc
    @cython.exceptval(-1)
    def _append_rle(self, rle: Any, mask: cython.Py_ssize_t) -> cython.int:
        (height, width), counts = rle["size"], rle["counts"]
        if not isinstance(counts, (str, bytes)):
            return self._write_header(mask, COUNTS, _number(height), _number(width), self.append_numbers(counts, False))
        text = cython.declare(cython.p_char)
        length = cython.declare(cython.Py_ssize_t)
        if isinstance(counts, str):
            text = cython.cast(cython.p_char, PyUnicode_AsUTF8AndSize(counts, cython.address(length)))
        else:
            PyBytes_AsStringAndSize(counts, cython.address(text), cython.address(length))
        at: cython.Py_ssize_t = self.reserve((length + 7) >> 3)
        memcpy(cython.address(self.heap[at]), text, length)
        return self._write_header(mask, STRING, _number(height), _number(width), length)

    @cython.cfunc
    @cython.exceptval(-1)
    def _write_header(
        self,
        mask: cython.Py_ssize_t,
        form: cython.int,
        height: cython.double,
        width: cython.double,
        length: cython.Py_ssize_t,
    ) -> cython.int:
        self.heap[mask + FORM], self.heap[mask + LENGTH] = form, length
        self.heap[mask + HEIGHT], self.heap[mask + WIDTH] = height, width
        return 0


@cython.cfunc
@cython.inline
def _as_list(value: Any) -> list[Any]:
    return value if type(value) is list else list(value) if isinstance(value, list | tuple) else value.tolist()


@cython.cfunc
@cython.inline
@cython.exceptval(-1)
def _copy_numbers(items: Any, count: cython.Py_ssize_t, out: cython.p_double) -> cython.int:
    index: cython.Py_ssize_t
    for index in range(count):
        out[index] = _number(cython.cast(object, PyList_GetItem(items, index)))
    return 0


@cython.cfunc
@cython.inline
@cython.exceptval(-1, check=True)
def _number(value: Any) -> cython.double:
    if type(value) is bool:
        raise ValueError
    number: cython.double = float(value)
    if isnan(number):
        raise ValueError
    return number
