"""`COCO`: a ground truth or a set of results, which becomes Python dicts only when someone asks for them."""

# ruff: noqa: N802, N803  (the names are pycocotools')

import contextlib
import copy
import os
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pycocotools import mask
from pycocotools.coco import COCO as BaseCOCO  # noqa: N811

from detmap.coco.params import in_terms_of_params
from detmap.coco.stored import (
    Record,
    StoredGroundTruth,
    StoredResults,
    copy_to_memory,
    load_json,
    shapes_in,
    store_results,
)
from detmap.data.catalog import UNKNOWN, Catalog, Key
from detmap.data.options import PathLike
from detmap.errors import InputError, counted, some

_TABLES = ("dataset", "anns", "cats", "imgs", "imgToAnns", "catToImgs")
_BUILDING = threading.RLock()


class OriginalMethods:
    """Remembers some methods of a class. A fast path may skip them only as long as nobody has replaced them."""

    def __init__(self, owner: type, *names: str) -> None:
        self._functions = {name: [getattr(owner, name)] for name in names}

    def also_accept(self, subclass: type) -> None:
        """Count the overrides of one of detmap's own subclasses as original."""
        for name, functions in self._functions.items():
            functions.append(getattr(subclass, name))

    def are_used_by(self, instance: object) -> bool:
        """Return False if one is overridden by a subclass, or patched on the class or on the instance."""
        return all(
            getattr(getattr(instance, name, None), "__func__", None) in own for name, own in self._functions.items()
        )


class UnknownImageError(InputError, AssertionError):
    """Results on an image that the ground truth lacks. pycocotools raises `AssertionError`, and programs catch that."""


class COCO(BaseCOCO):  # type: ignore[misc]
    """pycocotools' `COCO`, whose browsing, drawing and mask methods it inherits.

    The first use of `dataset`, `anns`, `imgs` or another table builds them all. From then on they may have been
    edited, so every evaluation reads them.

    Args:
        annotation_file: The path of a COCO JSON file, or its content as a dict. None gives an empty object.

    Example:
        >>> ground_truth = COCO("examples/coco/truth.json")
        loading annotations into memory...
        >>> results = ground_truth.loadRes("examples/coco/detections.json")
        Loading and preparing results...
    """

    _stored: StoredGroundTruth | StoredResults | None = None
    _ground_truth: BaseCOCO = None  # what the results were loaded for

    def __init__(self, annotation_file: PathLike | Record | None = None) -> None:
        if annotation_file is None:
            super().__init__()
            return
        self._say("loading annotations into memory...")
        started = time.perf_counter()
        dataset = annotation_file if isinstance(annotation_file, dict) else self._load(annotation_file)
        self._say(f"Done (t={time.perf_counter() - started:0.2f}s)")
        if dataset is None:
            self._say("creating index...\nindex created!")
        else:
            super().__init__()
            self.dataset = dataset
            self.createIndex()

    def __getattr__(self, name: str) -> Any:
        if name in _TABLES:
            self._build_tables()
        return object.__getattribute__(self, name)

    def __delattr__(self, name: str) -> None:
        self._build_tables()
        super().__delattr__(name)

    def __copy__(self) -> Self:
        self._build_tables()  # a shallow copy must share them
        twin = type(self).__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def getImgIds(self, imgIds: Any = (), catIds: Any = ()) -> Any:
        """Return the ids of the images that pass the filters, as in pycocotools."""
        if isinstance(stored := stored_in(self), StoredGroundTruth) and _are_empty(imgIds, catIds):
            return list(stored.image_ids)
        return super().getImgIds(imgIds, catIds)

    def getCatIds(self, catNms: Any = (), supNms: Any = (), catIds: Any = ()) -> Any:
        """Return the ids of the categories that pass the filters, as in pycocotools."""
        if isinstance(stored := stored_in(self), StoredGroundTruth) and _are_empty(catNms, supNms, catIds):
            return list(stored.class_ids)
        return super().getCatIds(catNms, supNms, catIds)

    def loadRes(self, resFile: PathLike | Sequence[Record] | ArrayLike) -> "COCO":
        """Load results for this ground truth.

        Args:
            resFile: A path, a list of dicts, or an N x 7 array of image id, x, y, width, height, score and category id.

        Returns:
            The results, to pass to `COCOeval` as `cocoDt`.
        """
        print("Loading and preparing results...")
        started = time.perf_counter()
        results = COCO._results_for(self, resFile)
        print(f"DONE (t={time.perf_counter() - started:0.2f}s)\ncreating index...\nindex created!")
        return results

    @classmethod
    @in_terms_of_params
    def _results_for(cls, ground_truth: BaseCOCO, source: object) -> Self:
        results = cls.__new__(cls)
        results._stored, results._ground_truth = store_results(source), ground_truth
        _refuse_unknown_images(source, results._stored.image_ids, ground_truth)
        return results

    def _say(self, line: str) -> None:
        print(line)

    def _build_tables(self) -> None:
        with _BUILDING:
            if self._stored is None:
                return
            if isinstance(self._stored, StoredGroundTruth):
                dataset = load_json(self._stored.file)
            else:
                dataset = _results_dataset(self._stored.records(), self._ground_truth.dataset)
            self.__dict__.update(index_tables(dataset) | self.__dict__)  # a table that the program has assigned stays
            self._stored = self._ground_truth = None

    def _load(self, path: PathLike) -> Record | None:
        """Store a file and return None. Return its content if dicts are needed, for captions or a subclass's index."""
        file = copy_to_memory(path)
        if INDEX_METHODS.are_used_by(self):
            with contextlib.suppress(InputError):  # if the fault matters, evaluating the dicts reports it
                self._stored = StoredGroundTruth(file)
                return None
        dataset = load_json(file)
        if not isinstance(dataset, dict):
            raise InputError(f"{file} is not a COCO ground truth.", "For a list of results, use loadRes.")
        return dataset


MASK_METHODS = OriginalMethods(COCO, "annToRLE")
INDEX_METHODS = OriginalMethods(COCO, "createIndex")
LOOKUP_METHODS = OriginalMethods(COCO, "getAnnIds", "getImgIds", "loadAnns")


def stored_in(coco: BaseCOCO) -> StoredGroundTruth | StoredResults | None:
    """Return what a `COCO` has stored, or None if its tables or its own lookup methods must be used."""
    is_untouched = isinstance(coco, COCO) and vars(coco).keys().isdisjoint(_TABLES)
    return coco._stored if is_untouched and LOOKUP_METHODS.are_used_by(coco) else None


def stored_images(coco: BaseCOCO) -> Catalog:
    """Return the images of a stored ground truth, sorted by id. For any other `COCO`, return no images."""
    return stored.rows.images if isinstance(stored := stored_in(coco), StoredGroundTruth) else Catalog([])


def _are_empty(*filters: object) -> bool:
    return all(isinstance(each, list | tuple) and not each for each in filters)


def _refuse_unknown_images(results: object, ids: Sequence[Key], ground_truth: BaseCOCO) -> None:
    # A catalog finds many numbers far sooner than a set does, but it takes "1" for 1, which pycocotools refuses.
    images = stored_images(ground_truth)
    if images and str not in map(type, [*ids, images.ids[-1]]) and UNKNOWN not in images.find_ids(ids):
        return
    known = ground_truth.getImgIds()
    if not (unknown := set(ids).difference(known)):
        return
    name = os.fspath(results) if isinstance(results, str | os.PathLike) else "the list"
    examples = sorted(unknown, key=str)
    remedy = "Check that both are of the same split."
    types = ["int" if isinstance(each, Integral) else type(each).__name__ for each in (examples[0], *known[:1])]
    if types[0] != types[-1]:
        remedy = f"These are of type {types[0]} and the ground truth's are {types[-1]}: convert them."
    raise UnknownImageError(
        f"Results do not correspond to current coco set: {name} has {counted(len(unknown), 'image_id')} that "
        f"the ground truth lacks ({some(examples)}).",
        remedy,
    )


def index_tables(dataset: Record) -> dict[str, object]:
    """Build the tables. pycocotools' `createIndex` prints, and silencing it would silence every thread."""
    lists = {"anns": "annotations", "cats": "categories", "imgs": "images"}
    by_id = {table: {each.get("id"): each for each in dataset.get(key) or ()} for table, key in lists.items()}
    by_image, by_class = defaultdict(list), defaultdict(list)
    for annotation in dataset.get("annotations") or ():
        by_image[annotation["image_id"]].append(annotation)
        if "categories" in dataset:
            by_class[annotation["category_id"]].append(annotation["image_id"])
    return {"dataset": dataset, **by_id, "imgToAnns": by_image, "catToImgs": by_class}


def _results_dataset(records: list[Record], ground_truth: Record) -> Record:
    """Make results a whole COCO document. The records gain, in place, the keys that pycocotools gives them."""
    dataset = {"info": copy.deepcopy(ground_truth.get("info", {})), "images": list(ground_truth["images"])}
    first = records[0] if records else {}
    if "caption" in first:
        captioned = {record["image_id"] for record in records}
        dataset["images"] = [image for image in ground_truth["images"] if image["id"] in captioned]
    elif "categories" in ground_truth:
        dataset["categories"] = copy.deepcopy(ground_truth["categories"])
    # The first result decides for all which key the others are derived from.
    other_key = next((key for key in ("segmentation", "keypoints") if key in first), None)
    key = "bbox" if "bbox" in shapes_in(first) else other_key
    for number, record in enumerate(records, 1):
        record["id"] = number
        try:
            _derive_keys(record, key)
        except (LookupError, TypeError, ValueError) as error:
            problem = f"its {key} is missing or not like that of the first record: {error!r}."
            raise InputError(problem, location=f"the results, record {number}") from None
    return {**dataset, "annotations": records}


def _derive_keys(record: Record, key: str | None) -> None:
    if key is None:
        return
    if key == "bbox":
        left, top, width, height = record["bbox"][:4]
        right, bottom, area = left + width, top + height, width * height
        record.setdefault("segmentation", [[left, top, left, bottom, right, bottom, right, top]])
    elif key == "segmentation":
        area = mask.area(record["segmentation"])
        record.setdefault("bbox", mask.toBbox(record["segmentation"]))
    else:
        points = np.reshape(record["keypoints"], (-1, 3))[:, :2]
        record["bbox"] = [*points.min(axis=0), *np.ptp(points, axis=0)]
        area = record["bbox"][2] * record["bbox"][3]
    if record.get("area") is None:
        record["area"] = area
    if key != "keypoints":
        record["iscrowd"] = 0
