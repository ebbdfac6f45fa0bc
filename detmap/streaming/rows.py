"""One side of a batch: from a dict of arrays per image, as training loops have them, to one table."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from detmap.arrays import Floats, Indices
from detmap.errors import InputError, quote
from detmap.tensors import as_array

Image = Mapping[str, Any]


class Column(NamedTuple):
    key: str
    place: int | slice  # in the table
    default: float | None = None  # for an image that lacks the key; None if it is needed


BOX, LABEL, SCORE, AREA, CROWD, DIFFICULT = slice(0, 4), 4, 5, 5, 6, 7
PREDICTIONS = (Column("labels", LABEL), Column("boxes", BOX), Column("scores", SCORE))
TARGETS = (
    *PREDICTIONS[:2],
    Column("area", AREA, np.nan),
    Column("iscrowd", CROWD, 0),
    Column("difficult", DIFFICULT, 0),
)


@dataclass(frozen=True)
class Rows:
    """One side of some images: a row of `table` per box, and `counts[i]` rows for image i."""

    counts: list[int]
    table: Floats

    @classmethod
    def read(cls, images: Sequence[Image], columns: Sequence[Column], side: str) -> Self:
        """Copy the images' arrays, widened to float64. An image without boxes needs no arrays."""
        labels = [
            _array(image, "labels", side) if "labels" in image or image.keys() - {"image_id"} else _NOTHING
            for image in images
        ]
        counts = [each.size for each in labels]
        table = np.empty((sum(counts), len(columns) + 3))
        for key, place, default in columns:
            if default is not None and not any(key in image for image in images):
                table[:, place] = default
            else:
                arrays = labels if key == "labels" else _arrays(images, counts, key, default, side)
                _fill(table[:, place], arrays, counts, f"{side}: {key}")
        return cls(counts, table)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(list(chain.from_iterable(part.counts for part in parts)), np.concatenate([p.table for p in parts]))

    def take(self, images: list[int]) -> Self:
        """These images, in this order."""
        starts, counts = np.cumsum([0, *self.counts]), np.array(self.counts, np.intp)[images]
        rows = np.arange(counts.sum()) + np.repeat(starts[images] - (counts.cumsum() - counts), counts)
        return type(self)(counts.tolist(), self.table[rows])

    def image_of_each(self) -> Indices:
        return np.repeat(np.arange(len(self.counts), dtype=np.int32), self.counts)

    def digests(self) -> list[int]:
        """A checksum of each image's rows."""
        return [zlib.crc32(self.table[start:stop].data) for start, stop in pairwise(accumulate(self.counts, initial=0))]


_NOTHING = np.empty(0)


def _array(image: Image, key: str, side: str) -> NDArray[Any]:
    if key not in image:
        raise InputError(f"{side}: an image has no {quote(key)}. Its keys: {', '.join(map(quote, image))}.")
    return as_array(image[key], f"{side}: {key}")


def _arrays(images: Sequence[Image], counts: list[int], key: str, default: float | None, side: str) -> list[Any]:
    return [
        np.full(count, default or 0)
        if key not in image and (default is not None or not count)
        else _array(image, key, side)
        for image, count in zip(images, counts, strict=True)
    ]


def _fill(target: Floats, arrays: list[NDArray[Any]], counts: list[int], name: str) -> None:
    fitting = []
    for number, (array, count) in enumerate(zip(arrays, counts, strict=True)):
        shape = (count, *target.shape[1:])
        if array.shape != shape:
            if np.squeeze(array).shape != tuple(side for side in shape if side != 1) and (count or array.size):
                raise InputError(f"{name} of the batch's image {number} has shape {array.shape}, but must be {shape}.")
            array = array.reshape(shape)
        if count:
            fitting.append(array)
    try:
        np.concatenate(fitting or [target], out=target)
    except TypeError:
        raise InputError(f"{name} must be numbers, but are {quote(fitting[0].ravel()[0])} and the like.") from None
