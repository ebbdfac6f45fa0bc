# mypy: allow-untyped-decorators, no-warn-return-any
"""Read a JSON mask, and pack it as `data/shapes/packing.pxd` describes.

A `read_` function returns the end of the value, or NULL if it is anything else. The caller gives enough memory for the
densest text that a mask can have, so nothing here checks for room.
"""

import json

import cython
from cython.cimports.detmap._utils.intrinsics import bytes_between, equal_bytes, trailing_zeros
from cython.cimports.detmap._utils.views import Text
from cython.cimports.detmap.data.shapes.packing import BODY, COUNTS, FORM, HEIGHT, LENGTH, POLYGONS, STRING, WIDTH
from cython.cimports.detmap.io.scanner.number_kernel import ANY_LENGTH, read_list
from cython.cimports.detmap.io.scanner.syntax_kernel import Failure, skip_colon, skip_space, skip_string, skip_value
from cython.cimports.libc.math import NAN, isnan
from cython.cimports.libc.stdlib import strtol
from cython.cimports.libc.string import memchr, memcmp, memcpy, strlen

MASK_DEPTH = cython.declare(cython.const[cython.int], 4)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def read_mask(at: Text, out: cython.p_double, length: cython.p_Py_ssize_t) -> Text:
    out[FORM], out[HEIGHT], out[WIDTH], out[LENGTH] = POLYGONS, NAN, NAN, 0
    at = _read_rle(at, out) if at[0] == ord("{") else _read_polygons(at, out)
    length[0] = BODY + _body_numbers(out)
    return at


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _read_polygons(at: Text, mask: cython.p_double) -> Text:
    """Read a list of polygons, or a single polygon. An empty list is not a mask."""
    if at[0] != ord("[") or skip_space(at + 1)[0] == ord("]"):
        return cython.NULL
    if skip_space(at + 1)[0] != ord("["):
        return _append_polygon(at, mask)
    while True:
        at = _append_polygon(skip_space(at + 1), mask)
        if not at:
            return at
        at = skip_space(at)
        if at[0] != ord(","):
            return at + 1 if at[0] == ord("]") else cython.NULL


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _append_polygon(at: Text, mask: cython.p_double) -> Text:
    polygon: cython.p_double = mask + BODY + cython.cast(cython.Py_ssize_t, mask[LENGTH])
    count: cython.Py_ssize_t = 0
    at = read_list(at, polygon + 1, ANY_LENGTH, cython.address(count))
    polygon[0] = count
    mask[LENGTH] += count + 1
    return at


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _read_rle(at: Text, mask: cython.p_double) -> Text:
    """Read an RLE: an object with `size` and `counts`, in either order, among any other keys."""
    failure = cython.declare(Failure)
    while True:
        key: Text = skip_space(at + 1)
        key_end: Text = skip_string(key, cython.address(failure))
        at = skip_colon(key_end, cython.address(failure)) if key_end else key_end
        if not at:
            return at
        if _is_key(key, key_end - key, b'"counts"'):
            at = _read_counts(at, mask)
        elif _is_key(key, key_end - key, b'"size"'):
            at = _read_size(at, mask)
        else:
            at = skip_value(at, MASK_DEPTH, cython.address(failure))
        if not at:
            return at
        at = skip_space(at)
        if at[0] != ord(","):
            is_whole: cython.bint = mask[FORM] != POLYGONS and not isnan(mask[WIDTH])
            return at + 1 if is_whole and at[0] == ord("}") else cython.NULL


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _is_key(key: Text, length: cython.size_t, quoted: cython.p_const_char) -> cython.bint:
    if length > strlen(quoted) and memchr(key, ord("\\"), length):
        with cython.gil:
            return json.loads(key[:length]) == json.loads(quoted)
    return length == strlen(quoted) and memcmp(key, quoted, length) == 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _read_size(at: Text, mask: cython.p_double) -> Text:
    count: cython.Py_ssize_t = 0
    at = read_list(at, mask + HEIGHT, 2, cython.address(count))
    return at if count == 2 else cython.NULL


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _body_numbers(mask: cython.p_double) -> cython.Py_ssize_t:
    length: cython.Py_ssize_t = cython.cast(cython.Py_ssize_t, mask[LENGTH])
    return (length + 7) >> 3 if mask[FORM] == STRING else length


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _read_counts(at: Text, mask: cython.p_double) -> Text:
    length: cython.Py_ssize_t = 0
    end: Text
    if at[0] == ord('"'):
        end = _read_string(at, cython.cast(cython.p_uchar, mask + BODY), cython.address(length))
    else:
        end = read_list(at, mask + BODY, ANY_LENGTH, cython.address(length))
    mask[FORM], mask[LENGTH] = STRING if at[0] == ord('"') else COUNTS, length
    return end


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _read_string(start: Text, out: cython.p_uchar, length: cython.p_Py_ssize_t) -> Text:
    """Copy the characters of an RLE string, 16 at a time. Of these, JSON must escape only the backslash."""
    at: Text = start + 1
    copied: cython.Py_ssize_t = 0
    while True:
        memcpy(out + copied, at, 16)
        plain: cython.int = trailing_zeros(~bytes_between(at, ord("0"), ord("o")) | equal_bytes(at, ord("\\")))
        if plain == 16:
            at, copied = at + 16, copied + 16
            continue
        at, copied = at + plain, copied + plain
        if at[0] == ord('"'):
            length[0] = copied
            return at + 1
        if at[0] == ord("\\") and at[1] == ord("\\"):
            at, copied = at + 2, copied + 1
            continue
        failure = cython.declare(Failure)
        end: Text = skip_string(start, cython.address(failure))
        length[0] = copied + _unescape(at, end - 1, out + copied) if end else 0
        return end


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _unescape(at: Text, end: Text, out: cython.p_uchar) -> cython.Py_ssize_t:
    """Copy the content of a valid JSON string. An escape that no RLE can contain becomes an invalid character."""
    length: cython.Py_ssize_t = 0
    digits = cython.declare(cython.char[5], [0, 0, 0, 0, 0])
    while True:
        escape: Text = cython.cast(Text, memchr(at, ord("\\"), end - at))
        plain: cython.Py_ssize_t = (escape if escape else end) - at
        memcpy(out + length, at, plain)
        length += plain
        if not escape:
            return length
        if escape[1] == ord("u"):  # Go and Java escape < and > like this
            memcpy(digits, escape + 2, 4)
            out[length], at = min(strtol(digits, cython.NULL, 16), 255), escape + 6
        else:
            out[length], at = ord("\\") if escape[1] == ord("\\") else 0, escape + 2
        length += 1
