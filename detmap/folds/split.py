"""Split an array of labels, a table or a ground truth into stratified folds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from detmap._utils import display
from detmap._utils.arrays import Flags, Indices
from detmap._utils.tensors import as_array
from detmap.data.catalog import Catalog
from detmap.data.dataset import GroundTruth
from detmap.errors import InputError, Option, Phrase, counted, invalid_option, quote, some
from detmap.folds.result import MOST_FOLDS
from detmap.folds.stratify_kernel import assign_units
from detmap.io.label_columns import flags_of_table, headers_of, other_columns, refuse_repeats, yes_or_no
from detmap.io.labels import Labels, in_natural_order, labels_in, labels_of, spelled_alike
from detmap.io.table import Table
from detmap.io.totals import refuse_totals_in

MOST_CLASSES_BY_FOLDS = 1 << 26


class Strata(NamedTuple):
    """Row `row[i]` has the class `classes[label[i]]`. No pair repeats, and a row may have any number of classes."""

    rows: int
    unit: str  # what a row is called
    classes: Sequence[str]
    row: NDArray[np.integer[Any]]
    label: NDArray[np.integer[Any]]


@dataclass(frozen=True, eq=False)
class Split:
    """The fold of each row or image. Iterating gives each fold's (train, test) as row indices, or as image ids.

    Attributes:
        fold: The fold of each row, from 1. For a ground truth, that of each image, in the order of its `images`.
        notices: Sentences on classes that some fold lacks, and on a column of folds that was replaced.
        table: The table that was split, if any.
        ground_truth: The ground truth that was split, if any.
    """

    fold: Indices
    notices: list[str]
    table: Table | None = None
    ground_truth: GroundTruth | None = None

    def __len__(self) -> int:
        return int(self.fold.max())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.fold, dtype)

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        for number in range(1, len(self) + 1):
            train, test = np.flatnonzero(self.fold != number), np.flatnonzero(self.fold == number)
            if self.ground_truth is None:
                yield train, test
            else:
                yield _ids(self.ground_truth, train), _ids(self.ground_truth, test)

    def to_columns(self) -> tuple[list[str], list[list[Any]]]:
        """Return the header and the columns that `detmap split` writes: the table or the images, then the fold."""
        header: list[str] = []
        columns: list[list[Any]] = []
        if self.ground_truth is not None:
            header, columns = _image_columns(self.ground_truth.images)
        elif self.table is not None:
            kept = [index for index, name in enumerate(self.table.header) if name != self.table.find("fold")]
            header, columns = [self.table.header[index] for index in kept], self.table.cells(kept)
        return [*header, "fold"], [*columns, self.fold.tolist()]

    def __str__(self) -> str:
        sizes = np.bincount(self.fold)[1:]
        largest = counted(int(sizes.max()), "row" if self.ground_truth is None else "image")
        each = largest if sizes.min() == sizes.max() else f"{sizes.min():,} to {largest}"
        return "\n".join(filter(None, [f"{len(self)} folds of {each}.", display.notes(self.notices)]))


def split_labels(y_true: object, group: object, folds: int, seed: int) -> Split:
    """Split one class per row, or a (rows, labels) array of 0 and 1. `group` is None or has one value per row."""
    labels = as_array(y_true, "the labels")
    if labels.ndim == 2 and labels.shape[1] > 1:
        strata = _strata_of_flags(flags_of_table(labels), headers_of(y_true) or list(map(str, range(labels.shape[1]))))
    else:
        strata = _strata_of_classes(labels_of(y_true, "the labels"))
    return Split(*_assign_folds(strata, group, folds, seed))


def split_table(table: Table, labels: list[str], id: str | None, group: object, folds: int, seed: int) -> Split:
    """Split the rows of a table by the columns `labels`. `group` may also name a column."""
    group_column = group if isinstance(group, str) else None
    labels = labels or _default_label_columns(table, id, group_column)
    used = list(dict.fromkeys([*labels, *filter(None, (id, group_column))]))
    old_folds = table.find("fold")
    if old_folds and old_folds in map(table.find, used):
        raise InputError(f"the folds are written as {quote(old_folds)}, which is in use.", "Rename that column first.")
    columns = table.read(used)
    refuse_totals_in(table, columns, labels)
    if id:
        refuse_repeats(labels_in(columns, id))
    if len(labels) == 1:
        strata = _strata_of_classes(labels_in(columns, labels[0]))
    else:
        strata = _strata_of_flags(np.column_stack([yes_or_no(labels_in(columns, name)) for name in labels]), labels)
    fold, notices = _assign_folds(strata, labels_in(columns, group_column) if group_column else group, folds, seed)
    if old_folds:
        notices.insert(0, f"The new folds replace the column {quote(old_folds)}.")
    return Split(fold, notices, table)


def split_images(ground_truth: GroundTruth, group: object, folds: int, seed: int) -> Split:
    """Split the images of a ground truth. `group` is None or has one value per image."""
    return Split(*_assign_folds(_strata_of_images(ground_truth), group, folds, seed), ground_truth=ground_truth)


def _assign_folds(strata: Strata, group: object, folds: int, seed: int) -> tuple[Indices, list[str]]:
    """Return the fold of each row, from 1, and a notice on the classes that some fold lacks."""
    codes = None
    if group is not None:
        codes = spelled_alike(group if isinstance(group, Labels) else labels_of(group, "group"))[0].codes
        if len(codes) != strata.rows:
            problem = f" has {counted(len(codes), 'value')}, but there are {strata.rows:,} rows."
            raise InputError(Phrase(Option("group"), problem))
    fold = stratify(strata, folds, seed, codes)
    has_class = np.zeros((len(strata.classes), folds), bool)
    has_class[strata.label, fold[strata.row]] = True
    lacking = np.flatnonzero(has_class.any(axis=1) & ~has_class.all(axis=1))
    rare = [strata.classes[label] for label in lacking.tolist()]
    return fold + 1, [f"Too rare to be in every fold: {counted(len(rare), 'class')}, {some(rare)}."] if rare else []


def stratify(strata: Strata, folds: int, seed: int, group: Indices | None = None) -> Indices:
    """Return the fold of each row, from 0. `group` numbers, without gaps, the groups of rows that stay together.

    A unit is a row or a group. The units that hold the largest fraction of some class are assigned first, while every
    fold still has room, so that rare classes are spread. Without groups, the sizes of the folds differ by at most one,
    and so do the counts of a class if each row has one class.
    """
    unit = np.arange(strata.rows, dtype=np.int32) if group is None else group
    size = np.bincount(unit).astype(np.int32)
    _check(strata, folds, seed, len(size), strata.unit if group is None else "group")
    classes = len(strata.classes) + 1
    holder, label = unit[strata.row], strata.label
    if group is not None:  # sizes can no longer be fixed, so they are balanced as one more class, which every row has
        holder, label = np.append(holder, unit), np.append(label, np.full(strata.rows, classes - 1))
    pairs, amount = np.unique(holder.astype(np.int64) * classes + label, return_counts=True)
    holder, label = np.divmod(pairs, classes)
    total = np.maximum(np.bincount(label, amount, classes), 1)
    weight = np.append(np.ones(classes - 1), classes - 1) / total**2
    starts = np.searchsorted(holder, np.arange(len(size) + 1))

    # Units with equal fractions go class by class, so that the rows of a class visit the folds in turn.
    fraction_rank = np.unique(amount / total[label], return_inverse=True)[1]
    urgency = np.full(len(size), -1)
    np.maximum.at(urgency, holder, fraction_rank * classes + label)
    # NumPy promises that a bit generator's stream never changes, but not that `Generator.permutation` stays as it is.
    order = np.lexsort((np.random.PCG64(seed).random_raw(len(size)), -urgency))

    even_sizes = (strata.rows - np.arange(folds) + folds - 1) // folds
    capacity = even_sizes if group is None else np.full(folds, strata.rows)
    fold_of = np.empty(len(size), np.int32)
    assign_units(
        order=order.astype(np.int32),
        size=size,
        starts=starts.astype(np.int32),
        label=label.astype(np.int32),
        amount=amount.astype(np.int32),
        weight=weight,
        capacity=capacity.astype(np.int32),
        fold_of=fold_of,
    )
    return fold_of[unit]


def _check(strata: Strata, folds: int, seed: int, units: int, noun: str) -> None:
    if not (isinstance(folds, Integral) and 2 <= folds <= MOST_FOLDS):
        raise invalid_option("folds", folds, f"a whole number from 2 to {MOST_FOLDS:,}")
    if not (isinstance(seed, Integral) and seed >= 0):
        raise invalid_option("seed", seed, "a whole number from 0 up")
    if folds > units:
        raise InputError(f"{counted(units, noun)} cannot fill {folds} folds.")
    if len(strata.classes) * folds > MOST_CLASSES_BY_FOLDS:
        raise InputError(
            f"{len(strata.classes):,} classes in {folds} folds are past detmap's limit of "
            f"{MOST_CLASSES_BY_FOLDS:,} pairs.",
            "Check that those are the labels.",
        )


def _default_label_columns(table: Table, id: str | None, group: str | None) -> list[str]:
    if usual := table.find("label"):
        return [usual]
    if id and (others := other_columns(table, id, group)):
        return others
    raise InputError(
        f"it is not clear which classes to balance. The columns of {table.name}: {some(table.header, 30)}.",
        Phrase("Name the column of classes with ", Option("label"), "."),
        Phrase("If there is one column per label, name the ids with ", Option("id"), "."),
    )


def _strata_of_classes(labels: Labels) -> Strata:
    (labels,) = spelled_alike(labels)
    classes, rows = in_natural_order(labels.words), len(labels.codes)
    return Strata(rows, "row", classes, np.arange(rows), labels.among(classes))


def _strata_of_flags(is_true: Flags, classes: Sequence[str]) -> Strata:
    row, label = np.nonzero(is_true)
    return Strata(len(is_true), "row", classes, row, label)


def _strata_of_images(ground_truth: GroundTruth) -> Strata:
    """Count an image once per class that it shows. Leave out crowds and difficult objects, which seldom count."""
    classes = len(ground_truth.classes)
    is_counted = ~(ground_truth.is_crowd | ground_truth.is_difficult)
    pairs = np.unique((ground_truth.image.astype(np.int64) * classes + ground_truth.label)[is_counted])
    image, label = np.divmod(pairs, max(classes, 1))
    names = list(map(ground_truth.classes.title, range(classes)))
    return Strata(len(ground_truth.images), "image", names, image, label)


def _ids(ground_truth: GroundTruth, images: NDArray[np.intp]) -> list[int | str]:
    return list(ground_truth.images.take(images.tolist()).ids)


def _image_columns(images: Catalog) -> tuple[list[str], list[list[Any]]]:
    ids, names = list(images.ids), list(images.names or ())
    if names == list(map(str, ids)):
        return ["image"], [names]
    return (["image_id", "image"], [ids, names]) if names else (["image_id"], [ids])
