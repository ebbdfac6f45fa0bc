"""Formats that detmap knows of but does not read. Naming one saves its user from advice on another format."""

import re
from collections.abc import Mapping

from detmap.errors import InputError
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


def refusal_of_records(records: object) -> InputError | None:
    """Return the error for a list of dicts that is in a known format other than COCO's, or None for any other input."""
    if isinstance(records, list | tuple) and records and isinstance(records[0], Mapping):
        for keys, (name, remedy) in _ONLY_IN_FILES.items():
            if all(key in records[0] for key in keys):
                return InputError(f"the list seems to hold {name}, but a list of dicts is read only as COCO.", remedy)
    return None


def foreign_format(source: Source, encoding: str | None) -> str | None:
    """Return what a file, or the first such file in a folder, looks like, if it is one of these formats."""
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
