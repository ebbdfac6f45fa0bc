"""What faster-coco-eval's `COCO` and `COCOeval_faster` add to pycocotools' classes, or do differently."""

# ruff: noqa: N801, N802, N803, N806  (the names are faster-coco-eval's)

import copy
import inspect
import logging
import os
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from pycocotools.cocoeval import Params as BaseParams

from detmap.coco import coco, cocoeval
from detmap.coco.params import SHAPE_KEYS, sorted_ids
from detmap.coco.records import first_of_each_image
from detmap.coco.stored import Record, StoredGroundTruth, copy_to_memory, load_json, store_results
from detmap.coco.summary import RECALL_NAMES, Metric, metrics_at
from detmap.data.catalog import Key, as_number
from detmap.data.options import PathLike
from detmap.errors import InputError, quote

ORIGINALS: dict[type, type] = {}  # the class of faster-coco-eval that `install` has replaced with each of these

Printer = Callable[[str], object]
_logger = logging.getLogger("faster_coco_eval")  # programs configure it by this name


def _alias(name: str) -> Any:
    """Make a property that is another name for an attribute."""
    return property(lambda self: getattr(self, name), lambda self, value: setattr(self, name, value))


def _listed(ids: Any) -> Any:
    return [] if ids is None else ids


class COCO(coco.COCO):
    """faster-coco-eval's `COCO`. It logs in place of printing, and has the method names of LVIS too."""

    use_deepcopy = False
    print_function: Printer = _logger.debug
    img_ann_map, cat_img_map = _alias("imgToAnns"), _alias("catToImgs")
    load_anns, load_cats, load_imgs = _alias("loadAnns"), _alias("loadCats"), _alias("loadImgs")

    def __init__(
        self,
        annotation_file: PathLike | Record | None = None,
        use_deepcopy: bool = False,
        print_function: Printer = _logger.debug,
    ) -> None:
        self.annotation_file, self.use_deepcopy, self.print_function = annotation_file, use_deepcopy, print_function
        is_dict = isinstance(annotation_file, dict)
        super().__init__(self.load_json(annotation_file, use_deepcopy) if is_dict else annotation_file)
        if str in map(type, coco.stored_images(self).ids[-1:]):  # text is sorted last
            self.createIndex()

    @staticmethod
    def load_json(json_file: Any, use_deepcopy: bool = False) -> Any:
        """Parse a file, or copy what has been parsed already."""
        if isinstance(json_file, str | os.PathLike):
            return load_json(copy_to_memory(json_file))
        return copy.deepcopy(json_file) if use_deepcopy else copy.copy(json_file)

    def createIndex(self) -> None:
        """Build the tables from `dataset`. Image ids that are numbers written as text become numbers."""
        for records, key in (("images", "id"), ("annotations", "image_id")):
            for record in self.dataset.get(records) or ():
                if isinstance(record[key], str):
                    record[key] = as_number(record[key])
        self.__dict__.update(coco.index_tables(self.dataset))

    def loadRes(self, resFile: Any, min_score: float = 0.0) -> "COCO":
        """Load results for this ground truth, without those whose score is below `min_score`."""
        if min_score:
            resFile = [each for each in store_results(resFile).records() if each.get("score", 1) >= min_score]
        if getattr(self, "use_deepcopy", False):
            resFile = copy.deepcopy(resFile)
        return COCO._results_for(self, resFile)

    def getAnns(self, imgIds: Any = None, catIds: Any = None) -> list[Record]:
        """Return the annotations on these images and of these categories."""
        images, classes = sorted_ids(_listed(imgIds)), set(sorted_ids(_listed(catIds)))
        records = [each for image in images for each in self.imgToAnns.get(image, ())]
        records = records if images else self.dataset.get("annotations", [])
        return [each for each in records if not classes or each["category_id"] in classes]

    def getAnnIds(self, imgIds: Any = None, catIds: Any = None, areaRng: Any = None, iscrowd: Any = None) -> Any:
        return super().getAnnIds(_listed(imgIds), _listed(catIds), _listed(areaRng), iscrowd)

    def getCatIds(self, catNms: Any = None, supNms: Any = None, catIds: Any = None) -> Any:
        return super().getCatIds(_listed(catNms), _listed(supNms), _listed(catIds))

    def getImgIds(self, imgIds: Any = None, catIds: Any = None) -> Any:
        return super().getImgIds(_listed(imgIds), _listed(catIds))

    def get_ann_ids(self, img_ids: Any = None, cat_ids: Any = None, area_rng: Any = None, iscrowd: Any = None) -> Any:
        return self.getAnnIds(img_ids, cat_ids, area_rng, iscrowd)

    def get_cat_ids(self, cat_names: Any = None, sup_names: Any = None, cat_ids: Any = None) -> Any:
        return self.getCatIds(cat_names, sup_names, cat_ids)

    def get_img_ids(self, img_ids: Any = None, cat_ids: Any = None) -> Any:
        return self.getImgIds(img_ids, cat_ids)

    def _say(self, line: str) -> None:
        self.print_function(line)


coco.INDEX_METHODS.also_accept(COCO)
coco.LOOKUP_METHODS.also_accept(COCO)


class Params(BaseParams):  # type: ignore[misc]
    """faster-coco-eval's `Params`, whose attributes can be read in snake case too, as `img_ids`."""

    lvis_style = False

    def __init__(
        self,
        iouType: str = "segm",
        kpt_sigmas: Sequence[float] | None = None,
        ranges: Mapping[str, Sequence[float]] | None = None,
    ) -> None:
        super().__init__(iouType)
        self.imgCountLbl = ["r", "c", "f"]
        if kpt_sigmas is not None:
            self.kpt_oks_sigmas = np.array(kpt_sigmas)
        if ranges is not None and iouType != "keypoints":
            self.areaRng[1:], self.areaRngLbl[1:] = ranges.values(), ranges.keys()

    def __getattr__(self, name: str) -> Any:
        return object.__getattribute__(self, re.sub(r"(?<=[a-z])_([a-z])", lambda match: match[1].upper(), name))

    @property
    def protocol_settings(self) -> dict[str, Any]:
        """Where the rules differ from those of pycocotools."""
        return {"precision_epsilon": 0.0, "verified_only": self.lvis_style, "excuse_not_exhaustive": self.lvis_style}


class COCOeval_faster(cocoeval.COCOeval):
    """faster-coco-eval's `COCOeval_faster`. Its summary follows `params`, and it can follow the rules of LVIS.

    Args:
        cocoGt: The ground truth.
        cocoDt: The results, as `cocoGt.loadRes` returns them.
        iouType: The shape to compare: "bbox", "segm" or "keypoints".
        ranges: The area ranges by name, in place of small, medium and large.
        print_function: Called with each line of output. By default the lines are logged.
        extra_calc: Must be False.
        kpt_oks_sigmas: The OKS sigma of each keypoint.
        use_area: Must be True for keypoints.
        lvis_style: Judge a detection only where its class was verified, and add APr, APc and APf.
        separate_eval: If False, `eval` can be read without a call of `accumulate()`.
        boundary_dilation_ratio: Has no effect, and neither have the next two.
        boundary_cpu_count: See above.
        rle_iou_max_workers: See above.

    Example:
        >>> ground_truth = COCO("examples/coco/truth.json")
        >>> run = COCOeval_faster(ground_truth, ground_truth.loadRes("examples/coco/detections.json"), "bbox")
        >>> run.run()
        >>> list(run.stats_as_dict)[:3]
        ['AP_all', 'AP_50', 'AP_75']
    """

    print_function, _evalImgs_cpp = _alias("_print_function"), _alias("evalImgs")  # noqa: N815

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        """Hand what detmap does not compute to the class that `install` has replaced, if there is one."""
        if cls in ORIGINALS:
            given = _SIGNATURE.bind_partial(cls, *arguments, **keywords).arguments
            if setting := _unsupported_setting(given):
                return _original(cls, setting)(*arguments, **keywords)
        return super().__new__(cls)

    def __init__(
        self,
        cocoGt: Any = None,
        cocoDt: Any = None,
        iouType: str = "segm",
        ranges: Mapping[str, Sequence[float]] | None = None,
        print_function: Printer = _logger.info,
        extra_calc: bool = False,
        kpt_oks_sigmas: Sequence[float] | None = None,
        use_area: bool = True,
        lvis_style: bool = False,
        separate_eval: bool = False,
        boundary_dilation_ratio: float = 0.02,
        boundary_cpu_count: int = 1,
        rle_iou_max_workers: int = 1,
    ) -> None:
        if setting := _unsupported_setting({"iouType": iouType, "extra_calc": extra_calc, "use_area": use_area}):
            raise InputError(f"detmap does not compute {setting}.", "Use faster-coco-eval itself for this evaluation.")
        super().__init__(cocoGt, cocoDt, iouType, print_function=print_function)
        self.lvis_style, self.separate_eval = lvis_style and iouType != "keypoints", separate_eval
        image_ids, class_ids = self.params.imgIds, self.params.catIds
        if cocoGt is not None and iouType == "keypoints":
            class_ids = _classes_with_objects(cocoGt)
        self.params = Params(iouType, kpt_oks_sigmas, ranges)
        self.params.imgIds, self.params.catIds = image_ids, class_ids

    def __getattr__(self, name: str) -> Any:
        """Get the metrics that only faster-coco-eval computes from a second evaluation, by its own class."""
        if name not in ("compute_mIoU", "extended_metrics") or COCOeval_faster not in ORIGINALS:
            return object.__getattribute__(self, name)
        twin = _original(COCOeval_faster, name)(
            self.cocoGt, self.cocoDt, self.params.iouType, lvis_style=self.lvis_style
        )
        vars(twin.params).update(vars(self.params))
        twin.run()
        return getattr(twin, name)

    def run(self) -> None:
        """Evaluate, accumulate and summarize."""
        self.evaluate()
        self.accumulate()
        self.summarize()

    def evaluate(self) -> None:
        self.params.lvis_style = bool(self.lvis_style)
        super().evaluate()

    def accumulate(self, p: BaseParams | None = None) -> None:
        if self._paramsEval and "evalImgs" in vars(self):
            self.evalImgs = first_of_each_image(self.evalImgs, self._paramsEval)
        class_ids = self.params.catIds
        super().accumulate(p)
        self.params.catIds = class_ids  # which pycocotools overwrites under `useCats = 0`

    def summarize(self) -> None:
        """Print the summary at the last of `maxDets`. `stats` has COCO's part of `all_stats` and `stats_as_dict`."""
        super().summarize()
        metrics = list(zip([metric.name for metric in self._metrics()], self.stats.tolist(), strict=True))
        if self.lvis_style:  # APr, APc and APf move to the end, and there are always three recalls by `maxDets`
            start = 2 + len(self.params.areaRngLbl)
            metrics = metrics[:start] + metrics[start + 3 :] + metrics[start : start + 3]
            count = len(self.params.maxDets)
            metrics[start + count : start + count] = [(name, 0.0) for name in RECALL_NAMES[count:]]
        self.all_stats, self.stats_as_dict = np.array([value for _, value in metrics]), dict(metrics)
        extra = 0 if self.params.iouType == "keypoints" else 5 if self.lvis_style else 2
        self.stats = self.all_stats[: len(metrics) - extra]

    @cached_property
    def eval(self) -> dict[str, Any]:
        if self._paramsEval and self._accumulated is None and not self.separate_eval:
            self.accumulate()
        return super().eval

    def _metrics(self) -> list[Metric]:
        limits, labels = list(self.params.maxDets), self.params.areaRngLbl[1:]
        precisions, recalls = metrics_at("AP", limits[-1], labels), metrics_at("AR", limits[-1], labels)
        if self.params.iouType == "keypoints":
            return precisions + recalls
        names = [f"AR_{limit}" for limit in limits]
        if self.lvis_style or limits == [1, 10, 100]:
            names[:3] = RECALL_NAMES
        by_frequency = [Metric(f"AP{letter}", limits[-1], frequency=letter) for letter in "rcf" if self.lvis_style]
        return [*precisions, *by_frequency, *map(Metric, names, limits), *recalls[3:], *recalls[1:3]]

    def _frequencies(self) -> list[str | None] | None:
        if not self.lvis_style:
            return None
        if isinstance(stored := coco.stored_in(self.cocoGt), StoredGroundTruth) and stored.rows.image_labels:
            return list(map(stored.rows.image_labels.frequency.get, self.params.catIds))  # without building the dicts
        return [self.cocoGt.cats.get(key, {}).get("frequency") for key in self.params.catIds]

    def _evaluate_cell_by_cell(self) -> None:
        if self.lvis_style:
            raise InputError("lvis_style cannot be combined with a replaced step, such as computeIoU or annToRLE.")
        super()._evaluate_cell_by_cell()


class COCOeval(COCOeval_faster):
    """The class that faster-coco-eval puts in the place of pycocotools' own. It always prints."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.print_function = print


_SIGNATURE = inspect.signature(COCOeval_faster.__init__)


def _original(ours: type, wanted: str) -> Any:
    """Return the class that `install` has replaced, with a warning that says what it is needed for."""
    warnings.warn(f"detmap does not compute {wanted}, so faster-coco-eval runs this.", stacklevel=3)
    return ORIGINALS[ours]


def _unsupported_setting(arguments: Mapping[str, Any]) -> str | None:
    """Spell the first argument of `COCOeval_faster` that asks for something that is not computed here."""
    iou_type = arguments.get("iouType", "segm")
    if iou_type not in SHAPE_KEYS:
        return f"iouType={quote(iou_type)}"
    if iou_type == "keypoints" and not arguments.get("use_area", True):
        return "use_area=False"
    return "extra_calc=True" if arguments.get("extra_calc") else None


def _classes_with_objects(ground_truth: Any) -> list[Key]:
    if isinstance(stored := coco.stored_in(ground_truth), StoredGroundTruth):
        return sorted(stored.rows.classes.ids[label] for label in np.unique(stored.rows.label))
    return sorted(ground_truth.catToImgs)
