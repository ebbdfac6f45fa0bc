# mypy: allow-untyped-decorators, no-warn-return-any
"""Count each class's ranked detections into precision-recall curves, for one area range and one `max_detections`.

A plain detection overlaps no object. It is the same at every IoU threshold, so it is counted once. Only the other
detections, the events, are visited again for each threshold.
"""

from typing import NamedTuple

import cython
import numpy as np
from cython.cimports.detmap._utils.views import (
    BitCube,
    BytesOut,
    CountTableOut,
    FloatCubeOut,
    Floats,
    FloatsOut,
    FloatTableOut,
    IndexCubeOut,
    Indices,
    IndicesOut,
)
from cython.cimports.detmap.detection.tally_kernel import Event
from cython.cimports.detmap.ranking.curve_kernel import (
    Steps,
    area_under,
    mean_envelope,
    positives_needed,
    sample_envelope,
)

from detmap._utils import arrays
from detmap.detection.matches import Matches

BITS = cython.declare(cython.const[cython.int], 16)


class Tallies(NamedTuple):
    """The arrays that `Tally.run` fills. The last four are skipped if they have no rows."""

    recall: arrays.Floats  # (thresholds, classes): after the last detection
    final_precision: arrays.Floats  # likewise
    area: arrays.Floats  # (thresholds, classes): under the precision envelope
    mean: arrays.Floats  # likewise: of the envelope at the recall points
    precision: arrays.Floats  # (thresholds, recall points, classes): the envelope
    position: arrays.Indices  # likewise: of the true positive that reaches the recall point, or -1


@cython.final
@cython.cclass
class Tally:
    """Counts detections whose `outcome`, `rank` and `group` are in ranked order.

    A detection counts `weight[group]` times, or once if `group` is empty. If `rank` is empty, all are within the limit.
    """

    outcome: Indices
    rank: Indices
    group: Indices
    weight: Indices
    true_positive_bits: BitCube
    ignored_bits: BitCube
    shared_outcomes: cython.int
    area: cython.int
    max_detections: cython.int

    plain_is_false: IndicesOut  # per shared outcome, and 0 for all others
    listed: CountTableOut  # per event, its position and the plain false positives before it
    plain_false_positives: cython.longlong  # of the current class
    always_false: cython.longlong  # events that count as plain at every threshold of the current word
    false_positives: cython.longlong  # of the current curve
    event_memory: BytesOut
    events: cython.pointer[Event]
    step_columns: FloatTableOut
    step_position: IndicesOut
    curve: Steps

    needed: FloatsOut

    def __init__(
        self,
        matches: Matches,
        *,
        outcome: Indices,
        rank: Indices,
        group: Indices,
        weight: Indices,
        area: int,
        max_detections: int,
    ) -> None:
        self.outcome, self.rank, self.group, self.weight = outcome, rank, group, weight
        self.true_positive_bits, self.ignored_bits = matches.true_positive_bits, matches.ignored_bits
        self.shared_outcomes, self.area, self.max_detections = matches.shared_outcomes, area, max_detections
        self.curve.epsilon = matches.protocol.precision_epsilon
        is_false_positive = matches.ignored_bits[: matches.shared_outcomes, area, 0] == 0
        self.plain_is_false = np.append(is_false_positive, False).astype(np.int32)

    def run(
        self, columns: slice, *, starts: Indices, stops: Indices, positives: Floats, recall_points: Floats, out: Tallies
    ) -> None:
        """Fill `columns` of `out`. Class `i` has `positives[i]` objects, and the rows `starts[i]:stops[i]`."""
        recall: FloatTableOut = out.recall
        final_precision: FloatTableOut = out.final_precision
        area: FloatTableOut = out.area
        mean: FloatTableOut = out.mean
        precision: FloatCubeOut = out.precision
        position: IndexCubeOut = out.position
        self._allocate(int(np.subtract(stops, starts)[columns].max(initial=0)), recall_points)
        points: cython.p_const_double = cython.address(recall_points[0])
        count: cython.Py_ssize_t = 0
        first: cython.Py_ssize_t
        stop: cython.Py_ssize_t
        first, stop, _ = columns.indices(positives.shape[0])
        column: cython.Py_ssize_t
        threshold: cython.int
        with cython.nogil:
            for column in range(first, stop):
                self.curve.positives = positives[column]
                events: cython.Py_ssize_t = self._find_events(starts[column], stops[column])
                if precision.shape[0]:
                    positives_needed(positives[column], points, recall_points.shape[0], cython.address(self.needed[0]))
                for threshold in range(recall.shape[0]):
                    if threshold % BITS == 0:
                        count = self._load_events(events, threshold // BITS)
                    total: cython.double = self._walk(count, threshold % BITS)
                    recall[threshold, column] = total / positives[column]
                    final_precision[threshold, column] = total / max(total + self.false_positives, 1.0)
                    if area.shape[0]:
                        scratch: cython.p_double = cython.address(self.step_columns[2, 0])
                        area[threshold, column] = area_under(cython.address(self.curve), True, scratch)
                    if mean.shape[0]:
                        mean[threshold, column] = mean_envelope(
                            cython.address(self.curve), points, self.needed.shape[0]
                        )
                    if precision.shape[0]:
                        self._sample(threshold, column, precision, position)

    def _allocate(self, largest_class: int, recall_points: Floats) -> None:
        most = min(largest_class, len(self.true_positive_bits)) + 1
        self.listed = np.empty((most, 2), np.int64)
        self.event_memory = np.empty(most * cython.sizeof(Event), np.uint8)
        self.events = cython.cast(cython.pointer[Event], cython.address(self.event_memory[0]))
        self.step_columns, self.step_position = np.empty((3, most)), np.empty(most, np.int32)
        self.curve.true_positives = cython.address(self.step_columns[0, 0])
        self.curve.false_positives = cython.address(self.step_columns[1, 0])
        self.needed = np.empty(len(recall_points))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _find_events(self, start: cython.int, stop: cython.int) -> cython.Py_ssize_t:
        """List the events of one class. To avoid branches, every detection is written and only an event is kept."""
        # Through `self`, each would be loaded again after every store.
        shared: cython.int = self.shared_outcomes
        max_detections: cython.int = self.max_detections
        outcomes: Indices = self.outcome
        ranks: Indices = self.rank
        groups: Indices = self.group
        weights: Indices = self.weight
        is_false: IndicesOut = self.plain_is_false
        listed: cython.p_longlong = cython.cast(cython.p_longlong, cython.address(self.listed[0, 0]))
        count: cython.Py_ssize_t = 0
        plain_false_positives: cython.longlong = 0
        position: cython.Py_ssize_t
        for position in range(start, stop):
            weight: cython.int = weights[groups[position]] if groups.shape[0] else 1
            if ranks.shape[0]:
                weight *= ranks[position] < max_detections
            outcome: cython.int = min(outcomes[position], shared)
            plain_false_positives += weight * is_false[outcome]
            listed[2 * count], listed[2 * count + 1] = position, plain_false_positives
            count += (outcome == shared) & (weight != 0)
        self.plain_false_positives = plain_false_positives
        return count

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _load_events(self, count: cython.Py_ssize_t, word: cython.int) -> cython.Py_ssize_t:
        """Load one word of thresholds, and return the number of events that have to be visited for each.

        An event that is ignored at all of them is dropped. One that is a false positive at all counts as plain.
        """
        event: cython.pointer[Event] = self.events
        always_false: cython.longlong = 0
        at: cython.Py_ssize_t
        for at in range(count):  # a loop this short lets the processor wait for many rows at once
            outcome: cython.int = self.outcome[self.listed[at, 0]]
            event[at].true_positive = self.true_positive_bits[outcome, self.area, word]
            event[at].false_positive = self.ignored_bits[outcome, self.area, word]  # until the next loop
        for at in range(count):
            position: cython.int = self.listed[at, 0]
            weight: cython.int = self.weight[self.group[position]] if self.group.shape[0] else 1
            true_positive: cython.int = self.events[at].true_positive
            ignored: cython.int = self.events[at].false_positive
            either: cython.int = true_positive | ignored
            event[0] = Event(self.listed[at, 1] + always_false, weight, position, true_positive, ~either)
            always_false += weight * (either == 0)
            event += (ignored != 0xFFFF) & (either != 0)
        self.always_false = always_false
        return event - self.events

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _walk(self, count: cython.Py_ssize_t, bit: cython.int) -> cython.double:
        """Build the curve of one threshold, and return its number of true positives."""
        true_positives: cython.longlong = 0
        false_positives: cython.longlong = 0
        step: cython.Py_ssize_t = 0
        # Through `self`, each would be loaded again after every store.
        curve: Steps = self.curve
        position: cython.p_int = cython.address(self.step_position[0])
        events: cython.pointer[Event] = self.events
        at: cython.Py_ssize_t
        for at in range(count):
            event: Event = events[at]
            is_true_positive: cython.int = event.true_positive >> bit & 1
            true_positives += event.weight * is_true_positive
            false_positives += event.weight * (event.false_positive >> bit & 1)
            curve.true_positives[step] = true_positives
            curve.false_positives[step] = false_positives + event.plain_false_positives
            position[step] = event.position
            step += is_true_positive
        self.curve.count = step
        self.false_positives = false_positives + self.plain_false_positives + self.always_false
        position[step] = -1
        return true_positives

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _sample(
        self, threshold: cython.int, column: cython.Py_ssize_t, precision: FloatCubeOut, position: IndexCubeOut
    ) -> cython.void:
        points: cython.Py_ssize_t = self.needed.shape[0]
        out: cython.p_double = cython.address(precision[threshold, 0, column])
        step: cython.p_int = cython.address(position[threshold, 0, column]) if position.shape[0] else cython.NULL
        needed: cython.p_double = cython.address(self.needed[0])
        sample_envelope(cython.address(self.curve), needed, points, out, step, precision.shape[2])
        point: cython.Py_ssize_t
        for point in range(points if step else 0):
            position[threshold, point, column] = self.step_position[position[threshold, point, column]]
