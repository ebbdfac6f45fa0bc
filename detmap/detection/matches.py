"""`Matches`, the result of matching from which every metric is computed, and how those of different images merge."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, replace
from enum import IntEnum
from functools import cached_property
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detmap._utils import parallel
from detmap._utils.arrays import Bits, Bytes, Counts, Flags, Floats, Indices
from detmap._utils.frozen import Frozen
from detmap.data.catalog import Catalog, Key
from detmap.data.protocol import NO_LIMIT, Protocol
from detmap.detection.assign_kernel import WORD_BITS
from detmap.detection.cells_kernel import count_objects
from detmap.errors import InputError, quote
from detmap.ranking.order_kernel import group_rows

MOST_ROWS = np.iinfo(np.int32).max
_ALL = slice(None)
_OUTCOME_COLUMNS = ("first_iou", "sets_threshold", "orientation")
_IMAGE_COLUMNS = ("image_counts", "image_jaccard")


class Role(IntEnum):
    """How a protocol treats an object. The first two count in their area ranges, and the others are ignored."""

    ORDINARY = 0
    UNSCALED = 1  # a labeled pose of area 0
    CROWD = 2
    DIFFICULT = 3
    BLANK = 4  # a pose without labeled points
    EMPTY = 5
    REPEAT = 6
    OTHER_CLASS = 7  # of a class that the protocol does not score
    IN_REGION = 8


class Partners(NamedTuple):
    """The object that each detection matched. The axes are outcome, area range and threshold."""

    object: Indices  # its row in the ground truth, or -1
    iou: Floats  # 0 where there is none


class Matches(Frozen, kw_only=True):
    """Which detections are true positives, false positives or ignored, at each IoU threshold and area range.

    Detections and objects keep their input order. A detection's `outcome` is a row of `true_positive_bits` and of
    `ignored_bits`; where neither bit is set, it is a false positive. Most detections overlap no object, and share the
    first `shared_outcomes` rows according to their size. Each of the others has a row of its own.

    The axis of area ranges goes on with the protocol's subsets, so an index named `area` may stand for either.
    """

    protocol: Protocol
    images: Catalog
    classes: Catalog

    image: Indices
    label: Indices
    score: Floats
    by_image: Indices  # the detections grouped by image, in the order in which they were matched
    rank: Indices  # by score within its image and class (or image), from 0; from `max_detections` on it is unmatched
    outcome: Indices

    true_positive_bits: Bits  # (outcomes, area ranges, words), with one bit per threshold
    ignored_bits: Bits  # likewise
    shared_outcomes: int
    partners: Partners | None = None
    first_iou: Floats | None = (
        None  # (outcomes, area ranges): of the match at the first threshold, if a metric needs it
    )
    # Both (outcomes, area ranges), under the matching "by-object".
    sets_threshold: Flags | None = None  # whether the detection's score may be sampled as a threshold
    orientation: Floats | None = None  # what it adds to the true positives' sum of (1 + cos(angle error)) / 2

    object_image: Indices
    object_label: Indices
    object_counts: Flags  # (objects, area ranges): false where the object is ignored
    object_role: Bytes  # a `Role`
    ground_truth_name: str = ""
    skipped_images: frozenset[Key] = frozenset()  # the ids of those `images` that the protocol does not load

    image_counts: Flags | None = None  # (images, area ranges): false where an image is left out; None if none is
    image_jaccard: Floats | None = None  # (images, score thresholds), if a metric needs it

    has_sizes: bool = True  # false for normalized boxes in images of unknown size, which have no area in pixels
    is_limit_assumed: bool = False  # neither the user nor a recognized benchmark chose `max_detections`
    class_frequency: Mapping[Key, str] = field(default_factory=dict)  # LVIS's r, c or f, by class id

    def __repr__(self) -> str:
        return f"<Matches: {len(self.image):,} detections, {len(self.images):,} images, {len(self.classes):,} classes>"

    @property
    def left_out(self) -> int:
        """The outcome of the detections that the protocol does not evaluate at all: the last of the shared ones."""
        return self.shared_outcomes - 1

    def is_true_positive(self, threshold: int, area: int = 0, rows: Indices | slice = _ALL) -> Flags:
        """Mark the detections that are true positives at the threshold and area range with these indices."""
        return _bit(self.true_positive_bits, self.outcome[rows], threshold, area)

    def is_ignored(self, threshold: int, area: int = 0, rows: Indices | slice = _ALL) -> Flags:
        """Mark the detections that are neither true nor false positives, such as those beyond `max_detections`."""
        is_beyond_limit = self.rank[rows] >= self.protocol.max_dets
        return _bit(self.ignored_bits, self.outcome[rows], threshold, area) | is_beyond_limit

    def outcome_flags(self, threshold: int, area: int = 0) -> tuple[Flags, Flags]:
        """Mark the outcomes that are true positives, and those that are ignored."""
        return _bit(self.true_positive_bits, _ALL, threshold, area), _bit(self.ignored_bits, _ALL, threshold, area)

    def objects_with(self, *roles: Role) -> int:
        """Count the objects that have one of these roles."""
        return sum(int(np.count_nonzero(self.object_role == role.value)) for role in roles)

    def objects_per_class(self, area: int = 0, image_weights: Indices | None = None) -> Counts:
        """Count the objects that are not ignored, taking each image `image_weights[image]` times."""
        if image_weights is None:
            return np.array(self._objects_per_class[area])
        weights = self.object_counts[:, area] * image_weights[self.object_image]
        return np.bincount(self.object_label, weights, len(self.classes)).astype(np.int64)

    @cached_property
    def _objects_per_class(self) -> Counts:
        return count_objects(
            self.object_label, np.ascontiguousarray(self.object_counts).view(np.uint8), len(self.classes)
        )

    def images_in(self, area: int = 0, image_weights: Indices | None = None) -> Indices:
        """Return how many times each image counts."""
        weights = np.ones(len(self.images), np.int32) if image_weights is None else image_weights
        return weights if self.image_counts is None else weights * self.image_counts[:, area]

    def within(self, is_kept: Flags) -> "Matches":
        """Count only the marked images, without renumbering. Other detections are put beyond `max_detections`."""
        counts = np.ones((1, self.object_counts.shape[1]), bool) if self.image_counts is None else self.image_counts
        return replace(
            self,
            rank=np.where(is_kept[self.image], self.rank, np.int32(NO_LIMIT)),
            object_counts=self.object_counts & is_kept[self.object_image, None],
            image_counts=counts & is_kept[:, None],
        )


def _bit(table: Bits, outcome: Indices | slice, threshold: int, area: int) -> Flags:
    return (table[:, area, threshold // WORD_BITS][outcome] >> threshold % WORD_BITS & 1).astype(bool)


def merge_matches(parts: Sequence[Matches]) -> Matches:
    """Merge parts of one protocol that share no image. Equal scores are ordered by image id and then by row."""
    images, image_index = _union([part.images for part in parts], "image")
    classes, class_index = _union([part.classes for part in parts], "class")
    assert len(images) == sum(len(part.images) for part in parts), "the parts share an image"
    shared = parts[0].shared_outcomes
    outcome_starts = list(accumulate((len(part.ignored_bits) - shared for part in parts), initial=0))
    row_starts = list(accumulate((len(part.image) for part in parts), initial=0))
    if row_starts[-1] > MOST_ROWS:
        raise InputError(f"there are {row_starts[-1]:,} detections, past detmap's limit of {MOST_ROWS:,}.")

    def joined(column: Callable[[int, Matches], NDArray[Any]]) -> NDArray[Any]:
        return np.concatenate([column(number, part) for number, part in enumerate(parts)])

    columns: dict[str, Callable[[int, Matches], NDArray[Any]]] = {
        "image": lambda number, part: image_index[number].take(part.image),
        "label": lambda number, part: class_index[number].take(part.label),
        "score": lambda number, part: part.score,
        "by_image": lambda number, part: part.by_image + row_starts[number],
        "rank": lambda number, part: part.rank,
        "outcome": lambda number, part: part.outcome + (part.outcome >= shared) * np.int32(outcome_starts[number]),
        "true_positive_bits": lambda number, part: part.true_positive_bits[shared if number else 0 :],
        "ignored_bits": lambda number, part: part.ignored_bits[shared if number else 0 :],
        "object_image": lambda number, part: image_index[number].take(part.object_image),
        "object_label": lambda number, part: class_index[number].take(part.object_label),
        "object_counts": lambda number, part: part.object_counts,
        "object_role": lambda number, part: part.object_role,
    }
    whole: dict[str, Any] = dict(
        zip(columns, parallel.map_parallel(joined, list(columns.values()), row_starts[-1]), strict=True)
    )
    whole["by_image"] = group_rows(whole["image"], len(images), whole["by_image"])[0]
    for name in _OUTCOME_COLUMNS:
        if (first := getattr(parts[0], name)) is not None:
            whole[name] = np.concatenate([first, *(getattr(part, name)[shared:] for part in parts[1:])])
    for name, column in _image_columns(parts[0]).items():
        whole[name] = np.empty((len(images), column.shape[1]), column.dtype)
        whole[name][np.concatenate(image_index)] = np.concatenate([getattr(part, name) for part in parts])
    whole["ground_truth_name"] = max(parts, key=lambda part: part.objects_with(Role.UNSCALED)).ground_truth_name
    whole["skipped_images"] = frozenset(key for part in parts for key in part.skipped_images)
    whole["has_sizes"] = all(part.has_sizes for part in parts)
    whole["class_frequency"] = {key: kind for part in parts for key, kind in part.class_frequency.items()}
    merged = replace(parts[0], images=images, classes=classes, partners=None, **whole)
    return _with_rows(merged, merged.by_image) if merged.protocol.equal_score == "input" else merged


def keep_images(matches: Matches, is_kept: Flags) -> Matches:
    """Return the matches of only the images marked in `is_kept`."""
    if is_kept.all():
        return matches
    new_index = np.cumsum(is_kept, dtype=np.int32) - np.int32(1)
    kept = _with_rows(matches, matches.by_image[is_kept[matches.image[matches.by_image]]])
    objects = is_kept[matches.object_image]
    images = matches.images.take(np.flatnonzero(is_kept).tolist())
    return replace(
        kept,
        images=images,
        skipped_images=matches.skipped_images.intersection(images.ids),
        image=new_index[kept.image],
        object_image=new_index[matches.object_image[objects]],
        object_label=matches.object_label[objects],
        object_counts=matches.object_counts[objects],
        object_role=matches.object_role[objects],
        **{name: column[is_kept] for name, column in _image_columns(matches).items()},
    )


def _image_columns(matches: Matches) -> dict[str, Any]:
    return {name: column for name in _IMAGE_COLUMNS if (column := getattr(matches, name)) is not None}


def _with_rows(matches: Matches, rows: Indices) -> Matches:
    """Keep only the detections in `rows`, which must be grouped by image as `by_image` is."""
    columns = {name: getattr(matches, name).take(rows) for name in ("image", "label", "score", "rank", "outcome")}
    return replace(matches, by_image=np.arange(len(rows), dtype=np.int32), **columns)


def _union(catalogs: Sequence[Catalog], kind: str) -> tuple[Catalog, list[Indices]]:
    """Return the union of the catalogs, sorted by id, and the indices in it of each catalog's entries."""
    names: dict[Key, str] = {}
    for catalog in catalogs:
        for key, name in zip(catalog.ids, catalog.names or (), strict=False):
            if names.setdefault(key, name) != name:
                both = f"{quote(names[key])} in one part and {quote(name)} in another"
                raise InputError(f"the {kind} id {quote(key)} stands for {both}.", "Number all parts alike.")
    ids = list(dict.fromkeys(chain.from_iterable(catalog.ids for catalog in catalogs)))
    union = Catalog(ids, [names.get(key, str(key)) for key in ids] if names else None, catalogs[0].is_open)
    union = union.take(union.order_by_id())
    return union, [union.find_ids(catalog.ids) for catalog in catalogs]
