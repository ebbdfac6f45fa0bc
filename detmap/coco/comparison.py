"""Match all the cells of an evaluation at once, and answer from that for each cell."""

from collections.abc import Container
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from detmap.arrays import Counts, Floats, Indices
from detmap.catalog import Key
from detmap.coco.records import Outcomes, Span
from detmap.coco.settings import Settings
from detmap.coco.sides import Side
from detmap.coco.stored import Record
from detmap.dataset import Detections, GroundTruth
from detmap.detection.matching import match
from detmap.geometry.choose import choose_geometry
from detmap.geometry.pairs import Candidates

Cell = tuple[Key, Key]  # an image id and a category id
FEW_DETECTIONS = 1 << 13  # a batch of a validation loop, whose `evalImgs` are about to be asked for


class _Layout(NamedTuple):
    """Both sides' rows cell by cell, without the detections past the cap."""

    detections: Indices
    detection_cell: Counts
    objects: Indices
    object_cell: Counts
    spans: dict[Cell, Span]  # of the cells that have anything


class Comparison:
    def __init__(self, objects: Side[GroundTruth], detections: Side[Detections], settings: Settings) -> None:
        self.settings, self._objects, self._detections = settings, objects, detections
        self.truth, self.found = objects.columns, detections.columns
        self.matches = match(self.truth, self.found, settings.protocol, keep_partners=len(self.found) <= FEW_DETECTIONS)

    @property
    def negative_sizes(self) -> int:
        """How many detections have a box of negative width or height."""
        return int(np.count_nonzero(np.minimum(*self.found.boxes.sides()) < 0))

    @property
    def cells(self) -> Container[Cell]:
        """Those with objects or detections."""
        return self._layout.spans

    @cached_property
    def overlaps(self) -> dict[Cell, Floats]:
        """By detection and object, for the cells that have both."""
        layout = self._layout
        first, stop = (layout.object_cell.searchsorted(layout.detection_cell, side) for side in ("left", "right"))
        widths = stop - first
        starts = np.append(0, widths.cumsum())
        columns = (column[widths > 0].astype(np.int32) for column in (layout.detections, first, stop))
        geometry = choose_geometry(self.truth, self.found, self.truth.is_crowd, self.settings.protocol)
        pairs = geometry.pairs(Candidates(*columns, layout.objects), 0.0)  # type: ignore[call-arg]

        offset = np.empty(len(self.found), np.int64)
        offset[layout.detections] = starts[:-1] - first
        values = np.zeros(starts[-1])
        values[offset[pairs.detection] + pairs.object] = pairs.overlap
        return {
            cell: values[starts[rows.start] : starts[rows.stop]].reshape(rows.stop - rows.start, -1)
            for cell, (_, _, rows, objects) in layout.spans.items()
            if rows.start < rows.stop and objects.start < objects.stop
        }

    def records(self, area_ranges: list[Any], cap: int) -> list[dict[Cell, Record]]:
        """For each area range, the records of the cells that have anything. The arguments only label them."""
        layout, matches = self._layout, self.matches
        if matches.partners is None:
            matches = match(self.truth, self.found, self.settings.protocol, keep_partners=True)
        assert matches.partners is not None
        rows, thresholds = layout.detections, self.settings.threshold_rows
        detection_ids = list(map(self._detections.ids().__getitem__, rows.tolist()))
        scores, object_ids, outcome = matches.score[rows].tolist(), self._objects.ids(), matches.outcome[rows]
        place = np.full(len(self.truth) + 1, -1)
        by_area = []
        for area, area_range in enumerate(area_ranges):
            is_ignored = ~matches.object_counts[:, area]
            objects = layout.objects[np.lexsort((is_ignored[layout.objects], layout.object_cell))]
            place[objects] = np.arange(len(objects))
            outcomes = Outcomes(
                detection_ids,
                scores,
                list(map(object_ids.__getitem__, objects.tolist())),
                is_ignored[objects],
                place[matches.partners.object[outcome, area].T[thresholds]],
                np.array([matches.is_ignored(threshold, area, rows) for threshold in thresholds.tolist()]),
            )
            records = outcomes.records(layout.spans.values(), area_range, cap)
            by_area.append(dict(zip(layout.spans, records, strict=True)))
        return by_area

    @cached_property
    def _layout(self) -> _Layout:
        matches, image_ids, class_ids = self.matches, self.settings.image_ids, self.settings.cell_classes
        cell = matches.image.astype(np.int64) * len(class_ids) + matches.label
        rows = np.lexsort((matches.rank, cell)).astype(np.int32)
        rows = rows[matches.rank[rows] < matches.protocol.cap]
        objects = np.lexsort((self.truth.label, self.truth.image)).astype(np.int32)
        sides = cell[rows], (matches.object_image.astype(np.int64) * len(class_ids) + matches.object_label)[objects]
        cells = np.union1d(*sides)
        parts = (map(slice, side.searchsorted(cells).tolist(), side.searchsorted(cells + 1).tolist()) for side in sides)
        keys = [(image_ids[number // len(class_ids)], class_ids[number % len(class_ids)]) for number in cells.tolist()]
        spans = {key: Span(*key, *both) for key, *both in zip(keys, *parts, strict=True)}
        return _Layout(rows, sides[0], objects, sides[1], spans)
