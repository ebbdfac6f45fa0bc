"""A batch of a validation loop: from one dict of arrays per image to columns, and on to the pipeline's inputs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, compress
from operator import xor
from typing import Any, Literal, Self

import numpy as np

from detmap._utils import parallel
from detmap._utils.arrays import Floats, new_column
from detmap._utils.ragged import joined_ranges
from detmap._utils.tensors import as_array
from detmap.data.boxes import Boxes
from detmap.data.catalog import Catalog, Key
from detmap.data.dataset import Detections, GroundTruth, Origin
from detmap.data.shapes import ShapeKind, import_named
from detmap.data.shapes.boxed import with_boxes_from
from detmap.data.shapes.masks import Masks
from detmap.data.shapes.poses import Poses
from detmap.data.shapes.rotated import RotatedBoxes
from detmap.data.validation import LARGEST_COORDINATE, WITHOUT_SCORES
from detmap.errors import InputError, Option, Phrase, quote, some
from detmap.evaluation.streaming import table_kernel
from detmap.evaluation.streaming.ids_kernel import checked_key, image_ids
from detmap.evaluation.streaming.seen import Checksums, Unnamed
from detmap.formats.library_objects import OWN_KEYS, BatchFormat, ImageDict
from detmap.formats.rotated import with_rotated_boxes
from detmap.io.keys import coded_numbers, flags_of, keys_of

BYTES_PER_ROW = 64  # of shapes: this many take about the memory of one row, and about its time
BOX, LABEL, SCORE, AREA, CROWD, DIFFICULT = slice(0, 4), 4, 5, 5, 6, 7  # `table_kernel` knows this layout too

_PREDICTIONS_FIRST = Phrase("Check that the predictions and the targets are not swapped.")


@dataclass(slots=True, frozen=True)
class _Entry:
    """A key of an `ImageDict`, and the columns of `BatchRows.values` that its array is copied to."""

    key: str | None
    first_column: int
    width: int = 1  # 0 for keypoints, which take as many columns as they need
    default: float | None = None  # for an image that lacks the key; None if the key is required


class RowReader:
    """Reads the `predictions` or the `targets` of images. An image without boxes needs no arrays.

    If the images are part of a whole input, and not a batch, messages number them from `first_image`.
    """

    def __init__(self, name: str, shape: ShapeKind, first_image: int | None = None) -> None:
        self.name, self._shape, self._first_image = name, shape, first_image
        boxes = _Entry("boxes", BOX.start, 4, np.nan if shape.has_box_beside else None)
        entries = [_Entry("labels", LABEL), _Entry(None, BOX.start, 4, 0) if shape.replaces_box else boxes]
        if name == "predictions":
            entries += [_Entry("scores", SCORE)]
        else:
            entries += [_Entry("area", AREA, default=np.nan)]
            entries += [_Entry("iscrowd", CROWD, default=0), _Entry("difficult", DIFFICULT, default=0)]
        self._first_point = entries[-1].first_column + 1 if shape.uses_sigmas else 0
        if self._first_point:
            entries += [_Entry(shape.batch_key, self._first_point, width=0)]
        self.entries = tuple(entries)

    def read(self, images: list[ImageDict]) -> "BatchRows":
        """Copy the arrays of the images."""
        counts, values = table_kernel.read_table(images, self)
        if self._first_point or self._shape.is_upright_box:
            return BatchRows(counts, values, None, self._first_point)
        return BatchRows(counts, values, self._read_shapes(images, counts))

    def conform(self, image: ImageDict, index: int, entry: _Entry, count: int, width: int) -> Floats:
        """Convert the array of an entry to float64 of the right shape, or refuse it."""
        if entry.width:
            return _as_float64(image, entry, count, self.locate(entry.key, index))
        poses: Poses = self._read_shapes_of(image.get(entry.key or ""), index, count)
        if count:
            _refuse_two_skeletons({width, poses.flat().shape[1]})
        return poses.flat()

    def refuse_rounded_labels(self, image: ImageDict, index: int) -> None:
        """Refuse labels beyond the whole numbers that their type holds: under autocast, 301 may have become 300."""
        if hasattr(image["labels"], "max"):
            checked_key(image["labels"].max(), self.name, index, "the largest label")

    def locate(self, key: str | None, index: int) -> str:
        """Name an array of the image with this index, for a message."""
        which = f"the batch's image {index}" if self._first_image is None else f"image {self._first_image + index}"
        return f"{self.name}: {key} of {which}"

    def _read_shapes(self, images: Sequence[ImageDict], counts: list[int]) -> Any:
        """Read the masks or the rotated boxes of all images into one column."""
        key = self._shape.batch_key or ""
        # Tensors leave their device on this thread, whose stream of work is the one that made them.
        values: list[Any] = [image.get(key) for image in images]
        values = [as_array(given, key) if hasattr(given, "detach") else given for given in values]
        if len(values) == 1:
            return self._read_shapes_of(values[0], 0, counts[0])
        with suppress(ValueError, TypeError):  # one call is much faster, but does not name the image at fault
            if [0 if given is None else len(given) for given in values] == counts:
                filled = list(compress(values, counts))
                if all(type(given) is list for given in filled):
                    return self._convert(list(chain.from_iterable(filled)), "")
                if not self._shape.needs_image_sizes:  # pixels are too many to copy
                    return self._convert(np.concatenate(filled), "")
        rows = sum(getattr(given, "nbytes", 0) for given in values) // BYTES_PER_ROW
        indices = range(len(values))
        parts = parallel.map_parallel(lambda at: self._read_shapes_of(values[at], at, counts[at]), indices, rows)
        return parts[0].concatenate(parts)

    def _read_shapes_of(self, given: object, index: int, count: int) -> Any:
        """Read the shapes of the image with this index, of which there must be `count`."""
        where = self.locate(self._shape.batch_key, index)
        if len(shapes := self._convert([] if given is None else given, where)) != count:
            raise InputError(f"{where} are {'missing' if given is None else len(shapes)}, but labels are {count}.")
        return shapes

    def _convert(self, given: object, where: str) -> Any:
        return import_named(self._shape.array_reader)(given, where)


@dataclass(slots=True)
class BatchRows:
    """The predictions or the targets of some images: one row of `values` per box, and `counts[i]` rows for image i."""

    counts: list[int]
    values: Floats
    shapes: Masks | RotatedBoxes | None = None
    first_point: int = 0  # if poses are scored, the column of `values` from which on a row holds its keypoints

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        counts = list(chain.from_iterable([part.counts for part in parts]))
        tables = [part.values for part in parts if len(part.values)] or [parts[0].values]
        _refuse_two_skeletons({table.shape[1] - parts[0].first_point for table in tables})
        shapes: list[Any] = [part.shapes for part in parts if part.shapes is not None]
        values = np.concatenate(tables, out=new_column((sum(counts), tables[0].shape[1])))
        return cls(counts, values, shapes[0].concatenate(shapes) if shapes else None, parts[0].first_point)

    def take(self, images: list[int]) -> Self:
        """Return the rows of the images with these indices, in this order."""
        starts, counts = np.cumsum([0, *self.counts]), np.array(self.counts, np.intp)[images]
        rows = joined_ranges(starts[images], counts).astype(np.int32)
        shapes = None if self.shapes is None else self.shapes[rows]
        return type(self)(counts.tolist(), self.values[rows], shapes, self.first_point)

    def weight(self) -> int:
        """Count the rows. Masks and poses add as many as would take their memory."""
        if isinstance(self.shapes, Masks):
            return len(self.values) + self.shapes.packed.values.nbytes // BYTES_PER_ROW
        return self.values.nbytes // BYTES_PER_ROW if self.first_point else len(self.values)

    def is_clearly_valid(self, form: BatchFormat, are_targets: bool, largest: float = LARGEST_COORDINATE) -> bool:
        """Check the values quickly, which spares most batches the validation that words the errors."""
        has_shapes = self.first_point > 0 or self.shapes is not None
        if isinstance(self.shapes, Masks):
            has_shapes = -1 not in self.shapes.packed.length.tolist()  # sooner than `is_present` for a few masks
        has_corners = form.box_format in ("xyxy", "yxyx")
        return table_kernel.is_ordinary(self.values, are_targets, has_corners, has_shapes, largest)

    def has_skeleton(self, keypoints: int | None) -> bool:
        """Tell whether every pose has this number of keypoints."""
        numbers = self.values.shape[1] - self.first_point
        return not (self.first_point and len(self.values)) or numbers // 3 == keypoints

    def checksums(self) -> list[int]:
        """Return a checksum of each image's rows."""
        checksums = table_kernel.checksums(self.values, self.counts)
        if self.shapes is None:
            return checksums
        return list(map(xor, checksums, _shape_checksums(self.shapes, self.counts)))

    def as_detections(self, image_ids: Sequence[Key], form: BatchFormat) -> Detections:
        columns = self._columns(image_ids, form, "the predictions")
        detections, shapes = Detections(**columns, score=self.values[:, SCORE].copy()), columns["shapes"]
        if isinstance(shapes, RotatedBoxes):
            return with_rotated_boxes(detections, shapes, form.is_normalized)
        if shapes is None or not (lacks_box := np.isnan(detections.boxes.values[:, 0])).any():
            return detections
        # Unlike in a file, the area of a detection must not depend on which one happens to come first.
        area = np.where(lacks_box, shapes.own_areas(), detections.boxes.areas())
        return replace(with_boxes_from(detections, shapes), area=area)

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
        return ground_truth if columns["shapes"] is None else with_boxes_from(ground_truth, columns["shapes"])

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
            "shapes": self._poses(origin) if self.first_point else self.shapes,
        }

    def _poses(self, origin: Origin) -> Poses:
        rows, columns = self.values.shape
        poses = Poses(new_column((rows, (columns - self.first_point) // 3, 3)))
        poses.flat()[:] = self.values[:, self.first_point :]
        return Poses.inspect(poses.points, origin.location)


@dataclass(slots=True)
class Batch:
    """Some images, with their predictions and targets."""

    ids: list[Key]
    predictions: BatchRows
    targets: BatchRows

    @classmethod
    def read(
        cls,
        predictions: list[ImageDict],
        targets: list[ImageDict] | None,
        prediction_reader: RowReader,
        target_reader: RowReader | None,
    ) -> Self:
        """Read the arguments of `Evaluator.update`. Without a reader, the targets give only their image ids."""
        ids = image_ids(predictions, targets, target_reader is None)
        predicted = prediction_reader.read(predictions)
        if targets is None or target_reader is None:
            return cls(ids, predicted, BatchRows([0] * len(ids), np.empty((0, DIFFICULT + 1))))
        return cls(ids, predicted, target_reader.read(targets))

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
    """Return a checksum of each image's masks or rotated boxes."""
    if isinstance(shapes, Masks):
        return table_kernel.mask_checksums(shapes.packed.values, shapes.packed.start, shapes.packed.length, counts)
    return table_kernel.checksums(np.ascontiguousarray(shapes.corners, np.float64), counts)


def _refuse_two_skeletons(widths: set[int]) -> None:
    """Refuse poses that take different numbers of columns."""
    if len(widths) > 1:
        problem = f"some poses have {min(widths) // 3} keypoints and others {max(widths) // 3}."
        raise InputError(problem, "Use one skeleton.")


def named(ids: Sequence[Key], names: Mapping[Key, str]) -> Catalog:
    """Return these classes with their names, if there are any. A class without one is named after its number."""
    return Catalog(ids, [names.get(key, str(key)) for key in ids] if names else None)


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
