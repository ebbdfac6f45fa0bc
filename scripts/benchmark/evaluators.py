"""detmap and the fast COCO evaluators behind one interface. Each is imported only when it is to run."""

import importlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from scripts.benchmark.race import Call, Command

FAST_PEERS = ["ultrafast_pycocotools", "hotcoco", "vernier"]


class Evaluator(NamedTuple):
    read: Callable[[str], Any]  # a ground truth
    score: Callable[[Any, Any], float]  # AP, of a ground truth that was read and a path, an array or dicts


def load(name: str, iou_type: str = "bbox", protocol: str = "coco") -> Evaluator:
    """`detmap`, `vernier`, or any module with pycocotools' two classes. Only detmap takes a `protocol`."""
    if name == "detmap":
        import detmap

        return Evaluator(
            lambda path: detmap.read_ground_truth(path, iou_type=iou_type),
            lambda truth, found: detmap.evaluate(truth, found, protocol=protocol, iou_type=iou_type).metrics["AP"],
        )
    return _vernier(iou_type) if name == "vernier" else _like_pycocotools(name, iou_type)


def from_files(name: str, iou_type: str = "bbox", protocol: str = "coco") -> Call:
    """`gt.json` and `dt.json` to the summary."""

    def prepare(folder: Path) -> Callable[[], float]:
        read, score = load(name, iou_type, protocol)
        truth, found = str(folder / "gt.json"), str(folder / "dt.json")
        return lambda: score(truth if name == "detmap" else read(truth), found)

    return prepare


def from_memory(name: str, load_detections: Callable[[Path], Any]) -> Call:
    """To the summary, with the ground truth already read and the detections already loaded."""

    def prepare(folder: Path) -> Callable[[], float]:
        read, score = load(name)
        truth, found = read(str(folder / "gt.json")), load_detections(folder)
        return lambda: score(truth, found)

    return prepare


def on_one_core(call: Call) -> Call:
    def prepare(folder: Path) -> Callable[[], float]:
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        return call(folder)

    return prepare


def peer_commands() -> dict[str, Command]:
    """The shortest script with which each fast peer scores `gt.json` and `dt.json`."""
    like_pycocotools = (
        "from {} import COCO, COCOeval; truth = COCO('gt.json')"
        "; run = COCOeval(truth, truth.loadRes('dt.json'), 'bbox')"
        "; run.evaluate(); run.accumulate(); run.summarize(); print(run.stats[0])"
    )
    vernier = (
        "import os; from vernier import instance; truth = instance.CocoDataset.from_json(open('gt.json', 'rb').read())"
        "; run = instance.Evaluator(iou=instance.Bbox(), parity_mode='strict')"
        "; print(run.evaluate(truth, open('dt.json', 'rb').read(), num_threads=os.cpu_count()).stats[0])"
    )
    return {
        name: Command(["-c", vernier if name == "vernier" else like_pycocotools.format(name)]) for name in FAST_PEERS
    }


def _vernier(iou_type: str) -> Evaluator:
    from vernier import instance

    kind = {"bbox": instance.Bbox, "segm": instance.Segm, "keypoints": instance.Keypoints}[iou_type]
    evaluator = instance.Evaluator(iou=kind(), parity_mode="strict")

    def score(truth: Any, found: Any) -> float:
        found = Path(found).read_bytes() if isinstance(found, str) else found
        return evaluator.evaluate(truth, found, num_threads=os.cpu_count()).stats[0]

    return Evaluator(lambda path: instance.CocoDataset.from_json(Path(path).read_bytes()), score)


def _like_pycocotools(name: str, iou_type: str) -> Evaluator:
    modules = ("pycocotools.coco", "pycocotools.cocoeval") if name == "pycocotools" else (name, name)
    data, evaluation = map(importlib.import_module, modules)

    def score(truth: Any, found: Any) -> float:
        run = evaluation.COCOeval(truth, truth.loadRes(found), iou_type)
        run.evaluate()
        run.accumulate()
        run.summarize()
        return run.stats[0]

    return Evaluator(data.COCO, score)
