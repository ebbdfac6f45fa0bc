"""Boundary IoU (Cheng et al., 2021): the lower of two masks' IoU and the IoU of the bands along their edges."""

from functools import partial

import numpy as np

from detmap.geometry.boundary_kernel import band_ious
from detmap.geometry.mask import MaskGeometry
from detmap.geometry.pairs import Candidates, Pairs


class BoundaryGeometry(MaskGeometry):
    """Masks, whose bands are compared only where the masks' own IoU passes. A crowd has no band."""

    def pairs(self, candidates: Candidates, lowest: float) -> Pairs:
        near = super().pairs(candidates, lowest)
        has_band = ~self.is_region.take(candidates.objects.take(near.object)) & (near.iou > 0)
        compare = partial(band_ious, ratio=self.protocol.boundary_ratio)
        self._update_ious(compare, near, candidates, np.flatnonzero(has_band).astype(np.int32))
        return near.at_least(lowest)
