"""A file, folder or pipe to read from. Readers touch the disk only through this."""

import codecs
import io
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from stat import S_ISREG
from typing import NamedTuple

from detmap._utils.files_read import FilesRead, Role, record, recording
from detmap.data.options import PathLike
from detmap.errors import InputError, Option, Phrase, invalid_option
from detmap.io.streams import BytesReader, GzipReader, PipeReader

MOST_TEXT_BYTES = 1 << 30  # of a file that is read whole; UTF-8 JSON is streamed and has no limit
MOST_FOLDER_DEPTH = 8
HEAD_BYTES = 1 << 12
STANDARD_INPUT = "-"
NAME_THE_ENCODING = Phrase("Name its encoding with ", Option("encoding"), ".")

_BYTE_ORDER_MARKS = {  # UTF-32 comes first, because its little-endian mark begins with UTF-16's
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_ANY_MARK = tuple(_BYTE_ORDER_MARKS)
GZIP_SIGNATURE = b"\x1f\x8b"
_LITTER = ("__macosx", "thumbs.db", "desktop.ini")
_SURELY_FILES = frozenset([".txt", ".xml", ".json", ".jpg", ".jpeg", ".png"])  # not worth asking the disk about
_READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0)


class Source:
    """A path, with its `name`, its `stem`, and its `suffix` in lower case.

    gzip is unpacked while reading, and `a.json.gz` has the stem and suffix of `a.json`. The path `-` is standard input.
    """

    __slots__ = ("_children", "_head", "_pipe", "_role", "name", "path", "stem", "suffix")

    def __init__(self, path: PathLike, name: str | None = None) -> None:
        self.path = os.fspath(path)
        self.name = name or os.path.basename(self.path)
        if self.name in ("", ".", ".."):
            self.name = os.path.basename(os.path.abspath(self.path))
        stem, dot, suffix = self.name.rpartition(".")
        if suffix in ("gz", "GZ"):
            stem, dot, suffix = stem.rpartition(".")
        self.stem, self.suffix = (stem, dot + suffix.lower()) if stem else (dot + suffix, "")
        self._children: list[Source] | None = None
        self._head: bytes | None = None  # kept, since each format asks for it
        self._pipe: io.BufferedReader | None = None  # left open by `head`, since a pipe can be read only once
        self._role: Role | None = None  # in the log of files read; None if the user named the path

    def __str__(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else self.path

    def is_folder(self) -> bool:
        return self.path != STANDARD_INPUT and os.path.isdir(self.path)

    def exists(self) -> bool:
        return os.path.exists(self.path)

    def is_readable(self) -> bool:
        return os.access(self.path, os.R_OK)

    def size(self) -> int | None:
        """Return the size in bytes, or None for a pipe or a `.gz` file."""
        stamp = None if self.name.lower().endswith(".gz") else self.stamp()
        return None if stamp is None else stamp[0]

    def is_packed(self) -> bool:
        """Tell whether the file lies in a zip, where each seek backward reads it again from its start."""
        return False

    def stamp(self) -> tuple[int, int] | None:
        """Return a file's size and modification time, or None if the path is not a file."""
        try:
            status = os.stat(self.path)
        except (OSError, ValueError):
            return None
        return (status.st_size, status.st_mtime_ns) if S_ISREG(status.st_mode) and self.path != STANDARD_INPUT else None

    def parent(self) -> "Source":
        parent = Source(os.path.dirname(os.path.abspath(self.path)))
        parent._role = "file"  # files beside an input are looked up by name, so a new one would not be read
        return parent

    def working_folder(self) -> "Source":
        """Return the folder that a tool may have been run in, and so the start of the relative paths that it wrote."""
        return Source(".")

    def joined(self, path: str) -> "Source":
        """Resolve a path with either kind of slash, starting from this folder. It may lead outside."""
        return Source(os.path.normpath(os.path.join(self.path, path.replace("\\", "/"))))

    def children(self) -> list["Source"]:
        """List a folder in order of name, without the files that `is_litter` rejects."""
        if self._children is None:
            try:
                names = sorted(os.listdir(self.path))
            except OSError as error:
                raise self._unreadable(error) from None
            folder = os.path.join(self.path, "")
            self._children = [Source(folder + name, name) for name in names if not is_litter(name)]
            for child in self._children:
                child._role = self._role or "part"
            if self._role is None:
                record([self.path], "folder")
        return self._children

    def files(self, suffix: str) -> list["Source"]:
        """List the children with this suffix. A file stands for a folder that holds only that file."""
        return [child for child in self.children() if child.suffix == suffix] if self.is_folder() else [self]

    def folders(self) -> list["Source"]:
        children = self.children() if self.is_folder() else []
        return [child for child in children if child.suffix not in _SURELY_FILES and child.is_folder()]

    def folder(self, *names: str) -> "Source | None":
        """Find the subfolder at this path of names, in any letter case."""
        if not names:
            return self if self.is_folder() else None
        child = next((child for child in self.folders() if child.name.lower() == names[0].lower()), None)
        return child and child.folder(*names[1:])

    def walk(self, suffixes: Collection[str], above: str = "") -> list[tuple[str, "Source"]]:
        """List the files with these suffixes at any depth, each with its relative folder, such as `day/`."""
        if above.count("/") > MOST_FOLDER_DEPTH:
            raise InputError(f"{self} is more than {MOST_FOLDER_DEPTH} folders deep, detmap's limit.", "Is it a loop?")
        files = [(above, child) for child in self.children() if child.suffix in suffixes]
        for folder in self.folders():
            files += folder.walk(suffixes, f"{above}{folder.name}/")
        return files

    def head(self, encoding: str | None = None) -> str:
        """Return the start of the text, to recognize a format by. Invalid bytes are left for the reader to refuse."""
        data: bytes | None
        if self._head is None and self._is_pipe():
            self._pipe = self._pipe or self._open()
            with self._refusing():
                data = self._pipe.peek()[:HEAD_BYTES]
        elif (data := self._head) is None:
            with recording(FilesRead()), self.open() as file:  # a file that is only inspected is not an input
                data = self._head = file.read(HEAD_BYTES)
        try:
            return data.decode(_codec(data, encoding), "replace")
        except (LookupError, UnicodeError):
            return ""

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        """Open the file for reading bytes, and refuse it if it changes meanwhile."""
        file, self._pipe = self._pipe or self._open(), None
        with self._refusing(), file:
            stamp = self.stamp()
            yield file
        if stamp != self.stamp():
            raise InputError(f"{self} changed while it was read.", "Wait until it is written completely.")

    def open_header(self) -> io.BufferedReader:
        """Open a file of which only the start is needed. This is quicker than `open`, which watches for changes."""
        return self._open()

    @contextmanager
    def open_utf8(self, encoding: str | None = None) -> Iterator[io.BufferedIOBase]:
        """Open the text as UTF-8 without a byte order mark. The caller must check that it is valid UTF-8."""
        with self.open() as file:
            head = file.peek(4)
            if head.startswith(codecs.BOM_UTF8):
                file.read(len(codecs.BOM_UTF8))
            elif encoding or head.startswith(_ANY_MARK):
                yield io.BytesIO(self.decode(self._read_whole(file.read), encoding).encode())
                return
            yield file

    def read_bytes(self) -> bytes:
        if self._pipe is None and self.path != STANDARD_INPUT:
            record([self.path], self._role or "file")
            try:  # creating a file object would take longer than reading a small file
                descriptor = os.open(self.path, _READ_ONLY)
                try:
                    data = self._read_whole(lambda count: os.read(descriptor, count))
                finally:
                    os.close(descriptor)
            except OSError as error:
                raise self._unreadable(error) from None
            return self._read_whole(self._unpacked(io.BytesIO(data)).read) if data.startswith(GZIP_SIGNATURE) else data
        with self.open() as file:
            return self._read_whole(file.read)

    def read_text(self, encoding: str | None = None) -> str:
        """Read the text, with every line break as a line feed."""
        return with_line_feeds(self.decode(self.read_bytes(), encoding))

    def read_list(self, encoding: str | None = None) -> list[str]:
        """Read the lines that are not empty, stripped of white space."""
        return [line for line in map(str.strip, self.read_text(encoding).split("\n")) if line]

    def decode(self, data: bytes, encoding: str | None) -> str:
        """Decode as the byte order mark says, or else with `encoding`, or else as UTF-8."""
        try:
            text = data.decode(_codec(data, encoding))
        except LookupError:
            raise invalid_option("encoding", encoding, "a known encoding, such as gbk, cp1252 or utf-16-le") from None
        except UnicodeError:
            text = "\0"
        if "\0" in text:
            raise InputError(f"{self} is not {encoding or 'UTF-8'} text.", NAME_THE_ENCODING)
        return text

    def _is_pipe(self) -> bool:
        return self.path == STANDARD_INPUT or (not os.path.isfile(self.path) and os.path.exists(self.path))

    def _open(self) -> io.BufferedReader:
        try:
            is_standard = self.path == STANDARD_INPUT
            record(["/dev/stdin" if is_standard else self.path], self._role or "file")
            file = open(sys.stdin.fileno() if is_standard else self.path, "rb", closefd=not is_standard)  # noqa: SIM115
            if not S_ISREG(os.fstat(file.fileno()).st_mode):  # on Windows, a pipe claims to be seekable
                file = io.BufferedReader(PipeReader(file))
            return self._unpacked(file) if file.peek(2).startswith(GZIP_SIGNATURE) else file
        except OSError as error:
            raise self._unreadable(error) from None

    def _unpacked(self, file: io.BufferedIOBase) -> io.BufferedReader:
        return io.BufferedReader(GzipReader(file, str(self)))

    def _read_whole(self, read: Callable[[int], bytes]) -> bytes:
        parts, size = [], 0
        while part := read(1 << 16):
            parts.append(part)
            if (size := size + len(part)) > MOST_TEXT_BYTES:
                raise InputError(f"{self} is larger than {MOST_TEXT_BYTES >> 20:,} MB, detmap's limit for such a file.")
        return b"".join(parts)

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._unreadable(error) from None

    def _unreadable(self, error: OSError) -> InputError:
        return InputError(f"cannot read {self}: {error.strerror or error}.")


class Member(NamedTuple):
    """A file inside a `MemorySource` that is read on demand, such as a member of an archive."""

    size: int | None  # in bytes; None if it is not known before reading
    open: Callable[[], io.RawIOBase]
    read: Callable[[], bytes] | None = None  # a faster way to get all of a small file
    is_packed: bool = False


class MemorySource(Source):
    """A file or a folder that is not on the disk: bytes in memory, or a part of an archive.

    The content of a file is its bytes or a `Member`. That of a folder maps paths below it, such as `labels/1.txt`, to
    members. `path` appears only in messages: nothing lies above or beside the source, so no reader reaches the disk.
    """

    __slots__ = ("_content",)

    def __init__(self, path: PathLike, content: bytes | Member | Mapping[str, Member], name: str | None = None) -> None:
        super().__init__(path, name)
        if isinstance(content, bytes):
            content = Member(len(content), partial(BytesReader, content))
        self._content = content

    def is_folder(self) -> bool:
        return not isinstance(self._content, Member)

    def exists(self) -> bool:
        return bool(self._content)

    def is_readable(self) -> bool:
        return self.exists()

    def size(self) -> int | None:
        return self._content.size if isinstance(self._content, Member) else None

    def is_packed(self) -> bool:
        return isinstance(self._content, Member) and self._content.is_packed

    def stamp(self) -> None:
        return None

    def parent(self) -> Source:
        return MemorySource(self.path, {})

    def working_folder(self) -> Source:
        return self.parent()

    def joined(self, path: str) -> Source:
        return self.parent()

    def children(self) -> list[Source]:
        if self._children is None:
            contents: dict[str, Member | dict[str, Member]] = {}
            for path, member in () if isinstance(self._content, Member) else self._content.items():
                name, _, below = path.partition("/")
                if not below:
                    contents.setdefault(name, member)
                elif isinstance(folder := contents.setdefault(name, {}), dict):
                    folder[below] = member
            self._children = [MemorySource(f"{self.path}/{name}", contents[name], name) for name in sorted(contents)]
        return self._children

    def read_bytes(self) -> bytes:
        if isinstance(self._content, Member) and self._content.read:
            return self._content.read()
        with self.open() as file:
            return self._read_whole(file.read)

    def _is_pipe(self) -> bool:
        return False

    def _open(self) -> io.BufferedReader:
        if not isinstance(self._content, Member):
            raise InputError(f"{self} is a folder, where a file was expected.")
        with self._refusing():
            return io.BufferedReader(self._content.open())


def is_litter(name: str) -> bool:
    """Tell whether a file or folder is hidden, or was left behind by a file manager or an editor."""
    return name.startswith((".", "~$")) or name.lower() in _LITTER


def as_source(path: PathLike | Source) -> Source:
    """Return the source at a path that the user gave. A `.zip` counts as a folder, so the path may lead into one."""
    if isinstance(path, Source):
        return path
    text = os.fspath(path)
    for match in re.finditer(r"(?i)\.zip(?=[/\\]|$)", text) if ".zip" in text.lower() else ():
        if os.path.isfile(text[: match.end()]):
            from detmap.io.zipped import source_in_zip

            return source_in_zip(Source(text[: match.end()]), text[match.end() + 1 :])
    return Source(text)


def common_folder(paths: Iterable[str]) -> str:
    """Return the deepest folder above all the paths, or "" if there is no path, or if they lie on several drives."""
    try:
        return os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in paths])
    except ValueError:
        return ""


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _codec(data: bytes, encoding: str | None) -> str:
    if data.startswith(_ANY_MARK):
        return next(codec for mark, codec in _BYTE_ORDER_MARKS.items() if data.startswith(mark))
    return encoding or "utf-8"
