"""Boundary IoU (Cheng et al., 2021): the lower of two masks' IoU and the IoU of the bands along their edges."""

import numpy as np

from detmap.data.shapes.rle_kernel import Decoder
from detmap.geometry.boundary_kernel import band_ious
from detmap.geometry.mask import PAIRS_BETWEEN_SIGNALS, MaskGeometry
from detmap.geometry.pairs import Candidates, Pairs


class BoundaryGeometry(MaskGeometry):
    """Masks, whose bands are compared only where the masks' own IoU passes. A crowd has no band."""

    def pairs(self, candidates: Candidates, lowest: float) -> Pairs:
        near = super().pairs(candidates, lowest)
        objects = candidates.objects.take(near.object)
        order = np.flatnonzero(~self.is_region.take(objects) & (near.iou > 0))
        # In order of object, each object's band is made only once. Detections with polygons cost most to decode and
        # may be untrusted, so their pairs stay in order of detection instead.
        if not self._detection_masks[near.detection].is_polygon().any():
            order = order[near.object[order].argsort()]
        for start in range(0, len(order), PAIRS_BETWEEN_SIGNALS):
            band_ious(
                detected=Decoder(self._detection_masks),
                target=Decoder(self._object_masks),
                pairs=order[start : start + PAIRS_BETWEEN_SIGNALS],
                detections=near.detection,
                objects=objects,
                ratio=self.protocol.boundary_ratio,
                iou=near.iou,
            )
        return near.at_least(lowest)
