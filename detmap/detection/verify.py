"""Score the same boxes with pycocotools, and compare."""

import contextlib
import io
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from detmap.dataset import Annotations, Detections, GroundTruth
from detmap.detection.result import Result
from detmap.errors import InputError
from detmap.presets import load_protocol
from detmap.protocol import Protocol, SummaryRow

# What pycocotools takes as parameters. It cannot follow a protocol that differs from COCO's in anything else.
_ADJUSTABLE = (
    "name",
    "sigmas",
    "iou_thresholds",
    "max_detections",
    "class_agnostic",
    "areas",
    "recall_points",
    "summary",
)


@dataclass(frozen=True)
class Verification:
    """pycocotools' figures, and the names of those that are not detmap's to the last bit."""

    version: str
    metrics: dict[str, float | None]
    differing: list[str]


def verify(result: Result) -> Verification:
    from importlib.metadata import version

    protocol = result.protocol
    coco = load_protocol("coco", iou_type=protocol.iou_type)
    if replace(protocol, **{setting: getattr(coco, setting) for setting in _ADJUSTABLE}) != coco:
        raise InputError(f"--verify runs pycocotools, which cannot compute {protocol.name}. Pass --protocol coco.")
    if result.truth is None or result.detections is None:
        raise InputError("verifying needs the boxes, which this result did not keep.")
    with contextlib.redirect_stdout(io.StringIO()):
        run = _run_pycocotools(result.truth, result.detections, protocol)
    metrics = {
        name: _figure(run, row, protocol) if result.matches.has_sizes or not protocol.area_index(row.area) else None
        for name, row in protocol.summary_rows().items()
    }
    return Verification(
        version("pycocotools"), metrics, [name for name in metrics if metrics[name] != result.metrics[name]]
    )


def _run_pycocotools(truth: GroundTruth, detections: Detections, protocol: Protocol) -> Any:
    from pycocotools.cocoeval import COCOeval

    objects = _as_coco(truth, area=truth.areas(), iscrowd=truth.is_crowd)
    found = _as_coco(detections, area=detections.boxes.areas(), score=detections.score)
    run = COCOeval(objects, found, protocol.iou_type)
    run.params.iouThrs, run.params.recThrs = np.array(protocol.iou_thresholds), protocol.recall_grid()
    run.params.maxDets = sorted({row.cap or protocol.cap for row in protocol.summary_rows().values()} | {protocol.cap})
    run.params.areaRng, run.params.areaRngLbl = list(map(list, protocol.areas.values())), list(protocol.areas)
    run.params.useCats = int(not protocol.class_agnostic)
    run.evaluate()
    run.accumulate()
    return run


def _as_coco(side: Annotations, **extra: Any) -> Any:
    """With ids of its own, from 1: pycocotools misreads an annotation id that is 0 or repeats."""
    from pycocotools.coco import COCO

    ids = np.arange(1, len(side) + 1)
    columns = {"id": ids, "image_id": side.image, "category_id": side.label, "bbox": side.boxes.as_xywh(), **extra}
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(len(side.images))],
        "categories": [{"id": label} for label in range(len(side.classes))],
        "annotations": [dict(zip(columns, row, strict=True)) for row in rows],
    }
    coco.createIndex()
    return coco


def _figure(run: Any, row: SummaryRow, protocol: Protocol) -> float | None:
    """As pycocotools' `summarize`, which itself knows only its default caps."""
    values = run.eval[row.measure][
        ..., protocol.area_index(row.area), run.params.maxDets.index(row.cap or protocol.cap)
    ]
    if row.iou is not None:
        values = values[run.params.iouThrs == row.iou]
    defined = values[values > -1]
    return float(np.mean(defined)) if defined.size else None
