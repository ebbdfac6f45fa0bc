"""Write a simulated scene in each file format."""

import json
from pathlib import Path

import numpy as np

from scripts.benchmark.race import Scene
from scripts.benchmark.scenes.simulate import (
    HEIGHT,
    PROPORTIONS,
    WIDTH,
    Boxes,
    Proportions,
    make_detections,
    make_truth,
)

KEYPOINTS = 17
CORNERS = ("xmin", "ymin", "xmax", "ymax")


def outlines(rng: np.random.Generator, xywh: np.ndarray, corners: int = 24) -> np.ndarray:
    """A lumpy ellipse inside each box, as rows of x0, y0, x1, y1, ..."""
    angle = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    radius = rng.uniform(0.85, 1, (len(xywh), corners, 1))
    unit = 0.5 + 0.5 * radius * np.c_[np.cos(angle), np.sin(angle)]
    return (xywh[:, None, :2] + unit * xywh[:, None, 2:]).reshape(len(xywh), -1).round(2)


def add_masks(rng: np.random.Generator, results: list[dict], found: Boxes) -> None:
    from pycocotools import mask

    for result, polygon in zip(results, outlines(rng, found.xywh).tolist(), strict=True):
        rle = mask.frPyObjects([polygon], HEIGHT, WIDTH)[0]
        result["segmentation"] = {"size": rle["size"], "counts": rle["counts"].decode()}


def add_poses(rng: np.random.Generator, objects: list[dict], results: list[dict], truth: Boxes, found: Boxes) -> None:
    pose = rng.random((len(objects), KEYPOINTS, 2))
    seen = (rng.random((len(objects), KEYPOINTS, 1)) < 0.7) & (rng.random((len(objects), 1, 1)) < 0.8)
    points = (truth.xywh[:, None, :2] + pose * truth.xywh[:, None, 2:]).round()
    for each, row in zip(objects, (np.dstack([points, np.full(seen.shape, 2)]) * seen).astype(int), strict=True):
        each.update(keypoints=row.ravel().tolist(), num_keypoints=int((row[:, 2] > 0).sum()))
    guess = np.where(found.source[:, None, None] < 0, rng.random((len(results), KEYPOINTS, 2)), pose[found.source])
    points = (found.xywh[:, None, :2] + guess * found.xywh[:, None, 2:]).astype(np.float32)
    for result, row in zip(results, np.dstack([points, np.ones((len(results), KEYPOINTS, 1))]), strict=True):
        result["keypoints"] = row.ravel().tolist()


def write_coco(rng: np.random.Generator, scene: Proportions, truth: Boxes, found: Boxes, out: Path) -> None:
    image_ids = rng.choice(max(600_000, 2 * scene.images), scene.images, replace=False) + 1
    crowd = rng.random(len(truth.image)) < 0.012
    polygons = outlines(rng, truth.xywh, 4 if scene.objects_per_image > 50 else 24).tolist()
    annotations = [
        {
            "segmentation": [polygons[row]],
            "area": box[2] * box[3] * 0.67,
            "iscrowd": int(crowd[row]),
            "image_id": int(image_ids[truth.image[row]]),
            "bbox": box,
            "category_id": int(truth.label[row]) + 1,
            "id": row + 1,
        }
        for row, box in enumerate(truth.xywh.tolist())
    ]
    columns = image_ids[found.image].tolist(), (found.label + 1).tolist(), found.xywh.tolist(), found.score.tolist()
    results = [{"image_id": i, "category_id": c, "bbox": b, "score": s} for i, c, b, s in zip(*columns, strict=True)]

    if scene.iou_type == "segm":
        add_masks(rng, results, found)
    if scene.iou_type == "keypoints":
        add_poses(rng, annotations, results, truth, found)

    dataset = {
        "info": {"description": "synthetic scene"},
        "images": [
            {"file_name": f"{i:012d}.jpg", "height": HEIGHT, "width": WIDTH, "id": i} for i in image_ids.tolist()
        ],
        "annotations": [annotations[row] for row in rng.permutation(len(annotations))],
        "categories": [{"id": k + 1, "name": f"class{k}"} for k in range(scene.classes)],
    }
    (out / "gt.json").write_text(json.dumps(dataset))
    (out / "dt.json").write_text(json.dumps(results))
    np.save(out / "dt.npy", np.c_[image_ids[found.image], found.xywh, found.score, found.label + 1])


def write_voc(rng: np.random.Generator, scene: Proportions, truth: Boxes, found: Boxes, out: Path) -> None:
    """An Annotations folder, and one devkit result file per class."""
    (out / "Annotations").mkdir(exist_ok=True)
    (out / "results").mkdir(exist_ok=True)
    corners = (np.c_[truth.xywh[:, :2], truth.xywh[:, :2] + truth.xywh[:, 2:]].round() + 1).astype(int)
    difficult = rng.random(len(corners)) < 0.15
    for image, rows in enumerate(truth.rows_by_image(scene.images)):
        objects = "".join(
            f"\t<object>\n\t\t<name>class{truth.label[row]}</name>\n\t\t<pose>Unspecified</pose>\n"
            f"\t\t<truncated>0</truncated>\n\t\t<difficult>{int(difficult[row])}</difficult>\n\t\t<bndbox>\n"
            + "".join(f"\t\t\t<{tag}>{value}</{tag}>\n" for tag, value in zip(CORNERS, corners[row], strict=True))
            + "\t\t</bndbox>\n\t</object>\n"
            for row in rows
        )
        size = f"\t<size>\n\t\t<width>{WIDTH}</width>\n\t\t<height>{HEIGHT}</height>\n\t\t<depth>3</depth>\n\t</size>\n"
        text = f"<annotation>\n\t<filename>{image:06d}.jpg</filename>\n{size}{objects}</annotation>\n"
        (out / "Annotations" / f"{image:06d}.xml").write_text(text)
    guesses = np.c_[found.xywh[:, :2], found.xywh[:, :2] + found.xywh[:, 2:]] + 1
    for label in range(scene.classes):
        lines = (
            "{:06d} {:.6f} {:.1f} {:.1f} {:.1f} {:.1f}\n".format(found.image[row], found.score[row], *guesses[row])
            for row in np.flatnonzero(found.label == label)
        )
        (out / "results" / f"comp4_det_test_class{label}.txt").write_text("".join(lines))


def write_yolo(rng: np.random.Generator, scene: Proportions, truth: Boxes, found: Boxes, out: Path) -> None:
    """Normalised centre boxes, one file per image; every image is 640 x 480."""
    for folder, boxes in (("labels", truth), ("predictions", found)):
        (out / folder).mkdir(exist_ok=True)
        centred = np.c_[boxes.xywh[:, :2] + boxes.xywh[:, 2:] / 2, boxes.xywh[:, 2:]] / ([WIDTH, HEIGHT] * 2)
        table = (np.c_[centred, boxes.score] if boxes is found else centred).tolist()
        for image, rows in enumerate(boxes.rows_by_image(scene.images)):
            lines = (f"{boxes.label[row]} {' '.join(f'{v:g}' for v in table[row])}\n" for row in rows)
            (out / folder / f"{image:06d}.txt").write_text("".join(lines))
    (out / "classes.txt").write_text("".join(f"class{k}\n" for k in range(scene.classes)))


def write_untidy_coco(rng: np.random.Generator, scene: Proportions, truth: Boxes, found: Boxes, out: Path) -> None:
    """The same JSON indented, with its rows shuffled, each record's keys in an order of its own, and extra fields."""
    write_coco(rng, scene, truth, found, out)

    def untidy(records: list[dict]) -> list[dict]:
        rows = [[*record.items(), ("model", "run-7"), ("meta", {"tta": [0, 1]})] for record in records]
        return [dict(rows[row][key] for key in rng.permutation(len(rows[row]))) for row in rng.permutation(len(rows))]

    dataset, results = (json.loads((out / name).read_bytes()) for name in ("gt.json", "dt.json"))
    (out / "gt.json").write_text(json.dumps({**dataset, "annotations": untidy(dataset["annotations"])}, indent=2))
    (out / "dt.json").write_text(json.dumps(untidy(results), indent=2))


WRITERS = {"coco": write_coco, "untidy": write_untidy_coco, "voc": write_voc, "yolo": write_yolo}


def detection_scene(name: str, *formats: str) -> Scene:
    """One of `PROPORTIONS`, as `gt.json`, `dt.json` and `dt.npy` unless other formats are named."""

    def write(out: Path, seed: int) -> None:
        rng, scene = np.random.default_rng(seed), PROPORTIONS[name]
        truth = make_truth(rng, scene)
        found = make_detections(rng, scene, truth)
        for file_format in formats or ["coco"]:
            WRITERS[file_format](rng, scene, truth, found, out)

    return Scene("-".join([name, *formats]), write)
