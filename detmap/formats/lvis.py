"""What LVIS adds to a COCO ground truth: two lists of classes per image, and a frequency per class."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from detmap.catalog import Catalog, Key
from detmap.dataset import GroundTruth, Origin
from detmap.errors import InputError
from detmap.formats.keys import keys_of, refuse_value
from detmap.formats.scanner.fields import LIST, Field, Records
from detmap.image_labels import ABSENT, NOT_EXHAUSTIVE, ImageLabels, LabelRows

_KINDS = {"neg_category_ids": ABSENT, "not_exhaustive_category_ids": NOT_EXHAUSTIVE}
_FREQUENCIES = {word: word[0] for word in ("r", "c", "f", "rare", "common", "frequent")}

IMAGE_FIELDS = [Field(key, LIST) for key in _KINDS]
CATEGORY_FIELDS = [Field("frequency")]


def with_lvis_fields(truth: GroundTruth, lists: Mapping[str, Records]) -> GroundTruth:
    """A file is LVIS's if any image has one of the lists. An image that lacks one has an empty one."""
    records, origin = lists["images"], Origin(truth.origin.name, "image")
    columns = [records.lists[key] for key in _KINDS]
    if not any(column.is_present().any() for column in columns):
        return truth
    record = np.concatenate([column.row_of_each() for column in columns])
    numbers = np.concatenate([column.flat() for column in columns])
    if (is_bad := (numbers % 1 != 0) | (np.abs(numbers) > 2**53)).any():
        raise InputError(
            f"{origin.place(record[is_bad][0])}: {numbers[is_bad][0]:g} is in a list of category ids, but is no id."
        )
    ids, label = np.unique(numbers.astype(np.int64), return_inverse=True)
    kind = np.repeat(list(_KINDS.values()), [column.length.clip(0).sum() for column in columns])
    image = truth.images.find_ids(keys_of(records.coded["id"], origin, "id"))[records.coded["id"].codes[record]]
    rows = LabelRows(image, label.astype(np.int32), kind.astype(np.int32))
    frequency = _frequencies(lists["categories"], origin.name) if "categories" in lists else {}
    labels = ImageLabels.of(truth.images, Catalog(ids.tolist()), rows, frequency)
    return replace(truth, image_labels=labels, default_protocol="lvis")


def _frequencies(categories: Records, name: str) -> dict[Key, str]:
    origin, ids, column = Origin(name, "category"), categories.coded["id"], categories.coded["frequency"]
    letters = [_FREQUENCIES.get(str(value).strip().lower()) for value in column.values]
    for code, letter in enumerate(letters):
        if letter is None and column.values[code] is not None:
            refuse_value(column, code, origin, "frequency", "It must be r, c or f.")
    keys = ids._replace(values=keys_of(ids, origin, "id")).tolist()
    return {key: letter for key, letter in zip(keys, column._replace(values=letters).tolist(), strict=True) if letter}
