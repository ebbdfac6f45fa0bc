"""Read the lists of records in a JSON document: a bare list, JSON Lines, or lists under the keys of one object.

An array is read on several threads, one window of text at a time. Each window is cut where a record seems to begin.
That guess is trusted only if the scan of the previous window ends exactly there. Otherwise the two windows are joined
and scanned again.
"""

import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from detmap._utils import parallel, progress
from detmap._utils.arrays import new_column
from detmap.errors import InputError, Location
from detmap.io.scanner.columns import admit
from detmap.io.scanner.fields import Field, Records, Scan
from detmap.io.scanner.nested import RecordColumns, not_a_number
from detmap.io.scanner.records_kernel import RecordScanner
from detmap.io.scanner.stream import JsonStream, LinesAsArray, may_be_cut, syntax_error
from detmap.io.scanner.syntax_kernel import PADDING, Fault  # type: ignore[attr-defined]
from detmap.io.source import Source

BARE = ""  # the key under which a bare list is asked for and returned
LINES_SUFFIXES = (".jsonl", ".ndjson", ".odgt")
MOST_KEYS = 10_000
WINDOW_BYTES = 1 << 19  # and up to four times as many in a large file
MOST_THREADS = 8  # one thread at a time reads, and one stores the results, so more would only wait
_FIRST_KEY = re.compile(rb'\{\s*"[^"]*"|\{')
_TWO_LINES = re.compile(r"\s*\{.*\}[ \t]*[\r\n]\s*\{")

Schema = Mapping[str, Sequence[Field]]


def read_json(source: Source, schema: Schema, encoding: str | None = None) -> dict[str, Records]:
    """Read the lists that `schema` names and the document has. The rest is checked for valid syntax and dropped.

    JSON Lines count as a bare list.
    """
    has_lines = is_json_lines(source, encoding)
    with source.open_utf8(encoding) as file, progress.task(f"reading {source.name}", source.size(), "B") as advance:
        text = io.BufferedReader(LinesAsArray(file)) if has_lines else file
        stream = JsonStream(text, str(source), source.size(), advance)
        if not has_lines and stream.skip(b"{"):
            lists = _read_object(stream, schema)
        elif has_lines or stream.skip(b"["):
            lists = {BARE: _read_array(stream, schema, BARE)}
        else:
            raise stream.error_here()
        if stream.peek(1):
            raise stream.error_here()
    return lists


def is_json_lines(source: Source, encoding: str | None = None) -> bool:
    """Tell whether a file has one record per line: by its suffix, or else by a second record near its start."""
    head = source.head(encoding)
    return not head.lstrip().startswith("[") if source.suffix in LINES_SUFFIXES else bool(_TWO_LINES.match(head))


def _read_object(stream: JsonStream, schema: Schema) -> dict[str, Records]:
    lists: dict[str, Records] = {}
    if stream.skip(b"}"):
        return lists
    for _ in range(MOST_KEYS):
        if stream.peek(1) != b'"':
            raise stream.error_here()
        key = json.loads(stream.take_value())
        stream.expect(b":")
        if key == BARE or key not in schema:
            stream.take_value()
        elif stream.skip(b"["):
            lists[key] = _read_array(stream, schema, key)
        elif stream.take_value() == b"null":
            lists.pop(key, None)
        else:
            raise InputError(f"{key} must be a list of records.", location=stream.name)
        if stream.skip(b"}"):
            return lists
        stream.expect(b",")
    raise InputError(f"the document has more than {MOST_KEYS:,} top-level keys, detmap's limit.", location=stream.name)


def _read_array(stream: JsonStream, schema: Schema, key: str) -> Records:
    """Read from just after an array's opening bracket to just after its closing one."""
    fields, where = schema.get(key, ()), stream.name if key == BARE else f"{stream.name}, {key}"
    is_empty = stream.skip(b"]")
    conditions = {field.unless for field in fields if field.unless}
    first = _peek_record(stream, where) if conditions and not is_empty else b""
    lacking = [field for field in conditions if first and _lacks(first, field)]
    wanted = [field for field in fields if field.unless in (None, *lacking)]
    reader = _ArrayReader(stream, wanted, where, is_bare=key == BARE)
    if not is_empty:
        reader.read()
    try:
        records = reader.columns.finish()
    except ValueError:  # the one valid value that Python will not read
        raise InputError("a whole number has thousands of digits.", location=where) from None
    skipped_keys = [field.key for field in fields if field not in wanted and _fills(first, field)]
    return replace(records, skipped_keys=skipped_keys)


def _peek_record(stream: JsonStream, where: str) -> bytes:
    """Return the next record, which stays in the stream, or nothing if no object comes next."""
    if stream.peek(1) != b"{":
        return b""
    stream.put_back(record := stream.take_value(Location(where, "record", 1)))
    return bytes(record)


def _lacks(record: bytes, field: Field) -> bool:
    """Tell whether a record has no numbers under the key of this field."""
    scan = RecordScanner([field]).scan(record + b"]" + bytes(PADDING), len(record) + 1)
    return bool(np.isnan(scan.columns[0][:, 0]).any())


def _fills(record: bytes, field: Field) -> bool:
    """Tell whether a record has a list or an object that is not empty under the key of this field."""
    for after_key in record.split(b'"%b"' % field.key.encode())[1:]:
        start = b"".join(after_key.split(maxsplit=2))[:3]  # without white space
        if start.startswith((b":[", b":{")) and not start.endswith((b"]", b"}")):
            return True
    return False


class _Window:
    """A reusable buffer for a part of the text, with its own scanner. `position` is its offset in the stream."""

    def __init__(self, fields: Sequence[Field], size: int, spare: list[memoryview]) -> None:
        self.text = spare.pop() if spare else new_column(size + PADDING, np.uint8).data
        self.scanner = RecordScanner(fields)
        self.position = self.length = 0
        self.is_last = False

    def find_last(self, symbols: bytes) -> int:
        """Return the offset at which these symbols last occur, or -1."""
        for start in (max(self.length - 4096, 0), 0):  # copying the whole text is seldom needed
            if (offset := bytes(self.text[start : self.length]).rfind(symbols)) >= 0:
                return start + offset
        return -1


class _ArrayReader:
    """Reads one array of records into `columns`, from just after its opening bracket."""

    def __init__(self, stream: JsonStream, fields: Sequence[Field], where: str, is_bare: bool) -> None:
        self.columns = RecordColumns(fields, lambda row: Location(where, "record", row + 1))
        self._stream, self._fields, self._where = stream, fields, where
        # A window costs some Python each time, but new memory only once.
        self._size = max(WINDOW_BYTES, min((stream.size or 0) // 200, 4 * WINDOW_BYTES - PADDING))
        self._idle: list[_Window] = []
        self._unscanned = bytearray()  # what follows the last whole record that was kept
        self._tried = 0  # the length at which `_unscanned` last held no whole record
        self._is_closed = False  # the array's closing bracket has been kept
        self._may_be_closed = False  # a scan has met a closing bracket, perhaps of a list inside a record
        self._start, self._is_bare = stream.position, is_bare
        self._opening = _FIRST_KEY.match(stream.peek())  # how a record begins; windows are cut before it

    def read(self) -> None:
        size = self._stream.size
        # A pipe may stall, and Ctrl-C interrupts only the calling thread, so no other thread may read from one.
        threads = 1 if size is None else (size - self._stream.position) // (2 * WINDOW_BYTES)
        if not self._is_bare:  # other arrays follow, and text that is read past the end has to be copied back
            self._read_alone(WINDOW_BYTES // 16 + 1)
            self._read_alone(WINDOW_BYTES)
        # Stopping at the first sign of the end saves reading past it. If that sign was false, later ones are ignored.
        for stops_early in (True, False):
            if not self._is_closed:
                parallel.run_in_order(self._scan, self._windows(stops_early), self._keep, min(threads, MOST_THREADS))
        self._stream.put_back(self._unscanned)
        self._stream.spare_buffers += (window.text for window in self._idle)

    def _read_alone(self, size: int) -> None:
        """Read the whole records within the next `size` bytes, unless the array has ended."""
        if not self._is_closed:
            self._keep(self._scan(self._next_window(size)))
            self._stream.put_back(self._unscanned)
            self._unscanned, self._tried = bytearray(), 0

    def _next_window(self, size: int) -> _Window:
        window = self._idle.pop() if self._idle else _Window(self._fields, self._size, self._stream.spare_buffers)
        window.position = self._stream.position
        window.length = self._stream.take_into(window.text[:size])
        window.is_last = window.length < size
        return window

    def _windows(self, stops_early: bool = False) -> Iterator[_Window]:
        """Read windows until the text or the array ends. With `stops_early`, stop as soon as the array may have."""
        opening, is_last = self._opening, False
        while not (self._is_closed or is_last or (stops_early and self._may_be_closed)):
            window = self._next_window(self._size)
            is_last = window.is_last
            if opening and not is_last and (cut := window.find_last(opening[0])) > 0:
                self._stream.put_back(bytes(window.text[cut : window.length]))
                window.length = cut
            yield window

    def _scan(self, window: _Window) -> tuple[_Window, Scan]:
        window.text[window.length : window.length + PADDING] = bytes(PADDING)
        scan = window.scanner.scan(window.text, window.length)
        self._may_be_closed |= scan.is_closed
        self.columns.prepare()
        return window, scan

    def _keep(self, scanned: tuple[_Window, Scan]) -> None:
        """Keep the records of the next window in order, and scan it again if it did not start at a record."""
        window, scan = scanned
        if not (self._is_closed or self._unscanned):
            self._accept(window, window.text, window.length, scan)
        else:
            self._unscanned += window.text[: window.length]
            length = len(self._unscanned)
            # Waiting until the text has doubled keeps one huge record from being scanned once per window.
            if not self._is_closed and (window.is_last or length >= 2 * self._tried):
                text = memoryview(self._unscanned + bytes(PADDING))
                self._accept(window, text, length, window.scanner.scan(text, length))
        self._idle.append(window)

    def _accept(self, window: _Window, text: memoryview, length: int, scan: Scan) -> None:
        """Keep the scan of `text`, which starts at a record and ends where `window` does."""
        self._is_closed = scan.is_closed
        end_position = window.position + window.length
        bytes_to_come = 0 if scan.is_closed else max((self._stream.size or 0) - end_position, 0)
        if not self._is_bare and end_position - self._start < 4 * WINDOW_BYTES:  # it may be a short array among others
            bytes_to_come = min(bytes_to_come, 4 * WINDOW_BYTES)
        expected = scan.rows * bytes_to_come // max(scan.end, WINDOW_BYTES // 2)
        rows_to_come = admit(self.columns.rows + scan.rows, expected)
        self.columns.append(np.frombuffer(text, np.uint8), scan.columns, scan.rows, rows_to_come)
        self._unscanned = bytearray(text[scan.end : length])
        self._tried = len(self._unscanned)
        if scan.is_closed or not (self._unscanned or window.is_last):
            return
        where = Location(self._where, "record", self.columns.rows + 1)
        fault_at = scan.fault_at if scan.fault else length
        if window.is_last or not may_be_cut(fault_at, length):
            raise self._refusal(where, scan, end_position - length + fault_at, bytes(text[fault_at:length]))
        self._stream.check_size(self._tried, where)

    def _refusal(self, where: Location, scan: Scan, position: int, rest: bytes) -> InputError:
        if scan.fault != Fault.NOT_A_NUMBER:
            return syntax_error(where, scan.fault, position, rest)
        return not_a_number(self._fields, scan, rest, where)
