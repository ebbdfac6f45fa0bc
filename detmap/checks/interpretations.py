"""The usual mistakes in how a file is read: its box format, its unit, its score column and its class numbers."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import product
from typing import Any, NamedTuple, cast

from detmap._utils.frozen import replace
from detmap.data.boxes import BOX_FORMATS, LARGEST_NORMALIZED, Boxes
from detmap.data.dataset import Annotations
from detmap.data.options import Options
from detmap.detection.align import Inputs
from detmap.detection.align_classes import counts_from_one

Choices = dict[str, Any]  # values for some of the `ReadOptions`

_ODD_ROWS, _ROWS_LOOKED_AT = 0.02, 200
_ALTERNATIVES = (BOX_FORMATS, (False, True), ("first", "last"))
_MEANINGS: dict[object, str] = {
    "xywh": "boxes as a corner and a size",
    "xyxy": "boxes as corners",
    "cxcywh": "boxes as a center and a size",
    "yxyx": "boxes as corners with y first",
    True: "coordinates as normalized",
    False: "coordinates as pixels",
    "first": "score before the box",
    "last": "score after the box",
}


class Interpretation(NamedTuple):
    """Another way to read the inputs."""

    meaning: str  # completes "AP is 0.9 with ..."
    apply: Callable[[Inputs], Inputs]
    options: Choices  # that select it; empty if the file itself has to change
    options_as_read: Choices  # that confirm how the inputs were read
    is_evident: bool = False  # the numbers alone show it: as pixels, every box would be a speck in one corner

    def then(self, other: "Interpretation") -> "Interpretation":
        """Combine two interpretations."""
        return Interpretation(
            f"{self.meaning} and {other.meaning}",
            lambda inputs: other.apply(self.apply(inputs)),
            self.options | other.options if self.options else {},
            self.options_as_read | other.options_as_read,
        )


def box_interpretations(sample: Inputs) -> Iterator[Interpretation]:
    """Yield the other interpretations of either input's boxes that the options and the numbers allow."""
    detections, ground_truth, given = sample.detections, sample.ground_truth, sample.options
    own: Choices = {"box_format": detections.boxes.box_format, "normalized": detections.boxes.is_normalized}
    if detections.score_column:
        own["score_column"] = detections.score_column
    for choices, changes in _other_choices(own, given):
        apply = partial(_reread_detections, choices)
        if _is_possible(apply(sample).detections):
            options, as_read = _to_pass(choices, changes, sample), _to_pass(own, changes, sample)
            options = {} if "box_format" in changes and detections.origin.has_fixed_box_format else options
            yield Interpretation(f"its {_meaning(changes)}", apply, options, as_read, changes.get("normalized", False))
    if given.get("box_format") is None and detections.boxes.box_format in ("xywh", "cxcywh"):
        yield Interpretation("x and y swapped", _swap_axes, {}, _to_pass(own, {"box_format": None}, sample))
    if ground_truth.origin.lacks_box_format:  # `box_format` applies to a plain-text ground truth too
        given = {**given, "gt_box_format": given.get("gt_box_format") or given.get("box_format")}
    own = {"gt_box_format": ground_truth.boxes.box_format, "gt_normalized": ground_truth.boxes.is_normalized}
    for choices, changes in _other_choices(own, given):
        apply = partial(_reread_ground_truth, choices)
        if _is_possible(apply(sample).ground_truth):
            meaning, as_read = f"the ground truth's {_meaning(changes)}", {name: own[name] for name in changes}
            options = {} if "gt_box_format" in changes and ground_truth.origin.has_fixed_box_format else changes
            yield Interpretation(meaning, apply, options, as_read, changes.get("gt_normalized", False))


def class_interpretations(inputs: Inputs) -> Iterator[Interpretation]:
    """Yield the other interpretations of the detections' classes, if those are numbers that no option translates."""
    own, given = inputs.detections.classes, inputs.options
    is_settled = given.get("class_offset") is not None or given.get("class_map") is not None
    if is_settled or own.names is not None or not all(isinstance(key, int) for key in own.ids):
        return
    offset = -1 if counts_from_one(inputs.ground_truth, inputs.detections, given) else 0
    others: dict[str, Choices] = {
        "each class number one higher": {"class_offset": offset + 1},
        "each class number one lower": {"class_offset": offset - 1},
        "classes translated between COCO's 80 and its 91": {"class_map": "coco80"},
        "COCO's 80 classes counted from 1": {"class_offset": -1, "class_map": "coco80"},
    }
    for meaning, choices in others.items():
        yield Interpretation(meaning, partial(_reread_classes, choices), choices, {"class_offset": offset})


def _other_choices(own: Choices, given: Mapping[str, object]) -> Iterator[tuple[Choices, Choices]]:
    """Yield each other combination of the options that were not given, and the part of it that differs from `own`."""
    alternatives = [
        next(each for each in _ALTERNATIVES if value in each) if given.get(name) is None else [value]
        for name, value in own.items()
    ]
    for values in product(*alternatives):
        choices = dict(zip(own, values, strict=True))
        if choices != own:
            yield choices, {name: value for name, value in choices.items() if value != own[name]}


def _reread_detections(choices: Choices, inputs: Inputs) -> Inputs:
    detections = inputs.detections
    is_moved = choices.get("score_column") != detections.score_column
    values, score = detections.with_other_score_column() if is_moved else (detections.boxes.values, detections.score)
    boxes = Boxes(values, choices["box_format"], choices["normalized"])
    return replace(inputs, detections=replace(detections, boxes=boxes, score=score))


def _reread_ground_truth(choices: Choices, inputs: Inputs) -> Inputs:
    boxes = Boxes(inputs.ground_truth.boxes.values, choices["gt_box_format"], choices["gt_normalized"])
    return replace(inputs, ground_truth=replace(inputs.ground_truth, boxes=boxes))


def _reread_classes(choices: Choices, inputs: Inputs) -> Inputs:
    return replace(inputs, options=cast(Options, {**inputs.options, "ignore_unknown": True, **choices}))


def _swap_axes(inputs: Inputs) -> Inputs:
    boxes = replace(inputs.detections.boxes, values=inputs.detections.boxes.values.take([1, 0, 3, 2], axis=1))
    return replace(inputs, detections=replace(inputs.detections, boxes=boxes))


def _is_possible(annotations: Annotations) -> bool:
    """Tell whether the boxes fit their unit and have no negative size, apart from a few such as a weak model gives."""
    boxes = annotations.boxes[:: len(annotations) // _ROWS_LOOKED_AT + 1]
    large, negative = boxes.count_odd(LARGEST_NORMALIZED)
    odd_rows = _ODD_ROWS * len(boxes.values)
    return (large <= odd_rows) == boxes.is_normalized and negative <= odd_rows


def _meaning(changes: Choices) -> str:
    return " and ".join(_MEANINGS[value] for value in changes.values())


def _to_pass(choices: Choices, changes: Choices, inputs: Inputs) -> Choices:
    """Return the options that a user must pass to get `choices`.

    For text files that is all of them, since one option can change another's default and the ground truth's format.
    """
    options = {name: value for name, value in choices.items() if "score_column" in choices or name in changes}
    gt_box_format = inputs.ground_truth.boxes.box_format
    if inputs.ground_truth.origin.lacks_box_format and options.get("box_format", gt_box_format) != gt_box_format:
        options["gt_box_format"] = gt_box_format
    return options
