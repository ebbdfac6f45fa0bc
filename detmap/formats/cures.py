"""Where boxes have negative sizes, find the other readings under which none has."""

import numpy as np

from detmap.boxes import LAYOUTS, Boxes
from detmap.dataset import Detections


def cures(detections: Detections) -> str:
    """A sentence to end the refusal with, or nothing."""
    boxes, score = detections.boxes, detections.score
    if not np.isfinite(boxes.values).all() or _is_sound(boxes):
        return ""
    flags = [f"--box-format {layout}" for layout in LAYOUTS if _is_sound(Boxes(boxes.values, layout))]
    if detections.score_column is not None:
        is_first = detections.score_column == "first"
        values, other_score = detections.with_other_score_column()
        if np.abs(other_score).max() <= 1 < np.abs(score).max():
            column = f"--score-column {'last' if is_first else 'first'}"
            layouts = [layout for layout in LAYOUTS if _is_sound(Boxes(values, layout))]
            flags = [column] if boxes.layout in layouts else [f"{column} --box-format {each}" for each in layouts]
    return f"\nNo size is negative with {', or '.join(flags)}." if flags else ""


def _is_sound(boxes: Boxes) -> bool:
    with np.errstate(all="ignore"):
        return bool(np.minimum(*boxes.sides()).min(initial=0) >= 0)
