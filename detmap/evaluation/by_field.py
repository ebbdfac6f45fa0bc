"""Compute the metrics of each slice of the images or of the objects, from one matching."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from detmap._utils.arrays import Floats, Indices
from detmap.data.protocol import SAMPLED_STEPS, SummaryRow
from detmap.detection.accumulate import Ranking
from detmap.detection.object_slices import INTEGRATIONS, MEASURES, TruePositives, slice_rankings
from detmap.detection.operating import describe_iou
from detmap.detection.score_threshold import describe_threshold, is_kept
from detmap.detection.summary import summarize
from detmap.errors import InputError, Option, Phrase, quote
from detmap.evaluation.fields import partition_of
from detmap.evaluation.result import Result
from detmap.folds.slices import (
    RESAMPLES,
    By,
    Partition,
    Slices,
    field_names,
    interval_around,
    narrow_interval_notices,
    resampler,
    title_of,
)
from detmap.ranking.order_kernel import group_rows
from detmap.ranking.resampling import Resampler


def score_slices(result: Result, by: By, resamples: int = RESAMPLES, seed: int = 0) -> Slices:
    """Score each slice of the fields `by`."""
    slicer, bootstrap = Slicer(result), resampler(resamples, seed)
    partitions = [slicer.partition(name) for name in field_names(by)]
    return slicer.table("Slices", [entry for partition in partitions for entry in slicer.entries(partition, bootstrap)])


class Slicer:
    """Scores the slices of one result. `chosen` lists the indices of some slices of a partition."""

    def __init__(self, result: Result) -> None:
        if result.ground_truth is None or result.detections is None:
            remedy = Phrase("Give the Evaluator ", Option(keep_boxes=True), ".")
            raise InputError("slices need the boxes, which the result has not kept.", remedy)
        self.result, self.ground_truth, self._detections = result, result.ground_truth, result.detections
        self.rows = result.protocol.summary_rows()
        self.headline = next(iter(self.rows))

    @cached_property
    def true_positives(self) -> TruePositives:
        return TruePositives(self.result.ranking, self.ground_truth, self._detections)

    def partition(self, name: str, metric: str | None = None) -> Partition:
        """Find a field, and refuse one of objects if `metric` or the headline has no meaning on such a slice."""
        partition, metric = partition_of(self.ground_truth, name), metric or self.headline
        if partition.owner == "object" and not self.can_slice_objects(metric):
            raise InputError(
                f"{quote(name)} is a field of objects, and {metric} of protocol {self.result.protocol.name} "
                "is not defined on a slice of the objects.",
                Phrase("Choose a field of images, or another protocol, such as with ", Option(protocol="coco"), "."),
            )
        return partition

    def can_slice_objects(self, metric: str) -> bool:
        return self.rows[metric].measure in MEASURES and self.result.protocol.integration in INTEGRATIONS

    def table(self, kind: str, entries: list[dict[str, Any]], notices: Iterable[str] = ()) -> Slices:
        """Put entries under a title that starts with `kind`."""
        result, has_intervals = self.result, any(entry["low"] is not None for entry in entries)
        title = title_of(kind, self.headline, result.metrics[self.headline], has_intervals)
        title += f". Recall is at {describe_iou(result.protocol, result.protocol.iou_thresholds[0])}"
        title += "." if result.threshold is None else f" and {describe_threshold(result.threshold)}."
        if result.protocol.integration == "sampled-scores":
            too_few = f"A slice with {SAMPLED_STEPS} objects or fewer of a class has a low AP for that alone."
            notices = [*notices, too_few]
        shown = [name for name, row in self.rows.items() if row == SummaryRow(row.name, iou=0.5)]
        return Slices(title, entries, self.headline, shown, [*notices, *narrow_interval_notices(entries, "image")])

    def entries(
        self, partition: Partition, bootstrap: Resampler | None, chosen: Sequence[int] | None = None
    ) -> list[dict[str, Any]]:
        """Return a dict per slice, as `Slices` describes it."""
        described = self.describe(partition)
        chosen = list(described) if chosen is None else chosen
        true_positives = dict(zip(chosen, self._count_true_positives(partition, chosen), strict=True))
        resampled = np.empty((len(chosen), 0))
        if bootstrap and chosen:
            resampled = self.resample(partition, self.headline, bootstrap, chosen)
        entries = []
        for index, metrics, values in zip(chosen, self.metrics(partition, self.rows, chosen), resampled, strict=True):
            interval = interval_around(metrics[self.headline], values, described[index]["images"])
            recall = true_positives[index] / objects if (objects := described[index]["objects"]) else None
            entries.append({**described[index], "metrics": metrics, **interval, "recall": recall})
        return entries

    def describe(self, partition: Partition) -> dict[int, dict[str, Any]]:
        """Return the `field`, `value`, `images` and `objects` of each slice that is not empty, by its index."""
        matches, count = self.result.matches, len(partition.values)
        codes = partition.codes.take(matches.object_image) if partition.owner == "image" else partition.codes
        codes = codes[matches.object_counts[:, 0]]
        objects = np.bincount(codes, minlength=count)
        if partition.owner == "image":
            images = np.bincount(partition.codes, minlength=count)
        else:
            cells = np.sort(matches.object_image[matches.object_counts[:, 0]].astype(np.int64) * count + codes)
            images = np.bincount(cells[np.diff(cells, prepend=-1) > 0] % count, minlength=count)
        slices = zip(partition.values, images.tolist(), objects.tolist(), strict=True)
        return {
            index: {"field": partition.field, "value": value, "images": image_count, "objects": object_count}
            for index, (value, image_count, object_count) in enumerate(slices)
            if image_count
        }

    def metrics(
        self, partition: Partition, names: Iterable[str], chosen: Sequence[int]
    ) -> list[dict[str, float | None]]:
        """Compute some metrics of each chosen slice."""
        rows = {name: self.rows[name] for name in names}
        if partition.owner == "image":
            return [summarize(ranking, rows, marks).metrics for ranking, marks in self._of_images(partition, chosen)]
        defined = {name: row for name, row in rows.items() if self.can_slice_objects(name)}
        rankings = slice_rankings(self.true_positives, partition.codes, len(partition.values))
        return [dict.fromkeys(rows) | summarize(rankings[index], defined).metrics for index in chosen]

    def resample(self, partition: Partition, metric: str, bootstrap: Resampler, chosen: Sequence[int]) -> Floats:
        """Compute a metric in each resample, shape (chosen, resamples). A slice of images draws from its own."""

        def measure(ranking: Ranking, weights: Indices | None = None) -> float | None:
            return summarize(ranking, {metric: self.rows[metric]}, weights).metrics[metric]

        def measure_objects(weights: Indices) -> list[float | None]:
            rankings = slice_rankings(self.true_positives, partition.codes, len(partition.values), weights)
            return [measure(rankings[index]) for index in chosen]

        if partition.owner == "object":
            return np.array(bootstrap.run(measure_objects, np.ones(len(self.ground_truth.images), bool)), np.float64).T
        parts = self._of_images(partition, chosen)
        return np.array([bootstrap.run(partial(measure, ranking), marks > 0) for ranking, marks in parts], np.float64)

    def _of_images(self, partition: Partition, chosen: Sequence[int]) -> Iterator[tuple[Ranking, Indices]]:
        """Yield a ranking of only each slice's detections, so that all cost one pass, and the weights that mark it."""
        whole = self.result.ranking.uncut or self.result.ranking
        positions, starts = group_rows(partition.codes.take(whole.image), len(partition.values))
        for index in chosen:
            ranking = whole.take(positions[starts[index] : starts[index + 1]])
            is_cut = whole is not self.result.ranking
            yield replace(ranking, uncut=ranking) if is_cut else ranking, (partition.codes == index).astype(np.int32)

    def _count_true_positives(self, partition: Partition, chosen: Sequence[int]) -> Iterator[int]:
        """Count each slice's true positives at the first IoU threshold, from the result's score threshold up."""
        matches, kept = self.result.matches, is_kept(self.result.matches, self.result.threshold)
        if partition.owner == "object":
            steps = self.true_positives.steps(0, matches.protocol.max_dets)
            is_first = steps.threshold == 0
            is_counted = kept[self.result.ranking.rows[steps.events[steps.event[is_first]]]]
            counts = np.bincount(partition.codes[steps.object[is_first]], is_counted, len(partition.values))
            yield from map(int, counts[chosen])
            return
        is_true_positive, _ = matches.outcome_flags(0)
        for part, marks in self._of_images(partition, chosen):
            ranking, weight = part.weighted(marks)
            rows = ranking.rows[is_true_positive.take(ranking.outcome) & (weight > 0)]
            yield int(np.count_nonzero(kept[rows]))
