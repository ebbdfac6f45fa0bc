"""Find the rows of two inputs that overlap, whatever their classes and scores."""

from collections.abc import Callable
from dataclasses import fields
from typing import TypeVar

import numpy as np

from detmap._utils import parallel
from detmap._utils.arrays import Flags, Indices
from detmap.data.dataset import Annotations, Detections, GroundTruth
from detmap.data.protocol import Protocol
from detmap.geometry.choose import choose_geometry
from detmap.geometry.pairs import Candidates, Pairs
from detmap.ranking.order_kernel import group_rows

Done = TypeVar("Done")


def overlapping_pairs(
    ground_truth: GroundTruth,
    detections: Detections,
    protocol: Protocol,
    lowest: float,
    object_rows: Indices | None = None,
    detection_rows: Indices | None = None,
    is_region: Flags | None = None,
) -> Pairs:
    """Return the pairs within each image whose IoU is `lowest` or more. Their `object` is a row of the ground truth.

    By default all rows are compared. Within an image, the pairs keep the order of `detection_rows`. For an object
    that `is_region`, the intersection is divided by the detection's area.
    """
    inputs = ground_truth, detections, protocol, lowest
    blocks = map_overlaps(lambda pairs: pairs, *inputs, object_rows, detection_rows, is_region)
    nothing = Pairs(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))
    return Pairs._make(map(np.concatenate, zip(nothing, *blocks, strict=True)))


def map_overlaps(
    work: Callable[[Pairs], Done],
    ground_truth: GroundTruth,
    detections: Detections,
    protocol: Protocol,
    lowest: float,
    object_rows: Indices | None = None,
    detection_rows: Indices | None = None,
    is_region: Flags | None = None,
) -> list[Done]:
    """Call `work` on the `overlapping_pairs` of each block of images, so that they need not all fit in memory."""
    is_region = np.zeros(len(ground_truth), bool) if is_region is None else is_region
    geometry = choose_geometry(ground_truth, detections, is_region, protocol)
    objects, object_starts = group_rows(ground_truth.image, len(ground_truth.images), object_rows)
    rows, starts = group_rows(detections.image, len(ground_truth.images), detection_rows)

    def pair_up(images: slice) -> Done:
        bounds, own_bounds = (each[images.start : images.stop + 1] for each in (object_starts, starts))
        first, stop = (np.repeat(ends - bounds[0], np.diff(own_bounds)) for ends in (bounds[:-1], bounds[1:]))
        candidates = Candidates(rows[own_bounds[0] : own_bounds[-1]], first, stop, objects[bounds[0] : bounds[-1]])
        pairs = geometry.pairs(candidates.select(stop > first), lowest)
        return work(pairs._replace(object=candidates.objects.take(pairs.object)))

    return parallel.map_parallel(pair_up, parallel.group_ranges(starts + object_starts.astype(np.int64)))


def as_detections(ground_truth: GroundTruth) -> Detections:
    """Return the objects as detections that all have the score 1."""
    columns = {each.name: getattr(ground_truth, each.name) for each in fields(Annotations)}
    return Detections(**columns, score=np.ones(len(ground_truth)))
