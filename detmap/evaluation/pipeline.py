"""The steps from two inputs to a result. Every interface calls these, with the same options.

1. `read_inputs` reads both inputs, chooses the protocol, and puts the detections on the ground truth's images.
2. `match_inputs` aligns the classes and units, and matches the detections to the objects.
3. `make_result` ranks the matches and computes the metrics. `combine_parts` does that for a data set in parts.
4. `check_for_misreading` and `check_max_detections` refuse a result that may be wrong for how the input was read.

`score_inputs` runs steps 2 to 4.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from detmap._utils.arrays import Flags
from detmap._utils.files_read import recording
from detmap._utils.parallel import thread_limit
from detmap.checks.misread import check_interpretations, refuse_corners_for_sizes
from detmap.checks.warnings import input_warnings
from detmap.data.catalog import Catalog
from detmap.data.dataset import Detections, GroundTruth
from detmap.data.options import Options
from detmap.data.presets import FALLBACK_PRESET, load_protocol, preset_names, stated_iou_type
from detmap.data.protocol import BOXES, IouType, Protocol, SettingError
from detmap.data.shapes import SHAPES, import_named
from detmap.detection.align import Inputs, align_images, listed_classes
from detmap.detection.matches import Matches, Role, keep_images, merge_matches
from detmap.detection.matching import match, top_per_image
from detmap.detection.notices import input_notices, objects_beyond_max_detections
from detmap.detection.roles import require_image_labels, without_invalid_images
from detmap.errors import InputError, Notice, Option, Phrase, counted, invalid_option, merge_notices
from detmap.evaluation.result import Result
from detmap.formats.lookup import listed_images
from detmap.formats.read import (
    DetectionsLike,
    GroundTruthLike,
    load_detections,
    load_ground_truth,
    refuse_unused_options,
)
from detmap.geometry.choose import geometry_of, load_shapes, with_shapes_read
from detmap.io.source import Source

if TYPE_CHECKING:
    from detmap.evaluation.by_fold import FoldsLike
    from detmap.folds.result import FoldResult

MOST_OBJECTS_BEYOND_LIMIT = 0.01  # as a fraction of all objects
MOST_POSES_WITHOUT_AREA = 0.1  # as a fraction of the labeled poses; real data sets have a few
MANY_STRAYS = 0.1  # the fraction of the detections that are of a class without objects
_OPTION_OF_SETTING = {
    "iou_type": "iou_type",
    "iou_thresholds": "iou",
    "max_detections": "max_dets",
    "class_agnostic": "class_agnostic",
    "sigmas": "sigmas",
}
_FILES_OR_ROWS = (str, os.PathLike, Source, GroundTruth, Detections, np.ndarray)  # never one object per image


class Matched(NamedTuple):
    """The matches, the two inputs as they were matched, and the notices that reading and matching produced."""

    matches: Matches
    ground_truth: GroundTruth
    detections: Detections
    notices: list[Notice]

    def as_part(self) -> "Part":
        """Drop the inputs, which take most of the memory, after giving every notice that needs them."""
        return Part(self.matches, [*self.notices, *input_warnings(self.matches, self.ground_truth, self.detections)])


class Part(NamedTuple):
    """The matches of some images of a data set, and the notices on them."""

    matches: Matches
    notices: list[Notice]

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """Merge parts that share no image."""
        notices = merge_notices(notice for part in parts for notice in part.notices)
        return cls(merge_matches([part.matches for part in parts]), notices)


@contextmanager
def running(options: Options) -> Iterator[None]:
    """Run steps on the threads that the options allow, and log the files that they read, to protect them."""
    with thread_limit(options.get("threads")), recording():
        yield


def choose_protocol(options: Options, default: str | None = None) -> Protocol:
    """Return the protocol that the options name, or else `default` or COCO's, as the other options change it."""
    changes: dict[str, Any] = {setting: options.get(option) for setting, option in _OPTION_OF_SETTING.items()}
    if (iou := options.get("iou")) is not None and isinstance(iou, float | Real):
        changes["iou_thresholds"] = [iou]
    try:
        protocol = load_protocol(options.get("protocol") or default or FALLBACK_PRESET, **changes)
    except SettingError as error:
        if changes.get(error.setting) is None:
            raise
        option = _OPTION_OF_SETTING[error.setting]
        raise invalid_option(option, options.get(option), error.expected) from None
    if options.get("sigmas") is not None and not SHAPES[protocol.iou_type].uses_sigmas:
        iou_type = next(name for name, shape in SHAPES.items() if shape.uses_sigmas)
        problem = Phrase(Option("sigmas"), f" applies only to {SHAPES[iou_type].noun}.")
        raise InputError(problem, Phrase("Pass ", Option(iou_type=iou_type), " with it."))
    return protocol


def protocol_for(ground_truth: GroundTruth, options: Options) -> Protocol:
    """Return the protocol that the options name, or else that of the ground truth's own benchmark."""
    if options.get("protocol") is None and ground_truth.possible_protocols:
        raise InputError(
            f"these labels fit the protocols {' and '.join(ground_truth.possible_protocols)}, which give different "
            "results.",
            *(Phrase("Pass ", Option(protocol=name), f" for {name}.") for name in ground_truth.possible_protocols),
            location=ground_truth.origin.name,
        )
    protocol = choose_protocol(options, ground_truth.default_protocol)
    require_image_labels(ground_truth, protocol)
    return protocol


def named_iou_type(options: Options) -> IouType | None:
    """Return the shape that the options or their protocol name, or None if it is left to the inputs."""
    protocol = options.get("protocol")
    return options.get("iou_type") or (None if protocol is None else stated_iou_type(protocol))


def read_ground_truth(
    source: GroundTruthLike, options: Options, detections_split: str | None = None, *, is_strict: bool = True
) -> GroundTruth:
    """Read and check a ground truth. `load_ground_truth` explains the last two arguments."""
    if not isinstance(source, _FILES_OR_ROWS):
        from detmap.evaluation.streaming.per_image import ground_truth_if_per_image

        source = ground_truth_if_per_image(source, options)
    ground_truth = load_ground_truth(source, options, detections_split, is_strict=is_strict)
    is_settled = options.get("gt_box_format") is not None or ground_truth.origin.lacks_box_format
    if not (is_settled or isinstance(source, GroundTruth)):
        refuse_corners_for_sizes(ground_truth)
    return ground_truth


def read_detections(source: DetectionsLike, options: Options) -> Detections:
    """Read and check detections ahead of their ground truth."""
    return _read_detections(None, source, options)[1]


def _read_detections(
    ground_truth: Any, detections: DetectionsLike, options: Options
) -> tuple[Any, Detections, Options]:
    """Read detections. If they hold one object per image, that may also read the ground truth and name the shape."""
    if not isinstance(detections, _FILES_OR_ROWS):
        from detmap.evaluation.streaming.per_image import read_if_per_image

        ground_truth, detections, options = read_if_per_image(ground_truth, detections, options)
    return ground_truth, load_detections(detections, options, ground_truth, is_strict=True), options


def read_inputs(
    ground_truth: GroundTruthLike, detections: DetectionsLike, options: Options, is_part: bool = False
) -> tuple[Inputs, Protocol]:
    """Read both inputs and join their images. Return them with the protocol to score them under."""
    is_shape_given = options.get("iou_type") is not None
    options = {**options, "iou_type": named_iou_type(options)}
    if options.keys() & {"iou", "max_dets"} or options.get("protocol") not in (None, *preset_names()):
        choose_protocol({**options, "sigmas": None})  # a mistake in these should show before the slow reading
    # The detections come first, since their shape and their file names may decide what to read of the ground truth.
    ground_truth, detection_rows, options = _read_detections(ground_truth, detections, options)
    if options["iou_type"] is None:
        object_rows, options["iou_type"] = _read_for_detected_shape(ground_truth, detection_rows, options)
    else:
        object_rows = read_ground_truth(ground_truth, options, detection_rows.split)
    refuse_unused_options(options, object_rows, detection_rows)
    protocol = protocol_for(object_rows, options)
    if not (is_shape_given or all(map(geometry_of(protocol).is_held_by, (object_rows, detection_rows)))):
        options["iou_type"] = BOXES
        protocol = protocol_for(object_rows, options)
    return Inputs(*align_images(object_rows, detection_rows, options), options, is_part), protocol


def _read_for_detected_shape(
    source: GroundTruthLike, detections: Detections, options: Options
) -> tuple[GroundTruth, IouType | None]:
    """Read the ground truth. If the detections hold a shape and no box, and it has that shape too, name the shape."""
    if detections.shapes is None or SHAPES[detections.shapes.IOU_TYPE].is_optional:
        return read_ground_truth(source, options, detections.split), None
    iou_type = detections.shapes.IOU_TYPE
    try:
        ground_truth = read_ground_truth(source, {**options, "iou_type": iou_type}, detections.split)
    except InputError:
        if not SHAPES[iou_type].replaces_box:  # only such a shape is demanded of every record
            raise
        return read_ground_truth(source, options, detections.split), None
    ground_truth = with_shapes_read(ground_truth, iou_type)
    has_shape = ground_truth.shapes is not None and iou_type == ground_truth.shapes.IOU_TYPE
    return ground_truth, iou_type if has_shape else None


def score_inputs(inputs: Inputs, protocol: Protocol) -> Result:
    """Match and rank a whole data set, and refuse a result that may be wrong for how it was read."""
    result = make_result(match_inputs(inputs, protocol), inputs.options)
    result.input_notices += check_for_misreading(inputs, result)
    check_max_detections(result.matches)
    return result


def without_skipped(inputs: Inputs, protocol: Protocol) -> Inputs:
    """Drop the rows on images that the protocol skips. Do so before aligning, since a damaged image has no size."""
    ground_truth, detections = without_invalid_images(inputs.ground_truth, inputs.detections, protocol)
    return replace(inputs, ground_truth=ground_truth, detections=detections)


def align_inputs(inputs: Inputs, protocol: Protocol) -> tuple[GroundTruth, Detections, list[Notice]]:
    """Return the rows that the protocol scores, with the same classes and units, and the notices on them."""
    if inputs.options.get("classes") is not None and protocol.cap_per == "image":
        inputs = replace(inputs, detections=top_per_image(inputs.detections, protocol.max_dets))
    ground_truth, detections = load_shapes(*without_skipped(inputs, protocol).aligned(), protocol)
    is_shape_named = inputs.options.get("iou_type") is not None
    return ground_truth, detections, list(input_notices(ground_truth, detections, protocol, is_shape_named))


def match_inputs(inputs: Inputs, protocol: Protocol) -> Matched:
    """Align two inputs, and match them."""
    ground_truth, detections, notices = align_inputs(inputs, protocol)
    matches = match(ground_truth, detections, protocol)
    matches = replace(matches, is_limit_assumed=is_limit_assumed(ground_truth, inputs.options))
    return Matched(matches, ground_truth, detections, notices)


def make_result(matched: Matched | Part, options: Options) -> Result:
    """Compute the metrics of a whole data set."""
    check_pose_areas(matched.matches)
    return Result(**matched._asdict()).with_threshold(options.get("threshold"), options.get("encoding"))


def combine_parts(parts: Sequence[Part], options: Options, notices: Iterable[Notice] = ()) -> Result:
    """Compute the metrics of a data set from its parts, with any further `notices`.

    A part may lack any of the images and classes that the options list, so only here are those lists checked.
    """
    matches, merged = Part.merge(parts)
    matches = keep_images(matches, is_listed(matches.images, options))
    check_listed_classes(matches, options)
    return make_result(Part(matches, [*notices, *merged]), options)


def is_listed(images: Catalog, options: Options) -> Flags:
    """Mark the images of `image_list` among those of a whole data set. Without a list, mark all."""
    if (image_list := options.get("image_list")) is None:
        return np.ones(len(images), bool)
    marked = np.zeros(len(images), bool)
    marked[listed_images(images, "the ground truth", image_list, options.get("encoding"))] = True
    return marked


def check_listed_classes(matches: Matches, options: Options) -> None:
    """Refuse a name in `classes` that no part of a data set had."""
    if (classes := options.get("classes")) is not None and not matches.protocol.class_agnostic:
        listed_classes(matches.classes, "the ground truth", classes)


def check_pose_areas(matches: Matches) -> None:
    """Refuse a whole data set in which many poses have an area of 0. A part of one may hold many by chance."""
    unscaled = matches.objects_with(Role.UNSCALED)
    labeled = len(matches.object_role) - matches.objects_with(Role.CROWD, Role.BLANK)
    if unscaled > MOST_POSES_WITHOUT_AREA * labeled:
        raise InputError(
            f"area is 0 for {unscaled:,} of the {labeled:,} labeled poses. OKS divides distances by the area, so "
            "only an exact copy can match such a pose.",
            "Set area to the object's size in square pixels, such as the area of its mask or of a box around it.",
            location=matches.ground_truth_name,
        )


def split_by_fold(result: Result, folds: "FoldsLike | None", options: Options) -> "Result | FoldResult[Result]":
    """Return the metrics of each fold, or the result itself if there are no folds."""
    if folds is None:
        return result
    from detmap.evaluation.by_fold import by_fold

    return by_fold(result, folds, options)


def check_for_misreading(inputs: Inputs, result: Result) -> list[Notice]:
    """Raise `MisreadError` if another interpretation of the inputs is clearly better, or in doubt return a notice."""
    inputs = without_skipped(inputs, result.protocol)
    if check := SHAPES[result.protocol.iou_type].misreading_check:
        import_named(check)(inputs)
    name, value = next(iter(result.metrics.items()))
    has_objects, detections = result.matches.objects_per_class() > 0, np.diff(result.ranking.class_starts)
    is_never_predicted = has_objects & (detections == 0)
    has_stray_classes = bool(
        is_never_predicted.any() or detections[~has_objects].sum() > MANY_STRAYS * detections.sum()
    )
    if value is None or (result.protocol.as_score(name, value) >= 1 / 2 and not has_stray_classes):
        return []  # no other interpretation could double a metric of 0.5 or more
    return check_interpretations(inputs, result.protocol, name, value, has_stray_classes)


def is_limit_assumed(ground_truth: GroundTruth, options: Options) -> bool:
    """Tell whether neither the user nor a recognized benchmark chose the limit on detections."""
    return options.get("protocol") is None and options.get("max_dets") is None and ground_truth.default_protocol is None


def check_max_detections(matches: Matches) -> None:
    """Refuse a result that a limit on detections holds down, if nobody chose the limit."""
    if not matches.is_limit_assumed:
        return
    protocol = matches.protocol
    beyond, objects = objects_beyond_max_detections(matches), int(matches.objects_per_class().sum())
    if beyond > MOST_OBJECTS_BEYOND_LIMIT * objects:
        raise InputError(
            f"protocol {protocol.name} keeps {counted(protocol.max_dets, 'detection')} per {protocol.limit_scope}, so "
            f"{beyond:,} of the {objects:,} objects could not be found by any detector.",
            Phrase("Pass ", Option(max_dets=int(matches.rank.max()) + 1), " to keep every detection."),
            Phrase("Pass ", Option(protocol=protocol.name), " to get pycocotools' result with its limit."),
        )
