# mypy: allow-untyped-decorators, no-warn-return-any
"""Scan lines of the form `name number number ... [marker]`, where the name may hold spaces, or of numbers alone.

Words are separated by spaces, tabs, commas or semicolons. The text holds any number of files, each followed by a line
break and a zero byte, and then PADDING more bytes.

Both scanners fill one row for each line that is not empty. `locations` gets the index of its file and its line from 1.
They return the number of rows, and whether all lines fit. If not, the next location is that of the first that does not.
"""

import cython
from cython.cimports.detmap._utils.views import Bytes, FloatsOut, FloatTableOut, IndexTableOut, IndicesOut, Text
from cython.cimports.detmap.io.scanner.number_kernel import read_text_number

PADDING = 32  # numbers are read several bytes at a time
MOST_WORDS = cython.declare(cython.const[cython.int], 64)

Word = cython.struct(start=Text, end=Text, value=cython.double, is_number=cython.bint, follows_comma=cython.bint)
Position = cython.struct(at=Text, end=Text, file=cython.int, line=cython.int)


def scan_lines(
    text: Bytes,
    names: IndexTableOut,
    numbers: FloatTableOut,
    markers: IndexTableOut,
    locations: IndexTableOut,
    name_is_last: cython.bint,
) -> tuple[int, bool]:
    """Fill `names` and `markers` with a (start, length) in `text`, and `numbers` with (rows, width) numbers."""
    start: Text = cython.address(text[0])
    length: cython.Py_ssize_t = len(text) - PADDING
    position = cython.declare(Position, Position(at=start, end=start + length, file=0, line=0))
    words = cython.declare(Word[64])
    width: cython.int = numbers.shape[1]
    row: cython.Py_ssize_t = 0
    count: cython.int = 0
    offset: cython.int
    with cython.nogil:
        while _start_line(cython.address(position), cython.address(locations[row, 0])):
            following: Text = _split(position.at, words, cython.address(count))
            if count and not (name_is_last and count <= width and not words[0].is_number):
                last: cython.pointer[Word] = cython.address(words[count - 1])
                name_words: cython.int = count - width - (not name_is_last and not last.is_number)
                first_number: cython.int = 0 if name_is_last else name_words
                if count == MOST_WORDS or name_words < 1 or not _are_numbers(words + first_number, width, name_is_last):
                    break
                name: cython.pointer[Word] = words + width * name_is_last
                names[row, 0], names[row, 1] = name.start - start, name[name_words - 1].end - name.start
                markers[row, 0], markers[row, 1] = last.start - start, 0 if last.is_number else last.end - last.start
                for offset in range(width):
                    numbers[row, offset] = words[first_number + offset].value
                row += 1
            position.at = following
    return row, position.at == position.end


def scan_numbers(text: Bytes, values: FloatsOut, counts: IndicesOut, locations: IndexTableOut) -> tuple[int, bool]:
    """Fill `values` with all numbers, and `counts` with the length of each row."""
    start: Text = cython.address(text[0])
    length: cython.Py_ssize_t = len(text) - PADDING
    position = cython.declare(Position, Position(at=start, end=start + length, file=0, line=0))
    value: cython.Py_ssize_t = 0
    row: cython.Py_ssize_t = 0
    with cython.nogil:
        while _start_line(cython.address(position), cython.address(locations[row, 0])):
            position.at = _read_numbers(position.at, cython.address(values[value]), cython.address(counts[row]))
            if not position.at:
                break
            value += counts[row]
            row += counts[row] > 0
    return row, position.at == position.end


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _start_line(position: cython.pointer[Position], location: cython.p_int) -> cython.bint:
    """Step past the end of a file, and write down the file and the line that follow. Tell whether there is one."""
    if position.at[0] == 0:
        position.at, position.file, position.line = position.at + 1, position.file + 1, 0
    position.line += 1
    location[0], location[1] = position.file, position.line
    return position.at < position.end


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _read_numbers(at: Text, values: cython.p_double, count: cython.p_int) -> Text:
    """Read one line, and return the start of the next, or NULL. Commas must separate all its numbers or none."""
    commas: cython.int = 0
    count[0] = 0
    while True:
        follows_comma: cython.bint = False
        while _ends_word(at[0]):
            if at[0] == ord("\n"):
                return at + 1 if commas in (0, count[0] - 1) else cython.NULL
            follows_comma |= at[0] == ord(",")
            at += 1
        at = read_text_number(at, values + count[0])
        if not at or not _ends_word(at[0]):
            return cython.NULL
        commas += follows_comma
        count[0] += 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _split(at: Text, words: cython.pointer[Word], count: cython.p_int) -> Text:
    """Split one line into words, and return the start of the next."""
    count[0] = 0
    while count[0] < MOST_WORDS:
        word: cython.pointer[Word] = words + count[0]
        while _ends_word(at[0]):
            if at[0] == ord("\n"):
                return at + 1
            word.follows_comma = at[0] == ord(",")
            at += 1
        word.start, word.end = at, read_text_number(at, cython.address(word.value))
        word.is_number = word.end != cython.NULL and _ends_word(word.end[0])
        if not word.is_number:
            word.end = at
            while not _ends_word(word.end[0]):
                word.end += 1
        at = word.end
        count[0] += 1
    return at


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _ends_word(byte: cython.uchar) -> cython.bint:
    return byte in b" \t\n,;"


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _are_numbers(words: cython.pointer[Word], count: cython.int, start_the_line: cython.bint) -> cython.bint:
    """Tell whether these words are numbers, with commas between all or none: `0,9 12` may have a decimal comma."""
    commas: cython.int = 0
    offset: cython.int
    for offset in range(count):
        if not words[offset].is_number:
            return False
        commas += words[offset + start_the_line].follows_comma
    return commas in (0, count)
