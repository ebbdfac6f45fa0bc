"""The contract of a geometry, and the candidates and pairs that it exchanges with the matching."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from detmap._utils.arrays import Flags, Floats, Indices
from detmap.data.dataset import Annotations, Detections, GroundTruth
from detmap.data.protocol import Protocol
from detmap.errors import Notice


class Candidates(NamedTuple):
    """Detection `detections[i]` may match any of `objects[first[i]:stop[i]]`. Both arrays hold row indices."""

    detections: Indices  # image by image, highest score first
    first: Indices
    stop: Indices
    objects: Indices  # by image, then class, then row

    def select(self, which: slice | Flags) -> Self:
        """Keep only some of the detections."""
        return type(self)(self.detections[which], self.first[which], self.stop[which], self.objects)


class Pairs(NamedTuple):
    """Pairs of a detection and an object, in the order of the candidates' detections."""

    detection: Indices  # a row index
    object: Indices  # an index into the candidates' objects
    iou: Floats

    def at_least(self, lowest: float) -> Self:
        """Keep the pairs whose IoU is at least `lowest`."""
        return self.where(self.iou >= lowest)

    def where(self, is_kept: Flags) -> Self:
        """Keep the marked pairs."""
        return type(self)(self.detection.compress(is_kept), self.object.compress(is_kept), self.iou.compress(is_kept))


class Geometry(ABC):
    """All that is computed differently for each kind of shape. A subclass has to define only `pairs`.

    The static methods answer questions about the inputs, and their defaults are right for upright boxes. An instance
    compares two inputs that have been through `prepare`, and refuses them if they do not hold its shape.

    `is_region` marks the objects, such as crowds, for which the intersection is divided by the detection's area
    instead of by the union.
    """

    cost: float = 16  # of matching one detection, compared to an upright box

    def __init__(self, ground_truth: GroundTruth, detections: Detections, is_region: Flags, protocol: Protocol) -> None:
        self.ground_truth, self.detections = ground_truth, detections
        self.is_region, self.protocol = is_region, protocol

    @abstractmethod
    def pairs(self, candidates: Candidates, lowest: float) -> Pairs:
        """Find the pairs whose IoU is at least `lowest`. Threads call this at once, each for its own images."""

    def detection_areas(self, rows: slice) -> Floats:
        """Return the area that puts an unmatched detection into an area range, unless it states one."""
        return self.detections.boxes[rows].areas()

    @staticmethod
    def prepare(ground_truth: GroundTruth, detections: Detections) -> tuple[GroundTruth, Detections]:
        """Check and complete the shapes of aligned inputs. A second call must change nothing."""
        return ground_truth, detections

    @staticmethod
    def is_held_by(annotations: Annotations) -> bool:
        """Return False if an input lacks the shape, and boxes are then to be scored unless the user named it."""
        return True

    @staticmethod
    def with_own_areas(ground_truth: GroundTruth, detections: Detections) -> Detections:
        """Give aligned detections the area of their shape, whatever area or box they state."""
        return replace(detections, area=None)

    @staticmethod
    def object_areas(ground_truth: GroundTruth) -> Floats:
        """Return the area that puts each object into an area range."""
        return ground_truth.areas()

    @staticmethod
    def blank_objects(ground_truth: GroundTruth) -> Flags:
        """Mark the objects that have nothing labeled. Each is ignored, and so is one detection that matches it."""
        return np.zeros(len(ground_truth), bool)

    @staticmethod
    def unscaled_objects(ground_truth: GroundTruth) -> Flags:
        """Mark the objects that only an exact copy can match, because the similarity divides by their area of 0."""
        return np.zeros(len(ground_truth), bool)

    @staticmethod
    def coordinates(ground_truth: GroundTruth) -> Floats:
        """Return one row of numbers per object. Objects of one image and class are repeats if these are equal."""
        return ground_truth.boxes.values

    @staticmethod
    def shape_boxes(annotations: Annotations, rows: slice | Indices) -> Floats:
        """Return the xywh box around each of these rows' shapes, or no boxes if none can differ from the stated one."""
        return np.empty((0, 4))

    @staticmethod
    def warnings(ground_truth: GroundTruth, protocol: Protocol) -> Iterable[Notice]:
        """Return notices on shapes or settings that are valid, but probably a mistake."""
        return ()
