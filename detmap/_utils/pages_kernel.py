# mypy: allow-untyped-decorators, no-warn-return-any
"""Have the system provide new memory at a chosen time, and not at the first write to each page."""

import cython
from cython.cimports.detmap._utils.intrinsics import touch
from cython.cimports.detmap._utils.views import BytesOut


def touch_pages(memory: BytesOut) -> None:
    """Write to each page without changing it. Other threads may fill the memory meanwhile."""
    at: cython.Py_ssize_t
    with cython.nogil:
        for at in range(0, memory.shape[0], 4096):
            touch(cython.address(memory[at]))
