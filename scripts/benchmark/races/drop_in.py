"""pycocotools' interface: `detmap.coco` against the others that offer it."""

import copy
import importlib
import json
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from scripts.benchmark.evaluators import FAST_PEERS, from_files, from_memory, load
from scripts.benchmark.race import Call, Race
from scripts.benchmark.scenes.write import detection_scene

EVERYONE = ["detmap.coco", *FAST_PEERS]
FILES = dict.fromkeys(["small", "coco", "longtail", "empty-images"], "bbox") | {"masks": "segm", "pose": "keypoints"}
BATCH = 8


def load_dicts(folder: Path) -> list[dict]:
    return json.loads((folder / "dt.json").read_bytes())


def from_dicts(name: str, iou_type: str) -> Call:
    """To the summary, with the ground truth already read and the results in a list."""

    def prepare(folder: Path) -> Callable[[], float]:
        read, score = load(name, iou_type)
        truth, results = read(str(folder / "gt.json")), load_dicts(folder)
        return lambda: score(truth, results)

    return prepare


def by_method(run: Any) -> Any:
    """As torchvision's reference scripts do."""
    run.evaluate()
    return run.evalImgs


def by_steps(run: Any) -> Any:
    """As DETR does."""
    params = run.params
    run._prepare()
    run.ious = {(image, label): run.computeIoU(image, label) for image in params.imgIds for label in params.catIds}
    cells = ((image, label, ends) for label in params.catIds for ends in params.areaRng for image in params.imgIds)
    return [run.evaluateImg(image, label, ends, 100) for image, label, ends in cells]


def in_batches(name: str, evaluate: Callable[[Any], Any]) -> Call:
    """A validation loop that collects `evalImgs` batch by batch, and assigns them back."""

    def prepare(folder: Path) -> Callable[[], float]:
        modules = ("pycocotools.coco", "pycocotools.cocoeval") if name == "pycocotools" else (name, name)
        data, evaluation = map(importlib.import_module, modules)
        truth, by_image = data.COCO(str(folder / "gt.json")), defaultdict(list)
        for result in load_dicts(folder):
            by_image[result["image_id"]].append(result)
        images = sorted(truth.imgs)

        def loop() -> float:
            run, gathered = evaluation.COCOeval(truth, None, "bbox"), []
            for start in range(0, len(images), BATCH):
                run.params.imgIds = batch = images[start : start + BATCH]
                run.cocoDt = truth.loadRes([result for image in batch for result in by_image[image]])
                gathered.append(np.asarray(evaluate(run)).reshape(-1, len(run.params.areaRng), len(batch)))
            run.evalImgs, run.params.imgIds = list(np.concatenate(gathered, 2).flatten()), images
            run._paramsEval = copy.deepcopy(run.params)
            run.accumulate()
            run.summarize()
            return run.stats[0]

        return loop

    return prepare


RACES = [
    *(
        Race(f"files-{scene}", detection_scene(scene), {name: from_files(name, shape) for name in EVERYONE})
        for scene, shape in FILES.items()
    ),
    *(
        Race(f"dicts-{scene}", detection_scene(scene), {name: from_dicts(name, FILES[scene]) for name in EVERYONE})
        for scene in ("coco", "masks", "pose")
    ),
    Race(
        "arrays-coco",
        detection_scene("coco"),
        {name: from_memory(name, lambda folder: np.load(folder / "dt.npy")) for name in EVERYONE},
    ),
    *(
        Race(
            f"{client}-small",
            detection_scene("small"),
            {name: in_batches(name, evaluate) for name in ("detmap.coco", "pycocotools")},
        )
        for client, evaluate in (("torchvision", by_method), ("detr", by_steps))
    ),
]
