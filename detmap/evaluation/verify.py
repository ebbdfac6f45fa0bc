"""Score the same shapes with pycocotools, and compare."""

import contextlib
import importlib.util
import io
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from detmap._utils.aliases import real_pycocotools
from detmap.data.dataset import Annotations, Detections, GroundTruth, Rows
from detmap.data.presets import load_protocol
from detmap.data.protocol import Protocol, SummaryRow
from detmap.data.shapes import SHAPES
from detmap.data.shapes.masks import Masks
from detmap.detection.matching import ONE_CLASS
from detmap.errors import InputError, Option, Phrase
from detmap.evaluation.result import Result
from detmap.geometry.choose import geometry_of, load_shapes

# What pycocotools takes as parameters. It cannot follow a protocol that differs from COCO's in anything else.
_ADJUSTABLE = "name sigmas iou_thresholds max_detections class_agnostic areas recall_points summary"


@dataclass(frozen=True)
class Verification:
    """pycocotools' version and metrics, and the names of the metrics that differ from detmap's in any bit."""

    version: str
    metrics: dict[str, float | None]
    differing: list[str]


def verify(result: Result) -> Verification:
    """Run pycocotools on the inputs of a result, as detmap read them, and compare the metrics with `==`."""
    from importlib.metadata import version

    protocol = result.protocol
    coco = load_protocol("coco", iou_type=protocol.iou_type)
    if (shape := SHAPES[protocol.iou_type]).coco_key is None:
        raise InputError(Phrase(Option("verify"), f" runs pycocotools, which has no {shape.noun}."))
    has_other_measures = any(row.kind.needs != "curves" for row in protocol.summary)
    adjusted = replace(protocol, **{setting: getattr(coco, setting) for setting in _ADJUSTABLE.split()})
    if has_other_measures or adjusted != coco:
        problem = Phrase(Option("verify"), f" runs pycocotools, which cannot compute {protocol.name}.")
        raise InputError(problem, Phrase("Pass ", Option(protocol=coco.name), "."))
    if result.ground_truth is None or result.detections is None:
        raise InputError("verifying needs the boxes, which this result did not keep.")
    with real_pycocotools(), contextlib.redirect_stdout(io.StringIO()):
        run = _run_pycocotools(*load_shapes(result.ground_truth, result.detections, protocol), protocol)
    metrics = {
        name: _metric(run, row, protocol) if result.matches.has_sizes or not protocol.area_index(row.area) else None
        for name, row in protocol.summary_rows().items()
    }
    differing = [name for name in metrics if metrics[name] != result.metrics[name]]
    return Verification(version("pycocotools"), metrics, differing)


def _reference_class() -> Any:
    """Load `COCOeval` from a fresh copy of its module, since `detmap.coco.install()` may have replaced it."""
    spec: Any = importlib.util.find_spec("pycocotools.cocoeval")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.COCOeval


def _run_pycocotools(ground_truth: GroundTruth, detections: Detections, protocol: Protocol) -> Any:
    """Return a `COCOeval` that has evaluated and accumulated the inputs."""
    is_merged = protocol.class_agnostic and SHAPES[protocol.iou_type].uses_sigmas  # without useCats, it matches no pose
    if is_merged:
        ground_truth, detections = _as_one_class(ground_truth), _as_one_class(detections)
    areas = detections.boxes.areas()
    if detections.area is not None:
        areas = np.where(np.isnan(detections.area), areas, detections.area)
    objects = _as_coco(
        ground_truth,
        area=ground_truth.areas(),
        iscrowd=ground_truth.is_crowd,
        num_keypoints=~geometry_of(protocol).blank_objects(ground_truth),
    )
    run = _reference_class()(objects, _as_coco(detections, area=areas, score=detections.score), protocol.iou_type)
    if protocol.sigmas:
        run.params.kpt_oks_sigmas = np.array(protocol.sigmas)
    run.params.iouThrs, run.params.recThrs = np.array(protocol.iou_thresholds), protocol.recall_grid()
    limits = {row.cap or protocol.max_dets for row in protocol.summary_rows().values()}
    run.params.maxDets = sorted({*limits, protocol.max_dets})
    run.params.areaRng, run.params.areaRngLbl = list(map(list, protocol.areas.values())), list(protocol.areas)
    run.params.useCats = int(is_merged or not protocol.class_agnostic)
    run.evaluate()
    run.accumulate()
    return run


def _as_one_class(annotations: Rows) -> Rows:
    """Give all rows one class, in the order in which pycocotools takes them when it ignores classes."""
    annotations = annotations.take(annotations.label.argsort(kind="stable").astype(np.int32))
    return annotations.with_classes(ONE_CLASS, np.zeros(len(annotations.classes), np.int32))


def _as_coco(annotations: Annotations, **extra: Any) -> Any:
    """Make a `COCO` with new ids from 1, since pycocotools misreads an annotation id that is 0 or repeats."""
    from pycocotools.coco import COCO

    ids = np.arange(1, len(annotations) + 1)
    columns = {
        "id": ids,
        "image_id": annotations.image,
        "category_id": annotations.label,
        "bbox": annotations.boxes.as_xywh(),
        **extra,
    }
    sizes = np.zeros((len(annotations.images), 2), int)
    if annotations.shapes is not None and (key := SHAPES[annotations.shapes.IOU_TYPE].coco_key):
        columns[key] = annotations.shapes
    if isinstance(annotations.shapes, Masks):
        sizes[annotations.image] = np.nan_to_num(annotations.shapes.size)
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    coco = COCO()
    coco.dataset = {
        "images": [{"id": at, "height": size[0], "width": size[1]} for at, size in enumerate(sizes.tolist())],
        "categories": [{"id": label} for label in range(len(annotations.classes))],
        "annotations": [dict(zip(columns, row, strict=True)) for row in rows],
    }
    coco.createIndex()
    return coco


def _metric(run: Any, row: SummaryRow, protocol: Protocol) -> float | None:
    """Average as pycocotools' `summarize` does, which itself works only with its default `maxDets`."""
    area, limit = protocol.area_index(row.area), run.params.maxDets.index(row.cap or protocol.max_dets)
    values = run.eval[row.measure][..., area, limit]
    if row.iou is not None:
        values = values[run.params.iouThrs == row.iou]
    defined = values[values > -1]
    return float(np.mean(defined)) if defined.size else None
