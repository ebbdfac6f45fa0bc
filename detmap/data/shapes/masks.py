"""Masks as a column. They stay as they were written, and are decoded only to be compared."""

from collections.abc import Callable, Sequence
from typing import ClassVar, Self

import numpy as np

from detmap._utils import parallel
from detmap._utils.arrays import Counts, Flags, Floats, Indices, new_column
from detmap._utils.frozen import Frozen, replace
from detmap._utils.ragged import Ragged
from detmap.data.shapes import IouType
from detmap.data.shapes.boxed import SHAPE_COST
from detmap.data.shapes.rle_kernel import (  # type: ignore[attr-defined]
    LARGEST_VERTEX,
    MOST_PIXELS,
    Flaw,
    inspect_masks,
    polygon_areas,
    polygon_crossings,
)
from detmap.errors import InputError, Location, more_like_it

_FLAWS = {
    Flaw.BAD_SIZE: (
        "has size {size}",
        f"A size is [height, width], whole numbers from 1 up, and {MOST_PIXELS:,} pixels at most.",
    ),
    Flaw.BAD_COUNTS: (
        "has counts that are not an RLE of its size, {size}",
        "The counts add up to height times width. Encode the mask again, and write a string of counts with .decode().",
    ),
    Flaw.ODD_POLYGON: ("has a polygon with an odd number of coordinates", "A polygon is x, y, x, y, and so on."),
    Flaw.WILD_POLYGON: ("has a vertex far from any image", f"No coordinate may be beyond {LARGEST_VERTEX:,.0f}."),
    Flaw.THIN_POLYGON: ("has no polygon of three points or more", "Give [[x, y, x, y, x, y, ...]], or remove it."),
}


class Masks(Frozen):
    """Checked masks, from `Masks.inspect`. A row without a mask has NaN throughout."""

    IOU_TYPE: ClassVar[IouType] = "segm"

    packed: Ragged
    size: Floats  # height and width; NaN for polygons, until they get their image's
    box: Floats  # left, top, width and height: around the pixels, or around the vertices of polygons
    known_area: Floats  # in pixels; NaN for polygons
    is_normalized: bool = False  # the polygons run from 0 to 1 across the image, until `in_pixels`

    @classmethod
    def inspect(cls, packed: Ragged, locate: Callable[[int], Location | str]) -> Self:
        """Refuse malformed masks, naming the location of the first, and measure the others."""
        count = len(packed)
        size, box, area = new_column((count, 2)), new_column((count, 4)), new_column(count)
        flaw = np.zeros(count, np.uint8)
        parallel.map_parallel(
            lambda rows: inspect_masks(packed[rows], size=size[rows], box=box[rows], area=area[rows], flaw=flaw[rows]),
            parallel.row_ranges(count, mask_cost(len(packed.values), count)),
        )
        if flawed := flaw.nonzero()[0].tolist():
            fault, remedy = _FLAWS[flaw[flawed[0]]]
            fault = fault.format(size=size_text(size[flawed[0]])) + more_like_it(len(flawed))
            raise InputError(f"the mask {fault}.", remedy, location=locate(flawed[0]))
        return cls(packed, size, box, area)

    @classmethod
    def absent(cls, rows: int) -> Self:
        return cls.inspect(Ragged(np.empty(0), np.zeros(rows, np.int64), np.full(rows, -1, np.int32)), str)

    @classmethod
    def of_boxes(cls, xywh: Floats) -> Self:
        """Make the masks that fill these boxes, as polygons."""
        corners = np.column_stack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]).clip(-LARGEST_VERTEX, LARGEST_VERTEX)
        return cls.of_polygons(Ragged.of_table(corners[:, [0, 1, 0, 3, 2, 3, 2, 1]]), str)

    @classmethod
    def of_polygons(
        cls,
        polygons: Ragged,
        locate: Callable[[int], Location | str],
        counts: Indices | None = None,
        is_normalized: bool = False,
    ) -> Self:
        """Check polygons `x y x y ...`, and make one mask of each, or mask i of the next `counts[i]` of them.

        A row with a count of 0 has no mask.

        >>> Masks.of_polygons(Ragged.of_table(np.array([[0.0, 0, 4, 0, 4, 3]])), str).box.tolist()
        [[0.0, 0.0, 4.0, 3.0]]
        """
        from detmap.data.shapes.packing_kernel import pack_polygons

        counts = np.ones(len(polygons), np.int32) if counts is None else np.asarray(counts, np.int32)
        assert counts.sum() == len(polygons)
        return replace(cls.inspect(pack_polygons(polygons, counts), locate), is_normalized=is_normalized)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        columns = zip(*((part.size, part.box, part.known_area) for part in parts), strict=True)
        size, box, area = map(np.concatenate, columns)
        return cls(Ragged.concatenate([part.packed for part in parts]), size, box, area, parts[0].is_normalized)

    def __len__(self) -> int:
        return len(self.packed)

    def __getitem__(self, rows: slice | Indices) -> Self:
        return type(self)(self.packed[rows], self.size[rows], self.box[rows], self.known_area[rows], self.is_normalized)

    def with_rows(self, rows: Indices, masks: Self) -> Self:
        """Return the column with these rows replaced by `masks`."""
        order = np.arange(len(self), dtype=np.int32)
        order[rows] = len(self) + np.arange(len(masks))
        return self.concatenate([self, masks])[order]

    def in_pixels(self, image_sizes: Floats) -> Self:
        """Scale normalized polygons, given the width and height of each one's image, and check them again."""
        from detmap.data.shapes.packing_kernel import scale_polygons

        if not self.is_normalized:
            return self
        rows, values = self.is_polygon(), self.packed.values.copy()
        scale_polygons(values, self.packed.start[rows], image_sizes[rows])
        return self.inspect(replace(self.packed, values=values), lambda _: "a normalized polygon")

    def tolist(self) -> list[object]:
        """Return each row's `segmentation`, in the form that it was given in, or None."""
        from detmap.data.shapes.packing_kernel import unpack_mask

        spans = zip(self.packed.start.tolist(), self.packed.length.tolist(), strict=True)
        return [unpack_mask(self.packed.values[at : at + length]) if length > 0 else None for at, length in spans]

    def own_boxes(self, of_objects: bool = False) -> Floats:
        return self.box

    def own_areas(self) -> Floats:
        return self.known_area

    def is_polygon(self) -> Flags:
        return np.isnan(self.known_area) & self.packed.is_present()

    def areas(self) -> Floats:
        """Count the pixels of each mask. Polygons must have been given the size of their image."""
        return self._measure_polygons(self.known_area.copy(), polygon_areas)

    def crossings(self) -> Floats:
        """Count how often each mask's polygons cross a column of pixels, which is the work of filling them."""
        return self._measure_polygons(np.zeros(len(self)), polygon_crossings)

    def _measure_polygons(self, column: Floats, measure: Callable[[Self, Counts, Floats], None]) -> Floats:
        polygons = np.flatnonzero(self.is_polygon())
        assert (self.size[polygons, 0] * self.size[polygons, 1] <= MOST_PIXELS).all()
        tasks = parallel.row_ranges(len(polygons), mask_cost(self.packed.length[polygons].sum(), len(polygons)))
        parallel.map_parallel(lambda rows: measure(self, polygons[rows], column), tasks)
        return column


def mask_cost(numbers: float, masks: int) -> float:
    """Compare the work on a mask to that on a box, given how many numbers some packed masks hold."""
    return max(SHAPE_COST, numbers / max(masks, 1) / 2)


def size_text(size: Floats) -> str:
    return f"[{size[0]:.12g}, {size[1]:.12g}]"
