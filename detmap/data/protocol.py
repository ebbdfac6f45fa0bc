"""A protocol says how to measure. It is data: `configs/` has the presets, and `presets.py` reads them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, field, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from detmap._utils.arrays import Floats
from detmap._utils.frozen import FrozenValue
from detmap.data.names import name_key
from detmap.data.shapes import SHAPES
from detmap.data.shapes import IouType as IouType
from detmap.errors import InputError, quote

MOST_THRESHOLDS = 1_001
MOST_RECALL_POINTS = 10_001
MOST_AREAS = 64
SAMPLED_STEPS = 40  # of recall, between the score thresholds of the integration "sampled-scores"
NO_LIMIT = 2**31 - 1
BOXES: IouType = "bbox"  # what is scored if nothing names another shape

# `mAP`, `mAP50`, `map_50`, `mAP0.5`, `mAP50-95`, `mAP.5:.95` or `mAP.5:.05:.95`, after `name_key`.
_AP_SPELLING = r"m?ap(?:[-_]?(?P<low>\d*\.?\d+)(?:(?::0?\.05)?[-_:](?P<high>\d*\.?\d+))?)?"
_CLASSIFIER_SYNONYMS = {"ap": ["average_precision"], "auc": ["roc_auc"], "auroc": ["roc_auc"]}


Measure = Literal[
    "precision",
    "recall",
    "precision-at-best-f1",
    "recall-at-best-f1",
    "miss-rate",
    "lrp",
    "lrp-localization",
    "lrp-false-positives",
    "lrp-false-negatives",
    "jaccard",
    "orientation",
]


class MeasureKind(NamedTuple):
    """The facts about one measure of a summary row."""

    description: str = ""
    is_lower_better: bool = False
    needs: Literal["curves", "scores", "ious", "assignment"] = "curves"  # all but "curves" use one IoU threshold


MEASURES: Mapping[Measure, MeasureKind] = {
    "precision": MeasureKind(),
    "recall": MeasureKind(),
    "precision-at-best-f1": MeasureKind("at the score of the best mean F1", needs="scores"),
    "recall-at-best-f1": MeasureKind("at the score of the best mean F1", needs="scores"),
    "miss-rate": MeasureKind("log-average miss rate", True, "scores"),
    "lrp": MeasureKind("optimal LRP error", True, "ious"),
    "lrp-localization": MeasureKind("1 - mean IoU at the optimal LRP", True, "ious"),
    "lrp-false-positives": MeasureKind("1 - precision at the optimal LRP", True, "ious"),
    "lrp-false-negatives": MeasureKind("1 - recall at the optimal LRP", True, "ious"),
    "jaccard": MeasureKind("Jaccard index at the best score threshold", needs="assignment"),
    "orientation": MeasureKind("average orientation similarity", needs="scores"),
}


class Condition(FrozenValue):
    """What the value of a field must be. `min` and `max` are included, and `above` and `below` are not."""

    min: float | None = None
    max: float | None = None
    above: float | None = None
    below: float | None = None
    one_of: tuple[bool | float | str, ...] | None = None

    def is_valid(self) -> bool:
        lows = [end for end in (self.min, self.above) if end is not None]
        highs = [end for end in (self.max, self.below) if end is not None]
        numbers = [*lows, *highs, *(value for value in self.one_of or () if not isinstance(value, str))]
        is_ordered = all(low <= high for low in lows for high in highs)
        return bool(lows or highs or self.one_of) and all(map(math.isfinite, numbers)) and is_ordered


class Subset(FrozenValue):
    """A part of the data, as conditions by field.

    Other objects are ignored. Other detections are removed before matching, and other images are left out.
    """

    objects: Mapping[str, Condition] = field(default_factory=dict)
    detections: Mapping[str, Condition] = field(default_factory=dict)
    images: Mapping[str, Condition] = field(default_factory=dict)

    def conditions(self) -> list[Condition]:
        return [*self.objects.values(), *self.detections.values(), *self.images.values()]


class SummaryRow(FrozenValue):
    """One metric of a result. By default, AP over all IoU thresholds in the first area range or subset."""

    name: str  # `{cap}` stands for the protocol's `max_detections`
    measure: Measure = "precision"
    iou: float | None = None
    area: str | None = None
    cap: int | None = None  # max detections, if fewer than the protocol's
    frequency: Literal["r", "c", "f"] | None = None  # only the classes that LVIS calls rare, common or frequent
    subset: str | None = None
    of_class: str | None = None  # only this class
    iou_type: IouType | None = None  # another shape than the protocol's

    @property
    def kind(self) -> MeasureKind:
        return MEASURES[self.measure]


class SettingError(InputError):
    """A value that a protocol cannot have. A caller that took it from an option can name that option instead."""

    setting: str
    expected: str  # completes "must be ..."


class Protocol(FrozenValue, kw_only=True):
    """The rules that turn boxes into metrics. `load_protocol` makes one, as docs/reference/protocol-files.md shows.

    Example:
        >>> Protocol(name="strict", iou_thresholds=(0.75,)).iou_thresholds
        (0.75,)
    """

    name: str
    specialized: bool = False  # it is for one data set, so `explain` does not try it unasked
    iou_type: IouType = BOXES
    sigmas: tuple[float, ...] | None = None
    default_sigmas: Literal["coco", "uniform"] = "coco"
    blank_poses: Literal["ignored", "counted"] = "ignored"
    rotated_iou: Literal["exact", "probiou"] = "exact"
    boundary_ratio: float = 0.02
    box_arithmetic: Literal["sizes", "corners", "float32"] = "sizes"
    extra_pixel: bool = False
    clip_boxes: bool = False
    box_area_factor: float | None = None
    iou_thresholds: tuple[float, ...] = (0.5,)
    class_iou_thresholds: Mapping[str, float] = field(default_factory=dict)
    threshold_test: Literal[">=", ">"] = ">="
    matching: Literal["free", "best", "by-object"] = "free"
    class_agnostic: bool = False
    only_classes: tuple[int | str, ...] | None = None
    region_classes: tuple[int | str, ...] = ()
    neighbor_classes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    equal_overlap: Literal["first", "last"] = "last"
    equal_score: Literal["image", "input"] = "image"
    ignore: tuple[Literal["crowd", "difficult"], ...] = ("crowd",)
    ignored_overlap: Literal["iou", "ioa"] = "ioa"
    ignored_is_reusable: bool = True
    ignored_is_missed: bool = False
    crowd: Literal["object", "group", "dropped"] = "object"
    drop_repeats: bool = False
    skip_invalid_images: bool = False
    drop_empty: tuple[Literal["objects", "detections"], ...] = ()
    drop_blank_poses: bool = False
    verified_only: bool = False
    excuse_not_exhaustive: bool = False
    max_detections: int | None = None
    cap_per: Literal["image-and-class", "image"] = "image-and-class"
    max_per_class: int | None = None
    areas: Mapping[str, tuple[float, float]] = field(default_factory=lambda: {"all": (-math.inf, math.inf)})
    subsets: Mapping[str, Subset] = field(default_factory=dict)
    outside_subset: Literal["out-of-range", "ignored"] = "out-of-range"
    integration: Literal[
        "grid-mean",
        "grid-sum",
        "all-point",
        "trapezoid",
        "trapezoid-to-one",
        "raw-trapezoid",
        "score-steps",
        "sampled-scores",
    ] = "all-point"
    recall_points: int | tuple[float, ...] = 101
    precision_epsilon: float = 0.0
    class_weights: Literal["equal", "images"] = "equal"
    fppi_points: tuple[float, ...] = (0.01, 0.0178, 0.0316, 0.0562, 0.1, 0.1778, 0.3162, 0.5623, 1.0)
    fppi_reading: Literal["last-within", "first-beyond"] = "last-within"
    summary: tuple[SummaryRow, ...] = (SummaryRow("mAP"),)

    def __post_init__(self) -> None:
        for setting, (is_valid, expected) in self._requirements().items():
            if not is_valid:
                problem = f"{setting} is {quote(getattr(self, setting))}, but must be {expected}."
                error = SettingError(problem, location=f"protocol {self.name}")
                error.setting, error.expected = setting, expected
                raise error

    def _requirements(self) -> dict[str, tuple[bool, str]]:
        """Return, by setting, whether its value is valid and what a valid value is."""
        thresholds, rows = self.iou_thresholds, self.summary
        return {
            "iou_thresholds": (
                0 < len(set(thresholds)) == len(thresholds) <= MOST_THRESHOLDS and all(0 <= t <= 1 for t in thresholds),
                f"up to {MOST_THRESHOLDS:,} different fractions from 0 to 1, such as 0.5",
            ),
            "class_iou_thresholds": (
                all(0 <= t <= 1 and len(thresholds) == 1 for t in self.class_iou_thresholds.values())
                and not (self.class_iou_thresholds and self.class_agnostic),
                "fractions by class, with one of iou_thresholds for the other classes, and without class_agnostic",
            ),
            "box_area_factor": (self.box_area_factor is None or 0 < self.box_area_factor < math.inf, "above zero"),
            "matching": self._matching_requirement(),
            "max_detections": (0 < self.max_dets <= NO_LIMIT, f"a whole number from 1 to {NO_LIMIT:,}"),
            "max_per_class": (
                self.max_per_class is None or 0 < self.max_per_class <= NO_LIMIT,
                "a whole number from 1 up",
            ),
            "areas": (
                0 < len(self.areas or self.subsets) <= MOST_AREAS
                and all(low <= high for low, high in self.areas.values()),
                f"up to {MOST_AREAS} ranges, each [lowest, highest]",
            ),
            "subsets": (
                len(self.subsets) <= MOST_AREAS
                and all(each.is_valid() for subset in self.subsets.values() for each in subset.conditions()),
                f"up to {MOST_AREAS} tables of conditions, each with one_of or with finite limits, the lower one first",
            ),
            "fppi_points": (
                0 < len(self.fppi_points) <= MOST_RECALL_POINTS and all(0 <= p < math.inf for p in self.fppi_points),
                "numbers of false positives per image, such as 0.1",
            ),
            "recall_points": (
                self._has_valid_grid(),
                f"up to {MOST_RECALL_POINTS:,} rising fractions, or their number",
            ),
            "boundary_ratio": (0 < self.boundary_ratio <= 1, "a fraction of the image's diagonal, such as 0.02"),
            "precision_epsilon": (0 <= self.precision_epsilon < 1, "zero or a tiny number"),
            "sigmas": (all(0 < sigma < math.inf for sigma in self.sigmas or ()), "numbers above zero"),
            "summary": (
                0 < len({row.name for row in rows}) == len(rows)
                and all(row.area in (None, *self.areas) and (row.cap is None or row.cap > 0) for row in rows)
                and all(row.subset is None or (row.subset in self.subsets and row.area is None) for row in rows),
                "rows with different names, one of the protocol's own areas or subsets, and any `cap` from 1 up",
            ),
        }

    def _matching_requirement(self) -> tuple[bool, str]:
        """Tell whether the other settings fit `matching`, since each of the two matchers has some to itself."""
        if self.matching != "by-object":
            has_own_rows = any(row.iou_type or row.measure == "orientation" for row in self.summary)
            is_needed = self.neighbor_classes or self.integration == "sampled-scores" or has_own_rows
            return not is_needed, "by-object for neighbor_classes, sampled-scores, orientation and a row's iou_type"
        unsupported = "areas class_agnostic region_classes verified_only drop_empty drop_repeats ignored_is_missed"
        others = [name for name in unsupported.split() if getattr(self, name)]
        others += ["several IoU thresholds"] * (len(self.iou_thresholds) > 1)
        others += [row.measure for row in self.summary if row.kind.needs in ("ious", "assignment")]
        return not others, f"free or best for {', '.join(others)}"

    def _has_valid_grid(self) -> bool:
        points = self.recall_points
        if isinstance(points, int):
            return 2 <= points <= MOST_RECALL_POINTS
        is_rising = sorted(points) == list(points)
        return is_rising and 0 < len(points) <= MOST_RECALL_POINTS and all(0 <= point <= 1 for point in points)

    @property
    def max_dets(self) -> int:
        """`max_detections` as a number, even where there is no limit."""
        return NO_LIMIT if self.max_detections is None else self.max_detections

    @property
    def limit_scope(self) -> str:
        """What `max_detections` is a limit for, in words: "image", or "image and class"."""
        return "image" if self.class_agnostic else self.cap_per.replace("-", " ")

    @property
    def crowd_role(self) -> str:
        """How a crowd is treated: "ignored" if `ignore` names it, and otherwise as `crowd` says."""
        return "ignored" if "crowd" in self.ignore else self.crowd

    @property
    def leaves_detections_out(self) -> bool:
        removes_some = self.only_classes is not None or bool(self.region_classes) or self.drop_blank_poses
        return self.verified_only or "detections" in self.drop_empty or removes_some

    @property
    def iou_types(self) -> list[IouType]:
        """The shapes to match: the protocol's own, and unless that is the upright box, those that its rows name."""
        named = (row.iou_type for row in self.summary if row.iou_type and not SHAPES[self.iou_type].is_upright_box)
        return list(dict.fromkeys([self.iou_type, *named]))

    @property
    def lower_is_better(self) -> frozenset[str]:
        """The names of the metrics that are errors, such as a miss rate. Whatever ranks or gates must ask this."""
        return frozenset(name for name, row in self.summary_rows().items() if row.kind.is_lower_better)

    def as_score(self, metric: str, value: float) -> float:
        """Turn the value of a metric into one that is 0 for the worst detector and 1 for the best, or back."""
        return 1 - value if metric in self.lower_is_better else value

    def passing_ious(self, thresholds: Sequence[float] | None = None) -> Floats:
        """Return the lowest IoU that passes each threshold, by default each of the protocol's."""
        thresholds = self.iou_thresholds if thresholds is None else thresholds
        if self.box_arithmetic == "float32":  # halfway to the next float32, where rounding decides
            rounded = np.array(thresholds, np.float32)
            beside = np.nextafter(rounded, np.float32(2 if self.threshold_test == ">" else -1))
            halfway: Floats = (rounded.astype(np.float64) + beside) / 2
            return halfway
        # A box against itself can fall just short of 1, which pycocotools allows for.
        capped: Floats = np.minimum(thresholds, 1 - 1e-10)
        return np.nextafter(capped, 2) if self.threshold_test == ">" else capped

    def recall_grid(self) -> Floats:
        points = self.recall_points
        return np.linspace(0, 1, points) if isinstance(points, int) else np.array(points, np.float64)

    def area_index(self, name: str | None) -> int:
        """Return the index of an area range. None stands for the first, which by convention is the widest."""
        return 0 if name is None else list(self.areas).index(name)

    def subset_index(self, row: SummaryRow) -> int:
        """Return the index of a row's area range or subset. The subsets are numbered after the area ranges."""
        shape = self.iou_types.index(row.iou_type) if row.iou_type in self.iou_types else 0
        own = (
            self.area_index(row.area) if row.subset is None else len(self.areas) + list(self.subsets).index(row.subset)
        )
        return shape * len(self.subsets) + own  # the subsets repeat for each further shape

    def narrowed(self, iou_thresholds: tuple[float, ...]) -> Self:
        """Return the protocol that computes only `AP`, at these thresholds, in the first area range or subset."""
        areas = {"all": next(iter(self.areas.values()))} if self.areas else {}
        subsets = {} if areas else dict(list(self.subsets.items())[:1])
        narrow = replace(self, iou_thresholds=iou_thresholds, areas=areas, subsets=subsets, summary=(SummaryRow("AP"),))
        return narrow.for_few_objects()

    def for_few_objects(self) -> Self:
        """Return the protocol for parts of the data and for corrected matches, where sampled scores give no true AP."""
        return replace(self, integration="all-point") if self.integration == "sampled-scores" else self

    def summary_rows(self) -> dict[str, SummaryRow]:
        """Return the metrics by name, without those that need more detections than `max_detections` allows."""
        limit = str(self.max_detections or "")
        return {row.name.replace("{cap}", limit): row for row in self.summary if (row.cap or 0) <= self.max_dets}

    def to_dict(self) -> dict[str, Any]:
        """Return every setting in a form that strict JSON can hold. An open end of an area range is None."""
        areas = {name: [end if math.isfinite(end) else None for end in ends] for name, ends in self.areas.items()}
        settings = {**asdict(self), "areas": areas}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in settings.items()}


def find_metric(
    name: str, names: Iterable[str], protocol: Protocol | None = None, *, location: str | None = None
) -> str:
    """Return the one of `names` that a user means by `name`, in any usual spelling. An exact name always wins.

    A detector's `protocol` tells which IoU thresholds each metric covers, so that `mAP@0.5` finds COCO's `AP50` and
    VOC's `mAP`, and `mAP50-95` finds nothing under VOC. A classifier has no protocol. `location` starts the refusal.

    >>> find_metric("mAP@.5", ["mAP"], Protocol(name="voc")), find_metric("ROC-AUC", ["accuracy", "roc_auc"])
    ('mAP', 'roc_auc')
    """
    names = list(names)
    if name in names:
        return name
    if isinstance(name, str):
        for key in (str.casefold, _metric_key):
            matches = [each for each in names if key(each) == key(name)]
            if len(matches) == 1:
                return matches[0]
        for each in _synonyms(name, protocol):
            if each in names:
                return each
    raise InputError(f"there is no metric {quote(name)}. The metrics: {', '.join(names)}.", location=location)


def _metric_key(name: str) -> str:
    """Make `mAP_small` equal to `APs`, and `mAR@100` to `AR100`."""
    key = re.sub(r"^m(?=a[pr])", "", name_key(name, ignore="_-@"))
    return re.sub(r"(?<=^a[pr])(small|medium|large)$", lambda size: size[0][0], key)


def _synonyms(name: str, protocol: Protocol | None) -> list[str]:
    """List the metrics that mean the same as `name`, the best first."""
    if protocol is None:
        return _CLASSIFIER_SYNONYMS.get(_metric_key(name), [])
    match = re.fullmatch(_AP_SPELLING, name_key(name, ignore="@[]()"))
    if match is None:
        return []
    rows = {name: row for name, row in protocol.summary_rows().items() if row == SummaryRow(row.name, iou=row.iou)}
    means = [name for name, row in rows.items() if row.iou is None]
    if match["low"] is None:
        return means
    low, high = (_as_percent(number) for number in (match["low"], match["high"] or match["low"]))
    singles = [name for name, row in rows.items() if row.iou is not None and round(100 * row.iou, 6) == low == high]
    thresholds = sorted(round(100 * threshold, 6) for threshold in protocol.iou_thresholds)
    is_whole_range = thresholds == [low + 5 * step for step in range(len(thresholds))] and thresholds[-1] == high
    return singles + means if is_whole_range else singles


def _as_percent(number: str) -> float:
    return round(float(number) * (100 if "." in number else 1), 6)
