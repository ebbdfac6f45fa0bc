# mypy: allow-untyped-decorators, no-warn-return-any
"""Read many small files without the GIL. In Python, threads would spend their time handing it to each other."""

import cython
from cython.cimports.detmap._utils.views import Bytes, BytesOut, IndicesOut
from cython.cimports.libc.stdio import _IONBF, FILE, fclose, feof, fopen, fread, setvbuf
from cython.cimports.libc.string import strlen


def read_files(paths: Bytes, memory: BytesOut, sizes: IndicesOut) -> list[bytes | None]:
    """Return the content of each file, or None if it cannot be read or does not fit into what is left of `memory`.

    Each of the `paths` ends in a zero byte. `sizes` has an entry per path, and is only working memory.
    """
    path: cython.p_const_char = cython.cast(cython.p_const_char, cython.address(paths[0]))
    start: cython.p_char = cython.cast(cython.p_char, cython.address(memory[0]))
    used: cython.Py_ssize_t = 0
    index: cython.Py_ssize_t
    with cython.nogil:
        for index in range(sizes.shape[0]):
            sizes[index] = _read_file(path, start + used, memory.shape[0] - used)
            used += max(sizes[index], 0)
            path += strlen(path) + 1
    contents: list[bytes | None] = []
    for index in range(sizes.shape[0]):
        contents.append(None if sizes[index] < 0 else start[: sizes[index]])
        start += max(sizes[index], 0)
    return contents


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _read_file(path: cython.p_const_char, target: cython.p_char, room: cython.Py_ssize_t) -> cython.int:
    """Copy a file to `target` and return its size, or -1."""
    file: cython.pointer[FILE] = fopen(path, "rb")
    if not file:
        return -1
    setvbuf(file, cython.NULL, _IONBF, 0)
    size: cython.int = fread(target, 1, room, file)
    is_whole: cython.bint = feof(file)
    fclose(file)
    return size if is_whole else -1
