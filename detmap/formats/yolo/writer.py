"""Write YOLO: one text file per image under `labels/`, and for a ground truth its class names and image sizes."""

import io
import sys
from typing import cast

import numpy as np
import yaml

from detmap.data.catalog import Catalog
from detmap.data.dataset import Annotations, Detections, GroundTruth
from detmap.data.shapes.masks import Masks
from detmap.data.shapes.poses import Poses
from detmap.data.shapes.rotated import RotatedBoxes
from detmap.errors import InputError, Notice, Option, Phrase, counted, more_like_it, quote
from detmap.formats import writing
from detmap.formats.folders import extension_of
from detmap.formats.image_sizes import known_sizes
from detmap.formats.registry import Output
from detmap.formats.yolo.invalid import is_outside
from detmap.io.output import print_csv

_LARGEST_KEPT_NUMBER = 99_999


def write_ground_truth(ground_truth: GroundTruth) -> Output:
    """Return a label file per image, with `data.yaml`, `classes.txt` and `image_sizes.csv`."""
    notices = _losses(ground_truth)
    ground_truth = ground_truth.where(~ground_truth.is_crowd)
    stems = writing.file_stems(ground_truth.images, notices)
    boxes = writing.in_units(ground_truth, ground_truth, is_normalized=True).as_format("cxcywh")
    if outside := int(np.count_nonzero(is_outside(boxes))):
        notices.append(Notice(f"Kept {counted(outside, 'box')} far past the edge. Ultralytics skips such images."))
    files = _label_files(ground_truth, stems, _coordinates(ground_truth, ground_truth, notices))
    files |= _class_files(ground_truth, notices)
    if not np.isnan(known_sizes(ground_truth).sum(axis=1)).all():
        files["image_sizes.csv"] = _size_table(ground_truth, stems)
        remedy = Phrase("Pass that file as ", Option("image_sizes"), ".")
        notices.append(Notice("YOLO has no image sizes, so they are in image_sizes.csv.", remedy))
    return Output(files, len(ground_truth), notices)


def write_detections(ground_truth: GroundTruth, detections: Detections) -> Output:
    """Return a file of predictions per image, with the score last."""
    notices: list[Notice] = []
    coordinates = _coordinates(detections, ground_truth, notices)
    numbers = [[*row, score] for row, score in zip(coordinates, detections.score.tolist(), strict=True)]
    files = _label_files(detections, writing.file_stems(ground_truth.images, notices), numbers)
    return Output(files, len(detections), notices)


def _coordinates(rows: Annotations, ground_truth: GroundTruth, notices: list[Notice]) -> list[list[float]]:
    """Return each row's normalized numbers: a box, a polygon, four corners, or a box and keypoints."""
    shapes = writing.shapes_in_units(rows, ground_truth, is_normalized=True)
    if isinstance(shapes, Masks):
        return _polygons(rows, shapes, notices)
    if isinstance(shapes, RotatedBoxes):
        return list(shapes.corners.tolist())
    boxes = writing.in_units(rows, ground_truth, is_normalized=True).as_format("cxcywh")
    return list((np.column_stack([boxes, shapes.flat()]) if isinstance(shapes, Poses) else boxes).tolist())


def _polygons(rows: Annotations, masks: Masks, notices: list[Notice]) -> list[list[float]]:
    """Return one polygon per mask. Its parts are joined by lines there and back, which add no pixel."""
    if len(others := np.flatnonzero(~masks.is_polygon())):
        raise InputError(
            f"YOLO holds a mask as a polygon, and this one is RLE or missing{more_like_it(len(others))}.",
            Phrase("To write boxes, pass ", Option(iou_type="bbox"), "."),
            location=rows.location(others[0]),
        )
    parts = cast(list[list[list[float]]], masks.tolist())
    if joined := sum(len(own) > 1 for own in parts):
        problem = f"Joined the polygons of {counted(joined, 'mask')} into one. Where they overlap, it has a hole."
        notices.append(Notice(problem))
    return [
        own[0] if len(own) == 1 else [number for part in own for number in (*part, *part[:2], *own[0][:2])]
        for own in parts
    ]


def _class_numbers(classes: Catalog) -> list[int]:
    """Number the classes from 0, unless they have only numbers, which they then keep."""
    numbers = [key for key in classes.ids if isinstance(key, int) and 0 <= key <= _LARGEST_KEPT_NUMBER]
    return numbers if classes.names is None and len(numbers) == len(classes) else list(range(len(classes)))


def _label_files(rows: Annotations, stems: list[str], numbers: list[list[float]]) -> dict[str, str]:
    pairs = zip(np.array(_class_numbers(rows.classes), np.int64)[rows.label].tolist(), numbers, strict=True)
    lines = [f"{label} {' '.join(map(repr, row))} ".replace(".0 ", " ")[:-1] + "\n" for label, row in pairs]
    by_image = writing.grouped(lines, rows.image, len(stems))
    return {f"labels/{stem}.txt": "".join(own) for stem, own in zip(stems, by_image, strict=True)}


def _class_files(ground_truth: GroundTruth, notices: list[Notice]) -> dict[str, str]:
    classes = ground_truth.classes
    numbers, titles = _class_numbers(classes), writing.titles_of(classes)
    settings: dict[str, object] = {"train": "images", "val": "images", "nc": max(numbers, default=-1) + 1}
    if isinstance(poses := ground_truth.shapes, Poses):
        settings["kpt_shape"] = [poses.points.shape[1], 3]
        settings |= {"kpt_oks_sigmas": list(poses.sigmas)} if poses.sigmas else {}
    files = {}
    if classes.names is not None or numbers != list(classes.ids):
        if moved := [index for index, key in enumerate(classes.ids) if isinstance(key, int) and key != index]:
            example = f"{quote(titles[moved[0]])} was {classes.ids[moved[0]]} and is {moved[0]}"
            notices.append(Notice(f"YOLO numbers classes from 0 without gaps: {example}."))
        names = ["".join(each if each.isprintable() else "_" for each in title) or "_" for title in titles]
        notices += writing.renaming_notices(titles, names, "class", titles)
        settings["names"] = dict(enumerate(names))
        files["classes.txt"] = "".join(f"{name}\n" for name in names)
    return {"data.yaml": yaml.safe_dump(settings, sort_keys=False, allow_unicode=True, width=sys.maxsize), **files}


def _size_table(ground_truth: GroundTruth, stems: list[str]) -> str:
    sizes, file_names = known_sizes(ground_truth), writing.image_file_names(ground_truth.images)
    sized = np.flatnonzero(~np.isnan(sizes.sum(axis=1))).tolist()
    names = [stems[image] + extension_of(file_names[image]) for image in sized]
    names = [name if name[0].isalnum() else f"./{name}" for name in names]  # `./=1` is no spreadsheet formula
    table = io.StringIO()
    print_csv(table, ["file_name", "width", "height"], zip(names, *map(writing.as_text, sizes[sized].T), strict=True))
    return table.getvalue()


def _losses(ground_truth: GroundTruth) -> list[Notice]:
    notices = writing.area_notices(ground_truth.where(~ground_truth.is_crowd), "YOLO")
    if crowds := int(np.count_nonzero(ground_truth.is_crowd)):
        notices.append(Notice(f"YOLO has no crowds, so they are left out: {counted(crowds, 'box')}."))
    if count := int(np.count_nonzero(ground_truth.is_difficult & ~ground_truth.is_crowd)):
        notices.append(Notice(f"YOLO has no difficult flag, so these are ordinary objects: {counted(count, 'box')}."))
    return notices
