"""Data sets, results and containers, each beside the library that would otherwise turn it into COCO's records."""

import importlib
import json
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from scripts.benchmark.race import Call, Race, Scene
from scripts.benchmark.races.formats import Image, make_images, voc
from scripts.benchmark.scenes.simulate import HEIGHT, WIDTH


def write_lines(path: Path, records: list[dict]) -> None:
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))


def xywh(box: list[float]) -> list[float]:
    return [box[0], box[1], round(box[2] - box[0], 2), round(box[3] - box[1], 2)]


def hugging_face(path: Path, images: list[Image]) -> None:
    import pyarrow.parquet

    rows = [
        {
            "file_name": f"{stem}.jpg",
            "objects": {"bbox": [xywh(box) for _, box in objects], "category": [label for label, _ in objects]},
        }
        for stem, objects in images
    ]
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    else:
        write_lines(path, rows)


def results(path: Path, images: list[Image]) -> None:
    rows = ((int(stem), label, xywh(box), 0.5) for stem, objects in images for label, box in objects)
    write_lines(path, [dict(zip(("image_id", "category_id", "bbox", "score"), row, strict=True)) for row in rows])


def darknet(path: Path, images: list[Image]) -> None:
    def detection(label: int, box: list[float]) -> dict:
        left, top, width, height = np.divide(xywh(box), [WIDTH, HEIGHT] * 2).tolist()
        numbers = (round(each, 6) for each in (left + width / 2, top + height / 2, width, height))
        place = dict(zip(("center_x", "center_y", "width", "height"), numbers, strict=True))
        return {"class_id": label, "name": f"class{label}", "relative_coordinates": place, "confidence": 0.5}

    frames = [
        {"frame_id": number, "filename": f"{stem}.jpg", "objects": [detection(*each) for each in objects]}
        for number, (stem, objects) in enumerate(images, 1)
    ]
    path.write_text(json.dumps(frames))


def prediction_strings(path: Path, images: list[Image]) -> None:
    group = "class{} 0.5 {} {} {} {}".format
    rows = (f"{stem},{' '.join(group(label, *box) for label, box in objects)}\n" for stem, objects in images)
    path.write_text(f"image_id,PredictionString\n{''.join(rows)}")


def workbook(path: Path, images: list[Image]) -> None:
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(["file_name", "class", "xmin", "ymin", "xmax", "ymax"])
    for stem, objects in images:
        for label, box in objects:
            sheet.append([f"{stem}.jpg", f"class{label}", *box])
    book.save(path)


def zipped_voc(path: Path, images: list[Image]) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in voc(images):
            archive.writestr(name, content)


def with_datasets(path: Path) -> int:
    import datasets

    with tempfile.TemporaryDirectory() as cache:
        load = datasets.Dataset.from_parquet if path.suffix == ".parquet" else datasets.Dataset.from_json
        records = [
            {"image_id": number, "category_id": label, "bbox": box}
            for number, row in enumerate(load(str(path), cache_dir=cache))
            for box, label in zip(row["objects"]["bbox"], row["objects"]["category"], strict=True)
        ]
    return len(records)


def lines_with_pandas(path: Path) -> int:
    import pandas as pd

    return len(pd.read_json(path, lines=True).to_dict("records"))


def darknet_with_pandas(path: Path) -> int:
    import pandas as pd

    return len(pd.json_normalize(json.loads(path.read_bytes()), "objects", "filename"))


def strings_with_pandas(path: Path) -> int:
    import pandas as pd

    cells = pd.read_csv(path).dropna()
    records = [
        {"image_id": image, "class": group[0], "score": float(group[1]), "bbox": list(map(float, group[2:]))}
        for image, cell in cells.itertuples(index=False)
        for group in zip(*[iter(cell.split())] * 6, strict=True)
    ]
    return len(records)


def workbook_with_pandas(path: Path) -> int:
    import pandas as pd

    return len(pd.read_excel(path, engine="openpyxl"))


def with_globox(path: Path) -> int:
    from globox import AnnotationSet

    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(path) as archive:
        archive.extractall(folder)
        return AnnotationSet.from_pascal_voc(Path(folder, "boxes")).nb_boxes()


def scene(file: str, write_file: Callable[[Path, list[Image]], None], proportions: str) -> Scene:
    name = f"{proportions}-read-{file.replace('.', '-')}"
    return Scene(name, lambda out, seed: write_file(out / file, make_images(proportions, seed)))


def reading(file: str, read: Callable[[Path], int], *modules: str) -> Call:
    """Time the reading of a scene's file, but not the import of `modules`."""

    def prepare(folder: Path) -> Callable[[], float]:
        for module in modules:
            importlib.import_module(module)
        return lambda: read(folder / file)

    return prepare


def objects(path: Path) -> int:
    import detmap

    return len(detmap.read_ground_truth(path))


def detections(path: Path) -> int:
    import detmap

    return len(detmap.read_detections(path))


READERS = [
    ("hugging-face-jsonl", "metadata.jsonl", hugging_face, objects, "datasets", with_datasets),
    ("hugging-face-parquet", "test.parquet", hugging_face, objects, "datasets", with_datasets),
    ("json-lines", "results.jsonl", results, detections, "pandas", lines_with_pandas),
    ("darknet", "result.json", darknet, detections, "pandas", darknet_with_pandas),
    ("prediction-string", "submission.csv", prediction_strings, detections, "pandas", strings_with_pandas),
    ("workbook", "boxes.xlsx", workbook, objects, "pandas", workbook_with_pandas),
    ("zip", "voc.zip", zipped_voc, objects, "globox", with_globox),
]
_OWN_MODULES = ("detmap.evaluation.pipeline", "pyarrow.csv", "pyarrow.compute", "pyarrow.parquet")  # the peers' too

RACES = [
    Race(
        f"read-{name}-{size}",
        scene(file, write_file, proportions),
        {"detmap": reading(file, ours, *_OWN_MODULES), peer: reading(file, theirs, peer)},
    )
    for size, proportions in (("5k", "coco"), ("50k", "large"))
    for name, file, write_file, ours, peer, theirs in READERS
]
