"""Write output files whole or not at all."""

import codecs
import csv
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from numpy.typing import NDArray

from detmap.errors import InputError

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_OUTPUT_SUFFIXES = (".csv", ".html", ".htm")  # in an input folder, these are left from an earlier run
_NUMBER = re.compile(r"[-+][0-9.,]+([eE][-+]?[0-9]+)?")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` only if the block succeeds."""
    target = Path(path)
    try:
        if target.exists() and not target.is_file():
            yield target  # a pipe or a device must not be renamed over
            return
        target = target.resolve()  # write through a link
        draft = target.with_name(f".{os.urandom(6).hex()}{target.suffix}")
        try:
            yield draft
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}.") from None


def make_folder(path: str | os.PathLike[str]) -> Path:
    try:
        Path(path).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {path}: {error.strerror or error}.") from None
    return Path(path)


def refuse_overwriting(path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]]) -> None:
    """A slip on the command line must not cost the user an input file."""
    if os.path.isfile(path) and any(os.path.isfile(each) and os.path.samefile(path, each) for each in inputs):
        raise InputError(f"{path} is also an input. Write to another file.")


def check_destinations(paths: Sequence[str], inputs: Sequence[str]) -> None:
    """Refuse, before any work is done, the files that could not or should not be written after it."""
    for at, path in enumerate(paths):
        if path == "-":
            raise InputError("standard output holds the result. Name a file in place of -, or use /dev/stdout.")
        refuse_overwriting(path, inputs)
        if os.path.isfile(path) and Path(path).suffix.lower() not in _OUTPUT_SUFFIXES:
            for folder in filter(os.path.isdir, inputs):
                if Path(path).resolve().is_relative_to(Path(folder).resolve()):
                    raise InputError(f"{path} is one of the files of {folder}, an input. Write to another file.")
        if os.path.isdir(path) or not Path(path).parent.is_dir():
            reason = "it is a folder" if os.path.isdir(path) else f"there is no folder {Path(path).parent}"
            raise InputError(f"cannot write {path}: {reason}.")
        if os.path.realpath(path) in map(os.path.realpath, paths[:at]):
            raise InputError(f"{path} is named for two outputs. Give each a file of its own.")


def check_folder(path: str | os.PathLike[str], pictures: str | os.PathLike[str] | None = None) -> None:
    """As `check_destinations`, for a folder that is made if need be, and must stay out of a data set's `pictures`."""
    folder = Path(path).resolve()
    if not (nearest := next(each for each in (folder, *folder.parents) if each.exists())).is_dir():
        raise InputError(f"cannot make the folder {path}: {nearest} is a file.")
    if pictures is not None and folder.is_relative_to(Path(pictures).resolve()):
        raise InputError(f"{path} is among the pictures of the data set. Write to a folder outside {pictures}.")


def write_columns(path: str | os.PathLike[str], columns: Mapping[str, NDArray[Any]]) -> None:
    """As `write_csv`, for long columns. NaN and masked entries are empty cells."""
    import pyarrow
    import pyarrow.csv

    def converted(values: NDArray[Any]) -> Any:
        if values.dtype != object:
            return pyarrow.array(values, from_pandas=True)
        entries = values.tolist()
        texts = {value: str(_inert(value)).encode(errors="backslashreplace") or None for value in set(entries)}
        return pyarrow.array(list(map(texts.get, entries)), pyarrow.string())

    with replacing(path) as draft, draft.open("wb") as file:
        file.write(codecs.BOM_UTF8)
        pyarrow.csv.write_csv(pyarrow.table({name: converted(values) for name, values in columns.items()}), file)


def write_csv(
    path: str | os.PathLike[str], header: Sequence[str], rows: Iterable[Sequence[object]], separator: str = ","
) -> None:
    """Write a table that spreadsheets open as UTF-8. None is an empty cell."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        print_csv(file, header, rows, separator)


def print_csv(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]], separator: str = ",") -> None:
    """Write a table in which no text can be taken for a formula."""
    writer = csv.writer(file, delimiter=separator)
    writer.writerow(map(_inert, header))
    writer.writerows(map(_inert, row) for row in rows)


def is_formula(value: object) -> bool:
    """Whether a spreadsheet would run this cell."""
    return isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(value)


def _inert(value: object) -> object:
    return f"'{value}" if is_formula(value) else value
