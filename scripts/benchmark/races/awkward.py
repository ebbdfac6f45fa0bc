"""Boxes in shapes and spellings that the main scenes do not have, through `evaluate` and through the drop-in."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from scripts.benchmark.evaluators import FAST_PEERS, from_files, on_one_core
from scripts.benchmark.race import Race, Scene
from scripts.benchmark.scenes.write import detection_scene, outlines


def edited(name: str, base: str, edit: Callable[[dict, list[dict]], None]) -> Scene:
    def write(out: Path, seed: int) -> None:
        detection_scene(base).write(out, seed)
        truth, results = (json.loads((out / file).read_bytes()) for file in ("gt.json", "dt.json"))
        edit(truth, results)
        (out / "gt.json").write_text(json.dumps(truth))
        (out / "dt.json").write_text(json.dumps(results))

    return Scene(name, write)


def string_ids(truth: dict, results: list[dict]) -> None:
    for records, key in ((truth["images"], "id"), (truth["annotations"], "image_id"), (results, "image_id")):
        for each in records:
            each[key] = f"camera-3/frame-{each[key]:08d}"


def tied_scores(truth: dict, results: list[dict]) -> None:
    for each in results:
        each["score"] = 1.0


def long_polygons(truth: dict, results: list[dict]) -> None:
    boxes = np.array([each["bbox"] for each in truth["annotations"]])
    for each, outline in zip(
        truth["annotations"], outlines(np.random.default_rng(0), boxes, 150).tolist(), strict=True
    ):
        each["segmentation"] = [outline]


SCENES = [
    *map(detection_scene, ("one-class", "one-image", "empty-images", "tenfold")),
    edited("tied-scores", "coco", tied_scores),
    edited("polygons", "few-detections", long_polygons),
]
STRING_IDS = edited("string-ids", "coco", string_ids)
RACES = [
    race
    for way, ours in (("files", "detmap"), ("drop-in", "detmap.coco"))
    for calls in [{name: from_files(name) for name in (ours, *FAST_PEERS)}]
    for race in (
        *(Race(f"{way}-{scene.name}", scene, calls) for scene in SCENES),
        Race(f"{way}-string-ids", STRING_IDS, calls),
        Race(f"{way}-one-core", detection_scene("coco"), {name: on_one_core(call) for name, call in calls.items()}),
    )
]
