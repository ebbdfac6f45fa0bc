"""Draw the images of the toy data set, and write its labels and the detections of two simulated models.

The three JSON files are in git and come out the same on every run. The images are not in git.
The manual finds the faults that are planted here: the baseline model is weak at night and takes rings for balls,
the retrained model is worse on stars, and a few labels are wrong.
"""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

from PIL import Image, ImageDraw, ImageEnhance, ImageOps

FOLDER = Path(__file__).parent
IMAGES, WIDTH, HEIGHT, CELL = 120, 480, 320, 160
CLASS_IDS = {"ball": 1, "cone": 2, "ring": 3, "star": 4, "tile": 5}
COLORS = ["#f4a261", "#e9c46a", "#8ecae6", "#b5e48c", "#ffafcc", "#cdb4db"]
FLOORS = [("#52796f", "#2f3e46"), ("#5c677d", "#33415c"), ("#7f675b", "#463730")]

Record = dict[str, Any]


@dataclass
class Toy:
    image_id: int
    name: str
    box: list[int]  # x, y, width, height
    color: str


@dataclass
class Model:
    night_recall: float
    ring_as_ball: float  # the chance of that confusion
    star_recall: float


MODELS = {"baseline": Model(0.6, 0.3, 1.0), "retrained": Model(0.93, 0.04, 0.7)}


def is_night(image_id: int) -> bool:
    return image_id % 3 == 0


def place_toys(image_id: int, random: Random) -> list[Toy]:
    """Put a toy in some cells of a grid, so that no toy hides another."""
    cells = [(x, y) for x in range(0, WIDTH, CELL) for y in range(0, HEIGHT, CELL)]
    toys = []
    for x, y in random.sample(cells, random.randint(2, 5)):
        size = random.randint(24, 130)
        box = [x + random.randint(4, CELL - size - 4), y + random.randint(4, CELL - size - 4), size, size]
        toys.append(Toy(image_id, random.choice(list(CLASS_IDS)), box, random.choice(COLORS)))
    return toys


def record(image_id: int, name: str, box: list[int], **more: float) -> Record:
    return {"image_id": image_id, "category_id": CLASS_IDS[name], "bbox": box, **more}


def label(toys: list[Toy]) -> Record:
    """Return the COCO ground truth, with one wrong class, one object labeled twice and one missing label."""
    labels = [record(toy.image_id, toy.name, toy.box, area=toy.box[2] * toy.box[3], iscrowd=0) for toy in toys]
    large_tiles = [each for each in labels if each["category_id"] == CLASS_IDS["tile"] and each["area"] > 100**2]
    mislabeled, doubled, forgotten = [each for each in large_tiles if not is_night(each["image_id"])][:3]
    mislabeled["category_id"] = CLASS_IDS["cone"]
    labels.append({**doubled, "bbox": [doubled["bbox"][0] + 2, *doubled["bbox"][1:]]})
    labels.remove(forgotten)
    images = [
        {
            "id": i,
            "file_name": f"{i:03}.jpg",
            "width": WIDTH,
            "height": HEIGHT,
            "light": "night" if is_night(i) else "day",
        }
        for i in range(1, IMAGES + 1)
    ]
    return {
        "images": images,
        "categories": [{"id": class_id, "name": name} for name, class_id in CLASS_IDS.items()],
        "annotations": [{"id": i, **each} for i, each in enumerate(labels, 1)],
    }


def detect(toys: list[Toy], model: Model, random: Random) -> list[Record]:
    """Return COCO results: most toys with a little noise, some loose boxes, and some boxes on the floor."""
    detections = []
    for toy in toys:
        recall = model.night_recall if is_night(toy.image_id) else 0.98
        if random.random() > recall * (model.star_recall if toy.name == "star" else 1):
            continue
        is_confused = toy.name == "ring" and random.random() < model.ring_as_ball
        is_loose = random.random() < 0.07
        noise = toy.box[2] * (0.4 if is_loose else 0.05) + 1
        box = [round(number + random.uniform(-noise, noise)) for number in toy.box]
        score = random.triangular(0.2, 0.8) if is_loose or is_confused else random.triangular(0.3, 1, 0.9)
        detections.append(record(toy.image_id, "ball" if is_confused else toy.name, box, score=round(score, 3)))
    for _ in range(IMAGES // 2):
        box = [random.randrange(WIDTH - 80), random.randrange(HEIGHT - 80), *random.choices(range(24, 80), k=2)]
        score = round(random.triangular(0.02, 0.6, 0.05), 3)
        detections.append(record(random.randint(1, IMAGES), random.choice(list(CLASS_IDS)), box, score=score))
    return detections


def draw_toy(pen: ImageDraw.ImageDraw, name: str, x: float, y: float, size: float, color: str) -> None:
    corners = (x, y, x + size, y + size)
    if name == "ball":
        pen.ellipse(corners, fill=color)
    elif name == "ring":
        pen.ellipse(corners, outline=color, width=round(size / 4))
    elif name == "tile":
        pen.rounded_rectangle(corners, size / 6, fill=color)
    elif name == "cone":
        pen.polygon([(x + size / 2, y), (x + size, y + size), (x, y + size)], fill=color)
    else:
        spokes = [(size / (4 if i % 2 else 2), i * math.pi / 8) for i in range(16)]
        pen.polygon([(x + size / 2 + r * math.cos(a), y + size / 2 + r * math.sin(a)) for r, a in spokes], fill=color)


def draw_image(image_id: int, toys: list[Toy]) -> Image.Image:
    """Draw at twice the size and shrink, for smooth edges."""
    gradient = Image.linear_gradient("L").resize((2 * WIDTH, 2 * HEIGHT))
    image = ImageOps.colorize(gradient, *FLOORS[image_id // 2 % len(FLOORS)])
    pen = ImageDraw.Draw(image)
    for toy in toys:
        x, y, size, _ = (2 * number for number in toy.box)
        draw_toy(pen, toy.name, x + 6, y + 8, size, "#252a30")  # its shadow
        draw_toy(pen, toy.name, x, y, size, toy.color)
    return ImageEnhance.Brightness(image.reduce(2)).enhance(0.45 if is_night(image_id) else 1)


def write_json(name: str, content: object) -> None:
    one_record_per_line = json.dumps(content).replace("}, {", "},\n{")
    (FOLDER / f"{name}.json").write_text(one_record_per_line + "\n", encoding="utf-8", newline="\n")


def main() -> None:
    random = Random(1)
    scenes = {image_id: place_toys(image_id, random) for image_id in range(1, IMAGES + 1)}
    toys = [toy for scene in scenes.values() for toy in scene]
    write_json("truth", label(toys))
    for name, model in MODELS.items():
        write_json(name, detect(toys, model, random))
    (FOLDER / "images").mkdir(exist_ok=True)
    for image_id, scene in scenes.items():
        draw_image(image_id, scene).save(FOLDER / "images" / f"{image_id:03}.jpg", quality=90)


if __name__ == "__main__":
    main()
