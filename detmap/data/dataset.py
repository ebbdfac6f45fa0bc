"""Ground truth and detections as columns: one row per box, whatever the format they came from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from functools import partial
from typing import ClassVar, Literal, Protocol, Self, TypeVar

import numpy as np

from detmap._utils import parallel
from detmap._utils.arrays import Flags, Floats, Indices, new_column
from detmap._utils.files_read import FilesRead, current_log
from detmap._utils.frozen import Frozen, replace
from detmap.data.attributes import Attribute, AttributeSource, Owner, best_fits
from detmap.data.boxes import Boxes
from detmap.data.catalog import Catalog, Key
from detmap.data.columns_kernel import changes_nothing, kept_rows
from detmap.data.image_labels import ImageLabels
from detmap.data.protocol import IouType
from detmap.errors import InputError, Location, Notice, Phrase
from detmap.ranking.order_kernel import gather


class Origin(Frozen):
    """Where rows came from, and what their format tells about them.

    Attributes:
        name: The input as the user named it.
        unit: What the format calls one row, such as "record" or "line".
        files: The files, if the input has several.
        row_file: For each row, an index into `files`.
        row_number: For each row, its number within its file, from 1. By default, rows are numbered in order.
        image_word: What the format calls a row's image. This and the next two are only for messages.
        class_word: What it calls a row's class.
        box_word: What it calls a row's box.
        lacks_box_format: Whether the format leaves open what the four numbers of a box are. If a ground truth does,
            the option `box_format` applies to it as well as to the detections.
        has_fixed_box_format: Whether the format refuses the options that name another box format.
        class_numbers: What a class that is written as a number means. "names_or_ids": the id or the name of a class.
            "ids": the id. "ids_from_one": the index in YOLO's class list plus one, as Ultralytics writes in JSON.
        instead_of_classes: None if the rows have classes. Otherwise they all count as one class, and these are the
            columns that were not read, one of which may hold the class under an unusual name.
    """

    name: str
    unit: str = "record"
    files: Sequence[str] = ()
    row_file: Indices | None = None
    row_number: Indices | None = None
    image_word: str = "image"
    class_word: str = "class"
    box_word: str = "box"
    lacks_box_format: bool = False
    has_fixed_box_format: bool = False
    class_numbers: Literal["names_or_ids", "ids", "ids_from_one"] = "names_or_ids"
    instead_of_classes: Sequence[str] | None = None

    def location(self, row: int) -> Location | str:
        """Return the file and the record that the row with this index was read from."""
        file = self.name if self.row_file is None else self.files[self.row_file[row]]
        return Location(file, self.unit, int(row + 1 if self.row_number is None else self.row_number[row]))


class Shapes(Protocol):
    """A column of masks, poses or rotated boxes. Only its own geometry looks inside."""

    IOU_TYPE: ClassVar[IouType]

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Indices) -> Self: ...


class Annotations(Frozen, kw_only=True):
    """The columns that ground truth and detections have in common. Each of the n rows is one box.

    Attributes:
        origin: Where the rows came from.
        images: The ids and names of the images.
        classes: The ids and names of the classes.
        image: For each row, an index into `images`.
        label: For each row, an index into `classes`.
        boxes: The boxes, shape (n, 4), in the format in which they were written.
        shapes: The masks, poses or rotated boxes, if those are to be compared.
        source_row: For each row, the index that it had when it was read. None until rows are left out or reordered.
        split: The name of the image set that was read.
        notices: What the user should know about the input.
        files_read: The files that were read for these rows. No output may overwrite them.
    """

    ROW_COLUMNS: ClassVar[tuple[str, ...]] = ("image", "label", "boxes", "shapes")

    origin: Origin
    images: Catalog
    classes: Catalog
    image: Indices
    label: Indices
    boxes: Boxes
    shapes: Shapes | None = None
    source_row: Indices | None = None
    split: str | None = None
    notices: tuple[Notice, ...] = ()
    files_read: FilesRead = field(default_factory=current_log)

    def __post_init__(self) -> None:
        """Refuse columns of unequal length. The kernels check no bounds, so they would read past the shorter one."""
        for name in (*self.ROW_COLUMNS, "source_row"):
            column = self.boxes.values if name == "boxes" else getattr(self, name)
            if column is not None and len(column) != len(self.image):
                raise InputError(
                    f"the columns of {self.origin.name} differ in length: image has {len(self.image):,} rows, "
                    f"but {name} has {len(column):,}.",
                    "The input is damaged; write it again.",
                )

    def __len__(self) -> int:
        return len(self.image)

    def __repr__(self) -> str:
        sizes = f"{len(self):,} rows, {len(self.images):,} images, {len(self.classes):,} classes"
        return f"<{type(self).__name__} from {self.origin.name}: {sizes}>"

    def location(self, row: int) -> Location | str:
        """Return the file and the record that a row came from."""
        return self.origin.location(row if self.source_row is None else int(self.source_row[row]))

    def all_files_read(self) -> FilesRead:
        """Return the log of the files that the rows came from, with the origin's own even if no log was open."""
        self.files_read.by_role["file"].update([self.origin.name, *self.origin.files])
        return self.files_read

    def with_notice(
        self, problem: str | Phrase, *remedies: str | Phrase, location: Location | str | None = None
    ) -> Self:
        """Return the same rows with one more `Notice`."""
        return replace(self, notices=(*self.notices, Notice(problem, *remedies, location=location)))

    def as_normalized(self, is_normalized: bool) -> Self:
        """Return the same numbers, declared to be normalized or to be pixels."""
        return replace(self, boxes=replace(self.boxes, is_normalized=is_normalized))

    def where(self, keep: Flags) -> Self:
        """Select the rows that are marked in `keep`."""
        return self if keep.all() else self.take(np.flatnonzero(keep).astype(np.int32))

    def take(self, rows: Indices) -> Self:
        """Select rows by index, in the given order."""
        columns = {name: column[rows] for name in self.ROW_COLUMNS if (column := getattr(self, name)) is not None}
        return replace(self, source_row=rows if self.source_row is None else self.source_row[rows], **columns)

    def with_images(self, images: Catalog, new_index: Indices) -> Self:
        """Refer to other images: image i becomes `new_index[i]`, or loses its rows if that is negative."""
        kept = self._kept(self.image, new_index)
        return replace(kept, image=_renumber(kept.image, new_index), images=images)

    def with_classes(self, classes: Catalog, new_index: Indices) -> Self:
        """Refer to other classes: class i becomes `new_index[i]`, or loses its rows if that is negative."""
        kept = self._kept(self.label, new_index)
        return replace(kept, label=_renumber(kept.label, new_index), classes=classes)

    def _kept(self, column: Indices, new_index: Indices) -> Self:
        """Select the rows whose entry in `column` has a new index."""
        if not len(column) or new_index.min() >= 0:
            return self
        parts = parallel.row_ranges(len(column), parallel.CHEAP / 4)
        rows = np.concatenate(parallel.map_parallel(partial(kept_rows, column, new_index), parts))
        return self if len(rows) == len(column) else self.take(rows)

    def select_images(self, indices: Sequence[int] | Indices) -> Self:
        """Keep only these images and their rows. The images take the given order."""
        return self.with_images(self.images.take(indices), _new_index(indices, len(self.images)))

    def select_classes(self, indices: Sequence[int] | Indices) -> Self:
        """Keep only these classes and their rows. The classes take the given order."""
        return self.with_classes(self.classes.take(indices), _new_index(indices, len(self.classes)))


class GroundTruth(Annotations, kw_only=True):
    """The objects to detect, as `read_ground_truth` returns them.

    The ground truth alone decides which images and classes count. Both are sorted by id.

    Attributes:
        area: The stated area of each object. NaN or None stands for the area of its box.
        is_crowd: Whether each object is a crowd.
        is_difficult: Whether each object is marked as difficult, or as one to ignore.
        image_sizes: The width and height of each image, or NaN where they are unknown.
        image_labels: The classes that were verified in each image of a federated data set, such as LVIS.
        invalid_images: By id, the images that the format's own tool would not load, each with the reason.
        skipped_images: The ids of those that the protocol has skipped. They are still among `images`, without rows.
        shape_source: Reads the shapes of an IoU type when they are needed. `source_row` indexes what it returns.
        attribute_sources: Read the other fields of the images and objects when they are needed.
        all_images: The images before `image_list` left some out, or None if it left none out. Detections on those
            images are dropped, whereas detections on unknown images are refused.
        with_all_classes: The ground truth before `classes` left some out, or None if that option was not given.
        default_protocol: The preset of the benchmark that the labels were recognized as, or None.
        likely_protocol: A preset that the labels seem to be meant for, but that is used only if the user names it.
        possible_protocols: The presets that the user must choose from, if the labels fit several that would score
            them differently. Otherwise empty.
    """

    ROW_COLUMNS = (*Annotations.ROW_COLUMNS, "area", "is_crowd", "is_difficult")

    area: Floats | None = None
    is_crowd: Flags
    is_difficult: Flags
    image_sizes: Floats | None = None
    image_labels: ImageLabels | None = None
    invalid_images: Mapping[Key, str] = field(default_factory=dict)
    skipped_images: frozenset[Key] = frozenset()
    shape_source: Callable[[str], Shapes | None] | None = None
    attribute_sources: tuple[AttributeSource, ...] = ()
    all_images: Catalog | None = None
    with_all_classes: "GroundTruth | None" = None
    default_protocol: str | None = None
    likely_protocol: str | None = None
    possible_protocols: tuple[str, ...] = ()

    def select_images(self, indices: Sequence[int] | Indices) -> Self:
        sizes = None if self.image_sizes is None else self.image_sizes.take(np.asarray(indices, np.intp), axis=0)
        return replace(super().select_images(indices), image_sizes=sizes)

    def in_order(self) -> Self:
        """Sort the images and the classes by id."""
        images, classes = self.images.order_by_id(), self.classes.order_by_id()
        ordered = self if changes_nothing(images) else self.select_images(images)
        return ordered if changes_nothing(classes) else ordered.select_classes(classes)

    def attribute(self, name: str, owner: Owner | None = None) -> Attribute | None:
        """Find a field by its plain name: `occluded` finds `attributes.occluded`. Return None if there is none.

        It has a row for each of the present images or objects. `owner` says which of the two it must belong to.
        """
        return next((each for each in best_fits(self._attributes(name), name) if owner in (None, each.owner)), None)

    def attributes(self) -> list[Attribute]:
        """Return all other fields of the images and objects."""
        return self._attributes(None)

    def _attributes(self, name: str | None) -> list[Attribute]:
        """Select the present rows of the fields that `name` fits. A later source's fields come first."""
        attributes = []
        for source in reversed(self.attribute_sources):
            fitting = source.get(name)
            has_images = any(attribute.owner == "image" for attribute in fitting)
            rows = {"image": source.images.find_ids(self.images.ids) if has_images else None, "object": self.source_row}
            attributes += [each if (kept := rows[each.owner]) is None else each[kept] for each in fitting]
        return attributes

    def areas(self) -> Floats:
        """Return the areas that decide each object's area range."""
        if self.area is None:
            return self.boxes.areas()
        is_unstated = np.isnan(self.area)
        return np.where(is_unstated, self.boxes.areas(), self.area) if is_unstated.any() else self.area


class Detections(Annotations, kw_only=True):
    """A model's output in the order in which it was written, as `read_detections` returns it.

    It has its own images and classes until it is aligned with a ground truth.

    Attributes:
        score: The confidence of each detection.
        unread_shapes: The IoU types of the shapes that the records hold beside their boxes, and that were not read.
        area: The area that a program gave for each detection. NaN or None stands for the area of its shape.
        score_column: Whether the score was taken from before the box or after it, in a format without field names.
        stated_image_sizes: The width and height of each image that was read, if the format has them. Aligning the
            images hands them to a ground truth that lacks them.
    """

    ROW_COLUMNS = (*Annotations.ROW_COLUMNS, "score", "area")

    score: Floats
    unread_shapes: tuple[IouType, ...] = ()
    area: Floats | None = None
    score_column: Literal["first", "last"] | None = None
    stated_image_sizes: Floats | None = None

    def with_other_score_column(self) -> tuple[Floats, Floats]:
        """Return the box numbers and the scores that result if the score is at the other end of each row."""
        numbers = self.boxes.values
        if self.score_column == "first":
            return np.column_stack([self.score, numbers[:, :3]]), numbers[:, 3].copy()
        return np.column_stack([numbers[:, 1:], self.score]), numbers[:, 0].copy()


Rows = TypeVar("Rows", bound=Annotations)


def _new_index(indices: Sequence[int] | Indices, count: int) -> Indices:
    new_index = np.full(count, -1, np.int32)
    new_index[np.asarray(indices, np.intp)] = np.arange(len(indices))
    return new_index


def _renumber(column: Indices, new_index: Indices) -> Indices:
    if changes_nothing(new_index):
        return column
    renumbered = new_column(len(column), np.int32)
    parts = parallel.row_ranges(len(column), parallel.CHEAP / 2)
    parallel.map_parallel(lambda rows: gather(new_index, column[rows], renumbered[rows]), parts)
    return renumbered
