"""Match as KITTI's devkit does, where objects choose detections. `by_object_kernel` describes the assignment.

A detection's outcome is what it adds to the counts when the score threshold falls to its score. So the true and false
positives from any threshold up are those of the devkit's matching at that threshold.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detmap._utils.arrays import Bits, Flags, Floats, Indices
from detmap.data.dataset import Annotations, Detections, GroundTruth
from detmap.data.protocol import NO_LIMIT, Protocol
from detmap.data.shapes import IouType
from detmap.data.shapes.cuboids import Cuboids
from detmap.detection.by_object_kernel import add_detections
from detmap.detection.cells_kernel import ImageRows, find_candidates
from detmap.detection.matches import Matches, Partners, Role
from detmap.detection.overlaps import overlapping_pairs
from detmap.detection.roles import (
    before_selecting_classes,
    dropped_objects,
    ignored_objects,
    iou_threshold_by_class,
    named_classes,
    object_roles,
    scored_classes,
)
from detmap.detection.subsets import Members, members_of_subsets
from detmap.geometry.pairs import Pairs
from detmap.ranking.order_kernel import group_rows, sort_groups_by_score


def match_by_object(
    ground_truth: GroundTruth, detections: Detections, protocol: Protocol, keep_partners: bool
) -> Matches:
    """Match aligned inputs once for each of the protocol's shapes and subsets."""
    return _ObjectMatcher(ground_truth, detections, protocol, keep_partners).run()


class _ObjectMatcher:
    """Fills tables with a row per detection, and a column per shape and subset."""

    def __init__(
        self, ground_truth: GroundTruth, detections: Detections, protocol: Protocol, keep_partners: bool
    ) -> None:
        self._ground_truth, self._detections, self._protocol = ground_truth, detections, protocol
        self._labeled = labeled = before_selecting_classes(ground_truth)
        self._label = ground_truth.classes.find_ids(labeled.classes.ids)[self._labeled.label]
        self._is_region = ignored_objects(self._labeled, protocol)
        self._roles = object_roles(self._labeled, protocol, dropped_objects(self._labeled, protocol))
        self._is_scored = scored_classes(ground_truth.classes, protocol)
        self._thresholds = protocol.passing_ious(iou_threshold_by_class(ground_truth.classes, protocol).tolist())
        self._by_image = ImageRows(*group_rows(detections.image, len(detections.images)), detections.label)
        sort_groups_by_score(self._by_image.rows, self._by_image.starts, detections.score)
        self._rank = self._ranks()
        self._object_alpha, self._detected_alpha = _alpha(self._labeled), _alpha(detections)

        shape = len(detections), len(protocol.iou_types) * len(protocol.subsets)
        self._is_true_positive, self._is_ignored, self._sets_threshold = np.zeros((3, *shape), bool)
        self._orientation = np.zeros(shape)
        self._partners = Partners(np.full(shape, -1, np.int32), np.zeros(shape)) if keep_partners else None

    def run(self) -> Matches:
        ground_truth, detections, protocol = self._ground_truth, self._detections, self._protocol
        is_sought = (self._roles == Role.ORDINARY.value) & (self._label >= 0)
        subsets = members_of_subsets(self._labeled, detections, protocol, is_sought, None)
        for number, iou_type in enumerate(protocol.iou_types):
            pairs = self._pairs(iou_type)
            for label in np.flatnonzero(self._is_scored).tolist():
                self._match_class(pairs, label, dict(enumerate(subsets, number * len(subsets))))
        self._orientation[np.isnan(self._detected_alpha)] = np.nan

        is_own, shapes = self._label >= 0, len(protocol.iou_types)
        rows = np.arange(1, len(detections) + 1, dtype=np.int32)  # after the outcome of those that are left out
        partners = None
        if self._partners:
            own_row = np.append(np.cumsum(is_own, dtype=np.int32) - 1, np.int32(-1))
            own_row[:-1][~is_own] = -1
            objects = _as_outcomes(own_row[self._partners.object], -1)
            partners = Partners(objects[:, :, None], _as_outcomes(self._partners.iou, 0)[:, :, None])
        return Matches(
            protocol=protocol,
            images=ground_truth.images,
            classes=ground_truth.classes,
            image=detections.image,
            label=detections.label,
            score=detections.score,
            by_image=self._by_image.rows,
            rank=self._rank,
            outcome=rows * self._is_scored[detections.label],
            true_positive_bits=_as_bits(_as_outcomes(self._is_true_positive, False)),
            ignored_bits=_as_bits(_as_outcomes(self._is_ignored, True)),
            shared_outcomes=1,
            partners=partners,
            sets_threshold=_as_outcomes(self._sets_threshold, False),
            orientation=_as_outcomes(self._orientation, 0),
            object_image=ground_truth.image,
            object_label=ground_truth.label,
            object_counts=np.column_stack([each.objects[is_own] for each in subsets] * shapes),
            object_role=self._roles[is_own],
            ground_truth_name=ground_truth.origin.name,
            image_counts=np.column_stack([each.images for each in subsets] * shapes),
            has_sizes=not ground_truth.boxes.is_normalized,
        )

    def _ranks(self) -> Indices:
        """Return `Matches.rank`, which `find_candidates` fills even without any object."""
        rank, nothing = np.empty(len(self._detections), np.int32), np.empty(0, np.int32)
        find_candidates(
            detections=self._by_image,
            objects=ImageRows(nothing, np.zeros_like(self._by_image.starts), nothing),
            class_count=len(self._ground_truth.classes),
            max_detections=NO_LIMIT,
            rank=rank,
            ranks_whole_image=self._protocol.cap_per == "image",
        )
        return rank

    def _pairs(self, iou_type: IouType) -> Pairs:
        """Find the overlapping pairs of all classes, by detection with the best score first, and then by object."""
        protocol, lowest = replace(self._protocol, iou_type=iou_type), float(self._thresholds.min(initial=1))
        rows = self._by_image.rows[self._rank[self._by_image.rows] < protocol.max_dets]
        pairs = overlapping_pairs(self._labeled, self._detections, protocol, lowest, None, rows, self._is_region)
        order = np.lexsort([pairs.object, np.cumsum(np.diff(pairs.detection, prepend=-1) != 0)])
        return Pairs._make(column[order] for column in pairs)

    def _match_class(self, pairs: Pairs, label: int, subsets: dict[int, Members]) -> None:
        """Fill the rows of one class's detections, in the columns that `subsets` has as keys."""
        detections, pairs = self._detections, pairs.at_least(self._thresholds[label])
        is_of_class, is_in_region = detections.label == label, np.zeros(len(detections), bool)
        is_in_region[pairs.detection[self._is_region[pairs.object]]] = True
        may_take = ((self._label == label) | self._neighbors_of(label)) & ~self._is_region
        pairs = pairs.where(may_take[pairs.object])
        for column, members in subsets.items():
            is_inside = np.ones(len(detections), bool) if members.detections is None else members.detections
            is_judged, counts = is_of_class & is_inside, members.objects & (self._label == label)
            self._is_ignored[:, column] |= is_of_class & (is_in_region | ~is_inside)
            self._assign(pairs.where(is_judged[pairs.detection]), counts, is_in_region, column)
            # The devkit's thresholds come from a matching by score. There, a detection outside the subset can take an
            # object, even if it is of another class. Published results depend on that.
            by_score = pairs.where((is_of_class | ~is_inside)[pairs.detection])
            score = detections.score[by_score.detection]
            taken = add_detections(by_score, preference=score, value=score).pair
            rows, objects = by_score.detection[taken[taken >= 0]], by_score.object[taken[taken >= 0]]
            self._sets_threshold[rows[counts[objects] & is_judged[rows]], column] = True

    def _assign(self, pairs: Pairs, counts: Flags, is_in_region: Flags, column: int) -> None:
        """Assign one class's pairs by IoU, and record the outcomes. `counts` marks the objects that are not ignored."""
        angle_error = self._object_alpha[pairs.object] - self._detected_alpha[pairs.detection]
        similarity = np.where(counts[pairs.object], (1 + np.cos(angle_error)) / 2, 0)
        rows, pair, left_over, gain = add_detections(pairs, preference=pairs.iou, value=similarity)
        is_matched, objects = pair >= 0, pairs.object[pair]
        self._is_true_positive[rows, column] = is_matched & counts[objects]
        self._is_ignored[rows, column] = np.where(is_matched, ~counts[objects], is_in_region[left_over])
        self._orientation[rows, column] = gain
        if self._partners:
            self._partners.object[rows[is_matched], column] = objects[is_matched]
            self._partners.iou[rows[is_matched], column] = pairs.iou[pair[is_matched]]

    def _neighbors_of(self, label: int) -> Flags:
        """Mark the objects of other classes that a detection of this class may match without penalty."""
        classes, neighbors = self._ground_truth.classes, self._protocol.neighbor_classes
        names = [name for key, listed in neighbors.items() if named_classes(classes, [key])[label] for name in listed]
        return named_classes(self._labeled.classes, names)[self._labeled.label]


def _alpha(rows: Annotations) -> Floats:
    return rows.shapes.alpha if isinstance(rows.shapes, Cuboids) else np.full(len(rows), np.nan)


def _as_outcomes(table: NDArray[Any], left_out: float) -> NDArray[Any]:
    """Put the row of the detections that are left out on top of a table."""
    return np.insert(table, 0, left_out, axis=0)


def _as_bits(flags: Flags) -> Bits:
    return flags[:, :, None] * np.uint16(0xFFFF)
