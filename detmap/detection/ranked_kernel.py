# mypy: allow-untyped-decorators, no-warn-return-any
"""Put the detections in ranked order: first by group, and then each group by score.

The rows of one group lie all over the table, so fetching their values after a sort would miss the CPU's cache at every
row. Instead, the values travel with the rows, in one pass over the table, and each group is then sorted where it lies.
"""

import cython
import numpy as np
from cython.cimports.detmap._utils.intrinsics import prefetch
from cython.cimports.detmap._utils.views import BytesOut, Floats, Indices, IndicesOut
from cython.cimports.detmap.ranking.order_kernel import Entries, Entry, sort_entries, sort_key
from cython.cimports.libc.stdint import uint64_t

from detmap._utils.arrays import new_column
from detmap._utils.pages_kernel import touch_pages
from detmap.detection.matches import Matches

CELLS = cython.declare(cython.const[uint64_t], 1024)
AHEAD = cython.declare(cython.const[cython.int], 48)  # rows: the next image's may lie anywhere in the table


@cython.final
@cython.cclass
class RankSorter:
    """Sorts the rows in `among` that are within `max_detections`. Equal scores keep their order there.

    The falling `edges` split each class into bands of score, and each band of each class is one group. Threads may work
    on different parts of `among`, or on different groups, at once.
    """

    among: Indices
    label: Indices
    score: Floats
    outcome: Indices
    rank: Indices
    max_detections: cython.int
    skipped_outcome: cython.int
    keeps_all: cython.bint
    memory: BytesOut
    entries: Entries

    # The keys from the first edge to the last are cut into equal cells, and a band is made of whole cells.
    bands: cython.Py_ssize_t
    first_key: uint64_t
    cell_shift: cython.int
    band_of_cell: cython.ushort[1024]

    def __init__(self, matches: Matches, among: Indices, edges: Floats, *, skips_left_out: bool) -> None:
        self.among, self.label, self.score = among, matches.label, matches.score
        self.outcome, self.rank, self.max_detections = matches.outcome, matches.rank, matches.protocol.max_dets
        self.skipped_outcome = matches.left_out if skips_left_out else -1
        self.keeps_all = not skips_left_out and matches.rank.max(initial=0) < self.max_detections
        self.memory = new_column((len(among) + 1) * cython.sizeof(Entry), np.uint8)
        self.entries = cython.cast(Entries, cython.address(self.memory[0]))
        self.bands = len(edges) + 1
        if len(edges):
            self._assign_cells(edges)

    def _assign_cells(self, edges: Floats) -> None:
        self.first_key = sort_key(edges[0], True)
        span: uint64_t = sort_key(edges[self.bands - 2], True) - self.first_key
        while span >> self.cell_shift >= CELLS - 1:
            self.cell_shift += 1
        band: cython.Py_ssize_t = 0
        cell: uint64_t
        for cell in range(CELLS):
            while band < self.bands - 1 and self._cell(edges[band]) < cell:
                band += 1
            self.band_of_cell[cell] = band

    def count(self, part: slice, sizes: IndicesOut) -> None:
        """Add each row of `among[part]` to the size of its group."""
        start: cython.Py_ssize_t = part.start
        stop: cython.Py_ssize_t = part.stop
        kept: cython.Py_ssize_t = 0
        at: cython.Py_ssize_t
        with cython.nogil:
            for at in range(start, stop):
                self._expect(self.among[min(at + AHEAD, stop - 1)])
                if self._is_kept(self.among[at]):
                    sizes[self._group(self.among[at])] += 1
                    kept += 1
        # In `place`, every thread would wait for every new page. So each asks for its share of them now.
        first: cython.Py_ssize_t = start * kept // max(stop - start, 1)
        touch_pages(self.memory.base[first * cython.sizeof(Entry) : (first + kept) * cython.sizeof(Entry)])

    def place(self, part: slice, free: IndicesOut) -> None:
        """Move each row of `among[part]` to the next `free` index of its group."""
        start: cython.Py_ssize_t = part.start
        stop: cython.Py_ssize_t = part.stop
        at: cython.Py_ssize_t
        with cython.nogil:
            for at in range(start, stop):
                ahead: cython.int = self.among[min(at + AHEAD, stop - 1)]
                self._expect(ahead)
                prefetch(cython.address(self.score[ahead]))
                prefetch(cython.address(self.outcome[ahead]))
                row: cython.int = self.among[at]
                if self._is_kept(row):
                    group: cython.Py_ssize_t = self._group(row)
                    index: cython.int = free[group]
                    free[group] = index + 1
                    self.entries[index] = Entry(sort_key(self.score[row], True), row, self.outcome[row])

    def sort(self, starts: Indices, *, rows: IndicesOut, outcome: IndicesOut) -> None:
        """Sort each group, which lies from `starts[i]` to `starts[i + 1]`, and write it there in the two columns."""
        memory: BytesOut = new_column((int(np.diff(starts).max(initial=0)) + 1) * cython.sizeof(Entry), np.uint8)
        spare: Entries = cython.cast(Entries, cython.address(memory[0]))
        entries: Entries = self.entries
        group: cython.Py_ssize_t
        at: cython.Py_ssize_t
        with cython.nogil:
            for group in range(starts.shape[0] - 1):
                sort_entries(entries + starts[group], starts[group + 1] - starts[group], spare)
                for at in range(starts[group], starts[group + 1]):
                    rows[at], outcome[at] = entries[at].row, entries[at].payload

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _expect(self, row: cython.int) -> cython.void:
        prefetch(cython.address(self.label[row]))
        if self.bands > 1:
            prefetch(cython.address(self.score[row]))
        if not self.keeps_all:
            prefetch(cython.address(self.rank[row]))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _is_kept(self, row: cython.int) -> cython.bint:
        if self.skipped_outcome >= 0 and self.outcome[row] == self.skipped_outcome:
            return False
        return self.keeps_all or self.rank[row] < self.max_detections

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _group(self, row: cython.int) -> cython.Py_ssize_t:
        if self.bands == 1:
            return self.label[row]
        return self.label[row] * self.bands + self.band_of_cell[self._cell(self.score[row])]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _cell(self, score: cython.double) -> uint64_t:
        return min((max(sort_key(score, True), self.first_key) - self.first_key) >> self.cell_shift, CELLS - 1)
