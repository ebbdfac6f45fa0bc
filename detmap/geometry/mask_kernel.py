# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any, disable-error-code="has-type"
"""The IoU of masks, computed on their RLE."""

import cython
import numpy as np
from cython.cimports.detmap._utils.intrinsics import prefetch
from cython.cimports.detmap._utils.views import Bytes, CountTableOut, FloatsOut, FloatTable, Indices
from cython.cimports.detmap.data.shapes.packing import whole
from cython.cimports.detmap.data.shapes.polygon_kernel import Pixels
from cython.cimports.detmap.data.shapes.rle_kernel import Decoder, Rle, intersection
from cython.cimports.libc.stdint import int64_t, uint32_t
from cython.cimports.libc.string import memcpy

from detmap.geometry.pairs import Pairs

SLACK = cython.declare(cython.const[cython.double], 0.999999)  # keeps rounding from ruling out a pair at the threshold
AHEAD = cython.declare(cython.const[cython.int], 4)  # pairs that take as long as fetching a mask from memory

# The columns of `Targets.spans`.
VISIT = cython.declare(cython.const[cython.int], 0)  # in which the object was decoded
START = cython.declare(cython.const[cython.int], 1)  # of its edges in the buffer
EDGES = cython.declare(cython.const[cython.int], 2)
PIXELS = cython.declare(cython.const[cython.int], 3)


@cython.final
@cython.cclass
class Targets(Rle):
    """The object that was loaded last. Each is decoded once, and kept until an object of another image is loaded."""

    decoder: Decoder
    rows: Indices
    images: Indices  # by row
    spans: CountTableOut  # one row for each of `rows`
    image: cython.int
    visit: int64_t  # counts the changes of image
    used: cython.Py_ssize_t  # edges that are kept in this visit
    pixels: cython.double

    def __init__(self, decoder: Decoder, rows: Indices, images: Indices) -> None:
        self.decoder, self.rows, self.images = decoder, rows, images
        self.spans, self.visit = np.zeros((len(rows), 4), np.int64), 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def load(self, index: cython.int) -> cython.int:
        """Load the object in `rows[index]`."""
        span: cython.pointer[int64_t] = cython.address(self.spans[index, 0])
        if span[VISIT] != self.visit:
            self._keep(self.rows[index], span)
        self.edges = cython.cast(Pixels, self.buffer.address) + span[START]
        self.count, self.pixels = span[EDGES], span[PIXELS]
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _keep(self, row: cython.int, span: cython.pointer[int64_t]) -> cython.int:
        """Decode an object, add its edges to the buffer, and note in `span` where they are."""
        if self.images[row] != self.image:
            self.image, self.visit, self.used = self.images[row], self.visit + 1, 0
        self.decoder.load(row)
        span[VISIT], span[START] = self.visit, self.used
        span[EDGES], span[PIXELS] = self.decoder.count, whole(self.decoder.pixels)
        self.used += span[EDGES]
        self.reserve(self.used)
        memcpy(self.edges + span[START], self.decoder.edges, span[EDGES] * cython.sizeof(uint32_t))
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def expect(self, soon: cython.int, later: cython.int) -> cython.void:
        self.decoder.expect(self.rows[soon], self.rows[later])
        prefetch(cython.address(self.images[self.rows[later]]))


def mask_ious(
    detected: Decoder,
    target: Targets,
    pairs: Pairs,
    is_region: Bytes,
    detection_bounds: FloatTable,
    lowest: cython.double,
) -> None:
    """Write the `iou` of the pairs. One below `lowest` may be written as 0.

    On entry, `iou` holds the fraction of each detection's bounding box that lies in the object's, as `touching_pairs`
    gives it. That limits how many pixels the masks can share.
    """
    detections: Indices = pairs.detection
    objects: Indices = pairs.object
    iou: FloatsOut = pairs.iou
    at: cython.Py_ssize_t
    with cython.nogil:
        for at in range(iou.shape[0]):
            if at + 2 * AHEAD < iou.shape[0]:
                detected.expect(detections[at + AHEAD], detections[at + 2 * AHEAD])
                target.expect(objects[at + AHEAD], objects[at + 2 * AHEAD])
                prefetch(cython.address(detection_bounds[detections[at + 2 * AHEAD], 3]))
            detection: cython.int = detections[at]
            most_shared: cython.double = iou[at] * detection_bounds[detection, 2] * detection_bounds[detection, 3]
            own: cython.double = detected.known_area[detection]  # NaN, for polygons, rules nothing out
            by_own_area: cython.bint = is_region[target.rows[objects[at]]]
            iou[at] = 0
            if _is_below(lowest, most_shared, own, target.decoder.known_area[target.rows[objects[at]]], by_own_area):
                continue
            target.load(objects[at])
            if _is_below(lowest, most_shared, own, target.pixels, by_own_area):
                continue
            detected.load(detection)
            shared: cython.double = intersection(detected, target)
            if shared:
                iou[at] = shared / (detected.pixels if by_own_area else detected.pixels + target.pixels - shared)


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
