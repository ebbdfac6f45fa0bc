"""Object keypoint similarity (OKS), which is the IoU of poses."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from detmap._utils.arrays import Flags, Floats, Indices
from detmap.data.dataset import Annotations, Detections, GroundTruth
from detmap.data.presets import load_protocol
from detmap.data.protocol import Protocol
from detmap.data.shapes.boxed import with_shapes_in_pixels
from detmap.data.shapes.poses import Poses
from detmap.errors import Count, InputError, Notice, Option, Phrase, counted
from detmap.geometry.choose import with_shapes_read
from detmap.geometry.pairs import Candidates, Geometry, Pairs
from detmap.geometry.pose_kernel import PosePairFinder

POINTS_AT_ONCE = 1 << 18
WIDE_SIGMA = 0.5
HIGHEST_VISIBILITY = 3


class PoseGeometry(Geometry):
    """Poses, compared as in pycocotools, unless the protocol says otherwise."""

    def __init__(self, ground_truth: GroundTruth, detections: Detections, is_region: Flags, protocol: Protocol) -> None:
        super().__init__(ground_truth, detections, is_region, protocol)
        sigmas = np.array(sigmas_in_force(ground_truth, detections, protocol))
        self._is_unmatchable = _poses(ground_truth).is_blank() & (protocol.blank_poses == "counted")
        _check_skeletons(ground_truth, detections, len(sigmas))
        self._finder = PosePairFinder(
            detection_points=_poses(detections).flat(),
            object_points=_poses(ground_truth).flat(),
            object_boxes=ground_truth.boxes.as_xywh(),
            object_areas=np.ascontiguousarray(ground_truth.areas()),
            variances=(sigmas * 2) ** 2,
        )
        self._pairs_at_once = POINTS_AT_ONCE // (len(sigmas) + 1) + 1

    def pairs(self, candidates: Candidates, lowest: float) -> Pairs:
        pairs_so_far = (candidates.stop - candidates.first).cumsum(dtype=np.int64)
        cuts = np.flatnonzero(np.diff(pairs_so_far // self._pairs_at_once)) + 1
        chunks = map(candidates.select, map(slice, [0, *cuts], [*cuts, None]))
        return Pairs._make(map(np.concatenate, zip(*(self._compare(each, lowest) for each in chunks), strict=True)))

    def _compare(self, candidates: Candidates, lowest: float) -> Pairs:
        (detections, objects, starts, counts), exponents = self._finder.find(candidates, lowest)
        with np.errstate(under="ignore"):
            # `reduceat` adds a pair's first value, here a zero, to what `np.sum` gives for the rest.
            oks = np.add.reduceat(np.exp(exponents, out=exponents), starts) / counts
        oks[self._is_unmatchable[candidates.objects[objects]]] = 0
        return Pairs(detections, objects, oks).at_least(lowest)

    @staticmethod
    def prepare(ground_truth: GroundTruth, detections: Detections) -> tuple[GroundTruth, Detections]:
        """Give an object without an area that of its mask, which is what COCO scales OKS by."""
        if ground_truth.shape_source and ground_truth.area is not None and np.isnan(ground_truth.area).any():
            from detmap.data.shapes.masks import Masks
            from detmap.geometry.mask import stated_or_mask_areas

            with suppress(InputError):  # nobody asked for the masks: the boxes serve instead, with a notice
                areas = stated_or_mask_areas(with_shapes_read(ground_truth, Masks.IOU_TYPE))
                ground_truth = replace(ground_truth, area=areas)
        return with_shapes_in_pixels(ground_truth, ground_truth), with_shapes_in_pixels(detections, ground_truth)

    @staticmethod
    def with_own_areas(ground_truth: GroundTruth, detections: Detections) -> Detections:
        return replace(detections, area=_poses(detections).own_areas())

    @staticmethod
    def blank_objects(ground_truth: GroundTruth) -> Flags:
        return _poses(ground_truth).is_blank()

    @staticmethod
    def unscaled_objects(ground_truth: GroundTruth) -> Flags:
        is_unscaled: Flags = ~_poses(ground_truth).is_blank() & ~ground_truth.is_crowd & (ground_truth.areas() == 0)
        return is_unscaled

    @staticmethod
    def coordinates(ground_truth: GroundTruth) -> Floats:
        return np.column_stack([ground_truth.boxes.values, _poses(ground_truth).flat()])

    @staticmethod
    def shape_boxes(annotations: Annotations, rows: slice | Indices) -> Floats:
        return annotations.shapes[rows].own_boxes() if isinstance(annotations.shapes, Poses) else np.empty((0, 4))

    @staticmethod
    def warnings(ground_truth: GroundTruth, protocol: Protocol) -> Iterator[Notice]:
        if not isinstance(poses := ground_truth.shapes, Poses):
            return
        is_blank = poses.is_blank()
        lacks_area = ~is_blank if ground_truth.area is None else ~is_blank & np.isnan(ground_truth.area)
        if protocol.box_area_factor is None and (count := int(lacks_area.sum())):
            problem = Phrase("For ", Count(count, "object"), " with neither an area nor a mask, the box's area scales")
            yield Notice(Phrase(problem, " OKS. A box is larger than a mask, which raises every metric."))
        disagrees = is_blank == poses.has_labels
        if count := int(disagrees.sum()):
            problem = Phrase("For ", Count(count, "object"), ", num_keypoints and the visibilities disagree on whether")
            yield Notice(
                Phrase(problem, " any point is labeled. num_keypoints decides."),
                location=ground_truth.location(int(disagrees.argmax())),
            )
        if (is_odd := poses.points[:, :, 2] > HIGHEST_VISIBILITY).any():
            row = int(is_odd.any(axis=1).argmax())
            yield Notice(
                f"The ground truth has a visibility above {HIGHEST_VISIBILITY}.",
                "Is each point x, y and visibility, or only x and y?",
                location=f"{ground_truth.location(row)}, which has a visibility of {poses.points[row, :, 2].max():g}",
            )
        if protocol.sigmas and np.mean(protocol.sigmas) > WIDE_SIGMA:
            yield Notice(
                "These sigmas let almost any pose match. COCO's are 0.025 to 0.107; pycocotools divides by 10."
            )


def sigmas_in_force(ground_truth: GroundTruth, detections: Detections, protocol: Protocol) -> tuple[float, ...]:
    """Return the protocol's sigmas, or else those that the ground truth states, or else the protocol's default."""
    poses = _poses(ground_truth if len(ground_truth) else detections)
    if (stated := poses.sigmas if protocol.sigmas is None else protocol.sigmas) is not None:
        return stated
    coco, count = load_protocol("coco", iou_type=Poses.IOU_TYPE).sigmas or (), poses.points.shape[1]
    is_person = count == len(coco) and poses.has_visibility
    return (1 / count,) * count if protocol.default_sigmas == "uniform" and count and not is_person else coco


def _poses(annotations: Annotations) -> Poses:
    if isinstance(annotations.shapes, Poses):
        return annotations.shapes
    if len(annotations):
        raise InputError(
            f"there are no keypoints in {annotations.origin.name}.",
            "Give COCO JSON or YOLO rows that have them.",
            Phrase("To score boxes, pass ", Option(iou_type="bbox"), "."),
        )
    return Poses(np.empty((0, 0, 3)))


def _check_skeletons(ground_truth: GroundTruth, detections: Detections, sigmas: int) -> None:
    """Refuse inputs whose number of keypoints differs from the other input's, or from the number of sigmas."""
    inputs = [annotations for annotations in (ground_truth, detections) if len(annotations)]
    counts = [_poses(annotations).points.shape[1] for annotations in inputs]
    stated = [f"{counted(count, 'keypoint')} in {each.origin.name}" for count, each in zip(counts, inputs, strict=True)]
    if len(set(counts)) > 1:
        remedy = "Give x, y and visibility for each point of the same skeleton."
        raise InputError(f"a pose has {' but '.join(stated)}.", remedy)
    if counts and counts[0] != sigmas:
        raise InputError(
            f"a pose has {stated[0]}, but the protocol has {counted(sigmas, 'sigma')}.",
            "A keypoint is x, y and visibility.",
            Phrase("Pass ", Option("sigmas"), " with one number for each keypoint."),
            *([f"The data set states {' '.join(map(str, own))}."] if (own := _poses(inputs[0]).sigmas) else []),
        )
