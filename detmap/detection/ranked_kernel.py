# mypy: allow-untyped-decorators, no-warn-return-any
"""Put the detections in ranked order: first by group, and then each group by score.

The rows of one group lie all over the table, so fetching their values after a sort would miss the CPU's cache at every
row. Instead, the values travel with the rows, in one pass over the table, and each group is then sorted where it lies.
"""

import cython
import numpy as np
from cython.cimports.detmap._utils.views import BytesOut, Floats, Indices, IndicesOut
from cython.cimports.detmap.ranking.order_kernel import Entries, Entry, count_above, sort_entries, sort_key

from detmap._utils.arrays import new_column
from detmap.detection.matches import Matches


@cython.final
@cython.cclass
class RankSorter:
    """Sorts the rows in `among`. Threads may work on different parts of them, or on different groups, at once.

    The falling `edges` split each class into bands of score, and each band of each class is one group.
    """

    among: Indices
    edges: Floats
    label: Indices
    score: Floats
    outcome: Indices
    memory: BytesOut
    entries: Entries

    def __init__(self, matches: Matches, among: Indices, edges: Floats) -> None:
        self.among, self.edges = among, edges
        self.label, self.score, self.outcome = matches.label, matches.score, matches.outcome
        self.memory = new_column((len(among) + 1) * cython.sizeof(Entry), np.uint8)
        self.entries = cython.cast(Entries, cython.address(self.memory[0]))

    def count(self, part: slice, sizes: IndicesOut) -> None:
        """Add each row of `among[part]` to the size of its group."""
        start: cython.Py_ssize_t = part.start
        stop: cython.Py_ssize_t = part.stop
        at: cython.Py_ssize_t
        with cython.nogil:
            for at in range(start, stop):
                sizes[self._group(self.among[at])] += 1
            # In `place`, every thread writes all over the memory, so all would wait for each new page.
            for at in range(start, stop, 256):
                self.entries[at].key = 0

    def place(self, part: slice, free: IndicesOut) -> None:
        """Move each row of `among[part]` to the next `free` index of its group."""
        start: cython.Py_ssize_t = part.start
        stop: cython.Py_ssize_t = part.stop
        at: cython.Py_ssize_t
        with cython.nogil:
            for at in range(start, stop):
                row: cython.int = self.among[at]
                group: cython.Py_ssize_t = self._group(row)
                index: cython.int = free[group]
                free[group] = index + 1
                self.entries[index] = Entry(sort_key(self.score[row], True), row, self.outcome[row])

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _group(self, row: cython.int) -> cython.Py_ssize_t:
        edges: cython.Py_ssize_t = self.edges.shape[0]
        band: cython.Py_ssize_t = count_above(cython.address(self.edges[0]), edges, self.score[row]) if edges else 0
        return self.label[row] * (edges + 1) + band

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
