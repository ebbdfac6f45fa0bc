"""torchmetrics' `MeanAveragePrecision`, on detmap's core. Importing this module needs torch and torchmetrics."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric

from detmap._utils.arrays import Counts, Floats
from detmap._utils.ragged import Ragged
from detmap._utils.tensors import as_array
from detmap.data.boxes import Boxes
from detmap.data.catalog import Catalog
from detmap.data.dataset import Detections, GroundTruth
from detmap.data.presets import load_protocol
from detmap.data.protocol import IouType, Protocol, SummaryRow
from detmap.data.shapes import SHAPES
from detmap.data.shapes.masks import Masks
from detmap.data.validation import LARGEST_COORDINATE
from detmap.detection.accumulate import Ranking, rank_matches
from detmap.detection.matching import match
from detmap.detection.summary import summarize, terms_of
from detmap.errors import InputError, invalid_option
from detmap.evaluation.streaming.batch import AREA, BOX, CROWD, DIFFICULT, LABEL, SCORE, Batch, BatchRows, RowReader
from detmap.formats.library_objects import BatchFormat, ImageDict, as_dicts, list_images
from detmap.geometry.choose import load_shapes

UNDEFINED = -1.0
_SIZES = ("small", "medium", "large")
_ARRAYS_PER_BATCH = 8  # four for the predictions and four for the targets; see `_pack`


class MeanAveragePrecision(Metric):  # type: ignore[misc]
    """COCO's mAP and mAR, with the arguments, keys and values of `torchmetrics.detection.MeanAveragePrecision`.

    Args:
        box_format: "xyxy", "xywh" or "cxcywh".
        iou_type: "bbox", "segm", or both in a tuple. With both, each key starts with `bbox_` or `segm_`.
        iou_thresholds: By default 0.5 to 0.95 in steps of 0.05, as float32.
        rec_thresholds: By default 0 to 1 in steps of 0.01, as float32.
        max_detection_thresholds: Three limits per image and class. By default 1, 10 and 100.
        class_metrics: Also compute `map_per_class` and `mar_100_per_class`.
        extended_summary: Also return `ious`, `precision`, `recall` and `scores`, which takes longer.
        average: "macro" for the mean over classes, or "micro" to treat all classes as one.
        backend: Accepted so that no call has to change. Neither library is used to evaluate.
        **kwargs: The arguments of every `torchmetrics.Metric`.
    """

    is_differentiable = False
    higher_is_better = True
    full_state_update = True
    plot_lower_bound = 0.0
    plot_upper_bound = 1.0

    batches: list[Tensor]

    def __init__(
        self,
        box_format: Literal["xyxy", "xywh", "cxcywh"] = "xyxy",
        iou_type: IouType | Sequence[IouType] = "bbox",
        iou_thresholds: list[float] | None = None,
        rec_thresholds: list[float] | None = None,
        max_detection_thresholds: list[int] | None = None,
        class_metrics: bool = False,
        extended_summary: bool = False,
        average: Literal["macro", "micro"] = "macro",
        backend: Literal["pycocotools", "faster_coco_eval"] = "pycocotools",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.iou_type: tuple[IouType, ...] = (iou_type,) if isinstance(iou_type, str) else tuple(iou_type)
        for name, value, allowed in [
            ("box_format", box_format, ("xyxy", "xywh", "cxcywh")),
            *(("iou_type", each, ("bbox", "segm")) for each in self.iou_type or [iou_type]),
            ("class_metrics", class_metrics, (True, False)),
            ("extended_summary", extended_summary, (True, False)),
            ("average", average, ("macro", "micro")),
            ("backend", backend, ("pycocotools", "faster_coco_eval")),
        ]:
            if value not in allowed:
                raise invalid_option(name, value, f"one of {', '.join(map(str, allowed))}")
        if max_detection_thresholds is not None and len(max_detection_thresholds) != 3:
            raise invalid_option("max_detection_thresholds", max_detection_thresholds, "a list of three numbers")
        self.box_format, self.average, self.backend = box_format, average, backend
        self.class_metrics, self.extended_summary = class_metrics, extended_summary
        self.iou_thresholds = iou_thresholds or torch.linspace(0.5, 0.95, 10).tolist()
        self.rec_thresholds = rec_thresholds or torch.linspace(0.0, 1.0, 101).tolist()
        self.max_detection_thresholds = sorted(map(int, max_detection_thresholds or [1, 10, 100]))
        self._protocol(self.iou_type[0])  # refuses invalid thresholds before the epoch
        self.add_state("batches", default=[], dist_reduce_fx=None)

    def update(self, preds: Sequence[ImageDict], target: Sequence[ImageDict]) -> None:
        """Add a batch.

        Args:
            preds: For each image, `boxes` or `masks` or both, `scores` and `labels`.
            target: For each image, `boxes` or `masks` or both, `labels`, and optionally `iscrowd` and `area`.
        """
        if len(preds) != len(target):
            raise InputError(f"the batch has predictions for {len(preds)} images, but targets for {len(target)}.")
        self.batches.append(_pack(self._read(preds, "predictions"), self._read(target, "targets")))

    def compute(self) -> dict[str, Any]:
        """Compute the metrics of all images so far.

        Returns:
            `map`, `map_50`, `mar_100` and the others as float32 tensors, with -1 where one is undefined, and `classes`.
        """
        batch = _unpack(self.batches, has_masks="segm" in self.iou_type)
        classes = np.unique(np.append(batch.predictions.values[:, LABEL], batch.targets.values[:, LABEL]))
        result: dict[str, Any] = {}
        for iou_type in self.iou_type:
            prefix = f"{iou_type}_" * (len(self.iou_type) > 1)
            result |= {prefix + key: value for key, value in self._compute_shape(batch, classes, iou_type).items()}
        return result | {"classes": torch.from_numpy(classes.astype(np.int32))}

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        """Plot one result of `compute`, or a list of them, as every torchmetrics metric does."""
        return self._plot(val, ax)

    def _read(self, given: Sequence[ImageDict], name: str) -> BatchRows:
        """Copy the predictions or the targets of a batch, with their boxes as left, top, width and height."""
        shape = SHAPES["segm" if "segm" in self.iou_type else "bbox"]
        images = as_dicts(list_images(given, name), BatchFormat(self.box_format, False, shape), name)
        if "bbox" not in self.iou_type:
            images = [{**image, "boxes": None} for image in images]
        elif any("boxes" not in image for image in images):
            raise InputError(f"{name}: every image needs boxes.")
        rows = RowReader(name, shape).read(images)
        if "bbox" in self.iou_type and self.box_format != "xywh" and len(rows.values):
            first = next(image for image, count in zip(images, rows.counts, strict=True) if count)
            _to_sizes(rows.values[:, BOX], self.box_format, getattr(first["boxes"], "dtype", None))
        return rows

    def _sync_dist(self, dist_sync_fn: object = None, process_group: Any = None) -> None:
        """Gather the images of all workers, whose numbers may differ. As in the original, they are interleaved."""
        everyone: list[Any] = [None] * torch.distributed.get_world_size(process_group)
        own = _unpack(self.batches, has_masks="segm" in self.iou_type)
        torch.distributed.all_gather_object(everyone, own, process_group)
        turns = np.concatenate([np.arange(len(batch.ids)) for batch in everyone])
        whole = Batch.join(everyone).take(turns.argsort(kind="stable").tolist())
        self.batches = [_pack(whole.predictions, whole.targets)]

    def _protocol(self, iou_type: IouType) -> Protocol:
        return load_protocol(
            "coco",
            iou_type=iou_type,
            iou_thresholds=self.iou_thresholds,
            recall_points=tuple(self.rec_thresholds),
            max_detections=self.max_detection_thresholds[-1],
        )

    def _summary_rows(self) -> dict[str, SummaryRow]:
        limits = self.max_detection_thresholds
        # pycocotools takes its first metric at 100 detections, whatever the largest limit is.
        first_limit = 100 if self.backend == "pycocotools" and 100 in limits else None
        rows = [
            SummaryRow("map", cap=first_limit),
            SummaryRow("map_50", iou=0.5),
            SummaryRow("map_75", iou=0.75),
            *(SummaryRow(f"map_{size}", area=size) for size in _SIZES),
            *(SummaryRow(f"mar_{limit}", "recall", cap=limit) for limit in limits),
            *(SummaryRow(f"mar_{size}", "recall", area=size) for size in _SIZES),
        ]
        return {row.name: row for row in rows}

    def _compute_shape(self, batch: Batch, classes: Floats, iou_type: IouType) -> dict[str, Any]:
        protocol, rows = self._protocol(iou_type), self._summary_rows()
        by_class = inputs = _inputs(batch, classes, protocol, has_boxes="bbox" in self.iou_type)
        if self.average == "micro":
            one, first = Catalog([0]), np.zeros(len(classes), np.int32)
            inputs = by_class[0].with_classes(one, first), by_class[1].with_classes(one, first)
        ranking = _rank(*inputs, protocol)
        metrics = summarize(ranking, rows).metrics
        result = {name: _as_tensor(np.nan if value is None else value) for name, value in metrics.items()}
        if self.extended_summary:
            result |= _extended_summary(*inputs, protocol, self.max_detection_thresholds)
        if self.class_metrics and self.average == "micro":
            ranking = _rank(*by_class, protocol)
        for name in ("map", f"mar_{protocol.max_dets}"):
            is_wanted = self.class_metrics and len(classes)
            values = terms_of(ranking, rows[name]).per_class(len(classes)) if is_wanted else np.nan
            result[f"{name}_per_class"] = _as_tensor(values)
        return result


def _to_sizes(boxes: Floats, box_format: str, dtype: object) -> None:
    """Convert boxes to xywh in place. Each step is rounded to the type of the user's tensor, as in torchvision."""

    def rounded(values: Floats) -> Any:
        if dtype == torch.float32:  # NumPy takes a fraction of torch's time
            return values.astype(np.float32)
        is_narrow = isinstance(dtype, torch.dtype) and dtype.is_floating_point
        return torch.from_numpy(values).to(dtype).double().numpy() if is_narrow else values

    with np.errstate(all="ignore"):
        if box_format == "cxcywh":
            centers, half = boxes[:, :2], boxes[:, 2:] / 2
            boxes[:, :2], boxes[:, 2:] = rounded(centers - half), rounded(centers + half)
        boxes[:, 2:] = rounded(boxes[:, 2:] - boxes[:, :2])


def _pack(predictions: BatchRows, targets: BatchRows) -> Tensor:
    """Store a batch as a tensor, which a `MetricCollection` compares. As integers, it survives a model's `.half()`.

    The tensor has the lengths of its arrays, and then the arrays: the counts, the values, and the masks in two parts.
    """
    arrays: list[Any] = []
    for rows in (predictions, targets):
        masks = rows.shapes.packed if isinstance(rows.shapes, Masks) else None
        arrays += [rows.counts, rows.values.ravel().view(np.int64)]
        arrays += [(), ()] if masks is None else [masks.length, masks.flat().view(np.int64)]
    return torch.from_numpy(np.concatenate([list(map(len, arrays)), *filter(len, arrays)], dtype=np.int64))


def _unpack(tensors: Sequence[Tensor], has_masks: bool) -> Batch:
    """Join the stored batches into one, whose images are numbered in order."""
    columns = [[np.empty(0, np.int64)] for _ in range(_ARRAYS_PER_BATCH)]
    for tensor in tensors:
        words, start = as_array(tensor, "the state"), _ARRAYS_PER_BATCH
        for column, length in zip(columns, words[:start].tolist(), strict=True):
            column.append(words[start : start + length])
            start += length

    def join(parts: Sequence[Sequence[Counts]], width: int) -> BatchRows:
        counts, values, lengths, packed = map(np.concatenate, parts)
        masks = Ragged(packed.view(np.float64), lengths.cumsum() - lengths, lengths.astype(np.int32))
        rows = values.view(np.float64).reshape(-1, width)
        return BatchRows(counts.tolist(), rows, Masks.inspect(masks, str) if has_masks else None)

    predictions, targets = join(columns[:4], SCORE + 1), join(columns[4:], DIFFICULT + 1)
    return Batch(list(range(len(targets.counts))), predictions, targets)


def _inputs(batch: Batch, classes: Floats, protocol: Protocol, has_boxes: bool) -> tuple[GroundTruth, Detections]:
    """Make the two inputs by the original's rules, which refuse next to nothing."""
    predictions, targets = batch.predictions.values, batch.targets.values
    for values in (predictions, targets):  # a diverged model's boxes match nothing
        if has_boxes and not np.abs(values[:, BOX]).max(initial=0) <= LARGEST_COORDINATE:
            values[~(np.abs(values[:, BOX]).max(axis=1) <= LARGEST_COORDINATE), BOX] = 0
    predictions[:, SCORE] = np.nan_to_num(predictions[:, SCORE], nan=np.finfo(float).min)
    targets[:, CROWD], targets[:, DIFFICULT] = targets[:, CROWD] != 0, 0
    # Where masks are scored at all, an object has the area of its mask, even among the boxes.
    masks = batch.targets.shapes
    own_area = masks.own_areas() if isinstance(masks, Masks) else Boxes(targets[:, BOX], "xywh").areas()
    targets[:, AREA] = np.where(targets[:, AREA] > 0, targets[:, AREA], own_area)
    ground_truth = batch.targets.as_ground_truth(batch.ids, BatchFormat("xywh", False))
    detections = batch.predictions.as_detections(batch.ids, BatchFormat("xywh", False))
    if SHAPES[protocol.iou_type].is_upright_box:
        ground_truth, detections = replace(ground_truth, shapes=None), replace(detections, shapes=None)
    elif isinstance(detections.shapes, Masks):
        detections = replace(detections, area=detections.shapes.own_areas())
    if not has_boxes:  # the original then skips the images without objects, and gives up if there is no detection
        kept = np.flatnonzero(np.array(batch.targets.counts) * len(detections)).astype(np.int32)
        ground_truth, detections = ground_truth.select_images(kept), detections.select_images(kept)
    catalog = Catalog(classes.astype(np.int64).tolist())
    return (
        ground_truth.with_classes(catalog, catalog.find_ids(ground_truth.classes.ids)),
        detections.with_classes(catalog, catalog.find_ids(detections.classes.ids)),
    )


def _rank(ground_truth: GroundTruth, detections: Detections, protocol: Protocol) -> Ranking:
    return rank_matches(match(*load_shapes(ground_truth, detections, protocol), protocol))


def _as_tensor(values: Floats | float) -> Tensor:
    return torch.from_numpy(np.nan_to_num(np.atleast_1d(values), nan=UNDEFINED).astype(np.float32))


def _extended_summary(
    ground_truth: GroundTruth, detections: Detections, protocol: Protocol, limits: list[int]
) -> dict[str, Any]:
    """Return pycocotools' own arrays, from the drop-in."""
    from detmap.coco import Params
    from detmap.coco.accumulate import accumulate_matches
    from detmap.coco.matching import CellMatches
    from detmap.coco.params import CheckedParams
    from detmap.coco.selection import SelectedRows

    params = Params(protocol.iou_type)
    params.imgIds, params.catIds = list(ground_truth.images.ids), list(ground_truth.classes.ids)
    params.iouThrs, params.maxDets = protocol.iou_thresholds, limits
    checked = CheckedParams.of(params, ground_truth.images)
    matched = CellMatches(SelectedRows(ground_truth), SelectedRows(detections), checked)
    arrays = accumulate_matches(matched.matches, checked, protocol.recall_grid().tolist()).whole()
    ious = matched.all_ious() | {cell: torch.from_numpy(each.astype(np.float32)) for cell, each in matched.ious.items()}
    return {"ious": ious} | {key: torch.from_numpy(array) for key, array in arrays.items()}
