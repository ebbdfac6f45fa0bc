"""Test whether models are better than a baseline: a paired bootstrap for detectors, DeLong's test for classifiers."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, cast, overload

import numpy as np

from detmap._utils.arrays import Floats, Indices
from detmap.analysis.changes import classes_with_objects, paired_objects
from detmap.analysis.comparison_result import FEWEST_IMAGES, Comparison, letter_of
from detmap.analysis.thresholds import DetectionResult, detection_result, is_classification
from detmap.data.protocol import SummaryRow, find_metric
from detmap.detection.summary import terms_of
from detmap.errors import InputError, Option, Phrase, counted, invalid_option, quote
from detmap.evaluation.by_field import Slicer
from detmap.evaluation.pipeline import check_max_detections
from detmap.evaluation.result import Result
from detmap.folds.slices import By, field_names, narrow_interval_notices
from detmap.ranking.resampling import CONFIDENCE, Resampler, interval
from detmap.ranking.ties import delong_variance

if TYPE_CHECKING:
    from detmap.classification import ClassificationResult
    from detmap.folds.result import FoldResult

    Classified = ClassificationResult | FoldResult[ClassificationResult]

RESAMPLES = 1_000
# With less than this there is no verdict.
FEWEST_RESAMPLES = 100
FEWEST_ROWS = 10  # of each class


def _values(a: float | None, b: float | None, low: float | None, high: float | None) -> dict[str, float | None]:
    """Build the five values of a comparison, with None for NaN."""
    values = {"a": a, "b": b, "difference": None if a is None or b is None else b - a, "low": low, "high": high}
    return {key: None if value is None or math.isnan(value) else float(value) for key, value in values.items()}


def _notices_of_all(notices: Sequence[Sequence[str]]) -> list[str]:
    """List the notices that all models have, then the others under each model's letter."""
    shared = [notice for notice in notices[0] if all(notice in own for own in notices)]
    return shared + [f"{letter_of(at)}: {each}" for at, own in enumerate(notices) for each in own if each not in shared]


@overload
def compare(
    a: DetectionResult,
    b: DetectionResult,
    *more: DetectionResult,
    names: Sequence[str] | None = None,
    metric: str | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
    by: By | None = None,
) -> Comparison: ...
@overload
def compare(
    a: "Classified",
    b: "Classified",
    *more: "Classified",
    names: Sequence[str] | None = None,
    metric: str | None = None,
    by: None = None,
) -> Comparison: ...
def compare(
    a: "DetectionResult | Classified",
    b: "DetectionResult | Classified",
    *more: "DetectionResult | Classified",
    names: Sequence[str] | None = None,
    metric: str | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
    by: By | None = None,
) -> Comparison:
    """Test whether model B, and any further one, is better than model A on the same data.

    Detectors are scored on the same bootstrap resamples of the images, so that what is hard for all cancels out.
    Binary classifiers are compared by ROC AUC with DeLong's test, which needs no resampling.

    Args:
        a: The result to beat, from `evaluate` or `classification.evaluate`.
        b: The new result, on the same ground truth and under the same protocol.
        *more: Further results, each of which is also compared with `a`.
        names: A heading for each model. By default A, B, C and so on.
        metric: The metric to compare, in any usual spelling, such as "mAP50". By default the protocol's first.
        resamples: The number of bootstrap resamples.
        seed: The same seed gives the same resamples.
        by: A field of the images or objects, or several. Detectors are then compared on each slice too.

    Returns:
        The difference, its 95% interval and a verdict.

    Example:
        >>> import detmap
        >>> a = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
        >>> b = detmap.evaluate("examples/coco/truth.json", "examples/coco/retrained.json")
        >>> compare(a, b, metric="mAP@0.5").metric
        'AP50'
    """
    results = [a, b, *more]
    names = list(map(letter_of, range(len(results)))) if names is None else names
    if isinstance(names, str) or len(names) != len(results):
        raise invalid_option("names", names, f"a list of {len(results)} names, one for each model")
    if not all(map(is_classification, results)):
        pairs, notices = _compare_detectors(
            list(map(detection_result, results)), metric, Resampler(resamples, seed), by
        )
    elif by is not None:
        raise InputError(Phrase(Option("by"), " applies to two detectors, not to two classifiers."), "Leave it out.")
    elif metric is not None and find_metric(metric, a.metrics) != "roc_auc":
        raise InputError(Phrase(Option("metric"), f" is {quote(metric)}, but DeLong's test compares roc_auc."))
    else:
        wholes = [cast("ClassificationResult", getattr(each, "whole", each)) for each in results]
        pairs = [_compare_classifiers(wholes[0], other) for other in wholes[1:]]
        notices = _notices_of_all([each.samples.notices for each in wholes])
    first, *further = (
        replace(pair, names=(str(names[0]), str(names[at])), letter=letter_of(at)) for at, pair in enumerate(pairs, 1)
    )
    return replace(first, notices=[*notices, *first.notices], further=tuple(further))


def _compare_detectors(
    results: list[Result], metric: str | None, bootstrap: Resampler, by: By | None
) -> tuple[list[Comparison], list[str]]:
    """Compare each further result with the first. Also return the notices of the results themselves."""
    a = results[0]
    for b in results[1:]:
        paired_objects(a, b)  # refuses results that cannot be compared
    for at, result in enumerate(results):
        _check_limit(result, letter_of(at))
    metric = next(iter(a.metrics)) if metric is None else find_metric(metric, a.metrics, a.protocol)
    if a.metrics[metric] is None:
        raise InputError(f"{metric} is n/a, so there is nothing to compare: {a.reasons[metric]}.")
    ends = map(intervals, _resampled_differences(results, metric, bootstrap))
    pairs = [_compare_pair(a, b, metric, bootstrap, own) for b, own in zip(results[1:], ends, strict=True)]
    if by is not None:
        pairs = [_with_slices(pair, a, b, by, bootstrap) for pair, b in zip(pairs, results[1:], strict=True)]
    return pairs, _notices_of_all([result.notices for result in results])


def _check_limit(result: Result, letter: str) -> None:
    """Refuse what `evaluate` would have. An `Evaluator` scores it, since it must not stop a training run."""
    try:
        check_max_detections(result.matches)
    except InputError as error:
        problem = Phrase(error.problem, " That can hide a difference, so the models must be scored again.")
        raise InputError(problem, *error.remedies, location=f"model {letter}") from None


def _resampled_differences(results: list[Result], metric: str, bootstrap: Resampler) -> Floats:
    """Compute how each further result differs from the first, shape (results - 1, 1 + classes, resamples)."""
    row, classes = results[0].protocol.summary_rows()[metric], list(map(classes_with_objects, results))

    def differences(weights: Indices) -> Floats:
        values = np.array(
            [weighted_metric(each, row, own, weights) for each, own in zip(results, classes, strict=True)]
        )
        return values[1:] - values[:1]

    return np.stack(bootstrap.run(differences, np.ones(len(results[0].matches.images), bool)), axis=-1)


def weighted_metric(result: Result, row: SummaryRow, classes: Indices, image_weights: Indices) -> Floats:
    """Compute a metric in one resample: first overall, then for each of `classes`. It is NaN without objects."""
    terms = terms_of(result.ranking, row, image_weights, "ap")
    return np.append(np.float64(terms.mean()), terms.per_class(len(result.matches.classes))[classes])


def intervals(values: Floats) -> Floats:
    """Compute `interval` for each row, as (rows, 2) with NaN where it is undefined. This sorts `values` in place."""
    values.sort()  # NaN goes last
    defined = np.count_nonzero(~np.isnan(values), axis=1)
    ends = np.full((len(values), 2), np.nan)
    for count in np.unique(defined[defined > 0]).tolist():  # nanquantile would loop over the rows
        quantiles = [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]
        ends[defined == count] = np.quantile(values[defined == count, :count], quantiles, axis=1).T
    return ends


def _compare_pair(a: Result, b: Result, metric: str, bootstrap: Resampler, ends: Floats) -> Comparison:
    row, resamples, seed = a.protocol.summary_rows()[metric], bootstrap.resamples, bootstrap.seed
    overall, *of_classes = ends.tolist()
    per_class, evidence = _per_class(a, b, row, of_classes)
    drawn = f"{counted(resamples, 'paired resample')} of {counted(len(a.matches.images), 'image')}, seed {seed}"
    return Comparison(
        metric,
        f"Protocol {a.protocol.name}: {drawn}",
        _values(a.metrics[metric], b.metrics[metric], *overall),
        per_class,
        list(_cautions(metric, evidence, per_class, resamples)),
        {"protocol": a.protocol.to_dict(), "resamples": int(resamples), "seed": int(seed)},
        can_judge=evidence >= FEWEST_IMAGES and resamples >= FEWEST_RESAMPLES,
        is_lower_better=row.kind.is_lower_better,
        detectors=(a, b),
    )


def _with_slices(comparison: Comparison, a: Result, b: Result, by: By, bootstrap: Resampler) -> Comparison:
    """Add the difference on each slice, from the same resamples for both models."""
    slicers, metric, entries = (Slicer(a), Slicer(b)), comparison.metric, []
    for name in field_names(by):
        partitions = [slicer.partition(name, metric) for slicer in slicers]
        described = slicers[0].describe(partitions[0])
        if described != slicers[1].describe(partitions[1]):
            raise InputError(f"the models differ in the field {quote(name)}.", "Score them on the same ground truth.")
        both = list(zip(slicers, partitions, strict=True))
        of_a, of_b = (slicer.metrics(partition, [metric], list(described)) for slicer, partition in both)
        drawn_a, drawn_b = (
            slicer.resample(partition, metric, bootstrap, list(described)) for slicer, partition in both
        )
        for entry, own_a, own_b, changes in zip(described.values(), of_a, of_b, drawn_b - drawn_a, strict=True):
            values = _values(own_a[metric], own_b[metric], *interval(changes))
            entries.append(entry | {"metrics": values, "low": values["low"], "high": values["high"]})
    notices = [*comparison.notices, *narrow_interval_notices(entries, "image")]
    return replace(comparison, slices=entries, notices=notices)


def _per_class(a: Result, b: Result, row: SummaryRow, ends: list[list[float]]) -> tuple[list[dict[str, Any]], int]:
    """Compare the classes that the metric averages. Also count the images that hold an object of those classes."""
    matches, classes = a.matches, len(a.matches.classes)
    own_a, own_b = (terms_of(result.ranking, row).per_class(len(result.matches.classes)) for result in (a, b))
    counts = matches.object_counts[:, a.protocol.subset_index(row)] & ~np.isnan(own_a)[matches.object_label]
    image, label = matches.object_image[counts].astype(np.int64), matches.object_label[counts]
    objects = np.bincount(label, minlength=classes).tolist()
    cells = np.sort(image * classes + label)
    images = np.bincount(cells[np.diff(cells, prepend=-1) > 0] % classes, minlength=classes).tolist()
    per_class = [
        {"name": matches.classes.title(in_a), "objects": objects[in_a], "images": images[in_a]}
        | _values(own_a[in_a], own_b[in_b], *own_ends)
        for in_a, in_b, own_ends in zip(classes_with_objects(a).tolist(), classes_with_objects(b), ends, strict=True)
        if objects[in_a]
    ]
    return per_class, int(np.count_nonzero(np.bincount(image)))


def _cautions(metric: str, images: int, per_class: list[dict[str, Any]], resamples: int) -> Iterator[str]:
    if images < FEWEST_IMAGES:
        held = f"The objects that {metric} measures lie in {counted(images, 'image')}"
        yield f"{held}. Below {FEWEST_IMAGES}, an interval is too narrow to trust."
    elif rare := sum(row["images"] < FEWEST_IMAGES for row in per_class):
        yield f"For {counted(rare, 'class')} in fewer than {FEWEST_IMAGES} images, the interval is too narrow to trust."
    if resamples < FEWEST_RESAMPLES:
        yield f"With fewer than {FEWEST_RESAMPLES} resamples the interval is too narrow to trust."


def _compare_classifiers(a: "ClassificationResult", b: "ClassificationResult") -> Comparison:
    """Apply the test of DeLong, DeLong and Clarke-Pearson (1988) to two ROC AUCs on the same rows."""
    if any(result.task != "binary" or result.samples.score is None for result in (a, b)):
        raise InputError(
            "DeLong's test compares two columns of scores for one positive class.",
            Phrase("Name that class with ", Option("positive"), "."),
        )
    if not np.array_equal(a.samples.y_true, b.samples.y_true):
        raise InputError(
            "the models were scored on different labels.", "Score them on the same rows, in the same order."
        )
    auc_a, auc_b = a.metrics["roc_auc"], b.metrics["roc_auc"]
    is_positive = a.samples.is_positive(0)
    rarer = int(min(np.count_nonzero(is_positive), np.count_nonzero(~is_positive)))
    if rarer < 2:
        raise InputError(f"DeLong's test needs two rows of each class, but one class has {rarer}.")

    error = math.sqrt(delong_variance(b.ranking().placements() - a.ranking().placements(), is_positive))
    change = auc_b - auc_a
    margin = NormalDist().inv_cdf((1 + CONFIDENCE) / 2) * error
    p_value = math.erfc(abs(change) / error / math.sqrt(2)) if error else float(not change)
    caution = f"With fewer than {FEWEST_ROWS} rows of a class the interval cannot be trusted."
    return Comparison(
        "roc_auc",
        f"DeLong's test on {counted(len(is_positive), 'row')}, positive class {quote(a.classes[1])}: p = {p_value:.3g}",
        _values(auc_a, auc_b, max(change - margin, -1), min(change + margin, 1)),
        [],
        [caution] if rarer < FEWEST_ROWS else [],
        {"test": "delong", "rows": len(is_positive), "positive": a.classes[1], "p_value": p_value},
        can_judge=rarer >= FEWEST_ROWS,
    )
