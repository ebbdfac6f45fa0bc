"""Score slices of the data, and search all fields for the slices on which a detector is clearly worse.

The search gives each image and each object a score: its first-order effect on the AP of its class. A slice is weak if
its mean score is lower than that of the rest, by a test that is corrected for the number of slices.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from detmap._utils.arrays import Counts, Flags, Floats, Indices
from detmap.analysis.thresholds import DetectionResult, check_most, detection_result
from detmap.detection.object_slices import TruePositives, sums_by
from detmap.errors import counted
from detmap.evaluation.by_field import Slicer, score_slices
from detmap.evaluation.fields import all_partitions
from detmap.evaluation.result import Result
from detmap.folds.slices import RESAMPLES, By, Partition, Slices, resampler

SIGNIFICANCE = 0.025  # the chance of listing a slice where none is weak: half of 1 in 20, as the test is approximate
SMALLEST_GAP = 0.01  # of the headline metric: on a large data set, the test also finds gaps that do not matter
FEWEST_IMAGES = 10


def by_field(result: DetectionResult, by: By, *, resamples: int = RESAMPLES, seed: int = 0) -> Slices:
    """Score each value of some fields of the images or objects. docs/reference/analysis.md has the rules.

    Args:
        result: What `evaluate` returned. A `FoldResult` stands for all folds pooled.
        by: The name of a field, or several names.
        resamples: The number of bootstrap resamples for the intervals, or 0 for no intervals.
        seed: The same seed gives the same resamples.

    Returns:
        One dict per slice, with `field`, `value`, `images`, `objects`, `metrics`, `low`, `high` and `recall`.

    Example:
        >>> import detmap
        >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
        >>> sum(entry["objects"] for entry in by_field(result, "object_size"))
        7
    """
    return score_slices(detection_result(result), by, resamples, seed)


def weak_slices(result: DetectionResult, *, most: int = 10, resamples: int = RESAMPLES, seed: int = 0) -> Slices:
    """Search all fields for slices that are clearly worse than the whole.

    If there is no such slice, the list is empty at least 19 times in 20, however many fields there are.

    Args:
        result: What `evaluate` returned. A `FoldResult` stands for all folds pooled.
        most: The largest number of slices to return.
        resamples: The number of bootstrap resamples for the intervals, or 0 for no intervals.
        seed: The same seed gives the same resamples. It has no effect on which slices are listed.

    Returns:
        The slices as `by_field` returns them, the worst first.

    Example:
        >>> import detmap
        >>> len(weak_slices(detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")))
        0
    """
    check_most(most)
    result, notices = detection_result(result), list[str]()
    if (protocol := result.protocol.for_few_objects()) is not result.protocol:
        matches = replace(result.matches, protocol=protocol)
        result = Result(matches, result.ground_truth, result.detections).with_threshold(result.threshold)
        notices.append(f"This search uses the {protocol.integration} AP, which does not fall with the size of a slice.")
    slicer, bootstrap = Slicer(result), resampler(resamples, seed)
    tested = list(_testable(slicer, notices))
    count = sum(len(indices) for _, indices in tested)
    worst = sorted(_weak(slicer, tested, NormalDist().inv_cdf(SIGNIFICANCE / max(count, 1))))
    entries: dict[tuple[int, int], dict[str, Any]] = {}
    for at, (partition, _) in enumerate(tested):
        if chosen := [index for _, field, index in worst[:most] if field == at]:
            entries |= zip([(at, index) for index in chosen], slicer.entries(partition, bootstrap, chosen), strict=True)
    if len(worst) > most:
        notices.append(f"Not listed: {counted(len(worst) - most, 'more weak slice')}.")
    kind = f"Weak slices, among the {count:,} that have {FEWEST_IMAGES} images or more"
    return slicer.table(kind, [entries[field, index] for _, field, index in worst[:most]], notices)


def _testable(slicer: Slicer, notices: list[str]) -> Iterator[tuple[Partition, list[int]]]:
    """Yield each field that divides the data, with the indices of its slices that are large enough to test."""
    for partition in all_partitions(slicer.ground_truth, notices):
        described = slicer.describe(partition)
        indices = [index for index, entry in described.items() if entry["images"] >= FEWEST_IMAGES and entry["objects"]]
        if len(described) > 1 and indices and (partition.owner == "image" or slicer.can_slice_objects(slicer.headline)):
            yield partition, indices


def _weak(
    slicer: Slicer, tested: list[tuple[Partition, list[int]]], critical: float
) -> Iterator[tuple[float, int, int]]:
    """Yield for each weak slice its gap to the whole, below 0, the index of its field in `tested`, and its own."""
    matches, headline = slicer.result.matches, slicer.headline
    if not tested or (whole := slicer.result.metrics[headline]) is None:
        return
    area = matches.protocol.subset_index(slicer.rows[headline])
    as_score = partial(matches.protocol.as_score, headline)
    of_images, of_objects = _effects(slicer.true_positives, area)
    counts = matches.object_counts[:, area]
    for at, (partition, indices) in enumerate(tested):
        codes, effects, images = partition.codes, of_images, np.arange(len(of_images), dtype=np.int32)
        if partition.owner == "object":
            codes, effects, images = codes[counts], of_objects[counts], matches.object_image[counts]
        lower = [index for index in indices if _z_score(effects, codes == index, images) < critical]
        for index, metrics in zip(lower, slicer.metrics(partition, [headline], lower), strict=True):
            value = metrics[headline]
            if value is not None and (gap := as_score(value) - as_score(whole)) <= -SMALLEST_GAP:
                yield gap, at, index


def _effects(true_positives: TruePositives, area: int) -> tuple[Floats, Floats]:
    """Return the effect of each image and of each object. Both add up to 0, and that of objects within each class.

    A class's AP, without interpolation, is the mean over its objects of the precision at which each is found, or 0.
    An object's effect is its own term less that mean. An image also moves the terms of other objects: its true
    positives raise the precision at every lower score, and its false positives lower it.
    """
    ranking, matches = true_positives.ranking, true_positives.ranking.matches
    steps, counts = true_positives.steps(area, matches.protocol.max_dets), matches.object_counts[:, area]
    false_before, event_starts = true_positives.false_positives(steps), steps.events.searchsorted(ranking.class_starts)
    of_objects, (of_events, falls) = np.zeros(len(counts)), np.zeros((2, len(steps.events)))
    for threshold, is_false in enumerate(steps.event_is_false):
        own = steps.threshold == threshold
        objects, events, false = steps.object[own], steps.event[own], false_before[own]
        label = matches.object_label[objects]
        true = np.arange(1.0, len(label) + 1) - label.searchsorted(label)
        of_objects[objects] += true / (true + false)
        of_events[events] += _sums_to_class_end(events, false / (true + false) ** 2, event_starts)[events]
        of_events -= is_false * _sums_to_class_end(events, true / (true + false) ** 2, event_starts)
        falls[events] += true / (true + false) ** 2
    of_plain = -_sums_to_class_end(steps.events, falls, ranking.class_starts)[steps.plain_false]
    totals = sums_by(matches.object_label, of_objects, len(matches.classes))
    of_objects -= counts * (totals / np.maximum(matches.objects_per_class(area), 1))[matches.object_label]
    parts = (matches.object_image, of_objects), (ranking.image[steps.events], of_events), (steps.plain_image, of_plain)
    return np.sum([sums_by(image, effects, len(matches.images)) for image, effects in parts], axis=0), of_objects


def _sums_to_class_end(positions: Indices, terms: Floats, class_starts: Indices | Counts) -> Floats:
    """Put terms at some positions of a ranking. Return for every position their sum from there to its class's end."""
    sums = np.cumsum(sums_by(positions, terms, class_starts[-1] + 1)[::-1])[::-1]
    return sums[:-1] - np.repeat(sums[class_starts[1:]], np.diff(class_starts))


def _z_score(effects: Floats, is_inside: Flags, images: Indices) -> float:
    """Standardize the sum of a slice's effects, by the larger of two estimates of its variance.

    The first holds if the field is assigned at random. The second allows for objects of one image that are alike, and
    for a few extreme images.
    """
    if not len(effects):
        return 0.0
    share = float(is_inside.mean())
    by_image = sums_by(images, (is_inside - share) * effects, 0)
    variance = max(share * (1 - share) * np.square(effects).sum(), np.square(by_image).sum())
    return float(by_image.sum()) / math.sqrt(variance) if variance > 1e-18 else 0.0
