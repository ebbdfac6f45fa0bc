"""Simulate a ground truth and a plausible detector's output."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

WIDTH, HEIGHT = 640, 480


@dataclass(frozen=True)
class Proportions:
    images: int
    classes: int
    objects_per_image: float
    detections_per_image: int
    typical_side: float = 65.0
    iou_type: str = "bbox"
    rounded: bool = False  # two decimals for boxes and three for scores, so scores tie
    sloppiness: float = 1.0  # multiplies the detector's errors in position and size


PROPORTIONS = {
    "small": Proportions(100, 80, 7.4, 100),
    "weak": Proportions(100, 80, 7.4, 100, sloppiness=3.1),  # as after a first epoch
    "coco": Proportions(5_000, 80, 7.4, 100),
    "dense": Proportions(3_000, 1, 147, 300, typical_side=30),  # retail shelves, crowds
    "longtail": Proportions(10_000, 1_203, 12.3, 300),
    "large": Proportions(50_000, 80, 7.4, 100, rounded=True),
    "masks": Proportions(2_000, 80, 7.4, 60, iou_type="segm"),
    "pose": Proportions(5_000, 1, 2.2, 20, typical_side=120, iou_type="keypoints"),
    "tenfold": Proportions(50_000, 80, 7.4, 100),
    "one-class": Proportions(5_000, 1, 7.4, 100),
    "one-image": Proportions(1, 1, 100_000, 100_000, typical_side=8),
    "empty-images": Proportions(1_000_000, 80, 0.1, 1),
    "few-detections": Proportions(5_000, 80, 7.4, 5),
    "voc": Proportions(4_952, 20, 3.0, 100, typical_side=130),
}


@dataclass(frozen=True)
class Boxes:
    """Rows sorted by image; `source` is the ground-truth row a detection imitates, or -1."""

    image: np.ndarray
    label: np.ndarray
    xywh: np.ndarray
    score: np.ndarray
    source: np.ndarray

    def rows_by_image(self, images: int) -> list[range]:
        starts = np.searchsorted(self.image, np.arange(images + 1))
        return [range(a, b) for a, b in pairwise(starts)]


def random_labels(rng: np.random.Generator, scene: Proportions, count: int) -> np.ndarray:
    weights = 1 / np.arange(1, scene.classes + 1) ** 1.1
    return rng.choice(scene.classes, count, p=weights / weights.sum())


def random_boxes(rng: np.random.Generator, scene: Proportions, count: int) -> np.ndarray:
    side = rng.lognormal(np.log(scene.typical_side), 0.9 if scene.classes > 1 else 0.35, count)
    stretch = rng.lognormal(0, 0.35, count)
    size = np.clip(np.c_[side * stretch, side / stretch], 3, [WIDTH - 2, HEIGHT - 2])
    return np.c_[rng.random((count, 2)) * ([WIDTH, HEIGHT] - size), size]


def make_truth(rng: np.random.Generator, scene: Proportions) -> Boxes:
    spread = 1.2 if scene.objects_per_image < 50 else 12
    counts = rng.negative_binomial(spread, spread / (spread + scene.objects_per_image), scene.images)
    image = np.repeat(np.arange(scene.images), counts)
    count = len(image)
    themes = random_labels(rng, scene, scene.images * 3).reshape(-1, 3)
    label = themes[image, rng.integers(0, 3, count)]
    xywh = random_boxes(rng, scene, count).round(2)
    return Boxes(image, label, xywh, np.ones(count), np.arange(count))


def make_detections(rng: np.random.Generator, scene: Proportions, truth: Boxes) -> Boxes:
    """One good guess for most objects, sloppier repeats, and background noise up to the cap."""
    found = np.flatnonzero(rng.random(len(truth.image)) < 0.88)
    repeats = np.repeat(truth.source, rng.poisson(3.0 if scene.classes > 1 else 0.6, len(truth.image)))
    source = np.r_[found, repeats]
    sloppiness = scene.sloppiness * np.r_[rng.gamma(2.5, 0.028, len(found)), rng.gamma(3, 0.07, len(repeats))]
    xywh = truth.xywh[source].copy()
    xywh[:, :2] += xywh[:, 2:] * rng.normal(size=(len(source), 2)) * sloppiness[:, None]
    xywh[:, 2:] *= np.exp(rng.normal(size=(len(source), 2)) * sloppiness[:, None])
    confused = rng.random(len(source)) < np.r_[np.full(len(found), 0.06), np.full(len(repeats), 0.4)]
    label = np.where(confused, random_labels(rng, scene, len(source)), truth.label[source])
    score = np.r_[rng.beta(3, 1.6, len(found)), rng.beta(1.2, 5, len(repeats))]

    noise = scene.images * scene.detections_per_image
    image = np.r_[truth.image[source], np.repeat(np.arange(scene.images), scene.detections_per_image)]
    label = np.r_[label, random_labels(rng, scene, noise)]
    xywh = np.r_[xywh, random_boxes(rng, scene, noise)].astype(np.float32).astype(float)
    score = np.r_[score, rng.beta(0.6, 16, noise)].astype(np.float32).astype(float)
    source = np.r_[source, np.full(noise, -1)]
    if scene.rounded:
        xywh, score = xywh.round(2), score.round(3)

    order = np.lexsort((-score, image))
    rank = np.arange(len(order)) - np.searchsorted(image[order], image[order])
    keep = order[rank < scene.detections_per_image]
    return Boxes(image[keep], label[keep], xywh[keep], score[keep], source[keep])
