"""A file or folder to read from. Readers touch the disk only through this."""

import codecs
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from detmap.errors import InputError, quote

MOST_TEXT_BYTES = 1 << 30  # of a file that is read whole; UTF-8 JSON is streamed and has no limit

_MARKS = {  # UTF-32's little-endian mark begins with UTF-16's
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_ANY_MARK = tuple(_MARKS)
_LITTER = ("__macosx", "thumbs.db", "desktop.ini")

PathLike = str | os.PathLike[str]


class Source:
    """A path, with its `name`, its `stem`, and its `suffix` in lower case."""

    __slots__ = ("name", "path", "stem", "suffix")

    def __init__(self, path: PathLike, name: str | None = None) -> None:
        self.path = os.fspath(path)
        self.name = name or os.path.basename(os.path.abspath(self.path))
        stem, dot, suffix = self.name.rpartition(".")
        self.stem, self.suffix = (stem, dot + suffix.lower()) if stem else (self.name, "")

    def __str__(self) -> str:
        return self.path

    def is_folder(self) -> bool:
        return os.path.isdir(self.path)

    def size(self) -> int | None:
        """In bytes; None for a pipe."""
        return os.path.getsize(self.path) if os.path.isfile(self.path) else None

    def parent(self) -> Self:
        return type(self)(os.path.dirname(os.path.abspath(self.path)))

    def children(self) -> list[Self]:
        """What a folder holds, by name, without hidden files and the litter of file managers."""
        try:
            names = sorted(os.listdir(self.path))
        except OSError as error:
            raise self._unreadable(error) from None
        folder = os.path.join(self.path, "")
        return [type(self)(folder + name, name) for name in names if name[0] != "." and name.lower() not in _LITTER]

    def files(self, suffix: str) -> list[Self]:
        """The children with this suffix; a file stands for a folder that holds only itself."""
        return [child for child in self.children() if child.suffix == suffix] if self.is_folder() else [self]

    def folder(self, *names: str) -> Self | None:
        """The folder below this one with these names, in any letter case."""
        if not self.is_folder():
            return None
        if not names:
            return self
        child = next((child for child in self.children() if child.name.lower() == names[0].lower()), None)
        return child and child.folder(*names[1:])

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        try:
            with open(self.path, "rb") as file:
                yield file
        except OSError as error:
            raise self._unreadable(error) from None

    @contextmanager
    def open_utf8(self, encoding: str | None = None) -> Iterator[io.BufferedIOBase]:
        """The text as UTF-8 without a byte order mark. Checking that it is UTF-8 is left to the caller."""
        with self.open() as file:
            head = file.peek(4)
            if head.startswith(codecs.BOM_UTF8):
                file.read(len(codecs.BOM_UTF8))
            elif encoding or head.startswith(_ANY_MARK):
                yield io.BytesIO(self.decode(self._read_whole(file), encoding).encode())
                return
            yield file

    def read_bytes(self) -> bytes:
        try:  # unbuffered: setting a buffer up takes longer than reading a small file
            with open(self.path, "rb", buffering=0) as file:
                return self._read_whole(file)
        except OSError as error:
            raise self._unreadable(error) from None

    def read_text(self, encoding: str | None = None) -> str:
        """The text, with every line break as a line feed."""
        text = self.decode(self.read_bytes(), encoding)
        return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text

    def read_list(self, encoding: str | None = None) -> list[str]:
        """The lines that are not empty, without the white space around them."""
        return [line for line in map(str.strip, self.read_text(encoding).split("\n")) if line]

    def decode(self, data: bytes, encoding: str | None) -> str:
        """Decode by the byte order mark, else as told, else as UTF-8."""
        if data.startswith(_ANY_MARK):
            encoding = next(codec for mark, codec in _MARKS.items() if data.startswith(mark))
        try:
            text = data.decode(encoding or "utf-8")
        except LookupError:
            raise InputError(f"--encoding {quote(encoding)} is not known. Examples: gbk, cp1252, utf-16-le.") from None
        except UnicodeError:
            text = "\0"
        if "\0" in text:
            raise InputError(f"{self} is not {encoding or 'UTF-8'} text. Name its encoding with --encoding.")
        return text

    def _read_whole(self, file: io.BufferedIOBase | io.FileIO) -> bytes:
        parts, size = [], 0
        while part := file.read(1 << 16):
            parts.append(part)
            if (size := size + len(part)) > MOST_TEXT_BYTES:
                raise InputError(f"{self} is larger than {MOST_TEXT_BYTES >> 20:,} MB, detmap's limit for such a file.")
        return b"".join(parts)

    def _unreadable(self, error: OSError) -> InputError:
        return InputError(f"cannot read {self}: {error.strerror or error}.")
