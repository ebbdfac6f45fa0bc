"""A batch of a validation loop: from one dict of arrays per image to columns, and on to the pipeline's inputs."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, compress
from operator import xor
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from detmap._utils import parallel
from detmap._utils.arrays import Floats
from detmap._utils.ragged import joined_ranges
from detmap._utils.tensors import as_array
from detmap.data.boxes import Boxes
from detmap.data.catalog import Catalog, Key
from detmap.data.dataset import Detections, GroundTruth, Origin
from detmap.data.shapes import ShapeKind, import_named
from detmap.data.shapes.boxed import BoxedShapes, with_boxes_from
from detmap.data.shapes.masks import Masks
from detmap.data.shapes.poses import Poses
from detmap.data.shapes.rotated import RotatedBoxes
from detmap.data.validation import LARGEST_COORDINATE, WITHOUT_SCORES
from detmap.errors import InputError, Option, Phrase, quote, some
from detmap.evaluation.streaming import table_kernel
from detmap.evaluation.streaming.seen import Checksums, Unnamed
from detmap.formats.library_objects import OWN_KEYS, PATH, BatchFormat, ImageDict
from detmap.formats.rotated import with_rotated_boxes
from detmap.io.keys import coded_numbers, flags_of, keys_of
from detmap.io.scanner.fields import Coded

BYTES_PER_ROW = 64  # of shapes: this many take about the memory of one row, and about its time
BOX, LABEL, SCORE, AREA, CROWD, DIFFICULT = slice(0, 4), 4, 5, 5, 6, 7  # `table_kernel` knows this layout too

_import_once = cache(import_named)
_PREDICTIONS_FIRST = Phrase("Check that the predictions and the targets are not swapped.")


class _Entry(NamedTuple):
    """A key of an `ImageDict`, and the columns of `BatchRows.values` that its array is copied to."""

    key: str | None
    first_column: int
    width: int = 1
    default: float | None = None  # for an image that lacks the key; None if the key is required


@cache
def _entries(name: str, may_lack_boxes: bool, reads_boxes: bool) -> tuple[_Entry, ...]:
    """List what is read of each image of the `predictions` or the `targets`."""
    labels, boxes = _Entry("labels", LABEL), _Entry("boxes", BOX.start, 4, np.nan if may_lack_boxes else None)
    if not reads_boxes:
        boxes = boxes._replace(key=None, default=0)
    if name == "predictions":
        return labels, boxes, _Entry("scores", SCORE)
    flags = _Entry("iscrowd", CROWD, default=0), _Entry("difficult", DIFFICULT, default=0)
    return labels, boxes, _Entry("area", AREA, default=np.nan), *flags


@dataclass(slots=True)
class BatchRows:
    """The predictions or the targets of some images: one row of `values` per box, and `counts[i]` rows for image i."""

    counts: list[int]
    values: Floats
    shapes: BoxedShapes | RotatedBoxes | None = None

    @classmethod
    def read(cls, images: list[ImageDict], name: str, shape: ShapeKind, first_image: int | None = None) -> Self:
        """Copy the arrays of the `predictions` or the `targets` as float64. An image without boxes needs no arrays.

        If the images are part of a whole input, and not a batch, messages number them from `first_image`.
        """

        def locate(key: str | None, index: int) -> str:
            which = f"the batch's image {index}" if first_image is None else f"image {first_image + index}"
            return f"{name}: {key} of {which}"

        def conform(entry: _Entry, index: int) -> Floats:
            return _as_float64(images[index], entry, counts[index], locate(entry.key, index))

        labels, counts = _read_labels(images, name)
        entries = _entries(name, may_lack_boxes=shape.has_box_beside, reads_boxes=not shape.replaces_box)
        values = table_kernel.read_table(images, labels, counts, entries, name, conform)
        return cls(counts, values, _read_shapes(images, counts, shape, locate))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        counts = list(chain.from_iterable(part.counts for part in parts))
        values = np.concatenate([part.values for part in parts])
        shapes: list[Any] = [part.shapes for part in parts if part.shapes is not None]
        return cls(counts, values, shapes[0].concatenate(shapes) if shapes else None)

    def take(self, images: list[int]) -> Self:
        """Return the rows of the images with these indices, in this order."""
        starts, counts = np.cumsum([0, *self.counts]), np.array(self.counts, np.intp)[images]
        rows = joined_ranges(starts[images], counts).astype(np.int32)
        return type(self)(counts.tolist(), self.values[rows], None if self.shapes is None else self.shapes[rows])

    def weight(self) -> int:
        """Count the rows. Masks and poses add as many as would take their memory."""
        if isinstance(self.shapes, Masks):
            return len(self.values) + self.shapes.packed.values.nbytes // BYTES_PER_ROW
        return len(self.values) + (self.shapes.points.nbytes // BYTES_PER_ROW if isinstance(self.shapes, Poses) else 0)

    def is_clearly_valid(self, form: BatchFormat, largest: float = LARGEST_COORDINATE) -> bool:
        """Check the values quickly, which spares most batches the validation that words the errors."""
        has_corners = form.box_format in ("xyxy", "yxyx")
        has_shapes = self.shapes is not None
        if isinstance(self.shapes, Masks):
            has_shapes = -1 not in self.shapes.packed.length.tolist()  # sooner than `is_present` for a few masks
        return table_kernel.is_ordinary(self.values, has_corners, has_shapes, largest)

    def checksums(self) -> list[int]:
        """Return a checksum of each image's rows."""
        checksums = table_kernel.checksums(self.values, self.counts)
        if self.shapes is None:
            return checksums
        return list(map(xor, checksums, _shape_checksums(self.shapes, self.counts)))

    def as_detections(self, image_ids: Sequence[Key], form: BatchFormat) -> Detections:
        detections = Detections(**self._columns(image_ids, form, "the predictions"), score=self.values[:, SCORE].copy())
        if isinstance(self.shapes, RotatedBoxes):
            return with_rotated_boxes(detections, self.shapes, form.is_normalized)
        if self.shapes is None or not (lacks_box := np.isnan(self.values[:, 0])).any():
            return detections
        # Unlike in a file, the area of a detection must not depend on which one happens to come first.
        area = np.where(lacks_box, self.shapes.own_areas(), detections.boxes.areas())
        return replace(with_boxes_from(detections, self.shapes), area=area)

    def as_ground_truth(self, image_ids: Sequence[Key], form: BatchFormat) -> GroundTruth:
        columns = self._columns(image_ids, form, "the targets")
        ground_truth = GroundTruth(
            **columns,
            area=self.values[:, AREA].copy(),
            is_crowd=flags_of(coded_numbers(self.values[:, CROWD]), columns["origin"], "iscrowd"),
            is_difficult=flags_of(coded_numbers(self.values[:, DIFFICULT]), columns["origin"], "difficult"),
        )
        if isinstance(self.shapes, RotatedBoxes):
            return with_rotated_boxes(ground_truth, self.shapes, form.is_normalized)
        return ground_truth if self.shapes is None else with_boxes_from(ground_truth, self.shapes)

    def _columns(self, image_ids: Sequence[Key], form: BatchFormat, name: str) -> dict[str, Any]:
        """Return the fields that `Detections` and `GroundTruth` have in common."""
        origin = _BatchOrigin(name, ids=image_ids, counts=self.counts)
        label = coded_numbers(self.values[:, LABEL])
        return {
            "origin": origin,
            "images": Catalog(image_ids),
            "classes": Catalog(keys_of(label, origin, "label")),
            "image": np.repeat(np.arange(len(image_ids), dtype=np.int32), self.counts),
            "label": label.codes,
            "boxes": Boxes(np.ascontiguousarray(self.values[:, BOX]), form.box_format, form.is_normalized),
            "shapes": self.shapes,
        }


@dataclass(slots=True)
class Batch:
    """Some images, with their predictions and targets."""

    ids: list[Key]
    predictions: BatchRows
    targets: BatchRows

    @classmethod
    def read(
        cls, predictions: list[ImageDict], targets: list[ImageDict] | None, shape: ShapeKind, read_targets: bool
    ) -> Self:
        """Read the arguments of `Evaluator.update`. Without `read_targets`, the targets give only their image ids."""
        ids = _image_ids(predictions, [{}] * len(predictions) if targets is None else targets, not read_targets)
        predicted = BatchRows.read(predictions, "predictions", shape)
        if targets is None or not read_targets:
            return cls(ids, predicted, BatchRows([0] * len(ids), np.empty((0, DIFFICULT + 1))))
        return cls(ids, predicted, BatchRows.read(targets, "targets", shape))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            list(chain.from_iterable(part.ids for part in parts)),
            BatchRows.join([part.predictions for part in parts]),
            BatchRows.join([part.targets for part in parts]),
        )

    def take(self, images: list[int]) -> Self:
        """Return the images with these indices, in this order."""
        if images == list(range(len(self.ids))):
            return self
        return type(self)([self.ids[at] for at in images], self.predictions.take(images), self.targets.take(images))

    def weight(self) -> int:
        return self.predictions.weight() + self.targets.weight()

    def checksums(self) -> list[Checksums]:
        return list(zip(self.targets.checksums(), self.predictions.checksums(), strict=True))

    def do_masks_fit(self, stated_sizes: Floats | None) -> bool:
        """Tell whether all masks are RLE of the stated height and width of their image, or else of one size in it."""
        sizes = np.zeros((len(self.ids), 2)) if stated_sizes is None else np.ascontiguousarray(stated_sizes, np.float64)
        return all(
            table_kernel.have_sizes(rows.shapes.size, rows.counts, sizes, may_fill=stated_sizes is None)
            for rows in (self.predictions, self.targets)
            if isinstance(rows.shapes, Masks)
        )


@dataclass(frozen=True)
class _BatchOrigin(Origin):
    """Locates a row by its image and its index within that image."""

    image_word: str = "image_id"
    class_word: str = "label"
    lacks_box_format: bool = True
    class_numbers: Literal["ids"] = "ids"
    ids: Sequence[Key] = ()
    counts: Sequence[int] = ()

    def location(self, row: int) -> str:
        image = int(np.searchsorted(np.cumsum(self.counts), row, side="right"))
        key = self.ids[image]
        which = f"the batch's image {image}" if isinstance(key, Unnamed) else f"image_id {quote(key)}"
        return f"{self.name} for {which}, index {row - sum(self.counts[:image])}"


def _shape_checksums(shapes: Any, counts: list[int]) -> list[int]:
    """Return a checksum of each image's masks, poses or rotated boxes."""
    if isinstance(shapes, Masks):
        return table_kernel.mask_checksums(shapes.packed.values, shapes.packed.start, shapes.packed.length, counts)
    table = shapes.flat() if isinstance(shapes, Poses) else shapes.corners
    return table_kernel.checksums(np.ascontiguousarray(table, np.float64), counts)


def named(ids: Sequence[Key], names: Mapping[Key, str]) -> Catalog:
    """Return these classes with their names, if there are any. A class without one is named after its number."""
    return Catalog(ids, [names.get(key, str(key)) for key in ids] if names else None)


def _image_ids(predictions: list[ImageDict], targets: list[ImageDict], may_use_paths: bool) -> list[Key]:
    """Return the id that the targets or the predictions state for each image, or else a new `Unnamed` one."""
    if len(predictions) != len(targets):
        raise InputError(f"the batch has predictions for {len(predictions)} images, but targets for {len(targets)}.")
    ids: list[Any] = []
    for predicted, target in zip(stated_ids(predictions, "predictions"), stated_ids(targets, "targets"), strict=True):
        if predicted != target and None not in (predicted, target):
            raise InputError(
                f"the predictions for image_id {quote(predicted)} stand beside the targets of {quote(target)}."
            )
        ids.append(predicted if target is None else target)
    if None not in ids:
        return ids
    if may_use_paths:  # beside targets they are of no use: Ultralytics calls any array "image0.jpg"
        ids = [image.get(PATH) if key is None else key for key, image in zip(ids, predictions, strict=True)]
    unused = int.from_bytes(os.urandom(16))
    return [Unnamed(unused + index) if key is None else key for index, key in enumerate(ids)]


def stated_ids(images: list[ImageDict], name: str) -> list[Key | None]:
    """Return each `image_id`, which may be given as a tensor or as a list of one, or None if it is missing."""
    ids = []
    for index, image in enumerate(images):
        given: Any = image.get("image_id")
        given = given[0] if type(given) is list and len(given) == 1 else given
        key = given.item() if getattr(given, "shape", None) in ((), (1,)) else given
        ids.append(key if key is None or type(key) in (int, str) else _checked_key(given, name, index, "image_id"))
    return ids


def _read_labels(images: Sequence[ImageDict], name: str) -> tuple[list[Any], list[int]]:
    """Return each image's labels as an array or None, and their number."""
    arrays: list[Any] = []
    for index, image in enumerate(images):
        given = image.get("labels")
        arrays.append(given if given is None or type(given) is np.ndarray else as_array(given, f"{name}: labels"))
        if given is not None and hasattr(given, "max") and arrays[-1].dtype.kind == "f" and arrays[-1].size:
            _checked_key(given.max(), name, index, "the largest label")  # under autocast, 301 may have become 300
    return arrays, [0 if array is None else array.size for array in arrays]


def _checked_key(value: object, name: str, image: int, word: str) -> Key:
    """Convert a value of the image with this index to an id, or refuse it."""
    origin = Origin(name, "image", row_number=np.array([image + 1], np.int32))
    return keys_of(Coded(np.zeros(1, np.int32), [value]), origin, word)[0]


def _as_float64(image: ImageDict, entry: _Entry, count: int, where: str) -> Floats:
    """Convert one array of an image to float64 of the right shape, or refuse it."""
    shape = (count,) if entry.width == 1 else (count, entry.width)
    if entry.key is None or image.get(entry.key) is None:
        if count or (image.get("labels") is None and image.keys() - {"image_id"}):
            keys = some((key for key in image if key not in OWN_KEYS), 20)
            remedies = [_PREDICTIONS_FIRST, WITHOUT_SCORES] if entry.key == "scores" else []
            raise InputError(f"{where} are missing. Its keys: {keys}.", *remedies)
        return np.empty(shape)
    array = as_array(image[entry.key], where)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{where} must be numbers, but are {quote(array.tolist())}.")
    if np.squeeze(array).shape != tuple(length for length in shape if length != 1) and (shape[0] or array.size):
        may_be_rotated = entry.key == "boxes" and array.shape[1:] in ((5,), (8,), (4, 2))
        rotated = [Phrase("For rotated boxes, pass ", Option(iou_type=RotatedBoxes.IOU_TYPE), ".")] * may_be_rotated
        raise InputError(f"{where} have shape {array.shape}, but must be {shape}.", *rotated)
    return np.array(array, np.float64).reshape(shape)


def _read_shapes(
    images: Sequence[ImageDict], counts: list[int], shape: ShapeKind, locate: Callable[[str, int], str]
) -> BoxedShapes | RotatedBoxes | None:
    """Read the shapes of all images into one column. Return None if upright boxes are scored."""
    if shape.array_reader is None or (key := shape.batch_key) is None:
        return None
    read: Callable[[object, str], BoxedShapes] = _import_once(shape.array_reader)
    # Tensors leave their device on this thread, whose stream of work is the one that made them.
    values: list[Any] = [image.get(key) for image in images]
    values = [as_array(given, key) if hasattr(given, "detach") else given for given in values]

    def read_image(index: int) -> BoxedShapes:
        given, count, where = values[index], counts[index], locate(key, index)
        if len(part := read([] if given is None else given, where)) != count:
            raise InputError(f"{where} are {'missing' if given is None else len(part)}, but labels are {count}.")
        return part

    if len(values) == 1:
        return read_image(0)
    with suppress(ValueError, TypeError):  # one call is much faster, but only `read_image` names the image at fault
        if [0 if given is None else len(given) for given in values] == counts:
            filled = list(compress(values, counts))
            if all(type(given) is list for given in filled):
                return read(list(chain.from_iterable(filled)), "")
            if not shape.needs_image_sizes:  # pixels are too many to copy
                return read(np.concatenate(filled), "")
    size = sum(getattr(given, "nbytes", 0) for given in values)
    parts = parallel.map_parallel(read_image, range(len(values)), rows=size // BYTES_PER_ROW)
    return parts[0].concatenate(parts)
