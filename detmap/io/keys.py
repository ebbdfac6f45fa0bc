"""Turn the ids, names and flags that files hold into keys, catalogs and columns."""

import re
from collections.abc import Hashable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from detmap._utils.arrays import Flags, Floats, Indices, new_column
from detmap._utils.objects_kernel import as_int64
from detmap.data.catalog import Catalog, Key
from detmap.data.dataset import Origin
from detmap.data.names import plain_name
from detmap.errors import InputError, Phrase, more_like_it, quote
from detmap.io.scanner.fields import ABSENT, Coded
from detmap.io.scanner.vocabulary_kernel import Vocabulary

_NUMBER = r"[-+]?([0-9]{1,30}\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?"
_FLAGS = {"1": True, "1.0": True, "true": True, "yes": True}
_FLAGS |= dict.fromkeys(["0", "0.0", "false", "no", "none", "", "unspecified"], False)


def keys_of(column: Coded, origin: Origin, field: str) -> list[Key]:
    """Return the id that each code of a column stands for, and refuse a row without one. `field` is for messages."""
    if column.codes.min(initial=0) == ABSENT:
        refuse_value(column, ABSENT, origin, field, "Every record needs one.")
    if as_int64(column.values) is not None or set(map(type, column.values)) <= {int, str}:
        return column.values
    keys = []
    for code, value in enumerate(column.values):
        if (key := _as_key(value)) is None:
            remedy = "An id is text or a whole number, in a type that holds it exactly: float32 stops at 16,777,216."
            refuse_value(column, code, origin, field, remedy)
        keys.append(key)
    return keys


def _as_key(value: object) -> Key | None:
    """Convert a value to an id, or return None. A float must lie where its type can hold every whole number."""
    number_type = str(getattr(value, "dtype", "float64")).rpartition(".")[2]
    exact_bits = {"bfloat16": 8, "float16": 11, "float32": 24}.get(number_type, 53)
    if hasattr(value, "tolist"):
        value = value.tolist()
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) <= 2**exact_bits else None
    return value if isinstance(value, int | str) and not isinstance(value, bool) else None


def flags_of(column: Coded, origin: Origin, field: str) -> Flags:
    """Read a column of booleans, in which an absent value means False."""
    meanings = [
        _FLAGS.get(str(value.tolist() if hasattr(value, "tolist") else value).strip().lower())
        for value in column.values
    ]
    if None in meanings:
        refuse_value(column, meanings.index(None), origin, field, "It must be 0 or 1.")
    return np.array([*meanings, False])[column.codes] if any(meanings) else np.zeros(len(column.codes), bool)


def classes_of(column: Coded, origin: Origin, by_position: bool = True) -> tuple[Catalog, Indices]:
    """Return the classes of a column that holds a name or a number in each row, and each row's class index.

    If the class is known only `by_position` in a line, `0.9` is refused as a misplaced score. Otherwise it is a name.
    """
    keys = [class_key(str(word)) for word in column.values]
    if not by_position:
        keys = [plain_name(word) or None if key is None else key for key, word in zip(keys, column.values, strict=True)]
    if None in keys:
        refuse_value(column, keys.index(None), origin, "class", "A class is a name or a whole number.")
    index: dict[Any, int] = {}
    label = np.array([index.setdefault(key, len(index)) for key in keys], np.int32)[column.codes]
    names = list(map(str, index)) if str in map(type, index) else None
    return Catalog(list(index), names, is_open=True), label


def class_key(word: str) -> Key | None:
    """Read a class as a whole number (`3`, `3.0`, `3e+00`), or else as a name. Return None if it is neither."""
    word = plain_name(word)
    if len(word) > 100 or not is_number(word):
        return word or None
    if word.isdigit():
        return int(word)
    return int(float(word)) if float(word).is_integer() else None


def size_of(value: Any) -> float:
    """Read an image's width or height, or return NaN if it is not valid. Labeling tools write 0 for unknown."""
    try:
        return float(value) if 0 < float(value) < 1e9 else np.nan
    except (TypeError, ValueError, OverflowError):
        return np.nan


def sizes_of(texts: Sequence[str | None]) -> Floats:
    """Apply `size_of` to each text."""
    codes, values = coded(texts)
    return np.array(list(map(size_of, values)), np.float64)[codes]


def is_number(word: str) -> bool:
    return re.fullmatch(_NUMBER, word) is not None


def coded(values: Sequence[Hashable]) -> Coded:
    """Convert a list of values to a coded column."""
    index = {value: code for code, value in enumerate(dict.fromkeys(values))}
    return Coded(np.fromiter(map(index.__getitem__, values), np.int32, len(values)), list(index))


def distinct_numbers(column: NDArray[Any]) -> tuple[Indices, NDArray[Any]]:
    """Return each row's code, and the number that each code stands for, in the column's own type."""
    wide = np.require(column, np.float64 if column.dtype.kind == "f" else np.int64, "A")
    vocabulary, codes = Vocabulary(), new_column(len(column), np.int32)
    vocabulary.add_numbers(wide.view(np.int64), codes)
    return codes, np.frombuffer(vocabulary.joined(), wide.dtype).astype(column.dtype)


def coded_numbers(column: NDArray[Any]) -> Coded:
    """Convert a NumPy column of numbers to a coded column."""
    codes, distinct = distinct_numbers(column)
    # Values that may have been rounded keep their NumPy type, so that `keys_of` can judge them by it.
    exact = 2 ** (np.finfo(column.dtype).nmant + 1) if column.dtype.kind == "f" else np.inf
    is_plain = bool(((np.abs(distinct) < exact) & (np.rint(distinct) == distinct)).all())
    return Coded(codes, list(map(int, distinct.tolist())) if is_plain else list(distinct))


def refuse_value(column: Coded, code: int, origin: Origin, field: str, *remedies: str | Phrase) -> NoReturn:
    """Refuse the first row that has this code."""
    rows = np.flatnonzero(column.codes == code)
    shown = "missing" if code == ABSENT or column.values[code] is None else quote(column.values[code])
    raise InputError(f"{field} is {shown}{more_like_it(len(rows))}.", *remedies, location=origin.location(int(rows[0])))
