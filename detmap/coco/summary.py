"""The metrics that `summarize` prints, and how each is averaged from the arrays of `eval`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from pycocotools.cocoeval import Params

from detmap._utils.arrays import Floats
from detmap.coco.accumulate import UNDEFINED, EvalArrays, View

RECALL_NAMES = ["AR_all", "AR_second", "AR_third"]  # faster-coco-eval's, for the first three of `maxDets`


class Metric(NamedTuple):
    """One line of the summary."""

    name: str  # its key in `stats_as_dict`
    max_dets: int
    area: str = "all"
    iou: float | None = None
    frequency: str | None = None  # LVIS's r, c or f

    @property
    def measure(self) -> str:
        """The key of its array in `eval`."""
        return "precision" if self.name.startswith("AP") else "recall"

    def views(self, params: Params) -> list[View]:
        """Find what it averages: nothing if its area label is absent, several views if `params` repeat a value."""
        areas = [index for index, label in enumerate(params.areaRngLbl[: len(params.areaRng)]) if label == self.area]
        return [(area, index) for area in areas for index, limit in enumerate(params.maxDets) if limit == self.max_dets]

    def line(self, value: float, params: Params, shows_frequency: bool) -> str:
        first, last = np.ravel(params.iouThrs)[[0, -1]]
        iou = f"{first:0.2f}:{last:0.2f}" if self.iou is None else f"{self.iou:0.2f}"
        classes = f"catIds={self.frequency or 'all':>3}" if shows_frequency else ""
        scope = f"IoU={iou:<9} | area={self.area:>6} | maxDets={self.max_dets:>3} {classes}"
        return f" Average {self.measure.title():<10} ({self.name[:2]}) @[ {scope}] = {value:0.3f}"


def metrics_at(kind: str, max_dets: int, area_labels: Sequence[str]) -> list[Metric]:
    """List the "AP" or "AR" metrics: over all, at IoU 0.5 and 0.75, and then for each area range."""
    by_iou = [Metric(f"{kind}_50", max_dets, iou=0.5), Metric(f"{kind}_75", max_dets, iou=0.75)]
    by_area = [Metric(f"{kind}_{label}", max_dets, area=label) for label in area_labels]
    return [Metric(f"{kind}_all", max_dets), *by_iou, *by_area]


def pycocotools_metrics(params: Params) -> list[Metric]:
    """List pycocotools' metrics, each at the entry of `maxDets` that it uses, or the nearest if that is absent."""
    limits = list(params.maxDets)
    if params.iouType == "keypoints":
        limit, labels = 20 if 20 in limits else limits[-1], ["medium", "large"]
        return metrics_at("AP", limit, labels) + metrics_at("AR", limit, labels)
    by_limit = [Metric(name, limits[min(index, len(limits) - 1)]) for index, name in enumerate(RECALL_NAMES)]
    limit, labels = by_limit[-1].max_dets, ["small", "medium", "large"]
    first = Metric("AP_all", 100 if 100 in limits else limit)
    return [first, *metrics_at("AP", limit, labels)[1:], *by_limit, *metrics_at("AR", limit, labels)[3:]]


def compute_metrics(
    metrics: Sequence[Metric],
    params: Params,
    arrays: EvalArrays | Mapping[str, Floats],
    frequencies: Sequence[str | None] | None,
) -> list[float]:
    """Average `COCOeval.eval`, or only the needed parts if it is not built. `frequencies` has one letter per class."""
    views = {metric: metric.views(params) for metric in metrics}
    if isinstance(arrays, EvalArrays) and max(map(len, views.values())) > 1:
        arrays = arrays.whole()
    if isinstance(arrays, EvalArrays):
        with_precision = {view for metric in metrics if metric.measure == "precision" for view in views[metric]}
        parts = arrays.parts(
            {view: "precision" if view in with_precision else "recall" for each in views.values() for view in each}
        )

    def mean(metric: Metric) -> float:
        if not views[metric]:
            return UNDEFINED
        values: Any  # (thresholds, ..., classes, views)
        if isinstance(arrays, EvalArrays):
            part = parts[views[metric][0]]
            values, classes = part[metric.measure][..., None], part["classes"]
        else:
            values, classes = arrays[metric.measure][..., *np.transpose(views[metric])], slice(None)
        if metric.iou is not None:
            values = values[np.ravel(params.iouThrs) == metric.iou]
        if metric.frequency and frequencies:
            values = values[..., np.array(frequencies, object)[classes] == metric.frequency, :]
        # One `np.mean` over the values in pycocotools' order gives its result to the last bit.
        defined = values.ravel() if isinstance(arrays, EvalArrays) else values[values > UNDEFINED]
        return float(np.mean(defined)) if defined.size else UNDEFINED

    return list(map(mean, metrics))
