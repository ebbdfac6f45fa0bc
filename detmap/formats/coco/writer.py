"""Write COCO JSON: a ground truth, or a list of results."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from detmap.data.catalog import Catalog, Key, as_number
from detmap.data.dataset import Annotations, Detections, GroundTruth, Rows
from detmap.data.shapes.masks import Masks
from detmap.data.shapes.poses import Poses
from detmap.data.shapes.rotated import RotatedBoxes
from detmap.errors import GIVE_IMAGE_SIZES, Notice, counted
from detmap.formats.image_sizes import known_sizes
from detmap.formats.registry import Output
from detmap.formats.writing import image_file_names, in_units, shapes_in_units, titles_of

Record = dict[str, object]


def write_ground_truth(ground_truth: GroundTruth) -> Output:
    """Return a document of images, categories and annotations."""
    ground_truth = _in_pixels(ground_truth, ground_truth)
    if isinstance(ground_truth.shapes, RotatedBoxes) and ground_truth.area is None:
        ground_truth = replace(ground_truth, area=ground_truth.shapes.areas())
    columns: dict[str, Sequence[object]] = {
        "id": range(1, len(ground_truth) + 1),  # pycocotools takes a match to id 0 for no match
        "area": ground_truth.areas().tolist(),
        "iscrowd": ground_truth.is_crowd.astype(int).tolist(),
    }
    if isinstance(poses := ground_truth.shapes, Poses):
        columns["num_keypoints"] = np.where(poses.is_blank(), 0, poses.is_labeled().sum(axis=1).clip(1)).tolist()
    annotations, notices = _records(ground_truth, columns), []
    if difficult := np.flatnonzero(ground_truth.is_difficult).tolist():
        for row in difficult:
            annotations[row]["difficult"] = 1
        kept = f"It is kept on {counted(len(difficult), 'box')} as an extra key, which other tools ignore."
        notices.append(Notice(f"COCO has no difficult flag. {kept}"))
    if unsized := int(np.count_nonzero(np.isnan(known_sizes(ground_truth).sum(axis=1)))):
        notices.append(Notice(f"The size of {counted(unsized, 'image')} is unknown.", GIVE_IMAGE_SIZES))
    classes = zip(_numeric_ids(ground_truth.classes), titles_of(ground_truth.classes), strict=True)
    skeleton = {"keypoints": list(map(str, range(poses.points.shape[1])))} if isinstance(poses, Poses) else {}
    categories = [{"id": key, "name": name, **skeleton} for key, name in classes]
    document = {"info": {}, "images": _images(ground_truth), "categories": categories, "annotations": annotations}
    return Output(json.dumps(document), len(ground_truth), notices)


def write_detections(ground_truth: GroundTruth, detections: Detections) -> Output:
    """Return a list of results. Polygons must have been given the size of their image."""
    detections = _in_pixels(detections, ground_truth)
    return Output(json.dumps(_records(detections, {"score": detections.score.tolist()})), len(detections), [])


def _in_pixels(rows: Rows, ground_truth: GroundTruth) -> Rows:
    return replace(rows, boxes=in_units(rows, ground_truth, False), shapes=shapes_in_units(rows, ground_truth, False))


def _shape_column(rows: Annotations) -> dict[str, Sequence[object]]:
    if isinstance(rows.shapes, RotatedBoxes):
        return {"poly": rows.shapes.corners.tolist()}
    if isinstance(rows.shapes, Poses):
        return {"keypoints": rows.shapes.tolist()}
    if not isinstance(masks := rows.shapes, Masks):
        return {}
    segmentations = [each or [] for each in masks.tolist()]
    if isinstance(rows, Detections) and masks.is_polygon().any():  # pycocotools reads results only as RLE
        from pycocotools import mask as coco_mask

        for row in np.flatnonzero(masks.is_polygon()).tolist():
            rle = coco_mask.merge(coco_mask.frPyObjects(segmentations[row], *map(int, masks.size[row])))
            segmentations[row] = {"size": rle["size"], "counts": rle["counts"].decode()}
    return {"segmentation": segmentations}


def _numeric_ids(catalog: Catalog) -> list[int]:
    """Keep the ids that are numbers, and number the others after them, since pycocotools needs numbers."""
    unused = count(max((key for key in catalog.ids if isinstance(key, int)), default=0) + 1)
    return [key if isinstance(key, int) else next(unused) for key in catalog.ids]


def _image_ids(images: Catalog) -> Sequence[Key]:
    """Keep the ids of a COCO file, even text. Stems that are all numbers become the ids, as in Ultralytics."""
    if images.names != images.ids:
        return images.ids
    numbers = list(map(as_number, images.ids))
    is_numbered = all(isinstance(key, int) and 0 <= key < 2**53 for key in numbers)
    return numbers if is_numbered and len(set(numbers)) == len(numbers) else _numeric_ids(images)


def _images(ground_truth: GroundTruth) -> list[Record]:
    names = zip(_image_ids(ground_truth.images), image_file_names(ground_truth.images), strict=True)
    images: list[Record] = [{"id": key, "file_name": name} for key, name in names]
    for image, (width, height) in zip(images, known_sizes(ground_truth).tolist(), strict=True):
        if width > 0 and height > 0:
            image["width"], image["height"] = (int(size) if size.is_integer() else size for size in (width, height))
    return images


def _records(rows: Annotations, further_columns: Mapping[str, Sequence[object]]) -> list[Record]:
    image_ids, class_ids = _image_ids(rows.images), _numeric_ids(rows.classes)
    columns = {
        "image_id": [image_ids[image] for image in rows.image.tolist()],
        "category_id": [class_ids[label] for label in rows.label.tolist()],
        "bbox": rows.boxes.as_xywh().tolist(),
        **further_columns,
        **_shape_column(rows),
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
