# mypy: allow-untyped-decorators, no-warn-return-any, disable-error-code="valid-type"
"""Rank many scores against a few positives without a sort.

The distinct scores of the positives are the levels, in rising order. They cut all scores into slots: slot `2 * i` is
just below level i, slot `2 * i + 1` is at it, and the last slot is above the last level.
"""

import cython
import numpy as np
from cython.cimports.detmap._utils.views import Floats, FloatsOut, Indices, IndicesOut
from cython.cimports.detmap.ranking.level_kernel import Buckets
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.string import memcpy

from detmap._utils import arrays

Score = cython.fused_type(cython.float, cython.double)
BUCKETS_PER_LEVEL, MOST_BUCKETS = 32, 1 << 22
BATCH = cython.declare(cython.const[cython.int], 1024)  # the length of the arrays on the stack


@cython.final
@cython.cclass
class Levels:
    """Finds the slot of a score through a table of buckets, most of which lie within one slot.

    It is made from the scores of at least one positive.

    A score's bucket comes from the bits of its distance from just below the first level. So the buckets grow with that
    distance, which suits probabilities and logits alike, and few of them hold more than one level.
    """

    size: cython.Py_ssize_t
    levels: FloatsOut  # with infinity after the last
    positives: IndicesOut  # at each level
    first_slot: IndicesOut  # by bucket: the slot of its scores, or, if it holds levels, the slot at the first of them
    buckets: Buckets

    def __init__(self, rising: Floats) -> None:
        self.levels, self.positives = np.empty(rising.shape[0] + 1), np.zeros(rising.shape[0], np.int32)
        at: cython.Py_ssize_t
        for at in range(rising.shape[0]):
            self.size += at == 0 or rising[at] > rising[at - 1]
            self.levels[self.size - 1] = rising[at]
            self.positives[self.size - 1] += 1
        self.levels[self.size] = INFINITY
        self._lay_out_buckets(min(BUCKETS_PER_LEVEL * self.size, MOST_BUCKETS))

    @cython.cfunc
    def _lay_out_buckets(self, most: cython.int) -> cython.void:
        lowest, highest = self.levels[0], self.levels[self.size - 1]
        origin: cython.double = lowest - (self.levels[min(1, self.size - 1)] - lowest)
        self.buckets = Buckets(origin, max(_bits(lowest - origin), 0), max(_bits(highest - origin), 0), 0)
        while _bucket_of(highest, self.buckets) >= most:
            self.buckets.shift += 1
        self.first_slot = arrays.new_column(_bucket_of(highest, self.buckets) + 2, np.int32)
        bucket: cython.Py_ssize_t = 0
        level: cython.Py_ssize_t
        for level in range(self.size):
            own: cython.Py_ssize_t = _bucket_of(self.levels[level], self.buckets)
            while bucket <= own:
                self.first_slot[bucket] = 2 * level + (bucket == own)
                bucket += 1
        self.first_slot[bucket] = 2 * self.size

    @property
    def slots(self) -> int:
        return 2 * self.size + 1

    def count(self, score: cython.const[Score][::1]) -> arrays.Indices:
        """Count the scores in each slot."""
        sizes = arrays.new_column(self.slots, np.int32)
        sizes.fill(0)
        size: IndicesOut = sizes
        batch = cython.declare(cython.double[1024])
        lowest: cython.double = self.levels[0]
        start: cython.Py_ssize_t = 0
        at: cython.Py_ssize_t
        with cython.nogil:
            while start < score.shape[0]:
                stop: cython.Py_ssize_t = min(start + BATCH, score.shape[0])
                kept: cython.Py_ssize_t = 0
                for at in range(start, stop):  # under a good model, most scores are below every level
                    value: cython.double = score[at]
                    batch[kept] = value
                    kept += value >= lowest
                size[0] += stop - start - kept
                self._count_batch(batch, kept, cython.address(size[0]))
                start = stop
        return sizes

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _count_batch(self, score: cython.p_const_double, count: cython.Py_ssize_t, size: cython.p_int) -> cython.void:
        """Take one short loop per step, in which the processor can wait for many table entries at once."""
        slot = cython.declare(cython.int[1024])
        unsure = cython.declare(cython.int[1024])  # the scores that share their bucket with a level
        first_slot: cython.p_int = cython.address(self.first_slot[0])
        buckets: Buckets = self.buckets
        unsure_count: cython.Py_ssize_t = 0
        at: cython.Py_ssize_t
        for at in range(count):
            slot[at] = _bucket_of(score[at], buckets)
        for at in range(count):
            slot[at] = first_slot[slot[at]]
        for at in range(count):
            unsure[unsure_count] = at
            unsure_count += slot[at] & 1
        for at in range(unsure_count):
            slot[unsure[at]] = self._slot_of(score[unsure[at]], slot[unsure[at]] >> 1)
        for at in range(count):
            size[slot[at]] += 1

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _slot_of(self, score: cython.double, level: cython.Py_ssize_t) -> cython.int:
        """Search the levels of a score's bucket, of which `level` is the first."""
        level += self.levels[level + 1] <= score  # without a branch, since few buckets hold more than two
        if self.levels[level + 1] <= score:
            end: cython.Py_ssize_t = self.first_slot[_bucket_of(score, self.buckets) + 1] >> 1
            while end - level > 1:
                middle: cython.Py_ssize_t = (level + end) >> 1
                if self.levels[middle] <= score:
                    level = middle
                else:
                    end = middle
        return 2 * level + (self.levels[level] <= score) + (self.levels[level] < score)

    def from_the_top(self, sizes: Indices) -> tuple[arrays.Floats, arrays.Indices]:
        """Turn the sizes of the slots into the fields of `LevelCounts`."""
        falling, counts = np.empty(self.size), np.empty(3 * self.size + 1, np.int32)
        score: FloatsOut = falling
        count: IndicesOut = counts
        at: cython.Py_ssize_t
        for at in range(self.size):
            level: cython.Py_ssize_t = self.size - 1 - at
            score[at] = self.levels[level]
            count[3 * at] = sizes[2 * level + 2]
            count[3 * at + 1] = sizes[2 * level + 1] - self.positives[level]
            count[3 * at + 2] = self.positives[level]
        count[3 * self.size] = sizes[0]
        return falling, counts


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _bucket_of(score: cython.double, buckets: Buckets) -> cython.int:
    bits: cython.int = min(max(_bits(score - buckets.origin), buckets.least_bits), buckets.most_bits)
    return (bits - buckets.least_bits) >> buckets.shift


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _bits(value: cython.float) -> cython.int:
    """Return a whole number that rises with a positive value, and is negative for a negative one."""
    bits = cython.declare(cython.int)
    memcpy(cython.address(bits), cython.address(value), 4)
    return bits
