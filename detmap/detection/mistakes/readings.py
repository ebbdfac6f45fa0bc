"""The usual ways in which a file is meant otherwise than it is read."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np

from detmap.boxes import LAYOUTS, Boxes, Layout
from detmap.formats.sides import Sides

_LARGEST_FRACTION = 2  # a box may reach past the edge
_LAYOUT_WORDS = {
    "xywh": "a corner and a size",
    "xyxy": "corners",
    "cxcywh": "a centre and a size",
    "yxyx": "corners with y first",
}


class OtherReading(NamedTuple):
    meaning: str  # follows "with"
    about: Literal["boxes", "classes"]
    apply: Callable[[Sides], Sides]
    flags: str | None  # None where only a changed file gives it
    flags_as_written: str


class _BoxReading(NamedTuple):
    """Named as the keywords are."""

    box_format: Layout
    normalized: bool
    score_column: Literal["first", "last"] | None


def box_readings(sides: Sides, sample: Sides) -> Iterator[OtherReading]:
    """Those that no flag has settled, and that the numbers in `sample` allow."""
    detections = sides.detections
    own = _BoxReading(detections.boxes.layout, detections.boxes.is_normalized, detections.score_column)
    choices = LAYOUTS, (False, True), ("first", "last") if own.score_column else (None,)
    is_open = [sides.reading.get(keyword) is None for keyword in own._fields]
    for other in map(_BoxReading._make, product(*(choices[at] if is_open[at] else [own[at]] for at in range(3)))):
        apply = partial(_with_boxes_read, other)
        if other != own and _is_possible(apply(sample).detections.boxes):
            changed = [keyword for keyword in own._fields if getattr(other, keyword) != getattr(own, keyword)]
            meaning = " and ".join(_meaning(keyword, other) for keyword in changed)
            yield OtherReading(meaning, "boxes", apply, _flags(other, changed, sides), _flags(own, changed, sides))
    if is_open[0] and own.box_format in ("xywh", "cxcywh"):
        yield OtherReading("x and y swapped", "boxes", _transposed, None, _flags(own, ["box_format"], sides))
    if is_open[0] and sides.reading.get("gt_box_format") is None:
        yield from _truth_readings(sample)


def class_readings(sides: Sides) -> Iterator[OtherReading]:
    own, reading = sides.detections.classes, sides.reading
    is_settled = reading.get("class_offset") is not None or reading.get("class_map") is not None
    if is_settled or own.names is not None or not all(isinstance(key, int) for key in own.ids):
        return
    options: list[tuple[str, dict[str, Any]]] = [
        ("each class number one higher", {"class_offset": 1}),
        ("each class number one lower", {"class_offset": -1}),
        ("classes translated between COCO's 80 and its 91", {"class_map": "coco80"}),
        ("COCO's 80 classes counted from 1", {"class_offset": -1, "class_map": "coco80"}),
    ]
    for meaning, keywords in options:
        flags = " ".join(_flag(*item) for item in keywords.items())
        yield OtherReading(meaning, "classes", partial(_with_keywords, keywords), flags, "--class-offset 0")


def _truth_readings(sample: Sides) -> Iterator[OtherReading]:
    own = sample.truth.boxes
    for layout in LAYOUTS:
        if layout != own.layout and _is_possible(replace(own, layout=layout)):
            meaning, flags = f"the ground truth's boxes as {_LAYOUT_WORDS[layout]}", "--gt-box-format {}".format
            yield OtherReading(meaning, "boxes", partial(_with_truth_as, layout), flags(layout), flags(own.layout))


def _with_boxes_read(way: _BoxReading, sides: Sides) -> Sides:
    values, score = sides.detections.boxes.values, sides.detections.score
    if way.score_column != sides.detections.score_column:
        values, score = sides.detections.with_other_score_column()
    boxes = Boxes(values, way.box_format, way.normalized)
    return replace(sides, detections=replace(sides.detections, boxes=boxes, score=score))


def _transposed(sides: Sides) -> Sides:
    boxes = replace(sides.detections.boxes, values=sides.detections.boxes.values.take([1, 0, 3, 2], axis=1))
    return replace(sides, detections=replace(sides.detections, boxes=boxes))


def _with_truth_as(layout: Layout, sides: Sides) -> Sides:
    return replace(sides, truth=replace(sides.truth, boxes=replace(sides.truth.boxes, layout=layout)))


def _with_keywords(keywords: Any, sides: Sides) -> Sides:
    return replace(sides, reading=sides.reading | {"ignore_unknown": True} | keywords)


def _is_possible(boxes: Boxes) -> bool:
    are_fractions = np.abs(boxes.values).max(initial=0) <= _LARGEST_FRACTION
    return bool(are_fractions == boxes.is_normalized and np.minimum(*boxes.sides()).min(initial=0) >= 0)


def _meaning(keyword: str, way: _BoxReading) -> str:
    return {
        "box_format": f"its boxes as {_LAYOUT_WORDS[way.box_format]}",
        "normalized": f"its numbers as {'fractions of the image' if way.normalized else 'pixels'}",
        "score_column": f"the score {way.score_column}",
    }[keyword]


def _flags(way: _BoxReading, changed: list[str], sides: Sides) -> str:
    """In lines of text one flag can change the default of another, and the layout of a ground truth like them."""
    is_text = way.score_column is not None
    flags = {keyword: value for keyword, value in way._asdict().items() if is_text or keyword in changed}
    if "box_format" in flags and sides.truth.origin.unit == "line" and sides.truth.boxes.layout != way.box_format:
        flags["gt_box_format"] = sides.truth.boxes.layout
    return " ".join(_flag(*item) for item in flags.items())


def _flag(keyword: str, value: object) -> str:
    name = keyword.replace("_", "-")
    return f"--{name}" if value is True else f"--no-{name}" if value is False else f"--{name} {value}"
