"""Open a submission, whether a zip, a folder or one file, and find the results among its files.

No reader can pass the limits or reach the disk: nothing is unpacked to disk, and no link is followed.
"""

import csv
import io
import os
import posixpath
import re
import stat
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from isal.igzip import IGzipFile

from detmap.data.catalog import UNKNOWN, Catalog
from detmap.errors import InputError, Notice, counted, quote, some
from detmap.formats.class_names import NAMES_FILES
from detmap.formats.lookup import find_images
from detmap.io.archive import ZIP_SIGNATURES, MemberStream, open_zip, refuse_special_file
from detmap.io.keys import is_number
from detmap.io.source import GZIP_SIGNATURE, Member, MemorySource, Source, is_litter
from detmap.leaderboard.settings import SPARE_ROWS, Limits

_ARCHIVES = (".zip", ".gz", ".tgz", ".tar", ".7z", ".rar", ".bz2", ".xz", ".zst")
_ARCHIVE_SIGNATURES = (*ZIP_SIGNATURES, GZIP_SIGNATURE, b"7z\xbc\xaf", b"Rar!\x1a", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
_DOCUMENTS = (".json", ".csv", ".tsv", ".parquet", ".pq", ".jsonl", ".xlsx")
_PLATFORM_FILE = "metadata"  # CodaLab and Codabench put it beside the participant's files
_CLASS_FILE = re.compile(r"(comp.*_)?det_.+_|task[12]_", re.IGNORECASE)  # how VOC and DOTA name the file of a class
_JSON_RESULTS = re.compile(r'\s*\[\s*[{\]]|.*"(annotations|images)"\s*:\s*\[', re.DOTALL)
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
        member = self.members[path]
        is_small = member.size is not None and member.size < _SMALL_FILE_BYTES
        read = partial(self._read_small, path) if is_small else None
        return member._replace(open=partial(_MeteredStream, self, path, self._shown(path)), read=read)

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

    def seek(self, offset: int, whence: int = 0) -> int:
        position = super().seek(offset, whence)
        if position and self._has_a_row_per_line is None:  # only Parquet is read from its end
            self._has_a_row_per_line = False
        return position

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
        open_gzip: Any = partial(IGzipFile, path)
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


def pick_results(submission: Submission, images: Catalog | None) -> tuple[Source, list[Notice]]:
    """Return the one document or the one folder of text files that holds results, and a notice on the other files.

    A document is a JSON file or a table. Without `images`, as in classification, text files do not count.
    """
    name, paths = submission.name, list(submission.members)
    if submission.is_one_file:
        return _checked_document(submission, paths[0]), []
    paths = [path for path in paths if path != _PLATFORM_FILE and not any(map(is_litter, path.split("/")))]
    if nested := [path for path in paths if path.lower().endswith(_ARCHIVES)]:
        raise _nested_archive(f"{name}: {quote(nested[0])}")
    documents = [path for path in paths if path.lower().endswith(_DOCUMENTS)]
    likely = [path for path in documents if _may_hold_results(submission.file(path))]
    folders = {} if images is None else _folders_of_boxes(submission, paths, images, may_lack_boxes=not likely)
    if len(likely) + len(folders) > 1:
        examples = some([*likely, *(files[0] for files in folders.values())])
        raise InputError(f"{name} holds more than one set of results: {examples}.", "Keep one.")
    if folders:
        [(folder, files)] = folders.items()
        content = {path[len(folder) :].lstrip("/"): path for path in files} | _names_files(paths, folder)
        return submission.folder(folder, content), _unused_notices(paths, content.values())
    chosen = likely or documents
    if len(chosen) > 1:
        raise InputError(f"{name} holds {some(chosen)}.", "Keep only the results.")
    if not chosen:
        expected = "a CSV or Parquet file" if images is None else "a JSON, CSV or Parquet file, or text files of boxes"
        raise InputError(f"{name} holds no results, but {some(paths) or 'no file'}.", f"Submit {expected}.")
    return _checked_document(submission, chosen[0]), _unused_notices(paths, chosen)


def _checked_document(submission: Submission, path: str) -> Source:
    source = submission.file(path)
    with source.open() as stream:
        start = stream.read(262)  # up to the end of tar's signature
    if source.suffix == ".xlsx" and start.startswith(ZIP_SIGNATURES):
        return source  # its reader limits the memory that unpacking takes
    if start.startswith(_ARCHIVE_SIGNATURES) or start.endswith(b"ustar"):
        raise _nested_archive(str(source))
    if start.startswith(b"PAR1"):
        from detmap.leaderboard.parquet_limits import check_parquet  # imports pyarrow

        check_parquet(source, submission.name, submission.size, submission.limits)
    return source


def _nested_archive(name: str) -> InputError:
    return InputError(f"{name} is an archive that cannot be read here.", "Put the results themselves in one plain zip.")


def _may_hold_results(document: Source) -> bool:
    """Tell results from a file such as `config.json`. Any table may hold results."""
    return document.suffix != ".json" or bool(_JSON_RESULTS.match(document.head()))


def _folders_of_boxes(
    submission: Submission, paths: list[str], images: Catalog, may_lack_boxes: bool
) -> dict[str, list[str]]:
    """Return each folder that holds text files of boxes, with the paths of those files.

    A file that is named after an image or a class is kept whatever it holds, so that a broken one is refused.
    With `may_lack_boxes`, such names are enough even if no file has boxes.
    """
    texts = [path for path in paths if path.lower().endswith(".txt")]
    stems = [posixpath.basename(path)[: -len(".txt")] for path in texts]
    indices = find_images(images, Catalog(stems, stems)).tolist() if stems else []
    by_folder: dict[str, list[str]] = defaultdict(list)
    for path, stem, image in zip(texts, stems, indices, strict=True):
        if image != UNKNOWN or _CLASS_FILE.match(stem) or _has_boxes(submission, path):
            by_folder[posixpath.dirname(path)].append(path)
    chosen = {folder: files for folder, files in by_folder.items() if any(_has_boxes(submission, f) for f in files)}
    if may_lack_boxes and not chosen:
        chosen = by_folder
    known = [image for image in indices if image != UNKNOWN]
    # As with WIDER FACE's events: sibling folders, and no image in two of them.
    is_divided = len(set(map(posixpath.dirname, by_folder))) == 1 and "" not in by_folder
    is_divided &= len(set(known)) == len(known) == sum(map(len, by_folder.values()))
    is_divided |= any("/" in name or "\\" in name for name in images.names or ())
    if len(by_folder) > 1 and chosen and is_divided:
        # The images lie in folders, so the text files do too.
        return {posixpath.commonpath(list(by_folder)): [path for files in by_folder.values() for path in files]}
    return chosen


def _has_boxes(submission: Submission, path: str) -> bool:
    """Check whether the first line ends in five numbers, such as a box and a score."""
    first_line = submission.file(path).head().strip().partition("\n")[0]
    return sum(map(is_number, first_line.replace(",", " ").replace(";", " ").split()[-5:])) == 5


def _names_files(paths: list[str], folder: str) -> dict[str, str]:
    """Find YOLO's list of class names in the folder or beside it. It only names the submission's own class numbers."""
    candidates = [path for path in paths if posixpath.basename(path).lower() in NAMES_FILES]
    near = (posixpath.dirname(folder), folder)
    return {posixpath.basename(path): path for each in near for path in candidates if posixpath.dirname(path) == each}


def _unused_notices(paths: list[str], used: Iterable[str]) -> list[Notice]:
    unused = sorted(set(paths).difference(used))
    return [Notice(f"Left out {counted(len(unused), 'file')} without results: {some(unused)}.")] if unused else []


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    """Write a table as a submission or a ground truth may be, with all text in quotes."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue()
