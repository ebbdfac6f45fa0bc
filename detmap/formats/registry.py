"""The table of formats, what a reader and a writer must be, and how an input's format is recognized.

To add a format, write its module and one entry in `FORMATS`. mypy asks for the module's import below, and then checks
its functions against the entry.
"""

import importlib
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Final, Generic, Literal, NamedTuple, TypedDict

from detmap._utils.arrays import Indices
from detmap.data.boxes import Boxes
from detmap.data.catalog import Catalog
from detmap.data.dataset import Detections, GroundTruth, Origin, Rows
from detmap.data.options import ReadOptions
from detmap.data.validation import WITHOUT_SCORES
from detmap.errors import INPUTS_IN_ORDER, InputError, Notice, Option, Phrase, invalid_option, some
from detmap.io.scanner.json_document import LINES_SUFFIXES, is_json_lines
from detmap.io.source import Source


class _Lazy:
    """A dotted name that is imported when it is first called, so that a format costs nothing until it may fit."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __getattr__(self, name: str) -> "_Lazy":
        return _Lazy(f"{self._path}.{name}")

    def __call__(self, *arguments: object) -> object:
        module, _, function = self._path.rpartition(".")
        return getattr(importlib.import_module(module), function)(*arguments)


if TYPE_CHECKING:  # mypy checks only the modules that are imported here
    import detmap.formats.box_table
    import detmap.formats.coco.reader
    import detmap.formats.coco.writer
    import detmap.formats.crowdhuman
    import detmap.formats.cvat
    import detmap.formats.darknet
    import detmap.formats.dota
    import detmap.formats.hugging_face
    import detmap.formats.kaist
    import detmap.formats.kitti
    import detmap.formats.label_studio
    import detmap.formats.labelme
    import detmap.formats.text
    import detmap.formats.visdrone
    import detmap.formats.voc.annotations
    import detmap.formats.voc.results
    import detmap.formats.voc.writer
    import detmap.formats.wider_face
    import detmap.formats.yolo.rows
    import detmap.formats.yolo.writer  # noqa: F401
    from detmap import formats
else:
    formats = _Lazy("detmap.formats")

# A reader's `inputs` are suffixes of files, and these kinds.
FOLDER = "folder"  # the format's files may lie in folders below the one given
DICTS, FRAME, ARRAY = "dicts", "a data frame", "an array"  # the reader gets the object in place of a `Source`

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_TABLES = (".csv", ".tsv", ".tab", ".parquet", ".pq", *_WORKBOOKS, FRAME)
_JSON_LINES = ".jsonl"  # also stands for JSON Lines under any other name
_TEXT_FILES = (".txt", FOLDER)
_YOLO_DATASET = (*_TEXT_FILES, ".yaml", ".yml")
_SUFFIX_BY_OPENING = {"{": ".json", "[": ".json", "<": ".xml", "PAR1": ".parquet"}


class ReaderOptions(ReadOptions, total=False):
    """What a reader is told: the user's options, and what the other input has shown.

    `evaluate` may add `no_scores`. Then rows without field names have no score, and any value may stand for it.
    """

    detections_split: str | None  # the image set that the detections' files are named after
    ground_truth: object  # as it was given, since the layout of YOLO's predictions may follow from it


class RowColumns(TypedDict):
    """The arguments that `GroundTruth` and `Detections` both need, for a reader that reads them alike."""

    origin: Origin
    images: Catalog
    classes: Catalog
    image: Indices
    label: Indices
    boxes: Boxes


class UnknownFormatError(InputError):
    """Raised by a reader whose input is not in its format at all, as opposed to being in it with a fault."""


class Reader(NamedTuple, Generic[Rows]):
    """How a format's ground truth, or its detections, are recognized and read."""

    read: Callable[[Source, ReaderOptions], Rows]
    inputs: tuple[str, ...]
    fits: Callable[[Source, ReadOptions], bool] | None = None  # looks only at names and heads; None fits all inputs
    outranks: tuple[str, ...] = ()  # more general formats, which fit whatever this one does
    is_one_file: bool = False  # for the whole data set
    must_be_named: bool = False  # it is never recognized
    honors: tuple[Literal["box_format", "score_column"], ...] = ("box_format",)  # `gt_box_format` for a ground truth
    score_column: Literal["first", "last"] | None = None  # where the score stands, if no option can move it


class Output(NamedTuple):
    """What a writer returns."""

    content: str | dict[str, str]  # the text of one file, or of a folder's files by their paths in it
    boxes: int
    notices: list[Notice]


class Writer(NamedTuple):
    """How a format is written. Detections come with the ground truth whose images and classes they refer to."""

    ground_truth: Callable[[GroundTruth], Output]
    detections: Callable[[GroundTruth, Detections], Output]
    is_one_file: bool = False
    shapes: tuple[str, ...] = ()  # the IoU types that it writes besides boxes


class Format(NamedTuple):
    """One entry of `FORMATS`."""

    ground_truth: Reader[GroundTruth] | None = None
    detections: Reader[Detections] | None = None
    writer: Writer | None = None


# These three are asked about every JSON file, so they stand here: COCO files must not pay for importing their modules.
# For the same reason, a plain search for a key comes before any pattern that has to be compiled.
def _fits_darknet(source: Source, options: ReadOptions) -> bool:
    """Tell whether the file is a list that begins with a frame."""
    head = source.head(options.get("encoding"))
    is_empty_frame = '"frame_id"' in head and re.search(r'"frame_id"[^{]*"objects"\s*:\s*\[\s*\]', head)
    return head.lstrip().startswith("[") and bool('"relative_coordinates"' in head or is_empty_frame)


def _fits_labelme(source: Source, options: ReadOptions) -> bool:
    """Tell whether any of the first JSON files has a key of LabelMe's and none of COCO's."""
    heads = (file.head(options.get("encoding")) for file in source.files(".json")[:10])
    own_keys = ('"shapes"', '"imagePath"', '"imageData"')
    return any(
        key in head and '"annotations"' not in head and '"images"' not in head for head in heads for key in own_keys
    )


def _fits_label_studio(source: Source, options: ReadOptions) -> bool:
    """Tell whether the file begins with a task."""
    head = source.head(options.get("encoding"))
    if '"category_id"' in head and '"image_id"' in head:
        return False
    has_results = '"result"' in head and re.search(r'"result"\s*:\s*\[', head)
    has_data = head.lstrip().startswith("[") and re.search(r'"data"\s*:\s*\{|"completed_by"', head)
    if has_data and not head.rstrip().endswith("]"):  # the task may go on beyond the head
        return True
    return bool((has_results or has_data) and re.search(r'"(annotations|predictions|completions)"\s*:\s*\[', head))


_BOTH: Final = ("box_format", "score_column")
_ANY_TEXT = ("text", "yolo", "voc")
_SHAPES = ("segm", "keypoints", "obb")
_RUN_FILE = "predictions.json"  # in a folder of Ultralytics' `val`; its masks are whole, unlike those of `labels/`

# If no format fits a file, the first one with its suffix reads it, and says what is wrong with it.
FORMATS = {
    "coco": Format(
        Reader(formats.coco.reader.read_ground_truth, (".json", DICTS), is_one_file=True),
        Reader(formats.coco.reader.read_results, (".json", _JSON_LINES, DICTS, ARRAY), is_one_file=True),
        Writer(
            formats.coco.writer.write_ground_truth,
            formats.coco.writer.write_detections,
            is_one_file=True,
            shapes=_SHAPES,
        ),
    ),
    "ultralytics": Format(
        detections=Reader(
            formats.coco.reader.read_ultralytics,
            (".json", _JSON_LINES, DICTS),
            formats.coco.reader.fits_ultralytics,
            outranks=("coco",),
            is_one_file=True,
        )
    ),
    "darknet": Format(
        detections=Reader(
            formats.darknet.read_detections, (".json",), _fits_darknet, ("coco",), is_one_file=True, honors=()
        )
    ),
    "text": Format(
        Reader(formats.text.read_ground_truth, (".txt",), formats.text.fits),
        Reader(formats.text.read_detections, _TEXT_FILES, formats.text.fits, honors=_BOTH),
    ),
    "voc": Format(
        Reader(formats.voc.annotations.read_ground_truth, (".xml", FOLDER), formats.voc.annotations.fits),
        Reader(
            formats.voc.results.read_detections, _TEXT_FILES, formats.voc.results.fits, ("text", "yolo"), honors=_BOTH
        ),
        Writer(formats.voc.writer.write_ground_truth, formats.voc.writer.write_detections),
    ),
    "yolo": Format(
        Reader(formats.yolo.rows.read_ground_truth, _YOLO_DATASET, formats.yolo.rows.fits_ground_truth, ("text",)),
        Reader(
            formats.yolo.rows.read_detections, _TEXT_FILES, formats.yolo.rows.fits_detections, ("text",), honors=_BOTH
        ),
        Writer(formats.yolo.writer.write_ground_truth, formats.yolo.writer.write_detections, shapes=_SHAPES),
    ),
    "yolo-pose": Format(
        Reader(formats.yolo.rows.read_ground_truth, _YOLO_DATASET, must_be_named=True),
        Reader(formats.yolo.rows.read_detections, _TEXT_FILES, must_be_named=True, honors=_BOTH),
    ),
    "dota": Format(
        Reader(formats.dota.read_ground_truth, _TEXT_FILES, formats.dota.fits_ground_truth, ("text",), honors=()),
        Reader(
            formats.dota.read_detections,
            (".txt",),
            formats.dota.fits_detections,
            outranks=("text", "yolo"),
            honors=(),  # task 2's files honor both options, which their rows then show
            score_column="first",
        ),
    ),
    "kitti": Format(
        Reader(formats.kitti.read_ground_truth, _TEXT_FILES, formats.kitti.fits, ("text", "yolo"), honors=()),
        Reader(
            formats.kitti.read_detections,
            _TEXT_FILES,
            formats.kitti.fits,
            outranks=("text", "yolo"),
            honors=(),
            score_column="last",
        ),
    ),
    "cvat": Format(Reader(formats.cvat.read_ground_truth, (".xml",), formats.cvat.fits, is_one_file=True)),
    "labelme": Format(Reader(formats.labelme.read_ground_truth, (".json",), _fits_labelme, ("coco",), honors=())),
    "label-studio": Format(
        Reader(
            formats.label_studio.read_ground_truth,
            (".json",),
            _fits_label_studio,
            ("coco",),
            is_one_file=True,
            honors=(),
        ),
        Reader(
            formats.label_studio.read_detections, (".json",), _fits_label_studio, ("coco",), is_one_file=True, honors=()
        ),
    ),
    "crowdhuman": Format(
        Reader(formats.crowdhuman.read_ground_truth, (".odgt",), formats.crowdhuman.fits, is_one_file=True),
        Reader(
            formats.crowdhuman.read_detections,
            (".odgt", _JSON_LINES),
            formats.crowdhuman.fits,
            ("coco",),
            is_one_file=True,
        ),
    ),
    "kaist": Format(
        detections=Reader(formats.kaist.read_detections, (".txt",), formats.kaist.fits, _ANY_TEXT, honors=())
    ),
    "visdrone": Format(
        Reader(formats.visdrone.read_ground_truth, (".txt",), formats.visdrone.fits, _ANY_TEXT, honors=()),
        Reader(formats.visdrone.read_detections, (".txt",), formats.visdrone.fits, _ANY_TEXT, honors=()),
    ),
    "wider-face": Format(
        Reader(formats.wider_face.read_ground_truth, (".mat",), formats.wider_face.fits_ground_truth, honors=()),
        Reader(formats.wider_face.read_detections, _TEXT_FILES, formats.wider_face.fits_detections, _ANY_TEXT),
    ),
    "table": Format(
        Reader(formats.box_table.read_ground_truth, _TABLES, is_one_file=True),
        Reader(formats.box_table.read_detections, _TABLES, is_one_file=True),
    ),
    "hugging-face": Format(
        Reader(
            formats.hugging_face.read_ground_truth,
            (_JSON_LINES, ".parquet", ".pq", FRAME),
            formats.hugging_face.fits,
            outranks=("table",),
        )
    ),
    "openimages": Format(
        Reader(formats.box_table.read_ground_truth, _TABLES, is_one_file=True, must_be_named=True),
        Reader(formats.box_table.read_detections, _TABLES, is_one_file=True, must_be_named=True),
    ),
}

GROUND_TRUTH_FORMATS = {name: entry.ground_truth for name, entry in FORMATS.items() if entry.ground_truth}
DETECTION_FORMATS = {name: entry.detections for name, entry in FORMATS.items() if entry.detections}
WRITERS = {name: entry.writer for name, entry in FORMATS.items() if entry.writer}
_KNOWN_INPUTS = {kind for reader in GROUND_TRUTH_FORMATS.values() for kind in reader.inputs}
_KNOWN_INPUTS |= {kind for reader in DETECTION_FORMATS.values() for kind in reader.inputs}


class InputRole(NamedTuple, Generic[Rows]):
    """The ground truth or the detections: the readers by format, and what the options of that input are called."""

    readers: Mapping[str, Reader[Rows]]
    format_option: Literal["gt_format", "dt_format"]
    box_format_option: Literal["gt_box_format", "box_format"]
    normalized_option: Literal["gt_normalized", "normalized"]

    def unknown_format(self, source: object, *remedies: str | Phrase) -> InputError:
        """Return the error for an input that is in none of the formats."""
        problem = f"{source} is in no format that detmap reads ({', '.join(self.readers)})."
        return InputError(problem, *remedies)


GROUND_TRUTH = InputRole(GROUND_TRUTH_FORMATS, "gt_format", "gt_box_format", "gt_normalized")
DETECTIONS = InputRole(DETECTION_FORMATS, "dt_format", "box_format", "normalized")


def named_format(role: InputRole[Rows], options: ReadOptions) -> str | None:
    """Return the format that the options name for an input, if they name one."""
    name = options.get(role.format_option)
    if name is not None and name not in role.readers:
        raise invalid_option(role.format_option, name, f"one of {', '.join(role.readers)}")
    return name


def recognize(source: Source, role: InputRole[Rows], options: ReadOptions) -> tuple[str, Source]:
    """Return a path's format, and what to read. A folder with one file of a whole data set stands for that file."""
    if (name := named_format(role, options)) is not None:
        return name, _only_file(source, [role.readers[name]]) or source
    is_folder = source.is_folder()
    if is_folder and role is DETECTIONS and (run_file := source.joined(_RUN_FILE)).exists():
        return recognize(run_file, role, options)
    kinds = _kinds_in(source) if is_folder else {_suffix_of(source, role, options)}
    possible = readers_of(kinds, role)
    direct = {name: reader for name, reader in possible.items() if not (is_folder and reader.is_one_file)}
    if (name := fitting_format(source, direct, role, options)) is not None:
        return name, source
    if file := _only_file(source, possible.values()):
        return recognize(file, role, options)
    if (inner := source.folder("annotations")) and inner.files(".json"):  # as COCO lays it out, and CVAT's export
        return recognize(inner, role, options)
    if role is DETECTIONS and is_folder and not (source.folder("labels") or source).children():
        return "text", source  # a model that detected nothing writes no file
    for name, reader in direct.items():
        if kinds.intersection(reader.inputs) - ({FOLDER, ".json", _JSON_LINES, *_TABLES} if is_folder else set()):
            return name, source
    raise _unrecognized(source, role, kinds)


def readers_of(kinds: set[str], role: InputRole[Rows]) -> dict[str, Reader[Rows]]:
    """Return, by format, the readers that may be recognized for any of these kinds of input."""
    return {name: each for name, each in role.readers.items() if kinds & set(each.inputs) and not each.must_be_named}


def fitting_format(
    source: Source, readers: Mapping[str, Reader[Rows]], role: InputRole[Rows], options: ReadOptions
) -> str | None:
    """Return the most specific of these formats that fits the input, or None if none does."""
    fitting = [name for name, reader in readers.items() if reader.fits is None or reader.fits(source, options)]
    fitting = [name for name in fitting if not any(name in readers[other].outranks for other in fitting)]
    if len(fitting) > 1:
        remedies = (Phrase("Pass ", Option(**{role.format_option: name}), f" for {name}.") for name in fitting)
        raise InputError(f"{source} can be read as {' and as '.join(fitting)}.", *remedies)
    return fitting[0] if fitting else None


def _kinds_in(folder: Source) -> set[str]:
    return {child.suffix for child in folder.children()} | ({FOLDER} if folder.folders() else set())


def _suffix_of(file: Source, role: InputRole[Rows], options: ReadOptions) -> str:
    """Return the file's own suffix if some format has it, or else the one that its content calls for."""
    if file.suffix in _KNOWN_INPUTS - {".json", _JSON_LINES}:
        return file.suffix
    if is_json_lines(file, options.get("encoding")):
        return _JSON_LINES
    if file.suffix in (".json", *LINES_SUFFIXES):
        return ".json"
    head = file.head(options.get("encoding")).lstrip()
    if not head:
        raise InputError(f"{file} is empty.")
    if head.startswith("PK\3\4"):
        raise role.unknown_format(file, "The name of a zip must end in .zip, and that of a workbook in .xlsx.")
    suffix = next((suffix for opening, suffix in _SUFFIX_BY_OPENING.items() if head.startswith(opening)), ".csv")
    if suffix == ".csv" and "\0\0" in head:  # binary data; even UTF-16 text has only single zero bytes
        raise role.unknown_format(file)
    return suffix


def _only_file(source: Source, readers: Iterable[Reader[Rows]]) -> Source | None:
    """Return the one file in a folder that any of these readers takes for a whole data set."""
    suffixes = {suffix for reader in readers if reader.is_one_file for suffix in reader.inputs}
    files = [child for child in source.children() if child.suffix in suffixes] if source.is_folder() else []
    files = [file for file in files if file.suffix not in (_JSON_LINES, *_WORKBOOKS)] or files  # often logs and notes
    return files[0] if len(files) == 1 and not files[0].is_folder() else None


def _unrecognized(source: Source, role: InputRole[Rows], kinds: set[str]) -> InputError:
    if role is DETECTIONS and kinds & {".xml", ".yaml", ".yml"}:
        return InputError(f"{source} has no scores.", INPUTS_IN_ORDER, WITHOUT_SCORES)
    if inner := next((each for each in source.folders() if each.files(".xml") or each.files(".json")), None):
        problem = f"{source} has its files in folders, such as {inner}."
        return InputError(problem, "Give one of those folders, or put the files together.")
    if source.is_folder():
        return role.unknown_format(
            f"{source}, which holds {some(child.name for child in source.children()) or 'nothing'},",
            Phrase("Give the file or folder of the boxes, or name its format with ", Option(role.format_option), "."),
        )
    return role.unknown_format(source)
