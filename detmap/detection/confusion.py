"""A confusion matrix, stored as its cells that are not 0."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from detmap._utils import display
from detmap._utils.arrays import Counts, Flags, Indices
from detmap.detection.score_threshold import PlainThreshold

BACKGROUND, OTHERS = "(background)", "(other classes)"
MOST_CLASSES_PRINTED = 12
MOST_CLASSES_IN_JSON = 200


@dataclass(frozen=True, eq=False)
class Confusion:
    """A confusion matrix, with a row per true class and a column per predicted class.

    Attributes:
        labels: The classes. For a detector, the last one is the background.
        ground_truth: The row of each cell that is not 0.
        predicted: The column of each such cell.
        count: The value of each such cell. `matrix` has all cells as a square array.
    """

    labels: list[str]
    ground_truth: Counts
    predicted: Counts
    count: Counts
    title: str = "Confusion matrix"
    iou: float | None = None
    threshold: PlainThreshold | None = None

    @classmethod
    def of(
        cls,
        labels: list[str],
        ground_truth: Indices | Counts,
        predicted: Indices | Counts,
        title: str = "Confusion matrix",
    ) -> Self:
        """Count pairs of indices into `labels`."""
        cells, count = np.unique(ground_truth.astype(np.int64) * len(labels) + predicted, return_counts=True)
        return cls(labels, *np.divmod(cells, len(labels)), count, title)

    @property
    def has_background(self) -> bool:
        return self.iou is not None

    @property
    def _class_count(self) -> int:
        return len(self.labels) - 1 if self.has_background else len(self.labels)

    @cached_property
    def matrix(self) -> Counts:
        matrix = np.zeros((len(self.labels), len(self.labels)), np.int64)
        np.add.at(matrix, (self.ground_truth, self.predicted), self.count)
        return matrix

    def mix_ups(self, most: int) -> list[dict[str, Any]]:
        """List the most common confusions between two classes.

        Args:
            most: The largest number of entries to return.

        Returns:
            One dict per confusion, with the keys `truth`, `predicted` and `count`.

        Example:
            >>> import detmap
            >>> result = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
            >>> detmap.analysis.confusion_matrix(result, 0.3).mix_ups(5)
            []
        """
        cells = np.flatnonzero(self._is_mix_up())
        return self._cells(cells[np.argsort(-self.count[cells], kind="stable")[:most]])

    def most_confused(self, most: int) -> tuple[list[str], Counts]:
        """Return the labels and the matrix of the `most` classes that are confused most, with all others as one."""
        classes = self._class_count
        if classes <= most:
            return self.labels, self.matrix
        weight = self.count * np.where(self._is_mix_up(), 1, 1e-9)  # of classes never confused, keep the largest
        involved = sum(np.bincount(axis, weight, len(self.labels)) for axis in (self.ground_truth, self.predicted))
        kept = np.sort(np.argsort(-np.asarray(involved)[:classes], kind="stable")[:most])
        index = np.full(len(self.labels), most)
        index[kept] = np.arange(most)
        index[classes:] = most + 1
        labels = [*(self.labels[label] for label in kept), OTHERS, *self.labels[classes:]]
        return labels, Confusion(labels, index[self.ground_truth], index[self.predicted], self.count).matrix

    def _is_mix_up(self) -> Flags:
        are_classes = np.maximum(self.ground_truth, self.predicted) < self._class_count
        return are_classes & np.not_equal(self.ground_truth, self.predicted)

    def _cells(self, cells: NDArray[np.intp] | slice) -> list[dict[str, Any]]:
        columns = (column[cells].tolist() for column in (self.ground_truth, self.predicted, self.count))
        return [
            {"truth": self.labels[ground_truth], "predicted": self.labels[predicted], "count": count}
            for ground_truth, predicted, count in zip(*columns, strict=True)
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return the matrix as plain data. Beyond 200 classes, `matrix` is None and only `cells` has the counts."""
        is_small = self._class_count <= MOST_CLASSES_IN_JSON
        return {
            "iou": self.iou,
            "threshold": self.threshold,
            "labels": list(self.labels),
            "matrix": self.matrix.tolist() if is_small else None,
            "cells": self._cells(slice(None)),
        }

    def __str__(self) -> str:
        if self._class_count > MOST_CLASSES_PRINTED:
            mix_ups = self.mix_ups(20)
            table = display.table(display.records(mix_ups), (0, 1)) if mix_ups else "none"
            return f"{self.title}: the most common confusions\n{table}"
        rows = [[label, *row] for label, row in zip(self.labels, self.matrix.tolist(), strict=True)]
        return self.title + "\n" + display.table([["true \\ predicted", *self.labels], *rows])
