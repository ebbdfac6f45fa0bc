"""A zip as a folder, read in place. A path may lead into it, as in `export.zip/labels/val`, but never out of it."""

import io
import os
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

from detmap._utils.files_read import record
from detmap.errors import InputError
from detmap.io.archive import open_zip
from detmap.io.image_files import IMAGE_SUFFIXES
from detmap.io.source import GZIP_SIGNATURE, Source, is_litter
from detmap.io.streams import MOST_UNPACKED_BYTES

MOST_MEMBERS = 1_000_000
_NOWHERE = ".."  # stands for every path that leads outside; no member has it
_SMALL_FILE_BYTES = 1 << 20
_UNPACK = "Unpack it first."


class _Zip:
    """The directory of a zip. The file stays open for as long as any source in it is in use."""

    def __init__(self, file: Source) -> None:
        self.file, self.stamp, self.root = file, file.stamp(), os.path.abspath(file.path)
        opened = ExitStack()
        weakref.finalize(self, opened.close)
        try:
            # The finalizer holds `opened`, so nothing in it may refer to `self`, or the file would never be closed.
            self.members = opened.enter_context(open_zip(file.path, file.path, partial(_check_count, file)))
        except OSError as error:
            raise InputError(f"cannot read {file}: {error.strerror or error}.") from None
        sizes = (each.size or 0 for path, each in self.members.items() if not _is_image(path))
        if sum(sizes) > MOST_UNPACKED_BYTES:
            limit = f"{MOST_UNPACKED_BYTES >> 20:,} MB apart from images, detmap's limit"
            raise InputError(f"{file} unpacks to more than {limit}.", _UNPACK)
        self.folders: dict[str, set[str]] = defaultdict(set, {"": set()})  # the names in each
        for path in self.members:
            for folder, name in _steps_up(path):
                if name in self.folders[folder]:
                    break
                self.folders[folder].add(name)


def _check_count(file: Source, count: int) -> None:
    if count > MOST_MEMBERS:
        raise InputError(f"{file} holds more than {MOST_MEMBERS:,} files, detmap's limit.", _UNPACK)


_open_zips: weakref.WeakValueDictionary[object, _Zip] = weakref.WeakValueDictionary()


def source_in_zip(file: Source, inside: str) -> Source:
    """Return the file or folder at a path inside a zip. A zip that holds only a folder stands for that folder."""
    record([file.path])
    key = os.getpid(), os.path.abspath(file.path), file.path, file.stamp()  # a fork must not share the file's position
    source: Source = ZipSource(_open_zips.get(key) or _open_zips.setdefault(key, _Zip(file)), "")
    if inside:
        return source.joined(inside)
    while len(source.children()) == 1 and source.folders():
        [source] = source.children()
    return source


class ZipSource(Source):
    """A file or a folder in a zip."""

    __slots__ = ("_inside", "_zip")

    def __init__(self, archive: _Zip, inside: str) -> None:
        path = archive.file.path
        super().__init__(os.path.join(path, inside) if inside else path, inside.rpartition("/")[2])
        self._zip, self._inside = archive, inside

    def is_folder(self) -> bool:
        return self._inside in self._zip.folders

    def exists(self) -> bool:
        return self._inside in self._zip.members or self.is_folder()

    def is_readable(self) -> bool:
        return self.exists()

    def size(self) -> int | None:
        member = self._zip.members.get(self._inside)
        return member.size if member and not self.name.lower().endswith(".gz") else None

    def is_packed(self) -> bool:
        return self._inside in self._zip.members

    def stamp(self) -> tuple[int, int] | None:
        return self._zip.stamp if self._inside in self._zip.members else None

    def parent(self) -> Source:
        return self.joined("..")

    def working_folder(self) -> Source:
        return ZipSource(self._zip, "")

    def joined(self, path: str) -> Source:
        root = os.path.join(self._zip.root, "")
        whole = os.path.join(os.path.normpath(os.path.join(root, self._inside, path.replace("\\", "/"))), "")
        inside = whole[len(root) : -1].replace(os.sep, "/") if whole.startswith(root) else _NOWHERE
        return ZipSource(self._zip, inside)

    def children(self) -> list[Source]:
        if self._children is None:
            above, names = self._inside and f"{self._inside}/", sorted(self._zip.folders.get(self._inside, ()))
            self._children = [ZipSource(self._zip, above + name) for name in names if not is_litter(name)]
        return self._children

    def read_bytes(self) -> bytes:
        if (size := self.size()) is not None and size < _SMALL_FILE_BYTES:  # in one call, since there may be many
            with self._zip.members[self._inside].open() as stream:
                return stream.read(size + 1) or b""
        with self.open() as file:
            return self._read_whole(file.read)

    def _is_pipe(self) -> bool:
        return False

    def _open(self) -> io.BufferedReader:
        if self._inside not in self._zip.members:
            raise InputError(f"cannot read {self}: the zip has no such file.")
        file: io.BufferedReader = io.BufferedReader(self._zip.members[self._inside].open())
        return self._unpacked(file) if self.size() is None and file.peek(2).startswith(GZIP_SIGNATURE) else file


def _steps_up(path: str) -> Iterator[tuple[str, str]]:
    """Yield the folder and the name of a path, and then those of each folder above it."""
    while path:
        path, _, name = path.rpartition("/")
        yield path, name


def _is_image(path: str) -> bool:
    return path[path.rfind(".") :].lower() in IMAGE_SUFFIXES
