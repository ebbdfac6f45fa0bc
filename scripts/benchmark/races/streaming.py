"""The validation loop: every update over a scene in batches of 8 or of 1, then the summary."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from scripts.benchmark.race import Call, Race
from scripts.benchmark.scenes.write import detection_scene

BATCH, KEYPOINTS = 8, 17
KEYS = {"boxes": "bbox", "labels": "category_id", "iscrowd": "iscrowd", "area": "area"}


def by_image(folder: Path) -> tuple[dict, list[tuple[dict, list[dict], np.ndarray]]]:
    """The ground truth, and each image with its annotations and its rows of detections."""
    truth, rows = json.loads((folder / "gt.json").read_bytes()), np.load(folder / "dt.npy")
    objects = defaultdict(list)
    for each in truth["annotations"]:
        objects[each["image_id"]].append({key: value for key, value in each.items() if key != "segmentation"})
    found = {int(part[0, 0]): part for part in np.split(rows, np.flatnonzero(np.diff(rows[:, 0])) + 1)}
    return truth, [(image, objects[image["id"]], found[image["id"]]) for image in truth["images"]]


def in_batches(images: list, size: int = BATCH) -> list[tuple[list, ...]]:
    return [tuple(map(list, zip(*images[at : at + size], strict=True))) for at in range(0, len(images), size)]


def as_a_network_gives_them(
    folder: Path, convert: Callable[[np.ndarray], Any], size: int = BATCH
) -> list[tuple[list, ...]]:
    def sides(image: dict, objects: list[dict], rows: np.ndarray) -> tuple[dict, dict]:
        narrow = rows.astype(np.float32)
        found = {"boxes": narrow[:, 1:5].copy(), "scores": narrow[:, 5].copy(), "labels": rows[:, 6].astype(int)}
        target = {
            "boxes": np.reshape([each["bbox"] for each in objects], (-1, 4)),
            "labels": np.array([each["category_id"] for each in objects], int),
            "iscrowd": np.array([each["iscrowd"] for each in objects], int),
            "area": np.array([each["area"] for each in objects]),
        }
        converted = [{key: convert(value) for key, value in side.items()} for side in (found, target)]
        return converted[0], {**converted[1], "image_id": image["id"]}

    return in_batches([sides(*each) for each in by_image(folder)[1]], size)


def loop(evaluator: Any, batches: Iterable[tuple]) -> Any:
    for batch in batches:
        evaluator.update(*batch)
    return evaluator


def summarize(streaming: Any) -> float:
    """Finish hotcoco's evaluation, and return the AP."""
    run = streaming.finalize()
    run.accumulate()
    run.summarize()
    return run.stats[0]


def detmap_on(kind: str, size: int = BATCH) -> Call:
    def prepare(folder: Path) -> Callable[[], float]:
        from detmap import Evaluator

        convert = __import__("torch").from_numpy if kind == "tensors" else np.asarray
        batches = as_a_network_gives_them(folder, convert, size)
        return lambda: loop(Evaluator(box_format="xywh"), batches).compute().metrics["AP"]

    return prepare


def hotcoco_on(kind: str, size: int = BATCH) -> Call:
    """Arrays come in its fastest form, one N x 7 per batch. Tensors must first be brought into that form."""

    def prepare(folder: Path) -> Callable[[], float]:
        from hotcoco import StreamingEval

        truth, images = by_image(folder)
        batched = in_batches(images, size)
        ready = [(each, list(chain(*objects)), np.concatenate(rows)) for each, objects, rows in batched]
        tensors = as_a_network_gives_them(folder, __import__("torch").from_numpy, size) if kind == "tensors" else []

        def work() -> float:
            batches = (for_hotcoco(*batch) for batch in tensors) if tensors else ready
            return summarize(loop(StreamingEval(truth["categories"], iou_type="bbox"), batches))

        return work

    return prepare


def for_hotcoco(predictions: list[dict], targets: list[dict]) -> tuple[list, list, np.ndarray]:
    ids = [target["image_id"] for target in targets]
    objects = [
        {
            "id": target["image_id"] * 1000 + at,
            "image_id": target["image_id"],
            **dict(zip(KEYS.values(), row, strict=True)),
        }
        for target in targets
        for at, row in enumerate(zip(*(target[key].tolist() for key in KEYS), strict=True))
    ]
    columns = [np.concatenate([each[key].numpy() for each in predictions]) for key in ("boxes", "scores", "labels")]
    image = np.repeat(ids, [len(each["scores"]) for each in predictions])
    return [{"id": key} for key in ids], objects, np.column_stack([image, *columns])


def poses_one_by_one(folder: Path) -> tuple[dict, list[tuple[dict, list[dict], list[dict]]]]:
    """The ground truth, and each image with its annotations and its results."""
    truth, images = by_image(folder)
    results = defaultdict(list)
    for each in json.loads((folder / "dt.json").read_bytes()):
        results[each["image_id"]].append(each)
    return truth, [(image, objects, results[image["id"]]) for image, objects, _ in images]


def detmap_on_poses(folder: Path) -> Callable[[], float]:
    from detmap import Evaluator

    def points(records: list[dict]) -> np.ndarray:
        return np.array([each["keypoints"] for each in records], np.float32).reshape(-1, KEYPOINTS, 3)

    batches = as_a_network_gives_them(folder, np.asarray, size=1)
    for ([predicted], [target]), (_, objects, results) in zip(batches, poses_one_by_one(folder)[1], strict=True):
        predicted["keypoints"], target["keypoints"] = points(results), points(objects)
    return lambda: loop(Evaluator(box_format="xywh", iou_type="keypoints"), batches).compute().metrics["AP"]


def hotcoco_on_poses(folder: Path) -> Callable[[], float]:
    """It takes poses only as dicts. Making those is not timed."""
    from hotcoco import StreamingEval

    truth, images = poses_one_by_one(folder)
    batches = [([image], objects, results) for image, objects, results in images]
    return lambda: summarize(loop(StreamingEval(truth["categories"], iou_type="keypoints"), batches))


def torchmetrics(folder: Path) -> Callable[[], float]:
    import torch
    from torchmetrics.detection import MeanAveragePrecision

    batches = as_a_network_gives_them(folder, torch.from_numpy)
    return lambda: loop(MeanAveragePrecision(box_format="xywh"), batches).compute()["map"].item()


RACES = [
    *(
        Race(f"arrays-{name}", detection_scene(name), {"detmap": detmap_on("arrays"), "hotcoco": hotcoco_on("arrays")})
        for name in ("small", "coco")
    ),
    Race("tensors-coco", detection_scene("coco"), {"detmap": detmap_on("tensors"), "hotcoco": hotcoco_on("tensors")}),
    Race(
        "tensors-one-by-one",
        detection_scene("coco"),
        {"detmap": detmap_on("tensors", size=1), "hotcoco": hotcoco_on("tensors", size=1)},
    ),
    Race("poses-one-by-one", detection_scene("pose"), {"detmap": detmap_on_poses, "hotcoco": hotcoco_on_poses}),
    Race(
        "torchmetrics-coco",  # its thresholds and recall points are float32
        detection_scene("coco"),
        {"detmap": detmap_on("tensors"), "torchmetrics": torchmetrics},
        tolerance=1e-3,
    ),
]
