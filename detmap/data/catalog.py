"""The images or classes of a data set, and how to find another file's ids and names among them."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple, Self

import numpy as np

from detmap._utils.arrays import Counts, Indices
from detmap._utils.frozen import FrozenValue, replace
from detmap._utils.objects_kernel import as_int64, pick
from detmap.data.names import plain_name

Key = int | str

UNKNOWN = -1
AMBIGUOUS = -2

_FEW_IDS = 500  # up to here, Python's dicts and sets are quicker than sorting with NumPy

MOST_DIGITS = 100  # of a whole number; ids may be long
_PLAIN_FILE = r"(?:.*[/\\])?([^./\\]+)(?:\.[A-Za-z][A-Za-z0-9]{1,4})?"


class Catalog(FrozenValue):
    """The images or classes that rows refer to by index.

    Each `find_` method returns one value per query: an index, UNKNOWN, or AMBIGUOUS if several entries match.
    """

    ids: Sequence[Key]
    names: Sequence[str] | None = None
    is_open: bool = False  # no list was declared, so these are merely the ones that occur
    counts_from_zero: bool = False  # of classes: the ids are indices into a list, as YOLO's are
    is_selection: bool = False  # of a competition's classes: the labels, or the models, may have further ones
    image_files: Sequence[str] | None = None  # of images: each one's file name, or "", if `names` are only stems
    ids_are_file_names: bool = False  # of images: each id is a second name, such as the one before an upload

    def __len__(self) -> int:
        return len(self.ids)

    def title(self, index: int) -> str:
        """Return the name of an entry, or its id if there are no names."""
        return str(self.ids[index]) if self.names is None else self.names[index]

    def take(self, indices: Sequence[int] | Indices) -> Self:
        names, image_files = (column and _Picked(column, indices) for column in (self.names, self.image_files))
        # Python ints that are made anew lie in order in memory, which makes later passes several times faster.
        ids = pick(self.ids, indices) if self._numbers is None else self._numbers[np.asarray(indices, np.intp)].tolist()
        return replace(self, ids=ids, names=names, image_files=image_files)

    def order_by_id(self) -> Indices:
        """Return the indices that sort the ids, numbers before text. The references use this order."""
        if self._sorted is not None:
            return self._sorted.order
        ids = self.ids if len(set(map(type, self.ids))) < 2 else [(isinstance(key, str), key) for key in self.ids]
        return np.array(sorted(range(len(ids)), key=ids.__getitem__), np.int32)

    def sorted_ids(self) -> list[Key]:
        """Return each id once, in the order of `order_by_id`."""
        if self._sorted is None:
            distinct = Catalog(list(dict.fromkeys(self.ids)))
            return pick(distinct.ids, distinct.order_by_id())
        rising = self._sorted.numbers
        ids: list[Key] = rising[np.append(True, rising[1:] != rising[:-1])].tolist()
        return ids

    def has_repeated_ids(self) -> bool:
        """Tell whether two entries have the same id."""
        return len(set(self.ids)) < len(self) if self._sorted is None else self._sorted.has_repeats

    def find_ids(self, ids: Sequence[Key]) -> Indices:
        """Find entries by id. The ids 7 and "7" are the same, unless the catalog has both."""
        if self._sorted is not None and (wanted := as_int64(ids)) is not None:
            return self._sorted.find(_SortedIds.of(wanted))
        indices = _look_up(self._by_id, ids)
        for query in np.flatnonzero(indices == UNKNOWN).tolist():
            indices[query] = self._by_number.get(as_number(ids[query]), UNKNOWN)
        return indices

    def find_names(self, names: Sequence[str]) -> Indices:
        return _look_up(self._by_name, list(map(plain_name, names)))

    def find_files(self, names: Sequence[str]) -> Indices:
        """Find images by file name, where the query or the entry may lack the folders or the extension."""
        indices = _look_up(self._by_name, names)
        if UNKNOWN in indices:
            indices = np.where(indices == UNKNOWN, _look_up(self._by_sure_stem, names), indices)
        for query in np.flatnonzero(indices == UNKNOWN).tolist():
            if names[query].isdigit() and self._by_sure_stem:
                continue  # an id, as in most lists of images: as a stem, it has been looked up already
            wanted = _FileName.of(names[query])
            fitting = {
                index
                for variant in wanted.variants()
                for index, name in self._by_stem.get(variant.stem, ())
                if name.fits(variant)
            }
            indices[query] = AMBIGUOUS if len(fitting) > 1 else min(fitting, default=UNKNOWN)
        return indices

    def find_stems(self, keys: Sequence[Key]) -> Indices:
        """Find images by the ids that Ultralytics makes of file names: `street` or, for `000017.jpg`, 17."""
        indices = self.find_files(list(map(str, keys)))
        if UNKNOWN in indices:
            numbers = _index([as_number(stem_of(name)) for name in self.names or ()])
            indices = np.where(indices == UNKNOWN, _look_up(numbers, keys), indices)
        return indices

    @cached_property
    def _by_sure_stem(self) -> dict[Hashable, int]:
        """Index the images by stem to speed up `find_files`. Empty if a stem has a dot, which makes it ambiguous."""
        matches = map(re.compile(_PLAIN_FILE).fullmatch, map(plain_name, self.names or ()))
        stems = [match and match[1] for match in matches]
        return {} if None in stems else _index(stems)

    @cached_property
    def _numbers(self) -> Counts | None:
        return as_int64(self.ids) if len(self.ids) > _FEW_IDS else None

    @cached_property
    def _sorted(self) -> "_SortedIds | None":
        return None if self._numbers is None else _SortedIds.of(self._numbers)

    @cached_property
    def _by_id(self) -> dict[Hashable, int]:
        return _index(self.ids)

    @cached_property
    def _by_number(self) -> dict[Hashable, int]:
        return _index(list(map(as_number, self.ids)))

    @cached_property
    def _by_name(self) -> dict[Hashable, int]:
        return _index(list(map(plain_name, self.names or ())))

    @cached_property
    def _by_stem(self) -> dict[str, list[tuple[int, "_FileName"]]]:
        by_stem = defaultdict(list)
        for index, name in enumerate(map(_FileName.of, self.names or ())):
            for variant in name.variants():
                by_stem[variant.stem].append((index, variant))
        return by_stem


def as_number(key: Key) -> Key:
    """Convert a text of digits to an int, and return any other key as it is."""
    if not isinstance(key, str):
        return key
    digits = key.removeprefix("-")
    return int(key) if digits.isdigit() and digits.isascii() and len(digits) <= MOST_DIGITS else key


def stem_of(name: str) -> str:
    """Return a file name without its folders and extension."""
    return _FileName.of(name).stem


def folder_of(name: str) -> str:
    """Return the folders of a file name, with a slash at both ends."""
    return _FileName.of(name).folder


class _Picked(Sequence[str]):
    """The names at some indices. Scoring seldom reads them, and picking a million takes long, so that is put off."""

    def __init__(self, names: Sequence[str], indices: Sequence[int] | Indices) -> None:
        self._names, self._indices = names, np.array(indices, np.int32)

    @cached_property
    def _list(self) -> list[str]:
        return pick(self._names, self._indices)

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        return self._list[index]

    def __iter__(self) -> Iterator[str]:
        return iter(self._list)

    def __eq__(self, other: object) -> bool:
        return self._list == other

    def __repr__(self) -> str:
        return repr(self._list)

    def __reduce__(self) -> tuple[type, tuple[list[str]]]:
        return list, (self._list,)  # without the names that were not picked


class _FileName(NamedTuple):
    folder: str  # with a slash at both ends
    stem: str
    extension: str

    @classmethod
    def of(cls, name: str) -> Self:
        folder, _, base = plain_name(name).replace("\\", "/").removeprefix("./").rpartition("/")
        stem, dot, end = base.rpartition(".")
        is_extension = dot and 2 <= len(end) <= 5 and end.isascii() and end.isalnum() and end[0].isalpha()
        cut = len(stem if is_extension else base)
        return cls(f"/{folder.strip('/')}/" if folder else "/", base[:cut], base[cut:])

    def variants(self) -> tuple["_FileName", ...]:
        """List the interpretations of a name: `shot.left` may have an extension, or be the stem of `shot.left.jpg`."""
        return (self, _FileName(self.folder, self.stem + self.extension, "")) if self.extension else (self,)

    def fits(self, other: "_FileName") -> bool:
        same_extension = not self.extension or not other.extension or self.extension.lower() == other.extension.lower()
        return same_extension and (self.folder.endswith(other.folder) or other.folder.endswith(self.folder))


class _SortedIds(NamedTuple):
    """Ids that are all 64-bit integers. As a sorted array, they are far faster to search than in a dict."""

    numbers: Counts
    order: Indices  # the index that each had; equal ids keep their order
    has_repeats: bool

    @classmethod
    def of(cls, numbers: Counts) -> Self:
        if (numbers[1:] > numbers[:-1]).all():
            return cls(numbers, np.arange(len(numbers), dtype=np.int32), has_repeats=False)
        lowest = int(numbers.min())
        if int(numbers.max()) - lowest < 1 << 32:  # with its index in its low bits, a number sorts three times as fast
            rising = numbers - lowest
            rising <<= 31
            rising |= np.arange(len(numbers), dtype=np.int32)
            rising.sort()
            order = rising.astype(np.int32) & 0x7FFFFFFF
            rising >>= 31
            rising += lowest
        else:
            order = np.argsort(numbers, kind="stable").astype(np.int32)
            rising = numbers[order]
        return cls(rising, order, has_repeats=bool((rising[1:] == rising[:-1]).any()))

    def find(self, wanted: Self) -> Indices:
        """Return the index of each wanted id, or UNKNOWN or AMBIGUOUS. Queries in order stay within the CPU's cache."""
        first = self.numbers.searchsorted(wanted.numbers)
        is_known = self.numbers.take(first, mode="clip") == wanted.numbers
        found = np.where(is_known, self.order.take(first, mode="clip"), UNKNOWN)
        if self.has_repeats:
            found[self.numbers.searchsorted(wanted.numbers, "right") > first + 1] = AMBIGUOUS
        indices = np.empty(len(found), np.int32)
        indices[wanted.order] = found
        return indices


def _index(keys: Sequence[Hashable]) -> dict[Hashable, int]:
    """Map each key to its index, or to AMBIGUOUS if it repeats."""
    index = dict(zip(keys, range(len(keys)), strict=True))
    if len(index) < len(keys):
        index.update({key: AMBIGUOUS for at, key in enumerate(keys) if index[key] != at})
    return index


def _look_up(index: dict[Hashable, int], keys: Iterable[Hashable]) -> Indices:
    return np.fromiter(map(index.get, keys, repeat(UNKNOWN)), np.int32)
