"""Write files safely. Each goes to a temporary draft first, and all are moved into place once `guard` allows it."""

import codecs
import csv
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

from numpy.typing import NDArray

from detmap._utils import parallel, progress
from detmap._utils.display import printable
from detmap._utils.files_read import FilesRead, recording
from detmap.data.options import PathLike
from detmap.errors import InputError
from detmap.io.guard import check_data_set_folder, refuse_existing, refuse_losses

_ROWS_PER_PIECE = 1 << 13
_STANDARD_STREAMS = (1, 2)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_NUMBER = re.compile(r"[-+][0-9.,]+([eE][-+]?[0-9]+)?")


@dataclass
class _Transaction:
    cleanup: ExitStack
    logs: list[FilesRead] = field(default_factory=list)
    drafts: list[tuple[PathLike, Path]] = field(default_factory=list)  # pairs of a target and its draft


_transaction: ContextVar[_Transaction | None] = ContextVar("transaction", default=None)


@contextmanager
def all_or_none(*logs: FilesRead) -> Iterator[_Transaction]:
    """Hold back the files that the block writes until it ends. A nested block joins the outer one.

    `logs` list the inputs that were read before the block, and so are not in the open log.
    """
    if transaction := _transaction.get():
        transaction.logs += logs
        yield transaction
        return
    with ExitStack() as cleanup, recording():
        transaction = _Transaction(cleanup, list(logs))
        cleanup.callback(_transaction.reset, _transaction.set(transaction))
        yield transaction
        refuse_losses([path for path, _ in transaction.drafts], transaction.logs)
        # Streams go first: if one fails, no file has been replaced yet.
        for path, draft in sorted(transaction.drafts, key=lambda pair: not _is_stream(pair[0])):
            with _refusing(f"write {path}"):
                deliver = _send if _is_stream(path) else _move_into_place
                deliver(draft, path)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a draft to write to, which replaces `path` only if this block and its `all_or_none` block succeed."""
    with all_or_none() as transaction, _refusing(f"write {path}"):
        if os.path.isdir(path):
            raise InputError(f"cannot write {path}: it is a folder.")
        if _is_stream(path):
            draft = Path(transaction.cleanup.enter_context(tempfile.TemporaryDirectory()), "draft")
        else:
            draft = Path(os.path.realpath(path)).with_name(f".{os.urandom(6).hex()}{Path(path).suffix}")
            transaction.cleanup.callback(_remove, draft)
        yield draft
        transaction.drafts.append((path, draft))


def make_folder(path: PathLike) -> Path:
    """Make a folder and its parents. Inside `all_or_none`, new ones are removed again if they stay empty."""
    folder = Path(path)
    with _refusing(f"make the folder {path}"):
        if transaction := _transaction.get():
            for new in reversed([each for each in (folder, *folder.parents) if not each.exists()]):
                transaction.cleanup.callback(_remove, new)
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def _move_into_place(draft: Path, path: PathLike) -> None:
    target = Path(os.path.realpath(path))  # write through a link
    if target.exists():
        draft.chmod(target.stat().st_mode)
    try:
        draft.replace(target)
    except PermissionError as error:  # Windows does not replace a file that is open, as in a spreadsheet
        raise InputError(f"cannot write {path}: {error.strerror}.", "Is it open in another program?") from None


def _send(draft: Path, path: PathLike) -> None:
    """Copy a draft into a stream. Reopening standard output would empty the file that it is redirected to."""
    sys.stdout.flush()
    descriptor = _standard_stream(path)
    with draft.open("rb") as data, open(path if descriptor is None else os.dup(descriptor), "wb") as stream:
        if stream.isatty():
            stream.writelines(f"{printable(line.decode(errors='replace').rstrip())}\n".encode() for line in data)
        else:
            shutil.copyfileobj(data, stream)


def _is_stream(path: PathLike) -> bool:
    """Tell whether a path is a pipe, a device or standard output, none of which may be replaced."""
    return os.path.exists(path) and (not os.path.isfile(path) or _standard_stream(path) is not None)


def _standard_stream(path: PathLike) -> int | None:
    for descriptor in _STANDARD_STREAMS:
        with suppress(OSError):
            status = os.stat(path)
            if status.st_ino and os.path.samestat(status, os.fstat(descriptor)):  # Windows gives NUL and pipes no inode
                return descriptor
    return None


def _remove(path: Path) -> None:
    """Remove a draft or an empty folder, if it is still there."""
    with suppress(OSError):
        (os.rmdir if path.is_dir() else os.unlink)(path)


@contextmanager
def _refusing(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot {action}: {error.strerror or error}.") from None


def write_file(path: PathLike, text: str, overwrite: bool) -> None:
    """Write a data set that is one file, gzipped if its name ends in `.gz`."""
    refuse_losses([path])
    refuse_existing([path] if os.path.isfile(path) else [], overwrite)
    data = text.encode()
    if os.fspath(path).lower().endswith(".gz"):
        import gzip  # not needed at start-up

        data = gzip.compress(data, compresslevel=6)
    with all_or_none():
        make_folder(Path(path).parent)
        with replacing(path) as draft:
            draft.write_bytes(data)


def write_folder(path: PathLike, files: Mapping[str, str], overwrite: bool) -> None:
    """Write a data set as texts by relative path. A full disk leaves the folder as it was."""
    folder = Path(path)
    with _refusing(f"write {path}"), all_or_none():
        if folder.exists():
            check_data_set_folder(folder, files, overwrite)
        beside = folder if folder.exists() else make_folder(folder.parent)
        draft = beside / f".{os.urandom(6).hex()}"  # on Windows, files made in a `TemporaryDirectory` stay private
        try:
            _write_all(draft, files)
            _move(draft, folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _write_all(folder: Path, files: Mapping[str, str]) -> None:
    for name in {os.path.dirname(name) for name in files} | {""}:
        (folder / name).mkdir(parents=True, exist_ok=True)
    with progress.task("writing", len(files), " files") as advance:
        for name, text in files.items():
            with open(f"{folder}/{name}", "xb") as file:
                file.write(text.encode())
            advance(1)


def _move(draft: Path, target: Path) -> None:
    """Move a folder in one step if the target is new, and otherwise file by file."""
    if draft.is_dir() and target.is_dir():
        for child in list(draft.iterdir()):
            _move(child, target / child.name)
    else:
        draft.replace(target)


def write_columns(path: PathLike, columns: Mapping[str, NDArray[Any]] | Iterable[Mapping[str, NDArray[Any]]]) -> None:
    """Write long columns as `write_csv` would, but faster. NaN and masked entries become empty cells.

    The rows may come in several blocks, of which only a few at a time are in memory.
    """
    from detmap.io.table.arrow import format_csv  # pyarrow is slow to import

    def pieces() -> Iterator[dict[str, NDArray[Any]]]:
        for block in [columns] if isinstance(columns, Mapping) else columns:
            for start in range(0, max(1, *map(len, block.values())), _ROWS_PER_PIECE):
                yield {name: values[start : start + _ROWS_PER_PIECE] for name, values in block.items()}

    def formatted(numbered: tuple[int, dict[str, NDArray[Any]]]) -> memoryview:
        index, piece = numbered
        return format_csv(piece, _separator_for(path), lambda value: str(_escape_formula(value)), index == 0)

    with replacing(path) as draft, draft.open("wb") as file:
        file.write(codecs.BOM_UTF8)
        parallel.run_in_order(formatted, enumerate(pieces()), file.write, parallel.thread_count())


def write_csv(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[object]], separator: str = ",") -> None:
    """Write a table that spreadsheets open as UTF-8. None becomes an empty cell."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        print_csv(file, header, rows, _separator_for(path, separator))


def print_csv(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]], separator: str = ",") -> None:
    """Write a table in which no text can run as a spreadsheet formula or as a terminal command."""
    writer = csv.writer(file, delimiter=separator)
    escape = _escape_for_terminal if file.isatty() else _escape_formula
    writer.writerow(map(escape, header))
    writer.writerows(map(escape, row) for row in rows)


def is_formula(value: object) -> bool:
    """Tell whether a spreadsheet would run this cell as a formula."""
    return isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(value)


def _separator_for(path: PathLike, usual: str = ",") -> str:
    return "\t" if os.fspath(path).lower().endswith((".tsv", ".tab")) else usual


def _escape_for_terminal(value: object) -> object:
    return printable(str(_escape_formula(value))) if isinstance(value, str) else value


def _escape_formula(value: object) -> object:
    return f"'{value}" if is_formula(value) else value
