"""Align: put the detections on the ground truth's images, classes and units."""

from collections.abc import Iterable

import numpy as np

from detmap._utils.arrays import Floats, Indices
from detmap._utils.frozen import Frozen, replace
from detmap.data.boxes import LARGEST_NORMALIZED
from detmap.data.catalog import Catalog, Key
from detmap.data.dataset import Detections, GroundTruth, Rows
from detmap.data.options import Options, ReadOptions
from detmap.detection.align_classes import align_classes
from detmap.errors import GIVE_IMAGE_SIZES, InputError, Option, Phrase, quote, some
from detmap.formats.lookup import find_images, refer_to_images
from detmap.io.keys import class_key


class Inputs(Frozen):
    """A ground truth and detections on the same images.

    Their classes and boxes are still as they were written, so that other interpretations of them can be tried.
    """

    ground_truth: GroundTruth
    detections: Detections
    options: Options
    is_part: bool = False  # of a larger data set, so it may lack any class

    def aligned(self) -> tuple[GroundTruth, Detections]:
        """Return both inputs with the same classes and units, and with only the classes that are to be scored."""
        ground_truth, detections = self._with_evident_units()
        ground_truth, detections = align_classes(ground_truth, detections, self.options, self.is_part)
        ground_truth, detections = in_the_same_units(ground_truth, detections)
        if (classes := self.options.get("classes")) is None:
            return ground_truth, detections
        listed = listed_classes(ground_truth.classes, ground_truth.origin.name, classes, self.is_part)
        selected = replace(ground_truth.select_classes(listed), with_all_classes=ground_truth)
        return selected, detections.select_classes(listed)

    def _with_evident_units(self) -> tuple[GroundTruth, Detections]:
        """Mark both inputs as normalized if no object is larger than about a pixel, and no option gives the unit.

        The boxes are not scaled, so their IoU stays as written. Whatever needs pixels is then undefined or refused.
        """
        ground_truth, detections = self.ground_truth, self.detections
        is_stated = ground_truth.boxes.is_normalized or detections.boxes.is_normalized
        is_stated |= self.options.get("gt_normalized") is not None
        if is_stated or ground_truth.shapes is not None or not ground_truth.boxes.look_normalized():
            return ground_truth, detections
        ground_truth = replace(ground_truth.as_normalized(True), image_sizes=None).with_notice(
            "The boxes lie within 0 to 1, so they were taken as normalized.",
            Phrase(
                "For metrics by object size, pass ",
                Option(gt_normalized=True, normalized=True),
                " and give the image sizes.",
            ),
            Phrase("If the boxes are in pixels, pass ", Option(gt_normalized=False), "."),
        )
        return ground_truth, detections.as_normalized(True)


def align(ground_truth: GroundTruth, detections: Detections, options: ReadOptions) -> tuple[GroundTruth, Detections]:
    """Return both inputs with the same images, classes and units."""
    ground_truth, detections = align_images(ground_truth, detections, options)
    return in_the_same_units(*align_classes(ground_truth, detections, options))


def align_images(
    ground_truth: GroundTruth, detections: Detections, options: ReadOptions
) -> tuple[GroundTruth, Detections]:
    """Return both inputs on the images that are to be scored."""
    split = options.get("split")
    if split is not None and split not in (ground_truth.split, detections.split):
        raise InputError(
            Phrase(Option("split"), f" is {quote(split)}, but {ground_truth.origin.name} has no such set."),
            Phrase("Name the images with ", Option("image_list"), "."),
        )
    images = ground_truth.all_images or ground_truth.images
    indices = find_images(images, detections.images)
    _refuse_shared_images(detections, images, ground_truth.origin.name, indices)
    if detections.stated_image_sizes is not None:
        ground_truth = _with_stated_sizes(ground_truth, detections.images, detections.stated_image_sizes)
        detections = replace(detections, stated_image_sizes=None)
    detections = refer_to_images(detections, images, indices, ground_truth.origin.name, options)
    if images is not ground_truth.images:
        detections = detections.with_images(ground_truth.images, ground_truth.images.find_ids(images.ids))
    return ground_truth, detections


def _with_stated_sizes(ground_truth: GroundTruth, images: Catalog, stated: Floats) -> GroundTruth:
    """Take the sizes that the detections state for their `images`, where the ground truth has none."""
    sizes, indices = np.full((len(ground_truth.images), 2), np.nan), find_images(ground_truth.images, images)
    sizes[indices[indices >= 0]] = stated[indices >= 0]
    own = ground_truth.image_sizes
    return replace(ground_truth, image_sizes=sizes if own is None else np.where(np.isnan(own), sizes, own))


def listed_classes(classes: Catalog, where: str, names: Iterable[Key] | str, may_lack_some: bool = False) -> list[int]:
    """Return the indices, rising, of the classes with these names, or else these ids. `where` names the catalog."""
    names = [names] if isinstance(names, str) else list(names)
    matching = [
        [index for index in range(len(classes)) if isinstance(name, str) and classes.title(index) == name.strip()]
        or [index for index, key in enumerate(classes.ids) if key == class_key(str(name))]
        for name in names
    ]
    if not matching or not (may_lack_some or all(matching)):
        unknown = some(name for name, indices in zip(names, matching, strict=True) if not indices) or "nothing"
        known = some(map(classes.title, range(len(classes))), 20)
        raise InputError(Phrase(Option("classes"), f" names {unknown}, but the classes of {where} are {known}."))
    return sorted({index for indices in matching for index in indices})


def _refuse_shared_images(detections: Detections, images: Catalog, where: str, indices: Indices) -> None:
    """Refuse two images, such as `day/1.jpg` and `night/1.jpg`, that both match one image of the ground truth."""
    names = detections.images.names or detections.images.ids
    if np.bincount(indices[indices >= 0]).max(initial=0) < 2:
        return
    first: dict[int, Key] = {}
    for name, image in zip(names, indices.tolist(), strict=True):
        other = first.setdefault(image, name)
        if image >= 0 and class_key(str(other)) != class_key(str(name)):
            problem = f"both {quote(other)} and {quote(name)} fit {quote(images.title(image))} of {where}."
            raise InputError(problem, "Keep one.", location=detections.origin.name)


def in_the_same_units(ground_truth: GroundTruth, detections: Detections) -> tuple[GroundTruth, Detections]:
    """Convert both inputs to pixels. If both are normalized and an image size is unknown, leave them normalized."""
    if not len(detections):  # then they have no units of their own
        detections = replace(
            detections, boxes=replace(detections.boxes, is_normalized=ground_truth.boxes.is_normalized)
        )
    normalized = [rows for rows in (ground_truth, detections) if rows.boxes.is_normalized]
    sizes = ground_truth.image_sizes
    if not normalized or (len(normalized) == 2 and sizes is None):
        return ground_truth, detections
    if sizes is None:
        sizes = np.full((len(ground_truth.images), 2), np.nan)
    lacks_size = np.isnan(sizes[:, 0] + sizes[:, 1])
    unsized = np.concatenate([rows.image[lacks_size[rows.image]] for rows in normalized])
    if not len(unsized):
        return _in_pixels(_with_areas_in_pixels(ground_truth, sizes), sizes), _in_pixels(detections, sizes)
    if len(normalized) == 2:
        return ground_truth, detections
    remedies = [GIVE_IMAGE_SIZES]
    if not detections.boxes.is_normalized:
        remedies.append(Phrase("Pass ", Option(normalized=True), " if the detections are normalized too."))
    raise InputError(
        f"only one input's boxes are normalized, and {ground_truth.origin.name} does not give the size of "
        f"{quote(ground_truth.images.title(unsized[0]))}.",
        *remedies,
    )


def _in_pixels(rows: Rows, image_sizes: Floats) -> Rows:
    if not rows.boxes.is_normalized:
        return rows
    sizes = image_sizes.take(rows.image, axis=0)
    scale_shapes = getattr(rows.shapes, "in_pixels", None)  # rotated boxes share the boxes' units
    return replace(rows, boxes=rows.boxes.in_pixels(sizes), shapes=scale_shapes(sizes) if scale_shapes else rows.shapes)


def _with_areas_in_pixels(ground_truth: GroundTruth, image_sizes: Floats) -> GroundTruth:
    """Scale the stated areas of normalized boxes, unless they are too large to be normalized themselves."""
    area = ground_truth.area
    if not ground_truth.boxes.is_normalized or area is None or (area > LARGEST_NORMALIZED**2).any():
        return ground_truth
    return replace(ground_truth, area=area * image_sizes[ground_truth.image].prod(axis=1))
