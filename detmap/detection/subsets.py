"""Find the objects, detections and images that meet the conditions of a protocol's subsets."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from detmap._utils.arrays import Flags, Floats
from detmap.data.attributes import MISSING, Attribute, Owner, Value
from detmap.data.dataset import Annotations, Detections, GroundTruth
from detmap.data.protocol import Condition, Protocol
from detmap.errors import GIVE_IMAGE_SIZES, InputError, Option, Phrase, more_like_it, quote
from detmap.ranking.order_kernel import group_rows

BOX_FIELDS = ("box_left", "box_top", "box_right", "box_bottom", "box_width", "box_height")
_TESTS = {"min": operator.ge, "max": operator.le, "above": operator.gt, "below": operator.lt}

Column = Floats | Attribute


class Members(NamedTuple):
    """What belongs to one subset."""

    objects: Flags
    detections: Flags | None  # None if all do
    images: Flags


def members_of_subsets(
    ground_truth: GroundTruth, detections: Detections, protocol: Protocol, is_sought: Flags, is_removed: Flags | None
) -> list[Members]:
    """Apply each subset's conditions to the objects that are sought, and to the detections that are not removed."""
    fields = _Fields(ground_truth, detections, protocol, is_sought, is_removed)
    of_objects, of_detections, of_images = map(cache, (fields.of_objects, fields.of_detections, fields.of_images))
    members = []
    for subset in protocol.subsets.values():
        images = _meet_all(subset.images, of_images, len(ground_truth.images))
        objects = _meet_all(subset.objects, of_objects, len(ground_truth)) & is_sought & images[ground_truth.image]
        is_kept = _meet_all(subset.detections, of_detections, len(detections)) & images[detections.image]
        members.append(Members(objects, None if is_kept.all() else is_kept, images))
    return members


def _meet_all(conditions: Mapping[str, Condition], column_of: Callable[[str, bool], Column], rows: int) -> Flags:
    meets = np.ones(rows, bool)
    for name, condition in conditions.items() if rows else ():
        limits = [(test, limit) for key, test in _TESTS.items() if (limit := getattr(condition, key)) is not None]
        column = column_of(name, bool(limits))
        for test, limit in limits:
            meets &= test(column.numbers() if isinstance(column, Attribute) else column, limit)
        if condition.one_of is not None:
            meets &= _is_one_of(
                column if isinstance(column, Attribute) else Attribute.of(name, "object", column), condition.one_of
            )
    return meets


def _is_one_of(attribute: Attribute, listed: Sequence[Value]) -> Flags:
    """Mark the rows that have a listed value. A number and the text that spells it are the same."""
    wanted = {*listed, *(Attribute.of("", "object", [each]).tolist()[0] for each in listed)}
    wanted |= {f"{each:g}" for each in wanted if isinstance(each, float)}
    is_listed: Flags = np.array([*(value in wanted for value in attribute.values), False])[attribute.codes]
    return is_listed


class _Fields(NamedTuple):
    """Looks up a field by name. With `needs_numbers`, every row that matters must hold a number."""

    ground_truth: GroundTruth
    detections: Detections
    protocol: Protocol
    is_sought: Flags
    is_removed: Flags | None

    def of_objects(self, name: str, needs_numbers: bool) -> Column:
        if name in BOX_FIELDS:
            return self._of_boxes(self.ground_truth, name)
        return self._attribute(name, "object", self.is_sought, needs_numbers)

    def of_detections(self, name: str, _needs_numbers: bool) -> Column:
        if name in BOX_FIELDS:
            return self._of_boxes(self.detections, name)
        if name != "row":
            problem = f"detections have no field {quote(name)}. Their fields: {', '.join(BOX_FIELDS)}, row."
            raise InputError(problem, location=f"protocol {self.protocol.name}")
        image = self.detections.image
        among = None if self.is_removed is None else np.flatnonzero(~self.is_removed).astype(np.int32)
        rows, starts = group_rows(image, len(self.detections.images), among)
        number = np.ones(len(image))
        number[rows] += np.arange(len(rows)) - starts[image[rows]]
        return number

    def of_images(self, name: str, needs_numbers: bool) -> Column:
        images = self.ground_truth.images
        if name == "objects":
            return np.bincount(self.ground_truth.image, minlength=len(images)).astype(np.float64)
        return self._attribute(name, "image", np.ones(len(images), bool), needs_numbers)

    def _of_boxes(self, rows: Annotations, name: str) -> Floats:
        if rows.boxes.is_normalized:
            raise InputError(
                f"protocol {self.protocol.name} needs {name} in pixels, but boxes are normalized.", GIVE_IMAGE_SIZES
            )
        index = BOX_FIELDS.index(name)
        return rows.boxes.as_format("xyxy")[:, index] if index < 4 else rows.boxes.sizes()[index - 4]

    def _attribute(self, name: str, owner: Owner, matters: Flags, needs_numbers: bool) -> Attribute:
        ground_truth, is_id = self.ground_truth, (owner, name) == ("image", "id")
        attribute = Attribute.of(name, owner, ground_truth.images.ids) if is_id else ground_truth.attribute(name, owner)
        problem = f"protocol {self.protocol.name} selects {owner}s by {quote(name)}"
        if attribute is None and matters.any():
            remedies = "Give the benchmark's own ground truth.", Phrase("Choose another ", Option("protocol"), ".")
            raise InputError(f"{problem}, but no {owner} of {ground_truth.origin.name} has that field.", *remedies)
        attribute = attribute or Attribute(name, owner, np.full(len(matters), MISSING, np.int32), [])
        if needs_numbers and len(rows := np.flatnonzero(np.isnan(attribute.numbers()) & matters)):
            row, value = int(rows[0]), attribute.tolist()[rows[0]]
            raise InputError(
                f"{problem}, which must be a number, but is {'missing' if value is None else quote(value)}"
                f"{more_like_it(len(rows))}.",
                location=ground_truth.location(row)
                if owner == "object"
                else f"{ground_truth.origin.name}, image {quote(ground_truth.images.title(row))}",
            )
        return attribute
