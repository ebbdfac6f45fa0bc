"""Faults that no flag repairs: boxes still in the network's input, and results for other pictures."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from detmap.arrays import Floats
from detmap.boxes import Boxes
from detmap.detection.mistakes.sample import Trial

# Multiples of 32, SSD's 300, and the grids of 100 and 1000 that language models answer on.
INPUT_SIDES = sorted([*range(224, 641, 32), 736, 768, 800, 896, 960, 1024, 1280, 1536, 300, 100, 1000])
SHORTER_SIDES = {600: 1000, 800: 1333}  # and the longer side's limit: Faster R-CNN's two usual sizes

# From the images' widths and heights to the scale and the padding with which a network saw them.
Resizing = Callable[[Floats], tuple[Floats, Floats | float]]


def likely_causes(as_read: Trial, has_sizes: bool) -> Iterator[tuple[Trial, str]]:
    """The sample with each cause undone, and words for that cause, which follow "most likely"."""
    found = as_read.detections
    for step, word in ((1, "before"), (-1, "after")):
        shifted = as_read.with_detections(image=(found.image + step) % len(found.images))
        yield shifted, f"each image has the number of the one {word} it. Number them as the ground truth does"
    if not has_sizes or found.boxes.is_normalized:
        return
    for layout in dict.fromkeys([found.boxes.layout, "xyxy"]):  # networks give corners
        corner, size = np.hsplit(Boxes(found.boxes.values, layout).as_xywh(), 2)
        written = "" if layout == found.boxes.layout else ", as corners"
        for words, resizing in _resizings(np.quantile(corner + size, 0.995)) if size.min() >= 0 else ():
            scale, padding = resizing(as_read.sizes[found.image])
            undone = as_read.with_detections(boxes=Boxes(np.hstack([(corner - padding) / scale, size / scale]), "xywh"))
            advice = "Scale them back to each picture's own size"
            yield undone, f"the boxes are still in the network's input{written}, {words} or thereabouts. {advice}"


def _resizings(reach: float) -> Iterator[tuple[str, Resizing]]:
    """Those that fit boxes which reach so far."""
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
