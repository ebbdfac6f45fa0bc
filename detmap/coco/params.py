"""Check pycocotools' `Params`, turn them into a `Protocol`, and word messages in their terms."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pycocotools.cocoeval import Params

from detmap._utils.arrays import Counts
from detmap.data.catalog import Catalog, Key
from detmap.data.protocol import MOST_AREAS, MOST_RECALL_POINTS, MOST_THRESHOLDS, NO_LIMIT, Protocol, SummaryRow
from detmap.data.shapes import SHAPES, IouType
from detmap.errors import Audience, InputError, Option, Phrase, addressing, quote

SHAPE_KEYS = {iou_type: shape.coco_key for iou_type, shape in SHAPES.items() if shape.coco_key}
ALL_CLASSES = -1  # the one category id under `useCats = 0`
_OPTION_NAMES = {"iou_type": "iouType", "max_dets": "params.maxDets[-1]", "sigmas": "params.kpt_oks_sigmas"}


class CocoAudience(Audience):
    """Words messages for users of `COCOeval`, who have `params` in place of detmap's options."""

    def spell(self, name: str, value: object) -> str:
        if name == "max_dets" and value is None:
            return "params.maxDets"
        name = _OPTION_NAMES.get(name, name)
        return name if value is None else super().spell(name, value)

    def adapt(self, remedy: Phrase) -> Phrase | None:
        options = [option for part in remedy.parts if isinstance(part, Option) for option in part.values]
        has_other_shape = any(name == "iou_type" and value not in (None, *SHAPE_KEYS) for name, value in options)
        return None if has_other_shape or any(name not in _OPTION_NAMES for name, _ in options) else remedy


in_terms_of_params = addressing(CocoAudience())  # a decorator


@dataclass(frozen=True)
class CheckedParams:
    """The `Params` that matching depends on, as plain values. Each list keeps the user's order."""

    iou_type: IouType
    images: Catalog
    class_ids: list[Key]
    uses_classes: bool
    iou_thresholds: list[float]
    area_ranges: list[tuple[float, ...]]
    max_dets: list[int]
    sigmas: tuple[float, ...] | None
    protocol_settings: dict[str, Any]  # where a subclass of `Params` has other rules than COCO's

    @classmethod
    def of(cls, params: Params, all_images: Catalog) -> Self:
        """Read `params`, or raise `InputError`. Reusing `all_images` spares a million ids from being checked again."""
        _require(params.iouType in list(SHAPE_KEYS), params, "iouType", "bbox, segm or keypoints")
        return cls(
            iou_type=params.iouType,
            images=all_images if are_ids_of(all_images, params.imgIds) else Catalog(_plain_ids(params.imgIds)),
            class_ids=_plain_ids(params.catIds),
            uses_classes=bool(params.useCats),
            iou_thresholds=_numbers(params, "iouThrs", MOST_THRESHOLDS),
            area_ranges=_area_ranges(params),
            max_dets=checked_max_dets(params),
            sigmas=_sigmas(params) if params.iouType == "keypoints" else None,
            protocol_settings=getattr(params, "protocol_settings", {}),
        )

    @property
    def cell_classes(self) -> list[Key]:
        """The category ids that `evalImgs` and `ious` are indexed by."""
        return self.class_ids if self.uses_classes else [ALL_CLASSES]

    @property
    def axes(self) -> tuple[object, ...]:
        """Everything that decides the layout of `evalImgs` and `eval`, apart from the recall thresholds."""
        return self.cell_classes, self.area_ranges, self.images, self.iou_thresholds, self.max_dets

    @property
    def fits_protocol(self) -> bool:
        """False where pycocotools does what no protocol can: count an id twice, or look for poses under no class."""
        has_repeats = self.images.has_repeated_ids() or len(set(self.class_ids)) < len(self.class_ids)
        return not has_repeats and (self.uses_classes or self.iou_type != "keypoints") and self.max_dets[-1] > 0

    @cached_property
    def protocol(self) -> Protocol:
        """The protocol to match under. Its IoU thresholds are sorted and distinct: see `threshold_rows`."""
        ranges = [(low, high) if low <= high else (math.inf, math.inf) for low, high in self.area_ranges]
        protocol = Protocol(  # `Params` give nearly every setting, so reading the preset would only take time
            name="coco",
            iou_type=self.iou_type,
            integration="grid-mean",
            precision_epsilon=math.ulp(1),
            sigmas=self.sigmas,
            iou_thresholds=sorted_fractions(self.iou_thresholds),
            class_agnostic=not self.uses_classes,
            max_detections=max(self.max_dets[-1], 1),
            areas={str(index): bounds for index, bounds in enumerate(ranges)},
            summary=(SummaryRow("AP"),),
        )
        return replace(protocol, **self.protocol_settings) if self.protocol_settings else protocol

    @cached_property
    def threshold_rows(self) -> Counts:
        """The index of each of `iou_thresholds` among those of `protocol`."""
        return np.searchsorted(self.protocol.iou_thresholds, np.clip(self.iou_thresholds, 0, 1))


def are_ids_of(catalog: Catalog, ids: object) -> bool:
    """Tell whether `ids` is a list of just the catalog's ids, in its order."""
    return isinstance(ids, list) and ids == catalog.ids


def sorted_ids(ids: Collection[Key]) -> list[Key]:
    """Sort ids and drop repeats, as `np.unique` does in pycocotools."""
    return Catalog(_plain_ids(ids)).sorted_ids()


def sorted_fractions(values: ArrayLike) -> tuple[float, ...]:
    """Clip thresholds to 0 to 1, sort them and drop repeats, as a `Protocol` requires."""
    return tuple(sorted(set(np.clip(values, 0, 1).tolist())))


def checked_recall_points(params: Params) -> list[float]:
    """Return `params.recThrs`."""
    return _numbers(params, "recThrs", MOST_RECALL_POINTS)


def checked_max_dets(params: Params) -> list[int]:
    """Return `params.maxDets`."""
    limits = _numbers(params, "maxDets")
    is_valid = np.iterable(params.maxDets) and all(limit >= 0 and limit.is_integer() for limit in limits)
    _require(is_valid, params, "maxDets", "a list of whole numbers, none below zero")
    return [min(int(limit), NO_LIMIT) for limit in limits]


def _area_ranges(params: Params) -> list[tuple[float, ...]]:
    bounds = _numbers(params, "areaRng")
    is_valid = np.shape(params.areaRng)[1:] == (2,) and len(bounds) <= 2 * MOST_AREAS
    _require(is_valid, params, "areaRng", f"a list of up to {MOST_AREAS} ranges, each [lowest, highest]")
    return list(zip(bounds[::2], bounds[1::2], strict=True))


def _sigmas(params: Params) -> tuple[float, ...]:
    sigmas = _numbers(params, "kpt_oks_sigmas")
    _require(all(0 < sigma < math.inf for sigma in sigmas), params, "kpt_oks_sigmas", "numbers above zero")
    return tuple(sigmas)


def _numbers(params: Params, name: str, most: float = math.inf) -> list[float]:
    """Return an attribute of `params` as a flat list of floats."""
    try:
        values: list[float] = np.asarray(getattr(params, name), np.float64).ravel().tolist()
    except (TypeError, ValueError):
        values = []
    _require(bool(values) and not any(map(math.isnan, values)), params, name, "a list or an array of numbers")
    _require(len(values) <= most, params, name, f"at most {most:,} numbers")
    return values


def _require(is_valid: bool, params: Params, name: str, expected: str) -> None:
    if not is_valid:
        raise InputError(f"params.{name} is {quote(getattr(params, name))}, but must be {expected}.")


def _plain_ids(ids: Any) -> list[Key]:
    """Turn one id, or a list, set, array or tensor of ids, into a list of Python values."""
    if isinstance(ids, list) and set(map(type, ids)) <= {int, str}:
        return list(ids)
    return list(np.ravel(list(ids) if isinstance(ids, set | type({}.keys())) else ids).tolist())
