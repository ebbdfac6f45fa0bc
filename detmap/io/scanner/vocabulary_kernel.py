# mypy: allow-untyped-decorators, no-warn-return-any
"""Number the distinct byte strings of a column, so that Python handles each id or name only once."""

import json
import os
from typing import Any

import cython
import numpy as np
from cython.cimports.detmap._utils.intrinsics import high_product, load_word, prefetch
from cython.cimports.detmap._utils.views import Bytes, BytesOut, CountsOut, IndexTable, IndicesOut, StridedWords, Text
from cython.cimports.detmap.io.scanner.vocabulary_kernel import Slot
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.libc.string import memchr, memcmp, memcpy

from detmap._utils.arrays import enlarged

ABSENT = cython.declare(cython.const[cython.int], -1)
FULL = cython.declare(cython.const[cython.int], -2)
AHEAD = cython.declare(cython.const[cython.int], 16)  # rows
SCATTER = cython.declare(cython.const[uint64_t], 0x5851F42D4C957F2D)


@cython.final
@cython.cclass
class Vocabulary:
    """A hash table from words to codes, which count up in order of first appearance.

    Without `finds_repeats` the table stays empty, and a word gets a new code each time.
    """

    size: cython.Py_ssize_t
    characters: BytesOut  # all words, end to end
    starts: CountsOut  # of each word in `characters`, and of the next
    memory: BytesOut
    slots: cython.pointer[Slot]
    slot_count: cython.Py_ssize_t  # a power of two
    slot_shift: cython.int  # which leaves the bits of a slot's index
    secret: uint64_t
    finds_repeats: cython.bint

    def __init__(self, finds_repeats: bool = True) -> None:
        self.finds_repeats = finds_repeats
        self.secret = int.from_bytes(os.urandom(8))  # so that no file can be made to collide
        self.characters, self.starts = np.empty(1 << 12, np.uint8), np.zeros(1, np.int64)
        self._resize(1 << 10)

    def add_spans(self, text: Bytes, spans: IndexTable, codes: IndicesOut) -> None:
        """Code each (start, length) of `text`, which has eight spare bytes at its end. Length 0 is ABSENT."""
        characters: Text = cython.address(text[0]) if text.shape[0] else cython.NULL
        row: cython.Py_ssize_t = 0
        while row < spans.shape[0]:
            with cython.nogil:
                while row < spans.shape[0]:
                    length: cython.int = spans[row, 1]
                    prefetch(characters + spans[min(row + AHEAD, spans.shape[0] - 1), 0])
                    code: cython.int = self._code(characters + spans[row, 0], length) if length else ABSENT
                    if code == FULL:
                        break
                    codes[row] = code
                    row += 1
            if row < spans.shape[0]:
                self._grow(spans[row, 1])

    def add_numbers(self, numbers: StridedWords, codes: IndicesOut) -> None:
        """Code each number as a word of eight bytes."""
        row: cython.Py_ssize_t = 0
        while row < numbers.shape[0]:
            with cython.nogil:
                while row < numbers.shape[0]:
                    code: cython.int = self._code(cython.cast(Text, cython.address(numbers[row])), 8)
                    if code == FULL:
                        break
                    codes[row] = code
                    row += 1
            if row < numbers.shape[0]:
                self._grow(8)

    def joined(self) -> bytes:
        """Return all words end to end, in order of code."""
        return cython.cast(Text, cython.address(self.characters[0]))[: self.starts[self.size]]

    def words(self) -> list[bytes]:
        """Return the word of each code."""
        return [self._word(code) for code in range(self.size)]

    def json_values(self) -> list[Any]:
        """Return the value of each word, which must be valid JSON."""
        characters: Text = cython.address(self.characters[0])
        values: list[Any] = []
        others = []
        code: cython.Py_ssize_t
        for code in range(self.size):
            value = _plain_value(characters + self.starts[code], self.starts[code + 1] - self.starts[code])
            values.append(value)
            if value is None:
                others.append(code)
        if others:
            parsed = json.loads(b"[%b]" % b",".join([self._word(code) for code in others]))
            for code, value in zip(others, parsed, strict=True):
                values[code] = value
        return values

    @cython.cfunc
    def _word(self, code: cython.Py_ssize_t) -> bytes:
        return cython.cast(Text, cython.address(self.characters[0]))[self.starts[code] : self.starts[code + 1]]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _code(self, word: Text, length: cython.int) -> cython.int:
        """Return the code of a word, or FULL. Most words are short and in their first slot, and take no call."""
        if length <= 8:
            hashed: uint64_t = self._hash(word, length)
            slot: cython.pointer[Slot] = self.slots + self._first_slot(hashed)
            if slot.hash == hashed and slot.length == length:
                return slot.code
        return self._search(word, length) if self.finds_repeats else self._append(word, length)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _search(self, word: Text, length: cython.int) -> cython.int:
        hashed: uint64_t = self._hash(word, length)
        index: cython.Py_ssize_t = self._first_slot(hashed)
        while self.slots[index].length:
            slot: Slot = self.slots[index]
            is_alike: cython.bint = slot.hash == hashed and slot.length == length
            if is_alike and (length <= 8 or self._has_word(slot.code, word, length)):  # a short word is its own hash
                return slot.code
            index = (index + 1) & (self.slot_count - 1)
        code: cython.int = self._append(word, length)
        if code != FULL:
            self.slots[index] = Slot(hashed, length, code)
        return code

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _append(self, word: Text, length: cython.int) -> cython.int:
        end: cython.Py_ssize_t = self.starts[self.size] + length
        if self.size + 1 == self.starts.shape[0] or end > self.characters.shape[0]:
            return FULL
        memcpy(cython.address(self.characters[end - length]), word, length)
        self.size += 1
        self.starts[self.size] = end
        return self.size - 1

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _hash(self, word: Text, length: cython.int) -> uint64_t:
        hashed: uint64_t = 0
        while length > 8:
            hashed = self._mix(hashed ^ load_word(word))
            word, length = word + 8, length - 8
        return hashed ^ (load_word(word) << (64 - 8 * length))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _mix(self, word: uint64_t) -> uint64_t:
        word ^= self.secret
        return high_product(word, SCATTER) ^ (word * SCATTER)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _first_slot(self, hashed: uint64_t) -> cython.Py_ssize_t:
        return self._mix(hashed) * SCATTER >> self.slot_shift

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _has_word(self, code: cython.int, word: Text, length: cython.int) -> cython.bint:
        return memcmp(cython.address(self.characters[self.starts[code]]), word, length) == 0

    def _grow(self, word_length: int) -> None:
        needed = self.starts[self.size] + word_length
        if needed > self.characters.shape[0]:
            self.characters = enlarged(np.asarray(self.characters), 4 * needed)
        elif self.finds_repeats:
            self._resize(4 * self.slot_count)
        else:
            self.starts = enlarged(np.asarray(self.starts), 4 * self.starts.shape[0])

    def _resize(self, slot_count: int) -> None:
        old_memory = self.memory.base if self.slot_count else None  # keeps `old_slots` alive
        old_slots: cython.pointer[Slot] = self.slots
        old_count: cython.Py_ssize_t = self.slot_count
        # There is room for a word in only a third of the slots, which keeps the searches short.
        self.starts = enlarged(np.asarray(self.starts), slot_count // 3)
        self.memory = np.zeros(slot_count * cython.sizeof(Slot), np.uint8)
        self.slots, self.slot_count = cython.cast(cython.pointer[Slot], cython.address(self.memory[0])), slot_count
        self.slot_shift = 65 - slot_count.bit_length()
        old: cython.Py_ssize_t
        for old in range(old_count):
            if old_slots[old].length:
                index: cython.Py_ssize_t = self._first_slot(old_slots[old].hash)
                while self.slots[index].length:
                    index = (index + 1) & (self.slot_count - 1)
                self.slots[index] = old_slots[old]
        del old_memory


@cython.cfunc
def _plain_value(word: Text, length: cython.Py_ssize_t) -> object:
    """Convert JSON text that is a whole number of up to 18 digits, or a string without escapes. Else return None."""
    if word[0] == ord('"'):
        return None if memchr(word, ord("\\"), length) else word[1 : length - 1].decode("utf-8", "surrogatepass")
    number: cython.longlong = 0
    at: cython.Py_ssize_t
    for at in range(length):
        if at == 18 or not ord("0") <= word[at] <= ord("9"):
            return None
        number = 10 * number + (word[at] - ord("0"))
    return number
