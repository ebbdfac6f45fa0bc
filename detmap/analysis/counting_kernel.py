# mypy: allow-untyped-decorators, no-warn-return-any
"""The loops of the analyses that visit every detection."""

import cython
from cython.cimports.detmap._utils.views import Bytes, BytesOut, Floats, FloatsOut, FloatTableOut, Indices, IndicesOut

from detmap.geometry.pairs import Pairs

# As in `error_analysis.Error`.
CLASSIFICATION = cython.declare(cython.const[cython.int], 0)
LOCALIZATION = cython.declare(cython.const[cython.int], 1)
BOTH = cython.declare(cython.const[cython.int], 2)
DUPLICATE = cython.declare(cython.const[cython.int], 3)


def classify_errors(
    pairs: Pairs,
    *,
    label: Indices,
    object_label: Indices,
    iou_thresholds: Floats,
    background_iou: cython.double,
    error: BytesOut,
    near_object: IndicesOut,
    near_iou: FloatsOut,
) -> None:
    """Apply TIDE's tests to each detection of `pairs`, and write its `error`, and the object and IoU that decide it.

    The pairs are grouped by detection. There is an IoU threshold per class. If no test holds, nothing is written.
    """
    detections: Indices = pairs.detection
    objects: Indices = pairs.object
    iou: Floats = pairs.iou
    pair: cython.Py_ssize_t = 0
    with cython.nogil:
        while pair < detections.shape[0]:
            row: cython.int = detections[pair]
            same: cython.Py_ssize_t = -1  # the best pair with an object of the same class
            other: cython.Py_ssize_t = -1
            while pair < detections.shape[0] and detections[pair] == row:
                if object_label[objects[pair]] == label[row]:
                    same = _better(pair, same, cython.address(iou[0]), cython.address(objects[0]))
                else:
                    other = _better(pair, other, cython.address(iou[0]), cython.address(objects[0]))
                pair += 1
            deciding: cython.Py_ssize_t
            if same >= 0 and iou[same] <= iou_thresholds[label[row]]:
                error[row], deciding = LOCALIZATION, same
            elif other >= 0 and iou[other] >= iou_thresholds[object_label[objects[other]]]:
                error[row], deciding = CLASSIFICATION, other
            elif same >= 0:
                error[row], deciding = DUPLICATE, same
            elif iou[other] > background_iou:
                error[row], deciding = BOTH, other
            else:
                continue
            near_object[row], near_iou[row] = objects[deciding], iou[deciding]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _better(
    pair: cython.Py_ssize_t, best: cython.Py_ssize_t, iou: cython.p_const_double, objects: cython.p_const_int
) -> cython.Py_ssize_t:
    """Return the pair with the higher IoU, or else with the first object. `best` may be -1."""
    if best < 0 or iou[pair] > iou[best] or (iou[pair] == iou[best] and objects[pair] < objects[best]):
        return pair
    return best


def add_to_bins(*, score: Floats, is_used: Bytes, is_correct: Bytes, edges: Floats, sums: FloatTableOut) -> None:
    """Add each used score, from 0 to 1, to the row of `sums` of its bin: 1, the score, and whether it is correct.

    The `edges` are evenly spaced. Each bin includes its upper edge, and the first includes 0 too.
    """
    bins: cython.int = sums.shape[0]
    row: cython.Py_ssize_t
    with cython.nogil:
        for row in range(score.shape[0]):
            if is_used[row]:
                at: cython.int = min(cython.cast(cython.int, score[row] * bins), bins - 1)
                at += score[row] > edges[at + 1]  # the product was rounded, so the edges decide
                at -= (at > 0) & (score[row] <= edges[at])
                sums[at, 0] += 1
                sums[at, 1] += score[row]
                sums[at, 2] += is_correct[row]
