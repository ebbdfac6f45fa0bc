"""Compute AP on slices of the objects, as Hoiem, Chodpathumwan and Dai (2012) do.

The matches stay as they are. A slice keeps the true positives on its own objects, and the others are ignored. A false
positive belongs to no object, so it counts in proportion to the slice's share of the objects of its class.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from detmap._utils.arrays import Counts, Flags, Floats, Indices
from detmap.data.dataset import Detections, GroundTruth
from detmap.data.protocol import Protocol
from detmap.detection.accumulate import Curves, Detail, Ranking
from detmap.detection.matching import match
from detmap.detection.object_slices_kernel import count_plain, tally_slices

MEASURES = ("precision", "recall")
INTEGRATIONS = ("all-point", "grid-mean", "grid-sum", "trapezoid", "trapezoid-to-one")


class Steps(NamedTuple):
    """The steps of the precision-recall curves in one area range: one per true positive and IoU threshold.

    They are sorted by threshold, then by class, then by falling score. Only a few detections have an outcome that
    depends on the IoU threshold. Those are called events, and are kept apart from the many plain false positives.
    """

    threshold: Indices  # of each step, the index of the IoU threshold
    event: Indices  # of each step, an index into `events`
    object: Indices  # of each step, the row of the matched object
    events: Indices  # the position of each event in the ranking
    event_is_false: Flags  # (thresholds, events): whether it is a false positive
    event_object: Indices  # (thresholds, events): the object of a true positive, or -1
    plain_false: Indices  # the positions of the detections that are false positives at every threshold
    plain_image: Indices  # their images


class TruePositives:
    """Knows the object of each true positive of a ranking, at every threshold and in every area range."""

    def __init__(self, ranking: Ranking, ground_truth: GroundTruth, detections: Detections) -> None:
        self.ranking, matches = ranking, ranking.matches
        # A detection that is never a true positive takes no object that counts, so it has no effect on the others.
        is_ever_true = matches.true_positive_bits.any(axis=(1, 2)).take(matches.outcome)
        is_ever_true |= bool(matches.protocol.subsets)  # those may select detections by their row
        again = match(ground_truth, detections.where(is_ever_true), matches.protocol, keep_partners=True)
        assert again.partners is not None
        self._objects = again.partners.object
        self._outcome_again = np.zeros(len(matches.true_positive_bits), np.int32)
        self._outcome_again[matches.outcome[is_ever_true]] = again.outcome
        self.steps = cache(self._steps)

    def _steps(self, area: int, max_detections: int) -> Steps:
        ranking, matches = self.ranking, self.ranking.matches
        flags = [matches.outcome_flags(threshold, area) for threshold in range(len(matches.protocol.iou_thresholds))]
        is_true, is_ignored = (np.array(each) for each in zip(*flags, strict=True))
        is_event = is_true.any(axis=0) | (is_ignored != is_ignored[0]).any(axis=0)
        kind = np.select([is_event, ~is_ignored[0]], [1, 2]).astype(np.uint8).take(ranking.outcome)
        kind *= ranking.is_within(max_detections)
        events, plain_false = (np.flatnonzero(kind == each).astype(np.int32) for each in (1, 2))
        outcome = ranking.outcome.take(events)
        is_true, is_ignored = is_true.take(outcome, axis=1), is_ignored.take(outcome, axis=1)
        threshold, event = (each.astype(np.int32) for each in np.nonzero(is_true))
        objects = self._objects[:, area][self._outcome_again.take(outcome).take(event), threshold]
        event_object = np.full(is_true.shape, -1, np.int32)
        event_object[threshold, event] = objects
        is_false, plain_image = ~(is_true | is_ignored), ranking.image.take(plain_false)
        return Steps(threshold, event, objects, events, is_false, event_object, plain_false, plain_image)

    def plain_false_positives(self, steps: Steps, image_weights: Indices) -> tuple[Floats, Floats]:
        """Count the plain false positives: for each event those of its class before it, and for each class all."""
        starts = self.ranking.class_starts
        at_events, at_starts = np.empty(len(steps.events)), np.empty(len(starts))
        for stops, sums in ((steps.events, at_events), (starts, at_starts)):
            count_plain(
                positions=steps.plain_false,
                image=steps.plain_image,
                image_weights=image_weights,
                stops=stops,
                sums=sums,
            )
        return at_events - np.repeat(at_starts[:-1], np.diff(steps.events.searchsorted(starts))), np.diff(at_starts)

    def false_positives(self, steps: Steps) -> Floats:
        """Count the false positives of its class before each step."""
        ranking = self.ranking
        of_events = np.zeros((len(steps.event_is_false), len(steps.events) + 1))
        np.cumsum(steps.event_is_false, axis=1, out=of_events[:, 1:])
        first_of_class = steps.events.searchsorted(ranking.class_starts)[ranking.matches.object_label[steps.object]]
        plain, _ = self.plain_false_positives(steps, np.ones(len(ranking.matches.images), np.int32))
        before: Floats = of_events[steps.threshold, steps.event] - of_events[steps.threshold, first_of_class]
        return before + plain[steps.event]


def slice_rankings(
    true_positives: TruePositives, codes: Indices, count: int, image_weights: Indices | None = None
) -> list[Ranking]:
    """Return a ranking for each of `count` slices, where object i is in slice `codes[i]`.

    From it, `summarize` can compute the metrics that have one of the `MEASURES`. All slices share one computation.
    """
    whole, tally = true_positives.ranking, cache(partial(_tally, true_positives, codes, count, image_weights))
    columns = whole.matches, whole.rows, whole.class_starts, whole.outcome
    return [_SliceRanking(*columns, tally=tally, index=index) for index in range(count)]


class _SliceRanking(Ranking, kw_only=True):
    tally: Callable[[int, int], tuple[Floats, Floats, Floats]]
    index: int

    def curves(
        self, area: int, max_detections: int, detail: Detail = "precision", image_weights: Indices | None = None
    ) -> Curves:
        assert image_weights is None, "the slices have their own"
        objects, recall, ap = (each[self.index] for each in self.tally(area, max_detections))
        classes = np.flatnonzero(objects).astype(np.int32)
        return Curves(classes, recall[:, classes], ap[:, None, classes], np.empty(0, np.int32))


def _tally(
    true_positives: TruePositives,
    codes: Indices,
    count: int,
    image_weights: Indices | None,
    area: int,
    max_detections: int,
) -> tuple[Floats, Floats, Floats]:
    """Return the objects, shape (slices, classes), and recall and AP, shape (slices, thresholds, classes)."""
    ranking, steps = true_positives.ranking, true_positives.steps(area, max_detections)
    matches, classes = ranking.matches, len(ranking.matches.classes)
    weights = np.ones(len(matches.images), np.int32) if image_weights is None else image_weights
    cell = matches.object_label.astype(np.intp) * count + codes
    counts = weights.take(matches.object_image).astype(np.float64) * matches.object_counts[:, area]
    objects = sums_by(cell, counts, classes * count).reshape(classes, count)
    share = objects / np.maximum(objects.sum(axis=1, keepdims=True), 1)
    plain_before, plain_in_all = true_positives.plain_false_positives(steps, weights)
    true, ap = np.zeros((2, classes, len(matches.protocol.iou_thresholds), count))
    false = np.empty(true.shape[:2])
    recall_points, covered = _coverage(matches.protocol)
    tally_slices(
        class_starts=steps.events.searchsorted(ranking.class_starts).astype(np.int32),
        weight=weights.take(ranking.image.take(steps.events)),
        plain_before=plain_before,
        is_false=steps.event_is_false.view(np.uint8),
        matched_object=steps.event_object,
        slice_of_object=codes,
        objects=objects,
        share=share,
        recall_points=recall_points,
        covered=covered,
        true_positives=true,
        false_positives=false,
        ap=ap,
    )
    recall = true / np.maximum(objects, 1)[:, None]
    if matches.protocol.integration == "trapezoid-to-one":
        false_share = share[:, None] * (false + plain_in_all[:, None])[:, :, None]
        ap += true / np.maximum(true + false_share, 1) * _tail(recall, matches.protocol)
    return objects.T, recall.T, ap.T


def sums_by(group: Indices | Counts, values: Floats, groups: int) -> Floats:
    """Add up the values of each group."""
    return np.bincount(group, values, groups).astype(np.float64, copy=False)


def _grid_weights(protocol: Protocol) -> tuple[Floats, Floats]:
    """Return the recall points, and the weight in AP of the precision at each."""
    grid = protocol.recall_grid()
    if not protocol.integration.startswith("trapezoid"):
        return grid, np.full(len(grid), 1 / len(grid))
    return grid, (np.diff(grid, prepend=grid[0]) + np.diff(grid, append=grid[-1])) / 2


def _coverage(protocol: Protocol) -> tuple[Floats, Floats]:
    """Return the recalls at which each point is reached, and the AP of a precision of 1 at the first n points."""
    if protocol.integration == "all-point":
        return np.empty(0), np.empty(0)
    grid, weights = _grid_weights(protocol)
    reached_at = np.nextafter(grid, 2) if protocol.integration.startswith("trapezoid") else grid
    return reached_at, np.append(0, np.cumsum(weights))


def _tail(recall: Floats, protocol: Protocol) -> Floats:
    """Return the AP that a straight line adds, from a precision of 1 at this recall to 0 at full recall."""
    grid, weights = _grid_weights(protocol)
    from_here = np.append(np.cumsum((weights * (1 - grid))[::-1])[::-1], 0)
    area: Floats = from_here[grid.searchsorted(recall)] / np.where(recall < 1, 1 - recall, 1)
    return area
