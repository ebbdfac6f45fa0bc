"""Write the seeded inputs of the evaluations. Only the host does so, so every platform reads the same bytes."""

from collections import defaultdict
from pathlib import Path

import numpy as np

import detmap
from tests.benchmark_scenes import people_scene
from tests.scenes import corners, random_scene, write
from tests.shapes.scenes import mask_scene, pose_scene

SEED = 1
NAMES = ["cat", "Möwe", "猫", "собака"]  # no code page of Windows holds them all
KITTI_NAMES = ["Car", "Pedestrian", "Cyclist"]


def write_inputs(folder: Path) -> None:
    rng = np.random.default_rng(SEED)
    scenes = {
        "masks": mask_scene(SEED),
        "poses": pose_scene(SEED),
        "people": people_scene(SEED, "citypersons", tied=False),
        "large": random_scene(SEED, images=400, objects=4_000, detections=40_000),  # enough for several threads
    }
    for name, (ground_truth, detections) in scenes.items():
        write(folder, {f"{name}/truth.json": ground_truth, f"{name}/detections.json": detections})
    write(folder / "boxes", _boxes(rng))
    write(folder / "dota", _rotated_boxes(rng))
    write(folder / "kitti", _cuboids(rng))
    write(folder, _tables(rng))
    truth = folder / "boxes" / "truth.json"
    for name in ("voc", "yolo"):
        detmap.convert(truth, folder / name, to=name)


def _boxes(rng: np.random.Generator) -> dict[str, object]:
    """Make a ground truth and two models. The second has numbers of 17 digits, which are the hardest to parse."""
    ground_truth, detections = random_scene(SEED, images=60, objects=400, detections=3_000)
    for category, name in zip(ground_truth["categories"], NAMES, strict=True):
        category["name"] = name
    for image in ground_truth["images"]:
        image["weather"] = str(rng.choice(["sun", "rain"]))
    retrained = [
        {**each, "bbox": (each["bbox"] + rng.random(4)).tolist(), "score": rng.random()} for each in detections
    ]
    rows = [
        [f"picture{each['image_id']}.jpg", NAMES[each["category_id"] - 1], each["score"], *corners(each)]
        for each in retrained
    ]
    table = _lines([["image", "class", "score", "xmin", "ymin", "xmax", "ymax"], *rows], ",")
    return {"truth.json": ground_truth, "detections.json": detections, "retrained.json": retrained, "table.csv": table}


def _rotated_boxes(rng: np.random.Generator) -> dict[str, str]:
    files = defaultdict(list)
    for _ in range(400):
        image, name = f"P{rng.integers(20)}", rng.choice(["ship", "plane"])
        width, height = rng.uniform(10, 60, 2)
        upright = np.array([0, width, complex(width, height), complex(0, height)])
        points = (complex(*rng.uniform(100, 400, 2)) + upright * np.exp(1j * rng.uniform(0, np.pi))).view(float)
        files[f"labelTxt/{image}.txt"].append([*points.round(1), name, int(rng.random() < 0.1)])
        for _ in range(3):
            moved = points + np.tile(rng.normal(0, 4, 2), 4)
            files[f"results/Task1_{name}.txt"].append([image, rng.random(), *moved])
    return {name: _lines(rows) for name, rows in files.items()}


def _cuboids(rng: np.random.Generator) -> dict[str, str]:
    files = defaultdict(list)
    for _ in range(400):
        image, name = f"{rng.integers(30):06}.txt", rng.choice(KITTI_NAMES)
        corner, angle = rng.uniform(10, 300, 2), rng.uniform(-3, 3)
        box = [*corner, *(corner + rng.uniform(30, 90, 2))]
        size, location = rng.uniform(1, 4, 3), [rng.uniform(-20, 20), 1.7, rng.uniform(5, 50)]
        values = np.array([angle, *box, *size, *location, angle])
        files[f"label_2/{image}"].append([name, 0, rng.integers(3), *values.round(2)])
        for _ in range(2):
            files[f"results/{image}"].append([name, -1, -1, *(values + rng.normal(0, 0.1, 12)), rng.random()])
    return {name: _lines(rows) for name, rows in files.items()}


def _tables(rng: np.random.Generator, count: int = 3_000) -> dict[str, str]:
    """Make a table each for binary, multi-class and multi-label classification."""
    labels = rng.integers(len(NAMES), size=count)
    weights = rng.random((count, len(NAMES))) + 0.5 * np.eye(len(NAMES))[labels]
    scores = weights / weights.sum(axis=1, keepdims=True)
    binary = zip((labels == 0).astype(int), scores[:, 0].round(2), scores[:, 0], labels + scores[:, 1] > 2, strict=True)
    classes = ([NAMES[label], *row] for label, row in zip(labels, scores, strict=True))
    tags = ([";".join(np.compress(rng.random(len(NAMES)) < 2 * row, NAMES)), *row] for row in scores)
    return {
        "binary.csv": _lines([["label", "old", "new", "site"], *binary], ","),
        "classes.csv": _lines([["label", *NAMES], *classes], ","),
        "tags.csv": _lines([["label", *NAMES], *tags], ","),
    }


def _lines(rows: list[list[object]], separator: str = " ") -> str:
    return "".join(f"{separator.join(map(str, row))}\n" for row in rows)
