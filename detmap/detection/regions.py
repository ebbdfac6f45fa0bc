"""The rules that need the size of an image: boxes clipped to it, and ignored regions painted onto it."""

from dataclasses import replace

import numpy as np

from detmap._utils.arrays import Flags, Floats, Indices
from detmap.data.boxes import Boxes
from detmap.data.dataset import Annotations, Detections, GroundTruth, Rows
from detmap.data.protocol import Protocol
from detmap.errors import GIVE_IMAGE_SIZES, InputError, quote
from detmap.ranking.order_kernel import group_rows

MOST_REGIONS = 1_000  # in one image
LEAST_COVERED = 0.5


def clipped(ground_truth: GroundTruth, detections: Detections, protocol: Protocol) -> tuple[GroundTruth, Detections]:
    """Clip all boxes to their images. As in CrowdHuman's script, a box starts in the last pixel at the latest."""
    sizes = _image_sizes(ground_truth, detections.image, f"protocol {protocol.name} clips boxes to their image")
    highest = np.nan_to_num(np.column_stack([sizes - 1, sizes]), nan=np.inf)

    def clip(rows: Rows) -> Rows:
        corners = np.clip(rows.boxes.as_format("xyxy"), 0, highest.take(rows.image, axis=0))
        return replace(rows, boxes=Boxes(corners, "xyxy"))

    return clip(ground_truth), clip(detections)


def is_covered(rows: Annotations, regions: GroundTruth, protocol: Protocol) -> Flags:
    """Mark the rows whose box lies half or more in the union of its image's regions, in VisDrone's whole pixels."""
    sizes = _image_sizes(regions, regions.image, f"protocol {protocol.name} cuts ignored regions at the image's edge")
    (order, starts), (region_order, region_starts) = (group_rows(each.image, len(sizes)) for each in (rows, regions))
    if (most := np.diff(region_starts).max(initial=0)) > MOST_REGIONS:
        problem = f"an image has {most:,} ignored regions, past detmap's limit of {MOST_REGIONS:,}."
        raise InputError(problem, location=regions.origin.name)
    boxes, region_boxes = (np.maximum(np.floor(each.boxes.as_xywh() + 0.5), 1) for each in (rows, regions))
    covered = np.zeros(len(rows), bool)
    for image in np.flatnonzero(np.diff(region_starts)).tolist():
        own = order[starts[image] : starts[image + 1]]
        own_regions = region_boxes[region_order[region_starts[image] : region_starts[image + 1]]]
        covered[own] = _covered_share(boxes[own], own_regions, sizes[image]) >= LEAST_COVERED
    return covered


def _covered_share(boxes: Floats, regions: Floats, size: Floats) -> Floats:
    """Return the share of each xywh box that the regions cover. Their edges cut the image into a grid of cells."""
    in_region, in_box = [], []
    for axis in (0, 1):
        # The toolkit counts pixels from 1, and paints both ends of a region.
        first, last = np.minimum([regions[:, axis] - 1, regions[:, axis] + regions[:, axis + 2]], size[axis])
        edges = np.unique([first, last])
        in_region.append((first[:, None] <= edges[:-1]) & (edges[1:] <= last[:, None]))
        start = boxes[:, axis, None]
        in_box.append(np.diff(np.clip(edges, start, start + boxes[:, axis + 2, None]), axis=1))
    is_painted = in_region[0].T @ in_region[1]
    share: Floats = ((in_box[0] @ is_painted) * in_box[1]).sum(axis=1) / (boxes[:, 2] * boxes[:, 3])
    return share


def _image_sizes(ground_truth: GroundTruth, needed: Indices, reason: str) -> Floats:
    """Return the sizes of all images, and refuse if that of a `needed` one is unknown."""
    sizes = ground_truth.image_sizes
    if sizes is None or ground_truth.boxes.is_normalized:
        sizes = np.full((len(ground_truth.images), 2), np.nan)
    if len(unknown := needed[np.isnan(sizes.sum(axis=1))[needed]]):
        raise InputError(
            f"{reason}, but the size of {quote(ground_truth.images.title(unknown[0]))} is unknown.",
            GIVE_IMAGE_SIZES,
            location=ground_truth.origin.name,
        )
    return sizes
