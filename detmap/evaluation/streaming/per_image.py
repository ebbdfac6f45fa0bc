"""Read whole inputs of `evaluate` that hold one object per image, as a batch of `Evaluator` does."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

import numpy as np

from detmap._utils.frozen import replace
from detmap._utils.tensors import as_array
from detmap.data.catalog import Catalog, Key
from detmap.data.dataset import GroundTruth
from detmap.data.options import Options
from detmap.data.shapes import SHAPES, IouType
from detmap.data.validation import validate_detections, validate_ground_truth
from detmap.errors import InputError, quote
from detmap.evaluation.streaming.batch import BatchRows, RowReader, named
from detmap.evaluation.streaming.ids_kernel import stated_ids
from detmap.formats.library_objects import (
    ACCEPTED,
    PATH,
    BatchFormat,
    ImageDict,
    as_image_dict,
    class_names_in,
    is_image,
    shapes_in,
)

IMAGES_PER_READ = 16  # a generator's images are let go as they are read, since their masks can be huge
_MADE_UP_PATH = r"image\d+\.jpg"  # Ultralytics' name for an array, which starts from 0 in each call
_SIGNS_OF_OTHER_INPUTS = ("__len__", "__array__", "__fspath__", "columns", "shape", "suffix")
_ACCEPTED_INPUTS = (
    "Give a path, COCO dicts, a data frame, an N x 7 array, supervision's DetectionDataset, or a list that holds for "
    f"each image {ACCEPTED}."
)

_Keyed = tuple[object, object]  # the path or id under which an image's object is held, or None, and the object


class _Images(NamedTuple):
    """One input's rows, with what it says of its images and classes."""

    rows: BatchRows
    ids: list[Key | None]
    paths: list[str | None]
    class_names: dict[Key, str]

    def catalog(self, name: str) -> Catalog | None:
        """List the images by id, or else by path. Return None if they have neither."""
        paths = list(filter(None, self.paths))
        keys = [key for key in self.ids if key is not None] or paths
        if not keys:
            return None
        if len(keys) < len(self.ids):
            raise InputError(f"only some images of {name} have an image_id or a path.", "Give it for all, or for none.")
        if len(set(keys)) < len(keys):
            repeated = Counter(keys).most_common(1)[0][0]
            raise InputError(f"the image {quote(repeated)} comes twice in {name}.", "Give each image once.")
        return Catalog(keys, paths if keys is paths else None)


def read_if_per_image(ground_truth: Any, detections: Any, options: Options) -> tuple[Any, Any, Options]:
    """Read the detections if they hold one object per image, and then also a ground truth that does.

    Return any other input as it is, and the options with the shape that the detections imply.
    """
    if (predictions := _keyed_images(detections, "the detections")) is None:
        return ground_truth, detections, options
    wanted = BatchFormat.of_predictions(options)
    first, unread = list(islice(predictions, 1)), list[IouType]()
    if options.get("iou_type") is None and first:
        own, unread = shapes_in(as_image_dict(first[0][1], wanted, "the first image of the detections"))
        options = {**options, "iou_type": own}
    read = _read(chain(first, predictions), detections, wanted, options, "predictions")
    if (targets := _keyed_images(ground_truth, "the ground truth")) is None:
        images = read.catalog("the detections")
    else:
        ground_truth, in_given_order = _as_ground_truth(targets, ground_truth, options)
        # A path cannot find an image that has only a number.
        is_findable = in_given_order.names is not None or (not in_given_order.is_open and None not in read.ids)
        images = read.catalog("the detections") if is_findable else None
        if images is None and len(read.ids) == len(in_given_order):
            images = in_given_order
    if images is None:
        raise InputError(
            "nothing tells which image of the ground truth each item of the detections belongs to.",
            "Give a dict from each image's path or id to its detections.",
            "Give both inputs as lists of the same length and in the same order.",
        )
    rows = read.rows.as_detections(images.ids, wanted)
    validate_detections(rows)
    # A model's class is looked up by name, and only if it was detected.
    rows = replace(rows, images=images, classes=named(rows.classes.ids, read.class_names), unread_shapes=tuple(unread))
    return ground_truth, rows, options


def ground_truth_if_per_image(source: Any, options: Options) -> Any:
    """Read a ground truth that holds one object per image, and return any other as it is."""
    targets = _keyed_images(source, "the ground truth")
    return source if targets is None else _as_ground_truth(targets, source, options)[0]


def _keyed_images(given: Any, name: str) -> Iterator[_Keyed] | None:
    """Return the images of an input, or None if it is of another kind, which the readers of formats may take."""
    if hasattr(given, "image_paths") and hasattr(given, "annotations"):  # iterating over it would load the images
        return ((path, given.annotations[path]) for path in given.image_paths)
    if isinstance(given, Mapping):
        is_keyed = "annotations" not in given and is_image(next(iter(given.values()), None))
        return iter(given.items()) if is_keyed else None
    if is_image(given):
        return iter([(None, given)])
    if isinstance(given, Iterator) or (isinstance(given, list | tuple) and given and is_image(given[0])):
        return zip(repeat(None), given)
    if isinstance(given, list | tuple) and given and not _is_record(given[0]):
        raise InputError(f"the first item of {name} is a {type(given[0]).__name__}.", _ACCEPTED_INPUTS)
    if given is not None and not any(hasattr(given, each) for each in _SIGNS_OF_OTHER_INPUTS):
        raise InputError(f"detmap cannot read a {type(given).__name__} as {name}.", _ACCEPTED_INPUTS)
    return None


def _is_record(item: object) -> bool:
    """Tell whether the item of a list may be one detection, or a part of one."""
    if isinstance(item, list | tuple):
        return not any(isinstance(each, list | tuple | Mapping) or is_image(each) for each in item)
    return isinstance(item, Mapping) or np.isscalar(item) or getattr(item, "ndim", 2) < 2


def _read(keyed: Iterator[_Keyed], source: object, wanted: BatchFormat, options: Options, name: str) -> _Images:
    shape = SHAPES[options.get("iou_type") or "bbox"]
    wanted, parts = wanted._replace(shape=shape), []
    ids: list[Key | None] = []
    paths: list[str | None] = []
    class_names: dict[Key, str] = dict(enumerate(getattr(source, "classes", ())))
    while chunk := list(islice(keyed, IMAGES_PER_READ)):
        images = [
            _with_key(as_image_dict(image, wanted, f"image {at} of the {name}"), key)
            for at, (key, image) in enumerate(chunk, len(ids))
        ]
        if name == "predictions" and options.get("no_scores"):
            images = [{**image, "scores": np.ones(as_array(image.get("labels", ()), name).size)} for image in images]
        parts.append(RowReader(name, shape, first_image=len(ids)).read(images))
        ids += stated_ids(images, name)
        paths += [image.get(PATH) for image in images]
        class_names = {**class_names_in(images), **class_names}
    if not parts:
        raise InputError(f"the {name} have no images.", "A generator can be read only once.")
    if len(set(paths)) < len(paths) and all(re.fullmatch(_MADE_UP_PATH, path or "") for path in paths):
        paths = [None] * len(paths)
    return _Images(BatchRows.join(parts), ids, paths, class_names)


def _with_key(image: ImageDict, key: object) -> ImageDict:
    if isinstance(key, str | os.PathLike):
        return {**image, "image_id": None, PATH: os.fspath(key)}
    return image if key is None else {**image, "image_id": key}


def _as_ground_truth(targets: Iterator[_Keyed], source: object, options: Options) -> tuple[GroundTruth, Catalog]:
    """Return the ground truth, and its images in the order given. Their catalog is open if they have no id or path."""
    wanted = BatchFormat.of_targets(options)
    read = _read(targets, source, wanted, options, "targets")
    images = read.catalog("the ground truth") or Catalog(range(len(read.ids)), is_open=True)
    rows = read.rows.as_ground_truth(images.ids, wanted)
    validate_ground_truth(rows)
    ids = Catalog([*read.class_names, *rows.classes.ids]).sorted_ids()
    classes = replace(named(ids, read.class_names), is_open=not hasattr(source, "classes"))
    rows = rows.with_classes(classes, classes.find_ids(rows.classes.ids))
    return replace(rows, images=replace(images, is_open=False)).in_order(), images
