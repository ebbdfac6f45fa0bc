"""What a protocol makes of each object: one to find, one to ignore, a group, or nothing at all."""

from functools import reduce

import numpy as np

from detmap.arrays import Flags, Floats
from detmap.dataset import GroundTruth
from detmap.protocol import Protocol


def special_objects(truth: GroundTruth, protocol: Protocol) -> Flags:
    """The objects that the protocol ignores whatever their size."""
    marked = {"crowd": truth.is_crowd, "difficult": truth.is_difficult}
    return reduce(np.logical_or, (marked[kind] for kind in protocol.ignore), np.zeros(len(truth), bool))


def group_objects(truth: GroundTruth, protocol: Protocol) -> Flags:
    """The crowds that count as one object each."""
    return truth.is_crowd & (protocol.crowd_role == "group")


def object_areas(truth: GroundTruth, protocol: Protocol) -> Floats:
    """The area by which each object falls into a size range."""
    if protocol.iou_type == "obb" and truth.area is None:
        from detmap.geometry.rotated import rotated_boxes

        return rotated_boxes(truth).areas()
    return truth.areas()


def dropped_objects(truth: GroundTruth, protocol: Protocol) -> dict[str, Flags]:
    """The objects that the protocol treats as never written, by reason: `crowd`, `empty` or `repeat`."""
    dropped: dict[str, Flags] = {}
    if protocol.crowd_role == "dropped":
        dropped["crowd"] = truth.is_crowd
    if "objects" in protocol.drop_empty:
        dropped["empty"] = object_areas(truth, protocol) <= 0
    if protocol.drop_repeats:
        dropped["repeat"] = repeated_objects(truth, protocol)
    return dropped


def repeated_objects(truth: GroundTruth, protocol: Protocol) -> Flags:
    """The objects that an earlier row states already: the same image, class, box and flags."""
    numbers = truth.boxes.values
    if protocol.iou_type == "obb":
        from detmap.geometry.rotated import rotated_boxes

        numbers = rotated_boxes(truth).corners
    columns = [*numbers.T, truth.image, truth.label, truth.is_crowd, truth.is_difficult]
    # Sorting whole rows is slow, so only those whose fingerprints agree are compared.
    fingerprint = columns[0] * np.pi + columns[1] * np.e + truth.image * 12345.6789
    ordered = np.sort(fingerprint)
    is_repeat = np.zeros(len(truth), bool)
    if len(shared := ordered[1:][ordered[1:] == ordered[:-1]]):
        suspects = np.flatnonzero(shared.take(np.searchsorted(shared, fingerprint), mode="clip") == fingerprint)
        suspects = suspects[np.lexsort([column[suspects] for column in columns])]
        later, earlier = suspects[1:], suspects[:-1]
        is_repeat[later] = np.all([column[later] == column[earlier] for column in columns], axis=0)
    return is_repeat
