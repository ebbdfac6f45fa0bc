"""How a protocol treats objects (counted, ignored, grouped or dropped), and which detections it evaluates."""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

import numpy as np

from detmap._utils.arrays import Bytes, Flags, Floats, Indices
from detmap.data.catalog import Catalog, Key
from detmap.data.dataset import Detections, GroundTruth
from detmap.data.image_labels import ABSENT, NOT_EXHAUSTIVE, PRESENT
from detmap.data.names import name_key
from detmap.data.protocol import Protocol
from detmap.detection.cells_kernel import ImageRows, raise_outcomes
from detmap.detection.matches import Role
from detmap.errors import Count, InputError, Notice, Option, Phrase, some
from detmap.geometry.choose import geometry_of
from detmap.ranking.order_kernel import group_rows
from detmap.ranking.repeats_kernel import first_alike


def object_roles(ground_truth: GroundTruth, protocol: Protocol, dropped: dict[Role, Flags]) -> Bytes:
    """Give each object its `Role`. If several apply, the last one here wins. `dropped` is from `dropped_objects`."""
    roles = np.zeros(len(ground_truth), np.uint8)
    geometry = geometry_of(protocol)
    roles[geometry.unscaled_objects(ground_truth)] = Role.UNSCALED
    if protocol.blank_poses == "ignored":
        roles[geometry.blank_objects(ground_truth)] = Role.BLANK
    if "difficult" in protocol.ignore:
        roles[ground_truth.is_difficult] = Role.DIFFICULT
    if "crowd" in protocol.ignore:
        roles[ground_truth.is_crowd] = Role.CROWD
    for role, is_dropped in dropped.items():
        roles[is_dropped] = role
    return roles


def ignored_objects(ground_truth: GroundTruth, protocol: Protocol) -> Flags:
    """Mark the objects that the protocol ignores whatever their size."""
    marked = {"crowd": ground_truth.is_crowd, "difficult": ground_truth.is_difficult}
    return reduce(np.logical_or, (marked[kind] for kind in protocol.ignore), np.zeros(len(ground_truth), bool))


def dropped_objects(ground_truth: GroundTruth, protocol: Protocol) -> dict[Role, Flags]:
    """Mark the objects that the protocol removes before matching, separately for each reason."""
    dropped: dict[Role, Flags] = {}
    if protocol.crowd_role == "dropped":
        dropped[Role.CROWD] = ground_truth.is_crowd
    if "objects" in protocol.drop_empty:
        dropped[Role.EMPTY] = geometry_of(protocol).object_areas(ground_truth) <= 0
    if protocol.drop_repeats:
        dropped[Role.REPEAT] = repeated_objects(ground_truth, protocol)
    if protocol.region_classes:
        dropped[Role.IN_REGION] = _in_regions(ground_truth, ground_truth, protocol)
    if protocol.only_classes is not None or protocol.region_classes:
        dropped[Role.OTHER_CLASS] = ~scored_classes(ground_truth.classes, protocol)[ground_truth.label]
    return dropped


def removed_detections(ground_truth: GroundTruth, detections: Detections, protocol: Protocol) -> Flags | None:
    """Mark the detections that the protocol removes before it applies `max_detections`. None marks none."""
    is_removed = _in_regions(detections, ground_truth, protocol) if protocol.region_classes else None
    if protocol.drop_blank_poses and (is_labeled := getattr(detections.shapes, "is_labeled", None)):
        is_blank: Flags = ~is_labeled().any(axis=1)
        return is_blank if is_removed is None else is_removed | is_blank
    return is_removed


def _in_regions(rows: GroundTruth | Detections, ground_truth: GroundTruth, protocol: Protocol) -> Flags:
    from detmap.detection.regions import is_covered

    labeled = before_selecting_classes(ground_truth)
    regions = labeled.where(named_classes(labeled.classes, protocol.region_classes)[labeled.label])
    return is_covered(rows, regions, protocol)


def before_selecting_classes(ground_truth: GroundTruth) -> GroundTruth:
    """Return all objects on the same images. Regions and neighbors stay in force when `classes` leaves them out."""
    labeled = ground_truth if ground_truth.with_all_classes is None else ground_truth.with_all_classes
    if labeled.images is ground_truth.images:
        return labeled
    return labeled.select_images(labeled.images.find_ids(ground_truth.images.ids))


def named_classes(classes: Catalog, keys: Iterable[Key]) -> Flags:
    """Mark the classes with these ids or names. Letter case, spaces, hyphens and underscores do not matter."""
    wanted = {name_key(str(key), ignore="_-") for key in keys}
    spellings = [(str(key), classes.title(label)) for label, key in enumerate(classes.ids)]
    return np.array([any(name_key(each, ignore="_-") in wanted for each in both) for both in spellings], bool)


def scored_classes(classes: Catalog, protocol: Protocol) -> Flags:
    """Mark the classes that the protocol scores."""
    is_scored = ~named_classes(classes, protocol.region_classes)
    return is_scored if protocol.only_classes is None else is_scored & named_classes(classes, protocol.only_classes)


def iou_threshold_by_class(classes: Catalog, protocol: Protocol) -> Floats:
    """Return each class's own IoU threshold, or else the protocol's first."""
    thresholds = np.full(len(classes), protocol.iou_thresholds[0])
    for name, threshold in protocol.class_iou_thresholds.items():
        thresholds[named_classes(classes, [name])] = threshold
    return thresholds


def repeated_objects(ground_truth: GroundTruth, protocol: Protocol) -> Flags:
    """Mark the objects that repeat an earlier one: the same image, class, box, flags and points."""
    numbers = geometry_of(protocol).coordinates(ground_truth)
    cell = ground_truth.image.astype(np.int64) * len(ground_truth.classes) + ground_truth.label
    first = first_alike(4 * cell + 2 * ground_truth.is_crowd + ground_truth.is_difficult, np.ascontiguousarray(numbers))
    return first < np.arange(len(ground_truth), dtype=np.int32)


def without_invalid_images(
    ground_truth: GroundTruth, detections: Detections, protocol: Protocol
) -> tuple[GroundTruth, Detections]:
    """Drop the rows on images that the ground truth's own tool does not load, if the protocol follows that tool.

    The inputs must have the same images. Notices name the skipped ones, and a second call changes nothing.
    """
    if not (protocol.skip_invalid_images and ground_truth.invalid_images):
        return ground_truth, detections
    reasons = list(map(ground_truth.invalid_images.get, ground_truth.images.ids))
    notices = list(ground_truth.notices)
    for reason in dict.fromkeys(filter(None, reasons)):
        names = [ground_truth.images.title(image) for image, own in enumerate(reasons) if own == reason]
        problem = Phrase(f"Protocol {protocol.name} skips ", Count(len(names), "image"), f" {reason}: {some(names)}.")
        notices.append(Notice(problem))
    is_valid = np.array([reason is None for reason in reasons])
    skipped = frozenset(ground_truth.invalid_images).intersection(ground_truth.images.ids)
    ground_truth = replace(ground_truth, invalid_images={}, skipped_images=skipped, notices=tuple(notices))
    return ground_truth.where(is_valid[ground_truth.image]), detections.where(is_valid[detections.image])


def require_image_labels(ground_truth: GroundTruth, protocol: Protocol) -> None:
    """Refuse a ground truth without image-level labels, if the protocol needs them."""
    if protocol.verified_only and ground_truth.image_labels is None:
        raise InputError(
            f"protocol {protocol.name} judges a detection only where its class was verified, and "
            f"{ground_truth.origin.name} does not say where that is: real false positives would be dropped.",
            Phrase("Pass ", Option("image_labels"), "."),
            "Give a ground truth with LVIS's neg_category_ids.",
            Phrase("Choose another protocol with ", Option("protocol"), "."),
        )


class Federation:
    """Federated evaluation, as in LVIS and Open Images, where an image is annotated for only some classes.

    A detection of a class that was not verified in its image gets the outcome `left_out`. One of a class that is not
    exhaustively annotated there gets the outcome before that, and is ignored unless it matches an object.
    """

    def __init__(self, ground_truth: GroundTruth, is_kept: Flags, protocol: Protocol, left_out: int) -> None:
        """Take the image labels, and count each object that `is_kept` as a positive label of its class."""
        require_image_labels(ground_truth, protocol)
        assert ground_truth.image_labels is not None
        labels = ground_truth.image_labels.on(ground_truth.images, ground_truth.classes)
        rows, starts = group_rows(np.append(labels.image, ground_truth.image[is_kept]), len(ground_truth.images))
        self._labels = ImageRows(rows, starts, np.append(labels.label, ground_truth.label[is_kept]))
        self._kinds = np.append(labels.kind, np.full(np.count_nonzero(is_kept), PRESENT, np.int32))
        self._class_count = len(ground_truth.classes)
        kinds = np.arange(2 * NOT_EXHAUSTIVE)
        is_left_out = (kinds & (PRESENT | ABSENT) == 0) & protocol.verified_only
        is_excused = (kinds & NOT_EXHAUSTIVE != 0) & protocol.excuse_not_exhaustive
        self._outcome_by_kinds = np.select([is_left_out, is_excused], [left_out, left_out - 1]).astype(np.int32)

    def update_outcomes(self, detections: ImageRows, images: slice, outcome: Indices) -> None:
        """Change `outcome` in place for the detections in one block of images."""
        raise_outcomes(
            detections=detections.block(images),
            image_labels=self._labels.block(images),
            kinds=self._kinds,
            class_count=self._class_count,
            outcome_by_kinds=self._outcome_by_kinds,
            outcome=outcome,
        )
