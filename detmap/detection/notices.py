"""The notices that say what a protocol left out, and why a metric is undefined."""

from collections.abc import Iterator, Mapping

import numpy as np

from detmap._utils.arrays import Indices
from detmap.data.dataset import Detections, GroundTruth
from detmap.data.presets import FALLBACK_PRESET
from detmap.data.protocol import SAMPLED_STEPS, IouType, Protocol
from detmap.data.shapes import SHAPES
from detmap.detection.accumulate import Ranking
from detmap.detection.matches import Matches, Role
from detmap.detection.roles import dropped_objects, named_classes, scored_classes
from detmap.errors import GIVE_IMAGE_SIZES, Count, Notice, Option, Phrase, counted, some
from detmap.ranking.order_kernel import group_rows

_DROPPED = {Role.CROWD: ("crowd", ""), Role.EMPTY: ("object", " without area"), Role.REPEAT: ("repeated label", "")}
_NOT_COUNTED = {
    Role.CROWD: "marked as crowd",
    Role.DIFFICULT: "marked as difficult",
    Role.BLANK: "without labeled keypoints",
    Role.EMPTY: "without area",
    Role.REPEAT: "repeated",
    Role.OTHER_CLASS: "of a class that is not scored",
    Role.IN_REGION: "in an ignored region",
}


def input_notices(
    ground_truth: GroundTruth, detections: Detections, protocol: Protocol, is_shape_named: bool = True
) -> Iterator[Notice]:
    """Say what reading left out, what the protocol drops, and how it treats the flags of another benchmark."""
    yield from ground_truth.notices
    yield from detections.notices
    yield from map(Notice, _flag_notices(ground_truth, protocol))
    if (likely := ground_truth.likely_protocol) and protocol.name == (ground_truth.default_protocol or FALLBACK_PRESET):
        remedy = Phrase("For its metrics, pass ", Option(protocol=likely), ".")
        yield Notice(f"The objects have the fields of the benchmark {likely}.", remedy)
    for role, is_dropped in dropped_objects(ground_truth, protocol).items():
        if role in _DROPPED and (count := int(np.count_nonzero(is_dropped))):
            noun, which = _DROPPED[role]
            problem = Phrase(f"Protocol {protocol.name} drops ", Count(count, noun), f"{which}.")
            yield Notice(problem, location=ground_truth.location(int(is_dropped.argmax())))
    if any("row" in subset.detections for subset in protocol.subsets.values()) and not _is_best_first(detections):
        yield Notice(
            f"Protocol {protocol.name} keeps the first rows of each image, but these are not in order of score.",
            "Write the best detections first.",
        )
    if SHAPES[protocol.iou_type].is_upright_box:
        yield from _shape_notices(detections, is_shape_named)


def _is_best_first(detections: Detections) -> bool:
    rows, _ = group_rows(detections.image, len(detections.images))
    return not ((np.diff(detections.score[rows]) > 0) & (np.diff(detections.image[rows]) == 0)).any()


def _shape_notices(detections: Detections, is_shape_named: bool) -> Iterator[Notice]:
    """Name the shapes that the detections hold, where boxes were scored."""
    if detections.shapes is not None and not SHAPES[detections.shapes.IOU_TYPE].is_optional:
        remedy = Phrase(
            "To score the shapes of a ground truth that has them, pass ",
            Option(iou_type=detections.shapes.IOU_TYPE),
            ".",
        )
        yield Notice("The upright box around each detection was scored.", remedy)
    if not is_shape_named:
        yield from map(other_shape_notice, detections.unread_shapes)


def other_shape_notice(iou_type: IouType) -> Notice:
    """Name a shape that the detections hold beside the boxes that were scored."""
    remedy = Phrase("To score those, pass ", Option(iou_type=iou_type), ".")
    return Notice(f"Boxes were scored, but the detections also hold {SHAPES[iou_type].noun}.", remedy)


def _flag_notices(ground_truth: GroundTruth, protocol: Protocol) -> Iterator[str]:
    if "difficult" not in protocol.ignore and (ground_truth.is_difficult > ground_truth.is_crowd).any():
        yield f"Under {protocol.name} a difficult box is an ordinary object."
    has_no_crowds = protocol.crowd_role == "object" or {"crowd", "difficult"} <= set(protocol.ignore)
    if has_no_crowds and ground_truth.is_crowd.any():
        role = "a difficult box" if "crowd" in protocol.ignore else "an ordinary object"
        yield f"Under {protocol.name} a crowd is {role}."
    if ground_truth.image_labels and not protocol.verified_only:
        yield f"Protocol {protocol.name} does not use the image labels: a class without boxes counts as absent."


def objects_beyond_max_detections(matches: Matches) -> int:
    """Count the objects that no detector could find within `max_detections`. Return 0 if it drops no detection."""
    protocol = matches.protocol
    if matches.rank.max(initial=0) < protocol.max_dets:
        return 0
    cell = matches.object_image.astype(np.int64)
    if protocol.cap_per != "image":
        cell = cell * len(matches.classes) + matches.object_label
    objects = np.unique(cell[matches.object_counts[:, 0]], return_counts=True)[1]
    return int(np.maximum(objects - protocol.max_dets, 0).sum())


def max_detections_notices(ranking: Ranking) -> Iterator[Notice | str]:
    """Say how many detections the protocol does not score, and why."""
    matches, protocol = ranking.matches, ranking.matches.protocol
    if dropped := np.count_nonzero(matches.rank >= protocol.max_dets):
        limit = f"{protocol.max_dets:,} per {protocol.limit_scope}"
        problem = f"The limit of {limit} dropped {counted(int(dropped), 'detection')}."
        if beyond := objects_beyond_max_detections(matches):
            problem += f" Within it, no detector could find {beyond:,} of the objects."
        yield Notice(problem, Phrase(Option(max_dets=int(matches.rank.max()) + 1), " would keep every detection."))
    if ranking.uncut and (most := protocol.max_per_class):
        dropped = np.maximum(np.diff(ranking.uncut.class_starts) - most, 0).sum()
        if dropped:
            yield f"The limit of {most:,} per class dropped {counted(int(dropped), 'detection')}."
    if protocol.leaves_detections_out and (dropped := np.count_nonzero(matches.outcome == matches.left_out)):
        reasons = ["of a class not verified in their image"] if protocol.verified_only else []
        if "detections" in protocol.drop_empty:
            reasons.append("without area")
        if protocol.only_classes is not None:
            reasons.append(_NOT_COUNTED[Role.OTHER_CLASS])
        if protocol.region_classes:
            reasons.append(_NOT_COUNTED[Role.IN_REGION])
        if protocol.drop_blank_poses:
            reasons.append("without a visible keypoint")
        yield f"Protocol {protocol.name} leaves out detections {' or '.join(reasons)}: here {dropped:,}."


def uncounted_objects(matches: Matches) -> tuple[int, str]:
    """Return how many objects do not count, and the reasons, such as `2 marked as crowd, 1 repeated`."""
    roles, protocol = matches.object_role[~matches.object_counts[:, 0]], matches.protocol
    total = len(roles)
    counts = {reason: int(np.count_nonzero(roles == role.value)) for role, reason in _NOT_COUNTED.items()}
    first = "the area range" if protocol.areas else f"the subset {next(iter(protocol.subsets))}"
    counts[f"outside {first}"] = total - sum(counts.values())
    return total, ", ".join(f"{count:,} {reason}" for reason, count in counts.items() if count)


def _object_notices(matches: Matches) -> Iterator[str]:
    total, reasons = uncounted_objects(matches)
    if total:
        objects = counted(len(matches.object_role), "object")
        yield f"Of {objects}, {total:,} {'does' if total == 1 else 'do'} not count: {reasons}."
    if unscaled := matches.objects_with(Role.UNSCALED):
        yield (
            f"The area is 0 for {counted(unscaled, 'labeled pose')}. OKS divides distances by the area, "
            "so only an exact copy can match such a pose."
        )


def few_objects_notices(matches: Matches, image_weights: Indices | None = None) -> Iterator[str]:
    """Name the classes that have too few objects to fill the thresholds of the integration "sampled-scores"."""
    for area, subset in enumerate(matches.protocol.subsets if matches.protocol.integration == "sampled-scores" else ()):
        objects = matches.objects_per_class(area, image_weights)
        if few := np.flatnonzero((objects > 0) & (objects <= SAMPLED_STEPS)).tolist():
            yield (
                f"The subset {subset} has {SAMPLED_STEPS} objects or fewer of {some(map(matches.classes.title, few))}, "
                "too few for this AP: even a perfect detector scores below 1 there."
            )


def undefined_notices(matches: Matches, reasons: Mapping[str, str]) -> Iterator[str]:
    """Say which objects do not count or cannot be found, and give the reason for every n/a."""
    yield from _object_notices(matches)
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        names_by_reason.setdefault(reason, []).append(name)
    for reason, names in names_by_reason.items():
        problem = f"{', '.join(names)} {'is' if len(names) == 1 else 'are'} n/a: {reason}."
        if matches.has_sizes or not matches.protocol.summary_rows()[names[0]].area:
            yield problem
        else:
            yield Notice(problem, GIVE_IMAGE_SIZES)
    yield from few_objects_notices(matches)
    yield from _class_notices(matches)


def _class_notices(matches: Matches) -> Iterator[str]:
    """Name the classes that the protocol asks for in vain, and those that are left out of the mean."""
    protocol, is_empty = matches.protocol, matches.objects_per_class() == 0
    if unused := [name for name in protocol.class_iou_thresholds if not named_classes(matches.classes, [name]).any()]:
        yield f"The protocol has an IoU threshold for {some(unused)}, but no class of that name was scored."
    if protocol.only_classes is not None or protocol.region_classes:
        is_scored = scored_classes(matches.classes, protocol)
        is_empty &= is_scored | protocol.class_agnostic
        if protocol.only_classes and not (is_scored.any() or protocol.class_agnostic):
            listed = some(protocol.only_classes, 20)
            yield Notice(
                f"Protocol {protocol.name} scores only the classes with these ids or names: {listed}.",
                Phrase("To score other classes, choose another protocol, such as with ", Option(protocol="coco"), "."),
            )
    if empty := np.flatnonzero(is_empty).tolist():
        has, stays = ("has", "is") if len(empty) == 1 else ("have", "are")
        yield (
            f"{counted(len(empty), 'class')} {has} no ground-truth objects that count and {stays} left out of the "
            f"mean, with AP n/a: {some(map(matches.classes.title, empty))}."
        )
