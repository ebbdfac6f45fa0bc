"""A stream of JSON text that is read once, front to back, so that a pipe serves as well as a file."""

from collections import deque
from collections.abc import Callable
from functools import partial
from io import BufferedIOBase, RawIOBase
from typing import TYPE_CHECKING

from detmap.errors import InputError, Location, quote
from detmap.io.scanner.syntax_kernel import MOST_DEPTH, PADDING, Fault, measure_value  # type: ignore[attr-defined]
from detmap.io.source import NAME_THE_ENCODING

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MOST_VALUE_BYTES = 1 << 28
_PEEK_BYTES = 1 << 12


class JsonStream:
    """A reader to which bytes can be put back. `position` counts the bytes that were taken and not put back."""

    def __init__(self, file: BufferedIOBase, name: str, size: int | None, advance: Callable[[int], None]) -> None:
        self.name, self.size, self.position = name, size, 0
        self._file, self._advance = file, advance
        self.spare_buffers: list[memoryview] = []  # reused from one array to the next, since new memory is slow
        self._held: deque[memoryview] = deque()

    def take_into(self, buffer: memoryview) -> int:
        """Fill `buffer`, unless the stream ends first, and return the number of bytes."""
        filled = 0
        while self._held and filled < len(buffer):
            held = self._held.popleft()
            count = min(len(held), len(buffer) - filled)
            buffer[filled : filled + count] = held[:count]
            filled += count
            if count < len(held):
                self._held.appendleft(held[count:])
        while filled < len(buffer) and (count := self._file.readinto1(buffer[filled:])):
            self._advance(count)
            filled += count
        self.position += filled
        return filled

    def take(self, count: int) -> bytearray:
        text = bytearray(count)
        return text[: self.take_into(memoryview(text))]

    def put_back(self, text: bytes | bytearray) -> None:
        self._held.appendleft(memoryview(text))
        self.position -= len(text)

    def peek(self, count: int = _PEEK_BYTES) -> bytes:
        """Skip white space, and return up to `count` of the next bytes without taking them."""
        while text := self.take(max(count, _PEEK_BYTES)):
            if text := text.lstrip(b" \t\r\n"):
                break
        self.put_back(text)
        return bytes(text[:count])

    def skip(self, symbol: bytes) -> bool:
        """Take this symbol if it comes next."""
        return self.peek(1) == symbol and bool(self.take(1))

    def expect(self, symbol: bytes) -> None:
        if not self.skip(symbol):
            raise self.error_here()

    def take_value(self, where: Location | str | None = None) -> bytearray:
        """Take the text of the next JSON value, and refuse it if it is not valid."""
        self.peek()
        size = _PEEK_BYTES
        while True:
            start, text = self.position, self.take(size)
            fault, end = measure_value(text + bytes(PADDING))
            if len(text) == size and may_be_cut(end, size):
                self.check_size(size, where or self.name)
                self.put_back(text)
                size *= 4
            elif fault:
                raise syntax_error(where or self.name, fault, start + end, text[end:])
            else:
                self.put_back(text[end:])
                return text[:end]

    def error_here(self) -> InputError:
        rest = self.peek()
        return syntax_error(self.name, Fault.BAD_SYNTAX, self.position, rest)

    @staticmethod
    def check_size(size: int, where: Location | str) -> None:
        if size >= MOST_VALUE_BYTES:
            raise InputError(f"one value is longer than {MOST_VALUE_BYTES >> 20} MB, detmap's limit.", location=where)


class LinesAsArray(RawIOBase):
    """Presents JSON Lines as the rest of an array: with commas for line breaks, and a closing bracket."""

    def __init__(self, file: BufferedIOBase) -> None:
        self._file, self._held, self._separator, self._has_ended = file, memoryview(b""), b"", False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        while not (self._held or self._has_ended):
            text = self._file.read1(1 << 18) + self._file.readline(2 * MOST_VALUE_BYTES)
            if records := b",".join([line for line in text.splitlines() if line.strip()]):
                self._held, self._separator = memoryview(self._separator + records), b","
            elif not text:
                self._held, self._has_ended = memoryview(b"]"), True
        count = min(len(self._held), len(target := memoryview(buffer)))
        target[:count], self._held = self._held[:count], self._held[count:]
        return count


def may_be_cut(stop: int, length: int) -> bool:
    """Tell whether a scan may have stopped at `stop` only because the text was cut off at `length`."""
    return length - stop < _PEEK_BYTES // 4


def syntax_error(where: Location | str, fault: int, position: int, rest: bytes | bytearray) -> InputError:
    """Return the error for a `Fault` at byte `position`, where the text continues with `rest`."""
    error = partial(InputError, location=where)
    if fault == Fault.TOO_DEEP:
        return error(f"values are nested more than {MOST_DEPTH} deep at byte {position:,}, detmap's limit.")
    if fault == Fault.NOT_UTF8:
        return error(f"byte {position:,} is not UTF-8.", NAME_THE_ENCODING)
    if not rest.strip():
        return error(f"the JSON ends early, at byte {position:,}.", "Was the file written completely?")
    if b"\0" in rest[:4]:
        return error(f"there is a zero byte near byte {position:,}, so the file may be UTF-16.", NAME_THE_ENCODING)
    excerpt = quote(rest[:40].decode(errors="replace"))
    if fault == Fault.NOT_A_RECORD and not rest.startswith((b"]", b",")):
        return error(f'expected a record in braces, such as {{"image_id": ...}}, but found {excerpt}.')
    return error(f"not valid JSON at byte {position:,}, before {excerpt}.", "Repair the file or export it again.")
