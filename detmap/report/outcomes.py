"""The detections and objects that a page draws, as columns. outcomes.js works out their outcomes at each threshold."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from detmap._utils import display
from detmap._utils.arrays import Counts, Floats, Indices
from detmap.analysis.error_analysis import NO_ERROR, Diagnosis, Error
from detmap.analysis.pairing import NO_ROW, Pairing, rows_of, take
from detmap.data.dataset import Annotations
from detmap.detection.score_threshold import lowest_scores
from detmap.report.outlines import outlines_of
from detmap.report.page_data import packed, tally
from detmap.report.page_images import PageImages


class Outcomes:
    """Columns over all detections and all objects of one model, at any score.

    Attributes:
        is_judged: Marks the true and false positives.
        error: The error type of each false positive, and NO_ERROR for the other detections.
        object: For each detection, the object that it matched or lies near, or NO_ROW. `iou` is their IoU.
        near_at: For each object, the best score of a classification or localization error on it, or minus infinity.
        near_error: The type of that error, which explains why the object may be missed.
    """

    def __init__(self, pairing: Pairing, diagnosis: Diagnosis) -> None:
        self.pairing, sweeps = pairing, pairing.sweeps
        self.is_judged = sweeps.is_true_positive | sweeps.is_false_positive
        self.error = np.where(sweeps.is_false_positive, diagnosis.error, NO_ERROR)
        self.object, self.iou = diagnosis.near_object.copy(), diagnosis.near_iou.astype(np.float32)
        found = pairing.matched.where(sweeps.is_true_positive[pairing.matched.detection])
        self.object[found.detection], self.iou[found.detection] = found.object, found.iou
        fixes = diagnosis.best_fixes(pairing)
        self.near_at = np.append(pairing.matches.score, -np.inf)[fixes]
        self.near_error = np.append(diagnosis.error, np.uint8(0))[fixes]

    def boxes_per_image(self) -> Counts:
        matches = self.pairing.matches
        images = np.append(matches.image[self.is_judged], matches.object_image[self.pairing.is_counted])
        return np.bincount(images, minlength=len(matches.images))

    def error_scores(self, only: Floats | None) -> dict[str, object]:
        """Gather the scores that count each type of error. The false positives that are in no tally are background."""
        score = self.pairing.matches.score
        explained_at = np.maximum(self.pairing.found_at, self.near_at)[self.pairing.is_counted]
        return {
            "near": [tally(np.sort(score[self.error == error]), only) for error in range(Error.BACKGROUND)],
            "explained": tally(np.sort(explained_at[explained_at > -np.inf]), only),
        }


class ShownOutcomes:
    """The outcomes in a page's images. `detections` lists their rows by falling score, and `objects` by falling size.

    `image_index`, `detection_index` and `object_index` convert rows to the indices that the page uses.
    """

    def __init__(self, outcomes: Outcomes, page_images: PageImages) -> None:
        self._outcomes, self._page_images = outcomes, page_images
        self._pairing = pairing = outcomes.pairing
        self.images = np.array(list(page_images.shown), np.int32)
        self.image_index = _numbered(self.images, len(pairing.matches.images))
        is_shown = self.image_index < len(self.images)
        rows = rows_of(outcomes.is_judged & is_shown[pairing.matches.image])
        self.detections = rows[np.argsort(-pairing.matches.score[rows], kind="stable")]
        rows = rows_of(pairing.is_counted & is_shown[pairing.matches.object_image])
        self.objects = rows[np.argsort(-pairing.ground_truth.boxes[rows].areas(), kind="stable")]
        self.detection_index = _numbered(self.detections, len(pairing.detections))
        self.object_index = _numbered(self.objects, len(pairing.ground_truth))

    def to_data(self) -> dict[str, object]:
        outcomes, pairing, matches, rows = self._outcomes, self._pairing, self._pairing.matches, self.detections
        detections = _all_packed(
            label=matches.label[rows],
            score=matches.score[rows],
            error=outcomes.error[rows],
            object=np.append(self.object_index, NO_ROW)[outcomes.object[rows]],
            iou=outcomes.iou[rows],
        )
        objects = _all_packed(
            label=matches.object_label[self.objects],
            foundAt=pairing.found_at[self.objects],
            nearAt=outcomes.near_at[self.objects],
            error=outcomes.near_error[self.objects],
        )
        return {
            "labels": [display.printable(matches.classes.title(label)) for label in range(len(matches.classes))],
            "byClass": packed(lowest_scores(pairing.threshold, len(matches.classes))),
            "detections": detections | self._shapes(pairing.detections, rows),
            "objects": objects | self._shapes(pairing.ground_truth, self.objects),
            "overlaps": self._overlaps(),
        }

    def _shapes(self, annotations: Annotations, rows: Indices) -> dict[str, object]:
        images = self.image_index[annotations.image[rows]]
        frames = np.array([each.frame for each in self._page_images.shown.values()]).reshape(-1, 2)
        factors = frames[images] if annotations.boxes.is_normalized else np.ones((len(rows), 2))
        boxes = (annotations.boxes[rows].as_xywh() * np.tile(factors, 2)).clip(-1e9, 1e9)
        is_visible = self._page_images.is_visible(annotations.image[rows], boxes)
        paths = None if annotations.shapes is None else list(map(_svg_path, outlines_of(annotations, rows), factors))
        return _all_packed(image=images, box=boxes.astype(np.float32), isVisible=is_visible) | {"path": paths}

    def _overlaps(self) -> dict[str, object]:
        """List each false positive on an object of another class, in all images, in the order of matching."""
        pairing, matches = self._pairing, self._pairing.matches
        pairs = pairing.across_classes(pairing.sweeps.is_false_positive, pairing.is_counted)
        starts = np.cumsum(np.diff(pairs.detection, prepend=NO_ROW) != 0)
        detections, objects, _ = take(pairs, np.lexsort((-pairs.iou, starts)))
        return _all_packed(
            detection=self.detection_index[detections],
            object=self.object_index[objects],
            score=matches.score[detections],
            foundAt=pairing.found_at[objects],
            truth=matches.object_label[objects],
            predicted=matches.label[detections],
        )


def _all_packed(**columns: NDArray[Any]) -> dict[str, object]:
    return {name: packed(column) for name, column in columns.items()}


def _numbered(first: Indices, count: int) -> Indices:
    """Number `count` rows from 0, starting with the rows `first`. The others get distinct higher numbers."""
    numbers = np.arange(len(first), len(first) + count, dtype=np.int32)
    numbers[first] = np.arange(len(first))
    return numbers


def _svg_path(outline: list[Floats], factors: Floats) -> str:
    lines = (" ".join(map(str, (line * factors).round(1).ravel().tolist())) for line in outline)
    return "M" + "M".join(lines)
