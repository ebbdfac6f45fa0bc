"""Detections as an N x 7 array: image, the four numbers of a box, score, class."""

from typing import Any

import numpy as np

from detmap import parallel
from detmap.boxes import Boxes
from detmap.catalog import Catalog
from detmap.dataset import Detections, Origin
from detmap.errors import InputError
from detmap.formats.keys import keys_of
from detmap.formats.options import Reading
from detmap.formats.scanner.fields import Coded
from detmap.formats.scanner.vocabulary_kernel import Vocabulary
from detmap.tensors import as_array

_IMAGE, _BOX, _SCORE, _CLASS = 0, slice(1, 5), 5, 6


def read_detections(rows: Any, reading: Reading) -> Detections:
    origin = Origin("the detections", "row", image_word="image_id", class_word="category_id", box_word="bbox")
    table = as_array(rows, origin.name)
    if not table.size:
        table = np.empty((0, 7))
    if table.ndim != 2 or table.shape[1] != 7 or table.dtype.kind not in "fiu":
        raise InputError(
            f"the detections have shape {table.shape} and type {table.dtype}, but must be N x 7 numbers: "
            "image_id, x, y, width, height, score, category_id."
        )
    # Copies, so that the result stays true if the caller reuses the array.
    columns: list[Any] = [(_numbers, _BOX), (_coded, _IMAGE), (_coded, _CLASS), (_numbers, _SCORE)]
    boxes, image, label, score = parallel.map_parallel(lambda job: job[0](table[:, job[1]]), columns)
    return Detections(
        origin=origin,
        images=Catalog(keys_of(image, origin, origin.image_word)),
        classes=Catalog(keys_of(label, origin, origin.class_word)),
        image=image.codes,
        label=label.codes,
        boxes=Boxes(boxes, reading.get("box_format") or "xywh"),
        score=score,
    )


def _numbers(columns: Any) -> Any:
    return np.array(columns, np.float64, order="C")


def _coded(column: Any) -> Any:
    wide = np.require(column, np.float64 if column.dtype.kind == "f" else np.int64, "A")
    vocabulary, codes = Vocabulary(), np.empty(len(column), np.int32)
    vocabulary.add_numbers(wide.view(np.int64), codes)
    distinct = np.frombuffer(b"".join(vocabulary.words()), wide.dtype).astype(column.dtype)
    # Doubtful values keep their NumPy type, by which `keys_of` judges them.
    exact = 2 ** (np.finfo(column.dtype).nmant + 1) if column.dtype.kind == "f" else np.inf
    is_plain = bool(((np.abs(distinct) < exact) & (np.rint(distinct) == distinct)).all())
    return Coded(codes, list(map(int, distinct.tolist())) if is_plain else list(distinct))
