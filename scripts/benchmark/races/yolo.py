"""Reading YOLO's polygons and poses into pixels, beside the loaders that users convert them with."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from detmap.data.shapes import IouType
from scripts.benchmark.race import Call, Race, Scene
from scripts.benchmark.races.formats import write_pictures

OBJECTS_PER_IMAGE = 7
IOU_TYPES: tuple[IouType, ...] = ("segm", "keypoints")


def scene(iou_type: str, images: int) -> Scene:
    def write(out: Path, seed: int) -> None:
        rng, stems = np.random.default_rng(seed), [f"{image:06d}" for image in range(images)]
        write_pictures(out / "images", stems)
        (out / "labels").mkdir()
        skeleton = "kpt_shape: [17, 3]\n" if iou_type == "keypoints" else ""
        (out / "data.yaml").write_text(f"val: images\nnames: [thing]\n{skeleton}")
        for stem in stems:
            rows = (label_row(rng, iou_type) for _ in range(OBJECTS_PER_IMAGE))
            (out / "labels" / f"{stem}.txt").write_text("".join(rows))

    return Scene(f"yolo-{iou_type}-{images}", write)


def label_row(rng: np.random.Generator, iou_type: str) -> str:
    center, radius = rng.uniform(0.25, 0.75, 2), rng.uniform(0.02, 0.2)
    angles = np.sort(rng.uniform(0, 2 * np.pi, 17 if iou_type == "keypoints" else rng.integers(8, 50)))
    points = center + radius * np.column_stack([np.cos(angles), np.sin(angles)])
    pose = np.r_[center, 2 * radius, 2 * radius, np.c_[points, np.full(len(points), 2)].ravel()]
    numbers = pose if iou_type == "keypoints" else points.ravel()
    return f"0 {' '.join(f'{number:g}' for number in numbers.tolist())}\n"


def ours(iou_type: IouType) -> Call:
    def prepare(folder: Path) -> Callable[[], float]:
        from detmap import read_ground_truth
        from detmap.data.shapes.boxed import with_shapes_in_pixels
        from detmap.geometry.choose import with_shapes_read

        def read() -> float:
            ground_truth = with_shapes_read(read_ground_truth(folder / "data.yaml"), iou_type)
            return len(with_shapes_in_pixels(ground_truth, ground_truth))

        return read

    return prepare


def supervision(folder: Path) -> Callable[[], float]:
    from supervision import DetectionDataset

    def read() -> float:
        dataset = DetectionDataset.from_yolo(*(str(folder / name) for name in ("images", "labels", "data.yaml")))
        return sum(map(len, dataset.annotations.values()))

    return read


def ultralytics(iou_type: str) -> Call:
    def prepare(folder: Path) -> Callable[[], float]:
        os.environ.update(YOLO_OFFLINE="true", YOLO_CONFIG_DIR=str(folder))  # its import goes online and writes a file
        from ultralytics.data.utils import verify_image_label

        settings = ("", True, 1, 17, 3, False) if iou_type == "keypoints" else ("", False, 1, 0, 0, False)
        return lambda: sum(
            len(verify_image_label((str(image), str(folder / "labels" / f"{image.stem}.txt"), *settings))[1])
            for image in (folder / "images").iterdir()
        )

    return prepare


RACES = [
    # supervision holds a bitmap for each polygon, so it gets a small data set.
    Race("read-yolo-segm-500", scene("segm", 500), {"detmap": ours("segm"), "supervision": supervision}),
    *(
        Race(
            f"read-yolo-{iou_type}-{images // 1000}k",
            scene(iou_type, images),
            {"detmap": ours(iou_type), "ultralytics": ultralytics(iou_type)},
        )
        for iou_type in IOU_TYPES
        for images in (5_000, 50_000)
    ),
]
