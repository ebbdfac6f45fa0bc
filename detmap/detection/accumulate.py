"""Rank matches class by class, and count them into curves."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from detmap import parallel
from detmap.arrays import Floats, Indices
from detmap.detection.matches import Matches
from detmap.detection.tally_kernel import Tally
from detmap.ranking.order_kernel import gather, group_rows, sort_groups_by_score

Detail = Literal["recall", "precision", "positions"]  # each includes those before it
_NOTHING = np.empty(0, np.int32)


class Curves(NamedTuple):
    """The curves of one area range and cap. The last axis runs over `classes`: those that have objects there."""

    classes: Indices
    recall: Floats  # by threshold
    precision: Floats  # by threshold and by what AP is the mean of: the recall points, or one finished AP
    position: Indices  # by threshold and recall point: the place in `Ranking.rows` of the hit that reaches it, or -1


@dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """The detections within the cap, class by class, best score first. Any weighting of the images can reuse it."""

    matches: Matches
    rows: Indices
    class_starts: Indices
    outcome: Indices  # these two are in ranked order, so that counting reads straight through them
    rank: Indices

    @cached_property
    def image(self) -> Indices:
        return self.matches.image[self.rows]

    def rows_of(self, label: int) -> Indices:
        return self.rows[self.class_starts[label] : self.class_starts[label + 1]]

    def curves(self, area: int, cap: int, detail: Detail = "precision", image_weights: Indices | None = None) -> Curves:
        """With `image_weights`, each image counts that many times, its detections repeated in place."""
        matches, protocol = self.matches, self.matches.protocol
        objects = matches.objects_per_class(area, image_weights)
        classes = np.flatnonzero(objects).astype(np.int32)
        grid, thresholds = protocol.recall_grid(), len(protocol.iou_thresholds)
        is_sampled = protocol.integration != "all-point"

        recall = np.empty((thresholds, len(classes)))
        areas = np.empty((thresholds * (detail != "recall" and not is_sampled), len(classes)))
        samples = np.empty((thresholds * (detail != "recall" and is_sampled), len(grid), len(classes)))
        position = np.empty((len(samples) * (detail == "positions"), len(grid), len(classes)), np.int32)
        weight = _NOTHING if image_weights is None else image_weights.take(self.image)
        tally = Tally(
            self.outcome, self.rank, weight, matches.hits, matches.ignored, matches.shared_outcomes, area, cap
        )
        spans = self.class_starts[classes], self.class_starts[classes + 1]
        positives = objects[classes].astype(np.float64)
        tally.run(*spans, positives, grid, protocol.precision_epsilon, recall, areas, samples, position)

        if protocol.integration == "grid-sum":  # the devkit adds up the shares one by one
            samples = np.cumsum(samples / len(grid), axis=1)[:, -1:]
        return Curves(classes, recall, samples if is_sampled else areas[:, None], position)


def rank_matches(matches: Matches) -> Ranking:
    """Order each class's detections by score, with ties as the protocol says."""
    rows, starts = group_rows(matches.label, len(matches.classes), _in_order_of_ties(matches))
    outcome, rank = np.empty((2, len(rows)), np.int32)

    def sort(classes: slice) -> None:
        sort_groups_by_score(rows, starts[classes.start : classes.stop + 1], matches.score)
        ranked = slice(starts[classes.start], starts[classes.stop])
        gather(matches.outcome, rows[ranked], outcome[ranked])
        gather(matches.rank, rows[ranked], rank[ranked])

    parallel.map_parallel(sort, parallel.group_ranges(starts))
    return Ranking(matches, rows, starts, outcome, rank)


def _in_order_of_ties(matches: Matches) -> Indices:
    """The rows within the cap, in the order that equal scores keep."""
    rows = matches.by_image if matches.protocol.equal_score == "image" else np.arange(len(matches.rank), dtype=np.int32)
    cap = matches.protocol.cap
    return rows.compress((matches.rank < cap).take(rows)) if matches.rank.max(initial=0) >= cap else rows
