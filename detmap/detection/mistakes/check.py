"""Try other readings of a file whose score is low. None is ever applied unasked."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from detmap.dataset import Detections, GroundTruth
from detmap.detection.accumulate import rank_matches
from detmap.detection.matching import match
from detmap.detection.mistakes import chance
from detmap.detection.mistakes.causes import likely_causes
from detmap.detection.mistakes.readings import OtherReading, box_readings, class_readings
from detmap.detection.mistakes.sample import Sample, draw_sample, with_every_size
from detmap.detection.result import Result
from detmap.detection.summary import summarize
from detmap.errors import InputError
from detmap.formats.sides import Sides

MULTIPLE = 2
CONFIDENT = 0.7
_BEATS_CHANCE = {"boxes": chance.boxes_beat_chance, "classes": chance.classes_beat_chance}


def check_low_score(sides: Sides, result: Result) -> list[str]:
    """Refuse the input if another reading multiplies its score beyond chance. Else name a likely cause, if any."""
    few = draw_sample(sides)
    if (sample := _aligned(few)) is None or len(sample.truth) < chance.FEWEST_OBJECTS:
        return []
    name, written = next(iter(result.metrics.items()))
    least = MULTIPLE * sample.score()
    for reading in _better_readings(sides, few, least, are_boxes=result.protocol.iou_type == "bbox"):
        whole = reading.apply(replace(sides, truth=with_every_size(sides.truth)))
        if (figure := _headline(*whole.aligned(), result)) > MULTIPLE * (written or 0):
            remedy = f"Pass {reading.flags}" if reading.flags else "Correct the file"
            raise InputError(
                f"{sides.detections.origin.name}: {name} is {written:.3f} as read, but {figure:.3f} with "
                f"{reading.meaning}.\n"
                f"{remedy} if that is meant, or pass {reading.flags_as_written} to score it as read."
            )
    cause = _likely_cause(sides, sample, least, result)
    return [cause] if cause else []


def _better_readings(sides: Sides, few: Sides, least: float, are_boxes: bool) -> Iterator[OtherReading]:
    """Those that score above `least` on the sample, and not by chance. The best comes first."""
    readings = [*(box_readings(sides, few) if are_boxes else ()), *class_readings(sides)]
    trials = [(sample.score(), sample, each) for each in readings if (sample := _aligned(each.apply(few)))]
    for figure, sample, reading in sorted(trials, key=lambda trial: -trial[0]):
        if figure > least and _BEATS_CHANCE[reading.about](sample):
            yield reading


def _likely_cause(sides: Sides, sample: Sample, least: float, result: Result) -> str | None:
    stated = sides.truth.image_sizes
    has_sizes = result.protocol.iou_type == "bbox" and stated is not None and bool(np.isfinite(stated).all())
    causes = likely_causes(sample.truth, sample.detections, has_sizes)
    trials = [(Sample(sample.truth, cause.undo(sample.truth, sample.detections)), cause) for cause in causes]
    trial, cause = max(trials, key=lambda each: each[0].score())
    if trial.score() > least and chance.boxes_beat_chance(trial):
        return f"The score is low. Most likely {cause.sentence}."
    confident = np.unique(sample.detections.image[sample.detections.score >= CONFIDENT])
    if 2 * len(confident) > len(sample.truth.images) and chance.fits_other_images_as_well(sample):
        return (
            "The detections are confident, yet fit their own images no better than others. Unless the model is "
            "untrained, they are of another split, or number the images differently."
        )
    return None


def _aligned(sides: Sides) -> Sample | None:
    try:
        return Sample(*sides.aligned())
    except InputError:  # a reading that would itself be refused is no rival
        return None


def _headline(truth: GroundTruth, detections: Detections, result: Result) -> float:
    metrics = summarize(rank_matches(match(truth, detections, result.protocol))).metrics
    return next(iter(metrics.values())) or 0.0
