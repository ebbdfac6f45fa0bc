"""Precision and recall as Ultralytics prints them: at the one score where the mean F1 of the classes peaks."""

import numpy as np

from detmap.arrays import Floats, Indices
from detmap.detection.accumulate import Ranking

SCORES = np.linspace(0, 1, 1000)
SMOOTHING = 101  # scores, in a moving mean


def at_best_f1(
    ranking: Ranking, classes: Indices, threshold: int, area: int, cap: int, weights: Indices | None
) -> tuple[Floats, Floats]:
    """The precision and recall of each of `classes`, which have objects. `weights` are per image."""
    if not len(classes):
        return np.empty(0), np.empty(0)
    objects = ranking.matches.objects_per_class(area, weights)[classes]
    precision, recall = np.zeros((2, len(classes), len(SCORES)))
    for column, (score, is_hit) in enumerate(ranking.judged(classes, threshold, area, cap, weights)):
        if len(score):
            # Only the detections on either side of a sampled score matter.
            after = np.searchsorted(-score, -SCORES[::-1], side="right")
            is_near = np.zeros(len(score) + 1, bool)
            is_near[after] = is_near[after - 1] = True
            near = np.flatnonzero(is_near[:-1])
            hits = np.searchsorted(np.flatnonzero(is_hit), near, side="right")
            precision[column] = np.interp(-SCORES, -score[near], hits / (near + 1), left=1)
            recall[column] = np.interp(-SCORES, -score[near], hits / objects[column], left=0)
    f1 = (2 * precision * recall / (precision + recall + 1e-16)).mean(axis=0)
    best = np.convolve(np.pad(f1, SMOOTHING // 2, "edge"), np.ones(SMOOTHING) / SMOOTHING, "valid").argmax()
    return precision[:, best], recall[:, best]
