"""Accumulate: sort each class's detections by score, and count them into precision-recall curves."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Literal, NamedTuple

import numpy as np

from detmap._utils import parallel
from detmap._utils.arrays import Counts, Flags, Floats, Indices, new_column
from detmap._utils.frozen import Frozen
from detmap.data.protocol import NO_LIMIT, Protocol
from detmap.detection.matches import Matches
from detmap.detection.ranked_kernel import RankSorter
from detmap.detection.tally_kernel import Tallies, Tally
from detmap.ranking.order_kernel import gather, move_to_groups

# Each includes those before it. "ap" skips the points of the curve, which is much faster but may change the last bit.
Detail = Literal["recall", "ap", "precision", "positions"]

SAMPLED_SCORES = 4093  # at most; they choose the edges of the bands of score, which change only the speed
MOST_GROUPS = 2048  # classes times bands: rows are written to every group at once, which slows down with more
_NONE: Indices = np.empty(0, np.int32)


class Curves(NamedTuple):
    """The curves of one area range and `max_detections`, for the `classes` that have objects in that range."""

    classes: Indices
    recall: Floats  # (thresholds, classes)
    precision: Floats  # (thresholds, recall points, classes); one point, the AP itself, where AP is not their mean
    position: Indices  # likewise: the index in `Ranking.rows` of the true positive that reaches the point, or -1


class Ranking(Frozen):
    """The detections within the protocol's limits, sorted by class and then by falling score.

    The methods take the indices of an area range and a threshold. With `image_weights`, each image counts that many
    times, so that folds and bootstrap samples reuse one ranking.
    """

    matches: Matches
    rows: Indices
    class_starts: Indices
    outcome: Indices  # in ranked order, so that counting reads straight through it
    uncut: "Ranking | None" = None  # before `max_per_class`, which drops other detections once images are weighted

    @cached_property
    def image(self) -> Indices:
        return self._in_ranked_order(self.matches.image)

    @cached_property
    def rank(self) -> Indices:
        return self._in_ranked_order(self.matches.rank)

    def _in_ranked_order(self, column: Indices) -> Indices:
        ranked = new_column(len(self.rows), np.int32)
        gather(column, self.rows, ranked)
        return ranked

    @cached_property
    def _recall_grid(self) -> Floats:
        return self.matches.protocol.recall_grid()

    @cached_property
    def _overlapping(self) -> "Ranking":
        """The few detections that overlap some object. No others can add to the recall."""
        return self.take(np.flatnonzero(self.outcome >= self.matches.shared_outcomes))

    def take(self, positions: Indices | Counts) -> "Ranking":
        """Return a ranking of only the detections at these rising positions, with no limit per class."""
        class_starts = positions.searchsorted(self.class_starts).astype(np.int32)
        return Ranking(self.matches, self.rows.take(positions), class_starts, self.outcome.take(positions))

    def is_within(self, max_detections: int) -> Flags:
        """Mark the detections that are within this limit."""
        if max_detections >= self.matches.protocol.max_dets:
            return np.ones(len(self.rows), bool)
        return self.rank < max_detections

    def rows_of(self, label: int) -> Indices:
        """Return the rows of one class's detections, best score first."""
        return self.rows[self.class_starts[label] : self.class_starts[label + 1]]

    def curves(
        self, area: int, max_detections: int, detail: Detail = "precision", image_weights: Indices | None = None
    ) -> Curves:
        """Compute the curves at every threshold. Arrays that `detail` does not ask for have no rows."""
        protocol = self.matches.protocol
        objects = self.matches.objects_per_class(area, image_weights)
        classes = np.flatnonzero(objects).astype(np.int32)
        if image_weights is None:
            ranking = self._overlapping if detail == "recall" else self
            group = weight = _NONE
        elif self.uncut is None:  # a weight per row would cost a resample a third more
            ranking, group, weight = self, self.image, np.ascontiguousarray(image_weights, np.int32)
        else:
            ranking, weight = self.weighted(image_weights)
            group = np.arange(len(weight), dtype=np.int32)
        rank = ranking.rank if max_detections < protocol.max_dets else _NONE
        grid = self._recall_grid
        is_by_points = protocol.integration in ("raw-trapezoid", "score-steps", "sampled-scores")
        tallies = _allocate(protocol, len(grid), len(classes), "recall" if is_by_points else detail)
        starts, stops = ranking.class_starts[classes], ranking.class_starts[classes + 1]
        positives = objects[classes].astype(np.float64)
        # Interpolating the envelope gives its value just past a point, whereas sampling gives the one on it.
        recall_points = np.nextafter(grid, 2) if protocol.integration.startswith("trapezoid") else grid

        def count(columns: slice) -> None:
            Tally(
                self.matches,
                outcome=ranking.outcome,
                rank=rank,
                group=group,
                weight=weight,
                area=area,
                max_detections=max_detections,
            ).run(columns, starts=starts, stops=stops, positives=positives, recall_points=recall_points, out=tallies)

        is_shared = parallel.thread_count() > 1 and len(classes) > 1
        parts = parallel.group_ranges(np.append(starts, stops[-1]), parallel.CHEAP) if is_shared else [slice(None)]
        parallel.map_parallel(count, parts)
        precision = _integrate(tallies, grid, protocol)
        if is_by_points and detail != "recall":
            from detmap.detection.measures import ap_from_points

            precision = ap_from_points(self, classes, area, max_detections, image_weights)
        return Curves(classes, tallies.recall, precision, tallies.position)

    def weighted(self, image_weights: Indices | None) -> tuple["Ranking", Indices]:
        """Return the ranking to count, and the weight of each of its rows. Without weights, that array is empty."""
        if image_weights is None:
            return self, _NONE
        if self.uncut is None:
            return self, image_weights.take(self.image)
        return self.uncut, _limit_per_class(self.uncut, image_weights.take(self.uncut.image))

    def judged(
        self, classes: Indices, threshold: int, area: int, max_detections: int
    ) -> Iterator[tuple[Floats, Flags]]:
        """Yield for each class the falling scores of its true and false positives, and which of them are true."""
        is_true_positive, is_ignored = self.matches.outcome_flags(threshold, area)
        is_within = self.is_within(max_detections)
        for label in classes.tolist():
            ranked = slice(self.class_starts[label], self.class_starts[label + 1])
            rows, outcome = self.rows[ranked], self.outcome[ranked]
            is_counted = ~is_ignored.take(outcome) & is_within[ranked]
            if not is_counted.all():
                rows, outcome = rows.compress(is_counted), outcome.compress(is_counted)
            yield self.matches.score.take(rows), is_true_positive.take(outcome)


def _allocate(protocol: Protocol, points: int, classes: int, detail: Detail) -> Tallies:
    thresholds = len(protocol.iou_thresholds)
    precision_rows = 0 if detail == "recall" else thresholds
    area_rows, sample_rows = (precision_rows, 0) if protocol.integration == "all-point" else (0, precision_rows)
    skips_points = detail == "ap" and protocol.integration in ("grid-mean", "grid-sum")
    mean_rows, sample_rows = (sample_rows, 0) if skips_points else (0, sample_rows)
    return Tallies(
        recall=np.empty((thresholds, classes)),
        final_precision=np.empty((thresholds, classes)),
        area=np.empty((area_rows, classes)),
        mean=np.empty((mean_rows, classes)),
        precision=np.empty((sample_rows, points, classes)),
        position=np.empty((sample_rows if detail == "positions" else 0, points, classes), np.int32),
    )


def _integrate(tallies: Tallies, grid: Floats, protocol: Protocol) -> Floats:
    """Return `Curves.precision`, with the same operations in the same order as the protocol's reference."""
    if len(tallies.mean):
        return tallies.mean[:, None]
    if protocol.integration == "all-point":
        return tallies.area[:, None]
    if protocol.integration == "grid-sum":  # the VOC devkit adds the terms one by one
        return np.cumsum(tallies.precision / len(grid), axis=1)[:, -1:]
    if protocol.integration == "grid-mean" or not len(tallies.precision):
        return tallies.precision
    areas = np.empty_like(tallies.recall)
    for threshold, reached in enumerate(tallies.recall[:, :, None]):
        heights = np.ascontiguousarray(tallies.precision[threshold].T)
        if protocol.integration == "trapezoid-to-one":  # a straight line runs from the curve's end to (1, 0)
            start = tallies.final_precision[threshold, :, None]
            slope = np.divide(-start, 1 - reached, out=np.zeros_like(start), where=reached < 1)
            np.copyto(heights, slope * (grid - reached) + start, where=(reached <= grid) & (grid < 1))
        areas[threshold] = (np.diff(grid) * (heights[:, 1:] + heights[:, :-1]) / 2).sum(axis=1)
    return areas[:, None]


def rank_matches(matches: Matches) -> Ranking:
    """Sort each class's detections by score, breaking ties as the protocol says."""
    protocol, edges = matches.protocol, _edges_of_bands(matches)
    among = matches.by_image if protocol.equal_score == "image" else np.arange(len(matches.rank), dtype=np.int32)
    # Detections that are left out still count toward `max_per_class`, so under that limit they stay for now.
    skips_left_out = protocol.leaves_detections_out and protocol.max_per_class is None
    sorter, bands = RankSorter(matches, among, edges, skips_left_out=skips_left_out), len(edges) + 1
    group_starts = move_to_groups(len(among), len(matches.classes) * bands, sorter.count, sorter.place)
    rows, outcome = new_column((2, int(group_starts[-1])), np.int32)
    tasks = [group_starts[groups.start : groups.stop + 1] for groups in parallel.group_ranges(group_starts)]
    parallel.map_parallel(partial(sorter.sort, rows=rows, outcome=outcome), tasks)
    ranking = Ranking(matches, rows, group_starts[::bands].copy(), outcome)
    if protocol.max_per_class is None:
        return ranking
    is_kept = (_limit_per_class(ranking, np.ones(len(rows), np.int32)) > 0) & (outcome != matches.left_out)
    return replace(ranking.take(np.flatnonzero(is_kept)), uncut=ranking)


def _edges_of_bands(matches: Matches) -> Floats:
    """Choose falling scores that split a large class, so that threads can share it and sort within the CPU's cache."""
    step = len(matches.score) // SAMPLED_SCORES + 1
    largest_class = int(np.bincount(matches.label[::step]).max(initial=0)) * step
    fair_share = len(matches.score) // (2 * parallel.thread_count())
    band_rows = min(max(fair_share, parallel.ROWS_PER_TASK // 2), 2 * parallel.ROWS_PER_TASK)
    bands = min(largest_class // band_rows, MOST_GROUPS // max(len(matches.classes), 1))
    if bands < 2:
        return np.empty(0)
    sample = np.sort(matches.score[::step])[::-1]
    return sample[np.arange(1, bands) * len(sample) // bands]


def _limit_per_class(ranking: Ranking, weight: Indices) -> Indices:
    """Lower `weight` in place until no class exceeds `max_per_class`. Among equal scores, the first rows stay."""
    limit, score = ranking.matches.protocol.max_per_class or NO_LIMIT, ranking.matches.score
    may_exceed = np.diff(ranking.class_starts) > limit // max(weight.max(initial=0), 1)
    for label in np.flatnonzero(may_exceed).tolist():
        rows, own = ranking.rows_of(label), weight[ranking.class_starts[label] : ranking.class_starts[label + 1]]
        if (last := int(np.searchsorted(np.cumsum(own), limit))) < len(own):
            first = bisect_left(rows, -score[rows[last]], key=lambda row: -score[row])
            stop = bisect_right(rows, -score[rows[last]], key=lambda row: -score[row])
            tied = first + np.argsort(rows[first:stop])
            own[tied] = np.diff(np.minimum(np.cumsum(own[tied]), limit - own[:first].sum()), prepend=0)
            own[stop:] = 0
    return weight
