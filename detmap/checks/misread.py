"""Refuse input that fits far better under another interpretation. No interpretation is ever applied unasked."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from detmap._utils import parallel
from detmap._utils.arrays import Flags
from detmap._utils.frozen import replace
from detmap.checks.evidence import (
    FEW_OUTSIDE,
    MANY_OUTSIDE,
    BoxFit,
    ClassFit,
    best_rows,
    fraction_outside,
    p_value_of_boxes,
    p_value_of_classes,
)
from detmap.checks.interpretations import Interpretation, box_interpretations, class_interpretations
from detmap.checks.warnings import looks_normalized
from detmap.data.columns_kernel import mark_used
from detmap.data.dataset import Annotations, GroundTruth
from detmap.data.protocol import Protocol
from detmap.data.shapes import SHAPES
from detmap.detection.accumulate import rank_matches
from detmap.detection.align import Inputs
from detmap.detection.matching import match
from detmap.detection.summary import summarize
from detmap.errors import InputError, Notice, Option, Phrase
from detmap.geometry.choose import with_shapes_read

MOST_IMAGES, MOST_DETECTIONS = 48, 5_000  # in a sample
MULTIPLE, LEAST_METRIC = 2, 0.01
GAIN = 1.3  # in objects recalled: precision and recall rise together, so AP cannot double with less
BEYOND_CHANCE, WORTH_A_NOTICE = 1e-5, 0.05  # p-values


class MisreadError(InputError):
    """Input that can be interpreted in two ways, which give very different metrics."""


def check_interpretations(
    inputs: Inputs, protocol: Protocol, name: str, as_read: float, has_stray_classes: bool
) -> list[Notice]:
    """Refuse the input if another interpretation doubles the metric `name` beyond chance. In doubt, return a notice.

    `has_stray_classes` says that the predicted classes are not those that have objects. A class offset that fits beyond
    chance then only has to raise the metric.
    """
    score = protocol.as_score(name, as_read)  # an error, such as a miss rate, is doubled by its distance from 1
    shape, may_double = SHAPES[protocol.iou_type], MULTIPLE * score < 1
    notices = []
    for other, p_value in _better_interpretations(draw_sample(inputs), may_double and shape.is_upright_box):
        if p_value >= WORTH_A_NOTICE:
            continue
        needs_only_rise = has_stray_classes and "class_offset" in other.options and p_value < BEYOND_CHANCE
        value = _metric(other, inputs, protocol, name)
        to_beat = max(score if needs_only_rise else MULTIPLE * score, LEAST_METRIC)
        if value is None or protocol.as_score(name, value) <= to_beat:
            continue
        problem = f"{name} is {as_read:.3f} as read, but {value:.3f} with {other.meaning}."
        remedy = Phrase("Pass ", Option(**other.options)) if other.options else Phrase("Correct the file")
        if p_value < BEYOND_CHANCE:
            settle = Phrase(" if that is meant, or pass ", Option(**other.options_as_read), " to score it as read.")
            raise MisreadError(problem, Phrase(remedy, settle), location=inputs.detections.origin.name)
        notices.append(Notice(f"{problem} On this data that may be chance.", Phrase(remedy, " if that is meant.")))
    if may_double and shape.has_box_beside and inputs.options.get("normalized") is None:
        _refuse_normalized_shapes(inputs, protocol)
    return notices[:1]


def draw_sample(inputs: Inputs) -> Inputs:
    """Take evenly spaced images that have objects and detections, on which an interpretation is cheap to try."""
    ground_truth, detections = replace(inputs.ground_truth, shapes=None), replace(inputs.detections, shapes=None)
    images = np.flatnonzero(_has_rows(ground_truth) & _has_rows(detections)).astype(np.int32)
    if len(images) > MOST_IMAGES:
        images = images[np.arange(MOST_IMAGES) * len(images) // MOST_IMAGES]
    ground_truth, detections = ground_truth.select_images(images), detections.select_images(images)
    detections = detections.take(best_rows(detections.score, MOST_DETECTIONS))  # each later sort finds them in order
    return Inputs(_with_every_size(ground_truth), detections, {**inputs.options, "classes": None}, inputs.is_part)


def _has_rows(rows: Annotations) -> Flags:
    """Mark the images that have any of these rows."""
    is_used, parts = np.zeros(len(rows.images), np.uint8), parallel.row_ranges(len(rows), parallel.CHEAP / 4)
    parallel.map_parallel(lambda part: mark_used(rows.image[part], is_used), parts)
    return is_used.view(bool)


def _with_every_size(ground_truth: GroundTruth) -> GroundTruth:
    """Where boxes are in pixels and an image's size is unknown, assume the extent of all the objects."""
    stated = ground_truth.image_sizes
    if ground_truth.boxes.is_normalized or (stated is not None and not np.isnan(stated).any()):
        return ground_truth
    extent = np.tile(ground_truth.boxes.as_format("xyxy")[:, 2:].max(axis=0, initial=1), (len(ground_truth.images), 1))
    return replace(ground_truth, image_sizes=extent if stated is None else np.where(np.isnan(stated), extent, stated))


def _better_interpretations(sample: Inputs, may_change_boxes: bool) -> Iterator[tuple[Interpretation, float]]:
    """Yield the interpretations that fit the sample clearly better, each with its p-value.

    One that changes both boxes and classes comes first. Its p-value is the larger of the two.
    """
    if not len(sample.ground_truth) or (as_read := BoxFit.of(sample)) is None:
        return
    others = box_interpretations(sample) if may_change_boxes and not as_read.is_tight() else ()
    fits = [(other, fit) for other in others if (fit := BoxFit.of(other.apply(sample)))]
    of_boxes, fit = max(fits, key=lambda each: each[1].recalled.sum(), default=(None, as_read))
    if of_boxes and fit.recalled.sum() > as_read.recalled.sum() and (fit.recalled > GAIN * as_read.recalled).any():
        p_value = 0 if of_boxes.is_evident else p_value_of_boxes(fit, as_read)
        for of_classes, own_p_value in _better_classes(sample, fit):
            yield of_boxes.then(of_classes), max(p_value, own_p_value)
        yield of_boxes, p_value
    yield from _better_classes(sample, as_read)


def _better_classes(sample: Inputs, boxes: BoxFit) -> Iterator[tuple[Interpretation, float]]:
    partner_rows, rows = boxes.best_pairs()
    paired = replace(sample, detections=replace(sample.detections.take(rows), source_row=None))
    fit_classes = partial(ClassFit.of, object_rows=boxes.object_rows, partner_rows=partner_rows)
    if (as_read := fit_classes(paired)) is None or GAIN * as_read.accuracy() >= 1:
        return
    fits = [(other, fit) for other in class_interpretations(sample) if (fit := fit_classes(other.apply(paired)))]
    best, fit = max(fits, key=lambda each: each[1].accuracy(), default=(None, as_read))
    if best and fit.accuracy() > GAIN * as_read.accuracy():
        yield best, p_value_of_classes(fit, as_read)


def _metric(interpretation: Interpretation, inputs: Inputs, protocol: Protocol, name: str) -> float | None:
    """Compute a metric on all the data under another interpretation. Return None if the input is refused that way."""
    whole = interpretation.apply(replace(inputs, ground_truth=_with_every_size(inputs.ground_truth)))
    try:
        return summarize(rank_matches(match(*whole.aligned(), protocol))).metrics[name]
    except InputError:
        return None


def refuse_corners_for_sizes(ground_truth: GroundTruth) -> None:
    """Refuse xyxy boxes that were read as xywh. If the detections are xyxy too, no low metric would reveal that."""
    if ground_truth.boxes.box_format != "xywh":
        return
    if (fraction := fraction_outside(ground_truth, ground_truth)) < MANY_OUTSIDE:
        return
    corners = replace(ground_truth, boxes=replace(ground_truth.boxes, box_format="xyxy"))
    with np.errstate(all="ignore"):
        has_valid_sizes = np.minimum(*corners.boxes.sizes()).min() >= 0
    if has_valid_sizes and fraction_outside(corners, ground_truth) <= FEW_OUTSIDE:
        both = Phrase(", with ", Option(box_format="xyxy"), " if the detections are too.")
        remedy = Phrase("Pass ", Option(gt_box_format="xyxy"), " if they are corners", both)
        raise InputError(
            f"{fraction:.0%} of the boxes reach out of their images, but would not as corners.",
            "Correct the file if they are corners." if ground_truth.origin.has_fixed_box_format else remedy,
            Phrase("Pass ", Option(gt_box_format="xywh"), " to score them as read."),
            location=ground_truth.origin.name,
        )


def _refuse_normalized_shapes(inputs: Inputs, protocol: Protocol) -> None:
    ground_truth, detections = with_shapes_read(inputs.ground_truth, protocol.iou_type), inputs.detections
    if ground_truth and looks_normalized(detections, protocol) and not looks_normalized(ground_truth, protocol):
        causes = " or ".join(filter(None, ["normalized coordinates", SHAPES[protocol.iou_type].normalized_lookalike]))
        raise MisreadError(
            f"the shapes lie in the first pixels of their images, like {causes}.",
            Phrase("Write them in pixels, or pass ", Option(normalized=False), " to score them as read."),
            location=detections.origin.name,
        )
