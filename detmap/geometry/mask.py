"""The IoU of masks, and fitting masks to their images: an RLE must have its image's size, and a polygon gets it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from detmap._utils import parallel
from detmap._utils.arrays import Flags, Floats, Indices
from detmap.data.boxes import Boxes
from detmap.data.dataset import Annotations, Detections, GroundTruth, Rows
from detmap.data.protocol import Protocol
from detmap.data.shapes.boxed import with_shapes_in_pixels
from detmap.data.shapes.masks import Masks, mask_cost, size_text
from detmap.data.shapes.rle_kernel import MOST_PIXELS, Decoder
from detmap.errors import Count, InputError, Notice, Option, Phrase, more_like_it, quote
from detmap.geometry.box import touching_pairs
from detmap.geometry.mask_kernel import Targets, mask_ious
from detmap.geometry.pairs import Candidates, Geometry, Pairs
from detmap.ranking.repeats_kernel import first_alike

PAIRS_BETWEEN_SIGNALS = 1 << 16
POLYGON_MARGIN = 0.75  # a polygon's pixels lie less than this far beyond its vertices

# The time and memory to fill polygons grow with how often their sides cross a column of pixels: twice, if convex.
MOST_CROSSINGS = 1 << 22  # of one mask
CROSSINGS_PER_COLUMN, SPARE_CROSSINGS = 8, 1 << 24  # of one input's masks together

ULTRALYTICS_MASKS = (
    "Masks were compared at the image's full resolution. Ultralytics draws its labels at a fraction of the model's "
    "input size (mask_ratio, a quarter by default) and cuts out their overlaps (overlap_mask), so it often prints a "
    "lower mAP50-95."
)


class MaskGeometry(Geometry):
    """Masks as RLE or polygons. Only those whose boxes intersect are decoded and compared."""

    def __init__(self, ground_truth: GroundTruth, detections: Detections, is_region: Flags, protocol: Protocol) -> None:
        super().__init__(ground_truth, detections, is_region, protocol)
        self._object_masks, self._detection_masks = _masks(ground_truth), _masks(detections)
        self._object_bounds, self._detection_bounds = _bounds(self._object_masks), _bounds(self._detection_masks)
        numbers = self._object_masks.packed.length.sum() + self._detection_masks.packed.length.sum()
        self.cost = mask_cost(numbers, len(ground_truth) + len(detections))

    def pairs(self, candidates: Candidates, lowest: float) -> Pairs:
        near = touching_pairs(candidates, lowest, objects=self._object_bounds, detections=self._detection_bounds)
        detected = Decoder(self._detection_masks)
        target = Targets(Decoder(self._object_masks), candidates.objects, self.ground_truth.image)
        for start in range(0, len(near.iou), PAIRS_BETWEEN_SIGNALS):
            part = Pairs._make(column[start : start + PAIRS_BETWEEN_SIGNALS] for column in near)
            mask_ious(detected, target, part, self.is_region.view(np.uint8), self._detection_bounds.values, lowest)
        return near.at_least(lowest)

    @staticmethod
    def prepare(ground_truth: GroundTruth, detections: Detections) -> tuple[GroundTruth, Detections]:
        """Give every row a mask of its image's size, and count the pixels where an area is missing."""
        _refuse_objects_without_masks(ground_truth)
        ground_truth = fit_to_images(ground_truth, ground_truth)
        detections = fit_to_images(_with_boxes_as_masks(with_shapes_in_pixels(detections, ground_truth)), ground_truth)
        if ground_truth.area is None or np.isnan(ground_truth.area).any():
            ground_truth = replace(ground_truth, area=stated_or_mask_areas(ground_truth))
        if detections.area is not None and np.isnan(detections.area).any():
            area, rows = detections.area.copy(), np.flatnonzero(np.isnan(detections.area)).astype(np.int32)
            area[rows] = _masks(detections)[rows].areas()
            detections = replace(detections, area=area)
        return ground_truth, detections

    @staticmethod
    def with_own_areas(ground_truth: GroundTruth, detections: Detections) -> Detections:
        return MaskGeometry.prepare(ground_truth, replace(detections, area=np.full(len(detections), np.nan)))[1]

    @staticmethod
    def coordinates(ground_truth: GroundTruth) -> Floats:
        """Return the boxes, and a number that tells different masks with the same box apart."""
        boxes = np.ascontiguousarray(ground_truth.boxes.values)
        first = first_alike(ground_truth.image.astype(np.int64), boxes)
        rows = np.flatnonzero(np.bincount(first)[first] > 1).astype(np.int32)
        variant = np.zeros(len(boxes))
        texts = np.array(list(map(repr, _masks(ground_truth)[rows].tolist())), object)
        variant[rows] = np.unique(texts, return_inverse=True)[1]  # sorted, so the order of the rows plays no part
        return np.column_stack([boxes, variant])

    @staticmethod
    def warnings(ground_truth: GroundTruth, protocol: Protocol) -> Iterator[Notice]:
        if protocol.box_arithmetic == "float32":  # which is Ultralytics' alone
            yield Notice(ULTRALYTICS_MASKS)

    @staticmethod
    def shape_boxes(annotations: Annotations, rows: slice | Indices) -> Floats:
        return annotations.shapes.box[rows] if isinstance(annotations.shapes, Masks) else np.empty((0, 4))


def stated_or_mask_areas(ground_truth: GroundTruth) -> Floats:
    """Return each object's stated area, or else the pixels of its mask, or else NaN."""
    area = np.full(len(ground_truth), np.nan) if ground_truth.area is None else ground_truth.area.copy()
    rows = np.flatnonzero(np.isnan(area) & _masks(ground_truth).packed.is_present()).astype(np.int32)
    area[rows] = _masks(fit_to_images(ground_truth.take(rows), ground_truth)).areas()
    return area


def _masks(annotations: Annotations) -> Masks:
    """Return the column of masks, in which any row may be empty."""
    return annotations.shapes if isinstance(annotations.shapes, Masks) else Masks.absent(len(annotations))


def _bounds(masks: Masks) -> Boxes:
    """Return boxes that hold every pixel of the masks."""
    if not (is_polygon := masks.is_polygon()).any():
        return Boxes(masks.box, "xywh")
    return Boxes(masks.box + np.outer(is_polygon * POLYGON_MARGIN, [-1, -1, 2, 2]), "xywh")


def _refuse_objects_without_masks(ground_truth: GroundTruth) -> None:
    if not len(lacking := np.flatnonzero(~_masks(ground_truth).packed.is_present())):
        return
    use_boxes = Phrase("To score boxes, pass ", Option(iou_type="bbox"), ".")
    if not isinstance(ground_truth.shapes, Masks):
        problem = f"{ground_truth.origin.name} has no masks."
        raise InputError(problem, "Give labels that have polygons or masks.", use_boxes)
    problem = f"segmentation is missing or empty{more_like_it(len(lacking))}."
    raise InputError(problem, "Give every object a mask.", use_boxes, location=ground_truth.location(lacking[0]))


def _image_sizes(ground_truth: GroundTruth) -> Floats:
    """Return the height and width of each image: as stated, or else those of its first RLE, or else NaN."""
    stated, masks = ground_truth.image_sizes, _masks(ground_truth)
    sizes = np.full((len(ground_truth.images), 2), np.nan) if stated is None else stated[:, ::-1].copy()
    is_unstated = np.isnan(sizes[:, 0] + sizes[:, 1])
    sizes[is_unstated] = np.nan
    sized = np.flatnonzero(is_unstated[ground_truth.image] & ~np.isnan(masks.size[:, 0]))[::-1]
    sizes[ground_truth.image[sized]] = masks.size[sized]
    return sizes


def _with_boxes_as_masks(detections: Detections) -> Detections:
    """Give a detection without a mask the one that fills its box, as pycocotools does."""
    masks = _masks(detections)
    if not len(lacking := np.flatnonzero(~masks.packed.is_present()).astype(np.int32)):
        return detections
    masks = masks.with_rows(lacking, Masks.of_boxes(detections.boxes[lacking].as_xywh()))
    problem = Phrase("The box stands in for the mask of ", Count(len(lacking), "detection"), " without a segmentation.")
    return replace(detections, shapes=masks).with_notice(problem)


def fit_to_images(rows: Rows, ground_truth: GroundTruth) -> Rows:
    """Refuse an RLE whose size is not that of its image, and give each polygon its image's size."""
    rows = with_shapes_in_pixels(rows, ground_truth)
    masks, image_sizes = _masks(rows), _image_sizes(ground_truth)
    parts = parallel.row_ranges(len(rows))  # temporary arrays of the whole length would be slow to allocate
    if all(np.array_equal(masks.size[part], image_sizes.take(rows.image[part], axis=0)) for part in parts):
        return replace(rows, shapes=masks)
    sizes = image_sizes.take(rows.image, axis=0)
    is_wrong = np.abs(masks.size[:, 0] - sizes[:, 0]) + np.abs(masks.size[:, 1] - sizes[:, 1]) > 0
    if is_wrong.any():
        row = int(is_wrong.argmax())
        raise InputError(
            f"the mask has size {size_text(masks.size[row])}, but {_image_name(rows, row)} has height and width "
            f"{size_text(sizes[row])}{more_like_it(int(is_wrong.sum()))}.",
            "Resize each mask to its image before encoding it.",
            location=rows.location(row),
        )
    if (needs_size := masks.is_polygon() & np.isnan(masks.size[:, 0])).any():
        _refuse_unusable_sizes(rows, ground_truth, sizes, needs_size)
        masks = replace(masks, size=np.where(needs_size[:, None], sizes, masks.size))
        _refuse_complex_polygons(rows, masks)
    return replace(rows, shapes=masks)


def _refuse_unusable_sizes(rows: Annotations, ground_truth: GroundTruth, sizes: Floats, needs_size: Flags) -> None:
    height, width = sizes.T
    is_usable = (height == np.rint(height)) & (width == np.rint(width)) & (height * width <= MOST_PIXELS)
    if len(unusable := np.flatnonzero(needs_size & ~is_usable)):
        raise InputError(
            f"a polygon needs the size of its image, and {ground_truth.origin.name} gives no usable one for "
            f"{_image_name(rows, unusable[0])}{more_like_it(len(unusable))}.",
            f"State the image's width and height in whole pixels, {MOST_PIXELS:,} in all at most.",
            Phrase("The sizes can also come from ", Option("image_sizes"), "."),
            location=rows.location(unusable[0]),
        )


def _refuse_complex_polygons(rows: Annotations, masks: Masks) -> None:
    is_polygon = masks.is_polygon()
    allowed = SPARE_CROSSINGS + CROSSINGS_PER_COLUMN * masks.size[:, 1].sum(where=is_polygon)
    at_most = masks.packed.length[is_polygon] / 2 * (masks.box[is_polygon, 2] + 2)  # if each side spanned the box
    crossings = at_most if at_most.max() <= MOST_CROSSINGS and at_most.sum() <= allowed else masks.crossings()
    if crossings.max() > MOST_CROSSINGS or crossings.sum() > allowed:
        raise InputError(
            f"the polygons cross columns of pixels {crossings.max():,.0f} times, and all masks' "
            f"{crossings.sum():,.0f} times. detmap's limits are {MOST_CROSSINGS:,} and {allowed:,.0f}.",
            "Simplify the polygons, or give the masks as RLE.",
            location=rows.location(int(crossings.argmax())),
        )


def _image_name(rows: Annotations, row: int) -> str:
    return f"{rows.origin.image_word} {quote(rows.images.ids[rows.image[row]])}"
