"""Notices on input that is valid, but probably a mistake."""

from collections.abc import Iterator

import numpy as np

from detmap._utils.arrays import Flags, Floats
from detmap.data.dataset import Annotations, Detections, GroundTruth
from detmap.data.protocol import Protocol
from detmap.data.shapes import SHAPES
from detmap.detection.matches import Matches
from detmap.detection.roles import repeated_objects
from detmap.errors import Count, Notice, Option, Phrase
from detmap.geometry.choose import geometry_of
from detmap.geometry.plausibility import MISFIT
from detmap.ranking.repeats_kernel import first_alike

HIGH_CUT, FEWEST_SCORES = 0.2, 20
MANY_IMAGES, FEWEST_IMAGES = 0.2, 3
LARGEST_NORMALIZED = 2  # more than 1, since models put points a little past the edge of the image
_SAMPLE = slice(1 << 10)  # the rows whose shapes are looked at


def input_warnings(matches: Matches, ground_truth: GroundTruth, detections: Detections) -> Iterator[Notice]:
    """Yield the warnings that need the inputs. Those on the parts of a data set can be merged."""
    if not matches.protocol.drop_repeats:
        yield from _repeated_objects(ground_truth, matches.protocol)
    yield from _implausible_areas(ground_truth, matches.protocol)
    if SHAPES[matches.protocol.iou_type].has_box_beside:
        yield from _shape_warnings(ground_truth, detections, matches.protocol)
    yield from _repeated_detections(detections, matches)


def match_warnings(matches: Matches) -> Iterator[str]:
    """Yield the warnings that need only the matches of the whole data set."""
    if len(matches.score):
        yield from unusual_scores(matches.score)
        yield from _skipped_images(matches)


def _repeated_objects(ground_truth: GroundTruth, protocol: Protocol) -> Iterator[Notice]:
    if not SHAPES[protocol.iou_type].has_box_beside and (repeats := repeated_objects(ground_truth, protocol)).any():
        yield Notice(
            Phrase("The ground truth repeats ", Count(int(repeats.sum()), "box"), " exactly."),
            "Each copy counts as one more object to find.",
            location=ground_truth.location(int(repeats.argmax())),
        )


def _implausible_areas(ground_truth: GroundTruth, protocol: Protocol) -> Iterator[Notice]:
    """Notice stated areas that cannot be those of a mask in its box. Rounding lets a small mask fill a little more."""
    if ground_truth.area is None or ground_truth.boxes.is_normalized:
        return
    width, height = ground_truth.boxes.sizes()
    least, most = 1e-4 * width * height, 1.5 * (width + 2) * (height + 2)
    is_implausible = (ground_truth.area < least) | (ground_truth.area > most)
    if is_implausible.any():
        which = "all metrics" if SHAPES[protocol.iou_type].uses_sigmas else "the metrics by size"
        row = int(is_implausible.argmax())
        values = f"area {ground_truth.area[row]:g} and a box of {width[row]:g} x {height[row]:g}"
        objects = Count(int(is_implausible.sum()), "object")
        yield Notice(
            Phrase("The area of ", objects, f" cannot belong to its box, and {which} follow the area."),
            location=f"{ground_truth.location(row)}, which has {values}",
        )


def _shape_warnings(ground_truth: GroundTruth, detections: Detections, protocol: Protocol) -> Iterator[Notice]:
    """Yield the warnings on the shapes that the protocol compares."""
    geometry = geometry_of(protocol)
    if looks_normalized(ground_truth, protocol):
        yield Notice(f"The shapes of {ground_truth.origin.name} look normalized, but are read as pixels.")
    yield from geometry.warnings(ground_truth, protocol)
    if detections.area is None and len(own := geometry.shape_boxes(detections, _SAMPLE)):
        stated, around = detections.boxes[_SAMPLE].areas(), own[:, 2] * own[:, 3]
        if _median(around) and _is_misfit(_median(stated), _median(around)):
            row = int(np.argmax(_is_misfit(stated, around)))
            areas = f"an area of {stated[row]:,.0f} as stated, but {around[row]:,.0f} around the shape"
            yield Notice(
                "Some detections' boxes do not fit their shapes, and the metrics by size follow the boxes.",
                Phrase("Check ", Option("box_format"), "."),
                "Without bbox, the area comes from the shape.",
                location=f"{detections.location(row)}, which has {areas}",
            )


def looks_normalized(annotations: Annotations, protocol: Protocol) -> bool:
    """Tell whether most shapes lie within the first two pixels of their images."""
    boxes = geometry_of(protocol).shape_boxes(annotations, _SAMPLE)
    farthest = (boxes[:, :2] + boxes[:, 2:]).max(axis=1)
    return bool((farthest > 0).any() and _median(farthest[farthest > 0]) <= LARGEST_NORMALIZED)


def _is_misfit(stated: Floats | float, around: Floats | float) -> Flags:
    return np.asarray((stated < around / MISFIT) | (stated > around * MISFIT))


def _median(values: Floats) -> float:
    """Return the upper median. `np.median` would import masked arrays, which takes longer than all these checks."""
    return float(np.sort(values)[len(values) // 2])


def _repeated_detections(detections: Detections, matches: Matches) -> Iterator[Notice]:
    """Notice outputs that were joined twice, or padded. Only rows that tie with a neighbor by score can be copies."""
    if detections.shapes is not None:
        return
    score = detections.score.take(matches.by_image)
    is_tied = np.zeros(len(score) + 1, bool)
    is_tied[1:-1] = score[1:] == score[:-1]
    rows = matches.by_image[is_tied[1:] | is_tied[:-1]]
    cell = detections.image.take(rows).astype(np.int64) * len(detections.classes) + detections.label.take(rows)
    first = first_alike(cell, np.column_stack([detections.boxes[rows].values, detections.score.take(rows)]))
    if len(copies := rows[first < np.arange(len(rows))]):
        yield Notice(
            Phrase("Some detections are repeated exactly: ", Count(len(copies), "extra row"), "."),
            "Each copy counts as one more detection.",
            location=detections.location(copies.min()),
        )


def unusual_scores(score: Floats) -> Iterator[str]:
    """Warn of scores that are all equal, or were cut at a threshold. There must be at least one."""
    lowest, highest = score.min(), score.max()
    if len(score) > 1 and lowest == highest:
        yield f"All scores are equal ({lowest:g}), so AP depends on the order of the images and rows."
    elif len(score) >= FEWEST_SCORES and any(HIGH_CUT * top <= lowest < highest <= top for top in (1, 100)):
        yield (
            f"The lowest score is {lowest:.3g}. Detections cut at a threshold lose recall and AP; "
            "benchmarks keep scores down to about 0.001."
        )


def _skipped_images(matches: Matches) -> Iterator[str]:
    has_objects, is_skipped = np.zeros((2, len(matches.images)), bool)
    has_objects[matches.object_image] = is_skipped[matches.object_image] = True
    is_skipped[matches.image] = False
    if is_skipped.sum() >= max(FEWEST_IMAGES, MANY_IMAGES * has_objects.sum()):
        yield Notice(
            f"{is_skipped.sum():,} of the {has_objects.sum():,} images with objects have no detection, and count as "
            "missed.",
            Phrase("If the model saw only some images, name them with ", Option("image_list"), "."),
        )
