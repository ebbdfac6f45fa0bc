# mypy: allow-untyped-decorators, no-warn-return-any
"""Match detections to objects greedily, by their IoU alone, whatever their shape.

Each IoU threshold is one bit of a 16-bit word, so that one step decides up to sixteen thresholds.
"""

from typing import NamedTuple

import cython
import numpy as np
from cython.cimports.detmap._utils.views import BitCubeOut, Bytes, ByteTable, Floats, IndexCubeOut, Indices, IndicesOut

from detmap._utils import arrays
from detmap.geometry.pairs import Pairs

WORD_BITS = 16
BITS = cython.declare(cython.const[cython.int], 16)
NONE = cython.declare(cython.const[cython.int], -1)


class Assignment(NamedTuple):
    """The matches of the detections that have pairs. The axes are detection, area range and threshold."""

    detection: arrays.Indices
    true_positive: arrays.Bits  # it matched an object that counts
    ignored: arrays.Bits  # it matched an ignored object, such as a crowd
    pair: arrays.Indices  # the index of the matched pair, or -1; empty without `keeps_pairs`


@cython.final
@cython.cclass
class Assigner:
    """Matches the pairs of one block of images.

    `counts[object, area]` is false where an object is ignored. An object that `is_reusable` can match many detections.
    With `prefers_last`, the later of two objects with equal IoU wins. An object that `is_group` (Open Images' group-of
    box) is for detections that matched nothing else: the first of those is a true positive, and the rest are ignored.
    """

    pair_detection: Indices
    pair_object: Indices
    iou: Floats
    counts: ByteTable
    is_reusable: Bytes
    prefers_last: cython.bint
    is_group: Bytes
    has_groups: cython.bint

    thresholds: Floats
    passes: IndicesOut  # per pair, the thresholds of the current word that it reaches
    taken: BitCubeOut
    true_positive: BitCubeOut
    ignored: BitCubeOut
    pair_taken: IndexCubeOut
    slot: cython.Py_ssize_t  # the index of the current detection among those with pairs
    word: cython.int

    def __init__(
        self, pairs: Pairs, *, counts: ByteTable, is_reusable: Bytes, prefers_last: bool, is_group: Bytes = b""
    ) -> None:
        self.pair_detection, self.pair_object, self.iou = pairs
        self.counts, self.is_reusable, self.prefers_last = counts, is_reusable, prefers_last
        self.is_group, self.has_groups = is_group, np.any(is_group)

    def assign(self, thresholds: Floats, *, takes_free: cython.bint, keeps_pairs: bool) -> Assignment:
        """With `takes_free` (COCO), a detection whose best object is taken tries the next; without (VOC), it fails."""
        detection = np.asarray(self.pair_detection)
        starts: Indices = _run_starts(self.pair_detection)
        slots, areas, words = len(starts) - 1, self.counts.shape[1], (len(thresholds) + BITS - 1) // BITS
        true_positive, ignored = np.zeros((2, slots, areas, words), np.uint16)
        pair = np.full((slots if keeps_pairs else 0, areas, len(thresholds)), NONE, np.int32)
        self.thresholds, self.true_positive, self.ignored, self.pair_taken = thresholds, true_positive, ignored, pair
        self.taken = np.zeros((len(self.counts), areas, words), np.uint16)
        self.passes = np.empty(len(detection), np.int32)
        slot: cython.Py_ssize_t
        word: cython.int
        with cython.nogil:
            for word in range(self.true_positive.shape[2]):
                self.word = word
                self._compare_with_thresholds()
                for slot in range(self.true_positive.shape[0]):
                    self.slot = slot
                    if takes_free:
                        self._take_free(starts[slot], starts[slot + 1])
                    else:
                        self._take_best(starts[slot], starts[slot + 1])
                    if self.has_groups:
                        self._join_group(starts[slot], starts[slot + 1])
        return Assignment(detection[np.asarray(starts)[:slots]], true_positive, ignored, pair)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _compare_with_thresholds(self) -> cython.void:
        pair: cython.int
        for pair in range(self.iou.shape[0]):
            self.passes[pair] = 0 if self._is_group(pair) else self._thresholds_reached(pair)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _thresholds_reached(self, pair: cython.int) -> cython.int:
        first: cython.int = self.word * BITS
        reached: cython.int = 0
        bit: cython.int
        for bit in range(min(BITS, self.thresholds.shape[0] - first)):
            reached |= (self.iou[pair] >= self.thresholds[first + bit]) << bit
        return reached

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _is_group(self, pair: cython.int) -> cython.bint:
        return self.has_groups and self.is_group[self.pair_object[pair]] != 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _take_free(self, first: cython.int, stop: cython.int) -> cython.void:
        """Give the best available pair every open threshold that it passes, and repeat with the remaining ones."""
        area: cython.int
        pair: cython.int
        for area in range(self.counts.shape[1]):
            if stop == first + 1:
                self._take(first, area, self._available(first, area))
                continue
            still_open: cython.int = -1
            while True:
                best: cython.int = NONE
                for pair in range(first, stop):
                    if self._available(pair, area) & still_open and (best == NONE or self._outranks(pair, best, area)):
                        best = pair
                if best == NONE:
                    break
                won: cython.int = self._available(best, area) & still_open
                self._take(best, area, won)
                still_open &= ~won

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _take_best(self, first: cython.int, stop: cython.int) -> cython.void:
        best: cython.int = self._best(first, stop, False)
        area: cython.int
        if best != NONE:
            for area in range(self.counts.shape[1]):
                self._take(best, area, self._available(best, area))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _join_group(self, first: cython.int, stop: cython.int) -> cython.void:
        best: cython.int = self._best(first, stop, True)
        if best == NONE:
            return
        area: cython.int
        for area in range(self.counts.shape[1]):
            settled: cython.int = self.true_positive[self.slot, area, self.word]
            settled |= self.ignored[self.slot, area, self.word]
            inside: cython.int = self._thresholds_reached(best) & ~settled
            late: cython.int = inside & self.taken[self.pair_object[best], area, self.word]
            self._take(best, area, inside)
            self.true_positive[self.slot, area, self.word] &= ~late
            self.ignored[self.slot, area, self.word] |= late

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _best(self, first: cython.int, stop: cython.int, among_groups: cython.bint) -> cython.int:
        best: cython.int = NONE
        pair: cython.int
        for pair in range(first, stop):
            if self._is_group(pair) == among_groups and (best == NONE or self._has_higher_iou(pair, best)):
                best = pair
        return best

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _available(self, pair: cython.int, area: cython.int) -> cython.int:
        return self.passes[pair] & ~self.taken[self.pair_object[pair], area, self.word]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _outranks(self, pair: cython.int, other: cython.int, area: cython.int) -> cython.bint:
        """Prefer an object that counts to an ignored one, and otherwise the higher IoU."""
        counts: cython.bint = self.counts[self.pair_object[pair], area]
        return counts if counts != self.counts[self.pair_object[other], area] else self._has_higher_iou(pair, other)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _has_higher_iou(self, pair: cython.int, other: cython.int) -> cython.bint:
        if self.iou[pair] != self.iou[other]:
            return self.iou[pair] > self.iou[other]
        return (self.pair_object[pair] > self.pair_object[other]) == self.prefers_last

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _take(self, pair: cython.int, area: cython.int, won: cython.int) -> cython.void:
        target: cython.int = self.pair_object[pair]
        counted: cython.int = won * self.counts[target, area]
        self.true_positive[self.slot, area, self.word] |= counted
        self.ignored[self.slot, area, self.word] |= won ^ counted
        if not self.is_reusable[target]:
            self.taken[target, area, self.word] |= won
        bit: cython.int
        if self.pair_taken.shape[0]:
            for bit in range(BITS):
                if won >> bit & 1:
                    self.pair_taken[self.slot, area, self.word * BITS + bit] = pair


def _run_starts(values: Indices) -> arrays.Indices:
    """Return the index at which each run of equal values starts, and then the number of values."""
    column = np.empty(values.shape[0] + 1, np.int32)
    starts: IndicesOut = column
    count: cython.Py_ssize_t = 0
    previous: cython.int = NONE
    at: cython.Py_ssize_t
    for at in range(values.shape[0]):
        starts[count] = at
        count += values[at] != previous
        previous = values[at]
    starts[count] = values.shape[0]
    return column[: count + 1]
