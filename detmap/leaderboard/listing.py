"""List the files of a submission, be it a zip, a folder or one file. Nothing is unpacked, and no link is followed."""

import gzip
import io
import os
import re
import stat
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from detmap.errors import InputError, quote
from detmap.leaderboard.limits import Limits

ZIP_MARKS, GZIP_MARK = (b"PK\x03\x04", b"PK\x05\x06"), b"\x1f\x8b"
_DIRECTORY_ENTRY = b"PK\x01\x02"
_LONGEST_ENTRY = 1 << 10  # on average; real ones take about 100 bytes
_LONGEST_COMMENT = 1 << 17
_OUTSIDE = re.compile(r"^/|^[A-Za-z]:|(^|/)\.\.(/|$)")


class File(NamedTuple):
    path: str  # inside the submission, with forward slashes
    size: int | None  # unpacked; gzip does not reliably say
    open: Callable[[], Any]


class Listing(NamedTuple):
    name: str  # what messages call the submission: they show none of the host's folders
    size: int  # as submitted
    files: list[File]
    is_one_file: bool = False


@contextmanager
def list_submission(path: str, limits: Limits) -> Iterator[Listing]:
    """The files can be opened until the block ends."""
    path = os.path.abspath(path)
    name = os.path.basename(path)
    try:
        status = os.lstat(path)
        _refuse_special(status.st_mode, quote(name))
        if stat.S_ISDIR(status.st_mode):
            yield _list_folder(path, name, limits)
            return
        limits.check_bytes(name, status.st_size)
        with _GuardedZipFile(path, name, limits) as file:
            start = file.peek(4)
            if start.startswith(ZIP_MARKS):
                with file.as_archive() as archive:
                    yield _list_zip(archive, name, status.st_size, limits)
            else:
                yield _list_one_file(path, name, status.st_size, start.startswith(GZIP_MARK), limits)
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror or error}.") from None


def _list_one_file(path: str, name: str, size: int, is_gzip: bool, limits: Limits) -> Listing:
    if is_gzip:
        file = File(re.sub(r"(?i)\.gz$", "", name), None, partial(gzip.open, path))
    else:
        limits.check_unpacked(name, size, size)
        file = File(name, size, partial(io.FileIO, path))
    return Listing(name, size, [file], is_one_file=True)


def _list_folder(root: str, name: str, limits: Limits) -> Listing:
    files, folders, members, size = [], [""], 0, 0
    while folders:
        folder = folders.pop()
        with os.scandir(os.path.join(root, folder)) as entries:
            for entry in entries:
                limits.check_members(name, members := members + 1)
                path, status = folder + entry.name, entry.stat(follow_symlinks=False)
                _refuse_special(status.st_mode, name, path)
                if stat.S_ISDIR(status.st_mode):
                    folders.append(f"{path}/")
                else:
                    limits.check_bytes(name, size := size + status.st_size)
                    files.append(File(path, status.st_size, partial(io.FileIO, entry.path)))
    limits.check_unpacked(name, size, size)
    return Listing(name, size, sorted(files))


def _list_zip(archive: zipfile.ZipFile, name: str, size: int, limits: Limits) -> Listing:
    """A member may lie about its size, but `zipfile` then stops where it claimed to end, and finds it damaged."""
    members = archive.infolist()
    limits.check_members(name, len(members))
    limits.check_unpacked(name, sum(member.file_size for member in members), size)
    files: dict[str, File] = {}
    for member in members:
        written = member.filename.replace("\\", "/")
        if _OUTSIDE.search(written):
            raise InputError(f"{name}: {quote(member.filename)} leads outside the zip. Zip the results by plain names.")
        _refuse_special(member.external_attr >> 16, name, written)
        path = "/".join(part for part in written.split("/") if part not in ("", "."))
        if written.endswith("/") or not path:
            continue
        if path in files:
            raise InputError(f"{name} holds {quote(path)} twice. Make a new zip, with one of them.")
        # `zipfile` unpacks the other methods without a bound on memory.
        if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(f"{name}: {quote(path)} has a password or an unusual compression. Zip it with Deflate.")
        files[path] = File(path, member.file_size, partial(archive.open, member))
    return Listing(name, size, sorted(files.values()))


def _refuse_special(mode: int, name: str, member: str | None = None) -> None:
    if stat.S_IFMT(mode) not in (0, stat.S_IFREG, stat.S_IFDIR):
        what = name if member is None else f"{name}: {quote(member)}"
        kind = "a link" if stat.S_ISLNK(mode) else "a pipe or a device"
        raise InputError(f"{what} is {kind}. Submit ordinary files only.")


class _GuardedZipFile(io.BufferedReader):
    """`zipfile` reads a zip's whole directory at once, whatever count it states, and makes an object of each entry."""

    def __init__(self, path: str, name: str, limits: Limits) -> None:
        super().__init__(io.FileIO(path))
        self._name, self._limits, self._is_opening = name, limits, False

    def as_archive(self) -> zipfile.ZipFile:
        self._is_opening = True
        try:
            return zipfile.ZipFile(self)
        except InputError:
            raise
        except (zipfile.BadZipFile, ValueError, NotImplementedError, OverflowError):
            raise InputError(f"{self._name} is a damaged zip. Was it uploaded completely?") from None
        finally:
            self._is_opening = False

    def read(self, size: int | None = -1, /) -> bytes:
        if not self._is_opening:
            return super().read(size)
        self._limits.check_members(self._name, ((size or 0) - _LONGEST_COMMENT) // _LONGEST_ENTRY)
        data = super().read(size)
        if len(data) > _LONGEST_COMMENT:  # anything shorter may be the search for the directory, and is soon parsed
            self._limits.check_members(self._name, data.count(_DIRECTORY_ENTRY))
        return data
