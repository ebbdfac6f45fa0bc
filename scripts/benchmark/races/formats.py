"""Reading: the whole command on YOLO folders, and each other format's boxes beside globox."""

import io
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from scripts.benchmark.evaluators import peer_commands
from scripts.benchmark.race import Call, Race, Scene, detmap_command
from scripts.benchmark.scenes.simulate import HEIGHT, PROPORTIONS, WIDTH, make_truth
from scripts.benchmark.scenes.write import CORNERS, detection_scene

Image = tuple[str, list[tuple[int, list[float]]]]  # its stem, and each object's class and corners
Files = Iterator[tuple[str, str]]


def voc(images: list[Image]) -> Files:
    for stem, objects in images:
        size = f"<size>\n<width>{WIDTH}</width>\n<height>{HEIGHT}</height>\n<depth>3</depth>\n</size>\n"
        parts = "".join(
            f"<object>\n<name>class{label}</name>\n<pose>Unspecified</pose>\n<truncated>0</truncated>\n"
            "<difficult>0</difficult>\n<bndbox>\n"
            + "".join(f"<{tag}>{value}</{tag}>\n" for tag, value in zip(CORNERS, box, strict=True))
            + "</bndbox>\n</object>\n"
            for label, box in objects
        )
        yield f"boxes/{stem}.xml", f"<annotation>\n<filename>{stem}.jpg</filename>\n{size}{parts}</annotation>\n"


def text(images: list[Image]) -> Files:
    for stem, objects in images:
        yield f"boxes/{stem}.txt", "".join("class{} {} {} {} {}\n".format(label, *box) for label, box in objects)


def yolo(images: list[Image]) -> Files:
    def row(label: int, left: float, top: float, right: float, bottom: float) -> str:
        centre = f"{(left + right) / 2 / WIDTH:.6f} {(top + bottom) / 2 / HEIGHT:.6f}"
        return f"{label} {centre} {(right - left) / WIDTH:.6f} {(bottom - top) / HEIGHT:.6f}\n"

    for stem, objects in images:
        yield f"boxes/{stem}.txt", "".join(row(label, *box) for label, box in objects)


def labelme(images: list[Image]) -> Files:
    for stem, objects in images:
        shapes = [
            {"label": f"class{label}", "points": [box[:2], box[2:]], "group_id": None, "shape_type": "rectangle"}
            for label, box in objects
        ]
        picture = {"imagePath": f"{stem}.jpg", "imageData": None, "imageHeight": HEIGHT, "imageWidth": WIDTH}
        yield f"boxes/{stem}.json", json.dumps({"version": "5.4.1", "shapes": shapes, **picture}, indent=2)


def cvat(images: list[Image]) -> Files:
    box = '    <box label="class{}" source="manual" occluded="0" xtl="{}" ytl="{}" xbr="{}" ybr="{}">\n    </box>\n'
    parts = (
        f'  <image id="{number}" name="{stem}.jpg" width="{WIDTH}" height="{HEIGHT}">\n'
        f"{''.join(box.format(label, *corners) for label, corners in objects)}  </image>\n"
        for number, (stem, objects) in enumerate(images)
    )
    yield "boxes.xml", f"<annotations>\n  <version>1.1</version>\n{''.join(parts)}</annotations>\n"


def open_images(images: list[Image]) -> Files:
    rows = (
        f"{stem}.jpg,xclick,/m/{label},1,{x1 / WIDTH:.6f},{x2 / WIDTH:.6f},{y1 / HEIGHT:.6f},{y2 / HEIGHT:.6f},0\n"
        for stem, objects in images
        for label, (x1, y1, x2, y2) in objects
    )
    yield "boxes.csv", f"ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsGroupOf\n{''.join(rows)}"


def coco(images: list[Image]) -> Files:
    objects = [(image, label, box) for image, (_, rows) in enumerate(images) for label, box in rows]
    document = {
        "images": [
            {"id": image, "file_name": f"{stem}.jpg", "width": WIDTH, "height": HEIGHT}
            for image, (stem, _) in enumerate(images)
        ],
        "categories": [{"id": label, "name": f"class{label}"} for label in sorted({each[1] for each in objects})],
        "annotations": [
            {"id": row, "image_id": image, "category_id": label, "bbox": [x1, y1, x2 - x1, y2 - y1]}
            for row, (image, label, (x1, y1, x2, y2)) in enumerate(objects)
        ],
    }
    yield "boxes.json", json.dumps(document)


def make_images(proportions: str, seed: int) -> list[Image]:
    truth = make_truth(np.random.default_rng(seed), PROPORTIONS[proportions])
    corners = np.c_[truth.xywh[:, :2], truth.xywh[:, :2] + truth.xywh[:, 2:]].round(2).tolist()
    by_image = enumerate(truth.rows_by_image(PROPORTIONS[proportions].images))
    return [(f"{image:06d}", [(int(truth.label[row]), corners[row]) for row in rows]) for image, rows in by_image]


def scene(files: Callable[[list[Image]], Files], proportions: str, has_pictures: bool) -> Scene:
    def write(out: Path, seed: int) -> None:
        images = make_images(proportions, seed)
        for name, content in files(images):
            (out / name).parent.mkdir(exist_ok=True)
            (out / name).write_text(content)
        if has_pictures:
            write_pictures(out / "pictures", [stem for stem, _ in images])

    return Scene(f"{proportions}-read-{files.__name__}", write)


def write_pictures(folder: Path, stems: list[str]) -> None:
    from PIL import Image as Picture

    Picture.new("L", (WIDTH, HEIGHT)).save(jpeg := io.BytesIO(), "JPEG", optimize=True)
    folder.mkdir()
    for stem in stems:
        (folder / f"{stem}.jpg").write_bytes(jpeg.getvalue())


def warm(folder: Path) -> None:
    """Whoever read the files first would otherwise pay for the disk."""
    for file in folder.glob("*/*"):
        file.read_bytes()


def ours(with_pictures: bool = False, **options: Any) -> Call:
    def prepare(folder: Path) -> Callable[[], float]:
        from detmap import read_ground_truth

        warm(folder)
        pictures = folder / "pictures" if with_pictures else None
        return lambda: len(read_ground_truth(next(folder.glob("boxes*")), images=pictures, **options))

    return prepare


def theirs(method: str, with_pictures: bool) -> Call:
    def prepare(folder: Path) -> Callable[[], float]:
        from globox import AnnotationSet

        keywords: dict[str, Any] = {"image_folder": folder / "pictures"} if with_pictures else {}
        return lambda: getattr(AnnotationSet, method)(next(folder.glob("boxes*")), **keywords).nb_boxes()

    return prepare


# globox cannot read normalized boxes without opening the image file. detmap can, and is timed both ways on YOLO.
READERS = [
    ("coco", coco, "from_coco", False, False),
    ("voc", voc, "from_pascal_voc", False, False),
    ("text", text, "from_txt", False, False),
    ("yolo", yolo, "from_yolo_v5", False, True),
    ("yolo-pictures", yolo, "from_yolo_v5", True, True),
    ("labelme", labelme, "from_labelme", False, False),
    ("cvat", cvat, "from_cvat", False, False),
    ("openimages", open_images, "from_openimage", False, True),
]

RACES = [
    Race(
        "command-yolo",  # no peer reads YOLO, so they get the same scene as JSON, which also has crowds and areas
        detection_scene("coco", "coco", "yolo"),
        {"detmap": detmap_command("eval", "labels", "predictions", "--image-sizes", "640x480"), **peer_commands()},
        tolerance=None,
    ),
    *(
        Race(
            f"read-{name}-{size}",
            scene(files, proportions, they_need_pictures),
            {"detmap": ours(we_read_pictures), "globox": theirs(method, they_need_pictures)},
        )
        for size, proportions in (("5k", "coco"), ("50k", "large"))
        for name, files, method, we_read_pictures, they_need_pictures in READERS
    ),
]
