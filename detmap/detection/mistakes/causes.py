"""Faults that no flag repairs: boxes still in the network's input, and results for other pictures."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from detmap.arrays import Floats
from detmap.boxes import Boxes
from detmap.dataset import Detections, GroundTruth

INPUT_SIDES = (
    224,
    256,
    300,
    320,
    384,
    416,
    448,
    480,
    512,
    544,
    576,
    608,
    640,
    736,
    768,
    800,
    896,
    960,
    1024,
    1280,
    1536,
)
SHORTER_SIDES = {600: 1000, 800: 1333}  # and the longer side's limit: Faster R-CNN's two usual sizes

# From the images' widths and heights to the scale and the padding with which a network saw them.
Resizing = Callable[[Floats], tuple[Floats, Floats | float]]


class Cause(NamedTuple):
    sentence: str  # follows "likely,"
    undo: Callable[[GroundTruth, Detections], Detections]


def likely_causes(truth: GroundTruth, detections: Detections, has_sizes: bool) -> Iterator[Cause]:
    """Those worth a try on these aligned sides."""
    for step, word in ((1, "before"), (-1, "after")):
        yield Cause(
            f"each image has the number of the one {word} it. Number them as the ground truth does",
            partial(_shifted, step),
        )
    if has_sizes and not truth.boxes.is_normalized:
        for size, resizing in _resizings(detections.boxes):
            advice = "Scale them back to each picture's own size"
            yield Cause(
                f"the boxes are still in the network's input, {size}. {advice}", partial(_scaled_back, resizing)
            )


def _resizings(boxes: Boxes) -> Iterator[tuple[str, Resizing]]:
    corner, size = np.hsplit(boxes.as_xywh(), 2)
    reach = np.quantile(corner + size, 0.995)
    for side in [side for side in INPUT_SIDES if side >= 0.95 * reach][:4]:
        yield f"stretched to {side} x {side}", partial(_stretched, side)
        yield f"letterboxed to {side} x {side}", partial(_letterboxed, side)
        yield f"with the longer side at {side}", partial(_within, side, side)
    for shorter, longer in SHORTER_SIDES.items():
        yield f"with the shorter side at {shorter}", partial(_within, shorter, longer)


def _stretched(side: int, sizes: Floats) -> tuple[Floats, float]:
    return side / sizes, 0.0


def _within(shorter: int, longer: int, sizes: Floats) -> tuple[Floats, float]:
    return np.minimum(shorter / sizes.min(axis=1), longer / sizes.max(axis=1))[:, None], 0.0


def _letterboxed(side: int, sizes: Floats) -> tuple[Floats, Floats]:
    scale, _ = _within(side, side, sizes)
    return scale, (side - sizes * scale) / 2


def _scaled_back(resizing: Resizing, truth: GroundTruth, detections: Detections) -> Detections:
    assert truth.image_sizes is not None
    scale, padding = resizing(truth.image_sizes[detections.image])
    corner, size = np.hsplit(detections.boxes.as_xywh(), 2)
    return replace(detections, boxes=Boxes(np.hstack([(corner - padding) / scale, size / scale]), "xywh"))


def _shifted(step: int, truth: GroundTruth, detections: Detections) -> Detections:
    return replace(detections, image=(detections.image + step) % len(truth.images))
