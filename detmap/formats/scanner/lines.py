"""Read many small text files of lines `name number number ... [marker]` into columns."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from detmap import parallel, progress
from detmap.arrays import Floats, Indices
from detmap.dataset import Origin
from detmap.errors import InputError, quote
from detmap.formats.scanner.columns import GrowingColumns
from detmap.formats.scanner.fields import Coded, Field
from detmap.formats.scanner.lines_kernel import scan_lines
from detmap.formats.source import Source

BATCH_BYTES = 1 << 19


class Lines(NamedTuple):
    """One row per line that has words."""

    file: Indices
    name: Coded
    numbers: Floats
    marker: Coded
    origin: Origin


class _Batch(NamedTuple):
    first_file: int
    texts: list[bytes]  # each ends in a line break


class _Scanned(NamedTuple):
    batch: _Batch
    text: bytes
    columns: list[Any]
    file: Indices
    line: Indices


def read_lines(folder: Source, files: Sequence[Source], width: int, expected: str, encoding: str | None) -> Lines:
    """Read lines that hold `width` numbers. `expected` shows such a line, for the refusal of any other."""
    columns = GrowingColumns([Field("name"), Field("numbers", width), Field("marker")])
    row_files, row_lines = [np.empty(0, np.int32)], [np.empty(0, np.int32)]

    def keep(scanned: _Scanned) -> None:
        rows, files_read = len(scanned.file), len(scanned.batch.texts)
        rows_to_come = rows * (len(files) - scanned.batch.first_file - files_read) // files_read
        columns.append(np.frombuffer(scanned.text, np.uint8), scanned.columns, rows, rows_to_come)
        row_files.append(scanned.file)
        row_lines.append(scanned.line)
        advance(files_read)

    with progress.task(f"reading {folder.name}", len(files), " files") as advance:
        parallel.run_in_order(
            lambda batch: _scan(batch, files, width, expected), _batches(files, encoding), keep, len(files) // 8
        )
    records, file = columns.finish(as_json=False), np.concatenate(row_files)
    origin = Origin(str(folder), "line", list(map(str, files)), file, np.concatenate(row_lines))
    return Lines(file, records.coded["name"], records.numbers["numbers"], records.coded["marker"], origin)


def _batches(files: Sequence[Source], encoding: str | None) -> Iterator[_Batch]:
    texts, size = [], 0
    for count, file in enumerate(files, 1):
        text = file.read_text(encoding).replace("\u00a0", " ").replace("\u3000", " ")
        texts.append(f"{text}\n".encode())
        size += len(text)
        if size >= BATCH_BYTES or count == len(files):
            yield _Batch(count - len(texts), texts)
            texts, size = [], 0


def _scan(batch: _Batch, files: Sequence[Source], width: int, expected: str) -> _Scanned:
    text = b"".join([*batch.texts, bytes(8)])
    first_lines = np.array([0, *accumulate(each.count(b"\n") for each in batch.texts)], np.int32)
    most = min(first_lines[-1], len(text) // (2 * width))
    names, markers = np.empty((2, most, 2), np.int32)
    numbers, lines = np.empty((most, width)), np.empty(most, np.int32)
    rows, misfit = scan_lines(text, len(text) - 8, names, numbers, markers, lines)
    if misfit is not None:
        file = int(np.searchsorted(first_lines, misfit, side="right")) - 1
        line = int(misfit - first_lines[file])
        found = batch.texts[file].split(b"\n")[line].decode().strip()
        hint = " Write decimals with a point, and use one separator." if "," in found else ""
        where = f"{files[batch.first_file + file]}, line {line + 1}"
        raise InputError(f"{where}: expected `{expected}`, but found {quote(found)}.{hint}")
    rows_per_file = np.diff(np.searchsorted(lines[:rows], first_lines))
    row_file = np.repeat(np.arange(len(batch.texts), dtype=np.int32), rows_per_file)
    columns = [names[:rows], numbers[:rows], markers[:rows]]
    return _Scanned(batch, text, columns, row_file + batch.first_file, lines[:rows] - first_lines[row_file] + 1)
