"""Tell hits that show skill from hits that any boxes of that kind would have had."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from detmap.arrays import Counts, Floats
from detmap.boxes import Boxes
from detmap.detection.mistakes.sample import Sample

UNLIKELY = 1e-7  # per reading
FEWEST_OBJECTS = 4  # that can be so unlikely, if all are found
_IMAGE_SHIFTS, _CLASS_SHUFFLES = 4, 16


def boxes_beat_chance(sample: Sample) -> bool:
    """Against the same boxes in other images, and in other places of their own."""
    objects = np.count_nonzero(~sample.truth.is_crowd)
    in_other_images = [each.hits().sum(axis=1) for each in _in_other_images(sample)]
    in_other_places = [each.hits().sum(axis=1) for each in _in_other_places(sample)]
    chance = _rate([*in_other_images, *in_other_places], objects)
    if in_other_images:  # where objects keep to one part of the picture, moving the boxes understates chance
        chance = np.maximum(chance, np.mean(in_other_images, axis=0) / max(objects, 1))
    return _is_unlikely(sample.hits().sum(axis=1), int(objects), chance)


def classes_beat_chance(sample: Sample) -> bool:
    """Against the same classes, dealt out anew. The objects of one class in one image are often alike: one trial."""
    classes, rng = len(sample.truth.classes), np.random.default_rng(0)
    cells, objects = np.unique(sample.truth.image.astype(np.int64) * classes + sample.truth.label, return_counts=True)

    def cells_found(trial: Sample) -> Counts:
        cell = np.searchsorted(cells, trial.detections.image.astype(np.int64) * classes + trial.detections.label)
        return np.array([np.sum(2 * np.bincount(cell[hit], minlength=len(cells)) >= objects) for hit in trial.hits()])

    shuffled = [sample.with_detections(label=rng.permutation(sample.detections.label)) for _ in range(_CLASS_SHUFFLES)]
    return _is_unlikely(cells_found(sample), len(cells), _rate(list(map(cells_found, shuffled)), len(cells)))


def fits_other_images_as_well(sample: Sample) -> bool:
    elsewhere = [each.hits()[0].sum() for each in _in_other_images(sample)]
    return len(elsewhere) == _IMAGE_SHIFTS and bool(sample.hits()[0].sum() <= 2 * np.mean(elsewhere) + 2)


def _in_other_images(sample: Sample) -> Iterator[Sample]:
    images = len(sample.truth.images)
    for shift in range(1, min(images, _IMAGE_SHIFTS + 1)):
        yield sample.with_detections(image=(sample.detections.image + shift) % images)


def _in_other_places(sample: Sample) -> Iterator[Sample]:
    """Mirrored, and rolled around the image by quarters of the room that each box has."""
    boxes = sample.detections.boxes
    corner, size = np.hsplit(boxes.as_xywh(), 2)
    room = np.maximum(sample.sizes[sample.detections.image] - size, 1e-9)
    mirrored = [np.where(axes, room - corner, corner) for axes in ([True, False], [False, True], [True, True])]
    rolled = [(corner + room * shares) % room for shares in product((0.25, 0.5, 0.75), (0, 0.25, 0.5, 0.75))]
    for moved in (*mirrored, *rolled):
        yield sample.with_detections(boxes=Boxes(np.hstack([moved, size]), "xywh", boxes.is_normalized))


def _rate(successes: list[Counts], trials: int | np.integer) -> Floats:
    """Never zero: that nothing was seen does not make it impossible."""
    rate: Floats = (np.sum(successes, axis=0) + 1) / (len(successes) * trials + 2)
    return rate


def _is_unlikely(successes: Counts, trials: int, chance: Floats) -> bool:
    """Whether, at either threshold, Chernoff's bound puts the odds of so many successes below UNLIKELY."""

    def surprise(seen: float, expected: float) -> float:
        shares = ((seen, expected), (1 - seen, 1 - expected))
        return trials * sum(share * math.log(share / usual) for share, usual in shares if share)

    pairs = zip((successes / max(trials, 1)).tolist(), chance.tolist(), strict=True)
    return any(seen > 2 * expected and surprise(seen, expected) > -math.log(UNLIKELY) for seen, expected in pairs)
