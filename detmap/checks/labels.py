"""Find problems in a ground truth by itself: in its boxes, its image files and its class names."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from detmap._utils.arrays import Flags, Floats, Indices
from detmap.data.dataset import GroundTruth
from detmap.data.names import name_key
from detmap.data.protocol import Protocol
from detmap.data.shapes import SHAPES
from detmap.detection.overlaps import as_detections, overlapping_pairs
from detmap.errors import Location, quote
from detmap.formats.image_sizes import known_sizes
from detmap.geometry.choose import load_shapes
from detmap.io.image_files import read_image_sizes

DUPLICATE_IOU, CONFLICT_IOU = 0.9, 0.95  # a person and their chair can have nearly the same box
TINY_LONG_SIDE, TINY_SHORT_SIDE = 3, 1  # in pixels
EDGE_MARGIN = 1.5  # in pixels: tools count from 0 or from 1, and round
ASSUMED_SIDE = 1000  # in pixels, of an image of unknown size whose boxes are normalized
_HYPHEN_IN_WORD = re.compile(r"(?<=[^\W\d])-(?=[^\W\d])")  # in "B-" and "1-2" it is no mere spacing

MEANINGS = {
    "duplicate": "an object is labeled more than once",
    "conflicting-classes": "one box has two classes",
    "zero-size": "a box has no width or no height",
    "tiny": f"a box is at most {TINY_LONG_SIDE} pixels long, or at most {TINY_SHORT_SIDE} wide",
    "outside-image": "a box reaches outside its image",
    "missing-image": "no image file, or more than one, has the image's name",
    "unreadable-image": "a file is not an image that can be opened",
    "wrong-image-size": "the stated size is not that of the image file",
    "similar-class-names": "class names differ only in letter case or spacing",
}

Example = dict[str, Any]


class Problem(NamedTuple):
    """One kind of problem, how often it occurs, and its first examples. Each example has a `description`."""

    kind: str
    count: int  # type: ignore[assignment]  # nobody needs the tuple's method of this name
    examples: list[Example]


class ProblemFinder:
    """Looks for each kind of problem, and describes the first `most` examples of it."""

    def __init__(self, ground_truth: GroundTruth, protocol: Protocol, most: int) -> None:
        """Compare objects by the protocol's shape. Their boxes must be in pixels, unless an image size is unknown."""
        self._ground_truth, self._protocol, self._most = ground_truth, protocol, most

    @cached_property
    def _sizes(self) -> Floats:
        return known_sizes(self._ground_truth)

    def in_boxes(self, is_object: Flags) -> Iterator[Problem]:
        """Check the rows that are marked as objects. The others are regions, which may have any size and position."""
        yield from self._overlaps(is_object & ~self._ground_truth.is_crowd)
        ground_truth = self._ground_truth
        boxes, limits = ground_truth.boxes.as_xywh(), self._sizes[ground_truth.image]
        if ground_truth.boxes.is_normalized:
            limits = np.nan_to_num(limits, nan=ASSUMED_SIDE)
            boxes = boxes * np.tile(limits, 2)
        short, long = np.minimum(boxes[:, 2], boxes[:, 3]), np.maximum(boxes[:, 2], boxes[:, 3])
        start, end = boxes[:, :2], boxes[:, :2] + boxes[:, 2:]
        if SHAPES[self._protocol.iou_type].replaces_box:  # at an edge, a rotated box's corners have to stick out
            start = end = (start + end) / 2
        is_outside = (start < -EDGE_MARGIN) | (end > limits + EDGE_MARGIN)
        for kind, is_bad in {
            "zero-size": short == 0,
            "tiny": (short > 0) & ((long <= TINY_LONG_SIDE) | (short <= TINY_SHORT_SIDE)),
            "outside-image": is_outside[:, 0] | is_outside[:, 1],
        }.items():
            yield from self._problem(kind, np.flatnonzero(is_bad & is_object).tolist(), self._object)

    def _overlaps(self, is_single: Flags) -> Iterator[Problem]:
        """Report each object that lies on an earlier one."""
        ground_truth = self._ground_truth
        copies = as_detections(ground_truth)
        later, earlier, iou = overlapping_pairs(
            *load_shapes(ground_truth, copies, self._protocol), self._protocol, DUPLICATE_IOU
        )
        is_pair = (earlier < later) & is_single[earlier] & is_single[later]
        is_same_class = ground_truth.label[earlier] == ground_truth.label[later]
        yield from self._pairs("duplicate", later[is_pair & is_same_class], earlier[is_pair & is_same_class])
        if ground_truth.image_labels is None:  # a federated data set, such as LVIS, allows an object several classes
            is_pair &= ~is_same_class & (iou >= CONFLICT_IOU)
            yield from self._pairs("conflicting-classes", later[is_pair], earlier[is_pair])

    def _pairs(self, kind: str, later: Indices, earlier: Indices) -> Iterator[Problem]:
        rows, first = np.unique(later, return_index=True)

        def describe(index: int) -> Example:
            other_row = int(earlier[first[index]])
            example, other = self._object(int(rows[index])), self._object(other_row)
            at = self._ground_truth.location(other_row)
            where = f"{at.unit} {at.number}" if isinstance(at, Location) else at  # the file is the same
            description = f"{example['description']}, lies on {quote(other['class'])} ({where})"
            return {**example, "other_class": other["class"], "description": description}

        return self._problem(kind, range(len(rows)), describe)

    def in_image_files(self, paths: Sequence[str]) -> Iterator[Problem]:
        """Check the file of each image, where "" stands for one that was not found."""
        stated, has_file = self._sizes, np.array(list(map(bool, paths)), bool)
        actual = np.full(stated.shape, np.nan)
        actual[has_file] = read_image_sizes(list(filter(None, paths)))

        def with_sizes(image: int) -> Example:
            example = self._image(image)
            sizes = f" is stated as {_size(stated[image])}, but its file is {_size(actual[image])}"
            example["description"] += sizes
            return {**example, "stated_size": stated[image].tolist(), "file_size": actual[image].tolist()}

        is_unreadable, differs = has_file & np.isnan(actual[:, 0]), np.abs(stated - actual).sum(axis=1) > 0
        yield from self._problem("missing-image", np.flatnonzero(~has_file).tolist(), self._image)
        yield from self._problem("unreadable-image", np.flatnonzero(is_unreadable).tolist(), self._image)
        yield from self._problem("wrong-image-size", np.flatnonzero(differs).tolist(), with_sizes)

    def in_class_names(self) -> Iterator[Problem]:
        """Report each group of similar names. An exact repeat without objects, like Roboflow's parent, is harmless."""
        classes = self._ground_truth.classes
        objects = np.bincount(self._ground_truth.label, minlength=len(classes))
        by_key = defaultdict(list)
        for label in range(len(classes)):
            by_key[name_key(_HYPHEN_IN_WORD.sub("", classes.title(label)), ignore="_")].append(label)
        groups = [
            list(map(classes.title, labels))
            for labels in by_key.values()
            if len(labels) > 1 and (len(set(map(classes.title, labels))) > 1 or np.count_nonzero(objects[labels]) > 1)
        ]

        def describe(index: int) -> Example:
            return {"names": groups[index], "description": " and ".join(map(quote, groups[index]))}

        return self._problem("similar-class-names", range(len(groups)), describe)

    def _problem(self, kind: str, cases: Sequence[int], describe: Callable[[int], Example]) -> Iterator[Problem]:
        if cases:
            yield Problem(kind, len(cases), list(map(describe, cases[: self._most])))

    def _image(self, image: int) -> Example:
        images = self._ground_truth.images
        return {"image": images.title(image), "image_id": images.ids[image], "description": quote(images.title(image))}

    def _object(self, row: int) -> Example:
        ground_truth = self._ground_truth
        example, location = self._image(int(ground_truth.image[row])), str(ground_truth.location(row))
        name = ground_truth.classes.title(int(ground_truth.label[row]))
        values, size = ground_truth.boxes[row : row + 1].as_xywh()[0], self._sizes[ground_truth.image[row]]
        if ground_truth.boxes.is_normalized and not np.isnan(size).any():  # only some other image has no size
            values = values * np.tile(size, 2)
        left, top, width, height = values.tolist()
        box = f"{width:g} x {height:g} at ({left:g}, {top:g})"
        example["description"] = f"{location}: {quote(name)}, {box} in image {example['description']}"
        numbers = {"left": left, "top": top, "width": width, "height": height}
        return {**example, "class": name, **numbers, "location": location}


def _size(size: Floats) -> str:
    return f"{size[0]:g} x {size[1]:g}"
