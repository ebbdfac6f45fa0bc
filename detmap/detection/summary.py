"""Summarize: average the curves into the metrics that a protocol's summary lists."""

from collections.abc import Collection, Mapping
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from detmap._utils import parallel
from detmap._utils.arrays import Floats, Indices
from detmap.data.protocol import Measure, SummaryRow
from detmap.detection.accumulate import Detail, Ranking
from detmap.detection.roles import named_classes

FREQUENCIES = {"r": "rare", "c": "common", "f": "frequent"}
F1_SCORES, F1_SMOOTHING = 1000, 101  # Ultralytics samples F1 at this many scores, and averages this many neighbors


class Summary(NamedTuple):
    """The metrics by name, and for each that is None the reason."""

    metrics: dict[str, float | None]
    reasons: dict[str, str]


class Terms(NamedTuple):
    """The values that one metric is the mean of."""

    classes: Indices
    values: Floats  # the last axis runs over `classes`
    is_class_major: bool = False  # the reference holds a row per class
    class_weights: Floats | None = None

    def mean(self) -> float | None:
        """Average all values in one call and in the reference's order, which decides the last bit."""
        if self.class_weights is not None and self.values.size:
            return float(np.average(self.values, axis=-1, weights=self.class_weights).mean())
        values = self.values.T if self.is_class_major else self.values
        return float(np.mean(values.ravel())) if values.size else None

    def per_class(self, class_count: int) -> Floats:
        """Average each class's values, with NaN for a class that has none."""
        means = np.full(class_count, np.nan)
        means[self.classes] = self.values.mean(axis=tuple(range(self.values.ndim - 1)))
        return means


def summarize(
    ranking: Ranking, rows: Mapping[str, SummaryRow] | None = None, image_weights: Indices | None = None
) -> Summary:
    """Compute the metrics of `rows`, by default the protocol's. Each image counts `image_weights[image]` times."""
    protocol = ranking.matches.protocol
    rows = protocol.summary_rows() if rows is None else rows
    reasons = {name: reason for name, row in rows.items() if (reason := _why_undefined(row, ranking))}
    groups: dict[tuple[int, int], dict[str, SummaryRow]] = {}
    for name, row in rows.items():
        if name not in reasons:
            groups.setdefault((protocol.subset_index(row), row.cap or protocol.max_dets), {})[name] = row

    def compute(group: dict[str, SummaryRow]) -> dict[str, float | None]:
        curves = _SharedCurves(ranking, group.values(), image_weights)
        return {name: curves.terms(row).mean() for name, row in group.items()}

    metrics: dict[str, float | None] = dict.fromkeys(rows)
    # Those with a lower limit are mostly work in Python, so they must not be left to run alone at the end.
    tasks = [groups[key] for key in sorted(groups, key=itemgetter(0))]
    for computed in parallel.map_parallel(compute, tasks, len(ranking.rows)):
        metrics |= computed
    for name, row in rows.items():
        if metrics[name] is None:
            kind = f"{row.area} object" if row.area else "object"
            kind += f" of a {FREQUENCIES[row.frequency]} class" if row.frequency else ""
            kind += f" of the class {row.of_class}" if row.of_class else ""
            kind += f" in the subset {row.subset}" if row.subset else ""
            lacks_matches = (
                row.kind.needs == "ious" and ranking.matches.object_counts[:, protocol.subset_index(row)].any()
            )
            reason = "there is no true positive" if lacks_matches else f"the ground truth has no {kind} that counts"
            reasons.setdefault(name, reason)
    return Summary(metrics, reasons)


def terms_of(
    ranking: Ranking, row: SummaryRow, image_weights: Indices | None = None, detail: Detail = "precision"
) -> Terms:
    """Return the values behind one metric, class by class. `detail` applies if the metric is an AP."""
    return _SharedCurves(ranking, [row], image_weights, detail).terms(row)


class _SharedCurves:
    """Computes the curves once for summary rows that have the same area range and `max_detections`."""

    def __init__(
        self,
        ranking: Ranking,
        rows: Collection[SummaryRow],
        image_weights: Indices | None,
        detail: Detail = "precision",
    ) -> None:
        self._ranking, self._protocol, self._weights = ranking, ranking.matches.protocol, image_weights
        first = next(iter(rows))
        self._area, self._limit = self._protocol.subset_index(first), first.cap or self._protocol.max_dets
        detail = detail if any(row.measure == "precision" for row in rows) else "recall"
        self._curves = ranking.curves(self._area, self._limit, detail, image_weights)
        self._best_f1: dict[int, tuple[Floats, Floats]] = {}
        self._further: dict[tuple[str, int], Mapping[Measure, Floats]] = {}

    def terms(self, row: SummaryRow) -> Terms:
        classes, values, matches = self._curves.classes, self._values(row), self._ranking.matches
        if row.frequency:
            ids, frequency = matches.classes.ids, matches.class_frequency
            is_chosen = [frequency.get(ids[label]) == row.frequency for label in classes.tolist()]
            classes, values = classes.compress(is_chosen), values.compress(is_chosen, axis=-1)
        if row.of_class:
            is_named = named_classes(matches.classes, [row.of_class])[classes]
            classes, values = classes[is_named], values[..., is_named]
        if row.kind.needs == "ious":  # some parts of LRP are undefined for a class without true positives
            classes, values = classes[~np.isnan(values)], values[~np.isnan(values)]
        weights = self._images_per_class()[classes] if self._protocol.class_weights == "images" else None
        return Terms(classes, values, self._protocol.integration.startswith("trapezoid"), weights)

    def _images_per_class(self) -> Floats:
        """Count the images in which each class has an object that counts."""
        matches = self._ranking.matches
        counts, classes = matches.object_counts[:, self._area], max(len(matches.classes), 1)
        cells = np.unique(matches.object_image[counts].astype(np.int64) * classes + matches.object_label[counts])
        weights = matches.images_in(self._area, self._weights)[cells // classes]
        return np.bincount(cells % classes, weights, classes).astype(np.float64)

    def _values(self, row: SummaryRow) -> Floats:
        threshold = 0 if row.iou is None else self._protocol.iou_thresholds.index(row.iou)
        if row.measure in ("precision", "recall"):
            values = self._curves.precision if row.measure == "precision" else self._curves.recall
            return values if row.iou is None else values[threshold]
        if row.measure == "orientation":
            from detmap.detection.measures import sampled_ap

            classes = self._curves.classes
            return sampled_ap(self._ranking, classes, self._area, self._limit, self._weights, by_orientation=True)
        if not row.measure.endswith("best-f1"):
            from detmap.detection.measures import Selection, further_measures

            if (key := (row.kind.needs, threshold)) not in self._further:
                selection = Selection(self._ranking, threshold, self._area, self._limit, self._weights)
                self._further[key] = further_measures(row.kind, selection, self._curves.classes)
            return self._further[key][row.measure]
        if threshold not in self._best_f1:
            self._best_f1[threshold] = self._at_best_f1(threshold)
        precision, recall = self._best_f1[threshold]
        return recall if row.measure == "recall-at-best-f1" else precision

    def _at_best_f1(self, threshold: int) -> tuple[Floats, Floats]:
        """Return each class's precision and recall as Ultralytics does: at the score where the mean F1 peaks."""
        from detmap.detection.score_curve_kernel import sample_by_score

        matches, classes = self._ranking.matches, self._curves.classes
        if not len(classes):
            return np.empty(0), np.empty(0)
        ranking, weight = self._ranking.weighted(self._weights)
        is_true_positive, is_ignored = matches.outcome_flags(threshold, self._area)
        is_counted = (~is_ignored.take(ranking.outcome) & ranking.is_within(self._limit)).astype(np.int32)
        precision, recall = np.empty((2, len(classes), F1_SCORES))
        sample_by_score(
            rows=ranking.rows,
            outcome=ranking.outcome,
            weight=is_counted * weight if len(weight) else is_counted,
            score=matches.score,
            is_true_positive=is_true_positive.view(np.uint8),
            starts=ranking.class_starts[classes],
            stops=ranking.class_starts[classes + 1],
            positives=matches.objects_per_class(self._area, self._weights)[classes].astype(np.float64),
            grid=np.linspace(0, 1, F1_SCORES),
            precision=precision,
            recall=recall,
        )
        f1 = (2 * precision * recall / (precision + recall + 1e-16)).mean(axis=0)
        best = np.convolve(
            np.pad(f1, F1_SMOOTHING // 2, "edge"), np.ones(F1_SMOOTHING) / F1_SMOOTHING, "valid"
        ).argmax()
        return precision[:, best], recall[:, best]


def _why_undefined(row: SummaryRow, ranking: Ranking) -> str | None:
    protocol, score, gains = ranking.matches.protocol, ranking.matches.score, ranking.matches.orientation
    if row.iou is not None and row.iou not in protocol.iou_thresholds:
        return f"IoU {row.iou:g} is not among the thresholds"
    if row.kind.needs in ("ious", "assignment") and row.iou not in (None, protocol.iou_thresholds[0]):
        return "it is computed only at the first IoU threshold"
    if row.kind.needs == "assignment" and (protocol.subset_index(row) or row.cap):
        return "it is computed only for the first area range or subset, with all detections"
    if row.kind.needs == "assignment" and np.count_nonzero(ranking.matches.objects_per_class()) > 1:
        return "it is defined for one class"
    if protocol.area_index(row.area) and not ranking.matches.has_sizes:
        return "sizes in pixels are unknown"
    if row.measure.endswith("best-f1") and not 0 <= score.min(initial=0) <= score.max(initial=0) <= 1:
        return "the best F1 is sought among scores from 0 to 1, and some lie outside"
    if row.iou_type and row.iou_type not in protocol.iou_types:
        return "only the 2D boxes were scored"
    if row.measure == "orientation" and (gains is None or np.isnan(gains[:, 0]).any()):
        return "an input has no angle alpha"
    if row.frequency and not ranking.matches.class_frequency:
        return "the classes have no frequency"
    return None
