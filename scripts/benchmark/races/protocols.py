"""LVIS and rotated boxes against the peers that have them, and every preset against `coco`."""

import json
import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

from scripts.benchmark.evaluators import from_files
from scripts.benchmark.race import Call, Race, Scene, detmap_command
from scripts.benchmark.scenes.simulate import Proportions, make_detections, make_truth
from scripts.benchmark.scenes.write import detection_scene, write_coco

AERIAL = Proportions(2_000, 15, 40, 200, typical_side=30)
PRESETS = ["lvis", "lvis-fixed", "openimages", "ultralytics", "ultralytics-8.3", "voc07", "voc07-detectron2", "voc12"]


def federated_scene(name: str) -> Scene:
    """With LVIS's fields: about ten negative classes an image, and one in ten of its own not exhaustive."""

    def write(out: Path, seed: int) -> None:
        detection_scene(name).write(out, seed)
        rng, truth, present = np.random.default_rng(seed), json.loads((out / "gt.json").read_bytes()), defaultdict(set)
        for each in truth["annotations"]:
            del each["iscrowd"]
            present[each["image_id"]].add(each["category_id"])
        classes = len(truth["categories"])
        for image in truth["images"]:
            own = present[image["id"]]
            image["neg_category_ids"] = sorted(set(rng.integers(1, classes + 1, 10).tolist()) - own)
            image["not_exhaustive_category_ids"] = [label for label in sorted(own) if rng.random() < 0.1]
        for place, category in enumerate(truth["categories"]):
            category["frequency"] = "fcr"[3 * place // classes]
        (out / "gt.json").write_text(json.dumps(truth))

    return Scene(f"{name}-federated", write)


def write_rotated(out: Path, seed: int) -> None:
    """The same boxes as JSON records with `obb`, which is all that hotcoco scores, and as DOTA's files."""
    from detmap.data.shapes.rotated import RotatedBoxes

    rng = np.random.default_rng(seed)
    truth = make_truth(rng, AERIAL)
    found = make_detections(rng, AERIAL, truth)
    write_coco(rng, AERIAL, truth, found, out)
    dataset, results = (json.loads((out / name).read_bytes()) for name in ("gt.json", "dt.json"))
    dataset["annotations"].sort(key=lambda each: each["id"])
    angles = rng.uniform(-1.5, 1.5, len(truth.image))
    guesses = np.where(found.source < 0, rng.uniform(-1.5, 1.5, len(results)), angles[found.source])
    guesses += rng.normal(0, 0.08, len(results))
    files = {f"labelTxt/{image['id']}.txt": ["imagesource:synthetic", "gsd:0.5"] for image in dataset["images"]}
    for records, boxes, turns in ((dataset["annotations"], truth, angles), (results, found, guesses)):
        centred = np.c_[boxes.xywh[:, :2] + boxes.xywh[:, 2:] / 2, boxes.xywh[:, 2:], turns].round(3)
        rotated = RotatedBoxes.from_centers(centred)
        columns = centred.tolist(), rotated.corners.round(2).tolist(), rotated.inspect()[0].as_xywh().round(2).tolist()
        for record, obb, corners, extent in zip(records, *columns, strict=True):
            image, name, text = record["image_id"], f"class{record['category_id']}", " ".join(map(str, corners))
            record.update(obb=obb, bbox=extent)
            if boxes is truth:
                record.update(iscrowd=0, area=obb[2] * obb[3], segmentation=[corners])
                files[f"labelTxt/{image}.txt"].append(f"{text} {name} 0")
            else:
                files.setdefault(f"results/Task1_{name}.txt", []).append(f"{image} {record['score']:.6f} {text}")
    for name, lines in {**files, "gt.json": [json.dumps(dataset)], "dt.json": [json.dumps(results)]}.items():
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_text("\n".join(lines) + "\n")


def lvis_peer(name: str) -> Call:
    def prepare(folder: Path) -> Callable[[], float]:
        peer = __import__(name)

        def score() -> float:
            truth = peer.COCO(str(folder / "gt.json"))
            run = peer.COCOeval(truth, truth.loadRes(str(folder / "dt.json")), "bbox", lvis_style=True)
            run.evaluate()
            run.accumulate()
            run.summarize()
            return run.stats[0]

        return score

    return prepare


def vernier_lvis(folder: Path) -> Callable[[], float]:
    from vernier import instance

    def score() -> float:
        truth = instance.CocoDataset.from_lvis_json((folder / "gt.json").read_bytes())
        settings = {"parity_mode": "strict", "max_dets_per_image": 300, "use_cats": True, "num_threads": os.cpu_count()}
        grid = instance.evaluate_bbox_grid(truth, (folder / "dt.json").read_bytes(), **settings)
        return grid.accumulate([300]).summarize_lvis(truth, [300]).stats[0]

    return score


def dota_files(folder: Path) -> Callable[[], float]:
    import detmap

    return lambda: detmap.evaluate(folder / "labelTxt", folder / "results").metrics["mAP"]


def in_memory(protocol: str) -> Call:
    """With both sides already read, so that reading does not hide the difference."""

    def prepare(folder: Path) -> Callable[[], float]:
        import detmap

        truth, found = detmap.read_ground_truth(folder / "gt.json"), np.load(folder / "dt.npy")
        detmap.evaluate(truth, found, protocol="coco")  # touches the memory that both will use
        return lambda: next(iter(detmap.evaluate(truth, found, protocol=protocol).metrics.values()))

    return prepare


ROTATED, HOTCOCO = Scene("rotated", write_rotated), {"hotcoco": from_files("hotcoco", "obb")}
LVIS_PEERS = {"vernier": vernier_lvis, **{name: lvis_peer(name) for name in ("hotcoco", "ultrafast_pycocotools")}}

RACES = [
    Race("lvis", federated_scene("longtail"), {"detmap": from_files("detmap", protocol="lvis"), **LVIS_PEERS}),
    Race("rotated-json", ROTATED, {"detmap": from_files("detmap", "obb"), **HOTCOCO}, tolerance=1e-9),
    Race("rotated-dota", ROTATED, {"detmap": dota_files, **HOTCOCO}, tolerance=None),
    *(
        Race(f"preset-{name}", federated_scene("coco"), {"detmap": in_memory(name), "coco": in_memory("coco")}, None)
        for name in PRESETS
    ),
    Race(
        "explain", detection_scene("coco"), {"detmap": detmap_command("explain", "gt.json", "dt.json", metric="coco")}
    ),
]
