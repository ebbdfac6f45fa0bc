"""A column whose rows are lists of numbers, each of its own length."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from detmap._utils.arrays import Counts, Flags, Floats, Indices
from detmap._utils.frozen import Frozen


class Ragged(Frozen):
    """Row i is `values[start[i] : start[i] + length[i]]`. A negative length means that the row has no list."""

    values: Floats
    start: Counts
    length: Indices

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, rows: slice | Indices | Sequence[int]) -> Self:
        """Select rows, without copying `values`."""
        return type(self)(self.values, self.start[rows], self.length[rows])

    @classmethod
    def of_table(cls, table: Floats) -> Self:
        rows, width = table.shape
        return cls(table.ravel(), np.arange(rows, dtype=np.int64) * width, np.full(rows, width, np.int32))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        offsets = np.cumsum([0, *(len(part.values) for part in parts[:-1])])
        return cls(
            np.concatenate([part.values for part in parts]),
            np.concatenate([part.start + offset for part, offset in zip(parts, offsets, strict=True)]),
            np.concatenate([part.length for part in parts]),
        )

    def is_present(self) -> Flags:
        return self.length >= 0

    def row_of_each(self) -> Indices:
        """Return the row index of each number of `flat()`."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.length.clip(0))

    def flat(self) -> Floats:
        """Return all rows end to end, without a copy if they are already stored that way."""
        length = self.length.clip(0)
        if (self.start == length.cumsum(dtype=np.int64) - length)[length > 0].all():
            return self.values[: length.sum()]
        return self.values[joined_ranges(self.start, length)]


def joined_ranges(starts: Counts | Indices, lengths: Counts | Indices) -> Counts:
    """Concatenate `range(start, start + length)` for each pair.

    >>> joined_ranges(np.array([7, 2]), np.array([2, 3])).tolist()
    [7, 8, 2, 3, 4]
    """
    indices: Counts = np.repeat(starts - (lengths.cumsum(dtype=np.int64) - lengths), lengths) + np.arange(lengths.sum())
    return indices
