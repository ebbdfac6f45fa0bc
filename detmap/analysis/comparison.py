"""Is one detector really better than another? A paired bootstrap over the images says how sure one can be."""

from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from detmap.analysis.bootstrap import Bootstrap, interval
from detmap.analysis.difference import Comparison, figures, notices_of_both
from detmap.detection.result import Result
from detmap.detection.summary import terms_of
from detmap.errors import InputError, counted, quote

if TYPE_CHECKING:
    from detmap.classification import ClassificationResult

RESAMPLES = 1_000
FEWEST_IMAGES, FEWEST_RESAMPLES = 30, 100  # for a verdict


Scored = TypeVar("Scored", Result, "ClassificationResult")


def compare(
    a: Scored, b: Scored, *, metric: str | None = None, resamples: int = RESAMPLES, seed: int = 0
) -> Comparison:
    """Compare two detectors on one ground truth, by `metric`: by default the protocol's first figure.

    Both are scored on the same resamples of the images, so what is hard for both cancels out.
    Two binary classifiers, scored on the same rows, are compared by ROC AUC with DeLong's test, which draws nothing.
    """
    if isinstance(a, Result) != isinstance(b, Result):
        raise InputError("A and B must both be results of detectors, or both of classifiers.")
    if not isinstance(a, Result):
        from detmap.analysis.delong import compare_classifiers

        if metric not in (None, "roc_auc"):
            raise InputError(f"the metric is {quote(metric)}, but DeLong's test compares roc_auc.")
        return compare_classifiers(a, b)
    return _compare_detectors(a, b, metric, resamples, seed)


def _compare_detectors(a: Result, b: Result, metric: str | None, resamples: int, seed: int) -> Comparison:
    bootstrap = Bootstrap(resamples, seed)
    labels = _shared_classes(a, b)
    metric = next(iter(a.metrics)) if metric is None else metric
    if metric not in a.metrics:
        raise InputError(f"there is no metric {quote(metric)}. The metrics: {', '.join(a.metrics)}.")
    if a.metrics[metric] is None:
        raise InputError(f"{metric} is n/a, so there is nothing to compare: {a.reasons[metric]}.")

    row, images = a.protocol.summary_rows()[metric], len(a.matches.images)
    drawn_a, drawn_b = (bootstrap.resample(result.ranking, row) for result in (a, b))
    whole_a, whole_b = (
        terms_of(result.ranking, row).per_class(len(result.matches.classes))[own]
        for result, own in zip((a, b), labels, strict=True)
    )
    changes = drawn_b.per_class[:, labels[1]] - drawn_a.per_class[:, labels[0]]
    per_class = [
        {
            "name": a.per_class[label]["name"],
            "objects": a.per_class[label]["objects"],
            **figures(whole_a[at], whole_b[at], *interval(changes[:, at])),
        }
        for at, label in enumerate(labels[0].tolist())
    ]
    drawn = f"{counted(resamples, 'paired resample')} of {counted(images, 'image')}, seed {seed}"
    return Comparison(
        metric,
        f"Protocol {a.protocol.name}: {drawn}",
        figures(a.metrics[metric], b.metrics[metric], *interval(drawn_b.overall - drawn_a.overall)),
        per_class,
        _notices(a, b, resamples),
        {"protocol": a.protocol.to_dict(), "resamples": int(resamples), "seed": int(seed)},
        can_judge=images >= FEWEST_IMAGES and resamples >= FEWEST_RESAMPLES,
    )


def _shared_classes(a: Result, b: Result) -> list[Any]:
    """Where each result has the classes with objects: without a class list, each adds those that only it detects."""
    if a.protocol != b.protocol:
        settings, others = a.protocol.to_dict(), b.protocol.to_dict()
        differing = ", ".join(key for key in settings if settings[key] != others[key])
        raise InputError(f"A and B were scored under protocols that differ in {differing}. Score both alike.")
    labels = [np.flatnonzero(np.bincount(result.matches.object_label)) for result in (a, b)]
    first, second = map(_objects, (a, b), labels)
    if list(a.matches.images.ids) != list(b.matches.images.ids) or first != second:
        raise InputError("A and B were scored on different images or objects. Score both on the same ground truth.")
    return labels


def _objects(result: Result, labels: Any) -> tuple[list[str], bytes]:
    matches = result.matches
    cells = matches.object_image.astype(np.int64) * len(labels) + np.searchsorted(labels, matches.object_label)
    return list(map(matches.classes.title, labels.tolist())), np.sort(cells).tobytes()


def _notices(a: Result, b: Result, resamples: int) -> list[str]:
    notices = notices_of_both(a.notices, b.notices)
    if len(a.matches.images) < FEWEST_IMAGES:
        notices.append(f"With fewer than {FEWEST_IMAGES} images the interval is too narrow to trust.")
    if resamples < FEWEST_RESAMPLES:
        notices.append(f"With fewer than {FEWEST_RESAMPLES} resamples the interval is too narrow to trust.")
    return notices
