"""YOLO: one text file per image, of normalized rows `class center-x center-y width height [score]`.

A row may have a polygon's points or four corners in place of the box, or keypoints after it: `layout.py` tells which.
"""

import os
from contextlib import suppress
from dataclasses import replace

import numpy as np

from detmap._utils.arrays import Indices
from detmap.data.boxes import LARGEST_NORMALIZED
from detmap.data.catalog import Catalog
from detmap.data.dataset import Detections, GroundTruth
from detmap.data.options import ReadOptions
from detmap.data.validation import refuse_rows
from detmap.errors import InputError, Option, Phrase
from detmap.formats.class_names import YAML_SUFFIXES, names_in, read_names, with_class_list
from detmap.formats.folders import images_named_by, sample_rows, text_files
from detmap.formats.image_sizes import with_background_notice
from detmap.formats.registry import ReaderOptions
from detmap.formats.yolo.data_yaml import DataYaml, Skeleton, read_data_yaml
from detmap.formats.yolo.dataset import find_split, is_dataset
from detmap.formats.yolo.invalid import invalid_images
from detmap.formats.yolo.layout import BOX, LABEL, label_layout, prediction_layout, scores_of, skeleton_of_labels
from detmap.formats.yolo.shapes import RowShapes
from detmap.io.keys import classes_of, coded_numbers, is_number
from detmap.io.scanner.lines import NumberRows, read_number_rows
from detmap.io.source import Source, as_source

_SURELY_PIXELS = 10
_SAMPLE_FILES = 100


def fits_ground_truth(source: Source, options: ReadOptions) -> bool:
    """Recognize a data set by its layout, or a folder of labels by its rows."""
    folder = source.folder("labels") or source
    is_labels = folder.name.lower() == "labels" or bool(folder.files(".txt"))
    return is_dataset(source) or (is_labels and _has_yolo_rows(folder, options))


def fits_detections(source: Source, options: ReadOptions) -> bool:
    """Recognize predictions by their rows, unless the options describe plain text."""
    normalized = options.get("normalized")
    if normalized is False or (normalized and options.get("box_format")):
        return False
    return _has_yolo_rows(source.folder("labels") or source, options)


def _has_yolo_rows(source: Source, options: ReadOptions) -> bool:
    """Tell whether most of the first rows are a whole number and a normalized box."""
    rows = sample_rows(source, options)
    fitting = sum(
        len(row) >= 5
        and all(map(is_number, row[:5]))
        and float(row[0]).is_integer()
        and all(abs(float(word)) <= LARGEST_NORMALIZED for word in row[1:5])
        for row in rows
    )
    return 2 * fitting > len(rows)


def read_ground_truth(source: Source, options: ReadOptions) -> GroundTruth:
    """Read the labels of one split. Its masks or poses are made when they are first needed."""
    split = find_split(source, options)
    rows = read_number_rows(source, split.label_files, LABEL, options.get("encoding"))
    layout = label_layout(rows, split.settings.skeleton, options)
    shapes = RowShapes(rows, layout, options.get("gt_normalized") is not False)
    classes, label = _classes(rows)
    ground_truth = GroundTruth(
        origin=shapes.origin(),
        images=split.images,
        classes=classes,
        image=rows.file,
        label=label,
        boxes=shapes.boxes(options.get("gt_box_format")),
        is_crowd=np.zeros(len(label), bool),
        is_difficult=np.zeros(len(label), bool),
        split=split.name,
        notices=tuple(split.notices),
    )
    if options.get("gt_normalized") is None:
        _refuse_pixels(ground_truth)
    invalid = invalid_images(ground_truth, shapes, has_stated_sizes=options.get("image_sizes") is not None)
    ground_truth = shapes.give_to_ground_truth(replace(ground_truth, invalid_images=invalid), options.get("iou_type"))
    ground_truth = with_background_notice(ground_truth, len(split.images) - len(split.label_files))
    return _with_listed_classes(ground_truth, split.settings, options)


def read_detections(source: Source, options: ReaderOptions) -> Detections:
    """Read a folder of predictions. A track id after the score is skipped."""
    folder = source.folder("labels") or source
    files = text_files(folder, options)
    rows = read_number_rows(folder, [file for _, file in files], f"{LABEL} score", options.get("encoding"))
    layout = prediction_layout(rows, _skeleton(rows, options), options)
    shapes = RowShapes(rows, layout, options.get("normalized") is not False)
    score = scores_of(rows, layout, options)
    classes, label = _classes(rows)
    names = None if options.get("names") is not None else names_in(folder, options)
    if names and all(isinstance(key, int) and 0 <= key < len(names) for key in classes.ids):
        classes = Catalog(classes.ids, [names[int(key)] for key in classes.ids])
    detections = Detections(
        origin=shapes.origin(),
        images=images_named_by(files),
        classes=classes,
        image=rows.file,
        label=label,
        boxes=shapes.boxes(options.get("box_format")),
        score=score,
        score_column=(options.get("score_column") or "last") if (layout.counts == BOX).all() else None,
    )
    return shapes.give_to_detections(detections, options.get("iou_type"))


def _skeleton(predictions: NumberRows, options: ReaderOptions) -> Skeleton | None:
    """Find the keypoints of predictions that are longer than a box, in the option `names` or in the ground truth."""
    if predictions.counts.max(initial=0) <= BOX + 3:
        return None
    names, given = options.get("names"), options.get("ground_truth")
    file = as_source(names) if isinstance(names, str | os.PathLike) else None
    if file and file.suffix in YAML_SUFFIXES and (skeleton := read_data_yaml(file, options).skeleton):
        return skeleton
    if isinstance(given, GroundTruth) and isinstance(given.shape_source, RowShapes):
        return given.shape_source.layout.skeleton
    if isinstance(given, str | os.PathLike | Source):
        source = as_source(given)
        with suppress(InputError):  # the ground truth's own reader reports its faults
            if is_dataset(source) or (source.is_folder() and fits_ground_truth(source, options)):
                split = find_split(source, options)
                sample = read_number_rows(source, split.label_files[:_SAMPLE_FILES], LABEL, options.get("encoding"))
                named: ReaderOptions = {**options, "gt_format": options.get("gt_format") or options.get("dt_format")}
                return split.settings.skeleton or skeleton_of_labels(sample, named)
    return None


def _classes(rows: NumberRows) -> tuple[Catalog, Indices]:
    classes, label = classes_of(coded_numbers(rows.column(0)), rows.origin)
    return replace(classes, counts_from_zero=True), label


def _refuse_pixels(ground_truth: GroundTruth) -> None:
    values = ground_truth.boxes.values
    if values.max(initial=0) > _SURELY_PIXELS:
        remedy = Phrase("YOLO's boxes are normalized. If all are in pixels, pass ", Option(gt_normalized=False), ".")
        refuse_rows(ground_truth, values.max(axis=1) > _SURELY_PIXELS, "box", values, remedy)


def _with_listed_classes(ground_truth: GroundTruth, settings: DataYaml, options: ReadOptions) -> GroundTruth:
    """Prefer the data set's own names to the option `names`, which may be in the order of a model."""
    names = settings.names or read_names(options)
    count = len(names) if names else settings.class_count
    return ground_truth if count is None else with_class_list(ground_truth, Catalog(range(count), names), options)
