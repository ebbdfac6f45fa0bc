"""The whole pipeline in one call: read, align, match, rank."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, Unpack

from detmap.catalog import Key
from detmap.dataset import Detections, GroundTruth
from detmap.detection.matching import match
from detmap.detection.notices import input_notices
from detmap.detection.result import Result
from detmap.formats.align import align, listed_classes
from detmap.formats.options import Reading, check_reading
from detmap.formats.read import DetectionsLike, GroundTruthLike, load_detections, load_ground_truth
from detmap.parallel import thread_limit
from detmap.presets import ProtocolLike, load_protocol
from detmap.protocol import Protocol


def evaluate(
    ground_truth: GroundTruthLike,
    detections: DetectionsLike,
    *,
    protocol: ProtocolLike | None = None,
    iou: float | Sequence[float] | None = None,
    max_dets: int | None = None,
    classes: Sequence[Key] | None = None,
    class_agnostic: bool | None = None,
    threads: int | None = None,
    **reading: Unpack[Reading],
) -> Result:
    """Score detections against a ground truth. The keywords mirror the flags of `detmap eval`.

    ground_truth: a file or folder, a COCO dict, or what `read_ground_truth` returned.
    detections: a file or folder, a list of COCO result dicts, or an N x 7 array of
        image_id, x, y, width, height, score, category_id.
    protocol: a preset's name, a TOML file or a `Protocol`. By default, the ground truth's own.
    iou, max_dets, class_agnostic: replace those settings of the protocol.
    classes: score only these, by name or id.
    threads: by default, one per core that the process may use. The figures never depend on it.
    reading: how to read the files; see `detmap.Reading`.

    Input that cannot be scored raises `InputError`.
    """
    check_reading(reading)
    changes = protocol_changes(reading, iou, max_dets, class_agnostic)
    chosen = load_protocol(protocol or "coco", **changes)  # a mistake in it shows before the reading
    if protocol is not None:
        reading["iou_type"] = chosen.iou_type
    with thread_limit(threads):
        truth, found = read_aligned(ground_truth, detections, reading, classes)
        if protocol is None and truth.default_protocol != chosen.name:
            chosen = load_protocol(truth.default_protocol, **changes)
        return score(truth, found, chosen)


def protocol_changes(
    reading: Reading, iou: float | Sequence[float] | None, max_dets: int | None, class_agnostic: bool | None
) -> dict[str, Any]:
    """The keywords of `evaluate` as changes for `load_protocol`."""
    return {
        "iou_type": reading.get("iou_type"),
        "iou_thresholds": [iou] if isinstance(iou, Real) else iou,
        "max_detections": max_dets,
        "class_agnostic": class_agnostic,
    }


def read_aligned(
    ground_truth: GroundTruthLike, detections: DetectionsLike, reading: Reading, classes: Sequence[Key] | None = None
) -> tuple[GroundTruth, Detections]:
    """Both sides, on the same images and classes."""
    found = load_detections(detections, reading)  # first, since their file names may choose the image set
    truth, found = align(load_ground_truth(ground_truth, reading, found.split), found, reading)
    if classes is None:
        return truth, found
    listed = listed_classes(truth, [classes] if isinstance(classes, str) else classes)
    return truth.select_classes(listed), found.select_classes(listed)


def score(truth: GroundTruth, detections: Detections, protocol: Protocol) -> Result:
    """Score two sides that are already aligned."""
    return Result(
        match(truth, detections, protocol), truth, detections, list(input_notices(truth, detections, protocol))
    )
