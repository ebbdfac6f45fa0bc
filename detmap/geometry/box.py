"""The IoU of upright boxes."""

import numpy as np

from detmap._utils.arrays import Flags
from detmap.data.boxes import BOX_FORMATS, Boxes
from detmap.data.dataset import Detections, GroundTruth
from detmap.data.protocol import Protocol
from detmap.errors import InputError, Option, Phrase
from detmap.geometry.box_kernel import BoxPairFinder
from detmap.geometry.pairs import Candidates, Geometry, Pairs

MOST_PAIRS = 1 << 27
UNION_EPSILON = 1e-7  # square pixels that float32 arithmetic adds to a union, as Ultralytics does
TOUCHING = 1e-300  # an IoU that any two boxes reach if they intersect


class BoxGeometry(Geometry):
    """Upright boxes, in the arithmetic that the protocol names."""

    cost = 1

    def __init__(self, ground_truth: GroundTruth, detections: Detections, is_region: Flags, protocol: Protocol) -> None:
        super().__init__(ground_truth, detections, is_region, protocol)
        if protocol.extra_pixel and ground_truth.boxes.is_normalized:
            raise InputError(
                f"protocol {protocol.name} adds one pixel to each side of a box, but these boxes are normalized.",
                Phrase("Give the image sizes with ", Option("image_sizes"), " or ", Option("images"), "."),
                Phrase("Unless the format says so, also pass ", Option(gt_normalized=True, normalized=True), "."),
                Phrase("Or choose a ", Option("protocol"), " without that pixel, such as coco."),
            )

    def pairs(self, candidates: Candidates, lowest: float) -> Pairs:
        return box_pairs(
            candidates,
            lowest,
            objects=self.ground_truth.boxes,
            detections=self.detections.boxes,
            is_region=self.is_region,
            arithmetic=self.protocol.box_arithmetic,
            extra_pixel=self.protocol.extra_pixel,
        )


def touching_pairs(candidates: Candidates, lowest: float, *, objects: Boxes, detections: Boxes) -> Pairs:
    """Find the pairs of bounds that intersect, or all pairs if `lowest` is 0.

    Their `iou` is the intersection over the area of the detection's bounds.
    """
    reach, all_regions = min(lowest, TOUCHING), np.ones(len(objects.values), bool)
    return box_pairs(
        candidates, reach, objects=objects, detections=detections, is_region=all_regions, arithmetic="sizes"
    )


def box_pairs(
    candidates: Candidates,
    lowest: float,
    *,
    objects: Boxes,
    detections: Boxes,
    is_region: Flags,
    arithmetic: str,
    extra_pixel: bool = False,
) -> Pairs:
    """Find the pairs of boxes whose IoU is at least `lowest`. `arithmetic` is a protocol's `box_arithmetic`."""
    finder = BoxPairFinder(
        object_boxes=objects.values,
        object_layout=BOX_FORMATS.index(objects.box_format),
        detection_boxes=detections.values,
        detection_layout=BOX_FORMATS.index(detections.box_format),
        is_region=is_region.view(np.uint8),
        from_sizes=arithmetic == "sizes",
        extra_pixel=extra_pixel,
        in_float32=arithmetic == "float32",
        union_epsilon=0 if objects.is_normalized else UNION_EPSILON,
    )
    if (pairs := finder.find(candidates, lowest, MOST_PAIRS)) is None:
        raise InputError(
            f"more than {MOST_PAIRS:,} pairs of boxes overlap in a few images, which is detmap's limit.",
            "Remove repeated boxes.",
            Phrase("Keep fewer detections with ", Option("max_dets"), "."),
        )
    return pairs
