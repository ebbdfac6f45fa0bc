"""Work through the many small files of a folder, in batches, on several threads."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from detmap._utils import parallel, progress
from detmap._utils.files_read import record
from detmap.io.files_kernel import read_files
from detmap.io.source import GZIP_SIGNATURE, Source

BATCH_BYTES = 1 << 19
_MOST_FILES = 256  # in one task

Done = TypeVar("Done")


class Batch(NamedTuple):
    """Consecutive files and their bytes. `first` is the index of the first among all files."""

    first: int
    files: Sequence[Source]
    contents: list[bytes]


def run_batches(
    folder: Source, files: Sequence[Source], work: Callable[[Batch], Done], keep: Callable[[Done], object]
) -> None:
    """Do `keep(work(batch))` for batches of about BATCH_BYTES, in order. Only `work` runs on several threads."""
    largest = max((file.size() or 0 for file in files[:: len(files) // 8 or 1]), default=0)  # of a sample
    step, lock = min(BATCH_BYTES // (largest + 1) + 1, _MOST_FILES), threading.Lock()

    def run_task(first: int) -> list[tuple[int, Done]]:
        return [(len(batch.files), work(batch)) for batch in _batches(first, files[first : first + step], lock)]

    def keep_task(results: list[tuple[int, Done]]) -> None:
        for count, result in results:
            keep(result)
            advance(count)

    tasks = range(0, len(files), step)
    with progress.task(f"reading {folder.name}", len(files), " files") as advance:
        parallel.run_in_order(run_task, tasks, keep_task, len(tasks))


def _batches(first: int, files: Sequence[Source], lock: threading.Lock) -> Iterator[Batch]:
    """Read the files of one task. They make several batches if they are larger than was expected."""
    contents, size = [], 0
    for count, (file, content) in enumerate(zip(files, _read_from_disk(files), strict=True), 1):
        if content is None or content.startswith(GZIP_SIGNATURE):
            with lock:  # the members of an archive share their state
                content = file.read_bytes()
        contents.append(content)
        size += len(content)
        if size > 2 * BATCH_BYTES or count == len(files):
            start = count - len(contents)
            yield Batch(first + start, files[start:count], contents)
            contents, size = [], 0


def _read_from_disk(files: Sequence[Source]) -> Sequence[bytes | None]:
    """Return the bytes of the small files on the disk, and None for any that `Source` has to read or to refuse."""
    paths = [file.path for file in files]
    joined = os.fsencode("\0".join([*paths, ""]))
    is_misread = os.name == "nt" and not joined.isascii()  # C takes the paths there for another encoding
    if len(files) == 1 or is_misread or any(type(file) is not Source for file in files):
        return [None] * len(files)
    record(paths, "part")
    return read_files(joined, memory=np.empty(2 * BATCH_BYTES, np.uint8), sizes=np.empty(len(files), np.int32))
