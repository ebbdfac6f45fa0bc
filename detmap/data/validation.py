"""The one place where columns are checked, whatever they were read from. Shapes are checked as they are made."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NoReturn

import numpy as np

from detmap._utils import parallel
from detmap._utils.arrays import Flags, Floats
from detmap.data.boxes import BOX_FORMATS, Boxes
from detmap.data.dataset import Annotations, Detections, GroundTruth
from detmap.errors import InputError, Option, Phrase, more_like_it

LARGEST_COORDINATE = 1e15  # far past any image, and small enough that no area overflows
WITHOUT_SCORES = Phrase("For precision, recall and F1 without scores, evaluate with ", Option(no_scores=True), ".")


def validate_ground_truth(ground_truth: GroundTruth) -> None:
    """Refuse a ground truth without images, or with an impossible box or area."""
    if not len(ground_truth.images):
        raise InputError(f"{ground_truth.origin.name} has no images, so there is nothing to score against.")
    boxes, parts = ground_truth.boxes, parallel.row_ranges(len(ground_truth), parallel.CHEAP)
    if not all(parallel.map_parallel(lambda rows: _are_valid(boxes[rows]), parts)):
        _refuse_boxes(ground_truth, allow_negative_sizes=False)
    if ground_truth.area is not None:
        is_impossible = (ground_truth.area < 0) | np.isinf(ground_truth.area)
        if is_impossible.any():
            refuse_rows(
                ground_truth, is_impossible, "area", ground_truth.area, "An area is a finite number, not below zero."
            )


def validate_detections(detections: Detections, allow_negative_sizes: bool = False) -> None:
    """Refuse detections with an impossible box or score."""
    boxes, score, parts = detections.boxes, detections.score, parallel.row_ranges(len(detections), parallel.CHEAP)
    if all(parallel.map_parallel(lambda rows: _are_valid(boxes[rows]) and np.isfinite(score[rows]).all(), parts)):
        return
    if not _are_valid(boxes):
        _refuse_boxes(detections, allow_negative_sizes)
    if not (is_finite := np.isfinite(score)).all():
        remedies = [WITHOUT_SCORES] if np.isnan(score).all() else []
        refuse_rows(detections, ~is_finite, "score", score, "Every detection needs a finite score.", *remedies)


def without_scores(detections: Detections) -> Detections:
    """Give every detection the score 1. Say so if their scores differed, since the weak ones now count in full."""
    scores = detections.score[~np.isnan(detections.score)]
    if len(scores) and scores.min() < scores.max():
        detections = detections.with_notice(
            f"The scores were not used: every detection counts, down to {scores.min():g}."
        )
    return replace(detections, score=np.ones(len(detections)), score_column=None)


@contextmanager
def naming_no_scores(read_without_scores: Callable[[], object]) -> Iterator[None]:
    """Add the remedy for missing scores to a refusal of rows that can be read without them."""
    try:
        yield
    except InputError as error:
        try:
            read_without_scores()
        except InputError:
            raise error from None
        raise InputError(error.problem, *error.remedies, WITHOUT_SCORES, location=error.location) from None


def refuse_rows(
    annotations: Annotations, is_bad: Flags, word: str, values: Floats, *remedies: str | Phrase
) -> NoReturn:
    """Refuse the first row marked in `is_bad`, showing its value."""
    row = int(is_bad.argmax())
    numbers = np.atleast_1d(values[row])
    shown = ", ".join(repr(number).removesuffix(".0") for number in numbers.tolist())
    if np.isnan(numbers[0]):
        shown = "missing or NaN"
    elif values.ndim > 1:
        shown = f"[{shown}]"
    raise InputError(
        f"{word} is {shown}{more_like_it(int(is_bad.sum()))}.", *remedies, location=annotations.location(row)
    )


def _refuse_boxes(annotations: Annotations, allow_negative_sizes: bool) -> None:
    """Refuse the first box that is out of range, or else the first with a negative size. There must be one."""
    boxes, word = annotations.boxes, annotations.origin.box_word
    is_out_of_range = ~(np.abs(boxes.values).max(axis=1) <= LARGEST_COORDINATE)
    if is_out_of_range.any():
        advice = f"A box needs four finite numbers, none beyond {LARGEST_COORDINATE:g}."
        refuse_rows(annotations, is_out_of_range, word, boxes.values, advice)
    if not allow_negative_sizes:
        refuse_rows(annotations, np.minimum(*boxes.sizes()) < 0, word, boxes.values, *_on_negative_sizes(annotations))


def _on_negative_sizes(annotations: Annotations) -> Iterator[str | Phrase]:
    """Yield the remedies for a box of negative size."""
    yield f"Read as {annotations.boxes.box_format}, its size is negative."
    if annotations.origin.has_fixed_box_format:
        yield "Correct the box."
        return
    option = Option("box_format" if isinstance(annotations, Detections) else "gt_box_format")
    yield Phrase("Correct the box, or name its format with ", option, ".")
    if isinstance(annotations, Detections):
        yield from (Phrase("No size is negative with ", each, ".") for each in _valid_formats(annotations))


def _valid_formats(detections: Detections) -> Iterator[Option]:
    """Yield the options with which no box would have a negative size."""
    values = detections.boxes.values
    moved = {}
    if detections.score_column is not None:
        other_values, other_score = detections.with_other_score_column()
        if np.abs(other_score).max() <= 1 < np.abs(detections.score).max():
            values = other_values
            moved = {"score_column": "last" if detections.score_column == "first" else "first"}
    valid = [box_format for box_format in BOX_FORMATS if _are_valid(Boxes(values, box_format))]
    if detections.boxes.box_format in valid:
        yield Option(**moved)
    else:
        yield from (Option(**moved, box_format=box_format) for box_format in valid)


def _are_valid(boxes: Boxes) -> bool:
    return not any(boxes.count_odd(LARGEST_COORDINATE))


def are_tame(coordinates: Floats) -> bool:
    """Tell whether all coordinates are finite and within the limit. There must be at least one."""
    return bool(coordinates.min() >= -LARGEST_COORDINATE and coordinates.max() <= LARGEST_COORDINATE)
