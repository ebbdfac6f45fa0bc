"""Find the results among the files of a submission."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable

from detmap.data.catalog import UNKNOWN, Catalog
from detmap.errors import InputError, Notice, counted, quote, some
from detmap.formats.class_names import NAMES_FILES
from detmap.formats.lookup import find_images
from detmap.io.archive import ZIP_SIGNATURES
from detmap.io.keys import is_number
from detmap.io.source import Source, is_litter
from detmap.leaderboard.submission import GZIP_SIGNATURE, Submission

_ARCHIVES = (".zip", ".gz", ".tgz", ".tar", ".7z", ".rar", ".bz2", ".xz", ".zst")
_ARCHIVE_SIGNATURES = (*ZIP_SIGNATURES, GZIP_SIGNATURE, b"7z\xbc\xaf", b"Rar!\x1a", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
_DOCUMENTS = (".json", ".csv", ".tsv", ".parquet", ".pq", ".jsonl", ".xlsx")
_PLATFORM_FILE = "metadata"  # CodaLab and Codabench put it beside the participant's files
_CLASS_FILE = re.compile(r"(comp.*_)?det_.+_|task[12]_", re.IGNORECASE)  # how VOC and DOTA name the file of a class
_JSON_RESULTS = re.compile(r'\s*\[\s*[{\]]|.*"(annotations|images)"\s*:\s*\[', re.DOTALL)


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

        check_parquet(source, submission)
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
