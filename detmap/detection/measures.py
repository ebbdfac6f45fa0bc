"""The measures that walk through a class's detections one by one: three kinds of AP, the miss rate, and LRP."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from detmap._utils.arrays import Counts, Floats, Indices
from detmap.data.protocol import SAMPLED_STEPS, Measure, MeasureKind, Protocol
from detmap.detection.accumulate import Ranking
from detmap.detection.roles import iou_threshold_by_class

SCORE_STEPS = 1000
_LRP: tuple[Measure, ...] = ("lrp", "lrp-localization", "lrp-false-positives", "lrp-false-negatives")


class RankedCounts(NamedTuple):
    """One class's curve, with a point for each true or false positive, best score first."""

    rows: Indices
    true_positives: Counts  # so far
    objects: int

    def false_positives(self) -> Counts:
        return np.arange(1, len(self.rows) + 1) - self.true_positives


class Selection(NamedTuple):
    """A ranking at one IoU threshold, in one area range or subset. An image's weight repeats its detections."""

    ranking: Ranking
    threshold: int
    area: int
    max_detections: int
    image_weights: Indices | None

    def points(self, classes: Indices) -> Iterator[RankedCounts]:
        """Yield the curve of each class."""
        ranking, weight = self.ranking.weighted(self.image_weights)
        objects = ranking.matches.objects_per_class(self.area, self.image_weights)
        is_true_positive, is_ignored = ranking.matches.outcome_flags(self.threshold, self.area)
        is_counted = ~is_ignored.take(ranking.outcome) & ranking.is_within(self.max_detections)
        times = is_counted * weight if len(weight) else is_counted
        for label in classes.tolist():
            own = slice(ranking.class_starts[label], ranking.class_starts[label + 1])
            rows, outcome = ranking.rows[own].repeat(times[own]), ranking.outcome[own].repeat(times[own])
            yield RankedCounts(rows, np.cumsum(is_true_positive.take(outcome), dtype=np.int64), int(objects[label]))


def ap_from_points(
    ranking: Ranking, classes: Indices, area: int, max_detections: int, image_weights: Indices | None
) -> Floats:
    """Return `Curves.precision` under the integrations "raw-trapezoid", "score-steps" and "sampled-scores"."""
    protocol, score = ranking.matches.protocol, ranking.matches.score
    if protocol.integration == "sampled-scores":
        return sampled_ap(ranking, classes, area, max_detections, image_weights)[None, None]
    integrate: Callable[[RankedCounts], float] = _raw_trapezoids
    if protocol.integration == "score-steps":
        scores = score.take(ranking.rows if image_weights is None else ranking.rows[image_weights[ranking.image] > 0])
        lowest, highest = (float(scores.min()), float(scores.max())) if len(scores) else (0, 0)
        integrate = partial(_ap_by_score_steps, score=score, lowest=lowest, highest=highest)
    ap = np.zeros((len(protocol.iou_thresholds), 1, len(classes)))
    for threshold in range(len(ap)):
        curves = Selection(ranking, threshold, area, max_detections, image_weights).points(classes)
        ap[threshold, 0] = list(map(integrate, curves))
    return ap


def _raw_trapezoids(points: RankedCounts) -> float:
    """Integrate as CrowdHuman does: without an envelope, and from the first point on, not from recall 0."""
    precision = points.true_positives / np.arange(1, len(points.rows) + 1)
    return float(np.sum(np.diff(points.true_positives / points.objects) * (precision[1:] + precision[:-1]) / 2))


def _ap_by_score_steps(points: RankedCounts, score: Floats, lowest: float, highest: float) -> float:
    """Integrate as WIDER FACE does: at even steps from the data set's `highest` score to its `lowest`."""
    scaled = (score.take(points.rows) - lowest) / (highest - lowest) if highest > lowest else np.ones(len(points.rows))
    kept = np.searchsorted(-scaled, np.arange(1, SCORE_STEPS + 1) / SCORE_STEPS - 1, side="right")
    kept = kept[kept > 0]
    true_positives = points.true_positives[kept - 1]
    envelope = np.maximum.accumulate((true_positives / kept)[::-1])[::-1]
    gain = np.diff(true_positives / points.objects, prepend=0)
    return float(np.sum((gain * envelope)[gain > 0]))


def sampled_ap(
    ranking: Ranking,
    classes: Indices,
    area: int,
    max_detections: int,
    image_weights: Indices | None,
    by_orientation: bool = False,
) -> Floats:
    """Integrate as KITTI does: from the precision at up to 41 score thresholds.

    `by_orientation` counts a true positive by how well its angle fits, which gives AOS.
    """
    matches = ranking.matches
    assert matches.sets_threshold is not None
    assert matches.orientation is not None
    ranking, weight = ranking.weighted(image_weights)
    times = ranking.is_within(max_detections) * (weight if len(weight) else 1)
    objects = matches.objects_per_class(area, image_weights)
    is_true_positive, is_ignored = matches.outcome_flags(0, area)
    credit = matches.orientation[:, area] if by_orientation else is_true_positive
    points = np.rint(matches.protocol.recall_grid() * SAMPLED_STEPS).astype(np.intp)
    ap = np.zeros(len(classes))
    for index, label in enumerate(classes.tolist()):
        own = slice(ranking.class_starts[label], ranking.class_starts[label + 1])
        outcome, score = ranking.outcome[own], matches.score[ranking.rows[own]]
        candidates = score.repeat(times[own] * matches.sets_threshold[outcome, area])
        thresholds = candidates[list(_recall_steps(len(candidates), int(objects[label])))]
        last = np.searchsorted(-score, -thresholds, side="right") - 1
        judged = np.cumsum(times[own] * ~is_ignored[outcome])[last]
        precision = np.zeros(SAMPLED_STEPS + 1)
        precision[: len(last)] = np.cumsum(times[own] * credit[outcome])[last] / np.maximum(judged, 1)
        ap[index] = np.maximum.accumulate(precision[::-1])[::-1][points].mean()
    return ap


def _recall_steps(candidates: int, objects: int) -> Iterator[int]:
    """Yield the index of the true positive that is nearest to each step of recall, and that of the last one.

    None is yielded twice, so with few objects the thresholds end early. The devkit's running sum decides ties.
    """
    recall, index = 0.0, 0
    while index < candidates:
        index = min(max(index, int(recall * objects) - 2), candidates - 1)
        while index < candidates - 1 and (index + 2) / objects - recall < recall - (index + 1) / objects:
            index += 1
        yield index
        recall, index = recall + 1 / SAMPLED_STEPS, index + 1


def further_measures(kind: MeasureKind, selection: Selection, classes: Indices) -> Mapping[Measure, Floats]:
    """Compute the measures of one kind for each class, with NaN where one is undefined."""
    matches = selection.ranking.matches
    if kind.needs == "ious":
        return dict(zip(_LRP, _optimal_lrp(selection, classes).T, strict=True))
    images = matches.images_in(selection.area, selection.image_weights)
    if kind.needs == "assignment":
        assert matches.image_jaccard is not None
        has_boxes = images @ ~np.isnan(matches.image_jaccard)
        means = images @ np.nan_to_num(matches.image_jaccard) / np.maximum(has_boxes, 1)
        return {"jaccard": np.full(len(classes), means.max())}
    rates = [_miss_rate(points, int(images.sum()), matches.protocol) for points in selection.points(classes)]
    return {"miss-rate": np.array(rates, np.float64)}


def _miss_rate(points: RankedCounts, images: int, protocol: Protocol) -> float:
    """Return the geometric mean of 1 - recall at the protocol's numbers of false positives per image."""
    fppi = points.false_positives() / images
    if protocol.fppi_reading == "last-within":
        kept = np.searchsorted(fppi, protocol.fppi_points, side="right")
    else:
        kept = np.minimum(np.searchsorted(fppi, protocol.fppi_points) + 1, len(fppi))
    missed = 1 - np.append(0, points.true_positives)[kept] / points.objects
    return float(np.exp(np.mean(np.log(missed)))) if missed.all() else 0.0


def _optimal_lrp(selection: Selection, classes: Indices) -> Floats:
    """Return each class's lowest LRP error (Oksuz et al., 2018) and its three parts there, shape (classes, 4)."""
    matches, protocol = selection.ranking.matches, selection.ranking.matches.protocol
    assert matches.first_iou is not None
    thresholds = iou_threshold_by_class(matches.classes, protocol)
    parts = np.tile([1, np.nan, np.nan, 1], (len(classes), 1))
    for own, threshold, points in zip(parts, thresholds[classes], selection.points(classes), strict=True):
        if not points.true_positives[-1:].any():
            continue
        true, false, missed = points.true_positives, points.false_positives(), points.objects - points.true_positives
        localization = true - np.cumsum(matches.first_iou[matches.outcome.take(points.rows), selection.area])
        lrp = (localization / (1 - threshold if threshold < 1 else np.inf) + false + missed) / (true + false + missed)
        at = int(lrp.argmin())
        if true[at]:
            own[:] = lrp[at], localization[at] / true[at], false[at] / (at + 1), missed[at] / points.objects
    return parts
