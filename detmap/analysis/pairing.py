"""Match a result's inputs again, to learn which object each detection matched and which objects lie near it."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from detmap._utils.arrays import Counts, Flags, Indices
from detmap.analysis.thresholds import DetectionResult, detection_result, sweeps, working_threshold
from detmap.detection.assign_kernel import Assigner
from detmap.detection.matching import as_compared, match
from detmap.detection.overlaps import overlapping_pairs
from detmap.detection.score_threshold import ThresholdLike, is_kept
from detmap.errors import InputError, Option, Phrase
from detmap.geometry.pairs import Pairs

NO_ROW = -1


class Pairing:
    """A result at one score threshold and one IoU threshold, in its first area range.

    Matching goes by score, so the detections below the score threshold change no match above it. `sweeps` has the
    outcomes of all detections, whatever their score. In all `Pairs`, `object` is a row of the ground truth.

    Attributes:
        is_counted: Marks the objects that are not ignored.
        matched: Every matched detection with its object, even if it is ignored or below the threshold.
        found_at: For each object, the score of its true positive, or minus infinity. It may be below the threshold.
        is_kept: Marks the detections that reach the threshold.
        true_positives: The kept true positives, with their objects.
        is_false_positive: Marks the kept false positives.
        is_missed: Marks the objects that count, but have no kept true positive.
    """

    def __init__(self, result: DetectionResult, threshold: ThresholdLike | None = None, iou: float | None = None):
        self.result = result = detection_result(result)
        if result.ground_truth is None or result.detections is None:
            remedy = Phrase("Give the Evaluator ", Option(keep_boxes=True), ".")
            raise InputError("this needs the boxes, which the result has not kept.", remedy)
        self.ground_truth, self.detections = as_compared(result.ground_truth, result.detections, result.protocol)
        self.matches, self.sweeps = result.matches, sweeps(result, iou)
        self.threshold, self.iou = working_threshold(result, threshold, self.sweeps), self.sweeps.iou
        self.protocol = result.protocol.narrowed((self.iou,))
        if self.protocol.max_per_class is not None:  # `sweeps` has applied it already
            self.protocol = replace(self.protocol, max_per_class=None)

        self.is_counted = self.matches.object_counts[:, 0].copy()
        self.matched = self._match_again()
        found = self.matched.where(self.sweeps.is_true_positive.take(self.matched.detection))
        self.found_at = np.full(len(self.is_counted), -np.inf)
        self.found_at[found.object] = self.matches.score.take(found.detection)

        self.is_kept = is_kept(self.matches, self.threshold)
        self.true_positives = found.where(self.is_kept.take(found.detection))
        self.is_false_positive = self.is_kept & self.sweeps.is_false_positive
        self.is_missed = self.is_counted.copy()
        self.is_missed[self.true_positives.object] = False

    def _match_again(self) -> Pairs:
        """Match only the detections that may have an object. The others had no effect on any match."""
        may_match = (self.matches.outcome >= self.matches.shared_outcomes) & ~self.sweeps.is_false_positive
        may_match |= bool(self.protocol.subsets)  # a subset may select detections by their row
        rows = rows_of(may_match)
        again = match(self.ground_truth, self.detections.take(rows), self.protocol, keep_partners=True)
        assert again.partners is not None
        partner, iou = again.partners.object.take(again.outcome), again.partners.iou.take(again.outcome)
        return Pairs(rows, partner, iou).where(partner != NO_ROW)

    def overlaps(self, detections: Flags, objects: Flags, lowest: float) -> Pairs:
        """Pair the marked rows whose IoU is `lowest` or more, whatever their classes."""
        inputs = self.ground_truth, self.detections
        return overlapping_pairs(*inputs, self.protocol, lowest, rows_of(objects), rows_of(detections))

    def is_same_class(self, pairs: Pairs) -> Flags:
        """Mark the pairs whose detection has the class of their object."""
        return np.equal(self.matches.label.take(pairs.detection), self.matches.object_label.take(pairs.object))

    def across_classes(self, detections: Flags, objects: Flags) -> Pairs:
        """Pair the marked rows that have enough IoU to match, but different classes. The best score comes first."""
        pairs = self.overlaps(detections, objects, float(self.protocol.passing_ious()[0]))
        pairs = pairs.where(~self.is_same_class(pairs))
        return take(pairs, np.argsort(-self.matches.score.take(pairs.detection), kind="stable"))

    @cached_property
    def confusions(self) -> Pairs:
        """The kept false positives, matched in order of score to the missed objects of other classes."""
        pairs, objects = self.across_classes(self.is_false_positive, self.is_missed), len(self.is_missed)
        counts, is_reusable = np.ones((objects, 1), np.uint8), np.zeros(objects, np.uint8)
        assigner = Assigner(pairs, counts=counts, is_reusable=is_reusable, prefers_last=False)
        taken = assigner.assign(np.zeros(1), takes_free=True, keeps_pairs=True).pair.ravel()
        return take(pairs, taken.compress(taken != NO_ROW))

    def unconfused(self) -> tuple[Flags, Flags]:
        """Mark the kept false positives, and the missed objects, that are in none of the `confusions`."""
        is_false_positive, is_missed = self.is_false_positive.copy(), self.is_missed.copy()
        is_false_positive[self.confusions.detection] = is_missed[self.confusions.object] = False
        return is_false_positive, is_missed


def rows_of(flags: Flags) -> Indices:
    """Return the indices of the marked rows, in the type that kernels take."""
    return np.flatnonzero(flags).astype(np.int32)


def take(pairs: Pairs, indices: Indices | Counts) -> Pairs:
    """Select pairs by their indices."""
    return Pairs._make(column.take(indices) for column in pairs)
