"""Choose a classifier's score threshold: for the best F1, or for a precision or a recall to reach."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from detmap._utils import display
from detmap._utils.arrays import Flags
from detmap.classification.samples import Samples
from detmap.errors import InputError, invalid_option
from detmap.ranking.sweep import OperatingPoint, Points, Sweep
from detmap.ranking.ties import Scores


@dataclass(frozen=True)
class ChosenThresholds:
    """The thresholds that meet one goal.

    Attributes:
        title: The goal, in words.
        overall: The `OperatingPoint` of one threshold for all scores, or None if no threshold meets the goal.
        per_class: For each class against the rest, `name` and the fields of an `OperatingPoint`, or None for each.
    """

    title: str
    overall: OperatingPoint | None
    per_class: list[dict[str, Any]]

    def to_dict(self) -> dict[str, Any]:
        """Return `overall` and `per_class` as plain data."""
        return {"overall": _as_dict(self.overall), "per_class": [dict(row) for row in self.per_class]}

    def __str__(self) -> str:
        overall = [{"name": "(all)", **_as_dict(self.overall)}] if len(self.per_class) > 1 else []
        rows = [
            row | {"threshold": None if row["threshold"] is None else display.exact(row["threshold"])}
            for row in [*overall, *self.per_class]
        ]
        return f"{self.title}\n{display.table(display.records(rows))}"


def choose_thresholds(
    samples: Samples, best_f1: bool | None, precision: float | None, recall: float | None
) -> dict[str, ChosenThresholds]:
    """Apply each goal that is given to all scores together, and to each class. The keys are the options' names."""
    goals: dict[str, tuple[str, Callable[[Points], OperatingPoint | None]]] = {}
    for name, target in (("target_precision", precision), ("target_recall", recall)):
        if target is not None and not 0 <= target <= 1:
            raise invalid_option(name, target, "a fraction, such as 0.9")
    if precision is not None:
        title = f"The most recall at a precision of {precision:g} or more"
        goals["target_precision"] = title, lambda steps: steps.reaching_precision(precision)
    if recall is not None:
        title = f"The highest threshold with a recall of {recall:g} or more"
        goals["target_recall"] = title, lambda steps: steps.reaching_recall(recall)
    if best_f1:
        goals["best_f1"] = "Best F1", Points.best_f1
    if not goals:
        return {}
    if (score := samples.score) is None:
        raise InputError("choosing a threshold needs scores, but only predicted classes were given.")

    def points(steps: Points) -> dict[str, OperatingPoint | None]:
        return {key: choose(steps) for key, (_, choose) in goals.items()}

    if samples.has_few_positives:
        by_class = [points(counts.steps()) for counts in samples.counts_by_column()]
        overall = points(samples.counts_of_cells().steps())
    else:
        by_class = samples.each_column(lambda column: points(_steps(score[:, column], samples.is_positive(column))))
        overall = by_class[0] if len(by_class) == 1 else points(_steps(score, samples.positive_cells()))
    named = list(zip(samples.columns, by_class, strict=True))
    return {
        key: ChosenThresholds(title, overall[key], [{"name": name, **_as_dict(own[key])} for name, own in named])
        for key, (title, _) in goals.items()
    }


def at_chosen_threshold(samples: Samples, chosen: ChosenThresholds) -> Samples:
    """Predict from the overall threshold, unless the highest score or a column of predictions decides."""
    if samples.task == "multi-class" or samples.given_predictions is not None:
        return samples.with_notice("The chosen thresholds are only listed. They do not change the predicted classes.")
    if chosen.overall is None:
        return samples.with_notice(f"{chosen.title}: no threshold meets this goal, so the default threshold stays.")
    notice = "The threshold was chosen on these same rows, so new data will probably score a little lower at it."
    return replace(samples, threshold=chosen.overall.threshold).with_notice(notice)


def _steps(scores: Scores, is_positive: Flags) -> Points:
    """Find the thresholds at which recall rises, by sorting."""
    own, others = scores[is_positive], scores[~is_positive]
    own.sort()
    others.sort()  # in place, since these may be most of the scores
    return Sweep(own, others, len(own)).steps


def _as_dict(point: OperatingPoint | None) -> dict[str, Any]:
    return dict.fromkeys(OperatingPoint._fields) if point is None else point._asdict()
