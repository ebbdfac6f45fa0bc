"""The validation loop: every update over the `coco` scene in batches of 8, then the summary."""

import json
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from scripts.benchmark.race import Call, Race
from scripts.benchmark.scenes.write import detection_scene

BATCH = 8


def by_image(folder: Path) -> tuple[dict, list[tuple[dict, list[dict], np.ndarray]]]:
    """The ground truth, and each image with its annotations and its rows of detections."""
    truth, rows = json.loads((folder / "gt.json").read_bytes()), np.load(folder / "dt.npy")
    objects = defaultdict(list)
    for each in truth["annotations"]:
        objects[each["image_id"]].append({key: value for key, value in each.items() if key != "segmentation"})
    found = {int(part[0, 0]): part for part in np.split(rows, np.flatnonzero(np.diff(rows[:, 0])) + 1)}
    return truth, [(image, objects[image["id"]], found[image["id"]]) for image in truth["images"]]


def in_batches(images: list) -> list[tuple[list, ...]]:
    return [tuple(map(list, zip(*images[at : at + BATCH], strict=True))) for at in range(0, len(images), BATCH)]


def as_a_network_gives_them(folder: Path, convert: Callable[[np.ndarray], Any]) -> list[tuple[list, ...]]:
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

    return in_batches([sides(*each) for each in by_image(folder)[1]])


def loop(evaluator: Any, batches: list[tuple[list, ...]]) -> Any:
    for batch in batches:
        evaluator.update(*batch)
    return evaluator


def detmap_on(kind: str) -> Call:
    def prepare(folder: Path) -> Callable[[], float]:
        from detmap import Evaluator

        convert = __import__("torch").from_numpy if kind == "tensors" else np.asarray
        batches = as_a_network_gives_them(folder, convert)
        return lambda: loop(Evaluator(box_format="xywh"), batches).compute().metrics["AP"]

    return prepare


def hotcoco(folder: Path) -> Callable[[], float]:
    """On its fastest input: one N x 7 array per batch, made before the clock starts."""
    from hotcoco import StreamingEval

    truth, images = by_image(folder)
    batches = [
        (pictures, [each for some in objects for each in some], np.concatenate(rows))
        for pictures, objects, rows in in_batches(images)
    ]

    def work() -> float:
        run = loop(StreamingEval(truth["categories"], iou_type="bbox"), batches).finalize()
        run.accumulate()
        run.summarize()
        return run.stats[0]

    return work


def torchmetrics(folder: Path) -> Callable[[], float]:
    import torch
    from torchmetrics.detection import MeanAveragePrecision

    batches = as_a_network_gives_them(folder, torch.from_numpy)
    return lambda: loop(MeanAveragePrecision(box_format="xywh"), batches).compute()["map"].item()


RACES = [
    *(
        Race(f"arrays-{name}", detection_scene(name), {"detmap": detmap_on("arrays"), "hotcoco": hotcoco})
        for name in ("small", "coco")
    ),
    Race("tensors-coco", detection_scene("coco"), {"detmap": detmap_on("tensors"), "hotcoco": hotcoco}),
    Race(
        "torchmetrics-coco",  # it computes in float32
        detection_scene("coco"),
        {"detmap": detmap_on("tensors"), "torchmetrics": torchmetrics},
        tolerance=1e-5,
    ),
]
