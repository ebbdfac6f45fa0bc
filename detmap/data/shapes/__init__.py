"""The table of shapes: what each `iou_type` means. The other modules here hold each shape's column.

Other modules do not compare `iou_type` with a name. They ask `SHAPES[protocol.iou_type]` for a fact, or
`geometry_of(protocol)` for anything that has to be computed.
"""

from collections.abc import Mapping
from functools import cache
from importlib import import_module
from operator import attrgetter
from typing import Any, Literal, NamedTuple

IouType = Literal["bbox", "segm", "keypoints", "obb", "boundary", "3d", "bev"]


class ShapeKind(NamedTuple):
    """The facts about one kind of shape. Code is named as `module:name`, so that it is imported only when needed."""

    noun: str  # for messages, in the plural
    geometry: str  # its subclass of `Geometry`
    similarity: str = "IoU"  # for messages: what the thresholds apply to
    coco_key: str | None = None  # its key in a COCO record; None if pycocotools does not have this shape
    json_fields: Mapping[str, int | str] = {}  # the keys that hold it in JSON: "mask", "list", or a count of numbers
    json_object_fields: Mapping[str, int] = {}  # further keys that only objects have
    json_reader: str | None = None  # reads those fields; `formats/coco/shapes.py` describes the call
    batch_key: str | None = None  # its key in the dicts that `Evaluator.update` takes; None if that cannot take it
    array_reader: str | None = None  # makes its column from the value of `batch_key`; None for upright boxes
    is_upright_box: bool = False  # the rows' `boxes` are scored, and their `shapes` are not used
    has_box_beside: bool = False  # a row may state a box too, and the shape is read only on request, always in pixels
    overrides_boxes: bool = False  # in results whose first record has no box, all take theirs from this shape
    needs_image_sizes: bool = False  # it cannot be compared without the width and height of its image
    uses_sigmas: bool = False  # its similarity depends on the protocol's sigmas and on the object's area
    has_trusted_size: bool = True  # a detection cannot change its area at will and still match the same objects
    normalized_lookalike: str | None = None  # for messages: another mistake that looks like normalized coordinates
    read_as: IouType | None = None  # the shape whose column it compares in another way
    is_optional: bool = False  # it is read whenever it is there, beside a box, and scored only where it is named
    misreading_check: str | None = None  # refuses `Inputs` whose shapes were clearly written in another way

    @property
    def replaces_box(self) -> bool:
        """Whether every row must hold this shape in place of a box. Its `boxes` are then those around the shapes."""
        return not (self.is_upright_box or self.has_box_beside or self.is_optional)


_MASKS = ShapeKind(
    noun="masks",
    geometry="detmap.geometry.mask:MaskGeometry",
    coco_key="segmentation",
    json_fields={"segmentation": "mask"},
    json_reader="detmap.data.shapes.masks:Masks.inspect",
    batch_key="masks",
    array_reader="detmap.formats.shape_arrays:read_masks",
    has_box_beside=True,
    needs_image_sizes=True,
    normalized_lookalike="bitmaps, which pycocotools.mask.encode turns into RLE",
)
_CUBOIDS = ShapeKind(
    noun="3D boxes",
    geometry="detmap.geometry.cuboid:CuboidGeometry",
    similarity="3D IoU",
    is_optional=True,
    misreading_check="detmap.checks.size_order:refuse_other_size_order",
)

SHAPES: Mapping[IouType, ShapeKind] = {
    "bbox": ShapeKind(
        noun="boxes",
        geometry="detmap.geometry.box:BoxGeometry",
        coco_key="bbox",
        batch_key="boxes",
        is_upright_box=True,
    ),
    "segm": _MASKS,
    "keypoints": ShapeKind(
        noun="keypoints",
        geometry="detmap.geometry.pose:PoseGeometry",
        similarity="OKS",
        coco_key="keypoints",
        json_fields={"keypoints": "list"},
        json_object_fields={"num_keypoints": 1},
        json_reader="detmap.data.shapes.poses:Poses.of_lists",
        batch_key="keypoints",
        array_reader="detmap.formats.shape_arrays:read_poses",
        has_box_beside=True,
        overrides_boxes=True,  # as in pycocotools, which keeps a box beside a mask
        uses_sigmas=True,
        has_trusted_size=False,  # OKS skips the points that are not labeled, so they can lie anywhere
    ),
    "obb": ShapeKind(
        noun="rotated boxes",
        geometry="detmap.geometry.rotated:RotatedGeometry",
        json_fields={"poly": 8, "rbox": 5, "obb": 5},  # corners, as Ultralytics writes them; or center, size and angle
        json_reader="detmap.formats.rotated:with_json_boxes",
        batch_key="boxes",
        array_reader="detmap.formats.shape_arrays:read_rotated_boxes",
    ),
    "boundary": _MASKS._replace(
        noun="mask boundaries",
        geometry="detmap.geometry.boundary:BoundaryGeometry",
        similarity="boundary IoU",
        coco_key=None,
        read_as="segm",
    ),
    "3d": _CUBOIDS,
    "bev": _CUBOIDS._replace(
        noun="3D boxes from above",
        geometry="detmap.geometry.cuboid:FootprintGeometry",
        similarity="bird's-eye IoU",
        read_as="3d",
    ),
}


def column_type(iou_type: IouType) -> IouType:
    """Return the shape that has to be read for an IoU type. Readers know only these."""
    return SHAPES[iou_type].read_as or iou_type


@cache
def import_named(name: str) -> Any:
    """Import and return the code that an entry names. `pkgutil.resolve_name` would first compile a pattern."""
    module, attribute = name.split(":")
    return attrgetter(attribute)(import_module(module))
