"""What people draw in a label tool, and the boxes, masks and rotated boxes that it stands for.

A reader makes one row for each shape, and then lets its `Drawing` join the rows of a group and give them their shapes.
"""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from detmap._utils.arrays import Flags, Floats
from detmap._utils.ragged import Ragged
from detmap.data.attributes import MOST_FIELDS, Attribute, AttributeSource, Owner
from detmap.data.dataset import GroundTruth, Origin, Rows
from detmap.data.validation import LARGEST_COORDINATE, validate_ground_truth
from detmap.errors import Count, InputError, Option, Phrase, counted, more_like_it, some

if TYPE_CHECKING:
    from detmap.data.shapes.masks import Masks

Corners = Sequence[float]  # left, top, right and bottom

MOST_BITMAP_PIXELS = 1 << 27
_CIRCLE = np.exp(2j * np.pi * np.arange(128) / 128)  # lies within 0.03% of the radius from a true circle


class Bitmap(NamedTuple):
    """A painted part of an image."""

    left: int
    top: int
    decode: Callable[[], Flags]  # returns its rows of pixels, or raises ValueError or OSError


class Drawing:
    """The shapes of one input, numbered as they are added. An `add` method raises ValueError for impossible numbers.

    If the tool `fills_boxes`, a box is also a mask. Otherwise a box has no mask, and in a group it is the object's box.
    """

    def __init__(self, fills_boxes: bool = False) -> None:
        self.corners: list[float] = []  # of the upright box around each shape; for an upright box, add nothing else
        self.groups: dict[Hashable, list[int]] = defaultdict(list)
        self.left_out: Counter[str] = Counter()
        self.rotated: dict[int, Sequence[float]] = {}
        self.polygons: dict[int, Sequence[float]] = {}
        self._bitmaps: dict[int, Bitmap] = {}
        self._fills_boxes = fills_boxes

    def __len__(self) -> int:
        return len(self.corners) // 4

    def add_polygon(self, points: Sequence[float], is_rotated_box: bool = False) -> None:
        """Add the shape with the vertices `x y x y ...`."""
        if len(points) % 2 or not abs(sum(points)) < LARGEST_COORDINATE:
            raise ValueError
        x, y = points[::2], points[1::2]
        (self.rotated if is_rotated_box else self.polygons)[len(self)] = array("d", points)
        self.corners += min(x), min(y), max(x), max(y)

    def add_rotated_box(self, corners: Corners, degrees: float, pivot: complex) -> None:
        """Add a box that is turned clockwise, as seen in the image, about the point `x + yj`."""
        left, top, right, bottom = corners
        if right < left or bottom < top:
            raise ValueError
        turn, upright = _turn(degrees), map(complex, (left, right, right, left), (top, top, bottom, bottom))
        points = [pivot + (point - pivot) * turn for point in upright]
        self.add_polygon([number for point in points for number in (point.real, point.imag)], is_rotated_box=True)

    def add_ellipse(self, x: float, y: float, across: float, down: float, degrees: float = 0) -> None:
        """Add an ellipse by its center and radii. Its box is exact, and its mask is that of a polygon."""
        if min(across, down) < 0 or not abs(x) + abs(y) + across + down < LARGEST_COORDINATE:
            raise ValueError
        turn = _turn(degrees)
        points = complex(x, y) + (across * _CIRCLE.real + 1j * down * _CIRCLE.imag) * turn
        self.polygons[len(self)] = array("d", points.tobytes())
        across, down = (math.hypot(across * a, down * b) for a, b in ((turn.real, turn.imag), (turn.imag, turn.real)))
        self.corners += x - across, y - down, x + across, y + down

    def add_bitmap(self, corners: Corners, bitmap: Bitmap) -> None:
        self._bitmaps[len(self)] = bitmap
        self.corners += corners

    def boxes(self) -> Floats:
        """Return the `xyxy` box around each shape."""
        return np.array(self.corners, np.float64).reshape(-1, 4)

    def finish(self, rows: Rows, image_sizes: Floats, iou_type: str | None) -> Rows:
        """Turn a row for each shape into a row for each object, with the shapes of `iou_type`."""
        joined = {parts[0]: parts for parts in self.groups.values() if len(parts) > 1 and any(map(self._fills, parts))}
        is_first, boxes = np.ones(len(rows), bool), rows.boxes.values.copy()
        for first, parts in joined.items():
            frames = rows.boxes.values[[part for part in parts if not self._fills(part)] or parts]
            boxes[first], is_first[parts[1:]] = [*frames[:, :2].min(axis=0), *frames[:, 2:].max(axis=0)], False
        rows = replace(rows, boxes=replace(rows.boxes, values=boxes))
        self.groups.clear()
        if self.polygons or self._bitmaps:
            masks = partial(self._masks, joined, image_sizes[rows.image], rows.origin)
            rows = replace(rows, shapes=masks(iou_type))
            if isinstance(rows, GroundTruth):
                rows = replace(rows, shape_source=masks)
        if iou_type == "obb":
            rows = self._with_rotated_boxes(rows, joined)
        rows = rows.where(is_first)
        for problem in self._notices(rows.origin.name, len(is_first) - len(rows), iou_type):
            rows = rows.with_notice(problem)
        return rows

    def _fills(self, shape: int) -> bool:
        return self._fills_boxes or shape in self.polygons or shape in self._bitmaps

    def _notices(self, name: str, joined: int, iou_type: str | None) -> Iterator[str | Phrase]:
        if self.left_out:
            count = Count(self.left_out.total(), "shape")
            yield Phrase("Left out ", count, f" of {name} without an area or a class: {some(self.left_out)}.")
        if joined:
            yield Phrase("Joined ", Count(joined, "shape"), f" of {name} to others with the same label and group_id.")
        if iou_type in (None, "bbox") and (outlines := len(self.polygons) + len(self._bitmaps) + len(self.rotated)):
            kinds = "polygons, masks or rotated boxes"
            yield f"Took the upright box around {counted(outlines, 'outline')} of {name}: {kinds}."

    def _outline(self, shape: int) -> Sequence[float]:
        if outline := self.polygons.get(shape) or self.rotated.get(shape):
            return outline
        left, top, right, bottom = self.corners[4 * shape : 4 * shape + 4]
        return left, top, right, top, right, bottom, left, bottom

    def _with_rotated_boxes(self, rows: Rows, joined: dict[int, list[int]]) -> Rows:
        from detmap.data.shapes.rotated import RotatedBoxes
        from detmap.formats.rotated import with_rotated_boxes

        use_boxes = Phrase("To score upright boxes, pass ", Option(iou_type="bbox"), ".")
        if len(rows) and not (self.rotated or self.polygons):
            raise InputError(f"{rows.origin.name} has no rotated boxes.", use_boxes)
        if misfits := {*joined, *self._bitmaps, *(shape for shape, each in self.polygons.items() if len(each) != 8)}:
            problem = f"the object is neither a box nor one polygon of four points{more_like_it(len(misfits))}."
            raise InputError(problem, use_boxes, location=rows.location(min(misfits)))
        if isinstance(rows, GroundTruth):  # a negative size would not show in the corners
            validate_ground_truth(rows)
        corners = rows.boxes.as_format("xyxy")[:, [0, 1, 2, 1, 2, 3, 0, 3]].copy()
        for shape, outline in (self.rotated | self.polygons).items():
            corners[shape] = outline
        return with_rotated_boxes(rows, RotatedBoxes(corners))

    def _masks(
        self, joined: dict[int, list[int]], sizes: Floats, origin: Origin, iou_type: str | None
    ) -> "Masks | None":
        """Make a mask for each shape, given the size of its image. The first of a group gets that of the group."""
        from detmap.data.shapes.masks import Masks
        from detmap.formats.shape_arrays import read_masks

        if iou_type != Masks.IOU_TYPE:
            return None
        parts = [[part for part in joined.get(shape, (shape,)) if self._fills(part)] for shape in range(len(self))]
        outlines = [[self._outline(part) for part in each if part not in self._bitmaps] for each in parts]
        flat = list(chain.from_iterable(outlines))
        length = np.fromiter(map(len, flat), np.int32, len(flat))
        values = np.fromiter(chain.from_iterable(flat), np.float64)
        polygons = Ragged(values, length.cumsum(dtype=np.int64) - length, length)
        masks = Masks.of_polygons(polygons, origin.location, np.fromiter(map(len, outlines), np.int32))
        painted = [shape for shape, each in enumerate(parts) if len(each) > len(outlines[shape])]
        if not painted:
            return masks
        unions = [
            _union([self._bitmaps.get(part) for part in parts[shape]], outlines[shape], sizes[shape], origin, shape)
            for shape in painted
        ]
        return masks.with_rows(np.array(painted), read_masks(unions, origin.name))


def _turn(degrees: float) -> complex:
    return complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))


def _union(
    bitmaps: list[Bitmap | None], polygons: list[Sequence[float]], size: Floats, origin: Origin, shape: int
) -> object:
    """Return the RLE of all pixels that the bitmaps and polygons cover in an image of this width and height."""
    from pycocotools import mask as coco_mask

    from detmap.data.shapes.rle_kernel import MOST_PIXELS

    if not 1 <= size.round().prod() <= MOST_PIXELS:
        problem = "a painted mask needs the size of its image, and the file gives no usable one."
        raise InputError(problem, "Export it again.", location=origin.location(shape))
    width, height = map(round, size.tolist())
    try:
        parts = [_rle_of(bitmap, width, height) for bitmap in bitmaps if bitmap]
    except (ValueError, OSError, SyntaxError):  # Pillow raises all three
        problem = f"the mask's pixels are damaged, or more than {MOST_BITMAP_PIXELS:,}."
        raise InputError(problem, "Export it again.", location=origin.location(shape)) from None
    polygons = [list(polygon) for polygon in polygons if len(polygon) >= 6]
    if len(parts) + len(polygons) == 1:
        return parts[0]
    encoded = [coco_mask.frPyObjects(each, height, width) for each in (parts, polygons) if each]
    return coco_mask.merge(list(chain.from_iterable(encoded)))


def _rle_of(bitmap: Bitmap, width: int, height: int) -> dict[str, list[int]]:
    """Encode the part of a bitmap that lies in its image, without making an array of the whole image."""
    left, top = min(max(bitmap.left, 0), width), min(max(bitmap.top, 0), height)
    pixels = bitmap.decode()[max(-bitmap.top, 0) :, max(-bitmap.left, 0) :][: height - top, : width - left]
    x, y = np.nonzero(np.diff(pixels.T, axis=1, prepend=False, append=False))
    edges, times = np.unique((left + x) * height + top + y, return_counts=True)  # a run may go on in the next column
    counts = np.diff(edges[(times == 1) & (edges < width * height)], prepend=0, append=width * height)
    return {"size": [height, width], "counts": counts.tolist()}


class OtherFields:
    """The `read` function of an `AttributeSource`. It holds each field's values by row until a column is asked for."""

    def __init__(self) -> None:
        self.of_images: dict[str, dict[int, object]] = defaultdict(dict)
        self.of_objects: dict[str, dict[int, object]] = defaultdict(dict)
        self._rows: dict[Owner, int] = {}

    def attach(self, ground_truth: GroundTruth) -> GroundTruth:
        """Give these fields to a ground truth that still has all its rows."""
        self._rows = {"image": len(ground_truth.images), "object": len(ground_truth)}
        return replace(ground_truth, attribute_sources=(AttributeSource(self, ground_truth.images),))

    def __call__(self, name: str | None) -> Iterator[Attribute]:
        for (owner, rows), fields in zip(self._rows.items(), (self.of_images, self.of_objects), strict=True):
            wanted = [key for key in fields if name is None or f"{owner}.{key}".casefold().endswith(name.casefold())]
            for key in wanted[:MOST_FIELDS]:
                yield Attribute.of(key, owner, map(fields[key].get, range(rows)))
