"""Open a submission, whether a zip, a folder or one file, so that no reader can pass the limits or reach the disk.

Nothing is unpacked to disk, and no link is followed.
"""

import csv
import io
import os
import re
import stat
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from detmap.errors import InputError
from detmap.io.archive import ZIP_SIGNATURES, MemberStream, open_zip, refuse_special_file
from detmap.io.source import Member, MemorySource, Source
from detmap.leaderboard.settings import SPARE_ROWS, Limits

GZIP_SIGNATURE = b"\x1f\x8b"

_WORKBOOK_PART = "xl/workbook.xml"  # a zip that has it is an .xlsx file
_SHORTEST_ROW = len("0 1 0 0 1 1")
_SMALL_FILE_BYTES = 1 << 17


@dataclass
class Submission:
    """The files of one submission, and a count of the lines that have been read from them."""

    name: str  # for messages, which show none of the host's folders
    size: int  # in bytes, as submitted
    members: dict[str, Member]  # by path, with forward slashes, in order
    limits: Limits
    is_one_file: bool = False
    _lines_by_path: Counter[str] = field(default_factory=Counter)
    _lines: int = 0

    @cached_property
    def unpacked_size(self) -> int:
        """The bytes of all files, as far as they are known before reading."""
        return sum(member.size or 0 for member in self.members.values())

    def file(self, path: str) -> Source:
        """Return one file to read."""
        return MemorySource(self._shown(path), self._metered(path))

    def folder(self, path: str, files: Mapping[str, str]) -> Source:
        """Return a folder to read. `files` maps the paths below it to paths in the submission."""
        return MemorySource(self._shown(path), {below: self._metered(file) for below, file in files.items()})

    def count_lines(self, path: str, lines: int) -> None:
        """Refuse too many lines in all, given those of one file so far. A file that is read twice counts once."""
        if lines > self._lines_by_path[path]:
            self._lines += lines - self._lines_by_path[path]
            self._lines_by_path[path] = lines
            self.limits.check("detections", self.name, self._lines - SPARE_ROWS)

    def _shown(self, path: str) -> str:
        return self.name if self.is_one_file else f"{self.name}/{path}".rstrip("/")

    def _metered(self, path: str) -> Member:
        size = self.members[path].size
        is_small = size is not None and size < _SMALL_FILE_BYTES
        read = partial(self._read_small, path) if is_small else None
        return Member(size, partial(_MeteredStream, self, path, self._shown(path)), read)

    def _read_small(self, path: str) -> bytes:
        """Read a file in one call. A metered stream would take longer, and there may be thousands of such files."""
        member = self.members[path]
        with member.open() as stream:
            data = stream.read((member.size or 0) + 1) or b""  # never unbounded: a zip may understate the size
        if self.unpacked_size > _SHORTEST_ROW * (self.limits.detections + SPARE_ROWS):
            self.count_lines(path, max(data.count(b"\n"), data.count(b"\r")))
        return data


class _MeteredStream(MemberStream):
    """Holds what is read from one file to the limits on rows and on unpacked bytes."""

    def __init__(self, submission: Submission, path: str, name: str) -> None:
        super().__init__(submission.members[path].open, name)
        self._submission, self._path = submission, path
        self._size = self._line_feeds = self._returns = 0
        self._has_a_row_per_line: bool | None = None

    def read(self, size: int = -1) -> bytes:
        data = super().read(size)
        self._count(data)
        return data

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer)
        self._count(memoryview(buffer)[:count])
        return count

    def _count(self, data: bytes | memoryview) -> None:
        submission = self._submission
        if self._has_a_row_per_line is None:  # the JSON scanner counts its own rows
            start = bytes(data[:64]).lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")
            is_text_file = self._name.lower().endswith(".txt")
            self._has_a_row_per_line = is_text_file or not start.startswith((b"[", b"{", b"PAR1"))
        if self._has_a_row_per_line:
            codes = np.frombuffer(data, np.uint8)
            self._line_feeds += int(np.count_nonzero(codes == ord("\n")))
            self._returns += int(np.count_nonzero(codes == ord("\r")))
            submission.count_lines(self._path, max(self._line_feeds, self._returns))
        self._size += len(data)
        if submission.members[self._path].size is None:  # gzip: compare the parts read so far, to stop a bomb early
            submission.limits.check_unpacked(submission.name, self._size, self._file.fileobj.tell())


@contextmanager
def open_submission(path: str, limits: Limits) -> Iterator[Submission]:
    """Check the size and the members of a submission. Its files can be read until the block ends."""
    path = os.path.abspath(path)
    name = os.path.basename(path)
    try:
        with _members(path, name, limits) as submission:
            limits.check_unpacked(name, submission.unpacked_size, submission.size)
            yield submission
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror or error}.") from None


@contextmanager
def _members(path: str, name: str, limits: Limits) -> Iterator[Submission]:
    status = os.lstat(path)
    refuse_special_file(status.st_mode, name)
    if stat.S_ISDIR(status.st_mode):
        yield _open_folder(path, name, limits)
        return
    size = status.st_size
    limits.check("bytes", name, size)
    with open(path, "rb") as file:
        start = file.read(4)
    if start.startswith(ZIP_SIGNATURES):
        with open_zip(path, name, partial(limits.check, "members", name)) as members:
            submission = Submission(name, size, members, limits)
            if _WORKBOOK_PART in members:
                limits.check_unpacked(name, submission.unpacked_size, size)
                submission = Submission(name, size, {name: Member(size, partial(io.FileIO, path))}, limits, True)
            yield submission
    elif start.startswith(GZIP_SIGNATURE):
        import gzip  # not needed at start-up

        open_gzip: Any = partial(gzip.GzipFile, path)
        yield Submission(name, size, {re.sub(r"(?i)\.gz$", "", name): Member(None, open_gzip)}, limits, True)
    else:
        yield Submission(name, size, {name: Member(size, partial(io.FileIO, path))}, limits, True)


def _open_folder(root: str, name: str, limits: Limits) -> Submission:
    members, folders, count = {}, [""], 0
    while folders:
        folder = folders.pop()
        with os.scandir(os.path.join(root, folder)) as entries:
            for entry in entries:
                count += 1
                limits.check("members", name, count)
                path, status = folder + entry.name, entry.stat(follow_symlinks=False)
                if stat.S_ISREG(status.st_mode):
                    members[path] = Member(status.st_size, partial(io.FileIO, entry.path))
                else:
                    refuse_special_file(status.st_mode, path, name)
                    folders.append(f"{path}/")
    size = sum(member.size or 0 for member in members.values())
    limits.check("bytes", name, size)
    return Submission(name, size, dict(sorted(members.items())), limits)


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    """Write a table as a submission or a ground truth may be, with all text in quotes."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue()
