"""List the members of a zip that cannot be trusted."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from detmap.errors import InputError, quote
from detmap.leaderboard.files import File, Listing, refuse_special
from detmap.leaderboard.limits import Limits

_DIRECTORY_ENTRY = b"PK\x01\x02"
_LONGEST_ENTRY = 1 << 10  # on average; real ones take about 100 bytes
_LONGEST_COMMENT = 1 << 17
_OUTSIDE = re.compile(r"^/|^[A-Za-z]:|(^|/)\.\.(/|$)")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OverflowError)


@contextmanager
def list_zip(path: str, name: str, size: int, limits: Limits) -> Iterator[Listing]:
    with _GuardedZipFile(path, name, limits) as file, file.as_archive() as archive:
        yield Listing(name, size, _files(archive, name, size, limits), damage=_DAMAGE)


def _files(archive: zipfile.ZipFile, name: str, size: int, limits: Limits) -> list[File]:
    """A member may lie about its size, but `zipfile` then stops where it claimed to end, and finds it damaged."""
    members = archive.infolist()
    limits.check_members(name, len(members))
    limits.check_unpacked(name, sum(member.file_size for member in members), size)
    files: dict[str, File] = {}
    for member in members:
        written = member.filename.replace("\\", "/")
        if _OUTSIDE.search(written):
            raise InputError(f"{name}: {quote(member.filename)} leads outside the zip. Zip the results by plain names.")
        if len(written) > _LONGEST_ENTRY:
            raise InputError(f"{name}: {quote(written)} has over {_LONGEST_ENTRY:,} characters. Use a shorter name.")
        refuse_special(member.external_attr >> 16, name, written)
        path = "/".join(part for part in written.split("/") if part not in ("", "."))
        if written.endswith("/") or not path:
            continue
        if path in files:
            raise InputError(f"{name} holds {quote(path)} twice. Make a new zip, with one of them.")
        # `zipfile` unpacks the other methods without a bound on memory.
        if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(f"{name}: {quote(path)} has a password or an unusual compression. Zip it with Deflate.")
        files[path] = File(path, member.file_size, partial(archive.open, member))
    return sorted(files.values())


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
        except _DAMAGE:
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
