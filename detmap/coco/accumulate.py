"""The arrays of `COCOeval.eval`, from the matches or from the records of `evalImgs`."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress, product
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from detmap._utils import parallel
from detmap._utils.arrays import Bits, Counts, Flags, Floats
from detmap._utils.ragged import joined_ranges
from detmap.coco.params import CheckedParams, sorted_fractions
from detmap.coco.records import LazyRecord, MatchedArea
from detmap.coco.stored import Record
from detmap.data.catalog import Catalog
from detmap.data.protocol import Protocol
from detmap.detection.accumulate import Curves, Detail, Ranking, rank_matches
from detmap.detection.assign_kernel import WORD_BITS
from detmap.detection.matches import Matches
from detmap.errors import InputError
from detmap.io.keys import coded

UNDEFINED = -1.0
View = tuple[int, int]  # an index into `areaRng` and one into `maxDets`


@dataclass(frozen=True, eq=False)
class EvalArrays:
    """Computes the arrays of `eval` in parts, since the summary needs only some of them."""

    rankings: Sequence[tuple[Ranking, int] | None]  # per area range, with its index there; None if not evaluated
    max_dets: Sequence[int | None]  # None if not evaluated
    class_count: int
    threshold_rows: Counts
    recall_points: list[float]  # as the user gave them; the rankings have them sorted and clipped

    @property
    def counts(self) -> list[int]:
        thresholds, points = len(self.threshold_rows), len(self.recall_points)
        return [thresholds, points, self.class_count, len(self.rankings), len(self.max_dets)]

    @cached_property
    def _grid(self) -> list[float]:
        return list(sorted_fractions(self.recall_points))

    def whole(self) -> dict[str, Floats]:
        """Compute `precision` and `scores`, of shape `counts`, and `recall`, which lacks the second axis."""
        parts = self.parts(dict.fromkeys(product(range(len(self.rankings)), range(len(self.max_dets))), "positions"))

        def join(name: str) -> Floats:
            by_view = np.full((*self.counts[3:], *parts[0, 0][name].shape[:-1], self.class_count), UNDEFINED)
            for view, part in parts.items():
                by_view[view][..., part["classes"]] = part[name]
            return np.ascontiguousarray(np.moveaxis(by_view, (0, 1), (-2, -1)))

        names = ["precision", "recall", "scores"]
        return dict(zip(names, parallel.map_parallel(join, names), strict=True))

    def parts(self, details: Mapping[View, Detail]) -> dict[View, dict[str, Any]]:
        """Compute some views of `whole`, each up to its detail, and for only the `classes` that have objects there."""
        rows = sum(len(ranked[0].rows) for ranked in self.rankings[:1] if ranked)
        parts = parallel.map_parallel(lambda view: self._part(view, details[view]), list(details), rows)
        return dict(zip(details, parts, strict=True))

    def _part(self, view: View, detail: Detail) -> dict[str, Any]:
        ranked, max_dets = self.rankings[view[0]], self.max_dets[view[1]]
        if ranked is None or max_dets is None:
            no_classes = np.empty((*self.counts[:2], 0))
            return {"classes": [], "precision": no_classes, "recall": no_classes[:, 0], "scores": no_classes}
        ranking, area = ranked
        curves = ranking.curves(area, max_dets, detail)
        part = {"classes": curves.classes, "recall": (recall := curves.recall[self.threshold_rows])}
        if detail != "recall":
            part["precision"] = self._at_recall_points(curves.precision, recall)
        if detail == "positions":
            part["scores"] = self._at_recall_points(_scores(ranking, curves, max_dets), recall)
        return part

    def _at_recall_points(self, samples: Floats, recall: Floats) -> Floats:
        """Reorder samples of shape (thresholds, sorted recall points, classes) to the user's thresholds and points."""
        if self.threshold_rows.tolist() != list(range(len(samples))):
            samples = samples[self.threshold_rows]
        if self.recall_points == self._grid:
            return samples
        points, grid = np.array(self.recall_points), np.array(self._grid)
        # pycocotools stops at the first point that is not reached, even if a lower one follows.
        is_reached = np.maximum.accumulate(points)[:, None] <= recall[:, None]
        return np.where(is_reached, samples[:, grid.searchsorted(points.clip(0, 1))], 0)


def _scores(ranking: Ranking, curves: Curves, max_dets: int) -> Floats:
    """Find the score at which each recall point is reached. Even a false positive reaches recall 0."""
    position = curves.position
    if ranking.matches.protocol.recall_grid()[0] == 0:
        first, stop = ranking.class_starts[curves.classes], ranking.class_starts[curves.classes + 1]
        position[:, 0] = np.where((first < stop) & (max_dets > 0), first, -1)
    if not len(ranking.rows):
        return np.zeros(position.shape)
    return np.where(position < 0, 0, ranking.matches.score.take(ranking.rows.take(position)))


def accumulate_matches(matches: Matches, params: CheckedParams, recall_points: list[float]) -> EvalArrays:
    """Rank the matches of all cells."""
    ranking = _rank(matches, recall_points)
    rankings = [(ranking, area) for area in range(len(params.area_ranges))]
    return EvalArrays(rankings, params.max_dets, len(matches.classes), params.threshold_rows, recall_points)


def accumulate_records(
    records: Sequence[Record | None], evaluated: CheckedParams, wanted: CheckedParams, recall_points: list[float]
) -> EvalArrays:
    """Rank `evalImgs`, which may be edited or gathered from other processes. `wanted` may be a part of `evaluated`."""
    shape = len(evaluated.cell_classes), len(evaluated.area_ranges), len(evaluated.images)
    if len(records) != np.prod(shape):
        raise InputError(
            f"evalImgs has {len(records):,} entries, but _paramsEval has {shape[0]:,} categories, {shape[1]} area "
            f"ranges and {shape[2]:,} images.",
            "After gathering, set params.imgIds and copy params to _paramsEval.",
        )
    thresholds = _indices(wanted.iou_thresholds, evaluated.iou_thresholds)
    if None in thresholds:
        raise InputError("params.iouThrs has changed since evaluate().", "Run it again.")
    images = np.flatnonzero([index is not None for index in _indices(evaluated.images.ids, wanted.images.ids)])
    classes = _indices(wanted.cell_classes, evaluated.cell_classes)
    grid = np.fromiter(records, object, len(records)).reshape(shape)
    # From here on, only the number of IoU thresholds matters.
    distinct_thresholds = tuple(np.linspace(0, 1, len(evaluated.iou_thresholds)).tolist())
    protocol = replace(evaluated.protocol, iou_thresholds=distinct_thresholds)

    def rank_area(area: int) -> tuple[Ranking, int]:
        by_class: list[Any] = [[] if label is None else grid[label, area, images].tolist() for label in classes]
        return _rank(_matches_of(by_class, protocol), recall_points), 0

    areas = _indices(wanted.area_ranges, evaluated.area_ranges)
    rankings = [None if area is None else rank_area(area) for area in areas]
    max_dets = [limit if limit in evaluated.max_dets else None for limit in wanted.max_dets]
    return EvalArrays(rankings, max_dets, len(classes), np.array(thresholds), recall_points)


def _rank(matches: Matches, recall_points: list[float]) -> Ranking:
    protocol = replace(matches.protocol, recall_points=sorted_fractions(recall_points))
    return rank_matches(replace(matches, protocol=protocol))


def _indices(values: Sequence[Hashable], among: Sequence[Hashable]) -> Sequence[int | None]:
    """Find each value's index in `among`, or None."""
    if values == among:
        return range(len(among))
    return list(map({value: index for index, value in enumerate(among)}.get, values))


class _RecordColumns(NamedTuple):
    """The concatenated values of some records."""

    detections_per_record: Counts
    objects_per_record: Counts
    score: Floats
    is_true_positive: Flags  # (thresholds, detections)
    is_ignored: Flags  # (thresholds, detections)
    is_counted_object: Flags


def _matches_of(records_by_class: Sequence[Sequence[Record | None]], protocol: Protocol) -> Matches:
    """Turn the records of one area range back into `Matches`. Equal scores keep the order of the records."""
    present = [[record for record in records if record is not None] for records in records_by_class]
    records = list(chain.from_iterable(present))
    are_unread = set(map(type, records)) == {LazyRecord} and all(map(attrgetter("source"), records))
    columns = (_read_sources if are_unread else _read_dicts)(records, len(protocol.iou_thresholds))
    counts = columns.detections_per_record
    label = np.repeat(np.arange(len(present), dtype=np.int32), list(map(len, present)))
    rows = np.arange(len(columns.score), dtype=np.int32)
    return Matches(
        protocol=protocol,
        images=Catalog([0]),
        classes=Catalog(range(len(present))),
        image=np.zeros_like(rows),
        label=label.repeat(counts),
        score=columns.score,
        by_image=rows,
        rank=rows - (counts.cumsum() - counts).repeat(counts).astype(np.int32),
        outcome=rows,
        true_positive_bits=_pack(columns.is_true_positive),
        ignored_bits=_pack(columns.is_ignored),
        shared_outcomes=0,
        object_image=np.zeros(len(columns.is_counted_object), np.int32),
        object_label=label.repeat(columns.objects_per_record),
        object_counts=columns.is_counted_object[:, None],
        object_role=np.zeros(len(columns.is_counted_object), np.uint8),
    )


def _read_dicts(records: list[Record], thresholds: int) -> _RecordColumns:
    score, detections = _concatenate([record["dtScores"] for record in records])
    object_is_ignored, objects = _concatenate([record["gtIgnore"] for record in records])
    records, shape = list(compress(records, detections.tolist())), (thresholds, len(score))
    matched_id = _hstack([record["dtMatches"] for record in records], shape)
    is_ignored = _hstack([record["dtIgnore"] for record in records], shape) != 0
    is_matched = (matched_id != 0) | np.signbit(matched_id)  # -0.0 stands for the id 0
    return _RecordColumns(detections, objects, score, is_matched & ~is_ignored, is_ignored, object_is_ignored == 0)


def _read_sources(records: list[Any], thresholds: int) -> _RecordColumns:
    """Read lazy records from the matches that they would be filled from, which is far faster than filling them."""
    sources: list[MatchedArea]
    source, sources = coded([record.source for record in records])
    first_cell = np.cumsum([0, *(len(each.layout.cells) for each in sources)])
    cells = first_cell[source] + np.array([record.index for record in records])
    detections = np.concatenate([np.diff(each.layout.detection_starts) for each in sources])
    objects = np.concatenate([np.diff(each.layout.object_starts) for each in sources])
    rows, shape = _rows_of(cells, detections), (thresholds, detections.sum())
    score = np.concatenate([each.matches.score[each.layout.detections] for each in sources])[rows]
    is_true = _hstack([each.unpack(each.matches.true_positive_bits) for each in sources], shape).take(rows, axis=1)
    is_ignored = _hstack([each.unpack(each.matches.ignored_bits) for each in sources], shape).take(rows, axis=1)
    is_counted = np.concatenate([each.matches.object_counts[each.layout.objects, each.area] for each in sources])
    is_counted = is_counted[_rows_of(cells, objects)]
    return _RecordColumns(detections[cells], objects[cells], score, is_true, is_ignored, is_counted)


def _rows_of(cells: Counts, counts: Counts) -> Counts:
    """List the rows of the given cells, where cell i has `counts[i]` rows and follows cell i - 1."""
    return joined_ranges((counts.cumsum() - counts)[cells], counts[cells])


def _concatenate(lists: list[Sequence[float]]) -> tuple[Floats, Counts]:
    """Concatenate lists, and return the length of each too."""
    counts = np.fromiter(map(len, lists), np.int64, len(lists))
    return np.fromiter(chain.from_iterable(compress(lists, counts.tolist())), np.float64, int(counts.sum())), counts


def _hstack(parts: list[Any], shape: tuple[int, int]) -> Any:
    """Concatenate arrays along their second axis. Refuse them unless that gives `shape`."""
    try:
        table = np.concatenate(parts, axis=1) if parts else np.zeros(shape)
    except ValueError:
        table = np.zeros(0)
    if table.shape != shape:
        problem = f"dtMatches and dtIgnore need a row for each of the {shape[0]} iouThrs, and a column per score."
        raise InputError(problem, location="evalImgs")
    return table


def _pack(flags: Flags) -> Bits:
    """Pack flags of shape (thresholds, detections) into the bit array that `Matches` has for one area range."""
    words = np.zeros((flags.shape[1], 1, -(-len(flags) // WORD_BITS)), np.uint16)
    for threshold, row in enumerate(flags):
        words[:, 0, threshold // WORD_BITS] |= row.astype(np.uint16) << threshold % WORD_BITS
    return words
