"""Pick the geometry that a protocol's `iou_type` asks for."""

from detmap.arrays import Flags
from detmap.dataset import Detections, GroundTruth
from detmap.errors import InputError
from detmap.geometry.box import BoxGeometry
from detmap.geometry.pairs import Geometry
from detmap.protocol import Protocol


def choose_geometry(truth: GroundTruth, detections: Detections, is_region: Flags, protocol: Protocol) -> Geometry:
    """`is_region` marks the objects whose overlap is the share of the detection that lies inside them."""
    if protocol.iou_type != "bbox":
        raise InputError(f"--iou-type {protocol.iou_type} is not supported. Use bbox.")
    return BoxGeometry(truth.boxes, detections.boxes, is_region, protocol)
