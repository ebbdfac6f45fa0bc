"""Match: decide which detections are true positives, in blocks of whole images that run on separate threads."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from detmap._utils import parallel, progress
from detmap._utils.arrays import Bits, Flags, Floats, Indices, new_column
from detmap.data.catalog import Catalog
from detmap.data.dataset import Annotations, Detections, GroundTruth
from detmap.data.protocol import Protocol
from detmap.detection.assign_kernel import WORD_BITS, Assigner
from detmap.detection.cells_kernel import ImageRows, classify_sizes, find_candidates
from detmap.detection.matches import Matches, Partners, Role
from detmap.detection.roles import (
    Federation,
    dropped_objects,
    ignored_objects,
    iou_threshold_by_class,
    object_roles,
    removed_detections,
    scored_classes,
    without_invalid_images,
)
from detmap.geometry.choose import choose_geometry, geometry_of, load_shapes
from detmap.geometry.pairs import Candidates, Geometry, Pairs
from detmap.geometry.plausibility import refuse_huge_boxes
from detmap.ranking.order_kernel import group_rows, sort_groups_by_score

ONE_CLASS = Catalog([0], ["all classes"])


def match(
    ground_truth: GroundTruth,
    detections: Detections,
    protocol: Protocol,
    *,
    keep_partners: bool = False,
    allow_huge_boxes: bool = False,
    size_by_image: bool = False,
) -> Matches:
    """Match aligned inputs, which may be one part of a data set.

    With `keep_partners`, also record which object each detection matched. With `allow_huge_boxes`, accept a `bbox`
    beside a mask or pose even if it is beyond every area range, as pycocotools does. With `size_by_image`, an unmatched
    detection is a false positive in the area ranges of its image's objects, or in all ranges if the image has none;
    such matches cannot be merged.
    """
    ground_truth, detections = as_compared(*without_invalid_images(ground_truth, detections, protocol), protocol)
    if not allow_huge_boxes:
        refuse_huge_boxes(detections, protocol)
    if protocol.matching == "by-object":
        from detmap.detection.by_object import match_by_object

        return match_by_object(ground_truth, detections, protocol, keep_partners)
    matcher = _Matcher(ground_truth, detections, protocol, keep_partners, size_by_image)
    with progress.task("matching", len(ground_truth.images), " images") as advance:
        return matcher.run(advance)


def as_compared(
    ground_truth: GroundTruth, detections: Detections, protocol: Protocol
) -> tuple[GroundTruth, Detections]:
    """Give aligned inputs the shapes, boxes and areas that the protocol compares. A second call changes nothing."""
    if protocol.clip_boxes:
        from detmap.detection.regions import clipped

        ground_truth, detections = clipped(ground_truth, detections, protocol)
    if protocol.box_area_factor is not None:
        ground_truth = replace(ground_truth, area=ground_truth.boxes.areas() * protocol.box_area_factor)
    return load_shapes(ground_truth, detections, protocol)


def top_per_image(detections: Detections, max_detections: int) -> Detections:
    """Keep each image's best detections. This limit is over all classes, so apply it before selecting classes."""
    rows, starts = group_rows(detections.image, len(detections.images))
    sort_groups_by_score(rows, starts, detections.score)
    is_kept = np.empty(len(rows), bool)
    is_kept[rows] = np.arange(len(rows)) - starts[detections.image[rows]] < max_detections
    return detections.where(is_kept)


class _Block(NamedTuple):
    """The matches of one block of images."""

    detections: Indices  # those that overlap some object, or that a subset removes
    true_positive_bits: Bits
    ignored_bits: Bits
    partners: Partners | None
    first_iou: Floats | None


class _Round(NamedTuple):
    """One matching. All area ranges share one, and each subset has its own."""

    geometry: Geometry
    can_be_found: Flags  # (objects, area ranges)
    is_reusable: Flags
    has_detection: Flags | None = None  # false where a detection is removed


class _Matcher:
    """Holds the columns that all blocks read, and the `rank` and `outcome` columns that they fill."""

    def __init__(
        self,
        ground_truth: GroundTruth,
        detections: Detections,
        protocol: Protocol,
        keep_partners: bool,
        size_by_image: bool,
    ) -> None:
        self._ground_truth, self._detections, self._protocol = ground_truth, detections, protocol
        self._keep_partners = keep_partners
        self._classes = ONE_CLASS if protocol.class_agnostic else ground_truth.classes
        self._thresholds = protocol.passing_ious()
        self._class_thresholds = None
        if protocol.class_iou_thresholds and len(self._classes):
            self._class_thresholds = protocol.passing_ious(iou_threshold_by_class(self._classes, protocol).tolist())
            self._thresholds = self._class_thresholds.min(keepdims=True)
        self._needs = {row.kind.needs for row in protocol.summary}
        self._rank, self._outcome = new_column((2, len(detections)), np.int32)
        self._is_removed = removed_detections(ground_truth, detections, protocol)
        self._order_by = detections.score  # a removed detection goes last, so that it takes no place within the limit
        if self._is_removed is not None:
            self._order_by = np.where(self._is_removed, -np.finfo(np.float64).max, detections.score)

        is_ignored = ignored_objects(ground_truth, protocol)
        self._is_group = ground_truth.is_crowd & (protocol.crowd_role == "group")
        is_region = self._is_group | (is_ignored & (protocol.ignored_overlap == "ioa"))
        self._geometry = choose_geometry(ground_truth, detections, is_region, protocol)
        dropped = dropped_objects(ground_truth, protocol)
        self._is_kept = ~np.any([np.zeros(len(ground_truth), bool), *dropped.values()], axis=0)
        self._roles = object_roles(ground_truth, protocol, dropped)
        areas = geometry_of(protocol).object_areas(ground_truth)
        is_ordinary = self._roles <= Role.UNSCALED.value
        is_sought = is_ordinary | (is_ignored & self._is_kept) if protocol.ignored_is_missed else is_ordinary
        self._counts = _inside(areas, protocol) & is_sought[:, None]
        can_be_found = self._counts & is_ordinary[:, None] if protocol.ignored_is_missed else self._counts
        self._is_ignored = is_ignored
        self._image_counts: Flags | None = None
        self._rounds = [_Round(self._geometry, can_be_found, is_ignored & protocol.ignored_is_reusable)]
        if protocol.subsets:
            self._add_subsets(is_sought, is_ordinary)

        self._edges, is_inside = _size_classes(protocol)
        self._image_size_class: Indices | None = None
        if size_by_image:
            self._image_size_class, is_inside = _size_classes_of_images(ground_truth, self._counts, protocol)
        self._shared_ignored = _shared_outcomes(is_inside, protocol)
        self._left_out = len(self._shared_ignored) - 1
        self._federation = None
        if protocol.verified_only or (protocol.excuse_not_exhaustive and ground_truth.image_labels):
            self._federation = Federation(ground_truth, self._is_kept, protocol, self._left_out)

    def _add_subsets(self, is_sought: Flags, is_ordinary: Flags) -> None:
        from detmap.detection.subsets import members_of_subsets

        ground_truth, detections, protocol = self._ground_truth, self._detections, self._protocol
        members = members_of_subsets(ground_truth, detections, protocol, is_sought, self._is_removed)
        self._counts = np.column_stack([self._counts, *(each.objects for each in members)])
        in_every_range = np.ones((len(ground_truth.images), len(protocol.areas)), bool)
        self._image_counts = np.column_stack([in_every_range, *(each.images for each in members)])
        self._slots = np.empty(len(detections), np.int32)
        self._rounds = self._rounds if protocol.areas else []
        for each in members:
            geometry, is_ignored = self._geometry, self._is_ignored
            if protocol.outside_subset == "ignored":
                is_ignored = is_ignored | ~each.objects
            if protocol.ignored_overlap == "ioa" and (is_ignored != self._is_ignored).any():
                geometry = choose_geometry(ground_truth, detections, self._is_group | is_ignored, protocol)
            is_reusable = is_ignored & protocol.ignored_is_reusable
            self._rounds.append(_Round(geometry, (each.objects & is_ordinary)[:, None], is_reusable, each.detections))

    def run(self, advance: Callable[[int], None]) -> Matches:
        self._detection_rows, self._object_rows = self._group(self._detections), self._group(self._ground_truth)
        parallel.map_parallel(self._classify_sizes, parallel.row_ranges(len(self._detections)))
        self._leave_out_detections()
        self._jaccard = None
        if "assignment" in self._needs:
            from detmap.detection.jaccard import JaccardIndex

            self._jaccard = JaccardIndex(self._geometry, self._counts[:, 0], self._is_ignored & self._is_kept)
        blocks: list[_Block] = []
        outcomes = len(self._shared_ignored)

        def keep(block: _Block) -> None:
            nonlocal outcomes
            images, first, outcomes = image_ranges[len(blocks)], outcomes, outcomes + len(block.detections)
            self._outcome[block.detections] = np.arange(first, outcomes, dtype=np.int32)
            blocks.append(block)
            advance(images.stop - images.start)

        starts = self._detection_rows.starts + self._object_rows.starts.astype(np.int64)
        image_ranges = parallel.group_ranges(starts, self._geometry.cost)
        parallel.run_in_order(self._match_block, image_ranges, keep, len(image_ranges))
        return self._join(blocks)

    def _group(self, rows: Annotations) -> ImageRows:
        """Group one input by image, without the dropped objects. Within an image, objects are in order of class."""
        protocol, is_ground_truth = self._protocol, rows is self._ground_truth
        # Even without classes, pycocotools lines rows up class by class, which decides between equal scores.
        by_class = protocol.equal_score == "image" if protocol.class_agnostic else is_ground_truth
        among = group_rows(rows.label, len(rows.classes))[0] if by_class and len(rows.classes) > 1 else None
        if is_ground_truth and not self._is_kept.all():
            among = np.flatnonzero(self._is_kept).astype(np.int32) if among is None else among[self._is_kept[among]]
        order, starts = group_rows(rows.image, len(rows.images), among)
        return ImageRows(order, starts, np.zeros(len(rows), np.int32) if protocol.class_agnostic else rows.label)

    def _classify_sizes(self, rows: slice) -> None:
        """Give each detection the shared outcome that it keeps if it overlaps no object."""
        if self._image_size_class is not None:
            self._outcome[rows] = self._image_size_class.take(self._detections.image[rows])
            return
        areas, stated = self._geometry.detection_areas(rows), self._detections.area
        if stated is not None:
            areas = np.where(np.isnan(stated[rows]), areas, stated[rows])
        classify_sizes(areas, edges=self._edges, size_class=self._outcome[rows])
        if "detections" in self._protocol.drop_empty:
            self._outcome[rows][areas <= 0] = self._left_out

    def _leave_out_detections(self) -> None:
        detections, protocol = self._detections, self._protocol
        if self._is_removed is not None:
            self._outcome[self._is_removed] = self._left_out
        if protocol.only_classes is not None or protocol.region_classes:
            self._outcome[~scored_classes(detections.classes, protocol)[detections.label]] = self._left_out

    def _find_candidates(self, images: slice) -> Candidates:
        detections, protocol = self._detection_rows.block(images), self._protocol
        sort_groups_by_score(detections.rows, detections.starts, self._order_by)
        candidates = find_candidates(
            detections=detections,
            objects=self._object_rows.block(images),
            class_count=len(self._classes),
            max_detections=protocol.max_dets,
            rank=self._rank,
            ranks_whole_image=protocol.cap_per == "image",
        )
        if self._federation:
            with_classes = self._detection_rows._replace(label=self._detections.label)  # even if class-agnostic
            self._federation.update_outcomes(with_classes, images, self._outcome)
        if not protocol.leaves_detections_out:
            return candidates
        is_judged = self._outcome.take(candidates.detections) != self._left_out
        return candidates.select(is_judged)

    def _match_block(self, images: slice) -> _Block:
        candidates = self._find_candidates(images)
        geometries = dict.fromkeys(each.geometry for each in self._rounds)
        pairs = {geometry: self._pairs(geometry, candidates) for geometry in geometries}
        blocks = [self._match_round(each, pairs[each.geometry], candidates.objects) for each in self._rounds]
        rows = self._detection_rows.rows[
            self._detection_rows.starts[images.start] : self._detection_rows.starts[images.stop]
        ]
        if self._jaccard:
            is_judged = (self._outcome[rows] != self._left_out) & (self._rank[rows] < self._protocol.max_dets)
            own = pairs.get(self._geometry) or self._pairs(self._geometry, candidates)
            self._jaccard.compute(images, rows[is_judged], candidates.objects, own)
        block = self._side_by_side(blocks, rows) if self._protocol.subsets else blocks[0]
        # An unmatched detection is ignored in the area ranges that its own size lies outside of.
        outside = self._shared_ignored.take(self._outcome.take(block.detections), axis=0)
        block.ignored_bits[...] |= outside & ~block.true_positive_bits
        return block

    def _pairs(self, geometry: Geometry, candidates: Candidates) -> Pairs:
        pairs = geometry.pairs(candidates, float(self._thresholds.min()))
        if self._class_thresholds is None:
            return pairs
        return pairs.where(pairs.iou >= self._class_thresholds[self._detections.label[pairs.detection]])

    def _match_round(self, round_: _Round, pairs: Pairs, objects: Indices) -> _Block:
        if round_.has_detection is not None:
            pairs = pairs.where(round_.has_detection[pairs.detection])
        takes_free = self._protocol.matching == "free"
        assigner = Assigner(
            pairs,
            counts=round_.can_be_found.take(objects, axis=0).view(np.uint8),
            is_reusable=round_.is_reusable.take(objects).view(np.uint8),
            is_group=self._is_group.take(objects).view(np.uint8),
            prefers_last=self._protocol.equal_overlap == "last",
        )
        matched, true_positive, ignored, pair = assigner.assign(
            self._thresholds, takes_free=takes_free, keeps_pairs=self._keep_partners
        )
        partners = first_iou = None
        if self._keep_partners:
            partners = Partners(np.append(objects[pairs.object], np.int32(-1))[pair], np.append(pairs.iou, 0)[pair])
        if "ious" in self._needs:
            pair = assigner.assign(self._thresholds[:1], takes_free=takes_free, keeps_pairs=True).pair
            first_iou = np.append(pairs.iou, 0)[pair[:, :, 0]]
        return _Block(matched, true_positive, ignored, partners, first_iou)

    def _side_by_side(self, blocks: list[_Block], rows: Indices) -> _Block:
        """Join the rounds along the axis of area ranges. `rows` are all detections of the block of images."""
        slots = self._slots  # each block of images writes only to its own rows
        slots[rows] = False
        for round_, block in zip(self._rounds, blocks, strict=True):
            slots[block.detections] = True
            if round_.has_detection is not None:
                slots[rows] |= ~round_.has_detection[rows]
        own = rows[(slots[rows] != 0) & (self._outcome[rows] != self._left_out)]
        slots[own] = np.arange(len(own))

        def joined(columns: list[Any], fill: int = 0) -> Any:
            whole = [np.full((len(own), *column.shape[1:]), fill, column.dtype) for column in columns]
            for block, column, spread in zip(blocks, columns, whole, strict=True):
                spread[slots[block.detections]] = column
            return np.concatenate(whole, axis=1)

        ignored = joined([block.ignored_bits for block in blocks])
        for subset, round_ in enumerate(self._rounds, -len(self._rounds)):
            if round_.has_detection is not None:
                ignored[~round_.has_detection[own], subset] = 0xFFFF
        partners = [block.partners for block in blocks if block.partners]
        return _Block(
            own,
            joined([block.true_positive_bits for block in blocks]),
            ignored,
            Partners(joined([p.object for p in partners], -1), joined([p.iou for p in partners])) if partners else None,
            joined([block.first_iou for block in blocks]) if "ious" in self._needs else None,
        )

    def _join(self, blocks: list[_Block]) -> Matches:
        shared, labels = self._shared_ignored, self._ground_truth.image_labels
        ious = [block.first_iou for block in blocks if block.first_iou is not None]
        outcomes = len(shared) + sum(len(block.detections) for block in blocks)
        true_positive, ignored = new_column((2, outcomes, *shared.shape[1:]), np.uint16)
        np.concatenate([np.zeros_like(shared), *(block.true_positive_bits for block in blocks)], out=true_positive)
        np.concatenate([shared, *(block.ignored_bits for block in blocks)], out=ignored)
        return Matches(
            protocol=self._protocol,
            images=self._ground_truth.images,
            classes=self._classes,
            image=self._detections.image,
            label=self._detection_rows.label,
            score=self._detections.score,
            by_image=self._detection_rows.rows,
            rank=self._rank,
            outcome=self._outcome,
            true_positive_bits=true_positive,
            ignored_bits=ignored,
            shared_outcomes=len(shared),
            partners=self._join_partners(blocks) if self._keep_partners else None,
            first_iou=np.concatenate([np.zeros(shared.shape[:2]), *ious]) if "ious" in self._needs else None,
            image_counts=self._image_counts,
            image_jaccard=self._jaccard.by_image if self._jaccard else None,
            object_image=self._ground_truth.image,
            object_label=self._object_rows.label,
            object_counts=self._counts,
            object_role=self._roles,
            ground_truth_name=self._ground_truth.origin.name,
            skipped_images=self._ground_truth.skipped_images,
            has_sizes=not self._ground_truth.boxes.is_normalized,
            class_frequency=labels.frequency if labels and not self._protocol.class_agnostic else {},
        )

    def _join_partners(self, blocks: list[_Block]) -> Partners:
        shape = (*self._shared_ignored.shape[:2], len(self._thresholds))
        parts = [Partners(np.full(shape, -1, np.int32), np.zeros(shape)), *(b.partners for b in blocks if b.partners)]
        return Partners(np.concatenate([part.object for part in parts]), np.concatenate([part.iou for part in parts]))


def _inside(areas: Floats, protocol: Protocol) -> Flags:
    """Tell whether each area lies in each area range, as an array of shape (areas, ranges)."""
    columns = [(low <= areas) & (areas <= high) for low, high in protocol.areas.values()]
    return np.column_stack(columns) if columns else np.empty((len(areas), 0), bool)


def _size_classes(protocol: Protocol) -> tuple[Floats, Flags]:
    """Return the ends of the area ranges, and for each class of `classify_sizes` the ranges that it lies in."""
    edges = np.array(sorted({end for ends in protocol.areas.values() for end in ends if np.isfinite(end)}), np.float64)
    examples = np.append(np.column_stack([np.nextafter(edges, -np.inf), edges]), np.finfo(np.float64).max)
    return edges, np.column_stack([_inside(examples, protocol), np.ones((len(examples), len(protocol.subsets)), bool)])


def _size_classes_of_images(ground_truth: GroundTruth, counts: Flags, protocol: Protocol) -> tuple[Indices, Flags]:
    """Group the images by the area ranges of their objects. Return each image's class, and each class's ranges."""
    is_inside = np.column_stack(
        [np.bincount(ground_truth.image, column, len(ground_truth.images)) > 0 for column in counts.T]
    )
    is_inside[~is_inside.any(axis=1)] = True
    is_inside[:, len(protocol.areas) :] = True  # a subset has its own conditions on detections
    ranges, size_class = np.unique(is_inside, axis=0, return_inverse=True)
    return size_class.ravel().astype(np.int32), ranges


def _shared_outcomes(is_inside: Flags, protocol: Protocol) -> Bits:
    """Mark, for each size class, the ranges in which an unmatched detection is ignored.

    Two more classes lie outside of all: detections that are excused unless they match, and those left out.
    """
    ignored = np.full((len(is_inside) + 2, is_inside.shape[1]), 0xFFFF, np.uint16)
    ignored[:-2][is_inside] = 0
    return np.repeat(ignored[:, :, None], -(-len(protocol.iou_thresholds) // WORD_BITS), axis=2)
