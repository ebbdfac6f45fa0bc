"""What a reader asks of the scanner, and what it gets back."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Any, NamedTuple

import numpy as np

from detmap._utils.arrays import Floats, Indices
from detmap._utils.frozen import Frozen
from detmap._utils.objects_kernel import pick
from detmap._utils.ragged import Ragged
from detmap.errors import InputError, Location, Phrase

ABSENT = -1
LIST, MASK = -1, -2  # the widths of fields that vary in length

_EXPECTED = {
    1: "a finite number",
    LIST: "a flat list of finite numbers",
    MASK: 'a list of polygons [[x, y, x, y, ...]], or RLE {"size": [height, width], "counts": ...}, '
    "as pycocotools.mask.encode returns it",
}


class Field(NamedTuple):
    """A key to read from each record.

    `width` is how many numbers it holds, or LIST, or MASK. With width 0 it holds any value, such as an id or a name.
    """

    key: str
    width: int = 0
    unless: "Field | None" = None  # skip this key in all records if the first record has that other field
    is_distinct: bool = False  # few records share a value, so a file's values are listed without looking for repeats
    may_narrow: bool = False  # store a LIST as float32 if that loses nothing, as with model output
    inner: "Sequence[Field]" = ()  # in a file: the fields of the record, or the list of records, under this key
    if_one_more: Phrase | None = None  # the remedy for a list that is one number too long

    def refusal(self, shown: str, length: int, where: Location) -> InputError:
        """Return the error for a value of the wrong kind, given its text and its number of items."""
        expected = _EXPECTED.get(self.width, f"a list of {self.width} finite numbers")
        remedies = [self.if_one_more] if self.if_one_more and length == self.width + 1 else []
        return InputError(f"{self.key} is {shown}, but must be {expected}.", *remedies, location=where)


class Coded(NamedTuple):
    """A dictionary-encoded column: row i holds `values[codes[i]]`, or nothing if its code is ABSENT."""

    codes: Indices
    values: list[Any]

    def tolist(self) -> list[Any]:
        """Return each row's value, with None where it is absent. The list may be `values` itself."""
        is_in_order = np.array_equal(self.codes, np.arange(len(self.values), dtype=np.int32))
        return self.values if is_in_order else pick([*self.values, None], self.codes)


class Records(Frozen):
    """The columns of one list of records. A row of `numbers[key]` starts with NaN where the record lacks the key."""

    count: int
    numbers: dict[str, Floats]
    coded: dict[str, Coded]
    lists: dict[str, Ragged]  # of LIST and MASK fields
    skipped_keys: Sequence[str] = ()  # those that the first record fills, but that `Field.unless` left unread
    inner: Mapping[str, "Inner"] = field(default_factory=dict)  # of the fields that have inner fields


class Inner(NamedTuple):
    """All the records that lie under one key of other records. `parent` is the index of each one's outer record."""

    parent: Indices
    records: Records


class Scan(NamedTuple):
    """The result of scanning one window of JSON text. Offsets count from the start of the window.

    A field of numbers has a (rows, width) column. A coded field has the (rows, 2) start and length of its JSON text.
    A LIST or MASK field has a pair: the (rows, 2) start and length of each list, and the numbers that they index.
    """

    columns: list[Any]
    rows: int
    end: int  # the offset after the last whole record
    is_closed: bool  # whether the array ends there
    fault: int  # a `Fault`
    fault_at: int
    fault_field: int  # the index of the field, for NOT_A_NUMBER
