"""Recognise a format, read it, and check the columns."""

import importlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

from detmap.dataset import Detections, GroundTruth
from detmap.errors import InputError, quote, some
from detmap.formats import array, coco
from detmap.formats.class_names import read_names, with_names
from detmap.formats.options import Reading, check_reading
from detmap.formats.source import PathLike, Source
from detmap.parallel import thread_limit
from detmap.validation import validate_detections, validate_ground_truth

# Each format's module is imported only when it is needed.
GROUND_TRUTH_FORMATS = {"coco": "coco", "voc": "voc", "text": "text"}
DETECTION_FORMATS = {"coco": "coco", "voc": "voc_results", "text": "text"}

GroundTruthLike = GroundTruth | PathLike | Source | Mapping[str, Any]
DetectionsLike = Detections | PathLike | Source | Mapping[str, Any] | Sequence[Any] | Any


def read_ground_truth(
    source: GroundTruthLike, *, threads: int | None = None, **reading: Unpack[Reading]
) -> GroundTruth:
    """Read a ground truth once, to score against it many times.

    `source` is a file, a folder or a COCO dict. Of the keywords of `evaluate`, these matter here:
    `gt_format`, `gt_box_format`, `split`, `names`, `encoding` and `ignore_unknown`.
    """
    check_reading(reading)
    with thread_limit(threads):
        return load_ground_truth(source, reading)


def load_ground_truth(source: GroundTruthLike, reading: Reading, results_split: str | None = None) -> GroundTruth:
    """`results_split` is the image set that the detections' files are named after."""
    if isinstance(source, GroundTruth):
        return with_names(source, read_names(reading), reading)
    if isinstance(source, Mapping):
        truth = coco.read_ground_truth(source, reading)
    elif isinstance(source, str | os.PathLike | Source):
        source = source if isinstance(source, Source) else Source(source)
        name = reading.get("gt_format") or _recognise_ground_truth(source)
        hints = {"results_split": results_split} if name == "voc" else {}
        truth = _module(GROUND_TRUTH_FORMATS, name, "--gt-format").read_ground_truth(source, reading, **hints)
    else:
        raise InputError(f"the ground truth is a {type(source).__name__}, but must be a path or a COCO dict.")
    validate_ground_truth(truth)
    truth = with_names(truth, read_names(reading), reading)
    return truth.select_images(truth.images.order_by_id()).select_classes(truth.classes.order_by_id())


def load_detections(source: DetectionsLike, reading: Reading) -> Detections:
    if isinstance(source, Detections):
        return source
    if isinstance(source, str | os.PathLike | Source):
        source = source if isinstance(source, Source) else Source(source)
        name = reading.get("dt_format") or _recognise_detections(source)
        detections: Detections = _module(DETECTION_FORMATS, name, "--dt-format").read_detections(source, reading)
    elif isinstance(source, Mapping) or (
        isinstance(source, list | tuple) and source and isinstance(source[0], Mapping)
    ):
        detections = coco.read_detections(source, reading)
    else:
        detections = array.read_detections(source, reading)
    validate_detections(detections)
    if (normalized := reading.get("normalized")) is not None:
        detections = replace(detections, boxes=replace(detections.boxes, is_normalized=normalized))
    return detections


def _module(formats: dict[str, str], name: str, flag: str) -> Any:
    if name not in formats:
        raise InputError(f"{flag} is {quote(name)}, but must be one of {', '.join(formats)}.")
    return importlib.import_module(f"detmap.formats.{formats[name]}")


def _recognise_ground_truth(source: Source) -> str:
    if not source.is_folder():
        return {".xml": "voc", ".txt": "text"}.get(source.suffix, "coco")
    from detmap.formats.voc_tree import find_tree

    suffixes = {child.suffix for child in source.children()}
    if ".xml" in suffixes or find_tree(source):
        return "voc"
    if ".txt" in suffixes:
        return "text"
    raise _unrecognised(source, "VOC XML files, a VOCdevkit tree, or one text file per image")


def _recognise_detections(source: Source) -> str:
    if not source.is_folder() and source.suffix != ".txt":
        if source.suffix == ".xml":
            raise InputError(f"{source} has no scores. Give the ground truth first and the detections second.")
        return "coco"
    from detmap.formats.voc_results import is_result_file, result_folder

    if any(map(is_result_file, result_folder(source).files(".txt"))):
        return "voc"
    if source.files(".txt") or not source.children():
        return "text"
    raise _unrecognised(source, "VOC devkit result files, or one text file per image")


def _unrecognised(folder: Source, expected: str) -> InputError:
    found = some(child.name for child in folder.children()) or "nothing"
    return InputError(f"{folder} holds {found}. Expected {expected}; for COCO JSON, give the file itself.")
