"""Tell whether an input that could not be read is in another format. That saves its user from the wrong advice."""

import re
from collections.abc import Mapping
from contextlib import suppress

from detmap.data.dataset import Rows
from detmap.data.options import ReadOptions
from detmap.data.validation import WITHOUT_SCORES
from detmap.errors import InputError
from detmap.formats.registry import DETECTIONS, GROUND_TRUTH, InputRole, UnknownFormatError, recognize
from detmap.io.source import Source

_BY_SUFFIX = dict.fromkeys([".tfrecord", ".tfrecords", ".record"], "TFRecord") | {".arrow": "an Arrow file"}
_BY_KEYS = {  # all of which stand near the start of a JSON file
    ("annotations", "label", "coordinates"): "CreateML's JSON",
    ("annotation", "label", "coordinates"): "CreateML's JSON",
    ("regions", "shape_attributes"): "the JSON of VIA, the VGG Image Annotator",
    ("_via_settings",): "a project of VIA, the VGG Image Annotator",
    ("objects", "geometryType"): "Supervisely's JSON",
    ("objects", "classTitle"): "Supervisely's JSON",
    ("classes", "title", "shape", "color"): "a Supervisely project",
    ("asset", "regions", "boundingBox"): "VoTT's JSON",
    ("labels", "box2d"): "BDD100K's JSON",
    ("annotation_id", "annotator"): "Label Studio's JSON-MIN, and not its JSON",
    ("rectanglelabels", "original_width"): "Label Studio's JSON-MIN, and not its JSON",
    ("FeatureCollection",): "GeoJSON",
}
_AS_JSON = "Save it with json.dump, and give the file."
_ONLY_IN_FILES = {  # formats that detmap reads, but not as a list of dicts, by the keys of a record
    ("data", "annotations"): ("Label Studio's tasks", _AS_JSON),
    ("data", "predictions"): ("Label Studio's tasks", _AS_JSON),
    ("data", "completions"): ("Label Studio's tasks", _AS_JSON),
    ("frame_id", "objects"): ("Darknet's frames", _AS_JSON),
    ("objects",): (
        "the rows of a Hugging Face data set",
        "Give the Dataset itself, or its Parquet or JSON Lines file.",
    ),
}


def other_format_error(
    error: InputError, source: object, role: InputRole[Rows], options: ReadOptions
) -> InputError | None:
    """Return a better error if a reader's own only shows that its input is in another format, or else None."""
    if not isinstance(source, Source):
        return _records_error(source)
    if options.get(role.format_option) is not None:
        return None
    if role is DETECTIONS and (name := _format_of_labels(error, source, options)):
        return role.unknown_format(source, f"It fits {name}, a format of labels without scores.", WITHOUT_SCORES)
    if name := _foreign_format(source, options.get("encoding")):
        return role.unknown_format(source, f"It looks like {name}. Export the boxes in one of those formats.")
    if isinstance(error, UnknownFormatError):
        return role.unknown_format(source, error.problem, *error.remedies)
    return None


def _format_of_labels(error: InputError, source: Source, options: ReadOptions) -> str | None:
    """Name the format of a ground truth that these detections clearly are in, unless they merely have a fault."""
    readers, encoding = GROUND_TRUTH.readers, ReadOptions(encoding=options.get("encoding"))
    with suppress(InputError):
        name, labels = recognize(source, GROUND_TRUTH, encoding)
        is_unread = name not in DETECTIONS.readers or (
            isinstance(error, UnknownFormatError) and name != recognize(source, DETECTIONS, options)[0]
        )
        if is_unread and (fits := readers[name].fits) and fits(labels, encoding):
            return name
    return None


def _records_error(records: object) -> InputError | None:
    """Return the error for a list of dicts that is in a known format other than COCO's."""
    if isinstance(records, list | tuple) and records and isinstance(records[0], Mapping):
        for keys, (name, remedy) in _ONLY_IN_FILES.items():
            if all(key in records[0] for key in keys):
                return InputError(f"the list seems to hold {name}, but a list of dicts is read only as COCO.", remedy)
    return None


def _foreign_format(source: Source, encoding: str | None) -> str | None:
    """Return what a file, or the first such file in a folder, looks like, if detmap knows of that format."""
    files = source.children() if source.is_folder() else [source]
    file = next((each for each in files if each.suffix in (*_BY_SUFFIX, ".json")), None)
    if file is None or file.size() is None:  # a pipe cannot be read again
        return None
    if file.suffix in _BY_SUFFIX:
        return _BY_SUFFIX[file.suffix]
    words = set(re.findall(r'"(\w+)"', head := file.head(encoding)))
    if head.lstrip().startswith("[") and words >= {"objects", "bbox"}:
        return "a Hugging Face data set as one list, and not as JSON Lines"
    if words & {"image_id", "images", "categories", "shapes", "result"}:  # it is a format of ours, with a fault
        return None
    return next((name for keys, name in _BY_KEYS.items() if words.issuperset(keys)), None)
