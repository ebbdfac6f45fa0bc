"""What other libraries hold for one image, as the dict of arrays that `Evaluator.update` takes.

Objects are recognized by their attributes, so none of those libraries is ever imported.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from detmap._utils.tensors import as_array
from detmap.data.boxes import Boxes, BoxFormat
from detmap.data.catalog import Key
from detmap.data.options import ReadOptions
from detmap.data.shapes import SHAPES, IouType, ShapeKind
from detmap.data.shapes.rotated import RotatedBoxes
from detmap.errors import InputError, Option, Phrase

ImageDict = Mapping[str, Any]  # the predictions or the targets of one image

ACCEPTED = "a dict of arrays, Ultralytics' Results, supervision's Detections or Hugging Face's labels"
# Further keys, which no user's dict has by chance. CORNERS holds rotated boxes that stand beside the upright ones.
PATH, CLASS_NAMES, CORNERS = OWN_KEYS = "detmap.path", "detmap.class_names", "detmap.corners"


class BatchFormat(NamedTuple):
    """The form that an object's boxes must take, which is that of the plain dicts beside it."""

    box_format: BoxFormat
    is_normalized: bool
    shape: ShapeKind | None = None  # None if the objects are to decide it

    @classmethod
    def of_predictions(cls, options: ReadOptions, shape: ShapeKind | None = None) -> Self:
        return cls(options.get("box_format") or "xyxy", bool(options.get("normalized")), shape)

    @classmethod
    def of_targets(cls, options: ReadOptions, shape: ShapeKind | None = None) -> Self:
        box_format = options.get("gt_box_format") or options.get("box_format") or "xyxy"
        return cls(box_format, bool(options.get("gt_normalized", options.get("normalized"))), shape)


def is_image(given: object) -> bool:
    """Tell whether something holds the predictions or the targets of one image."""
    if isinstance(given, Mapping):
        return "labels" in given or "class_labels" in given
    return _is_ultralytics(given) or _is_supervision(given)


def as_image_dict(given: Any, wanted: BatchFormat, where: str) -> ImageDict:
    """Return the arrays of one image, and refuse an object of any other kind."""
    if isinstance(given, Mapping):
        return _from_hugging_face(given, wanted, where) if "class_labels" in given else given
    if not is_image(given):
        raise InputError(f"{where} is a {type(given).__name__}, but each image must be {ACCEPTED}.")
    if wanted.is_normalized:
        problem = Phrase(f"{where} is in pixels, so ", Option(normalized=True), " does not apply.")
        raise InputError(problem, Phrase("For normalized targets alone, pass ", Option(gt_normalized=True), "."))
    image = (_from_ultralytics if _is_ultralytics(given) else _from_supervision)(given, wanted, where)
    if np.shape(image["boxes"])[1:] == (4,) and wanted.box_format != "xyxy":
        image["boxes"] = Boxes(np.asarray(image["boxes"], np.float64), "xyxy").as_format(wanted.box_format)
    return {key: value for key, value in image.items() if value is not None}


def list_images(images: Iterable[object], name: str) -> list[Any]:
    """Return the `predictions` or the `targets` as a list, and refuse what is not one item per image."""
    if type(images) is list:
        return images
    if not isinstance(images, Iterable) or isinstance(images, Mapping | str) or is_image(images):
        given = type(images).__name__
        raise InputError(f"{name} must be a list with one item per image, but are a {given}.", f"Each is {ACCEPTED}.")
    return list(images)


def as_dicts(images: list[Any], wanted: BatchFormat, name: str) -> list[ImageDict]:
    """Turn other libraries' objects into dicts of arrays. If there are none, return the very same list."""
    for image in images:
        if type(image) is not dict or "class_labels" in image:
            return [as_image_dict(each, wanted, f"image {index} of the {name}") for index, each in enumerate(images)]
    return images


def shapes_in(image: ImageDict) -> tuple[IouType | None, list[IouType]]:
    """Return the shape that an image's predictions hold in place of boxes, and those that they hold beside boxes."""
    if getattr(image.get("boxes"), "shape", ())[1:] == (4, 2):  # five or eight columns could also be a mistake
        return RotatedBoxes.IOU_TYPE, []
    shapes = [
        name for name, kind in SHAPES.items() if kind.batch_key in image and kind.has_box_beside and not kind.read_as
    ]
    if CORNERS in image:
        shapes.append(RotatedBoxes.IOU_TYPE)
    return (None, shapes) if "boxes" in image or not shapes else (shapes[0], [])


def class_names_in(images: Iterable[ImageDict]) -> dict[Key, str]:
    """Collect the names that other libraries' objects give to class numbers."""
    names: dict[Key, str] = {}
    for image in images:
        names.update(image.get(CLASS_NAMES) or ())
    return names


def _is_ultralytics(given: object) -> bool:
    return hasattr(given, "orig_shape") and hasattr(given, "boxes")


def _is_supervision(given: object) -> bool:
    return hasattr(given, "xyxy") and hasattr(given, "class_id")


def _from_ultralytics(results: Any, wanted: BatchFormat, where: str) -> dict[str, Any]:
    rotated = getattr(results, "obb", None)
    if (rows := results.boxes if rotated is None else rotated) is None:
        raise InputError(f"{where} holds no boxes.", "For a classifier, call detmap.classification.evaluate.")
    has_corners = rotated is not None and (wanted.shape is None or wanted.shape.replaces_box)
    image = {
        "boxes": as_array(rows.xyxyxyxy if has_corners else rows.xyxy, where),
        "scores": rows.conf,
        "labels": as_array(rows.cls, where),
        PATH: None if getattr(results, "path", None) is None else str(results.path),
        CLASS_NAMES: getattr(results, "names", None),
    }
    if (keypoints := getattr(results, "keypoints", None)) is not None and len(image["labels"]):
        image["keypoints"] = keypoints.data
    if (masks := getattr(results, "masks", None)) is not None:
        is_scored = wanted.shape is not None and wanted.shape.needs_image_sizes
        image["masks"] = _in_image(as_array(masks.data, where), *results.orig_shape) if is_scored else masks.data
    return image


def _in_image(masks: NDArray[Any], height: int, width: int) -> NDArray[Any]:
    """Undo the letterbox of masks that have the size of the network's input, taking the nearest pixel."""
    if masks.shape[1:] == (height, width):
        return masks
    gain = min(masks.shape[1] / height, masks.shape[2] / width)
    for axis, size in ((2, width), (1, height)):  # widening is the slower step, so it comes while there are few rows
        scaled = max(round(size * gain), 1)
        margin = (masks.shape[axis] - scaled) // 2
        masks = masks.take(margin + (2 * np.arange(size) + 1) * scaled // (2 * size), axis=axis)
    return masks


def _from_supervision(detections: Any, wanted: BatchFormat, where: str) -> dict[str, Any]:
    data, labels = getattr(detections, "data", {}), detections.class_id
    if labels is None and len(detections.xyxy):
        remedy = Phrase("For a model without classes, set it to zeros and pass ", Option(class_agnostic=True), ".")
        raise InputError(f"{where} has no class_id.", remedy)
    has_corners = wanted.shape is not None and wanted.shape.replaces_box and "xyxyxyxy" in data
    has_names = labels is not None and "class_name" in data
    return {
        "boxes": data["xyxyxyxy"] if has_corners else detections.xyxy,
        "scores": getattr(detections, "confidence", None),
        "labels": labels if len(detections.xyxy) else (),
        "masks": getattr(detections, "mask", None),
        "iscrowd": data.get("iscrowd"),
        "area": data.get("area"),
        CORNERS: data.get("xyxyxyxy"),
        CLASS_NAMES: dict(zip(map(int, labels), map(str, data["class_name"]), strict=True)) if has_names else None,
    }


def _from_hugging_face(target: ImageDict, wanted: BatchFormat, where: str) -> ImageDict:
    """Bring normalized center boxes to the original image, which is where post-processing puts the predictions."""
    image = {**target, "labels": target["class_labels"]}
    centers = as_array(target.get("boxes", ()), where)
    if centers.shape[1:] != (4,):  # empty, or to be refused with all other arrays of a wrong shape
        return image
    boxes = Boxes(centers.astype(np.float64), "cxcywh")
    if wanted.is_normalized:
        return {**image, "boxes": boxes.as_format(wanted.box_format), "area": None}
    if (size := as_array(target.get("orig_size", ()), where).ravel()).shape != (2,):
        raise InputError(
            f"{where} has normalized boxes, but no orig_size.",
            "Keep the height and width that the image processor puts there.",
            Phrase("If the predictions are normalized too, pass ", Option(normalized=True), "."),
        )
    if "area" in target and "size" in target:  # the processor scales the areas with the image
        image["area"] = as_array(target["area"], where) * (size.prod() / as_array(target["size"], where).prod())
    return {**image, "boxes": boxes.in_pixels(size[None, ::-1]).as_format(wanted.box_format)}
