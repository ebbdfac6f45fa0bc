"""Match all cells at once, and give the results cell by cell."""

import copy
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product

import numpy as np
from pycocotools.cocoeval import Params

from detmap._utils import parallel
from detmap._utils.arrays import Floats
from detmap.coco.params import CheckedParams, in_terms_of_params
from detmap.coco.records import Cell, CellLayout, LazyRecord, MatchedArea
from detmap.coco.selection import SelectedRows, detections_from_dicts, objects_from_dicts
from detmap.coco.stored import Record
from detmap.data.catalog import Catalog
from detmap.data.dataset import Detections, GroundTruth
from detmap.detection.matches import Matches, Role
from detmap.detection.matching import match
from detmap.detection.notices import objects_beyond_max_detections
from detmap.errors import Notice, Option, Phrase, counted
from detmap.evaluation.pipeline import MOST_OBJECTS_BEYOND_LIMIT
from detmap.geometry.choose import choose_geometry, load_shapes
from detmap.geometry.pairs import Candidates

# Up to this many detections are probably a batch of a validation loop: too few for threads, and read by `evalImgs`.
BATCH_DETECTIONS = 1 << 13


class CellMatches:
    """The matches of all cells, from which `ious` and `evalImgs` are made on request."""

    def __init__(
        self, objects: SelectedRows[GroundTruth], detections: SelectedRows[Detections], params: CheckedParams
    ) -> None:
        self.params, self._selected_objects, self._selected_detections = params, objects, detections
        self._objects, self._detections = load_shapes(objects.columns, detections.columns, params.protocol)
        self._is_batch = len(self._detections) <= BATCH_DETECTIONS
        with parallel.thread_limit(1 if self._is_batch else None):
            self.matches = self._match(keep_partners=self._is_batch)

    def _match(self, keep_partners: bool) -> Matches:
        protocol = self.params.protocol
        return match(self._objects, self._detections, protocol, keep_partners=keep_partners, allow_huge_boxes=True)

    def notices(self) -> Iterator[Notice]:
        """Describe input that `detmap.evaluate` may refuse. Here it is scored, so that a training run goes on."""
        yield from self._max_dets_notices()
        if negative := int(np.count_nonzero(np.minimum(*self._detections.boxes.sizes()) < 0)):
            yield Notice(f"{counted(negative, 'detection')} with a negative size scored as in pycocotools.")
        if self.params.iou_type == "bbox":
            return
        from detmap.geometry.plausibility import huge_boxes

        if huge := len(huge_boxes(self._detections, self.params.protocol)):
            yield Notice(
                f"{counted(huge, 'detection')} with a bbox beyond every area range scored as in pycocotools: "
                "never as a false positive, which raises AP."
            )
        if unscaled := self.matches.objects_with(Role.UNSCALED):
            yield Notice(
                f"{counted(unscaled, 'labeled pose')} with an area of 0 scored as in pycocotools: "
                "only an exact copy can match such a pose."
            )

    def _max_dets_notices(self) -> Iterator[Notice]:
        matches, protocol = self.matches, self.matches.protocol
        beyond = objects_beyond_max_detections(matches)
        if not beyond or self.params.max_dets != Params(self.params.iou_type).maxDets:
            return
        if beyond > MOST_OBJECTS_BEYOND_LIMIT * (objects := int(matches.objects_per_class().sum())):
            yield Notice(
                f"as in pycocotools, params.maxDets keeps {protocol.max_dets} detections per {protocol.limit_scope}, "
                f"so {beyond:,} of the {objects:,} objects could not be found by any detector.",
                Phrase("Set ", Option(max_dets=int(matches.rank.max()) + 1), " to keep every detection."),
            )

    @cached_property
    def layout(self) -> CellLayout:
        matches, images, classes = self.matches, self.params.images.ids, self.params.cell_classes
        cell = matches.image.astype(np.int64) * len(classes) + matches.label
        rows = np.lexsort((matches.rank, cell)).astype(np.int32)
        rows = rows[matches.rank[rows] < matches.protocol.max_dets]
        objects = np.lexsort((self._objects.label, self._objects.image)).astype(np.int32)
        object_cell = (matches.object_image.astype(np.int64) * len(classes) + matches.object_label)[objects]
        numbers = np.union1d(cell[rows], object_cell)
        return CellLayout(
            cells=[(images[number // len(classes)], classes[number % len(classes)]) for number in numbers.tolist()],
            detections=rows,
            detection_starts=np.append(cell[rows].searchsorted(numbers), len(rows)),
            objects=objects,
            object_starts=np.append(object_cell.searchsorted(numbers), len(objects)),
        )

    @cached_property
    @in_terms_of_params
    def ious(self) -> dict[Cell, Floats]:
        """The IoU matrix, of shape (detections, objects), of each cell that has both."""
        layout = self.layout
        heights, widths = np.diff(layout.detection_starts), np.diff(layout.object_starts)
        first, width = layout.object_starts[:-1].repeat(heights), widths.repeat(heights)  # per detection
        rows, firsts, stops = (each[width > 0].astype(np.int32) for each in (layout.detections, first, first + width))
        geometry = choose_geometry(self._objects, self._detections, self._objects.is_crowd, self.params.protocol)
        pairs = geometry.pairs(Candidates(rows, firsts, stops, layout.objects), 0.0)

        # All matrices lie one after the other in `values`.
        offset = np.empty(len(self._detections), np.int64)
        offset[layout.detections] = width.cumsum() - width - first
        values = np.zeros(width.sum())
        values[offset[pairs.detection] + pairs.object] = pairs.iou
        sizes = heights * widths
        spans = zip(layout.cells, sizes.tolist(), sizes.cumsum().tolist(), widths.tolist(), strict=True)
        return {cell: values[stop - size : stop].reshape(-1, columns) for cell, size, stop, columns in spans if size}

    @cached_property
    def areas(self) -> list[MatchedArea]:
        """The source of the records of each area range."""
        matches = self.matches if self._is_batch else self._match(keep_partners=True)
        detection_ids, object_ids = self._selected_detections.ids(), self._selected_objects.ids()
        return [
            MatchedArea(
                matches=matches,
                layout=self.layout,
                detection_ids=detection_ids,
                object_ids=object_ids,
                threshold_rows=self.params.threshold_rows,
                area=area,
                area_range=list(area_range),
                max_dets=self.params.max_dets[-1],
            )
            for area, area_range in enumerate(self.params.area_ranges)
        ]

    def all_ious(self) -> dict[Cell, Floats | list[float]]:
        """Make `COCOeval.ious`, which has an empty list for each other cell."""
        return {cell: self.ious.get(cell, []) for cell in product(self.params.images.ids, self.params.cell_classes)}

    def records(self) -> list[Record | None]:
        """Make `evalImgs`: a record by category, area range and image, or None for an empty cell."""
        images = {key: index for index, key in enumerate(self.params.images.ids)}
        classes = {key: index for index, key in enumerate(self.params.cell_classes)}
        per_class = len(self.areas) * len(images)
        positions = [classes[label] * per_class + images[image] for image, label in self.layout.cells]
        records: list[Record | None] = [None] * (len(classes) * per_class)
        for area in self.areas:
            shift = area.area * len(images)
            for index, position in enumerate(positions):
                records[position + shift] = LazyRecord(area, index)
        return records


class StepCache:
    """Answers `computeIoU` and `evaluateImg` from one match of all cells, for programs that call them in a loop.

    A method returns None if its arguments are not those of that match. The cell is then evaluated from its dicts.
    """

    def __init__(self, matched: CellMatches, params: Params) -> None:
        self.cell_index = {cell: index for index, cell in enumerate(matched.layout.cells)}  # without empty cells
        self._ious = matched.ious
        self._areas = {(*area.area_range, area.max_dets): area for area in matched.areas}
        self._params = vars(params).copy()

    def ious(self, cell: Cell, params: Params) -> Floats | list[float] | None:
        if cell not in self._ious:
            return []
        return self._ious[cell].copy() if self._is_unchanged(params) else None

    def record(
        self, cell: Cell, params: Params, ious: object, area_range: Sequence[float], max_dets: int
    ) -> Record | None:
        area = self._areas.get((*area_range, max_dets))
        if area is None or not self._is_unchanged(params):
            return None
        if cell in self._ious and not (isinstance(ious, np.ndarray) and ious.tobytes() == self._ious[cell].tobytes()):
            return None
        return LazyRecord(area, self.cell_index[cell])

    def _is_unchanged(self, params: Params) -> bool:
        try:
            return bool(vars(params) == self._params)  # fast, since the values are normally the same objects
        except ValueError:  # an array has been replaced
            return False


@in_terms_of_params
def pose_ious(objects: Sequence[Record], detections: Sequence[Record], params: Params) -> Floats:
    """Compute the OKS matrix of one cell from its dicts, in shape (detections by falling score, objects)."""
    objects = [{**each, "image_id": 0, "category_id": 0} for each in objects]
    detections = [{**each, "image_id": 0, "category_id": 0} for each in detections]
    params = copy.copy(params)
    params.imgIds, params.catIds, params.useCats = [0], [0], 1
    return CellMatches(
        SelectedRows(objects_from_dicts(objects, "keypoints", [{"id": 0}]), objects),
        SelectedRows(detections_from_dicts(detections, "keypoints"), detections),
        CheckedParams.of(params, Catalog([])),
    ).ious[0, 0]
