# mypy: allow-untyped-decorators, no-warn-return-any
"""Step over JSON values, refusing whatever `json.loads` refuses.

Text ends in PADDING zero bytes. No rule accepts a zero, so no loop needs to test for the end.
A `skip_` function returns the end of what it skipped, or NULL after filling in `failure`.
"""

import cython
from cython.cimports.detmap._utils.intrinsics import (
    bytes_between,
    bytes_between_64,
    equal_bytes,
    equal_bytes_64,
    leading_zeros,
    trailing_zeros,
)
from cython.cimports.detmap._utils.views import Bytes, Text
from cython.cimports.detmap.io.scanner.syntax_kernel import Failure, FailureOut, Fault, skip_space
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.libc.string import memchr, memcmp, strlen

PADDING = 64
MOST_DEPTH = 200
_MOST_DEPTH = cython.declare(cython.int, MOST_DEPTH)
# Python's `json` writes and reads the last three, so they are allowed in fields that are skipped.
CONSTANTS = cython.declare(cython.p_const_char[6], [b"null", b"true", b"false", b"NaN", b"Infinity", b"-Infinity"])


def measure_value(text: Bytes) -> tuple[int, int]:
    """Check the JSON value at the start of padded `text`. Return a `Fault`, and the offset of the end or the fault."""
    start: Text = cython.address(text[0])
    failure = cython.declare(Failure)
    with cython.nogil:
        end: Text = skip_value(start, 1, cython.address(failure))
    return (Fault.NO_FAULT, end - start) if end else (failure.fault, failure.at - start)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def fail(failure: FailureOut, fault: Fault, at: Text) -> Text:
    failure.fault, failure.at = fault, at
    return cython.NULL


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def skip_value(at: Text, depth: cython.int, failure: FailureOut) -> Text:
    if at[0] == ord('"'):
        return skip_string(at, failure)
    if at[0] == ord("[") or at[0] == ord("{"):
        return _skip_container(at, depth + 1, failure) if depth < _MOST_DEPTH else fail(failure, Fault.TOO_DEEP, at)
    end: Text = _skip_number(at)
    if not end:
        end = _skip_constant(at)
    return end if end else fail(failure, Fault.BAD_SYNTAX, at)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _skip_container(at: Text, depth: cython.int, failure: FailureOut) -> Text:
    is_object: cython.bint = at[0] == ord("{")
    closer: cython.uchar = ord("}") if is_object else ord("]")
    at = skip_space(at + 1)
    if at[0] == closer:
        return at + 1
    while True:
        if is_object:
            at = skip_string(at, failure)
            at = skip_colon(at, failure) if at else at
        elif at[0] <= ord("9") and at[0] != ord('"'):
            at = _skip_numbers(at)
            if (at - 1)[0] == ord("]"):
                return at
            at = skip_space(at)
        at = skip_value(at, depth, failure) if at else at
        if not at:
            return at
        at = skip_space(at)
        if at[0] != ord(","):
            return at + 1 if at[0] == closer else fail(failure, Fault.BAD_SYNTAX, at)
        at = skip_space(at + 1)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def skip_colon(at: Text, failure: FailureOut) -> Text:
    at = skip_space(at)
    return skip_space(at + 1) if at[0] == ord(":") else fail(failure, Fault.BAD_SYNTAX, at)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _skip_numbers(at: Text) -> Text:
    """Skip the numbers of a list, and stop after its closing bracket or after the last comma that is known to be valid.

    Whatever is unusual, such as an exponent or a fault, is left to the caller. So this may skip nothing.

    Polygons are most of a ground truth's bytes, so all numbers within 64 bytes are checked at once. Each has a cursor,
    which is one bit of a word. Adding the cursors to a run of set bits carries each to the end of its run.
    """
    while True:
        digits: uint64_t = bytes_between_64(at, ord("0"), ord("9"))
        commas: uint64_t = equal_bytes_64(at, ord(","))
        spaces: uint64_t = _white_space(at)
        cursors: uint64_t = ((commas << 1 | 1) + spaces) & ~spaces
        cursors += cursors & equal_bytes_64(at, ord("-"))
        faults: uint64_t = cursors & (~digits | (equal_bytes_64(at, ord("0")) & digits >> 1))
        cursors = (cursors + digits) & ~digits
        points: uint64_t = cursors & equal_bytes_64(at, ord("."))
        faults |= points << 1 & ~digits
        cursors = (cursors ^ points) | (((points << 1) + digits) & ~digits)
        stops: uint64_t = faults | (cursors & ~commas)
        if stops or not commas:
            break
        at += 64 - leading_zeros(commas)
    first_stop: uint64_t = stops & -stops
    if first_stop & ~faults and at[trailing_zeros(stops)] == ord("]"):
        return at + trailing_zeros(stops) + 1
    commas &= first_stop - 1
    return at + (64 - leading_zeros(commas) if commas else 0)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _white_space(at: Text) -> uint64_t:
    """Set a bit for each of 64 bytes that JSON takes for white space."""
    controls: uint64_t = bytes_between_64(at, ord("\t"), ord("\r"))
    if controls:  # only in an indented file
        controls &= ~bytes_between_64(at, ord("\v"), ord("\f"))
    return controls | equal_bytes_64(at, ord(" "))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _skip_number(at: Text) -> Text:
    at += at[0] == ord("-")
    at = at + 1 if at[0] == ord("0") else _skip_digits(at)
    if at and at[0] == ord("."):
        at = _skip_digits(at + 1)
    if at and at[0] | 32 == ord("e"):
        at = _skip_digits(at + 1 + (at[1] == ord("+") or at[1] == ord("-")))
    return at


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _skip_digits(start: Text) -> Text:
    at: Text = start
    while ord("0") <= at[0] <= ord("9"):
        at += 1
    return at if at > start else cython.NULL


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _skip_constant(at: Text) -> Text:
    which: cython.int
    for which in range(6):
        length: cython.size_t = strlen(CONSTANTS[which])
        if memcmp(at, CONSTANTS[which], length) == 0:
            return at + length
    return cython.NULL


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def skip_string(at: Text, failure: FailureOut) -> Text:
    if at[0] != ord('"'):
        return fail(failure, Fault.BAD_SYNTAX, at)
    at += 1
    while True:
        at = _skip_plain_characters(at)
        if at[0] == ord('"'):
            return at + 1
        length: cython.int = _escape_length(at) if at[0] < 128 else _utf8_length(at)
        if not length:
            return fail(failure, Fault.BAD_SYNTAX if at[0] < 128 else Fault.NOT_UTF8, at)
        at += length


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _skip_plain_characters(at: Text) -> Text:
    """Skip to the first quote, backslash, control character or byte beyond ASCII."""
    while True:
        plain: uint64_t = bytes_between(at, ord(" "), 127) & ~(equal_bytes(at, ord('"')) | equal_bytes(at, ord("\\")))
        if plain != 0xFFFF:
            return at + trailing_zeros(~plain)
        at += 16


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _escape_length(at: Text) -> cython.int:
    if at[0] != ord("\\"):
        return 0
    if at[1] != ord("u"):
        return 2 if at[1] == ord("\\") or memchr(b'"/bfnrt', at[1], 7) else 0
    offset: cython.int
    for offset in range(2, 6):
        if not (ord("0") <= at[offset] <= ord("9") or ord("a") <= at[offset] | 32 <= ord("f")):
            return 0
    return 6


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _utf8_length(at: Text) -> cython.int:
    """Return the length of the UTF-8 character at `at`, or 0 if it is invalid. Surrogates pass, as in `json.loads`."""
    overlong: cython.bint = at[0] < 0xC2 or (at[0] == 0xE0 and at[1] < 0xA0) or (at[0] == 0xF0 and at[1] < 0x90)
    if overlong or at[0] > 0xF4 or (at[0] == 0xF4 and at[1] > 0x8F):
        return 0
    length: cython.int = 2 + (at[0] >= 0xE0) + (at[0] >= 0xF0)
    offset: cython.int
    for offset in range(1, length):
        if at[offset] & 0xC0 != 0x80:
            return 0
    return length
