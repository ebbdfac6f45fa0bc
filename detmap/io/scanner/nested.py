"""Collect the columns of JSON records, and of the records that lie inside them.

The scanner reads flat records. So the text under a key with `inner` fields is cut out of each window, joined into one
array, and scanned in turn.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from detmap._utils.arrays import Bytes, Indices
from detmap.errors import InputError, Location
from detmap.io.scanner.columns import GrowingArray, GrowingColumns, admit
from detmap.io.scanner.fields import Field, Inner, Records, Scan
from detmap.io.scanner.records_kernel import RecordScanner
from detmap.io.scanner.syntax_kernel import PADDING, Fault, measure_value  # type: ignore[attr-defined]

# A record with this field stands after the inner records of each parent.
_END, _END_RECORD = Field("\x7f", 1), b'{"\x7f":0}'

Locate = Callable[[int], Location]  # from the index of a record


class RecordColumns:
    """Growing columns for fields, some of which may have `inner` fields."""

    def __init__(self, fields: Sequence[Field], locate: Locate) -> None:
        self._flat = [index for index, field in enumerate(fields) if not field.inner]
        self._columns = GrowingColumns([fields[index] for index in self._flat])
        self._inner = {index: _InnerColumns(field, locate) for index, field in enumerate(fields) if field.inner}

    @property
    def rows(self) -> int:
        return self._columns.rows

    def append(self, text: Bytes, columns: Sequence[Any], rows: int, rows_to_come: int) -> None:
        """Append the `columns` that were scanned from `text`, as `GrowingColumns.append` does."""
        for index, inner in self._inner.items() if rows else ():
            inner.append(text, columns[index], self.rows, rows_to_come)
        self._columns.append(text, [columns[index] for index in self._flat], rows, rows_to_come)

    def prepare(self) -> None:
        self._columns.prepare()

    def finish(self) -> Records:
        inner = {each.field.key: Inner(each.parent.values, each.columns.finish()) for each in self._inner.values()}
        return replace(self._columns.finish(as_json=True), inner=inner)


class _InnerColumns:
    def __init__(self, field: Field, locate: Locate) -> None:
        self.field, self.parent, self._locate = field, GrowingArray(np.int32), locate
        self.columns = RecordColumns(field.inner, lambda row: locate(int(self.parent.values[row])))
        self._scanner = RecordScanner([*field.inner, _END])

    def append(self, outer_text: Bytes, spans: Indices, first_parent: int, parents_to_come: int) -> None:
        """Scan the values at the (parents, 2) `spans`: each is a record, a list of records, null or absent."""
        whole = outer_text.tobytes()
        starts, stops = spans[:, 0].tolist(), (spans[:, 0] + spans[:, 1]).tolist()
        values = [whole[start:stop] for start, stop in zip(starts, stops, strict=True)]
        values = [value[1:-1].strip() if value[:1] == b"[" else value.removeprefix(b"null") for value in values]
        text = b",".join([each for value in values for each in (value, _END_RECORD) if each]) + b"]" + bytes(PADDING)
        scan = self._scanner.scan(text, len(text) - PADDING)
        is_end = ~np.isnan(scan.columns[-1][:, 0])
        if not scan.is_closed or np.count_nonzero(is_end) != len(spans):
            where = self._locate(first_parent + int(np.count_nonzero(is_end)))
            if scan.fault == Fault.NOT_A_NUMBER:
                raise not_a_number([*self.field.inner, _END], scan, text[scan.fault_at : -PADDING], where)
            raise InputError(f"{self.field.key} must hold records in braces.", location=where)
        kept = np.flatnonzero(~is_end)
        rows_to_come = admit(self.columns.rows + len(kept), parents_to_come * len(kept) // len(spans))
        self.parent.append(np.cumsum(is_end, dtype=np.int32)[kept] + first_parent, rows_to_come)
        columns = [(each[0][kept], each[1]) if isinstance(each, tuple) else each[kept] for each in scan.columns]
        self.columns.append(np.frombuffer(text, np.uint8), columns, len(kept), rows_to_come)


def not_a_number(fields: Sequence[Field], scan: Scan, rest: bytes | bytearray, where: Location) -> InputError:
    """Return the error for a scan that stopped at a value of the wrong kind, with which `rest` begins."""
    field = fields[scan.fault_field]
    _, end = measure_value(rest + bytes(PADDING))
    value = " ".join(rest[: min(end, 200)].decode(errors="replace").split())
    return field.refusal(value, rest.count(b",", 0, end) + 1, where)
