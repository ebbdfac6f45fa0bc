"""Reading the exports of label tools, beside the library that a user would otherwise convert them with."""

import json
import logging
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from scripts.benchmark.race import Race
from scripts.benchmark.races.formats import Files, Image, ours, scene
from scripts.benchmark.scenes.simulate import HEIGHT, WIDTH

_CIRCLE = np.exp(2j * np.pi * np.arange(16) / 16)


def outline(left: float, top: float, right: float, bottom: float) -> list[list[float]]:
    """Return 16 points of the ellipse in a box."""
    x, y = left + (1 + _CIRCLE.real) * (right - left) / 2, top + (1 + _CIRCLE.imag) * (bottom - top) / 2
    points: list[list[float]] = np.c_[x, y].round(2).tolist()
    return points


def label_studio(images: list[Image]) -> Files:
    def result(label: int, left: float, top: float, right: float, bottom: float) -> dict[str, object]:
        x, y = 100 / WIDTH, 100 / HEIGHT
        value = {"x": left * x, "y": top * y, "width": (right - left) * x, "height": (bottom - top) * y, "rotation": 0}
        return {
            "original_width": WIDTH,
            "original_height": HEIGHT,
            "type": "rectanglelabels",
            "from_name": "label",
            "to_name": "image",
            "value": {**value, "rectanglelabels": [f"class{label}"]},
        }

    tasks = [
        {
            "id": number,
            "annotations": [{"result": [result(label, *box) for label, box in objects]}],
            "data": {"image": f"/data/upload/1/{stem}.jpg"},
        }
        for number, (stem, objects) in enumerate(images)
    ]
    yield "boxes.json", json.dumps(tasks)


def cvat_polygons(images: list[Image]) -> Files:
    def polygon(label: int, box: list[float]) -> str:
        points = ";".join(f"{x},{y}" for x, y in outline(*box))
        return f'<polygon label="class{label}" occluded="0" points="{points}" z_order="0">\n</polygon>\n'

    used = sorted({label for _, objects in images for label, _ in objects})
    labels = "".join(f"<label><name>class{label}</name></label>" for label in used)
    parts = "".join(
        f'<image id="{number}" name="{stem}.jpg" width="{WIDTH}" height="{HEIGHT}">\n'
        f"{''.join(polygon(*each) for each in objects)}</image>\n"
        for number, (stem, objects) in enumerate(images)
    )
    meta = f"<version>1.1</version><meta><task><labels>{labels}</labels></task></meta>"
    yield "boxes.xml", f"<annotations>{meta}\n{parts}</annotations>\n"
    yield from ((f"images/{stem}.jpg", "") for stem, _ in images)  # Datumaro demands the files, but opens none


def labelme_polygons(images: list[Image]) -> Files:
    for stem, objects in images:
        shapes = [
            {"label": f"class{label}", "points": outline(*box), "shape_type": "polygon"} for label, box in objects
        ]
        image = {"imagePath": f"{stem}.jpg", "imageData": None, "imageHeight": HEIGHT, "imageWidth": WIDTH}
        yield f"boxes/{stem}.json", json.dumps({"version": "5.4.1", "shapes": shapes, **image}, indent=2)


def count_in(coco_file: Path) -> int:
    """Count the objects in a converted file. This adds almost nothing to a peer's time."""
    return coco_file.read_bytes().count(b'"category_id"')


def label_studio_sdk(folder: Path) -> Callable[[], float]:
    from label_studio_sdk.converter import Converter

    logging.disable()  # it logs every image file that is absent
    view = '<View><Image name="image" value="$image"/><RectangleLabels name="label" toName="image"/></View>'
    converter = Converter(view, str(folder), download_resources=False)

    def convert() -> float:
        with TemporaryDirectory() as out:
            converter.convert(str(folder / "boxes.json"), out, "COCO", is_dir=False)
            return count_in(Path(out, "result.json"))

    return convert


def datumaro(folder: Path) -> Callable[[], float]:
    from datumaro import Dataset

    def convert() -> float:
        with TemporaryDirectory() as out:
            Dataset.import_from(str(folder / "boxes.xml"), "cvat").export(out, "coco_instances")
            return count_in(next(Path(out).glob("annotations/*.json")))

    return convert


def labelme(folder: Path) -> Callable[[], float]:
    """Draw and encode each shape, as LabelMe's example converter does."""
    from labelme.utils import shape_to_mask
    from pycocotools.mask import encode

    def convert() -> float:
        shapes = (shape for file in folder.glob("boxes/*") for shape in json.loads(file.read_bytes())["shapes"])
        masks = (shape_to_mask((HEIGHT, WIDTH), shape["points"], shape["shape_type"]) for shape in shapes)
        return len([encode(np.asfortranarray(mask, np.uint8)) for mask in masks])

    return convert


RACES = [
    Race(f"{name}-{size}", scene(files, proportions, False), {"detmap": ours(iou_type=iou_type), peer.__name__: peer})
    for size, proportions in (("5k", "coco"), ("50k", "large"))
    for name, files, iou_type, peer in (
        ("label-studio", label_studio, "bbox", label_studio_sdk),
        ("cvat-masks", cvat_polygons, "segm", datumaro),
        ("labelme-masks", labelme_polygons, "segm", labelme),
    )
]
