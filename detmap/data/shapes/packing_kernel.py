# mypy: allow-untyped-decorators
"""Pack polygons as masks, scale them, and unpack masks. `packing.pxd` describes a packed mask."""

import cython
import numpy as np
from cython.cimports.detmap._utils.views import Counts, Floats, FloatsOut, FloatTable, Indices
from cython.cimports.detmap.data.shapes.packing import BODY, COUNTS, FORM, HEIGHT, LENGTH, POLYGONS, WIDTH, whole
from cython.cimports.libc.math import NAN

from detmap._utils import arrays
from detmap._utils.ragged import Ragged


def pack_polygons(polygons: Ragged, counts: arrays.Indices) -> Ragged:
    """Pack the next `counts[i]` polygons as mask i. A mask of no polygons is absent."""
    before = np.append(0, (polygons.length + 1).cumsum(dtype=np.int64))[np.append(0, counts.cumsum())]
    begins = before + BODY * np.arange(len(before))
    packed: FloatsOut = np.empty(begins[len(counts)])
    values: Floats = polygons.values
    start: Counts = polygons.start
    length: Indices = polygons.length
    polygon_counts: Indices = counts
    polygon: cython.Py_ssize_t = 0
    used: cython.Py_ssize_t = 0
    row: cython.Py_ssize_t
    at: cython.Py_ssize_t
    with cython.nogil:
        for row in range(polygon_counts.shape[0]):
            head: cython.Py_ssize_t = used
            last: cython.Py_ssize_t = polygon + polygon_counts[row]
            used += BODY
            while polygon < last:
                packed[used] = length[polygon]
                for at in range(length[polygon]):
                    packed[used + 1 + at] = values[start[polygon] + at]
                used, polygon = used + 1 + length[polygon], polygon + 1
            packed[head + FORM], packed[head + LENGTH] = POLYGONS, used - head - BODY
            packed[head + HEIGHT] = packed[head + WIDTH] = NAN
    sizes = np.where(counts > 0, np.diff(begins), -1).astype(np.int32)
    return Ragged(np.asarray(packed), begins[: len(counts)], sizes)


def scale_polygons(values: FloatsOut, start: Counts, factors: FloatTable) -> None:
    """Multiply the vertices of each mask of checked polygons by its x and y factors."""
    row: cython.Py_ssize_t
    at: cython.Py_ssize_t
    with cython.nogil:
        for row in range(start.shape[0]):
            polygon: cython.Py_ssize_t = start[row] + BODY
            stop: cython.Py_ssize_t = polygon + whole(values[start[row] + LENGTH])
            while polygon < stop:
                numbers: cython.Py_ssize_t = whole(values[polygon])
                for at in range(numbers):
                    values[polygon + 1 + at] *= factors[row, at & 1]
                polygon += numbers + 1


def unpack_mask(mask: arrays.Floats) -> object:
    """Return a packed mask as COCO writes it, without polygons of under three points, which hold no pixel."""
    body, length = mask[BODY:], int(mask[LENGTH])
    if mask[FORM] != POLYGONS:
        counts = body.astype(np.int64).tolist() if mask[FORM] == COUNTS else body.tobytes()[:length].decode()
        return {"size": [int(mask[HEIGHT]), int(mask[WIDTH])], "counts": counts}
    polygons = []
    while len(body):
        polygons.append(body[1 : 1 + int(body[0])].tolist())
        body = body[1 + int(body[0]) :]
    return [polygon for polygon in polygons if len(polygon) >= 6]
