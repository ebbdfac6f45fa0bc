# mypy: allow-untyped-decorators, no-warn-return-any
"""Convert decimal text to the nearest double, exactly as `float()` does, and tell when float32 holds it too.

A plain JSON number is summed from three groups of digits, with a bound on the error. For any other number, the digits
are multiplied by a 128-bit power of ten (the method of Eisel and Lemire). The rare number that neither can round goes
to `float()` itself. The text must be followed by padding, since it is read many bytes at a time.
"""

import cython
from cython.cimports.detmap._utils.intrinsics import (
    bytes_between,
    high_product,
    join_digits,
    leading_zeros,
    load_word,
    trailing_zeros,
)
from cython.cimports.detmap._utils.views import BytesOut, Floats, Text
from cython.cimports.detmap.io.scanner.syntax_kernel import skip_space
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.libc.string import memcpy, memset

EXACT_DIGITS = cython.declare(cython.const[cython.int], 19)  # as many as always fit in 64 bits
MOST_EXPONENT = cython.declare(cython.const[cython.int], 80)
ZEROS = cython.declare(cython.const[uint64_t], 0x3030303030303030)
PAST_NINE = cython.declare(cython.const[uint64_t], 0x7676767676767676)  # carries a byte above 9 into its high bit
LOW_BITS = cython.declare(cython.const[uint64_t], 0x0101010101010101)
EVERY_OTHER_BYTE = cython.declare(cython.const[uint64_t], 0x00FF00FF00FF00FF)
EVERY_OTHER_PAIR = cython.declare(cython.const[uint64_t], 0x0000FFFF0000FFFF)

# A power of ten is about (high * 2**64 + low) * 2**(exponent - 127), rounded down, with the top bit of `high` set.
Power = cython.struct(high=uint64_t, low=uint64_t, exponent=cython.int)
POWERS = cython.declare(Power[161])
SMALL_POWERS = cython.declare(uint64_t[9], [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000])
FLOAT_POWERS = cython.declare(cython.double[9], [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8])
# By the number of digits before the point: the place values of the first 8 digits, the next 8, and the last 3.
# The first is split in two, and `first_high` has at most 26 bits, so its product with 8 digits is exact.
Places = cython.struct(first_high=cython.double, first_low=cython.double, second=cython.double, third=cython.double)
PLACES = cython.declare(Places[9])
MOST_ERROR = cython.declare(cython.const[cython.double], 1 / (1 << 50))  # relative; more than five roundings make
# From index `24 - n` on, this mask turns n characters into their digits and all later ones into zeros.
DIGIT_MASK = cython.declare(cython.uchar[48])


def _fill_tables() -> None:
    memset(DIGIT_MASK, 0x0F, 24)
    for whole in range(9):
        divisor = int(f"1{'0' * (8 - whole)}")
        scale = 1 << (24 + divisor.bit_length())
        high, low = divmod(scale, divisor)
        PLACES[whole] = Places(high / scale, low / (divisor * scale), 1 / (divisor * 10**8), 1 / (divisor * 10**11))
    for decimal in range(-MOST_EXPONENT, MOST_EXPONENT + 1):
        magnitude = int(f"1{'0' * abs(decimal)}")
        exponent = magnitude.bit_length() - 1 if decimal >= 0 else -magnitude.bit_length()
        scaled = (magnitude << 127) >> exponent if decimal >= 0 else (1 << (127 - exponent)) // magnitude
        POWERS[decimal + MOST_EXPONENT] = Power(scaled >> 64, scaled & 0xFFFFFFFFFFFFFFFF, exponent)


_fill_tables()


def store_as_float32(numbers: Floats, memory: BytesOut) -> bool:
    """Write the numbers to `memory` as float32, and tell whether that changed none of them."""
    if not numbers.shape[0]:
        return True
    out: cython.p_float = cython.cast(cython.p_float, cython.address(memory[0]))
    changed_bits: uint64_t = 0
    at: cython.Py_ssize_t
    with cython.nogil:
        for at in range(numbers.shape[0]):
            out[at] = cython.cast(cython.float, numbers[at])
            widened: cython.double = out[at]
            changed_bits |= load_word(cython.address(widened)) ^ load_word(cython.address(numbers[at]))
    return not changed_bits


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _read_any(at: Text, as_json: cython.bint, value: cython.p_double) -> Text:
    """Read the number at `at` and return its end, or NULL. Unless `as_json`, `+1`, `01`, `1.` and `.5` are numbers."""
    negative: cython.bint = at[0] == ord("-")
    if negative or (at[0] == ord("+") and not as_json):
        at += 1
    start: Text = at
    mantissa: uint64_t = 0
    at = _append_digits(at, cython.address(mantissa))
    whole_digits: cython.Py_ssize_t = at - start
    decimals: cython.Py_ssize_t = 0
    if at[0] == ord("."):
        at = _append_digits(at + 1, cython.address(mantissa))
        decimals = at - start - whole_digits - 1
        if as_json and not decimals:
            return cython.NULL
    if as_json and ((whole_digits == 0) | ((whole_digits > 1) & (start[0] == ord("0")))):
        return cython.NULL
    if whole_digits + decimals == 0:
        return cython.NULL

    digits_end: Text = at
    exponent: cython.Py_ssize_t = 0
    if at[0] | 32 == ord("e"):
        at = _read_exponent(at + 1, cython.address(exponent))
        if not at:
            return cython.NULL
    exponent -= decimals
    is_short: cython.bint = whole_digits + decimals <= EXACT_DIGITS
    if not (_round(mantissa, exponent, value) if is_short else _round_long(start, digits_end, exponent, value)):
        with cython.gil:
            value[0] = float(cython.cast(cython.p_const_char, start)[: at - start].decode("ascii"))
    if negative:
        value[0] = -value[0]
    return at


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def read_text_number(at: Text, value: cython.p_double) -> Text:
    """Read a number of a text file, in which 33 bytes from `at` on must be readable. Return its end, or NULL."""
    return _read_plain(at, value) or _read_any(at, False, value)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def read_json_number(at: Text, value: cython.p_double) -> Text:
    """Read a JSON number, which may stand in quotes, and return its end, or NULL."""
    return _read_plain(at, value) or _read_unusual(at, value)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def read_list(at: Text, out: cython.p_double, room: cython.Py_ssize_t, length: cython.p_Py_ssize_t) -> Text:
    """Read a JSON list of up to `room` numbers, and set their `length`. Return its end, or else NULL."""
    length[0] = 0
    if at[0] != ord("["):
        return cython.NULL
    at = skip_space(at + 1)
    if at[0] == ord("]"):
        return at + 1
    index: cython.Py_ssize_t
    for index in range(room):
        at = _read_digit(at, out + index) or _read_plain(at, out + index) or _read_unusual(at, out + index)
        if not at:
            break
        if at[0] != ord(","):
            at = skip_space(at)
            if at[0] != ord(","):
                length[0] = index + 1
                return at + 1 if at[0] == ord("]") else cython.NULL
        at = at + 2 if at[1] == ord(" ") and at[2] > ord(" ") else skip_space(at + 1)
    return cython.NULL


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _read_digit(at: Text, value: cython.p_double) -> Text:
    """Read `1.0,` quickly, since every third number of a pose is such a visibility flag."""
    if cython.cast(cython.uint, load_word(at)) | 3 != 0x2C302E33:  # the bytes of "0.0," to "3.0,"
        return cython.NULL
    value[0] = at[0] - ord("0")
    return at + 3


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _read_plain(start: Text, value: cython.p_double) -> Text:
    """Read a number without a sign or an exponent, of up to 8 digits before the point and 19 in all. Else return NULL.

    The end of the number is found first, so the processor can begin with the next one while it converts this one.
    """
    if start[0] <= ord("0"):
        if start[0] != ord("0") or ord("0") <= start[1] <= ord("9"):
            return cython.NULL
        start += 1
    elif start[0] > ord("9"):
        return cython.NULL
    others: uint64_t = ~(bytes_between(start, ord("0"), ord("9")) | bytes_between(start + 16, ord("0"), ord("9")) << 16)
    whole: cython.size_t = cython.cast(cython.uint, trailing_zeros(others))
    end: Text = start + whole
    count: cython.size_t = whole
    if end[0] == ord("."):
        end = start + cython.cast(cython.uint, trailing_zeros(others & (others - 1)))
        count = end - start - 1
        if count == whole:
            return cython.NULL
    if whole > 8 or count > EXACT_DIGITS or end[0] | 32 == ord("e"):
        return cython.NULL
    return end if _convert(start, whole, count, value) else cython.NULL


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _convert(start: Text, whole: cython.size_t, count: cython.size_t, value: cython.p_double) -> cython.bint:
    """Convert `count` digits that have a point after the first `whole`. Return False if this method cannot round them.

    The digits are padded with zeros to 8 or to 19.
    """
    before_point: uint64_t = load_word(DIGIT_MASK + 24 - whole)
    mask: Text = DIGIT_MASK + 24 - count
    head: uint64_t = (load_word(start) & before_point) | (load_word(start + 1) & (load_word(mask) ^ before_point))
    if count <= 8:  # both numbers are exact, so their quotient is the nearest double
        value[0] = cython.cast(cython.int, _eight_digits(head)) / FLOAT_POWERS[8 - whole]
        return True
    eights = cython.declare(cython.double[2])
    join_digits(head, load_word(start + 9) & load_word(mask + 8), eights)
    last: cython.int = _three_digits(load_word(start + 17) & load_word(mask + 16))
    places: cython.pointer[Places] = PLACES + whole
    exact: cython.double = eights[0] * places.first_high
    rest: cython.double = (eights[0] * places.first_low + last * places.third) + eights[1] * places.second
    # The true number lies between these two sums. If both round alike, so does all between them.
    value[0] = exact + rest * (1 - MOST_ERROR)
    return value[0] >= exact + rest * (1 + MOST_ERROR)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _read_unusual(at: Text, value: cython.p_double) -> Text:
    """Read a number that `_read_plain` declines: one that is negative, long, in quotes, or has an exponent."""
    end: Text = _read_plain(at + 1, value) if at[0] == ord("-") else cython.NULL
    if end:
        value[0] = -value[0]
        return end
    if at[0] != ord('"'):
        return _read_any(at, True, value)
    at = _read_any(at + 1, False, value)
    return at + 1 if at and at[0] == ord('"') else cython.NULL


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _non_digits(digits: uint64_t) -> uint64_t:
    """Set the high bit of the first byte above 9, and perhaps of later ones."""
    return ((digits + PAST_NINE) | digits) & (LOW_BITS << 7)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _append_digits(at: Text, mantissa: cython.pointer[uint64_t]) -> Text:
    while True:
        digits: uint64_t = load_word(at) ^ ZEROS
        others: uint64_t = _non_digits(digits)
        if others:
            count: cython.int = trailing_zeros(others) >> 3
            mantissa[0] = mantissa[0] * SMALL_POWERS[count] + _eight_digits(digits << 8 << (56 - 8 * count))
            return at + count
        mantissa[0] = mantissa[0] * 100_000_000 + _eight_digits(digits)
        at += 8


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _eight_digits(digits: uint64_t) -> uint64_t:
    """Join eight one-digit bytes, the lowest byte first, into pairs, then fours, then one number."""
    pairs: uint64_t = (digits * (10 * 0x100 + 1) >> 8) & EVERY_OTHER_BYTE
    fours: uint64_t = (pairs * (100 * 0x10000 + 1) >> 16) & EVERY_OTHER_PAIR
    return fours * ((cython.cast(uint64_t, 10_000) << 32) + 1) >> 32


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _three_digits(digits: uint64_t) -> uint64_t:
    pairs: cython.uint = (cython.cast(cython.uint, digits) * (10 * 0x100 + 1)) & 0x00FF00FF
    return pairs * (100 * 0x10000 + 1) >> 16


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _read_exponent(at: Text, exponent: cython.p_Py_ssize_t) -> Text:
    negative: cython.bint = at[0] == ord("-")
    start: Text = at + (negative or at[0] == ord("+"))
    at = start
    while ord("0") <= at[0] <= ord("9"):
        exponent[0] = min(exponent[0] * 10 + (at[0] - ord("0")), cython.cast(cython.Py_ssize_t, 1) << 40)
        at += 1
    if negative:
        exponent[0] = -exponent[0]
    return at if at > start else cython.NULL


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _round(mantissa: uint64_t, exponent: cython.Py_ssize_t, value: cython.p_double) -> cython.bint:
    """Store the double nearest to `mantissa * 10**exponent`. Return False if this method cannot tell."""
    if mantissa == 0 or (exponent == 0 and mantissa >> 53 == 0):
        value[0] = cython.cast(cython.longlong, mantissa)
        return True
    if not -MOST_EXPONENT <= exponent <= MOST_EXPONENT:
        return False
    power: cython.pointer[Power] = cython.address(POWERS[exponent + MOST_EXPONENT])
    lift: cython.int = leading_zeros(mantissa)
    mantissa <<= lift
    high: uint64_t = high_product(mantissa, power.high)
    dropped_bits: cython.int = 10 + (high >> 63)
    half: uint64_t = cython.cast(uint64_t, 1) << (dropped_bits - 1)
    dropped: uint64_t = high & (2 * half - 1)
    if half - dropped <= 1:  # so near the middle of two doubles that the low half of the power matters
        carried: uint64_t = high_product(mantissa, power.low)
        low: uint64_t = mantissa * power.high + carried
        dropped += low < carried
        if low + 1 <= 1:
            return False
    # The mantissa's own top bit adds one more to the biased exponent.
    biased: uint64_t = power.exponent - lift + dropped_bits + 1075
    bits: uint64_t = (biased << 52) + (high >> dropped_bits) + (dropped >= half)
    memcpy(value, cython.address(bits), 8)
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _round_long(at: Text, end: Text, exponent: cython.Py_ssize_t, value: cython.p_double) -> cython.bint:
    """Round by the first significant digits, if the rest cannot change the outcome."""
    mantissa: uint64_t = 0
    significant: cython.Py_ssize_t = 0
    while at < end:
        if at[0] != ord(".") and (significant or at[0] != ord("0")):
            if significant < EXACT_DIGITS:
                mantissa = mantissa * 10 + (at[0] - ord("0"))
            significant += 1
        at += 1
    if significant <= EXACT_DIGITS:
        return _round(mantissa, exponent, value)
    exponent += significant - EXACT_DIGITS
    above: cython.double = 0
    return (
        _round(mantissa, exponent, value)
        and _round(mantissa + 1, exponent, cython.address(above))
        and value[0] == above
    )
