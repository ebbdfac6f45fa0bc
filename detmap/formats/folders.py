"""Folders of one file per image: which files count, and what their images are called."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice

from detmap.data.catalog import Catalog
from detmap.data.options import ReadOptions
from detmap.errors import InputError, parse_problem
from detmap.io.image_files import IMAGE_SUFFIXES
from detmap.io.keys import is_number
from detmap.io.source import Source

NestedFiles = list[tuple[str, Source]]  # each file after the folders that lead to it, as `Source.walk` gives them

_SAMPLE_ROWS = 20
_LISTS_AND_NOTES = frozenset(
    "classes labels names notes predefined_classes license readme readme.dataset readme.roboflow "  # noqa: SIM905
    "train trainval val valid test".split()
)
_WORD = re.compile(r"[^\s,;]+")


def text_files(source: Source, options: ReadOptions, image_folders: Collection[str] = ()) -> NestedFiles:
    """List the text files of a folder, without the lists and notes that tools leave among them.

    A subfolder counts if the folder has no such files itself, or if it is one of `image_folders`, such as `day/`.
    Any other subfolder is probably a backup.
    """
    return list(_each_text_file(source, options, image_folders))


def _each_text_file(
    source: Source, options: ReadOptions, image_folders: Collection[str] = ()
) -> Iterator[tuple[str, Source]]:
    """Yield the `text_files` one by one, since each format that may fit looks at the first few."""
    if not source.is_folder():
        yield "", source
        return
    has_own = False
    for file in source.files(".txt"):
        if not _is_stray(file, options):
            has_own = True
            yield "", file
    if not has_own or any(image_folders):
        for above, file in source.walk((".txt",)):
            if above and (not has_own or above in image_folders) and not _is_stray(file, options):
                yield above, file


def sample_rows(source: Source, options: ReadOptions) -> list[list[str]]:
    """Return the words of the first few rows of boxes in the first few `text_files`."""
    rows: list[list[str]] = []
    for _, file in _each_text_file(source, options):
        rows += filter(_could_be_box, _first_lines(file, options))
        if len(rows) >= _SAMPLE_ROWS:
            break
    return rows


def images_named_by(files: NestedFiles) -> Catalog:
    """Return one image per file, with the file's stem as both its id and its name."""
    names = stems_or_paths([(above, file.stem) for above, file in files])
    if len(set(names)) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        first, second, *_ = (file for name, (_, file) in zip(names, files, strict=True) if name == twice)
        raise InputError(f"{first} and {second} are both for one image.", "Remove one of them.")
    return Catalog(names, names)


def stems_or_paths(folders_and_stems: Sequence[tuple[str, str]]) -> list[str]:
    """Name images by their stems, or by their folders and stems if any stem repeats."""
    stems = [stem for _, stem in folders_and_stems]
    return stems if len(set(stems)) == len(stems) else list(map("".join, folders_and_stems))


def extension_of(file_name: str) -> str:
    """Return the extension of an image file with its dot, or "" if the name has none."""
    extension = file_name[file_name.rfind(".") :]
    return extension if extension.lower() in IMAGE_SUFFIXES else ""


def image_file_beside(file: Source, stated_name: object) -> str:
    """Return the path of an annotation file's image, or "". Stated names go stale, so only the extension is used."""
    extension = extension_of(stated_name.strip()) if isinstance(stated_name, str) else ""
    return extension and f"{file.path.removesuffix(file.name)}{file.stem}{extension}"


def parse_json(text: str, file: Source, as_object: Callable[..., object] | None = None) -> object:
    """Parse the text of a small JSON file. `as_object` gets the key-value pairs of each object, in place of `dict`."""
    try:
        return json.loads(text, object_pairs_hook=as_object)
    except (ValueError, RecursionError) as error:
        problem = f"{file} is not valid JSON: {parse_problem(error)}."
        raise InputError(problem, "Repair it or export it again.") from None


def _could_be_box(words: Sequence[str]) -> bool:
    return sum(map(is_number, words)) >= 4


def _first_lines(file: Source, options: ReadOptions) -> list[list[str]]:
    lines = file.head(options.get("encoding")).splitlines()
    return list(islice(filter(None, map(_WORD.findall, lines)), 5))


def _is_stray(file: Source, options: ReadOptions) -> bool:
    """Tell a list or a note by its name and its first line, since an image may well be called `test`."""
    if file.stem.lower() not in _LISTS_AND_NOTES:
        return False
    lines = _first_lines(file, options)
    return not _could_be_box(lines[0]) if lines else file.stem.lower() == "classes"
