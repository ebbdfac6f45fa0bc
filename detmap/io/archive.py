"""Read the members of a zip that cannot be trusted, without unpacking it to disk.

`MemorySource(name, members)` then presents them to any reader as a folder.
"""

import copy
import io
import re
import stat
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar, cast

from isal import igzip, isal_zlib

from detmap.errors import InputError, quote
from detmap.io.source import GZIP_SIGNATURE, Member

ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")

_DIRECTORY_ENTRY = b"PK\x01\x02"
_LONGEST_NAME = 1 << 10  # also the longest average entry of the directory; real ones take about 100 bytes
_IS_UTF8 = 1 << 11
_LONGEST_COMMENT = 1 << 17
_LONGEST_READ = 1 << 22
_GZIP_HEADER = GZIP_SIGNATURE + b"\x08" + bytes(7)  # Deflate, with no name and no date
_OUTSIDE = re.compile(r"^/|^[A-Za-z]:|(^|/)\.\.(/|$)")
_ISAL_ERROR = cast(type[Exception], isal_zlib.error)  # its stub declares an instance
_DAMAGE = (zipfile.BadZipFile, zlib.error, _ISAL_ERROR, EOFError, NotImplementedError, ValueError, OverflowError)

T = TypeVar("T")


@contextmanager
def open_zip(path: str, name: str, check_count: Callable[[int], None]) -> Iterator[dict[str, Member]]:
    """Yield the files of a zip by their paths, in order. They can be opened until the block ends.

    `name` stands for the zip in messages. `check_count` gets the number of members before they take up memory, and
    raises if that is too many. A member may understate its size, but reading then stops there and finds it damaged.
    """
    with _CountingZipFile(path, check_count) as file, file.as_archive(name) as archive:
        check_count(len(archive.infolist()))
        members: dict[str, Member] = {}
        for entry in archive.infolist():
            if inside := _checked_path(entry, name):
                if inside in members:
                    raise InputError(f"{name} holds {quote(inside)} twice.", "Make a new zip, with one of them.")
                stream = partial(MemberStream, partial(_open_member, archive, entry), f"{name}/{inside}")
                members[inside] = Member(entry.file_size, stream, is_packed=True)
        yield dict(sorted(members.items()))


def _open_member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Any:
    """Open a member. zlib would take longer to unpack a large one than detmap takes to score it."""
    is_large = entry.compress_type == zipfile.ZIP_DEFLATED and entry.file_size > _LONGEST_READ
    return _LargeMember(archive, entry) if is_large else archive.open(entry)


def _checked_path(entry: zipfile.ZipInfo, name: str) -> str | None:
    """Return the path of a file that is safe to read, with forward slashes, or None for a folder."""
    written = entry.filename.replace("\\", "/")
    if not (written.isascii() or entry.flag_bits & _IS_UTF8):
        with suppress(UnicodeError):  # macOS and Linux write UTF-8 without saying so
            written = written.encode("cp437").decode()
    if _OUTSIDE.search(written):
        raise InputError(f"{quote(entry.filename)} leads outside the zip.", "Use relative paths.", location=name)
    if len(written) > _LONGEST_NAME:
        problem = f"{quote(written)} has over {_LONGEST_NAME:,} characters."
        raise InputError(problem, "Use a shorter name.", location=name)
    refuse_special_file(entry.external_attr >> 16, written, name)
    path = "/".join(part for part in written.split("/") if part not in ("", "."))
    if written.endswith("/") or not path:
        return None
    # `zipfile` unpacks the other methods without a bound on memory.
    if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        problem = f"{quote(path)} has a password or an unusual compression."
        raise InputError(problem, "Zip it with Deflate, and without a password.", location=name)
    return path


def refuse_special_file(mode: int, path: str, location: str | None = None) -> None:
    """Refuse anything but a regular file or a folder. A zip that was made on Windows has a `mode` of 0."""
    if stat.S_IFMT(mode) not in (0, stat.S_IFREG, stat.S_IFDIR):
        kind = "a link" if stat.S_ISLNK(mode) else "a pipe or a device"
        raise InputError(f"{quote(path)} is {kind}.", "Use ordinary files only.", location=location)


class MemberStream(io.RawIOBase):
    """Reads a packed file in pieces of bounded size, and raises `InputError` if it is damaged."""

    def __init__(self, open_file: Callable[[], Any], name: str) -> None:
        self._name = name
        self._file: Any = io.BytesIO()  # for `close`, if the opening fails
        self._file = self._call(open_file)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return int(self._call(self._file.seek, offset, whence))

    def read(self, size: int = -1) -> bytes:
        return bytes(self._call(self._file.read, size if 0 <= size < _LONGEST_READ else _LONGEST_READ))

    def readinto(self, buffer: Any) -> int:
        return int(self._call(self._file.readinto, memoryview(buffer)[:_LONGEST_READ]))

    def close(self) -> None:
        self._file.close()
        super().close()

    def _call(self, action: Callable[..., T], *arguments: object) -> T:
        try:
            return action(*arguments)
        except InputError:  # which is a ValueError
            raise
        except (OSError, *_DAMAGE) as error:
            reason = getattr(error, "strerror", None) or "it is damaged"
            raise InputError(f"cannot read {self._name}: {reason}.", "Pack it again.") from None


class _LargeMember(io.BufferedIOBase):
    """Unpacks a deflated member with ISA-L's gzip reader, which lets the scanner's threads run meanwhile."""

    def __init__(self, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> None:
        self._archive, self._entry = archive, entry
        self._rewind()

    def read(self, size: int | None = -1, /) -> bytes:
        data = self._content.read(size)
        self._position += len(data)
        beyond = self._position - self._entry.file_size
        if beyond > 0 or (beyond == 0 and self._content.read(1)):  # reading on to the end tests the checksum
            raise zipfile.BadZipFile
        return data

    def seek(self, offset: int, whence: int = 0) -> int:
        target = offset + (0, self._position, self._entry.file_size)[whence]
        if target < self._position:
            self._rewind()
        while target > self._position and self.read(min(target - self._position, _LONGEST_READ)):
            pass
        return self._position

    def _rewind(self) -> None:
        packed = _MemberAsGzip(self._archive, self._entry)
        self._content, self._position = igzip.IGzipFile(fileobj=packed, mode="rb"), 0  # type: ignore[no-untyped-call]


class _MemberAsGzip(io.RawIOBase):
    """Presents a deflated member as a gzip file: the same packed bytes, with the zip's checksum and size after them."""

    def __init__(self, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> None:
        packed = copy.copy(entry)
        packed.compress_type, packed.file_size = zipfile.ZIP_STORED, entry.compress_size
        del packed.CRC  # it is that of the unpacked bytes
        trailer = struct.pack("<II", entry.CRC, entry.file_size % (1 << 32))
        self._parts: list[Any] = [io.BytesIO(_GZIP_HEADER), archive.open(packed), io.BytesIO(trailer)]

    def readinto(self, buffer: Any) -> int:
        return next(filter(None, (part.readinto(buffer) for part in self._parts)), 0)


class _CountingZipFile(io.BufferedReader):
    """Counts the entries of a zip's directory, which `zipfile` reads whole, whatever count the zip states."""

    def __init__(self, path: str, check_count: Callable[[int], None]) -> None:
        super().__init__(io.FileIO(path))
        self._check_count, self._is_opening = check_count, True

    def as_archive(self, name: str) -> zipfile.ZipFile:
        try:
            return zipfile.ZipFile(self)
        except InputError:
            raise
        except _DAMAGE:
            raise InputError(f"{name} is a damaged zip.", "Check that it was copied or uploaded completely.") from None
        finally:
            self._is_opening = False

    def read(self, size: int | None = -1, /) -> bytes:
        if not self._is_opening:
            return super().read(size)
        self._check_count(((size or 0) - _LONGEST_COMMENT) // _LONGEST_NAME)
        data = super().read(size)
        if len(data) > _LONGEST_COMMENT:  # anything shorter may be the search for the directory, and is soon parsed
            self._check_count(data.count(_DIRECTORY_ENTRY))
        return data
