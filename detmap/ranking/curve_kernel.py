# mypy: allow-untyped-decorators, no-warn-return-any
"""Integrate a precision-recall curve, given as `Steps`: the points at which its recall rises.

The envelope at a step is the best precision at that step or any later one.
"""

import cython
from cython.cimports.detmap.ranking.curve_kernel import Curve
from cython.cimports.libc.math import INFINITY


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _precision(curve: Curve, step: cython.Py_ssize_t) -> cython.double:
    true_positives: cython.double = curve.true_positives[step]
    return true_positives / ((curve.false_positives[step] + true_positives) + curve.epsilon)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def area_under(curve: Curve, with_envelope: cython.bint, room: cython.p_double) -> cython.double:
    """Sum each gain in recall times the precision there. The envelope needs `room` for one number per step."""
    step: cython.Py_ssize_t
    if with_envelope:
        best: cython.double = 0
        for step in range(curve.count - 1, -1, -1):
            best = max(best, _precision(curve, step))
            room[step] = best
    area: cython.double = 0
    reached: cython.double = 0
    for step in range(curve.count):
        recall: cython.double = curve.true_positives[step] / curve.positives
        area += (recall - reached) * (room[step] if with_envelope else _precision(curve, step))
        reached = recall
    return area


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def positives_needed(
    positives: cython.double, recall_points: cython.p_const_double, count: cython.Py_ssize_t, needed: cython.p_double
) -> cython.void:
    """Fill `needed` with the fewest true positives that reach each recall point.

    The references' own division decides, under which 7 of 10 does not reach 0.7000000000000001.
    """
    point: cython.Py_ssize_t
    for point in range(count):
        true_positives: cython.double = cython.cast(cython.longlong, recall_points[point] * positives) - 1
        while true_positives / positives < recall_points[point]:
            true_positives += 1
        needed[point] = true_positives


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def sample_envelope(
    curve: Curve,
    needed: cython.p_const_double,
    count: cython.Py_ssize_t,
    precision: cython.p_double,
    step: cython.p_int,
    stride: cython.Py_ssize_t,
) -> cython.void:
    """For each of the rising `needed`, find the envelope at the first step with that many true positives.

    Point `i` is written to `precision[i * stride]`, and its step likewise unless `step` is NULL. A point never reached
    gets precision 0 and the step `curve.count`.
    """
    best: cython.double = 0
    point: cython.Py_ssize_t = count - 1
    first: cython.Py_ssize_t
    for first in range(curve.count, -1, -1):
        reached_before: cython.double = curve.true_positives[first - 1] if first else -INFINITY
        while point >= 0 and needed[point] > reached_before:
            precision[point * stride] = best
            if step:
                step[point * stride] = first
            point -= 1
        if first:
            best = max(best, _precision(curve, first - 1))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def mean_envelope(curve: Curve, recall_points: cython.p_const_double, count: cython.Py_ssize_t) -> cython.double:
    """Average the envelope over the rising `recall_points`, in a time that depends only on the number of steps.

    Each rise of the envelope lifts all points up to its recall. The last bit may differ from the mean of the samples.
    """
    best: cython.double = 0
    total: cython.double = 0
    step: cython.Py_ssize_t
    for step in range(curve.count - 1, -1, -1):
        precision: cython.double = _precision(curve, step)
        if precision > best:
            recall: cython.double = curve.true_positives[step] / curve.positives
            reached: cython.Py_ssize_t = min(cython.cast(cython.Py_ssize_t, recall * count), count)  # a close guess
            while reached < count and recall_points[reached] <= recall:
                reached += 1
            while reached and recall_points[reached - 1] > recall:
                reached -= 1
            total += (precision - best) * reached
            best = precision
    return total / count
