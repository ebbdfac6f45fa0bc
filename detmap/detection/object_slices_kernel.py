# mypy: allow-untyped-decorators, no-warn-return-any
"""Count the curves of all slices of the objects in one pass. `object_slices` explains the method and the events."""

import cython
import numpy as np
from cython.cimports.detmap._utils.views import (
    ByteTable,
    FloatCubeOut,
    Floats,
    FloatsOut,
    FloatTable,
    FloatTableOut,
    IndexTable,
    Indices,
    IndicesOut,
)


def count_plain(*, positions: Indices, image: Indices, image_weights: Indices, stops: Indices, sums: FloatsOut) -> None:
    """Add up the weights of the detections whose rising `positions` lie before each of the rising `stops`."""
    total: cython.longlong = 0
    at: cython.Py_ssize_t = 0
    stop: cython.Py_ssize_t
    with cython.nogil:
        for stop in range(stops.shape[0]):
            while at < positions.shape[0] and positions[at] < stops[stop]:
                total += image_weights[image[at]]
                at += 1
            sums[stop] = total


def tally_slices(
    *,
    class_starts: Indices,
    weight: Indices,
    plain_before: Floats,
    is_false: ByteTable,
    matched_object: IndexTable,
    slice_of_object: Indices,
    objects: FloatTable,
    share: FloatTable,
    recall_points: Floats,
    covered: Floats,
    true_positives: FloatCubeOut,
    false_positives: FloatTableOut,
    ap: FloatCubeOut,
) -> None:
    """Add to `true_positives` and `ap`, shape (classes, thresholds, slices), and write the events' `false_positives`.

    The first five arrays are about the events: where each class starts, their weights, the plain false positives of
    their class before them, and at each threshold whether they are false, and the object that they find or -1.
    `objects` and `share` have the shape (classes, slices). `_covered` describes the next two.
    """
    # These have an entry per step, which is a true positive of the current class and threshold.
    events, slices = np.empty((2, weight.shape[0] + 1), np.int32)
    step_event: IndicesOut = events
    step_slice: IndicesOut = slices
    false_before: FloatsOut = np.empty(len(events))
    found: FloatsOut = np.empty(len(events))  # the true positives of its slice so far
    precision: FloatsOut = np.empty(len(events))
    envelope: FloatsOut = np.empty(objects.shape[1])
    label: cython.Py_ssize_t
    threshold: cython.Py_ssize_t
    event: cython.Py_ssize_t
    step: cython.Py_ssize_t
    with cython.nogil:
        for label in range(objects.shape[0]):
            for threshold in range(is_false.shape[0]):
                false: cython.longlong = 0
                steps: cython.Py_ssize_t = 0
                for event in range(class_starts[label], class_starts[label + 1]):  # without branches
                    false += weight[event] * is_false[threshold, event]
                    step_event[steps], false_before[steps] = event, false + plain_before[event]
                    steps += (weight[event] != 0) & (matched_object[threshold, event] >= 0)
                false_positives[label, threshold] = false
                for step in range(steps):
                    own: cython.int = slice_of_object[matched_object[threshold, step_event[step]]]
                    true_positives[label, threshold, own] += weight[step_event[step]]
                    step_slice[step], found[step], envelope[own] = own, true_positives[label, threshold, own], 0
                    precision[step] = found[step] / (found[step] + share[label, own] * false_before[step])
                for step in range(steps - 1, -1, -1):  # each rise of the envelope lifts the curve up to its recall
                    own = step_slice[step]
                    if precision[step] > envelope[own]:
                        width: cython.double = _covered(found[step] / objects[label, own], recall_points, covered)
                        ap[label, threshold, own] += (precision[step] - envelope[own]) * width
                        envelope[own] = precision[step]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _covered(recall: cython.double, recall_points: Floats, covered: Floats) -> cython.double:
    """Return the AP of a curve that has a precision of 1 up to this recall.

    That is `covered[n]` if it reaches n of the rising `recall_points`, and without any points, the recall itself.
    """
    count: cython.Py_ssize_t = recall_points.shape[0]
    reached: cython.Py_ssize_t = min(cython.cast(cython.Py_ssize_t, recall * count), count)  # a close guess
    while reached < count and recall_points[reached] <= recall:
        reached += 1
    while reached and recall_points[reached - 1] > recall:
        reached -= 1
    return covered[reached] if count else recall
