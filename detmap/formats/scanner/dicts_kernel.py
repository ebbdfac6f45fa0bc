# mypy: allow-untyped-decorators, no-warn-return-any
"""Turn a list of Python dicts into the columns that the same records give as JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

import cython
import numpy as np
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.detmap.views import FloatTableOut, IndicesOut
from cython.cimports.libc.math import NAN, isnan

from detmap.errors import InputError, quote
from detmap.formats.scanner.fields import ABSENT, Coded, Field, Records

BATCH = cython.declare(cython.const[cython.Py_ssize_t], 256)  # records that stay in the cache from field to field


def read_dicts(records: Sequence[Any], fields: Sequence[Field], where: str) -> Records:
    """Read `fields` from each record. Numbers may be NumPy's or a tensor library's, or quoted."""
    readers = [_FieldReader(field, len(records), where) for field in fields]
    reader: _FieldReader
    for start in range(0, len(records), BATCH):
        PyErr_CheckSignals()
        batch = [
            record if type(record) is dict else _as_dict(record, where, row)
            for row, record in enumerate(records[start : start + BATCH], start)
        ]
        for reader in readers:
            reader.read(batch, start)
    numbers = {reader.field.key: reader.column() for reader in readers if reader.width}
    return Records(len(records), numbers, {reader.field.key: reader.column() for reader in readers if not reader.width})


def _as_dict(record: object, where: str, row: int) -> dict[str, Any]:
    if not isinstance(record, Mapping):
        raise InputError(f"{where}, record {row + 1}: expected a dict, but found {quote(record)}.")
    return dict(record)


@cython.final
@cython.cclass
class _FieldReader:
    field: Any
    where: str
    width: cython.Py_ssize_t
    numbers: FloatTableOut
    codes: IndicesOut
    values: list[Any]
    known: dict[Any, Any]

    def __init__(self, field: Field, rows: int, where: str) -> None:
        self.field, self.where, self.width = field, where, field.width
        self.numbers, self.codes = np.empty((rows, field.width)), np.empty(0 if field.width else rows, np.int32)
        self.values, self.known = [], {None: ABSENT}

    def column(self) -> Any:
        return np.asarray(self.numbers) if self.width else Coded(np.asarray(self.codes), self.values)

    def read(self, batch: list[Any], row: cython.Py_ssize_t) -> None:
        key = self.field.key
        record: dict[Any, Any]
        for record in batch:
            value = record.get(key)
            if not self.width:
                self.codes[row] = self._code(value)
            elif value is None:
                self.numbers[row, 0] = NAN
            elif not self._store_numbers(value, row):
                shown = f"{key} is {quote(value)}, but must be {self.field.expected}"
                raise InputError(f"{self.where}, record {row + 1}: {shown}.")
            row += 1

    @cython.cfunc
    def _code(self, value: Any) -> cython.int:
        if not (type(value) is int or type(value) is str or value is None or isinstance(value, np.integer)):
            # Kept apart: True and a rounded float32 both equal a whole number, and a list has no hash.
            self.values.append(value)
            return len(self.values) - 1
        code = self.known.get(value)
        if code is None:
            code = self.known[value] = len(self.values)
            self.values.append(value)
        return code

    @cython.cfunc
    def _store_numbers(self, value: Any, row: cython.Py_ssize_t) -> cython.bint:
        place: cython.Py_ssize_t
        try:
            if self.width == 1:
                return self._store(value, row, 0)
            items: list[Any] = value if type(value) is list else list(value) if type(value) is tuple else value.tolist()
            if not items:
                self.numbers[row, 0] = NAN
                return True
            if len(items) != self.width:
                return False
            for place in range(self.width):
                if not self._store(items[place], row, place):
                    return False
        except (TypeError, ValueError, OverflowError, AttributeError, RuntimeError):
            return False
        return True

    @cython.cfunc
    @cython.inline
    def _store(self, value: Any, row: cython.Py_ssize_t, place: cython.Py_ssize_t) -> cython.bint:
        self.numbers[row, place] = float(value)
        return not (isnan(self.numbers[row, place]) or type(value) is bool)
