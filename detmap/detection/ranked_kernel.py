# mypy: allow-untyped-decorators, no-warn-return-any
"""Put the detections in ranked order: first by group, and then each group by score.

The rows of one group lie all over the table, so fetching their values after a sort would miss the CPU's cache at every
row. Instead, the values travel with the rows, in one pass over the table, and each group is then sorted where it lies.
"""

import cython
import numpy as np
from cython.cimports.detmap._utils.views import BytesOut, Floats, Indices, IndicesOut
from cython.cimports.detmap.ranking.order_kernel import Entries, Entry, sort_entries, sort_key

from detmap._utils.arrays import new_column


@cython.final
@cython.cclass
class RankSorter:
    """Sorts `count` rows, each with its outcome. Threads may work on different parts, or different groups, at once."""

    memory: BytesOut
    entries: Entries

    def __init__(self, count: int) -> None:
        self.memory = new_column((count + 1) * cython.sizeof(Entry), np.uint8)
        self.entries = cython.cast(Entries, cython.address(self.memory[0]))

    def place(self, part: Indices, *, group: Indices, score: Floats, outcome: Indices, free: IndicesOut) -> None:
        """Move each row of `part` to the next `free` index of its group."""
        entries: Entries = self.entries
        at: cython.Py_ssize_t
        with cython.nogil:
            for at in range(part.shape[0]):
                row: cython.int = part[at]
                index: cython.int = free[group[row]]
                free[group[row]] = index + 1
                entries[index] = Entry(sort_key(score[row], True), row, outcome[row])

    def sort(self, starts: Indices, *, rows: IndicesOut, outcome: IndicesOut) -> None:
        """Sort each group, which lies from `starts[i]` to `starts[i + 1]`, and write it there in the two columns."""
        memory: BytesOut = np.empty((int(np.diff(starts).max(initial=0)) + 1) * cython.sizeof(Entry), np.uint8)
        spare: Entries = cython.cast(Entries, cython.address(memory[0]))
        entries: Entries = self.entries
        group: cython.Py_ssize_t
        at: cython.Py_ssize_t
        with cython.nogil:
            for group in range(starts.shape[0] - 1):
                sort_entries(entries + starts[group], starts[group + 1] - starts[group], spare)
                for at in range(starts[group], starts[group + 1]):
                    rows[at], outcome[at] = entries[at].row, entries[at].payload
