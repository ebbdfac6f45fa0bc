"""`COCOeval`: pycocotools' steps and attributes, around one match and one ranking."""

# ruff: noqa: N802, N803, N815  (the names are pycocotools')

import copy
import datetime
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask
from pycocotools.coco import COCO as BaseCOCO  # noqa: N811
from pycocotools.cocoeval import Params

from detmap.coco.accumulate import EvalArrays, accumulate_matches, accumulate_records
from detmap.coco.coco import MASK_METHODS, OriginalMethods, stored_images
from detmap.coco.matching import CellMatches, StepCache, pose_ious
from detmap.coco.params import (
    SHAPE_KEYS,
    CheckedParams,
    are_ids_of,
    checked_max_dets,
    checked_recall_points,
    in_terms_of_params,
    sorted_ids,
)
from detmap.coco.records import Cell, best_first, evaluate_cell
from detmap.coco.selection import RecordsByCell, select_detections, select_dicts, select_objects
from detmap.coco.stored import Record
from detmap.coco.summary import Metric, compute_metrics, pycocotools_metrics
from detmap.data.catalog import Key
from detmap.errors import InputError, quote


class _Prepared(NamedTuple):
    """The inputs and the parameters as they were at `_prepare`."""

    ground_truth: BaseCOCO
    results: BaseCOCO
    params: CheckedParams


class COCOeval:
    """pycocotools' `COCOeval`: set `params`, then call `evaluate()`, `accumulate()` and `summarize()`.

    `evalImgs`, `ious`, `eval`, `_gts` and `_dts` are built when they are first read. One that has been read or
    assigned may have been edited, so the later steps then use it.

    Args:
        cocoGt: The ground truth, as a `COCO` of detmap or of pycocotools.
        cocoDt: The results, as `cocoGt.loadRes` returns them.
        iouType: The shape to compare: "bbox", "segm" or "keypoints".
        print_function: Called with each line in place of `print`, as in faster-coco-eval.
        lvis_style: A keyword of faster-coco-eval. It must be False.

    Example:
        >>> from detmap.coco import COCO
        >>> ground_truth = COCO("examples/coco/truth.json")
        loading annotations into memory...
        >>> results = ground_truth.loadRes("examples/coco/detections.json")
        Loading and preparing results...
        >>> run = COCOeval(ground_truth, results, "bbox", print_function=lambda line: None)
        >>> run.evaluate()
        >>> run.accumulate()
        >>> run.summarize()
        >>> run.stats.shape
        (12,)
    """

    # These have defaults here because subclasses do not always call `__init__`.
    cocoGt: BaseCOCO = None
    _print_function: Callable[[str], object] | None = None
    _prepared: _Prepared
    _matched: CellMatches | None = None
    _step_cache: StepCache | None = None
    _accumulated: tuple[EvalArrays, dict[str, object]] | None = None

    def __init__(
        self,
        cocoGt: BaseCOCO | None = None,
        cocoDt: BaseCOCO | None = None,
        iouType: str = "segm",
        *,
        print_function: Callable[[str], object] | None = None,
        lvis_style: bool = False,
    ) -> None:
        if iouType not in SHAPE_KEYS:
            raise InputError(f"iouType is {quote(iouType)}, but must be bbox, segm or keypoints.")
        if lvis_style:
            raise InputError(
                "COCOeval does not follow the rules of LVIS.",
                'Use COCOeval_faster, or detmap.evaluate(..., protocol="lvis").',
            )
        self.cocoGt, self.cocoDt = cocoGt, cocoDt
        self._print_function = print_function
        self.params = Params(iouType=iouType)
        self._paramsEval: Params = {}
        self._gts, self._dts = defaultdict(list), defaultdict(list)
        self.ious = {}
        self.stats: Any = []
        self.stats_as_dict: dict[str, float] = {}
        if cocoGt is not None:
            self.params.imgIds = list(stored_images(cocoGt).ids) or sorted_ids(cocoGt.getImgIds())
            self.params.catIds = sorted_ids(cocoGt.getCatIds())

    def evaluate(self) -> None:
        """Match the detections to the objects, for every image and category of `params`."""
        started, params = time.perf_counter(), self.params
        self._say("Running per image evaluation...")
        if params.useSegm is not None:
            params.iouType = "segm" if params.useSegm == 1 else "bbox"
            self._say(f"useSegm (deprecated) is not None. Running {params.iouType} evaluation")
        self._say(f"Evaluate annotation type *{params.iouType}*")
        checked_max_dets(params)  # before sorting fails on it
        params.maxDets = sorted(params.maxDets)
        if not are_ids_of(stored_images(self.cocoGt), params.imgIds):
            params.imgIds = sorted_ids(params.imgIds)
        if params.useCats:
            params.catIds = sorted_ids(params.catIds)
        elif params.iouType == "keypoints":
            self._say("note: with useCats = 0 no pose can match, as in pycocotools.")
        self._prepare()
        if self._can_match_all_cells():
            self._matched = self._match_all_cells()
            self._forget("ious", "evalImgs")
        else:
            self._evaluate_cell_by_cell()
        # The memo keeps `deepcopy` from visiting thousands of ids one by one.
        memo = {id(ids): copy.copy(ids) for ids in (self.params.imgIds, self.params.catIds)}
        self._paramsEval = copy.deepcopy(self.params, memo)
        self._say(f"DONE (t={time.perf_counter() - started:0.2f}s).")

    def accumulate(self, p: Params | None = None) -> None:
        """Rank the matches by score, for `eval` and the summary.

        Args:
            p: Parameters in place of `params`. They may ask for a part of what was evaluated.
        """
        started = time.perf_counter()
        self._say("Accumulating evaluation results...")
        if not self._paramsEval:
            raise InputError("Please run evaluate() first")
        params = self.params if p is None else p
        evaluated, wanted = self._checked(self._paramsEval), self._checked(params)
        matched = None if "evalImgs" in vars(self) else self._matched
        if matched and evaluated.axes == wanted.axes == matched.params.axes:
            arrays = accumulate_matches(matched.matches, matched.params, checked_recall_points(params))
        else:
            arrays = accumulate_records(self.evalImgs, evaluated, wanted, checked_recall_points(params))
        if not params.useCats:
            params.catIds = wanted.cell_classes
        date = datetime.datetime.now().strftime("%Y-%m-%d %H:%M:%S")
        self._accumulated = arrays, {"params": params, "counts": arrays.counts, "date": date}
        self._forget("eval")
        self._say(f"DONE (t={time.perf_counter() - started:0.2f}s).")

    def summarize(self) -> None:
        """Print the summary, and keep its metrics in `stats` and `stats_as_dict`."""
        arrays = self._accumulated[0] if self._accumulated and "eval" not in vars(self) else self.eval
        if not arrays:
            raise InputError("Please run accumulate() first")
        metrics, frequencies = self._metrics(), self._frequencies()
        values = compute_metrics(metrics, self.params, arrays, frequencies)
        for metric, value in zip(metrics, values, strict=True):
            self._say(metric.line(value, self.params, shows_frequency=frequencies is not None))
        self.stats = np.array(values)
        self.stats_as_dict = {metric.name: value for metric, value in zip(metrics, values, strict=True)}

    def computeIoU(self, imgId: Key, catId: Key) -> Any:
        """Return the IoU matrix of one image and category, as (detections by falling score, objects), or `[]`."""
        cache, params = self._current_cache(), self.params
        if cache and (ious := cache.ious((imgId, catId), params)) is not None:
            return ious
        objects, detections = self._cell(imgId, catId)
        key, is_crowd = SHAPE_KEYS[params.iouType], [int(each.get("iscrowd", 0)) for each in objects]
        detected_shapes = [each[key] for each in best_first(detections, params.maxDets[-1])]
        return mask.iou(detected_shapes, [each[key] for each in objects], is_crowd)

    def computeOks(self, imgId: Key, catId: Key) -> Any:
        """Return the OKS matrix of one image and category, as `computeIoU` does for boxes and masks."""
        cache = self._current_cache()
        if cache and (ious := cache.ious((imgId, catId), self.params)) is not None:
            return ious
        objects, detections = self._gts[imgId, catId], self._dts[imgId, catId]
        return pose_ious(objects, detections, self.params) if objects and detections else []

    def evaluateImg(self, imgId: Key, catId: Key, aRng: Sequence[float], maxDet: int) -> Record | None:
        """Match one image and category by `ious`. Return the entry of `evalImgs`, or None without annotations."""
        cell = imgId, catId
        if cache := self._current_cache():
            if cell not in cache.cell_index:
                return None
            if (record := cache.record(cell, self.params, self.ious.get(cell), aRng, maxDet)) is not None:
                return record
        objects, detections = self._cell(imgId, catId)
        if not (objects or detections):
            return None
        ious = self.ious[cell] if cell in self.ious else self._iou_method()(imgId, catId)
        return evaluate_cell(
            cell, objects, detections, ious=ious, thresholds=self.params.iouThrs, area_range=aRng, max_dets=maxDet
        )

    @cached_property
    def evalImgs(self) -> Any:
        """A list with a dict or None for each category, area range and image."""
        return defaultdict(list) if self._matched is None else self._matched.records()

    @cached_property
    def ious(self) -> dict[Cell, Any]:
        """The result of `computeIoU` by image id and category id."""
        return {} if self._matched is None else self._matched.all_ious()

    @cached_property
    def eval(self) -> dict[str, Any]:
        """The arrays `precision`, `recall` and `scores`, with their `counts`, `params` and `date`."""
        return {} if self._accumulated is None else self._accumulated[1] | self._accumulated[0].whole()

    @cached_property
    def _gts(self) -> RecordsByCell:
        cells = select_dicts(self._prepared.ground_truth, self._prepared.params)
        # Subclasses read and change `ignore`. Like pycocotools, overwrite what the annotation itself says.
        for each in (each for objects in cells.values() for each in objects):
            each["ignore"] = each.get("iscrowd", False)
            if self._prepared.params.iou_type == "keypoints":
                count = each["num_keypoints"] if "num_keypoints" in each else np.count_nonzero(each["keypoints"][2::3])
                each["ignore"] = count == 0 or each["ignore"]
        return cells

    @cached_property
    def _dts(self) -> RecordsByCell:
        return select_dicts(self._prepared.results, self._prepared.params)

    def _metrics(self) -> list[Metric]:
        return pycocotools_metrics(self.params)

    def _frequencies(self) -> list[str | None] | None:
        """Return LVIS's r, c or f for each class, or None if its rules do not apply."""
        return None

    def _checked(self, params: Params) -> CheckedParams:
        return CheckedParams.of(params, stored_images(self.cocoGt))

    def _prepare(self) -> None:
        """Fix the inputs and parameters of this evaluation, and forget earlier results."""
        if self.cocoGt is None or self.cocoDt is None:
            raise InputError("there is nothing to evaluate.", "Set cocoGt and cocoDt.")
        self._prepared = _Prepared(self.cocoGt, self.cocoDt, self._checked(self.params))
        self._forget("_gts", "_dts", "_matched", "_step_cache", "_accumulated", "evalImgs", "eval")
        if not _PREPARE_METHODS.are_used_by(self):  # build both now, so that the override's later edits are kept
            self._gts, self._dts = self._gts, self._dts

    def _can_match_all_cells(self) -> bool:
        """Check that the program has not replaced a step, or changed anything since `_prepare`."""
        if "_gts" in vars(self) or "_dts" in vars(self) or not _STEP_METHODS.are_used_by(self):
            return False
        ground_truth, results, params = self._prepared
        if params.iou_type == "segm" and not all(map(MASK_METHODS.are_used_by, (ground_truth, results))):
            return False
        return params.fits_protocol and params == self._checked(self.params)

    @in_terms_of_params
    def _match_all_cells(self) -> CellMatches:
        ground_truth, results, params = self._prepared
        objects = select_objects(ground_truth, params)
        matched = CellMatches(objects, select_detections(results, params), params)
        for notice in matched.notices():
            self._say(f"note: {notice}")
        return matched

    def _current_cache(self) -> StepCache | None:
        """Return the cache for a loop that follows `_prepare`. After `evaluate`, the annotations may have changed."""
        state = vars(self)
        if "_gts" in state or "_dts" in state or self._matched:
            return None
        if "_step_cache" not in state:
            can_match = self._can_match_all_cells()
            self._step_cache = StepCache(self._match_all_cells(), self.params) if can_match else None
        return self._step_cache

    def _evaluate_cell_by_cell(self) -> None:
        params = self.params
        classes, compute = self._checked(params).cell_classes, self._iou_method()
        self.ious = {(image, label): compute(image, label) for image in params.imgIds for label in classes}
        self.evalImgs = [
            self.evaluateImg(image, label, area_range, params.maxDets[-1])
            for label in classes
            for area_range in params.areaRng
            for image in params.imgIds
        ]

    def _iou_method(self) -> Callable[[Key, Key], Any]:
        return self.computeOks if self.params.iouType == "keypoints" else self.computeIoU

    def _cell(self, image: Key, label: Key) -> tuple[list[Record], list[Record]]:
        """Return the objects and the detections of one cell."""
        if self.params.useCats:
            return self._gts[image, label], self._dts[image, label]
        cells = [(image, each) for each in self.params.catIds]
        objects = [record for cell in cells for record in self._gts[cell]]
        return objects, [record for cell in cells for record in self._dts[cell]]

    def _forget(self, *names: str) -> None:
        for name in names:
            vars(self).pop(name, None)

    def _say(self, line: str) -> None:
        (self._print_function or print)(line)


_PREPARE_METHODS = OriginalMethods(COCOeval, "_prepare")
_STEP_METHODS = OriginalMethods(COCOeval, "computeIoU", "computeOks", "evaluateImg")
