# mypy: allow-untyped-decorators, no-warn-return-any
"""Read the image ids of a batch. This is compiled because a loop may call it for every single image."""

import os
from typing import Any

import cython
import numpy as np

from detmap.data.dataset import Origin
from detmap.errors import InputError, quote
from detmap.evaluation.streaming.seen import Unnamed
from detmap.formats.library_objects import PATH
from detmap.io.keys import keys_of
from detmap.io.scanner.fields import Coded


def image_ids(predictions: list[Any], targets: list[Any] | None, may_use_paths: cython.bint) -> list[Any]:
    """Return the id that the targets or the predictions state for each image, or else a new `Unnamed` one."""
    if targets is not None and len(predictions) != len(targets):
        raise InputError(f"the batch has predictions for {len(predictions)} images, but targets for {len(targets)}.")
    ids = []
    index: cython.Py_ssize_t
    for index in range(len(predictions)):
        predicted = _stated_id(predictions[index], "predictions", index)
        target = None if targets is None else _stated_id(targets[index], "targets", index)
        if predicted is not None and target is not None and predicted != target:
            problem = f"the predictions for image_id {quote(predicted)} stand beside the targets of {quote(target)}."
            raise InputError(problem)
        key = predicted if target is None else target
        if key is None and may_use_paths:  # beside targets they are of no use: Ultralytics calls any array "image0.jpg"
            key = predictions[index].get(PATH)
        ids.append(key)
    if None not in ids:
        return ids
    unused = int.from_bytes(os.urandom(16))
    return [Unnamed(unused + at) if key is None else key for at, key in enumerate(ids)]


def stated_ids(images: list[Any], name: str) -> list[Any]:
    """Return each image's `image_id`, or None where it is missing."""
    return [_stated_id(image, name, index) for index, image in enumerate(images)]


@cython.cfunc
def _stated_id(image: Any, name: str, index: cython.Py_ssize_t) -> Any:
    """Return the `image_id`, which may be given as a tensor or as a list of one, or None if it is missing."""
    given = image.get("image_id")
    if given is None or type(given) is int:
        return given
    given = given[0] if type(given) is list and len(given) == 1 else given
    key = given.item() if getattr(given, "shape", None) in ((), (1,)) else given
    return key if key is None or type(key) in (int, str) else checked_key(given, name, index, "image_id")


def checked_key(value: object, name: str, image: int, word: str) -> Any:
    """Convert a value of the image with this index to an id, or refuse it."""
    origin = Origin(name, "image", row_number=np.array([image + 1], np.int32))
    return keys_of(Coded(np.zeros(1, np.int32), [value]), origin, word)[0]
