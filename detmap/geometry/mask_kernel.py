# mypy: allow-untyped-decorators, no-warn-return-any
"""The IoU of masks, computed on their RLE."""

import cython
from cython.cimports.detmap._utils.intrinsics import prefetch
from cython.cimports.detmap._utils.views import Bytes, FloatsOut, FloatTable, Indices
from cython.cimports.detmap.data.shapes.rle_kernel import Decoder, intersection

SLACK = cython.declare(cython.const[cython.double], 0.999999)  # keeps rounding from ruling out a pair at the threshold
AHEAD = cython.declare(cython.const[cython.int], 4)  # pairs that take as long as fetching a mask from memory


def mask_ious(
    detected: Decoder,
    target: Decoder,
    pairs: Indices,
    detections: Indices,
    objects: Indices,
    is_region: Bytes,
    detection_bounds: FloatTable,
    lowest: cython.double,
    iou: FloatsOut,
) -> None:
    """Write the IoU of the pairs of rows with the indices `pairs`. One below `lowest` may be written as 0.

    On entry, `iou` holds the fraction of each detection's bounding box that lies in the object's, as `touching_pairs`
    gives it. That limits how many pixels the masks can share.
    """
    at: cython.Py_ssize_t
    with cython.nogil:
        for at in range(pairs.shape[0]):
            pair: cython.Py_ssize_t = pairs[at]
            soon: cython.Py_ssize_t = pairs[min(at + AHEAD, pairs.shape[0] - 1)]
            later: cython.Py_ssize_t = pairs[min(at + 2 * AHEAD, pairs.shape[0] - 1)]
            detected.expect(detections[soon], detections[later])
            target.expect(objects[soon], objects[later])
            prefetch(cython.address(detection_bounds[detections[later], 3]))
            detection: cython.int = detections[pair]
            most_shared: cython.double = iou[pair] * detection_bounds[detection, 2] * detection_bounds[detection, 3]
            own: cython.double = detected.known_area[detection]  # NaN, for polygons, rules nothing out
            by_own_area: cython.bint = is_region[objects[pair]]
            iou[pair] = 0
            if _is_below(lowest, most_shared, own, target.known_area[objects[pair]], by_own_area):
                continue
            target.load(objects[pair])
            if _is_below(lowest, most_shared, own, target.pixels, by_own_area):
                continue
            detected.load(detection)
            shared: cython.double = intersection(detected, target)
            if shared:
                iou[pair] = shared / (detected.pixels if by_own_area else detected.pixels + target.pixels - shared)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _is_below(
    lowest: cython.double, shared: cython.double, own: cython.double, other: cython.double, by_own_area: cython.bint
) -> cython.bint:
    """Tell whether masks that share at most `shared` pixels cannot reach `lowest`. An unknown area is NaN."""
    shared = own if own < shared else shared
    shared = other if other < shared else shared
    return shared < SLACK * lowest * (own + other - shared if other >= 0 and not by_own_area else own)
