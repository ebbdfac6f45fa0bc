"""Check submitted detections. Only `refuse_classes_from_one` sees objects, and only those of the published splits."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from detmap._utils.arrays import Counts, Flags
from detmap.checks.evidence import FEW_OUTSIDE, MANY_OUTSIDE, fraction_outside
from detmap.checks.misread import MisreadError
from detmap.checks.warnings import unusual_scores
from detmap.data.boxes import BOX_FORMATS
from detmap.data.dataset import Detections, GroundTruth
from detmap.data.options import Options
from detmap.data.protocol import Protocol
from detmap.data.shapes import SHAPES
from detmap.detection.align import Inputs, align, align_images
from detmap.detection.align_classes import counts_from_one
from detmap.errors import InputError, Notice, Option, counted, quote, some
from detmap.evaluation import pipeline
from detmap.geometry.choose import choose_geometry, with_own_areas
from detmap.leaderboard.settings import Limits
from detmap.ranking.repeats_kernel import first_alike

_LEAST_IN_PIXELS = 2  # a normalized coordinate is seldom much above 1
_ROWS_FOR_UNIT = 1000
_ROWS_LOOKED_AT = 50_000
_LEAST_INSIDE, _MANY_FAR_OUT = 2 / 3, 0.1  # fractions of the area of a box, and of all boxes
_LAYOUTS = {
    "xywh": "left, top, width, height",
    "xyxy": "left, top, right, bottom",
    "cxcywh": "center x, center y, width, height",
    "yxyx": "top, left, bottom, right",
}


def vet(
    outline: GroundTruth, detections: Detections, protocol: Protocol, options: Options, limits: Limits
) -> Detections:
    """Check detections against the outline. Return them aligned, with the areas of their own shapes and notices."""
    name, classes = detections.origin.name, outline.classes
    limits.check("detections", name, len(detections))
    if may_count_from_one(outline, detections, options):
        _refuse_classes_after_selected(outline, detections, options)
        numbers = some(sorted(detections.classes.ids))
        problem = f"No detection has class 0. The classes {numbers} were read as counting from 0."
        detections = detections.with_notice(problem, "If yours count from 1, subtract 1 from each category_id.")
    outline, detections = align(outline, _with_checked_units(outline, detections), options)
    has_names = classes.names is not None
    if classes.is_open and len(outline.classes) and (str in map(type, outline.classes.ids)) != has_names:
        kind = "names" if has_names else "numbers"
        remedy = "Write names, or add a classes.txt to YOLO files." if has_names else "Write numbers."
        raise InputError(
            f"{name} has the classes {some(outline.classes.ids)}, but the competition's are {kind}.", remedy
        )
    per_image = np.bincount(detections.image, minlength=1)
    fullest = int(per_image.argmax())
    limits.check("detections_per_image", f"{name}: image {quote(outline.images.title(fullest))}", per_image[fullest])
    if SHAPES[protocol.iou_type].is_upright_box:
        detections = _check_boxes_fit_images(outline, detections)
    detections = with_own_areas(outline, detections, protocol)
    choose_geometry(outline, detections, np.zeros(0, bool), protocol)  # refuses shapes of the wrong kind
    notices = list(_likely_mistakes(detections))
    if classes.is_open and has_names and not protocol.class_agnostic:
        notices.append(
            "The competition lists no classes, so a misspelled class is not refused: its objects count as missed."
        )
    notices += _beyond_max_detections(detections, per_image, protocol)
    return replace(detections, notices=(*detections.notices, *map(Notice, notices)))


def _refuse_classes_after_selected(outline: GroundTruth, detections: Detections, options: Options) -> None:
    """Refuse a number that is one of the selected classes if it counts from 1, and another class if from 0."""
    listed = set(outline.classes.ids) if outline.classes.is_selection and not options.get("names") else set()
    numbers = (key for key in detections.classes.ids if isinstance(key, int))
    if doubtful := sorted(number for number in numbers if number not in listed and number - 1 in listed):
        raise InputError(
            f"no detection has class 0, and the competition has class {doubtful[0] - 1} but not {doubtful[0]}, so the "
            "classes may count from 1.",
            "If they do, subtract 1 from each category_id.",
            f"If they count from 0, remove the detections of class {some(doubtful, 20)}.",
            location=detections.origin.name,
        )


def may_count_from_one(outline: GroundTruth, detections: Detections, options: Options) -> bool:
    """Tell whether class numbers fit YOLO labels both from 0 and from 1.

    That alone is no fault: a model that counts from 0 and never detects the first class gives such numbers too.
    """
    own, listed = detections.classes, outline.classes
    is_settled = own.names is not None or any(options.get(key) is not None for key in ("class_offset", "class_map"))
    if is_settled or options.get("class_agnostic") or not listed.counts_from_zero:
        return False
    numbers = [key for key in own.ids if isinstance(key, int) and key >= 1]
    if detections.origin.class_numbers != "ids" or not 0 < len(numbers) == len(own):
        return False
    known = range(len(names)) if isinstance(names := options.get("names"), list) else listed.ids
    fits_both = (listed.is_open and not names) or {*numbers, *(number - 1 for number in numbers)} <= set(known)
    fits_both |= bool(options.get("ignore_unknown"))  # then every number fits
    return fits_both and not counts_from_one(outline, detections, options)


def refuse_classes_from_one(
    ground_truth: GroundTruth, detections: Detections, protocol: Protocol, options: Options, is_published: Flags
) -> None:
    """Refuse detections for which `eval` on the published images would demand a class offset of -1.

    The refusal says no more than that, which the published scores of the corrected file would show too.
    """
    ground_truth, detections = align_images(ground_truth, detections, options)
    images = np.flatnonzero(is_published).astype(np.int32)
    ground_truth, detections = ground_truth.select_images(images), detections.select_images(images)
    if ground_truth.classes.is_open:  # its classes would tell of the other images' objects
        ground_truth = ground_truth.select_classes(np.unique(ground_truth.label))
    inputs = Inputs(ground_truth, detections, options)
    try:
        pipeline.check_for_misreading(inputs, pipeline.make_result(pipeline.match_inputs(inputs, protocol), {}))
    except InputError as error:  # any other refusal would depend on the objects too, so it is not passed on
        if isinstance(error, MisreadError) and _suggested_options(error) == Option(class_offset=-1):
            raise InputError(
                "the classes evidently count from 1, but the competition's count from 0.",
                "Subtract 1 from each category_id.",
                "If they do count from 0, add one detection of class 0.",
                location=detections.origin.name,
            ) from None


def _suggested_options(error: MisreadError) -> Option | None:
    """Return the options that select the other interpretation. They come before those that confirm the input."""
    return next((part for part in error.remedies[0].parts if isinstance(part, Option)), None)


def _with_checked_units(outline: GroundTruth, detections: Detections) -> Detections:
    """Compare the units with the competition's, which `align` cannot do without objects."""
    boxes = detections.boxes[:_ROWS_FOR_UNIT]
    if not (boxes.is_normalized or outline.boxes.is_normalized):
        notice = "The boxes look normalized, but were read as pixels."
        return detections.with_notice(notice) if boxes.look_normalized() else detections
    if 2 * np.count_nonzero(boxes.values > _LEAST_IN_PIXELS) >= boxes.values.size > 0:
        problem = f"{detections.origin.name} has boxes in pixels, but the competition takes normalized boxes."
        raise InputError(problem, "Divide them by the width and height of the image.")
    return detections.as_normalized(True)


def _check_boxes_fit_images(outline: GroundTruth, detections: Detections) -> Detections:
    """Add a notice if many boxes leave their images. Refuse them if they reach far out, and fit in another layout."""
    if (fraction := fraction_outside(detections, outline)) < MANY_OUTSIDE:
        return detections
    problem, boxes = f"{fraction:.0%} of the boxes reach out of their images", detections.boxes
    for box_format in BOX_FORMATS:
        other = replace(detections, boxes=replace(boxes, box_format=box_format))
        if fraction_outside(other, outline) <= FEW_OUTSIDE and np.minimum(*other.boxes.sizes()).min() >= 0:
            problem += f", but would not if they were {_LAYOUTS[box_format]}."
            remedy = f"Write each box as {_LAYOUTS[boxes.box_format]}, and clip it to its image."
            if _reach_far_out(outline, detections):
                raise InputError(problem, remedy, location=detections.origin.name)
            return detections.with_notice(problem, remedy)
    return detections.with_notice(f"{problem}.", "Check that they are in pixels of the original images.")


def _reach_far_out(outline: GroundTruth, detections: Detections) -> bool:
    """Tell a wrong layout from unclipped boxes around large objects, which also fit when they are read as corners."""
    rows = slice(None, None, len(detections) // _ROWS_LOOKED_AT + 1)
    corners, sizes = detections.boxes[rows].as_format("xyxy"), outline.image_sizes
    ends = 1 if detections.boxes.is_normalized or sizes is None else np.tile(sizes[detections.image[rows]], 2)
    whole, inside = (np.prod(each[:, 2:] - each[:, :2], axis=1) for each in (corners, corners.clip(0, ends)))
    return bool(np.mean(inside < _LEAST_INSIDE * whole) >= _MANY_FAR_OUT)


def _likely_mistakes(detections: Detections) -> Iterator[str]:
    """Describe unusual scores, and outputs that were joined twice. A sample of the images is enough to show those."""
    if not len(detections):
        yield "There are no detections, so every object is missed."
        return
    yield from unusual_scores(detections.score)
    if detections.shapes is None:
        rows = detections.where(detections.image % (len(detections) // _ROWS_LOOKED_AT + 1) == 0)
        cell = rows.image.astype(np.int64) * len(rows.classes) + rows.label
        is_copy = first_alike(cell, np.column_stack([rows.boxes.values, rows.score])) < np.arange(len(rows))
        if is_copy.any():
            first = rows.location(int(is_copy.argmax()))
            yield f"Some detections are repeated exactly, and each copy counts as one more. See {first}."


def _beyond_max_detections(detections: Detections, per_image: Counts, protocol: Protocol) -> Iterator[str]:
    """Say how many detections the protocol leaves out, whichever splits their images are in."""
    is_per_image = protocol.class_agnostic or protocol.cap_per == "image"
    counts = per_image
    if not is_per_image and per_image.max() > protocol.max_dets:
        cells = detections.image.astype(np.int64) * len(detections.classes) + detections.label
        counts = np.unique(cells, return_counts=True)[1]
    if dropped := int(np.maximum(counts - protocol.max_dets, 0).sum()):
        scope = "image" if is_per_image else "image and class"
        left_out = counted(dropped, "detection")
        yield f"Only the best {protocol.max_dets:,} per {scope} count, which leaves out {left_out}."
