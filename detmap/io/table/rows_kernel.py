# mypy: allow-untyped-decorators, no-warn-return-any
"""Find where delimited text can be cut into blocks of whole rows."""

import cython
from cython.cimports.detmap._utils.views import Bytes, Text
from cython.cimports.libc.string import memchr


def end_of_rows(text: Bytes, separator: cython.uchar) -> int:
    """Return the index after the last line feed that is outside quotes, or 0. The text starts with a row.

    The rules are those of `split_rows`. Counting quotes would not do: the one in `5" nail` opens nothing.
    """
    start: Text = cython.address(text[0])
    end: Text = start + len(text)
    at: Text = start
    cut: Text = start
    starts_cell: cython.bint = True
    with cython.nogil:
        while at < end:
            byte: cython.uchar = at[0]
            at += 1
            if byte == ord('"') and starts_cell:
                at = _after_quoted(at, end)
            elif byte == ord("\n"):
                cut = at
            ends_cell: cython.bint = (byte == separator) | (byte == ord("\n")) | (byte == ord("\r"))
            starts_cell = ends_cell | (starts_cell & (byte == ord(" ")))
    return cut - start


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _after_quoted(at: Text, end: Text) -> Text:
    """Step past the quote that closes a cell, or to the end. A doubled quote closes nothing."""
    while True:
        at = cython.cast(Text, memchr(at, ord('"'), end - at))
        if not at or at + 1 == end:
            return end
        if at[1] != ord('"'):
            return at + 1
        at += 2
