"""Try other readings of a file whose score is low. None is ever applied unasked."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from detmap.detection.accumulate import rank_matches
from detmap.detection.matching import match
from detmap.detection.mistakes.causes import likely_causes
from detmap.detection.mistakes.chance import chance_of_boxes, chance_of_classes
from detmap.detection.mistakes.readings import OtherReading, box_readings, class_readings
from detmap.detection.mistakes.sample import Trial, draw_sample, with_every_size
from detmap.detection.result import Result
from detmap.detection.summary import summarize
from detmap.errors import InputError
from detmap.formats.cures import FEW_OUTSIDE, MANY_OUTSIDE, share_outside
from detmap.formats.sides import Sides

MULTIPLE = 2
BEYOND_CHANCE, WORTH_A_NOTICE = 1e-7, 0.05  # four objects, all found closely, are just beyond chance
CONFIDENT, FEWEST_OBJECTS = 0.7, 30  # for saying that detections fit nothing
LEAST, DECENT, GOOD = 0.01, 0.15, 0.5  # scores; a bias in a weak detector can make a wrong reading reach the first
NEAR = 0.25  # an overlap


class MisreadError(InputError):
    def __init__(self, name: str, figures: str, advice: str) -> None:
        super().__init__(name, figures, advice)
        self.figures = figures

    def __str__(self) -> str:
        return "{}: {}.\n{}".format(*self.args)


class _Rival(NamedTuple):
    reading: OtherReading
    chance: float


def check_low_score(sides: Sides, result: Result) -> list[str]:
    """Refuse the input if another reading multiplies its score beyond chance. Else name a likely cause, if any."""
    sample = draw_sample(sides)
    if not len(sample.truth):
        return []
    has_boxes = result.protocol.iou_type == "bbox"
    of_boxes = _multiplying(box_readings(sample), sample, Trial.of_boxes) if has_boxes else None
    reread = of_boxes.apply(sample) if of_boxes else sample
    of_classes = _multiplying(class_readings(sample), reread, Trial.of)
    doubts = []
    for reading, chance in _rivals(sides, reread, of_boxes, of_classes):
        is_striking = reading is of_boxes and (trial := Trial.of(reread)) and trial.score >= GOOD
        if (chance < WORTH_A_NOTICE or is_striking) and (figures := _both_figures(sides, reading, result)):
            remedy = f"Pass {reading.flags}" if reading.flags else "Correct the file"
            is_borne_out = chance < WORTH_A_NOTICE and reading is of_boxes and _brings_boxes_inside(sample, reread)
            if chance < BEYOND_CHANCE or is_borne_out:
                advice = f"{remedy} if that is meant, or pass {reading.flags_as_read} to score it as read."
                raise MisreadError(sides.detections.origin.name, figures, advice)
            doubts.append(f"{figures}. On this data that may be chance. {remedy} if that is meant.")
    if not doubts and result.protocol.iou_type in ("segm", "keypoints") and result.truth and result.detections:
        from detmap.detection.mistakes.shapes import check_low_shape_score

        score, is_settled = next(iter(result.metrics.values())) or 0, sides.reading.get("normalized") is not None
        return check_low_shape_score(result.truth, result.detections, score, is_settled)
    if not has_boxes:
        return doubts[:1]
    return _likely_cause(sides, sample, reread) or doubts[:1] or _misfit(reread, of_boxes)


def _multiplying(
    readings: Iterable[OtherReading], sample: Sides, try_out: Callable[[Sides], Trial | None]
) -> OtherReading | None:
    """The reading that scores best on the sample, if it multiplies the score as read."""
    least = MULTIPLE * (as_read.score if (as_read := try_out(sample)) else 0)
    if least >= 1:
        return None
    scored = [(trial.score, reading) for reading in readings if (trial := try_out(reading.apply(sample)))]
    score, best = max(scored, key=lambda each: each[0], default=(0, None))
    return best if score > least else None


def _rivals(
    sides: Sides, reread: Sides, of_boxes: OtherReading | None, of_classes: OtherReading | None
) -> list[_Rival]:
    """The fullest first. Two changes together are as doubtful as the more doubtful one."""

    def for_boxes(trial: Trial | None) -> float:
        return 0 if of_boxes is None or of_boxes.is_evident else chance_of_boxes(trial) if trial else 1

    rivals = []
    if of_classes and (trial := Trial.of(of_classes.apply(reread))):
        chance = max(chance_of_classes(trial, _names_absent_classes(sides)), for_boxes(trial))
        rivals.append(_Rival(of_boxes.then(of_classes) if of_boxes else of_classes, chance))
    if of_boxes:
        rivals.append(_Rival(of_boxes, for_boxes(Trial.of(reread))))
    return rivals


def _brings_boxes_inside(sample: Sides, reread: Sides) -> bool:
    """Evidence apart from the hits: many boxes reach out of their images as read, and few when read otherwise."""
    trials = filter(None, map(Trial.of_boxes, (sample, reread)))
    shares = [share_outside(trial.detections, trial.truth) for trial in trials]
    return len(shares) == 2 and shares[0] >= MANY_OUTSIDE and shares[1] <= FEW_OUTSIDE


def _names_absent_classes(sides: Sides) -> bool:
    """Whether most detections, as read, are of a class that has no objects."""
    truth, found = replace(sides, classes=None).aligned()
    has_objects = np.bincount(truth.label, minlength=len(truth.classes)) > 0
    return 2 * int(has_objects[found.label].sum()) < len(sides.detections)


def _both_figures(sides: Sides, reading: OtherReading, result: Result) -> str | None:
    """On all the data and under the protocol in force; None unless the one multiplies the other there too."""
    name, as_read = next(iter(result.metrics.items()))
    whole = reading.apply(replace(sides, truth=with_every_size(sides.truth)))
    figure = summarize(rank_matches(match(*whole.aligned(), result.protocol))).metrics[name] or 0
    is_multiple = figure > max(MULTIPLE * (as_read or 0), LEAST)
    return f"{name} is {as_read:.3f} as read, but {figure:.3f} with {reading.meaning}" if is_multiple else None


def _likely_cause(sides: Sides, sample: Sides, reread: Sides) -> list[str]:
    as_read, best_so_far = Trial.of_boxes(sample), Trial.of_boxes(reread)
    if as_read is None or best_so_far is None or MULTIPLE * best_so_far.score >= 1:
        return []
    stated = sides.truth.image_sizes
    causes = likely_causes(as_read, has_sizes=stated is not None and bool(np.isfinite(stated).all()))
    trial, cause = max(causes, key=lambda each: each[0].score)
    is_shown = trial.score > max(MULTIPLE * best_so_far.score, DECENT) and chance_of_boxes(trial) < BEYOND_CHANCE
    return [f"The score is low. Most likely {cause}."] if is_shown else []


def _misfit(reread: Sides, of_boxes: OtherReading | None) -> list[str]:
    """Say whether it is the boxes or the classes that do not fit, where no more than that is known."""
    boxes, classes = Trial.of_boxes(reread), Trial.of(reread)
    if boxes is None:
        return []
    confident = np.unique(boxes.detections.image[boxes.detections.score >= CONFIDENT])
    is_confident = 2 * len(confident) > len(boxes.truth.images) and len(boxes.truth) >= FEWEST_OBJECTS
    has_other_classes = boxes.score > MULTIPLE**2 * (classes.score if classes else 0)
    if not (is_confident or has_other_classes):
        return []
    chance = chance_of_boxes(replace(boxes, thresholds=(NEAR, *boxes.thresholds)))
    if chance < BEYOND_CHANCE and has_other_classes:
        read = f" with {of_boxes.meaning} ({of_boxes.flags or 'no flag does that'})" if of_boxes else " as they are"
        return [f"Read{read}, the boxes fit the objects, but their classes do not. Check --names and --class-map."]
    if chance > WORTH_A_NOTICE and is_confident:
        return [
            "The detections are confident, yet fit the objects no better than chance. Unless the model is untrained, "
            "they are of another split, or in a layout or unit that detmap does not know."
        ]
    return []
