"""The outline of a ground truth: its images and listed classes, without its objects.

A submission is checked against the outline alone, and a kit holds nothing more than it and a sample made from it.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from detmap.data.boxes import Boxes
from detmap.data.catalog import Catalog, Key
from detmap.data.dataset import GroundTruth, Origin
from detmap.data.options import Options, ReadOptions
from detmap.data.protocol import Protocol
from detmap.data.shapes import SHAPES
from detmap.detection.align import listed_classes
from detmap.errors import InputError, some
from detmap.formats.read import load_ground_truth
from detmap.io.keys import class_key
from detmap.io.source import Source
from detmap.leaderboard.settings import CompetitionSettings
from detmap.leaderboard.submission import as_csv


def with_listed_classes(ground_truth: GroundTruth, listed: Sequence[Key], allows_others: bool) -> GroundTruth:
    """Select the host's classes from those of the ground truth. If that lists none, they become its list.

    `allows_others` tells whether a submission may have further classes.
    """
    name = ground_truth.origin.name
    if not ground_truth.classes.is_open:
        selected = ground_truth.select_classes(listed_classes(ground_truth.classes, name, listed))
        is_selection = len(selected.classes) < len(ground_truth.classes)
    else:
        keys = list(dict.fromkeys(class_key(str(key)) or key for key in listed))
        classes = Catalog(keys, list(map(str, keys)) if str in map(type, keys) else None)
        classes = classes.take(classes.order_by_id())
        indices = classes.find_ids(ground_truth.classes.ids)
        if indices.min(initial=0) < 0 and np.count_nonzero(indices >= 0) < len(classes):
            unlisted = some(map(ground_truth.classes.title, np.flatnonzero(indices < 0).tolist()))
            raise InputError(f"{name} has the classes {unlisted}, which are not listed, and lacks some that are.")
        selected = ground_truth.with_classes(classes, indices)
        is_selection = allows_others or bool(indices.min(initial=0) < 0)
    counts_from_zero = ground_truth.classes.counts_from_zero
    classes = replace(selected.classes, counts_from_zero=counts_from_zero, is_selection=is_selection)
    return replace(selected, classes=classes, with_all_classes=ground_truth)


def outline_of(ground_truth: GroundTruth) -> GroundTruth:
    """Remove the objects. Unlisted classes are known only from the objects, so only whether they have names is kept."""
    classes = _with_parents_renamed(ground_truth)
    if classes.is_open:
        classes = replace(classes, ids=[], names=None if classes.names is None else [])
    return replace(
        ground_truth.where(np.zeros(len(ground_truth), bool)),
        origin=Origin("the competition"),
        classes=classes,
        image_sizes=None if ground_truth.boxes.is_normalized else ground_truth.image_sizes,
        shapes=None,
        shape_source=None,
        attribute_sources=(),
        image_labels=None,
        with_all_classes=None,
        notices=(),
    )


def _with_parents_renamed(ground_truth: GroundTruth) -> Catalog:
    """Rename the parent class that Roboflow lists under the name of a real class. It never has objects."""
    names = ground_truth.classes.names
    if names is None or len(set(names)) == len(names):
        return ground_truth.classes
    used = set(np.flatnonzero(np.bincount(ground_truth.label)).tolist())
    taken = {names[index] for index in used}
    distinct = [f"{name} (parent)" if index not in used and name in taken else name for index, name in enumerate(names)]
    return replace(ground_truth.classes, names=distinct)


def outline_as_json(outline: GroundTruth) -> str:
    """Write a COCO file without annotations. The facts that COCO has no key for stand under `info`."""
    images = _records(outline.images, "file_name")
    if outline.image_sizes is not None:
        for image, (width, height) in zip(images, outline.image_sizes.tolist(), strict=True):
            if not np.isnan(width + height):
                image |= {"width": width, "height": height}
    info = {
        "normalized": outline.boxes.is_normalized,
        "classes_have_names": outline.classes.names is not None,
        "classes_count_from_zero": outline.classes.counts_from_zero,
    }
    if outline.classes.counts_from_zero and outline.classes.is_selection:
        info["classes_are_selection"] = True
    return json.dumps({"info": info, "images": images, "categories": _records(outline.classes, "name")})


def _records(catalog: Catalog, name_key: str) -> list[dict[str, object]]:
    if not catalog.names:
        return [{"id": key} for key in catalog.ids]
    return [{"id": key, name_key: name} for key, name in zip(catalog.ids, catalog.names, strict=True)]


def read_outline(source: Source, options: ReadOptions) -> GroundTruth | None:
    """Read a COCO file that lists images but no annotations. Return None for any other ground truth."""
    if source.suffix != ".json":
        return None
    text = source.read_text(options.get("encoding"))
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):  # the usual reader then says what is wrong
        return None
    if not isinstance(document, dict) or document.get("annotations"):
        return None
    info = document["info"] if isinstance(document.get("info"), dict) else {}
    if info.get("classes_have_names"):
        options = {**options, "names": None}  # or they would become the list of classes
    outline = load_ground_truth({**document, "annotations": []}, options).as_normalized(bool(info.get("normalized")))
    counts_from_zero, is_selection = bool(info.get("classes_count_from_zero")), bool(info.get("classes_are_selection"))
    classes = replace(outline.classes, counts_from_zero=counts_from_zero, is_selection=is_selection)
    if info.get("classes_have_names") and not len(classes):
        classes = replace(classes, names=[])
    return replace(outline, classes=classes, split=options.get("split"))


def sample_submission(outline: GroundTruth, settings: CompetitionSettings, protocol: Protocol) -> tuple[str, str]:
    """Make up a submission with one detection in each of the first images. Return its file name and its text."""
    options, images = settings.options, outline.images.ids
    is_normalized = options.get("normalized") or outline.boxes.is_normalized
    box = Boxes(np.array([[1, 2, 4, 3]]) / (16 if is_normalized else 0.25), "xywh")
    label, scores = _first_class(outline, options), [0.9, 0.5, 0.1]
    if settings.prediction_string is not None:
        from detmap.formats.prediction_string import COLUMN

        grouping = settings.grouping()
        cells = [grouping.write(label, box.as_format(grouping.box_format)[0].tolist(), score) for score in scores]
        cells += [settings.no_boxes or ""] * len(images)
        return "sample_submission.csv", as_csv([("image_id", COLUMN), *zip(images, cells, strict=False)])
    left, top, right, bottom = box.as_format("xyxy")[0].tolist()
    outline_points = [left, top, right, top, right, bottom, left, bottom]
    shapes = {"segmentation": [outline_points], "keypoints": [left, top, 1] * len(protocol.sigmas or range(17))}
    shape, record = SHAPES[protocol.iou_type], {"bbox": box.as_format(options.get("box_format") or "xywh")[0].tolist()}
    if not shape.is_upright_box:
        record |= {shape.coco_key: shapes[shape.coco_key]} if shape.coco_key in shapes else {"poly": outline_points}
    records = [
        json.dumps({"image_id": image, "category_id": label, **record, "score": score})
        for image, score in zip(images, scores, strict=False)
    ]
    return "sample_submission.json", "[\n" + ",\n".join(records) + "\n]\n"


def _first_class(outline: GroundTruth, options: Options) -> Key:
    """Return how a submission writes the first class."""
    classes, class_map = outline.classes, options.get("class_map")
    first: Key = classes.ids[0] if len(classes) else 0 if classes.names is None else "object"
    if isinstance(class_map, Mapping) and class_map:
        first = next(iter(class_map))
    elif class_map or options.get("names"):
        first = 0
    return int(first) - (options.get("class_offset") or 0) if str(first).isdecimal() else first
