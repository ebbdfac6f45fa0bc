"""The NumPy arrays that columns are made of. `views.pxd` declares their types for the kernels."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int32]
Counts = NDArray[np.int64]
Flags = NDArray[np.bool_]
Bits = NDArray[np.uint16]
Bytes = NDArray[np.uint8]

HUGE_PAGE = 1 << 21


def new_column(shape: int | tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Do `np.empty`, but start a large array at the boundary of a huge page.

    On Linux, NumPy asks for huge pages for 4 MB or more, and gets them from the first such boundary on. They take a
    seventh of the time to fill for the first time. The memory that is skipped is never touched, so it costs nothing.
    """
    size = (prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
    if size < HUGE_PAGE // 2:
        return np.empty(shape, dtype)
    memory = np.empty(size + 2 * HUGE_PAGE, np.uint8)
    start = -memory.__array_interface__["data"][0] % HUGE_PAGE
    return memory[start : start + size].view(dtype).reshape(shape)


def enlarged(column: NDArray[Any], rows: int, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Return a new array of this many rows that starts with a copy of `column`. The other rows are not filled."""
    larger = new_column((rows, *column.shape[1:]), column.dtype if dtype is None else dtype)
    larger[: len(column)] = column
    return larger
