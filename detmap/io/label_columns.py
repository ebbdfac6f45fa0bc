"""Read the columns that classifying and splitting both need: yes-or-no labels, ids, and a data frame's headers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detmap._utils.arrays import Flags, Indices
from detmap.data.names import canonical_labels
from detmap.errors import InputError, Option, Phrase, quote
from detmap.io.labels import Labels, labels_of, spelled_alike
from detmap.io.table import Table

_CONVENTIONS = (("0", "1"), ("-1", "1"), ("false", "true"))  # negative, positive


def convention_of(labels: Sequence[str]) -> tuple[str, str] | None:
    """Return the negative and the positive class if the labels are 0/1, -1/1 or true/false."""
    return next((pair for pair in _CONVENTIONS if set(labels) <= set(pair)), None)


def yes_or_no(labels: Labels) -> Flags:
    """Convert one multi-label column of 0/1, -1/1 or true/false to booleans."""
    labels = labels.respelled(canonical_labels(labels.words))
    convention = convention_of(labels.words)
    if convention is None:
        others = (word for word in labels.words if not convention_of(canonical_labels([word])))
        labels.refuse(
            next(others, "-1"),  # without another value, the column mixes -1 and 0
            "With one column per label, each holds 0 and 1, -1 and 1, or true and false.",
            Phrase("Name a column of classes with ", Option("label"), "."),
            Phrase("Choose the columns with ", Option("score"), "."),
        )
    return labels.holds(convention[1])


def plain_flags(array: NDArray[Any]) -> Flags | None:
    """Mark the entries that are 1, if all others are 0 or all others are -1. Otherwise return None."""
    if array.dtype.kind == "b":
        return array
    if array.dtype.kind not in "iuf":
        return None
    is_one = array == 1
    ones = np.count_nonzero(is_one)
    return is_one if ones == np.count_nonzero(array) or ones == np.count_nonzero(array != -1) else None


def flags_of_table(y_true: NDArray[Any]) -> Flags:
    """Convert a (rows, labels) array of 0/1, -1/1 or true/false to booleans."""
    if (flags := plain_flags(y_true)) is not None:
        return flags
    columns = (labels_of(column, "y_true")._replace(name=f"column {at}") for at, column in enumerate(y_true.T, 1))
    return np.column_stack(list(map(yes_or_no, columns)))


def headers_of(frame: object, other: object = None) -> list[str] | None:
    """Return a data frame's column names, or None for an array.

    pandas' default names 0, 1, 2 and so on count only if the `other` frame has the same names in some order.
    """
    own, others = ([str(name).strip() for name in _column_names(each)] for each in (frame, other))
    is_unnamed = _column_names(frame) == list(range(len(own))) and sorted(own) != sorted(others)
    return None if is_unnamed or not own else own


def _column_names(frame: object) -> list[object]:
    return list(getattr(frame, "column_names", getattr(frame, "columns", ())))


def other_columns(table: Table, *used: str | None) -> list[str]:
    """List the named columns besides `used`, and besides the column `fold` that `split` adds."""
    taken = {table.find(name) for name in (*used, "fold") if name is not None}
    return [name for name in table.header if name and name not in taken]


def join(ids: Labels, other: Labels) -> Indices:
    """For each row of `ids`, find the row of `other` with the same id. Each id must be in both exactly once."""
    codes = ids.among(other.words)
    if codes.min(initial=0) < 0:
        ids, other = spelled_alike(ids, other)
        codes = ids.among(other.words)
    refuse_repeats(ids)
    refuse_repeats(other)
    if len(ids.codes) != len(other.codes) or codes.min(initial=0) < 0:
        _refuse_unknown_ids(other, ids)
        _refuse_unknown_ids(ids, other)
    rows = np.empty(len(other.codes), np.int32)
    rows[other.codes] = np.arange(len(rows))
    return rows[codes]


def refuse_repeats(ids: Labels) -> None:
    """Refuse an id that has more than one row."""
    if len(ids.words) < len(ids.codes):
        code = int(np.bincount(ids.codes).argmax())
        first, second = (ids.origin.location(row) for row in np.flatnonzero(ids.codes == code)[:2])
        problem = f"{ids.name} is {quote(ids.words[code])}, as in {first}."
        raise InputError(problem, "Each id may have only one row.", location=second)


def _refuse_unknown_ids(ids: Labels, known: Labels) -> None:
    if len(unknown := np.flatnonzero(ids.among(known.words) < 0)):
        remedy = f"{known.origin.name} lacks that id ({len(unknown):,} in all). Both need the same rows."
        ids.refuse(ids.words[ids.codes[unknown[0]]], remedy)
