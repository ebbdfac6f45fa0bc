"""What a reader asks of the scanner, and what it gets back."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from detmap.arrays import Floats, Indices

ABSENT = -1


class Field(NamedTuple):
    """A key to read from each record: `width` numbers, or with width 0 any value, such as an id or a name."""

    key: str
    width: int = 0

    @property
    def expected(self) -> str:
        return "a finite number" if self.width == 1 else f"a list of {self.width} finite numbers"


class Coded(NamedTuple):
    """A column of repeating values: row i holds `values[codes[i]]`, or nothing if its code is ABSENT."""

    codes: Indices
    values: list[Any]

    def tolist(self) -> list[Any]:
        """Each row's value, with None for nothing."""
        return list(map([*self.values, None].__getitem__, self.codes.tolist()))


@dataclass(frozen=True)
class Records:
    """The columns of one list of records. A row of `numbers[key]` starts with NaN where the record lacks the key."""

    count: int
    numbers: dict[str, Floats]
    coded: dict[str, Coded]


class Scan(NamedTuple):
    """What the record scanner made of one stretch of text."""

    columns: list[Any]
    rows: int
    end: int  # of the last whole record
    is_closed: bool  # the array ends there
    fault: int
    fault_at: int
    fault_field: int
