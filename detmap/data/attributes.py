"""The other fields of images and objects, such as `weather` or `occluded`, as columns that are read on demand.

A reader gives its ground truth an `AttributeSource`. `GroundTruth.attribute` finds a field in it by name.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from detmap._utils.arrays import Floats, Indices
from detmap._utils.frozen import Frozen
from detmap.data.catalog import Catalog
from detmap.data.names import plain_name
from detmap.errors import InputError

MISSING = -1
MOST_FIELDS = 256  # that are listed of one record; a dict with more keys is data, not a set of fields

Owner = Literal["image", "object"]
Value = bool | int | float | str

_NUMBER = r"[-+]?((0|[1-9][0-9]{0,17})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?"  # `007` is a name
_NO_NUMBER = {"na", "n/a", "#n/a", "nan", "null", "none"}  # as R, Excel, NumPy, SQL and Python write a gap


class Attribute(Frozen):
    """One field, with a row for each image or for each object.

    Attributes:
        name: The field's full name, such as `attributes.occluded`.
        owner: Whether the rows are images or objects.
        codes: For each row, an index into `values`, or MISSING.
        values: The distinct values in ascending order: all numbers, all booleans or all text. Some may have no row.
    """

    name: str
    owner: Owner
    codes: Indices
    values: Sequence[Value]

    @classmethod
    def of(cls, name: str, owner: Owner, values: Iterable[object], codes: Indices | None = None) -> Self:
        """Make a column of one value per row or, with `codes`, of the values that those index.

        Text that spells a number or a boolean counts as one. None, NaN, empty text and lists count as missing, and
        so does a word such as `NA` among numbers.

        >>> column = Attribute.of("height", "object", ["50", 7, None, " 7.0"])
        >>> column.values, column.codes.tolist()
        ([7, 50], [1, 0, -1, 0])
        """
        given = values if isinstance(values, np.ndarray) else list(values)
        is_plain = given.dtype.kind in "iuf" if isinstance(given, np.ndarray) else set(map(type, given)) <= {int, float}
        numbers = np.asarray(given) if is_plain else None
        new_codes, distinct = _code_any(given) if numbers is None or numbers.dtype == object else _code_numbers(numbers)
        return cls(name, owner, new_codes, distinct) if codes is None else cls(name, owner, new_codes, distinct)[codes]

    def __getitem__(self, rows: Indices) -> Self:
        """Select rows by index. A negative index gives a missing value."""
        return replace(self, codes=np.append(self.codes, np.int32(MISSING))[np.maximum(rows, MISSING)])

    @property
    def is_numeric(self) -> bool:
        return bool(self.values) and not isinstance(self.values[0], str | bool)

    def numbers(self) -> Floats:
        """Return each row's number, with 0 and 1 for booleans, and NaN where it is missing or no number."""
        values = self.values if self.is_numeric else list(map(_as_float, self.values))
        return np.array([*values, np.nan], np.float64)[self.codes]

    def tolist(self) -> list[Value | None]:
        """Return each row's value, with None where it is missing."""
        values = [*self.values, None]
        return [values[code] for code in self.codes.tolist()]


class AttributeSource:
    """Reads fields when they are first asked for.

    Attributes:
        read: Is given the name that is wanted, or None for all, and returns attributes. It may return more than was
            asked for. Those of objects have a row for each object as the reader made them, before any was left out.
            Use a module's function or a `partial` of one, so that the ground truth can be pickled.
        images: The images that the rows of an image attribute stand for. They are matched by id.
    """

    def __init__(self, read: Callable[[str | None], Iterable[Attribute]], images: Catalog) -> None:
        self.read, self.images = read, images
        self._known: dict[str | None, list[Attribute]] = {}

    @classmethod
    def of(cls, attributes: Iterable[Attribute], images: Catalog) -> Self:
        """Make a source of attributes that have been read already."""
        return cls(partial(_all_of, list(attributes)), images)

    def get(self, name: str | None) -> list[Attribute]:
        """Return the attributes that have a value, and that `name` fits. None fits all."""
        if name not in self._known:
            self._known[name] = list(self.read(name))
        return best_fits(self._known[name], name)


def changed_since_read(name: str) -> InputError:
    """Return the error for an input that is no longer what its ground truth was read from."""
    return InputError(f"{name} was read without its other fields, and has since changed or gone.", "Read it again.")


def fits(full_name: str, name: str) -> bool:
    """Tell whether `name` is a dotted name or its end, in any letter case."""
    return f".{full_name}".casefold().endswith(f".{name}".casefold())


def best_fits(attributes: Iterable[Attribute], name: str | None) -> list[Attribute]:
    """Return the attributes that have a value and that `name` fits, the closest fit first. None fits all.

    An object's field comes before an image's of the same name. `image.height` and `object.height` tell them apart.
    """
    present = [attribute for attribute in attributes if attribute.values]
    if name is None:
        return present
    fitting = [each for each in present if fits(f"{each.owner}.{each.name}", name)]
    return sorted(fitting, key=lambda each: (each.name != name, each.owner == "image", len(each.name)))


def flattened(name: str, owner: Owner, values: Sequence[object], codes: Indices | None = None) -> list[Attribute]:
    """Make an attribute as `Attribute.of` does, and one more for each key of the values that are dicts.

    >>> [each.name for each in flattened("attributes", "object", [{"occluded": True}, {"pose": "left"}])]
    ['attributes.occluded', 'attributes.pose']
    """
    if not any(issubclass(kind, Mapping) for kind in set(map(type, values))):
        return [Attribute.of(name, owner, values, codes)]
    records = [value if isinstance(value, Mapping) else {} for value in values]
    keys = list(dict.fromkeys(key for record in records for key in record))[:MOST_FIELDS]
    return [Attribute.of(f"{name}.{key}", owner, [record.get(key) for record in records], codes) for key in keys]


def _all_of(attributes: list[Attribute], _name: str | None) -> list[Attribute]:
    return attributes


def _code_numbers(numbers: NDArray[np.number]) -> tuple[Indices, list[Value]]:
    is_present = np.isfinite(numbers)
    codes = np.full(len(numbers), MISSING, np.int32)
    distinct, codes[is_present] = np.unique(numbers[is_present], return_inverse=True)
    is_whole = distinct.dtype.kind == "f" and ((np.rint(distinct) == distinct) & (np.abs(distinct) < 2**53)).all()
    return codes, (distinct.astype(np.int64) if is_whole else distinct).tolist()


def _code_any(given: Iterable[object]) -> tuple[Indices, list[Value]]:
    scalars = [value if type(value) is str else _as_scalar(value) for value in given]
    meanings = {value: _meaning(value) for value in dict.fromkeys(scalars) if value is not None}
    meanings = {value: meaning for value, meaning in meanings.items() if meaning != ""}
    words = {each.lower() for each in meanings.values() if isinstance(each, str)}
    if words and words <= _NO_NUMBER:  # among other words, `NA` or `none` may well be a value
        meanings = {value: each for value, each in meanings.items() if not isinstance(each, str)} or meanings
    kinds = set(map(type, meanings.values()))
    if str in kinds:
        meanings = {value: plain_name(str(value)) for value in meanings}
    elif kinds != {bool}:
        meanings = {value: int(each) if float(each).is_integer() else each for value, each in meanings.items()}
    distinct = sorted(set(meanings.values()))
    index = {meaning: code for code, meaning in enumerate(distinct)}
    codes: dict[Value | None, int] = {value: index[meaning] for value, meaning in meanings.items()}
    return np.array([codes.get(value, MISSING) for value in scalars], np.int32), distinct


def _as_scalar(value: object) -> Value | None:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, int):
        return value if abs(value) < 2**63 else str(value)
    return None if value is None or isinstance(value, Mapping | list | tuple) else str(value)


def _meaning(value: Value) -> Value:
    """Read text as the number or boolean that it spells, if it does."""
    if not isinstance(value, str):
        return value
    text = plain_name(value)
    if re.fullmatch(_NUMBER, text):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def _as_float(value: Value) -> float:
    with suppress(ValueError):
        return float(value)
    return math.nan
