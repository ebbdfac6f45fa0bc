"""A few images and their best detections, on which a reading is cheap to try."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from detmap.arrays import Flags, Floats
from detmap.dataset import Detections, GroundTruth
from detmap.detection.accumulate import rank_matches
from detmap.detection.matching import ONE_CLASS, match
from detmap.detection.summary import summarize
from detmap.errors import InputError
from detmap.formats.sides import Sides
from detmap.presets import load_protocol
from detmap.protocol import Protocol

MOST_IMAGES, MOST_DETECTIONS = 48, 3_000
THRESHOLDS = (0.5, 0.75, 0.9)
_NEIGHBOURS = 8  # images in a row, among which numbers that are off by one show


@dataclass(frozen=True)
class Trial:
    """A sample under one reading, aligned."""

    truth: GroundTruth
    detections: Detections
    thresholds: tuple[float, ...] = THRESHOLDS

    @classmethod
    def of(cls, sample: Sides) -> Self | None:
        """None for a reading that would itself be refused."""
        try:
            return cls(*sample.aligned())
        except InputError:
            return None

    @classmethod
    def of_boxes(cls, sample: Sides) -> Self | None:
        """With all classes as one, so that a second mistake cannot hide the first."""
        truth = sample.truth.with_classes(ONE_CLASS, np.zeros(len(sample.truth.classes), np.int32))
        detections = sample.detections.with_classes(ONE_CLASS, np.zeros(len(sample.detections.classes), np.int32))
        return cls.of(Sides(truth, detections, {}, None))

    @property
    def sizes(self) -> Floats:
        """Width and height per image, in the boxes' unit."""
        stated = self.truth.image_sizes
        return np.ones((len(self.truth.images), 2)) if stated is None or self.truth.boxes.is_normalized else stated

    def with_detections(self, **columns: Any) -> Self:
        return replace(self, detections=replace(self.detections, **columns))

    @cached_property
    def score(self) -> float:
        if not len(self.detections):
            return 0
        return (
            summarize(rank_matches(match(self.truth, self.detections, _plain_protocol(self.thresholds)))).metrics["AP"]
            or 0.0
        )

    def hits(self) -> Flags:
        """By threshold and detection."""
        matches = match(self.truth, self.detections, _plain_protocol(self.thresholds))
        return np.array([matches.is_hit(threshold) for threshold in range(len(self.thresholds))])


def draw_sample(sides: Sides) -> Sides:
    """Evenly spaced runs of images, of those where both sides have something."""
    truth, detections = replace(sides.truth, shapes=None), replace(sides.detections, shapes=None)
    has_both = np.all([np.bincount(side.image, minlength=len(truth.images)) for side in (truth, detections)], axis=0)
    runs = np.array_split(np.flatnonzero(has_both), MOST_IMAGES // _NEIGHBOURS)
    images = np.concatenate([run[:_NEIGHBOURS] for run in runs]).tolist()
    truth, detections = truth.select_images(images), detections.select_images(images)
    is_best = np.zeros(len(detections), bool)
    is_best[np.argsort(-detections.score, kind="stable")[:MOST_DETECTIONS]] = True
    return Sides(with_every_size(truth), detections.where(is_best), sides.reading, None)


def with_every_size(truth: GroundTruth) -> GroundTruth:
    """Where pixels are in use and an image's size is unknown, that of the room which all objects take up."""
    if truth.boxes.is_normalized:
        return truth
    boxes = truth.boxes.as_xywh()
    room = np.tile((boxes[:, :2] + boxes[:, 2:]).max(axis=0, initial=1), (len(truth.images), 1))
    stated = room if truth.image_sizes is None else truth.image_sizes
    return replace(truth, image_sizes=np.where(np.isnan(stated), room, stated))


@cache
def _plain_protocol(thresholds: tuple[float, ...]) -> Protocol:
    settings = {"areas": {"all": (-np.inf, np.inf)}, "summary": [{"name": "AP"}], "max_detections": np.inf}
    return load_protocol("coco", iou_thresholds=thresholds, **settings)
