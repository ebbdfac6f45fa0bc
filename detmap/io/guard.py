"""Decide whether an output may be written. Every command and every writer asks here."""

import os
import stat
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from detmap._utils.files_read import FilesRead, Role, current_log
from detmap.data.options import PathLike
from detmap.errors import InputError, Option, Phrase, more_like_it
from detmap.io.image_files import IMAGE_SUFFIXES
from detmap.io.source import Source

# The same for all links to a file and all spellings of its path: its device and inode, or else its real path.
_FileId = tuple[int, int] | str

_ELSEWHERE = "Write to another location."
_SUFFIXES_OF = {
    "CSV": (".csv", ".tsv", ".tab", ".txt"),
    "HTML": (".html", ".htm"),
    "JSON": (".json",),
    "ZIP": (".zip",),
}
_FORMAT_SUFFIXES = IMAGE_SUFFIXES.union(
    *_SUFFIXES_OF.values(),
    ".7z .arrow .bz2 .db .doc .docx .eps .feather .gz .h5 .hdf5 .ipynb .jsonl .markdown .mat .md .ndjson .npy .npz "  # noqa: SIM905
    ".odgt .ods .odt .parquet .pdf .pickle .pkl .pptx .pq .pt .pth .py .rar .rst .rtf .sqlite .svg .tar .tex .tgz "
    ".toml .xls .xlsb .xlsm .xlsx .xml .xz .yaml .yml .zip .zst".split(),
)


def check_files(*outputs: tuple[PathLike | None, str]) -> None:
    """Refuse, before any work, files that could not be written after it. An output is a path or None, and a format."""
    wanted = [(path, file_format) for path, file_format in outputs if path]
    refuse_losses([path for path, _ in wanted])
    for path, file_format in wanted:
        if path == "-":
            raise InputError("standard output holds the result.", "Name a file in place of -, or use /dev/stdout.")
        if os.path.isdir(path) or not Path(path).parent.is_dir():
            reason = "it is a folder" if os.path.isdir(path) else f"there is no folder {Path(path).parent}"
            raise InputError(f"cannot write {path}: {reason}.")
        _check_suffix(path, file_format)


def _check_suffix(path: PathLike, file_format: str) -> None:
    """Refuse a file name whose suffix belongs to another format. Only JSON is ever gzipped."""
    suffix = Source(path).suffix if file_format == "JSON" else Path(path).suffix.lower()
    own = _SUFFIXES_OF[file_format]
    if suffix in _FORMAT_SUFFIXES and suffix not in own:
        raise InputError(f"{path}: detmap writes {file_format} here, not {suffix}.", f"End the name in {own[0]}.")


def check_folder(path: PathLike, images: PathLike | None = None) -> None:
    """Refuse, before any work, an output folder that cannot be made, or that lies in the folder `images`."""
    folder = Path(os.path.realpath(path))
    nearest = next(filter(os.path.exists, (folder, *folder.parents)), None)
    if nearest is None:
        raise InputError(f"cannot make the folder {path}: there is no drive {folder.drive}.")
    if not nearest.is_dir():
        raise InputError(f"cannot make the folder {path}: {nearest} is a file.")
    if nearest != folder and (suffix := folder.suffix.lower()) in _FORMAT_SUFFIXES:
        raise InputError(f"{path}: detmap writes a folder here, not a {suffix} file.", f"Name it without {suffix}.")
    if images is not None and folder.is_relative_to(os.path.realpath(images)):
        raise InputError(f"{path} is among the images of the data set.", f"Write to a folder outside {images}.")


def check_destination(path: PathLike, is_one_file: bool) -> None:
    """Refuse, before any work, a name that does not fit the format of a converted data set."""
    if not is_one_file:
        check_folder(path)
    elif os.path.isdir(path):
        raise InputError(f"{path} is a folder, but COCO is one file.", f"Name it, as in {Path(path, 'boxes.json')}.")
    else:
        _check_suffix(path, "JSON")


def check_data_set_folder(folder: Path, names: Collection[str], overwrite: bool) -> None:
    """Refuse to write files into an existing folder if that would lose data, or mix two data sets.

    `names` are relative to the folder, and the first is a label file.
    """
    refuse_losses([os.path.join(folder, name) for name in names], overwrite=True)
    existing = [folder / name for name in names if os.path.lexists(folder / name)]
    refuse_existing(existing, overwrite)
    if folders := [path for path in existing if path.is_dir()]:
        raise InputError(f"{folders[0]} is a folder, where a file must go.")
    label_file = Path(next(iter(names), ""))
    pattern = f"**/*{label_file.suffix}" if label_file.parent.name else f"*{label_file.suffix}"
    label_files = (folder / label_file.parent).glob(pattern)
    if stale := sorted(path for path in label_files if path.relative_to(folder).as_posix() not in names):
        problem = f"{stale[0]} would be read as a part of the new data set{more_like_it(len(stale))}."
        raise InputError(problem, "Remove it, or write to another folder.")


def refuse_existing(existing: Sequence[PathLike], overwrite: bool) -> None:
    """Refuse to replace the files of a data set, unless the user asked for that."""
    if existing and not overwrite:
        replace = Phrase("Pass ", Option(overwrite=True), " to replace what is there.")
        raise InputError(f"{existing[0]} exists{more_like_it(len(existing))}.", _ELSEWHERE, replace)


def refuse_losses(paths: Sequence[PathLike], logs: Iterable[FilesRead] = (), *, overwrite: bool = False) -> None:
    """Refuse outputs that would replace or join an input, or replace a read-only file or each other.

    The inputs are the files in the open log and in `logs`.
    With `overwrite`, text files that were not read may be replaced even inside an input folder.
    """
    if not paths:
        return
    logs = {current_log(), *logs}
    _refuse_repeats(paths)
    existing = {file_id: path for path in paths if os.path.isfile(path) and (file_id := _file_id(path))}
    for each in _logged(logs, "file", "part", "whole") if existing else ():
        if (file_id := _file_id(each)) in existing:
            raise InputError(f"{existing[file_id]} is also an input.", _ELSEWHERE)
    for path in existing.values():
        if not (os.stat(path).st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH) and os.access(path, os.W_OK)):
            raise InputError(f"{path} is read-only.", "Make it writable, or write to another location.")
    _refuse_new_parts(paths, _logged(logs, "part"))
    _refuse_inside(paths, _logged(logs, "whole"))
    if not overwrite:  # such a text file holds the labels or the image list of another split
        _refuse_inside([path for path in existing.values() if _kind(path) == ".txt"], _logged(logs, "folder"))


def _refuse_repeats(paths: Sequence[PathLike]) -> None:
    seen: set[str] = set()
    for path in paths:
        if (real := os.path.normcase(os.path.realpath(path))) in seen:
            raise InputError(f"{path} is named for two outputs.", "Give each a file of its own.")
        seen.add(real)


def _refuse_new_parts(paths: Sequence[PathLike], parts: Iterable[str]) -> None:
    """Refuse a file that the next run would read as input, along with the others of its kind in that folder."""
    outputs = {(os.path.dirname(path) or os.curdir, _kind(path)): path for path in paths}
    kinds = {kind for _, kind in outputs}
    read = {(os.path.dirname(part), kind) for part in parts if (kind := _kind(part)) in kinds}
    taken = {(file_id, kind) for folder, kind in read if (file_id := _file_id(folder))}
    for (folder, kind), path in outputs.items():
        if (_file_id(folder), kind) in taken:
            raise InputError(f"{path} would be read as a part of the input in its folder.", "Write to another folder.")


def _refuse_inside(paths: Sequence[PathLike], inputs: Iterable[str]) -> None:
    folders = {_file_id(each): each for each in inputs if os.path.isdir(each)} if paths else {}
    for path in paths if folders else ():
        above = (*Path(os.path.realpath(path)).parents, Path(path).parent)  # the file itself may be a link
        if folder := next(filter(None, map(folders.get, map(_file_id, above))), None):
            name = os.path.basename(os.path.normpath(folder))
            raise InputError(f"{path} lies in the folder {name}, which is also an input.", "Write to another folder.")


def _logged(logs: Iterable[FilesRead], *roles: Role) -> Iterable[str]:
    return (path for log in logs for path in log.paths(*roles))


def _kind(path: PathLike) -> str:
    """Return the suffix, with all kinds of image file as one."""
    suffix = "." + os.fspath(path).lower().removesuffix(".gz").rpartition(".")[2]
    return "image" if suffix in IMAGE_SUFFIXES else suffix


def _file_id(path: PathLike) -> _FileId | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    if not status.st_ino:  # some network and cloud drives on Windows have no inodes
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino
